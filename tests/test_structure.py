"""Imports run one way, and stay light."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import refine_py

ROOT = Path(__file__).parents[1]
LAYERS = [
    "version errors limits arrays files progress r_random r_linalg cohort task accuracy",
    "forest linear learners tables simulate totals",
    "model fitting",
    "model_file refine_model functions estimator interop",
    "evaluation",
    "report cli __main__",
]
ORDER = " ".join(LAYERS).split()


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_imports_point_only_to_earlier_rooms():
    for path in (ROOT / "refine_py").rglob("*.py"):
        room = path.relative_to(ROOT).with_suffix("").parts[1]
        for package, *rest in imports(path) if room != "__init__" else ():
            assert package != "r_reference" or room == "interop", path
            assert package != "refine_py" or ORDER.index(rest[0]) <= ORDER.index(room), path


def test_the_bridge_is_an_independent_witness():
    packages = {parts[0] for path in (ROOT / "r_reference").glob("*.py") for parts in imports(path)}
    assert "pyarrow" in packages
    assert "refine_py" not in packages


@pytest.mark.parametrize(
    "arguments", [["-c", "import refine_py"], ["-m", "refine_py", "fit", "--help"]]
)
def test_starting_loads_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "refine_py" in loaded
    assert not loaded & {"numpy", "numba", "pandas", "matplotlib", "sklearn", "rpy2", "xgboost"}


def test_every_public_name_resolves():
    assert all(getattr(refine_py, name) for name in refine_py.__all__)
