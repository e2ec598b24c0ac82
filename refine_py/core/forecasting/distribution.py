"""A patient's own distribution of answers, learned from held-out forecasts.

For each item and total, the forecast and the baseline value make one index. At each of some knots
along the scale, the log-odds of an answer up to that knot fall in a straight line with the index.
That is an ordinal regression, whose slope may change gently along the scale. Last, the log-odds
are corrected by what the held-out answers show, since their spread need not have the logistic
shape, nor be the same at every index.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.special import expit, logit

from refine_py.base.arrays import Floats, Ints
from refine_py.base.stored import Sizes, require, shareable
from refine_py.core.forecasting.scales import Scales

MOST_KNOTS = 24
# The log-odds at which a correction is kept. They lie 1 apart.
GRID = np.linspace(-4, 4, 9)
CORRECTIONS = len(GRID) + 1
# Beyond this index, the spread changes no further.
FAR_INDEX = 2.0
# The log-odds of a tail are stretched by this over the subjects, for the fit's own uncertainty.
CAUTION = 4
# The variance of the normal distribution that is most like the logistic.
LOGISTIC = 2.89
# So many numbers stay in the processor's cache.
_NUMBERS_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class Distribution:
    """A row of knots ends in NaN if it has fewer."""

    # The index is a constant, plus a weight on the forecast and one on the baseline.
    index: Annotated[Floats, shareable("outputs", 3)]
    knots: Annotated[Floats, shareable("outputs", "knots", finite=False)]
    intercepts: Annotated[Floats, shareable("outputs", "knots", finite=False)]
    slopes: Annotated[Floats, shareable("outputs", "knots", finite=False)]
    corrections: Annotated[Floats, shareable("outputs", CORRECTIONS)]
    subjects: Annotated[int, shareable()]

    def _check(self, sizes: Sizes) -> None:
        used, lines = ~np.isnan(self.knots), np.array([self.knots, self.intercepts, self.slopes])
        is_whole = used.any(axis=1).all() and np.isfinite(lines[:, used]).all()
        require(is_whole, "a distribution of answers is incomplete")

    def _curves(
        self, group: Ints, forecasts: Floats, baselines: Floats, blank_variance: Floats | None
    ) -> tuple[Floats, Floats]:
        """The knots and the log-odds, as knots x outputs x patients, for one of `alike_outputs`.

        `blank_variance` is patients x all outputs: what blank answers leave unknown of the index.
        """
        constant, on_forecast, on_baseline = self.index[group].T[:, :, None]
        index = (
            constant + on_forecast * forecasts + on_baseline * np.where(on_baseline, baselines, 0)
        )
        used = ~np.isnan(self.knots[group])
        knots, intercepts, slopes = (
            lines[group][used].reshape(len(group), -1).T.copy()[:, :, None]
            for lines in (self.knots, self.intercepts, self.slopes)
        )
        odds = intercepts - index * slopes
        if blank_variance is not None:
            odds /= np.sqrt(1 + blank_variance.T[group] * slopes**2 / LOGISTIC)
        shape, narrowing = self.corrections[group, :-1], self.corrections[group, -1:]
        odds += _on_the_grid(odds, shape) + narrowing * leverage(odds, index)
        for below, above in itertools.pairwise(odds):
            np.maximum(below, above, out=above)
        return knots, odds

    def curve(
        self, output: int, forecast: Floats, baseline: Floats, blank_variance: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """The knots, and each patient's log-odds at them."""
        knots, odds = self._curves(np.array([output]), forecast, baseline, blank_variance)
        return knots[:, 0, 0], odds[:, 0].T

    def probability_up_to(
        self,
        output: int,
        scale: Scales,
        forecast: Floats,
        baseline: Floats,
        limit: Floats,
        blank_variance: Floats | None = None,
    ) -> Floats:
        low, high, step = (part[output] for part in scale)
        knots, odds = self.curve(output, forecast, baseline, blank_variance)
        inside = np.clip(np.nan_to_num(limit), low, high)
        if step:
            inside = low + np.floor((inside - low) / step + 1e-12) * step
        probability = expit(_interpolated(knots[:, None], odds.T, inside))
        probability = np.select([limit < low, limit >= high], [0.0, 1.0], probability)
        return np.where(
            np.isnan(forecast) | np.isnan(limit) | (self.subjects == 0), np.nan, probability
        )

    def interval(
        self,
        scale: Scales,
        forecasts: Floats,
        baselines: Floats,
        level: float,
        blank_variance: Floats | None = None,
    ) -> tuple[Floats, Floats]:
        """Equal tails, on the scale's steps, and widened if need be to take in the forecast."""
        reach = logit((1 + level) / 2) * (1 + CAUTION / max(self.subjects, 1))
        bounds = np.empty((2, *forecasts.shape))
        for _, group in alike_outputs((~np.isnan(self.knots)).sum(axis=1), len(forecasts)):
            low, high, step = (part[group, None] for part in scale)
            known = np.array([forecasts.T[group], baselines.T[group]])
            knots, odds = self._curves(group, known[0], known[1], blank_variance)
            stride = np.where(step, step, 1)
            is_measure = (step == 0) | ((high - low) / stride >= MOST_KNOTS)
            for side, (end, is_beyond) in enumerate([(high, known > high), (low, known < low)]):
                own = odds
                # A forecast beyond one end of a measure is no surer than one at that end.
                if (is_beyond := is_beyond & is_measure).any():
                    within = np.where(is_beyond, end, known)
                    own = self._curves(group, within[0], within[1], blank_variance)[1]
                found = _interpolated(own, knots, reach if side else -reach)
                on_steps = low + np.ceil((found - low) / stride - 1e-9) * stride
                bounds[side].T[group] = np.where(step, on_steps, found)
        if (self.subjects + 1) * (1 - level) < 1 - 1e-9:
            # So few subjects can rule nothing out.
            bounds[0], bounds[1] = scale.low, scale.high
        lower, upper = np.minimum(bounds[0], forecasts), np.maximum(bounds[1], forecasts)
        return np.clip(lower, scale.low, scale.high), np.clip(upper, scale.low, scale.high)


