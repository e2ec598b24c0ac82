"""What reads without error, but is probably not what the user meant."""

from __future__ import annotations

import re
from collections.abc import Iterable

import numpy as np

from refine_py.base.arrays import Floats
from refine_py.base.wording import by_front, counted, for_shell, listing, option, quoted
from refine_py.core.cohort import Cohort
from refine_py.core.linear.redundancy import derived_columns
from refine_py.core.ranges import MOST_RATINGS
from refine_py.errors import TableWarning, warn
from refine_py.tables.layouts.layout import Records

# 9, -99, 777, 998: what data systems write for "no answer".
_CODE = re.compile(r"-\d+|([6-9])\1*[5-9]?")


def _far_values(values: Floats) -> tuple[list[float], Floats]:
    """The values that a wide gap parts from the rest, and the distinct values of that rest."""
    rest, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    far: list[float] = []
    while len(rest) > 2:
        gaps = np.diff(rest)
        upper = np.arange(len(rest)) > gaps.argmax()
        sides = sorted((upper, ~upper), key=lambda side: (side.sum() > 1, counts[side].sum()))
        outside, inside = rest[sides[0]], rest[sides[1]]
        spans = 0.5 if _are_codes(outside) else 1 if len(inside) <= MOST_RATINGS else 3
        spans = 0.2 if _are_codes(outside) and outside[-1] < 0 < inside[0] else spans
        wide = max(spans * np.ptp(inside), 4 * np.diff(inside).min())
        # Many values on both sides are two groups of subjects.
        if gaps.max() < wide or len(outside) > MOST_RATINGS // 2:
            break
        far += outside.tolist()
        rest, counts = inside, counts[sides[1]]
    return sorted(far), rest


def _are_codes(values: Iterable[float]) -> bool:
    return all(_CODE.fullmatch(f"{value:g}") for value in values)


def _is_rating(distinct: Floats) -> bool:
    return len(distinct) <= MOST_RATINGS and not (distinct % 1).any()


def _negative_codes(answers: Floats, rest: Floats, lowest: float) -> list[float]:
    """A rating scale that passes below 0 reaches as far down as up, and is used there."""
    negative = rest[rest < 0]
    rare = np.isin(answers, negative).sum() < 0.2 * np.isin(answers, rest).sum()
    return negative.tolist() if rare and _is_rating(rest) and rest[-1] > -lowest else []


def _warn_far_values(records: Records) -> None:
    answers = records.answers_by_item()
    found = {item: _far_values(values) for item, values in answers.items()}
    lowest = min((rest[0] for _, rest in found.values() if _is_rating(rest)), default=0)
    for item, (far, rest) in found.items():
        # Where the file has labels, those tell what a code means.
        labelled = rest[0] in (records.layout.value_labels or {}).get(item, {}).values()
        below = [] if labelled else _negative_codes(answers[item], rest, lowest)
        found[item] = sorted([*far, *below]), rest[len(below) :]
    ends = np.array([rest[[0, -1]] for _, rest in found.values()])
    # A rare symptom's one high rating is on the scale if most items reach that far.
    suspect = {
        item: [it for it in far if np.mean((ends[:, 0] <= it) & (it <= ends[:, 1])) < 0.5]
        for item, (far, _) in found.items()
    }
    for name, values in records.covariates.items():
        if values.dtype != object:
            found[name] = _far_values(values)
            suspect[name] = [it for it in found[name][0] if _are_codes([it])]
    if not (suspect := {name: far for name, far in suspect.items() if far}):
        return
    places = (
        f"{name!r} holds {listing((f'{it:g}' for it in far), 4)} beside "
        f"{found[name][1][0]:g} to {found[name][1][-1]:g}"
        for name, far in suspect.items()
    )
    codes = [f"{it:.15g}" for it in sorted({it for far in suspect.values() for it in far})]
    remedy = option("missing", ",".join([*records.layout.missing, *codes]))
    warn(
        TableWarning,
        f"values outside their column's scale count as real: {listing(places, 3)}. If they "
        f"mark a missing answer, pass {remedy}; if they are typing errors, correct them",
    )


def _warn_derived_items(cohort: Cohort) -> None:
    items = cohort.columns.items
    tables = [visit.values for visit in cohort.visits if visit.items == items]
    rows = np.vstack([cohort.baseline[:, cohort.columns.x_idx], *tables])
    if derived := [items[index] for index in derived_columns(rows)]:
        example = by_front(f'"!{derived[0]}"', terminal=for_shell(f"!{derived[0]}"))
        warn(
            TableWarning,
            f"item {quoted(derived)} repeats or sums other items, as a total score does. It makes "
            "the coefficients unreadable, and counts twice in any total. Leave it out of "
            f"{option('items', ...)}; after a glob, add {example}",
        )


def _well_used_ends(answers: Floats) -> Floats:
    """The lowest and highest rating, or NaN unless each has enough answers to be a scale's end."""
    distinct, counts = np.unique(answers[~np.isnan(answers)], return_counts=True)
    sure = len(distinct) > 1 and _is_rating(distinct)
    sure = sure and bool(counts[[0, -1]].min() >= max(5, 0.02 * counts.sum()))
    return distinct[[0, -1]] if sure else np.full(2, np.nan)


def _warn_shifted_scales(records: Records) -> None:
    """Patients who improve still use the whole scale. A form with new codes moves both ends."""
    ends = _well_used_ends(records.answers)
    for visit in records.visits:
        low, high = _well_used_ends(visit.values)
        if visit.items == records.layout.items and low - ends[0] == high - ends[1] != 0:
            warn(
                TableWarning,
                f"the answers run from {ends[0]:g} to {ends[1]:g} at baseline, but from {low:g} to "
                f"{high:g} at visit {visit.label}. If the same choices have other codes there, "
                "give them the baseline's",
            )


def _warn_thin_visits(cohort: Cohort) -> None:
    for visit in cohort.visits:
        # B needs more subjects than items, and by default a tree needs ten to split.
        if len(visit.rows) < (needed := max(len(visit.items) + 1, 10)):
            warn(
                TableWarning,
                f"visit {visit.label} has {counted(len(visit.rows), 'subject')}, but forecasts of "
                f"{counted(len(visit.items), 'item')} need at least {needed}. Leave it out by "
                f"listing the other visits in {option('visits', ...)}",
            )


def warn_of_suspects(records: Records, cohort: Cohort) -> None:
    _warn_far_values(records)
    _warn_shifted_scales(records)
    _warn_derived_items(cohort)
    _warn_thin_visits(cohort)
