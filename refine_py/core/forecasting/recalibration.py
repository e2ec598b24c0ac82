"""Adapting a model to a new site from a few of its patients, without the training data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from refine_py.base.arrays import Bools, Floats, Ints
from refine_py.base.wording import counted
from refine_py.core import privacy
from refine_py.core.disclosure import LEAST
from refine_py.core.forecasting.distribution import Distribution
from refine_py.core.forecasting.fingerprints import fingerprints_of, recognised
from refine_py.core.forecasting.forecasts import update_shifts
from refine_py.core.forecasting.model import Extras, Model, VisitModel
from refine_py.core.forecasting.predictive import PredictiveDistribution
from refine_py.core.forecasting.scales import Scales
from refine_py.core.protecting import without_dominant
from refine_py.core.scores import weighted_mean
from refine_py.core.totals import by_name, with_totals
from refine_py.errors import InputError

LEAST_SUBJECTS = 5
# A correction must be this many times its own noise, in squares, before any of it is made.
EVIDENCE = 2.0
# The subjects that count against the site having another spread, and against an item or a total
# differing from the others in that.
SPREAD_PRIOR, OWN_SPREAD_PRIOR = 8, 30
# In log-odds.
MOST_TILT = 8.0
_POINTS, _PATIENTS = 200, 200


def _means(values: Floats) -> Floats:
    return weighted_mean(np.ones((1, len(values))), values)[0]


def _shrunk_mean(errors: Floats, least: int) -> Floats:
    """The items' mean errors, as far as they stand out from noise (positive-part James-Stein).

    The part along the errors' leading component, which a site shifts most, is judged on its own.
    """
    counts = (~np.isnan(errors)).sum(axis=0)
    mean = np.where(counts >= least, _means(errors), np.nan)
    # Each subject's part in each mean's error, in standard deviations of the item.
    spread = np.sqrt(_means((errors - mean) ** 2))
    size = np.where(spread > 0, spread, np.maximum(np.abs(mean), 1e-300))
    parts = np.nan_to_num((errors - mean) / size / np.sqrt(np.maximum(counts * (counts - 1), 1)))
    scores, leading = np.nan_to_num(mean / size), np.linalg.svd(parts, full_matrices=False)[2][0]
    shared = np.outer(leading, leading)
    found = np.zeros(len(mean))
    for projection in (shared, np.eye(len(mean)) - shared):
        signal, noise = scores @ projection, ((parts @ projection) ** 2).sum()
        found += signal * max(0, 1 - EVIDENCE * noise / max(signal @ signal, 1e-300))
    return np.nan_to_num(found * size)


def _of_all_who_started(model: Model, errors: Sequence[Floats], started: Bools) -> list[Floats]:
    """The errors of those seen, moved by how far the earlier visits set the dropouts apart."""
    found, centred = [], list(errors)
    for number, own in enumerate(errors):
        if model.distributions:
            foretold = update_shifts(model, model.distributions, number, centred)[0]
            seen = np.where(np.isnan(own), np.nan, foretold)
            own = own + np.nan_to_num(_means(foretold[started]) - _means(seen))
        found.append(own)
        centred[number] = errors[number] - _means(own)
    return found


def level_shifts(model: Model, errors: Sequence[Floats]) -> tuple[list[Floats], int]:
    """What the site differs by, at all visits and then at each; and the number of subjects."""
    least = LEAST if model.is_compact else LEAST_SUBJECTS
    items = list(dict.fromkeys(item for visit in model.visits for item in visit.items))
    stacked = np.array([by_name(errors[k], own.items, items) for k, own in enumerate(model.visits)])
    by_subject = _means(stacked.reshape(len(stacked), -1)).reshape(stacked.shape[1:])
    if (count := int((~np.isnan(by_subject)).sum(axis=0).max())) < least:
        raise InputError(
            f"recalibrating needs at least {least} subjects with both a forecast and later "
            f"answers, and there {'is' if count == 1 else 'are'} {counted(count, 'subject')}"
        )
    common, shifts = _shrunk_mean(by_subject, least), []
    for visit, own in zip(model.visits, errors, strict=True):
        shift = by_name(common[None], items, visit.items)[0]
        if len(model.visits) > 1:
            shift = shift + _shrunk_mean(own - shift, least)
        if model.is_compact and visit.stage.followup_spread is not None:
            # A quarter of a standard deviation, and more where few came.
            people = min(max(2 * (~np.isnan(own)).any(axis=1).sum(), 2 * LEAST), 32)
            shift = privacy.coarse_mean(shift, visit.stage.followup_spread, people)
        shifts.append(shift)
    return shifts, count


class _Tails(NamedTuple):
    """Each patient's log-odds of an answer up to each of some points along the scale."""

    odds: Floats
    # The points stand for the stretches between these.
    edges: Floats

    def moments(self, tilt: float = 0) -> tuple[Floats, Floats]:
        """Each patient's mean and variance, with `tilt` taken from all log-odds."""
        above, low = expit(tilt - self.odds), self.edges[0]
        mean = above @ np.diff(self.edges)
        return low + mean, np.maximum(above @ np.diff((self.edges - low) ** 2) - mean**2, 0)

    def tilt_for(self, mean: float) -> float:
        """What makes that the patients' mean answer, by Newton's method."""
        tilt, widths = 0.0, np.diff(self.edges) / len(self.odds)
        for _ in range(30):
            above = expit(tilt - self.odds)
            short = mean - self.edges[0] - (above @ widths).sum()
            move = np.clip(short / max(((above - above**2) @ widths).sum(), 1e-300), -1, 1)
            before, tilt = tilt, float(np.clip(tilt + move, -MOST_TILT, MOST_TILT))
            if abs(tilt - before) < 1e-3:
                break
        return tilt


