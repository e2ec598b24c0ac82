"""What is suspect in a table as a whole: totals among the items, shifted scales, few subjects."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from refine_py.base.arrays import Floats
from refine_py.base.wording import by_front, for_shell, listing, option, quoted
from refine_py.core.codebook import Scale
from refine_py.core.cohort import Cohort
from refine_py.core.disclosure import LEAST, enough_differ
from refine_py.core.linear.redundancy import derived_columns
from refine_py.tables.layouts.records import Records
from refine_py.tables.suspects.far_values import WELL_USED, is_rating
from refine_py.tables.suspects.reporting import Suspect, report

# The answers that each end of a scale needs before its being empty elsewhere means anything.
LEAST_AT_AN_END = 12


def report_derived_items(records: Records) -> None:
    items = np.array(records.spec.items)
    tables = [visit.values for visit in records.visits if visit.items == records.spec.items]
    rows = np.vstack([records.answers, *tables])
    if not len(rows := rows[~np.isnan(rows).any(axis=1)]):
        return
    # Two rare symptoms may well be reported by the same few people.
    common = enough_differ(rows)
    if common.any() and (derived := items[common][derived_columns(rows[:, common])].tolist()):
        without = ",".join(f"!{item}" for item in derived)
        example = by_front(f'"{without}"', terminal=for_shell(without))
        report(
            Suspect(
                "derived-items",
                f"item {quoted(derived)} repeats or sums other items, as a total score does. It "
                "makes the coefficients unreadable, and counts twice in any total",
                f"Leave it out of {option('items', ...)}; after a glob, add {example}",
            )
        )


def _well_used_ends(answers: Floats) -> Floats:
    """The lowest and highest rating, or NaN unless each has enough answers to be a scale's end."""
    distinct, counts = np.unique(answers[~np.isnan(answers)], return_counts=True)
    sure = len(distinct) > 1 and is_rating(distinct)
    sure = sure and bool(counts[[0, -1]].min() >= max(LEAST_AT_AN_END, WELL_USED * counts.sum()))
    return distinct[[0, -1]] if sure else np.full(2, np.nan)


def report_shifted_scales(records: Records, trained: Iterable[Scale] = ()) -> None:
    """Patients who improve still use the whole scale. A form with new codes moves both ends."""
    forms = {"at baseline": _well_used_ends(records.answers)} | {
        f"at visit {visit.label}": _well_used_ends(visit.values)
        for visit in records.visits
        if visit.items == records.spec.items
    }
    if known := [scale[:2] for scale in trained]:
        forms = {"in training": np.array([np.min(known), np.max(known)])} | forms
    (first, ends), *others = forms.items()
    shifted = {at: own for at, own in others if own[0] - ends[0] == own[1] - ends[1] != 0}
    if shifted:
        places = (f"from {low:g} to {high:g} {at}" for at, (low, high) in shifted.items())
        report(
            Suspect(
                "shifted-scale",
                f"the answers run from {ends[0]:g} to {ends[1]:g} {first}, but "
                f"{listing(places, 3)}",
                f"If the same choices have other codes there, give them the codes that they "
                f"have {first}",
            )
        )


def report_few_subjects(cohort: Cohort) -> None:
    """A visit that is smaller still is left out by the fit."""
    sizes = {
        visit.label: f"visit {visit.label} has {len(visit.rows)} for {len(visit.items)} items"
        for visit in cohort.visits
        if LEAST <= len(visit.rows) <= len(visit.items)
    }
    if sizes:
        others = [label for label in cohort.labels if label not in sizes]
        listed = f", or list the baseline and the other visits in {option('visits', ...)}"
        report(
            Suspect(
                "few-subjects",
                f"B and beta need more subjects than items, but {listing(sizes.values(), 3)}",
                f"Use fewer items{listed if others else ''}",
            )
        )
