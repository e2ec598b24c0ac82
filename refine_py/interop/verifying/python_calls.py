"""Noting the REFINE calls of a Python script that `verify --against` runs, in R's own terms."""

from __future__ import annotations

import functools
import inspect
import itertools
import os
import pickle
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from refine_py.base.arrays import Array, as_matrix
from refine_py.base.r_random import RRandom
from refine_py.base.rds import RList
from refine_py.core.cohort import Cohort
from refine_py.core.learners.forest.fitted import Forest
from refine_py.core.learners.interface import Learner
from refine_py.core.linear.stage import LinearStage
from refine_py.core.options import options_among

_numbers = itertools.count()


@dataclass(frozen=True)
class Call:
    name: str
    data: RList
    options: Mapping[str, Any]
    result: Any
    # The .Random.seed that it drew from, and the number that was given for that, if any.
    state: Array | None
    seed: int | None
    in_worker: bool
    seconds: float
    lost_level: float = 0.0
    # Whether some of its forecasts lay off the scale, in a method that bounds them by default.
    is_off_scale: bool = False
    # R's options as its script wrote them, for the record.
    shown: str = ""


def comparable_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Plain values. A function or an estimator is known only to be one."""

    def plain(value: Any) -> Any:
        if isinstance(value, Mapping):
            return comparable_options(value)
        return "code" if callable(value) or hasattr(value, "fit") else np.asarray(value).tolist()

    return {name: plain(value) for name, value in options.items()}


def _weighted(values: Array) -> float:
    return float(values @ (np.arange(1, len(values) + 1) % 1009 + 1))


def _forest(learner: Learner) -> RList:
    """The same sums as values.R takes."""
    if not isinstance(learner, Forest):
        return {}
    columns, cuts = np.array(learner._stored().split_columns, float), learner.split_thresholds
    finite = np.isfinite(cuts)
    return {
        "trees": [f"{len(columns)} {_weighted(columns + 2):.0f}"],
        "thresholds": _weighted(cuts[finite]) / max(1, _weighted(finite.astype(np.float64))),
    }


def _study(cohort: Cohort) -> RList:
    visits = [{"Yt": visit.values, "idx0": visit.rows + 1} for visit in cohort.visits]
    return {"Y0": cohort.baseline, "followups": visits, "z_idx": np.add(cohort.columns.z_idx, 1)}


def _linear(stages: Iterable[LinearStage]) -> RList:
    stages = list(stages)
    return {
        f"{name}_list": [getattr(stage, name) for stage in stages] for name in ("B", "a", "beta")
    }


def _model(fit: Any) -> RList:
    forests = [_forest(visit.learner) for visit in fit.visits]
    return _linear(visit.stage for visit in fit.visits) | {"h_models_list": forests}


def _lost_levels(fit: Any) -> list[Any]:
    """What a fit has restored. A recalibrated model's levels hold more, and so count in full."""
    return [0.0 if fit.recalibrations else visit.stage.level for visit in fit.visits]


def _is_off_scale(fit: Any, forecasts: list[Array]) -> bool:
    return any((np.abs(fit.bounded(k, own) - own) > 1e-9).any() for k, own in enumerate(forecasts))


def _simulated(data: RList) -> RList:
    visits = [{"Yt": visit["Yt"], "idx0": visit["idx0"] + 1} for visit in data["followups"]]
    return {"Y0": data["Y0"], "followups": visits}


def _matrix(value: Any) -> Any:
    return as_matrix(getattr(value, "Y0", value), "a matrix")


# From a function's arguments and result to R's name for the call, its data, options and result.
Description = Callable[[Mapping[str, Any], Any], tuple[str, RList, Mapping[str, Any], Any] | None]
_DESCRIBED: dict[str, Description] = {
    "trained": lambda args, data: (
        "refine_fit", _study(args["cohort"]), args["options"].by_name(), _model(data.model)
    ),
    "fit_linear_stages": lambda args, stages: (
        "refine_fit_B", _study(args["cohort"]), vars(args["options"]), _linear(stages)
    ),
    "predict": lambda args, found: (
        ("refine_predict", {"Y0_new": args["baseline"], "model": _model(args["model"])}, {}, found)
        if args["decode"] else None
    ),
    "refine_fit_h_rf": lambda args, forest: (
        "refine_fit_h_rf", {"X": _matrix(args["X"]), "Y": _matrix(args["Y"])},
        options_among(args).by_name(), _forest(forest),
    ),
    "refine_predict_h_rf": lambda args, found: (
        "refine_predict_h_rf",
        {"X_new": _matrix(args["X_new"]), "h_model": _forest(args["h_model"])}, {}, found,
    ),
    "generate_synthetic_data": lambda args, data: (
        "generate_synthetic_data", {name: args[name] for name in "NdqT"}, {}, _simulated(data)
    ),
}  # fmt: skip


def _noting(module: ModuleType, name: str, main: int, bounds: bool = False) -> None:
    function = getattr(module, name)
    signature = inspect.signature(function)

    @functools.wraps(function)
    def noted(*arguments: Any, **named: Any) -> Any:
        given = signature.bind(*arguments, **named)
        given.apply_defaults()
        seed = given.arguments.get("seed")
        state = np.array(seed.state) if isinstance(seed, RRandom) else None
        began = time.time()
        result = function(*arguments, **named)
        model, is_off = result.model if name == "trained" else given.arguments.get("model"), False
        levels = _lost_levels(model) if model else [0.0]
        if name == "predict" and given.arguments["decode"]:
            # The script goes on with R's level, so that what it writes can equal R's.
            result = list(map(np.subtract, result, levels))
            is_off = bounds and _is_off_scale(model, result)
        if described := _DESCRIBED[name](given.arguments, result):
            number = None if state is not None or seed is None else int(seed)
            state = state if number is None else np.array(RRandom(number).state)
            in_worker = (os.getpid(), threading.current_thread()) != (main, threading.main_thread())
            name_in_r, data, options, found = described
            seconds, options = time.time() - began, comparable_options(options)
            lost = max(float(np.abs(level).max()) for level in levels)
            _keep(
                Call(
                    name_in_r, data, options, found, state, number, in_worker, seconds, lost, is_off
                )
            )
        return result

    setattr(module, name, noted)


def _keep(call: Call) -> None:
    name = f"call-{time.time_ns():020}-{os.getpid()}-{next(_numbers):09}"
    Path(os.environ["REFINE_VERIFY_TRACE"], name).write_bytes(pickle.dumps(call))


def watch() -> None:
    """Every way to fit or forecast passes through one of these names."""
    # Imported here because the verifier, which only reads the notes, need not load scikit-learn.
    from refine_py.api import estimator, functions, simulate
    from refine_py.results import forecasts

    # The first process says that it is, and its workers inherit that.
    main = int(os.environ.setdefault("REFINE_VERIFY_MAIN_PROCESS", str(os.getpid())))
    for name in _DESCRIBED:
        homes = {"generate_synthetic_data": simulate}
        _noting(homes.get(name, functions), name, main)
    for module in (estimator, forecasts):
        _noting(module, "predict", main, bounds=True)
