"""The charts of a fitted model."""

from __future__ import annotations

import itertools
from collections.abc import Mapping

import numpy as np
import pandas as pd

from refine_py.api.calibration_tables import POOLED, bands, pooled
from refine_py.api.description import ModelDescription
from refine_py.api.held_out_tables import ALL_ITEMS
from refine_py.core.assessment.drivers import Between
from refine_py.errors import InputError
from refine_py.report.charts import (
    BLUE,
    GREY,
    MARKERS,
    MOST_LABELS,
    ORANGE,
    PALETTE,
    Band,
    Bars,
    Cells,
    Chart,
    Series,
    diagonal,
    distinct,
    shortened,
    worded,
)

FADED = 0.15
MOST_POINTS = 3000
LOWEST_R2 = -1.0
MOST_NUMBERED = 22


def _needed(table: pd.DataFrame | None, what: str) -> pd.DataFrame:
    if table is None:
        raise InputError(
            f"{what} needs the training data, which this model does not hold; fit it again"
        )
    return table


def beta_chart(model: ModelDescription, label: str, standardized: bool = True) -> Chart:
    visit = model.visits[label]
    standardized = standardized and bool(np.isfinite(visit.standardized).all())
    supported, name = False, "standardised beta" if standardized else "beta"
    if visit.uncertainty is None:
        name += ", not assessed"
    else:
        supported = visit.uncertainty.supported
    cells = Cells(
        visit.standardized if standardized else visit.beta, np.where(supported, 1.0, FADED), name
    )
    across, down = (worded(it, model.wording.title) for it in (visit.items, model.items))
    return Chart(
        "follow-up item", "stabilised baseline item", cells=cells, xnames=across, ynames=down
    )


def drivers_chart(model: ModelDescription, label: str, between: Between) -> Chart:
    table = model.drivers[between].table
    if label not in table.index.get_level_values("visit"):
        raise InputError(f"visit {label} has no total")
    table = table.loc[label]
    sources, targets = (table.index.unique(it) for it in ("source", "target"))
    sizes, supported, p = (
        table[it].to_numpy().reshape(-1, len(targets)) for it in ("standardized", "supported", "p")
    )
    # A text covariate may have dozens of columns, which would crowd out the items.
    rows = sources.isin([*model.items, *model.totals])
    rows |= supported.any(axis=1) | ~rows.any()
    few = len(targets) <= MOST_NUMBERED and rows.sum() <= MOST_LABELS
    cells = Cells(
        np.where(supported, sizes, 0)[rows],
        np.isfinite(p[rows]) * 1.0,
        "supported effect (SD)",
        few,
    )
    across, down = (worded(list(it), model.wording.title) for it in (targets, sources[rows]))
    later = f"at visit {shortened(model.wording.visit(label))}"
    return Chart(later, "at baseline", cells=cells, xnames=across, ynames=down)


def accuracy_chart(model: ModelDescription) -> Chart:
    means = _needed(model.accuracy, "held-out accuracy").xs(ALL_ITEMS, level="item")
    places, bars = np.arange(len(means)), Bars([means["r2_lower"], means["r2_upper"]])
    series = [
        Series([0, places[-1]], [0, 0], GREY),
        Series(places, means["r2"].to_numpy(), BLUE, "REFINE", "o", bars=bars),
        Series(places, means["carry_forward_r2"].to_numpy(), ORANGE, "carry-forward", "s", "--"),
    ]
    visits = worded(list(means.index), model.wording.visit)
    return Chart("visit", "held-out R², mean of items", series, xnames=visits)


