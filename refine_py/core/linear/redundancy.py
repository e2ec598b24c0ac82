"""Finding items that are made of other items."""

from __future__ import annotations

import numpy as np

from refine_py.base.arrays import Floats
from refine_py.core.linear.ridge import standardize

# The share of variance left over, up to which a column is the others' sum. With many rows for each
# column, the larger share takes in a rounded mean, and a total with a few slips.
LEFT_OVER, LEFT_OVER_IN_MANY_ROWS = 1e-4, 4e-3


def derived_columns(values: Floats) -> list[int]:
    """Columns that repeat, sum or average others. With few rows all do, so none is named."""
    rows, width = values.shape
    scores = standardize(values).values
    kept = np.flatnonzero(scores.any(axis=0))
    derived: list[int] = []
    distinct = len({row.tobytes() for row in values})
    if distinct < width + 10 or not np.isfinite(scores).all():
        return derived
    correlation = scores.T @ scores / rows
    strengths, axes = np.linalg.eigh(correlation[np.ix_(kept, kept)])
    # By chance alone, the weakest direction shrinks by about this factor.
    probability = (1 - np.sqrt(width / distinct)) ** 2
    relations = axes[:, strengths < max(LEFT_OVER, probability * LEFT_OVER_IN_MANY_ROWS)]
    for _ in range(relations.shape[1]):
        # A total weighs more in the relation than any of its parts. Of two copies, the later goes.
        weights = np.round((relations**2).sum(axis=1), 9)
        place = np.flatnonzero(weights == weights.max())[-1]
        derived.append(int(kept[place]))
        # What remains are the relations in which it has no part.
        relations -= np.outer(relations @ relations[place], relations[place]) / weights[place]
    return sorted(derived)
