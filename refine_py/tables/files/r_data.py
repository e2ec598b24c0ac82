"""R's data frames, and the meaning of its classes of column."""

from __future__ import annotations

import functools
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from refine_py.base.arrays import NA_INTEGER
from refine_py.base.rds import RValue, plain, read_r_file
from refine_py.errors import InputError
from refine_py.tables.files.sheet import Sheet, Wanted, decoded, make_sheet, one_of
from refine_py.tables.spec import TableSpec

_DAYS = {"secs": 1 / 86_400, "mins": 1 / 1440, "hours": 1 / 24, "days": 1.0, "weeks": 7.0}


def read_r_data(path: Path, wanted: Wanted, spec: TableSpec) -> Sheet:
    return decoded(path.name, functools.partial(_read, path, wanted, spec), spec)


def _read(path: Path, wanted: Wanted, spec: TableSpec, encoding: str | None) -> Sheet:
    content = read_r_file(path, encoding or "utf-8")
    if not isinstance(content, dict):
        content = {path.stem: content} if _is_a(content, "data.frame") else _entries(content)
    frames = {name: value for name, value in content.items() if _is_a(value, "data.frame")}
    table = frames[one_of(frames, path.name, spec)]
    header, rows = _attribute(table, "names"), _row_count(table)
    _check_text(header)
    places = wanted.places(path.name, header, rows)
    columns, labels, titles, units = {}, {}, {}, {}
    for place in places:
        name, column = header[place], table.content[place]
        if column is None or len(column.content) != rows or _is_nested(column):
            raise InputError(
                f"{path.name}: column {name!r} holds a list or a matrix; leave it out, or make "
                "plain columns of it in R"
            )
        _check_text(column)
        units[name] = days_in_unit(column)
        columns[place] = without_declared_missing(pd.Series(_values(column)), column)
        labels[name] = value_labels(column)
        titles[name] = next(
            (label for label in _attribute(column, "label") if isinstance(label, str)), None
        )
    frame = pd.DataFrame(columns, range(rows)).set_axis([header[place] for place in places], axis=1)
    return make_sheet(path.name, frame, header, labels=labels, titles=titles, units=units)


def holds_one_table(content: Any) -> bool:
    """Whether what R saved is a data frame, and nothing else."""
    objects = list(content.values()) if isinstance(content, dict) else [content]
    return len(objects) == 1 and _is_a(objects[0], "data.frame")


def _check_text(value: object) -> None:
    """Only the columns that are used need be in the right encoding."""
    if isinstance(value, RValue):
        _check_text([value.content, *value.attributes.values()])
    elif isinstance(value, list):
        if re.search("[\udc80-\udcff]", "".join({own for own in value if isinstance(own, str)})):
            raise UnicodeError("R saved it with another encoding, and did not name that")
        for part in value:
            if not isinstance(part, str):
                _check_text(part)


def days_in_unit(column: RValue) -> float | None:
    units = _attribute(column, "units") if _is_a(column, "difftime") else []
    return _DAYS.get(units[0]) if len(units) else None


def _attribute(value: RValue, name: str) -> Any:
    found = value.attributes.get(name)
    return found.content if isinstance(found, RValue) else []


def _is_a(value: object, kind: str) -> bool:
    return isinstance(value, RValue) and kind in _attribute(value, "class")


def _entries(value: RValue | None) -> Mapping[str, Any]:
    return dict(zip(_attribute(value, "names"), value.content, strict=False)) if value else {}


def _is_nested(column: RValue) -> bool:
    return isinstance(column.content, list) and RValue in map(type, column.content)


def _row_count(table: RValue) -> int:
    names = _attribute(table, "row.names")
    # R abbreviates 1 to n as NA and -n.
    return abs(int(names[1])) if len(names) == 2 and names[0] == NA_INTEGER else len(names)


def _values(column: RValue) -> Any:
    if isinstance(column.content, list):
        return np.array(column.content, dtype=object)
    values = column.content.astype(column.content.dtype.newbyteorder("="))
    if _is_a(column, "integer64"):
        # It keeps an integer in a double's bits, and the least one means NA.
        values = values.view(np.int64)
        return pd.arrays.IntegerArray(values, values == np.iinfo(np.int64).min)
    if values.dtype.kind == "i":
        values = pd.arrays.IntegerArray(values, values == NA_INTEGER)
    if "levels" in column.attributes:
        # NA may be a level, as after R's addNA.
        levels = _attribute(column, "levels")
        texts = np.array([None, *levels], dtype=object)[
            np.asarray(pd.Series(values).fillna(0), int)
        ]
        named = [level for level in dict.fromkeys(levels) if level is not None]
        return with_chosen_order(pd.Categorical(texts, named, _is_a(column, "ordered")))
    if _is_a(column, "Date"):
        # Beyond the years that pandas can hold, too.
        days = np.floor(np.asarray(values.astype(float)))
        days[~(np.abs(days) < 1e7)] = np.nan
        return np.where(np.isnan(days), "", days.astype("datetime64[D]").astype(str))
    if _is_a(column, "POSIXct"):
        zone = next(filter(None, _attribute(column, "tzone")), "UTC")
        return pd.to_datetime(values.astype(float), unit="s", utc=True).tz_convert(zone)
    return values.astype("boolean") if column.logical else values


def with_chosen_order(factor: pd.Categorical) -> pd.Categorical:
    """Ordered, unless its levels are in R's default order, in which their codes mean nothing."""
    texts = [str(level).casefold() for level in factor.categories]
    # R puts an accented letter beside its plain one, or last.
    bare = [unicodedata.normalize("NFKD", text).encode("ascii", "ignore") for text in texts]
    default = texts == sorted(texts) or (all(bare) and bare == sorted(bare))
    return factor if default else factor.as_ordered()


def without_declared_missing(values: pd.Series, column: RValue) -> pd.Series:
    """R's haven package keeps SPSS's missing codes beside the values."""
    if len(codes := _attribute(column, "na_values")):
        values = values.mask(values.isin(list(codes)))
    if len(ends := _attribute(column, "na_range")):
        values = values.mask(values.between(*ends).fillna(False))
    return values


def value_labels(column: RValue) -> dict[float, str]:
    labels = column.attributes.get("labels")
    if not isinstance(labels, RValue) or not isinstance(labels.content, np.ndarray):
        return {}
    pairs = zip(labels.content.tolist(), plain(labels.attributes.get("names")) or (), strict=False)
    found = {float(code): label for code, label in pairs if label and code == code != NA_INTEGER}
    return {k: found[k] for k in without_declared_missing(pd.Series([*found]), column).dropna()}
