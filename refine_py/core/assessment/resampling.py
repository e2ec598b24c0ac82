"""Beta refitted on resamples and on halves of the subjects."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from refine_py.base.arrays import Floats, Ints
from refine_py.base.progress import watcher
from refine_py.base.r_linalg import RANK_TOLERANCE, pinv_svd
from refine_py.core.cohort import Cohort
from refine_py.core.linear.reconstruction import Resample, reconstruct
from refine_py.core.options import LinearOptions
from refine_py.errors import InputError

SPLITS = 25
# Above this, R adds no ridge, and rounding decides nothing.
WELL_CONDITIONED = 10 * RANK_TOLERANCE


class Refitter:
    """Each visit's beta with each subject present some number of times."""

    def __init__(self, cohort: Cohort, options: LinearOptions) -> None:
        self.cohort, self.options = cohort, options
        self.subjects = np.unique(np.concatenate([visit.rows for visit in cohort.visits]))
        joined = [np.hstack([visit.values, cohort.items_at(visit)]) for visit in cohort.visits]
        self.joined = [values - values.mean(axis=0) for values in joined]

    def betas(self, subjects: Ints, resample: Resample | None = None) -> list[Floats]:
        """On these subjects, who may repeat. NaN where there is no fit."""
        copies = np.bincount(subjects, minlength=len(self.cohort.baseline))
        estimates = self.by_weighting(copies) or self.by_repeating(copies, resample)
        if not estimates:
            items = len(self.cohort.columns.items)
            return [np.full((items, len(visit.items)), np.nan) for visit in self.cohort.visits]
        return [pinv_svd(B, self.options.pinv_tol) for B in estimates]

    def by_weighting(self, copies: Ints) -> list[Floats]:
        """Least squares from weighted sums, which is quick. Empty if R's rules might differ."""
        if self.options.reconstruction != "ols":
            return []
        estimates = []
        for visit, joined in zip(self.cohort.visits, self.joined, strict=True):
            weights, answers = copies[visit.rows].astype(float), len(visit.items)
            if not weights.any():
                return []
            with np.errstate(over="ignore", invalid="ignore"):
                sums, products = weights @ joined, (joined.T * weights) @ joined
                centred = products - np.outer(sums, sums / weights.sum())
                least = WELL_CONDITIONED * products.diagonal()
            gram = centred[:answers, :answers]
            all_vary = (centred.diagonal() > least).all()
            if not all_vary or np.linalg.eigvalsh(gram)[0] <= least[:answers].sum():
                return []
            estimates.append(np.linalg.solve(gram, centred[:answers, answers:]))
        return estimates

    def by_repeating(self, copies: Ints, resample: Resample | None) -> list[Floats]:
        """The fit itself, on repeated rows. Empty if it fails."""
        visits = tuple(
            visit.subset(np.repeat(np.arange(len(visit.rows)), copies[visit.rows]))
            for visit in self.cohort.visits
        )
        if min(len(visit.rows) for visit in visits) < 2:
            return []
        cohort, options = replace(self.cohort, visits=visits), self.options
        try:
            estimates = reconstruct(cohort, options.reconstruction, options.ridge, resample)
        except InputError:
            return []
        return [estimate.B for estimate in estimates]

    def bootstrap(self, resamples: int, generator: np.random.Generator) -> list[Floats]:
        """For each visit, `resamples` betas."""
        original = reconstruct(self.cohort, self.options.reconstruction, self.options.ridge)
        resample, draws = Resample(original, generator), []
        for _ in range(resamples):
            draws.append(self.betas(generator.choice(self.subjects, len(self.subjects)), resample))
            watcher().advance(1)
        return [np.array(visit) for visit in zip(*draws, strict=True)]

    def halves(self, generator: np.random.Generator) -> list[Floats]:
        """For each visit, SPLITS x 2 flat betas. Each half chooses its own penalties."""
        draws: list[list[Floats]] = []
        for _ in range(SPLITS):
            draws += map(self.betas, np.array_split(generator.permutation(self.subjects), 2))
            watcher().advance(1)
        return [np.array(visit).reshape(SPLITS, 2, -1) for visit in zip(*draws, strict=True)]
