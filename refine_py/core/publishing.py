"""The parts of a compact model, from a protected cohort: its stages, formula and arms' effects."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy.linalg

from refine_py.base.arrays import Floats
from refine_py.base.blas import one_blas_thread
from refine_py.base.wording import quoted
from refine_py.core.cohort import Cohort, Visit
from refine_py.core.disclosure import LEAST, enough_differ
from refine_py.core.forecasting.model import VisitModel
from refine_py.core.learners.compact import Compact
from refine_py.core.learners.task import Task, filled_features
from refine_py.core.linear.reconstruction import least_squares, reconstruct
from refine_py.core.linear.ridge import standardize
from refine_py.core.linear.stage import DirectStage, LinearStage, stage_of
from refine_py.core.missing.gaussian import standardize_known
from refine_py.core.noise import STRENGTH, coefficient_noise, generator_for, like_errors
from refine_py.core.options import LinearOptions, Options
from refine_py.core.privacy import coarse_spread
from refine_py.core.protecting import constant_items, safe_features, safe_ranges
from refine_py.core.totals import TotalScore, total_weights
from refine_py.core.treatment import Effects, Treatment, estimate_effects
from refine_py.errors import CautionWarning, about_visit, warn

# As a share of the answers' variance.
CHEAP_NOISE = 0.004


@one_blas_thread()
def protected_stages(cohort: Cohort, given: Cohort, options: LinearOptions) -> list[LinearStage]:
    """An item that is constant in `given`, which still has the arms' effects, has no part in B."""
    shrunken = None
    if options.reconstruction != "ols":
        shrunken = reconstruct(cohort, options.reconstruction, options.ridge)
    stages, count = [], len(cohort.columns.items)
    for number, visit in enumerate(cohort.visits):
        later = ~constant_items(given.visits[number])
        earlier = np.ptp(safe_features(cohort, visit)[:, :count], axis=0) > 0
        B = np.zeros((len(later), count))
        if shrunken:
            B[later] = shrunken[number].B[later]
        elif later.any():
            items = tuple(np.array(visit.items)[later].tolist())
            varied = replace(visit, items=items, values=visit.values[:, later])
            with about_visit(visit.label):
                B[later] = least_squares(cohort, varied, options.ridge).B
        share = shrunken[number].prior_share if shrunken else 0.0
        stages.append(stage_of(cohort, visit, B * earlier, options.pinv_tol, share))
    return stages


@one_blas_thread()
def teaching_stage(stage: LinearStage, visit: Visit) -> LinearStage:
    """A constant baseline item would cost the forecasts a dimension, so its place in B goes to what
    the other items leave of the answers."""
    answers, empty = standardize(visit.values), np.flatnonzero(~stage.B.any(axis=0))
    varied = ~constant_items(visit)
    if not empty.size or not varied.any():
        return stage
    B, in_scores = stage.B.copy(), (stage.B * answers.spread[:, None])[varied]
    in_scores = in_scores / np.linalg.norm(in_scores, axis=0).clip(1e-300)
    missed = scipy.linalg.null_space(in_scores.T, 1e-9)
    # Unlike the axes that a library gives, pivoted columns of their projection are unique.
    projection = missed @ missed.T
    chosen = scipy.linalg.qr(projection, pivoting=True)[2][: min(missed.shape[1], len(empty))]
    B[np.ix_(varied, empty[: len(chosen)])] = projection[:, chosen] / answers.spread[varied, None]
    beta = np.asarray(np.linalg.pinv(B * answers.spread[:, None], 1e-12) * answers.spread)
    return replace(
        stage, B=B, a=-answers.mean @ B, beta=beta, level=answers.mean - answers.mean @ B @ beta
    )


