"""Bringing long tables to a row for each subject and visit."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from refine_py.base.arrays import Bools, Ints
from refine_py.base.names import Index, as_names, folded, matches, select
from refine_py.base.wording import counted, option, quoted
from refine_py.core.codebook import Variable
from refine_py.errors import TableWarning, warn
from refine_py.tables.files.cells import CellReader
from refine_py.tables.files.sheet import Sheet, check_rows
from refine_py.tables.files.text import cell_text, plain_text, texts
from refine_py.tables.layouts.baseline_columns import (
    baseline_columns,
    report_unused_baseline,
    with_baseline_rows,
    without_baseline_columns,
)
from refine_py.tables.layouts.causes import only_where
from refine_py.tables.layouts.extraction import check_item_count, keys_of, without_descriptions
from refine_py.tables.layouts.rows import PassedOver, shown
from refine_py.tables.layouts.times import in_windows, timed_rows
from refine_py.tables.layouts.visits import natural_order, visit_key
from refine_py.tables.spec import TableSpec
from refine_py.tables.suspects.reporting import Suspect, report

# CDISC's column for a row that was filled in, and not observed.
DERIVED = "DTYPE"


class FilledRow(NamedTuple):
    place: str
    column: str
    kind: str
    id: str
    visit: str


def _groups(sheet: Sheet, columns: Sequence[str]) -> Ints:
    cells = [texts(sheet.frame[column]) for column in columns]
    return pd.MultiIndex.from_arrays(cells).factorize()[0] if len(sheet.frame) else np.zeros(0, int)


def _filled_rows(sheet: Sheet, spec: TableSpec, answered: Bools) -> Iterator[FilledRow]:
    for column in () if matches(DERIVED, list(spec.where)) else sheet.at_hand([DERIVED])[:1]:
        kinds = plain_text(sheet, column)
        rows = sheet.rows(marked := (kinds != "") & answered)
        ids = shown(keys_of(rows, sheet.matching(spec.id))) if sheet.matching(spec.id) else []
        named = sheet.matching([spec.key_names[-1]])[:1]
        visits = list(plain_text(rows, named[0])) if named else []
        for row in itertools.zip_longest(kinds[marked], ids, visits, fillvalue=""):
            yield FilledRow(f"{sheet.name}: {column!r}", column, *row)


def report_filled_rows(rows: Sequence[FilledRow], visits: Sequence[str]) -> None:
    """Those at the visits that are read."""
    read = {visit_key(label) for label in visits}
    if rows := [row for row in rows if not row.visit or visit_key(row.visit) in read]:
        place, column, *_ = rows[0]
        ids = list(dict.fromkeys(row.id for row in rows))
        report(
            Suspect(
                "filled-rows",
                f"{place} marks {counted(len(rows), 'row')} as filled in "
                f"({quoted(dict.fromkeys(row.kind for row in rows))}), and not as real answers",
                f"To leave them out, add {only_where(column, '')}",
                ids if all(ids) else None,
            )
        )


def _with_joint_visit(sheet: Sheet, visit: str | None) -> Sheet:
    """Several columns may name the visit together, as REDCap's event and instance do."""
    parts = as_names(visit)
    if not visit or len(parts) < 2 or sheet.has(visit) or not sheet.has(parts[0]):
        return sheet
    cells = (plain_text(sheet, column) for column in sheet.find(parts, option("visit", ...)))
    return sheet.with_column(visit, functools.reduce(lambda a, b: a + " " + b, cells))


def _with_visit_labels(sheet: Sheet, spec: TableSpec) -> Sheet:
    """The visits under their value labels, if those show an order and no code is asked for."""
    found = sheet.matching(filter(None, [spec.visit]))
    if len(found) != 1 or not (labels := sheet.labels.get(found[0])):
        return sheet
    codes = sheet.frame[found[0]].dropna().unique()
    wanted = set(map(visit_key, spec.named_visits))
    names = [labels.get(code, "") for code in codes]
    by_code = {visit_key(cell_text(code)) for code in codes} - set(map(visit_key, names))
    shows_order = all(names) and natural_order(names) is not None
    if by_code & wanted or not (shows_order or wanted & set(map(visit_key, names))):
        return sheet
    return sheet.with_column(
        found[0], sheet.frame[found[0]].map(lambda code: labels.get(code, code))
    )


