"""One table as it was saved, before any column has a role."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from refine_py.base import limits
from refine_py.base.arrays import Selection
from refine_py.base.names import Index, matches, select
from refine_py.base.wording import option, quoted
from refine_py.errors import InputError
from refine_py.tables.spec import TableSpec

# How far down a header is looked for.
HEADER_ROWS = 50


@dataclass(frozen=True)
class Sheet:
    name: str
    # Its index holds the row numbers that the user sees in the file.
    frame: pd.DataFrame
    sep: str | None = None
    # By column, what a statistics program calls each of its codes.
    labels: Mapping[str, Mapping[float, str]] = field(default_factory=dict)
    # Whether a row stands for several of the file's, and has the number of the first.
    gathered: bool = False
    # All the file's columns, of which the frame has those that may be used.
    header: Sequence[str] = ()
    # By column, what a statistics program calls it, such as the question's text.
    titles: Mapping[str, str] = field(default_factory=dict)
    # By column of durations, the days in its unit.
    units: Mapping[str, float] = field(default_factory=dict)
    # The rows just above and below the header, by their numbers.
    beside_header: Mapping[int, Sequence[object]] = field(default_factory=dict)

    @functools.cached_property
    def columns(self) -> Index:
        return Index(self.frame.columns)

    def has(self, wanted: str) -> bool:
        return bool(matches(wanted, self.columns))

    def matching(self, wanted: Iterable[str]) -> list[str]:
        return [self.columns[place] for name in wanted for place in matches(name, self.columns)]

    def at_hand(self, wanted: Iterable[str]) -> list[str]:
        """Of columns that the user did not name, which may therefore stand twice."""
        return [name for name in self.matching(wanted) if self.columns.count(name) == 1]

    def find(self, wanted: Sequence[str], role: str, taken: Sequence[str] = ()) -> list[str]:
        for number, cells in self._second_header.items():
            # A heading over several columns stands in the first of them alone.
            pairs = zip(self.header, self.header[1:], cells[1:], strict=False)
            spanning = Index(
                name for name, following, own in pairs if own and not following and not cells[0]
            )
            if any(
                matches(pattern, spanning if self.has(pattern) else cells) for pattern in wanted
            ):
                raise InputError(
                    f"{self.place(number)} is a second header, with names for {role}. Put each "
                    "column's name in one row, and delete the other"
                )
        return select(wanted, self.columns, role, self.name, taken, list(filter(None, self.header)))

    @functools.cached_property
    def _second_header(self) -> dict[int, Index]:
        rows = {number: tidy_names(cells) for number, cells in self.beside_header.items()}
        return {k: row for k, row in rows.items() if not any(name[:1].isdigit() for name in row)}

    def rows(self, chosen: Selection) -> Sheet:
        return replace(self, frame=self.frame[chosen])

    def with_column(self, name: str, values: ArrayLike) -> Sheet:
        frame = self.frame.copy(deep=False)
        frame[name] = values
        return replace(self, frame=frame)

    def place(self, row: int | str) -> str:
        start = "the visit that starts at " if self.gathered else ""
        return f"{self.name}, {start}{'line' if self.sep else 'row'} {row}"


@dataclass(frozen=True)
class Wanted:
    """What is looked for in a file."""

    # Names and globs by which the header, and the right worksheet, are known.
    names: Sequence[str]
    # From the header, the columns to read. By default, all.
    choose: Callable[[Index], Collection[str]] = set

    def places(self, name: str, header: Sequence[object], rows: int) -> list[int]:
        """The positions of the columns to read, if the table is within the limits."""
        limits.check_limit(len(header), limits.TABLE_COLUMNS, f"{name}: columns")
        names = tidy_names(header)
        chosen = self.choose(names)
        places = [place for place, column in enumerate(names) if column in chosen]
        check_rows(name, rows, len(places))
        # Asked for no column, some libraries read them all.
        return places or list(range(len(names)))[:1]

    def fit(self, cells: Sequence[object]) -> tuple[int, int]:
        """How like the header a row is: the names in it, or failing any, its filled cells."""
        texts = Index(text for cell in cells if (text := str(cell).strip()))
        found = sum(bool(matches(name, texts)) for name in self.names)
        return found, (len(texts) > 1 if found else len(texts))


def check_rows(name: str, rows: int, used_columns: int) -> None:
    limits.check_limit(rows, limits.TABLE_ROWS, f"{name}: rows")
    limits.check_limit(rows * used_columns, limits.TABLE_CELLS, f"{name}: cells to be used")


def tidy_names(header: Iterable[object]) -> Index:
    names = (str(column).replace("\ufeff", "").replace("\0", " ") for column in header)
    return Index(" ".join(name.split()) for name in names)


def make_sheet(
    name: str,
    frame: pd.DataFrame,
    header: Iterable[object],
    rows: Sequence[int] | None = None,
    sep: str | None = None,
    labels: Mapping[str, Mapping[float, str]] = {},
    titles: Mapping[str, str | None] = {},
    units: Mapping[str, float | None] = {},
) -> Sheet:
    index = range(1, len(frame) + 1) if rows is None else rows
    frame = frame.set_axis(list(tidy_names(frame.columns)), axis=1).set_axis(index, axis=0)

    def by_column(values: Mapping[str, Any]) -> dict[str, Any]:
        pairs = zip(tidy_names(values), values.values(), strict=True)
        return {column: value for column, value in pairs if value}

    return Sheet(
        name, frame, sep, by_column(labels),
        header=tidy_names(header), titles=by_column(titles), units=by_column(units),
    )  # fmt: skip


def decoded(name: str, read: Callable[[str | None], Sheet], spec: TableSpec) -> Sheet:
    """`read` takes an encoding, or None for the usual. A model's is for a file that needs it."""
    for encoding in dict.fromkeys([spec.given("encoding"), spec.encoding]):
        try:
            return read(encoding)
        except UnicodeError as error:
            failure = error
    raise InputError(
        f"{name} cannot be read as {encoding or 'UTF-8'} text ({failure}). Name its encoding, such "
        f"as {option('encoding', 'cp1252')} or {option('encoding', 'utf-16')}; or save it as "
        "'CSV UTF-8'"
    ) from failure


def one_of(tables: Iterable[str], source: str, spec: TableSpec) -> str:
    """`sheet` is meant for the file that needs it, so a file of one table is simply read."""
    names = list(tables)
    found = matches(spec.sheet, names) if spec.sheet and names[1:] else range(len(names))
    if len(found) != 1:
        raise InputError(
            f"{source} holds the tables {quoted(names)}; choose one with {option('sheet', ...)}"
            if names
            else f"{source} holds no table"
        )
    return names[found[0]]
