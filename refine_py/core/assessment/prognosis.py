"""Patients' forecasts with their bounds and probabilities, updated by their answers so far."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from refine_py.base.arrays import Floats, Ints
from refine_py.base.wording import option
from refine_py.core.assessment.accuracy import checked_level
from refine_py.core.assessment.cache import Assessments
from refine_py.core.assessment.distribution import Distribution
from refine_py.core.assessment.outlook import VisitDistributions, events_at
from refine_py.core.fit import Fit
from refine_py.core.missing.blanks import Blanks
from refine_py.core.totals import total_weights, with_totals
from refine_py.errors import InputError


@dataclass(frozen=True)
class VisitForecasts:
    """At one visit, patients x (items and totals)."""

    forecast: Floats
    baseline: Floats
    lower: Floats | None
    upper: Floats | None
    # By event.
    chances: dict[str, Floats]
    # The earlier visit that each patient's forecast draws on, or -1.
    source: Ints
    # How far from a bound or a limit an answer still counts as on it.
    hair: Floats | float = 1e-9


def _updates(
    fit: Fit, outlooks: Sequence[VisitDistributions], number: int, errors: Sequence[Floats]
) -> tuple[Floats, Ints, Floats]:
    """Each patient's shift, its source, and the variance that blanks there leave in each output.

    The latest whole form is used, or a later part-filled one if that tells more.
    """
    visit, count = fit.visits[number], len(errors[number])
    sums, shifts = total_weights(visit.items, fit.scores), np.zeros(errors[number].shape)
    source, told, unsure = (
        np.full(count, -1),
        np.full(count, -np.inf),
        np.zeros((count, sums.shape[1])),
    )
    sizes = 1.0 if visit.stage.followup_spread is None else visit.stage.followup_spread**2
    for earlier, update in sorted(outlooks[number].updates.items()):
        own, joint = errors[earlier], outlooks[earlier].errors
        seen = np.isfinite(own).all(axis=1)
        if fit.blanks is not None and joint is not None:
            rows, weights = np.isfinite(own).any(axis=1), update.slopes @ sums
            doubt = np.zeros(unsure.shape)
            doubt[rows] = joint.doubt(own[rows], weights)
            resolved = joint.doubt(np.full((1, own.shape[1]), np.nan), weights) - doubt
            worth = (resolved[:, : len(visit.items)] / sizes).sum(axis=1)
            seen |= rows & (worth > told)
            told[seen], unsure[seen], own = worth[seen], doubt[seen], joint.filled(own[seen])
        else:
            told[seen], own = np.inf, own[seen]
        shifts[seen], source[seen] = np.einsum("ri,ij->rj", own, update.slopes), earlier
    return shifts, source, unsure


def _doubt(
    fit: Fit, blanks: Blanks, number: int, distribution: Distribution, baseline: Floats
) -> Floats:
    """The variance that blanks at baseline leave in each output's index."""
    visit = fit.visits[number]
    sums = total_weights(visit.items, fit.scores)
    own = np.equal.outer(fit.columns.names, visit.items) @ sums
    _, on_forecast, on_baseline = distribution.index.T
    weights = blanks.slopes[number] @ sums * on_forecast + own * on_baseline
    return blanks.columns.doubt(blanks.known(baseline), weights)


def prognoses(
    fit: Fit,
    assessed: Assessments,
    baseline: Floats,
    forecasts: Sequence[Floats],
    level: float | None,
    answers: Sequence[Floats] | None = None,
    bounded: bool = False,
) -> Iterator[VisitForecasts]:
    """To update the forecasts, `answers` has each visit's, with NaN for those not given."""
    wanted = level is not None or answers is not None or fit.events
    outlooks = assessed.outlook(fit) if wanted else []
    if answers is not None and not outlooks:
        raise InputError(
            f"{option('update')} needs what a fit learns from its held-out errors, which a "
            "converted model and one of file format 1 do not hold; fit the model again"
        )
    given, baseline = baseline, fit.filled(baseline)
    errors = [it - own for it, own in zip(answers, forecasts, strict=True)] if answers else []
    for number, visit in enumerate(fit.visits):
        outlook, items = outlooks[number] if outlooks else None, forecasts[number]
        source, unsure = np.full(len(baseline), -1), np.zeros(0)
        if errors:
            shifts, source, unsure = _updates(fit, outlooks, number, errors)
            items = items + shifts
        centre, own = with_totals(items, visit.items, fit.scores), fit.at_baseline(visit, baseline)
        lower = upper = None
        if level is not None and outlook is None:
            width = assessed.accuracy(fit)[number].half_width(level)
            lower, upper = centre - width, centre + width
        elif level is not None:
            lower, upper = np.empty((2, *centre.shape))
        chances = {event.name: np.empty(len(centre)) for event, _ in events_at(fit, visit)}
        for earlier in np.unique(source) if outlook else ():
            assert outlook is not None
            rows = source == earlier
            distribution = (
                outlook.from_baseline if earlier < 0 else outlook.updates[earlier].distribution
            )
            known, doubt = (distribution, centre[rows], own[rows]), None
            if fit.blanks is not None:
                doubt = _doubt(fit, fit.blanks, number, distribution, given[rows])
                doubt += distribution.index[:, 1] ** 2 * unsure[rows] if earlier >= 0 else 0
            if level is not None and lower is not None and upper is not None:
                lower[rows], upper[rows] = outlook.interval(*known, checked_level(level), doubt)
            for event, output in events_at(fit, visit):
                chances[event.name][rows] = outlook.chance(event, output, *known, doubt)
        if bounded:
            centre = with_totals(
                np.clip(items, *item_ends(fit, assessed, number)), visit.items, fit.scores
            )
            if lower is not None and upper is not None:
                lower, upper = np.minimum(lower, centre), np.maximum(upper, centre)
        yield VisitForecasts(
            centre, own, lower, upper, chances, source, outlook.scale.hair if outlook else 1e-9
        )


def item_ends(fit: Fit, assessed: Assessments, number: int) -> Floats:
    """2 x a visit's items, and infinite where they are not known."""
    items = fit.visits[number].items
    if assessed.outlooks:
        return np.array(assessed.outlooks[number].scale[:2])[:, : len(items)]
    if assessed.training is None:
        # Only the baseline's range is known, which later answers may pass.
        return np.outer([-np.inf, np.inf], np.ones(len(items)))
    codebook = assessed.covering_codebook(fit, assessed.training)
    return np.transpose([(codebook[item].scale or (-np.inf, np.inf))[:2] for item in items])


# Its name in the pickles of earlier releases.
Prognosis = VisitForecasts
