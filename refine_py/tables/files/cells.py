"""Reading a sheet's cells as numbers or as text, refusing what could be read two ways."""

from __future__ import annotations

import math
import numbers
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from refine_py.base.arrays import Bools, Floats
from refine_py.base.wording import counted, option
from refine_py.errors import InputError, TableWarning, warn
from refine_py.tables.files.sheet import Sheet

# What programs write for a missing value. "None" is absent: it is an answer to many questions.
MISSING_WORDS = frozenset({"", "na", "n/a", "nan", "null", ".", "#n/a", "#null!", "<na>"})
_TRUTH = {"true": 1.0, "false": 0.0}
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.ASCII)
# 1,234 and 1.234: a decimal in one country, and a thousand in another.
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}([, ]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}([. ]\d{3})+(,\d*)?"),
}


def cell_text(cell: Any) -> str:
    """A cell as the user would type it: 7.0 is 7, and a missing cell is empty."""
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", " ".join(cell.split()))
    if cell is None or cell is pd.NA or cell is pd.NaT or cell != cell:
        return ""
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    return str(cell)


def texts(column: pd.Series) -> Any:
    codes, distinct = pd.factorize(column)
    return np.array([*map(cell_text, distinct), ""], dtype=object)[codes]


def _tidy(cell: str) -> str:
    text = cell_text(cell)
    # Wide digits are digits, but NFKC would also turn a 2 with footnote 1 into 21.
    if all(unicodedata.category(char) != "No" for char in text):
        text = unicodedata.normalize("NFKC", text)
    return text.casefold().replace("\N{MINUS SIGN}", "-")


def level_key(text: str) -> str:
    """Equal for spellings of one level: `Male`, `male` and `male.`."""
    return _tidy(text).rstrip(".")


class CellReader:
    """Reads the chosen columns of one sheet, with one decimal mark for them all."""

    def __init__(
        self, sheet: Sheet, columns: Sequence[str], missing: Sequence[str], decimal: str | None
    ) -> None:
        self.sheet = sheet
        self.missing_words = MISSING_WORDS | {_tidy(code) for code in missing}
        self.missing_numbers = [float(code) for code in missing if _PLAIN.fullmatch(code)]
        self.declared_decimal = decimal is not None
        self.decimal = decimal or self._decimal_mark(columns)

    def _decimal_mark(self, columns: Sequence[str]) -> str:
        clear: dict[str, str] = {}
        unclear: dict[str, str] = {}
        for column in columns:
            values = self.sheet.frame[column]
            for row, cell in () if _is_numeric(values) else values.drop_duplicates().items():
                text = _tidy(cell) if isinstance(cell, str) else ""
                mark = "," if "," in text else "." if "." in text else None
                if mark and _PLAIN.fullmatch(text.replace(",", ".")):
                    found = unclear if _EITHER_WAY.fullmatch(text) else clear
                    if mark not in found:
                        found[mark] = f"{self.sheet.place(row)}: {cell!r} in column {column!r}"
        if "." in unclear and self.sheet.sep != ";" and "," not in clear:
            return "."
        if len(clear) == 1 and unclear.keys() <= clear.keys():
            return next(iter(clear))
        if not clear and not unclear:
            return "."
        examples = unclear | clear
        cause = (
            f"both decimal marks appear ({examples['.']}; {examples[',']})"
            if len(examples) == 2
            else f"{next(iter(examples.values()))} may be a decimal or a number of thousands"
        )
        raise InputError(
            f"{cause}; pass {option('decimal', '.')} or {option('decimal', ',')} to say which "
            "mark is decimal"
        )

    def _number(self, cell: Any) -> float | None:
        """NaN if the cell is missing, and None if it is no number."""
        if isinstance(cell, numbers.Real | np.bool_) or hasattr(cell, "as_integer_ratio"):
            return float(cell)
        text = _tidy(cell)
        if text in self.missing_words:
            return math.nan
        other_mark = "," if self.decimal == "." else "."
        if _GROUPED[self.decimal].fullmatch(text) and (
            self.declared_decimal or self.decimal in text or other_mark not in text
        ):
            text = text.replace(other_mark, "").replace(" ", "")
        if other_mark not in text and _PLAIN.fullmatch(text := text.replace(",", ".")):
            return float(text)
        return _TRUTH.get(text)

    def parse(self, column: str) -> tuple[Floats, Bools]:
        """The column's numbers, with NaN for missing cells; and which cells are not numbers."""
        cells = self.sheet.frame[column]
        if _is_numeric(cells):
            values = cells.to_numpy(dtype=np.float64, na_value=np.nan)
            other = np.zeros(len(cells), dtype=bool)
        else:
            codes, distinct = pd.factorize(cells)
            parsed = [*map(self._number, distinct), math.nan]
            values = np.array(parsed, dtype=np.float64)[codes]
            other = np.array([number is None for number in parsed])[codes]
        values = np.where(np.isin(values, self.missing_numbers), np.nan, values)
        return values, other | np.isinf(values)

    def numbers(self, column: str, remedy: str = "") -> Floats:
        values, other = self.parse(column)
        cells = self.sheet.frame[column]
        if not other.any():
            return values
        if isinstance(cells.dtype, pd.CategoricalDtype) and cells.cat.ordered:
            warn(
                TableWarning,
                f"{self.sheet.name}: {column!r} is read as its factor codes, "
                f"1 for {str(cells.cat.categories[0])!r} and up",
            )
            return np.where(self.text(column) == "", np.nan, cells.cat.codes.to_numpy() + 1.0)
        first = np.flatnonzero(other)[0]
        raise InputError(
            f"{self.sheet.place(cells.index[first])}: {cell_text(cells.iloc[first])!r} in column "
            f"{column!r} is not a finite number ({counted(int(other.sum()), 'such cell')}). "
            f"If it marks a missing answer, add it to {option('missing', ...)}; "
            f"{remedy or 'if it is a label, export the codes instead'}"
        )

    def text(self, column: str) -> Any:
        """The column's text, empty for missing cells."""
        codes, distinct = pd.factorize(texts(self.sheet.frame[column]))
        kept = ["" if _tidy(text) in self.missing_words else text for text in distinct]
        return np.array(kept, dtype=object)[codes]

    def covariate(self, column: str, as_text: bool | None) -> Any:
        """Numbers, or text if asked or if no cell is a number."""
        if as_text is None:
            values, other = self.parse(column)
            words = self.text(column)[other]
            # "12 years" and "45%" are numbers with units, which levels would silently scramble.
            measured = len(set(words)) > 10 and all(re.match(r"\W?\d", word) for word in words)
            as_text = bool(other.any() and np.isnan(values).all() and not measured)
        if as_text:
            return self.text(column)
        return self.numbers(
            column, f"if the column holds groups, name it in {option('categorical', ...)}"
        )


def _is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "biuf"
