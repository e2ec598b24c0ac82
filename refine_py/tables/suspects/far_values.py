"""Telling a code or a typing error from a real value at the end of a long tail."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

import numpy as np

from refine_py.base.arrays import Floats
from refine_py.core.codebook import Scale, common_step
from refine_py.core.privacy import MOST_RATINGS

# What data systems write for "no answer": 9, 77, 98, 999, 99.9, -1, -9 and the like.
_CODE = re.compile(r"-[1-9]|-?(?:[6-9]|([6-9])\1+|9+[5-8]|9+\.9+|-?1{3,})")
# More distinct values than this, apart from the rest, are a second group of subjects.
MOST_FAR = 6
# A gap is never suspect unless it is so many steps wide, and this share of the other values' range.
LEAST_STEPS, LEAST_SHARE = 4, 0.4
# The largest values, from which the tail's length is estimated.
TAIL = 30
# A value is suspect if the tail would give it less often than this.
SURPRISE = 2e-5
# About this many values of each order of magnitude look like codes.
CODES_PER_DECADE = 4
# An end of a rating that has this share of the answers is the scale's own.
WELL_USED = 0.02
# Beside a model's range, a measure that is no code is suspect from so many ranges away, or from
# the second number if that range spans orders of magnitude.
RANGES_AWAY = 3, 20


def is_code(value: float) -> bool:
    return bool(_CODE.fullmatch(f"{value:.7g}"))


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


def _is_surprising(rest: Floats, far: Floats) -> bool:
    distinct, value = np.unique(rest), float(far[0])
    step = common_step(distinct - distinct[0]) or np.diff(distinct).min()
    step = min(step, 1) if not (distinct % 1).any() else step
    if value - rest[-1] < max(LEAST_STEPS * step, LEAST_SHARE * np.ptp(distinct)):
        return False
    probability = _tail_probability(rest, step, value)
    if all(map(is_code, np.unique(far))):
        # A long tail seldom lands just on a code, and hardly ever twice.
        probability *= min(CODES_PER_DECADE * step / abs(value), 1) ** len(far)
    elif len(far) > max(2, 0.02 * len(rest)):
        return False
    return probability < SURPRISE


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
        # Mirrored, so that the tail runs upward from 0.
        kinds, gap = np.unique(rest), rest[0] - far[-1]
        step = common_step(kinds - kinds[0]) or np.diff(kinds).min()
        near = rest[min(TAIL, len(rest) - 1)] - rest[0] + step
        tail = (1 + max(gap - step, 0) / (near * TAIL)) ** -min(TAIL, len(rest) - 1)
        is_apart = gap >= LEAST_STEPS * step and (
            rest[0] >= 0 or gap >= LEAST_SHARE * np.ptp(kinds)
        )
        if is_apart and tail * min(step / near, 1) ** len(far) < SURPRISE:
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
        low = _below(values)
        return low + _above(values[~np.isin(values, low)])


def far_in_items(answers: Mapping[str, Floats]) -> dict[str, list[float]]:
    """Ratings are judged together too, since one item's rare answer may be common in the others."""
    answers = {item: values[np.isfinite(values)] for item, values in answers.items()}
    found = {item: far_in(values) for item, values in answers.items()}
    plain = {
        item: np.unique(values[~np.isin(values, found[item])]) for item, values in answers.items()
    }
    ratings = [
        item
        for item, own in plain.items()
        if is_rating(own) or is_rating(np.array([value for value in own if not is_code(value)]))
    ]
    if not ratings:
        return found
    pool = np.concatenate([answers[item] for item in ratings])
    shared = far_in(pool)
    shared += _negative_ratings(pool[~np.isin(pool, shared)])
    tops = np.array([plain[item][-1] for item in ratings])
    for item in ratings:
        own = [value for value in found[item] if value < 0 or np.mean(tops >= value - 2) < 0.5]
        found[item] = sorted({*own, *np.intersect1d(shared, answers[item]).tolist()})
    return found


def far_from(values: Floats, scale: Scale, ratings: Sequence[Scale]) -> list[float]:
    """Beside the range that a model saw. `ratings` are the scales of its items, if this is one."""
    low, high, step = scale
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
