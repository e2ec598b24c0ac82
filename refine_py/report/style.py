"""What the plots share: colours, axes and labels."""

from __future__ import annotations

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.axis import Axis

# Okabe and Ito's colours, which stay distinct under colour blindness.
BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#666666"
PALETTE = (BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#882255", GREY)
MOST_LABELS = 40
LONGEST_LABEL = 22


def ready(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def literal(text: str) -> str:
    """Users' text, shortened, and with no dollar sign left to start a formula."""
    if len(text) > LONGEST_LABEL:
        text = f"{text[: LONGEST_LABEL - 9]}…{text[-8:]}"
    return text.replace("$", r"\$")


def label_ticks(axis: Axis, labels: Sequence[str], room: int = 40) -> None:
    """Name the positions 0, 1, ...; on an x axis, upright once they pass `room` letters."""
    every = -(-len(labels) // MOST_LABELS)
    shown = [literal(label) for label in labels[::every]]
    crowded = axis.axis_name == "x" and max(map(len, shown)) * len(shown) > room  # type: ignore[attr-defined]
    axis.set_ticks(range(0, len(labels), every), shown, rotation=90 if crowded else 0)
    axis.set_tick_params(labelsize=9 if len(shown) <= 24 else 7)
