"""A patient's own distribution of answers, learned from held-out forecasts.

For each item and total, the forecast and the baseline value make one index. At each of some knots
along the scale, the log-odds of an answer up to that knot fall in a straight line with the index.
That is an ordinal regression, whose slope may change gently along the scale. Last, the log-odds
are corrected by what the held-out answers show, since their spread need not have the logistic
shape, nor be the same at every index.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from scipy.special import expit, logit

from refine_py.base.arrays import Bools, Floats
from refine_py.base.stored import Sizes, require, shareable
from refine_py.core.disclosure import LEAST
from refine_py.core.forecasting.scales import Scales
from refine_py.core.linear.ridge import standardize
from refine_py.core.noise import generator_for
from refine_py.core.privacy import MOST_RATINGS

MOST_KNOTS = 24
# Each knot of a long scale is the mean of at least this many answers.
ANSWERS_PER_KNOT = 5
# The index is tabulated in this many bins, so that the cost does not grow with the cohort.
BINS = 64
# As many subjects as this would count against the prior: that the forecast needs no help from the
# baseline, and that the slope is the same along the scale.
INDEX_PRIOR, TILT_PRIOR = 20, 100
# The log-odds at which a correction is kept, and the subjects that count against having any.
GRID, SHAPE_PRIOR = np.linspace(-4, 4, 9), 100
CORRECTIONS = len(GRID) + 1
# Beyond this index, the spread changes no further.
FAR_INDEX = 2.0
# The log-odds of a tail are stretched by this over the subjects, for the fit's own uncertainty.
CAUTION = 4
# With fewer real answers, as a total of many items may have, the imputed ones count too.
LEAST_REAL = 15
# The variance of the normal distribution that is most like the logistic.
LOGISTIC = 2.89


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

    def curve(
        self, output: int, forecast: Floats, baseline: Floats, blank_variance: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """The knots, and each patient's log-odds at them.

        `blank_variance` is patients x outputs: what blank answers leave unknown of the index.
        """
        constant, on_forecast, on_baseline = self.index[output]
        index = constant + on_forecast * forecast + (on_baseline * baseline if on_baseline else 0)
        used = ~np.isnan(self.knots[output])
        odds = self.intercepts[output, used] - np.outer(index, self.slopes[output, used])
        if blank_variance is not None:
            odds /= np.sqrt(
                1 + np.outer(blank_variance[:, output], self.slopes[output, used] ** 2) / LOGISTIC
            )
        *shape, narrowing = self.corrections[output]
        odds += np.interp(odds, GRID, shape) + narrowing * _leverage(odds, index)
        return self.knots[output, used], np.maximum.accumulate(odds, axis=1)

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
        probability = expit(_interpolated(np.broadcast_to(knots, odds.shape), odds, inside))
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
        for output, (low, high, step) in enumerate(zip(*scale, strict=True)):
            known = forecasts[:, output], baselines[:, output]
            knots, odds = self.curve(output, *known, blank_variance)
            is_measure = not step or (high - low) / step >= MOST_KNOTS
            for side, sign in enumerate((-1, 1)):
                # A forecast beyond one end of a measure is no surer than one at that end.
                within = [
                    np.minimum(own, high) if sign < 0 else np.maximum(own, low) for own in known
                ]
                is_beyond = is_measure and not np.array_equal(within, known, equal_nan=True)
                own = (
                    self.curve(output, within[0], within[1], blank_variance)[1]
                    if is_beyond
                    else odds
                )
                found = _interpolated(own, np.broadcast_to(knots, odds.shape), sign * reach)
                bounds[side, :, output] = (
                    low + np.ceil((found - low) / step - 1e-9) * step if step else found
                )
            if (self.subjects + 1) * (1 - level) < 1 - 1e-9:
                # So few subjects can rule nothing out.
                bounds[:, :, output] = [[low], [high]]
        lower, upper = np.minimum(bounds[0], forecasts), np.maximum(bounds[1], forecasts)
        return np.clip(lower, scale.low, scale.high), np.clip(upper, scale.low, scale.high)


def _interpolated(x: Floats, y: Floats, at: Floats | float) -> Floats:
    """Row by row, y where a rising x first reaches `at`, and y's own ends beyond those of x."""
    rows, at = np.arange(len(x)), np.broadcast_to(at, len(x))
    reached = (x < at[:, None]).sum(axis=1)
    before, after = np.maximum(reached - 1, 0), np.minimum(reached, x.shape[1] - 1)
    width = x[rows, after] - x[rows, before]
    share = np.where(width > 0, (at - x[rows, before]) / np.where(width > 0, width, 1), 0)
    return y[rows, before] + share * (y[rows, after] - y[rows, before])


