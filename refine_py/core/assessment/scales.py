"""The values that each item and total can take."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from refine_py.base.arrays import Floats
from refine_py.core.cohort import Cohort
from refine_py.core.ranges import value_range
from refine_py.core.totals import Score, output_names

# Imputed answers fall between the steps, so this share of the answers is enough to show them.
ON_THE_STEPS = 0.9
# Steps are worked out in millionths.
_PARTS = 1e6


class Scale(NamedTuple):
    """For each of a visit's items and totals. A step of 0 is a continuous measure."""

    low: Floats
    high: Floats
    step: Floats


def _common_step(sizes: Floats) -> float:
    if not sizes.size or np.abs(sizes).max() > _PARTS:
        return 0.0
    return float(np.gcd.reduce(np.round(sizes * _PARTS).astype(np.int64)) / _PARTS)


def item_scale(answers: Floats, hidden: bool) -> tuple[float, float, float]:
    values, counts = np.unique(answers[np.isfinite(answers)], return_counts=True)
    repeated = (counts > 1) | (values % 1 == 0)
    step = 0.0
    if counts[repeated].sum() >= ON_THE_STEPS * counts.sum():
        step = _common_step(np.diff([values[0], *values[repeated], values[-1]]))
    low, high = value_range(answers[np.isfinite(answers)], hidden)
    if step:
        # The ends stay on the steps.
        low, high = values[0] + step * np.round((np.array([low, high]) - values[0]) / step)
    return low, high, step


def visit_scales(cohort: Cohort, scores: Sequence[Score], hidden: bool) -> list[Scale]:
    """An item's scale is what its answers reach at any visit. A total's follows from its items'."""
    answers = {
        name: [cohort.baseline[:, k]]
        for k, name in zip(cohort.columns.x_idx, cohort.columns.items, strict=True)
    }
    for visit in cohort.visits:
        for name, column in zip(visit.items, visit.values.T, strict=True):
            answers.setdefault(name, []).append(column)
    known = {
        name: item_scale(np.concatenate(columns), hidden)
        for name, columns in answers.items()
        if not np.isnan(columns[-1]).all()
    }
    for score in scores:
        low, high, step = np.array([known[item] for item in score.weights]).T
        weights = np.array(list(score.weights.values()))
        ends = np.sort([low * weights, high * weights], axis=0).sum(axis=1) + score.offset
        known[score.name] = (
            ends[0],
            ends[1],
            abs(weights[0]) * _common_step(step) * bool(step.all()),
        )
    names = (output_names(visit.items, scores) for visit in cohort.visits)
    return [Scale(*np.array([known[name] for name in outputs]).T) for outputs in names]
