"""Visits from days, ages or dates: each window takes the row nearest to its target."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from refine_py.base.arrays import Bools, Floats
from refine_py.base.checks import as_number
from refine_py.base.names import as_names
from refine_py.base.wording import by_front, option
from refine_py.errors import InputError
from refine_py.tables.files.cells import CellReader
from refine_py.tables.files.sheet import Sheet
from refine_py.tables.layouts.visits import visit_key

# The first and last time of a window, which None leaves open, and its target.
Window = tuple[float | None, float | None, float]
_NUMBER = r"-?\d+(?:\.\d+)?"
_TYPED = re.compile(rf"\s*({_NUMBER})?\s*\.\.\s*({_NUMBER})?\s*@\s*({_NUMBER})\s*")


def _window(label: str, given: Any) -> Window:
    if isinstance(given, str) and (typed := _TYPED.fullmatch(given)):
        given = [None if part is None else float(part) for part in typed.groups()]
    if not label or isinstance(given, str) or np.shape(given) != (3,):
        example = by_front('{"week 8": (43, 70, 56)}', terminal='"week 8=43..70@56"')
        raise InputError(
            f"{option('windows')} gives each visit its first time, last time and target, such as "
            f"{example}; an end may be left open. {label!r} has {given!r}"
        )
    name = f"a time of the window {label!r}"
    low, high = (
        None if it in (None, -math.inf, math.inf) else as_number(it, name) for it in given[:2]
    )
    target = as_number(given[2], name)
    if (low is not None and target < low) or (high is not None and target > high):
        raise InputError(f"the target of the window {label!r} is outside it")
    return low, high, target


def read_windows(given: Any) -> dict[str, Window]:
    """In order of time, from a mapping or from the text `visit=first..last@target,...`."""
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        pairs = [entry.rpartition("=")[::2] for entry in as_names(given)]
    found = {str(label).strip(): _window(str(label).strip(), it) for label, it in pairs}
    windows = dict(sorted(found.items(), key=lambda entry: entry[1][2]))
    if len(set(map(visit_key, windows))) < len(pairs):
        raise InputError(f"{option('windows')} names a visit twice")
    for (first, before), (second, after) in itertools.pairwise(windows.items()):
        if before[1] is None or after[0] is None or before[1] >= after[0]:
            raise InputError(f"the windows {first!r} and {second!r} overlap; both ends count")
    return windows


def times_of(
    sheet: Sheet, column: str, subjects: Any, answered: Bools, decimal: str | None
) -> Floats:
    """Numbers as they are, and dates as days since the subject's first with answers."""
    cells = CellReader(sheet, [column], (), decimal)
    written = pd.Series(cells.text(column))
    if not written.str.match(r"\d{4}-\d\d-\d\d").any():
        with_answers = CellReader(
            replace(sheet, frame=sheet.frame[answered]), (), (), cells.decimal
        )
        with_answers.numbers(column, "if it is a date, write it as 2024-12-31")
        return cells.parse(column)[0]
    dates = pd.to_datetime(written.str[:10], format="%Y-%m-%d", errors="coerce")
    if (unread := dates.isna() & (written != "") & answered).any():
        first = unread.argmax()
        raise InputError(
            f"{sheet.place(sheet.frame.index[first])}: {written[first]!r} in column {column!r} is "
            "not a whole date such as 2024-12-31"
        )
    return (dates - dates.where(answered).groupby(subjects).transform("min")).dt.days.to_numpy(
        np.float64, na_value=np.nan
    )


def assign_windows(
    times: Floats, groups: Any, answered: Bools, windows: Mapping[str, Window]
) -> tuple[Any, Bools]:
    """Each row's visit or "", and whether it is its group's nearest there. A tie goes later."""
    labels, distance = np.full(len(times), "", dtype=object), np.full(len(times), np.nan)
    for label, (low, high, target) in windows.items():
        inside = (times >= (-np.inf if low is None else low)) & (
            times <= (np.inf if high is None else high)
        )
        labels[inside], distance[inside] = label, np.abs(times[inside] - target)
    # A row without answers serves only where there is no other.
    distance[~answered & (labels != "")] = np.inf
    nearest = distance == pd.Series(distance).groupby([groups, labels]).transform("min").to_numpy()
    latest = pd.Series(times).where(nearest).groupby([groups, labels]).transform("max")
    return labels, times == latest.to_numpy()
