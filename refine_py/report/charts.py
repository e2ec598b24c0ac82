"""What a chart shows, apart from how it is drawn: on matplotlib's axes, or as SVG in a page."""

from __future__ import annotations

import os
import re
import textwrap
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from refine_py.base.arrays import Floats, Ints

# Okabe and Ito's colours, which stay distinct under colour blindness.
BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#666666"
PALETTE = (BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#882255", GREY)
# From the most negative to the most positive: red, green and blue.
DIVERGING = np.array([[5, 48, 97], [67, 147, 195], [247, 247, 247], [214, 96, 77], [103, 0, 31]])
MARKERS = "osD^v"
MOST_LABELS = 40
LONGEST_LABEL = 22
Numbers = NDArray[np.number] | Sequence[float]


class Bars(NamedTuple):
    """Each point's interval: upright, or else `across`."""

    # The lower ends, and the upper.
    ends: Sequence[Numbers] | Floats
    across: bool = False


class Series(NamedTuple):
    """A NaN breaks the line."""

    x: Numbers
    y: Numbers
    colour: str
    label: str = ""
    # One of MARKERS, "<" or "ring".
    marker: str = ""
    line: Literal["", "-", "--"] = "-"
    bars: Bars | None = None


class Band(NamedTuple):
    x: Numbers
    low: Numbers
    high: Numbers
    colour: str
    label: str = ""


class Cells(NamedTuple):
    """A heat map."""

    values: Floats
    opacity: Floats | float
    label: str
    # Whether each value that is not 0 is written in its cell, and with how many decimals.
    numbered: bool = False
    decimals: Ints | int = 2

    @property
    def limit(self) -> float:
        return float(np.abs(self.values).max()) or 1.0

    def numbers(self) -> list[tuple[int, int, str, str]]:
        """Each one's column, row, text and colour."""
        found = []
        for row, column in np.argwhere(self.values).tolist() if self.numbered else ():
            value = float(self.values[row, column])
            colour = "#ffffff" if abs(value) > 0.6 * self.limit else "#1c1c1c"
            decimals = max(int(np.broadcast_to(self.decimals, self.values.shape)[row, column]), 0)
            found.append(
                (column, row, f"{value:.{decimals}f}".replace("0.", ".", abs(value) < 1), colour)
            )
        return found

    def colours(self) -> Floats:
        """Rows x columns x (red, green, blue, opacity), from 0 to 1."""
        stops = np.linspace(-self.limit, self.limit, len(DIVERGING))
        channels = [np.interp(self.values, stops, channel / 255) for channel in DIVERGING.T]
        return np.dstack([*channels, np.broadcast_to(self.opacity, self.values.shape)])


class Chart(NamedTuple):
    xlabel: str
    ylabel: str
    series: Sequence[Series] = ()
    bands: Sequence[Band] = ()
    cells: Cells | None = None
    # Names for the positions 0, 1, ...; those of y run from the top.
    xnames: Sequence[str] = ()
    ynames: Sequence[str] = ()
    title: str = ""
    log_x: bool = False
    # Why it shows nothing, if all that it would show is withheld.
    withheld: str = ""


def shortened(text: str, most: int = LONGEST_LABEL) -> str:
    end = most * 3 // 8
    return f"{text[: most - end - 1]}…{text[-end:]}" if len(text) > most else text


def distinct(texts: Sequence[str], most: int = LONGEST_LABEL) -> list[str]:
    """Shortened, around the parts that tell them apart if need be, or else numbered."""
    short = [shortened(text, most) for text in texts]
    for clash in [text for text, count in Counter(short).items() if count > 1]:
        alike = {place: texts[place] for place, text in enumerate(short) if text == clash}
        shared = os.path.commonprefix(list(alike.values()))  # noqa: RUF071
        # From the start of the word in which they part.
        start = max(len(re.sub(r"[^\W_]*$", "", shared)), len(shared) - most // 3)
        for place, text in alike.items():
            rest = ("…" if start else "") + text[start:]
            short[place] = rest if len(rest) <= most else f"{rest[: most - 1]}…"
    if len(set(short)) == len(short):
        return short
    return [
        f"{place}: {shortened(text, most - 2 - len(str(place)))}"
        for place, text in enumerate(texts, 1)
    ]


def _without_shared_words(texts: Sequence[str]) -> list[str]:
    """A questionnaire's questions often start or end alike, as in "In the past week, ..."."""
    words = [text.split(" ") for text in texts]
    for end in (0, -1) if len(texts) > 1 else ():
        own, gone = [list(text) for text in words], 0
        while min(map(len, own)) > 1 and len({text[end] for text in own}) == 1:
            gone += len(own[0][end])
            own = [text[1:] if end == 0 else text[:-1] for text in own]
        if gone > LONGEST_LABEL // 2:
            words = [["…", *text] if end == 0 else [*text, "…"] for text in own]
    return [" ".join(text) for text in words]


def worded(names: Sequence[str], wording: Callable[[str], str]) -> list[str]:
    """Each name's wording. If any is long, each is led by its name, which `briefly` gives."""
    texts = list(map(wording, names))
    if _are_brief(texts):
        return texts
    asked = [text for name, text in zip(names, texts, strict=True) if text != name]
    short = dict(zip(asked, _without_shared_words(asked), strict=True))
    return [
        name if text == name else f"{name}: {short[text]}"
        for name, text in zip(names, texts, strict=True)
    ]


def briefly(names: Sequence[str], wording: Callable[[str], str]) -> list[str]:
    """For the columns of a heat map, whose rows have the wording."""
    texts = list(map(wording, names))
    return texts if _are_brief(texts) else list(names)


def _are_brief(texts: Sequence[str]) -> bool:
    return len(set(texts)) == len(texts) and max(map(len, texts), default=0) <= LONGEST_LABEL


def label_lines(names: Sequence[str]) -> int:
    """The lines that each row's label may take, so that the chart still fits on a page."""
    needed = max((len(textwrap.wrap(name, LONGEST_LABEL + 2)) for name in names), default=1)
    return max(1, min(needed, 4, 60 // max(len(names), 1)))


def named_ticks(names: Sequence[str], lines: int = 1) -> dict[int, str]:
    every = -(-len(names) // MOST_LABELS)
    wrapped = [
        textwrap.wrap(name, LONGEST_LABEL + 2, max_lines=lines, placeholder="…") for name in names
    ]
    texts = ["\n".join(own) for own in wrapped]
    fits = lines > 1 and len(set(texts)) == len(texts)
    return dict(list(enumerate(texts if fits else distinct(names)))[::every])


def diagonal(values: Numbers, label: str = "") -> Series:
    """The line on which forecasts and answers are equal."""
    ends = [float(np.min(values)), float(np.max(values))] if len(values) else []
    return Series(ends, ends, GREY, label)
