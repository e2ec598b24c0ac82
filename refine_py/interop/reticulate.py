"""The Python side of the R package refinepy, and of the R file that stands in for it.

Installed packages and written R files outlive an upgrade, so an action keeps its arguments and
its result. The actions that the original has too load no pandas.
"""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from refine_py.api.simulate import generate_synthetic_data
from refine_py.base.arrays import Floats, Integers, Ints, as_matrix
from refine_py.base.files import Guard
from refine_py.base.names import as_names
from refine_py.base.r_linalg import pinv_svd
from refine_py.base.r_random import Stream
from refine_py.base.rds import RList
from refine_py.base.threads import thread_count
from refine_py.base.wording import nearest, spell
from refine_py.core.cohort import Columns
from refine_py.core.forecasting.model import Model
from refine_py.core.forecasting.predicting import warn_incomplete, warn_known_faults
from refine_py.core.learners.forest import grow
from refine_py.core.learners.forest.from_r import integers
from refine_py.core.learners.forest.training import has_large_values
from refine_py.core.learners.task import paired_task
from refine_py.core.linear.stage import LinearStage, fit_linear_stages
from refine_py.core.options import IN_R, RF_PARAMS, ForestOptions, fit_options
from refine_py.errors import InputError, LostLevelWarning, RefineError, RefineWarning, warn
from refine_py.inputs.matrices import make_cohort, split_columns
from refine_py.interop.r_model import fit_from_r, learner_fields, learner_from_r, visit_fields
from refine_py.interop.record import lost_level_text

R_SOURCES = sorted(map(str, Path(__file__).parent.glob("refinepy/R/*.R")))


@dataclass(frozen=True)
class ScriptStream:
    """The R session's own generator, so that any seed or RNGkind is honoured."""

    draws: Mapping[str, Callable[..., ArrayLike]]

    def runif(self, n: int) -> Floats:
        return np.array(self.draws["runif"](n), dtype=np.float64, ndmin=1)

    def rnorm(self, n: int) -> Floats:
        return np.array(self.draws["rnorm"](n), dtype=np.float64, ndmin=1)

    def sample(self, n: int, size: int) -> Ints:
        return np.array(self.draws["sample"](n, size), dtype=np.int64, ndmin=1) - 1


def _r_indices(indices: ArrayLike) -> Integers:
    return (np.asarray(indices) + 1).astype(np.int32)


def _column_fields(columns: Columns) -> RList:
    return {"x_idx": _r_indices(columns.x_idx), "z_idx": _r_indices(columns.z_idx)}


def _linear_fields(stages: Sequence[LinearStage], columns: Columns) -> RList:
    lists = {
        f"{name}_list": [getattr(stage, name) for stage in stages] for name in ("B", "a", "beta")
    }
    return lists | _column_fields(columns)


def _model_fields(fit: Model) -> RList:
    shape = len(fit.columns.names), len(fit.columns.items)
    learners = [visit_fields(visit, fit.columns) for visit in fit.visits]
    linear = _linear_fields([visit.stage for visit in fit.visits], fit.columns)
    if fit.is_shareable:
        linear["B_list"] = [np.full((len(visit.items), shape[1]), np.nan) for visit in fit.visits]
    return linear | {"h_models_list": learners, "p_in": shape[0], "dX": shape[1]}


def _fit_linear(
    stream: Stream,
    Y0: Floats,
    followups: Sequence[RList],
    z_idx: Floats | None,
    forecasts: bool = True,
    **options: Any,
) -> RList:
    cohort = make_cohort(Y0, followups, z_idx, index_base=1)
    # A package that does not name the intercept adds no level, and so must be told of a lost one.
    stages = fit_linear_stages(cohort, fit_options((IN_R if forecasts else {}) | options).linear)
    levels = {"levels": [stage.level for stage in stages]} if "intercept" in options else {}
    if lost := forecasts and max(float(np.abs(stage.level).max()) for stage in stages):
        warn(LostLevelWarning, lost_level_text(lost))
    return _linear_fields(stages, cohort.columns) | levels


def _own_options(entries: RList, targets: int, has_rfsrc: bool) -> ForestOptions | None:
    """None where randomForestSRC should grow the forest, since it then does what it always did."""
    unknown = [name for name in entries if name not in RF_PARAMS]
    for name in unknown:
        # R completes the start of an argument's name.
        if any(param.startswith(name) and param not in entries for param in RF_PARAMS):
            if not has_rfsrc:
                raise InputError(f"rf_params: write {name!r} in full{nearest(name, RF_PARAMS)}")
        else:
            guess = nearest(name, RF_PARAMS)
            warn(RefineWarning, f"rf_params: rfsrc has no option {name!r} and ignores it{guess}")
    try:
        known = {name: value for name, value in entries.items() if name not in unknown}
        options = fit_options({"rf_params": known}).forest
        options.check_engine(targets)
        options.targets_to_try(targets)
    except InputError:
        if not has_rfsrc:
            raise
        return None
    return None if unknown and has_rfsrc else options


