"""Excel and OpenDocument workbooks: the sheet that has the wanted columns."""

from __future__ import annotations

import datetime
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from refine_py.base import limits
from refine_py.errors import InputError
from refine_py.tables.files.sheet import HEADER_ROWS, Sheet, Wanted, make_sheet, one_of
from refine_py.tables.spec import TableSpec

# The library sets memory aside for every cell up to the last, filled or not.
MOST_EMPTY_CELLS = 10_000_000
_FILLED_CELL = re.compile(rb' r="([A-Z]+)(\d+)"[^<>/]*><[^/]')


def _opened(path: Path) -> dict[str, Any]:
    from python_calamine import CalamineWorkbook, SheetTypeEnum

    if zipfile.is_zipfile(path):
        _check_size(path)
    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    # Newer versions warn of a default for merged cells, whose ranges are not used here.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return {name: book.get_sheet_by_name(name) for name in names}


def worksheets(path: Path) -> dict[str, list[list[object]]]:
    """Every row of each sheet that has any."""
    try:
        found = {name: list(_rows(sheet)) for name, sheet in _opened(path).items()}
    except Exception as error:
        raise InputError(f"{path.name} cannot be read as a workbook: {error}") from error
    return {name: rows for name, rows in found.items() if rows}


def read_workbook(path: Path, wanted: Wanted, spec: TableSpec) -> Sheet:
    sheets = _opened(path)
    tops = {
        name: list(itertools.islice(_rows(sheet), HEADER_ROWS)) for name, sheet in sheets.items()
    }
    fits = {name: list(map(wanted.fit, top)) for name, top in tops.items() if top}
    if not spec.given("sheet"):
        best = max((max(fit)[0] for fit in fits.values()), default=0)
        fits = {name: fit for name, fit in fits.items() if max(fit)[0] == best}
    chosen = one_of(fits, path.name, spec)
    start = fits[chosen].index(max(fits[chosen])) + 1
    header = list(map(_typed, tops[chosen][start - 1]))
    places = wanted.places(path.name, header, sheets[chosen].height)
    rows = itertools.islice(_rows(sheets[chosen]), start, None)
    body = [[_typed(row[place]) for place in places] for row in rows]
    frame = pd.DataFrame(body, columns=[header[place] for place in places], dtype=object)
    sheet = make_sheet(path.name, frame, header, range(start + 1, start + 1 + len(body)))
    beside = {k: row for k, row in enumerate(tops[chosen], 1) if abs(k - start) == 1}
    return replace(sheet, beside_header=beside)


def _rows(sheet: Any) -> Iterator[list[object]]:
    """From the sheet's first row, filled or not."""
    return sheet.iter_rows() if sheet.height else iter(())


def _typed(cell: object) -> object:
    if type(cell) is datetime.date:
        return datetime.datetime.combine(cell, datetime.time())
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _check_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        limits.check_limit(unpacked, limits.TABLE_BYTES, f"{path.name}: unpacked bytes")
        for member in archive.infolist():
            if not re.fullmatch(r"xl/worksheets/[^/]+\.xml", member.filename):
                continue
            right = bottom = (b"A", b"1")
            with archive.open(member) as file:
                piece = b""
                while more := file.read(1 << 20):
                    found = _FILLED_CELL.findall(piece := piece[-200:] + more)
                    right = max([right, *dict(found).items()], key=lambda match: _column(match[0]))
                    bottom = found[-1] if found else bottom
            if _column(right[0]) * int(bottom[1]) > MOST_EMPTY_CELLS + member.file_size:
                far = " and ".join(
                    dict.fromkeys(b"".join(letters).decode() for letters in (right, bottom))
                )
                raise InputError(
                    f"{path.name} has a sheet that is nearly empty, yet has values as far out as "
                    f"{far}. Delete any stray cell there, or copy the table to a new workbook"
                )


def _column(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**place for place, letter in enumerate(letters[::-1]))