def _answered(sheet: Sheet, column: str, name: str, spec: TableSpec) -> Bools:
    return CellReader(sheet, spec, (), {column: name}).text(column) != ""


class _ByItem:
    """A table with a row for each item, cut down to the items that are asked for."""

    def __init__(self, sheet: Sheet, spec: TableSpec) -> None:
        self.spec, self.keys = spec, sheet.find(spec.id, option("id", ...))
        self.item = sheet.find([spec.item_column or ""], option("item_column", ...), self.keys)[0]
        self.value = sheet.find(
            [spec.value_column or ""], option("value_column", ...), [self.item]
        )[0]
        numbers, found = pd.factorize(texts(sheet.frame[self.item]))
        # Q1 is q1, unless a subject answers both at once.
        first = {folded(code): code for code in found[::-1]}
        merged = np.array([first[folded(code)] for code in found], dtype=object)
        occasion = _groups(
            sheet, [*self.keys, *sheet.matching(filter(None, [spec.visit, spec.time]))]
        )
        spellings = pd.Series(numbers).groupby([occasion, merged[numbers]]).nunique()
        found = np.where(
            np.isin(merged, [code for _, code in spellings.index[spellings > 1]]), found, merged
        )
        listed = Index(dict.fromkeys(filter(None, found)))
        # These subjects may all have skipped one of a model's items.
        if not spec.given("items") and any(matches(item, listed) for item in spec.items):
            listed = Index([*listed, *(item for item in spec.items if not matches(item, listed))])
        source = f"{sheet.name}, among the codes in {self.item!r},"
        self.items = select(spec.items, listed, option("items", ...), source)
        check_item_count(len(self.items))
        asked = pd.Index(found[numbers]).isin(self.items)
        ids = np.array(shown(keys_of(sheet, self.keys)))
        self.unasked = [
            (str(key), "", "no row for any item")
            for key in np.setdiff1d(ids[~asked], ids[asked])
            if key
        ]
        self.sheet = sheet.with_column(self.item, found[numbers]).rows(asked)

    def answered(self, sheet: Sheet) -> Bools:
        """Each item may have missing codes of its own."""
        found, values = np.zeros(len(sheet.frame), dtype=bool), sheet.frame[[self.value]]
        for name, rows in values.groupby(texts(sheet.frame[self.item])).indices.items():
            own = replace(sheet, frame=values.iloc[rows])
            found[rows] = _answered(own, self.value, name, self.spec)
        return found

    def gathered(self, sheet: Sheet, answered: Bools, extra: Sequence[str]) -> Sheet:
        """A column for each item. Rows that disagree stay apart, for `without_repeats` to judge."""
        spec, items, value = self.spec, self.items, self.value
        visit = [spec.visit or ""] if spec.applies("visit", sheet.has) else []
        by = [*self.keys, *sheet.find(visit, option("visit", ...))]
        cell = pd.Series(_groups(sheet, [*by, self.item])).where(answered)
        repeats = (cell.duplicated(spec.keep or "first") & answered).to_numpy()
        if spec.keep and repeats.any():
            lost = counted(int(repeats.sum()), "repeated answer")
            warn(
                TableWarning,
                f"{sheet.name}: {lost} left out, keeping the {spec.keep} of each",
                shareable=True,
            )
            answered = answered & ~repeats
        turn = cell.where(answered).groupby(cell.where(answered)).cumcount().fillna(0)
        leading = list(dict.fromkeys([*by, *sheet.matching([*spec.covariates, *extra])]))
        row = pd.MultiIndex.from_arrays([_groups(sheet, leading), turn]).factorize()[0]
        lead = sheet.frame[leading].iloc[np.unique(row, return_index=True)[1]]
        check_rows(sheet.name, len(lead), len(items))
        answers = np.full((len(lead), len(items)), None, dtype=object)
        places = pd.Index(items).get_indexer(texts(sheet.frame[self.item]))
        answers[row[answered], places[answered]] = sheet.frame[value][answered]
        gathered = pd.DataFrame(answers, lead.index, items, dtype=object)
        if isinstance(sheet.frame[value].dtype, pd.CategoricalDtype):
            gathered = gathered.astype(sheet.frame[value].dtype)
        labels = {**sheet.labels, **dict.fromkeys(items, sheet.labels.get(value, {}))}
        return replace(
            sheet, frame=pd.concat([lead, gathered], axis=1), labels=labels, gathered=True
        )


