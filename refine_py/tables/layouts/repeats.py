"""Several rows for one subject: joining them, choosing one, or naming the conflict."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd

from refine_py.base.arrays import Column, Texts
from refine_py.base.wording import counted, listing, option
from refine_py.errors import InputError, TableWarning, warn
from refine_py.tables.layouts.rows import Rows, blank_like, is_missing, shown
from refine_py.tables.layouts.visits import is_baseline, is_enrolment

CHOOSE_A_ROW = f"{option('keep', 'first')} or {option('keep', 'last')} to choose"


def _joined(rows: Rows, baseline: str, keep: str | None) -> Rows:
    """Join the rows of an (id, visit) that complete each other, as REDCap's forms do.

    They stand where the first with answers stood. Rows that answer an item twice are left apart.
    """
    group = pd.MultiIndex.from_arrays([*rows.keys.T, rows.visits]).factorize()[0]
    by_group = pd.DataFrame(rows.answers).groupby(group)
    apart = (by_group.count().to_numpy() > 1).any(axis=1)[group]
    answers = np.where(apart[:, None], rows.answers, by_group.first().to_numpy()[group])
    # Covariates count only at baseline, where the rows with answers must agree on them.
    counting = (rows.visits == baseline) & rows.answered & ~apart
    covariates = {}
    for name, values in rows.covariates.items():
        known = pd.Series(values).mask(is_missing(values)).groupby(group)
        # Only a value on which the rows agree may fill a gap.
        fills = is_missing(values) & (known.nunique().to_numpy() == 1)[group]
        covariates[name] = np.where(fills, known.first().to_numpy(values.dtype)[group], values)
        stated = pd.Series(values).mask(is_missing(values) | ~counting).groupby(group)
        if (torn := (stated.nunique().to_numpy() > 1)[group]).any():
            if keep is None:
                raise _conflict(f"visit {baseline}", rows.keys[torn], name)
            covariates[name][torn] = stated.agg(keep).to_numpy(values.dtype)[group[torn]]
    answered_first = np.argsort(~rows.answered, kind="stable")
    leads = np.empty(len(group), dtype=bool)
    leads[answered_first] = ~pd.Index(group[answered_first]).duplicated()
    return Rows(rows.keys, rows.visits, answers, covariates).take(leads | (apart & rows.answered))


def _conflict(source: str, keys: Texts, covariate: str) -> InputError:
    ids = listing(dict.fromkeys(shown(keys)))
    return InputError(f"{source} gives id {ids} more than one {covariate!r}; pass {CHOOSE_A_ROW}")


def with_enrolment(baseline: Rows, rows: Rows, keep: str | None) -> dict[str, Column]:
    """What a subject's baseline row lacks may stand at their enrolment, or on a row of no visit."""
    labels = pd.Index(rows.visits)
    early = labels.isin([label for label in labels.unique() if not label or is_enrolment(label)])
    early |= labels.isin(list(filter(is_baseline, labels.unique()))) & ~rows.answered
    found = dict(baseline.covariates)
    for name, values in baseline.covariates.items() if early.any() else ():
        own = rows.take(early & rows.index.isin(baseline.index[is_missing(values)]))
        known = _by_subject(baseline, own, name, "the enrolment", keep)
        found[name] = np.where(is_missing(values), known, values)
    return found


def without_repeats(
    rows: Rows, baseline: str, keep: str | None, hint: str, cause: Callable[[], str]
) -> tuple[Rows, Rows]:
    """One row for each (id, visit), and the others.

    `hint` says what else those may be, and `cause` looks for what tells them apart.
    """
    if len(set(zip(*rows.keys.T, rows.visits, strict=True))) == len(rows.keys):
        return rows, rows.take(np.zeros(0, dtype=np.int64))
    rows = _joined(rows, baseline, keep)
    cells = pd.DataFrame(np.column_stack([rows.keys, rows.visits]))
    repeats = cells.duplicated(keep=keep or "first").to_numpy()
    if not repeats.any():
        return rows, rows.take(repeats)
    places = zip(shown(rows.keys[repeats]), rows.visits[repeats], strict=True)
    repeated = dict.fromkeys(f"id {key} at visit {visit}" for key, visit in places)
    ids = listing(repeated, 20)
    if keep is None and not hint and rows.answers.shape[1] == 1 and repeats.mean() >= 0.5:
        raise InputError(
            "each subject has several rows at a visit. If there is a row for each item, as in "
            f"CDISC, name its columns, such as {option('item_column', 'QSTESTCD')} and "
            f"{option('value_column', 'QSSTRESN')}, and give the items' codes in "
            f"{option('items', ...)}. {cause() or f'If the rows are repeats, pass {CHOOSE_A_ROW}'}"
        )
    if keep is None:
        if not hint and (remedy := cause()):
            raise InputError(f"there is more than one row for {listing(repeated, 3)}. {remedy}")
        raise InputError(
            f"there is more than one row for {ids}. {hint}Pass {CHOOSE_A_ROW}, or add a column to "
            f"{option('id', ...)} if ids repeat across sites or studies"
        )
    lost = counted(int(repeats.sum()), "repeated row")
    warn(TableWarning, f"{lost} left out, keeping the {keep} of each", ids, shareable=True)
    return rows.take(~repeats), rows.take(repeats)


def lookup_covariates(
    baseline: Rows, other: Rows, source: str, keep: str | None
) -> dict[str, Column]:
    """Each baseline row's covariates from a second table, whose rows for an id must agree."""
    absent = ~baseline.index.isin(other.index)
    if absent.any():
        cause = f"{source} has no row for {counted(int(absent.sum()), 'subject')}"
        ids = f"id {listing(shown(baseline.keys[absent]))}"
        if absent.all():
            raise InputError(f"{cause} ({ids}); its ids look like {listing(shown(other.keys), 3)}")
        warn(TableWarning, cause, ids, shareable=True)
    return {name: _by_subject(baseline, other, name, source, keep) for name in other.covariates}


def _by_subject(baseline: Rows, other: Rows, name: str, source: str, keep: str | None) -> Column:
    values = other.covariates[name]
    known = ~is_missing(values)
    column = pd.Series(values[known], index=other.index[known], dtype=values.dtype)
    single = column[~column.index.duplicated(keep=keep or "first")]
    differing = single.reindex(column.index).to_numpy() != column.to_numpy()
    if keep is None and differing.any():
        raise _conflict(source, column.index[differing], name)
    padded = np.append(single.to_numpy(dtype=values.dtype), blank_like(values, 1))
    return padded[single.index.get_indexer(baseline.index)]
