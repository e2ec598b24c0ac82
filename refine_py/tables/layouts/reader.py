"""The one reader: from tables and their description to records, for a fit or for a model."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from refine_py.base.access import access_of
from refine_py.base.arrays import Texts, is_frame
from refine_py.base.wording import counted, listing, option
from refine_py.core.codebook import Variable
from refine_py.core.privacy import without_ids
from refine_py.errors import InputError, TableWarning, silenced, warn
from refine_py.tables.conditions import described
from refine_py.tables.files.sheet import Sheet
from refine_py.tables.files.text import level_key, texts
from refine_py.tables.layouts.causes import cause_of_repeats, refuse_imputations
from refine_py.tables.layouts.extraction import extract, listed_keys
from refine_py.tables.layouts.filtering import chosen_rows, excluded_forms
from refine_py.tables.layouts.meanings import completed, other_wording, regrouped, stated_variables
from refine_py.tables.layouts.own_keys import is_numbered, own_values
from refine_py.tables.layouts.qualtrics import without_previews
from refine_py.tables.layouts.records import Records, with_followups, with_shared_labels
from refine_py.tables.layouts.redcap import repeats_hint, unmarked_forms
from refine_py.tables.layouts.repeats import lookup_covariates, with_enrolment, without_repeats
from refine_py.tables.layouts.roles import (
    Needs,
    Roles,
    extra_columns,
    find_roles,
    named_by_position,
    with_own_ids,
)
from refine_py.tables.layouts.rows import REPEATED, Rows, join_rows, shown
from refine_py.tables.layouts.schedule import models_baseline, visits_for_fit, visits_for_model
from refine_py.tables.layouts.shaping import report_filled_rows, shaped
from refine_py.tables.layouts.skips import with_skips_filled
from refine_py.tables.layouts.sources import labelled_sources, open_tables
from refine_py.tables.layouts.visits import order_visits, visit_key
from refine_py.tables.spec import TableSpec

BLANK_SITE = "(blank)"
_VISIT_IN_NAMES = (
    f" (if names hold their visit, as w1_q1 or q1_4 do, pass {option('pattern', 'w{visit}_{item}')}"
    f" or {option('pattern', '{item}_{visit}')})"
)


def read_records(data: Any, asked: TableSpec, needs: Needs | None = None) -> Records:
    """Their description has the columns that were found, and is what a model remembers."""
    labels, sheets, second, spec = _opened(data, asked, needs)
    applied = {
        name: entries
        for name, entries in without_ids(spec).where.items()
        if any(table and table.has(name) for table in (*sheets, second))
    }
    filtered = f", where {described(applied)}" if applied else ""
    whole, previews = zip(*map(without_previews, sheets, labels, [spec] * len(sheets)), strict=True)
    chosen_sheets = [chosen_rows(sheet, spec, [*filter(None, [second]), *whole]) for sheet in whole]
    for sheet in chosen_sheets:
        refuse_imputations(sheet, spec)
    cause = functools.partial(_sought_cause, data, spec)
    sheets, spec, passed_over, filled = shaped(
        chosen_sheets, second, spec, extra_columns(spec, needs)
    )
    passed_over += itertools.chain(*previews)
    visit = spec.visit
    if visit and sheets[1:] and sheets[1].has(visit) and not sheets[0].has(visit):
        # A baseline's file stands before long ones.
        spec = replace(spec, baseline=spec.first_visit or "baseline")
        sheets[0] = sheets[0].with_column(sheets[1].matching([visit])[0], spec.baseline)
    if needs and needs.positional:
        sheets = [named_by_position(sheet, spec, needs) for sheet in sheets]
    spec, roles = find_roles(sheets, second, spec, needs)
    if needs is None:
        unmarked = unmarked_forms(sheets, [*roles.grid, *spec.items])
        spec = replace(spec, unmarked_forms=unmarked)
    elif not spec.visit and not roles.grid:
        if labels[0]:
            models_baseline(labels, spec, needs, of_files=True)
        labels[0] = spec.first_visit

    variables = stated_variables([*sheets, *filter(None, [second])], spec, roles)
    rows = _rows(dict(zip(labels, sheets, strict=True)), second, spec, roles, variables)
    if not (len(rows.keys) if needs else rows.answered.any()):
        raise InputError(f"{sheets[0].name} has no row with answers")
    visits = visits_for_model(rows, spec, needs) if needs else visits_for_fit(rows, spec)
    report_filled_rows(filled, visits)
    passed_over += excluded_forms(whole, chosen_sheets, labels, spec, visits)

    chosen = rows.take(pd.Index(rows.visits).isin(visits))
    hint = repeats_hint(sheets[0], spec)
    single, repeats = without_repeats(chosen, visits[0], spec.keep, hint, cause)
    # In a wide table, a visit with no answers is no row.
    blank = single.take(~single.answered & (single.visits != visits[0]) & (not roles.grid))
    for lost, why in ((repeats, REPEATED), (blank, "no answers")):
        passed_over += [(*row, why) for row in zip(shown(lost.keys), lost.visits, strict=True)]
    baseline = single.take(single.visits == visits[0])
    found = with_enrolment(baseline, rows, spec.keep) if spec.id else baseline.covariates
    if second and (
        wanted := {k: covariate for k, covariate in roles.covariates.items() if k not in found}
    ):
        other = extract(second, spec, {}, wanted, roles.as_text, variables)
        found |= lookup_covariates(baseline, other, second.name, spec.keep)
    found = {
        name: regrouped(name, own, variables.get(name), not needs) for name, own in found.items()
    }
    covariates = {name: found[name] for name in spec.covariates}
    single, skips = with_skips_filled(single, baseline, covariates, spec)
    baseline = single.take(single.visits == visits[0])
    sites = _sites(found[spec.site], spec.site) if spec.site and not needs else None
    records = Records(spec, baseline.keys, baseline.answers, covariates, sites=sites)
    records = replace(records, other_wording=other_wording(spec, variables))
    records = with_followups(records, baseline, single.take(single.answered), visits[1:])
    if needs and not spec.given("where") and len(chosen_sheets[0].frame) < len(whole[0].frame):
        records = _with_excluded(records, whole[0], chosen_sheets[0])
    listed = rows.keys if records.listed is None else np.vstack([rows.keys, records.listed])
    used = dict(zip(spec.id, listed.T, strict=False))
    used |= {spec.visit: rows.visits} if spec.visit and not spec.time else {}
    own = {k: values for k in used if (values := own_values(whole, k, used[k])) is not None}
    if needs is None:
        spec = replace(spec, numbered_visits=is_numbered(own.get(spec.visit or "")))
    spec = replace(
        spec, visit=spec.visit or asked.visit, baseline=visits[0], mapping=roles.grid or None,
        sep=sheets[0].sep, codebook=completed(variables, records, visits),
        skips=skips,
        skipped=None, visits=(), categorical=(), pattern=None, covariates_file=None, dictionary={},
    )  # fmt: skip
    source = (
        listing(dict.fromkeys(table.name for table in (*sheets, second) if table), 20) + filtered
    )
    access = access_of(
        [*labelled_sources(data).values(), *([asked.covariates_file] if second else [])]
    )
    return replace(
        records,
        spec=spec,
        passed_over=tuple(passed_over),
        source=source,
        access=access,
        own_keys=own,
    )


def _sought_cause(data: Any, spec: TableSpec) -> str:
    """The cause of repeats may stand in any column, so the tables are opened again, whole."""
    sources = labelled_sources(data).values()
    # A pipe cannot be read twice.
    again = [own for own in sources if is_frame(own) or os.path.isfile(own)]
    with silenced(), contextlib.suppress(InputError):
        sheets = open_tables(again, replace(spec, covariates_file=None), (), whole=True)[0]
        return cause_of_repeats([chosen_rows(sheet, spec) for sheet in sheets], spec)
    return ""


def _with_excluded(records: Records, whole: Sheet, chosen: Sheet) -> Records:
    """With the place of each subject whom a model's filter left no row."""
    listed = listed_keys(whole, records.spec)
    keys, is_chosen = listed.to_numpy(object), listed.index.isin(chosen.frame.index)
    if not records.spec.id and is_chosen.sum() == len(records.keys):
        # Subjects are numbered by their rows in the whole table.
        records = replace(records, keys=keys[is_chosen])
    ids, read = pd.Index(shown(keys)), shown(records.keys)
    kept = ~ids.duplicated() & (ids.isin(read) | ~ids.isin(ids[is_chosen]))
    return replace(records, listed=np.vstack([keys[kept], records.keys[~pd.Index(read).isin(ids)]]))


