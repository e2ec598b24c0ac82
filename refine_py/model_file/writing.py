"""A model as a manifest and arrays."""

from __future__ import annotations

from dataclasses import replace
from typing import IO, Any

import numpy as np

from refine_py.base.wording import option
from refine_py.core.fit import Model
from refine_py.core.learners.forest.fitted import Forest
from refine_py.core.learners.others import Blend, Learner, Linear
from refine_py.errors import ModelFileError
from refine_py.model_file.archive import write_archive
from refine_py.model_file.schema import Manifest


def check_savable(model: Model) -> None:
    if model.options is not None and not isinstance(model.options.learner, str):
        raise ModelFileError(
            f"a model whose learner is {type(model.options.learner).__name__} cannot be saved, "
            f"because the file holds no code. Use a built-in one, such as "
            f"{option('learner', 'blend')}, or keep the model with joblib.dump"
        )


def write_model(model: Model, stream: IO[bytes]) -> None:
    check_savable(model)
    arrays: dict[str, Any] = {}
    visits = []
    for number, fit in enumerate(model.fits):
        stage = fit.stage
        own = {"B": stage.B, "a": stage.a, "beta": stage.beta, "level": stage.level}
        if stage.baseline_mean is not None:
            own |= _fields(stage, "baseline_mean", "baseline_spread", "followup_spread")
        own |= _learner_arrays(fit.learner)
        if model.accuracies:
            own |= _fields(model.accuracies[number], "measures", "half_widths")
        uncertainty = None
        if model.uncertainties:
            found = model.uncertainties[number]
            own |= _fields(found, "lower", "upper", "sign_stability", "supported")
            uncertainty = _fields(found, "verdict", "split_half", "level", "resamples")
        arrays |= {f"visits/{number}/{name}": array for name, array in own.items()}
        visits.append(
            {
                **_fields(fit, "label", "items", "subjects"),
                "learner": type(fit.learner).__name__.lower(),
                "forest_weight": getattr(fit.learner, "forest_weight", None),
                "prior_share": stage.prior_share,
                "has_moments": stage.baseline_mean is not None,
                "uncertainty": uncertainty,
            }
        )
    if model.recipe is not None:
        arrays["bounds"] = model.bounds
        imputer = _fields(model.recipe.imputer, "mean", "spread", "correlation", "bounds")
        arrays |= {f"imputer/{name}": array for name, array in imputer.items()}
    options = model.options
    if options is not None and callable(options.forest.sampsize):
        options = replace(options, forest=replace(options.forest, sampsize=None))
    manifest = Manifest.model_validate(
        {
            **_fields(model, "versions", "seed", "accounts"),
            **_fields(model.columns, "z_idx", "named"),
            "options": options and _fields(options, "linear", "forest", "learner"),
            "columns": model.columns.names,
            "visits": visits,
            "totals": model.scores,
            "warnings": model.notices,
            "recipe": model.recipe and _fields(model.recipe, "layout", "levels", "incomplete"),
            "has_accuracy": bool(model.accuracies),
        }
    )
    write_archive(stream, manifest.model_dump_json(indent=1), arrays)


def _fields(source: object, *names: str) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names}


def _learner_arrays(learner: Learner) -> dict[str, Any]:
    if isinstance(learner, Blend):
        return _learner_arrays(learner.forest) | _learner_arrays(learner.linear)
    if isinstance(learner, Linear):
        return _fields(learner, "used_columns", "bounds", "slopes", "intercept")
    assert isinstance(learner, Forest)
    return {
        "used_columns": learner.used_columns,
        "split_columns": learner.trees.column.astype(np.min_scalar_type(-learner.p)),
        "thresholds": learner.split_thresholds,
        "leaf_values": learner.leaf_values,
    }
