"""Patients' forecasts with their bounds and probabilities, updated by their answers so far."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from refine_py.base.arrays import Floats, Ints
from refine_py.base.wording import option
from refine_py.core.assessment.accuracy import checked_level
from refine_py.core.assessment.cache import Assessments
from refine_py.core.assessment.outlook import chance_of, events_at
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


def prognoses(
    fit: Fit,
    assessed: Assessments,
    baseline: Floats,
    forecasts: Sequence[Floats],
    level: float | None,
    answers: Sequence[Floats] | None = None,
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
            known = outlook.scale, centre[rows], own[rows]
            if level is not None and lower is not None and upper is not None:
                lower[rows], upper[rows] = distribution.interval(*known, checked_level(level))
            for event, output in events_at(fit, visit):
                chances[event.name][rows] = chance_of(event, output, distribution, *known)
        yield Prognosis(centre, own, lower, upper, chances, source)
