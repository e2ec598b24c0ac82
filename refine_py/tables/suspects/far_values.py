"""Telling a code or a typing error from a real value at the end of a long tail."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from refine_py.base.arrays import Floats
from refine_py.core.codebook import Scale, common_step
from refine_py.core.privacy import MOST_RATINGS
from refine_py.tables.files.codes import is_code

# More distinct values than this, apart from the rest, are a second group of subjects.
MOST_FAR = 6
# A gap is never suspect unless it is so many steps wide, and this share of the other values' range.
LEAST_STEPS, LEAST_SHARE = 4, 0.4
# The largest values, from which the tail's length is estimated.
TAIL = 30
# A value is suspect if the tail would give it less often than this: any value, a code, and a code
# beside ratings.
SURPRISE, OF_A_CODE, BESIDE_RATINGS = 5e-6, 3e-4, 0.02
# About this many values of each order of magnitude look like codes.
CODES_PER_DECADE = 6
# An end of a rating that has this share of the answers is the scale's own.
WELL_USED = 0.02
# Beside a model's range, a measure that is no code is suspect from so many ranges away, or from
# the second number if that range spans orders of magnitude.
RANGES_AWAY = 3, 20


def is_rating(distinct: Floats) -> bool:
    return bool(len(distinct) and np.ptp(distinct) < MOST_RATINGS and not (distinct % 1).any())


def _tail_probability(rest: Floats, step: float, value: float) -> float:
    """That the next value above the sorted `rest` is so large, if they have a Pareto tail.

    Few measures have a longer one. Its index is Hill's (1975) estimate, whose error is allowed for.
    """
    count = min(max(TAIL, int((rest == rest[-1]).sum())), len(rest) - 1)
    # A value stands for all that round to it.
    sizes = rest[-count - 1 :] - min(rest[0], 0) + step
    excess = np.log(sizes[1:] / sizes[0]).sum() + count * np.log1p(step / sizes[0]) / 2
    gap = np.log((value - min(rest[0], 0) + step) / (sizes[-1] + step))
    return float((1 + max(gap, 0) / excess) ** -count)


def _step(distinct: Floats) -> float:
    return common_step(distinct - distinct[0]) or float(np.diff(distinct).min())


def _on_codes(far: Floats, step: float) -> float:
    """A long tail seldom lands just on a code, and hardly ever twice."""
    return float(np.prod(np.minimum(CODES_PER_DECADE * step / np.abs(far), 1)))


def _is_surprising(rest: Floats, far: Floats) -> bool:
    if (value := float(far[0])) - rest[-1] < LEAST_SHARE * (rest[-1] - rest[0]):
        return False
    distinct, counts = np.unique(rest, return_counts=True)
    step, are_codes = _step(distinct), all(map(is_code, np.unique(far)))
    if value - rest[-1] < LEAST_STEPS * step:
        return False
    if is_rating(distinct):
        # If its top answer is well used, it has no tail. Otherwise that falls geometrically.
        is_bounded = counts[-1] >= WELL_USED * len(rest) and counts[-1] > 1
        falling = counts[-3:][1:].sum() / counts[-3:].sum()
        if are_codes and (is_bounded or falling ** ((value - rest[-1]) / step) < BESIDE_RATINGS):
            return True
        if is_bounded and value > max(MOST_RATINGS, 3 * rest[-1]):
            return True
    probability = _tail_probability(rest, step, value)
    if are_codes:
        return probability * _on_codes(far, step) < OF_A_CODE
    return probability < SURPRISE and len(far) <= max(2, 0.02 * len(rest))


def _above(values: Floats) -> list[float]:
    """Of sorted values: the most that a gap parts from the rest."""
    distinct = np.unique(values)
    for start in distinct[max(2, len(distinct) - MOST_FAR) :]:
        if _is_surprising(values[values < start], values[values >= start]):
            return [float(value) for value in distinct[distinct >= start]]
    return []


def _below(values: Floats) -> list[float]:
    """Negative codes. Any other low value may be real, as that of someone who could not walk is."""
    distinct = np.unique(values)
    codes: list[float] = []
    while len(distinct) > 2 and distinct[0] < 0 and is_code(distinct[0]):
        codes, distinct = [*codes, float(distinct[0])], distinct[1:]
    for count in range(len(codes), 0, -1):
        far, rest = values[values <= codes[count - 1]], values[values > codes[count - 1]]
        kinds, gap, tail = np.unique(rest), rest[0] - far[-1], min(TAIL, len(rest) - 1)
        step, is_wide = _step(kinds), gap >= LEAST_SHARE * np.ptp(kinds)
        if gap < LEAST_STEPS * step or not (is_wide or rest[0] >= 0):
            continue
        # The lowest values fall off as an exponential distribution does, or faster.
        probability = (1 + (gap - step) / (rest[tail] - rest[:tail] + step).sum()) ** -tail
        is_apart = rest[0] >= 0 and (gap >= 9 * step or (is_wide and far[-1] <= -9))
        if is_apart or probability * _on_codes(far, step) < OF_A_CODE:
            return codes[:count]
    return []


def _negative_ratings(answers: Floats) -> list[float]:
    """A rating that passes below 0 reaches as far down as up, or thins out at both ends alike."""
    distinct, counts = np.unique(answers, return_counts=True)
    negative = distinct < 0
    if not negative.any() or not is_rating(distinct[~negative]) or distinct[-1] <= -distinct[0]:
        return []
    shares, own = counts[~negative] / counts.sum(), counts[~negative]
    is_bounded = shares[-1] >= max(WELL_USED, shares.max() / 4) or shares[0] == shares.max()
    is_rare = counts[negative].sum() < own[0] / 4 or (np.diff(distinct)[negative[:-1]] > 1).any()
    is_sure = is_bounded and own.sum() >= 2 * TAIL and counts[negative].sum() < 0.2 * counts.sum()
    return (
        distinct[negative].tolist() if is_sure and (is_rare or distinct[~negative][0] > 0) else []
    )


def far_in(values: Floats) -> list[float]:
    values = np.sort(values[np.isfinite(values)])
    with np.errstate(all="ignore"):
        # Each end is judged without the other's codes.
        low = _below(values[~np.isin(values, _above(values[values >= 0]))])
        return low + _above(values[~np.isin(values, low)])


def _but_codes(distinct: Floats) -> Floats:
    """As many as it takes to tell a measure from a rating."""
    others = itertools.filterfalse(is_code, distinct)
    return np.array(list(itertools.islice(others, MOST_RATINGS + 1)))


def far_in_items(answers: Mapping[str, Floats]) -> dict[str, list[float]]:
    """Ratings are judged together too, since one item's rare answer may be common in the others."""
    answers = {item: values[np.isfinite(values)] for item, values in answers.items()}
    found = {item: far_in(values) for item, values in answers.items()}
    plain = {
        item: np.unique(values[~np.isin(values, found[item])]) for item, values in answers.items()
    }
    ratings = [item for item, own in plain.items() if is_rating(own) or is_rating(_but_codes(own))]
    if not ratings:
        return found
    pool = np.concatenate([answers[item] for item in ratings])
    shared = far_in(pool)
    shared += _negative_ratings(pool[~np.isin(pool, shared)])
    tops = np.array([own[-1] for own in plain.values() if len(own)])
    for item in ratings:
        own = [value for value in found[item] if value < 0 or np.mean(tops >= value - 2) < 1 / 3]
        found[item] = sorted({*own, *np.intersect1d(shared, answers[item]).tolist()})
    return found


def far_from(values: Floats, scale: Scale, ratings: Sequence[Scale]) -> list[float]:
    """Beside the range that a model saw. `ratings` are the scales of its items, if this is one."""
    low, high, step = scale
    if not ((values < low) | (values > high)).any():
        return []
    if on_a_rating := bool(ratings) and (bool(scale.values) or low == high):
        ends = np.array([own[:2] for own in ratings])
        # A rare symptom's top rating is on the scale if most items reach that far.
        low, high = min(low, np.median(ends[:, 0])), max(high, np.median(ends[:, 1]))
    found = []
    for value in np.unique(values[(values < low) | (values > high)]).tolist():
        gap, size = max(low - value, value - high), high - low
        is_long = not 0 < high < 10 * low
        if is_code(value):
            is_far = value < 0 <= low or gap >= max(LEAST_STEPS * step, LEAST_SHARE * size)
        else:
            ranges = 1 if on_a_rating else RANGES_AWAY[is_long]
            is_far = gap >= max(LEAST_STEPS * step, ranges * size) and size > 0
        found += [value] if is_far else []
    return found
