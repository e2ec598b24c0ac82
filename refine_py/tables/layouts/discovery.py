"""Finding a training table's layout: its columns' roles, and the order of its visits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from refine_py.base import limits
from refine_py.base.names import Index, matches
from refine_py.base.wording import option, quoted
from refine_py.errors import InputError, TableWarning, warn
from refine_py.tables.files.codes import Coding
from refine_py.tables.files.sheet import Sheet
from refine_py.tables.layouts.extraction import Reading
from refine_py.tables.layouts.layout import Layout, Records
from refine_py.tables.layouts.records import as_subjects, read_rows
from refine_py.tables.layouts.redcap import warn_of_bookkeeping, without_status
from refine_py.tables.layouts.request import Request
from refine_py.tables.layouts.rows import Rows
from refine_py.tables.layouts.shaping import VISIT
from refine_py.tables.layouts.sources import (
    Tables,
    labelled_sources,
    open_tables,
    with_own_baseline,
)
from refine_py.tables.layouts.visits import (
    find_visit,
    order_visits,
    visit_key,
    warn_if_listed_otherwise,
)
from refine_py.tables.layouts.wide import Grid, grid_by_mapping, grid_by_pattern


def read_records(data: Any, request: Request) -> Records:
    sources = labelled_sources(data)
    if request.shaping and request.shaping.time:
        if request.visit is not None:
            raise InputError(f"pass {option('time', ...)} or {option('visit', ...)}, not both")
        request = replace(request, visit=VISIT)
    _check_complete(request, len(sources))
    if len(sources) > 1 and request.visit is None:
        # The baseline's file comes first, because it holds the covariates.
        named = dict(sources)
        chosen = order_visits(list(named), request.visits, request.baseline, else_as_given=True)
        sources, request = (
            [(it, named[it]) for it in chosen],
            replace(request, visits=tuple(chosen)),
        )
    tables, request = with_own_baseline(open_tables(sources, request), request)
    layout, wide = _find_roles(tables, request)
    coding = Coding(request.codes)
    as_text = dict.fromkeys(_groups(request, layout.covariates), True)
    reading = Reading(request.missing, request.file.decimal, as_text, coding)
    rows = read_rows(tables, layout, wide, reading)
    visits = _visits_in_order(rows, request)
    unasked = np.isnan(rows.answers[rows.visits == visits[0]]).all(axis=0)
    if unasked.any():
        raise InputError(
            f"item {quoted(np.array(layout.items)[unasked])} is empty at baseline; leave it out of "
            f"{option('items', ...)}"
        )
    records = as_subjects(rows, visits, tables, layout, reading)
    for visit in records.visits:
        if absent := sorted(set(layout.items) - set(visit.items), key=layout.items.index):
            warn(
                TableWarning,
                f"visit {visit.label}: nobody has item {quoted(absent)}, so it is not forecast",
            )
    start = visit_key(visits[0])
    columns = {name: name for name in (*layout.items, *layout.covariates)}
    columns |= {item: column for column, (item, it) in wide.items() if visit_key(it) == start}
    titles = {
        **(tables.covariates.titles if tables.covariates else {}),
        **tables.sheets[0][1].titles,
    }
    layout = replace(
        layout,
        baseline=visits[0],
        wide_columns=tuple(column for column, (_, it) in wide.items() if visit_key(it) == start),
        later_columns={column: it for column, it in wide.items() if visit_key(it[1]) != start}
        or None,
        titles={name: titles[column] for name, column in columns.items() if column in titles}
        or None,
        factor_codes=coding.learned or None,
        value_labels={name: codes for name, codes in coding.labels.items() if codes} or None,
    )
    return replace(records, layout=layout)


def _check_complete(request: Request, tables: int) -> None:
    ways = sum(way is not None for way in (request.visit, request.pattern, request.mapping))
    by_file = tables > 1 and not ways
    if ways + by_file != 1 or (tables > 1 and ways and request.visit is None):
        raise InputError(
            f"say where the visits are, in one way: {option('visit', ...)} for a column of a long "
            f"table, {option('pattern', ...)} or {option('mapping', ...)} for a wide table, or a "
            f"file for each visit; or {option('time', ...)} for a column of days or dates"
        )
    is_long = request.visit is not None or by_file
    if not request.items and is_long:
        raise InputError(f"name the questionnaire's items, such as {option('items', 'cesd*')}")
    if not request.id and (is_long or request.covariates_file is not None):
        raise InputError(f"name the column that identifies subjects with {option('id', ...)}")


def _find_roles(tables: Tables, request: Request) -> tuple[Layout, Grid]:
    """The first table fixes the names. The grid is a wide table's, in the order of the items."""
    first = tables.sheets[0][1]
    keys = first.find(request.id, option("id", ...))
    visit = first.find([request.visit], option("visit", ...), keys)[0] if request.visit else None
    taken = [*keys, *filter(None, [visit])]
    covariates = _covariate_names(first, tables.covariates, request, taken)
    taken += covariates + first.matching(request.shaping.columns if request.shaping else ())
    wide = {}
    if request.mapping is not None:
        wide = grid_by_mapping(first, request.mapping, request.items)
    elif request.pattern is not None:
        visits = request.visits and request.named_visits
        wide = grid_by_pattern(first, request.pattern, request.items, visits, taken)
    items = list(dict.fromkeys(item for item, _ in wide.values())) or without_status(
        first.find(request.items, option("items", ...), taken), request.items
    )
    if not items:
        raise InputError(f"{option('items', ...)} leaves no item")
    warn_of_bookkeeping(items, request.items)
    _check_scopes(request.missing, Index([*items, *wide, *covariates]))
    layout = Layout(
        tuple(items),
        tuple(covariates),
        tuple(keys),
        visit,
        missing=request.missing,
        keep=request.keep,
        codes=request.codes or None,
        shaping=request.shaping,
    )
    return layout, wide


def _groups(request: Request, covariates: Sequence[str]) -> list[str]:
    names = Index(covariates)
    if unknown := [name for name in request.categorical if not matches(name, names)]:
        raise InputError(
            f"{option('categorical', ...)} names {quoted(unknown)}, which is not in "
            f"{option('covariates', ...)}"
        )
    return [names[place] for name in request.categorical for place in matches(name, names)]


def _visits_in_order(rows: Rows, request: Request) -> list[str]:
    labels = list(dict.fromkeys(rows.visits[rows.answered]))
    hint = f"; does {option('visit', ...)} name a date or a count of days?"
    limits.check_limit(len(labels), limits.VISITS, "visits", hint)
    visits, windows = request.visits, request.shaping.windows if request.shaping else {}
    if windows and not visits:
        timely = [label for label in windows if label in labels]
        start = find_visit(request.baseline or next(iter(windows)), timely, "the baseline")
        visits = tuple(timely[timely.index(start) :])
    if request.mapping is not None:
        listed = [visit_key(visit) for _, visit in request.mapping.values()]
        labels.sort(key=lambda label: listed.index(visit_key(label)))
    order = order_visits(labels, visits, request.baseline, request.mapping is not None)
    if not visits:
        answered = rows.take(rows.answered)
        warn_if_listed_otherwise(order, answered.index.factorize()[0], answered.visits)
    if len(order) < 2:
        raise InputError(f"there is only one visit, {order[0]!r}; a fit needs a follow-up too")
    return order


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
