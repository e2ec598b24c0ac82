"""A message names an option once, and each front spells it."""

import ast
import inspect
import pickle
import re
from pathlib import Path

import pytest
import typer

import refine_py as rp
from refine_py.base.wording import FRONTS, beyond_r, marked, option, positions, spell
from refine_py.cli import app
from refine_py.core.options import DECLARED
from tests.command import run
from tests.messages import mentions, says
from tests.studies import FLAGS, read

PACKAGE = Path(rp.__file__).parent
TREES = {path: ast.parse(path.read_text(encoding="utf-8")) for path in PACKAGE.rglob("*.py")}


@pytest.mark.parametrize(
    ("text", "spellings"),
    [
        (option("n_jobs"), ["n_jobs", "--n-jobs", "n_jobs"]),
        (option("items", ...), ["items=...", "--items", "items"]),
        (option("items", "cesd*"), ['items="cesd*"', '--items "cesd*"', 'items = "cesd*"']),
        (option("ridge", 1e-6), ["ridge=1e-06", "--ridge 1e-06", "ridge = 1e-06"]),
        (option("na_action", "x"), ['na_action="x"', "--na-action x", 'na.action = "x"']),
        (f"row {positions([0, 4])}", ["row 0, 4", "row 0, 4", "row 1, 5"]),
        ("a" + beyond_r(f" or {option('keep')}"), ["a or keep", "a or --keep", "a"]),
    ],
)
def test_each_front_has_its_own_words(text, spellings):
    for kind in (rp.InputError, rp.MissingExtraError, rp.TableWarning):
        sent = pickle.loads(pickle.dumps(kind(text)))
        assert [spell(sent, front) for front in FRONTS] == spellings
        assert f"{sent}" == sent.args[0] == spellings[0]
        assert spell(kind(f"so: {marked(sent)}"), "terminal") == f"so: {spellings[1]}"


def test_one_fault_reads_in_the_words_of_the_front_that_met_it(table, tmp_path):
    table.iloc[[0, *range(len(table))]].to_csv(csv := tmp_path / "study.csv", index=False)
    with pytest.raises(rp.InputError, match=says('keep="first"', 'keep="last"')):
        read(csv)
    shown = run("fit", csv, *FLAGS, "--out", tmp_path, status=1).err
    assert mentions(shown, "--keep first", "--keep last")


def test_users_text_that_looks_like_an_option_is_left_alone(csv, tmp_path):
    shown = run("fit", csv, *FLAGS, "--id", 'learner="x"', "--out", tmp_path, status=1).err
    assert """no column 'learner="x"' for --id""" in shown


def named_by(function):
    return {
        node.args[0].value
        for tree in TREES.values()
        for node in ast.walk(tree)
        if isinstance(node, ast.Call)
        and getattr(node.func, "id", "") == function
        and isinstance(node.args[0], ast.Constant)
    }


def test_every_option_that_a_message_names_is_an_argument_and_a_flag():
    named = named_by("option")
    functions = rp.refine_fit, rp.read_study, rp.evaluate, rp.interop.read_r_model
    functions += rp.RefineModel.predict, rp.RefineModel.validate
    commands = typer.main.get_command(app).commands.values()
    flags = {flag for command in commands for it in command.params for flag in it.opts}
    assert len(named) > 20
    assert named <= {name for it in functions for name in inspect.signature(it).parameters}
    # The terminal reads no matrices, and keeps subjects without a covariate by --na-action.
    named -= {"index_base", "missing_covariates"}
    assert {spell(option(name), "terminal") for name in named | named_by("flag")} <= flags


def test_no_message_spells_an_option_by_hand():
    names = [*DECLARED, *inspect.signature(rp.read_study).parameters]
    spelled = re.compile(rf'\s--[a-z]|\b({"|".join(names)})="')
    for path, tree in TREES.items():
        docstrings = {id(it.value) for it in ast.walk(tree) if isinstance(it, ast.Expr)}
        docstrings |= {id(it) for it in ast.walk(tree) if ">>>" in str(getattr(it, "value", ""))}
        for node in ast.walk(tree) if path.parent.name != "cli" else ():
            if isinstance(node, ast.Constant) and id(node) not in docstrings:
                assert not spelled.search(str(node.value)), path
