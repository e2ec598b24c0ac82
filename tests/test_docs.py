import re

import pytest
import typer

import refine_py
from refine_py.cli import app
from tests.examples import ROOT, run_page

PAGES = [
    "README.md",
    "docs/tutorial.md",
    "docs/input.md",
    "docs/api.md",
    "docs/trust.md",
    "docs/evaluation.md",
]


@pytest.mark.parametrize("page", PAGES)
@pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_page(page) > 0


def test_every_flag_and_public_name_is_documented():
    manual = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "docs").glob("*.md"))
    commands = typer.main.get_command(app).commands
    flags = {
        it.opts[0] for command in commands.values() for it in command.params if it.opts[0][0] == "-"
    }
    assert [name for name in [*commands, *flags, *refine_py.__all__] if name not in manual] == []


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), (page, target)
