"""Held-out accuracy, and the forecast intervals that the held-out errors calibrate."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from refine_py.base.arrays import Floats
from refine_py.base.checks import as_number
from refine_py.base.r_linalg import column_means
from refine_py.core.assessment.scores import forecast_scores
from refine_py.errors import InputError

PERCENTS = np.arange(50, 100)
MEASURES = ("correlation", "r2", "carry_forward_correlation", "carry_forward_r2")
FURTHER = (
    "r2_lower", "r2_upper", "regression_r2", "difference", "difference_lower", "difference_upper",
    "bias", "slope", "coverage", "subjects",
)  # fmt: skip


@dataclass(frozen=True)
class Accuracy:
    """For one visit. The columns are its items and then its totals."""

    measures: Floats  # a row for each of MEASURES
    half_widths: Floats  # a row for each of PERCENTS
    # A row for each of FURTHER, with a last column for the items' mean. Earlier releases had none.
    further: Floats | None = None

    def with_means(self, items: int) -> Floats:
        """The measures, with such a last column."""
        means = [defined_mean(row[:items]) for row in self.measures]
        return np.column_stack([self.measures, means])

    def half_width(self, level: float) -> Floats:
        """A level between two whole percents gets the wider interval."""
        return self.half_widths[math.ceil(round(100 * checked_level(level), 9)) - PERCENTS[0]]


def checked_level(level: float) -> float:
    if not 0.5 <= as_number(level, "level") <= 0.99:
        raise InputError(f"an interval's level must be from 0.5 to 0.99, not {level!r}")
    return float(level)


def correlations(observed: Floats, predicted: Floats) -> Floats:
    """Pearson's r by column: NaN where `observed` is constant, and 0 where only `predicted` is."""
    truth, guess = observed - column_means(observed), predicted - column_means(predicted)
    truth_size, guess_size = np.linalg.norm(truth, axis=0), np.linalg.norm(guess, axis=0)
    guess_size[guess_size <= 1e-12 * np.linalg.norm(predicted, axis=0)] = np.inf
    return (truth * guess).sum(axis=0) / np.where(truth_size, truth_size, np.nan) / guess_size


def r_squared(observed: Floats, predicted: Floats, weights: Floats | None = None) -> Floats:
    """By column, as `forecast_scores` defines it."""
    weights = np.ones(len(observed)) if weights is None else weights
    return np.asarray(forecast_scores(weights[None], observed, predicted)["r2"][0])


def defined_mean(values: Floats) -> float:
    """The mean over the entries that are not NaN."""
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if defined.size else math.nan
