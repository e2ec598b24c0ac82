"""The accuracy of held-out forecasts and probabilities, as a model keeps it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from refine_py.base.arrays import Floats
from refine_py.base.r_linalg import column_means
from refine_py.base.stored import private
from refine_py.core.forecasting.predictive import PERCENTS
from refine_py.core.scores import EVENT_CALIBRATION, EVENT_SCORES, forecast_scores

MEASURES = ("correlation", "r2", "carry_forward_correlation", "carry_forward_r2")
CALIBRATION = (
    "r2_lower", "r2_upper", "regression_r2", "difference", "difference_lower", "difference_upper",
    "bias", "slope", "coverage", "subjects",
)  # fmt: skip


@dataclass(frozen=True)
class Accuracy:
    """For one visit. The columns are its items and then its totals."""

    measures: Annotated[Floats, private(len(MEASURES), "outputs", finite=False)]
    half_widths: Annotated[Floats, private(len(PERCENTS), "outputs", finite=False)]
    # With a last column for the items' mean.
    calibration: Annotated[Floats, private(len(CALIBRATION), "outputs + 1", finite=False)]

    def with_means(self, items: int) -> Floats:
        """The measures, with such a last column."""
        means = [defined_mean(row[:items]) for row in self.measures]
        return np.column_stack([self.measures, means])


@dataclass(frozen=True)
class EventCheck:
    """How an event's probabilities did at one visit."""

    scores: Annotated[Floats, private(len(EVENT_SCORES + EVENT_CALIBRATION), finite=False)]
    # The mean probability and the observed rate.
    calibration: Annotated[Floats, private(2, "groups")]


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
