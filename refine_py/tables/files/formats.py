"""Opening each kind of file, or a data frame in memory, as a sheet."""

from __future__ import annotations

import os
import unicodedata
import warnings
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from refine_py.base import limits
from refine_py.base.arrays import as_pandas, is_frame
from refine_py.base.names import matches
from refine_py.base.wording import option, quoted
from refine_py.errors import InputError, RefineError
from refine_py.tables.files.delimited import read_delimited
from refine_py.tables.files.sheet import (
    HEADER_ROWS,
    FileOptions,
    Sheet,
    check_shape,
    header_fit,
    make_sheet,
)


def open_sheet(source: Any, expected: Sequence[str], options: FileOptions) -> Sheet:
    """`expected` holds names and globs by which the header, and the right worksheet, are known."""
    if is_frame(source):
        return _from_frame("the table", as_pandas(source))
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
        return read_delimited(path, expected, options)
    try:
        return reader(path, expected, options)
    except (RefineError, PermissionError, MemoryError):
        raise
    except Exception as error:
        # Each library has failures of its own for a damaged file.
        raise InputError(f"{path.name} cannot be read as a {path.suffix} file: {error}") from error


def _from_frame(name: str, frame: pd.DataFrame) -> Sheet:
    named_levels = [level for level in frame.index.names if level and level not in frame.columns]
    return make_sheet(name, frame.reset_index(named_levels) if named_levels else frame)


def _one_of(tables: Mapping[str, Any], path: Path, options: FileOptions) -> str:
    names = list(tables)
    found = matches(options.sheet, names) if options.sheet else range(len(names))
    if len(found) != 1:
        raise InputError(
            f"{path.name} holds the tables {quoted(names)}; choose one with {option('sheet', ...)}"
            if names
            else f"{path.name} holds no table"
        )
    return names[found[0]]


def _read_workbook(path: Path, expected: Sequence[str], options: FileOptions) -> Sheet:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        limits.check_limit(unpacked, limits.TABLE_BYTES, f"{path.name}: unpacked bytes")
    grids = pd.read_excel(
        path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine"
    )
    fits = {
        name: [header_fit(row, expected) for row in grid.head(HEADER_ROWS).to_numpy()]
        for name, grid in grids.items()
        if len(grid)
    }
    # The option is meant for the file that needs it, so a workbook of one sheet is simply read.
    if not options.sheet or len(fits) == 1:
        best = max((max(fit)[0] for fit in fits.values()), default=0)
        fits = {name: fit for name, fit in fits.items() if max(fit)[0] == best}
        options = FileOptions()
    chosen = _one_of(fits, path, options)
    grid, header = grids[chosen], fits[chosen].index(max(fits[chosen]))
    body = grid.iloc[header + 1 :].set_axis(grid.iloc[header], axis=1)
    return make_sheet(path.name, body, range(header + 2, len(grid) + 1))


def _read_parquet(path: Path, expected: Sequence[str], options: FileOptions) -> Sheet:
    import pyarrow.parquet

    metadata = pyarrow.parquet.read_metadata(path)
    check_shape(path.name, metadata.num_rows, metadata.num_columns)
    # Arrow's own types keep long integer ids exact even where some are missing.
    return _from_frame(path.name, pd.read_parquet(path, dtype_backend="numpy_nullable"))


def _read_feather(path: Path, expected: Sequence[str], options: FileOptions) -> Sheet:
    return _from_frame(path.name, pd.read_feather(path, dtype_backend="numpy_nullable"))


def _read_statistics_file(path: Path, expected: Sequence[str], options: FileOptions) -> Sheet:
    """SPSS, Stata or SAS. The library gives labels as codes, and declared missing codes as NaN."""
    import pyreadstat

    kind = path.suffix.lower()[1:]
    read = getattr(pyreadstat, "read_" + {"zsav": "sav", "xpt": "xport"}.get(kind, kind))
    encoding = {} if options.encoding == FileOptions.encoding else {"encoding": options.encoding}
    metadata = read(str(path), metadataonly=True, **encoding)[1]
    check_shape(path.name, metadata.number_rows or 0, metadata.number_columns)
    frame, metadata = read(str(path), **encoding)
    return replace(make_sheet(path.name, frame), labels=_numeric(metadata.variable_value_labels))


