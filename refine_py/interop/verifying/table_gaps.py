"""Where two tables differ in value, whichever program wrote each and in whichever format."""

from __future__ import annotations

import contextlib
import csv
import datetime
import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from refine_py.base.arrays import NA_INTEGER, Floats, Texts
from refine_py.base.rds import plain, read_r_file
from refine_py.errors import RefineError, silenced
from refine_py.interop.record import TOLERANCE
from refine_py.interop.verifying.findings import Gap
from refine_py.tables.files.formats import READERS, open_sheet
from refine_py.tables.files.r_data import holds_one_table, read_r_data
from refine_py.tables.files.sheet import Wanted
from refine_py.tables.files.text import cell_text
from refine_py.tables.files.workbooks import read_workbook, worksheets
from refine_py.tables.spec import TableSpec

_DELIMITED = ".csv", ".tsv", ".tab", ".txt", ".dat"
# Without a leading zero, which only text keeps.
_NUMERAL = re.compile(r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)(e[-+]?\d+)?|[-+]?inf", re.I)
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d:\d\d)(\.0+)?(Z|\+00:00| UTC)?")
_MISSING = "NA", "NaN", "nan", "<NA>", "#N/A", "#NUM!"
# What R and pandas call the columns of a matrix or a vector, and the rows' names.
_AUTOMATIC = re.compile(r"[VXy]?\d+|x")
_ROW_NAMES = re.compile(r"|Unnamed: 0|__index_level_0__")
# Doubles hold every whole number below this, and R writes all their digits.
_EXACT = 1e15


@dataclass(frozen=True)
class Column:
    name: str
    # Each cell is a number or a text. One that is missing is NaN and "".
    numbers: Floats
    texts: Texts
    # What SPSS and its kin call each code.
    labels: Mapping[float, str] = field(default_factory=dict)

    def take(self, rows: Any) -> Column:
        return replace(self, numbers=self.numbers[rows], texts=self.texts[rows])


Table = list[Column]
# Puts a text of the second run as the first run would have written it.
Translation = Callable[[str], str]


def _value(cell: object, comma: bool, translate: Translation) -> tuple[float, str]:
    if isinstance(cell, datetime.timedelta):
        return cell / datetime.timedelta(days=1), ""
    text = translate(cell_text(cell))
    if text in _MISSING:
        return math.nan, ""
    if text.lower() in ("true", "false"):
        return float(text.lower() == "true"), ""
    if _NUMERAL.fullmatch(numeral := text.replace(",", ".") if comma else text):
        is_long = not isinstance(cell, float) and text.isdigit() and float(text) >= _EXACT
        return float(numeral), text if is_long else ""
    if moment := _MOMENT.fullmatch(text):
        return math.nan, f"{moment[1]} {moment[2]}".removesuffix(" 00:00:00")
    return math.nan, text


def _column(name: object, cells: Any, translate: Translation, comma: bool = False) -> Column:
    if getattr(cells, "dtype", None) == np.float64:
        return Column(cell_text(name), np.asarray(cells), np.full(len(cells), "", dtype=object))
    codes, distinct = pd.factorize(pd.Series(cells, dtype=object))
    values = [*(_value(cell, comma, translate) for cell in distinct), (math.nan, "")]
    found, texts = zip(*values, strict=True)
    return Column(cell_text(name), np.array(found)[codes], np.array(texts, dtype=object)[codes])


def _from_rows(rows: list[list[Any]], translate: Translation, comma: bool = False) -> Table:
    """A first row of values is no header, and so is never quoted as one."""
    first = [_value(cell, comma, translate)[0] for cell in rows[0]]
    found = [number for number in first if not math.isnan(number)]
    is_named = all(number % 1 == 0 for number in found) and not _starts_with_values(rows, found)
    header, body = (rows[0], rows[1:]) if is_named else (range(len(first)), rows)
    return [
        _column(name, [row[place] for row in body], translate, comma)
        for place, name in enumerate(header)
    ]


