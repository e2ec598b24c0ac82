"""Opening what `joblib.dump` or `pickle.dump` wrote under an earlier release.

Such a pickle names each class and lists its fields. The class is looked up where it is now, and
the fields are brought up to date just before they are set. So this module knows all the others.
"""

from __future__ import annotations

import contextlib
import dataclasses
import importlib
import pickle
import zlib
from collections import namedtuple
from collections.abc import Mapping
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
from joblib.numpy_pickle import NumpyUnpickler
from joblib.numpy_pickle_utils import _validate_fileobject_and_memmap

from refine_py.api.estimator import RefineRegressor
from refine_py.api.model import RefineModel
from refine_py.base.files import PathLike
from refine_py.base.r_generators import Twister
from refine_py.base.r_random import RRandom
from refine_py.base.stored import declared
from refine_py.core.diagnostics.accuracy import Accuracy, EventCheck
from refine_py.core.diagnostics.diagnostics import Diagnostics
from refine_py.core.diagnostics.training import TrainingData
from refine_py.core.forecasting.forecasts import Forecasts
from refine_py.core.forecasting.model import Extras, Model
from refine_py.core.forecasting.predictive import PredictiveDistribution
from refine_py.core.learners.forest.fitted import Forest, StoredForest
from refine_py.core.learners.forest.out_of_bag import Settled
from refine_py.core.learners.forest.packing import LEAF
from refine_py.core.options import IN_R, Options
from refine_py.errors import ModelFileError
from refine_py.interop.comparison import Comparison
from refine_py.model_file.migrations.files import (
    RENAMED,
    Node,
    upgraded_accuracy,
    upgraded_event,
    upgraded_layout,
    visit_of,
    with_notes,
    with_since,
)
from refine_py.model_file.migrations.forests import upgraded_trees
from refine_py.results.description import ModelDescription
from refine_py.results.validating import gated_for_everyone
from refine_py.results.validation import Validation
from refine_py.tables.groups import EVERYONE
from refine_py.tables.spec import TableSpec

# Where a class or a function is looked for, if it is not where the pickle says.
_HOMES = """
api.estimator api.functions api.model api.scoring api.simulate base.r_linalg base.r_random
core.cohort core.options core.totals core.linear.stage core.learners.forest.fitted
core.learners.blend core.learners.external core.learners.linear core.forecasting.background
core.forecasting.distribution core.forecasting.forecasts core.forecasting.model
core.forecasting.predictive core.forecasting.scales core.diagnostics.accuracy
core.diagnostics.drivers core.diagnostics.dropout core.diagnostics.held_out core.diagnostics.sites
core.diagnostics.uncertainty results.description results.driver_tables results.questions
results.validation tables.accounting tables.layouts.records tables.spec
"""
_CLASSES = {
    "Description": "TableSpec", "Fit": "Model", "Layout": "TableSpec", "Recipe": "Preprocessing",
    "Outlook": "PredictiveDistribution", "VisitDistributions": "PredictiveDistribution",
    "Prognosis": "Forecasts", "VisitForecasts": "Forecasts", "Score": "TotalScore",
    "Scale": "Scales",
}  # fmt: skip
_FIELDS = RENAMED | {
    "layout": "spec", "hair": "tolerance", "chances": "probabilities", "scores": "totals",
    "stage": "coefficients", "fits": "visits", "_fit": "_model",
}  # fmt: skip
_GONE = {
    **dict.fromkeys(["Assessments", "Shaping", "TableFacts"], SimpleNamespace),
    "Trees": namedtuple("Trees", "start column threshold link values targets width"),
}


