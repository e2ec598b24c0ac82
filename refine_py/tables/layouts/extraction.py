"""From a sheet's cells to rows, passing over those that belong to no subject."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from refine_py.base import limits
from refine_py.base.arrays import Bools, Texts
from refine_py.base.wording import counted, listing, option
from refine_py.core.codebook import Variable
from refine_py.errors import InputError, TableWarning, silenced, warn
from refine_py.tables.arguments import Grid
from refine_py.tables.files.cells import CellReader
from refine_py.tables.files.sheet import Sheet
from refine_py.tables.files.text import cell_text, level_key, plain_text
from refine_py.tables.layouts.covariates import read_covariate
from refine_py.tables.layouts.redcap import without_unfilled_forms
from refine_py.tables.layouts.rows import Rows, is_missing, join_rows, row_keys
from refine_py.tables.layouts.wide import by_visit
from refine_py.tables.spec import TableSpec

MOST_DESCRIPTION_ROWS = 3
# Beyond this share, rows without an id are a layout (merged cells), not a few slips.
MOST_WITHOUT_ID = 0.1
_WHOLE_OR_BLANK = re.compile(r"(\d+[.,]0)?")
SUMMARY_WORDS = ("total", "totals", "grand total", "sum", "mean", "average", "median")


def without_descriptions(
    sheet: Sheet,
    named: Mapping[str, str],
    key_columns: Sequence[str],
    spec: TableSpec,
    variables: dict[str, Variable],
) -> Sheet:
    """Drop rows of question text or units between the header and the numbers."""
    columns, kinds = list(named), sheet.frame.dtypes
    if all(kinds[column].kind in "iuf" for column in columns):
        return sheet
    top = replace(sheet, frame=sheet.frame.head(MOST_DESCRIPTION_ROWS + 1))
    words = np.zeros((len(top.frame), len(columns)), dtype=bool)
    numbers = words.copy()
    for mark in (".", ","):
        cells = CellReader(top, TableSpec(missing=spec.missing, decimal=mark), (), named, variables)
        for place, column in enumerate(columns):
            values, other = cells.parse(column)
            words[:, place] |= other
            numbers[:, place] |= ~np.isnan(values)
    words &= numbers.any(axis=0)
    count = 0
    for row in range(int(numbers.any(axis=1).argmax()) if numbers.any() else 0):
        line = top.frame.iloc[row]
        distinct = {line[column] for column in np.array(columns)[words[row]]}
        has_id = any(char.isdigit() for key in key_columns for char in cell_text(line[key]))
        # One word in a subject's row, however often, is an answer to be dealt with.
        if len(distinct) > (has_id or not key_columns):
            count = row + 1
    if not count:
        return sheet
    warn(
        TableWarning,
        f"{sheet.place(listing(sheet.frame.index[:count]))} holds text where numbers belong, "
        "and is skipped as a description of the columns",
    )
    return replace(sheet, frame=sheet.frame.iloc[count:])


def check_item_count(count: int) -> None:
    limits.check_limit(
        count, limits.ITEMS, "items", f"; does {option('items', ...)} match too much?"
    )


def extract(
    sheet: Sheet,
    spec: TableSpec,
    grid: Grid,
    covariates: Mapping[str, str],
    as_text: Mapping[str, bool],
    variables: dict[str, Variable],
) -> Rows:
    """A sheet's rows, one for each visit that it holds. Without ids, they are numbered.

    A column of visits overrides those of `grid`. `covariates` has each one's column, and `as_text`
    says which hold groups, where their cells are not to tell. `variables` learns the codes.
    """
    key_columns = sheet.find(spec.id, option("id", ...))
    numeric = [*grid, *(column for name, column in covariates.items() if not as_text.get(name))]
    named = {column: item for column, (item, _) in grid.items()}
    sheet = without_descriptions(
        sheet, named or {column: column for column in numeric}, key_columns, spec, variables
    )
    named |= {column: name for name, column in covariates.items() if column not in named}
    cells = CellReader(sheet, spec, numeric, named, variables)
    values = {column: cells.numbers(column) for column in grid}
    values = without_unfilled_forms(sheet, values, spec.unmarked_forms)
    by_name = {
        name: read_covariate(cells, covariate, as_text.get(name))
        for name, covariate in covariates.items()
    }
    count = len(sheet.frame)
    filled = np.zeros(count, dtype=bool)
    for column in values.values() if grid else by_name.values():
        filled |= ~is_missing(column)

    # The user's missing codes do not apply to ids and visits.
    if key_columns:
        keys = keys_of(sheet, key_columns)
        usable = _have(sheet, (keys != "").all(axis=1), filled, "id") & _not_summaries(
            sheet, keys[:, 0]
        )
    else:
        keys, usable = row_keys(count), np.True_
    labels = None
    if grid and spec.visit:
        labels = plain_text(sheet, sheet.find([spec.visit], option("visit", ...))[0])
        # A row with neither a visit nor answers may hold covariates, as beside REDCap's repeats.
        usable = usable & (_have(sheet, labels != "", filled & usable, "visit") | ~filled)

    parts, places = [], {item: place for place, item in enumerate(spec.items)}
    for label, sources in by_visit(grid).items() or [("", {})]:
        answers = np.full((count, len(places)), np.nan, order="F")
        for item, name in sources.items():
            answers[:, places[item]] = values[name]
        visits = np.full(count, label, dtype=object) if labels is None else labels
        parts.append(Rows(keys, visits, answers, by_name).take(np.broadcast_to(usable, count)))
    return join_rows(parts)


def listed_keys(sheet: Sheet, spec: TableSpec) -> pd.DataFrame:
    """The key of each row that stands for a subject, by the sheet's own index."""
    key_columns = sheet.matching(spec.id)
    with silenced():
        named = {column: column for column in sheet.frame if column not in key_columns}
        sheet = without_descriptions(sheet, named, key_columns, spec, {})
        if not key_columns:
            return pd.DataFrame(row_keys(len(sheet.frame)), sheet.frame.index)
        keys = keys_of(sheet, key_columns)
        usable = (keys != "").all(axis=1) & _not_summaries(sheet, keys[:, 0])
    return pd.DataFrame(keys, sheet.frame.index)[usable]


