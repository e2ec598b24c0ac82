"""The charts of a fitted model."""

from __future__ import annotations

import itertools
from collections.abc import Mapping

import numpy as np
import pandas as pd

from refine_py.core.diagnostics.sources import Between
from refine_py.core.disclosure import Figures, Reason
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
    briefly,
    diagonal,
    distinct,
    shortened,
    worded,
)
from refine_py.results.calibration_tables import POOLED
from refine_py.results.description import ModelDescription
from refine_py.results.held_out_tables import ALL_ITEMS
from refine_py.tables.figures import numbers, rows_where

FADED = 0.15
LOWEST_R2 = -1.0
MOST_NUMBERED = 22


def _needed(model: ModelDescription, name: str, what: str) -> Figures:
    if (figures := model.shareable.get(name)) is None:
        raise InputError(
            f"{what} needs the training data, which this model does not hold; fit it again"
        )
    return figures


def withheld_chart(what: str, reason: int) -> Chart:
    return Chart("", "", withheld=f"{what} is withheld, because {Reason(reason).text}.")


def beta_chart(
    model: ModelDescription, label: str, standardized: bool = True, exact: bool = False
) -> Chart:
    visit, figures = model.visits[label], rows_where(_needed(model, "beta", "beta"), visit=label)
    assert visit.beta is not None
    assert visit.standardized is not None
    standardized = standardized and bool(np.isfinite(visit.standardized).all())
    values = visit.standardized if standardized else visit.beta
    if not exact and figures.reasons.any():
        return withheld_chart("Beta's heat map", figures.reasons.max())
    if not exact:
        values = (
            numbers(figures)["standardized" if standardized else "beta"]
            .to_numpy()
            .reshape(values.shape)
        )
    supported, name = False, "standardised beta" if standardized else "beta"
    if visit.uncertainty is None:
        name += ", not assessed"
    else:
        supported = visit.uncertainty.supported
    cells = Cells(values, np.where(supported, 1.0, FADED), name)
    title = model.wording.title
    across, down = briefly(visit.items, title), worded(model.items, title)
    return Chart(
        "follow-up item", "stabilised baseline item", cells=cells, xnames=across, ynames=down
    )


def drivers_chart(model: ModelDescription, label: str, between: Between) -> Chart:
    figures = rows_where(_needed(model, f"drivers/{between}", "this plot"), visit=label)
    if not len(figures.values):
        raise InputError(f"visit {label} has no total")
    table = numbers(figures).droplevel("visit")
    if table["detectable"].isna().all() and figures.reasons.any():
        return withheld_chart("The heat map of drivers", figures.reasons.max())
    sources, targets = (table.index.unique(level) for level in ("source", "target"))
    sizes, supported, tested = (
        table[column].to_numpy().reshape(-1, len(targets))
        for column in ("standardized", "supported", "detectable")
    )
    decimals = figures.decimals[:, figures.names.index("standardized")].reshape(sizes.shape)
    # A text covariate may have dozens of columns, which would crowd out the items.
    rows = sources.isin([*model.items, *model.totals])
    rows |= supported.any(axis=1) | ~rows.any()
    few = len(targets) <= MOST_NUMBERED and rows.sum() <= MOST_LABELS
    cells = Cells(
        np.where(supported, sizes, 0)[rows],
        np.isfinite(tested[rows]) * 1.0,
        "supported effect (SD)",
        few,
        decimals[rows],
    )
    title = model.wording.title
    across, down = briefly(list(targets), title), worded(list(sources[rows]), title)
    later = f"at visit {shortened(model.wording.visit(label))}"
    return Chart(later, "at baseline", cells=cells, xnames=across, ynames=down)


def accuracy_chart(model: ModelDescription) -> Chart:
    means = numbers(_needed(model, "accuracy", "held-out accuracy")).xs(ALL_ITEMS, level="item")
    places, bars = np.arange(len(means)), Bars([means["r2_lower"], means["r2_upper"]])
    series = [
        Series([0, places[-1]], [0, 0], GREY),
        Series(places, means["r2"].to_numpy(), BLUE, "REFINE", "o", bars=bars),
        Series(places, means["carry_forward_r2"].to_numpy(), ORANGE, "carry-forward", "s", "--"),
    ]
    visits = worded(list(means.index), model.wording.visit)
    return Chart("visit", "held-out R², mean of items", series, xnames=visits)


def item_accuracy_chart(model: ModelDescription, label: str) -> Chart:
    table = numbers(_needed(model, "accuracy", "held-out accuracy")).loc[label].iloc[:-1]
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
    """The mean answer in each band of the held-out forecast."""
    items = model.visits[label].items
    name, unit = (POOLED, " (standard score)") if len(items) > 1 else (items[0], "")
    figures = rows_where(_needed(model, "calibration", "this plot"), visit=label, item=name)
    if (found := numbers(figures))["observed"].isna().all():
        return withheld_chart(
            "The chart of answers against forecasts", figures.reasons.max(initial=Reason.ALIKE)
        )
    series = [
        diagonal(found[["forecast", "observed"]].to_numpy().ravel(), "perfect forecast"),
        _banded(found, ORANGE, "mean answer"),
    ]
    return Chart("held-out forecast" + unit, "answer" + unit, series)


def calibration_chart(lines: Mapping[str, Figures], title: str, is_event: bool) -> Chart:
    """From the rows of a calibration table, for each line."""
    title = "items, in standard scores" if title == POOLED else title
    tables = {name: numbers(figures).dropna(subset="observed") for name, figures in lines.items()}
    tables = {name: table for name, table in tables.items() if len(table)}
    if not tables:
        reason = max((figures.reasons.max(initial=0) for figures in lines.values()), default=0)
        return withheld_chart(f"The calibration of {title}", reason or Reason.UNKNOWN)
    means = np.concatenate(
        [table[end] for table in tables.values() for end in ("forecast", "observed")]
    )
    series = [diagonal([0, 1] if is_event else means, "perfect")]
    looks = zip(distinct(list(tables)), itertools.cycle(PALETTE), itertools.cycle(MARKERS))
    series += [
        _banded(table, colour, name, marker)
        for table, (name, colour, marker) in zip(tables.values(), looks, strict=True)
    ]
    if is_event:
        return Chart("probability", "share who had it", series, title=title)
    return Chart("forecast", "mean answer", series, title=title)


def course_chart(model: ModelDescription, course: pd.DataFrame, level: float) -> Chart:
    given, forecast, lower, upper = course.to_numpy().T
    places, banded = np.arange(len(course)), np.isfinite(lower + upper)
    series = [
        Series(places[1:], forecast[1:], BLUE, "forecast", "o"),
        Series(places, given, ORANGE, "answers so far", "s", ""),
    ]
    # A band at a single visit needs some width to show.
    across = places[banded] if banded.sum() > 1 else np.ravel(places[banded, None] + [-0.1, 0.1])
    low, high = (np.resize(bound[banded], len(across)) for bound in (lower, upper))
    band = [Band(across, low, high, BLUE, f"{level:.0%} interval")] if banded.any() else []
    visits = worded(list(course.index), model.wording.visit)
    return Chart(
        "visit", shortened(model.wording.title(course.columns.name)), series, band, xnames=visits
    )
