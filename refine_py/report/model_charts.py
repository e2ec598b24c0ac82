"""The charts of a fitted model."""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from refine_py.api.forecasts import forecast_patients
from refine_py.api.model import RefineModel
from refine_py.api.patients import read_patients
from refine_py.base.arrays import Floats
from refine_py.base.names import select
from refine_py.base.wording import quoted
from refine_py.core.assessment.drivers import Between, pairs
from refine_py.core.assessment.scores import weighted_mean
from refine_py.core.totals import by_name, with_totals
from refine_py.errors import InputError
from refine_py.report.charts import (
    BLUE,
    GREY,
    MOST_LABELS,
    ORANGE,
    PALETTE,
    Band,
    Cells,
    Chart,
    Series,
    diagonal,
    shortened,
    worded,
)
from refine_py.tables.layouts.rows import shown

FADED = 0.15
MOST_POINTS = 3000
LOWEST_R2 = -1.0
MOST_NUMBERED = 22


def beta_chart(model: RefineModel, number: int, standardized: bool = True) -> Chart:
    fit = model.fits[number]
    standardized = standardized and fit.stage.baseline_spread is not None
    beta = fit.stage.beta * (fit.stage.standardizer() if standardized else 1.0)
    model.assess()
    supported = model.uncertainties[number].supported if model.uncertainties else True
    cells = Cells(
        beta, np.where(supported, 1.0, FADED), "standardised beta" if standardized else "beta"
    )
    axes = "follow-up item", "stabilised baseline item"
    across, down = (worded(it, model._fit.codebook.title) for it in (fit.items, model.items))
    return Chart(*axes, cells=cells, xnames=across, ynames=down)


def drivers_chart(model: RefineModel, number: int, between: Between) -> Chart:
    fit = model._fit
    found = model._assessed.drivers(fit, between)[number]
    sources, targets, _ = pairs(fit, fit.visits[number], between)
    if not targets:
        raise InputError(f"visit {model.visits[number]} has no total")
    # A text covariate may have dozens of columns, which would crowd out the items.
    rows = ~np.isin(sources, [fit.columns.names[it] for it in fit.columns.z_idx])
    rows |= found.supported.any(axis=1) | ~rows.any()
    sources = list(itertools.compress(sources, rows))
    values = np.where(found.supported, found.effects * found.standardizer, 0)[rows]
    few = len(targets) <= MOST_NUMBERED and len(sources) <= MOST_LABELS
    cells = Cells(values, np.isfinite(found.p[rows]) * 1.0, "supported effect (SD)", few)
    across, down = (worded(it, fit.codebook.title) for it in (targets, sources))
    later = f"at visit {shortened(fit.codebook.visit(model.visits[number]))}"
    return Chart(later, "at baseline", cells=cells, xnames=across, ynames=down)


def accuracy_chart(model: RefineModel) -> Chart:
    model.accuracy()
    summary, places = model.summary(), np.arange(len(model.visits))
    series = [
        Series([0, places[-1]], [0, 0], GREY),
        Series(places, summary["r2"].to_numpy(), BLUE, "REFINE", "o"),
        Series(places, summary["carry_forward_r2"].to_numpy(), ORANGE, "carry-forward", "s", "--"),
    ]
    return Chart(
        "visit",
        "held-out R², mean of items",
        series,
        xnames=worded(model.visits, model._fit.codebook.visit),
    )


def item_accuracy_chart(model: RefineModel, number: int) -> Chart:
    table = model.accuracy().loc[model.visits[number]].clip(lower=LOWEST_R2)
    rows, ours, carried = np.arange(len(table)), table["r2"], table["carry_forward_r2"]
    links = np.column_stack([ours, carried, np.full(len(rows), np.nan)]).ravel()
    series = [
        Series([0, 0], [-0.5, len(rows) - 0.5], GREY),
        Series(links, np.repeat(rows, 3), "#cccccc"),
        Series(ours, rows, BLUE, "REFINE", "o", ""),
        Series(carried, rows, ORANGE, "carry-forward", "s", ""),
    ]
    return Chart("held-out R²", "", series, ynames=worded(table.index, model._fit.codebook.title))


def observed_chart(model: RefineModel, number: int) -> Chart:
    found, count = (
        model._assessed.held_out(model._fit, "this plot")[number],
        len(model.fits[number].items),
    )
    return calibration_chart(
        found.answers[:, :count], found.forecasts[:, :count], "held-out forecast"
    )


