"""A treatment arm's effect, by ANCOVA. It is kept from the learner, which would shrink it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from refine_py.base.arrays import Floats, Ints
from refine_py.base.blas import one_blas_thread
from refine_py.base.names import matches
from refine_py.base.wording import counted, listing, nearest, option, quoted
from refine_py.core.cohort import Cohort, Columns, Visit
from refine_py.core.linear.ridge import standardize
from refine_py.core.totals import Score, with_totals
from refine_py.errors import InputError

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


@dataclass(frozen=True)
class Treatment:
    name: str
    arms: tuple[str, ...]
    # Its columns in the baseline, and each arm's values there.
    columns: tuple[int, ...]
    codes: Floats
    visits: tuple[Effects, ...]

    def arm_of(self, baseline: Floats) -> Ints:
        """-1 for a row that is in no arm."""
        same = (baseline[:, None, self.columns] == self.codes).all(axis=2)
        return np.where(same.any(axis=1), same.argmax(axis=1), -1)

    def shift(self, number: int, baseline: Floats, items: int) -> Floats:
        """What each row's arm adds to a visit's items. NaN for a row that is in no arm."""
        estimates = self.visits[number].estimates[:, :items]
        return np.vstack([estimates, np.full(items, np.nan)])[self.arm_of(baseline)]

    def removed_from(self, cohort: Cohort) -> Cohort:
        """The answers as they would have been in the reference arm."""
        visits = (
            replace(
                it, values=it.values - self.shift(number, cohort.baseline[it.rows], len(it.items))
            )
            for number, it in enumerate(cohort.visits)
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


def estimate_treatment(cohort: Cohort, wanted: str, scores: Sequence[Score]) -> Treatment:
    treatment = find_arms(cohort, wanted)
    with one_blas_thread():
        effects = tuple(_ancova(cohort, visit, treatment, scores) for visit in cohort.visits)
    return replace(treatment, visits=effects)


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


def _ancova(cohort: Cohort, visit: Visit, treatment: Treatment, scores: Sequence[Score]) -> Effects:
    """With HC2 standard errors, which hold where the arms differ in size and in spread."""
    arms = np.eye(len(treatment.arms))[treatment.arm_of(cohort.baseline[visit.rows])]
    rest = scipy.linalg.orth(
        np.column_stack([np.ones(len(arms)), _adjusters(cohort, visit, treatment, scores)]), 1e-8
    )
    contrasts = arms[:, 1:] - rest @ (rest.T @ arms[:, 1:])
    spare = len(arms) - rest.shape[1] - contrasts.shape[1]
    if (
        arms.sum(axis=0).min() < 2
        or spare < 2
        or np.linalg.matrix_rank(contrasts, 1e-6) < contrasts.shape[1]
    ):
        raise InputError(
            f"visit {visit.label}: the arms of {treatment.name!r} cannot be compared, with "
            f"{listing(f'{it:g}' for it in arms.sum(axis=0))} subjects. Leave out the visit if an "
            "arm has too few, or any covariate that tells the arms apart"
        )
    weights = np.linalg.pinv(contrasts)
    answers = with_totals(visit.values, visit.items, scores)
    estimates = weights @ answers
    residuals = answers - rest @ (rest.T @ answers) - contrasts @ estimates
    leverage = (rest**2).sum(axis=1) + (contrasts * weights.T).sum(axis=1)
    errors = np.sqrt(weights**2 @ (residuals**2 / np.maximum(1 - leverage, 1e-9)[:, None]))
    freedom = (weights**2).sum(axis=1) ** 2 / (weights**4).sum(axis=1) * spare / len(arms)
    zeros = np.zeros(answers.shape[1])
    return Effects(
        np.vstack([zeros, estimates]), np.vstack([zeros, errors]), np.append(spare, freedom)
    )
