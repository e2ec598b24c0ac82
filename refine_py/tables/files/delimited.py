"""CSV and TSV files, with the header wherever it stands. Python's `csv` splits them into cells."""

from __future__ import annotations

import codecs
import csv
import io
import itertools
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from refine_py.base import limits
from refine_py.base.wording import listing, option
from refine_py.errors import InputError, TableWarning, warn
from refine_py.tables.files.sheet import HEADER_ROWS, Sheet, Wanted, check_rows, decoded, make_sheet
from refine_py.tables.spec import TableSpec
from refine_py.tables.suspects.reporting import Suspect, report

SEPARATORS = (",", ";", "\t", "|")


def read_delimited(path: Path, wanted: Wanted, spec: TableSpec) -> Sheet:
    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_CHARACTERS))
    # A pipe can be read only once.
    piped = None if path.is_file() else path.read_bytes()

    def read(encoding: str | None) -> Sheet:
        with (
            path.open("rb") if piped is None else io.BytesIO(piped) as content,
            io.TextIOWrapper(content, encoding or "utf-8-sig") as text,
        ):
            return _read(path.name, text, wanted, spec)

    try:
        return decoded(path.name, read, spec)
    except csv.Error as error:
        raise InputError(
            f"{path.name} is not a readable table ({error}); look for an unclosed quote"
        ) from error


def _split(lines: Iterable[str], sep: str, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=sep, skipinitialspace=True, strict=strict)


def _lines(text: IO[str], start: int = 0, stop: int | None = None) -> Iterable[str]:
    text.seek(0)
    return itertools.islice(text, start, stop)


def _count_lines(name: str, text: io.TextIOWrapper) -> int:
    count, filled, unbroken = 0, False, 0
    is_latin = codecs.lookup(text.encoding).name == "iso8859-1"
    while piece := text.read(1 << 16):
        if "\0" in piece:
            raise UnicodeError(
                f"it is not plain text, unless it is {option('encoding', 'utf-16-le')}"
            )
        if is_latin and re.search("[\x80-\x9f]", piece):
            is_latin, advice = False, option("encoding", "cp1252")
            warn(
                TableWarning,
                f"{name} has signs that Latin-1 lacks, such as the euro; pass {advice}",
            )
        breaks = piece.count("\n")
        count, filled = count + breaks, filled or not piece.isspace()
        unbroken = 0 if breaks else unbroken + len(piece)
        limits.check_limit(unbroken, limits.LINE_CHARACTERS, f"{name}: characters in one line")
    if not filled:
        raise InputError(f"{name} is empty")
    check_rows(name, count, 0)
    return count


def _find_header(name: str, top: Sequence[str], wanted: Wanted, spec: TableSpec) -> tuple[int, str]:
    """The first line and separator under which the most wanted names appear."""
    # R's write.table parts its quoted names with spaces.
    spaced = [" "] if re.fullmatch(r'("[^"]*" )+"[^"]*"\s*', top[0]) else []
    usual = () if spec.given("sep") else (*SEPARATORS, *spaced)
    separators = dict.fromkeys([*usual, *filter(None, [spec.sep])])

    def fit(candidate: tuple[int, str]) -> tuple[int, int]:
        number, sep = candidate
        if number and sep not in top[number] and len(wanted.names) > 1:
            return 0, 0
        # The lines below too, because a quoted name may hold a line break.
        cells: list[str] = next(_split(top[number:], sep), [])
        limits.check_limit(len(cells), limits.TABLE_COLUMNS, f"{name}: columns")
        return wanted.fit(cells)

    return max(itertools.product(range(len(top)), separators), key=fit)


