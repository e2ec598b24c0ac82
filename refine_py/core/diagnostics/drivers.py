"""Which baseline column predicts which later answer, by least squares of each on them all."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from scipy.special import stdtr, stdtrit

from refine_py.base.arrays import Bools, Floats, Ints, alike_columns
from refine_py.base.blas import one_blas_thread
from refine_py.base.stored import Sizes, private, require
from refine_py.core.cohort import Cohort, Visit
from refine_py.core.forecasting.model import Model, VisitModel
from refine_py.core.linear.ridge import standardize
from refine_py.core.sandwich import sandwich_weights
from refine_py.core.totals import totals_at, with_totals

Between = Literal["items", "totals"]
# False discovery rates, over all visits: for effects on a different item or total, and for each
# one's effect on itself. They add up to the probability of naming anything in pure noise.
RATE, OWN_RATE = 0.04, 0.01
# Subjects beyond the regression's terms.
LEAST_SPARE = 5
POWER = 0.8
_SOURCES_AT_ONCE = 64


@dataclass(frozen=True)
class Drivers:
    """At one visit. NaN where the data cannot tell."""

    effects: Annotated[Floats, private("sources", "targets", finite=False)]
    errors: Annotated[Floats, private("sources", "targets", finite=False)]
    degrees_of_freedom: Annotated[Floats, private("sources", "targets", finite=False)]
    # The source's standard deviation over the target's.
    standardizer: Annotated[Floats, private("sources", "targets", finite=False)]
    supported: Annotated[Bools, private("sources", "targets")]
    subjects: Annotated[Ints, private("targets")]

    def _check(self, sizes: Sizes) -> None:
        require(not (self.errors <= 0).any(), "a driver's standard error is not above zero")

    @property
    def p(self) -> Floats:
        return np.asarray(2 * stdtr(self.degrees_of_freedom, -np.abs(self.effects) / self.errors))

    def detectable(self, tests: int) -> Floats:
        """The standardised effect that would usually be supported, if it were the only one."""
        reach = stdtrit(self.degrees_of_freedom, 1 - RATE / max(tests, 1) / 2) + stdtrit(
            self.degrees_of_freedom, POWER
        )
        return np.asarray(reach * self.errors * self.standardizer)


def pairs(model: Model, visit: VisitModel, between: Between) -> tuple[list[str], list[str], Bools]:
    """The sources, the targets, and which pairs are an effect of something on itself."""
    sides = [
        [(total.name, set(total.weights)) for total in totals_at(model.totals, items)]
        if between == "totals"
        else [(item, {item}) for item in items]
        for items in (model.columns.items, visit.items)
    ]
    sides[0] += [(model.columns.names[index], set()) for index in model.columns.z_idx]
    own = np.array([[not a.isdisjoint(b) for _, b in sides[1]] for _, a in sides[0]], dtype=bool)
    sources, targets = ([name for name, _ in side] for side in sides)
    return sources, targets, own.reshape(len(sources), len(targets))


def _robust_errors(
    basis: Floats, weights: Floats, residuals: Floats, clusters: Ints | None
) -> tuple[Floats, Floats]:
    adjusted, degrees_of_freedom = sandwich_weights(basis, weights, clusters)
    if clusters is None:
        return np.sqrt(adjusted**2 @ residuals**2), degrees_of_freedom
    members = (clusters == cluster for cluster in np.unique(clusters))
    return np.sqrt(
        sum((adjusted[:, rows] @ residuals[rows]) ** 2 for rows in members)
    ), degrees_of_freedom


def _regressed(features: Floats, answers: Floats, clusters: Ints | None) -> Floats:
    """The first four fields of `Drivers`."""
    found, count = np.full((4, features.shape[1], answers.shape[1]), np.nan), len(features)
    if count <= LEAST_SPARE + 1 or not features.size:
        return found
    x, y = standardize(features), standardize(answers)
    left, sizes, right = np.linalg.svd(x.values, full_matrices=False)
    rank = int((sizes > 1e-7 * sizes[0]).sum())
    left, sizes, right, spare = left[:, :rank], sizes[:rank], right[:rank], count - rank - 1
    if spare < LEAST_SPARE:
        return found
    # A column that the others add up to has no effect of its own.
    told_apart = (right**2).sum(axis=0) > 1 - 1e-9
    ratio = x.spread[:, None] / y.spread
    basis = np.column_stack([np.full(count, count**-0.5), left])
    residuals, places = y.values - left @ (left.T @ y.values), np.flatnonzero(told_apart)
    for start in range(0, len(places), _SOURCES_AT_ONCE):
        some = places[start : start + _SOURCES_AT_ONCE]
        weights = right.T[some] / sizes @ left.T
        errors, degrees_of_freedom = _robust_errors(basis, weights, residuals, clusters)
        # If the few who give a rare answer happen to agree later, robust errors are far too small.
        usual = np.sqrt(np.outer((weights**2).sum(axis=1), (residuals**2).sum(axis=0) / spare))
        found[0, some] = weights @ y.values / ratio[some]
        found[1, some] = np.maximum(np.maximum(errors, usual), 1e-9) / ratio[some]
        found[2, some], found[3, some] = degrees_of_freedom[:, None], ratio[some]
    found[:, :, np.ptp(answers, axis=0) == 0] = np.nan
    return found


def _totals_at_baseline(model: Model, items: Floats) -> Floats:
    """One that narrower totals add up to is blank, or none of them could be told apart."""
    names, kept = model.columns.items, list[list[float]]()
    totals = with_totals(items, names, model.totals)[:, len(names) :]
    scores = totals_at(model.totals, names)
    for place in np.argsort([len(score.weights) for score in scores], kind="stable"):
        weights = [scores[place].weights.get(name, 0.0) for name in names]
        if np.linalg.matrix_rank([*kept, weights]) > len(kept):
            kept.append(weights)
        else:
            totals[:, place] = np.nan
    return totals


def sources_and_targets(
    cohort: Cohort, model: Model, visit: Visit, between: Between
) -> tuple[Floats, Floats]:
    features, answers, items = cohort.features_at(visit), visit.real, len(model.columns.items)
    if between == "totals":
        features = np.hstack([_totals_at_baseline(model, features[:, :items]), features[:, items:]])
        answers = with_totals(answers, visit.items, model.totals)[:, len(visit.items) :]
    return features, answers


def _at_visit(cohort: Cohort, model: Model, visit: Visit, between: Between) -> Drivers:
    features, answers = sources_and_targets(cohort, model, visit, between)
    used = np.flatnonzero(np.isfinite(features).any(axis=0))
    known = np.isfinite(answers) & np.isfinite(features[:, used]).all(axis=1, keepdims=True)
    clusters = cohort.sites_at(visit)
    if clusters is None and len(np.unique(visit.rows)) < len(visit.rows):
        clusters = visit.rows
    found = np.full((4, features.shape[1], answers.shape[1]), np.nan)
    for rows, targets in alike_columns(known):
        found[:, used[:, None], targets] = _regressed(
            features[rows][:, used],
            answers[rows][:, targets],
            None if clusters is None else clusters[rows],
        )
    effects, errors, degrees_of_freedom, ratio = found
    return Drivers(
        effects, errors, degrees_of_freedom, ratio, np.zeros(ratio.shape, bool), known.sum(axis=0)
    )


def _threshold(p: Sequence[Floats], rate: float) -> float:
    """The greatest p that passes (Benjamini and Hochberg, 1995), or -1."""
    ordered = np.sort(np.concatenate(p))
    ordered = ordered[~np.isnan(ordered)]
    passing = ordered * len(ordered) <= rate * np.arange(1, len(ordered) + 1)
    return float(ordered[passing].max(initial=-1))


@one_blas_thread()
def find_drivers(cohort: Cohort, model: Model, between: Between) -> list[Drivers]:
    with np.errstate(invalid="ignore", over="ignore"):
        found = [_at_visit(cohort, model, visit, between) for visit in cohort.attendees.visits]
    tests = [
        (drivers.p, pairs(model, visit, between)[2])
        for drivers, visit in zip(found, model.visits, strict=True)
    ]
    of_others = _threshold([p[~own] for p, own in tests], RATE)
    of_itself = _threshold([p[own] for p, own in tests], OWN_RATE)
    return [
        replace(drivers, supported=p <= np.where(own, of_itself, of_others))
        for drivers, (p, own) in zip(found, tests, strict=True)
    ]
