"""The one reader, for fitting and forecasting: from tables whose layout is known, to records."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from refine_py.base.wording import counted, listing, option, quoted
from refine_py.core.cohort import Visit
from refine_py.errors import InputError, TableWarning, warn
from refine_py.tables.files.sheet import Sheet
from refine_py.tables.layouts.extraction import Reading, extract
from refine_py.tables.layouts.layout import Layout, Records
from refine_py.tables.layouts.repeats import lookup_covariates, with_enrolment, without_repeats
from refine_py.tables.layouts.rows import Rows, join_rows, shown
from refine_py.tables.layouts.sources import Tables
from refine_py.tables.layouts.visits import shared_label, visit_key
from refine_py.tables.layouts.wide import Grid


def read_rows(tables: Tables, layout: Layout, wide: Grid, reading: Reading) -> Rows:
    """Every table's rows. Without `wide`, a table has a column for each item."""
    second = tables.covariates
    own = [name for name in layout.covariates if second is None or not second.has(name)]
    parts = []
    for number, (label, sheet) in enumerate(tables.sheets):
        grid = wide or {
            sheet.find([item], option("items", ...))[0]: (item, label) for item in layout.items
        }
        visit = sheet.find([layout.visit], option("visit", ...))[0] if layout.visit else None
        # Of a table for each visit, only the baseline's has the covariates that count.
        present = [name for name in own if sheet.has(name) and (visit or not number)]
        keys = sheet.find(layout.id, option("id", ...))
        parts.append(
            extract(sheet, keys, visit, grid, layout.items, _columns(sheet, present), reading)
        )
    rows = _merge_labels(join_rows(parts))
    if not rows.answered.any():
        raise InputError(f"{tables.sheets[0][1].name} has no row with answers")
    return rows


def _columns(sheet: Sheet, covariates: Sequence[str]) -> dict[str, str]:
    return {name: sheet.find([name], option("covariates", ...))[0] for name in covariates}


def _merge_labels(rows: Rows) -> Rows:
    """Give one label to all the spellings of a visit."""
    codes, labels = pd.factorize(rows.visits)
    keys = [visit_key(label) for label in labels]
    spellings: dict[str, list[str]] = {}
    for key, label in zip(keys, labels, strict=True):
        spellings.setdefault(key, []).append(label)
    shared = np.array([shared_label(spellings[key]) for key in keys], dtype=object)
    if len(spellings) < len(labels):
        _warn_if_both_spellings(rows, shared[codes])
    return replace(rows, visits=shared[codes])


def _warn_if_both_spellings(rows: Rows, shared: Any) -> None:
    """One subject under two spellings suggests two visits, such as D-7 and D7."""
    cells = pd.DataFrame({"id": shown(rows.keys), "shared": shared, "label": rows.visits})
    cells = cells[rows.answered].drop_duplicates()
    twice = cells[cells.duplicated(["id", "shared"], keep=False)]
    if len(twice):
        labels = twice["label"][twice["shared"] == twice["shared"].iloc[0]].unique()
        warn(
            TableWarning,
            f"{quoted(labels)} are read as one visit, yet some subjects have answers under each. "
            "If they are different visits, give them names that differ by more than spacing, "
            "hyphens or zeros",
        )


def as_subjects(
    rows: Rows, visits: Sequence[str], tables: Tables, layout: Layout, reading: Reading
) -> Records:
    """Each subject's row at these visits, of which the first is the baseline."""
    first, second, keep = visits[0], tables.covariates, layout.keep
    single = without_repeats(rows.take(pd.Index(rows.visits).isin(visits)), first, keep)
    baseline = single.take(single.visits == first)
    if layout.id:
        baseline = with_enrolment(baseline, rows, keep)
    found = dict(baseline.covariates)
    if second is not None and (wanted := [it for it in layout.covariates if it not in found]):
        keys = second.find(layout.id, option("id", ...))
        other = extract(second, keys, None, {}, [], _columns(second, wanted), reading)
        found |= lookup_covariates(baseline, other, second.name, keep)
    covariates = {name: found[name] for name in layout.covariates}
    records = Records(
        layout, baseline.keys, baseline.answers, covariates, passed_over=tables.passed_over
    )
    return _with_followups(records, baseline, single.take(single.answered), visits[1:])


def _with_followups(records: Records, baseline: Rows, rows: Rows, labels: Sequence[str]) -> Records:
    visits, strays = [], {}
    items, subjects = np.array(records.layout.items), baseline.index
    for label in labels:
        part = rows.take(rows.visits == label)
        subject = subjects.get_indexer(part.index)
        strays[label] = shown(part.keys[subject < 0])
        asked = ~np.isnan(part.answers).all(axis=0)
        visit = Visit(label, tuple(items[asked].tolist()), subject, part.answers[:, asked])
        visits.append(visit.subset(np.argsort(subject)[(subject < 0).sum() :]))
    if lost := list(dict.fromkeys(key for keys in strays.values() for key in keys)):
        fuller = [it.label for it in visits if len(it.rows) + len(strays[it.label]) > len(subjects)]
        doubt = (
            f". Visit {fuller[0]} has more subjects than the baseline; if it comes first, list the "
            f"visits in order with {option('visits', ...)}"
            if fuller
            else ""
        )
        warn(
            TableWarning,
            f"{counted(len(lost), 'subject')} with follow-up but no baseline row left out; "
            f"ids are compared as text, so check their spelling{doubt}",
            f"id {listing(lost)}",
        )
    return replace(records, visits=tuple(visits), without_baseline=strays)