def _items(sheet: Sheet, spec: TableSpec) -> list[str]:
    taken = sheet.matching([*spec.id, *spec.covariates, *spec.placing])
    return sheet.find(spec.items, option("items", ...), taken)


def _answer_counts(sheet: Sheet, items: Sequence[str], spec: TableSpec) -> Ints:
    """A form is no less complete for what it was not asked, or the well would be passed over."""
    answered = np.array([_answered(sheet, item, item, spec) for item in items])
    gated = (key for key, own in spec.dictionary.items() if own.skipped is not None)
    names = [*(spec.skipped or ()), *(skip.item for skip in spec.skips), *gated]
    answered[np.isin(items, sheet.matching(names))] = answered.any(axis=0)
    return np.asarray(answered.sum(axis=0))


def _with_answer_columns(sheet: Sheet, pairs: Mapping[str, str]) -> Sheet:
    """New patients may have the baseline's columns alone."""
    for column in pairs.keys() - set(sheet.columns):
        sheet = sheet.with_column(column, np.nan)
    return sheet


def shaped(
    sheets: Sequence[Sheet], second: Sheet | None, spec: TableSpec, extra: Sequence[str]
) -> tuple[list[Sheet], TableSpec, list[PassedOver], list[FilledRow]]:
    """With a column for each item, and the column of visits."""
    sheets = [_with_joint_visit(sheet, spec.visit) for sheet in sheets]
    pairs = [baseline_columns(sheet, spec) for sheet in sheets]
    sheets = [_with_answer_columns(*both) for both in zip(sheets, pairs, strict=True)]
    tall = {
        k: _ByItem(sheet, spec)
        for k, sheet in enumerate(sheets)
        if spec.applies("item_column", sheet.has)
    }
    sheets = [tall[k].sheet if k in tall else sheet for k, sheet in enumerate(sheets)]
    passed = [row for table in tall.values() for row in table.unasked]
    # A subject keeps their baseline even if none of their rows is in a window.
    whole = list(sheets)
    sheets = [without_baseline_columns(*both) for both in zip(sheets, pairs, strict=True)]
    counts, timed = {k: table.answered(sheets[k]).astype(int) for k, table in tall.items()}, {}
    for k, sheet in enumerate(sheets):
        if spec.applies("time", sheet.has):
            items = tall[k].items if k in tall else _items(sheet, spec)
            if k not in tall:
                keys = sheet.find(spec.id, option("id", ...))
                known = {item: Variable(codes=spec.codes or {}) for item in items}
                named = {item: item for item in items}
                sheet = sheets[k] = without_descriptions(sheet, named, keys, spec, known)
                counts[k] = _answer_counts(sheet, items, spec)
            item = texts(sheet.frame[tall[k].item]) if k in tall else ""
            rows = timed_rows(sheet, second, spec, counts[k])
            timed[k] = rows.assign(item=item, items=len(items))
    if timed:
        # Together, since a subject's first date may be in another file.
        rows, screened, unused = in_windows(
            pd.concat(timed, names=["sheet", "row"]).reset_index(), spec
        )
        spec, passed = replace(spec, screened=screened), passed + unused
        for k in timed:
            own = rows[rows["sheet"] == k]
            sheets[k] = sheets[k].with_column(spec.key_names[-1], own["visit"].to_numpy())
            sheets[k], counts[k] = sheets[k].rows(own["used"].to_numpy()), counts[k][own["used"]]
    sheets = [own if k in timed else _with_visit_labels(own, spec) for k, own in enumerate(sheets)]
    filled = [
        row
        for k, sheet in enumerate(sheets)
        for row in _filled_rows(sheet, spec, np.asarray(counts.get(k, 1)) > 0)
    ]
    for k, own in enumerate(pairs):
        if own:
            sheets[k], spec = with_baseline_rows(whole[k], sheets[k], own, spec)
        elif len(sheets) == 1 and not spec.remembered:
            report_unused_baseline(sheets[k], spec)
    for k, table in tall.items():
        answered = table.answered(sheets[k]) if pairs[k] else counts[k] > 0
        sheets[k] = table.gathered(sheets[k], answered, extra)
    return sheets, spec, passed, filled
