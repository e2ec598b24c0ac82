"""A treatment arm's effect, by ANCOVA. It is kept from the learner, which would shrink it."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import scipy.linalg

from refine_py.base.arrays import Floats, Ints, alike_columns
from refine_py.base.blas import one_blas_thread
from refine_py.base.names import matches
from refine_py.base.progress import watcher
from refine_py.base.stored import Sizes, private, require, shareable
from refine_py.base.wording import counted, listing, nearest, option, quoted
from refine_py.core import privacy
from refine_py.core.cohort import Cohort, Columns, Visit
from refine_py.core.folds import fold_numbers
from refine_py.core.linear.ridge import standardize
from refine_py.core.missing.completing import complete_visits
from refine_py.core.options import Options
from refine_py.core.sandwich import sandwich_weights, standard_errors
from refine_py.core.totals import TotalScore, total_weights, with_totals
from refine_py.errors import (
    CautionWarning,
    DroppedRowsWarning,
    InputError,
    RefineWarning,
    about_visit,
    warn,
)

MOST_ARMS, LEAST_IN_ARM = 12, 2
JACKKNIFE_GROUPS = 50
# With fewer subjects for each column, adjusting for every item costs more precision than it gains.
SUBJECTS_PER_COLUMN = 10


@dataclass(frozen=True)
class Effects:
    """At one visit, arms x (items and totals). The first arm is the reference, and is all zeros.

    An arm that was not there is NaN. If that is the first, the others count from the next.
    """

    estimates: Annotated[Floats, shareable("arms", "outputs", finite=False)]
    errors: Annotated[Floats, shareable("arms", "outputs", finite=False)]
    degrees_of_freedom: Annotated[Floats, shareable("arms", finite=False)]
    # With an interaction, arms x items: what each point of an item's baseline above its centre
    # adds to the effect, which is that at the centre.
    slopes: Annotated[Floats | None, shareable("arms", "items", finite=False)] = None
    slope_errors: Annotated[Floats | None, shareable("arms", "items", finite=False)] = None
    slope_degrees_of_freedom: Annotated[Floats | None, shareable("arms", "items", finite=False)] = (
        None
    )
    centres: Annotated[Floats | None, shareable("items")] = None
    # Each item's column in the baseline, if it has an interaction.
    columns: Annotated[Ints | None, shareable("items")] = None
    # The real answers behind each item and total, if they were counted.
    subjects: Annotated[Ints | None, shareable("outputs")] = None

    def _check(self, sizes: Sizes) -> None:
        parts = self.slope_errors, self.slope_degrees_of_freedom, self.centres, self.columns
        is_whole = all((part is None) == (self.slopes is None) for part in parts)
        require(is_whole, "an interaction is incomplete")
        require(
            self.columns is None or np.isin(self.columns, sizes["model"].columns.x_idx).all(),
            "an arm's effect varies with a column that is no item",
        )


@dataclass(frozen=True)
class Treatment:
    name: Annotated[str, shareable()]
    arms: Annotated[tuple[str, ...], shareable()]
    # Its columns in the baseline, and each arm's values there.
    columns: Annotated[tuple[int, ...], shareable("arm_columns")]
    codes: Annotated[Floats, shareable("arms", "arm_columns")]
    visits: Annotated[tuple[Effects, ...], shareable("visits")]
    # The sites that the errors are clustered by, if any.
    clusters: Annotated[int, shareable()] = 0
    # Where forecasts use `protected_effects`, the exact ones.
    exact: Annotated[tuple[Effects, ...] | None, private("visits")] = None

    def _check(self, sizes: Sizes) -> None:
        require(
            self.arms[1:] and self.columns and {*self.columns} <= {*sizes["model"].columns.z_idx},
            "its treatment is not among its covariates",
        )

    @property
    def estimated(self) -> Treatment:
        return replace(self, visits=self.exact or self.visits, exact=None)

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


def arm_numbers(cohort: Cohort, options: Options) -> Ints:
    if options.treatment is None:
        return np.zeros(len(cohort.baseline), dtype=np.int64)
    return find_arms(cohort, options.treatment).arm_of(cohort.baseline)


def in_comparable_arms(cohort: Cohort, options: Options) -> Cohort:
    """Without those whose arm is not known, or has next to nobody at a visit."""
    name, columns = arm_columns(cohort.columns, options.treatment)
    if (unknown := np.isnan(cohort.baseline[:, columns]).any(axis=1)).any():
        cause = f"the arm, {name!r}, is missing for {counted(int(unknown.sum()), 'subject')}"
        if not cohort.uses_blanks or unknown.all():
            raise InputError(f"{cause}; leave them out")
        warn(DroppedRowsWarning, f"{cause}, who are left out, since an arm is never guessed")
        cohort = cohort.subset(~unknown)
    arms, visits = arm_numbers(cohort, options), []
    for visit in cohort.visits:
        # Each item needs its own answers.
        counts = np.eye(arms.max() + 1)[arms[visit.rows]].T @ ~np.isnan(visit.real)
        enough = counts.min(axis=1) >= LEAST_IN_ARM * (1 + options.interaction)
        if not enough.any():
            raise _not_comparable(visit, name, counts.min(axis=1))
        visits.append(visit if enough.all() else visit.subset(enough[arms[visit.rows]]))
    return replace(cohort, visits=tuple(visits))


def _not_comparable(visit: Visit, name: str, sizes: Floats) -> InputError:
    return InputError(
        f"visit {visit.label}: the arms of {name!r} cannot be compared, with "
        f"{listing(f'{size:g}' for size in sizes)} subjects. Leave out the visit or the item if "
        "too few answered, or any covariate that tells the arms apart"
    )


def estimate_treatment(
    cohort: Cohort, options: Options, totals: Sequence[TotalScore], with_errors: bool = True
) -> Treatment:
    treatment = find_arms(cohort, options.treatment or "")
    effects = [
        estimate_effects(cohort, visit, treatment, totals, options) for visit in cohort.visits
    ]
    if with_errors and not all(visit.came.all() for visit in cohort.visits):
        effects = _with_jackknife(cohort, options, totals, treatment, effects)
    if lone := [
        visit.label
        for visit, own in zip(cohort.visits, effects, strict=True)
        if np.isnan(
            own.degrees_of_freedom[np.isfinite(own.estimates[:, 0] + own.estimates[0, 0])]
        ).any()
    ]:
        warn(
            CautionWarning,
            f"at visit {listing(lone)}, an arm's effect cannot be told from one site's, so it has "
            "no interval",
        )
    clusters = 0 if cohort.sites is None else len(set(cohort.sites))
    return replace(treatment, visits=tuple(effects), clusters=clusters)


def warn_of_empty_arms(
    treatment: Treatment, labels: Sequence[str], category: type[RefineWarning]
) -> None:
    for label, effects in zip(labels, treatment.visits, strict=True):
        if (empty := np.isnan(effects.estimates[:, 0])).any():
            with about_visit(label):
                warn(
                    category,
                    f"visit {label}: too few in the arm {quoted(np.array(treatment.arms)[empty])} "
                    "answered, so it has no forecast there, and no arm is compared with it",
                )


def _with_jackknife(
    cohort: Cohort, options: Options, totals: Sequence[TotalScore], treatment: Treatment,
    effects: Sequence[Effects],
) -> list[Effects]:  # fmt: skip
    """Absentees' answers are only estimates, so the errors come from making them again without
    each group of subjects, or each site."""
    arms = treatment.arm_of(cohort.baseline)
    if cohort.sites is None:
        group = fold_numbers(np.arange(len(arms)), JACKKNIFE_GROUPS, arms)
    else:
        group = np.unique(cohort.sites, return_inverse=True)[1] % JACKKNIFE_GROUPS
    count, again = int(group.max()) + 1, []
    watcher().begin("Allowing for dropout", count)
    for left_out in range(count):
        with contextlib.suppress(InputError):
            rest = complete_visits(cohort, options, arms, group != left_out, relearn=False)
            again.append(
                [
                    estimate_effects(rest, visit, treatment, totals, options, False)
                    for visit in rest.visits
                ]
            )
        watcher().advance(1)

    def errors(number: int, name: str) -> Floats:
        if len(again) < max(2, 0.9 * count):
            return np.full(getattr(effects[number], name).shape, np.nan)
        values = np.array([getattr(refit[number], name) for refit in again])
        return np.asarray(np.sqrt(count - 1) * (values - values[:, :1]).std(axis=0))

    found = list(effects)
    for number in (k for k, visit in enumerate(cohort.visits) if not visit.came.all()):
        own, spare = errors(number, "estimates"), min(count, cohort.visits[number].came.sum()) - 1
        degrees_of_freedom = np.where(np.isnan(own[:, 0]), np.nan, spare)
        found[number] = replace(found[number], errors=own, degrees_of_freedom=degrees_of_freedom)
        if options.interaction:
            own = errors(number, "slopes")
            found[number] = replace(
                found[number], slope_errors=own, slope_degrees_of_freedom=spare + 0 * own
            )
    return found


def has_room_for_items(cohort: Cohort, visit: Visit) -> bool:
    return len(visit.rows) >= SUBJECTS_PER_COLUMN * len(cohort.columns.names)


def _adjusters(
    cohort: Cohort, visit: Visit, treatment: Treatment, totals: Sequence[TotalScore]
) -> Floats:
    """The same for every item, so that the effect on a total is the sum of those on its items."""
    items = cohort.items_at(visit)
    sums = with_totals(items, cohort.columns.items, totals)[:, items.shape[1] :]
    if not sums.size:
        sums = standardize(items).values.mean(axis=1, keepdims=True)
    others = cohort.baseline[visit.rows][
        :, [k for k in cohort.columns.z_idx if k not in treatment.columns]
    ]
    known = np.isfinite(others)
    means = np.where(known, others, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    roomy = has_room_for_items(cohort, visit)
    return standardize(np.hstack([items if roomy else sums, np.where(known, others, means)])).values


def _regressed(
    rest: Floats, terms: Floats, answers: Floats, clusters: Ints | None, with_errors: bool
) -> tuple[Floats, Floats, Floats]:
    """The terms' coefficients beside an orthonormal `rest`, each row's influence, and their df."""
    contrasts = terms - rest @ (rest.T @ terms)
    weights = np.asarray(np.linalg.pinv(contrasts, 1e-9), dtype=np.float64)
    # About one of its own values, a constant item has no effect at all.
    answers = answers - answers[0]
    estimates = weights @ answers
    if not with_errors:
        return estimates, np.zeros((0, *estimates.shape)), np.zeros(len(weights))
    residuals = answers - rest @ (rest.T @ answers) - contrasts @ estimates
    basis = np.hstack([rest, scipy.linalg.orth(contrasts, 1e-9)])
    with np.errstate(invalid="ignore"):
        adjusted, degrees_of_freedom = sandwich_weights(basis, weights, clusters)
    return estimates, adjusted.T[:, :, None] * residuals[:, None], degrees_of_freedom


def _centres(cohort: Cohort, visit: Visit, options: Options) -> tuple[Ints, Floats]:
    """Each item's column in the baseline, and the value there at which the effects are stated."""
    if (positions := cohort.baseline_positions(visit)) is None:
        raise InputError(
            f"visit {visit.label}: {option('interaction')} needs each item at baseline"
        )
    columns = np.array(cohort.columns.x_idx)[positions]
    everyone = standardize(cohort.baseline[:, columns])
    if cohort.is_protected:
        return columns, privacy.coarse_mean(everyone.mean, everyone.spread, len(cohort.baseline))
    return columns, everyone.mean


