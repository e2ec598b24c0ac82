"""What a model file holds of the tables that passed the disclosure gate."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from refine_py.base.stored import require
from refine_py.core.diagnostics.accuracy import CALIBRATION, MEASURES
from refine_py.core.diagnostics.sites import SITE_SCORES
from refine_py.core.disclosure import IN_FULL, Figures, Reason
from refine_py.core.forecasting.model import Model
from refine_py.core.scores import EVENT_CALIBRATION, EVENT_SCORES

_DRIVERS = (
    "visit source target | supported reference own | effect standardized lower upper p "
    "detectable subjects"
)
# Each table's keys, its other texts or flags, and the numbers that it has at least.
_COLUMNS = {
    "accuracy": f"visit item | | {' '.join([*MEASURES, *CALIBRATION])} half_width",
    "events": f"visit event | | {' '.join([*EVENT_SCORES, *EVENT_CALIBRATION])}",
    "calibration": "| visit item | subjects forecast observed lower upper",
    "sites": f"site visit item | small | {' '.join(SITE_SCORES)}",
    "effects": "| visit item arm reference | effect lower upper subjects",
    "drivers/items": _DRIVERS,
    "drivers/totals": _DRIVERS,
    "dropout": "visit table of | | started came share stayed left gap",
    "beta": "visit source target | | beta standardized",
}
_FLAGS = "supported", "own", "small"


def _is_whole(name: str, table: Figures, model: Model) -> bool:
    keys, texts, numbers = (part.split() for part in _COLUMNS[name].split("|"))
    labels = {table.names[place]: own for place, own in table.labels.items()}
    return (
        list(table.names[: table.keys]) == keys
        and len(set(table.names)) == len(table.names)
        and labels.keys() == {*keys, *texts}
        and set(numbers) <= set(table.names)
        and all(
            isinstance(label, bool) == (column in _FLAGS)
            for column, own in labels.items()
            for label in own
        )
        and set(labels["visit"]) <= {"", *model.labels}
        and all(
            (
                np.isin(codes := table.values[:, place], range(len(own)))
                | (np.isnan(codes) & (table.names[place] in _FLAGS))
            ).all()
            for place, own in table.labels.items()
        )
        and bool(
            len(table.values)
            and np.isin(table.reasons, list(Reason)).all()
            and (np.abs(table.decimals) <= IN_FULL).all()
        )
    )


def check_tables(tables: Mapping[str, Figures], model: Model) -> None:
    for name, table in tables.items():
        is_known = name in _COLUMNS and table.labels.keys() <= set(range(len(table.names)))
        require(is_known and _is_whole(name, table, model), f"its table {name!r} is damaged")


def without_beta(tables: Mapping[str, Figures]) -> dict[str, Figures]:
    """A page may show beta coarsely, but a compact model's file holds none of it."""
    return {name: table for name, table in tables.items() if name != "beta"}
