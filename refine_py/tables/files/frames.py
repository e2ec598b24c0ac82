"""Tables with typed columns: data frames in memory, and Parquet and Arrow files."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from refine_py.base.arrays import as_pandas
from refine_py.base.rds import read_r_bytes
from refine_py.tables.files.r_data import (
    days_in_unit,
    value_labels,
    with_chosen_order,
    without_declared_missing,
)
from refine_py.tables.files.sheet import Sheet, Wanted, check_rows, make_sheet
from refine_py.tables.spec import TableSpec


def read_frame(table: pd.DataFrame, wanted: Wanted) -> Sheet:
    name = "the table"
    if isinstance(table, pa.Table):
        places = wanted.places(name, table.column_names, len(table))
        return _from_arrow(name, table.select(places), table.schema)
    frame = _with_named_index(as_pandas(table))
    places = wanted.places(name, frame.columns, len(frame))
    used = frame if len(places) == frame.shape[1] else frame.take(places, axis=1)
    return make_sheet(name, used, frame.columns)


def read_parquet(path: Path, wanted: Wanted, spec: TableSpec) -> Sheet:
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        schema, rows = file.schema_arrow, file.metadata.num_rows
    names = [schema.names[place] for place in wanted.places(path.name, schema.names, rows)]
    # A long text that many rows repeat is then kept once.
    texts = [column.name for column in schema if column.type in (pa.string(), pa.large_string())]
    with parquet.ParquetFile(path, read_dictionary=texts) as file:
        return _from_arrow(path.name, file.read(list(dict.fromkeys(names))), schema)


def read_arrow(path: Path, wanted: Wanted, spec: TableSpec) -> Sheet:
    from pyarrow import dataset, feather

    with path.open("rb") as file:
        form = file.read(4)
    if form == b"FEA1":
        table = feather.read_table(path)
        schema = table.schema
        table = table.select(wanted.places(path.name, schema.names, len(table)))
    elif form == b"ARRO":
        source = dataset.dataset(path, format="ipc")
        schema = source.schema
        table = feather.read_table(
            path, wanted.places(path.name, schema.names, source.count_rows())
        )
    else:
        table, schema = _read_stream(path, wanted)
    return _from_arrow(path.name, table, schema)


def _read_stream(path: Path, wanted: Wanted) -> tuple[pa.Table, pa.Schema]:
    """A stream does not say how many rows it has."""
    with pa.OSFile(str(path)) as file:
        schema = pa.ipc.open_stream(file).schema
        places = wanted.places(path.name, schema.names, 0)
        file.seek(0)
        stream = pa.ipc.open_stream(file, options=pa.ipc.IpcReadOptions(included_fields=places))
        batches, rows = [], 0
        for batch in stream:
            check_rows(path.name, rows := rows + len(batch), len(places))
            batches.append(batch)
        return pa.Table.from_batches(batches, stream.schema), schema


def _with_named_index(frame: pd.DataFrame) -> pd.DataFrame:
    named = [level for level in frame.index.names if level and level not in frame.columns]
    return frame.reset_index(named) if named else frame


def _exact_type(kind: pa.DataType) -> Any:
    """Beside a missing value, pandas would round long ids to floats."""
    if pa.types.is_integer(kind):
        return pd.api.types.pandas_dtype(str(kind).replace("u", "U").replace("i", "I"))
    return pd.BooleanDtype() if pa.types.is_boolean(kind) else None


def _from_arrow(name: str, table: pa.Table, schema: pa.Schema) -> Sheet:
    table.validate(full=True)
    frame = table.to_pandas(types_mapper=_exact_type)
    frame = _with_named_index(frame)
    fields = {column.name: column for column in schema} if b"r" in (schema.metadata or {}) else {}
    labels, units = {}, {}
    for place, column in enumerate(frame.columns):
        if (field := fields.get(column)) is None:
            continue
        # R wrote it, and has left its classes of column beside the values.
        values, notes = frame.iloc[:, place], field.metadata or {}
        if pa.types.is_dictionary(field.type):
            frame.isetitem(place, with_chosen_order(values.array))
        elif notes.get(b"ARROW:extension:name") == b"arrow.r.vctrs":
            classed = read_r_bytes(notes[b"ARROW:extension:metadata"])
            frame.isetitem(place, without_declared_missing(values, classed))
            labels[column], units[column] = value_labels(classed), days_in_unit(classed)
    return make_sheet(name, frame, schema.names, labels=labels, units=units)
