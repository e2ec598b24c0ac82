"""Reading a sheet's cells as numbers or as text, refusing what could be read two ways."""

from __future__ import annotations

import math
import numbers
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from refine_py.base.arrays import Bools, Floats
from refine_py.base.names import matches
from refine_py.base.wording import by_front, counted, listing, option
from refine_py.errors import InputError, TableWarning, warn
from refine_py.tables.files.sheet import Sheet

# What programs write for a missing value. "None" is absent: it is an answer to many questions.
MISSING_WORDS = frozenset({"", "na", "n/a", "nan", "null", ".", "#n/a", "#null!", "<na>"})
# Castor's own word for each reason.
_USER_MISSING = re.compile(r"##user_missing_\d+##")
_NO_ANSWER = re.compile(
    r"refus|declin|(don.?t|do not|not) know|unknown|missing|not (applicable|asked|done|answered)"
    r"|^n/?a$|skipped|no (answer|response)|prefer not",
    re.IGNORECASE,
)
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
    """Equal for spellings of one level: `Male`, `male` and `male.`; or `1` and `1.0`."""
    return re.sub(r"^(-?\d+)(\.0+|,00?)$", r"\1", _tidy(text)).rstrip(".")


def codes_for(missing: Sequence[str], *names: str) -> list[str]:
    """The missing codes of a column with these names. `q*=77` holds for some columns alone."""
    parts = [code.rpartition("=") for code in missing]
    scoped = [code for scope, _, code in parts if scope and matches(scope.strip(), names)]
    return [*missing, *map(str.strip, scoped)]


