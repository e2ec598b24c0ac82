"""Reading the baselines of subjects to forecast, in the way that a model remembers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from refine_py.base.checks import check_choice
from refine_py.base.names import Names, as_names
from refine_py.base.wording import listing, option, quoted
from refine_py.core.cohort import Columns
from refine_py.errors import InputError, TableWarning, warn
from refine_py.tables.files.codes import Coding
from refine_py.tables.files.sheet import FileOptions, Sheet
from refine_py.tables.layouts.extraction import Reading
from refine_py.tables.layouts.layout import Layout, Records
from refine_py.tables.layouts.records import as_subjects, read_rows
from refine_py.tables.layouts.request import Request
from refine_py.tables.layouts.rows import Rows, shown
from refine_py.tables.layouts.sources import labelled_sources, open_tables, with_own_baseline
from refine_py.tables.layouts.visits import find_visit, natural_order, order_visits, visit_key
from refine_py.tables.layouts.wide import Grid
from refine_py.tables.recipe import Recipe
from refine_py.tables.study import KEEP

_REMEMBERED = ("id", "visit", "items", "covariates", "baseline", "missing", "keep", "shaping")


def recipe_for(columns: Columns) -> Recipe:
    """The recipe of a model that was fitted on a matrix: every column is a number."""
    covariates = tuple(columns.names[index] for index in columns.z_idx)
    return Recipe(Layout(columns.items, covariates), levels={})


def read_new_subjects(
    recipe: Recipe,
    data: Any,
    positional: Sequence[str] | None,
    later: bool = False,
    *,
    known_visits: Sequence[str] = (),
    extra: Sequence[str] = (),
    id: Names = None,
    visit: str | None = None,
    baseline: object = None,
    covariates_file: Any = None,
    missing: Any = None,
    keep: str | None = None,
    **file: Any,
) -> Records:
    """Baseline rows from a table in the training layout, or from one that holds baselines alone.

    The keywords are `read_study`'s, and override the layout. `positional` holds the made-up names
    of a model that was fitted without any, in the order in which the table must have its columns.
    `later` asks for the follow-up visits too, of which only `known_visits` are read if any are
    given. `extra` asks for further columns of groups.
    """
    if keep is not None:
        check_choice(option("keep"), keep, KEEP)
    options = FileOptions(**{name: value for name, value in file.items() if value is not None})
    given: dict[str, Any] = {
        "id": as_names(id),
        "visit": visit,
        "baseline": None if baseline is None else str(baseline),
        "missing": recipe.layout.missing + as_names(missing),
        "keep": keep,
    }
    layout = replace(recipe.layout, **{name: value for name, value in given.items() if value})
    extra = [name for name in extra if name not in layout.covariates]
    layout = replace(layout, covariates=(*layout.covariates, *extra))
    wide = {
        it: (item, layout.baseline)
        for it, item in zip(layout.wide_columns, layout.items, strict=False)
    }
    followups = dict(layout.later_columns or {}) if later else {}
    remembered = {name: getattr(layout, name) for name in _REMEMBERED}
    request = Request(
        **remembered,
        covariates_file=covariates_file,
        mapping=wide | followups,
        file=options,
        strict=False,
    )
    # Of a table for each visit, the baseline's is the one so labelled, or else the first.
    start = visit_key(layout.baseline)
    sources = sorted(labelled_sources(data), key=lambda it: visit_key(it[0]) != start)
    tables = open_tables(sources, request, whole=positional is not None)
    tables = with_own_baseline(tables, request)[0]
    (_, sheet), *other_sheets = tables.sheets
    second = tables.covariates

    keys = _key_columns(sheet, layout, needed=bool(given["id"]) or second is not None)
    visit = None
    if layout.visit and (given["visit"] or sheet.has(layout.visit)):
        visit = sheet.find([layout.visit], option("visit", ...))[0]
    if positional is not None and not all(map(sheet.has, positional)):
        taken = [*keys, *filter(None, [visit]), *sheet.matching(extra)]
        sheet = _named_by_position(sheet, positional, taken)
    grid = _item_columns(sheet, layout, wide)
    grid |= {
        found: it for column, it in followups.items() for found in sheet.matching([column])[:1]
    }
    if later and layout.wide_columns and not layout.later_columns and visit is None:
        raise InputError(
            "a model of file format 1 does not know a wide table's later columns; pass a study "
            f"from read_study, or a long table with {option('visit', ...)}"
        )
    second_file = option("covariates_file", ...)
    role = f"a covariate of the model (pass {second_file} if it is in a second file)"
    for name in layout.covariates:
        if second is None or not second.has(name):
            sheet.find([name], option("by", ...) if name in extra else role)

    tables = replace(tables, sheets=[(layout.baseline, sheet), *other_sheets])
    found = replace(layout, id=tuple(keys), visit=visit)
    learned, labels = dict(layout.factor_codes or {}), dict(layout.value_labels or {})
    coding = Coding(layout.codes or {}, learned, labels, closes_gaps=bool(learned))
    as_text = {name: name in recipe.levels or name in extra for name in layout.covariates}
    reading = Reading(layout.missing, options.decimal, as_text, coding)
    rows = read_rows(tables, found, {} if other_sheets else grid, reading)
    visits = list(dict.fromkeys(rows.visits))
    if given["baseline"] or recipe.layout.visit or visit is None:
        first = find_visit(layout.baseline, visits, option("baseline", ...))
    else:
        first = order_visits(visits, (), None, else_as_given=False)[0]
    answered = [it for it in dict.fromkeys(rows.visits[rows.answered]) if later and it != first]
    wanted, unknown = _followups(first, answered, known_visits)
    warn_of_unknown_visits(unknown, known_visits)
    records = as_subjects(rows, [first, *wanted], tables, found, reading)
    if keys and not later:
        _warn_without_baseline(rows, first)
    return replace(records, layout=replace(found, visit=layout.visit))


def _followups(
    first: str, labels: Sequence[str], known: Sequence[str]
) -> tuple[list[str], list[str]]:
    """The visits to read, and the others that come after the baseline."""
    in_time = natural_order([first, *labels]) or [first, *labels]
    after, keys = in_time[in_time.index(first) + 1 :], set(map(visit_key, known))
    wanted = [it for it in labels if visit_key(it) in keys] if known else after
    return wanted, [it for it in after if it not in wanted]


def warn_of_unknown_visits(unknown: Sequence[str], known: Sequence[str]) -> None:
    if unknown:
        warn(
            TableWarning,
            f"visit {quoted(unknown)} is not among the model's ({quoted(known, 20)}), and is not "
            "used",
        )


def _item_columns(sheet: Sheet, layout: Layout, wide: Grid) -> Grid:
    """A model from a wide table also takes columns that are named for the items alone."""
    if sum(map(sheet.has, wide)) < max(1, sum(map(sheet.has, layout.items))):
        wide = {item: (item, layout.baseline) for item in layout.items}
    return {sheet.find([column], "an item of the model")[0]: it for column, it in wide.items()}


def _key_columns(sheet: Sheet, layout: Layout, needed: bool) -> list[str]:
    if needed or any(map(sheet.has, layout.id)):
        return sheet.find(layout.id or ["id"], option("id", ...))
    if sheet.has("id") and "id" not in (*layout.items, *layout.covariates):
        return sheet.find(["id"], option("id", ...))
    return []


def _named_by_position(sheet: Sheet, names: Sequence[str], taken: Sequence[str]) -> Sheet:
    free = [column for column in sheet.columns if column not in taken]
    if len(free) != len(names):
        raise InputError(
            f"the model was fitted without column names, so {sheet.name} must have its "
            f"{len(names)} columns, in order, beside the id; it has {len(free)}. "
            f"A model from R gets names if it is converted with {option('names', ...)}"
        )
    if sheet.sep and all(column.lstrip("-").replace(".", "").isdigit() for column in free):
        raise InputError(f"{sheet.name} starts with numbers; give it a header line")
    misplaced = [
        name for name, column in zip(names, free, strict=True) if name != column and name in free
    ]
    if misplaced:
        raise InputError(f"{sheet.name} is matched by position, but {quoted(misplaced)} has moved")
    renamed = iter(names)
    columns = [column if column in taken else next(renamed) for column in sheet.columns]
    return replace(sheet, frame=sheet.frame.set_axis(columns, axis=1))


def _warn_without_baseline(rows: Rows, first: str) -> None:
    subjects = rows.index
    strays = rows.keys[~subjects.isin(subjects[rows.visits == first]) & rows.answered]
    if len(strays):
        ids = listing(dict.fromkeys(shown(strays)))
        warn(TableWarning, f"id {ids} has no row at the baseline visit, {first!r}, so no forecast")
