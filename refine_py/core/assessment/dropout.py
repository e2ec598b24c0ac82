"""How those who came to a visit differ from those who did not."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from refine_py.base.arrays import Bools, Floats, Ints
from refine_py.core import privacy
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
    # either group is too small.
    means: Floats
    # Their difference in standard deviations.
    gaps: Floats
    # Earlier releases had neither. Those who came and those enrolled, by arm if there are arms.
    counts: Ints | None = None
    last_seen: LastSeen | None = None


def _compared(values: Floats, stayed: Bools, hidden: bool) -> tuple[Floats, Floats]:
    groups, everyone = np.array([stayed, ~stayed]) * 1.0, np.ones((1, len(values)))
    sizes = groups @ ~np.isnan(values)
    with np.errstate(all="ignore"):
        means = weighted_mean(groups, values)
        means[:, sizes.min(axis=0) < (privacy.LEAST_GROUP if hidden else privacy.CROWD)] = np.nan
        spread = np.sqrt(weighted_mean(everyone, (values - weighted_mean(everyone, values)) ** 2))[
            0
        ]
        if hidden:
            means = privacy.coarse_mean(means, spread, sizes)
            spread = privacy.coarse_spread(spread, len(stayed))
        return means, (means[0] - means[1]) / spread


def find_dropout(cohort: Cohort, fit: Fit, number: int) -> Dropout | None:
    """From a cohort without its absentees. None if every subject was used."""
    visit, everyone, baseline = cohort.visits[number], len(cohort.baseline), cohort.real_baseline
    if (stayed := np.isin(np.arange(everyone), visit.rows)).all():
        return None
    stayed[list(visit.unused)] = True
    items = baseline[:, cohort.columns.x_idx]
    totals = with_totals(items, cohort.columns.items, fit.scores)[:, items.shape[1] :]
    arms = fit.treatment.arm_of(baseline) if fit.treatment else np.zeros(everyone, dtype=np.int64)
    counts = np.array([np.bincount(arms, stayed), np.bincount(arms)], dtype=np.int64)
    last_seen = None
    if number:
        before = cohort.visits[number - 1]
        answers = with_totals(before.real, before.items, fit.scores)
        names = tuple(output_names(before.items, fit.scores))
        found = _compared(answers, stayed[before.rows], fit.publishable)
        last_seen = LastSeen(before.label, names, *found)
    at_baseline = _compared(np.hstack([baseline, totals]), stayed, fit.publishable)
    return Dropout(everyone, *at_baseline, counts, last_seen)