def _opened(
    data: Any, asked: TableSpec, needs: Needs | None
) -> tuple[list[str], list[Sheet], Sheet | None, TableSpec]:
    """The tables' labels, the tables, and that of covariates. A baseline's file comes first."""
    start = asked.first_visit
    sources = labelled_sources(data, [start, *needs.visits] if needs and needs.visits else ())
    labels = list(sources)
    if needs:
        labels.sort(key=lambda label: visit_key(label) != visit_key(start))
    else:
        _check_complete(asked, len(sources))
        if not (asked.visit or asked.pattern or asked.mapping):
            labels = order_visits(labels, asked.visits, asked.baseline, else_as_given=True)
            asked = replace(asked, visits=tuple(labels))
    extra, whole = extra_columns(asked, needs), bool(needs and needs.positional)
    sheets, second = open_tables([sources[label] for label in labels], asked, extra, whole)
    return labels, sheets, second, with_own_ids(asked, sheets[0])


def _sites(values: Texts, column: str) -> Texts:
    """Each under its first spelling."""
    names = texts(pd.Series(values))
    spelling = {level_key(name): name for name in pd.unique(names)[::-1]} | {"": BLANK_SITE}
    if blank := int((names == "").sum()):
        warn(
            TableWarning,
            f"{column!r} is blank for {counted(blank, 'subject')}, who count as one site",
            shareable=True,
        )
    spelled = {name: spelling[level_key(name)] for name in set(names)}
    return pd.Series(names).map(spelled).to_numpy(object)


