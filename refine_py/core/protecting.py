"""The study as a compact model may learn from it, without what a few people alone contribute.

A column that is alike for all but a few becomes constant, a rare level joins a common one, and
values far out are top-coded. Every part of the model is learned from this copy, and its
coefficients then get `noise`.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from refine_py.base.arrays import Bools, Floats
from refine_py.base.wording import counted, option, quoted
from refine_py.core.codebook import Scale, scale_seen
from refine_py.core.cohort import Cohort, Visit
from refine_py.core.disclosure import (
    LEAST,
    dominant_in_relations,
    dominated,
    enough_differ,
    level_columns,
)
from refine_py.errors import CautionWarning, InputError, PrivacyWarning, about_visit, warn

# Below this, a participant's pull on the forecasts can often be told.
LEAST_COHORT = 100
# A measure's range runs on beyond its third value from the end, by this many times the distance
# from there to the tenth.
TAIL = 1.5
# A form is outlying if its answers are this many standard deviations out, as a root mean square.
FAR_OUT = 4
# An answer within this many standard deviations of the mean is plausible, even if few gave it.
PLAUSIBLE = 3.0
# An end of a rating on which this share of the answers lie is taken to be the item's own.
CROWDED_END = 0.1


def safe_scale(values: Floats) -> Scale:
    """One column's range, which no one or two people set. It is one point if few differ."""
    if not len(ordered := np.sort(values[np.isfinite(values)])):
        return Scale(math.nan, math.nan, 0.0)
    middle = float(ordered[(len(ordered) - 1) // 2])
    if not enough_differ(ordered[:, None])[0]:
        return Scale(middle, middle, 0.0)
    inner = scale_seen(ordered[2:-2], hidden=False)
    if inner.values:
        return inner
    units = 10 ** math.floor(math.log10(least := ordered[2:-2].std() / 4)) * np.array([1, 2, 5, 10])
    unit, place = float(units[np.argmax(units >= least)]), min(LEAST, len(ordered) // 2) - 1

    def upper_end(descending: Floats) -> float:
        third, tenth = descending[2], descending[place]
        if third == tenth:
            return float(third)
        end = math.ceil((third + TAIL * (third - tenth)) / unit) * unit
        # A measure that never passes 0 stops there.
        return min(end, 0.0) if third <= 0 else end

    ends = np.array([-upper_end(-ordered), upper_end(ordered[::-1])])
    if inner.step:
        ends = inner.low + inner.step * np.round((ends - inner.low) / inner.step)
    low, high = (float(f"{end:.14g}") + 0.0 for end in ends)
    return Scale(low, high, inner.step)


def _limits(values: Floats) -> tuple[float, float]:
    low, high, step = scale = safe_scale(values)
    if not scale.values or not step:
        return low, high
    inside = values[np.isfinite(values)].clip(low, high)
    mean, reach = inside.mean(), PLAUSIBLE * inside.std()
    return low - step * (mean - low + step <= reach), high + step * (high + step - mean <= reach)


def safe_ranges(matrix: Floats) -> Floats:
    """2 x columns, at which to top-code. A rating goes one plausible step beyond its range."""
    return np.array([_limits(column) for column in matrix.T]).T.copy()


def _without_rare_levels(matrix: Floats, names: Sequence[str]) -> Floats:
    """A text covariate's reference has no column, so its being rare shows only in the others."""
    matrix = matrix.copy()
    for columns in level_columns(matrix, names):
        sizes = np.nansum(matrix[:, columns], axis=0)
        rare = np.array(columns)[sizes < LEAST]
        matrix[:, rare] *= 0
        if (in_reference := matrix[:, columns].sum(axis=1) == 0).sum() < LEAST <= sizes.max():
            matrix[in_reference, columns[sizes.argmax()]] = 1
    return matrix


def top_coded(matrix: Floats) -> Floats:
    return np.clip(matrix, *safe_ranges(matrix))


def _far_out(answers: Floats) -> Bools:
    """The forms that are so far out, as a whole, that top-coding would leave their pattern."""
    known, inside = ~np.isnan(answers), top_coded(answers)
    count = np.maximum(known.sum(axis=0), 1)
    mean = np.nansum(inside, axis=0) / count
    variance = np.nansum((inside - mean) ** 2, axis=0) / count
    varied = np.fmax.reduce(inside) > np.fmin.reduce(inside)
    with np.errstate(over="ignore"):
        squares = (answers - mean)[:, varied] ** 2 / variance[varied]
    # One slip in a form is top-coded like any other value.
    return np.asarray(
        np.nansum(squares.clip(max=4 * FAR_OUT**2), axis=1)
        > FAR_OUT**2 * np.maximum(known[:, varied].sum(axis=1), 1)
    )


def _medians(values: Floats) -> Floats:
    """The lower ones, which are on a rating's steps."""
    places = np.maximum((~np.isnan(values)).sum(axis=0) - 1, 0) // 2
    return np.sort(values, axis=0)[places, np.arange(values.shape[1])]


def _protected(values: Floats, real: Floats, far_out: Bools) -> Floats:
    """Those who are `far_out` get the others' medians. Blanks stay blank."""
    low, high = safe_ranges(real)
    replaced = far_out[:, None] & ~np.isnan(values)
    typical = _medians(np.where(replaced, np.nan, values))
    values = np.where(replaced, np.where(np.isnan(typical), low, typical), values)
    # An item whose every answer was filled in has no range.
    return np.clip(values, np.nan_to_num(low, nan=-np.inf), np.nan_to_num(high, nan=np.inf))


def _once_each(visit: Visit) -> Floats:
    """A subject may have several rows."""
    return visit.real[np.unique(visit.rows, return_index=True)[1]]


def _ranges(cohort: Cohort) -> dict[str, tuple[float, ...]]:
    """For each column, the values that count as seen."""
    columns = {
        name: [own] for name, own in zip(cohort.columns.names, cohort.real_baseline.T, strict=True)
    }
    for visit in cohort.visits:
        for name, own in zip(visit.items, _once_each(visit).T, strict=True):
            columns.setdefault(name, []).append(own)
    scales = {}
    for name, parts in columns.items():
        if own_scales := [scale for scale in map(safe_scale, parts) if not math.isnan(scale.low)]:
            low, high, step = np.transpose(own_scales)
            scales[name] = Scale(low.min(), high.max(), min(step[step > 0], default=0.0))
    covariates = {cohort.columns.names[index] for index in cohort.columns.z_idx}
    ratings = [scale for name, scale in scales.items() if name not in covariates and scale.values]
    found: dict[str, tuple[float, ...]] = {}
    for name, scale in scales.items():
        answers = np.concatenate(columns[name])
        if name in covariates:
            is_flag = scale.low == scale.high and np.isin(answers[~np.isnan(answers)], (0, 1)).all()
            scale = Scale(0.0, 1.0, 1.0) if is_flag else scale
        else:
            scale = _on_the_common_scale(scale, answers, ratings)
        found[name] = (*scale.values, scale.low, scale.high)
    return found


def _on_the_common_scale(scale: Scale, answers: Floats, ratings: Sequence[Scale]) -> Scale:
    """An answer that few gave is offered whether or not anyone gave it."""
    alike = [
        rating for rating in ratings
        if rating.low <= scale.high and scale.low <= rating.high
        and (scale.low == scale.high or (scale.values and rating.step == scale.step))
    ]  # fmt: skip
    if not alike:
        return scale
    low, high, step = np.transpose([*alike, scale])
    crowd = max(LEAST, CROWDED_END * (~np.isnan(answers)).sum()) if scale.step else math.inf
    return Scale(
        scale.low if (answers == scale.low).sum() >= crowd else low.min(),
        scale.high if (answers == scale.high).sum() >= crowd else high.max(),
        step[step > 0].min(),
    )


def _protected_visit(visit: Visit, far_out: Bools, ranges: Mapping[str, Sequence[float]]) -> Visit:
    """A constant item's mean counts those who differ to the nearest ten, as one step each."""
    real = _once_each(visit)
    safe = replace(visit, values=_protected(visit.values, real, far_out))
    differ = np.nansum(np.sign(real - np.fmax.reduce(safe.real)), axis=0) * constant_items(safe)
    # A rating's values come before its ends.
    steps = [
        np.ptp(seen[:2]) if len(seen := ranges.get(item, ())) > 3 else 0 for item in visit.items
    ]
    return replace(safe, offsets=np.round(differ / LEAST) * LEAST / len(real) * steps)


def _refuse_too_few(cohort: Cohort, visit: Visit) -> None:
    """Even a constant would be those few people's answer."""
    rows = np.unique(visit.rows)
    rule = (
        f"visit {visit.label}: a compact model may hold nothing that rests on fewer than "
        f"{LEAST} people"
    )
    if len(rows) < LEAST:
        raise InputError(
            f"{rule}, and this visit has {len(rows)}. Leave it out with {option('visits', ...)}, "
            "or use another learner"
        )
    counts = np.isfinite(np.hstack([cohort.real_baseline[rows], _once_each(visit)])).sum(axis=0)
    names = np.array([*(cohort.terms or cohort.columns.names), *visit.items])
    if sparse := list(dict.fromkeys(names[(counts > 0) & (counts < LEAST)].tolist())):
        raise InputError(
            f"{rule}, and fewer of the subjects seen have a value of {quoted(sparse)}, there or at "
            f"baseline. Leave that out of {option('items', ...)} or {option('covariates', ...)}, "
            f"leave the visit out with {option('visits', ...)}, or use another learner"
        )


def protected(cohort: Cohort, arm_columns: Sequence[int]) -> Cohort:
    """Before any blank is filled in. The arms stay as they are."""
    for visit in cohort.visits:
        _refuse_too_few(cohort, visit)
    real, items = cohort.real_baseline, cohort.columns.x_idx
    far_out = _far_out(real[:, items])
    for visit in cohort.visits:
        far_out[visit.rows[_far_out(visit.real)]] = True
    pooled = _without_rare_levels(cohort.baseline, cohort.columns.names)
    baseline = _protected(pooled, np.where(np.isnan(real), np.nan, pooled), np.zeros_like(far_out))
    # Top-coding comes first, or a rare symptom alone would count as such a relation.
    before = np.where(np.isnan(real), np.nan, baseline)
    far_out |= dominant_in_relations(before).any(axis=1)
    for visit in cohort.visits:
        both = np.hstack([before[visit.rows], top_coded(visit.real)])
        far_out[visit.rows[dominant_in_relations(both).any(axis=1)]] = True
    baseline[:, items] = _protected(cohort.baseline[:, items], real[:, items], far_out)
    baseline[:, list(arm_columns)] = cohort.baseline[:, list(arm_columns)]
    ranges = _ranges(cohort)
    visits = [_protected_visit(visit, far_out[visit.rows], ranges) for visit in cohort.visits]
    for column in arm_columns:
        ranges[cohort.columns.names[column]] = (
            np.nanmin(real[:, column]),
            np.nanmax(real[:, column]),
        )
    return replace(cohort, baseline=baseline, visits=tuple(visits), ranges=ranges)


def without_dominant(answers: Floats) -> Floats:
    """For a new site's few patients: the one or two who dominate an item count as typical."""
    middle = _medians(answers)
    squares = (answers - middle) ** 2
    third = -np.sort(-np.nan_to_num(squares), axis=0)[2:3].sum(axis=0)
    return np.where(dominated(squares) & (squares > third), middle, answers)


def constant_items(visit: Visit) -> Bools:
    return np.asarray(~(np.fmax.reduce(visit.real) > np.fmin.reduce(visit.real)))


def safe_features(cohort: Cohort, visit: Visit) -> Floats:
    """What is common among all who started may be rare among those seen at a visit."""
    order, features = cohort.columns.learner_order, cohort.features_at(visit)
    features = _without_rare_levels(features, [cohort.columns.names[index] for index in order])
    real = np.where(np.isnan(cohort.real_baseline[visit.rows][:, order]), np.nan, features)
    came = np.flatnonzero(visit.came)
    came = came[np.unique(visit.rows[came], return_index=True)[1]]
    return _protected(features, real[came], np.zeros(len(features), dtype=bool))


def warn_of_limits(cohort: Cohort, arm_columns: Sequence[int]) -> None:
    """The words are the same whether a few people differ or nobody does."""
    order = cohort.columns.learner_order
    for visit in cohort.attendees.visits:
        features, people = safe_features(cohort, visit), len(np.unique(visit.rows))
        varied = np.fmax.reduce(features) > np.fmin.reduce(features)
        unused = [
            cohort.columns.names[index]
            for index, varies in zip(order, varied, strict=True)
            if not varies and index not in arm_columns
        ]
        constant = np.array(visit.items)[constant_items(visit)]
        parts = [f"does not forecast from {quoted(unused)}"] if unused else []
        parts += (
            [f"gives everyone the same forecast of {quoted(constant)}"] if len(constant) else []
        )
        with about_visit(visit.label):
            if parts:
                warn(
                    CautionWarning,
                    f"visit {visit.label}: the compact model {', and '.join(parts)}, since fewer "
                    f"than {LEAST} people differ from the commonest value",
                )
            if people < LEAST_COHORT:
                warn(
                    PrivacyWarning,
                    f"visit {visit.label}: {counted(people, 'subject')} are too few to hide any of "
                    "them, since one who took part is forecast better than one who did not. Ask "
                    "whoever governs the data before you share the model",
                )


def column_ranges(cohort: Cohort) -> Floats:
    """Each baseline column's least and greatest value, 2 x columns."""
    if not cohort.is_protected:
        return np.array([np.fmin.reduce(cohort.baseline), np.fmax.reduce(cohort.baseline)])
    ends = (cohort.seen(name)[-2:] or (np.nan, np.nan) for name in cohort.columns.names)
    return np.array(list(ends)).T.copy()
