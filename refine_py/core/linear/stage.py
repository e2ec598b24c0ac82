"""One visit's linear stage: the map into stabilised items, and the decoder that undoes it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from refine_py.base.arrays import Floats
from refine_py.base.blas import one_blas_thread
from refine_py.base.r_linalg import column_means, independent_columns, pinv_svd
from refine_py.base.stored import private, shareable
from refine_py.base.wording import by_front, listing, option, quoted
from refine_py.core.cohort import Cohort, Visit
from refine_py.core.linear.reconstruction import (
    OR_ALIGNED,
    Reconstruction,
    least_squares,
    reconstruct,
)
from refine_py.core.linear.redundancy import derived_columns
from refine_py.core.linear.ridge import standardize
from refine_py.core.options import LinearOptions
from refine_py.errors import (
    LostLevelWarning,
    RankDeficientWarning,
    UnstableInverseWarning,
    about_visit,
    warn,
)

# Shifts under this share of an item's size are rounding, or the ridge's own small bias.
NEGLIGIBLE_SHIFT = 1e-4


@dataclass(frozen=True)
class LinearStage:
    B: Annotated[Floats, private("items", "baseline_items")]
    a: Annotated[Floats, private("baseline_items")]
    beta: Annotated[Floats, private("baseline_items", "items")]
    # Added after decoding. Zero in R.
    level: Annotated[Floats, private("items")]
    # The next three describe the training subjects. R's saved models do not hold them.
    baseline_mean: Annotated[Floats | None, private("baseline_items")] = None
    baseline_spread: Annotated[Floats | None, private("baseline_items")] = None
    followup_spread: Annotated[Floats | None, private("items")] = None
    prior_share: Annotated[float, private()] = 0.0

    @one_blas_thread()
    def encode(self, followup: Floats) -> Floats:
        return followup @ self.B + self.a

    def decode(self, stabilized: Floats) -> Floats:
        # Unlike BLAS, einsum rounds a row the same way whichever rows come with it.
        return np.einsum("ri,ij->rj", stabilized - self.a, self.beta) + self.level

    def standardizer(self) -> Floats:
        """What to multiply beta by for standard deviations out per standard deviation in."""
        if self.baseline_spread is None or self.followup_spread is None:
            return np.full(self.beta.shape, np.nan)
        return self.baseline_spread[:, None] / self.followup_spread

    def refitted(self, stabilized: Floats, followup: Floats) -> LinearStage:
        """The paper's ablation: beta by least squares of the follow-up on the learner's output."""
        known = np.isfinite(stabilized).all(axis=1)
        features, mean = standardize(stabilized[known]), column_means(followup[known])
        slopes = np.linalg.lstsq(features.values, followup[known] - mean, rcond=1e-10)[0]
        beta = slopes / features.spread[:, None]
        return replace(self, beta=beta, level=mean - (features.mean - self.a) @ beta)


@dataclass(frozen=True)
class DirectStage:
    """For a learner that forecasts the answers itself, so that only a level is added."""

    level: Annotated[Floats, shareable("items")]
    followup_spread: Annotated[Floats | None, shareable("items")]

    def as_linear(self) -> LinearStage:
        same, zeros = np.eye(len(self.level)), np.zeros(len(self.level))
        return LinearStage(same, zeros, same, self.level, followup_spread=self.followup_spread)


@one_blas_thread()
def fit_linear_stages(cohort: Cohort, options: LinearOptions) -> list[LinearStage]:
    estimates: Iterator[Reconstruction]
    if options.reconstruction == "ols":
        # One visit at a time, so that the warnings come in R's order.
        estimates = (least_squares(cohort, visit, options.ridge) for visit in cohort.visits)
    else:
        for visit in cohort.visits:
            with about_visit(visit.label):
                _warn_if_derived(visit)
        estimates = iter(reconstruct(cohort, options.reconstruction, options.ridge))
    stages = []
    for visit in cohort.visits:
        with about_visit(visit.label):
            stages.append(_invert(cohort, visit, next(estimates), options))
    return stages


def stage_of(
    cohort: Cohort, visit: Visit, B: Floats, pinv_tol: float | None, prior_share: float
) -> LinearStage:
    """With the level restored."""
    baseline, followup = standardize(cohort.items_at(visit)), standardize(visit.values)
    beta = pinv_svd(B, pinv_tol)
    # Decoding as muY + (h - muX) beta is R's decoding plus this. B beta projects onto as many
    # dimensions as its trace, and onto all of them it loses nothing.
    is_whole = np.trace(B @ beta) > len(B) - 0.5
    level = np.zeros(len(B)) if is_whole else followup.mean - followup.mean @ B @ beta
    # An item that is always 0 loses nothing but rounding error.
    if np.abs(level).max() < 1e-12 * np.abs(visit.values).max():
        level = np.zeros(len(B))
    return LinearStage(
        B=B,
        a=baseline.mean - followup.mean @ B,
        beta=beta,
        level=level,
        baseline_mean=baseline.mean,
        baseline_spread=baseline.spread,
        followup_spread=followup.spread,
        prior_share=prior_share,
    )


def _invert(
    cohort: Cohort, visit: Visit, estimate: Reconstruction, options: LinearOptions
) -> LinearStage:
    _warn_if_short_of_rank(cohort, visit, estimate.B)
    stage = stage_of(cohort, visit, estimate.B, options.pinv_tol, estimate.prior_share)
    if options.intercept == "restore":
        return stage
    if options.decoder == "inverse":
        followup = standardize(visit.values)
        _warn_if_level_lost(visit, stage.level, np.abs(followup.mean) + followup.spread)
    return replace(stage, level=np.zeros_like(stage.level))


def _warn_if_derived(visit: Visit) -> None:
    """A shrunken B can always be solved for, so nothing else would show this."""
    if derived := [visit.items[index] for index in derived_columns(visit.values)]:
        warn(
            RankDeficientWarning,
            f"visit {visit.label}: the follow-up items are rank-deficient. Item {quoted(derived)} "
            "repeats or sums other items, as a total score does; leave it out.",
        )


def _warn_if_short_of_rank(cohort: Cohort, visit: Visit, B: Floats) -> None:
    rank = len(independent_columns(B))
    if rank == min(B.shape):
        return
    cause = "Look for constant or repeated items, or too few subjects"
    centred = standardize(cohort.items_at(visit)).values
    redundant = np.delete(cohort.columns.items, independent_columns(centred))
    if len(redundant) and len(centred) > B.shape[1]:
        cause = f"Baseline item {quoted(redundant)} is constant, or repeats or sums other items"
    warn(
        UnstableInverseWarning,
        f"visit {visit.label}: B has rank {rank} of {min(B.shape)}, so its inverse, beta, is "
        f"unstable. {cause}; leave such items out{OR_ALIGNED}.",
    )


def _warn_if_level_lost(visit: Visit, lost: Floats, sizes: Floats) -> None:
    shifted = [j for j in np.argsort(-np.abs(lost)) if abs(lost[j]) > NEGLIGIBLE_SHIFT * sizes[j]]
    if shifted:
        shifts = listing(f"{visit.items[j]!r} by {-lost[j]:+.3g}" for j in shifted)
        remedy = f"Pass {option('intercept', 'restore')}{by_front('', r=' to refine_fit')}"
        warn(
            LostLevelWarning,
            f"visit {visit.label}: B cannot be fully inverted, so every forecast is off, as in R: "
            f"{shifts}. {remedy} to correct this.",
        )
