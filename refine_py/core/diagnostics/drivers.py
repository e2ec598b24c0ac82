"""Which baseline column predicts which later answer, by least squares of each on them all.

Among the subjects seen, dropout makes false effects. So where the model allows for it, the
regression also has what was unexpected in each earlier visit. Those residuals average 0 among all
who started, whatever the baseline, so the baseline's coefficients are then about everyone. This is
the factored likelihood of Little and Rubin (2019, chapter 7).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from refine_py.base.arrays import Bools, Floats, Ints, alike_columns, rows_by_group
from refine_py.base.blas import one_blas_thread
from refine_py.base.stored import Sizes, private, require
from refine_py.core.cohort import Cohort, Visit
from refine_py.core.diagnostics.sources import Between, Sources, sources_at
from refine_py.core.forecasting.model import Model, VisitModel
from refine_py.core.linear.ridge import standardize
from refine_py.core.missing.completing import VISITS_BACK
from refine_py.core.sandwich import sandwich_weights
from refine_py.core.totals import totals_at, with_totals

# False discovery rates, over all visits: for effects on a different item or total, and for each
# one's effect on itself. They add up to the probability of naming anything in pure noise.
RATE, OWN_RATE = 0.04, 0.01
# Subjects beyond the regression's terms.
LEAST_SPARE = 5
POWER = 0.8
_SOURCES_AT_ONCE = 64
# With fewer spare subjects for each earlier answer, their principal components stand in for them.
SUBJECTS_PER_RESIDUAL = 8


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
    # As in `Sources`. None where they are just the baseline's columns.
    covariates: Annotated[dict[str, str] | None, private()] = None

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


def covariates_of(model: Model, drivers: Drivers) -> dict[str, str]:
    if drivers.covariates is not None:
        return drivers.covariates
    levels = model.recipe.levels if model.recipe else {}
    references = {f"{name}={level}": own[0] for name, own in levels.items() for level in own}
    names = (model.columns.names[index] for index in model.columns.z_idx)
    return {name: references.get(name, "") for name in names}


def pairs(
    model: Model, visit: VisitModel, drivers: Drivers, between: Between
) -> tuple[list[str], list[str], Bools]:
    """The sources, the targets, and which pairs are an effect of something on itself."""
    sides = [
        [(total.name, set(total.weights)) for total in totals_at(model.totals, items)]
        if between == "totals"
        else [(item, {item}) for item in items]
        for items in (model.columns.items, visit.items)
    ]
    sides[0] += [(name, set()) for name in covariates_of(model, drivers)]
    own = np.array([[not a.isdisjoint(b) for _, b in sides[1]] for _, a in sides[0]], dtype=bool)
    sources, targets = ([name for name, _ in side] for side in sides)
    return sources, targets, own.reshape(len(sources), len(targets))


class _Design:
    """Some subjects' rows of a regression, in standard scores."""

    def __init__(self, features: Floats, rows: Ints) -> None:
        self.rows, self.scores = rows, standardize(features[rows])
        left, sizes, right = np.linalg.svd(self.scores.values, full_matrices=False)
        rank = int((sizes > 1e-7 * sizes[0]).sum())
        self.left, self.inverse = left[:, :rank], right[:rank].T / sizes[:rank]
        self.spare = len(rows) - rank - 1
        # A column that the others add up to has no effect of its own.
        self.told_apart = (right[:rank] ** 2).sum(axis=0) > 1 - 1e-9

    def residuals(self, centred: Floats) -> Floats:
        return np.asarray(centred - self.left @ (self.left.T @ centred))

    def weights(self, columns: Ints) -> Floats:
        """What makes these columns' coefficients of the answers, for one unit of each."""
        return self.inverse[columns] @ self.left.T / self.scores.spread[columns, None]

    def sandwich(self, columns: Ints, clusters: Ints | None) -> tuple[Floats, Floats]:
        basis = np.column_stack([np.full(len(self.rows), len(self.rows) ** -0.5), self.left])
        own = None if clusters is None else clusters[self.rows]
        return sandwich_weights(basis, self.weights(columns), own)


class _Earlier(NamedTuple):
    design: _Design
    # All subjects x the residuals' principal components, and 0 for those who were not there.
    residuals: Floats


def _variances(parts: Sequence[tuple[Ints, Floats, Floats]], clusters: Ints | None) -> Floats:
    """Sources x targets, from each regression's rows, `sandwich` weights and residuals."""
    if clusters is None:
        # One visit's residuals are uncorrelated with another's.
        return np.asarray(sum(weights**2 @ residuals**2 for _, weights, residuals in parts))

    members = [rows_by_group(clusters[rows], clusters.max() + 1) for rows, _, _ in parts]

    def pull(cluster: int) -> Floats:
        each = zip((own[cluster] for own in members), parts, strict=True)
        return np.asarray(sum(weights[:, own] @ errors[own] for own, (_, weights, errors) in each))

    return np.asarray(sum(pull(cluster) ** 2 for cluster in np.unique(clusters)))


