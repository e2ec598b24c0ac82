"""Wide tables: which column holds which item at which visit."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from refine_py.base.names import folded, is_glob, matches, select
from refine_py.base.wording import option, quoted
from refine_py.errors import InputError, TableWarning, warn
from refine_py.tables.files.cells import texts
from refine_py.tables.files.formats import open_sheet
from refine_py.tables.files.sheet import FileOptions, Sheet
from refine_py.tables.layouts.visits import is_baseline, visit_key

# Each column's item and visit.
Grid = dict[str, tuple[str, str]]
MAPPING_COLUMNS = ("column", "item", "visit")


def read_mapping(mapping: Any, options: FileOptions) -> Grid:
    """From `{column: (item, visit)}`, or a table with those three columns."""
    if isinstance(mapping, Mapping):
        if not all(isinstance(it, tuple | list) and len(it) == 2 for it in mapping.values()):
            raise InputError("a mapping gives each column a pair: {column: (item, visit)}")
        rows = [(str(column), str(item), str(visit)) for column, (item, visit) in mapping.items()]
    else:
        sheet = open_sheet(mapping, MAPPING_COLUMNS, FileOptions(encoding=options.encoding))
        columns = [texts(sheet.frame[name]) for name in sheet.find(MAPPING_COLUMNS, "a mapping")]
        rows = [row for row in zip(*columns, strict=True) if any(row)]
    grid: Grid = {}
    for column, item, visit in rows:
        if not (column and item and visit) or column in grid:
            raise InputError(
                f"the mapping's row {quoted((column, item, visit))} is incomplete, "
                "or repeats a column"
            )
        grid[column] = item, visit
    if not grid:
        raise InputError("the mapping is empty")
    return grid


def grid_by_mapping(sheet: Sheet, mapping: Grid, items: Sequence[str]) -> Grid:
    listed = list(dict.fromkeys(item for item, _ in mapping.values()))
    chosen = select(items, listed, option("items", ...), "the mapping") if items else listed
    return {
        sheet.find([column], option("mapping", ...))[0]: cell
        for item in chosen
        for column, cell in mapping.items()
        if cell[0] == item
    }


def pattern_glob(pattern: str) -> str:
    if pattern.count("{item}") != 1 or pattern.count("{visit}") != 1:
        raise InputError(
            "a pattern holds {item} and {visit} once each, such as '{item}_{visit}', "
            f"not {pattern!r}"
        )
    return pattern.replace("{item}", "*").replace("{visit}", "*")


def grid_by_pattern(
    sheet: Sheet, pattern: str, items: Sequence[str], visits: Sequence[str], taken: Sequence[str]
) -> Grid:
    """Split each name by the pattern. Of the ways to, keep the one with the most whole items."""
    columns = [column for column in sheet.columns if column not in taken]
    splits = {column: _splits(column, pattern, items or ["*"], visits) for column in columns}
    readings = [
        {column: found[end] for column, found in splits.items() if found} for end in (0, -1)
    ]
    if not readings[0]:
        raise InputError(
            f"no column of {sheet.name} fits the pattern {pattern!r} with those items and "
            f"visits. Its columns: {quoted(sheet.columns, 25)}"
        )
    grid = max(readings, key=lambda reading: (not _gaps(reading), len(_items(reading))))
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
    return {
        sheet.find([column], option("pattern", ...))[0]: (item, visit)
        for item in chosen
        for column, (found, visit) in grid.items()
        if spelling[folded(found)] == item
    }


def _bare_baseline(source: str, columns: Sequence[str], grid: Grid, visits: Sequence[str]) -> Grid:
    """Columns named for an item alone, as the baseline, unless another visit is that."""
    items, labels = _items(grid), {visit_key(visit): visit for _, visit in grid.values()}
    bare = [column for column in columns if column not in grid and folded(column) in items]
    unfound = [visit for visit in visits if visit_key(visit) not in labels]
    if not bare or (visits and not unfound) or any(map(is_baseline, labels.values())):
        return {}
    warn(TableWarning, f"{source}: column {quoted(bare, 3)} names no visit, and is the baseline")
    return {column: (items[folded(column)], [*unfound, "baseline"][0]) for column in bare}


def _splits(
    column: str, pattern: str, items: Sequence[str], visits: Sequence[str]
) -> list[tuple[str, str]]:
    """Every (item, visit) that the pattern could mean by this column, shortest item first."""
    before, first, between, _, after = re.split(r"\{(item|visit)\}", pattern)
    before, between, after = (
        r"[\s_]+".join(map(re.escape, re.split(r"[\s_]+", text)))
        for text in (before, between, after)
    )
    inner = re.fullmatch(f"{before}(.+){after}", column, re.IGNORECASE)
    wanted_visits = {visit_key(visit) for visit in visits}
    found = []
    for joint in re.finditer(f"(?=({between}))", inner[1], re.IGNORECASE) if inner else ():
        parts = joint.string[: joint.start()], joint.string[joint.end(1) :]
        item, visit = parts if first == "item" else parts[::-1]
        # With nothing between them, only a number can be told from the rest of a longer name.
        fits = visit_key(visit) in wanted_visits if visits else between or visit.isdigit()
        visit = visit.strip(" _.")
        if fits and item and visit and any(matches(w, [item]) for w in items if w[0] != "!"):
            found.append((item, visit))
    if any(w[0] == "!" and matches(w[1:], [item]) for w in items for item, _ in found):
        return []
    named = [
        split for split in found if any(not is_glob(w) and matches(w, split[:1]) for w in items)
    ]
    return sorted(named, key=lambda split: len(split[0]))[-1:] or sorted(
        found, key=lambda split: len(split[0])
    )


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
