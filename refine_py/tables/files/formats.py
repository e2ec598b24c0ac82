"""Opening each kind of file, or a data frame in memory, as a sheet."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from refine_py.base import limits
from refine_py.base.arrays import is_frame
from refine_py.errors import InputError
from refine_py.tables.files.delimited import read_delimited
from refine_py.tables.files.frames import read_arrow, read_frame, read_parquet
from refine_py.tables.files.r_data import read_r_data
from refine_py.tables.files.sheet import Sheet, Wanted
from refine_py.tables.files.statistics import read_statistics_file
from refine_py.tables.files.text import texts
from refine_py.tables.files.workbooks import read_workbook
from refine_py.tables.spec import TableSpec

_TEXT = re.compile(rb"\xff\xfe|(?!PK)[^\0]*[\t,;<][^\0]*\Z")
_NOT_TEXT = {
    rb"PK\x03\x04": "a ZIP archive; unpack it, or give a workbook the ending .xlsx",
    rb"\x1f\x8b": "compressed with gzip; unpack it, or give a file from R the ending .rds",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": "compressed with bzip2, xz or zstd; unpack it",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook; give it the ending .xls",
    rb"PAR1\x15": "a Parquet file; give it the ending .parquet",
    rb"\$FL[23]@": "an SPSS file; give it the ending .sav",
    rb"<stata_dta>": "a Stata file; give it the ending .dta",
    rb"\s*<(!doctype|\?xml|html|head|meta|style|div|table)\b": (
        "HTML or XML; open it in a spreadsheet, and save it as .xlsx or CSV"
    ),
    rb'\s*(\[\s*[{\[]|\{\s*")': "JSON; export it as CSV, or pass pandas.read_json's table",
}


def open_sheet(source: Any, wanted: Wanted, spec: TableSpec) -> Sheet:
    if is_frame(source):
        return read_frame(source, wanted)
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"expected a file name or a data frame, not {type(source).__name__}; "
            "arrays go to refine_fit and refine_predict"
        )
    path = Path(source)
    if not path.exists() or path.is_dir():
        raise InputError(f"there is no file {str(path)!r}")
    limits.check_limit(path.stat().st_size, limits.TABLE_BYTES, f"{path.name}: bytes")
    reader = READERS.get(path.suffix.lower())
    start = b""
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(512)
    # Web systems often export text under a workbook's ending.
    if reader is None or (reader is read_workbook and _TEXT.match(start)):
        for signature, kind in _NOT_TEXT.items():
            if re.match(signature, start.removeprefix(b"\xef\xbb\xbf"), re.IGNORECASE):
                raise InputError(f"{path.name} is {kind}")
        return read_delimited(path, wanted, spec)
    try:
        return reader(path, wanted, spec)
    except (InputError, PermissionError):
        raise
    except Exception as error:
        # Each library has failures of its own for a damaged file, asking for all memory among them.
        raise InputError(
            f"{path.name} cannot be read as a {path.suffix} file, and may be damaged: "
            f"{str(error) or 'it asks for more memory than there is'}"
        ) from error


def read_list(source: Any, columns: Sequence[str], role: str, spec: TableSpec) -> list[Any]:
    """The rows of a small table that goes with a study, as text."""
    sheet = open_sheet(source, Wanted(columns), spec)
    found = [texts(sheet.frame[column]) for column in sheet.find(columns, role)]
    return [row for row in zip(*found, strict=True) if any(row)]


READERS: dict[str, Callable[[Path, Wanted, TableSpec], Sheet]] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), read_workbook),
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys((".feather", ".arrow", ".arrows", ".ipc"), read_arrow),
    **dict.fromkeys((".sav", ".zsav", ".por", ".dta", ".sas7bdat", ".xpt"), read_statistics_file),
    **dict.fromkeys((".rds", ".rda", ".rdata"), read_r_data),
}
