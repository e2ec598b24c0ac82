"""From a model file of formats 1 to 3 to today's content, which the one reader then checks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from refine_py.base.arrays import Array
from refine_py.base.stored import require
from refine_py.core.codebook import Codebook, Scale, Variable
from refine_py.core.diagnostics.accuracy import CALIBRATION
from refine_py.core.diagnostics.diagnostics import Diagnostics
from refine_py.core.forecasting.model import Model
from refine_py.core.learners.compact import Compact
from refine_py.core.options import IN_R
from refine_py.core.scores import EVENT_CALIBRATION, EVENT_SCORES
from refine_py.errors import ModelFileError
from refine_py.model_file.migrations.forests import upgraded_trees

Node = dict[str, Any]
RENAMED = {
    "freedom": "degrees_of_freedom",
    "slope_freedom": "slope_degrees_of_freedom",
    "further": "calibration",
}
_LINEAR = "used_columns bounds slopes intercept"
_TREES = "used_columns split_columns split_ranks level_counts levels leaf_rows leaf_draws targets"
_STAGE = "B a beta level baseline_mean baseline_spread followup_spread"


def _some(node: Mapping[str, Any], names: str) -> Node:
    return {RENAMED.get(name, name): node[name] for name in names.split() if name in node}


def _nested(arrays: Mapping[str, Array]) -> Node:
    root: Node = {}
    for path, array in arrays.items():
        *folders, name = path.split("/")
        node = root
        for folder in folders:
            node = node.setdefault(folder, {})
        node[RENAMED.get(name, name)] = array
    return root


def upgraded(manifest: Node, arrays: Mapping[str, Array]) -> Node:
    try:
        shared = _nested(arrays)
        visits = [
            (entry, shared["visits"][str(number)])
            for number, entry in enumerate(manifest["visits"])
        ]
        model, diagnostics = _model(manifest, shared, visits), _diagnostics(manifest, visits)
    except (LookupError, AttributeError) as error:
        raise ModelFileError(f"it is damaged, or lacks a part ({error})") from error
    if "distributions" not in model["extras"] and "accuracy" in diagnostics:
        model["extras"]["half_widths"] = [own.get("half_widths") for own in diagnostics["accuracy"]]
    return {"model": model, "diagnostics": diagnostics}


def _model(old: Node, arrays: Node, visits: list[tuple[Node, Node]]) -> Node:
    extras: Node = {}
    model = _some(old, "versions seed totals events recalibrations accounts source passed_over") | {
        "columns": {"names": old["columns"], **_some(old, "z_idx named")},
        "visits": [_visit(entry, own) for entry, own in visits],
        "notices": old["warnings"],
        "bounds": arrays.get("bounds"),
        "codebook": {"variables": old.get("codebook", {})},
        "extras": extras,
    }
    if old["format"] < 3:
        labels = [entry["label"] for entry, _ in visits]
        model["notices"] = [
            notice | {"visit": visit_of(notice["message"], labels)} for notice in old["warnings"]
        ]
    if options := old["options"]:
        chosen = {**options["linear"], **options["forest"], "learner": options["learner"]}
        model["options"] = {"departures": IN_R | chosen | options.get("others", {})}
    if recipe := old["recipe"]:
        spec = recipe.get("reading", {})
        if "layout" in recipe:
            spec = upgraded_layout(recipe["layout"])
            model["codebook"] = spec.pop("codebook")
        learned = _some(recipe, "levels incomplete") | {"imputer": arrays["imputer"]}
        model["recipe"] = {"spec": with_since(spec), **learned}
    if "treatment" in old:
        effects = [own["effects"] for _, own in visits]
        model["treatment"] = old["treatment"] | {"codes": arrays["arm_codes"], "visits": effects}
    if (uses_blanks := recipe and recipe["incomplete"] == "use") or "blanks" in arrays:
        (model if uses_blanks else extras)["blanks"] = {
            "columns": _some(arrays["blanks"], "mean spread correlation"),
            "scale": arrays["blanks"]["scale"],
            **{name: [own["blanks"][name] for _, own in visits] for name in ("slopes", "shifts")},
        }
    if "terms" in old:
        extras["background"] = {"rows": arrays["background"], "terms": old["terms"]}
    if any("outlook" in entry for entry, _ in visits):
        extras["distributions"] = [_distribution(entry["outlook"], own) for entry, own in visits]
    return model


def _visit(entry: Node, arrays: Node) -> Node:
    tag, learner = entry["learner"], _some(arrays, f"{_LINEAR} mean spread components")
    if tag in ("forest", "blend"):
        forest = _some(upgraded_trees(arrays, len(arrays["a"])), _TREES) | {"tag": "forest"}
        parts = {"forest": forest, "linear": learner | {"tag": "linear"}}
        learner = forest if tag == "forest" else parts | _some(entry, "forest_weight")
    return _some(entry, "label items subjects") | {
        "coefficients": _some(arrays, _STAGE) | _some(entry, "prior_share"),
        "learner": learner | {"tag": tag},
    }


def _distribution(entry: Node, arrays: Node) -> Node:
    subjects, (low, high, step) = entry["subjects"], arrays["scale"]

    def given(earlier: str, folder: str) -> Node:
        lines = _some(arrays[folder], "index knots intercepts slopes corrections")
        return lines | {"subjects": subjects[earlier]}

    return {
        "scale": {"low": low, "high": high, "step": step},
        "from_baseline": given("-1", "from_baseline"),
        "updates": {
            k: {"slopes": arrays[f"from_{k}"]["update"], "distribution": given(k, f"from_{k}")}
            for k in subjects
            if k != "-1"
        },
        "slack": arrays.get("slack", np.zeros_like(step)),
        "errors": arrays.get("errors"),
    }


def _diagnostics(old: Node, visits: list[tuple[Node, Node]]) -> Node:
    found = _some(old, "cautions") | {"dropout": [_dropout(entry, own) for entry, own in visits]}
    if old["has_accuracy"]:
        found["accuracy"] = [upgraded_accuracy(own) for _, own in visits]
    if any(entry["uncertainty"] for entry, _ in visits):
        found["uncertainty"] = [
            entry["uncertainty"] | _some(own, "lower upper sign_stability supported")
            for entry, own in visits
        ]
    if "events" in old:
        found["events"] = [_events(old, entry, own) for entry, own in visits]
    if "sites" in old:
        found["sites"] = {
            "names": old["sites"],
            "scores": [own["site_scores"] for _, own in visits],
        }
    if old.get("has_drivers"):
        found["item_drivers"] = [own["drivers"]["items"] for _, own in visits]
    if old.get("has_drivers") and old["totals"]:
        found["total_drivers"] = [own["drivers"]["totals"] for _, own in visits]
    return found


def _events(old: Node, entry: Node, arrays: Node) -> Node:
    items = set(entry["items"])
    totals = {total["name"] for total in old["totals"] if total["weights"].keys() <= items}
    names = (event["name"] for event in old["events"] if event["output"] in items | totals)
    return {name: upgraded_event(arrays["events"][str(k)]) for k, name in enumerate(names)}


def _dropout(entry: Node, arrays: Node) -> Node | None:
    if "enrolled" not in entry:
        return None
    own = arrays["dropout"]
    found = _some(entry, "enrolled") | _some(own, "means gaps counts")
    if last := entry.get("last_seen"):
        found["last_seen"] = last | {"means": own["last_means"], "gaps": own["last_gaps"]}
    return found


# What follows serves the pickles too.


def visit_of(message: str, labels: Sequence[str]) -> str | None:
    """The first two releases named a notice's visit only in its text."""
    return next((label for label in labels if message.startswith(f"visit {label}: ")), None)


