"""Named total scores, with reverse-keyed items."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from refine_py.base.arrays import Floats
from refine_py.base.checks import as_number
from refine_py.base.names import Names, as_names, select
from refine_py.base.wording import by_front, flag, option
from refine_py.core.codebook import Codebook, Scale, common_step
from refine_py.core.cohort import Cohort
from refine_py.errors import InputError


@dataclass(frozen=True)
class Total:
    """A total score: a sum or a mean of items, which is forecast beside them.

    Parameters
    ----------
    items : str or list of str, default "*"
        The items to add up, by name or glob.
    reverse : str or list of str, optional
        Those of them that count in reverse, as lowest + highest - answer.
    scale : (lowest, highest), optional
        The ends of the answer scale. By default they are each item's own in the study's
        `codebook`, or else the extremes that these items reach in training.
    mean : bool, default False
        Average the items, where a sum would add them up.

    Examples
    --------
    >>> import refine_py as rp
    >>> study = rp.read_study(rp.simulate_study(100, 3), id="id", visit="week", items="item*")
    >>> totals = {"severity": rp.Total("item*", reverse="item02", scale=(0, 3))}
    >>> list(rp.refine_fit(study, ntree=50, totals=totals).predict(study))[-1]
    'severity'
    """

    items: Names = "*"
    reverse: Names = None
    scale: tuple[float, float] | None = None
    mean: bool = False


Totals = Mapping[str, Total | Names]
NAMING_TOTALS = by_front("totals=...", terminal=flag("total"))


@dataclass(frozen=True)
class TotalScore:
    """A total, resolved against a cohort."""

    name: str
    weights: dict[str, float]
    offset: float


def resolve_totals(
    totals: Totals | None, cohort: Cohort, codebook: Codebook
) -> tuple[tuple[TotalScore, ...], Codebook]:
    """The totals, and the codebook with the scales that they declare."""
    if not isinstance(totals, Mapping | None):
        raise InputError('totals must be a mapping, such as {"cesd": Total("cesd*")}')
    items = list(dict.fromkeys(item for visit in cohort.visits for item in visit.items))
    known = codebook.filled(cohort, covering=True) if totals else codebook
    resolved = []
    for name, given in (totals or {}).items():
        total = given if isinstance(given, Total) else Total(given)
        if name in items:
            raise InputError(f"the total {name!r} has the name of an item; choose another")
        summed = select(as_names(total.items), items, f"the total {name!r}", "the questionnaire")
        flipped = select(as_names(total.reverse), summed, "reversing", f"the total {name!r}")
        if not summed:
            raise InputError(f"the total {name!r} has no item")
        reach = {item: _reach(cohort, item) for item in summed}
        scale = _checked_scale(total.scale) if total.scale is not None else None
        ends = [*reach.values(), *(seen[:2] for item in summed if (seen := known[item].scale))]
        offset = 0.0
        for item in flipped:
            own: Any = known[item].declared[:2] if known[item].is_declared else None
            low, high = scale or own or (np.min(ends), np.max(ends))
            if reach[item][0] < low or reach[item][1] > high:
                raise InputError(
                    f"the total {name!r} has the scale {low:g} to {high:g}, but in {item!r} the "
                    f"answers run from {reach[item][0]:g} to {reach[item][1]:g}, so reversing "
                    "would shift it. Correct the scale, or name codes for no answer in "
                    f"{option('missing', ...)}"
                )
            offset += float(low + high)
        if scale:
            # An item with choices or a scale of its own keeps them.
            codebook = codebook.with_variables(
                {
                    item: replace(own, declared=(*scale, own.declared[2]))
                    for item, (least, most) in reach.items()
                    if not (own := codebook[item]).is_declared and len(own.offered) < 2
                    if scale[0] <= least and most <= scale[1]
                }
            )
        share = 1 / len(summed) if total.mean else 1.0
        weights = {item: -share if item in flipped else share for item in summed}
        resolved.append(TotalScore(str(name), weights, share * offset))
    return tuple(resolved), codebook


def _checked_scale(scale: Sequence[float]) -> tuple[float, float]:
    ends = [as_number(end, "scale") for end in scale]
    if len(ends) != 2 or ends[0] > ends[1]:
        raise InputError(f"scale is (lowest, highest), such as (1, 4), not {scale!r}")
    return ends[0], ends[1]


def _reach(cohort: Cohort, item: str) -> tuple[float, float]:
    tables = [(visit.items, visit.values) for visit in cohort.visits]
    tables.append((cohort.columns.names, cohort.baseline))
    answers = np.concatenate(
        [values[:, names.index(item)] for names, values in tables if item in names]
    )
    return float(np.nanmin(answers)), float(np.nanmax(answers))


def totals_at(totals: Sequence[TotalScore], items: Sequence[str]) -> list[TotalScore]:
    """The totals whose items are all asked at a visit."""
    return [total for total in totals if total.weights.keys() <= set(items)]


def with_totals(answers: Floats, items: Sequence[str], totals: Sequence[TotalScore]) -> Floats:
    """The answers with one more column for each of `totals_at`."""
    columns = []
    for total in totals_at(totals, items):
        weights = np.array([total.weights.get(item, 0.0) for item in items])
        # A missing answer spoils only the totals that it is part of.
        columns.append(np.where(weights, answers * weights, 0).sum(axis=1) + total.offset)
    return np.column_stack([answers, *columns])


def total_weights(items: Sequence[str], totals: Sequence[TotalScore]) -> Floats:
    """Items x the columns of `with_totals`, for differences, in which the offsets cancel."""
    weights = [
        [total.weights.get(item, 0.0) for item in items] for total in totals_at(totals, items)
    ]
    return np.column_stack([np.eye(len(items)), *weights])


def output_names(items: Sequence[str], totals: Sequence[TotalScore]) -> list[str]:
    """The columns of `with_totals`."""
    return [*items, *(total.name for total in totals_at(totals, items))]


def output_scales(codebook: Codebook, totals: Sequence[TotalScore]) -> dict[str, Scale]:
    """An item's scale is the codebook's, and a total's follows from its items'."""
    known = {name: own.scale for name, own in codebook.variables.items() if own.scale}
    for total in totals:
        low, high, step = np.array([known[item] for item in total.weights]).T
        weights = np.array(list(total.weights.values()))
        ends = np.sort([low * weights, high * weights], axis=0).sum(axis=1) + total.offset
        shared = abs(weights[0]) * common_step(step) if step.all() else 0.0
        known[total.name] = Scale(ends[0], ends[1], shared)
    return known


def by_name(values: Floats, names: Sequence[str], wanted: Sequence[str]) -> Floats:
    """The wanted columns, with NaN for any that is not among the names."""
    if list(names) == list(wanted):
        return values
    places = {name: place for place, name in enumerate(names)}
    padded = np.column_stack([values, np.full(len(values), np.nan)])
    return padded[:, [places.get(name, -1) for name in wanted]]
