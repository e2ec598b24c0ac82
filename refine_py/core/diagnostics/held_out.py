"""The one mechanism for figures that are called held out: no stage saw the subject.

A subject is forecast by the trees that did not draw them, or else by a fit without their fold, in
which the arms' effects are estimated again too. The distribution behind their interval and their
probabilities is then learned from the other folds. A site is held out in the same way.

Later answers that are filled in from earlier ones are filled in again without the fold. Some
things are shared, and the tests show that they flatter no figure: B, which only sets the learner's
coordinates; the blend's one weight; in a large cohort, the two penalties; and the filling of a form
from its own other answers.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace

import numpy as np

from refine_py.base.arrays import Bools, Floats, Ints
from refine_py.base.blas import one_blas_thread
from refine_py.base.progress import watcher
from refine_py.core.cohort import Cohort, Visit
from refine_py.core.diagnostics.regression import regression_forecasts
from refine_py.core.fitting import fit_visit
from refine_py.core.folds import cross_fit, fold_numbers
from refine_py.core.forecasting.learning import learn_distribution, taught_answers
from refine_py.core.forecasting.model import Model
from refine_py.core.forecasting.predictive import PredictiveDistribution
from refine_py.core.missing.completing import complete_visits
from refine_py.core.options import Options
from refine_py.core.preparing import added_after, less_shift
from refine_py.core.publishing import protected_effects
from refine_py.core.scores import weighted_mean
from refine_py.core.totals import with_totals
from refine_py.core.treatment import arm_numbers, estimate_effects
from refine_py.errors import InputError

FOLDS = 10
# A large cohort loses nothing by fewer folds for its distributions, nor gains by shared tuning.
LARGE_COHORT, FEWER_FOLDS = 500, 3
# With this many subjects seen at every visit, a fit without a fifth of them is as good.
FIVE_FOLDS_FROM = 1000
MOST_TREES = 200
# That of the intervals whose coverage is stated.
LEVEL = 0.9


@dataclass(frozen=True)
class HeldOut:
    """The subjects seen at one visit x (items and totals)."""

    # NaN where imputed.
    answers: Floats
    forecasts: Floats
    baselines: Floats
    lower: Floats
    upper: Floats
    # The linear regression's forecasts, on the same folds.
    regression: Floats
    # By event: whether it happened, and its probability.
    events: dict[str, tuple[Floats, Floats]]
    # The subject of each row, and how far from a bound an answer still counts as on it.
    subjects: Ints
    tolerance: Floats

    def subset(self, rows: Bools | Ints) -> HeldOut:
        own = {
            k: values[rows] for k, values in vars(self).items() if k not in ("events", "tolerance")
        }
        events = {
            name: (had[rows], probability[rows]) for name, (had, probability) in self.events.items()
        }
        return replace(self, **own, events=events)


def is_out_of_bag(cohort: Cohort, model: Model, number: int) -> bool:
    # The arms' effects, a refitted decoder and what was filled in have seen every row.
    is_refitted = model.options and model.options.linear.decoder == "refit"
    if model.treatment is not None or is_refitted or cohort.is_completed:
        return False
    own = model.visits[number].learner.held_out
    return own is not None and not np.isnan(own).all()


def fold_count(cohort: Cohort) -> int:
    seen = min(len(np.unique(visit.rows[visit.came])) for visit in cohort.visits)
    return FOLDS if seen < FIVE_FOLDS_FROM else 5


def subject_folds(cohort: Cohort, model: Model, number: int) -> Ints:
    """Where visits are filled in from each other, a subject has one fold at all of them."""
    rows = cohort.visits[number].rows
    among = np.arange(len(cohort.baseline)) if cohort.is_completed else rows
    strata = model.treatment.arm_of(cohort.baseline[among]) if model.treatment else None
    if not cohort.is_completed:
        return fold_numbers(rows, fold_count(cohort), strata)
    attended = np.bincount(
        np.concatenate([visit.rows[visit.came] for visit in cohort.visits]), None, len(among)
    )
    strata = attended + (0 if strata is None else strata * (attended.max() + 1))
    return fold_numbers(among, fold_count(cohort), strata)[rows]


@one_blas_thread()
def held_out_forecasts(
    cohort: Cohort,
    options: Options,
    model: Model,
    folds: Ints | None = None,
    threads: int = 1,
    roughly: bool = True,
) -> list[Floats]:
    """Each visit's items. `folds`, by subject, holds out other groups than `subject_folds`."""
    cohort = cohort.taught
    # Neither R nor a user's own learner need be safe in threads.
    threads = (
        threads if isinstance(options.learner, str) and options.forest.engine == "python" else 1
    )
    by_row = [
        subject_folds(cohort, model, number) if folds is None else folds[visit.rows]
        for number, visit in enumerate(cohort.visits)
    ]

    @functools.cache
    def refilled(fold: int) -> Cohort:
        among = np.ones(len(cohort.baseline), dtype=bool) if folds is None else folds != fold
        for visit, own in zip(cohort.visits, by_row, strict=True):
            among[visit.rows[own == fold]] = False
        return complete_visits(cohort, options, arm_numbers(cohort, options), among)

    def without(number: int, held: Bools) -> Floats:
        visit = cohort.visits[number]
        rest = (
            refilled(int(by_row[number][held][0])).visits[number]
            if cohort.is_completed
            else visit.subset(~held)
        )
        return _forecast_fold(cohort, options, model, number, rest, visit.subset(held), roughly)

    found = []
    watcher().begin(
        "Checking the forecasts", sum(len(np.unique(own_folds)) for own_folds in by_row)
    )
    for number, visit in enumerate(model.visits):
        if folds is None and is_out_of_bag(cohort, model, number):
            found.append(visit.stage.decode(np.asarray(visit.learner.held_out)))
            watcher().advance(len(np.unique(by_row[number])))
        else:
            refit, where = functools.partial(without, number), f"visit {visit.label}"
            found.append(cross_fit(refit, by_row[number], len(visit.items), where, threads))
    return found


