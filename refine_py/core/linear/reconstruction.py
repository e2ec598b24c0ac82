"""Estimating B, which reconstructs baseline items from follow-up items."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from refine_py.base.arrays import Floats
from refine_py.base.r_linalg import EPSILON, column_means, independent_columns
from refine_py.base.wording import beyond_r, counted, option, quoted
from refine_py.core.cohort import Cohort, Visit
from refine_py.core.linear.ridge import aligned_bases, best_mix, choose_penalty, ridge, standardize
from refine_py.errors import InputError, RankDeficientWarning, SingularSystemError, warn

OR_ALIGNED = beyond_r(f", or use {option('reconstruction', 'aligned')}")


@dataclass(frozen=True)
class Reconstruction:
    B: Floats
    # The share of B's degrees of freedom that the prior sets, from 0 to 1.
    prior_share: float = 0.0
    penalty: float | None = None
    pooled_penalty: float | None = None


def least_squares(cohort: Cohort, visit: Visit, added_ridge: float) -> Reconstruction:
    """R's estimate, through the normal equations."""
    baseline = cohort.items_at(visit)
    centred = visit.values - column_means(visit.values)
    with np.errstate(over="ignore", invalid="ignore"):
        gram, cross = centred.T @ centred, centred.T @ (baseline - column_means(baseline))
    if not (np.isfinite(gram).all() and np.isfinite(cross).all()):
        raise InputError(f"visit {visit.label}: the values are too large to square; rescale them")
    counted_items = independent_columns(gram)
    if len(counted_items) < len(gram):
        warn(
            RankDeficientWarning,
            f"visit {visit.label}: the follow-up items are rank-deficient, with rank "
            f"{len(counted_items)} of {len(gram)}, so {option('ridge', added_ridge)} was added, as "
            f"in R, and beta is arbitrary. {_rank_cause(visit, gram)}",
        )
        gram = gram + added_ridge * np.eye(len(gram))
    factors, pivots, zero_pivot = lapack.dgetrf(gram)
    if zero_pivot or lapack.dgecon(factors, np.linalg.norm(gram, 1))[0] < EPSILON:
        raise SingularSystemError(
            f"visit {visit.label}: the follow-up items give a singular system, even with "
            f"{option('ridge', added_ridge)}. " + _rank_cause(visit, centred.T @ centred)
        )
    return Reconstruction(np.ascontiguousarray(lapack.dgetrs(factors, pivots, cross)[0]))


def _rank_cause(visit: Visit, gram: Floats) -> str:
    if len(visit.rows) <= len(gram):
        return (
            f"There are {counted(len(visit.rows), 'subject')} for {counted(len(gram), 'item')}; "
            f"use fewer items{OR_ALIGNED}."
        )
    names = np.array(visit.items)
    spread = np.sqrt(np.diagonal(gram))
    if (spread == 0).any():
        return f"Item {quoted(names[spread == 0])} is constant at this visit; leave it out."
    unit_free = independent_columns(gram / np.outer(spread, spread))
    if len(unit_free) < len(gram):
        return (
            f"Item {quoted(np.delete(names, unit_free))} repeats or sums other items, as a total "
            "score does; leave it out."
        )
    return (
        f"Items {quoted(names[[spread.argmin(), spread.argmax()]])} differ in spread by a factor "
        f"of {spread.max() / spread.min():.1g}; rescale the items to similar units."
    )


@dataclass(frozen=True)
class Resample:
    """What a bootstrap refit keeps from the fit to all the data, and its source of randomness."""

    original: Sequence[Reconstruction]
    generator: np.random.Generator


def reconstruct(
    cohort: Cohort, method: str, added_ridge: float, resample: Resample | None = None
) -> list[Reconstruction]:
    """B for every visit. Penalties are chosen from the data, or kept by a `resample`."""
    if method == "ols":
        return [least_squares(cohort, visit, added_ridge) for visit in cohort.visits]
    baselines = [standardize(cohort.items_at(visit)) for visit in cohort.visits]
    followups = [standardize(visit.values) for visit in cohort.visits]
    xs, ys = [part.values for part in baselines], [part.values for part in followups]
    priors = [
        _prior(cohort, visit, x, y, method)
        for visit, x, y in zip(cohort.visits, xs, ys, strict=True)
    ]
    pooled_share, pooled_penalty = 1.0, None
    if method == "pooled":
        priors, pooled_share, pooled_penalty = _pool(cohort, xs, ys, priors, resample)
    # Inverting B magnifies its noise, so the aligned prior is left only on clear evidence.
    cautious = method != "ridge"
    estimates = []
    for number, (visit, x, y, prior) in enumerate(zip(cohort.visits, xs, ys, priors, strict=True)):
        unexplained = x - y @ prior
        kept = resample.original[number].penalty if resample else None
        penalty = kept or choose_penalty(y, unexplained, visit.rows, cautious)
        departure, share = _departure(y, unexplained, penalty, resample)
        B = (prior + departure) * baselines[number].spread / followups[number].spread[:, None]
        estimates.append(Reconstruction(B, share * pooled_share, penalty, pooled_penalty))
    return estimates


def _departure(
    features: Floats, targets: Floats, penalty: float, resample: Resample | None
) -> tuple[Floats, float]:
    if resample is None:
        return ridge(features, targets, penalty)
    # Resampling alone would treat the prior as certain. The penalty implies how far off it may be.
    noise = resample.generator.normal(size=(features.shape[1], targets.shape[1]))
    shift = noise * targets.std(axis=0) / np.sqrt(penalty * len(features))
    departure, share = ridge(features, targets - features @ shift, penalty)
    return departure + shift, share


def _prior(cohort: Cohort, visit: Visit, x: Floats, y: Floats, method: str) -> Floats:
    if method == "ridge":
        return np.zeros((y.shape[1], x.shape[1]))
    positions = cohort.baseline_positions(visit)
    if positions is None:
        raise InputError(
            f"visit {visit.label}: {option('reconstruction', method)} pairs each follow-up item "
            f"with its baseline item, but there is none for "
            f"{quoted(item for item in visit.items if item not in cohort.columns.items)}; "
            f"give both the same names, or use {option('reconstruction', 'ridge')}"
        )
    return best_mix(y, x, aligned_bases(x, y, positions))


def _pool(
    cohort: Cohort,
    xs: list[Floats],
    ys: list[Floats],
    priors: list[Floats],
    resample: Resample | None,
) -> tuple[list[Floats], float, float]:
    """Add to each prior one departure that all visits share, scaled by the visit's persistence."""
    if len({visit.items for visit in cohort.visits}) > 1:
        raise InputError(
            f"{option('reconstruction', 'pooled')} needs the same items at every visit"
        )
    sizes = np.array([np.linalg.norm(prior) for prior in priors])
    sizes /= sizes.mean() or 1.0
    features = np.concatenate([size * y for size, y in zip(sizes, ys, strict=True)])
    targets = np.concatenate([x - y @ prior for x, y, prior in zip(xs, ys, priors, strict=True)])
    subjects = np.concatenate([visit.rows for visit in cohort.visits])
    kept = resample.original[0].pooled_penalty if resample else None
    penalty = kept or choose_penalty(features, targets, subjects, cautious=True)
    shared, share = _departure(features, targets, penalty, resample)
    pooled = [prior + size * shared for prior, size in zip(priors, sizes, strict=True)]
    return pooled, share, penalty
