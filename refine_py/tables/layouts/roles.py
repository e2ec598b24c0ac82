"""Finding the columns of the ids, visits, items and covariates."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from refine_py.base.names import Index, as_names, matches
from refine_py.base.wording import listing, option, quoted
from refine_py.errors import InputError, TableWarning, warn
from refine_py.tables.arguments import Grid
from refine_py.tables.files.sheet import Sheet
from refine_py.tables.layouts.extraction import check_item_count
from refine_py.tables.layouts.redcap import report_bookkeeping, without_status
from refine_py.tables.layouts.visits import visit_key
from refine_py.tables.layouts.wide import grid_by_mapping, grid_by_pattern
from refine_py.tables.spec import TableSpec


@dataclass(frozen=True)
class Needs:
    """What a fitted model needs of a table."""

    model: TableSpec
    # The covariates that are groups.
    groups: Collection[str]
    # Its follow-ups, if they have names; and whether to read them.
    visits: Sequence[str] = ()
    later: bool = False
    # Further columns of groups to read.
    extra: Sequence[str] = ()
    # If its columns' names are made up: those, in the order in which the table must have them.
    positional: Sequence[str] = ()


@dataclass(frozen=True)
class Roles:
    # The column of each item and covariate, by its name in the study or the model.
    items: dict[str, str]
    covariates: dict[str, str]
    # For a wide table, in the order of the items.
    grid: Grid
    as_text: dict[str, bool]


def extra_columns(spec: TableSpec, needs: Needs | None) -> Sequence[str]:
    """Columns of groups that are read beside the covariates."""
    return needs.extra if needs else [spec.site] if spec.site else []


def with_own_ids(spec: TableSpec, sheet: Sheet) -> TableSpec:
    """A table to forecast from may call its ids "id", or have none."""
    if spec.given("id") or not spec.remembered or any(map(sheet.has, spec.id)):
        return spec
    if sheet.has("id") and "id" not in (*spec.items, *spec.covariates):
        return replace(spec, id=("id",))
    is_tall = any(spec.applies(name, sheet.has) for name in ("time", "item_column"))
    if is_tall or spec.covariates_file is not None:
        return replace(spec, id=spec.id or ("id",))
    if spec.id:
        warn(
            TableWarning,
            f"the table has no column {quoted(spec.id)}, so subjects are numbered by row; "
            f"pass {option('id', ...)} if it has another name",
            shareable=True,
        )
    return replace(spec, id=())


def named_by_position(sheet: Sheet, spec: TableSpec, needs: Needs) -> Sheet:
    names = needs.positional
    if spec.given("items") or spec.pattern or spec.mapping or all(map(sheet.has, names)):
        return sheet
    taken = sheet.matching([*spec.id, *as_names(spec.visit), *spec.placing, *needs.extra])
    free = [column for column in sheet.columns if column not in taken]
    if len(free) != len(names):
        raise InputError(
            f"the model was fitted without column names, so {sheet.name} must have its "
            f"{len(names)} columns, in order, beside the id; it has {len(free)}. Or list its "
            f"columns in order in {option('items', ...)} and {option('covariates', ...)}. A model "
            f"from R gets names if it is converted with {option('names', ...)}"
        )
    if sheet.sep and all(column.lstrip("-").replace(".", "").isdigit() for column in free):
        raise InputError(f"{sheet.name} starts with numbers; give it a header line")
    if moved := [
        name for name, column in zip(names, free, strict=True) if name != column and name in free
    ]:
        raise InputError(f"{sheet.name} is matched by position, but {quoted(moved)} has moved")
    renamed = iter(names)
    columns = [column if column in taken else next(renamed) for column in sheet.columns]
    return replace(sheet, frame=sheet.frame.set_axis(columns, axis=1))


def find_roles(
    sheets: Sequence[Sheet], second: Sheet | None, spec: TableSpec, needs: Needs | None
) -> tuple[TableSpec, Roles]:
    """The first table fixes the names, but a wide study's columns may be in any."""
    first = sheets[0]
    if spec.pattern or spec.mapping:
        more = dict.fromkeys(
            name for sheet in sheets[1:] for name in sheet.columns if not first.has(name)
        )
        first = replace(first, frame=pd.DataFrame(columns=[*first.columns, *more]))
    keys = first.find(spec.id, option("id", ...))
    is_long = spec.applies("visit", first.has) and not (spec.pattern or spec.given("mapping"))
    visit = first.find([spec.visit or ""], option("visit", ...), keys)[0] if is_long else None
    taken = [*keys, *filter(None, [visit])]
    covariates = _covariate_columns(first, second, spec, taken)
    parts = as_names(visit) if visit not in first.header else ()
    taken += covariates + first.matching([*spec.placing, *parts, *as_names(spec.given("site"))])
    grid = _grid(first, spec, needs, taken)
    items = list(dict.fromkeys(item for item, _ in grid.values()))
    if not grid and spec.given("items"):
        items = without_status(first.find(spec.items, option("items", ...), taken), spec.items)
    elif not grid:
        role = f"an item of the model (see {option('items', ...)} for other names)"
        items = first.find(spec.items, role, taken)
    if not items:
        raise InputError(f"{option('items', ...)} leaves no item")
    check_item_count(len(items))
    as_text = dict.fromkeys(_groups(spec, covariates), True)
    roles = Roles(
        {item: item for item in items}, {name: name for name in covariates}, grid, as_text
    )
    if needs is None:
        report_bookkeeping(items, spec.items)
    else:
        roles = _as_the_models(roles, needs)
    role = option("by" if needs else "site", ...)
    for name in extra_columns(spec, needs):
        column = (second if second and second.has(name) else first).find([name], role)[0]
        if needs is None:
            name, spec = column, replace(spec, site=column)
        if name not in roles.covariates:
            roles.covariates[name], roles.as_text[name] = column, True
    scopes = [*items, *grid, *covariates, *spec.placing, *roles.items, *roles.covariates]
    _check_scopes(spec.missing, Index(scopes), needs)
    spec = replace(
        spec, items=tuple(roles.items), covariates=tuple(roles.covariates if needs else covariates)
    )
    return replace(spec, id=tuple(keys), visit=visit), roles


