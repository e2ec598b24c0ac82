"""The charts of a fitted model."""

from __future__ import annotations

import numpy as np

from refine_py.api.model import RefineModel
from refine_py.base.arrays import Floats
from refine_py.core.assessment.held_out import held_out_forecasts
from refine_py.core.linear.ridge import standardize
from refine_py.report.charts import BLUE, GREY, ORANGE, Cells, Chart, Series, diagonal

FADED = 0.15
MOST_POINTS = 3000
LOWEST_R2 = -1.0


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
    return Chart(*axes, cells=cells, xnames=fit.items, ynames=model.items)


def accuracy_chart(model: RefineModel) -> Chart:
    model.accuracy()
    summary, places = model.summary(), np.arange(len(model.visits))
    series = [
        Series([0, places[-1]], [0, 0], GREY),
        Series(places, summary["r2"].to_numpy(), BLUE, "REFINE", "o"),
        Series(places, summary["carry_forward_r2"].to_numpy(), ORANGE, "carry-forward", "s", "--"),
    ]
    return Chart("visit", "held-out R², mean of items", series, xnames=model.visits)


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
    return Chart("held-out R²", "", series, ynames=list(table.index))


def observed_chart(model: RefineModel, number: int) -> Chart:
    cohort, options = model._assessed.training_data(model._fit, "this plot")
    forecasts = held_out_forecasts(cohort, options, cohort.visits[number], model.fits[number])
    return calibration_chart(cohort.visits[number].values, forecasts, "held-out forecast")


def calibration_chart(
    answers: Floats, forecasts: Floats, xlabel: str, ylabel: str = "answer"
) -> Chart:
    """Subjects x items, in one cloud."""
    unit, jitter = "", 0.18
    if len(np.unique(answers)) > 12 or (answers % 1).any():
        jitter = 0.0
        if answers.shape[1] > 1:
            # Items in different units can only share a plot as standard scores.
            parts, unit = standardize(answers), " (standard score)"
            answers, forecasts = parts.values, (forecasts - parts.mean) / parts.spread
    known = np.isfinite(forecasts)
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
