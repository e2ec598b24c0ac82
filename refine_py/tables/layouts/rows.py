"""Every layout's rows in one long form: a key, a visit, answers and covariates."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from refine_py.base import limits
from refine_py.base.arrays import Floats
from refine_py.base.wording import counted, listing, option
from refine_py.errors import InputError, TableWarning, warn
from refine_py.tables.files.cells import CellReader, Coding, cell_text, level_key, plain_text
from refine_py.tables.files.sheet import Sheet
from refine_py.tables.layouts.redcap import without_unfilled_forms
from refine_py.tables.layouts.visits import is_enrolment, visit_key
from refine_py.tables.layouts.wide import Grid

MOST_DESCRIPTION_ROWS = 3
# Beyond this share, rows without an id are a layout (merged cells), not a few slips.
MOST_WITHOUT_ID = 0.1
SUMMARY_WORDS = ("total", "totals", "grand total", "sum", "mean", "average", "median")
CHOOSE_A_ROW = f"{option('keep', 'first')} or {option('keep', 'last')} to choose"


@dataclass(frozen=True)
class Reading:
    """How cells are read."""

    missing: tuple[str, ...] = ()
    decimal: str | None = None
    # By covariate: True for text, False for numbers. Others are told from their cells.
    as_text: Mapping[str, bool] | None = None
    coding: Coding = field(default_factory=Coding)


@dataclass(frozen=True)
class Rows:
    keys: Any  # rows x key columns, text
    visits: Any  # text
    answers: Floats
    covariates: dict[str, Any]

    def take(self, chosen: Any) -> Rows:
        covariates = {name: values[chosen] for name, values in self.covariates.items()}
        return Rows(self.keys[chosen], self.visits[chosen], self.answers[chosen], covariates)

    @property
    def answered(self) -> Any:
        return ~np.isnan(self.answers).all(axis=1)

    @property
    def index(self) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays(self.keys.T)


def shown(keys: Any) -> list[str]:
    """Keys as the user would write them."""
    return ["/".join(key) for key in keys]


def row_keys(count: int) -> Any:
    """Keys for rows that have none: 1, 2, 3, ..."""
    return np.arange(1, count + 1).astype(str).astype(object)[:, None]


def is_missing(values: Any) -> Any:
    return values == "" if values.dtype == object else np.isnan(values)


def blank_like(values: Any, count: int) -> Any:
    return np.full(count, "" if values.dtype == object else np.nan, dtype=values.dtype)


def join_rows(parts: Sequence[Rows]) -> Rows:
    """The parts one after another. Where a part lacks a covariate, it is missing."""
    covariates = {}
    for name, example in {
        name: it for part in parts for name, it in part.covariates.items()
    }.items():
        columns = [part.covariates.get(name, blank_like(example, len(part.keys))) for part in parts]
        if len({column.dtype for column in columns}) > 1:
            raise InputError(f"covariate {name!r} is text in one file and numbers in another")
        covariates[name] = np.concatenate(columns)
    return Rows(
        np.concatenate([part.keys for part in parts]),
        np.concatenate([part.visits for part in parts]),
        np.concatenate([part.answers for part in parts]),
        covariates,
    )


def _without_descriptions(
    sheet: Sheet, columns: Sequence[str], key_columns: Sequence[str], reading: Reading
) -> Sheet:
    """Drop rows of question text or units between the header and the numbers."""
    top = replace(sheet, frame=sheet.frame.head(MOST_DESCRIPTION_ROWS + 1))
    words = np.zeros((len(top.frame), len(columns)), dtype=bool)
    numbers = words.copy()
    for mark in ".,":
        for place, column in enumerate(columns):
            cells = CellReader(top, (), reading.missing, mark, {column: column}, reading.coding)
            values, other = cells.parse(column)
            words[:, place] |= other
            numbers[:, place] |= ~np.isnan(values)
    words &= numbers.any(axis=0)
    count = 0
    for row in range(int(numbers.any(axis=1).argmax()) if numbers.any() else 0):
        line = top.frame.iloc[row]
        distinct = {line[column] for column in np.array(columns)[words[row]]}
        has_id = any(char.isdigit() for key in key_columns for char in cell_text(line[key]))
        # One word in a subject's row, however often, is an answer to be dealt with.
        if len(distinct) > (has_id or not key_columns):
            count = row + 1
    if not count:
        return sheet
    warn(
        TableWarning,
        f"{sheet.place(listing(sheet.frame.index[:count]))} holds text where numbers belong, "
        "and is passed over as a description of the columns",
    )
    return replace(sheet, frame=sheet.frame.iloc[count:])


def extract(
    sheet: Sheet,
    key_columns: Sequence[str],
    visit: str | None,
    grid: Grid,
    items: Sequence[str],
    covariates: Mapping[str, str],
    reading: Reading,
) -> Rows:
    """A sheet's rows, one for each visit that it holds.

    `visit` is the column of visits, which overrides those of `grid`. `covariates` maps each
    covariate's name to its column. Without `key_columns`, rows are numbered.
    """
    hint = f"; does {option('items', ...)} match too much?"
    limits.check_limit(len(items), limits.ITEMS, "items", hint)
    as_text = reading.as_text or {}
    numeric = [*grid, *(column for name, column in covariates.items() if not as_text.get(name))]
    sheet = _without_descriptions(sheet, list(grid) or numeric, key_columns, reading)
    named = {column: item for column, (item, _) in grid.items()}
    cells = CellReader(sheet, numeric, reading.missing, reading.decimal, named, reading.coding)
    values = without_unfilled_forms(sheet, {column: cells.numbers(column) for column in grid})
    by_name = {name: cells.covariate(it, as_text.get(name)) for name, it in covariates.items()}
    count = len(sheet.frame)
    filled = np.zeros(count, dtype=bool)
    for column in values.values() if grid else by_name.values():
        filled |= ~is_missing(column)

    # The user's missing codes do not apply to ids and visits.
    if key_columns:
        keys = np.column_stack([plain_text(sheet, column) for column in key_columns])
        usable = _have(sheet, (keys != "").all(axis=1), filled, "id") & _not_summaries(
            sheet, keys[:, 0]
        )
    else:
        keys, usable = row_keys(count), np.True_
    labels = None
    if visit is not None:
        labels = plain_text(sheet, visit)
        usable = usable & _have(sheet, labels != "", filled & usable, "visit")

    parts = []
    labelled = {visit_key(label): label for _, label in reversed(grid.values())}
    for key in dict.fromkeys(visit_key(label) for _, label in grid.values()) or [""]:
        answers = np.full((count, len(items)), np.nan)
        sources: dict[str, str] = {}
        for column, (item, label) in grid.items():
            if visit_key(label) == key:
                if sources.setdefault(item, column) != column:
                    raise InputError(f"{sources[item]!r} and {column!r} are both {item} at {label}")
                answers[:, items.index(item)] = values[column]
        visits = np.full(count, labelled.get(key, ""), dtype=object) if labels is None else labels
        parts.append(Rows(keys, visits, answers, by_name).take(np.broadcast_to(usable, count)))
    return join_rows(parts)


def _not_summaries(sheet: Sheet, ids: Any) -> Any:
    """False for a spreadsheet's closing rows of totals or means."""
    kept = np.ones(len(ids), dtype=bool)
    kept[-10:] = [level_key(text).rstrip(":") not in SUMMARY_WORDS for text in ids[-10:]]
    if not kept.all():
        place = sheet.place(listing(sheet.frame.index[~kept]))
        warn(TableWarning, f"{place} summarises the rows above it, and is passed over")
    return kept


