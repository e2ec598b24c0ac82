"""The CSV files of `fit` and `validate`."""

from __future__ import annotations

import pandas as pd

from refine_py.api.description import ModelDescription
from refine_py.api.model import RefineModel
from refine_py.api.validation import Validation
from refine_py.tables.participants import Participants
from refine_py.tables.study import Study

_FOR_A_PAPER = "flow", "baseline", "missing", "calibration"
_OF_A_FIT = "summary", "events", "effects", "dropout", "equation"
FIT_TABLES = (
    "coefficients", "left_out", "accuracy", "held_out", "drivers", "site_accuracy",
    *(f"report_{it}" for it in (*_FOR_A_PAPER, *_OF_A_FIT)),
)  # fmt: skip
VALIDATION_TABLES = "validation", *(f"validation_{it}" for it in _FOR_A_PAPER)


def _flat(table: pd.DataFrame | None) -> pd.DataFrame:
    if table is None:
        return pd.DataFrame()
    return table.reset_index(allow_duplicates=True) if any(table.index.names) else table


def _for_a_paper(found: Participants, calibration: pd.DataFrame) -> list[pd.DataFrame | None]:
    return [found.flow, found.baseline, found.missing, calibration]


def fit_tables(
    model: RefineModel, described: ModelDescription, study: Study, by: str | None
) -> dict[str, pd.DataFrame]:
    """Those of `FIT_TABLES` that this model has."""
    drivers = pd.concat({k: it.table for k, it in described.drivers.items()}, names=["between"])
    dropout = {(k, title): it for k, own in described.dropout.items() for title, it in own.items()}
    tables = (
        model.coefficients(), study.left_out, model.accuracy(by), model.held_out(), drivers,
        described.site_accuracy, *_for_a_paper(described.participants, described.calibration),
        described.accuracy, described.event_accuracy, described.effects,
        pd.concat(dropout, names=["visit", "table", "of"]) if dropout else None, described.equation,
    )  # fmt: skip
    return {name: _flat(it) for name, it in zip(FIT_TABLES, tables, strict=True) if it is not None}


def validation_tables(found: Validation) -> list[pd.DataFrame]:
    return list(map(_flat, [found.table, *_for_a_paper(found.participants, found.calibration)]))
