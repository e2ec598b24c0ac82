"""A treatment arm's effect, by ANCOVA. It is kept from the learner, which would shrink it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.linalg

from refine_py.base.arrays import Floats, Ints
from refine_py.base.blas import one_blas_thread
from refine_py.base.names import matches
from refine_py.base.wording import counted, listing, nearest, option, quoted
from refine_py.core import privacy
from refine_py.core.cohort import Cohort, Columns, Visit
from refine_py.core.linear.ridge import standardize
from refine_py.core.options import Options
from refine_py.core.sandwich import sandwich_weights, standard_errors
from refine_py.core.totals import Score, total_weights, with_totals
from refine_py.errors import CautionWarning, InputError, warn

MOST_ARMS = 12
# With fewer subjects for each column, adjusting for every item costs more precision than it gains.
SUBJECTS_PER_COLUMN = 10


@dataclass(frozen=True)
class Effects:
    """At one visit, arms x (items and totals). The first arm is the reference, and is all zeros."""

    estimates: Floats
    errors: Floats
    # Degrees of freedom, by arm.
    freedom: Floats
    # With an interaction, arms x items: what each point of an item's baseline above its centre
    # adds to the effect, which is that at the centre.
    slopes: Floats | None = None
    slope_errors: Floats | None = None
    slope_freedom: Floats | None = None
    centres: Floats | None = None
    # Each item's column in the baseline, if it has an interaction.
    columns: Ints | None = None


@dataclass(frozen=True)
class Treatment:
    name: str
    arms: tuple[str, ...]
    # Its columns in the baseline, and each arm's values there.
    columns: tuple[int, ...]
    codes: Floats
    visits: tuple[Effects, ...]
    # The sites that the errors are clustered by, if any.
    clusters: int = 0

    def arm_of(self, baseline: Floats) -> Ints:
        """-1 for a row that is in no arm."""
        same = (baseline[:, None, self.columns] == self.codes).all(axis=2)
        return np.where(same.any(axis=1), same.argmax(axis=1), -1)

    def shift(self, number: int, baseline: Floats, items: int) -> Floats:
        """What each row's arm adds to a visit's items. NaN for a row that is in no arm."""
        effects, arms = self.visits[number], self.arm_of(baseline)
        found = effects.estimates[arms, :items]
        if effects.slopes is not None and effects.centres is not None:
            found = found + effects.slopes[arms] * (baseline[:, effects.columns] - effects.centres)
        return np.where(arms[:, None] < 0, np.nan, found)

    def removed_from(self, cohort: Cohort) -> Cohort:
        """The answers as they would have been in the reference arm."""
        visits = (
            replace(it, values=it.values - self.shift(k, cohort.baseline[it.rows], len(it.items)))
            for k, it in enumerate(cohort.visits)
        )
        return replace(cohort, visits=tuple(visits))


def arm_columns(columns: Columns, wanted: str | None) -> tuple[str, tuple[int, ...]]:
    """The covariate's name, and its own column or the 0/1 columns of its groups."""
    if wanted is None:
        return "", ()
    owned: dict[str, list[int]] = {}
    for index in columns.z_idx:
        name = columns.names[index]
        owned.setdefault(
            wanted if name.startswith(f"{wanted}=") or name == wanted else name.partition("=")[0],
            [],
        ).append(index)
    if len(found := matches(wanted, names := list(owned))) != 1:
        raise InputError(
            f"{option('treatment', wanted)} must be one of the covariates, with at least two arms"
            f"{nearest(wanted, names)} They are {quoted(names) or 'none'}"
        )
    return names[found[0]], tuple(owned[names[found[0]]])


def find_arms(cohort: Cohort, wanted: str) -> Treatment:
    """The arms, with no effect yet. That whose 0/1 columns are all 0 has no name here."""
    name, columns = arm_columns(cohort.columns, wanted)
    values = cohort.baseline[:, columns]
    if (unknown := np.isnan(values).any(axis=1)).any():
        raise InputError(
            f"the arm, {name!r}, is missing for {counted(int(unknown.sum()), 'subject')}; leave "
            "them out"
        )
    labels = [cohort.columns.names[index] for index in columns]
    if labels == [name]:
        codes = np.unique(values)[:, None]
        arms = [f"{code:.15g}" for code in codes.ravel()]
    else:
        codes = np.eye(len(columns) + 1)[:, 1:]
        arms = ["reference", *(label.removeprefix(f"{name}=") for label in labels)]
    treatment = Treatment(name, tuple(arms), columns, codes, ())
    if not 2 <= len(arms) <= MOST_ARMS or (treatment.arm_of(cohort.baseline) < 0).any():
        raise InputError(
            f"a treatment has 2 to {MOST_ARMS} arms, and each subject is in one; {name!r} has "
            f"{counted(len(np.unique(values, axis=0)), 'different value')}"
        )
    return treatment


def estimate_treatment(cohort: Cohort, options: Options, scores: Sequence[Score]) -> Treatment:
    treatment = find_arms(cohort, options.treatment or "")
    effects = tuple(
        estimate_effects(cohort, it, treatment, scores, options) for it in cohort.visits
    )
    if lone := [
        it.label
        for it, own in zip(cohort.visits, effects, strict=True)
        if np.isnan(own.freedom).any()
    ]:
        warn(
            CautionWarning,
            f"at visit {listing(lone)}, an arm's effect cannot be told from one site's, so it has "
            "no interval",
        )
    clusters = 0 if cohort.sites is None else len(set(cohort.sites))
    return replace(treatment, visits=effects, clusters=clusters)