def load_dump(path: PathLike) -> Any:
    """Open what `joblib.dump` or `pickle.dump` wrote, under this release or an earlier one.

    Like any pickle, the file can run code, so open only your own. Dump the result again, or `save`
    a model, and this function is no longer needed for it.

    Parameters
    ----------
    path : str or Path
        The file, which may be compressed. It may hold models, estimators, studies, results and
        anything else, in lists or dicts too.

    Returns
    -------
    object
        What was dumped, with all the figures that it had worked out.

    Examples
    --------
    >>> import joblib
    >>> import refine_py as rp
    >>> model = rp.refine_fit(**rp.generate_synthetic_data(100, 3, 1, 2), ntree=50)
    >>> _ = joblib.dump({"main": model}, "models.joblib")
    >>> rp.load_dump("models.joblib")["main"]
    <RefineModel: 3 items, 1 covariate, visits 1, 2>
    """
    with open(path, "rb") as file, _validate_fileobject_and_memmap(file, str(path)) as (stream, _):
        try:
            return _Unpickler(str(path), stream, ensure_native_byte_order=True).load()
        except (pickle.UnpicklingError, EOFError, LookupError, ValueError, zlib.error) as error:
            raise ModelFileError(
                f"{path} is damaged, or is not from joblib.dump or pickle.dump ({error!r}). A "
                "model file is opened with load_model"
            ) from error


class _Unpickler(NumpyUnpickler):
    def __init__(self, *arguments: Any, **named: Any) -> None:
        super().__init__(*arguments, **named)
        # A distribution held its events' scores, which are now among the diagnostics.
        self._events: dict[PredictiveDistribution, dict[str, EventCheck]] = {}

    def find_class(self, module: str, name: str) -> Any:
        if not module.replace(".", "_").isidentifier():
            raise pickle.UnpicklingError("it is text")
        if module.partition(".")[0] != "refine_py":
            return super().find_class(module, name)
        if name in _GONE:
            return _GONE[name]
        with contextlib.suppress(ImportError, AttributeError):
            return super().find_class(module, name)
        for home in _HOMES.split():
            names = vars(importlib.import_module(f"refine_py.{home}"))
            if (found := names.get(_CLASSES.get(name, name))) is not None:
                return found
        raise pickle.UnpicklingError(f"this release has no {module}.{name}")

    def load_build(self) -> None:
        thing, state = self.stack[-2:]
        if type(thing).__module__.startswith("refine_py") and isinstance(state, dict):
            self.stack[-1] = self._upgraded(thing, state)
        super().load_build()

    dispatch: ClassVar = NumpyUnpickler.dispatch | {pickle.BUILD[0]: load_build}

    def _upgraded(self, thing: Any, state: Node) -> Node:
        match thing:
            case RefineModel() if "_diagnostics" not in state:
                return vars(RefineModel(self._diagnostics(state)))
            case ModelDescription() if "_cache" in state and "_fit" in state:
                parts = state | {"_assessed": state["_cache"]}
                return vars(ModelDescription(self._diagnostics(parts)))
            case RefineRegressor():
                return RefineRegressor().get_params() | IN_R | state
            case RRandom() if "_twister" in state:
                (generator := Twister(0)).bits = state["_twister"]
                return {"_generator": generator}
            case Forest() if "trees" in state:
                state = _forest(state)
            case TableSpec() if "wide_columns" in state:
                shaping = state.get("shaping")
                state = upgraded_layout(state | {"shaping": shaping and vars(shaping)})
            case TableSpec():
                state = with_since(state)
            case Options():
                state = {"dropout": IN_R["dropout"]} | state
            case Model() if "blanks" not in state:
                state = _with_visits(state)
            case PredictiveDistribution():
                self._events[thing] = state.get("events", {})
                if state.get("slack") is None:
                    state["slack"] = np.zeros_like(state["scale"].step)
            case Accuracy() if "calibration" not in state:
                state = upgraded_accuracy(state | {"calibration": state.get("further")})
            case EventCheck():
                state = upgraded_event(state)
            case Forecasts() if "chances" in state:
                state["hair"] = np.broadcast_to(state.get("hair", 1e-9), state["forecast"].shape[1])
            case Comparison() if "lost_level" not in (table := state["table"]):
                # The first release had the stream only within its verdict.
                same_stream = table.get("same_stream", table["agrees"])
                state["table"] = table.assign(same_stream=same_stream, lost_level=0.0)
            case Validation() if "_fit" in state:
                state = _validation(state)
        return _fields(type(thing), state) if dataclasses.is_dataclass(thing) else state

    def _diagnostics(self, state: Node) -> Diagnostics:
        """From a model's three parts, or from the first release's fields."""
        if "_fit" in state:
            model = state["_fit"]
            table = {**vars(state["_table"])}
            old = {**vars(state["_assessed"])}
        else:
            model = Model(**_fields(Model, _with_visits(state)))
            table, old = state, state | {"outlooks": []}
        model, distributions = _with_table(model, table), old.get("outlooks")
        learned = {"background": old.get("average_patients"), "blanks": old.get("spare_blanks")}
        stored = _known(
            accuracy=old.get("accuracies"),
            uncertainty=old.get("uncertainties"),
            dropout=old.get("dropouts"),
            **{name: old.get(name) for name in ("sites", "item_drivers", "total_drivers")},
        )
        if any(events := [self._events[own] for own in distributions or ()]):
            stored["events"] = events
        training, extras = None, Extras(distributions or (), **_known(**learned))
        if old["training"] is not None:
            training = TrainingData(
                old["training"], model, table.get("records"), old.get("threads", 1)
            )
            vars(training).update(_known(distributions=distributions or None, **learned))
            extras = training
        found = Diagnostics(replace(model, extras=extras), training, **stored)
        found.cautions += old.get("cautions", ())
        if distributions == [] and found.accuracy:
            # Its intervals had one width for all patients.
            widths = [own.half_widths for own in found.accuracy]
            extras = Extras((), widths, extras.background, extras.blanks)
            found.model = replace(model, extras=extras, codebook=found.model.scaled_codebook)
        return with_notes(found)


