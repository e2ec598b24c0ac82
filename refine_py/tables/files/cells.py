"""Reading a sheet's cells as numbers or as text, refusing what could be read two ways."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from refine_py.base.arrays import Bools, Floats
from refine_py.base.wording import by_front, counted, listing, option
from refine_py.errors import InputError, TableWarning, warn
from refine_py.tables.files.codes import Coding, codes_for, non_answers
from refine_py.tables.files.numerals import PLAIN, decimal_mark, is_numeric, read_number
from refine_py.tables.files.sheet import Sheet
from refine_py.tables.files.text import (
    MISSING_WORDS,
    cell_text,
    level_key,
    means_missing,
    texts,
    tidy,
)


class CellReader:
    """Reads the chosen columns of one sheet, with one decimal mark for them all."""

    def __init__(
        self,
        sheet: Sheet,
        columns: Sequence[str],
        missing: Sequence[str],
        decimal: str | None,
        items: Mapping[str, str] = {},
        coding: Coding | None = None,
    ) -> None:
        """`items` has each item column's item, by which its codes are known."""
        self.sheet, self.missing, self.items = sheet, missing, items
        self.coding = coding or Coding()
        self.declared_decimal = decimal is not None
        self.decimal = decimal or decimal_mark(sheet, columns)

    def _name(self, column: str) -> str:
        return self.items.get(column, column)

    def _codes(self, column: str) -> tuple[frozenset[str], list[float]]:
        """The words and the numbers that mean missing in a column."""
        codes = set(map(tidy, codes_for(self.missing, column, self._name(column))))
        numeric = [float(code) for code in codes if PLAIN.fullmatch(code)]
        labels = self.sheet.labels.get(column, {})
        return MISSING_WORDS | codes, numeric + [k for k, it in labels.items() if tidy(it) in codes]

    def _number(self, cell: Any, missing_words: frozenset[str]) -> float | None:
        """NaN if the cell is missing, and None if it is no number."""
        if isinstance(cell, numbers.Real | np.bool_) or hasattr(cell, "as_integer_ratio"):
            return float(cell)
        if means_missing(text := tidy(cell), missing_words):
            return math.nan
        return read_number(text, self.decimal, self.declared_decimal)

    def parse(self, column: str) -> tuple[Floats, Bools]:
        """The column's numbers, with NaN for missing cells; and which cells are not numbers."""
        cells, (words, missing_numbers) = self.sheet.frame[column], self._codes(column)
        if is_numeric(cells):
            values = cells.to_numpy(dtype=np.float64, na_value=np.nan)
            other = np.zeros(len(cells), dtype=bool)
        else:
            codes, distinct = pd.factorize(cells)
            known = self.coding.of(self._name(column), column in self.items)
            parsed = [
                known.get(level_key(cell_text(cell))) if number is None else number
                for cell, number in ((it, self._number(it, words)) for it in distinct)
            ]
            parsed.append(math.nan)
            values = np.array(parsed, dtype=np.float64)[codes]
            other = np.array([number is None for number in parsed])[codes]
        values = np.where(np.isin(values, missing_numbers), np.nan, values)
        return values, other | np.isinf(values)

    def numbers(self, column: str, remedy: str = "") -> Floats:
        values, other = self.parse(column)
        cells = self.sheet.frame[column]
        if other.any() and self._learn_factor(column):
            values, other = self.parse(column)
        if not other.any():
            self._warn_of_non_answers(column, values)
            return self._aligned(column, values)
        if not remedy:
            words = listing(dict.fromkeys(map(cell_text, cells[other])), 6)
            example = by_front('codes={"Never": 0, ...}', terminal=option("codes", "Never=0,..."))
            remedy = f"if the answers are words ({words}), give each its number: {example}"
            remedy += f"; and if it is no item, leave it out of {option('items', ...)}"
        first = np.flatnonzero(other)[0]
        raise InputError(
            f"{self.sheet.place(cells.index[first])}: {cell_text(cells.iloc[first])!r} in column "
            f"{column!r} is not a finite number ({counted(int(other.sum()), 'such cell')}). "
            f"If it marks a missing answer, add it to {option('missing', ...)}; "
            f"{remedy}"
        )

    def _learn_factor(self, column: str) -> bool:
        cells = self.sheet.frame[column]
        ordered = isinstance(cells.dtype, pd.CategoricalDtype) and cells.cat.ordered
        if not ordered or (self.coding.given and column in self.items):
            return False
        levels, missing = cells.cat.categories, self._codes(column)[0]
        if codes := self.coding.learn_factor(self._name(column), levels, missing):
            warn(
                TableWarning,
                f"{self.sheet.name}: {column!r} is read as its factor codes: {codes}. Name any "
                f"that is no answer in {option('missing', ...)}",
            )
        return bool(codes)

    def _aligned(self, column: str, values: Floats) -> Floats:
        if not (labels := self.sheet.labels.get(column)):
            return values
        place = f"{self.sheet.name}: {column!r}"
        return self.coding.aligned(self._name(column), column in self.items, labels, values, place)

    def _warn_of_non_answers(self, column: str, values: Floats) -> None:
        if found := non_answers(self.sheet.labels.get(column, {}), values):
            codes = [f"{self._name(column)}={code:g}" for code in found]
            warn(
                TableWarning,
                f"{self.sheet.name}: {column!r} holds "
                f"{listing(f'{code:g} ({label!r})' for code, label in found.items())}, which count "
                f"as real values. To treat them as missing, add {','.join(codes)} to "
                f"{option('missing', ...)}, or the codes alone for all columns",
            )

    def text(self, column: str) -> Any:
        """The column's text, empty for missing cells."""
        codes, distinct = pd.factorize(self.sheet.frame[column])
        words, missing_numbers = self._codes(column)

        def is_missing(text: str) -> bool:
            # A column of groups has no say in the decimal mark, yet may write 999 as 999,0.
            found = (self._number(it, MISSING_WORDS) for it in (text, level_key(text)))
            coded = missing_numbers and any(number in missing_numbers for number in found)
            return bool(coded) or means_missing(tidy(text), words)

        kept = ("" if is_missing(text) else text for text in map(cell_text, distinct))
        return np.array([*kept, ""], dtype=object)[codes]

    def groups(self, column: str) -> Any:
        """The column's text, in which a group that has a value label goes by its code."""
        if self.sheet.labels.get(column):
            return texts(pd.Series(self._aligned(column, self.parse(column)[0])))
        known = self.coding.of(column, is_item=False) if column in self.coding.labels else {}
        codes, distinct = pd.factorize(self.text(column))
        coded = [it if PLAIN.fullmatch(it) else known.get(level_key(it), it) for it in distinct]
        return np.array(list(map(cell_text, coded)), dtype=object)[codes]