def item_accuracy_chart(model: ModelDescription, label: str) -> Chart:
    table = _needed(model.accuracy, "held-out accuracy").loc[label].iloc[:-1]
    rows, ends = np.arange(len(table)), table[["r2_lower", "r2_upper"]].clip(lower=LOWEST_R2)
    series = [Series([0, 0], [-0.5, len(rows) - 0.5], GREY)]
    for column, mark in (
        ("r2", Series((), rows, BLUE, "REFINE", "o", "", Bars(ends.to_numpy().T, across=True))),
        ("carry_forward_r2", Series((), rows, ORANGE, "carry-forward", "s", "")),
    ):
        beyond = table[column].to_numpy() < LOWEST_R2
        series.append(mark._replace(x=np.where(beyond, np.nan, table[column])))
        if beyond.any():
            below = f"{mark.label}, below {LOWEST_R2:g}"
            series.append(
                Series([LOWEST_R2] * beyond.sum(), rows[beyond], mark.colour, below, "<", "")
            )
    return Chart("held-out R²", "", series, ynames=worded(list(table.index), model.wording.title))


def _banded(found: pd.DataFrame, colour: str, label: str, marker: str = "o") -> Series:
    across, up, *ends = found[["forecast", "observed", "lower", "upper"]].to_numpy(float).T
    return Series(across, up, colour, label, marker, bars=Bars(ends))


def observed_chart(model: ModelDescription, label: str) -> Chart:
    """Every held-out answer, in one cloud."""
    if label not in model.held_out:
        _needed(None, "this plot")
    answers, forecasts = (it[:, : len(model.visits[label].items)] for it in model.held_out[label])
    known = np.isfinite(answers + forecasts)
    values, unit = np.unique(answers[known]), ""
    if answers.shape[1] > 1:
        (answers, forecasts), unit = pooled(answers, forecasts), " (standard score)"
    generator, jitter = (
        np.random.default_rng(0),
        0.18 * (len(values) <= 12 and not (values % 1).any()),
    )
    shown = generator.permutation(known.sum())[:MOST_POINTS]
    heights = answers[known][shown] + generator.uniform(-jitter, jitter, len(shown))
    series = [
        Series(forecasts[known][shown], heights, BLUE, marker=".", line=""),
        diagonal(forecasts[known], "perfect forecast"),
        _banded(bands(answers, forecasts), ORANGE, "mean answer"),
    ]
    return Chart("held-out forecast" + unit, "answer" + unit, series)


def calibration_chart(lines: Mapping[str, pd.DataFrame], title: str, is_event: bool) -> Chart:
    """From the rows of a `calibration` table, for each line."""
    means = np.concatenate(
        [[], *(it[end] for it in lines.values() for end in ("forecast", "observed"))]
    )
    series = [diagonal([0, 1] if is_event else means, "perfect")]
    looks = zip(distinct(list(lines)), itertools.cycle(PALETTE), itertools.cycle(MARKERS))
    series += [
        _banded(it, colour, name, marker)
        for it, (name, colour, marker) in zip(lines.values(), looks, strict=True)
    ]
    if is_event:
        return Chart("probability", "share who had it", series, title=title)
    return Chart(
        "forecast",
        "mean answer",
        series,
        title="items, in standard scores" if title == POOLED else title,
    )


def course_chart(model: ModelDescription, course: pd.DataFrame, level: float) -> Chart:
    given, forecast, lower, upper = course.to_numpy().T
    places, banded = np.arange(len(course)), np.isfinite(lower + upper)
    series = [
        Series(places[1:], forecast[1:], BLUE, "forecast", "o"),
        Series(places, given, ORANGE, "answers so far", "s", ""),
    ]
    # A band at a single visit needs some width to show.
    across = places[banded] if banded.sum() > 1 else np.ravel(places[banded, None] + [-0.1, 0.1])
    low, high = (np.resize(it[banded], len(across)) for it in (lower, upper))
    band = [Band(across, low, high, BLUE, f"{level:.0%} interval")] if banded.any() else []
    visits = worded(list(course.index), model.wording.visit)
    return Chart(
        "visit", shortened(model.wording.title(course.columns.name)), series, band, xnames=visits
    )
