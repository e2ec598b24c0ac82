import re
import shutil
from pathlib import Path

import pytest
import typer

import refine_py
from docs import flags
from parity_tests.shared import SHARED, needs_shared
from refine_py.cli import app
from tests.examples import PAGES, ROOT, code_blocks, run_page


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES)
@pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if page in ("docs/forecasts.md", "docs/accuracy.md", "docs/sharing.md"):
        Path("refine-demo").mkdir()
        refine_py.simulate_study().to_csv("refine-demo/study.csv", index=False)
    assert run_page(page) > 0


@pytest.mark.slow
@needs_shared
@pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")
def test_the_worked_example_runs_and_prints_what_the_page_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("ahi-cesd.csv", "participant-info.csv"):
        shutil.copy(SHARED / "data" / "raw" / name, tmp_path)
    printed = []
    assert run_page("docs/example.md", printed) > 0
    shown = {
        line for block in code_blocks("docs/example.md", "text") for line in block.splitlines()
    }
    assert shown - {"", "..."} - set("\n".join(printed).splitlines()) == set()


TEXTS = {
    path.name: path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
}
COMMANDS = typer.main.get_command(app).commands


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


def test_the_manual_names_every_flag_and_public_name_and_no_other_flag():
    # That page only lists them.
    manual = "\n".join(text for name, text in TEXTS.items() if name != "flags.md")
    options = [
        [*it.opts, *it.secondary_opts]
        for command in COMMANDS.values()
        for it in command.params
        if it.opts[0][0] == "-"
    ]
    # These are flags of nox's sessions.
    named = flags_in(re.sub(r"-- --[^`]*", "", manual))
    assert {names[0] for names in options} - named == set()
    assert named - {name for names in options for name in names} == {"--help"}
    assert {*COMMANDS, *refine_py.__all__} - set(re.findall(r"[\w-]+", manual)) == set()


@pytest.mark.parametrize("page", TEXTS)
def test_commands_are_written_so_that_every_shell_reads_them_alike(page):
    for line in re.findall(r"^(?:refine-py|python|nox) .*--.*", TEXTS[page], re.MULTILINE):
        assert not re.search(r"[!$`]", line)
        assert not re.search(r"[][\\'&|<>*?#,;(){}@]", re.sub(r'"[^"]*"', "", line)), line
        if line.startswith("refine-py"):
            known = {name for it in COMMANDS[line.split()[1]].params for name in it.opts}
            assert flags_in(line) <= known, line


def test_the_table_of_flags_is_up_to_date():
    assert TEXTS["flags.md"] == flags.text(), "run: python -m docs.flags"


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), (page, target)
