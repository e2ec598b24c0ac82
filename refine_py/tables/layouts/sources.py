"""Opening a study's tables, with only the columns that may be used."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from refine_py.base.names import Index, candidates, excluded, is_glob, matches
from refine_py.base.wording import option
from refine_py.errors import InputError
from refine_py.tables.files.formats import open_sheet
from refine_py.tables.files.sheet import Sheet, Wanted
from refine_py.tables.layouts.coding import with_visit_labels
from refine_py.tables.layouts.extraction import check_item_count
from refine_py.tables.layouts.redcap import status_columns
from refine_py.tables.layouts.request import Request
from refine_py.tables.layouts.shaping import PassedOver, shaped
from refine_py.tables.layouts.visits import visit_key
from refine_py.tables.layouts.wide import pattern_columns, pattern_glob


@dataclass(frozen=True)
class Tables:
    # Each with its label, which is its visit if there is a table for each.
    sheets: list[tuple[str, Sheet]]
    covariates: Sheet | None
    passed_over: tuple[PassedOver, ...]


def labelled_sources(data: Any) -> list[tuple[str, Any]]:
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


def open_tables(
    sources: Sequence[tuple[str, Any]], request: Request, whole: bool = False
) -> Tables:
    """`whole` reads every column, for a model that knows its own by position alone."""
    names = [*request.id, *request.covariates, *request.items, *_placing(request)]
    names += [pattern_glob(request.pattern)] if request.pattern else []
    wanted = Wanted(names) if whole else Wanted(names, functools.partial(_used_columns, request))
    sheets, passed_over = [], []
    for label, source in sources:
        sheet, passed = shaped(open_sheet(source, wanted, request.file), request)
        sheets.append((label, with_visit_labels(sheet, request.visit, request.named_visits)))
        passed_over += passed
    second = None
    if request.covariates_file is not None:
        names = [*(request.id or ["id"]), *request.covariates]
        wanted = Wanted(names, functools.partial(_asked, names))
        second = open_sheet(request.covariates_file, wanted, request.file)
    return Tables(sheets, second, tuple(passed_over))


def _placing(request: Request) -> list[str]:
    """The columns that say which visit or item a cell belongs to, or whether it is used."""
    shaping = request.shaping.columns if request.shaping else []
    return [*(request.mapping or ()), *filter(None, [request.visit]), *shaping]


def _asked(wanted: Sequence[str], header: Index) -> set[str]:
    """All that `select` could need, whichever table's spelling it is given."""
    plain = (name.removeprefix("!") for name in wanted if not is_glob(name))
    globs = [name for name in wanted if is_glob(name)]
    found = candidates((it for it in globs if it[0] != "!"), header) - excluded(globs, header)
    return found | candidates(plain, header)


def _used_columns(request: Request, header: Index) -> set[str]:
    used = candidates([*request.id, "id", *_placing(request)], header)
    used |= _asked(request.covariates, header)
    item_column = request.shaping and request.shaping.item_column
    if request.pattern:
        visits = request.visits and request.named_visits
        used |= pattern_columns(header, request.pattern, request.items, visits)
    elif not (request.mapping and request.strict) and not (
        item_column and matches(item_column, header)
    ):
        items = _asked(request.items, header)
        # Before the rows are read, since such a table may be huge.
        check_item_count(len(items - used - excluded(request.items, header)))
        used |= items
    return used | status_columns(header, used)


def with_own_baseline(tables: Tables, request: Request) -> tuple[Tables, Request]:
    """Give the column of visits to a baseline's file that stands before long ones."""
    (_, first), *later = tables.sheets
    if not request.visit or not later or first.has(request.visit):
        return tables, request
    label = request.baseline or (request.visits or ["baseline"])[0]
    column = later[0][1].find([request.visit], option("visit", ...))[0]
    first = replace(first, frame=first.frame.assign(**{column: label}))
    return replace(tables, sheets=[(label, first), *later]), replace(request, baseline=label)
