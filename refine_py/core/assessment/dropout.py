"""Where most subjects are gone, how those who stayed differ at baseline from those who left."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from refine_py.base.arrays import Floats
from refine_py.core import privacy
from refine_py.core.assessment.scores import weighted_mean
from refine_py.core.cohort import Cohort, Visit
from refine_py.core.totals import Score, with_totals


@dataclass(frozen=True)
class Dropout:
    enrolled: int
    # For those who stayed and those who left, the baseline's columns and then its totals. NaN if
    # either group is too small.
    means: Floats
    # Their difference in standard deviations.
    gaps: Floats


def find_dropout(
    cohort: Cohort, visit: Visit, scores: Sequence[Score], hidden: bool
) -> Dropout | None:
    stayed = np.isin(np.arange(len(cohort.baseline)), visit.rows)
    if stayed.mean() >= 0.5:
        return None
    items = cohort.baseline[:, cohort.columns.x_idx]
    totals = with_totals(items, cohort.columns.items, scores)[:, items.shape[1] :]
    values = np.hstack([cohort.baseline, totals])
    groups = np.array([stayed, ~stayed]) * float(
        stayed.sum() >= (privacy.LEAST_GROUP if hidden else privacy.CROWD)
    )
    with np.errstate(all="ignore"):
        means, everyone = weighted_mean(groups, values), np.ones((1, len(values)))
        spread = np.sqrt(weighted_mean(everyone, (values - weighted_mean(everyone, values)) ** 2))
        if hidden:
            sizes = groups.sum(axis=1)
            means = np.array(
                [privacy.coarse_mean(it, spread[0], n) for it, n in zip(means, sizes, strict=True)]
            )
            spread = privacy.coarse_spread(spread, len(stayed))
        return Dropout(len(stayed), means, ((means[0] - means[1]) / spread)[0])
