"""Named total scores, with reverse-keyed items."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from refine_py.base.arrays import Floats
from refine_py.base.checks import as_number
from refine_py.base.names import Names, as_names, select
from refine_py.base.wording import option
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
        The ends of the answer scale. By default, the extremes that these items reach in training.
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


@dataclass(frozen=True)
class Score:
    """A total, resolved against a cohort."""

    name: str
    weights: dict[str, float]
    offset: float


def check_column_names(
    keys: Sequence[str], items: Sequence[str], totals: Sequence[str], kind: str = "total"
) -> None:
    """Refuse a total that would share a column's name in a table of forecasts and bounds."""
    endings = ("", "_lower", "_upper")
    columns = Counter([*keys, *(name + end for name in (*items, *totals) for end in endings)])
    for name in totals:
        for column in (name + end for end in endings):
            if columns[column] > 1:
                raise InputError(
                    f"the {kind} {name!r} would give the forecasts two columns named {column!r}; "
                    "choose another name for it"
                )


def resolve_totals(totals: Totals | None, cohort: Cohort, keys: Sequence[str]) -> tuple[Score, ...]:
    """`keys` names the id and visit columns that will stand beside the totals."""
    if not isinstance(totals, Mapping | None):
        raise InputError('totals must be a mapping, such as {"cesd": Total("cesd*")}')
    items = list(dict.fromkeys(item for visit in cohort.visits for item in visit.items))
    check_column_names(keys, items, [str(name) for name in totals or ()])
    scores = []
    for name, given in (totals or {}).items():
        total = given if isinstance(given, Total) else Total(given)
        summed = select(as_names(total.items), items, f"the total {name!r}", "the questionnaire")
        flipped = select(as_names(total.reverse), summed, "reversing", f"the total {name!r}")
        if not summed:
            raise InputError(f"the total {name!r} has no item")
        observed = _observed_scale(cohort, summed)
        scale = observed if total.scale is None else total.scale
        if len(scale) != 2 or as_number(scale[0], "scale") > as_number(scale[1], "scale"):
            raise InputError(f"scale is (lowest, highest), such as (1, 4), not {scale!r}")
        if flipped and (observed[0] < scale[0] or observed[1] > scale[1]):
            raise InputError(
                f"the total {name!r} has the scale {scale[0]:g} to {scale[1]:g}, but its answers "
                f"run from {observed[0]:g} to {observed[1]:g}, so reversing would shift it. "
                f"Correct the scale, or name codes for no answer in {option('missing', ...)}"
            )
        share = 1 / len(summed) if total.mean else 1.0
        weights = {item: -share if item in flipped else share for item in summed}
        scores.append(Score(str(name), weights, share * len(flipped) * sum(scale)))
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
    columns = []
    for score in scores_at(scores, items):
        weights = np.array([score.weights.get(item, 0.0) for item in items])
        # A missing answer spoils only the totals that it is part of.
        columns.append(np.where(weights, answers * weights, 0).sum(axis=1) + score.offset)
    return np.column_stack([answers, *columns])


def output_names(items: Sequence[str], scores: Sequence[Score]) -> list[str]:
    """The columns of `with_totals`."""
    return [*items, *(score.name for score in scores_at(scores, items))]


def by_name(values: Floats, names: Sequence[str], wanted: Sequence[str]) -> Floats:
    """The wanted columns, with NaN for any that is not among the names."""
    if list(names) == list(wanted):
        return values
    places = {name: place for place, name in enumerate(names)}
    padded = np.column_stack([values, np.full(len(values), np.nan)])
    return padded[:, [places.get(name, -1) for name in wanted]]