def _have(sheet: Sheet, present: Any, filled: Any, what: str) -> Any:
    """`present`, after saying which rows with values are lost for want of an id or a visit."""
    lost = sheet.frame.index[filled & ~present]
    if len(lost):
        cause = (
            f"{counted(len(lost), 'row')} with values but no {what} ({sheet.place(listing(lost))})"
        )
        if len(lost) > max(1, MOST_WITHOUT_ID * filled.sum()):
            raise InputError(f"{cause}; fill in the {what} on every row, as merged cells do not")
        warn(TableWarning, f"{cause} left out")
    return present


def _joined(rows: Rows) -> Rows:
    """Join the rows of an (id, visit) that complete each other, as REDCap's forms do.

    They stand where the first with answers stood. Rows that answer an item twice are left apart.
    """
    group = pd.MultiIndex.from_arrays([*rows.keys.T, rows.visits]).factorize()[0]
    if group.max(initial=-1) + 1 == len(group):
        return rows
    by_group = pd.DataFrame(rows.answers).groupby(group)
    apart = (by_group.count().to_numpy() > 1).any(axis=1)[group]
    answers = np.where(apart[:, None], rows.answers, by_group.first().to_numpy()[group])
    covariates = {}
    for name, values in rows.covariates.items():
        known = pd.Series(values).mask(is_missing(values)).groupby(group)
        # Only a value on which the rows agree may fill a gap.
        fills = is_missing(values) & (known.nunique().to_numpy() == 1)[group]
        covariates[name] = np.where(fills, known.first().to_numpy(values.dtype)[group], values)
    answered_first = np.argsort(~rows.answered, kind="stable")
    leads = np.empty(len(group), dtype=bool)
    leads[answered_first] = ~pd.Index(group[answered_first]).duplicated()
    return Rows(rows.keys, rows.visits, answers, covariates).take(leads | (apart & rows.answered))


