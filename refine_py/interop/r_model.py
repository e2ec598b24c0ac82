"""Between R's list of a fit and our own `Model`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from refine_py.base import limits
from refine_py.base.arrays import Floats
from refine_py.base.r_linalg import pinv_svd
from refine_py.base.rds import RList
from refine_py.base.stored import Sizes, declared
from refine_py.base.wording import counted, option
from refine_py.core.cohort import Columns, unnamed_items
from refine_py.core.fitting import current_versions
from refine_py.core.forecasting.model import Model, VisitModel
from refine_py.core.learners.forest.fitted import Forest
from refine_py.core.learners.forest.from_r import converted_forest, integers
from refine_py.core.learners.interface import Learner
from refine_py.core.linear.stage import DirectStage, LinearStage
from refine_py.errors import InputError, ModelFileError, RefineWarning, warn
from refine_py.model_file.content import read, written
from refine_py.model_file.migrations.forests import upgraded_trees


def _floats(values: ArrayLike, *shape: int) -> Floats:
    array = np.array(values, dtype=np.float64, order="C")
    if array.size != np.prod(shape) or not np.isfinite(array).all():
        raise ModelFileError("its coefficients are not finite, or do not match its items")
    return array.reshape(shape)


def _usable(names: Any, count: int) -> tuple[str, ...] | None:
    names = [names] if isinstance(names, str) else names
    distinct = names is not None and len(set(names)) == len(names) == count and all(names)
    return tuple(map(str, names)) if distinct else None


def _entries(listed: Any) -> list[Any]:
    return list(listed.values() if isinstance(listed, Mapping) else listed)


def _vectors(content: Mapping[str, Any]) -> RList:
    """Those of a learner's parts stand beside its own."""
    found: RList = {}
    for name, part in content.items():
        if isinstance(part, Mapping):
            found |= _vectors(part)
        elif name != "tag":
            kind = np.float64 if np.asarray(part).dtype.kind == "f" else np.int32
            found[name] = np.array(part, kind).ravel()
    return found


def _content(tag: str, vectors: Mapping[str, Any], sizes: Sizes) -> dict[str, Any]:
    """The way back, for which each vector takes its declared shape."""
    content: dict[str, Any] = {"tag": tag}
    for name, (kind, storage) in declared(Learner._stored_class(tag)).items():
        if hasattr(kind, "tag"):
            content[name] = _content(kind.tag, vectors, sizes)
            continue
        shape = [axis if isinstance(axis, int) else sizes.get(axis, -1) for axis in storage.shape]
        values = np.reshape(
            vectors[name] if kind in (Floats, float) else integers(vectors[name]), shape
        )
        content[name] = (
            values.astype(np.float64) if kind == Floats else values if shape else values.item()
        )
    return content


def learner_fields(learner: Learner, columns: int, targets: int) -> RList:
    """A learner as the plain vectors that an entry of R's `h_models_list` keeps."""
    fields = {"p": columns, "dY": targets} | _vectors(written(learner, Learner))
    if isinstance(learner, Forest):
        # So that R can compare trees without Python.
        return fields | {"thresholds": learner.split_thresholds}
    return fields | {"tag": learner.tag}


def visit_fields(visit: VisitModel, columns: Columns) -> RList:
    """A protected learner is marked as `decoded`, since it forecasts the answers itself."""
    targets = len(visit.items if visit.is_protected else columns.items)
    fields = learner_fields(visit.learner, len(columns.names), targets) | {"n": visit.subjects}
    return fields | ({"decoded": 1} if visit.is_protected else {})


def learner_from_r(h_model: RList) -> Learner:
    """From the original's entry of `h_models_list`, or from one of ours."""
    width, targets = (int(integers(h_model[name])[0]) for name in ("p", "dY"))
    if isinstance(h_model.get("rf"), Mapping):
        forest = h_model["rf"].get("forest")
        if not isinstance(forest, Mapping) or forest.get("nativeArray") is None:
            raise ModelFileError("it was fitted with forest=FALSE, so R cannot predict from it")
        return converted_forest(forest, width, targets)[0]

    indices = {
        name: integers(h_model[name])
        for name in ("used_columns", "split_columns")
        if name in h_model
    }
    sizes = {"columns": width, "targets": targets, "used": len(indices["used_columns"])}
    tag = str(np.ravel(h_model.get("tag", "forest"))[0])
    content = _content(tag, upgraded_trees(h_model | indices, targets), sizes)
    return read(content, Learner, "its learner", sizes)


