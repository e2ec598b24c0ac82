"""The one predict."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from refine_py.base.arrays import Floats, Ints
from refine_py.base.progress import watcher
from refine_py.base.threads import thread_count
from refine_py.base.wording import counted, listing, marked, option, positions, quoted
from refine_py.core.codebook import Codebook
from refine_py.core.forecasting.model import Model
from refine_py.core.missing.blanks import signs
from refine_py.core.treatment import warn_of_empty_arms
from refine_py.errors import (
    WHO,
    LostLevelWarning,
    MissingForecastWarning,
    NoSplitWarning,
    OutOfRangeWarning,
    warn,
)

# Rows predicted at a time, which bounds the memory used beside the result.
CHUNK_ROWS = 65_536
# New extremes are common in continuous measures. One step on a rating scale is more than this.
RANGE_MARGIN = 0.05


def predict(
    model: Model,
    baseline: Floats,
    n_jobs: int | None,
    decode: bool = True,
    ids: list[str] | None = None,
) -> list[Floats]:
    """Each visit's forecasts, or without `decode` its stabilised items."""
    threads, order = thread_count(n_jobs), model.columns.learner_order
    widths = [len(visit.items) if decode else len(model.columns.items) for visit in model.visits]
    results = [np.empty((len(baseline), width)) for width in widths]
    if decode and (arms := model.treatment):
        strays = (arms.arm_of(baseline) < 0) & ~np.isnan(baseline[:, arms.columns]).any(axis=1)
        if strays.any():
            baseline = baseline.copy()
            baseline[np.ix_(strays, np.array(arms.columns))] = np.nan
            warn(
                OutOfRangeWarning,
                f"{arms.name!r} has a value that is none of the arms {quoted(arms.arms)}",
                shareable=True,
            )
    incomplete = np.zeros(len(baseline), dtype=bool)
    watcher().begin("Forecasting", len(baseline))
    for start in range(0, len(baseline), CHUNK_ROWS):
        given = baseline[rows := slice(start, start + CHUNK_ROWS)]
        filled = model.filled(given)
        blanks = model.blanks if filled is not given else None
        stepped = blanks.on_steps(given, filled) if blanks else given
        features = stepped[:, order]
        for number, (visit, result) in enumerate(zip(model.visits, results, strict=True)):
            found = visit.learner.predict(features, threads)
            incomplete[rows] |= np.isnan(found[:, 0])
            if decode:
                found = model.treated(number, visit.stage.decode(found), filled)
            else:
                found = visit.stabilized(found)
            if decode and blanks:
                marks = signs(np.isnan(given), model.columns)
                found += blanks.correction(number, filled - stepped, marks)
            result[rows] = found
        watcher().advance(len(features))
    if decode and (arms := model.treatment):
        incomplete |= (own := arms.arm_of(baseline)) < 0
        if any(np.isnan(visit.estimates[own[own >= 0]]).any() for visit in arms.visits):
            warn_of_empty_arms(arms, model.labels, MissingForecastWarning)
    if ids is not None:
        # Those without an id get no forecast for another cause, and were named then.
        incomplete &= np.array(ids, dtype=object) != ""
    if incomplete.any():
        can_fill = model.blanks is None and model.options is not None and ids is not None
        warn_incomplete(
            model.columns.names, model.filled(baseline), np.flatnonzero(incomplete), ids, can_fill
        )
    if model.bounds is not None and len(baseline):
        warn_out_of_range(model.columns.names, model.bounds, baseline, model.codebook)
    if decode:
        warn_known_faults(model)
    return results


def warn_known_faults(model: Model) -> None:
    """Whoever forecasts may not be who saw the fit's warnings."""
    for visit, notice in itertools.product(model.visits, model.notices):
        if notice.visit != visit.label:
            continue
        start = f"visit {visit.label}: "
        advice = f"do not use the forecasts for visit {visit.label}, as the fit warned"
        if notice.category == NoSplitWarning.__name__:
            warn(NoSplitWarning, f"{advice}: {marked(notice.message).removeprefix(start)}")
        elif notice.category == LostLevelWarning.__name__:
            remedy = f"; fit again with {option('intercept', 'restore')}"
            warn(
                LostLevelWarning,
                f"{advice}: some items are shifted for everyone{remedy}",
                shareable=True,
            )


def warn_incomplete(
    names: Sequence[str],
    baseline: Floats,
    rows: Ints,
    ids: list[str] | None,
    can_fill: bool = False,
) -> None:
    lacking = np.isnan(baseline[rows])
    blamed = np.array(names)[lacking.any(axis=0)]
    subjects = rows if ids is None else dict.fromkeys(ids[row] for row in rows)
    who = f"row {positions(rows)}" if ids is None else f"id {listing(subjects)}"
    way = f", or pass {option('incomplete', 'use')}" if can_fill and not lacking.all() else ""
    warn(
        MissingForecastWarning,
        f"no forecast for {counted(len(subjects), 'subject')}{WHO}, with no value of "
        f"{quoted(blamed)}. Their rows stay in place as NaN; to forecast them, supply the "
        f"values{way}",
        who,
        shareable=True,
    )


def warn_out_of_range(
    names: Sequence[str], bounds: Floats, baseline: Floats, codebook: Codebook | None = None
) -> None:
    low, high = bounds
    least, most = np.fmin.reduce(baseline, axis=0), np.fmax.reduce(baseline, axis=0)
    # A covariate may be infinite, as in R.
    with np.errstate(invalid="ignore", over="ignore"):
        margin = RANGE_MARGIN * (high - low)
        outside = np.flatnonzero((least < low - margin) | (most > high + margin)).tolist()
    valid = [k for k in outside if codebook and codebook[names[k]].allows(baseline[:, k])]

    def details(columns: Iterable[int]) -> str:
        return listing(
            (
                f"{names[k]!r} runs {least[k]:g} to {most[k]:g} against {low[k]:g} to {high[k]:g}"
                for k in columns
            ),
            3,
        )

    if valid:
        warn(
            OutOfRangeWarning,
            f"some answers are valid, but nobody in training gave them: {details(valid)}. Their "
            "forecasts rest on the nearest answers that were given",
        )
    if doubtful := [k for k in outside if k not in valid]:
        warn(
            OutOfRangeWarning,
            f"values are outside the training range: {details(doubtful)}. Check that the coding is "
            "the same (0-3 against 1-4), and that missing codes are declared",
        )
