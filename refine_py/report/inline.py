"""Laying a chart out for `chart.html`. A page's many small charts would take matplotlib seconds."""

from __future__ import annotations

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from refine_py.base.arrays import Floats
from refine_py.report.charts import MOST_LABELS, Cells, Chart, named_ticks

# In pixels: about a letter's width, and a line's height.
LETTER, LINE = 6.2, 15
# Overlapping points darken only if they are in different paths.
CLOUD_LAYERS = 12


class _Axis:
    """From values to pixels."""

    def __init__(
        self, names: Sequence[str], values: Sequence[Any], length: float, flip: bool
    ) -> None:
        self.length, self.flip = length, flip
        if names:
            self.low, self.high = -0.5, len(names) - 0.5
            ticks: dict[Any, str] = named_ticks(names)
        else:
            known = np.concatenate([[], *values])
            known = known[np.isfinite(known)]
            low, high = (known.min(), known.max()) if known.size else (0, 1)
            margin = 0.05 * (high - low) or 0.05 * abs(low) or 0.5
            self.low, self.high = low - margin, high + margin
            steps = 10 ** np.floor(np.log10(margin * 4)) * np.array([1, 2, 5, 10])
            step = steps[np.argmax((self.high - self.low) / steps <= 7)]
            marks = step * np.arange(np.ceil(self.low / step), self.high / step)
            ticks = {mark: f"{mark:z.6g}" for mark in marks}
        self.ticks = list(zip(self.pixels(list(ticks)), ticks.values(), strict=True))
        self.widest = LETTER * max(map(len, ticks.values()), default=0)

    def pixels(self, values: Any) -> Any:
        share = (np.asarray(values, dtype=float) - self.low) / (self.high - self.low)
        return np.round(self.length * (1 - share if self.flip else share), 1)


def _path(x: Any, y: Any) -> str:
    known = np.isfinite(x + y)
    moves = np.where(np.append(False, known)[:-1], "L", "M")
    return "".join(
        f"{m}{a:g} {b:g}" for m, a, b in zip(moves[known], x[known], y[known], strict=True)
    )


def _dots(x: Any, y: Any) -> str:
    return "".join(f"M{a:g} {b:g}h0" for a, b in zip(x, y, strict=True) if np.isfinite(a + b))


def _picture(colours: Floats) -> str:
    content = io.BytesIO()
    Image.fromarray(np.round(255 * colours).astype(np.uint8)).save(content, "PNG")
    return f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"


def laid_out(chart: Chart, width: int) -> dict[str, Any]:
    """`width` is that of the area between the axes."""
    height = min(max(220, LINE * len(chart.ynames)), LINE * MOST_LABELS)
    marks: list[Any] = [*chart.series, *chart.bands]
    ends = [it.y for it in chart.series] + [end for it in chart.bands for end in (it.low, it.high)]
    column = 26 if chart.cells and chart.cells.numbered else 12
    width = max(width, column * min(len(chart.xnames), MOST_LABELS))
    x = _Axis(chart.xnames, [it.x for it in marks], width, flip=False)
    y = _Axis(chart.ynames, ends, height, flip=not chart.ynames)
    drawn = []
    for series in chart.series:
        across, up = x.pixels(series.x), y.pixels(series.y)
        layers = {"": 0, ".": CLOUD_LAYERS}.get(series.marker, 1)
        dots = [_dots(across[k::layers], up[k::layers]) for k in range(layers)]
        drawn.append((series, _path(across, up) if series.line else "", dots))
    bands = [
        (it, _path(x.pixels([*it.x, *it.x[::-1]]), y.pixels([*it.low, *it.high[::-1]])))
        for it in chart.bands
    ]
    upright = x.widest * len(x.ticks) > width
    layout = {"x": x, "y": y, "series": drawn, "bands": bands, "upright": upright}
    layout |= {"left": y.widest + 30, "below": (x.widest if upright else LINE) + 30}
    if chart.cells is not None:
        key = Cells(np.linspace(1, -1, 64)[:, None], 1.0, "")
        layout |= {"cells": _picture(chart.cells.colours()), "key": _picture(key.colours())}
    return layout | {"legend": [it for it in marks if it.label]}
