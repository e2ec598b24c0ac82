"""Numbers as people write them, and which mark is decimal."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from refine_py.base.wording import option
from refine_py.errors import InputError
from refine_py.tables.files.sheet import Sheet
from refine_py.tables.files.text import tidy
from refine_py.tables.spec import TableSpec

_MARKS = {".": ".", ",": ",", "both": ".,"}
_TRUTH = {"true": 1.0, "false": 0.0}
PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.ASCII)
# 1,234 and 1.234: a decimal in one country, and a thousand in another.
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
# What a cell must have to add anything, once a point is clearly decimal.
_TELLING = re.compile(r"[^0-9.-]|\.\d{3}$")
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}([, ]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}([. ]\d{3})+(,\d*)?"),
}


def decimal_mark(sheet: Sheet, columns: Sequence[str], spec: TableSpec) -> tuple[Any, bool]:
    """The mark, and whether the user declared it."""
    if spec.given("decimal"):
        return spec.given("decimal"), True
    clear: dict[str, str] = {}
    unclear: dict[str, str] = {}
    for column in columns:
        values = sheet.frame[column]
        for row, cell in () if is_numeric(values) else values.drop_duplicates().items():
            if not isinstance(cell, str) or ("." in clear and not _TELLING.search(cell)):
                continue
            text = tidy(cell)
            mark = "," if "," in text else "." if "." in text else None
            if mark and PLAIN.fullmatch(text.replace(",", ".")):
                found = unclear if _EITHER_WAY.fullmatch(text) else clear
                if mark not in found:
                    found[mark] = f"{sheet.place(row)}: {cell!r} in column {column!r}"
    # A model's mark holds for a table that is saved like its own, and shows no other.
    if spec.decimal and sheet.sep == spec.sep and clear.keys() <= set(_MARKS[spec.decimal]):
        return spec.decimal, True
    if "." in unclear and sheet.sep != ";" and "," not in clear:
        return ".", False
    if len(clear) == 1 and unclear.keys() <= clear.keys():
        return next(iter(clear)), False
    if not clear and not unclear:
        return ".", False
    examples = unclear | clear
    if len(examples) == 1:
        raise InputError(
            f"{next(iter(examples.values()))} may be a decimal or a number of thousands; pass "
            f"{option('decimal', '.')} or {option('decimal', ',')} to say which mark is decimal"
        )
    thousands = "".join(
        f". If {mark!r} separates thousands, pass {option('decimal', other)}"
        for mark, other in (".,", ",.")
        if mark not in clear
    )
    raise InputError(
        f"both marks appear in numbers ({examples['.']}; {examples[',']}). If both are decimal, as "
        f"where REDCap calculates a field, pass {option('decimal', 'both')}{thousands}"
    )


def read_number(text: str, decimal: str, declared: bool) -> float | None:
    """None if the tidy text is no number. A lone other mark needs the decimal one `declared`."""
    if decimal == "both":
        return read_number(text.replace(",", "."), ".", False)
    other_mark = "," if decimal == "." else "."
    if _GROUPED[decimal].fullmatch(text) and (
        declared or decimal in text or other_mark not in text
    ):
        text = text.replace(other_mark, "").replace(" ", "")
    if other_mark not in text and PLAIN.fullmatch(text := text.replace(",", ".")):
        return float(text)
    return _TRUTH.get(text)


def is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "biuf"
