"""The ordinal regression behind a `Distribution`. Arrays have a row for each item and total."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import logit

from refine_py.base.arrays import Bools, Floats, Ints
from refine_py.core.disclosure import LEAST
from refine_py.core.forecasting.distribution import (
    CORRECTIONS,
    GRID,
    MOST_KNOTS,
    Distribution,
    alike_outputs,
    leverage,
)
from refine_py.core.forecasting.scales import Scales
from refine_py.core.missing.gaussian import standardize_known
from refine_py.core.noise import generator_for
from refine_py.core.privacy import MOST_RATINGS

# Each knot of a long scale is the mean of at least this many answers.
ANSWERS_PER_KNOT = 5
# The index is tabulated in this many bins, so that the cost does not grow with the cohort.
BINS = 64
# As many subjects as this would count against the prior: that the forecast needs no help from the
# baseline, and that the slope is the same along the scale.
INDEX_PRIOR, TILT_PRIOR = 20, 100
# The subjects that count against having any correction.
SHAPE_PRIOR = 100
# With fewer real answers, as a total of many items may have, the imputed ones count too.
LEAST_REAL = 15


def _index(
    answers: Floats, forecasts: Floats, baselines: Floats, counted: Bools
) -> tuple[Floats, Floats]:
    """Its constant and two weights, and its values, which have mean 0 and spread 1.

    They are by least squares, shrunk toward the forecast alone.
    """
    has_baseline = (np.isfinite(baselines) | ~counted).all(axis=1, keepdims=True)
    columns = np.where(counted, [forecasts, np.where(has_baseline, baselines, 0), answers], np.nan)
    parts = standardize_known(columns.reshape(-1, answers.shape[1]).T)
    mean, spread = parts.mean.reshape(3, -1).T, parts.spread.reshape(3, -1).T
    scores = np.where(counted, parts.values.T.reshape(columns.shape), 0).transpose(1, 0, 2)
    varies, scores = scores[:, 2].any(axis=1), scores[:, :2]
    errors = np.where(counted, answers - forecasts, 0)[:, :, None]
    weights = np.linalg.solve(scores @ scores.mT + INDEX_PRIOR * np.eye(2), scores @ errors)[..., 0]
    weights[:, 0] += spread[:, 0]
    index = (weights[:, None] @ scores)[:, 0]
    size = np.sqrt((index**2).sum(axis=1) / counted.sum(axis=1))
    # Where everyone has the same forecast, what is left of it is rounding error.
    size = np.where(varies & (size > 1e-9 * spread[:, 2]), size, np.inf)[:, None]
    weights = weights / spread[:, :2] / size
    return np.column_stack([-(mean[:, :2] * weights).sum(axis=1), weights]), index / size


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


def _tabulated(index: Floats, places: Ints, counted: Bools) -> tuple[Floats, Floats, Floats]:
    """By bin of the index: its mean, the subjects, and by knot those who answered up to it."""
    outputs = len(index)
    # Those who do not count have an index of 0, which is the others' mean.
    least, width = index.min(axis=1, keepdims=True), np.ptp(index, axis=1, keepdims=True)
    bins = ((index - least) / np.where(width, width, 1) * (BINS - 1)).round().astype(np.int64)
    bins += BINS * np.arange(outputs)[:, None]
    cells = (bins * (MOST_KNOTS + 1) + places).ravel()
    table = np.bincount(cells, counted.ravel(), outputs * BINS * (MOST_KNOTS + 1))
    up_to = table.reshape(outputs, BINS, -1).cumsum(axis=2).mT
    sums = np.bincount(bins.ravel(), index.ravel(), outputs * BINS).reshape(outputs, BINS)
    return sums / np.maximum(up_to[:, -1], 1), up_to[:, -1], up_to[:, :-1]


def _probability(odds: Floats) -> Floats:
    """Several times as fast as `expit`, and as exact as sums of it need."""
    return 0.5 + 0.5 * np.tanh(0.5 * odds)


def _ordinal_fit(index: Floats, counts: Floats, up_to: Floats) -> tuple[Floats, Floats]:
    """Intercepts and slopes, by Newton's method. `up_to` is outputs x knots x bins."""
    weight = counts[:, None]
    subjects = weight.sum(axis=2, keepdims=True)
    # A sliver of an imaginary answer on each side keeps every log-odds finite.
    observed = (up_to + weight * 0.02 / subjects) / (1 + 0.04 / subjects)
    overall = observed.sum(axis=2, keepdims=True) / subjects
    intercepts, pair = logit(overall), np.zeros((len(index), 2, 1))
    # The slope at a knot is a level plus a tilt times the knot's place among the answers.
    basis = np.concatenate([np.ones_like(overall), 2 * overall - 1], axis=2)
    prior = up_to.shape[1] * np.diag([1 / 1000, TILT_PRIOR / 30])
    powers = np.stack([np.ones_like(index), index, index**2], axis=2)
    for _ in range(50):
        probability = _probability(intercepts - basis @ pair * index[:, None])
        expected = weight * probability
        spread, misses = (expected * (1 - probability)) @ powers, (observed - expected) @ powers
        plain, crossed, squared = spread[..., :1] + 1e-9, spread[..., 1:2], spread[..., 2:]
        pull, turn = misses[..., :1], misses[..., 1:2]
        # With the intercepts solved for first, two unknowns are left.
        curvature = basis.mT @ ((squared - crossed**2 / plain) * basis)
        gradient = basis.mT @ (crossed * pull / plain - turn)
        move = np.linalg.solve(curvature + prior, gradient - prior @ pair)
        rise = (pull + crossed * (basis @ move)) / plain
        intercepts, pair = intercepts + rise.clip(-2, 2), pair + move.clip(-2, 2)
        if max(np.abs(rise).max(), np.abs(move).max()) < 1e-7:
            break
    return intercepts[..., 0], (basis @ pair)[..., 0]