@dataclass(frozen=True)
class Coding:
    """The numbers of answers that come as words."""

    # By word, for every item.
    given: Mapping[str, float] = field(default_factory=dict)
    # By item or covariate, from the first ordered factor met. Later tables must keep to it.
    learned: dict[str, dict[str, float]] = field(default_factory=dict)
    # Whether a level that means missing gives up its number. A model that learned no codes may
    # have been fitted before they did.
    closes_gaps: bool = True

    def of(self, name: str, is_item: bool) -> dict[str, float]:
        codes = self.learned.get(name) or (self.given if is_item else {})
        return {level_key(word): code for word, code in codes.items()}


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
        self.decimal = decimal or self._decimal_mark(columns)

    def _codes(self, column: str) -> tuple[frozenset[str], list[float]]:
        """The words and the numbers that mean missing in a column."""
        codes = codes_for(self.missing, column, self.items.get(column, column))
        numeric = [float(code) for code in codes if _PLAIN.fullmatch(code)]
        return MISSING_WORDS | set(map(_tidy, codes)), numeric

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

    def _number(self, cell: Any, missing_words: frozenset[str]) -> float | None:
        """NaN if the cell is missing, and None if it is no number."""
        if isinstance(cell, numbers.Real | np.bool_) or hasattr(cell, "as_integer_ratio"):
            return float(cell)
        text = _tidy(cell)
        if _means_missing(text, missing_words):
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
        cells, (words, missing_numbers) = self.sheet.frame[column], self._codes(column)
        if _is_numeric(cells):
            values = cells.to_numpy(dtype=np.float64, na_value=np.nan)
            other = np.zeros(len(cells), dtype=bool)
        else:
            codes, distinct = pd.factorize(cells)
            known = self.coding.of(self.items.get(column, column), column in self.items)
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
            self._warn_of_labelled_codes(column, values)
            return values
        if not remedy:
            words = listing(dict.fromkeys(map(cell_text, cells[other])), 6)
            example = by_front('codes={"Never": 0, ...}', terminal="--codes 'Never=0,...'")
            remedy = f"if the answers are words ({words}), give each its number: {example}"
        first = np.flatnonzero(other)[0]
        raise InputError(
            f"{self.sheet.place(cells.index[first])}: {cell_text(cells.iloc[first])!r} in column "
            f"{column!r} is not a finite number ({counted(int(other.sum()), 'such cell')}). "
            f"If it marks a missing answer, add it to {option('missing', ...)}; "
            f"{remedy}"
        )

    def _learn_factor(self, column: str) -> bool:
        """Number an ordered factor's levels from 1, unless that contradicts its item's codes."""
        cells, name = self.sheet.frame[column], self.items.get(column, column)
        ordered = isinstance(cells.dtype, pd.CategoricalDtype) and cells.cat.ordered
        if not ordered or (self.coding.given and column in self.items):
            return False
        skipped = self._codes(column)[0] if self.coding.closes_gaps else ()
        levels = [cell_text(it) for it in cells.cat.categories if _tidy(it) not in skipped]
        codes = {it: k + 1.0 for k, it in enumerate(levels)}
        if not self.coding.learned.get(name, {}).items() <= codes.items():
            return False
        self.coding.learned[name] = codes
        warn(
            TableWarning,
            f"{self.sheet.name}: {column!r} is read as its factor codes: "
            f"{listing((f'{code:g} for {level!r}' for level, code in codes.items()), 12)}. Name "
            f"any that is no answer in {option('missing', ...)}",
        )
        return True

    def _warn_of_labelled_codes(self, column: str, values: Floats) -> None:
        labels = self.sheet.labels.get(column, {})
        found = {k: it for k, it in labels.items() if _NO_ANSWER.search(it) and (values == k).any()}
        if found:
            codes = [f"{self.items.get(column, column)}={code:g}" for code in found]
            warn(
                TableWarning,
                f"{self.sheet.name}: {column!r} holds "
                f"{listing(f'{code:g} ({label!r})' for code, label in found.items())}, which count "
                f"as real values. To treat them as missing, add {','.join(codes)} to "
                f"{option('missing', ...)}, or the codes alone for all columns",
            )

    def text(self, column: str) -> Any:
        """The column's text, empty for missing cells."""
        codes, distinct = pd.factorize(texts(self.sheet.frame[column]))
        words, missing_numbers = self._codes(column)

        def is_missing(text: str) -> bool:
            coded = missing_numbers and self._number(text, words) in missing_numbers
            return bool(coded) or _means_missing(_tidy(text), words)

        kept = ["" if is_missing(text) else text for text in distinct]
        return np.array(kept, dtype=object)[codes]

    def covariate(self, column: str, as_text: bool | None) -> Any:
        """Numbers, or text if asked or if no cell is a number."""
        if as_text is None:
            self._refuse_choices(column)
            values, other = self.parse(column)
            words = self.text(column)[other]
            # "12 years" and "45%" are numbers with units, which levels would silently scramble.
            measured = len(set(words)) > 10 and all(re.match(r"\W?\d", word) for word in words)
            as_text = bool(other.any() and np.isnan(values).all() and not measured)
        if as_text:
            return self.text(column)
        self._warn_of_plausible_codes(column)
        return self.numbers(
            column, f"if the column holds groups, name it in {option('categorical', ...)}"
        )

    def _refuse_choices(self, column: str) -> None:
        """Qualtrics writes the boxes ticked as `1,3`, which a decimal comma would make 1.3."""
        if self.declared_decimal or self.sheet.sep == ";" or _is_numeric(self.sheet.frame[column]):
            return
        cells = set(self.text(column))
        lists = {cell: cell.split(",") for cell in cells if re.fullmatch(r"\d+(,\d+)+", cell)}
        choices = {part for parts in lists.values() for part in parts}
        rising = all(parts == sorted(set(parts), key=int) for parts in lists.values())
        halves_and_quarters = all(parts[1:] in (["5"], ["25"], ["75"]) for parts in lists.values())
        if rising and not halves_and_quarters and len(choices) <= 12:
            raise InputError(
                f"{self.sheet.name}: {min(lists)!r} in column {column!r} may be several choices or "
                f"a decimal. Name the column in {option('categorical', ...)} to make each "
                f"combination a group, or pass {option('decimal', ',')}"
            )

    def _warn_of_plausible_codes(self, column: str) -> None:
        """77 is a code on a rating scale, and an age."""
        codes = [float(code) for code in self.missing if _PLAIN.fullmatch(code)]
        if not codes:
            return
        everything = CellReader(self.sheet, (), (), self.decimal).parse(column)[0]
        others = np.unique(everything[~np.isnan(self.parse(column)[0])])
        margin = np.ptp(others) / 4 if len(others) > 12 else -math.inf
        for code in np.intersect1d(codes, everything) if len(others) else ():
            if code >= 0 and others[0] - margin <= code <= others[-1] + margin:
                example = option("missing", f"COLUMNS={code:g}")
                warn(
                    TableWarning,
                    f"{code:g} counts as missing in {column!r} too, whose values run from "
                    f"{others[0]:g} to {others[-1]:g}. To keep it there, give the code to some "
                    f"columns alone, by name or glob: {example}",
                )


def _means_missing(text: str, missing_words: frozenset[str]) -> bool:
    return text in missing_words or bool(_USER_MISSING.fullmatch(text))


def _is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "biuf"


def plain_text(sheet: Sheet, column: str) -> Any:
    """A column's text, empty where a cell is missing, without the user's missing codes."""
    return CellReader(sheet, (), (), ".").text(column)
