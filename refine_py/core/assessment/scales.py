"""The values that each visit's items and totals can take."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from refine_py.base.arrays import Floats
from refine_py.core.codebook import Codebook, common_step
from refine_py.core.cohort import Visit
from refine_py.core.totals import Score, output_names


class Scale(NamedTuple):
    """For each of a visit's items and totals. A step of 0 is a continuous measure."""

    low: Floats
    high: Floats
    step: Floats


def visit_scales(
    visits: Sequence[Visit], codebook: Codebook, scores: Sequence[Score]
) -> list[Scale]:
    """An item's scale is the codebook's, and a total's follows from its items'."""
    known: dict[str, Sequence[float]] = {
        name: it.scale for name, it in codebook.variables.items() if it.scale
    }
    for score in scores:
        low, high, step = np.array([known[item] for item in score.weights]).T
        weights = np.array(list(score.weights.values()))
        ends = np.sort([low * weights, high * weights], axis=0).sum(axis=1) + score.offset
        known[score.name] = ends[0], ends[1], abs(weights[0]) * common_step(step) * bool(step.all())
    names = (output_names(visit.items, scores) for visit in visits)
    return [Scale(*np.array([known[name] for name in outputs]).T) for outputs in names]
