"""REFINE in Python: questionnaire forecasts from baseline, with R's numbers for the same seed."""

from __future__ import annotations

import importlib
import os
from typing import TYPE_CHECKING, Any

from refine_py.errors import (
    CautionWarning,
    DroppedRowsWarning,
    EvaluationWarning,
    InputError,
    LongRunWarning,
    LostLevelWarning,
    MissingExtraError,
    MissingForecastWarning,
    ModelFileError,
    NoSplitWarning,
    NotEnoughMemoryError,
    OutOfRangeWarning,
    PrivacyWarning,
    RankDeficientWarning,
    RefineError,
    RefineWarning,
    RoundingTieWarning,
    SingularSystemError,
    TableWarning,
    UnstableInverseWarning,
)
from refine_py.version import __version__

if TYPE_CHECKING:
    from refine_py import evaluation as evaluation
    from refine_py import interop as interop
    from refine_py import report as report
    from refine_py import testing as testing
    from refine_py.api.estimator import RefineRegressor
    from refine_py.api.functions import (
        refine_fit,
        refine_fit_B,
        refine_fit_h_rf,
        refine_predict,
        refine_predict_h_rf,
        refine_split_baseline,
    )
    from refine_py.api.model import RefineModel, load_model
    from refine_py.api.scoring import forward_correlation_scorer, neg_mae_scorer, neg_rmse_scorer
    from refine_py.api.simulate import generate_synthetic_data, simulate_study
    from refine_py.api.studies import read_study
    from refine_py.base.r_linalg import pinv_svd
    from refine_py.base.r_random import RRandom
    from refine_py.core.totals import Total
    from refine_py.evaluation import evaluate
    from refine_py.model_file.migrations.dumps import load_dump
    from refine_py.tables.study import Study

# Each name is imported on first use, so that the command line starts without NumPy or Numba.
_HOMES = {
    "api.estimator": "RefineRegressor _unpickled_estimator",
    "api.scoring": "forward_correlation_scorer neg_mae_scorer neg_rmse_scorer",
    "evaluation": "evaluate",
    "api.functions": "refine_fit refine_fit_B refine_fit_h_rf refine_predict refine_predict_h_rf "
    "refine_split_baseline",
    "base.r_linalg": "pinv_svd",
    "base.r_random": "RRandom",
    "api.model": "RefineModel load_model _unpickled_model",
    "model_file.migrations.dumps": "load_dump",
    "results.description": "_unpickled_description",
    "api.simulate": "generate_synthetic_data simulate_study",
    "api.studies": "read_study",
    "tables.study": "Study",
    "core.totals": "Total",
}

__all__ = [
    "CautionWarning",
    "DroppedRowsWarning",
    "EvaluationWarning",
    "InputError",
    "LongRunWarning",
    "LostLevelWarning",
    "MissingExtraError",
    "MissingForecastWarning",
    "ModelFileError",
    "NoSplitWarning",
    "NotEnoughMemoryError",
    "OutOfRangeWarning",
    "PrivacyWarning",
    "RRandom",
    "RankDeficientWarning",
    "RefineError",
    "RefineModel",
    "RefineRegressor",
    "RefineWarning",
    "RoundingTieWarning",
    "SingularSystemError",
    "Study",
    "TableWarning",
    "Total",
    "UnstableInverseWarning",
    "__version__",
    "evaluate",
    "forward_correlation_scorer",
    "generate_synthetic_data",
    "load_dump",
    "load_model",
    "neg_mae_scorer",
    "neg_rmse_scorer",
    "pinv_svd",
    "read_study",
    "refine_fit",
    "refine_fit_B",
    "refine_fit_h_rf",
    "refine_predict",
    "refine_predict_h_rf",
    "refine_split_baseline",
    "simulate_study",
]  # fmt: skip


def _on_first_use(name: str) -> Any:
    if name in ("evaluation", "interop", "report", "testing"):
        return importlib.import_module(f"refine_py.{name}")
    for home, names in _HOMES.items():
        if name in names.split():
            globals()[name] = getattr(importlib.import_module(f"refine_py.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module 'refine_py' has no attribute {name!r}")


# Hidden from type checkers, which would take any misspelt name for one of these.
if not TYPE_CHECKING:
    __getattr__ = _on_first_use


def __dir__() -> list[str]:
    return __all__


# Set by `refine-py verify --against`, for the script that it runs and for that script's workers.
if os.environ.get("REFINE_VERIFY_PYTHON"):
    importlib.import_module("refine_py.interop.verifying.python_calls").watch()