def alike_outputs(knots: Ints, numbers_per_knot: int) -> Iterator[tuple[int, Ints]]:
    """Groups of outputs that have equally many `knots`, each after that number."""
    for size in np.unique(knots).tolist():
        alike = np.flatnonzero(knots == size)
        at_once = _NUMBERS_AT_ONCE // max(size * numbers_per_knot, 1) + 1
        for start in range(0, len(alike), at_once):
            yield size, alike[start : start + at_once]


def leverage(odds: Floats, index: Floats) -> Floats:
    """How the log-odds move if the spread narrows as the index rises."""
    return odds.clip(GRID[0], GRID[-1]) * index.clip(-FAR_INDEX, FAR_INDEX)


def _on_the_grid(odds: Floats, shape: Floats) -> Floats:
    """`np.interp` on GRID, with a row of `shape` for each output."""
    place = np.fmin(np.fmax(odds, GRID[0]), GRID[-1]) - GRID[0]
    point = place.astype(np.intp)
    place -= point
    point += len(GRID) * np.arange(len(shape))[:, None]
    rise = np.diff(shape, append=0)
    return shape.take(point) + rise.take(point) * place


def _interpolated(x: Floats, y: Floats, at: Floats | float) -> Floats:
    """Along the first axis, y where a rising x first reaches `at`, and y's ends beyond x's."""
    reached = (x < at).sum(axis=0)
    sides = np.array([np.maximum(reached - 1, 0), np.minimum(reached, len(x) - 1)])
    (start, end), (before, after) = (np.take_along_axis(own, sides, axis=0) for own in (x, y))
    share = np.where(end > start, (at - start) / np.where(end > start, end - start, 1), 0)
    return before + share * (after - before)