def keys_of(sheet: Sheet, columns: Sequence[str]) -> Texts:
    return np.column_stack([_ids(sheet, column) for column in columns])


def _ids(sheet: Sheet, column: str) -> Texts:
    """Beside a missing id, pandas and others write all the rest as 1.0, 2.0 and so on."""
    ids = plain_text(sheet, column)
    if all(_WHOLE_OR_BLANK.fullmatch(text) for text in ids):
        return np.array([text[:-2] for text in ids], dtype=object)
    return ids


def _not_summaries(sheet: Sheet, ids: Texts) -> Bools:
    """False for a spreadsheet's closing rows of totals or means."""
    kept = np.ones(len(ids), dtype=bool)
    kept[-10:] = [level_key(text).rstrip(":") not in SUMMARY_WORDS for text in ids[-10:]]
    if not kept.all():
        place = sheet.place(listing(sheet.frame.index[~kept].unique()))
        warn(TableWarning, f"{place} summarises the rows above it, and is skipped")
    return kept


def _have(sheet: Sheet, present: Bools, filled: Bools, what: str) -> Bools:
    """`present`, after saying which rows with values are lost for want of an id or a visit."""
    lost = sheet.frame.index[filled & ~present]
    if len(lost):
        cause = (
            f"{counted(len(lost), 'row')} with values but no {what} ({sheet.place(listing(lost))})"
        )
        if len(lost) > max(1, MOST_WITHOUT_ID * filled.sum()):
            raise InputError(f"{cause}; fill in the {what} on every row, as merged cells do not")
        warn(TableWarning, f"{cause} left out")
    return present