@one_blas_thread()
def estimate_effects(
    cohort: Cohort, visit: Visit, treatment: Treatment, totals: Sequence[TotalScore],
    options: Options, with_errors: bool = True,
) -> Effects:  # fmt: skip
    """By analysis of covariance, with errors that hold where the arms differ in size and spread.

    Each item's is from its real answers; or, where absentees are filled in, from everyone.
    """
    arms = np.eye(len(treatment.arms))[treatment.arm_of(cohort.baseline[visit.rows])]
    present, answers = arms.any(axis=0), visit.real if visit.came.all() else visit.values
    arms, count, width = arms[:, present], int(present.sum()) - 1, len(visit.items)
    adjusters = np.column_stack([np.ones(len(arms)), _adjusters(cohort, visit, treatment, totals)])
    clusters, known = cohort.sites_at(visit) if with_errors else None, ~np.isnan(answers)
    columns, centres, parts = None, None, alike_columns(known)
    if options.interaction:
        columns, centres = _centres(cohort, visit, options)
        starts = cohort.baseline[visit.rows][:, columns] - centres
        parts = [(known[:, item], np.array([item])) for item in range(width)]
    # The other arms' effects, and then their interactions, by item.
    found, degrees_of_freedom = np.zeros((2, count * (1 + options.interaction), width))
    influence, least_spare = np.zeros((len(arms) * with_errors, *found.shape)), len(arms)
    for rows, items in parts:
        rest, terms = scipy.linalg.orth(adjusters[rows], 1e-8), arms[rows, 1:]
        spare = rows.sum() - rest.shape[1] - count - options.interaction * (count + 1)
        rank = np.linalg.matrix_rank(terms - rest @ (rest.T @ terms), 1e-6) if count else 0
        if spare < 1 + with_errors or rank < count or not arms[rows].any(axis=0).all():
            raise _not_comparable(visit, treatment.name, arms[rows].sum(axis=0))
        if options.interaction:
            start = starts[rows][:, items]
            rest = scipy.linalg.orth(np.hstack([rest, standardize(start).values]), 1e-8)
            # Where an arm's subjects all start alike, its slope is unknown and stays 0.
            varies = np.array([np.ptp(start[members > 0]) > 0 for members in arms[rows].T])
            terms = np.hstack([terms, terms * start * (varies[1:] & varies[0])])
        if count:
            sites = None if clusters is None else clusters[rows]
            own = _regressed(rest, terms, answers[rows][:, items], sites, with_errors)
            found[:, items], degrees_of_freedom[:, items] = own[0], own[2][:, None]
            influence[np.ix_(rows[: len(influence)], np.arange(len(found)), items)] = own[1]
        least_spare = min(least_spare, spare)

    def by_arm(values: Floats, first: float = 0) -> Floats:
        whole = np.full((len(treatment.arms), *values.shape[1:]), np.nan)
        whole[present] = np.concatenate([np.full((1, *values.shape[1:]), first), values])
        return whole

    # A total's effect, and each subject's influence on it, are the sums of its items'.
    sums = total_weights(visit.items, totals)
    effects = Effects(
        by_arm(found[:count] @ sums),
        by_arm(standard_errors(influence[:, :count] @ sums, clusters)),
        by_arm(degrees_of_freedom[:count].min(axis=1), least_spare),
        subjects=(~np.isnan(visit.real) @ (sums != 0)).sum(axis=0),
    )
    if not options.interaction:
        return effects
    return replace(
        effects,
        slopes=by_arm(found[count:]),
        slope_errors=by_arm(standard_errors(influence[:, count:], clusters)),
        slope_degrees_of_freedom=by_arm(degrees_of_freedom[count:]),
        centres=centres,
        columns=columns,
    )