def _adjusters(
    cohort: Cohort, visit: Visit, treatment: Treatment, scores: Sequence[Score]
) -> Floats:
    """The same for every item, so that the effect on a total is the sum of those on its items."""
    items = cohort.items_at(visit)
    totals = with_totals(items, cohort.columns.items, scores)[:, items.shape[1] :]
    if not totals.size:
        totals = standardize(items).values.mean(axis=1, keepdims=True)
    others = cohort.baseline[visit.rows][
        :, [k for k in cohort.columns.z_idx if k not in treatment.columns]
    ]
    known = np.isfinite(others)
    means = np.where(known, others, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    roomy = len(items) >= SUBJECTS_PER_COLUMN * len(cohort.columns.names)
    return standardize(
        np.hstack([items if roomy else totals, np.where(known, others, means)])
    ).values


def _regressed(
    rest: Floats, terms: Floats, answers: Floats, clusters: Ints | None, with_errors: bool
) -> tuple[Floats, Floats, Floats]:
    """The terms' coefficients beside an orthonormal `rest`; each row's influence; and freedom."""
    contrasts = terms - rest @ (rest.T @ terms)
    weights = np.linalg.pinv(contrasts, 1e-9)
    estimates = weights @ answers
    if not with_errors:
        return estimates, np.zeros((0, *estimates.shape)), np.zeros(len(weights))
    residuals = answers - rest @ (rest.T @ answers) - contrasts @ estimates
    basis = np.hstack([rest, scipy.linalg.orth(contrasts, 1e-9)])
    with np.errstate(invalid="ignore"):
        adjusted, freedom = sandwich_weights(basis, weights, clusters)
    return estimates, adjusted.T[:, :, None] * residuals[:, None], freedom


@one_blas_thread()
def estimate_effects(
    cohort: Cohort, visit: Visit, treatment: Treatment, scores: Sequence[Score], options: Options,
    with_errors: bool = True,
) -> Effects:  # fmt: skip
    """By analysis of covariance, with errors that hold where the arms differ in size and spread."""
    arms = np.eye(len(treatment.arms))[treatment.arm_of(cohort.baseline[visit.rows])]
    adjusters = np.column_stack([np.ones(len(arms)), _adjusters(cohort, visit, treatment, scores)])
    rest, others = scipy.linalg.orth(adjusters, 1e-8), arms[:, 1:]
    count, least = others.shape[1], (2 + 2 * options.interaction) if with_errors else 1
    spare = len(arms) - rest.shape[1] - count - options.interaction * (count + 1)
    rank = np.linalg.matrix_rank(others - rest @ (rest.T @ others), 1e-6)
    if arms.sum(axis=0).min() < least or spare < min(least, 2) or rank < count:
        raise InputError(
            f"visit {visit.label}: the arms of {treatment.name!r} cannot be compared, with "
            f"{listing(f'{it:g}' for it in arms.sum(axis=0))} subjects. Leave out the visit if an "
            "arm has too few, or any covariate that tells the arms apart"
        )
    clusters, varying = cohort.sites_at(visit) if with_errors else None, dict[str, Any]()
    if not options.interaction:
        found, influence, freedom = _regressed(rest, others, visit.values, clusters, with_errors)
    else:
        if (positions := cohort.baseline_positions(visit)) is None:
            raise InputError(
                f"visit {visit.label}: {option('interaction')} needs each item at baseline"
            )
        columns = np.array(cohort.columns.x_idx)[positions]
        everyone = standardize(cohort.baseline[:, columns])
        centres = everyone.mean
        if privacy.is_publishable([options.learner]):
            centres = privacy.coarse_mean(centres, everyone.spread, len(cohort.baseline))
        parts = []
        for answers, start in zip(
            visit.values.T, (cohort.baseline[visit.rows][:, columns] - centres).T, strict=True
        ):
            own = scipy.linalg.orth(
                np.column_stack([rest, standardize(start[:, None]).values]), 1e-8
            )
            # Where an arm's subjects all start alike, its slope is unknown and stays 0.
            varies = np.array([np.ptp(start[it > 0]) > 0 for it in arms.T])
            terms = np.hstack([others, others * start[:, None] * (varies[1:] & varies[0])])
            parts.append(_regressed(own, terms, answers[:, None], clusters, with_errors))
        found, influence = (np.concatenate([it[k] for it in parts], axis=-1) for k in (0, 1))
        freedom = np.asarray(np.min([it[2][:count] for it in parts], axis=0), dtype=np.float64)
        zeros = np.zeros(len(columns))
        slope_errors = standard_errors(influence[:, count:], clusters)
        varying = {
            "slopes": np.vstack([zeros, found[count:]]),
            "centres": centres,
            "columns": columns,
        }
        varying["slope_errors"] = np.vstack([zeros, slope_errors])
        varying["slope_freedom"] = np.vstack([zeros, np.transpose([it[2][count:] for it in parts])])
    # A total's effect, and each subject's influence on it, are the sums of its items'.
    sums = total_weights(visit.items, scores)
    errors, zeros = standard_errors(influence[:, :count] @ sums, clusters), np.zeros(sums.shape[1])
    estimates = np.vstack([zeros, found[:count] @ sums])
    return Effects(estimates, np.vstack([zeros, errors]), np.append(spare, freedom), **varying)