def _read(name: str, text: io.TextIOWrapper, wanted: Wanted, spec: TableSpec) -> Sheet:
    count = _count_lines(name, text)
    top = list(_lines(text, 0, HEADER_ROWS))
    skipped, sep = _find_header(name, top, wanted, spec)
    reader = _split(_lines(text, skipped), sep)
    header = next(reader)
    if _has_row_names(top[skipped + reader.line_num :], sep, len(header)):
        header = ["", *header]
    width = len(header)
    named = max((place + 1 for place, cell in enumerate(header) if cell.strip()), default=0)
    places = wanted.places(name, header[:named], count)
    cells: list[str] = []
    lines, notes, swallowing = [], [], []
    last = skipped + reader.line_num
    beside: dict[int, list[str]] = {
        k: next(_split([line], sep), [])
        for k, line in enumerate(top, 1)
        if k in (skipped, last + 1)
    }
    for row in reader:
        line, last = last + 1, skipped + reader.line_num
        if row == header or not any(map(str.strip, row)):
            continue
        if last > line and _holds_rows(row, sep, width):
            swallowing.append((line, last))
        if len(row) == 1 < named:
            notes.append(line)
        elif len(row) < named or "".join(row[width:]).strip():
            _check_quotes(name, text, sep, swallowing)
            raise _uneven(name, line, row, width, sep, "".join(_lines(text, line - 1, last)))
        else:
            # Equal cells share their memory.
            cells += map(sys.intern, map(row.__getitem__, places))
            lines.append(line)
    _check_quotes(name, text, sep, swallowing)
    if notes:
        warn(
            TableWarning, f"{name}: line {listing(notes)} is not a row of the table, and is skipped"
        )
    grid = np.array(cells, dtype=object).reshape(len(lines), len(places))
    frame = pd.DataFrame(grid, columns=[header[place] for place in places], dtype=object)
    return replace(make_sheet(name, frame, header, lines, sep), beside_header=beside)


def _has_row_names(lines: Sequence[str], sep: str, width: int) -> bool:
    """R's write.table starts each row with a name of its own, for which the header has no cell."""
    rows = [row for row in _split(lines, sep) if row]
    # The last may be cut short.
    rows = rows[:-1] or rows
    names, text = {row[0] for row in rows if len(row) == width + 1}, "".join(lines)
    # An unquoted decimal comma also gives every row a cell too many, and so may an escaped quote.
    is_rs = text.startswith('"') or (sep != "," and all(map(str.isdigit, names)))
    is_filled = any(row[-1].strip() for row in rows)
    return is_rs and is_filled and len(names) == len(rows) and '\\"' not in text


def _holds_rows(row: Sequence[str], sep: str, width: int) -> bool:
    """Whether a cell of several lines has as many separators as a whole row."""
    return width > 1 and any("\n" in cell and cell.count(sep) >= width - 1 for cell in row)


def _check_quotes(name: str, text: IO[str], sep: str, spans: Sequence[tuple[int, int]]) -> None:
    """Cells that look like rows: a stray quote made them, unless they are valid CSV."""
    lines, read = iter(_lines(text)), 0
    doubtful = []
    for first, last in spans:
        record = list(itertools.islice(lines, first - 1 - read, last - read))
        read = last
        try:
            row = next(_split(record, sep, strict=True))
        except csv.Error as error:
            raise InputError(
                f"{name}, line {first}: a quote opens here and swallows the next rows"
            ) from error
        if all(line.count(sep) == len(row) - 1 for line in record if line.strip()):
            doubtful.append(first)
    if doubtful:
        cause = (
            f"{name}, line {listing(doubtful)}: the lines inside a pair of quotes look like rows "
            "of the table, and would count as one cell"
        )
        report(Suspect("quoted-rows", cause, "If they are rows, remove the quotes"))


def _uneven(name: str, line: int, row: Sequence[str], width: int, sep: str, raw: str) -> InputError:
    if '\\"' in raw:
        return InputError(
            f'{name}, line {line} writes a quote as \\" where CSV has "". Replace it, or save the '
            "file again with R's write.csv"
        )
    return InputError(
        f"{name}, line {line} has {len(row)} fields, but the header has {width}, so its values "
        f"may be under the wrong names. Look for a stray or missing {sep!r}, such as an unquoted "
        f"decimal comma; or pass {option('sep', ...)}"
    )
