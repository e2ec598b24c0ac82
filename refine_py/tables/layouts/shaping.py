"""Bringing a long table to a row for each subject and visit, for fitting and forecasting alike."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from refine_py.base.arrays import Bools, Ints
from refine_py.base.names import select
from refine_py.base.wording import counted, option, quoted
from refine_py.errors import InputError, TableWarning, warn
from refine_py.tables.files.cells import CellReader
from refine_py.tables.files.sheet import Sheet, check_rows
from refine_py.tables.files.text import cell_text, level_key, plain_text, texts
from refine_py.tables.layouts.extraction import check_item_count
from refine_py.tables.layouts.request import Request, Shaping
from refine_py.tables.layouts.rows import shown
from refine_py.tables.layouts.windows import assign_windows, times_of

# The column that windows fill.
VISIT = "visit"
# A row that is not used: its id, its visit and the reason.
PassedOver = tuple[str, str, str]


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
        # A value label stands for its code.
        labels = {level_key(it): cell_text(k) for k, it in sheet.labels.get(column, {}).items()}
        keys = [level_key(it) for it in found]
        wanted_keys = [it if it in keys else labels.get(it, it) for it in map(level_key, wanted)]
        absent = [it for it, key in zip(wanted, wanted_keys, strict=True) if key not in keys]
        if strict and absent:
            raise InputError(
                f"{sheet.name}: no row has {quoted(absent)} in {column!r}, as "
                f"{option('where', ...)} asks. It holds {quoted(found, 20)}"
            )
        kept &= np.isin(keys, wanted_keys)[codes]
    return _rows(sheet, kept)


def _in_windows(
    sheet: Sheet, shaping: Shaping, keys: Sequence[str], answered: Bools, decimal: str | None
) -> tuple[Sheet, Bools, list[PassedOver]]:
    """The sheet with a column of visits, and the rows to use."""
    column = sheet.find([shaping.time or ""], option("time", ...))[0]
    times = times_of(sheet, column, _groups(sheet, keys), answered, decimal)
    # With a row for each item, each item has a nearest row of its own.
    item = sheet.matching(filter(None, [shaping.item_column]))
    labels, used = assign_windows(times, _groups(sheet, [*keys, *item]), answered, shaping.windows)
    ids = shown(np.column_stack([texts(sheet.frame[key]) for key in keys]))
    passed = [
        (ids[row], labels[row], f"{column} {times[row]:g} is not the nearest to the target")
        if labels[row]
        else (ids[row], "", f"{column} {times[row]:g} is in no window")
        for row in np.flatnonzero(answered & ~used)
    ]
    if passed := list(dict.fromkeys(passed)):
        outside = sum(not visit for _, visit, _ in passed)
        warn(
            TableWarning,
            f"{sheet.name}: {counted(len(passed), 'assessment')} left out: {outside} in no window, "
            f"and {len(passed) - outside} further from their window's target than another",
        )
    return replace(sheet, frame=sheet.frame.assign(**{VISIT: labels})), used, passed


def _answered(sheet: Sheet, column: str, name: str, request: Request) -> Bools:
    return CellReader(sheet, (), request.missing, ".", {column: name}).text(column) != ""


def _answered_by_item(sheet: Sheet, item: str, value: str, request: Request) -> Bools:
    """Each item may have missing codes of its own."""
    answered, values = np.zeros(len(sheet.frame), dtype=bool), sheet.frame[[value]]
    for name, rows in values.groupby(texts(sheet.frame[item])).indices.items():
        answered[rows] = _answered(replace(sheet, frame=values.iloc[rows]), value, name, request)
    return answered


def _gathered(
    sheet: Sheet,
    item: str,
    value: str,
    items: Sequence[str],
    by: Sequence[str],
    answered: Bools,
    request: Request,
) -> Sheet:
    """A column for each item. Rows that disagree stay apart, for `without_repeats` to judge."""
    cell = pd.Series(_groups(sheet, [*by, item])).where(answered)
    repeats = (cell.duplicated(request.keep or "first") & answered).to_numpy()
    if request.keep and repeats.any():
        lost = counted(int(repeats.sum()), "repeated answer")
        warn(TableWarning, f"{sheet.name}: {lost} left out, keeping the {request.keep} of each")
        answered = answered & ~repeats
    turn = cell.where(answered).groupby(cell.where(answered)).cumcount().fillna(0)
    leading = list(dict.fromkeys([*by, *sheet.matching(request.covariates)]))
    row = pd.MultiIndex.from_arrays([_groups(sheet, leading), turn]).factorize()[0]
    lead = sheet.frame[leading].iloc[np.unique(row, return_index=True)[1]]
    check_rows(sheet.name, len(lead), len(items))
    answers = np.full((len(lead), len(items)), None, dtype=object)
    places = pd.Index(items).get_indexer(texts(sheet.frame[item]))
    answers[row[answered], places[answered]] = sheet.frame[value][answered]
    gathered = pd.DataFrame(answers, lead.index, items, dtype=object)
    if isinstance(sheet.frame[value].dtype, pd.CategoricalDtype):
        gathered = gathered.astype(sheet.frame[value].dtype)
    labels = {**sheet.labels, **dict.fromkeys(items, sheet.labels.get(value, {}))}
    frame = pd.concat([lead, gathered], axis=1)
    return replace(sheet, frame=frame, labels=labels, gathered=True)


def shaped(sheet: Sheet, request: Request) -> tuple[Sheet, list[PassedOver]]:
    """The chosen rows, with a column for each item and the column of visits."""
    shaping, passed = request.shaping, list[PassedOver]()
    if shaping is None:
        return sheet, passed

    def needed(column: str | None) -> bool:
        return column is not None and (request.strict or sheet.has(column))

    sheet = _chosen(sheet, shaping.where, request.strict)
    by_item, by_time = needed(shaping.item_column), needed(shaping.time)
    if not by_item and not by_time:
        return sheet, passed
    keys = sheet.find(request.id, option("id", ...))
    if by_item:
        item = sheet.find([shaping.item_column or ""], option("item_column", ...), keys)[0]
        value = sheet.find([shaping.value_column or ""], option("value_column", ...), [item])[0]
        codes = texts(sheet.frame[item])
        source = f"{sheet.name}, among the codes in {item!r},"
        found = list(pd.unique(codes[codes != ""]))
        items = select(request.items, found, option("items", ...), source)
        check_item_count(len(items))
        sheet = _rows(sheet, pd.Index(codes).isin(items))
        answered = _answered_by_item(sheet, item, value, request)
    else:
        taken = [*keys, *sheet.matching([*request.covariates, *shaping.columns])]
        items = sheet.find(request.items, option("items", ...), taken)
        answered = np.any([_answered(sheet, it, it, request) for it in items], axis=0)
    if by_time:
        sheet, used, passed = _in_windows(sheet, shaping, keys, answered, request.file.decimal)
        sheet, answered = _rows(sheet, used), answered[used]
    if by_item:
        visit = [it for it in [request.visit] if it and needed(it)]
        by = [*keys, *sheet.find(visit, option("visit", ...))]
        sheet = _gathered(sheet, item, value, items, by, answered, request)
    return sheet, passed
