"""Forests of the first release, whose files, pickles and R fits list each leaf's value."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from refine_py.base import limits
from refine_py.base.stored import require
from refine_py.core.learners.forest.packing import from_leaf_values, stored_arrays


def upgraded_trees(arrays: Mapping[str, Any], targets: int) -> Mapping[str, Any]:
    """With today's arrays, in which each such leaf has one row."""
    if "leaf_values" not in arrays:
        return arrays
    used, columns = (np.asarray(arrays[name]) for name in ("used_columns", "split_columns"))
    require(
        used.dtype.kind == columns.dtype.kind == "i"
        and ((used >= 0) & (used < limits.TABLE_COLUMNS)).all(),
        "a learner uses a column that the model does not have",
    )
    thresholds = np.asarray(arrays["thresholds"], np.float64)
    values = np.asarray(arrays["leaf_values"], np.float64).reshape(-1, targets)
    return {**arrays, **stored_arrays(from_leaf_values(used, columns, thresholds, values), used)}
