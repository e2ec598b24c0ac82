"""Telling visits, items and covariates apart in scikit-learn's X and y."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_array

from refine_py.base.arrays import Floats, as_matrix, column_names
from refine_py.base.wording import quoted
from refine_py.core.cohort import Visit, unnamed_items
from refine_py.errors import InputError, TableWarning, warn
from refine_py.inputs.matrices import split_columns
from refine_py.tables.files.text import texts
from refine_py.tables.layouts.records import Records
from refine_py.tables.spec import TableSpec

# Each visit's columns of y, with their item names if they have any.
Blocks = dict[str, tuple[list[int], list[str]]]


def _sources(name: object, columns: Sequence[str]) -> list[str]:
    """The column of this name, or those that a `ColumnTransformer` made of it by a prefix."""
    exact = [column for column in columns if column == str(name)]
    return exact or [column for column in columns if column.endswith(f"__{name}")]


def visit_blocks(labels: pd.Index | None, width: int, columns: Sequence[str]) -> Blocks:
    if not isinstance(labels, pd.MultiIndex):
        names = None if labels is None else column_names(pd.DataFrame(columns=labels))
        return {"1": (list(range(width)), list(names or ()))}
    if labels.nlevels != 2 or not labels.is_unique:
        raise InputError("y's columns must be distinct (visit, item) pairs")
    pairs = labels.swaplevel() if _items_come_first(labels, columns) else labels
    blocks: Blocks = {}
    for position, (visit, item) in enumerate(pairs):
        places, items = blocks.setdefault(str(visit), ([], []))
        places.append(position)
        items.append(str(item))
    return blocks


def _items_come_first(labels: pd.MultiIndex, columns: Sequence[str]) -> bool:
    """They do in what `pivot` gives. X's column names show it, or else the levels' own names."""
    outer, inner = (
        any(_sources(label, columns) for label in labels.unique(level)) for level in (0, 1)
    )
    if outer != inner:
        return outer
    first, second = labels.names
    if first == "item" or second == "visit":
        return True
    if first is None and second not in (None, "item"):
        warn(
            TableWarning,
            f"y's columns are read as (visit, item), so {quoted(labels.unique(0), 3)} are visits. "
            'If they are items, as after pivot, pass y.rename_axis(columns=["item", "visit"]); '
            'if not, y.rename_axis(columns=["visit", "item"])',
            shareable=True,
        )
    return False


def covariate_names(
    table: pd.DataFrame, blocks: Blocks, z_idx: ArrayLike | None
) -> tuple[str, ...]:
    columns = list(table.columns)
    if z_idx is not None:
        if np.asarray(z_idx).dtype.kind == "U":
            z_idx = [
                source for name in np.ravel(z_idx) for source in _sources(name, columns) or [name]
            ]
        empty = pd.DataFrame(columns=columns, dtype=float)
        return tuple(columns[index] for index in split_columns(empty, z_idx, 0)[1].z_idx)
    sources = {item: _sources(item, columns) for _, items in blocks.values() for item in items}
    if sources and all(sources.values()):
        items = {column for found in sources.values() for column in found}
        return tuple(name for name in columns if name not in items)
    if any(sources.values()):
        raise InputError(
            f"y's item {quoted(item for item in sorted(sources) if not sources[item])} is not a "
            "column of X, though others are, so the covariates cannot be told; name them with z_idx"
        )
    text = text_columns(table)
    if 0 < len(sources) < len(columns) - len(text):
        warn(
            TableWarning,
            f"no item of y is named in X, so all {len(columns) - len(text)} columns of numbers "
            f"in X count as items, though y has {len(sources)}. Give the covariates' columns in "
            'z_idx ([] for none), or keep the names in a pipeline: set_output(transform="pandas")',
            shareable=True,
        )
    return tuple(text)


def followup_visits(answers: Floats, blocks: Blocks, items: pd.DataFrame) -> tuple[Visit, ...]:
    visits = []
    for label, (places, names) in blocks.items():
        values = answers[:, places]
        rows = np.flatnonzero(~np.isnan(values).all(axis=1))
        asked = tuple(names or unnamed_items(tuple(items), places))
        if (
            len(blocks) > 1
            and set(asked) <= set(items)
            and (items[list(asked)] == values).to_numpy().all()
        ):
            raise InputError(
                f"visit {label} of y repeats the baseline in X, which would inflate every score; "
                "leave it out of y"
            )
        visits.append(Visit(label, asked, rows, values[rows]))
    return tuple(visits)


def text_columns(table: pd.DataFrame) -> list[str]:
    known = {
        name: own[texts(own) != ""] if own.dtype == object else own for name, own in table.items()
    }
    kinds = {
        name: pd.api.types.infer_dtype(own if len(own) else table[name])
        for name, own in known.items()
    }
    return [name for name, kind in kinds.items() if kind in ("string", "categorical")]


def as_records(
    table: pd.DataFrame, spec: TableSpec, text: list[str], visits: tuple[Visit, ...] = ()
) -> Records:
    def numbers(names: list[str]) -> Floats:
        return check_array(
            as_matrix(table[names], "X"), ensure_all_finite="allow-nan", input_name="X"
        )

    covariates = {
        name: texts(table[name]) if name in text else numbers([name])[:, 0]
        for name in spec.covariates
    }
    keys = np.array([str(label) for label in table.index], dtype=object)[:, None]
    return Records(spec, keys, numbers(list(spec.items)), covariates, visits)
