"""Qualtrics' rows that are no subject's: previews, tests and spam."""

from __future__ import annotations

import re

import numpy as np

from refine_py.base.names import as_names, matches
from refine_py.base.wording import counted, listing, option
from refine_py.errors import TableWarning, warn
from refine_py.tables.files.sheet import Sheet
from refine_py.tables.files.text import plain_text
from refine_py.tables.layouts.extraction import keys_of
from refine_py.tables.layouts.rows import PassedOver, shown
from refine_py.tables.spec import TableSpec

# The second serves where the first was not exported.
MARKS = "Status", "DistributionChannel"
REASON = "a preview, a test or spam"
_IN_WORDS = re.compile(
    r"(offline )?(survey )?preview( spam)?|survey test|((imported|ex) )?spam", re.IGNORECASE
)
# The same, in an export of numbers. Only Qualtrics' other columns show that they are these.
_IN_NUMBERS = "1", "2", "8", "9", "12", "17", "40"
_OWN_COLUMNS = "DistributionChannel", "ResponseId", "RecordedDate", "IPAddress", "UserLanguage"


def without_previews(sheet: Sheet, label: str, spec: TableSpec) -> tuple[Sheet, list[PassedOver]]:
    """`label` is the table's own visit, if it has one. A filter on the status takes precedence."""
    is_used = any(matches(name, [*spec.where, *spec.covariates]) for name in MARKS)
    if is_used or not (found := sheet.at_hand(MARKS)):
        return sheet, []
    statuses = plain_text(sheet, found[0])
    kinds = list(filter(_IN_WORDS.fullmatch, set(statuses)))
    kinds += [] if matches(MARKS[0], found) else ["test"]
    if any(matches(name, sheet.header) for name in _OWN_COLUMNS):
        kinds += [form.format(code) for code in _IN_NUMBERS for form in ("{}", "{}.0")]
    if not (is_lost := np.isin(statuses, kinds)).any():
        return sheet, []
    lost, count = sheet.rows(is_lost), int(is_lost.sum())
    cause = f"{sheet.name}: {counted(count, 'row')} that {found[0]!r} marks as {REASON}"
    remedy = f"To choose the rows yourself, name that column in {option('where', ...)}"
    lines = lost.place(listing(lost.frame.index))
    warn(TableWarning, f"{cause} left out. {remedy}", lines, shareable=True)
    keys, visits = lost.matching(spec.id), lost.matching(as_names(spec.visit))
    ids = shown(keys_of(lost, keys)) if keys else [""] * count
    labels = plain_text(lost, visits[0]) if visits else [label] * count
    return sheet.rows(~is_lost), [(*row, REASON) for row in zip(ids, labels, strict=True)]
