"""help() teaches: every argument is explained, typed, and shown in an example that runs."""

import inspect
import re
from pathlib import Path

import pytest

import refine_py as rp
from refine_py.core.options import ARGUMENTS, DECLARED
from tests.public import EXAMPLES, NEED_R, PUBLIC, run_example


def explained(text):
    """The names that head an entry, with words under it, in Parameters or Attributes."""
    sections = re.findall(r"^(?:Parameters|Attributes)\n-+\n(.*?)(?:\n\n|\Z)", text, re.M | re.S)
    heads = re.findall(r"^(\S.*?)(?: : .*)?\n    \S", "\n".join(sections), re.M)
    return {name.lstrip("*") for head in heads for name in head.split(", ")}


@pytest.mark.parametrize("name", PUBLIC)
def test_it_is_explained_in_full(name):
    thing = PUBLIC[name]
    text = inspect.cleandoc(thing.__doc__)
    is_exception = inspect.isclass(thing) and issubclass(thing, Exception)
    assert len(text) > 15
    if is_exception or not (inspect.isclass(thing) or inspect.isroutine(thing)):
        return
    signature = inspect.signature(thing)
    arguments = [it for it in signature.parameters.values() if not re.match("self$|_", it.name)]
    assert {it.name for it in arguments} <= explained(text)
    assert name in EXAMPLES
    if inspect.isroutine(thing):
        assert ("\nReturns\n" in text) == (signature.return_annotation != "None")
        assert explained(text) <= {it.name for it in arguments}
    if inspect.isroutine(thing) or thing is rp.RefineRegressor:
        assert not [it.name for it in arguments if it.annotation in ("Any", it.empty)]


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in EXAMPLES if name not in NEED_R])
def test_its_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_example(name)


def test_no_source_points_to_the_manual_which_the_wheel_lacks():
    for path in Path(rp.__file__).parents[1].glob("r*/**/*.py"):
        assert not re.search(r"\w\.md\b", path.read_text(encoding="utf-8")), path


@pytest.mark.parametrize("front", [rp.refine_fit, rp.RefineRegressor])
def test_the_explicit_signatures_follow_the_declared_options(front):
    parameters = inspect.signature(front, eval_str=True).parameters
    for name in set(ARGUMENTS) - {"rf_params"}:
        assert parameters[name].default == DECLARED[name].default
        assert parameters[name].annotation == DECLARED[name].kind