def calibration_chart(
    answers: Floats, forecasts: Floats, xlabel: str, ylabel: str = "answer"
) -> Chart:
    """Subjects x items, in one cloud.

    Several items are each measured from their own mean answer. Pooled as they are, the gaps
    between their means would pass for calibration.
    """
    known = np.isfinite(answers + forecasts)
    answers, values = np.where(known, answers, np.nan), np.unique(answers[known])
    unit, jitter = "", 0.18 * (len(values) <= 12 and not (values % 1).any())
    if answers.shape[1] > 1:
        everyone = np.ones((1, len(answers)))
        mean = weighted_mean(everyone, answers)
        spread = np.sqrt(weighted_mean(everyone, (answers - mean) ** 2))
        spread, unit = np.where(spread > 0, spread, 1), " (standard score)"
        answers, forecasts = (answers - mean) / spread, (forecasts - mean) / spread
    observed, predicted = answers[known], forecasts[known]
    generator = np.random.default_rng(0)
    shown = generator.permutation(len(observed))[:MOST_POINTS]
    heights = observed[shown] + generator.uniform(-jitter, jitter, len(shown))
    tenths = [rows for rows in np.array_split(np.argsort(predicted), 10) if len(rows)]
    across, up = ([values[rows].mean() for rows in tenths] for values in (predicted, observed))
    series = [
        Series(predicted[shown], heights, BLUE, marker=".", line=""),
        diagonal(predicted, "perfect forecast"),
        Series(across, up, ORANGE, "mean answer", "o"),
    ]
    return Chart(xlabel + unit, ylabel + unit, series)


def event_chart(model: RefineModel, event: str) -> Chart:
    series = [diagonal([0, 1], "perfect")]
    outlooks = model._assessed.checked_outlook(model._fit)
    for label, outlook, colour in zip(model.visits, outlooks, itertools.cycle(PALETTE)):
        if event in outlook.events:
            across, up = outlook.events[event].calibration
            series.append(
                Series(
                    across, up, colour, f"visit {shortened(model._fit.codebook.visit(label))}", "o"
                )
            )
    return Chart(f"probability of {shortened(event)}", "share who had it", series)


def course_chart(
    model: RefineModel, data: Any, subject: object, item: str | None, level: float, update: bool
) -> Chart:
    fit, patients = model._fit, read_patients(data, model._fit, model.recipe, {}, later=True)
    ids = shown(patients.keys)
    if (subject is None and len(ids) != 1) or (subject is not None and str(subject) not in ids):
        raise InputError(f"say which patient to draw with id=; the data have {quoted(ids)}")
    row = [0 if subject is None else ids.index(str(subject))]
    one = replace(
        patients,
        baseline=patients.baseline[row],
        keys=patients.keys[row],
        answers=[it[row] for it in patients.answers],
    )
    outputs = list(
        dict.fromkeys(
            [*(it.name for it in fit.scores), *(name for it in fit.visits for name in it.items)]
        )
    )
    name = outputs[0] if item is None else select([item], outputs, "item", "the model")[0]
    update = (
        update
        and any(np.isfinite(it).any() for it in one.answers[:-1])
        and bool(model._assessed.outlook(fit))
    )
    has_bands = model.training is not None or model.accuracies
    found = forecast_patients(fit, model._assessed, one, level if has_bands else None, update, 1)
    columns = []
    for visit, it, answers in zip(fit.visits, found, one.answers, strict=True):
        parts = (
            it.baseline,
            with_totals(answers, visit.items, fit.scores),
            it.forecast,
            it.lower,
            it.upper,
        )
        rows = np.vstack(
            [np.full(it.forecast.shape, np.nan) if part is None else part for part in parts]
        )
        columns.append(by_name(rows, fit.outputs(visit), [name]))
    start, given, forecast, lower, upper = np.hstack(columns)
    places, banded = np.arange(1, len(found) + 1), np.isfinite(lower + upper)
    series = [
        Series(places, forecast, BLUE, "forecast", "o"),
        Series([0, *places], [np.fmax.reduce(start), *given], ORANGE, "answers so far", "s", ""),
    ]
    # A band at a single visit needs some width to show.
    across = places[banded] if banded.sum() > 1 else np.ravel(places[banded, None] + [-0.1, 0.1])
    low, high = (np.resize(it[banded], len(across)) for it in (lower, upper))
    bands = [Band(across, low, high, BLUE, f"{level:.0%} interval")] if banded.any() else []
    first = model.recipe.layout.baseline if model.recipe else "baseline"
    return Chart(
        "visit",
        shortened(fit.codebook.title(name)),
        series,
        bands,
        xnames=worded([first, *model.visits], fit.codebook.visit),
    )
