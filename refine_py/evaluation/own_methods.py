"""REFINE, its variants, and the two plain baselines, as methods."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from refine_py.core.fitting import fit_cohort
from refine_py.core.forecasting.predicting import predict
from refine_py.core.linear.ridge import choose_penalty, ridge, standardize
from refine_py.core.options import Options
from refine_py.core.preparing import training_cohort
from refine_py.errors import InputError
from refine_py.evaluation.interface import Draw, Forecast, Products


def refine(draw: Draw, options: Options) -> Iterator[Forecast]:
    fit = fit_cohort(
        training_cohort(draw.cohort, options), options, draw.seed, 1, with_errors=False
    )
    direct = predict(fit, draw.new, 1) if fit.is_shareable else []
    for number, stabilized in enumerate(predict(fit, draw.new, 1, decode=False)):
        stage = fit.visits[number].needed_coefficients()
        forecasts = (
            direct[number] if direct else fit.treated(number, stage.decode(stabilized), draw.new)
        )
        yield Forecast(forecasts, Products(stabilized, stage.beta), stabilized)


def ridge_regression(draw: Draw) -> Iterator[Forecast]:
    """Plain ridge of the follow-up on the baseline, both standardised, with one penalty a visit."""
    for visit in draw.visits:
        features, answers = standardize(draw.features(visit)), standardize(visit.values)
        penalty = choose_penalty(features.values, answers.values, visit.rows)
        slopes = ridge(features.values, answers.values, penalty)[0] * answers.spread
        new = (draw.new - features.mean) / features.spread
        terms = Products(new[:, : draw.item_count], slopes[: draw.item_count])
        yield Forecast(new @ slopes + answers.mean, terms)


def carry_forward(draw: Draw) -> Iterator[Forecast]:
    items = draw.new[:, : draw.item_count]
    for visit in draw.visits:
        positions = draw.cohort.baseline_positions(visit)
        if positions is None:
            raise InputError(f"visit {visit.label} has items that the baseline lacks")
        same_item = np.eye(draw.item_count)[:, positions]
        yield Forecast(items[:, positions], Products(items, same_item), items)