def _index_weights(answers: Floats, forecasts: Floats, baselines: Floats) -> Floats:
    """By least squares, shrunk toward the forecast alone, for an index of mean 0 and spread 1."""
    has_baseline = np.isfinite(baselines).all()
    parts = standardize(np.array([forecasts, baselines if has_baseline else 0 * forecasts]).T)
    errors = answers - forecasts
    gram = parts.values.T @ parts.values + INDEX_PRIOR * np.eye(2)
    weights = np.linalg.solve(gram, parts.values.T @ errors) + np.array([parts.spread[0], 0])
    size = np.std(parts.values @ weights)
    # Where everyone has the same forecast, what is left of it is rounding error.
    weights = weights / parts.spread / size if size > 1e-9 * answers.std() > 0 else np.zeros(2)
    return np.array([-parts.mean @ weights, *weights])


def _knots(answers: Floats, low: float, high: float, step: float, per_knot: int) -> Floats:
    count = int(np.clip(len(answers) // per_knot, 1, MOST_KNOTS))
    if step and (high - low) / step < MOST_KNOTS:
        return low + step * np.arange(round((high - low) / step))
    ordered = np.sort(answers)
    starts = len(ordered) * np.arange(count) // count
    knots = np.add.reduceat(ordered, starts) / np.diff(starts, append=len(ordered))
    if step:
        knots = low + np.floor((knots - low) / step + 1e-9) * step
        if (
            len(values := np.unique(low + np.round((answers - low) / step) * step))
            <= MOST_KNOTS // 2
        ):
            # A few ratings that lie far apart: nothing falls between them.
            knots = np.append(values, values[values > low] - step)
    knots = np.unique(np.clip(knots, low, high))
    return knots[knots < high - 1e-9 * (high - low)] if knots[0] < high else np.array([low])


def _ordinal_fit(
    index: Floats, counts: Floats, up_to: Floats, used: Bools
) -> tuple[Floats, Floats]:
    """Intercepts and slopes, by Newton's method. `up_to` is outputs x bins x knots."""
    subjects = counts.sum(axis=1)[:, None, None]
    weight = counts[:, :, None] * used[:, None, :]
    # A sliver of an imaginary answer on each side keeps every log-odds finite.
    observed = (up_to * used[:, None, :] + weight * 0.02 / subjects) / (1 + 0.04 / subjects)
    overall = np.where(used, observed.sum(axis=1) / subjects[:, 0], 0.5)
    intercepts, pair = logit(overall), np.zeros((len(used), 2))
    # The slope at a knot is a level plus a tilt times the knot's place among the answers.
    basis = np.stack([np.ones_like(overall), 2 * overall - 1], axis=2)
    prior = np.maximum(used.sum(axis=1), 1)[:, None] * np.array([1 / 1000, TILT_PRIOR / 30])
    x = index[:, :, None]
    for _ in range(50):
        probability = expit(intercepts[:, None] - x * np.einsum("okp,op->ok", basis, pair)[:, None])
        misses, spread = observed - weight * probability, weight * probability * (1 - probability)
        plain, crossed, squared = ((spread * x**power).sum(axis=1) for power in range(3))
        plain, pull = plain + 1e-9, misses.sum(axis=1)
        # With the intercepts solved for first, two unknowns are left.
        curvature = np.einsum("okp,ok,okq->opq", basis, squared - crossed**2 / plain, basis)
        gradient = np.einsum("okp,ok->op", basis, crossed * pull / plain - (misses * x).sum(axis=1))
        move = np.linalg.solve(
            curvature + prior[:, :, None] * np.eye(2), (gradient - prior * pair)[..., None]
        )[..., 0]
        rise = (pull + crossed * np.einsum("okp,op->ok", basis, move)) / plain
        intercepts, pair = intercepts + rise.clip(-2, 2), pair + move.clip(-2, 2)
        if max(np.abs(rise).max(), np.abs(move).max()) < 1e-7:
            break
    return intercepts, np.einsum("okp,op->ok", basis, pair)


def _leverage(odds: Floats, index: Floats) -> Floats:
    """How the log-odds move if the spread narrows as the index rises."""
    return odds.clip(GRID[0], GRID[-1]) * index.clip(-FAR_INDEX, FAR_INDEX)[:, None]


def _corrections(odds: Floats, index: Floats, counts: Floats, up_to: Floats) -> Floats:
    """What to add around each point of the grid, and the narrowing. `odds` is bins x knots."""
    nearness = np.maximum(1 - np.abs(odds.clip(GRID[0], GRID[-1]).reshape(-1, 1) - GRID), 0)
    terms = np.column_stack([nearness, _leverage(odds, index).ravel()])
    weight, found = np.repeat(counts, odds.shape[1]), np.zeros(CORRECTIONS)
    prior = odds.shape[1] * SHAPE_PRIOR * np.append(np.full(len(GRID), 0.01), 0.1)
    for _ in range(3):
        probability = expit(odds.ravel() + terms @ found)
        curvature = (terms.T * weight * probability * (1 - probability)) @ terms + np.diag(prior)
        found += np.linalg.solve(
            curvature, (up_to.ravel() - weight * probability) @ terms - prior * found
        )
    return found


def _to_the_ends(
    knots: Floats, intercepts: Floats, slopes: Floats, low: float, high: float
) -> Floats:
    """With a knot at each end of the scale, to which the log-odds run on as they did before."""
    inward = min(len(knots) // 4 + 1, len(knots) - 1)

    def beyond(end: float, edge: int, inner: int) -> float:
        run = knots[edge] - knots[inner]
        rate = (intercepts[edge] - intercepts[inner]) / run if run else 0.0
        return float(intercepts[edge] + rate * (end - knots[edge]))

    first = low, beyond(low, 0, inward), slopes[0]
    last = high, beyond(high, -1, -1 - inward), slopes[-1]
    return np.column_stack([first, np.array([knots, intercepts, slopes]), last])


def fit_distribution(
    answers: Floats,
    forecasts: Floats,
    baselines: Floats,
    scale: Scales,
    real: Bools | None = None,
    per_knot: int = ANSWERS_PER_KNOT,
) -> Distribution:
    """From subjects x outputs, all held out. Imputed answers are not `real`."""
    known = np.isfinite(forecasts).all(axis=1)
    real = np.ones(answers.shape, dtype=bool)[known] if real is None else real[known]
    answers, forecasts, baselines = answers[known], forecasts[known], baselines[known]
    outputs = answers.shape[1]
    weights, lines = np.zeros((outputs, 3)), np.full((3, outputs, MOST_KNOTS + 2), np.nan)
    if len(answers) < 2:
        lines[0, :, :2], lines[1:, :, :2] = np.transpose(scale[:2]), 0
        return Distribution(
            weights, lines[0], lines[1], lines[2], np.zeros((outputs, CORRECTIONS)), 0
        )
    centres, counts = np.zeros((2, outputs, BINS))
    up_to, all_knots = np.zeros((outputs, BINS, MOST_KNOTS)), []
    for output, (low, high, step) in enumerate(zip(*scale, strict=True)):
        rows = real[:, output] | (real[:, output].sum() < LEAST_REAL)
        y, forecast, baseline = (values[rows, output] for values in (answers, forecasts, baselines))
        weights[output] = _index_weights(y, forecast, baseline)
        index = weights[output] @ [np.ones(len(y)), forecast, np.nan_to_num(baseline)]
        all_knots.append(knots := _knots(y, low, high, step, per_knot))
        bins = ((index - index.min()) / (np.ptp(index) or 1) * (BINS - 1)).round().astype(int)
        counts[output] = np.bincount(bins, minlength=BINS)
        centres[output] = np.bincount(bins, index, BINS) / np.maximum(counts[output], 1)
        cells = bins * (MOST_KNOTS + 1) + np.searchsorted(
            knots + step / 2 + 1e-12 * (high - low), y
        )
        table = np.bincount(cells, minlength=BINS * (MOST_KNOTS + 1)).reshape(BINS, -1)
        up_to[output] = table.cumsum(axis=1)[:, :-1]
    sizes = np.array([len(knots) for knots in all_knots])
    used = np.arange(max(sizes.max(), 1)) < sizes[:, None]
    intercepts, slopes = _ordinal_fit(centres, counts, up_to[:, :, : used.shape[1]], used)
    corrections = np.empty((outputs, CORRECTIONS))
    for output, knots in enumerate(all_knots):
        own, ends = used[output], (scale.low[output], scale.high[output])
        odds = intercepts[output, own] - np.outer(centres[output], slopes[output, own])
        corrections[output] = _corrections(
            odds, centres[output], counts[output], up_to[output, :, : len(knots)]
        )
        lines[:, output, : len(knots) + 2] = _to_the_ends(
            knots, intercepts[output, own], slopes[output, own], *ends
        )
    knots, intercepts, slopes = lines[:, :, : used.shape[1] + 2]
    return Distribution(weights, knots, intercepts, slopes, corrections, len(answers))


def protected_distribution(
    answers: Floats, forecasts: Floats, baselines: Floats, scale: Scales, real: Bools
) -> Distribution:
    """For a compact model. A distribution is a tally, in which one more person would show.

    So for each output, a few rows chosen at random stand in for as many others, and a rating gets
    one made-up answer. An item that was made constant is given a few on either side.
    """
    count, width = answers.shape
    generator, swapped = generator_for(answers), int(np.sqrt(count) / 2)
    rows = np.tile(np.arange(count)[:, None], width)
    for own in rows.T if swapped else ():
        chosen = generator.choice(count, 2 * swapped, replace=False)
        own[chosen[:swapped]] = chosen[swapped:]
    usable = np.asarray(np.isfinite(forecasts).all(axis=1))
    rows = np.where(usable[rows], rows, np.arange(count)[:, None])[usable]
    constant = np.asarray(np.fmax.reduce(answers) - np.fmin.reduce(answers) <= scale.tolerance)
    own = [
        np.take_along_axis(values, rows, axis=0) for values in (answers, forecasts, baselines, real)
    ]
    steps = np.round((scale.high - scale.low) / np.where(scale.step > 0, scale.step, np.nan))
    for output in np.flatnonzero((steps < MOST_RATINGS) & ~constant & bool(len(rows))):
        made_up = scale.low[output] + scale.step[output] * generator.integers(steps[output] + 1)
        own[0][generator.integers(len(rows)), output] = made_up
    found = fit_distribution(own[0], own[1], own[2], scale, own[3].astype(bool), LEAST)
    if not found.subjects:
        return found
    # Between none and nine people differed.
    odds = logit(1 - min(LEAST / 2 / count, 0.25))
    flat = np.where(found.knots >= answers[0, :, None] - scale.tolerance[:, None], odds, -odds)
    is_flat = constant[:, None] & ~np.isnan(found.knots)
    return replace(
        found,
        intercepts=np.where(is_flat, flat, found.intercepts),
        slopes=np.where(is_flat, 0, found.slopes),
        index=found.index * ~constant[:, None],
        corrections=found.corrections * ~constant[:, None],
    )
