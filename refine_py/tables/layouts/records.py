"""From every table's rows to one record for each subject."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from refine_py.base.access import OWNER, Access
from refine_py.base.arrays import Bools, Column, Floats, Texts
from refine_py.base.wording import counted, listing, option, quoted
from refine_py.core.cohort import Visit
from refine_py.errors import TableWarning, warn
from refine_py.tables.layouts.own_keys import OwnKeys, own_ids, own_visits
from refine_py.tables.layouts.rows import PassedOver, Rows, shown
from refine_py.tables.layouts.visits import shared_label, visit_key
from refine_py.tables.spec import TableSpec


@dataclass(frozen=True)
class Records:
    spec: TableSpec
    keys: Texts  # subjects x key columns
    answers: Floats  # NaN where missing
    covariates: dict[str, Column]  # numbers with NaN, or text with ""
    visits: tuple[Visit, ...] = ()
    # By visit, the ids that have answers there but no baseline row.
    without_baseline: dict[str, list[str]] = field(default_factory=dict)
    passed_over: tuple[PassedOver, ...] = ()
    sites: Texts | None = None
    # The names of the tables that were read.
    source: str = ""
    access: Access = OWNER
    # If a model's own filter left some subjects out: their keys among the others', in order.
    listed: Texts | None = None
    # What the codebook calls things that are no column, such as totals.
    other_wording: Mapping[str, str] = field(default_factory=dict)
    own_keys: OwnKeys = field(default_factory=dict)

    def own_ids(self, ids: Sequence[str] | Texts) -> pd.Index:
        return own_ids(self.own_keys, self.spec.id, ids)

    def own_visits(self, labels: Sequence[str] | Texts) -> pd.Index:
        return own_visits(self.own_keys, self.spec.visit, labels)

    def absent(self) -> dict[str, int]:
        """Of all who started, how many have no form at each visit; under the baseline, at any."""
        seen = np.unique(np.concatenate([np.zeros(0), *(visit.rows for visit in self.visits)]))
        found = {visit.label: len(self.keys) - len(visit.rows) for visit in self.visits}
        return {self.spec.baseline: len(self.keys) - len(seen)} | found

    def subset(self, kept: Bools) -> Records:
        visits = (visit.subset(kept[visit.rows]) for visit in self.visits)
        return replace(
            self,
            keys=self.keys[kept],
            answers=self.answers[kept],
            covariates={name: values[kept] for name, values in self.covariates.items()},
            visits=tuple(replace(visit, rows=kept.cumsum()[visit.rows] - 1) for visit in visits),
            sites=None if self.sites is None else self.sites[kept],
        )

    def without(self, values: Mapping[str, Sequence[float] | Sequence[str]]) -> Records:
        """With these answers blank, by item."""

        def blanked(answers: Floats, items: Sequence[str]) -> Floats:
            answers = answers.copy()
            for item, column in zip(items, answers.T, strict=True):
                column[np.isin(column, values.get(item, ()))] = np.nan
            return answers

        visits = (replace(own, values=blanked(own.values, own.items)) for own in self.visits)
        return replace(self, answers=blanked(self.answers, self.spec.items), visits=tuple(visits))

    def answers_by_item(self) -> dict[str, Floats]:
        """Each item's answers at all visits."""
        parts = {
            item: [values] for item, values in zip(self.spec.items, self.answers.T, strict=True)
        }
        for visit in self.visits:
            for item, column in zip(visit.items, visit.values.T, strict=True):
                parts[item].append(column)
        return {item: np.concatenate(columns) for item, columns in parts.items()}


def with_shared_labels(rows: Rows) -> Rows:
    """Give one label to all the spellings of a visit."""
    codes, labels = pd.factorize(rows.visits)
    keys = [visit_key(label) for label in labels]
    spellings: dict[str, list[str]] = {}
    for key, label in zip(keys, labels, strict=True):
        spellings.setdefault(key, []).append(label)
    shared = np.array([shared_label(spellings[key]) for key in keys], dtype=object)
    if len(spellings) < len(labels):
        _warn_if_both_spellings(rows, shared[codes])
    return replace(rows, visits=shared[codes])


def _warn_if_both_spellings(rows: Rows, shared: Bools) -> None:
    """One subject under two spellings suggests two visits, such as D-7 and D7."""
    cells = pd.DataFrame({"id": shown(rows.keys), "shared": shared, "label": rows.visits})
    cells = cells[rows.answered].drop_duplicates()
    twice = cells[cells.duplicated(["id", "shared"], keep=False)]
    if len(twice):
        labels = twice["label"][twice["shared"] == twice["shared"].iloc[0]].unique()
        warn(
            TableWarning,
            f"{quoted(labels)} are read as one visit, yet some subjects have answers under each. "
            "If they are different visits, give them names that differ by more than spacing, "
            "hyphens or zeros",
            shareable=True,
        )


def with_followups(records: Records, baseline: Rows, rows: Rows, labels: Sequence[str]) -> Records:
    visits, strays = [], {}
    items, subjects = np.array(records.spec.items), baseline.index
    for label in labels:
        part = rows.take(rows.visits == label)
        subject = subjects.get_indexer(part.index)
        strays[label] = shown(part.keys[subject < 0])
        asked = ~np.isnan(part.answers).all(axis=0)
        visit = Visit(label, tuple(items[asked].tolist()), subject, part.answers[:, asked])
        visits.append(visit.subset(np.argsort(subject)[(subject < 0).sum() :]))
    if lost := list(dict.fromkeys(key for keys in strays.values() for key in keys)):
        fuller = [
            visit.label
            for visit in visits
            if len(visit.rows) + len(strays[visit.label]) > len(subjects)
        ]
        caveat = (
            f". Visit {fuller[0]} has more subjects than the baseline; if it comes first, list the "
            f"visits in order with {option('visits', ...)}"
            if fuller and not records.spec.time
            else ""
        )
        warn(
            TableWarning,
            f"{counted(len(lost), 'subject')} with follow-up but no baseline row left out; "
            f"ids are compared as text, so check their spelling{caveat}",
            f"id {listing(lost)}",
            shareable=True,
        )
    return replace(records, visits=tuple(visits), without_baseline=strays)