def _starts_with_values(rows: list[list[Any]], found: list[float]) -> bool:
    """Whole numbers may head columns, as visits do, but not columns of whole numbers."""
    if not found or found == list(range(len(found))):
        return False
    places = [k for k, cell in enumerate(rows[0]) if _NUMERAL.fullmatch(cell_text(cell))]
    return all(cell_text(row[k]).lstrip("-").isdigit() for row in rows[1:20] for k in places)


def _delimited(path: Path, translate: Translation) -> Table | None:
    found: list[tuple[int, str, list[list[str]]]] = []
    is_prose = path.suffix.lower() in (".txt", ".dat")
    for sep in ",;\t|" + (" " if is_prose else ""):
        with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
            rows = list(csv.reader(file, delimiter=sep, skipinitialspace=sep == " "))
        # A table of one column writes a missing cell as an empty line.
        rows = (
            [row or [""] for row in rows]
            if rows and len(rows[0]) == 1
            else list(filter(None, rows))
        )
        widths = set(map(len, rows[1:] or rows))
        # R's write.table has no heading for the rows' names. A decimal comma can look like that.
        spare = int(
            len(widths) == 1
            and min(widths) == len(rows[0]) + 1
            and (sep != "," or len(rows[0]) > 1)
        )
        if rows and widths == {len(rows[0]) + spare}:
            found.append((min(widths), sep, [[""] * spare + rows[0], *rows[1:]]))
    if not found:
        return None
    width, sep, rows = max(found, key=lambda entry: (entry[0], entry[1] == ";"))
    if is_prose and (width == 1 or len(rows) < 3):
        return None
    return _from_rows(rows, translate, comma=sep != ",")


def _typed(path: Path, translate: Translation) -> Table | None:
    if READERS[path.suffix.lower()] is read_r_data and not holds_one_table(
        content := read_r_file(path)
    ):
        matrix = plain(content)
        if not isinstance(matrix, np.ndarray) or matrix.ndim > 2 or matrix.dtype.kind not in "if":
            return None
        matrix = np.where(matrix == NA_INTEGER, np.nan, matrix).reshape(len(matrix), -1)
        return [_column(place, cells, translate) for place, cells in enumerate(matrix.T)]
    sheet = open_sheet(path, Wanted(()), TableSpec())
    return [
        replace(_column(name, cells, translate), labels=sheet.labels.get(name, {}))
        for name, cells in sheet.frame.items()
    ]


def tables_in(path: Path, translate: Translation = str) -> dict[str, Table]:
    """By worksheet, if it has those. Empty if the file is no table."""
    suffix = path.suffix.lower()
    with silenced(), contextlib.suppress(RefineError, csv.Error):
        if READERS.get(suffix) is read_workbook:
            return {name: _from_rows(rows, translate) for name, rows in worksheets(path).items()}
        read = _typed if suffix in READERS else _delimited if suffix in _DELIMITED else None
        if read and (table := read(path, translate)):
            return {"": table}
    return {}


def _sizes(theirs: Column, ours: Column) -> Floats:
    """Each row's difference, which is infinite unless it is one of two measurements."""
    a, b = theirs.numbers, ours.numbers
    with np.errstate(invalid="ignore"):
        sizes = np.abs(a - b) / np.maximum(1, np.abs(a))
        # Whole numbers may be ids, in which every digit counts.
        sizes[np.isnan(sizes) | ((a % 1 == 0) & (b % 1 == 0) & (np.abs(a) < _EXACT))] = math.inf
    sizes[(a == b) | (np.isnan(a) & np.isnan(b))] = 0
    spelled = (theirs.texts != "") & (ours.texts != "") | np.isnan(a)
    sizes[spelled & (theirs.texts != ours.texts)] = math.inf
    for coded, other in ((theirs, ours), (ours, theirs)):
        for code, label in coded.labels.items():
            number, text = _value(label, False, str)
            is_label = other.texts == text if text else other.numbers == number
            sizes[(coded.numbers == code) & is_label] = 0
    return sizes


