"""A template as one HTML page that needs no network."""

from __future__ import annotations

import math
from typing import Any

import jinja2

from refine_py.report.inline import laid_out
from refine_py.version import __version__


def _number(value: float, form: str = "z.2f") -> str:
    return format(value, form) if math.isfinite(value) else "n/a"


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("refine_py.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {"number": _number, "laid_out": laid_out}
    return environment.get_template(template).render(version=__version__, **values)