def _check_complete(asked: TableSpec, tables: int) -> None:
    is_wide = asked.pattern or asked.mapping
    if not (asked.visit or is_wide or tables > 1):
        raise InputError(
            f"say where the visits are, in one way: {option('visit', ...)} for a column of a long "
            f"table, {option('pattern', ...)} or {option('mapping', ...)} for a wide table, or a "
            f"file for each visit; or {option('time', ...)} for a column of days or dates"
        )
    if asked.baseline_column and not asked.visit:
        raise InputError(
            f"{option('baseline_column', ...)} needs a column of visits, in {option('visit', ...)} "
            f"or {option('time', ...)}. Without one, {option('mapping', ...)} can give each column "
            "its visit"
        )
    if not asked.items and not is_wide:
        raise InputError(f"name the questionnaire's items, such as {option('items', 'cesd*')}")
    if not asked.id and (not is_wide or tables > 1 or asked.covariates_file is not None):
        raise InputError(f"name the column that identifies subjects with {option('id', ...)}")


def _rows(
    sheets: dict[str, Sheet],
    second: Sheet | None,
    spec: TableSpec,
    roles: Roles,
    variables: dict[str, Variable],
) -> Rows:
    parts = []
    own = {k: name for k, name in roles.covariates.items() if not (second and second.has(name))}
    role = option("items", ...) + _VISIT_IN_NAMES * (not spec.visit and len(sheets) > 1)
    for number, (label, sheet) in enumerate(sheets.items()):
        grid = {sheet.find([k], role)[0]: place for k, place in roles.grid.items() if sheet.has(k)}
        if not roles.grid:
            grid = {
                sheet.find([item], role)[0]: (name, label) for name, item in roles.items.items()
            }
        # Of a table for each visit, only the baseline's has the covariates that count.
        counting = own.items() if spec.visit or roles.grid or not number else ()
        asked = option("covariates", ...)
        present = {
            name: sheet.find([column], asked)[0] for name, column in counting if sheet.has(column)
        }
        if grid or present:
            parts.append(extract(sheet, spec, grid, present, roles.as_text, variables))
    return with_shared_labels(join_rows(parts))
