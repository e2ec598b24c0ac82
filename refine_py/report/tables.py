"""What a page's table shows. In any of its texts, a second line is set small."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from refine_py.base.wording import figure
from refine_py.core.codebook import Codebook
from refine_py.core.disclosure import Figures, Reason
from refine_py.tables.figures import Figure

# Beside its labels, A4 has room for this many. Further ones go into a table below.
MOST_COLUMNS = 7
Row = Mapping[str, Any]
Cell = Callable[[Row], str]


class Table(NamedTuple):
    corner: str
    headings: Sequence[str]
    # Under each title, which may be blank, rows that start with their label.
    groups: Mapping[str, Sequence[Sequence[str]]]
    caption: str = ""

    def parts(self) -> list[range]:
        """The places in a row of each printed table's values."""
        count = math.ceil(len(self.headings) / MOST_COLUMNS) or 1
        size = math.ceil(len(self.headings) / count) or 1
        places = range(1, len(self.headings) + 1)
        return [places[start : start + size] for start in range(0, len(places), size)]


def rows_of(frame: pd.DataFrame) -> list[Row]:
    """`to_dict` would turn each `Figure` into a plain float, which does not know its digits."""
    frame = frame.reset_index()
    return [dict(zip(frame, row, strict=True)) for row in frame.to_numpy(object)]


def table_of(
    frame: pd.DataFrame, corner: str, label: Cell, cells: Mapping[str, Cell],
    group: Cell = lambda _: "", caption: str = "",
) -> Table:  # fmt: skip
    """A column that has no value at all is left out."""
    records = rows_of(frame)
    columns = {heading: list(map(cell, records)) for heading, cell in cells.items()}
    columns = {heading: column for heading, column in columns.items() if set(column) - {"", "n/a"}}
    groups: dict[str, list[list[str]]] = {}
    for row, *values in zip(records, *columns.values(), strict=True):
        groups.setdefault(group(row), []).append([label(row), *values])
    return Table(corner, list(columns), groups, caption)


def score(name: str, interval: str | None = None, form: str = "z.2f") -> Cell:
    """With its interval beneath, if the row has `interval` + "lower" and "upper"."""
    return _with_interval(name, interval, lambda value, _: number(value, form))


def measure(name: str, interval: str | None = None) -> Cell:
    """The same in the item's own units, with the digits that suit them."""

    def digits(value: float, row: Row) -> str:
        if isinstance(value, Figure):
            return format(value)
        sizes = [row[column] for column in _names(name, interval) if column in row]
        return figure(value, float(np.fmax.reduce(np.abs([0, *sizes]))))

    return _with_interval(name, interval, digits)


def count(name: str) -> Cell:
    return score(name, "no interval", ",.0f")


def number(value: float, form: str = "z.2f") -> str:
    return format(value, form) if math.isfinite(value) or isinstance(value, Figure) else "n/a"


def reasons_in(tables: Iterable[Figures | None]) -> dict[str, str]:
    """By its mark, each reason for which one of their figures is withheld."""
    found = {reason for table in tables if table for reason in np.unique(table.reasons).tolist()}
    return dict(
        sorted((Reason(reason).mark, Reason(reason).text) for reason in found - {Reason.NONE})
    )


def _names(name: str, interval: str | None) -> list[str]:
    start = f"{name}_" if interval is None else interval
    return [name, f"{start}lower", f"{start}upper"]


def _with_interval(name: str, interval: str | None, text: Callable[[float, Row], str]) -> Cell:
    def cell(row: Row) -> str:
        value, lower, upper = (row.get(column, math.nan) for column in _names(name, interval))
        is_known = math.isfinite(value + lower + upper)
        ends = f"\n{text(lower, row)} to {text(upper, row)}" if is_known else ""
        return text(value, row) + ends

    return cell


def beside(text: str, name: str) -> str:
    """The codebook's wording, with the table's own name if that is another."""
    return text if text == name else f"{text}\n{name}"


def column_in(wording: Codebook, field: str = "item") -> Cell:
    return lambda row: beside(wording.title(row[field]), row[field])


def visit_title(wording: Codebook, label: str) -> str:
    text = wording.visit(label)
    return f"Visit {label}" if text == label else f"{text} (visit {label})"


def visit_in(wording: Codebook) -> Cell:
    return lambda row: visit_title(wording, row["visit"])


def column_list(wording: Codebook, names: Iterable[str]) -> str:
    titles = ((wording.title(name), name) for name in names)
    return "; ".join(name if text == name else f"{text} ({name})" for text, name in titles)
