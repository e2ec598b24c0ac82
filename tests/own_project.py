"""A team's own project: two scripts, simulated data, R's recorded side, and the manual's files."""

import shutil

from tests.examples import ROOT, code_blocks

PROJECT = ROOT / "tests" / "project"


def lay_out(folder):
    """With the checkout beside it, as the manual's noxfile has it."""
    project = shutil.copytree(PROJECT, folder / "project")
    (folder / "refine-py").symlink_to(ROOT)
    test, noxfile = code_blocks("docs/validation.md", "python")
    (project / "test_fit.py").write_text(test)
    (project / "noxfile.py").write_text(noxfile)
    return project


def replace_in(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))