@one_blas_thread()
def protected_visit(
    fitted: VisitModel, task: Task, visit: Visit, reconstruction: LinearStage, ranges: Floats
) -> VisitModel:
    """With beta folded into the formula, which so forecasts the answers itself; and with noise."""
    learner, stage, features = fitted.learner, fitted.stage, filled_features(task)
    assert isinstance(learner, Compact)
    X = np.full((len(features), task.X.shape[1]), np.nan)
    X[:, learner.used_columns] = features
    direct = replace(
        learner,
        bounds=safe_ranges(features).clip(*ranges[:, learner.used_columns]),
        slopes=learner.slopes @ stage.beta,
        intercept=stage.decode(learner.intercept[None])[0],
    )
    terms, answers = direct.terms(X), visit.values[task.kept]
    centre, constant = terms.mean(axis=0), constant_items(visit)
    generator, errors = generator_for(features, answers), answers - direct.of_terms(terms)
    noise = coefficient_noise(generator, terms - centre, errors)
    # Nothing shrinks the mean, so it needs the most.
    shift = like_errors(generator, errors, 1)[0] * 1.5 * STRENGTH / len(errors)
    is_used = np.ptp(terms, axis=0) > 0
    slopes = np.where(np.outer(is_used, ~constant), direct.slopes + noise, 0)
    intercept = direct.intercept + shift + centre @ (direct.slopes - slopes)
    intercept = np.where(constant, np.fmax.reduce(visit.real) + visit.offsets, intercept)
    spread = coarse_spread(standardize(visit.values[visit.came]).spread, fitted.subjects)
    return replace(
        fitted,
        coefficients=reconstruction,
        learner=replace(direct, slopes=slopes, intercept=intercept),
        direct=DirectStage(np.zeros(len(spread)), spread),
    )


def _answered(cohort: Cohort, visit: Visit, treatment: Treatment) -> Floats:
    """Rows x arms, which is 1 for the arm of each who came."""
    arms = np.eye(len(treatment.arms))[treatment.arm_of(cohort.baseline[visit.rows])]
    return np.asarray(arms * visit.came[:, None])


def protected_effects(
    cohort: Cohort,
    visit: Visit,
    treatment: Treatment,
    effects: Effects,
    totals: Sequence[TotalScore],
) -> Effects:
    """Those that forecasts use. They count from the largest arm, which a small one is taken for."""
    members, width = _answered(cohort, visit, treatment), len(visit.items)
    sizes, anchor = members.T @ ~np.isnan(visit.real), int(members.sum(axis=0).argmax())
    shown = (sizes >= LEAST) & (sizes[anchor] >= LEAST) & ~constant_items(visit)
    shown[anchor] = False
    generator, answers = generator_for(visit.real), standardize_known(visit.real)
    errors, absent = answers.values * answers.spread, np.isnan(effects.estimates[:, :1])
    # Nothing shrinks an arm's effect, so it gets up to twice the noise where that costs little R².
    least = STRENGTH / np.maximum(sizes, 1)
    pull = np.clip(np.sqrt(CHEAP_NOISE), least, 2 * least)

    def noisy(values: Floats, shown: Floats, unit: Floats | float) -> Floats:
        noise = like_errors(generator, errors, len(sizes)) * pull / unit
        return np.where(absent, np.nan, np.where(shown, values - values[anchor] + noise, 0))

    estimates = noisy(effects.estimates[:, :width], shown, 1.0) @ total_weights(visit.items, totals)
    unknown = np.full(estimates.shape, np.nan)
    found = replace(effects, estimates=estimates, errors=unknown, degrees_of_freedom=unknown[:, 0])
    if effects.slopes is None:
        return found
    starts = cohort.baseline[visit.rows][:, effects.columns]
    varied = np.array([enough_differ(starts[rows > 0]) for rows in members.T])
    slopes = noisy(effects.slopes, shown & varied & varied[anchor], standardize(starts).spread)
    return replace(
        found,
        slopes=slopes,
        slope_errors=unknown[:, :width],
        slope_degrees_of_freedom=unknown[:, :width],
    )


def protected_treatment(
    cohort: Cohort, exact: Treatment, totals: Sequence[TotalScore], options: Options
) -> tuple[Treatment, Treatment]:
    """The protected cohort's effects as they are, and as forecasts use them."""
    plain = tuple(
        estimate_effects(cohort, visit, exact, totals, options, with_errors=False)
        for visit in cohort.visits
    )
    used = tuple(
        protected_effects(cohort, visit, exact, effects, totals)
        for visit, effects in zip(cohort.visits, plain, strict=True)
    )
    return replace(exact, visits=plain), replace(exact, visits=used, exact=exact.visits)


def warn_of_small_arms(cohort: Cohort, treatment: Treatment) -> None:
    for visit in cohort.visits:
        sizes = _answered(cohort, visit, treatment).sum(axis=0)
        small = (sizes > 0) & (sizes < LEAST) & (np.arange(len(sizes)) != sizes.argmax())
        if small.any():
            with about_visit(visit.label):
                warn(
                    CautionWarning,
                    f"visit {visit.label}: fewer than {LEAST} people were seen in the arm "
                    f"{quoted(np.array(treatment.arms)[small])}, so the compact model forecasts it "
                    f"as it does {treatment.arms[sizes.argmax()]!r}. That does not mean that they "
                    "are alike",
                )
