"""What a method is given and what it returns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from refine_py.base.arrays import Bools, Floats, Ints
from refine_py.core.cohort import Cohort, Visit


@dataclass(frozen=True)
class Draw:
    """One resample, as a method of your own receives it. It holds no answer that will be scored.

    Parameters
    ----------
    cohort
        Internal: the drawn subjects. Use `visits` and `features`.
    new : array
        The baselines to forecast, items first and then covariates: the drawn subjects and the rest.
    seed : int
        For whatever the method draws at random.

    Examples
    --------
    >>> import refine_py as rp
    >>> study = rp.read_study(rp.simulate_study(100, 3), id="id", visit="week", items="item*")
    >>> from refine_py.evaluation import Forecast
    >>> def mine(draw):
    ...     for visit in draw.visits:
    ...         yield Forecast(draw.new[:, : draw.item_count])
    >>> len(rp.evaluate(study, [mine], resamples=2, n_jobs=1).failures)
    0
    """

    cohort: Cohort
    new: Floats
    seed: int

    @property
    def visits(self) -> tuple[Visit, ...]:
        """Each has `label`, `items`, `values`, and `rows`, repeated for a subject drawn twice."""
        return self.cohort.visits

    @property
    def item_count(self) -> int:
        """The number of baseline items, which are the first columns of `new`."""
        return len(self.cohort.columns.items)

    def features(self, visit: Visit) -> Floats:
        """The baselines to train on for a visit.

        Parameters
        ----------
        visit
            One of `visits`.

        Returns
        -------
        array
            A row for each row of `visit.values`, with the draw's mean for a missing covariate.

        Examples
        --------
        >>> import refine_py as rp
        >>> study = rp.read_study(rp.simulate_study(100, 3), id="id", visit="week", items="item*")
        >>> from refine_py.evaluation import Forecast
        >>> def mine(draw):
        ...     for visit in draw.visits:
        ...         change = visit.values - draw.features(visit)
        ...         yield Forecast(draw.new + change.mean(axis=0))
        >>> len(rp.evaluate(study, [mine], resamples=2, n_jobs=1).failures)
        0
        """
        features = self.cohort.features_at(visit)
        return np.where(np.isnan(features), np.nanmean(self.cohort.baseline, axis=0), features)

    def validation_rows(self, subjects: Ints) -> Bools:
        """Set a fifth of the subjects aside, for early stopping. A subject's copies stay together.

        Parameters
        ----------
        subjects : array of int
            Each row's subject, such as `visit.rows`.

        Returns
        -------
        array of bool
            True for the rows that are set aside.

        Examples
        --------
        >>> import refine_py as rp
        >>> study = rp.read_study(rp.simulate_study(100, 3), id="id", visit="week", items="item*")
        >>> from refine_py.evaluation import Forecast
        >>> def mine(draw):
        ...     for visit in draw.visits:
        ...         training = visit.values[~draw.validation_rows(visit.rows)]
        ...         yield Forecast(draw.new * 0 + training.mean(axis=0))
        >>> len(rp.evaluate(study, [mine], resamples=2, n_jobs=1).failures)
        0
        """
        distinct = np.random.default_rng(self.seed).permutation(np.unique(subjects))
        return np.isin(subjects, distinct[: max(1, len(distinct) // 5)])


@dataclass(frozen=True)
class Products:
    """Attributions that are each a value times a slope. Written out, they could fill the memory."""

    values: Floats  # rows x baseline items
    slopes: Floats  # baseline items x follow-up items

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.values), *self.slopes.shape


@dataclass(frozen=True)
class Forecast:
    """What a method returns for one visit. Each part has a row for each row of `Draw.new`.

    Parameters
    ----------
    prediction : array
        Rows x follow-up items.
    attributions : array, optional
        Rows x baseline items x follow-up items: each baseline item's part in each forecast. Without
        them there is no cosine score.
    representation : array, optional
        Rows x baseline items: the method's own view of each item, for the backward score. Otherwise
        the attributions serve.

    Examples
    --------
    >>> import refine_py as rp
    >>> study = rp.read_study(rp.simulate_study(100, 3), id="id", visit="week", items="item*")
    >>> from refine_py.evaluation import Forecast
    >>> def mine(draw):
    ...     for visit in draw.visits:
    ...         yield Forecast(draw.new * 0 + visit.values.mean(axis=0))
    >>> len(rp.evaluate(study, [mine], resamples=2, n_jobs=1).failures)
    0
    """

    prediction: Floats
    attributions: Floats | Products | None = None
    representation: Floats | None = None

    @classmethod
    def from_terms(cls, terms: Sequence[Floats], item_count: int) -> Forecast:
        """Make a forecast from an additive model's terms.

        Parameters
        ----------
        terms : list of array
            For each follow-up item, rows x terms that sum to its forecast, the items' terms first.
        item_count : int
            How many of the terms are items'.

        Returns
        -------
        Forecast
            With those terms as its attributions.

        Examples
        --------
        >>> from refine_py.evaluation import Forecast
        >>> Forecast.from_terms([[[1.0, 0.5, 2.0]]], item_count=2).prediction.tolist()
        [[3.5]]
        """
        stacked = np.stack(terms, axis=2).astype(np.float64)
        return cls(stacked.sum(axis=1), stacked[:, :item_count])


Method = Callable[[Draw], Iterable[Forecast]]