def _numeric(labels: Mapping[str, Mapping[Any, Any]]) -> dict[str, dict[float, str]]:
    return {
        column: {float(code): str(it) for code, it in named.items() if not isinstance(code, str)}
        for column, named in labels.items()
    }


def _without_declared_missing(values: Any, attributes: Mapping[str, Any]) -> Any:
    """A column that R's haven package labelled, as its codes."""
    if "levels" in attributes:
        # Hmisc labels factors too.
        return _factor(values, attributes)
    column = pd.Series(values)
    missing = column.isin(attributes.get("na_values", []))
    if "na_range" in attributes:
        missing |= column.between(*attributes["na_range"])
    return column.mask(missing).array


def _factor(values: Any, attributes: Mapping[str, Any]) -> Any:
    """NA may be a level, as after R's addNA."""
    levels = [it for it in attributes["levels"] if isinstance(it, str)]
    texts = np.array([None, *attributes["levels"]], dtype=object)[np.ma.filled(values, 0)]
    return pd.Categorical(texts, levels, ordered="ordered" in attributes["class"])


def _long_integers(values: Any, attributes: Mapping[str, Any]) -> Any:
    """R's bit64 keeps an integer in a double's bits, and the least one means NA."""
    integers = np.asarray(np.ma.getdata(values), dtype=np.float64).view(np.int64)
    return pd.arrays.IntegerArray(integers, integers == np.iinfo(np.int64).min)


def _dates(values: Any, attributes: Mapping[str, Any]) -> Any:
    return pd.to_datetime(np.ma.filled(values.astype(float), np.nan), unit="D").strftime("%F").array


def _data_frame(columns: Any, attributes: Mapping[str, Any]) -> Any:
    """The library keeps the last of two columns of one name. Repeat it, so that it is refused."""
    import rdata

    frame = rdata.conversion.DEFAULT_CLASS_MAP["data.frame"](columns, attributes)
    return frame[list(attributes["names"])]


def _alphabetical(levels: Sequence[Any]) -> bool:
    """In R's default order, which puts an accented letter beside its plain one, or last."""
    texts = [str(level).casefold() for level in levels]
    plain = [unicodedata.normalize("NFKD", it).encode("ascii", "ignore") for it in texts]
    return texts == sorted(texts) or (all(plain) and plain == sorted(plain))


def _read_r_data(path: Path, expected: Sequence[str], options: FileOptions) -> Sheet:
    import rdata

    constructors = {
        **rdata.conversion.DEFAULT_CLASS_MAP,
        "haven_labelled": _without_declared_missing,
        "labelled": _without_declared_missing,
        "factor": _factor,
        "ordered": _factor,
        "integer64": _long_integers,
        "Date": _dates,
        "data.frame": _data_frame,
    }
    with warnings.catch_warnings():
        # It warns of each class, such as tibble, that it reads as a plainer one.
        warnings.simplefilter("ignore")
        content = rdata.read_rds(path, constructor_dict=constructors)
    objects = content if isinstance(content, dict) else {path.stem: content}
    frames = {str(name): it for name, it in objects.items() if isinstance(it, pd.DataFrame)}
    chosen = _one_of(frames, path, options if len(frames) > 1 else FileOptions())
    frame = frames[chosen].copy()
    for place, (_, column) in enumerate(frames[chosen].items()):
        if column.dtype == "category" and not _alphabetical(column.cat.categories):
            # Someone set this order, so R's codes mean something. Alphabetical ones do not.
            frame.isetitem(place, column.cat.as_ordered())
    return make_sheet(path.name, frame)


READERS: dict[str, Callable[[Path, Sequence[str], FileOptions], Sheet]] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), _read_workbook),
    **dict.fromkeys((".parquet", ".pq"), _read_parquet),
    **dict.fromkeys((".feather", ".arrow", ".ipc"), _read_feather),
    **dict.fromkeys((".sav", ".zsav", ".por", ".dta", ".sas7bdat", ".xpt"), _read_statistics_file),
    **dict.fromkeys((".rds", ".rda", ".rdata"), _read_r_data),
}
