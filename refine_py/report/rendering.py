"""Figures and templates as one HTML page that needs no network."""

from __future__ import annotations

import io
import math
import warnings
from collections.abc import Callable
from typing import Any

import jinja2
import matplotlib
from markupsafe import Markup
from matplotlib.figure import Figure

from refine_py.version import __version__


def svg(
    size: tuple[float, float], draw: Callable[[Figure], object], layout: Any = "constrained"
) -> Markup:
    # Text stays text, which matplotlib escapes; the browser has the glyphs that its font lacks.
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "refine-py", "font.size": 9.5}
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure, text = Figure(size, layout=layout), io.StringIO()
        draw(figure)
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(text, format="svg", dpi=130, metadata=metadata)
    return Markup(text.getvalue()[text.getvalue().index("<svg") :])


def _number(value: float, form: str = "z.2f") -> str:
    return format(value, form) if math.isfinite(value) else "n/a"


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("refine_py.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["number"] = _number
    return environment.get_template(template).render(version=__version__, **values)
