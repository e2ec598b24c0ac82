"""The Python side of refine.R, the file that an R script sources in place of library(REFINE)."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from refine_py.api import functions
from refine_py.api.model import RefineModel
from refine_py.api.simulate import generate_synthetic_data
from refine_py.base.arrays import Floats, Ints
from refine_py.base.r_linalg import pinv_svd
from refine_py.base.wording import spell
from refine_py.core.assessment.cache import Assessments
from refine_py.core.learners.forest.fitted import Forest
from refine_py.errors import RefineError
from refine_py.interop.r_model import fit_from_r, forest_from_r
from refine_py.tables.study import TableFacts

SHIM_PATH = Path(__file__).with_name("refine.R")


@dataclass(frozen=True)
class ScriptStream:
    """The R session's own generator, so that any seed or RNGkind is honoured."""

    draws: Mapping[str, Callable[..., Any]]

    def runif(self, n: int) -> Floats:
        return np.array(self.draws["runif"](n), dtype=np.float64, ndmin=1)

    def rnorm(self, n: int) -> Floats:
        return np.array(self.draws["rnorm"](n), dtype=np.float64, ndmin=1)

    def sample(self, n: int, size: int) -> Ints:
        return np.array(self.draws["sample"](n, size), dtype=np.int64, ndmin=1) - 1


def _r_indices(indices: Any) -> Any:
    return (np.asarray(indices) + 1).astype(np.int32)


def _forest_fields(forest: Forest, rows: int) -> dict[str, Any]:
    return {
        "p": forest.p,
        "dY": forest.dY,
        "n": rows,
        "used_columns": forest.used_columns.astype(np.int32),
        "split_columns": forest.trees.column,
        "thresholds": forest.split_thresholds,
        "leaf_values": forest.leaf_values.ravel(),
    }


def _linear_fields(fit: Any) -> dict[str, Any]:
    lists = {name: getattr(fit, name) for name in ("B_list", "a_list", "beta_list")}
    return lists | {"x_idx": _r_indices(fit.x_idx), "z_idx": _r_indices(fit.z_idx)}


def _fit(stream: ScriptStream, **arguments: Any) -> dict[str, Any]:
    model = functions.refine_fit(**arguments, seed=stream, index_base=1)
    forests = [
        _forest_fields(fit.learner, fit.subjects)
        for fit in model.fits
        if isinstance(fit.learner, Forest)
    ]
    return _linear_fields(model) | {"h_models_list": forests, "p_in": model.p_in, "dX": model.dX}


def _fit_linear(stream: ScriptStream, **arguments: Any) -> dict[str, Any]:
    return _linear_fields(functions.refine_fit_B(**arguments, index_base=1))


def _fit_forest(stream: ScriptStream, **arguments: Any) -> dict[str, Any]:
    return _forest_fields(functions.refine_fit_h_rf(**arguments, seed=stream), len(arguments["X"]))


def _predict(stream: ScriptStream, model: Any, **arguments: Any) -> list[Floats]:
    return functions.refine_predict(
        RefineModel(fit_from_r(model), TableFacts(), Assessments(None)), **arguments, seed=stream
    )


def _predict_forest(stream: ScriptStream, h_model: Any, **arguments: Any) -> Floats:
    return functions.refine_predict_h_rf(forest_from_r(h_model), **arguments, seed=stream)


def _split(stream: ScriptStream, **arguments: Any) -> dict[str, Any]:
    split = functions.refine_split_baseline(**arguments, index_base=1)
    return {"x_idx": _r_indices(split.x_idx), "z_idx": _r_indices(split.z_idx)}


def _simulate(stream: ScriptStream, **arguments: Any) -> dict[str, Any]:
    data = generate_synthetic_data(**arguments, seed=stream)
    visits = [visit | {"idx0": _r_indices(visit["idx0"])} for visit in data["followups"]]
    return data | {"followups": visits, "z_idx": _r_indices(data["z_idx"])}


_ACTIONS: dict[str, Callable[..., Any]] = {
    "fit": _fit,
    "fit_linear": _fit_linear,
    "fit_forest": _fit_forest,
    "predict": _predict,
    "predict_forest": _predict_forest,
    "split": _split,
    "simulate": _simulate,
    "invert": lambda stream, **arguments: pinv_svd(**arguments),
}


def serve(action: str, arguments: Mapping[str, Any], draws: Mapping[str, Any]) -> dict[str, Any]:
    """Run one call, returning its warnings and its error as text for R to raise."""
    value = error = None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            value = _ACTIONS[action](ScriptStream(draws), **arguments)
        except RefineError as failure:
            error = spell(failure, "r")
    return {"value": value, "error": error, "warnings": [spell(it.message, "r") for it in caught]}
