"""The fitted model, and the one predict."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from refine_py.base.arrays import Floats
from refine_py.base.progress import watcher
from refine_py.base.threads import thread_count
from refine_py.base.wording import counted, listing, positions, quoted
from refine_py.core.assessment.accuracy import Accuracy
from refine_py.core.assessment.uncertainty import Uncertainty
from refine_py.core.cohort import Cohort, Columns
from refine_py.core.learners.forest.options import ForestOptions
from refine_py.core.learners.others import Learner, check_learner
from refine_py.core.linear.stage import LinearOptions, LinearStage
from refine_py.core.totals import Score
from refine_py.errors import MissingForecastWarning, Notice, OutOfRangeWarning, warn
from refine_py.tables.recipe import Recipe
from refine_py.tables.study import Account

# Rows predicted at a time, which bounds the memory used beside the result.
CHUNK_ROWS = 32_768
# New extremes are common in continuous measures. One step on a rating scale is more than this.
RANGE_MARGIN = 0.05


@dataclass(frozen=True)
class Options:
    linear: LinearOptions = field(default_factory=LinearOptions)
    forest: ForestOptions = field(default_factory=ForestOptions)
    learner: Any = "forest"

    def __post_init__(self) -> None:
        check_learner(self.learner)


@dataclass(frozen=True)
class VisitModel:
    label: str
    items: tuple[str, ...]
    subjects: int
    stage: LinearStage
    learner: Learner


@dataclass(eq=False, repr=False)
class Model:
    columns: Columns
    fits: tuple[VisitModel, ...]
    # None for a model converted from R.
    options: Options | None = None
    seed: int | None = None
    versions: dict[str, str] = field(default_factory=dict)
    notices: tuple[Notice, ...] = ()
    scores: tuple[Score, ...] = ()
    # These three come with a model fitted from a table. `bounds` is 2 x columns.
    recipe: Recipe | None = None
    accounts: tuple[Account, ...] = ()
    bounds: Floats | None = None
    # The training data stay in memory, never in a file, so that the rest can wait to be asked for.
    training: Cohort | None = None
    accuracies: list[Accuracy] | None = None
    uncertainties: list[Uncertainty] | None = None


def predict(
    model: Model,
    baseline: Floats,
    n_jobs: int | None,
    decode: bool = True,
    ids: list[str] | None = None,
) -> list[Floats]:
    """Each visit's forecasts, or without `decode` its stabilised items."""
    threads, order = thread_count(n_jobs), model.columns.learner_order
    widths = [len(fit.items) if decode else len(fit.stage.a) for fit in model.fits]
    results = [np.empty((len(baseline), width)) for width in widths]
    incomplete = np.zeros(len(baseline), dtype=bool)
    watcher().begin("Forecasting", len(baseline))
    for start in range(0, len(baseline), CHUNK_ROWS):
        rows = slice(start, start + CHUNK_ROWS)
        features = baseline[rows][:, order]
        for fit, result in zip(model.fits, results, strict=True):
            stabilized = fit.learner.predict(features, threads)
            incomplete[rows] |= np.isnan(stabilized[:, 0])
            result[rows] = fit.stage.decode(stabilized) if decode else stabilized
        watcher().advance(len(features))
    if incomplete.any():
        _warn_incomplete(model, baseline, np.flatnonzero(incomplete), ids)
    if model.bounds is not None and len(baseline):
        _warn_out_of_range(model.columns, model.bounds, baseline)
    return results


def _warn_incomplete(model: Model, baseline: Floats, rows: Any, ids: list[str] | None) -> None:
    blamed = np.array(model.columns.names)[np.isnan(baseline[rows]).any(axis=0)]
    who = f"row {positions(rows)}" if ids is None else f"id {listing(ids[row] for row in rows)}"
    warn(
        MissingForecastWarning,
        f"no forecast for {counted(len(rows), 'subject')} ({who}), for want of {quoted(blamed)}. "
        "Their rows stay in place as NaN; supply or impute the values to forecast them",
    )


def _warn_out_of_range(columns: Columns, bounds: Floats, baseline: Floats) -> None:
    low, high = bounds
    least, most = np.fmin.reduce(baseline, axis=0), np.fmax.reduce(baseline, axis=0)
    margin = RANGE_MARGIN * (high - low)
    outside = np.flatnonzero((least < low - margin) | (most > high + margin))
    if outside.size:
        details = listing(
            (
                f"{columns.names[k]!r} runs {least[k]:g} to {most[k]:g} against "
                f"{low[k]:g} to {high[k]:g}"
                for k in outside
            ),
            3,
        )
        warn(
            OutOfRangeWarning,
            f"values are outside the training range: {details}. Check that the coding is the same "
            "(0-3 against 1-4), and that missing codes are declared",
        )