def _columns(fit: RList, item_names: Any, names: Sequence[str]) -> Columns:
    items, covariates = integers(fit["x_idx"]) - 1, integers(fit["z_idx"]) - 1
    width = len(items) + len(covariates)
    if width > limits.TABLE_COLUMNS or len(fit["h_models_list"]) > limits.VISITS:
        raise ModelFileError("it has more columns or visits than a model may")
    columns = Columns(tuple(f"x{k + 1}" for k in range(width)), tuple(covariates.tolist()), False)
    if sorted(columns.learner_order) != list(range(width)) or columns.x_idx != items.tolist():
        raise ModelFileError("its items and covariates do not make up its columns")
    if names and not _usable(names, width):
        raise InputError(
            f"{option('names')} must give {counted(width, 'distinct name')}, one for each column"
        )
    # Our R package notes the names with each forest, in the forest's order.
    noted = _usable(_entries(fit["h_models_list"])[0].get("names"), width)
    if names or noted:
        ordered = names or np.array(noted)[np.argsort(columns.learner_order)].tolist()
        return Columns(tuple(ordered), columns.z_idx, True)
    if own_names := _usable(item_names, len(items)):
        known = dict(zip(columns.x_idx, own_names, strict=True))
        labelled = tuple(known.get(k, name) for k, name in enumerate(columns.names))
        return Columns(labelled, columns.z_idx, named=not len(covariates))
    return columns


def _labels(fit: RList, labels: Sequence[str], count: int) -> Sequence[str]:
    if labels and not _usable(labels, count):
        raise InputError(f"{option('visits')} must give {counted(count, 'distinct label')}")
    lists = [fit.get(name) for name in ("beta_list", "h_models_list", "a_list", "B_list")]
    named = [list(listed) for listed in lists if isinstance(listed, Mapping)]
    found = [_usable(keys, count) for keys in named if all(isinstance(name, str) for name in keys)]
    return labels or next(filter(None, found), [str(number + 1) for number in range(count)])


def _stage(fit: RList, number: int, items: int, level: ArrayLike | None) -> LinearStage:
    a, beta = (_entries(fit[name])[number] for name in ("a_list", "beta_list"))
    beta = _floats(beta, items, np.size(beta) // items)
    # R forecasts without B, so a script may have removed it, or cut down beta alone.
    B = [*_entries(fit.get("B_list") or ())[number:], ()][0]
    if np.size(B) != beta.size or len(fit["B_list"]) != len(fit["beta_list"]):
        warn(RefineWarning, "the fit has no B to match its beta, so B is taken as beta's inverse")
        B = pinv_svd(beta)
    return LinearStage(
        B=_floats(B, *beta.shape[::-1]),
        a=_floats(a, items),
        beta=beta,
        level=np.zeros(beta.shape[1]) if level is None else _floats(level, beta.shape[1]),
    )


def fit_from_r(
    fit: RList,
    dimnames: Mapping[str, Sequence[Any]],
    names: Sequence[str] = (),
    labels: Sequence[str] = (),
) -> Model:
    """`dimnames` has, for B_list and beta_list, each visit's row names and column names."""

    def names_on(field: str, number: int, axis: int) -> Any:
        both = [*dimnames.get(field, ())[number:], None][0]
        return _entries(both)[axis] if both else None

    h_models = _entries(fit["h_models_list"])
    if not h_models or not np.size(fit["x_idx"]):
        raise ModelFileError("it has no visit or no item")
    columns = _columns(fit, names_on("B_list", 0, 1) or names_on("beta_list", 0, 0), names)
    shape, visits = (len(columns.names), len(columns.items)), []
    for number, label in enumerate(_labels(fit, labels, len(h_models))):
        h_model = h_models[number]
        width, targets = integers([h_model["p"], h_model["dY"]]).tolist()
        is_decoded, level = "decoded" in h_model, h_model.get("level")
        if width != shape[0] or not (
            0 < targets <= limits.ITEMS if is_decoded else targets == shape[1]
        ):
            raise ModelFileError("a forest does not match the model's columns")
        stage, direct, answers = None, None, targets
        if is_decoded:
            direct = DirectStage(
                np.zeros(targets) if level is None else _floats(level, targets), None
            )
        else:
            stage = _stage(fit, number, shape[1], level)
            answers = stage.beta.shape[1]
        asked = (
            _usable(names_on("beta_list", number, 1), answers)
            or _usable(names_on("B_list", number, 0), answers)
            or unnamed_items(columns.items, range(answers))
        )
        learner = learner_from_r(h_model)
        grown = h_model["rf"]["forest"] if isinstance(h_model.get("rf"), Mapping) else h_model
        visits.append(
            VisitModel(label, asked, int(integers(grown["n"])[0]), stage, learner, direct)
        )
    return Model(columns, tuple(visits), current_versions())
