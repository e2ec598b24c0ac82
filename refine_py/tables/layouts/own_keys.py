"""Ids and visits as the user's table holds them, so that a result can be joined to that table.

The reader compares them as text. Each column's own values are kept here, under that text.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from refine_py.base.arrays import Texts
from refine_py.tables.files.sheet import Sheet
from refine_py.tables.layouts.extraction import keys_of
from refine_py.tables.layouts.visits import visit_key

# By the name of an id's or the visit's column.
OwnKeys = Mapping[str, pd.Series]
# Those that come back the same from a number. So 007 stays text.
_NUMERAL = re.compile(r"0|-?[1-9]\d{0,17}|-?(0|[1-9]\d{0,5})\.\d{0,5}[1-9]")


def as_numbers(labels: Sequence[str]) -> Any:
    """Numbers if all are written as such, and else the labels as they are."""
    is_numeric = len(labels) and all(map(_NUMERAL.fullmatch, labels))
    return pd.to_numeric(np.array(labels, dtype=object)) if is_numeric else labels


def own_values(sheets: Iterable[Sheet], column: str, used: Texts) -> pd.Series | None:
    """Of the first table that has the column, and of later ones where they hold more."""
    found: list[pd.Series] = []
    wanted = set(used.tolist())
    for sheet in sheets:
        for name in sheet.at_hand([column])[:1]:
            labels = pd.Index(keys_of(sheet, [name])[:, 0], dtype=object)
            kept = np.flatnonzero(~labels.duplicated())
            kept = kept[[label in wanted for label in labels.to_numpy()[kept]]]
            own, labels = sheet.frame[name].take(kept), labels[kept]
            wanted -= set(labels)
            # A text file has no types, so it gets those that pandas would give it.
            own = pd.Series(as_numbers(labels.tolist())) if sheet.sep else own.infer_objects()
            found += [own.set_axis(labels)] if len(own) else []
    return pd.concat(found) if found[1:] else next(iter(found), None)


def own_ids(own: OwnKeys, columns: Sequence[str], ids: Sequence[str] | Texts) -> pd.Index:
    """A key of several columns, which is shown as one text, stays that."""
    values = own.get(columns[0]) if len(columns) == 1 else None
    if values is None:
        return pd.Index(list(ids))
    if ((places := values.index.get_indexer(ids)) >= 0).all():
        return pd.Index(values.array[places])
    return pd.Index([values.get(text, text) for text in ids])


def own_visits(own: OwnKeys, column: str | None, labels: Any, numbered: bool = False) -> pd.Index:
    """The table may hold only some visits. `numbered` is for a table that has no such column."""
    places, distinct = pd.factorize(np.asarray(labels, dtype=object))
    values = own.get(column or "")
    if values is not None:
        numbered = is_numbered(values)
    found = list(as_numbers(list(distinct)) if numbered else distinct)
    if values is None:
        return pd.Index(found)[places]
    spelled = dict(zip(map(visit_key, values.index), values, strict=True))
    typed = pd.Index(
        [spelled.get(visit_key(k), own) for k, own in zip(distinct, found, strict=True)]
    )
    if isinstance(kind := values.dtype, pd.CategoricalDtype):
        fits = typed.isin(kind.categories).all()
    else:
        # A narrow type may have no room for a later visit.
        fits = typed.dtype.kind in "iu" and kind.kind in "iuf" and kind.itemsize >= 4
    return (typed.astype(kind) if fits else typed)[places]


def is_numbered(values: pd.Series | None) -> bool:
    return values is not None and pd.Index(values.tolist()).dtype.kind in "iuf"
