"""The eight panels of the paper's Figure 2."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from refine_py.base.checks import check_choice
from refine_py.evaluation.results import ALL_VISITS, REFERENCE, Evaluation
from refine_py.report.charts import GREY, PALETTE, worded
from refine_py.report.style import label_ticks, literal, ready

Metric = Literal["forward", "backward", "cosine", "r2", "seconds"]
ABLATIONS = ("refine-refit", "refine-linear")
TITLES = {
    "forward": "forward correlation",
    "backward": "backward correlation",
    "cosine": "cosine with the diagonal",
    "r2": "R²",
    "seconds": "seconds for each resample",
}
MARKERS = "osD^vP<>X*"


def _look(evaluation: Evaluation, method: str) -> Any:
    # The ablations come last, so that the methods that share a panel never share a colour.
    order = sorted(evaluation.methods, key=lambda name: name in ABLATIONS)
    place = order.index(method)
    return {
        "color": PALETTE[place if place < len(PALETTE) else 1 + place % (len(PALETTE) - 1)],
        "marker": MARKERS[place % len(MARKERS)],
        "linestyle": "--" if method in ABLATIONS else "-",
        "linewidth": 2.2 if method == REFERENCE else 1.1,
        "markersize": 4.5,
        "label": literal(method),
    }


def plot_metric(
    evaluation: Evaluation,
    metric: Metric,
    methods: Sequence[str] | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw a score by visit, or the time by method, with the middle 95% of the resamples.

    Parameters
    ----------
    evaluation : Evaluation
        From `evaluate`.
    metric : {"forward", "backward", "cosine", "r2", "seconds"}
        The column of `evaluation.results` to draw.
    methods : list of str, optional
        The methods to show; all by default.
    ax : Axes, optional
        Where to draw; by default, on a new figure.

    Returns
    -------
    Axes
        Its `figure.savefig` writes the picture to a file.

    Examples
    --------
    >>> import refine_py as rp
    >>> study = rp.read_study(rp.simulate_study(100, 3), id="id", visit="week", items="item*")
    >>> result = rp.evaluate(study, "refine,ridge", resamples=2, ntree=20, seed=1, n_jobs=1)
    >>> rp.report.plot_metric(result, "forward").get_ylabel()
    'forward correlation'
    """
    check_choice("metric", metric, TITLES)
    ax, methods = ready(ax), evaluation.methods if methods is None else methods
    summary = evaluation.summary().set_index(["metric", "method", "visit"]).sort_index().loc[metric]
    for place, method in enumerate(methods):
        look, rows = _look(evaluation, method), summary.loc[method]
        if metric == "seconds":
            total = rows.loc[ALL_VISITS]
            ax.hlines(place, total["lower"], total["upper"], color=look["color"])
            ax.plot(total["mean"], place, **look | {"linestyle": "none", "markersize": 6})
            continue
        rows = rows.loc[evaluation.visits]
        x = np.arange(len(rows)) + 0.3 * ((place + 0.5) / len(methods) - 0.5)
        ax.vlines(x, rows["lower"], rows["upper"], color=look["color"], alpha=0.3, linewidth=1)
        ax.plot(x, rows["mean"].to_numpy(), **look)
    if metric != "seconds":
        label_ticks(ax.xaxis, worded(evaluation.visits, evaluation._codebook.visit), room=30)
        ax.set(xlabel="visit", ylabel=TITLES[metric])
    elif methods:
        label_ticks(ax.yaxis, methods)
        ax.set(xlabel=TITLES[metric], ylim=(len(methods) - 0.5, -0.5))
        if (summary["mean"] > 0).any():
            ax.set_xscale("log")
            ax.minorticks_off()
    return ax


def pareto_front(points: pd.DataFrame) -> pd.DataFrame:
    """The rows that no other row beats on both forward and backward correlation."""
    ordered = points.dropna(subset=["forward", "backward"]).sort_values(
        ["forward", "backward"], ascending=False
    )
    return ordered[ordered["backward"] > ordered["backward"].cummax().shift(fill_value=-np.inf)]


def plot_pareto(
    evaluation: Evaluation, methods: Sequence[str] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw forward against backward correlation, and ring the methods that none beats on both.

    Parameters
    ----------
    evaluation : Evaluation
        From `evaluate`.
    methods : list of str, optional
        The methods to show; all by default.
    ax : Axes, optional
        Where to draw; by default, on a new figure.

    Returns
    -------
    Axes
        Its `figure.savefig` writes the picture to a file.

    Examples
    --------
    >>> import refine_py as rp
    >>> study = rp.read_study(rp.simulate_study(100, 3), id="id", visit="week", items="item*")
    >>> result = rp.evaluate(study, "refine,ridge", resamples=2, ntree=20, seed=1, n_jobs=1)
    >>> rp.report.plot_pareto(result).get_ylabel()
    'backward correlation'
    """
    ax = ready(ax)
    means = evaluation.overview().loc[evaluation.methods if methods is None else list(methods)]
    front = pareto_front(means)
    ax.plot(front["forward"], front["backward"], ":o", color=GREY, markersize=14, fillstyle="none")
    for method, row in means.iterrows():
        look = _look(evaluation, method) | {"linestyle": "none", "markersize": 7}
        ax.plot(row["forward"], row["backward"], **look)
    ax.set(xlabel=TITLES["forward"], ylabel=TITLES["backward"])
    ax.margins(0.1)
    return ax


def plot_evaluation(evaluation: Evaluation, *, figure: Figure | None = None) -> dict[str, Axes]:
    """Draw the eight panels of the paper's Figure 2.

    Parameters
    ----------
    evaluation : Evaluation
        From `evaluate`.
    figure : Figure, optional
        Where to draw; by default, on a new one.

    Returns
    -------
    dict of Axes
        By their letters in the paper: a to e compare the methods, and f to h the ablations.

    Examples
    --------
    >>> import refine_py as rp
    >>> study = rp.read_study(rp.simulate_study(100, 3), id="id", visit="week", items="item*")
    >>> result = rp.evaluate(study, "refine,ridge", resamples=2, ntree=20, seed=1, n_jobs=1)
    >>> "".join(rp.report.plot_evaluation(result))
    'abcdefgh'
    """
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=(11, 9.5), layout="constrained")
    axes = figure.subplot_mosaic([["a", "b", "c"], ["d", "e", "key"], ["f", "g", "h"]])
    main = [name for name in evaluation.methods if name not in ABLATIONS]
    ablations = [name for name in evaluation.methods if name in (REFERENCE, *ABLATIONS)]
    plot_pareto(evaluation, main, ax=axes["c"])
    metrics: tuple[Metric, ...] = ("forward", "backward", "cosine", "seconds")
    for letter, metric in zip("abdefgh", metrics * 2, strict=False):
        plot_metric(evaluation, metric, ablations if letter in "fgh" else main, ax=axes[letter])
    key = axes.pop("key")
    key.axis("off")
    handles = [Line2D([], [], **_look(evaluation, name)) for name in evaluation.methods]
    key.legend(handles=handles, loc="center", frameon=False)
    for letter, ax in axes.items():
        subject = "Ablations" if letter in "fgh" else {"c": "Pareto frontier"}.get(letter, "")
        ax.set_title(f"({letter}) {subject}", loc="left", fontsize=11)
    return axes