def _regressed(
    features: Floats, earlier: Sequence[_Earlier], rows: Ints, answers: Floats,
    clusters: Ints | None,
) -> Floats:  # fmt: skip
    """The first four fields of `Drivers`. `features` and `clusters` are of all subjects."""
    width = features.shape[1]
    found = np.full((4, width, answers.shape[1]), np.nan)
    if len(rows) <= LEAST_SPARE + 1 or not features.size:
        return found
    design = _Design(np.hstack([features, *(visit.residuals for visit in earlier)]), rows)
    if design.spare < LEAST_SPARE:
        return found
    y = standardize(answers)
    residuals, carried, start = design.residuals(y.values), [], width
    for visit in earlier:
        columns = start + np.arange(visit.residuals.shape[1])
        carried.append(visit.residuals[visit.design.rows] @ (design.weights(columns) @ y.values))
        start += len(columns)
    places = np.flatnonzero(design.told_apart[:width])
    for first in range(0, len(places), _SOURCES_AT_ONCE):
        some = places[first : first + _SOURCES_AT_ONCE]
        weights, (adjusted, degrees_of_freedom) = (
            design.weights(some),
            design.sandwich(some, clusters),
        )
        # An error in an earlier visit's regression is carried into this one.
        before = [
            (visit.design.rows, visit.design.sandwich(some, clusters)[0], own)
            for visit, own in zip(earlier, carried, strict=True)
        ]
        robust = _variances([(rows, adjusted, residuals), *before], clusters)
        # If the few who give a rare answer happen to agree later, robust errors are far too small.
        usual = np.outer((weights**2).sum(axis=1), (residuals**2).sum(axis=0) / design.spare)
        variance = np.maximum(robust, usual + _variances(before, None))
        spread = design.scores.spread[some, None]
        found[0, some] = weights @ y.values * y.spread
        found[1, some] = np.maximum(np.sqrt(variance), 1e-9 / spread) * y.spread
        found[2, some], found[3, some] = degrees_of_freedom[:, None], spread / y.spread
    found[:, :, np.ptp(answers, axis=0) == 0] = np.nan
    return found


def _earlier_visits(
    visits: Sequence[Visit], features: Floats, usable: Bools, room: int
) -> list[_Earlier]:
    """With `room` columns of residuals among them all."""
    found: list[_Earlier] = []
    for visit in visits:
        visit = visit.subset(usable[visit.rows] & np.isfinite(visit.values).all(axis=1))
        known = np.hstack([features, *(before.residuals for before in found)])
        if len(visit.rows) < known.shape[1] + 1 + LEAST_SPARE or not known.size:
            continue
        design = _Design(known, visit.rows)
        own = design.residuals(standardize(visit.values).values)
        axes, sizes, _ = np.linalg.svd(own, full_matrices=False)
        kept = min(max(room // len(visits), 1), int((sizes > 1e-6).sum()))
        residuals = np.zeros((len(features), kept))
        residuals[visit.rows] = axes[:, :kept]
        found.append(_Earlier(design, residuals))
    return found


def targets_at(model: Model, visit: Visit, between: Between) -> Floats:
    if between == "items":
        return visit.real
    return with_totals(visit.real, visit.items, model.totals)[:, len(visit.items) :]


def _at_visit(
    cohort: Cohort, visit: Visit, before: Sequence[Visit], sources: Sources, answers: Floats
) -> Drivers:
    used = np.flatnonzero(np.isfinite(sources.values[visit.rows]).any(axis=0))
    features = np.hstack([sources.values[:, used], sources.rare])
    usable = np.asarray(np.isfinite(features).all(axis=1))
    known = np.isfinite(answers) & usable[visit.rows, None]
    clusters = None if cohort.sites is None else np.unique(cohort.sites, return_inverse=True)[1]
    if clusters is None and len(np.unique(visit.rows)) < len(visit.rows):
        clusters = np.arange(len(features))
    room = (len(visit.rows) - features.shape[1]) // SUBJECTS_PER_RESIDUAL
    earlier = _earlier_visits(before, features, usable, room)
    found = np.full((4, sources.values.shape[1], answers.shape[1]), np.nan)
    for rows, targets in alike_columns(known):
        own = _regressed(features, earlier, visit.rows[rows], answers[rows][:, targets], clusters)
        found[:, used[:, None], targets] = own[:, : len(used)]
    effects, errors, degrees_of_freedom, ratio = found
    supported, subjects = np.zeros(ratio.shape, bool), known.sum(axis=0)
    return Drivers(
        effects, errors, degrees_of_freedom, ratio, supported, subjects, sources.covariates
    )


def _threshold(p: Sequence[Floats], rate: float) -> float:
    """The greatest p that passes (Benjamini and Hochberg, 1995), or -1."""
    ordered = np.sort(np.concatenate(p))
    ordered = ordered[~np.isnan(ordered)]
    passing = ordered * len(ordered) <= rate * np.arange(1, len(ordered) + 1)
    return float(ordered[passing].max(initial=-1))


@one_blas_thread()
def find_drivers(cohort: Cohort, model: Model, between: Between) -> list[Drivers]:
    visits, found = cohort.attendees.visits, []
    for number, visit in enumerate(visits):
        is_adjusted = not cohort.visits[number].came.all()
        before = visits[max(number - VISITS_BACK, 0) : number] if is_adjusted else ()
        sources = sources_at(cohort, model, visit, between)
        with np.errstate(invalid="ignore", over="ignore", under="ignore"):
            found.append(
                _at_visit(cohort, visit, before, sources, targets_at(model, visit, between))
            )
    tests = [
        (drivers.p, pairs(model, visit, drivers, between)[2])
        for drivers, visit in zip(found, model.visits, strict=True)
    ]
    of_others = _threshold([p[~own] for p, own in tests], RATE)
    of_itself = _threshold([p[own] for p, own in tests], OWN_RATE)
    return [
        replace(drivers, supported=p <= np.where(own, of_itself, of_others))
        for drivers, (p, own) in zip(found, tests, strict=True)
    ]
