"""Choosing the rows that `where` asks for, and saying whom that leaves out."""

from __future__ import annotations

import operator
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from refine_py.base.arrays import Bools
from refine_py.base.wording import by_front, counted, flag, option, quoted
from refine_py.core.privacy import without_ids
from refine_py.errors import InputError, TableWarning, warn
from refine_py.tables.conditions import described, parts
from refine_py.tables.files.cells import CellReader
from refine_py.tables.files.numerals import PLAIN
from refine_py.tables.files.sheet import Sheet
from refine_py.tables.files.text import cell_text, level_key, plain_text
from refine_py.tables.layouts.extraction import keys_of, listed_keys
from refine_py.tables.layouts.rows import PassedOver, shown
from refine_py.tables.layouts.visits import visit_key
from refine_py.tables.spec import TableSpec

EXCLUDED = "excluded by the filter"
_ALL_ROWS = by_front("where={} to predict or validate", terminal=flag("all_rows"))
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_DATE = r"\d{4}-\d\d-\d\d"


def _ids(sheet: Sheet, spec: TableSpec) -> pd.Series | None:
    columns = sheet.at_hand(spec.id)
    has_all = columns and len(columns) == len(spec.id)
    return pd.Series(shown(keys_of(sheet, columns)), dtype=object) if has_all else None


def _with_subjects_values(
    sheet: Sheet, others: Sequence[Sheet], name: str, spec: TableSpec
) -> Sheet:
    """A column such as age may be given once for a subject: in another table, or at one visit."""
    donor = next((own for own in (sheet, *others) if own.at_hand([name])), None)
    if donor is None or (ids := _ids(sheet, spec)) is None or (theirs := _ids(donor, spec)) is None:
        return sheet
    column = donor.at_hand([name])[0]
    filled, lacking = plain_text(donor, column) != "", np.ones(len(ids), dtype=bool)
    if donor is sheet:
        visit = sheet.at_hand(filter(None, [spec.visit]))
        visits = plain_text(sheet, visit[0]) if visit else np.full(len(ids), "")
        if not filled.any() or set(visits[filled]) != set(visits[~ids.duplicated()][:1]):
            return sheet
        lacking = visits != visits[filled][0]
    rows = pd.Series(np.flatnonzero(filled), theirs[filled]).groupby(level=0).first()
    places = ids.map(rows).fillna(-1).to_numpy(np.int64)
    values = np.array([*donor.frame[column], None], dtype=object)
    own = values[np.where(lacking, places, np.arange(len(ids)))]
    labels = {**sheet.labels, column: donor.labels.get(column, {})}
    return replace(sheet.with_column(column, own), labels=labels)


def _has_value(sheet: Sheet, column: str, wanted: Sequence[str], must_occur: bool) -> Bools:
    codes, found = pd.factorize(plain_text(sheet, column))
    # A value label stands for its code.
    labels = {level_key(label): cell_text(k) for k, label in sheet.labels.get(column, {}).items()}
    keys = [level_key(value) for value in found]
    wanted_keys = [key if key in keys else labels.get(key, key) for key in map(level_key, wanted)]
    absent = [value for value, key in zip(wanted, wanted_keys, strict=True) if key not in keys]
    if absent and must_occur:
        raise InputError(
            f"{sheet.name}: no row has {quoted(absent)} in {column!r}, which "
            f"{option('where', ...)} names. It holds {quoted(found, 20)}"
        )
    return np.isin(keys, wanted_keys)[codes]


def _meets(sheet: Sheet, column: str, relation: str, value: str, spec: TableSpec) -> Bools:
    """A blank is unequal to any value, and neither above nor below one."""
    if relation == "!=":
        return ~_has_value(sheet, column, [value], bool(value and spec.given("where")))
    if re.fullmatch(_DATE, value):
        days = pd.Series(plain_text(sheet, column), dtype=object).str[:10]
        if (is_date := days.str.fullmatch(_DATE).to_numpy(bool)).any() or days.eq("").all():
            return is_date & _ORDERS[relation](days, value).to_numpy(bool)
    elif PLAIN.fullmatch(value):
        numbers, other = CellReader(sheet, spec, [column]).parse(column)
        # Some exports have a row or two of descriptions under the header.
        if not other[2:].any():
            return _ORDERS[relation](numbers, float(value))
    raise InputError(
        f"{option('where')}: {column} {relation} {value} needs numbers on both sides, or dates "
        f"written as 2024-12-31. If a word marks a blank there, name it in {option('missing', ...)}"
    )


def chosen_rows(sheet: Sheet, spec: TableSpec, others: Sequence[Sheet] = ()) -> Sheet:
    """`others` are the study's other tables."""
    kept, applied = np.ones(len(sheet.frame), dtype=bool), {}
    for name, entries in spec.where.items():
        known = _with_subjects_values(sheet, others, name, spec)
        if not spec.given("where") and not known.has(name):
            continue
        column = known.find([name], option("where", ...))[0]
        values, comparisons = parts(entries)
        if values:
            kept &= _has_value(known, column, values, bool(spec.given("where")))
        for relation, value in comparisons:
            kept &= _meets(known, column, relation, value, spec)
        applied[column] = entries
    if not kept.all() and not spec.given("where"):
        message = (
            f"{sheet.name}: {int((~kept).sum()):,} of {counted(len(kept), 'row')} not used, since "
            f"the model was fitted on those where {described(applied)}. For all rows, pass "
            f"{_ALL_ROWS}; for others, {option('where', ...)}"
        )
        if not kept.any():
            raise InputError(message)
        warn(TableWarning, message, shareable=without_ids(spec).where == spec.where)
    if applied and not kept.any():
        raise InputError(f"{sheet.name} has no row where {described(applied)}")
    return sheet.rows(kept)


def excluded_forms(
    whole: Sequence[Sheet], chosen: Sequence[Sheet], labels: Sequence[str], spec: TableSpec,
    visits: Sequence[str],
) -> list[PassedOver]:  # fmt: skip
    """Each subject's visit of which the filter left no row. Without visits, it is the baseline."""
    read = {visit_key(label): label for label in visits}
    forms: dict[tuple[str, str], bool] = {}
    for sheet, kept, label in zip(whole, chosen, labels, strict=True):
        if len(kept.frame) == len(sheet.frame):
            continue
        keys = listed_keys(sheet, spec)
        column = [] if spec.time else sheet.at_hand(filter(None, [spec.visit]))
        own = plain_text(sheet, column[0])[sheet.frame.index.isin(keys.index)] if column else None
        label = label if visit_key(label) in read else visits[0]
        at = [label] * len(keys) if own is None else [read.get(visit_key(k), "") for k in own]
        rows = zip(shown(keys.to_numpy(object)), at, keys.index.isin(kept.frame.index), strict=True)
        for subject, visit, is_kept in rows:
            forms[subject, visit] = forms.get((subject, visit), False) or is_kept
    return [(*form, EXCLUDED) for form, is_kept in forms.items() if form[1] and not is_kept]
