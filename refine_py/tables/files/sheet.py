"""One table as it was saved, before any column has a role."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import pandas as pd

from refine_py.base import limits
from refine_py.base.checks import check_choice
from refine_py.base.names import matches, select
from refine_py.base.wording import option
from refine_py.errors import InputError

# How far down a header is looked for.
HEADER_ROWS = 50
DecimalMark = Literal[".", ","]


@dataclass(frozen=True)
class FileOptions:
    """How to open a file, where it cannot be told from the file."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.decimal is not None:
            check_choice(option("decimal"), self.decimal, get_args(DecimalMark))
        if self.sep in ("tab", "\\t"):
            object.__setattr__(self, "sep", "\t")
        if self.sep is not None and len(self.sep) != 1:
            raise InputError(f"{option('sep')} must be one character or 'tab', not {self.sep!r}")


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

    @property
    def columns(self) -> list[str]:
        return list(self.frame.columns)

    def has(self, wanted: str) -> bool:
        return bool(matches(wanted, self.columns))

    def find(self, wanted: Sequence[str], role: str, taken: Sequence[str] = ()) -> list[str]:
        return select(wanted, self.columns, role, self.name, taken)

    def place(self, row: Any) -> str:
        start = "the visit that starts at " if self.gathered else ""
        return f"{self.name}, {start}{'line' if self.sep else 'row'} {row}"


def make_sheet(
    name: str, frame: pd.DataFrame, rows: Sequence[int] | None = None, sep: str | None = None
) -> Sheet:
    check_shape(name, *frame.shape)
    columns = [" ".join(str(column).replace("\ufeff", "").split()) for column in frame.columns]
    index = range(1, len(frame) + 1) if rows is None else rows
    return Sheet(name, frame.set_axis(columns, axis=1).set_axis(index, axis=0), sep)


def check_shape(name: str, rows: int, columns: int) -> None:
    limits.check_limit(rows, limits.TABLE_ROWS, f"{name}: rows")
    limits.check_limit(columns, limits.TABLE_COLUMNS, f"{name}: columns")


def header_fit(cells: Sequence[Any], expected: Sequence[str]) -> tuple[int, int]:
    """How like the header a row is: the expected names in it, or failing any, its filled cells."""
    texts = [text for cell in cells if (text := str(cell).strip())]
    found = sum(bool(matches(name, texts)) for name in expected)
    return found, (len(texts) > 1 if found else len(texts))
