"""Reading tables into records: each subject's baseline and visits, with nothing yet left out."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from refine_py.base import limits
from refine_py.base.names import matches
from refine_py.base.wording import counted, listing, option, quoted
from refine_py.core.cohort import Visit
from refine_py.errors import InputError, TableWarning, warn
from refine_py.tables.files.cells import Coding
from refine_py.tables.files.formats import open_sheet
from refine_py.tables.files.sheet import Sheet
from refine_py.tables.layouts.coding import with_visit_labels
from refine_py.tables.layouts.layout import Layout, Records, Request
from refine_py.tables.layouts.redcap import without_status
from refine_py.tables.layouts.rows import (
    Reading,
    Rows,
    extract,
    join_rows,
    lookup_covariates,
    shown,
    with_enrolment,
    without_repeats,
)
from refine_py.tables.layouts.shaping import VISIT, PassedOver, shaped
from refine_py.tables.layouts.visits import find_visit, order_visits, shared_label, visit_key
from refine_py.tables.layouts.wide import (
    grid_by_mapping,
    grid_by_pattern,
    pattern_glob,
    read_mapping,
)


def read_records(data: Any, request: Request) -> Records:
    sources = _labelled_sources(data)
    shaping = request.shaping
    if shaping and shaping.time:
        if request.visit is not None:
            raise InputError(f"pass {option('time', ...)} or {option('visit', ...)}, not both")
        request = replace(request, visit=VISIT)
    ways = [request.visit, request.pattern, request.mapping]
    given = sum(way is not None for way in ways)
    by_file = len(sources) > 1 and not given
    if given + by_file != 1 or (len(sources) > 1 and given and request.visit is None):
        raise InputError(
            f"say where the visits are, in one way: {option('visit', ...)} for a column of a long "
            f"table, {option('pattern', ...)} or {option('mapping', ...)} for a wide table, or a "
            f"file for each visit; or {option('time', ...)} for a column of days or dates"
        )
    if not request.items and (request.visit is not None or by_file):
        raise InputError(f"name the questionnaire's items, such as {option('items', 'cesd*')}")
    if not request.id and (
        request.visit is not None or by_file or request.covariates_file is not None
    ):
        raise InputError(f"name the column that identifies subjects with {option('id', ...)}")
    mapping = None if request.mapping is None else read_mapping(request.mapping, request.file)
    expected = [*request.id, *request.covariates, *request.items, *(mapping or ())]
    expected += [request.visit] if request.visit else []
    expected += shaping.columns if shaping else []
    expected += [pattern_glob(request.pattern)] if request.pattern else []
    if by_file:
        # The baseline's file comes first, because it holds the covariates.
        named = dict(sources)
        chosen = order_visits(list(named), request.visits, request.baseline, else_as_given=True)
        sources, request = (
            [(it, named[it]) for it in chosen],
            replace(request, visits=tuple(chosen)),
        )
    sheets = [(label, open_sheet(source, expected, request.file)) for label, source in sources]
    sheets, request, passed_over = _in_long_form(sheets, request)
    asked = [*request.visits, *filter(None, [request.baseline])]
    sheets = [(label, with_visit_labels(sheet, request.visit, asked)) for label, sheet in sheets]
    extra = None
    if request.covariates_file is not None:
        extra = open_sheet(
            request.covariates_file, [*request.id, *request.covariates], request.file
        )

    layout, reading, rows, columns = _read_sheets(sheets, extra, mapping, request, by_file)
    rows = merge_labels(rows)
    labels = list(dict.fromkeys(rows.visits[rows.answered]))
    hint = f"; does {option('visit', ...)} name a date or a count of days?"
    limits.check_limit(len(labels), limits.VISITS, "visits", hint)
    if not labels:
        raise InputError(f"{sheets[0][1].name} has no row with answers")
    if shaping and shaping.windows and not request.visits:
        timely = [label for label in shaping.windows if label in labels]
        start = find_visit(request.baseline or next(iter(shaping.windows)), timely, "the baseline")
        request = replace(request, visits=tuple(timely[timely.index(start) :]))
    if mapping is not None:
        listed = [visit_key(visit) for _, visit in mapping.values()]
        labels.sort(key=lambda label: listed.index(visit_key(label)))
    order = order_visits(labels, request.visits, request.baseline, mapping is not None)
    if len(order) < 2:
        raise InputError(f"there is only one visit, {order[0]!r}; a fit needs a follow-up too")
    everything = rows
    rows = without_repeats(rows.take(pd.Index(rows.visits).isin(order)), request.keep)
    baseline = with_enrolment(rows.take(rows.visits == order[0]), everything, request.keep)
    unasked = np.array(layout.items)[np.isnan(baseline.answers).all(axis=0)]
    if len(unasked):
        raise InputError(
            f"item {quoted(unasked)} is empty at baseline; leave it out of {option('items', ...)}"
        )
    wide_columns = [columns.get((item, visit_key(order[0]))) for item in layout.items]
    layout = replace(layout, baseline=order[0], wide_columns=tuple(filter(None, wide_columns)))
    records = baseline_records(layout, baseline, extra, reading)
    coded = replace(
        layout,
        codes=request.codes or None,
        factor_codes=reading.coding.learned or None,
        shaping=shaping,
    )
    return _with_followups(
        replace(records, layout=coded, passed_over=passed_over), baseline, rows, order[1:]
    )


def _in_long_form(
    sheets: list[tuple[str, Sheet]], request: Request
) -> tuple[list[tuple[str, Sheet]], Request, tuple[PassedOver, ...]]:
    """Each sheet with its chosen rows, a column for each item, and the column of visits."""
    passed_over: list[PassedOver] = []
    for number, (label, sheet) in enumerate(sheets) if request.shaping else ():
        assert request.shaping is not None
        sheet, passed = shaped(
            sheet, request.shaping, id=request.id, visit=request.visit, items=request.items,
            covariates=request.covariates, keep=request.keep, decimal=request.file.decimal,
            strict=True,
        )  # fmt: skip
        sheets[number] = label, sheet
        passed_over += passed
    (label, first), *later = sheets
    if request.visit and later and not first.has(request.visit):
        # The baseline has a file of its own, beside a long one of follow-ups.
        label = request.baseline or (request.visits or ["baseline"])[0]
        column = later[0][1].find([request.visit], option("visit", ...))[0]
        sheets = [(label, replace(first, frame=first.frame.assign(**{column: label}))), *later]
        request = replace(request, baseline=label)
    return sheets, request, tuple(passed_over)


def _labelled_sources(data: Any) -> list[tuple[str, Any]]:
    if isinstance(data, Mapping):
        sources = [(str(label), source) for label, source in data.items()]
    elif isinstance(data, list | tuple):
        stems = [Path(it).stem if isinstance(it, str | os.PathLike) else "" for it in data]
        named = all(stems) and len(set(map(visit_key, stems))) == len(stems)
        sources = [(stems[place] if named else str(place), it) for place, it in enumerate(data)]
    else:
        sources = [("", data)]
    if not sources:
        raise InputError("no table was given")
    return sources


def _read_sheets(
    sheets: Sequence[tuple[str, Sheet]],
    extra: Sheet | None,
    mapping: Any,
    request: Request,
    by_file: bool,
) -> tuple[Layout, Reading, Rows, dict[tuple[str, str], str]]:
    """The first sheet fixes the names. The last result is each (item, visit)'s wide column."""
    first = sheets[0][1]
    keys = first.find(request.id, option("id", ...))
    visit = first.find([request.visit], option("visit", ...), keys)[0] if request.visit else None
    taken = [*keys, *filter(None, [visit])]
    covariates = _covariate_names(first, extra, request, taken)
    unknown = [name for name in request.categorical if not matches(name, covariates)]
    if unknown:
        raise InputError(
            f"{option('categorical', ...)} names {quoted(unknown)}, which is not in "
            f"{option('covariates', ...)}"
        )
    as_text = {
        covariates[k]: True for name in request.categorical for k in matches(name, covariates)
    }
    reading = Reading(request.missing, request.file.decimal, as_text, Coding(request.codes))
    own = [name for name in covariates if extra is None or not extra.has(name)]
    taken += covariates
    if request.shaping:
        taken += [
            first.columns[k] for it in request.shaping.columns for k in matches(it, first.columns)
        ]

    wide = {}
    if mapping is not None:
        wide = grid_by_mapping(first, mapping, request.items)
    elif request.pattern is not None:
        named_visits = request.visits and (*request.visits, *filter(None, [request.baseline]))
        wide = grid_by_pattern(first, request.pattern, request.items, named_visits, taken)
    items = list(dict.fromkeys(item for item, _ in wide.values()))
    items = items or without_status(
        first.find(request.items, option("items", ...), taken), request.items
    )
    if not items:
        raise InputError(f"{option('items', ...)} leaves no item")
    _check_scopes(request.missing, [*items, *wide, *covariates])
    parts = []
    for number, (label, sheet) in enumerate(sheets):
        grid = wide or {
            sheet.find([item], option("items", ...))[0]: (item, label) for item in items
        }
        present = [] if number and by_file else [name for name in own if sheet.has(name)]
        parts.append(
            extract(
                sheet,
                sheet.find(keys, option("id", ...)),
                sheet.find([visit], option("visit", ...))[0] if visit else None,
                grid,
                items,
                {name: sheet.find([name], option("covariates", ...))[0] for name in present},
                reading,
            )
        )
    layout = Layout(
        tuple(items),
        tuple(covariates),
        tuple(keys),
        visit,
        missing=request.missing,
        keep=request.keep,
    )
    columns = {(item, visit_key(label)): column for column, (item, label) in wide.items()}
    return layout, reading, join_rows(parts), columns