def with_enrolment(baseline: Rows, rows: Rows, keep: str | None) -> Rows:
    """Take the covariates that no baseline row has from a screening or enrolment visit."""
    labels = [label for label in dict.fromkeys(rows.visits) if is_enrolment(label)]
    early = rows.take(pd.Index(rows.visits).isin(labels))
    wanted = {
        name: values
        for name, values in early.covariates.items()
        if is_missing(baseline.covariates[name]).all() and not is_missing(values).all()
    }
    if not wanted:
        return baseline
    source = f"visit {listing(labels)}"
    found = lookup_covariates(baseline, replace(early, covariates=wanted), source, keep)
    return replace(baseline, covariates=baseline.covariates | found)


def without_repeats(rows: Rows, keep: str | None) -> Rows:
    """One row for each (id, visit)."""
    rows = _joined(rows)
    cells = pd.DataFrame(np.column_stack([rows.keys, rows.visits]))
    repeats = cells.duplicated(keep=keep or "first").to_numpy()
    if not repeats.any():
        return rows
    places = zip(shown(rows.keys[repeats]), rows.visits[repeats], strict=True)
    ids = listing(dict.fromkeys(f"id {key} at visit {visit}" for key, visit in places), 20)
    if keep is None and rows.answers.shape[1] == 1 and repeats.mean() >= 0.5:
        raise InputError(
            "each subject has several rows at a visit. If there is a row for each item, as in "
            f"CDISC, name its columns, such as {option('item_column', 'QSTESTCD')} and "
            f"{option('value_column', 'QSSTRESN')}, and give the items' codes in "
            f"{option('items', ...)}. If the rows are repeats, pass {CHOOSE_A_ROW}"
        )
    if keep is None:
        raise InputError(
            f"there is more than one row for {ids}. Pass {CHOOSE_A_ROW}, or add a column to "
            f"{option('id', ...)} if ids repeat across sites or studies"
        )
    lost = counted(int(repeats.sum()), "repeated row")
    warn(TableWarning, f"{lost} left out, keeping the {keep} of each", ids)
    return rows.take(~repeats)


def lookup_covariates(baseline: Rows, other: Rows, source: str, keep: str | None) -> dict[str, Any]:
    """Each baseline row's covariates from a second table, whose rows for an id must agree."""
    absent = ~baseline.index.isin(other.index)
    if absent.any():
        cause = f"{source} has no row for {counted(int(absent.sum()), 'subject')}"
        ids = f"id {listing(shown(baseline.keys[absent]))}"
        if absent.all():
            raise InputError(f"{cause} ({ids}); its ids look like {listing(shown(other.keys), 3)}")
        warn(TableWarning, cause, ids)
    found = {}
    for name, values in other.covariates.items():
        known = ~is_missing(values)
        column = pd.Series(values[known], index=other.index[known], dtype=values.dtype)
        repeated = column.index.duplicated(keep=keep or "first")
        single = column[~repeated]
        differing = single.reindex(column.index).to_numpy() != column.to_numpy()
        if keep is None and differing.any():
            raise InputError(
                f"{source} gives id {listing(dict.fromkeys(shown(column.index[differing])))} more "
                f"than one {name!r}; pass {CHOOSE_A_ROW}"
            )
        padded = np.append(single.to_numpy(dtype=values.dtype), blank_like(values, 1))
        found[name] = padded[single.index.get_indexer(baseline.index)]
    return found
