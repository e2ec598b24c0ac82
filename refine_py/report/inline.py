"""Laying a chart out for `chart.html`. A page's many small charts would take matplotlib seconds."""

from __future__ import annotations

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from refine_py.base.arrays import Floats
from refine_py.report.charts import (
    MOST_LABELS,
    Band,
    Cells,
    Chart,
    Numbers,
    Series,
    label_lines,
    named_ticks,
    shortened,
)

# In pixels: about a letter's width, and a line's height.
LETTER, LINE = 6.8, 16
# In all, which a phone has room for; and the least between the axes.
WIDTH, LEAST_WIDTH = 360, 190
# From a point's centre.
SHAPES = {
    "o": "m-3.4 0a3.4 3.4 0 1 0 6.8 0a3.4 3.4 0 1 0-6.8 0z",
    "ring": "m-8 0a8 8 0 1 0 16 0a8 8 0 1 0-16 0z",
    "s": "m-3.2-3.2h6.4v6.4h-6.4z",
    "D": "m0-4.5l4.5 4.5-4.5 4.5-4.5-4.5z",
    "^": "m0-4.5l4.5 8h-9z",
    "v": "m0 4.5l4.5-8h-9z",
    "<": "m-5 0l9-4.5v9z",
}


class _Axis:
    """From values to pixels."""

    def __init__(
        self,
        names: Sequence[str],
        values: Sequence[ArrayLike],
        length: float,
        flip: bool,
        log: bool = False,
        lines: int = 1,
    ) -> None:
        self.length, self.flip, self.log = length, flip, log
        if names:
            self.low, self.high = -0.5, len(names) - 0.5
            ticks: dict[Any, str] = named_ticks(names, lines)
        else:
            known = self._scaled(np.concatenate([[], *values]))
            known = known[np.isfinite(known)]
            low, high = (known.min(), known.max()) if known.size else (0, 1)
            margin = 0.05 * (high - low) or 0.05 * abs(low) or 0.5
            self.low, self.high = low - margin, high + margin
            steps = 10 ** np.floor(np.log10(margin * 4)) * np.array([1, 2, 5, 10, 20, 50, 100])
            step = steps[np.argmax((self.high - self.low) / steps <= np.clip(length / 40, 3, 7))]
            step = max(round(step), 1) if log else step
            marks = step * np.arange(np.ceil(self.low / step), self.high / step)
            ticks = {mark: f"{mark:z.6g}" for mark in (10.0**marks if log else marks)}
        self.ticks = list(zip(self.pixels(list(ticks)), ticks.values(), strict=True))
        self.widest = LETTER * max(
            (len(own) for text in ticks.values() for own in text.split("\n")), default=0
        )

    def _scaled(self, values: ArrayLike) -> Floats:
        values = np.asarray(values, dtype=float)
        return np.log10(np.where(values > 0, values, np.nan)) if self.log else values

    def pixels(self, values: ArrayLike) -> Floats:
        share = (self._scaled(values) - self.low) / (self.high - self.low)
        return np.round(self.length * (1 - share if self.flip else share), 1)


def _path(x: Floats, y: Floats) -> str:
    known = np.isfinite(x + y)
    moves = np.where(np.append(False, known)[:-1], "L", "M")
    return "".join(
        f"{m}{a:g} {b:g}" for m, a, b in zip(moves[known], x[known], y[known], strict=True)
    )


def _marks(x: Numbers, y: Numbers, marker: str) -> str:
    points = zip(x, y, strict=True) if marker else ()
    return "".join(f"M{a:g} {b:g}{SHAPES[marker]}" for a, b in points if np.isfinite(a + b))


def _bars(series: Series, x: _Axis, y: _Axis) -> str:
    if (bars := series.bars) is None:
        return ""
    ends = np.column_stack([*bars.ends, np.full(len(series.x), np.nan)]).ravel()
    if bars.across:
        return _path(x.pixels(ends), y.pixels(np.repeat(series.y, 3)))
    return _path(x.pixels(np.repeat(series.x, 3)), y.pixels(ends))


def _legend(marks: Sequence[Series | Band], room: float) -> list[tuple[Series | Band, float, int]]:
    """Each with its place in its row, and that row."""
    found, x, row = [], 0.0, 0
    for mark in (mark for mark in marks if mark.label):
        size = 34 + LETTER * len(mark.label)
        x, row = (0, row + 1) if x and x + size > room else (x, row)
        found.append((mark, x, row))
        x += size
    return found


def _picture(colours: Floats, pixels: int = 1) -> str:
    """With about so many `pixels` on its longer side. Some PDF readers blur a picture of few."""
    times, content = max(1, pixels // max(colours.shape[:2])), io.BytesIO()
    cells = np.round(255 * colours).astype(np.uint8)
    Image.fromarray(cells.repeat(times, axis=0).repeat(times, axis=1)).save(content, "PNG")
    return f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"


def laid_out(chart: Chart) -> dict[str, Any]:
    lines = label_lines(chart.ynames)
    row = LINE if lines == 1 else 13 * lines + 4
    height = max(200, row * min(len(chart.ynames), MOST_LABELS))
    marks: list[Series | Band] = [*chart.series, *chart.bands]
    bars = [series.bars for series in chart.series if series.bars]
    ends = [series.y for series in chart.series]
    ends += [end for band in chart.bands for end in (band.low, band.high)]
    ends += [end for bar in bars if not bar.across for end in bar.ends]
    y = _Axis(chart.ynames, ends, height, flip=not chart.ynames, lines=lines)
    left, right = round(y.widest + (30 if chart.ylabel else 12)), 80 if chart.cells else 16
    column = 28 if chart.cells and chart.cells.numbered else 13
    width = max(WIDTH - left - right, LEAST_WIDTH, column * min(len(chart.xnames), MOST_LABELS))
    ends = [mark.x for mark in marks] + [end for bar in bars if bar.across for end in bar.ends]
    x, drawn = _Axis(chart.xnames, ends, width, flip=False, log=chart.log_x), []
    for series in chart.series:
        across, up = x.pixels(series.x), y.pixels(series.y)
        dots = _marks(across, up, series.marker)
        drawn.append((series, _path(across, up) if series.line else "", _bars(series, x, y), dots))
    bands = [
        (band, _path(x.pixels([*band.x, *band.x[::-1]]), y.pixels([*band.low, *band.high[::-1]])))
        for band in chart.bands
    ]
    upright, whole = (x.widest + 6) * len(x.ticks) > width, left + width + right
    below, entries = round((x.widest if upright else LINE) + 30), _legend(marks, whole - 4)
    rows = entries[-1][2] + 1 if entries else 0
    above, legend = 10 + LINE * rows + 20 * bool(chart.title), []
    for mark, start, place in entries:
        at = round(start + 4 - left), LINE * (place - rows) + 2
        legend.append((mark, *at, _marks([at[0] + 11], [at[1]], getattr(mark, "marker", ""))))
    layout = {"x": x, "y": y, "series": drawn, "bands": bands, "upright": upright, "legend": legend}
    layout |= {
        "left": left,
        "above": above,
        "below": below,
        "whole": whole,
        "tall": above + height + below,
    }
    if chart.cells is not None:
        key = Cells(np.linspace(1, -1, 64)[:, None], 1.0, "")
        layout |= {
            "cells": _picture(chart.cells.colours(), 240),
            "key": _picture(key.colours()),
        }
    name = ", ".join(filter(None, [chart.title, chart.ylabel, chart.xlabel]))
    return layout | {"name": name, "title": shortened(chart.title, int(whole / 7.5))}
