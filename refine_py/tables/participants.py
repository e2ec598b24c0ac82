"""Whom a result is about: their flow through the study, their baseline, and what they skipped."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from refine_py.core.codebook import Codebook
from refine_py.core.disclosure import Figures
from refine_py.core.totals import TotalScore
from refine_py.tables.accounting import Account
from refine_py.tables.baseline import baseline_table, shareable_baseline
from refine_py.tables.layouts.records import Records
from refine_py.tables.layouts.rows import PassedOver, is_missing

ROWS, LEFT_OUT, USED = "rows read", "left out: ", "used"
NEVER_BACK, NOT_SEEN = "never came back", "started, but not seen"
IN_TRAINING = "the model learned from them"
# A visit, a reason and a number of rows.
Tally = tuple[str, str, int]


@dataclass(frozen=True, eq=False)
class Participants:
    """Whom a model, a validation or an evaluation is about. `baseline` is exact, and has no ids.

    Attributes
    ----------
    source : str
        The files that were read, or "" if that is not known.
    covariates : tuple of str
        Those that were used; `items` has the questionnaire's.
    flow : DataFrame
        `visit`, `step` and `count`: the rows read, those left out for each reason, and those used.
        Then, of those with a baseline row, how many never came back or were not seen at a visit.
    baseline : DataFrame or None
        As from `Study.describe`. A saved model holds neither this nor the next.
    missing : DataFrame or None
        `visit`, `variable`, the `subjects` who have a row there, and how many are `missing`.
    shareable_baseline
        Internal: `baseline` as the pages show it.

    Examples
    --------
    >>> import refine_py as rp
    >>> study = rp.read_study(rp.simulate_study(100, 3), id="id", visit="week", items="item*")
    >>> rp.refine_fit(study, ntree=50).describe().participants.flow["count"].tolist()[:2]
    [100, 100]
    """

    source: str
    items: tuple[str, ...]
    covariates: tuple[str, ...]
    flow: pd.DataFrame
    baseline: pd.DataFrame | None = None
    missing: pd.DataFrame | None = None
    shareable_baseline: Figures | None = None


def tallied(passed_over: Iterable[PassedOver]) -> tuple[Tally, ...]:
    """Without each row's own time."""
    counts = Counter((visit, re.sub(r" \S+ is ", " is ", why)) for _, visit, why in passed_over)
    return tuple((*kind, count) for kind, count in counts.items())


def flow_table(
    steps: Mapping[str, Mapping[str, int]],
    passed_over: Sequence[Tally],
    absent: Mapping[str, int] | None = None,
) -> pd.DataFrame:
    """From each visit's rows that are `USED`, and those left out for each other reason."""
    rows = []
    for visit in dict.fromkeys([*steps, *(tally[0] for tally in passed_over)]):
        own = {why: count for at, why, count in passed_over if at == visit} | {
            **steps.get(visit, {})
        }
        used = own.pop(USED, 0)
        counts = {ROWS: used + sum(own.values())} | {
            LEFT_OUT + k: count for k, count in own.items() if count
        }
        counts[USED] = used
        if absent and absent.get(visit):
            counts[NEVER_BACK if visit == next(iter(absent)) else NOT_SEEN] = absent[visit]
        rows += [(visit or "(no visit)", *step) for step in counts.items()]
    return pd.DataFrame(rows, columns=["visit", "step", "count"])


def account_steps(accounts: Sequence[Account]) -> dict[str, dict[str, int]]:
    return {
        account.visit: {
            "incomplete": account.incomplete,
            "no usable baseline": account.no_baseline,
            USED: account.used,
        }
        for account in accounts
    }


def missing_table(records: Records) -> pd.DataFrame:
    spec = records.spec
    blanks = {spec.baseline: dict(zip(spec.items, np.isnan(records.answers).T, strict=True))}
    blanks[spec.baseline] |= {
        name: is_missing(covariate) for name, covariate in records.covariates.items()
    }
    blanks |= {
        visit.label: dict(zip(visit.items, np.isnan(visit.values).T, strict=True))
        for visit in records.visits
    }
    rows = [(at, name, len(own), own.sum()) for at in blanks for name, own in blanks[at].items()]
    return pd.DataFrame(rows, columns=["visit", "variable", "subjects", "missing"])


def participants_of(
    records: Records, steps: Mapping[str, Mapping[str, int]], codebook: Codebook,
    by: str | None = None, totals: Sequence[TotalScore] = (), by_arm: bool = False,
) -> Participants:  # fmt: skip
    return Participants(
        records.source,
        records.spec.items,
        records.spec.covariates,
        flow_table(steps, tallied(records.passed_over), records.absent()),
        baseline_table(records, codebook, by, totals),
        missing_table(records),
        shareable_baseline(records, codebook, by, totals, by_arm),
    )
