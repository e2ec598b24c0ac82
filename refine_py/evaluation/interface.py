"""What a method is given and what it returns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from refine_py.base.arrays import Bools, Floats, Ints
from refine_py.core.cohort import Cohort, Visit


@dataclass(frozen=True)
class Draw:
    """One resample. It holds no follow-up answer of a subject who was left out."""

    cohort: Cohort
    # Baselines to forecast, items first and then covariates: the drawn subjects and the others.
    new: Floats
    seed: int

    @property
    def visits(self) -> tuple[Visit, ...]:
        """Each has `label`, `items`, `values`, and `rows`, repeated for a subject drawn twice."""
        return self.cohort.visits

    @property
    def item_count(self) -> int:
        return len(self.cohort.columns.items)

    def features(self, visit: Visit) -> Floats:
        """The baselines of a visit's rows, with the draw's mean for a missing covariate."""
        features = self.cohort.features_at(visit)
        return np.where(np.isnan(features), np.nanmean(self.cohort.baseline, axis=0), features)

    def validation_rows(self, subjects: Ints) -> Bools:
        """The rows of a fifth of the subjects, for early stopping. Copies stay together."""
        distinct = np.random.default_rng(self.seed).permutation(np.unique(subjects))
        return np.isin(subjects, distinct[: max(1, len(distinct) // 5)])


@dataclass(frozen=True)
class Forecast:
    """One visit's output, with a row for each row of `Draw.new`."""

    # Rows x follow-up items.
    prediction: Floats
    # Rows x baseline items x follow-up items: each baseline item's part in each forecast.
    attributions: Floats | None = None
    # Rows x baseline items, if it has an item-aligned one. Otherwise the attributions serve.
    representation: Floats | None = None

    @classmethod
    def from_terms(cls, terms: Sequence[Floats], item_count: int) -> Forecast:
        """From each follow-up item's rows x terms, which sum to its forecast, the items' first."""
        stacked = np.stack(terms, axis=2).astype(np.float64)
        return cls(stacked.sum(axis=1), stacked[:, :item_count])


Method = Callable[[Draw], Iterable[Forecast]]