def _grow(
    stream: Stream,
    X: Floats,
    Y: Floats,
    options: RList,
    names: str | list[str],
    where: str,
    has_rfsrc: bool,
    n_jobs: int,
) -> RList | None:
    """The forest, with the seed and the bag's size by which rfsrc can grow it again."""
    own = _own_options(options, Y.shape[1], has_rfsrc)
    # Only R itself can break ties by its own rounding error.
    if own is None or (has_rfsrc and Y.shape[1] == 1 and has_large_values(Y)):
        return None
    # rfsrc draws before it looks at the data, so a failure that a script catches has drawn too.
    seed = own.draw_seed(stream)
    task = paired_task(X, Y, own.na_action, np.ravel(names).tolist(), where)
    if callable(own.sampsize):
        own = replace(own, sampsize=own.bag_size(int(task.kept.sum())))
    forest = grow(task, own, seed, thread_count(n_jobs))
    fields = learner_fields(forest, X.shape[1], Y.shape[1]) | {"n": len(X)}
    return {"fields": fields, "seed": seed, "sampsize": own.sampsize}


def _stabilize(
    stream: Stream, learners: Sequence[RList], X: Floats, names: str | list[str], n_jobs: int
) -> list[Floats]:
    results = []
    for fields in learners:
        if (width := int(integers(fields["p"])[0])) != X.shape[1]:
            raise InputError(f"the rows have {X.shape[1]} columns, but the forest takes {width}")
        results.append(learner_from_r(fields).predict(as_matrix(X, "X"), thread_count(n_jobs)))
        # randomForestSRC draws one for each prediction.
        stream.runif(1)
    blank = np.flatnonzero(np.any([np.isnan(result[:, 0]) for result in results], axis=0))
    if blank.size:
        warn_incomplete(np.ravel(names).tolist(), X, blank, None)
    return results


def _split(stream: Stream, Y0: Floats, z_idx: Floats | None) -> RList:
    return _column_fields(split_columns(Y0, z_idx, index_base=1)[1])


def _simulate(stream: Stream, **arguments: Any) -> RList:
    data = generate_synthetic_data(**arguments, seed=stream)
    visits = [visit | {"idx0": _r_indices(visit["idx0"])} for visit in data["followups"]]
    return data | {"followups": visits, "z_idx": _r_indices(data["z_idx"])}


def _read(stream: Stream, content: bytes, name: str) -> RList:
    from refine_py.model_file.files import read_model

    fit = read_model(io.BytesIO(content), name).model
    if fit.treatment is not None:
        raise InputError(
            f"{name} has treatment effects, which an R fit has no place for; use refine-py predict"
        )
    warn_known_faults(fit)
    model = _model_fields(fit)
    names = [fit.columns.names[index] for index in fit.columns.learner_order]
    for visit, fields in zip(fit.visits, model["h_models_list"], strict=True):
        fields |= {"level": visit.stage.level} if visit.stage.level.any() else {}
        fields |= {"names": names} if fit.columns.named else {}
    return {
        "model": model,
        "visits": fit.labels,
        "items": [list(visit.items) for visit in fit.visits],
        "levels": {k: list(level) for k, level in fit.recipe.levels.items()} if fit.recipe else {},
    }


def _write(
    stream: Stream,
    path: str,
    model: RList,
    dimnames: RList,
    names: Any,
    visits: Any,
    overwrite: bool = False,
) -> None:
    from refine_py.api.model import RefineModel
    from refine_py.core.diagnostics.diagnostics import Diagnostics

    fit = fit_from_r(model, dimnames, as_names(names), as_names(visits))
    RefineModel(Diagnostics(fit)).save(path, overwrite=overwrite)


def _write_bytes(stream: Stream, path: str, content: bytes, overwrite: bool = False) -> None:
    from refine_py.model_file.files import kind_of_model, read_model

    kind = kind_of_model(read_model(io.BytesIO(content), path).model)
    with Guard(overwrite).replacing(path, kind) as scratch:
        scratch.write_bytes(content)


def _with_pandas(name: str) -> Callable[..., Any]:
    def action(*arguments: Any, **named: Any) -> Any:
        from refine_py.interop import r_assessing

        return getattr(r_assessing, name)(*arguments, **named)

    return action


_ACTIONS: dict[str, Callable[..., Any]] = {
    "fit_linear": _fit_linear,
    "grow": _grow,
    "stabilize": _stabilize,
    "split": _split,
    "simulate": _simulate,
    "invert": lambda stream, **arguments: pinv_svd(**arguments),
    "read": _read,
    "write": _write,
    "write_bytes": _write_bytes,
    **{name: _with_pandas(name) for name in ("fit_learners", "assess", "tell_of", "report")},
}


def serve(action: str, arguments: RList, draws: Mapping[str, Callable[..., ArrayLike]]) -> RList:
    """Run one call, returning its warnings, their kinds and its error as text for R to raise."""
    value = error = None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RefineWarning)
        try:
            if action not in _ACTIONS:
                raise InputError("this R file is out of date; write it again with refine-py r-shim")
            value = _ACTIONS[action](ScriptStream(draws), **arguments)
        except (RefineError, OSError) as failure:
            error = spell(failure, "r")
    return {
        "value": value,
        "error": error,
        "warnings": [spell(warning.message, "r") for warning in caught],
        "kinds": [warning.category.__name__ for warning in caught],
    }
