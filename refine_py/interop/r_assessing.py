"""What refinepy offers beyond the original: other learners, accuracy, verdicts and the report."""

from __future__ import annotations

import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from refine_py.api.functions import refine_fit
from refine_py.api.model import RefineModel
from refine_py.base.arrays import Floats, Ints
from refine_py.base.files import Guard
from refine_py.base.outputs import Kind
from refine_py.base.r_random import Stream
from refine_py.base.rds import RList
from refine_py.base.wording import spell
from refine_py.core.options import IN_R, fit_options
from refine_py.errors import (
    InputError,
    LostLevelWarning,
    RankDeficientWarning,
    UnstableInverseWarning,
)
from refine_py.interop.r_model import visit_fields
from refine_py.model_file.files import read_model, write_model


class _ForestSeeds:
    """A stream whose draws give the forests these seeds."""

    def __init__(self, seeds: Sequence[float]) -> None:
        self._left = iter(seeds)

    def runif(self, n: int) -> Floats:
        return np.array([(next(self._left) - 1) / 999999 for _ in range(n)])

    def rnorm(self, n: int) -> Floats:
        raise NotImplementedError

    def sample(self, n: int, size: int) -> Ints:
        raise NotImplementedError


def _named(values: Floats, names: Sequence[str]) -> Any:
    usable = len(set(names)) == values.shape[1] and all(names)
    return pd.DataFrame(values, columns=list(names)) if usable else values


def _fit(study: RList, options: RList, labels: RList, seeds: ArrayLike, n_jobs: int) -> RefineModel:
    visits = [
        visit | {"Yt": _named(visit["Yt"], items)}
        for visit, items in zip(study["followups"], labels["items"], strict=True)
    ]
    return refine_fit(
        _named(study["Y0"], labels["columns"]),
        dict(zip(labels["visits"], visits, strict=True)) if labels["visits"] else visits,
        study["z_idx"],
        index_base=1,
        seed=_ForestSeeds(np.ravel(seeds).tolist()),
        n_jobs=n_jobs,
        # A fit that names no intercept has R's.
        **IN_R | options,
    )


def fit_learners(
    stream: Stream,
    study: RList,
    options: RList,
    labels: RList,
    n_jobs: int,
    knows_decoded: bool = False,
) -> RList:
    if options.get("learner") == "compact" and not knows_decoded:
        raise InputError(
            "this refinepy is too old for the compact learner; run `refine-py r-package` again"
        )
    forest = fit_options(options).forest
    seeds = np.array([forest.draw_seed(stream) for _ in study["followups"]], dtype=np.float64)
    # The linear stage has given its warnings already.
    with warnings.catch_warnings():
        for kind in (RankDeficientWarning, UnstableInverseWarning, LostLevelWarning):
            warnings.simplefilter("ignore", kind)
        model = _fit(study, options, labels, seeds, n_jobs)
    learners = [visit_fields(visit, model._model.columns) for visit in model._model.visits]
    return {"learners": learners, "seeds": seeds, "a_list": model.a_list}


def assess(
    stream: Stream, study: RList, options: RList, labels: RList, seeds: ArrayLike, n_jobs: int
) -> bytearray:
    """The same fit once more, as a model file with all that held-out subjects show of it."""
    # Its warnings go into the file, and so into the report. The script has had them.
    with warnings.catch_warnings(action="ignore"):
        model = _fit(study, options, labels, seeds, n_jobs)
    write_model(model._content(whole=True), file := io.BytesIO())
    return bytearray(file.getvalue())


def _opened(content: bytes) -> RefineModel:
    found = read_model(io.BytesIO(content), "the model")
    if found.accuracy is None and not found.is_rounded:
        raise InputError("this model's file was saved without its accuracy; fit it again")
    return RefineModel(found)


def _columns(table: pd.DataFrame) -> Mapping[str, Any]:
    return {name: column.tolist() for name, column in table.items()}


def tell_of(stream: Stream, content: bytes, what: str, **arguments: Any) -> Any:
    """Nothing is bounded, since R's refine_predict is not."""
    model = _opened(content)
    if what == "intervals":
        parts = "forecast", "lower", "upper"
        return [
            {part: table[part].to_numpy() for part in parts} | {"items": list(table["lower"])}
            for table in model.predict_interval(bounded=False, **arguments)
        ]
    if what == "drivers":
        return _columns(model.drivers().reset_index())
    if what == "explanation":
        table = model.explain(arguments.pop("Y0_new"), bounded=False, **arguments)
        terms = table.index.unique("term").tolist()
        return [
            {"parts": table[visit].to_numpy(), "terms": terms, "items": list(table[visit])}
            for visit in model.visits
        ]
    if what == "accuracy":
        return _columns(model.accuracy().reset_index())
    if what == "coefficients":
        return _columns(model.coefficients())
    if not (verdicts := model._diagnostics.uncertainty):
        raise InputError("this model was fitted without a verdict on its coefficients")
    said = [spell(verdict.explanation, "r") for verdict in verdicts]
    return _columns(model.summary().assign(explanation=said).reset_index())


def report(stream: Stream, content: bytes, path: str, overwrite: bool = False) -> None:
    # Only a report needs the pages' libraries.
    from refine_py.report import model_report

    page = model_report(_opened(content), reword=lambda text: spell(text, "r"))
    with Guard(overwrite).replacing(path, Kind.MODEL_REPORT) as scratch:
        scratch.write_text(page, encoding="utf-8")
