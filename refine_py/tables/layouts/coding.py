"""Codes and their words: the user's own for answers, and a file's labels for its visits."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from refine_py.base.wording import option
from refine_py.errors import InputError
from refine_py.tables.files.formats import read_list
from refine_py.tables.files.sheet import FileOptions, Sheet
from refine_py.tables.files.text import cell_text, level_key
from refine_py.tables.layouts.visits import natural_order, visit_key

CODE_COLUMNS = ("answer", "code")


def read_codes(codes: Any, options: FileOptions) -> dict[str, float]:
    """From `{answer: code}`, the text `answer=code,...`, or a table with those two columns."""
    pairs: Iterable[tuple[Any, Any]]
    if codes is None or isinstance(codes, Mapping):
        pairs = (codes or {}).items()
    elif isinstance(codes, str) and "=" in codes and not os.path.exists(codes):
        # An answer may hold a comma, so each entry ends with its number.
        entries = re.split(r"(?<=\d)\s*,", codes)
        pairs = [entry.rpartition("=")[::2] for entry in entries]
    else:
        pairs = read_list(codes, CODE_COLUMNS, option("codes", ...), options)
    found: dict[str, float] = {}
    numbers: dict[str, float] = {}
    for answer, code in pairs:
        word, number = cell_text(answer), float(pd.to_numeric(cell_text(code), errors="coerce"))
        if (
            not word
            or not math.isfinite(number)
            or numbers.setdefault(level_key(word), number) != number
        ):
            raise InputError(
                f"{option('codes')} must give each answer one number, such as Never=0; it gives "
                f"{word!r} the code {code!r}"
            )
        found[word] = number
    return found


def with_visit_labels(sheet: Sheet, visit: str | None, wanted: Sequence[str]) -> Sheet:
    """The visits under their value labels, if those show an order and no code is asked for."""
    found = sheet.matching([visit] if visit else [])
    labels = sheet.labels.get(column := found[0]) if len(found) == 1 else None
    if not labels:
        return sheet
    codes = sheet.frame[column].dropna().unique()
    names = [labels.get(code, "") for code in codes]
    by_code = {visit_key(cell_text(code)) for code in codes} - set(map(visit_key, names))
    if by_code & set(map(visit_key, wanted)) or not all(names) or natural_order(names) is None:
        return sheet
    frame = sheet.frame.copy(deep=False)
    frame[column] = frame[column].map(labels)
    return replace(sheet, frame=frame)