def _check_scopes(missing: Sequence[str], names: Sequence[str]) -> None:
    """A mistyped `q*=77` must not leave the code to be read as an answer."""
    for scope, _, code in (entry.rpartition("=") for entry in missing):
        if scope and code.strip().lstrip("-").isdigit() and not matches(scope.strip(), names):
            raise InputError(
                f"the missing code {code.strip()} is given for {scope!r}, but no item or covariate "
                f"has such a name. They are {quoted(names, 25)}"
            )


def _covariate_names(
    sheet: Sheet, extra: Sheet | None, request: Request, taken: Sequence[str]
) -> list[str]:
    if extra is None:
        return sheet.find(request.covariates, option("covariates", ...), taken)
    if not request.covariates:
        raise InputError(
            f"name the columns of {extra.name} to use with {option('covariates', ...)}"
        )
    names = [
        name
        for wanted in request.covariates
        for name in (extra if extra.has(wanted) or not sheet.has(wanted) else sheet).find(
            [wanted], option("covariates", ...), taken
        )
    ]
    return list(dict.fromkeys(names))


def merge_labels(rows: Rows) -> Rows:
    """Give one label to all the spellings of a visit."""
    codes, labels = pd.factorize(rows.visits)
    keys = [visit_key(label) for label in labels]
    spellings: dict[str, list[str]] = {}
    for key, label in zip(keys, labels, strict=True):
        spellings.setdefault(key, []).append(label)
    shared = np.array([shared_label(spellings[key]) for key in keys], dtype=object)
    return replace(rows, visits=shared[codes])


