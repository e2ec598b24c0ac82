"""Bringing a long table to a row for each subject and visit, for fitting and forecasting alike."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from refine_py.base.arrays import Bools, Ints
from refine_py.base.names import matches, select
from refine_py.base.wording import counted, option, quoted
from refine_py.errors import InputError, TableWarning, warn
from refine_py.tables.files.cells import cell_text, level_key, plain_text, texts
from refine_py.tables.files.sheet import Sheet
from refine_py.tables.layouts.rows import shown
from refine_py.tables.layouts.windows import Window, assign_windows, read_windows, times_of

# The column that windows fill.
VISIT = "visit"
# A row that is not used: its id, its visit and the reason.
PassedOver = tuple[str, str, str]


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


def _rows(sheet: Sheet, chosen: Bools) -> Sheet:
    return replace(sheet, frame=sheet.frame[chosen])


def _groups(sheet: Sheet, columns: Sequence[str]) -> Ints:
    cells = [texts(sheet.frame[column]) for column in columns]
    return pd.MultiIndex.from_arrays(cells).factorize()[0] if len(sheet.frame) else np.zeros(0, int)


def _chosen(sheet: Sheet, where: Mapping[str, Sequence[str]], strict: bool) -> Sheet:
    kept = np.ones(len(sheet.frame), dtype=bool)
    for name, wanted in where.items():
        if not strict and not sheet.has(name):
            continue
        column = sheet.find([name], option("where", ...))[0]
        codes, found = pd.factorize(plain_text(sheet, column))
        keys, wanted_keys = [level_key(it) for it in found], [level_key(it) for it in wanted]
        if strict and (absent := [it for it in wanted if level_key(it) not in keys]):
            raise InputError(
                f"{sheet.name}: no row has {quoted(absent)} in {column!r}, as "
                f"{option('where', ...)} asks. It holds {quoted(found, 20)}"
            )
        kept &= np.isin(keys, wanted_keys)[codes]
    return _rows(sheet, kept)


def _in_windows(
    sheet: Sheet, shaping: Shaping, keys: Sequence[str], answers: Sequence[str], decimal: str | None
) -> tuple[Sheet, list[PassedOver]]:
    sheet = _rows(sheet, np.any([plain_text(sheet, column) != "" for column in answers], axis=0))
    column = sheet.find([shaping.time or ""], option("time", ...))[0]
    times = times_of(sheet, column, _groups(sheet, keys), decimal)
    # With a row for each item, each item has a nearest row of its own.
    item = [it for it in [shaping.item_column] if it and sheet.has(it)]
    groups = _groups(sheet, [*keys, *sheet.find(item, option("item_column", ...))])
    labels, used = assign_windows(times, groups, shaping.windows)
    ids = shown(np.column_stack([texts(sheet.frame[key]) for key in keys]))
    passed = [
        (ids[row], labels[row], f"{column} {times[row]:g} is not the nearest to the target")
        if labels[row]
        else (ids[row], "", f"{column} {times[row]:g} is in no window")
        for row in np.flatnonzero(~used)
    ]
    if passed := list(dict.fromkeys(passed)):
        outside = sum(not visit for _, visit, _ in passed)
        warn(
            TableWarning,
            f"{sheet.name}: {counted(len(passed), 'assessment')} left out: {outside} in no window, "
            f"and {len(passed) - outside} further from their window's target than another",
        )
    return _rows(replace(sheet, frame=sheet.frame.assign(**{VISIT: labels})), used), passed


def _gathered(
    sheet: Sheet,
    item: str,
    value: str,
    items: Sequence[str],
    by: Sequence[str],
    others: Sequence[str],
    keep: Any,
) -> Sheet:
    """A column for each item. A repeated answer gets a row of its own, unless `keep` chooses."""
    cell = pd.Series(_groups(sheet, [*by, item]))
    if keep is not None and (repeats := cell.duplicated(keep).to_numpy()).any():
        lost = counted(int(repeats.sum()), "repeated answer")
        warn(TableWarning, f"{sheet.name}: {lost} left out, keeping the {keep} of each")
        sheet, cell = _rows(sheet, ~repeats), cell[~repeats]
    turn = cell.groupby(cell).cumcount().to_numpy()
    row = pd.MultiIndex.from_arrays([_groups(sheet, by), turn]).factorize()[0]
    first = np.unique(row, return_index=True)[1]
    answers = np.full((len(first), len(items)), None, dtype=object)
    answers[row, pd.Index(items).get_indexer(texts(sheet.frame[item]))] = sheet.frame[value]
    lead = sheet.frame[[*by, *others]].iloc[first].copy()
    for name in others:
        filled = sheet.frame[name].mask(plain_text(sheet, name) == "").groupby(row).first()
        lead[name] = filled.array
    frame = pd.concat([lead, pd.DataFrame(answers, lead.index, items)], axis=1)
    return replace(sheet, frame=frame, gathered=True)


def shaped(
    sheet: Sheet,
    shaping: Shaping,
    *,
    id: Sequence[str],
    visit: str | None,
    items: Sequence[str],
    covariates: Sequence[str],
    keep: str | None,
    decimal: str | None,
    strict: bool,
) -> tuple[Sheet, list[PassedOver]]:
    """Unless `strict`, the table may lack the columns for a step, which is then not needed."""

    def needed(column: str | None) -> bool:
        return column is not None and (strict or sheet.has(column))

    sheet, passed = _chosen(sheet, shaping.where, strict), list[PassedOver]()
    by_item, by_time = needed(shaping.item_column), needed(shaping.time)
    if not by_item and not by_time:
        return sheet, passed
    keys = sheet.find(id, option("id", ...))
    if by_item:
        item = sheet.find([shaping.item_column or ""], option("item_column", ...), keys)[0]
        answers = sheet.find([shaping.value_column or ""], option("value_column", ...), [item])
        codes = texts(sheet.frame[item])
        source = f"{sheet.name}, among the codes in {item!r},"
        chosen = select(items, list(pd.unique(codes[codes != ""])), option("items", ...), source)
        sheet = _rows(sheet, np.isin(codes, chosen) & (plain_text(sheet, answers[0]) != ""))
    others = [sheet.columns[k] for name in covariates for k in matches(name, sheet.columns)]
    if not by_item:
        taken = [*keys, *others, *sheet.find([shaping.time or ""], option("time", ...))]
        answers = sheet.find(items, option("items", ...), taken)
    if by_time:
        sheet, passed = _in_windows(sheet, shaping, keys, answers, decimal)
    if by_item:
        visits = sheet.find([visit], option("visit", ...)) if visit and needed(visit) else []
        others = [name for name in dict.fromkeys(others) if name not in (*keys, *visits)]
        sheet = _gathered(sheet, item, answers[0], chosen, [*keys, *visits], others, keep)
    return sheet, passed
