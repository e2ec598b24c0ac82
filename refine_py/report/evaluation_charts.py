"""The eight panels of the paper's Figure 2."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from refine_py.base.checks import check_choice
from refine_py.evaluation.results import ALL_VISITS, REFERENCE, Evaluation
from refine_py.report.charts import GREY, MARKERS, PALETTE, Bars, Chart, Series, distinct, worded

Metric = Literal["forward", "backward", "cosine", "r2", "seconds"]
ABLATIONS = ("refine-refit", "refine-linear")
TITLES = {
    "forward": "forward correlation",
    "backward": "backward correlation",
    "cosine": "cosine with the diagonal",
    "r2": "R²",
    "seconds": "seconds for each resample",
}


def _look(evaluation: Evaluation, method: str) -> Series:
    # The ablations come last, so that the methods that share a panel never share a colour.
    order = sorted(evaluation.methods, key=lambda name: name in ABLATIONS)
    place = order.index(method)
    colour = PALETTE[place if place < len(PALETTE) else 1 + place % (len(PALETTE) - 1)]
    line: Literal["-", "--"] = "--" if method in ABLATIONS else "-"
    return Series((), (), colour, distinct(order)[place], MARKERS[place % len(MARKERS)], line)


def metric_chart(evaluation: Evaluation, metric: Metric, methods: Sequence[str]) -> Chart:
    check_choice("metric", metric, TITLES)
    summary = evaluation.summary().set_index(["metric", "method", "visit"]).sort_index().loc[metric]
    series = []
    for place, method in enumerate(methods):
        rows = summary.loc[method].loc[[ALL_VISITS] if metric == "seconds" else evaluation.visits]
        mean, *ends = rows[["mean", "lower", "upper"]].to_numpy().T
        look = _look(evaluation, method)
        if metric == "seconds":
            series.append(
                look._replace(x=mean, y=[place], label="", line="", bars=Bars(ends, across=True))
            )
        elif np.isfinite(mean).any():
            x = np.arange(len(rows)) + 0.3 * ((place + 0.5) / len(methods) - 0.5)
            series.append(look._replace(x=x, y=mean, bars=Bars(ends)))
    if metric != "seconds":
        visits = worded(evaluation.visits, evaluation.wording.visit)
        return Chart("visit", TITLES[metric], series, xnames=visits)
    times = np.concatenate([[], *(curve.x for curve in series)])
    times = times[times > 0]
    # Over a narrower range, a log axis would have no ticks.
    is_wide = bool(len(times) and times.max() > 100 * times.min())
    return Chart(TITLES[metric], "", series, ynames=methods, log_x=is_wide)


def pareto_front(points: pd.DataFrame) -> pd.DataFrame:
    """The rows that no other row beats on both forward and backward correlation."""
    ordered = points.dropna(subset=["forward", "backward"]).sort_values(
        ["forward", "backward"], ascending=False
    )
    return ordered[ordered["backward"] > ordered["backward"].cummax().shift(fill_value=-np.inf)]


def pareto_chart(evaluation: Evaluation, methods: Sequence[str]) -> Chart:
    means, lower, upper = (
        evaluation.overview(statistic).loc[list(methods)]
        for statistic in ("mean", "lower", "upper")
    )
    front = pareto_front(means)
    series = [Series(front["forward"], front["backward"], GREY, "", "ring", "--")]
    for method, row in means.dropna(subset=["forward", "backward"]).iterrows():
        point = _look(evaluation, method)._replace(x=[row["forward"]], y=[row["backward"]], line="")
        across, up = (
            [[bound.loc[method, name]] for bound in (lower, upper)]
            for name in ("forward", "backward")
        )
        series += [
            point._replace(bars=Bars(up)),
            point._replace(label="", bars=Bars(across, across=True)),
        ]
    return Chart(TITLES["forward"], TITLES["backward"], series)


def panels(evaluation: Evaluation) -> dict[str, Chart]:
    """By letter, those that have something to show."""
    main = [name for name in evaluation.methods if name not in ABLATIONS]
    ablations = [name for name in evaluation.methods if name in (REFERENCE, *ABLATIONS)]
    found = {"c": pareto_chart(evaluation, main)}
    metrics: tuple[Metric, ...] = ("forward", "backward", "cosine", "seconds")
    for letter, metric in zip("abdefgh", metrics * 2, strict=False):
        if letter not in "fgh" or set(ablations) & set(ABLATIONS):
            found[letter] = metric_chart(evaluation, metric, ablations if letter in "fgh" else main)
    subjects = dict.fromkeys("fgh", "Ablations") | {"c": "Pareto frontier"}
    return {
        letter: chart._replace(title=f"({letter}) {subjects.get(letter, '')}".strip())
        for letter, chart in sorted(found.items())
        if any(np.isfinite(np.add(series.x, series.y)).any() for series in chart.series)
    }