def with_since(spec: Node) -> Node:
    """Dates once counted from each subject's first unless told otherwise, as `screened` shows."""
    is_from_first = spec.get("screened") is not None and not spec.get("since")
    return spec | {"since": "first"} if is_from_first else spec


def upgraded_accuracy(old: Node) -> Node:
    known = old.get("calibration")
    unknown = np.full((len(CALIBRATION), old["measures"].shape[1] + 1), np.nan)
    return _some(old, "measures half_widths") | {"calibration": unknown if known is None else known}


def upgraded_event(old: Node) -> Node:
    unknown = [np.nan] * (len(EVENT_SCORES + EVENT_CALIBRATION) - len(old["scores"]))
    return old | {"scores": np.append(old["scores"], unknown)}


def upgraded_layout(old: Node) -> Node:
    """A `TableSpec`'s fields, from those of a table's layout in format 1 or 2."""
    is_whole = len(old["wide_columns"]) in (0, len(old["items"]))
    require(is_whole, "its table layout does not match its columns")
    titles, factors, labels, given = (
        old.get(name) or {} for name in ("titles", "factor_codes", "value_labels", "codes")
    )
    variables = {}
    for name in (*old["items"], *old["covariates"]):
        own = given if name in old["items"] else {}
        codes = factors.get(name) or {**own, **labels.get(name, {}), **own}
        if codes or name in titles:
            variables[name] = Variable(titles.get(name, ""), codes, name in factors)
    wide = zip(old["wide_columns"], old["items"], strict=False)
    mapping = {column: (item, old["baseline"]) for column, item in wide}
    return {
        **_some(old, "items covariates id visit baseline missing keep codes"),
        **(old.get("shaping") or {}),
        "mapping": mapping | (old.get("later_columns") or {}) or None,
        "codebook": Codebook(variables),
    }