def _as_the_models(found: Roles, needs: Needs) -> Roles:
    items = _paired(list(found.items), needs.model.items, "items")
    covariates = _paired(list(found.covariates), needs.model.covariates, "covariates")
    as_text = {name: name in needs.groups for name in covariates}
    if numbers := [
        k for k, covariate in covariates.items() if covariate in found.as_text and not as_text[k]
    ]:
        remedy = f"leave it out of {option('categorical', ...)}"
        raise InputError(f"the model takes {quoted(numbers)} as numbers; {remedy}")
    names = {column: name for name, column in items.items()}
    grid = {column: (names[item], at) for column, (item, at) in found.grid.items() if item in names}
    return Roles(items, covariates, grid, as_text)


def _grid(sheet: Sheet, spec: TableSpec, needs: Needs | None, taken: Sequence[str]) -> Grid:
    if spec.pattern:
        return grid_by_pattern(sheet, spec, taken)
    if not spec.mapping or spec.given("mapping") or needs is None:
        return grid_by_mapping(sheet, spec.mapping, spec.items) if spec.mapping else {}
    # A model from a wide table also takes a column for each item.
    start = visit_key(needs.model.baseline)
    own = [column for column, (_, visit) in spec.mapping.items() if visit_key(visit) == start]
    plain = len(sheet.matching(spec.items))
    if sum(map(sheet.has, own)) < max(1, plain):
        return {}
    if needs.later and len(own) == len(spec.mapping):
        raise InputError(
            "a model of file format 1 does not know a wide table's later columns; name them with "
            f"{option('pattern', ...)} or {option('mapping', ...)}"
        )
    later = needs.later or visit_key(spec.first_visit) != start
    present = {
        k: place for k, place in spec.mapping.items() if k in own or (later and sheet.has(k))
    }
    return grid_by_mapping(sheet, present, spec.items)


def _paired(found: Sequence[str], needed: Sequence[str], argument: str) -> dict[str, str]:
    """The model's columns among those found: by name, or else in turn."""
    index = Index(found)
    same = {name: found[places[0]] for name in needed if (places := matches(name, index))}
    if len(same) == len(needed):
        return same
    in_turn = dict(zip(needed, found, strict=False))
    if len(found) != len(needed) or not same.items() <= in_turn.items():
        raise InputError(
            f"the model's {argument} are {quoted(needed, 25)}, but {option(argument, ...)} gives "
            f"{quoted(found, 25)}. List the table's in the model's order"
        )
    pairs = (f"{column!r} as {name!r}" for name, column in in_turn.items() if name not in same)
    warn(
        TableWarning,
        f"the model's {argument} are matched by their order: {listing(pairs, 25)}",
        shareable=True,
    )
    return in_turn


def _groups(spec: TableSpec, covariates: Sequence[str]) -> list[str]:
    names = Index(covariates)
    if unknown := [name for name in spec.categorical if not matches(name, names)]:
        raise InputError(
            f"{option('categorical', ...)} names {quoted(unknown)}, which is not in "
            f"{option('covariates', ...)}"
        )
    return [names[place] for name in spec.categorical for place in matches(name, names)]


def _check_scopes(missing: Sequence[str], names: Sequence[str], needs: Needs | None) -> None:
    """A mistyped `q*=77` must not leave the code to be read as an answer."""
    added = (entry for entry in missing if not needs or entry not in needs.model.missing)
    for scope, _, code in (entry.rpartition("=") for entry in added):
        if scope and code.strip().lstrip("-").isdigit() and not matches(scope.strip(), names):
            message = (
                f"the missing code {code.strip()} is given for {scope!r}, but no item or covariate "
                f"has such a name. They are {quoted(dict.fromkeys(names), 25)}"
            )
            if needs is None:
                raise InputError(message)
            warn(TableWarning, message)


def _covariate_columns(
    sheet: Sheet, second: Sheet | None, spec: TableSpec, taken: Sequence[str]
) -> list[str]:
    role = option("covariates", ...)
    if not spec.given("covariates"):
        second_file = f"{option('covariates_file', ...)} for a second file"
        role = f"a covariate of the model (see {role} for other names, and {second_file})"
    if second is None:
        return sheet.find(spec.covariates, role, taken)
    if not (spec.covariates or spec.remembered or spec.since or spec.site):
        remedy = option("covariates", ...)
        raise InputError(f"name the columns of {second.name} to use with {remedy}")
    found = []
    for name in spec.covariates:
        source = second if second.has(name) or not sheet.has(name) else sheet
        found += source.find([name], role, taken)
    return list(dict.fromkeys(found))
