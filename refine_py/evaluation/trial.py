"""One method on one resample: draw the subjects, fit, and score on those left out."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from threadpoolctl import threadpool_limits

from refine_py.base.arrays import Floats, Ints
from refine_py.base.progress import watched_by
from refine_py.base.r_random import RRandom
from refine_py.base.wording import Message, marked
from refine_py.core.cohort import Visit
from refine_py.core.linear.ridge import standardize
from refine_py.core.missing.blanks import learn_filling
from refine_py.core.options import Options
from refine_py.core.preparing import training_cohort
from refine_py.core.totals import TotalScore, totals_at, with_totals
from refine_py.errors import InputError, silenced
from refine_py.evaluation import metrics
from refine_py.evaluation.catalogue import Entry
from refine_py.evaluation.interface import Draw, Forecast, Products
from refine_py.tables.study import Study, prepare

METRICS = ("forward", "backward", "cosine", "r2", "seconds")
# With fewer held-out subjects than this, a correlation says nothing.
LEAST_HELD_OUT = 3


@dataclass(frozen=True)
class Trial:
    method: str
    resample: int
    seed: int
    totals: tuple[TotalScore, ...] = ()


@dataclass(frozen=True)
class Outcome:
    method: str
    resample: int
    # For each visit, the values of METRICS and then each total's R2. Empty if the method failed.
    scores: list[list[float]] = field(default_factory=list)
    error: str | None = None


def run_trial(study: Study, entry: Entry, trial: Trial) -> Outcome:
    """On one thread, so that workers do not crowd each other and no result depends on the host."""
    try:
        entry.prepare()
        with threadpool_limits(1), silenced(), watched_by(None):
            return Outcome(
                trial.method, trial.resample, _scores(study, entry, trial.seed, trial.totals)
            )
    except Exception as error:
        return failure(trial, error)


def failure(trial: Trial, error: BaseException) -> Outcome:
    return Outcome(
        trial.method, trial.resample, error=Message(f"{type(error).__name__}: {marked(error)}")
    )


def _filled(study: Study, baselines: Floats) -> tuple[Study, Floats]:
    """The other methods cannot take blanks, so all get the same expected values."""
    cohort = training_cohort(study.cohort, Options())
    filling = learn_filling(study.cohort, (), False)
    visits = tuple(replace(visit, drawn=None, shifts=None) for visit in cohort.visits)
    cohort = replace(cohort, visits=visits, uses_blanks=False)
    return replace(study, cohort=cohort), filling.filled(baselines, cohort.columns.x_idx)


def _scores(
    study: Study, entry: Entry, seed: int, totals: Sequence[TotalScore]
) -> list[list[float]]:
    records, count = study.records, len(study.subjects)
    drawn = study.subjects[RRandom(seed).sample(count, count, replace=True)]
    training = prepare(records, study.recipe.incomplete, study.missing_covariates, drawn)
    baselines = training.recipe.encode(records, impute=study.recipe.incomplete == "impute")
    if training.cohort.uses_blanks:
        training, baselines = _filled(training, baselines)
    forecastable = ~np.isnan(baselines).any(axis=1)
    place = np.where(forecastable, np.cumsum(forecastable) - 1, -1)
    left_out = np.setdiff1d(study.subjects, drawn)

    scores, of_totals, start = [], [], time.perf_counter()
    # A visit at a time, since its attributions may be large.
    forecasts = iter(entry.method(Draw(training.cohort, baselines[forecastable], seed)))
    for recorded, fitted, forecast in zip(
        records.visits, training.cohort.visits, forecasts, strict=False
    ):
        paused = time.perf_counter()
        # Only answers that were really given are scored, never imputed ones.
        complete = ~np.isnan(recorded.values).any(axis=1)
        held = _placed(recorded.subset(np.isin(recorded.rows, left_out) & complete), place)
        seen = _placed(fitted, place[training.subjects])
        _check(forecast, int(forecastable.sum()), len(study.items), len(held.items))
        positions = training.cohort.baseline_positions(fitted)
        scores.append(_measure(forecast, seen, held, positions))
        of_totals.append([_total_r2(forecast, held, total) for total in totals])
        start += time.perf_counter() - paused
    if (given := len(scores) + sum(1 for _ in forecasts)) != len(records.visits):
        raise InputError(f"it gave {given} forecasts for {len(records.visits)} visits")
    seconds = (time.perf_counter() - start) / given
    return [[*visit, seconds, *more] for visit, more in zip(scores, of_totals, strict=True)]


def _total_r2(forecast: Forecast, held: Visit, total: TotalScore) -> float:
    if len(held.rows) < LEAST_HELD_OUT or not totals_at([total], held.items):
        return math.nan
    both = held.values, np.asarray(forecast.prediction)[held.rows]
    return metrics.mean_r2(*(with_totals(values, held.items, [total])[:, -1:] for values in both))


def _placed(visit: Visit, place: Ints) -> Visit:
    """The visit with its rows as rows of `Draw.new`."""
    return replace(visit, rows=place[visit.rows]).subset(place[visit.rows] >= 0)


def _check(forecast: Forecast, rows: int, items: int, answers: int) -> None:
    shapes = {
        "prediction": (rows, answers),
        "attributions": (rows, items, answers),
        "representation": (rows, items),
    }
    for name, shape in shapes.items():
        values = getattr(forecast, name)
        parts = vars(values).values() if isinstance(values, Products) else [values]
        if values is not None and (
            np.shape(values) != shape or not all(np.isfinite(part).all() for part in parts)
        ):
            raise InputError(
                f"its {name} must be finite, with shape {shape}; it has {np.shape(values)}"
            )


def _measure(
    forecast: Forecast, seen: Visit, held: Visit, positions: list[int] | None
) -> list[float]:
    if len(held.rows) < LEAST_HELD_OUT:
        return [math.nan] * 4
    backward = cosine = math.nan
    terms: Floats | None = None
    attributions, spread = forecast.attributions, standardize(seen.values).spread
    if isinstance(attributions, Products):
        # An item's terms are all multiples of its value, so that one part scores as they all would.
        terms = attributions.values[:, :, None] * np.any(attributions.slopes, 1, keepdims=True)
        sizes = metrics.contribution_matrix(terms[held.rows]) * np.abs(attributions.slopes) / spread
        cosine = metrics.diagonal_cosine(sizes, positions)
    elif attributions is not None:
        terms = np.asarray(attributions) / spread
        cosine = metrics.diagonal_cosine(metrics.contribution_matrix(terms[held.rows]), positions)
    if forecast.representation is not None:
        terms = np.asarray(forecast.representation)[:, :, None]
    if terms is not None:
        backward = metrics.backward_correlation(
            seen.values, terms[seen.rows], seen.rows, held.values, terms[held.rows]
        )
    predicted = np.asarray(forecast.prediction)[held.rows]
    forward = metrics.forward_correlation(held.values, predicted)
    return [forward, backward, cosine, metrics.mean_r2(held.values, predicted)]
