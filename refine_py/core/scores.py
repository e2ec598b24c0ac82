"""Scores of forecasts and of probabilities, for many weightings of the subjects at once."""

from __future__ import annotations

import functools

import numpy as np

from refine_py.base.arrays import Floats

EVENT_SCORES = ("rate", "probability", "brier", "auc")
# What a fit knows of an event besides.
EVENT_CALIBRATION = ("bias", "slope", "subjects", "auc_lower", "auc_upper")


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return top / np.where(bottom > 0, bottom, np.nan)


def weighted_mean(weights: Floats, values: Floats) -> Floats:
    """Weightings x subjects, over subjects x columns that are NaN where unknown."""
    known = ~np.isnan(values)
    return _ratio(weights @ np.where(known, values, 0), weights @ known)


def centred(values: Floats) -> Floats:
    """Less each column's mean, where known."""
    # About one of their own values, a constant column has no variance at all.
    shifted = values - np.fmax.reduce(values, initial=-np.inf)
    return shifted - weighted_mean(np.ones((1, len(values))), shifted)


def forecast_scores(
    weights: Floats, answers: Floats, forecasts: Floats, centres: Floats | None = None
) -> dict[str, Floats]:
    """Each is weightings x columns, over the subjects who have both an answer and a forecast.

    R² is 1 - mean squared error / variance of the answers, and NaN where those are constant. The
    variance is about `centres`, if given. The bias and the slope of answers on forecasts measure
    calibration (Van Calster and others, 2019).
    """
    errors = forecasts - answers
    truth, guess = (np.where(np.isnan(errors), np.nan, values) for values in (answers, forecasts))
    y, f = centred(truth), centred(guess)
    mean = functools.partial(weighted_mean, weights)

    def variance(values: Floats) -> Floats:
        found = mean(values**2) - mean(values) ** 2
        return np.where(found > 1e-12 * mean(values**2), found, 0)

    spread = variance(y) if centres is None else mean((truth - centres) ** 2)
    return {
        "r2": 1 - _ratio(mean(errors**2), spread),
        "mae": mean(np.abs(errors)),
        "bias": mean(errors),
        "slope": _ratio(mean(y * f) - mean(y) * mean(f), variance(f)),
    }


def event_scores(weights: Floats, happened: Floats, probabilities: Floats) -> dict[str, Floats]:
    """For one event. The Brier score is the probabilities' mean squared error (Brier, 1950).

    The AUC is how often someone who had it ranks above someone who did not, with ties counting half
    (Hanley and McNeil, 1982).
    """
    known = ~np.isnan(happened + probabilities)
    weights, happened, probabilities = weights[:, known], happened[known], probabilities[known]
    means = weighted_mean(
        weights, np.column_stack([happened, probabilities, (probabilities - happened) ** 2])
    )
    order = np.argsort(probabilities)
    ties = np.unique(probabilities[order], return_index=True)[1]
    had, lacked = (
        np.add.reduceat((weights * outcome)[:, order], ties, axis=1)
        for outcome in (happened, 1 - happened)
    )
    above = (had * (lacked.cumsum(axis=1) - lacked / 2)).sum(axis=1)
    auc = _ratio(above, had.sum(axis=1) * lacked.sum(axis=1))
    return dict(zip(EVENT_SCORES, [*means.T, auc], strict=True))


def calibration_curve(happened: Floats, probabilities: Floats) -> Floats:
    """The mean probability and the observed rate, in groups of at least 20 by probability."""
    known = np.flatnonzero(~np.isnan(happened + probabilities))
    groups = np.array_split(
        known[np.argsort(probabilities[known])], np.clip(len(known) // 20, 1, 10)
    )
    pair = probabilities, happened
    return np.array([[values[rows].mean() for rows in groups if len(rows)] for values in pair])
