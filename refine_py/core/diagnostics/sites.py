"""How a model does at a site that it has not seen."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from refine_py.base.arrays import Bools, Floats, Ints, rows_by_group
from refine_py.base.progress import watcher
from refine_py.base.stored import Sizes, private, require
from refine_py.base.wording import listing
from refine_py.core.cohort import Cohort
from refine_py.core.diagnostics.accuracy import CALIBRATION, MEASURES
from refine_py.core.diagnostics.held_out import FOLDS, HeldOut, held_out_forecasts, held_out_results
from refine_py.core.diagnostics.scoring import margin, score_forecasts, unexplained
from refine_py.core.forecasting.model import Model
from refine_py.core.forecasting.predictive import PredictiveDistribution
from refine_py.core.options import Options
from refine_py.errors import CautionWarning, warn

# With fewer, errors that are clustered by site are very wide.
FEW_SITES = 6
SITE_SCORES = (
    "subjects",
    "r2",
    "r2_lower",
    "r2_upper",
    "bias",
    "slope",
    "coverage",
    "carry_forward_r2",
)
# Below this, a site's figures are mostly chance.
SMALL_SITE = 20
# The ordinary R² and that at a new site part if they differ by this much, and not by luck.
CLEAR_GAP = 0.1


@dataclass(frozen=True)
class SiteAccuracy:
    names: Annotated[tuple[str, ...], private("sites")]
    # The last site is all together, and the last output is the items' mean.
    scores: Annotated[
        list[Floats], private("visits", "sites + 1", len(SITE_SCORES), "outputs + 1", finite=False)
    ]

    def _check(self, sizes: Sizes) -> None:
        counts = (scores[:, SITE_SCORES.index("subjects")] for scores in self.scores)
        require(
            all(np.isfinite(count).all() for count in counts), "a site has no count of subjects"
        )


def site_folds(sites: Ints) -> Ints:
    """Each site's fold: its own if they are few, or else one of folds that are alike in size."""
    sizes, totals = np.bincount(sites), np.zeros(FOLDS)
    fold = np.zeros(len(sizes), dtype=np.int64)
    for site in np.argsort(-sizes, kind="stable"):
        fold[site] = totals.argmin()
        totals[fold[site]] += sizes[site]
    return fold


def _scores(found: HeldOut, items: int) -> Floats:
    accuracy = score_forecasts(found, items)
    table = dict(zip(CALIBRATION, accuracy.calibration, strict=True))
    table |= dict(zip(MEASURES, accuracy.with_means(items), strict=True))
    return np.array([table[name] for name in SITE_SCORES])


def score_sites(
    apart: HeldOut, ordinary: HeldOut, sites: Ints, count: int, items: int
) -> tuple[Floats, Bools]:
    """One visit's entry of `scores`; and by output, whether the R² there is clearly lower.

    For all together, R² measures each answer against its own site's mean, as a site would.
    """
    answers = np.where(np.isnan(apart.forecasts), np.nan, apart.answers)
    sums, counts = np.zeros((2, count, answers.shape[1]))
    np.add.at(sums, sites, np.nan_to_num(answers))
    np.add.at(counts, sites, ~np.isnan(answers))
    centres = (sums / np.where(counts, counts, np.nan))[sites]
    # A site's own mean is nearer to its answers than the true one is.
    total, spent = counts.sum(axis=0), (counts > 0).sum(axis=0)
    stretch = np.sqrt((total - 1).clip(0) / np.where(total > spent, total - spent, np.nan))
    theirs, influence = unexplained(
        answers, apart.forecasts, items, answers - (answers - centres) * stretch
    )
    ours, own = unexplained(ordinary.answers, ordinary.forecasts, items)
    parted = theirs - ours > np.maximum(margin(influence - own, apart.subjects), CLEAR_GAP)
    together = _scores(apart, items)
    for name in ("r2_lower", "r2_upper", "carry_forward_r2"):
        together[SITE_SCORES.index(name)] = np.nan
    together[SITE_SCORES.index("r2")] = 1 - theirs
    each = (_scores(apart.subset(rows), items) for rows in rows_by_group(sites, count))
    return np.array([*each, together]), parted


def leave_sites_out(
    cohort: Cohort, options: Options, model: Model, distributions: Sequence[PredictiveDistribution],
    forecasts: Sequence[Floats], results: Sequence[HeldOut], threads: int,
) -> SiteAccuracy:  # fmt: skip
    """`forecasts` and `results` are the ordinary held-out ones."""
    assert cohort.sites is not None
    names, sites = np.unique(cohort.sites, return_inverse=True)
    folds = site_folds(sites)[sites]
    scores, parted = [], []
    for number, items in enumerate(held_out_forecasts(cohort, options, model, folds, threads)):
        visit = cohort.visits[number]
        known = distributions[number], forecasts[number], (folds[visit.rows], items)
        watcher().begin(
            f"Checking visit {visit.label} at new sites", 2 * len(np.unique(known[2][0]))
        )
        apart = held_out_results(cohort, model, number, *known)
        found, gaps = score_sites(
            apart, results[number], sites[apart.subjects], len(names), len(visit.items)
        )
        scores.append(found)
        # Of many items, one would often part by luck.
        parted += [visit.label] if gaps[len(visit.items) :].any() else []
    if parted:
        warn(
            CautionWarning,
            f"at a site that the model has not seen, its R2 at visit {listing(parted)} is clearly "
            "lower than the held-out R2. Report both, and recalibrate the model for a new site",
        )
    return SiteAccuracy(tuple(names.tolist()), scores)
