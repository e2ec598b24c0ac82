"""What REDCap adds to a form's answers: its status, and unticked boxes where nobody answered."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from refine_py.base.arrays import Floats
from refine_py.base.names import is_glob, matches
from refine_py.base.wording import counted, listing, option, quoted
from refine_py.errors import TableWarning, warn
from refine_py.tables.files.cells import texts
from refine_py.tables.files.sheet import Sheet

_STATUS = re.compile(r".+_(complete|timestamp)", re.IGNORECASE)
_CHECKBOX = "___"


def without_status(items: Sequence[str], wanted: Sequence[str]) -> list[str]:
    """The items, less a form's status that only a glob asked for."""
    named = [name for name in wanted if not is_glob(name)]
    status = [it for it in items if _STATUS.fullmatch(it) and not matches(it, named)]
    if status:
        warn(
            TableWarning,
            f"{quoted(status)} is a form's status, and is not taken as an item; if it is one, "
            f"name it in full in {option('items', ...)}",
        )
    return [item for item in items if item not in status]


def without_unfilled_forms(sheet: Sheet, values: dict[str, Floats]) -> dict[str, Floats]:
    """Blank the checkboxes of forms that nobody filled in, which are exported as all unticked."""
    forms: dict[str, list[str]] = {}
    waiting: list[str] = []
    for column in sheet.columns if any(_CHECKBOX in name for name in values) else ():
        # Each form's status follows its fields.
        if column.lower().endswith("_complete"):
            forms[column], waiting = waiting, []
        elif column in values:
            waiting.append(column)
    for status, fields in forms.items():
        boxes = [name for name in fields if _CHECKBOX in name]
        unfilled = np.isin(texts(sheet.frame[status]), ["", "0", "0.0", "Incomplete"])
        # Where no form was ever marked as complete, the status says nothing.
        if not boxes or unfilled.all():
            continue
        for name in fields:
            unfilled &= np.isnan(values[name]) | ((values[name] == 0) & (name in boxes))
        unfilled &= ~np.isnan(values[boxes[0]])
        if unfilled.any():
            place = sheet.place(listing(sheet.frame.index[unfilled]))
            warn(
                TableWarning,
                f"{counted(int(unfilled.sum()), 'form')} with no box ticked, which {status!r} "
                f"marks as incomplete, count as not filled in ({place})",
            )
            values = values | {name: np.where(unfilled, np.nan, values[name]) for name in boxes}
    return values
