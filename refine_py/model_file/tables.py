"""The tables that passed the disclosure gate, as arrays and back."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from refine_py.base.arrays import ArrayReader
from refine_py.core.assessment.accuracy import FURTHER, MEASURES
from refine_py.core.assessment.scores import EVENT_SCORES, FURTHER_EVENT_SCORES
from refine_py.core.assessment.sites import SITE_SCORES
from refine_py.core.disclosure import IN_FULL, Figures, Reason
from refine_py.core.fit import Fit
from refine_py.errors import ModelFileError
from refine_py.model_file.schema import TableEntry

_DRIVERS = (
    "visit source target | supported own | effect standardized lower upper p detectable subjects"
)
# Each table's keys, its other texts or flags, and the numbers that it has at least.
_COLUMNS = {
    "accuracy": f"visit item | | {' '.join([*MEASURES, *FURTHER])} half_width",
    "events": f"visit event | | {' '.join([*EVENT_SCORES, *FURTHER_EVENT_SCORES])}",
    "calibration": "| visit item | subjects forecast observed lower upper",
    "sites": f"site visit item | small | {' '.join(SITE_SCORES)}",
    "effects": "| visit item arm reference | effect lower upper subjects",
    "drivers/items": _DRIVERS,
    "drivers/totals": _DRIVERS,
    "dropout": "visit table of | | started came share stayed left gap",
    "beta": "visit source target | | beta standardized",
}
_FLAGS = "supported", "own", "small"


def stored_tables(tables: Mapping[str, Figures]) -> dict[str, ArrayLike]:
    arrays: dict[str, ArrayLike] = {}
    for name, table in tables.items():
        arrays[f"shared/{name}/values"] = table.values
        arrays[f"shared/{name}/decimals"] = table.decimals.astype(np.int8)
        arrays[f"shared/{name}/reasons"] = table.reasons.astype(np.int8)
    return arrays


def _is_whole(name: str, table: Figures, fit: Fit) -> bool:
    keys, texts, numbers = (part.split() for part in _COLUMNS[name].split("|"))
    labels = {table.names[place]: own for place, own in table.labels.items()}
    return (
        list(table.names[: table.keys]) == keys
        and len(set(table.names)) == len(table.names)
        and labels.keys() == {*keys, *texts}
        and set(numbers) <= set(table.names)
        and all(
            isinstance(it, bool) == (column in _FLAGS)
            for column, own in labels.items()
            for it in own
        )
        and set(labels["visit"]) <= {"", *(visit.label for visit in fit.visits)}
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


def restored_tables(
    entries: Mapping[str, TableEntry], read: ArrayReader, fit: Fit
) -> dict[str, Figures]:
    tables = {}
    for name, entry in entries.items():
        if name not in _COLUMNS or not entry.labels.keys() <= set(range(len(entry.names))):
            raise ModelFileError(f"its table {name!r} is damaged")
        values = read(f"shared/{name}/values", "f", None, len(entry.names), finite=False)
        decimals, reasons = (
            read(f"shared/{name}/{it}", "i", *values.shape) for it in ("decimals", "reasons")
        )
        tables[name] = Figures(entry.names, entry.keys, entry.labels, values, decimals, reasons)
        if not _is_whole(name, tables[name], fit):
            raise ModelFileError(f"its table {name!r} is damaged")
    return tables
