"""What the user asked of a table, in the user's spelling."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from refine_py.base.wording import option
from refine_py.errors import InputError
from refine_py.tables.files.sheet import FileOptions
from refine_py.tables.files.text import cell_text
from refine_py.tables.layouts.wide import Grid
from refine_py.tables.layouts.windows import Window, read_windows


@dataclass(frozen=True)
class Shaping:
    """`read_study`'s arguments of these names."""

    where: dict[str, tuple[str, ...]]
    item_column: str | None
    value_column: str | None
    time: str | None
    windows: dict[str, Window]

    @property
    def columns(self) -> list[str]:
        return [*self.where, *filter(None, [self.item_column, self.value_column, self.time])]


def read_shaping(
    where: Any, item_column: str | None, value_column: str | None, time: str | None, windows: Any
) -> Shaping | None:
    if not isinstance(where, Mapping | None):
        raise InputError(f'where must be a mapping, such as {{"ANL01FL": "Y"}}, not {where!r}')
    for first, second, one, other in (
        (option("item_column", ...), option("value_column", ...), item_column, value_column),
        (option("time", ...), option("windows", ...), time, windows),
    ):
        if bool(one) != bool(other):
            raise InputError(f"{first} and {second} go together")
    kept = {
        str(column): tuple(
            map(cell_text, values if pd.api.types.is_list_like(values) else [values])
        )
        for column, values in (where or {}).items()
    }
    shaping = Shaping(kept, item_column, value_column, time, read_windows(windows))
    return shaping if shaping.columns else None


@dataclass(frozen=True)
class Request:
    """`read_study`'s arguments of these names."""

    id: tuple[str, ...]
    visit: str | None
    items: tuple[str, ...]
    covariates: tuple[str, ...]
    covariates_file: Any
    baseline: str | None
    mapping: Grid | None
    missing: tuple[str, ...]
    keep: str | None
    file: FileOptions
    shaping: Shaping | None
    categorical: tuple[str, ...] = ()
    visits: tuple[str, ...] = ()
    pattern: str | None = None
    codes: Mapping[str, float] = field(default_factory=dict)
    # A table to forecast from may lack the columns for a step, which is then not needed.
    strict: bool = True

    @property
    def named_visits(self) -> tuple[str, ...]:
        return (*self.visits, *filter(None, [self.baseline]))