def with_notes(diagnostics: Diagnostics) -> Diagnostics:
    """With the scales that its codebook lacks, and a caution if its figures flatter it."""
    model = diagnostics.model
    if diagnostics.training is None:
        diagnostics.model = replace(model, codebook=_with_scales(model))
    # Only what was stored counts, so nothing is worked out here.
    accuracy, events = (vars(diagnostics).get(name) or () for name in ("accuracy", "events"))
    is_old = any(np.isnan(own.calibration).all() for own in accuracy)
    flattered = {
        "the events' AUC, Brier score and calibration": any(
            np.isnan(check.scores[len(EVENT_SCORES) + EVENT_CALIBRATION.index("subjects")])
            for checks in events
            for check in checks.values()
        ),
        "R2 and the intervals, since the arms' effects came from all subjects": is_old
        and model.treatment,
        "R2 and the intervals, since imputed answers were scored": is_old
        and any(account.imputed for account in model.accounts[1:]),
    }
    if figures := [name for name, holds in flattered.items() if holds]:
        diagnostics.cautions.insert(
            0,
            "an earlier release fitted this model, and some of its figures flatter it: "
            f"{'; '.join(figures)}. Fit it again for true ones",
        )
    return diagnostics


def _with_scales(model: Model) -> Codebook:
    scales = {name: _covariate_scale(model, k) for k, name in enumerate(model.columns.names)}
    for visit, own in zip(model.visits, model.extras.scales, strict=False):
        scales |= dict(zip(visit.items, map(Scale._make, np.transpose(own).tolist()), strict=False))
    return model.codebook.with_variables(
        {
            name: replace(model.codebook[name], scale=model.codebook[name].scale or scale)
            for name, scale in scales.items()
        }
    )


def _covariate_scale(model: Model, column: int) -> Scale | None:
    if model.bounds is None or not np.isfinite(ends := model.bounds[:, column]).all():
        return None
    low, high = ends.tolist()
    variable, learner = model.codebook[model.columns.names[column]], model.visits[0].learner
    coded = sum(low <= code <= high for code in variable.codes.values())
    if variable.is_factor or coded > high - low:
        return Scale(low, high, 1.0)
    if not isinstance(learner, Compact):
        return Scale(low, high, 0.0)
    # Only a column that is always at one of its ends, as sex may be, has the greatest spread.
    used = learner.used_columns == model.columns.learner_order.index(column)
    mean, spread = learner.mean[used], learner.spread[used]
    has_two_values = np.isclose(spread**2, (mean - low) * (high - mean), atol=0).any()
    return Scale(low, high, high - low if has_two_values else 0.0)
