"""Imports run one way, and stay light."""

import ast
import graphlib
import io
import re
import subprocess
import sys
import tokenize
from pathlib import Path

import pytest

import refine_py

ROOT = Path(__file__).parents[1]
# A module belongs to the longest name here that it starts with, and imports no later one.
LAYERS = [
    "version base.wording errors base",
    "core.learners.registry core.rfsrc core.option_checks core.options",
    "core.cohort core.folds core.sandwich core.scores core.disclosure core.noise core.privacy",
    "core.codebook core.totals core.levels core.protecting",
    "core.linear core.learners core.missing core",
    "tables.arguments tables.conditions tables.spec tables.suspects.reporting",
    "tables.files tables.layouts tables",
    "core.forecasting core.publishing core.fitting core.diagnostics",
    "model_file.migrations model_file inputs results api interop testing evaluation report",
    # An old pickle may hold anything.
    "model_file.migrations.dumps",
    # The fronts: R's, and the terminal's.
    "interop.r_assessing interop.reticulate cli __main__",
]
# It is imported only for engine="r", since the bridge loads pandas.
R_ENGINE = "refine_py.core.learners.forest.r_engine"
ORDER = " ".join(LAYERS).split()
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "refine_py").rglob("*.py")
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                name = f"{node.module}.{alias.name}"
                yield name if name in MODULES else node.module


def layer(module):
    rooms = [room for room in ORDER if f"{module}.".startswith(f"refine_py.{room}.")]
    return ORDER.index(max(rooms, key=len))


def loaded_by(*arguments):
    command = [sys.executable, "-X", "importtime", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return {line.split("|")[-1].strip() for line in log.splitlines()}


def test_imports_point_only_to_earlier_layers():
    for module, path in MODULES.items():
        for used in imports(path) if module != "refine_py" else ():
            assert not used.startswith("r_reference") or "interop" in module or module == R_ENGINE
            if used.startswith("refine_py"):
                assert used in MODULES, f"{module} uses the old name {used}"
                assert layer(used) <= layer(module), (module, used)


def test_no_modules_import_each_other():
    graph = {module: set(imports(path)) & MODULES.keys() for module, path in MODULES.items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES)


def test_the_imports_inside_functions_are_seen():
    assert "refine_py.cli.demo" in imports(MODULES["refine_py.cli.commands"])


def test_only_the_migrations_know_an_earlier_release():
    # The others may name one only in a message for the user.
    pattern = r"meta_path|__setstate__|earlier release|first release|released\b|format [123]\b"
    allowed = {"core.learners.forest.fitted": {"__setstate__"}}
    for module, path in MODULES.items():
        if "migrations" not in module:
            tokens = tokenize.generate_tokens(io.StringIO(path.read_text("utf-8")).readline)
            code = " ".join(t.string for t in tokens if t.type in (tokenize.NAME, tokenize.COMMENT))
            found = set(re.findall(pattern, code, re.I))
            assert found <= allowed.get(module.removeprefix("refine_py."), set()), module


def test_no_variable_is_called_it():
    for module, path in MODULES.items():
        nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        assert "it" not in {getattr(node, "id", None) for node in nodes}, module


def test_the_core_stands_apart_from_pandas_and_the_tables():
    core = [module for module in MODULES if module.startswith(("refine_py.core", "refine_py.base"))]
    # Only the door through which a data frame comes in may ask for pandas.
    assert [it for it in core if "pandas" in imports(MODULES[it])] == ["refine_py.base.arrays"]
    loaded = loaded_by("-c", f"import {', '.join(it for it in core if it != R_ENGINE)}")
    assert "refine_py.core.fitting" in loaded
    assert not loaded & {"pandas", "refine_py.tables", "refine_py.api"}


def test_the_tables_know_nothing_of_the_model():
    loaded = loaded_by("-c", "import refine_py.tables.study, refine_py.tables.layouts.reader")
    assert "refine_py.tables.recipe" in loaded
    assert not loaded & {"refine_py.core.forecasting.model", "numba"}


def test_the_bridge_is_an_independent_witness():
    paths = (ROOT / "r_reference").glob("*.py")
    packages = {used.partition(".")[0] for path in paths for used in imports(path)}
    assert "pyarrow" in packages
    assert "refine_py" not in packages


@pytest.mark.parametrize(
    "arguments", [["-c", "import refine_py"], ["-m", "refine_py", "fit", "--help"]]
)
def test_starting_loads_nothing_heavy(arguments):
    loaded = loaded_by(*arguments)
    assert "refine_py" in loaded
    assert not loaded & {"numpy", "numba", "pandas", "matplotlib", "sklearn", "rpy2", "xgboost"}


def test_every_public_name_resolves():
    assert all(getattr(refine_py, name) for name in refine_py.__all__)


def test_the_pages_reach_into_nothing_private():
    for path in (ROOT / "refine_py" / "report").rglob("*.*"):
        if path.suffix in (".py", ".html"):
            found = re.findall(
                r"(?<!self)\._(?!_|replace|asdict)\w+", path.read_text(encoding="utf-8")
            )
            assert found == [], path
