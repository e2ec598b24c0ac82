"""Filling scattered missing items from the subject's other items."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from refine_py.base.arrays import Floats
from refine_py.base.stored import Sizes, require, shareable
from refine_py.core.linear.ridge import standardize
from refine_py.tables.layouts.rows import most_gaps


@dataclass(frozen=True)
class Imputer:
    """Each missing item's linear regression on the items present, within the training range."""

    mean: Annotated[Floats, shareable("baseline_items")]
    spread: Annotated[Floats, shareable("baseline_items")]
    correlation: Annotated[Floats, shareable("baseline_items", "baseline_items")]
    bounds: Annotated[Floats, shareable(2, "baseline_items")]

    def _check(self, sizes: Sizes) -> None:
        require((self.spread > 0).all(), "its imputer has an item with no spread")

    def fill(self, answers: Floats) -> Floats:
        missing = np.isnan(answers)
        width = answers.shape[1]
        gaps = missing.sum(axis=1)
        rows = np.flatnonzero((gaps > 0) & (gaps <= most_gaps(width)))
        filled = answers.copy()
        for row in rows:
            gap, known = missing[row], ~missing[row]
            scores = (answers[row, known] - self.mean[known]) / self.spread[known]
            weights = np.linalg.solve(self.correlation[np.ix_(known, known)], scores)
            expected = self.correlation[np.ix_(gap, known)] @ weights
            values = self.mean[gap] + self.spread[gap] * expected
            filled[row, gap] = np.clip(values, *self.bounds[:, gap])
        return filled


def learn_imputer(answers: Floats) -> Imputer:
    """From training rows, in which every item has at least one value."""
    parts = standardize(np.where(np.isnan(answers), np.nanmean(answers, axis=0), answers))
    rows, width = answers.shape
    # As many imaginary uncorrelated subjects as items keep a small cohort's estimate invertible.
    correlation = (parts.values.T @ parts.values + width * np.eye(width)) / (rows + width)
    bounds = np.array([np.nanmin(answers, axis=0), np.nanmax(answers, axis=0)])
    return Imputer(parts.mean, parts.spread, correlation, bounds)
