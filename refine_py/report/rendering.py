"""A template as one HTML page that needs no network."""

from __future__ import annotations

import jinja2

from refine_py.report.inline import laid_out
from refine_py.report.tables import number
from refine_py.version import __version__


def render(template: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("refine_py.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {"number": number, "laid_out": laid_out}
    return environment.get_template(template).render(version=__version__, **values)