def _corrections(odds: Floats, index: Floats, counts: Floats, up_to: Floats) -> Floats:
    """What to add around each point of the grid, and the narrowing. `odds` is like `up_to`."""
    outputs, knots, _ = odds.shape
    narrowing, weight = leverage(odds, index[:, None]), np.tile(counts, knots)[:, None]
    odds, narrowing, up_to = (own.reshape(outputs, 1, -1) for own in (odds, narrowing, up_to))
    nearness = np.maximum(1 - np.abs(odds.clip(GRID[0], GRID[-1]) - GRID[:, None]), 0)
    terms, found = np.hstack([nearness, narrowing]), np.zeros((outputs, CORRECTIONS, 1))
    prior = knots * SHAPE_PRIOR * np.diag([0.01] * len(GRID) + [0.1])
    for _ in range(3):
        probability = _probability(odds + found.mT @ terms)
        expected = weight * probability
        curvature = (terms * (expected * (1 - probability))) @ terms.mT + prior
        found += np.linalg.solve(curvature, terms @ (up_to - expected).mT - prior @ found)
    return found[..., 0]


def _to_the_ends(
    knots: Floats, intercepts: Floats, slopes: Floats, low: Floats, high: Floats
) -> Floats:
    """With a knot at each end of the scale, to which the log-odds run on as they did before."""
    inward = min(knots.shape[1] // 4 + 1, knots.shape[1] - 1)

    def beyond(end: Floats, edge: int, inner: int) -> tuple[Floats, Floats, Floats]:
        run = knots[:, edge] - knots[:, inner]
        rate = (intercepts[:, edge] - intercepts[:, inner]) / np.where(run, run, np.inf)
        return end, intercepts[:, edge] + rate * (end - knots[:, edge]), slopes[:, edge]

    return np.dstack(
        [beyond(low, 0, inward), (knots, intercepts, slopes), beyond(high, -1, -1 - inward)]
    )


def fit_distribution(
    answers: Floats,
    forecasts: Floats,
    baselines: Floats,
    scale: Scales,
    real: Bools | None = None,
    per_knot: int = ANSWERS_PER_KNOT,
) -> Distribution:
    """From subjects x outputs, all held out. Imputed answers are not `real`."""
    known, outputs = np.isfinite(forecasts).all(axis=1), answers.shape[1]
    lines, corrections = (
        np.full((3, outputs, MOST_KNOTS + 2), np.nan),
        np.zeros((outputs, CORRECTIONS)),
    )
    if known.sum() < 2:
        lines[0, :, :2], lines[1:, :, :2] = np.transpose(scale[:2]), 0
        return Distribution(np.zeros((outputs, 3)), lines[0], lines[1], lines[2], corrections, 0)
    real = np.ones(answers.shape, dtype=bool) if real is None else real
    answers, forecasts, baselines, real = (
        values.T.compress(known, axis=1) for values in (answers, forecasts, baselines, real)
    )
    counted = real | (real.sum(axis=1, keepdims=True) < LEAST_REAL)
    weights, index = _index(answers, forecasts, baselines, counted)
    all_knots, places = [], np.empty(answers.shape, dtype=np.int64)
    for output, (low, high, step) in enumerate(zip(*scale, strict=True)):
        all_knots.append(
            knots := _knots(answers[output][counted[output]], low, high, step, per_knot)
        )
        places[output] = (knots + (step / 2 + 1e-12 * (high - low))).searchsorted(answers[output])
    centres, counts, up_to = _tabulated(index, places, counted)
    sizes = np.array([len(knots) for knots in all_knots])
    for size, group in alike_outputs(sizes, BINS * CORRECTIONS):
        table = centres[group], counts[group], up_to[group, :size]
        intercepts, slopes = _ordinal_fit(*table)
        odds = intercepts[:, :, None] - slopes[:, :, None] * centres[group, None]
        corrections[group] = _corrections(odds, *table)
        knots = np.array([all_knots[output] for output in group])
        lines[:, group, : size + 2] = _to_the_ends(
            knots, intercepts, slopes, scale.low[group], scale.high[group]
        )
    knots, intercepts, slopes = lines[:, :, : sizes.max() + 2]
    return Distribution(weights, knots, intercepts, slopes, corrections, answers.shape[1])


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