def _forecast_fold(
    cohort: Cohort,
    options: Options,
    model: Model,
    number: int,
    training: Visit,
    new: Visit,
    roughly: bool,
) -> Floats:
    if (arms := model.treatment) is not None:
        effects = estimate_effects(cohort, training, arms, model.totals, options, with_errors=False)
        if cohort.is_protected:
            effects = protected_effects(cohort, training, arms, effects, model.totals)
        arms = replace(arms, visits=(effects,))
    shift = added_after(cohort, replace(new, shifts=training.shifts), 0, arms)
    if np.isnan(shift).any():
        raise InputError("an arm has nobody outside the fold")
    training = less_shift(training, added_after(cohort, training, 0, arms))
    forest = replace(options.forest, ntree=min(options.forest.ntree, MOST_TREES))
    whole, smaller = model.visits[number], replace(options, forest=forest)
    is_large = len(np.unique(training.rows[training.came])) >= LARGE_COHORT
    tuning = whole.learner.tuning if roughly and is_large else None
    fitted = fit_visit(
        cohort, training, whole.needed_coefficients(), smaller, 1, 1, roughly, tuning
    )
    return fitted.stage.decode(fitted.learner.predict(cohort.features_at(new))) + shift


def bounded(forecasts: Floats, ends: Floats) -> Floats:
    """Within the `ends` of each item's scale, and of each total's if totals follow the items."""
    return np.asarray(np.clip(forecasts, *ends[:, : forecasts.shape[1]]))


@one_blas_thread()
def held_out_results(
    cohort: Cohort,
    model: Model,
    number: int,
    predictive: PredictiveDistribution,
    ordinary: Floats,
    apart: tuple[Ints, Floats] | None = None,
) -> HeldOut:
    """From the `ordinary` held-out forecasts; or from other folds and their forecasts, `apart`."""
    visit, where = cohort.visits[number], f"visit {cohort.visits[number].label}"
    scored = functools.partial(with_totals, items=visit.items, totals=model.totals)
    count = FOLDS if len(visit.rows) < LARGE_COHORT else FEWER_FOLDS
    events = model.events_at(model.visits[number])
    filled, counted = taught_answers(cohort.taught.visits[number], model.totals)
    # Folds that differ in an event's rate would each be forecast from the opposite one.
    strata = filled[:, events[0][1]] if events else None
    fold, items = apart or (fold_numbers(visit.rows, count, strata), ordinary)
    answers, taught, forecasts = map(scored, (visit.real, ordinary, items))
    baselines = model.at_baseline(model.visits[number], cohort.baseline[visit.rows])

    taught_baselines = model.at_baseline(model.visits[number], cohort.taught.baseline[visit.rows])

    def spread_of(held: Bools) -> Floats:
        # A forecast from the others leans away from one's own answer, since their mean does. That
        # tells nothing of a new patient, so such forecasts count as equal.
        rest = ~held & np.isfinite(taught).all(axis=1)
        middle = weighted_mean(rest[None] * 1.0, taught)
        leaning = ((taught - middle) * filled)[rest].sum(axis=0) < 0
        own, applied = (
            np.where(leaning, middle + 0 * values, values) for values in (taught, forecasts)
        )
        known = filled[~held], own[~held], taught_baselines[~held], predictive.scale, counted[~held]
        distribution = learn_distribution(*known, cohort.taught.is_protected)
        new = distribution, applied[held], baselines[held]
        probabilities = [predictive.probability(event, output, *new) for event, output in events]
        return np.column_stack([*predictive.interval(*new, LEVEL), *probabilities])

    width = answers.shape[1]
    lower, upper, probabilities = np.split(
        cross_fit(spread_of, fold, 2 * width + len(events), where), [width, 2 * width], axis=1
    )
    # As for a new patient, the forecast is bounded, and the interval takes it in.
    ends = np.array(predictive.scale[:2])
    forecasts = scored(bounded(items, ends))
    lower, upper = np.minimum(lower, forecasts), np.maximum(upper, forecasts)
    tolerance = predictive.scale.tolerance
    starts = model.at_baseline(model.visits[number], cohort.real_baseline[visit.rows])
    found = {
        event.name: (event.happened(answers[:, k], starts[:, k], tolerance[k]), probability)
        for (event, k), probability in zip(events, probabilities.T, strict=True)
    }
    if apart is None:
        # Out of bag, each subject is a fold.
        alone = is_out_of_bag(cohort, model, number) and len(np.unique(visit.rows)) == len(
            visit.rows
        )
        fold = np.arange(len(fold)) if alone else subject_folds(cohort, model, number)
    regression = bounded(regression_forecasts(cohort, model, number, fold), ends)
    everyone = HeldOut(
        answers, forecasts, baselines, lower, upper, regression, found, visit.rows, tolerance
    )
    return everyone.subset(visit.came)
