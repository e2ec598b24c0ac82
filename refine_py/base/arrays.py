"""Turning what users pass into plain arrays and numbers, once, at the door."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from refine_py.base.names import Table
from refine_py.base.wording import in_bytes, quoted
from refine_py.errors import InputError, NotEnoughMemoryError

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
# Of any width, where memory counts.
Integers = NDArray[np.integer[Any]]
# Loosely typed, because NumPy's stubs allow that any() along an axis is a scalar.
Bools = Any
# Strings, with "" for a blank.
Texts = NDArray[np.object_]
# Of a kind that only the data decide. A table's column is either Floats or Texts.
Array = NDArray[Any]
Column = Array
# A mask or positions.
Selection = NDArray[np.bool_] | Integers
# R's missing integer, which reticulate hands over as this number.
NA_INTEGER = -(2**31)


Matrix = ArrayLike | Table


def is_frame(data: object) -> bool:
    # Asking a lazy Polars frame for its columns would have it warn.
    return hasattr(type(data), "columns") or hasattr(data, "columns")


def as_pandas(frame: Any) -> Any:
    """A pandas, Polars or Arrow table as a pandas one."""
    if hasattr(frame, "iloc"):
        return frame
    import narwhals
    import pandas as pd

    table = narwhals.from_native(frame)
    table = table.collect() if isinstance(table, narwhals.LazyFrame) else table
    converted = table.to_pandas()
    for place, (name, kind) in enumerate(table.schema.items()):
        # Beside a missing value, pandas would round long ids to floats.
        if kind.is_integer() and table[name].null_count():
            converted.isetitem(place, pd.array(table[name].to_list(), dtype=str(kind)))
    return converted


def column_names(data: object) -> tuple[str, ...] | None:
    """A data frame's column names; None where columns have only positions."""
    if not is_frame(data):
        return None
    table: Any = data
    if hasattr(type(table), "collect_schema"):
        return tuple(table.collect_schema().names())
    labels = list(getattr(table, "column_names", None) or table.columns)
    if labels == list(range(len(labels))):
        return None
    return tuple(str(label) for label in labels)


def as_matrix(data: Any, name: str) -> Floats:
    """A C-ordered float matrix with NaN for missing values. A vector is one column, as in R."""
    try:
        if is_frame(data):
            data = _frame_values(as_pandas(data), name)
        elif hasattr(data, "iloc"):
            data = _frame_values(data.to_frame(), name)
        elif np.ma.isMaskedArray(data):
            data = np.ma.filled(data.astype(np.float64), np.nan)
        if np.iscomplexobj(data):
            raise TypeError("it holds complex numbers")
        matrix = np.asarray(data, dtype=np.float64, order="C")
        if (is_na := matrix == NA_INTEGER).any():
            matrix = np.where(is_na, np.nan, matrix)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular table of numbers: {error}") from error
    if matrix.ndim == 1:
        return matrix.reshape(-1, 1)
    if matrix.ndim != 2:
        raise InputError(f"{name} must have rows and columns, not {matrix.ndim} dimensions")
    return matrix


def _frame_values(frame: Any, name: str) -> Floats:
    values = np.empty(frame.shape)
    not_numbers = []
    for position, (label, column) in enumerate(frame.items()):
        try:
            if column.dtype.kind in "cmM":
                raise TypeError
            values[:, position] = column.to_numpy(dtype=np.float64, na_value=np.nan)
        except (TypeError, ValueError):
            not_numbers.append(label)
    if not_numbers:
        raise InputError(
            f"{name}: column {quoted(not_numbers)} does not hold numbers; "
            "code it as numbers, or use read_study, which encodes text covariates"
        )
    return values


def check_memory(size: int, what: str, remedy: str) -> None:
    """Ask the system for the memory without using it, which takes no time."""
    try:
        np.empty(size, dtype=np.uint8)
    except (MemoryError, ValueError) as error:
        raise NotEnoughMemoryError(
            f"{what} would take about {in_bytes(size)} of memory, which is more than there is. "
            f"{remedy}"
        ) from error


def alike_columns(known: Bools) -> list[tuple[Bools, Ints]]:
    """The columns in groups that have the same rows, each after those rows."""
    groups: dict[bytes, list[int]] = {}
    for column, rows in enumerate(known.T):
        groups.setdefault(rows.tobytes(), []).append(column)
    return [(known[:, group[0]], np.array(group)) for group in groups.values()]


def rows_by_group(groups: Ints, count: int = 0) -> list[Ints]:
    """The rows of each group from 0 up, and of at least `count` groups."""
    ends = np.bincount(groups, minlength=count).cumsum()
    return np.split(np.argsort(groups, kind="stable"), ends[:-1])