def _paired(theirs: Table, ours: Table) -> Iterator[tuple[str, Column | None, Column | None]]:
    """Each column's name, R's column and ours. Names that nobody chose are not compared."""
    (their_rows, theirs), (our_rows, ours) = map(_apart_from_row_names, (theirs, ours))
    for rows, own, other in ((their_rows, theirs, ours), (our_rows, ours, theirs)):
        # One side may have made a column of what the other keeps as the rows' names.
        is_spare = len(other) == len(own) + 1 and other[0].name not in [k.name for k in own]
        if (
            rows
            and is_spare
            and (not _counts(rows) or _counts(other[0]))
            and not (their_rows and our_rows)
        ):
            own.insert(0, replace(rows, name=other[0].name))
            their_rows = our_rows = None
    if _are_chosen(their_rows, our_rows):
        yield "of the rows' names", their_rows, our_rows
    is_alike = sorted(own.name for own in theirs) == sorted(own.name for own in ours)
    if (
        all(_AUTOMATIC.fullmatch(own.name) for own in theirs)
        and len(theirs) == len(ours)
        and not is_alike
    ):
        ours = [replace(own, name=column.name) for own, column in zip(ours, theirs, strict=True)]
    left = list(ours)
    for column in theirs:
        place = next((k for k, own in enumerate(left) if own.name == column.name), None)
        yield repr(column.name), column, None if place is None else left.pop(place)
    yield from ((repr(own.name), None, own) for own in left)


def _counts(column: Column) -> bool:
    """Whether it only numbers the rows."""
    return bool((np.diff(column.numbers) == 1).all() and (column.numbers[:1] <= 1).all())


def _are_chosen(theirs: Column | None, ours: Column | None) -> bool:
    """Whether the rows' names say more than where each row stands, or stood before a filter."""
    both = list(filter(None, [theirs, ours]))
    if any((rows.texts != "").any() for rows in both):
        return True
    if len(both) < 2 or any(map(_counts, both)):
        return False
    return not np.array_equal(both[0].numbers, both[1].numbers + 1)


def _apart_from_row_names(table: Table) -> tuple[Column | None, Table]:
    if len(table) > 1 and _ROW_NAMES.fullmatch(table[0].name):
        return table[0], table[1:]
    return None, list(table)


def _in_order(columns: list[Column]) -> Any:
    keys = [pd.factorize(own.texts, sort=True)[0] for own in columns]
    return np.lexsort([*keys, *(own.numbers.round(6) for own in columns)])


def table_gaps(theirs: Table, ours: Table) -> list[Gap]:
    """For each column, the first row that differs; or else its largest difference."""
    pairs = list(_paired(theirs, ours))
    both = [(name, a, b) for name, a, b in pairs if a and b]
    gaps: list[Gap] = [
        (f"column {name}", "is missing" if a else "is not in the original's", math.inf)
        for name, a, b in pairs
        if not (a and b)
    ]
    counts = len(theirs[0].numbers), len(ours[0].numbers)
    shared = slice(min(counts))
    if counts[0] != counts[1]:
        how = (
            f"has {counts[1]:,} rows, not {counts[0]:,}, so row {min(counts) + 1:,} is in only one"
        )
        gaps.append(("the table", how, math.inf))
    how = "differs"
    if both and not gaps:
        rows = _in_order([a for _, a, _ in both]), _in_order([b for *_, b in both])
        if all((_sizes(a.take(rows[0]), b.take(rows[1])) <= TOLERANCE).all() for _, a, b in both):
            how = "differs, since the same rows are in another order"
    for name, a, b in both:
        sizes = _sizes(a.take(shared), b.take(shared))
        row = int(np.argmax(sizes > TOLERANCE)) if sizes.size else 0
        size = sizes[row] if (sizes > TOLERANCE).any() else sizes.max(initial=0)
        gaps.append((f"column {name}, row {row + 1:,}", how, float(size)))
    return gaps
