"""Which of a table's visits are read, and which is the baseline."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from refine_py.base import limits
from refine_py.base.wording import listing, option, quoted
from refine_py.errors import InputError, TableWarning, warn
from refine_py.tables.files.codes import is_code
from refine_py.tables.layouts.roles import Needs
from refine_py.tables.layouts.rows import Rows, shown
from refine_py.tables.layouts.visits import (
    find_visit,
    is_baseline,
    natural_order,
    order_visits,
    report_doubtful_order,
    visit_key,
)
from refine_py.tables.spec import TableSpec
from refine_py.tables.suspects.reporting import Suspect, refuse

# The share of the subjects under which a visit that is numbered like a code is taken for one.
MOST_CODED = 0.75


def visits_for_fit(rows: Rows, spec: TableSpec) -> list[str]:
    answered = rows.take(rows.answered)
    labels, visits = list(dict.fromkeys(answered.visits)), spec.visits
    hint = f"; does {option('visit', ...)} name a date or a count of days?"
    limits.check_limit(len(labels), limits.VISITS, "visits", hint)
    if spec.windows and not visits:
        known = (
            dict.fromkeys([spec.baseline, *spec.windows]) if spec.baseline_column else spec.windows
        )
        timely = [label for label in known if label in labels]
        hint = "" if spec.since else f" (do the times need {option('since', ...)}?)"
        start = spec.baseline or next(iter(spec.windows))
        visits = tuple(timely[timely.index(find_visit(start, timely, f"the baseline{hint}")) :])
    if spec.mapping:
        listed = [visit_key(visit) for _, visit in spec.mapping.values()]
        labels.sort(key=lambda label: listed.index(visit_key(label)))
    order = order_visits(labels, visits, spec.baseline, bool(spec.mapping))
    if not visits:
        _refuse_codes(order, answered, spec)
        report_doubtful_order(order, answered.index.factorize()[0], answered.visits)
    if len(order) < 2:
        raise InputError(f"there is only one visit, {order[0]!r}; a fit needs a follow-up too")
    for label in order:
        empty = np.isnan(rows.answers[rows.visits == label]).all(axis=0)
        if (unasked := quoted(np.array(spec.items)[empty])) and label == order[0]:
            remedy = f"leave it out of {option('items', ...)}"
            raise InputError(f"item {unasked} is empty at baseline; {remedy}")
        if unasked:
            warn(
                TableWarning,
                f"visit {label}: nobody has item {unasked}, so it is not forecast",
                shareable=True,
            )
    return order


def _refuse_codes(order: Sequence[str], rows: Rows, spec: TableSpec) -> None:
    """Nearly everyone comes to a real screening, and few rows have a code for an unknown visit."""
    sizes = pd.Series(rows.index.factorize()[0]).groupby(rows.visits).nunique()[order]
    numbers = pd.Series(pd.to_numeric(order, errors="coerce"), order)
    is_rare = (sizes < MOST_CODED * sizes.max()) & numbers.map(is_code)
    is_far = (numbers < 0) | ((numbers > 9) & (numbers > 4 * numbers[~is_rare].max()))
    coded = [label for label in numbers.index[is_rare & is_far] if label != spec.baseline]
    if coded and numbers.notna().all():
        cause = (
            f"visit {quoted(coded)} looks like a code for an unknown visit, and only "
            f"{listing(sizes[coded])} of {rows.index.nunique()} subjects have it"
        )
        others = option("visits", ",".join(label for label in order if label not in coded))
        refuse(Suspect("visit-codes", cause, f"To leave it out, pass {others}"), spec.accept)


def models_baseline(labels: Sequence[str], spec: TableSpec, needs: Needs, of_files: bool) -> str:
    """The visit of that name, or one that is the same by another. A later one never serves."""
    wanted, keys = spec.first_visit, list(map(visit_key, labels))
    if visit_key(wanted) in keys:
        return labels[keys.index(visit_key(wanted))]
    others = [label for label in labels if visit_key(label) not in map(visit_key, needs.visits)]
    found = [
        label
        for label in others
        if is_baseline(label) and (is_baseline(wanted) or not needs.model.visit)
    ]
    if of_files:
        # The first file is the baseline, unless its label is the model's with another number.
        words = {re.sub(r"[\d.]", "", key) for key in (keys[0], visit_key(wanted))}
        found = [
            label for label in labels[:1] if label in found or (label in others and len(words) > 1)
        ]
    elif spec.given("baseline") or spec.visits:
        return find_visit(wanted, labels, option("baseline", ...))
    elif not (needs.visits or needs.model.id or needs.model.mapping):
        # A model from matrices has no name for its baseline.
        return order_visits(labels, (), "", else_as_given=False)[0]
    if not found:
        raise InputError(
            f"there is no visit {wanted!r}, which is the model's baseline; the visits are "
            f"{quoted(labels, 20)}. If one of them is the same visit, name it with "
            f"{option('baseline', ...)}"
        )
    if needs.visits:
        warn(
            TableWarning,
            f"{found[0]!r} is taken as the model's baseline, {wanted!r}",
            shareable=True,
        )
    return found[0]


def visits_for_model(rows: Rows, spec: TableSpec, needs: Needs) -> list[str]:
    labels = list(filter(None, dict.fromkeys(rows.visits)))
    first = models_baseline(labels, spec, needs, of_files=False)
    if not needs.later:
        strays = rows.keys[~rows.index.isin(rows.index[rows.visits == first]) & rows.answered]
        if len(strays) and spec.id:
            who = f"id {listing(dict.fromkeys(shown(strays)))}"
            warn(TableWarning, f"{who} has no row at the baseline visit, {first!r}, so no forecast")
        return [first]
    chosen = set(map(visit_key, spec.visits or labels)) - {visit_key(first)}
    answered = [
        label for label in dict.fromkeys(rows.visits[rows.answered]) if visit_key(label) in chosen
    ]
    in_time = natural_order([first, *answered]) or [first, *answered]
    after, keys = in_time[in_time.index(first) + 1 :], set(map(visit_key, needs.visits))
    wanted = [label for label in answered if visit_key(label) in keys] if keys else after
    warn_of_unknown_visits([label for label in after if label not in wanted], needs.visits)
    return [first, *wanted]


def warn_of_unknown_visits(unknown: Sequence[str], known: Sequence[str]) -> None:
    if unknown:
        cause = f"visit {quoted(unknown)} is not among the model's ({quoted(known, 20)})"
        warn(TableWarning, f"{cause}, and is not used", shareable=True)
