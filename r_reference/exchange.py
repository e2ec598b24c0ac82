"""Values to and from R. Numbers cross as Arrow, bit for bit; null is R's NA, and NaN stays NaN."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from r_reference.embedded import Tagged


@dataclass(frozen=True)
class Handle:
    """An object that stays in R."""

    environment: Any


@dataclass(frozen=True)
class Lookup:
    """A function of 1, 2, 3, ... given by its results, so that R need not call back into Python."""

    results: list[float]


def as_table(data: Any) -> tuple[pa.Table, bool]:
    """A matrix or data frame as Arrow columns, and whether their names are the user's."""
    if isinstance(data, pd.DataFrame):
        named = list(data.columns) != list(range(data.shape[1]))
        columns = [pa.array(column, from_pandas=False) for _, column in data.items()]
        names = [str(name) for name in data.columns]
        return pa.table(list(map(_values_of, columns)), names=names), named
    if hasattr(data, "columns"):
        table = pa.table(data)
        return pa.table(list(map(_values_of, table.columns)), names=table.column_names), True
    matrix = as_array(data)
    if matrix.ndim == 1:
        matrix = matrix[:, None]
    columns = [_column(matrix[:, index]) for index in range(matrix.shape[1])]
    return pa.table(columns, names=[str(index) for index in range(len(columns))]), False


def as_array(data: Any) -> Any:
    """An array that keeps its mask, if it has one."""
    return data if np.ma.isMaskedArray(data) else np.asarray(data)


def _values_of(column: Any) -> Any:
    """A categorical column's values. In a matrix, R would use a factor's codes."""
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def _column(values: Any) -> pa.Array:
    if values.dtype == object:
        return pa.array(
            [None if cell is pd.NA else cell for cell in values.tolist()], from_pandas=False
        )
    return pa.array(np.ma.getdata(values), mask=np.ma.getmaskarray(values), from_pandas=False)


def _for_r(column: Any) -> Any:
    """R's integers have 32 bits, one of which patterns is NA; wider ones cross as doubles."""
    if pa.types.is_dictionary(column.type) and pa.types.is_primitive(column.type.value_type):
        # Only categories of text are a factor.
        column = _values_of(column)
    if pa.types.is_integer(column.type):
        values = column.drop_null().to_numpy()
        fits = not len(values) or (values.min() > -(2**31) and values.max() < 2**31)
        return column.cast(pa.int32() if fits else pa.float64())
    if pa.types.is_floating(column.type) or pa.types.is_null(column.type):
        return column.cast(pa.float64())
    return column


def _stream(table: pa.Table) -> bytes:
    table = pa.table([_for_r(column) for column in table.columns], names=table.column_names)
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue().to_pybytes())


def to_r(value: Any) -> Tagged:
    """What the harness's `materialize` turns into the R value."""
    if isinstance(value, Handle):
        return "handle", value.environment, None
    if value is None:
        return "plain", None, None
    for kinds, plain in ((bool | np.bool_, bool), (numbers.Real, float), (str, str)):
        if isinstance(value, kinds):
            return "plain", plain(value), None
    if isinstance(value, Mapping):
        return "list", list(map(to_r, value.values())), list(map(str, value))
    if isinstance(value, tuple):
        return "list", list(map(to_r, value)), []
    if isinstance(value, Lookup):
        return "lookup", value.results, None
    if hasattr(value, "columns") or np.ndim(value) == 2:
        table, named = as_table(value)
        return "matrix", _stream(table), named
    column = (
        pa.array(value, from_pandas=False)
        if isinstance(value, pd.Series)
        else _column(as_array(value))
    )
    return "vector", _stream(pa.table({"values": column})), None


def from_r(encoded: Tagged, arrow: bool = False) -> Any:
    """The harness's `encode` as dicts, lists and arrays; with `arrow`, as Arrow, keeping NA."""
    kind, content, names = encoded
    if kind == "null":
        return None
    if kind == "handle":
        return Handle(content)
    if kind == "list":
        entries = [from_r(entry, arrow) for entry in content]
        return dict(zip(names, entries, strict=True)) if names else entries
    table = pa.ipc.open_stream(content).read_all()
    if kind == "vector":
        return table.column(0) if arrow else table.column(0).to_numpy().copy()
    if arrow:
        return table.rename_columns(names) if names else table
    return np.column_stack([column.to_numpy() for column in table.columns])
