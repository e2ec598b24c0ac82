"""The manual as a site: `nox -s docs`. Its source is the checkout, so links hold as written."""

from refine_py import __version__ as release  # noqa: F401

project = html_title = "refine-py"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
include_patterns = ["README.md", "CONTRIBUTING.md", "docs", "docs/*.md", "docs/*.rst"]
root_doc = "docs/index"
myst_heading_anchors = 3
# scikit-learn adds these, with links into its own manual.
autodoc_default_options = {"exclude-members": "set_fit_request, set_score_request"}
autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_use_ivar = True
html_theme = "furo"
html_show_copyright = False
