"""Reading CSV and TSV files as text, with the header wherever it stands."""

from __future__ import annotations

import csv
import io
import itertools
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from refine_py.base.wording import listing, option
from refine_py.errors import InputError, TableWarning, warn
from refine_py.tables.files.sheet import (
    HEADER_ROWS,
    FileOptions,
    Sheet,
    check_shape,
    header_fit,
    make_sheet,
)

SEPARATORS = (",", ";", "\t", "|")


def read_delimited(path: Path, expected: Sequence[str], options: FileOptions) -> Sheet:
    if path.is_file() and zipfile.is_zipfile(path):
        raise InputError(
            f"{path.name} is a ZIP archive; unpack it, or give a workbook the ending .xlsx"
        )
    try:
        text = path.read_text(encoding=options.encoding)
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{path.name} cannot be read as {options.encoding} text ({error}). Save it as "
            f"'CSV UTF-8', or name its encoding, such as {option('encoding', 'cp1252')} or "
            f"{option('encoding', 'utf-16')}"
        ) from error
    if not text.strip():
        raise InputError(f"{path.name} is empty")
    if "\0" in text:
        raise InputError(
            f"{path.name} is not plain text; if it is UTF-16, pass "
            f"{option('encoding', 'utf-16-le')}"
        )
    check_shape(path.name, text.count("\n"), 1)
    try:
        skipped, sep = _find_header(path.name, text, expected, options)
        return _read_rows(path.name, text, skipped, sep)
    except csv.Error as error:
        raise InputError(
            f"{path.name} is not a readable table ({error}); look for a quote that is not closed"
        ) from error


def _reader(text: str, skipped: int, sep: str) -> Any:
    lines = itertools.islice(io.StringIO(text), skipped, None)
    return csv.reader(lines, delimiter=sep, skipinitialspace=True)


def _find_header(
    name: str, text: str, expected: Sequence[str], options: FileOptions
) -> tuple[int, str]:
    """The first line and separator under which the most expected names appear."""
    top = text.split("\n", HEADER_ROWS)[:HEADER_ROWS]
    check_shape(name, 0, max(line.count(sep) for line in top for sep in SEPARATORS))
    candidates = [
        (number, sep)
        for number in range(len(top))
        for sep in ([options.sep] if options.sep else SEPARATORS)
    ]

    def fit(candidate: tuple[int, str]) -> tuple[int, int]:
        number, sep = candidate
        if number and sep not in top[number] and len(expected) > 1:
            return 0, 0
        try:
            # A few lines, because a quoted name may hold a line break.
            return header_fit(next(_reader("\n".join(top[number:]), 0, sep), []), expected)
        except csv.Error:
            return 0, 0

    return max(candidates, key=fit)


def _holds_rows(row: Sequence[str], sep: str, width: int) -> bool:
    """A question's text may span lines, but none of those has a whole row's fields."""
    inner = [text for cell in row for text in cell.split("\n")[1:]]
    return width > 1 and any(text.count(sep) >= width - 1 for text in inner)


def _read_rows(name: str, text: str, skipped: int, sep: str) -> Sheet:
    reader = _reader(text, skipped, sep)
    header = next(reader)
    width = len(header)
    named = max((place + 1 for place, cell in enumerate(header) if cell.strip()), default=0)
    rows, lines, notes = [], [], []
    last = skipped + reader.line_num
    for row in reader:
        line, last = last + 1, skipped + reader.line_num
        if row == header or not "".join(row).strip():
            continue
        if last > line and _holds_rows(row, sep, width):
            raise InputError(f"{name}, line {line}: a quote opens here and swallows the next rows")
        if len(row) == 1 < named:
            notes.append(line)
            continue
        if len(row) < named or "".join(row[width:]).strip():
            if any("\\" in cell for cell in row) and '\\"' in text:
                raise InputError(
                    f'{name}, line {line} writes a quote as \\" where CSV has "". Replace it, or '
                    "save the file again with R's write.csv"
                )
            raise InputError(
                f"{name}, line {line} has {len(row)} fields, but the header has {width}, so its "
                f"values may be under the wrong names. Look for a stray or missing {sep!r}, "
                f"such as an unquoted decimal comma; or pass {option('sep', ...)}"
            )
        rows.append(row[:named])
        lines.append(line)
    if notes:
        warn(TableWarning, f"{name}: line {listing(notes)} is not a row of the table; passed over")
    return make_sheet(name, pd.DataFrame(rows, columns=header[:named], dtype=object), lines, sep)
