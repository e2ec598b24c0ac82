"""Opening each kind of file, or a data frame in memory, as a sheet."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from refine_py.base import limits
from refine_py.base.arrays import is_frame
from refine_py.errors import InputError
from refine_py.tables.files.delimited import read_delimited
from refine_py.tables.files.frames import read_arrow, read_frame, read_parquet
from refine_py.tables.files.r_data import read_r_data
from refine_py.tables.files.sheet import (
    FileOptions,
    Sheet,
    Wanted,
    check_rows,
    make_sheet,
)
from refine_py.tables.files.text import texts
from refine_py.tables.files.workbooks import read_workbook


def open_sheet(source: Any, wanted: Wanted, options: FileOptions) -> Sheet:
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
    if reader is None:
        return read_delimited(path, wanted, options)
    try:
        return reader(path, wanted, options)
    except (InputError, PermissionError):
        raise
    except Exception as error:
        # Each library has failures of its own for a damaged file, asking for all memory among them.
        raise InputError(
            f"{path.name} cannot be read as a {path.suffix} file, and may be damaged: "
            f"{str(error) or 'it asks for more memory than there is'}"
        ) from error


def read_list(source: Any, columns: Sequence[str], role: str, options: FileOptions) -> list[Any]:
    """The rows of a small table that goes with a study, as text."""
    sheet = open_sheet(source, Wanted(columns), FileOptions(encoding=options.encoding))
    found = [texts(sheet.frame[column]) for column in sheet.find(columns, role)]
    return [row for row in zip(*found, strict=True) if any(row)]


def _read_statistics_file(path: Path, wanted: Wanted, options: FileOptions) -> Sheet:
    """SPSS, Stata or SAS. The library gives labels as codes, and declared missing codes as NaN."""
    import pyreadstat

    kind = path.suffix.lower()[1:]
    read = getattr(pyreadstat, "read_" + {"zsav": "sav", "xpt": "xport"}.get(kind, kind))
    encoding = {} if options.encoding == FileOptions.encoding else {"encoding": options.encoding}
    metadata = read(str(path), metadataonly=True, **encoding)[1]
    header = metadata.column_names
    names = [header[it] for it in wanted.places(path.name, header, metadata.number_rows or 0)]
    frame, metadata = read(str(path), usecols=names, **encoding)
    check_rows(path.name, *frame.shape)
    labels = {
        column: {float(code): str(it) for code, it in named.items() if not isinstance(code, str)}
        for column, named in metadata.variable_value_labels.items()
    }
    return make_sheet(
        path.name, frame, header, labels=labels, titles=metadata.column_names_to_labels
    )


READERS: dict[str, Callable[[Path, Wanted, FileOptions], Sheet]] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), read_workbook),
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys((".feather", ".arrow", ".arrows", ".ipc"), read_arrow),
    **dict.fromkeys((".sav", ".zsav", ".por", ".dta", ".sas7bdat", ".xpt"), _read_statistics_file),
    **dict.fromkeys((".rds", ".rda", ".rdata"), read_r_data),
}
