"""The manual as a site: `nox -s docs`. Its source is the checkout, so links hold as written."""

import typer
from docutils import nodes
from sphinx.util.docutils import SphinxDirective

from refine_py import __version__ as release  # noqa: F401
from refine_py.cli import app as commands

project = html_title = "refine-py"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
include_patterns = ["*.md", "benchmarks", "benchmarks/*.md", "docs", "docs/*.md", "docs/*.rst"]
root_doc = "docs/index"
myst_heading_anchors = 3
# scikit-learn adds these, with links into its own manual.
autodoc_default_options = {
    "exclude-members": "set_fit_request, set_predict_request, set_score_request"
}
autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_use_ivar = True
html_theme = "furo"
html_show_copyright = False
html_static_path = ["static"]
html_css_files = ["print.css"]
# Curly quotes would spoil the code in docstrings.
smartquotes = False


class Flags(SphinxDirective):
    """Every flag with its help, as an entry that the site's search finds."""

    def run(self):
        found = {}
        for name, command in typer.main.get_command(commands).commands.items():
            for flag in (it for it in command.params if it.opts[0].startswith("--")):
                found.setdefault(flag.opts[0], {}).setdefault(flag.help or "", []).append(name)
        result = []
        for flag, uses in sorted(found.items()):
            index, entry = self.parse_text_to_nodes(f".. option:: {flag}")
            entry[-1] += [nodes.paragraph(text=f"{', '.join(it)}: {k}") for k, it in uses.items()]
            result += [index, entry]
        return result


def setup(app):
    app.add_directive("flags", Flags)
