"""How the subjects seen at a visit differ from the dropouts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from refine_py.base.arrays import Bools, Floats, Ints
from refine_py.base.stored import private, shareable
from refine_py.core.cohort import Cohort
from refine_py.core.forecasting.model import Model
from refine_py.core.scores import weighted_mean
from refine_py.core.totals import output_names, with_totals


@dataclass(frozen=True)
class LastSeen:
    """The same comparison on the answers at the visit before, among the subjects seen there."""

    label: Annotated[str, private()]
    names: Annotated[tuple[str, ...], private("width")]
    means: Annotated[Floats, private(2, "width", finite=False)]
    gaps: Annotated[Floats, private("width", finite=False)]


@dataclass(frozen=True)
class Dropout:
    enrolled: Annotated[int, shareable()]
    # For those who stayed and the dropouts. NaN if either group is empty.
    means: Annotated[Floats | None, private(2, "columns + baseline_totals", finite=False)]
    # Their difference in standard deviations.
    gaps: Annotated[Floats | None, private("columns + baseline_totals", finite=False)]
    # The subjects seen and those enrolled, if they were counted.
    counts: Annotated[Ints | None, shareable(2, "arms")]
    last_seen: Annotated[LastSeen | None, private()]


def _compared(values: Floats, stayed: Bools) -> tuple[Floats, Floats]:
    groups, everyone = np.array([stayed, ~stayed]) * 1.0, np.ones((1, len(values)))
    with np.errstate(all="ignore"):
        means = weighted_mean(groups, values)
        means[:, np.isnan(means).any(axis=0)] = np.nan
        variance = weighted_mean(everyone, (values - weighted_mean(everyone, values)) ** 2)[0]
        return means, (means[0] - means[1]) / np.sqrt(variance)


def compared_values(cohort: Cohort, model: Model, number: int) -> list[tuple[Floats, Bools]]:
    """At baseline, and at the follow-up before if there is one: the values, and who stayed."""
    visit, baseline = cohort.visits[number], cohort.real_baseline
    stayed = np.isin(np.arange(len(baseline)), [*visit.rows, *visit.unused])
    items = baseline[:, cohort.columns.x_idx]
    totals = with_totals(items, cohort.columns.items, model.totals)[:, items.shape[1] :]
    found = [(np.hstack([baseline, totals]), stayed)]
    if number:
        before = cohort.visits[number - 1]
        found.append((with_totals(before.real, before.items, model.totals), stayed[before.rows]))
    return found


def _attendance(baseline: Floats, came: Bools, model: Model) -> Ints:
    treatment = model.treatment
    arms = treatment.arm_of(baseline) if treatment else np.zeros(len(baseline), np.int64)
    members = arms[:, None] == np.arange(len(treatment.arms) if treatment else 1)
    return np.array([members[came].sum(axis=0), members.sum(axis=0)], dtype=np.int64)


def find_dropout(
    cohort: Cohort, model: Model, number: int, as_read: tuple[Floats, Bools] | None
) -> Dropout | None:
    """From a cohort without its absentees. None if every subject came, and was used.

    `as_read` has a table's baselines and who came, since those who cannot be used count too.
    """
    baseline = cohort.real_baseline
    at_baseline, *later = compared_values(cohort, model, number)
    counts = _attendance(*(as_read or (baseline, at_baseline[1])), model)
    if len(np.unique(cohort.visits[number].rows)) == len(baseline) and np.array_equal(*counts):
        return None
    last_seen = None
    if later:
        before = cohort.visits[number - 1]
        names = tuple(output_names(before.items, model.totals))
        last_seen = LastSeen(before.label, names, *_compared(*later[0]))
    return Dropout(len(baseline), *_compared(*at_baseline), counts, last_seen)