def _tails(curve: tuple[Floats, Floats], ends: Sequence[float]) -> _Tails:
    (knots, odds), (low, high, step) = curve, ends
    count = round((high - low) / step) if step and high - low <= _POINTS * step else 0
    edges = np.linspace(low, high, (count or _POINTS) + 1)
    at = edges[:-1] if count else (edges[1:] + edges[:-1]) / 2
    return _Tails(odds @ [np.interp(at, knots, unit) for unit in np.eye(len(knots))], edges)


def _moved(
    distribution: Distribution, scale: Scales, slides: Floats, shifts: Floats, stretch: Floats,
    forecasts: Floats, baselines: Floats,
) -> Distribution:  # fmt: skip
    """For forecasts that are `shifts` higher. Its knots slide, or else its odds tilt."""
    index = distribution.index.copy()
    index[:, 0] -= index[:, 1] * shifts
    found = replace(
        distribution,
        index=index,
        knots=distribution.knots + slides[:, None],
        intercepts=distribution.intercepts / stretch[:, None],
        slopes=distribution.slopes / stretch[:, None],
    )
    for output in np.flatnonzero((slides == 0) & ((shifts != 0) | (stretch != 1))).tolist():
        # Only the patients' mean matters here, which their quantiles give as well.
        rows = np.argsort(forecasts[:, output], kind="stable")
        count = min(len(rows), _PATIENTS)
        rows = rows[(2 * np.arange(count) + 1) * len(rows) // (2 * count)]
        own, ends = (forecasts[rows, output], baselines[rows, output]), [k[output] for k in scale]
        wanted = _tails(distribution.curve(output, *own), ends).moments()[0].mean() + shifts[output]
        # The corrections bend the odds, so one step does not land exactly.
        for _ in range(3):
            tails = _tails(found.curve(output, own[0] + shifts[output], own[1]), ends)
            found.intercepts[output] -= tails.tilt_for(wanted)
    return found


def recalibrated_distribution(
    model: Model,
    number: int,
    predictive: PredictiveDistribution,
    shift: Floats,
    forecasts: Floats,
    answers: Floats,
    baseline: Floats,
) -> PredictiveDistribution:
    """A rating keeps its ends. A measure, whose ends are only those seen, moves as a whole."""
    visit, scale, rows = model.visits[number], predictive.scale, np.isfinite(forecasts).all(axis=1)
    forecasts, answers, moved = (
        with_totals(values[rows], visit.items, model.totals)
        for values in (forecasts, answers, forecasts + shift)
    )
    baselines, shifts = model.at_baseline(visit, baseline[rows]), (moved - forecasts)[0]
    is_rating = (scale.step > 0) & (scale.high - scale.low < privacy.MOST_RATINGS * scale.step)
    is_open = [
        not (is_rating[k] or model.codebook[item].is_declared) for k, item in enumerate(visit.items)
    ]
    # A total has no fixed ends if one of its items has none.
    is_open = np.isnan(with_totals(np.where([is_open], np.nan, 0.0), visit.items, model.totals))[0]
    steps = np.where(scale.step > 0, scale.step, 1)
    slides = is_open * np.where(scale.step > 0, np.round(shifts / steps) * steps, shifts)
    counts, ratios = np.zeros((2, len(shifts)))
    for output, ends in enumerate(zip(*scale, strict=True)):
        own = forecasts[:, output], baselines[:, output]
        tails = _tails(predictive.from_baseline.curve(output, *own), ends)
        means, variances = tails.moments()
        if not slides[output] and shifts[output]:
            means, variances = tails.moments(tails.tilt_for(means.mean() + shifts[output]))
        errors = answers[:, output] - means - slides[output]
        known = ~np.isnan(errors)
        if expected := variances[known].sum():
            counts[output], ratios[output] = known.sum(), (errors[known] ** 2).sum() / expected
    shared = ((counts * ratios).mean() + SPREAD_PRIOR) / (counts.mean() + SPREAD_PRIOR)
    ratios = (counts * ratios + OWN_SPREAD_PRIOR * shared) / (counts + OWN_SPREAD_PRIOR)
    # A few patients show a wider spread more surely than a narrower one.
    stretch = np.round(np.sqrt(np.maximum(ratios, np.sqrt(ratios))), 1)

    def adapted(distribution: Distribution) -> Distribution:
        found = _moved(distribution, scale, slides, shifts, stretch, forecasts, baselines)
        return privacy.published_distribution(found, wider) if model.is_compact else found

    wider = Scales(scale.low + slides.clip(max=0), scale.high + slides.clip(min=0), scale.step)
    updates = {
        k: replace(update, distribution=adapted(update.distribution))
        for k, update in predictive.updates.items()
    }
    return replace(
        predictive, scale=wider, from_baseline=adapted(predictive.from_baseline), updates=updates
    )


def recalibrated(
    model: Model, baseline: Floats, forecasts: Sequence[Floats], answers: Sequence[Floats],
    hashes: Ints,
) -> Model:  # fmt: skip
    """From the new patients' filled baseline, each visit's forecasts and answers, and their hashes.

    The training data stay behind, since nothing more may be worked out from them.
    """
    if model.is_shareable:
        answers = list(map(without_dominant, answers))
    errors = [given - forecast for given, forecast in zip(answers, forecasts, strict=True)]
    started = np.isfinite(forecasts[0]).all(axis=1)
    shifts, subjects = level_shifts(model, _of_all_who_started(model, errors, started))
    known, added = model.extras.fingerprints, fingerprints_of(hashes)
    # The errors of those whom it learned from are too small to say anything of the spread.
    is_own = recognised(known, hashes)[:, None]
    answers = [np.where(is_own, np.nan, given) for given in answers]
    distributions = [
        recalibrated_distribution(model, k, own, shifts[k], forecasts[k], answers[k], baseline)
        for k, own in enumerate(model.distributions)
    ]
    codebook, extras = model.scaled_codebook, model.extras
    for visit, own in zip(model.visits, distributions, strict=False):
        codebook = codebook.widened(visit.items, own.scale.low, own.scale.high)
    return replace(
        model,
        visits=tuple(map(VisitModel.raised, model.visits, shifts)),
        extras=Extras(
            distributions,
            extras.half_widths,
            extras.background,
            extras.blanks,
            known + added if known else added,
        ),
        codebook=codebook,
        recalibrations=(*model.recalibrations, subjects),
        file="",
    )
