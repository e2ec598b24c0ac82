"""Wide tables: which column holds which item at which visit."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence

from refine_py.base.names import Index, candidates, excluded, folded, is_glob, select
from refine_py.base.wording import option, quoted
from refine_py.errors import InputError, TableWarning, warn
from refine_py.tables.arguments import Grid
from refine_py.tables.files.sheet import Sheet
from refine_py.tables.layouts.visits import is_baseline, natural_order, visit_key
from refine_py.tables.spec import TableSpec
from refine_py.tables.suspects.reporting import Suspect, report

# As in q_1_0 or q_1_pre, and unlike 3_months or 2020_01.
_ITEM_AND_VISIT = re.compile(r"(\d{1,3}[a-z]?|[a-z])[\s_.]+(\D*\d|base|bl|pre|mid|post|f)", re.I)


def grid_by_mapping(sheet: Sheet, mapping: Grid, items: Sequence[str]) -> Grid:
    listed = list(dict.fromkeys(item for item, _ in mapping.values()))
    chosen = select(items, listed, option("items", ...), "the mapping") if items else listed
    return _in_order(sheet, mapping, chosen, option("mapping", ...))


def _in_order(sheet: Sheet, grid: Grid, items: Sequence[str], role: str) -> Grid:
    """The grid's part for these items, in their order, under the sheet's own spelling."""
    places = {item: place for place, item in enumerate(items)}
    chosen = [column for column, (item, _) in grid.items() if item in places]
    chosen.sort(key=lambda column: places[grid[column][0]])
    return {sheet.find([column], role)[0]: grid[column] for column in chosen}


def by_visit(grid: Grid) -> dict[str, dict[str, str]]:
    """Under each visit's first spelling, each item's column."""
    spelling: dict[str, str] = {}
    found: dict[str, dict[str, str]] = {}
    for column, (item, label) in grid.items():
        sources = found.setdefault(spelling.setdefault(visit_key(label), label), {})
        if sources.setdefault(item, column) != column:
            raise InputError(f"{sources[item]!r} and {column!r} are both {item} at {label}")
    return found


def pattern_glob(pattern: str) -> str:
    if pattern.count("{item}") != 1 or pattern.count("{visit}") != 1:
        raise InputError(
            "a pattern holds {item} and {visit} once each, such as '{item}_{visit}', "
            f"not {pattern!r}"
        )
    return pattern.replace("{item}", "*").replace("{visit}", "*")


def grid_by_pattern(sheet: Sheet, spec: TableSpec, taken: Sequence[str]) -> Grid:
    """Split each name by the pattern. Of the ways to, keep the one with the most whole items."""
    unwanted, pattern, visits = set(taken), spec.pattern, spec.visits and spec.named_visits
    columns = [column for column in sheet.columns if column not in unwanted]
    splits, items = _wanted_splits(columns, spec)
    readings = [{column: found[end] for column, found in splits.items()} for end in (0, -1)]
    if not readings[0]:
        raise InputError(
            f"no column of {sheet.name} fits the pattern {pattern!r} with those items and "
            f"visits. Its columns: {quoted(sheet.header, 25)}"
        )
    grid = max(readings, key=lambda reading: (not _gaps(reading), len(_items(reading))))
    if (
        not visits
        and len(_items(grid)) < len(_items(readings[1]))
        and all(_ITEM_AND_VISIT.match(visit) for _, visit in grid.values())
    ):
        shorter = list(dict.fromkeys(visit for _, visit in readings[1].values()))
        column, (item, visit) = next(iter(grid.items()))
        report(
            Suspect(
                "column-names",
                f"{column!r} may be the item {item!r} at the visit {visit!r}, or another",
                f"If the items are {quoted(_items(readings[1]).values(), 3)}, pass "
                f"{option('visits', ','.join(natural_order(shorter) or shorter))}",
            )
        )
    grid = _bare_baseline(sheet.name, columns, grid, visits) | grid
    if (gaps := _gaps(grid)) and not visits:
        raise InputError(
            f"the pattern {pattern!r} finds no column for {quoted(gaps, 5)}. Name the items with "
            f"{option('items', ...)} and the visits with {option('visits', ...)}, or list "
            f"irregular columns with {option('mapping', ...)}"
        )
    spelling = _items(grid)
    chosen = select(
        items or ["*"], list(spelling.values()), option("items", ...), f"{sheet.name}, by pattern,"
    )
    spelled = {column: (spelling[folded(item)], visit) for column, (item, visit) in grid.items()}
    return _in_order(sheet, spelled, chosen, option("pattern", ...))


def pattern_columns(header: Sequence[str], spec: TableSpec) -> set[str]:
    """The columns that `grid_by_pattern` could use."""
    splits = _wanted_splits(header, spec)[0]
    found = {folded(item) for ways in splits.values() for item, _ in ways}
    return {column for column in header if column in splits or folded(column) in found}


def _bare_baseline(source: str, columns: Sequence[str], grid: Grid, visits: Sequence[str]) -> Grid:
    """Columns named for an item alone, as the baseline, unless another visit is that."""
    items, labels = _items(grid), {visit_key(visit): visit for _, visit in grid.values()}
    bare = [column for column in columns if column not in grid and folded(column) in items]
    unfound = [visit for visit in visits if visit_key(visit) not in labels]
    if not bare or (visits and not unfound) or any(map(is_baseline, labels.values())):
        return {}
    warn(
        TableWarning,
        f"{source}: column {quoted(bare, 3)} names no visit, and is the baseline",
        shareable=True,
    )
    return {column: (items[folded(column)], [*unfound, "baseline"][0]) for column in bare}


def _wanted_splits(
    columns: Sequence[str], spec: TableSpec
) -> tuple[dict[str, list[tuple[str, str]]], Sequence[str]]:
    """And the items to choose. `items` names the items, or else their columns, as "w?_q?" does."""
    pattern, visits = spec.pattern or "", spec.visits and spec.named_visits
    if found := _splits(columns, pattern, spec.items, visits):
        return found, spec.items
    named = candidates(spec.items, columns) - excluded(spec.items, columns)
    return _splits([column for column in columns if column in named], pattern, (), visits), ()


def _splits(
    columns: Sequence[str], pattern: str, items: Sequence[str], visits: Sequence[str]
) -> dict[str, list[tuple[str, str]]]:
    """For each column that fits, every wanted (item, visit) that it could mean, shortest first."""
    before, first, between, _, after = re.split(r"\{(item|visit)\}", pattern)
    before, between, after = (
        r"[\s_]+".join(map(re.escape, re.split(r"[\s_]+", text)))
        for text in (before, between, after)
    )
    wanted_visits = {visit_key(visit) for visit in visits}

    def ways(column: str) -> Iterator[tuple[str, str]]:
        inner = re.fullmatch(f"{before}(.+){after}", column, re.IGNORECASE)
        for joint in re.finditer(f"(?=({between}))", inner[1], re.IGNORECASE) if inner else ():
            parts = joint.string[: joint.start()], joint.string[joint.end(1) :]
            item, visit = parts if first == "item" else parts[::-1]
            # With nothing between them, only a number can be told from the rest of a longer name.
            fits = visit_key(visit) in wanted_visits if visits else between or visit.isdigit()
            if fits and item and visit.strip(" _."):
                yield item, visit.strip(" _.")

    possible = {column: sorted(ways(column), key=lambda way: len(way[0])) for column in columns}
    names = Index({item for found in possible.values() for item, _ in found})
    asked = [name for name in items if name[0] != "!"] if items else ["*"]
    wanted = candidates(asked, names)
    named = candidates(itertools.filterfalse(is_glob, asked), names)
    unwanted = candidates((name[1:] for name in items if name[0] == "!"), names) & wanted
    return {
        column: [way for way in kept if way[0] in named][-1:] or kept
        for column, found in possible.items()
        if (kept := [way for way in found if way[0] in wanted])
        and unwanted.isdisjoint(item for item, _ in kept)
    }


def _items(grid: Grid) -> dict[str, str]:
    """Each item's first spelling, by its folded name."""
    spelling: dict[str, str] = {}
    for item, _ in grid.values():
        spelling.setdefault(folded(item), item)
    return spelling


def _gaps(grid: Grid) -> list[str]:
    present = {(folded(item), visit_key(visit)) for item, visit in grid.values()}
    visits = {visit_key(visit): visit for _, visit in grid.values()}
    return [
        f"{item} at {visit}"
        for name, item in _items(grid).items()
        for key, visit in visits.items()
        if (name, key) not in present
    ]
