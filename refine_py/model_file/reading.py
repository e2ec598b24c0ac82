"""A model from a file that may be damaged, foreign or from another release."""

from __future__ import annotations

import functools
import tokenize
import zipfile
import zlib
from collections.abc import Callable
from typing import IO, Any

import numpy as np
from pydantic import ValidationError

from refine_py.base.wording import by_front, marked
from refine_py.core.assessment.accuracy import MEASURES, PERCENTS, Accuracy
from refine_py.core.assessment.uncertainty import Uncertainty
from refine_py.core.cohort import Columns
from refine_py.core.fit import Model, Options, VisitModel
from refine_py.core.learners.forest.fitted import checked_forest
from refine_py.core.learners.others import Blend, Learner, Linear
from refine_py.core.linear.stage import LinearStage
from refine_py.core.totals import scores_at
from refine_py.errors import ModelFileError
from refine_py.model_file.archive import Archive
from refine_py.model_file.schema import FORMAT, KIND, Manifest, RecipeEntry, Stamp, VisitEntry
from refine_py.tables.imputation import Imputer
from refine_py.tables.recipe import Recipe

CONVERTER = by_front("interop.read_r_model", terminal="`refine-py convert`", r="readRDS")
ArrayReader = Callable[..., Any]
# All that zipfile and NumPy raise on damaged bytes.
DAMAGE = (
    zipfile.BadZipFile, zlib.error, tokenize.TokenError, ValueError, EOFError, OSError,
    RuntimeError, OverflowError, SyntaxError, TypeError,
)  # fmt: skip


def read_model(stream: IO[bytes], name: str) -> Model:
    try:
        archive = Archive(stream)
        text = archive.manifest()
        stamp = Stamp.model_validate_json(text)
        if stamp.kind != KIND or stamp.format < 1:
            raise ModelFileError("it is some other kind of file")
        if stamp.format > FORMAT:
            raise ModelFileError(
                f"it has format {stamp.format}, from a newer release than this one, which reads "
                f"up to format {FORMAT}; upgrade refine-py"
            )
        return _assemble(Manifest.model_validate_json(text), archive)
    except ModelFileError as error:
        raise ModelFileError(f"{name} cannot be opened as a model: {marked(error)}") from error
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise ModelFileError(f"{name} is damaged: model.json: {place}: {first['msg']}") from error
    except DAMAGE as error:
        raise ModelFileError(
            f"{name} is damaged, or is not a refine-py model ({error}). A model saved by R is "
            f"opened with {CONVERTER}"
        ) from error


def _assemble(manifest: Manifest, archive: Archive) -> Model:
    columns = Columns(manifest.columns, manifest.z_idx, manifest.named)
    if sorted(columns.learner_order) != list(range(len(columns.names))) or not columns.items:
        raise ModelFileError("its covariates are not among its columns")
    fits, accuracies, uncertainties = [], [], []
    for number, entry in enumerate(manifest.visits):
        read = functools.partial(_visit_array, archive, number)
        shape = len(columns.items), len(entry.items)
        stage, learner = _stage(entry, read, *shape), _learner(entry, read, columns)
        fits.append(VisitModel(entry.label, entry.items, entry.subjects, stage, learner))
        if manifest.has_accuracy:
            width = len(entry.items) + len(scores_at(manifest.totals, entry.items))
            measures = read("measures", "f", len(MEASURES), width, finite=False)
            half_widths = read("half_widths", "f", len(PERCENTS), width, finite=False)
            accuracies.append(Accuracy(measures, half_widths))
        if entry.uncertainty is not None:
            uncertainties.append(
                Uncertainty(
                    lower=read("lower", "f", *shape, finite=False),
                    upper=read("upper", "f", *shape, finite=False),
                    sign_stability=read("sign_stability", "f", *shape),
                    supported=read("supported", "b", *shape),
                    **dict(entry.uncertainty),
                )
            )
    if len(uncertainties) not in (0, len(fits)):
        raise ModelFileError("only some of its visits have a verdict")
    model = Model(
        columns=columns,
        fits=tuple(fits),
        options=None if manifest.options is None else Options(**dict(manifest.options)),
        seed=manifest.seed,
        versions=manifest.versions,
        notices=manifest.warnings,
        scores=manifest.totals,
        accounts=manifest.accounts,
        accuracies=accuracies or None,
        uncertainties=uncertainties or None,
    )
    if manifest.recipe is not None:
        model.recipe = _recipe(manifest.recipe, archive, columns)
        model.bounds = archive.array("bounds", "f", 2, len(columns.names), finite=False)
    return model


def _visit_array(archive: Archive, number: int, name: str, *args: Any, **options: Any) -> Any:
    return archive.array(f"visits/{number}/{name}", *args, **options)


def _stage(entry: VisitEntry, read: ArrayReader, baseline: int, followup: int) -> LinearStage:
    shapes: dict[str, tuple[int, ...]] = {
        "B": (followup, baseline),
        "a": (baseline,),
        "beta": (baseline, followup),
        "level": (followup,),
    }
    if entry.has_moments:
        shapes |= dict.fromkeys(("baseline_mean", "baseline_spread"), (baseline,))
        shapes["followup_spread"] = (followup,)
    arrays = {name: read(name, "f", *shape) for name, shape in shapes.items()}
    return LinearStage(prior_share=entry.prior_share, **arrays)


def _learner(entry: VisitEntry, read: ArrayReader, columns: Columns) -> Learner:
    width, targets = len(columns.names), len(columns.items)
    used = read("used_columns", "i", None)
    if not np.isin(used, range(width)).all():
        raise ModelFileError("a learner uses a column that the model does not have")
    if entry.learner != "forest":
        linear = Linear(
            used,
            read("bounds", "f", 2, len(used), finite=False),
            read("slopes", "f", len(used), targets),
            read("intercept", "f", targets),
        )
        if entry.learner == "linear":
            return linear
    forest = checked_forest(
        read("split_columns", "i", None),
        read("thresholds", "f", None, finite=False),
        read("leaf_values", "f", None, targets),
        width,
        used,
    )
    if entry.learner == "forest":
        return forest
    if entry.forest_weight is None or not 0 <= entry.forest_weight <= 1:
        raise ModelFileError("a blend's weight is not between 0 and 1")
    return Blend(forest, linear, entry.forest_weight)


def _recipe(entry: RecipeEntry, archive: Archive, columns: Columns) -> Recipe:
    items = len(entry.layout.items)
    imputer = Imputer(
        mean=archive.array("imputer/mean", "f", items),
        spread=archive.array("imputer/spread", "f", items),
        correlation=archive.array("imputer/correlation", "f", items, items),
        bounds=archive.array("imputer/bounds", "f", 2, items),
    )
    recipe = Recipe(entry.layout, entry.levels, imputer, entry.incomplete)
    consistent = len(entry.layout.wide_columns) in (0, items) and (imputer.spread > 0).all()
    if (
        recipe.columns != columns
        or not consistent
        or entry.layout.keep not in (None, "first", "last")
    ):
        raise ModelFileError("its table layout does not match its columns")
    return recipe
