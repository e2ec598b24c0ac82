"""Drawing with matplotlib."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize

from refine_py.report.charts import DIVERGING, Chart, label_lines, named_ticks


def ready(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def literal(text: str) -> str:
    """Users' text, with no dollar sign left to start a formula."""
    return text.replace("$", r"\$")


def label_ticks(axis: Axis, labels: Sequence[str], room: int = 40) -> None:
    """Name the positions 0, 1, ...; on an x axis, upright once they pass `room` letters."""
    # A figure of the usual size has room for about two dozen lines.
    lines = min(label_lines(labels), 24 // len(labels)) if axis.axis_name == "y" else 1  # type: ignore[attr-defined]
    ticks = named_ticks(labels, max(lines, 1))
    shown = list(map(literal, ticks.values()))
    crowded = axis.axis_name == "x" and max(map(len, shown)) * len(shown) > room  # type: ignore[attr-defined]
    axis.set_ticks(list(ticks), shown, rotation=90 if crowded else 0)
    axis.set_tick_params(labelsize=9 if len(shown) <= 24 else 7)


def draw(chart: Chart, ax: Axes | None, legend: bool = True) -> Axes:
    ax = ready(ax)
    if chart.withheld:
        text = textwrap.fill(chart.withheld, 50)
        ax.text(0.5, 0.5, text, ha="center", va="center", transform=ax.transAxes)
        ax.set(xticks=[], yticks=[])
    if (cells := chart.cells) is not None:
        colours = LinearSegmentedColormap.from_list("diverging", DIVERGING / 255)
        ax.imshow(cells.colours(), interpolation="none", aspect="auto")
        scale = ScalarMappable(Normalize(-cells.limit, cells.limit), colours)
        ax.figure.colorbar(scale, ax=ax, label=cells.label)
        for column, row, text, colour in cells.numbers():
            points = min(9, 105 / cells.values.shape[1])
            ax.text(column, row, text, color=colour, size=points, ha="center", va="center")
    for x, low, high, colour, label in chart.bands:
        ax.fill_between(x, low, high, color=colour, alpha=0.18, linewidth=0, label=label)
    for x, y, colour, label, marker, line, bars in chart.series:
        if bars is not None:
            lines, at = (ax.hlines, y) if bars.across else (ax.vlines, x)
            lines(at, *bars.ends, color=colour, alpha=0.55, linewidth=1)
        look: dict[str, Any] = {"marker": marker, "markersize": 5, "linestyle": line or "none"}
        look |= {"marker": "o", "markersize": 14, "fillstyle": "none"} if marker == "ring" else {}
        ax.plot(x, y, color=colour, label=literal(label), linewidth=1.5 if marker else 0.8, **look)
    if chart.log_x:
        ax.set_xscale("log")
    if chart.title:
        ax.set_title(literal(chart.title), loc="left", fontsize=11)
    for axis, names in ((ax.xaxis, chart.xnames), (ax.yaxis, chart.ynames)):
        if names:
            label_ticks(axis, names, room=40 if chart.cells else 70)
    if chart.ynames:
        ax.set_ylim(len(chart.ynames) - 0.5, -0.5)
    ax.set(xlabel=literal(chart.xlabel), ylabel=literal(chart.ylabel))
    if legend and ax.get_legend_handles_labels()[1]:
        ax.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
    return ax
