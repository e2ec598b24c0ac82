"""Patients' forecasts with their bounds and probabilities, updated by their answers so far."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from refine_py.base.arrays import Floats, Ints
from refine_py.base.wording import option
from refine_py.core.assessment.accuracy import checked_level
from refine_py.core.assessment.cache import Assessments
from refine_py.core.assessment.outlook import events_at
from refine_py.core.fit import Fit
from refine_py.core.totals import with_totals
from refine_py.errors import InputError


@dataclass(frozen=True)
class Prognosis:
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


def prognoses(
    fit: Fit,
    assessed: Assessments,
    baseline: Floats,
    forecasts: Sequence[Floats],
    level: float | None,
    answers: Sequence[Floats] | None = None,
    bounded: bool = False,
) -> Iterator[Prognosis]:
    """To update the forecasts, `answers` has each visit's, with NaN for those not given."""
    wanted = level is not None or answers is not None or fit.events
    outlooks = assessed.outlook(fit) if wanted else []
    if answers is not None and not outlooks:
        raise InputError(
            f"{option('update')} needs what a fit learns from its held-out errors, which a "
            "converted model and one of file format 1 do not hold; fit the model again"
        )
    for number, visit in enumerate(fit.visits):
        items, source = forecasts[number].copy(), np.full(len(baseline), -1)
        outlook = outlooks[number] if outlooks else None
        for earlier, update in sorted(outlook.updates.items()) if outlook and answers else ():
            errors = answers[earlier] - forecasts[earlier]  # type: ignore[index]
            seen = np.isfinite(errors).all(axis=1)
            items[seen] = forecasts[number][seen] + np.einsum(
                "ri,ij->rj", errors[seen], update.slopes
            )
            source[seen] = earlier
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
            known = distribution, centre[rows], own[rows]
            if level is not None and lower is not None and upper is not None:
                lower[rows], upper[rows] = outlook.interval(*known, checked_level(level))
            for event, output in events_at(fit, visit):
                chances[event.name][rows] = outlook.chance(event, output, *known)
        if bounded:
            centre = with_totals(
                np.clip(items, *item_ends(fit, assessed, number)), visit.items, fit.scores
            )
            if lower is not None and upper is not None:
                lower, upper = np.minimum(lower, centre), np.maximum(upper, centre)
        yield Prognosis(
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
