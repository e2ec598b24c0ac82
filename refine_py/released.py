"""The module names and object states of earlier releases, by which their pickles still open.

A pickle names each class's module. A class that was renamed keeps its old name beside it.
"""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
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
    "report.validation_page": "report.comparison_page",
    "simulate": "api.simulate",
    "tables.layouts.layout": "tables.description tables.layouts.records",
    "tables.layouts.request": "",
    "tables.records": "tables.description tables.layouts.records",
    "totals": "core.totals",
}


class _FlatModel:
    """Stands for the `RefineModel` of the first release, which held all its fields side by side."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        model: Any = self
        model.__class__ = importlib.import_module("refine_py.api.model").RefineModel
        model.__init__(**state)
        # It had one width of interval for all patients.
        model._assessed.outlooks = []


def upgraded_layout(old: dict[str, Any]) -> dict[str, Any]:
    """A description's fields, from those of a table's layout in model format 1 or 2."""
    codebook = importlib.import_module("refine_py.core.codebook")
    titles, factors, labels, given = (
        old.get(name) or {} for name in ("titles", "factor_codes", "value_labels", "codes")
    )
    variables = {
        name: codebook.Variable(titles.get(name, ""), codes, name in factors)
        for name in (*old["items"], *old["covariates"])
        for own in [given if name in old["items"] else {}]
        for codes in [factors.get(name) or {**own, **labels.get(name, {}), **own}]
        if codes or name in titles
    }
    wide = zip(old["wide_columns"], old["items"], strict=False)
    mapping = {column: (item, old["baseline"]) for column, item in wide}
    return {
        **{
            name: old[name]
            for name in ("items", "covariates", "id", "visit", "baseline", "missing", "keep")
        },
        **(vars(old["shaping"]) if old.get("shaping") else {}),
        "codes": old.get("codes"),
        "mapping": mapping | (old.get("later_columns") or {}) or None,
        "codebook": codebook.Codebook(variables),
    }


class EarlierLayout:
    """Lets a description stand for the layout of earlier releases: its pickles, and its fields."""

    def __setstate__(self: Any, state: dict[str, Any]) -> None:
        self.__init__(**upgraded_layout(state) if "wide_columns" in state else state)

    @property
    def wide_columns(self: Any) -> tuple[str, ...]:
        return tuple(it for it in self.mapping or () if it not in (self.later_columns or ()))

    @property
    def later_columns(self: Any) -> Any:
        return {k: it for k, it in (self.mapping or {}).items() if it[1] != self.baseline} or None

    @property
    def shaping(self: Any) -> Any:
        names = "where", "item_column", "value_column", "time", "windows"
        return SimpleNamespace(**{it: getattr(self, it) for it in names}) if self.placing else None

    @property
    def titles(self: Any) -> Any:
        return {k: it.wording for k, it in self.codebook.variables.items() if it.wording} or None

    @property
    def factor_codes(self: Any) -> Any:
        return {k: it.codes for k, it in self.codebook.variables.items() if it.is_factor} or None

    @property
    def value_labels(self: Any) -> Any:
        own = ((k, self.codebook[k]) for k in (*self.items, *self.covariates))
        return {
            k: it.codes for k, it in own if it.codes not in ({}, self.codes) and not it.is_factor
        } or None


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
        if module.__name__ == "refine_py.tables.layouts.request":
            vars(module)["Shaping"] = SimpleNamespace
        if "Description" in vars(module):
            vars(module)["Layout"] = vars(module)["Description"]


def serve_old_modules() -> None:
    # First in line, because an upgraded checkout can keep an old folder for its compiled files.
    sys.meta_path.insert(0, _OldModules())
