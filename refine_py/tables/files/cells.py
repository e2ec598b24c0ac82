"""Reading a sheet's cells as numbers or as text, refusing what could be read two ways."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from refine_py.base.arrays import NA_INTEGER, Bools, Floats, Texts
from refine_py.base.wording import by_front, counted, listing, option
from refine_py.core.codebook import Variable
from refine_py.errors import InputError, TableWarning, warn
from refine_py.tables.arguments import CODES
from refine_py.tables.files.codes import aligned, codes_for, numbers_of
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
from refine_py.tables.spec import TableSpec

MOST_MARKS_LISTED = 20


class CellReader:
    """Reads the chosen columns of one sheet, with one decimal mark for them all."""

    def __init__(
        self,
        sheet: Sheet,
        spec: TableSpec,
        columns: Sequence[str] = (),
        names: Mapping[str, str] = {},
        variables: dict[str, Variable] | None = None,
    ) -> None:
        """`names` has the item or covariate of each column. `variables` learns their codes."""
        self.sheet, self.spec, self.columns, self.names = sheet, spec, columns, names
        self.variables = {} if variables is None else variables
        self.decimal, self.declared_decimal = decimal_mark(sheet, columns, spec)

    def variable(self, column: str) -> Variable:
        return self.variables.get(self.names.get(column, column)) or Variable()

    def _codes(self, column: str) -> tuple[frozenset[str], list[float]]:
        """The words and the numbers that mean missing in a column."""
        codes = set(map(tidy, codes_for(self.spec.missing, column, self.names.get(column, column))))
        numeric = [float(code) for code in codes if PLAIN.fullmatch(code)]
        numeric += [
            k for k, label in self.sheet.labels.get(column, {}).items() if tidy(label) in codes
        ]
        numeric += (
            [k for label, k in numbers_of(self.variable(column)).items() if label in codes]
            if codes
            else []
        )
        return MISSING_WORDS | codes, numeric

    def _number(self, cell: Any, missing_words: frozenset[str]) -> float | None:
        """NaN if the cell is missing, and None if it is no number."""
        # By far the commonest kind of cell needs no tidying.
        if isinstance(cell, str) and self.decimal != "," and PLAIN.fullmatch(cell):
            return math.nan if cell in missing_words else float(cell)
        if isinstance(cell, numbers.Real | np.bool_) or hasattr(cell, "as_integer_ratio"):
            return float(cell)
        if means_missing(text := tidy(cell), missing_words):
            return math.nan
        return read_number(text, self.decimal, self.declared_decimal)

    def parse(self, column: str, by_choices: bool = True) -> tuple[Floats, Bools]:
        """The column's numbers, with NaN for missing cells; and which cells are not numbers."""
        cells, (words, missing_numbers) = self.sheet.frame[column], self._codes(column)
        if is_numeric(cells):
            # pandas gives its own missing value as NaN here.
            values = np.asarray(cells, dtype=np.float64)
            other = np.zeros(len(cells), dtype=bool)
        else:
            codes, distinct = pd.factorize(cells)
            variable = self.variable(column)
            known = numbers_of(variable if by_choices else replace(variable, choices={}))
            parsed = [
                known.get(level_key(cell_text(cell))) if number is None else number
                for cell, number in (
                    (text, self._number(text, words)) for text in distinct.tolist()
                )
            ]
            parsed.append(math.nan)
            values = np.array(parsed, dtype=np.float64)[codes]
            other = np.array([number is None for number in parsed])[codes]
        is_code = values == NA_INTEGER
        if missing_numbers:
            is_code |= np.isin(values, missing_numbers)
        values = np.where(is_code, np.nan, values)
        return values, other | np.isinf(values)

    def numbers(self, column: str, remedy: str = "") -> Floats:
        values, other = self.parse(column)
        if other.any() and self._learn_factor(column):
            values, other = self.parse(column)
        if other.any():
            raise self._not_numbers(column, other, remedy)
        return self._aligned(column, values)

    def _not_numbers(self, column: str, other: Bools, remedy: str) -> InputError:
        cells, first = self.sheet.frame[column], np.flatnonzero(other)[0]
        if not remedy:
            words = listing(dict.fromkeys(map(cell_text, cells[other])), 6)
            codes = by_front(f"codes={CODES}", terminal=f"{option('codes')} {CODES}")
            remedy = f"if the answers are words ({words}), give each its number: {codes}"
            if not self.spec.remembered:
                remedy += f"; and if it is not an item, leave it out of {option('items', ...)}"
        # All at once: the words that stand among numbers, in any column.
        parsed = {name: self.parse(name) for name in dict.fromkeys([column, *self.columns])}
        marks = [
            word
            for name, (values, unread) in parsed.items()
            if np.isfinite(values).sum() >= unread.sum()
            for word in texts(self.sheet.frame[name][unread])
        ]
        marks = list(dict.fromkeys([*(self.spec.given("missing") or ()), *marks]))
        listable = cell_text(cells.iloc[first]) in marks and len(marks) <= MOST_MARKS_LISTED
        flag = option("missing", ",".join(marks) if listable and "," not in "".join(marks) else ...)
        return InputError(
            f"{self.sheet.place(cells.index[first])}: {cell_text(cells.iloc[first])!r} in column "
            f"{column!r} is not a finite number ({counted(int(other.sum()), 'such cell')}). "
            f"If it marks a missing answer, pass {flag}; {remedy}"
        )

    def _learn_factor(self, column: str) -> bool:
        """Number an ordered factor's levels from 1, unless that contradicts the codes so far."""
        kind, name = self.sheet.frame[column].dtype, self.names.get(column, column)
        variable = self.variable(column)
        if not getattr(kind, "ordered", False) or (self.spec.codes and name in self.spec.items):
            return False
        # A model that learned no codes may be from before a missing level gave up its number.
        skipped = self._codes(column)[0] if variable.is_factor or not self.spec.remembered else ()
        levels = [cell_text(level) for level in kind.categories if tidy(level) not in skipped]
        codes = {level: number + 1.0 for number, level in enumerate(levels)}
        numbered = {level_key(level): code for level, code in codes.items()}
        if not numbers_of(variable).items() <= numbered.items():
            return False
        self.variables[name] = replace(variable, codes=codes, is_factor=True)
        warn(
            TableWarning,
            f"{self.sheet.name}: {column!r} is read as its factor codes: "
            f"{listing((f'{code:g} for {level!r}' for level, code in codes.items()), 12)}. Name "
            f"any that is not an answer in {option('missing', ...)}",
        )
        return True

    def _aligned(self, column: str, values: Floats) -> Floats:
        variable, name = self.variable(column), self.names.get(column, column)
        if labels := self.sheet.labels.get(column):
            place, is_fitted = f"{self.sheet.name}: {column!r}", bool(self.spec.remembered)
            self.variables[name], values = aligned(variable, labels, values, place, is_fitted)
        elif len(set(variable.codes.values())) < len(variable.codes):
            # `codes` serves several kinds of item. This one's words are those that it holds.
            held = set(map(level_key, pd.unique(texts(self.sheet.frame[column]))))
            first = {
                label: code for label, code in variable.codes.items() if level_key(label) in held
            }
            self.variables[name] = replace(variable, codes=first | dict(variable.codes))
        return values

    def text(self, column: str) -> Texts:
        """The column's text, empty for missing cells."""
        codes, distinct = pd.factorize(self.sheet.frame[column])
        words, missing_numbers = self._codes(column)

        def is_missing(text: str) -> bool:
            # A column of groups has no say in the decimal mark, yet may write 999 as 999,0.
            found = (self._number(spelling, MISSING_WORDS) for spelling in (text, level_key(text)))
            coded = missing_numbers and any(number in missing_numbers for number in found)
            return bool(coded) or means_missing(tidy(text), words)

        kept = ("" if is_missing(text) else text for text in map(cell_text, distinct))
        return np.array([*kept, ""], dtype=object)[codes]

    def groups(self, column: str) -> Texts:
        """The column's text, in which a group that has a value label goes by its code."""
        if self.sheet.labels.get(column):
            return texts(pd.Series(self._aligned(column, self.parse(column)[0])))
        known = {level_key(label): code for label, code in self.variable(column).codes.items()}
        codes, distinct = pd.factorize(self.text(column))
        coded = [
            text if PLAIN.fullmatch(text) else known.get(level_key(text), text) for text in distinct
        ]
        return np.array(list(map(cell_text, coded)), dtype=object)[codes]