def baseline_records(
    layout: Layout, baseline: Rows, extra: Sheet | None, reading: Reading
) -> Records:
    """Baseline rows, with the covariates that they lack taken from a second table."""
    covariates = dict(baseline.covariates)
    wanted = [name for name in layout.covariates if name not in covariates]
    if extra is not None and wanted:
        columns = {name: extra.find([name], option("covariates", ...))[0] for name in wanted}
        other = extract(
            extra, extra.find(layout.id, option("id", ...)), None, {}, [], columns, reading
        )
        covariates |= lookup_covariates(baseline, other, extra.name, layout.keep)
    ordered = {name: covariates[name] for name in layout.covariates}
    return Records(layout, baseline.keys, baseline.answers, ordered)


def _with_followups(records: Records, baseline: Rows, rows: Rows, labels: Sequence[str]) -> Records:
    visits, strays = [], {}
    items, subjects = np.array(records.layout.items), baseline.index
    for label in labels:
        part = rows.take((rows.visits == label) & rows.answered)
        subject = subjects.get_indexer(part.index)
        strays[label] = shown(part.keys[subject < 0])
        asked = ~np.isnan(part.answers).all(axis=0)
        if not asked.all():
            warn(
                TableWarning,
                f"visit {label}: nobody has item {quoted(items[~asked])}, so it is not forecast",
            )
        visit = Visit(label, tuple(items[asked].tolist()), subject, part.answers[:, asked])
        visits.append(visit.subset(np.argsort(subject)[(subject < 0).sum() :]))
    if lost := list(dict.fromkeys(key for keys in strays.values() for key in keys)):
        warn(
            TableWarning,
            f"{counted(len(lost), 'subject')} with follow-up but no baseline row left out; "
            "ids are compared as text, so check their spelling",
            f"id {listing(lost)}",
        )
    return replace(records, visits=tuple(visits), without_baseline=strays)
