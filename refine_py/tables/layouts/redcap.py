"""What REDCap and its like add to a form: its status, and unticked boxes where nobody answered."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from refine_py.base.arrays import Bools, Floats
from refine_py.base.names import Index, is_glob, matches
from refine_py.base.wording import counted, listing, option, quoted
from refine_py.errors import TableWarning, warn
from refine_py.tables.files.codes import codes_for
from refine_py.tables.files.dictionaries import box_name
from refine_py.tables.files.sheet import Sheet
from refine_py.tables.files.text import texts
from refine_py.tables.spec import TableSpec
from refine_py.tables.suspects.reporting import Suspect, report

_STATUS = re.compile(r".+_(complete|timestamp)", re.IGNORECASE)
_BOOKKEEPING = re.compile(
    r"([\W\d_]|^)(?<!marital.)(status|completed?|finished|progress|date|language|version|n[mt])$",
    re.IGNORECASE,
)
# The reasons for a missing value that REDCap offers. Any of them might also be a group's name.
MISSING_CODES = "NI INV UNK NASK ASKU NAV MSK NAVU NP QS QI TRC UNC DER PINF NINF OTH"
_CHECKBOX = "___"
_INSTANCE = "redcap_repeat_instance", "Repeat Instance"


def status_columns(header: Sequence[str], items: Iterable[str]) -> set[str]:
    """The columns that `without_unfilled_forms` needs beside these items."""
    has_boxes = any(_CHECKBOX in name for name in items)
    return {column for column in header if has_boxes and column.lower().endswith("_complete")}


def missing_boxes(header: Sequence[str], used: Iterable[str], spec: TableSpec) -> dict[str, str]:
    """A checkbox has a column for each of the project's missing codes. Each with its field."""
    named = Index(name for name in (*spec.items, *spec.covariates) if not is_glob(name))
    found, columns = {}, Index(header)
    for field in {column.partition(_CHECKBOX)[0] for column in used if _CHECKBOX in column}:
        # "Other" is as often a real choice.
        usual = [*MISSING_CODES.split()[:-1], "NA"]
        for code in [*usual, *codes_for(spec.missing, field, field + _CHECKBOX)]:
            for place in matches(box_name(field, code), columns):
                if header[place].lower() == box_name(field, code).lower():
                    found[header[place]] = field
    return {column: field for column, field in found.items() if not matches(column, named)}


def without_missing_boxes(sheet: Sheet, spec: TableSpec) -> Sheet:
    """Where such a column is ticked, the field's other boxes are blank, and not unticked."""
    for column, field in missing_boxes(sheet.columns, sheet.columns, spec).items():
        ticked = np.isin(texts(sheet.frame[column]), ["1", "1.0", "Checked", "True"])
        sheet = replace(sheet, frame=sheet.frame.drop(columns=column))
        for box in sheet.columns:
            if box.startswith(field + _CHECKBOX):
                sheet = sheet.with_column(box, sheet.frame[box].mask(ticked))
    return sheet


def without_status(items: Sequence[str], wanted: Sequence[str]) -> list[str]:
    """The items, less a form's status that only a glob asked for."""
    named = Index(name for name in wanted if not is_glob(name))
    status = [item for item in items if _STATUS.fullmatch(item) and not matches(item, named)]
    if status:
        warn(
            TableWarning,
            f"{quoted(status)} is a form's status, and is not taken as an item; if it is one, "
            f"name it in full in {option('items', ...)}",
            shareable=True,
        )
    return [item for item in items if item not in status]


def report_bookkeeping(items: Sequence[str], wanted: Sequence[str]) -> None:
    """Other systems' names for a status or a date are less sure, so those columns stay."""
    named = Index(name for name in wanted if not is_glob(name))
    found = [item for item in items if _BOOKKEEPING.search(item) and not matches(item, named)]
    if 0 < len(found) < len(items) / 2:
        cause = (
            f"{quoted(found)} is among the items, but is named like a form's status, date or count"
        )
        remedy = f"Leave it out of {option('items', ...)}; or, if it is an item, name it in full"
        report(Suspect("status-items", cause, remedy))


def repeats_hint(sheet: Sheet, spec: TableSpec) -> str:
    """What else several rows at a visit may be: above all, a repeating event or form."""
    found = [sheet.header[k] for pattern in _INSTANCE for k in matches(pattern, sheet.header)]
    if not spec.visit and spec.remembered:
        return f"If the table has a column of visits, name it with {option('visit', ...)}. "
    if not found or spec.time or found[0] in (spec.visit or ""):
        return ""
    visit = option("visit", ",".join(filter(None, [spec.visit, found[0]])))
    return f"If each instance of a repeating event or form is a visit, pass {visit}. "


def _unmarked(sheet: Sheet, status: str) -> Bools:
    return np.isin(texts(sheet.frame[status]), ["", "0", "0.0", "Incomplete"])


def unmarked_forms(sheets: Sequence[Sheet], items: Iterable[str]) -> tuple[str, ...]:
    """Where no form was ever marked as complete, the status says nothing."""
    found = [(own, name) for own in sheets for name in sorted(status_columns(own.columns, items))]
    marked = {status for sheet, status in found if not _unmarked(sheet, status).all()}
    return tuple(dict.fromkeys(status for _, status in found if status not in marked))


def without_unfilled_forms(
    sheet: Sheet, values: dict[str, Floats], unmarked: Sequence[str]
) -> dict[str, Floats]:
    """Blank the checkboxes of forms that nobody filled in, which are exported as all unticked."""
    forms: dict[str, list[str]] = {}
    waiting: list[str] = []
    statuses = status_columns(sheet.columns, values)
    for column in sheet.columns:
        # Each form's status follows its fields.
        if column in statuses:
            forms[column], waiting = waiting, []
        elif column in values:
            waiting.append(column)
    for status, fields in forms.items():
        boxes = [name for name in fields if _CHECKBOX in name]
        if not boxes or matches(status, unmarked):
            continue
        unfilled = _unmarked(sheet, status)
        for name in fields:
            unfilled &= np.isnan(values[name]) | ((values[name] == 0) & (name in boxes))
        unfilled &= ~np.isnan(values[boxes[0]])
        if unfilled.any():
            place = sheet.place(listing(sheet.frame.index[unfilled]))
            warn(
                TableWarning,
                f"{counted(int(unfilled.sum()), 'form')} with no box ticked, which {status!r} "
                f"marks as incomplete, count as not filled in ({place})",
                shareable=True,
            )
            values = values | {name: np.where(unfilled, np.nan, values[name]) for name in boxes}
    return values
