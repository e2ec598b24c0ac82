"""How those who came to a visit differ from those who did not."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from refine_py.base.arrays import Bools, Floats, Ints
from refine_py.core.assessment.scores import weighted_mean
from refine_py.core.cohort import Cohort
from refine_py.core.fit import Fit
from refine_py.core.totals import output_names, with_totals


@dataclass(frozen=True)
class LastSeen:
    """The same comparison on the answers at the visit before, among those who came to that."""

    label: str
    names: tuple[str, ...]
    means: Floats
    gaps: Floats


@dataclass(frozen=True)
class Dropout:
    enrolled: int
    # For those who stayed and those who left, the baseline's columns and then its totals. NaN if
    # either group is empty.
    means: Floats
    # Their difference in standard deviations.
    gaps: Floats
    # Earlier releases had neither. Those who came and those enrolled, by arm if there are arms.
    counts: Ints | None = None
    last_seen: LastSeen | None = None


def _compared(values: Floats, stayed: Bools) -> tuple[Floats, Floats]:
    groups, everyone = np.array([stayed, ~stayed]) * 1.0, np.ones((1, len(values)))
    with np.errstate(all="ignore"):
        means = weighted_mean(groups, values)
        means[:, np.isnan(means).any(axis=0)] = np.nan
        variance = weighted_mean(everyone, (values - weighted_mean(everyone, values)) ** 2)[0]
        return means, (means[0] - means[1]) / np.sqrt(variance)


def compared_values(cohort: Cohort, fit: Fit, number: int) -> list[tuple[Floats, Bools]]:
    """At baseline, and at the follow-up before if there is one: the values, and who stayed."""
    visit, baseline = cohort.visits[number], cohort.real_baseline
    stayed = np.isin(np.arange(len(baseline)), [*visit.rows, *visit.unused])
    items = baseline[:, cohort.columns.x_idx]
    totals = with_totals(items, cohort.columns.items, fit.scores)[:, items.shape[1] :]
    found = [(np.hstack([baseline, totals]), stayed)]
    if number:
        before = cohort.visits[number - 1]
        found.append((with_totals(before.real, before.items, fit.scores), stayed[before.rows]))
    return found


def find_dropout(cohort: Cohort, fit: Fit, number: int) -> Dropout | None:
    """From a cohort without its absentees. None if every subject was used."""
    baseline = cohort.real_baseline
    if len(np.unique(cohort.visits[number].rows)) == len(baseline):
        return None
    at_baseline, *later = compared_values(cohort, fit, number)
    arms = fit.treatment.arm_of(baseline) if fit.treatment else np.zeros(len(baseline), np.int64)
    counts = np.array([np.bincount(arms, at_baseline[1]), np.bincount(arms)], dtype=np.int64)
    last_seen = None
    if later:
        before = cohort.visits[number - 1]
        names = tuple(output_names(before.items, fit.scores))
        last_seen = LastSeen(before.label, names, *_compared(*later[0]))
    return Dropout(len(baseline), *_compared(*at_baseline), counts, last_seen)
