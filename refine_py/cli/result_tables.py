"""The CSV files of `fit` and `validate`, each with its kind."""

from __future__ import annotations

import pandas as pd

from refine_py.api.model import RefineModel
from refine_py.base.outputs import Kind
from refine_py.core.codebook import Codebook
from refine_py.core.disclosure import IN_FULL, Figures
from refine_py.report.tables import reasons_in
from refine_py.results.description import ModelDescription
from refine_py.results.held_out_tables import ALL_ITEMS
from refine_py.results.validation import Validation
from refine_py.tables.baseline import journal_table
from refine_py.tables.figures import (
    WITHHELD,
    Draft,
    counts_alone,
    passed,
    rows_except,
    stacked,
    without,
)
from refine_py.tables.participants import Participants
from refine_py.tables.study import Study

_FOR_A_PAPER = "flow", "baseline", "missing", "calibration"
_OF_A_FIT = "summary", "events", "effects", "dropout", "equation"
FIT_TABLES = {
    "coefficients": Kind.COEFFICIENTS,
    "left_out": Kind.LEFT_OUT,
    "held_out": Kind.HELD_OUT,
    **dict.fromkeys(("accuracy", "drivers", "site_accuracy"), Kind.FIT_TABLE),
    **{f"report_{name}": Kind.FIT_TABLE for name in (*_FOR_A_PAPER, *_OF_A_FIT)},
}
VALIDATION_TABLES = "validation", *(f"validation_{name}" for name in _FOR_A_PAPER)


def _baseline(figures: Figures | None, wording: Codebook) -> Figures | None:
    if figures is None:
        return None
    table = journal_table(figures, wording).iloc[:, 1:]
    reasons = reasons_in([figures]).items()
    notes = [
        "; ".join(f"{mark} {why}" for mark, why in reasons if any(mark in cell for cell in row[1:]))
        for row in table.to_numpy()
    ]
    return passed([Draft(table.assign(**{WITHHELD: notes}) if any(notes) else table)])


def _about(found: Participants, wording: Codebook) -> list[Figures | None]:
    missing = None if found.missing is None else counts_alone(found.missing)
    return [counts_alone(found.flow), _baseline(found.shareable_baseline, wording), missing]


def fit_table(
    name: str, model: RefineModel, described: ModelDescription, study: Study, groups: Figures | None
) -> Figures | pd.DataFrame:
    match name:
        case "coefficients":
            return model.coefficients()
        case "left_out":
            return study.left_out
        case "held_out":
            return model.held_out()
    shared = described.shareable
    match name.removeprefix("report_"):
        case "accuracy" if groups is not None:
            return rows_except(groups, item=ALL_ITEMS)
        case "accuracy":
            return without(rows_except(shared["accuracy"], item=ALL_ITEMS), "half_width", "site_r2")
        case "drivers":
            parts = {str(of): shared[f"drivers/{of}"] for of in described.shareable_drivers}
            return without(stacked(parts, "between"), "own")
        case "site_accuracy":
            return shared["sites"]
        case "summary":
            return shared["accuracy"]
        case "equation":
            # These are the compact model's own coefficients, which its file holds too.
            return passed([Draft(table := model.equation()).show(list(table), IN_FULL)])
        case "flow" | "baseline" | "missing" as part:
            found = _about(described.participants, described.wording)[_FOR_A_PAPER.index(part)]
            assert found is not None
            return found
        case part:
            return shared[part]


def validation_tables(found: Validation) -> list[Figures | None]:
    shared = found.shareable
    return [
        shared["scores"],
        *_about(found.participants, found.model.wording),
        shared["calibration"],
    ]
