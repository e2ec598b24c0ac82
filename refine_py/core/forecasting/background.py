"""The made-up patients from whom a forecast is explained."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from refine_py.base.arrays import Floats, Ints
from refine_py.base.stored import shareable
from refine_py.core import privacy
from refine_py.core.cohort import Cohort
from refine_py.core.disclosure import LEAST
from refine_py.core.linear.ridge import standardize
from refine_py.core.treatment import Treatment

PATIENTS = 20


@dataclass(frozen=True)
class Background:
    """Made-up patients with the cohort's answers and correlations, who stand for the average."""

    rows: Annotated[Floats, shareable(PATIENTS, "columns", finite=False)]
    # The term of each column. A text covariate's 0/1 columns share one.
    terms: Annotated[tuple[str, ...], shareable("columns")]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(self.terms))

    @property
    def places(self) -> Ints:
        """Each column's term, by number."""
        numbers = {name: number for number, name in enumerate(self.names)}
        return np.array([numbers[term] for term in self.terms])

    @property
    def steps(self) -> Ints:
        """By row, the step of its walk at which each term is put in."""
        # Unlike newer generators, this one gives the same draws in every NumPy.
        stream = np.random.RandomState(0)
        return np.array([stream.permutation(len(self.names)) for _ in self.rows])


def make_background(cohort: Cohort, treatment: Treatment | None, is_compact: bool) -> Background:
    """Each term takes its quantiles, in an order drawn with the cohort's correlations."""
    terms = list(cohort.terms or cohort.columns.names)
    if treatment is not None:
        terms = [treatment.name if k in treatment.columns else term for k, term in enumerate(terms)]
    background = Background(np.full((PATIENTS, len(terms)), np.nan), tuple(terms))
    baseline, stream, places = cohort.real_baseline, np.random.RandomState(0), background.places
    # Sums of subjects with random weights have the cohort's correlations.
    weights = stream.normal(size=(PATIENTS, len(baseline)))
    for place in range(len(background.names)):
        known = np.isfinite(own := baseline[:, places == place]).all(axis=1)
        if known.any():
            key = own[known] @ np.arange(1, own.shape[1] + 1)
            middles = ((np.arange(PATIENTS) + 0.5) * len(key) / PATIENTS).astype(int)
            if cohort.is_protected:
                inward = min(LEAST, len(key) // 2) - 1
                middles = middles.clip(inward, len(key) - 1 - inward)
            values = own[known][np.argsort(key, kind="stable")[middles]]
            if is_compact:
                values = privacy.published_quantiles(values, own[known])
            drawn = np.einsum("ps,s->p", weights[:, known], standardize(key[:, None]).values[:, 0])
            background.rows[np.ix_(np.argsort(drawn, kind="stable"), places == place)] = values
    return background
