"""Opening a study's tables, with only the columns that may be used."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from refine_py.base.names import Index, as_names, candidates, excluded, is_glob, matches
from refine_py.errors import InputError
from refine_py.tables.files.formats import open_sheet
from refine_py.tables.files.sheet import Sheet, Wanted
from refine_py.tables.layouts.baseline_columns import wanted_columns
from refine_py.tables.layouts.causes import IMPUTATIONS, is_single, refuse_rounded_ids
from refine_py.tables.layouts.extraction import check_item_count
from refine_py.tables.layouts.qualtrics import MARKS
from refine_py.tables.layouts.redcap import missing_boxes, status_columns, without_missing_boxes
from refine_py.tables.layouts.shaping import DERIVED
from refine_py.tables.layouts.visits import visit_key
from refine_py.tables.layouts.wide import pattern_columns, pattern_glob
from refine_py.tables.spec import TableSpec


def labelled_sources(data: Any, in_turn: Sequence[str] = ()) -> dict[str, Any]:
    """Tables that have no names of their own take those `in_turn`, or else numbers."""
    if isinstance(data, Mapping):
        sources = {str(label): source for label, source in data.items()}
    elif isinstance(data, list | tuple):
        labels = [
            Path(source).stem if isinstance(source, str | os.PathLike) else "" for source in data
        ]
        if not all(labels) or len(set(map(visit_key, labels))) < len(labels):
            labels = list(map(str, in_turn if len(in_turn) >= len(data) else range(len(data))))
        sources = dict(zip(labels, data, strict=False))
    else:
        sources = {"": data}
    if not sources:
        raise InputError("no table was given")
    return sources


def open_tables(
    sources: Sequence[Any], spec: TableSpec, extra: Sequence[str], whole: bool
) -> tuple[list[Sheet], Sheet | None]:
    """The study's, and that of covariates. `whole` reads every column."""
    covariates = [*spec.covariates, *extra]
    names = [*spec.id, *covariates, *spec.items, *_placing(spec)]
    names += [pattern_glob(spec.pattern)] if spec.pattern else []
    wanted = Wanted(names, set if whole else functools.partial(_used_columns, spec, covariates))
    sheets = [_opened(source, wanted, spec) for source in sources]
    if spec.covariates_file is None:
        return sheets, None
    names = [*(spec.id or ["id"]), *covariates, *filter(None, [spec.since]), *spec.where]
    return sheets, _opened(
        spec.covariates_file, Wanted(names, functools.partial(_asked, names)), spec
    )


def _opened(source: Any, wanted: Wanted, spec: TableSpec) -> Sheet:
    sheet = open_sheet(source, wanted, spec)
    refuse_rounded_ids(sheet, spec)
    frame = sheet.frame.copy(deep=False)
    for place, (_, column) in enumerate(sheet.frame.items()):
        if spec.as_declared and is_single(column):
            # The shortest decimal that gives each value is the one that was typed.
            codes, values = pd.factorize(column.to_numpy(np.float32, na_value=np.nan))
            frame.isetitem(place, np.append(values.astype(str).astype(float), np.nan)[codes])
    return without_missing_boxes(replace(sheet, frame=frame), spec)


def _placing(spec: TableSpec) -> list[str]:
    visit = dict.fromkeys(filter(None, [spec.visit, *as_names(spec.visit)]))
    return [*(spec.mapping or ()), *visit, *spec.placing]


def _asked(wanted: Sequence[str], header: Index) -> set[str]:
    """All that `select` could need, whichever table's spelling it is given."""
    plain = (name.removeprefix("!") for name in wanted if not is_glob(name))
    globs = [name for name in wanted if is_glob(name)]
    found = candidates((glob for glob in globs if glob[0] != "!"), header) - excluded(globs, header)
    return found | candidates(plain, header)


def _used_columns(spec: TableSpec, covariates: Sequence[str], header: Index) -> set[str]:
    used = candidates([*spec.id, "id", *_placing(spec)], header) | _asked(covariates, header)
    if spec.pattern:
        used |= pattern_columns(header, spec)
    elif not spec.given("mapping") and not (spec.item_column and matches(spec.item_column, header)):
        items = _asked(spec.items, header)
        # Before the rows are read, since such a table may be huge.
        check_item_count(len(items - used - excluded(spec.items, header)))
        used |= items
    telling = [DERIVED, *MARKS, *IMPUTATIONS, *wanted_columns(spec)]
    used |= candidates(telling, header) | status_columns(header, used)
    return used | set(missing_boxes(header, used, spec))
