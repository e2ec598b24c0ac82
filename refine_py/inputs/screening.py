"""Suspects in a table that is read for a model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from refine_py.base.arrays import Bools, Floats
from refine_py.base.wording import counted, listing, marked
from refine_py.core.codebook import Scale
from refine_py.core.forecasting.model import Model
from refine_py.errors import WHO, InputError, MissingForecastWarning, warn
from refine_py.tables.layouts.records import Records
from refine_py.tables.layouts.rows import shown
from refine_py.tables.suspects.copies import report_copies
from refine_py.tables.suspects.patterns import report_shifted_scales
from refine_py.tables.suspects.reporting import described, gathering, unsettled
from refine_py.tables.suspects.values import report_values


def _scales_seen(model: Model) -> dict[str, Scale]:
    """The items' scales where the model knows them, and else each column's training range."""
    found = {}
    if model.bounds is not None:
        for name, (low, high) in zip(model.columns.names, model.bounds.T.tolist(), strict=True):
            if np.isfinite(high - low):
                found[name] = Scale(low, high, 1.0 if low % 1 == high % 1 == 0 else 0)
    for visit, scales in zip(model.visits, model.extras.scales, strict=False):
        found |= zip(visit.items, map(Scale._make, np.transpose(scales).tolist()), strict=False)
    return found


def screened(
    read: Callable[[], tuple[Floats, Records]], model: Model, as_a_study: bool
) -> tuple[Floats, Records, Bools]:
    """The baseline, the records, and who gets no forecast.

    A suspect stops the reading of a study. Among patients, it blanks only those whom it concerns.
    """
    scales = _scales_seen(model)
    with gathering() as found:
        baseline, records = read()
        plain = report_values(records, scales)
        report_shifted_scales(
            plain, [scales[item] for item in records.spec.items if item in scales]
        )
        if as_a_study:
            report_copies(records)
    spec = records.spec
    accepted = set(spec.accept)
    # The far values that were accepted in training are within its range, unless that is hidden.
    if not spec.given("accept") and not model.is_shareable:
        accepted.discard("far-values")
    suspects, ids = unsettled(found, accepted), np.array(shown(records.keys), dtype=object)
    given = spec.given("missing") or (), spec.given("accept") or ()
    if stopping := [own for own in suspects if as_a_study or own.subjects is None]:
        raise InputError(described(stopping, *given))
    withheld = np.zeros(len(ids), dtype=bool)
    for suspect in suspects:
        withheld |= (own := np.isin(ids, list(suspect.subjects or ())))
        if own.any():
            text = marked(described([replace(suspect, subjects=None)], *given))
            lead = f"no forecast for {counted(int(own.sum()), 'patient')}{WHO}"
            warn(MissingForecastWarning, f"{lead}, since {text}", f"id {listing(ids[own])}")
    return np.where(withheld[:, None], np.nan, baseline), records, withheld
