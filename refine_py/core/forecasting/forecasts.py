"""Patients' forecasts with their bounds and probabilities, updated by their answers so far."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from refine_py.base.arrays import Floats, Ints
from refine_py.base.wording import option
from refine_py.core.forecasting.distribution import Distribution
from refine_py.core.forecasting.model import Model
from refine_py.core.forecasting.predictive import PredictiveDistribution, checked_level, half_width
from refine_py.core.missing.blanks import Blanks
from refine_py.core.totals import total_weights, with_totals
from refine_py.errors import InputError


@dataclass(frozen=True)
class Forecasts:
    """At one visit, patients x (items and totals)."""

    forecast: Floats
    baseline: Floats
    lower: Floats | None
    upper: Floats | None
    # By event.
    probabilities: dict[str, Floats]
    # The earlier visit that each patient's forecast draws on, or -1.
    source: Ints
    # How far from a bound or a limit an answer still counts as on it.
    tolerance: Floats


def update_shifts(
    model: Model,
    distributions: Sequence[PredictiveDistribution],
    number: int,
    errors: Sequence[Floats],
) -> tuple[Floats, Ints, Floats]:
    """Each patient's shift, its source, and the variance that blanks there leave in each output.

    The latest whole form is used, or a later part-filled one if that tells more.
    """
    visit, count = model.visits[number], len(errors[number])
    sums, shifts = total_weights(visit.items, model.totals), np.zeros(errors[number].shape)
    source = np.full(count, -1)
    told = np.full(count, -np.inf)
    update_variance = np.zeros((count, sums.shape[1]))
    sizes = 1.0 if visit.stage.followup_spread is None else visit.stage.followup_spread**2
    for earlier, update in sorted(distributions[number].updates.items()):
        own, joint = errors[earlier], distributions[earlier].errors
        seen = np.isfinite(own).all(axis=1)
        if model.blanks is not None and joint is not None:
            rows, weights = np.isfinite(own).any(axis=1), update.slopes @ sums
            variance = np.zeros(update_variance.shape)
            variance[rows] = joint.blank_variance(own[rows], weights)
            resolved = joint.blank_variance(np.full((1, own.shape[1]), np.nan), weights) - variance
            worth = (resolved[:, : len(visit.items)] / sizes).sum(axis=1)
            seen |= rows & (worth > told)
            told[seen], update_variance[seen] = worth[seen], variance[seen]
            own = joint.filled(own[seen])
        else:
            told[seen], own = np.inf, own[seen]
        shifts[seen], source[seen] = np.einsum("ri,ij->rj", own, update.slopes), earlier
    return shifts, source, update_variance


def _blank_variance(
    model: Model, blanks: Blanks, number: int, distribution: Distribution, baseline: Floats
) -> Floats:
    """The variance that blanks at baseline leave in each output's index."""
    visit = model.visits[number]
    sums = total_weights(visit.items, model.totals)
    own = np.equal.outer(model.columns.names, visit.items) @ sums
    _, on_forecast, on_baseline = distribution.index.T
    weights = blanks.slopes[number] @ sums * on_forecast + own * on_baseline
    return blanks.columns.blank_variance(blanks.known(baseline), weights)


def forecast_visits(
    model: Model,
    baseline: Floats,
    forecasts: Sequence[Floats],
    level: float | None,
    answers: Sequence[Floats] | None = None,
    bounded: bool = True,
) -> Iterator[Forecasts]:
    """To update the forecasts, `answers` has each visit's, with NaN for those not given."""
    wanted = level is not None or answers is not None or model.events
    distributions = model.distributions if wanted else []
    if answers is not None and not distributions:
        raise InputError(
            f"{option('update')} needs what a fit learns from its held-out errors, which a "
            "converted model and one of file format 1 do not hold; fit the model again"
        )
    if level is not None and not model.has_intervals:
        raise InputError(
            "an interval needs the training data, which a converted model does not hold; fit the "
            "model again"
        )
    given, baseline = baseline, model.filled(baseline)
    errors = list(map(np.subtract, answers or (), forecasts))
    for number, visit in enumerate(model.visits):
        predictive, items = distributions[number] if distributions else None, forecasts[number]
        source, update_variance = np.full(len(baseline), -1), np.zeros(0)
        if errors:
            shifts, source, update_variance = update_shifts(model, distributions, number, errors)
            items = items + shifts
        centre = with_totals(items, visit.items, model.totals)
        own = model.at_baseline(visit, baseline)
        lower = upper = None
        if level is not None and predictive is None:
            width = half_width(model.extras.half_widths[number], level)
            lower, upper = centre - width, centre + width
        elif level is not None:
            lower, upper = np.empty((2, *centre.shape))
        probabilities = {event.name: np.empty(len(centre)) for event, _ in model.events_at(visit)}
        for earlier in np.unique(source) if predictive else ():
            assert predictive is not None
            rows = source == earlier
            update = predictive.updates.get(earlier)
            distribution = update.distribution if update else predictive.from_baseline
            known, variance = (distribution, centre[rows], own[rows]), None
            if model.blanks is not None:
                variance = _blank_variance(model, model.blanks, number, distribution, given[rows])
                if earlier >= 0:
                    variance += distribution.index[:, 1] ** 2 * update_variance[rows]
            if level is not None and lower is not None and upper is not None:
                lower[rows], upper[rows] = predictive.interval(
                    *known, checked_level(level), variance
                )
            for event, output in model.events_at(visit):
                probabilities[event.name][rows] = predictive.probability(
                    event, output, *known, variance
                )
        if bounded:
            items = model.bounded(number, items)
            centre = with_totals(items, visit.items, model.totals)
            if lower is not None and upper is not None:
                lower, upper = np.minimum(lower, centre), np.maximum(upper, centre)
        tolerance = predictive.scale.tolerance if predictive else np.full(centre.shape[1], 1e-9)
        yield Forecasts(centre, own, lower, upper, probabilities, source, tolerance)
