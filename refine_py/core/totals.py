"""Named total scores, with reverse-keyed items."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from refine_py.base.arrays import Floats
from refine_py.base.checks import as_number
from refine_py.base.names import Names, as_names, select
from refine_py.core.cohort import Cohort
from refine_py.errors import InputError


@dataclass(frozen=True)
class Total:
    """A sum of items, by name or glob. A reversed item counts as lowest + highest - answer.

    `scale` is (lowest, highest); by default, the extremes that these items reach in training.
    """

    items: Names = "*"
    reverse: Names = None
    scale: tuple[float, float] | None = None


@dataclass(frozen=True)
class Score:
    """A total, resolved against a cohort."""

    name: str
    weights: dict[str, float]
    offset: float


def resolve_totals(totals: Mapping[str, Total | Names] | None, cohort: Cohort) -> tuple[Score, ...]:
    if not isinstance(totals, Mapping | None):
        raise InputError('totals must be a mapping, such as {"cesd": Total("cesd*")}')
    items = list(dict.fromkeys(item for visit in cohort.visits for item in visit.items))
    scores = []
    for name, given in (totals or {}).items():
        total = given if isinstance(given, Total) else Total(given)
        if name in items:
            raise InputError(f"the total {name!r} has the name of an item; choose another")
        summed = select(as_names(total.items), items, f"the total {name!r}", "the questionnaire")
        flipped = select(as_names(total.reverse), summed, "reversing", f"the total {name!r}")
        if not summed:
            raise InputError(f"the total {name!r} has no item")
        scale = _observed_scale(cohort, summed) if total.scale is None else total.scale
        if len(scale) != 2 or as_number(scale[0], "scale") > as_number(scale[1], "scale"):
            raise InputError(f"scale is (lowest, highest), such as (1, 4), not {scale!r}")
        weights = {item: -1.0 if item in flipped else 1.0 for item in summed}
        scores.append(Score(str(name), weights, float(len(flipped) * sum(scale))))
    return tuple(scores)


def _observed_scale(cohort: Cohort, items: Sequence[str]) -> tuple[float, float]:
    tables = [(visit.items, visit.values) for visit in cohort.visits]
    tables.append((cohort.columns.names, cohort.baseline))
    answers = np.concatenate([values[:, np.isin(names, items)].ravel() for names, values in tables])
    return float(np.nanmin(answers)), float(np.nanmax(answers))


def scores_at(scores: Sequence[Score], items: Sequence[str]) -> list[Score]:
    """The totals whose items are all asked at a visit."""
    return [score for score in scores if score.weights.keys() <= set(items)]


def with_totals(answers: Floats, items: Sequence[str], scores: Sequence[Score]) -> Floats:
    """The answers with a further column for each of `scores_at`."""
    columns = [
        (answers * [score.weights.get(item, 0.0) for item in items]).sum(axis=1) + score.offset
        for score in scores_at(scores, items)
    ]
    return np.column_stack([answers, *columns])