def _known(**values: Any) -> Node:
    return {name: value for name, value in values.items() if value is not None}


def _fields(kind: Any, state: Node) -> Node:
    """Under today's names, with the default of each field that came later."""
    fields = {own.name: own for own in dataclasses.fields(kind)}
    state = {
        name if name in fields else _FIELDS.get(name, name): own for name, own in state.items()
    }
    found = {}
    for name, own in fields.items():
        if name in state:
            found[name] = state[name]
        elif own.default_factory is not dataclasses.MISSING:
            found[name] = own.default_factory()
        else:
            found[name] = None if own.default is dataclasses.MISSING else own.default
    return found


def _with_visits(state: Node) -> Node:
    labels = [visit.label for visit in state.get("visits") or state["fits"]]
    notices = (replace(own, visit=visit_of(own.message, labels)) for own in state["notices"])
    return state | {"notices": tuple(notices)}


def _with_table(model: Model, table: Mapping[str, Any]) -> Model:
    names = "recipe", "accounts", "source", "passed_over", "file"
    model = replace(model, **{name: table[name] for name in names if name in table})
    if model.recipe is None or model.codebook.variables:
        return model
    # Before format 3, only the table's layout had the labels.
    return replace(model, codebook=model.recipe.spec.codebook)


def _forest(state: Node) -> Node:
    trees, used = state["trees"], state["used_columns"]
    arrays = {
        "used_columns": used,
        "split_columns": trees.column,
        "thresholds": trees.threshold[trees.column != LEAF],
        # Four zeros followed the values.
        "leaf_values": trees.values[:-4],
    }
    new = upgraded_trees(arrays, trees.targets)
    packed = {name: new[name] for name in declared(StoredForest) if name != "used_columns"}
    out_of_bag = Settled(state["oob_prediction"], state["held_out"])
    return state | {"_packed": packed, "_out_of_bag": out_of_bag}


def _validation(state: Node) -> Node:
    model = _with_table(state["_fit"], vars(state["_facts"]) if "_facts" in state else {})
    count = len(next(iter(state["_pairs"].values()))[0])
    return state | {
        "_fit": model,
        "_groups": state.get("_groups") or {EVERYONE: np.ones(count, dtype=bool)},
        "_shareable": gated_for_everyone(model, state["table"], state["_pairs"]),
    }
