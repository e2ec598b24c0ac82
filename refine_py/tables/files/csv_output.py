"""Writing tables that a spreadsheet will open."""

from __future__ import annotations

import io
import itertools
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

# Text that has the apostrophe already gets another, so that no two texts become one.
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
_NUMBER = re.compile(r"[+-]?\d+\.?\d*(e[+-]\d+)?")


def _as_text(cell: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running users' text as a formula."""
    risky = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if risky else cell


def _distinct(names: Iterable[object]) -> list[object]:
    """A name that is taken gets a number, as when a user's column is called like one of ours."""
    names, found = list(map(_as_text, names)), list[object]()
    taken, used = set(map(str, names)), set[str]()
    for name in names:
        if str(name) in used:
            numbered = (f"{name} ({number})" for number in itertools.count(2))
            taken.add(name := next(own for own in numbered if own not in taken))
        used.add(str(name))
        found.append(name)
    return found


def csv_text(table: pd.DataFrame) -> str:
    write_csv(table, text := io.StringIO())
    return text.getvalue()


def write_csv(table: pd.DataFrame, path: Path | io.StringIO, **how: str) -> None:
    """UTF-8, with every digit of each number."""
    safe = table.copy(deep=False)
    for place, dtype in enumerate(table.dtypes):
        own = table.iloc[:, place]
        if dtype.kind == "O" or (dtype == np.float64 and "float_format" not in how):
            # Once for each value, since a long table repeats most of them.
            codes, values = pd.factorize(own)
            texts = map(_as_text if dtype.kind == "O" else repr, values.tolist())
            safe.isetitem(
                place, pd.Series(np.array([*texts, ""], dtype=object)[codes], own.index, object)
            )
    # The path is a new file, or a device such as /dev/stdout that a shell may be appending to.
    safe = safe.set_axis(_distinct(safe.columns), axis=1)
    safe.to_csv(path, mode="a", index=False, lineterminator="\n", **how)
