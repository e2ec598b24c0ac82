"""Beta refitted on resamples and on halves of the subjects."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from refine_py.base.arrays import Bools, Floats, Ints
from refine_py.base.progress import watcher
from refine_py.base.r_linalg import RANK_TOLERANCE, pinv_svd
from refine_py.core.cohort import Cohort
from refine_py.core.linear.reconstruction import Resample, reconstruct
from refine_py.core.options import LinearOptions
from refine_py.errors import InputError

SPLITS = 25
# Above this, R adds no ridge, and rounding decides nothing.
WELL_CONDITIONED = 10 * RANK_TOLERANCE
# About the size of each array for a batch of samples.
BATCH_NUMBERS = 1_000_000
# The subjects whose products of two columns are held together.
ROWS_AT_ONCE = 256


class Refitter:
    """Each visit's beta with each subject present some number of times."""

    def __init__(self, cohort: Cohort, options: LinearOptions) -> None:
        self.cohort, self.options = cohort, options
        self.subjects = np.unique(np.concatenate([visit.rows for visit in cohort.visits]))
        self.joined = []
        for visit in cohort.visits:
            values = np.hstack([visit.values, cohort.items_at(visit)])
            self.joined.append(np.vstack([np.ones(len(values)), (values - values.mean(axis=0)).T]))

    def betas(self, samples: Sequence[Ints], resample: Resample | None = None) -> list[Floats]:
        """For each visit, a beta on each sample of subjects, who may repeat. NaN if none fits."""
        copies = np.empty((len(samples), len(self.cohort.baseline)))
        for own, sample in zip(copies, samples, strict=True):
            own[:] = np.bincount(sample, minlength=len(own))
        estimates, settled = self.by_weighting(copies)
        for number in np.flatnonzero(~settled):
            found: list[Any] = self.by_repeating(copies[number].astype(int), resample)
            for visit, B in zip(estimates, found or [np.nan] * len(estimates), strict=True):
                visit[number] = B
        watcher().advance(len(samples))
        return [_inverses(visit, self.options.pinv_tol) for visit in estimates]

    def by_weighting(self, copies: Floats) -> tuple[list[Floats], Bools]:
        """Each visit's B from weighted sums, and the samples on which R's rules give the same."""
        items, visits = len(self.cohort.columns.items), self.cohort.visits
        estimates = [np.empty((len(copies), len(visit.items), items)) for visit in visits]
        settled = np.full(len(copies), self.options.reconstruction == "ols")
        for visit, joined, B in zip(visits, self.joined, estimates, strict=True):
            if not settled.any():
                break
            is_everyone = np.array_equal(visit.rows, np.arange(copies.shape[1]))
            weights, answers = (
                copies if is_everyone else copies.take(visit.rows, 1),
                len(visit.items),
            )
            with np.errstate(all="ignore"):
                products, squares = _products(weights, joined, 1 + answers)
                sums, squares = products[:, 0, 1:], squares[:, 1:]
                means = sums / products[:, 0, :1]
                centred = products[:, 1:, 1:] - sums[:, :answers, None] * means[:, None]
                least = WELL_CONDITIONED * squares
                settled &= (squares - sums * means > least).all(axis=1)
            gram, cross = np.split(centred[settled], [answers], axis=2)
            steady = np.linalg.eigvalsh(gram)[:, 0] > least[settled, :answers].sum(axis=1)
            settled[settled] = steady
            B[settled] = np.linalg.solve(gram[steady], cross[steady])
        return estimates, settled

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
        resample, count = Resample(original, generator), len(self.subjects)
        samples = (self.subjects[generator.integers(count, size=count)] for _ in range(resamples))
        return self._in_batches(samples, resamples, resample)

    def halves(self, generator: np.random.Generator) -> list[Floats]:
        """For each visit, SPLITS x 2 flat betas. Each half chooses its own penalties."""
        splits = (np.array_split(generator.permutation(self.subjects), 2) for _ in range(SPLITS))
        betas = self._in_batches(itertools.chain.from_iterable(splits), 2 * SPLITS, None)
        return [visit.reshape(SPLITS, 2, -1) for visit in betas]

    def _in_batches(
        self, samples: Iterator[Ints], count: int, resample: Resample | None
    ) -> list[Floats]:
        items = len(self.cohort.columns.items)
        results = [np.empty((count, items, len(visit.items))) for visit in self.cohort.visits]
        batch = BATCH_NUMBERS // max(len(self.cohort.baseline), 2 * items**2) + 1
        # A prior's noise comes from the same generator, between one sample and the next.
        batch = batch if self.options.reconstruction == "ols" else 1
        for start in range(0, count, batch):
            found = self.betas(list(itertools.islice(samples, batch)), resample)
            for result, betas in zip(results, found, strict=True):
                result[start : start + batch] = betas
        return results


def _products(weights: Floats, columns: Floats, first: int) -> tuple[Floats, Floats]:
    """For each row of weights: the sums of the `first` columns times all, and of their squares."""
    width = len(columns)
    if len(weights) < width // 4:
        drawn = ((columns[:, row > 0], row[row > 0]) for row in weights)
        return np.array([(own[:first] * row) @ own.T for own, row in drawn]), weights @ columns.T**2
    # With many samples and few columns, each product of two columns is worth making just once.
    wanted = np.eye(width, dtype=bool)
    wanted[:first] = True
    left, right = np.nonzero(np.triu(wanted))
    sums, places = np.zeros((len(weights), len(left))), np.zeros((width, width), dtype=int)
    for start in range(0, columns.shape[1], ROWS_AT_ONCE):
        some = columns[:, start : start + ROWS_AT_ONCE]
        sums += weights[:, start : start + ROWS_AT_ONCE] @ (some[left] * some[right]).T
    places[left, right] = places[right, left] = np.arange(len(left))
    return sums.take(places[:first], axis=1), sums.take(np.diag(places), axis=1)


def _inverses(estimates: Floats, tolerance: float | None) -> Floats:
    """R's pseudoinverse of each. Far from singular, that is the plain inverse, which is quicker."""
    count, rows, columns = estimates.shape
    betas, settled = np.full((count, columns, rows), np.nan), np.zeros(count, dtype=bool)
    if rows == columns and tolerance is None:
        with contextlib.suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
            betas[:] = np.linalg.inv(estimates)
            sizes = (np.linalg.norm(matrices, axis=(1, 2)) for matrices in (estimates, betas))
            settled = np.multiply(*sizes) * WELL_CONDITIONED < 1
    for number in np.flatnonzero(~settled & np.isfinite(estimates).all(axis=(1, 2))):
        betas[number] = pinv_svd(estimates[number], tolerance)
    return betas
