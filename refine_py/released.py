"""The module names and object states of earlier releases, by which their pickles still open.

A pickle names each class's module. Nothing else in the package uses an old name.
"""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Each module that is gone, and where its classes and functions are now.
MOVED = {
    "accuracy": "core.assessment.accuracy",
    "cohort": "core.cohort",
    "estimator": "api.estimator api.scoring",
    "forest": "",
    "forest.fitted": "core.learners.forest.fitted",
    "forest.leaves": "core.learners.forest.fitted",
    "forest.options": "core.options",
    "functions": "api.functions",
    "learners": "core.learners.linear core.learners.blend core.learners.external",
    "linear": "",
    "linear.stage": "core.linear.stage core.options",
    "linear.uncertainty": "core.assessment.uncertainty",
    "model": "core.fit core.options",
    "r_linalg": "base.r_linalg",
    "r_random": "base.r_random",
    "refine_model": "api.model",
    "simulate": "api.simulate",
    "tables.records": "tables.layouts.layout",
    "totals": "core.totals",
}


class _FlatModel:
    """Stands for the `RefineModel` of the first release, which held all its fields side by side."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        names = vars(importlib.import_module("refine_py.api.model"))
        state = state | {"visits": state["fits"], "outlooks": [], "events": (), "treatment": None}
        parts = [
            kind(**{name: state[name] for name in kind.__annotations__ if name in state})
            for kind in (names["Fit"], names["TableFacts"], names["Assessments"])
        ]
        self.__class__ = names["RefineModel"]
        names["RefineModel"].__init__(self, *parts)


class _OldModules:
    """Makes an old module when it is first asked for, so that importing the package stays light."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        package, _dot, old = name.partition(".")
        if package != "refine_py" or old not in MOVED:
            return None
        return ModuleSpec(name, self, is_package=not MOVED[old])  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None: ...

    def exec_module(self, module: ModuleType) -> None:
        for home in MOVED[module.__name__.partition(".")[2]].split():
            names = vars(importlib.import_module(f"refine_py.{home}"))
            vars(module).update({name: it for name, it in names.items() if name[0] != "_"})
        if module.__name__ == "refine_py.refine_model":
            vars(module)["RefineModel"] = _FlatModel


def serve_old_modules() -> None:
    # First in line, because an upgraded checkout can keep an old folder for its compiled files.
    sys.meta_path.insert(0, _OldModules())
