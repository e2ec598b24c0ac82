"""A forest that randomForestSRC grew, as our own trees."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from refine_py.base.arrays import Floats, Ints
from refine_py.core.learners.forest.fitted import Forest
from refine_py.core.learners.forest.packing import LEAF, from_leaf_values
from refine_py.errors import ModelFileError


def integers(values: ArrayLike) -> Ints:
    return np.asarray(values).astype(np.int64).ravel()


def converted_forest(forest: Mapping[str, Any], width: int, targets: int) -> tuple[Forest, Ints]:
    """From the `forest` of an rfsrc object. Also each leaf's place in R's order of leaves."""
    used = np.array(
        [int(name[1:]) - 1 for name in np.atleast_1d(forest["xvar.names"])], dtype=np.int64
    )
    nodes, leaf_counts = forest["nativeArray"], integers(forest["leafCount"])
    tree, split = integers(nodes["treeID"]) - 1, integers(nodes["parmID"])
    if (split < 0).any() or (tree < 0).any():
        raise ModelFileError("a tree's indices are out of range")
    # A tree that could not be grown has one placeholder node and no leaves.
    grown = leaf_counts[tree] > 0
    column = np.concatenate([[LEAF], used])[split[grown]]
    is_leaf = column == LEAF
    first_leaf = np.cumsum(leaf_counts) - leaf_counts
    leaf_rows = (first_leaf[tree] + integers(nodes["nodeID"]) - 1)[grown][is_leaf]
    if not np.array_equal(np.sort(leaf_rows), np.arange(len(leaf_rows))):
        raise ModelFileError("a tree's leaves are misnumbered")
    stored = forest["nativeArrayTNDS"].get("tnREGR")
    if stored is None:
        values = _leaf_means(forest, leaf_rows, tree[grown][is_leaf], len(leaf_counts))
    else:
        values = np.asarray(stored).reshape(-1, targets)[leaf_rows]
    thresholds = np.asarray(nodes["contPT"], dtype=np.float64).ravel()[grown][~is_leaf]
    if ((used < 0) | (used >= width)).any():
        raise ModelFileError("a tree splits on a column that its forest does not have")
    return Forest(from_leaf_values(used, column, thresholds, values), width, used), leaf_rows


def _leaf_means(forest: Mapping[str, Any], leaf_rows: Ints, tree: Ints, trees: int) -> Floats:
    """With save.memory, R keeps only each leaf's bag rows."""
    members = integers(forest["nativeArrayTNDS"]["tnRMBR"]) - 1
    counts = integers(forest["nativeArrayTNDS"]["tnRCNT"])[leaf_rows]
    # Every tree has a bag's worth of places, even one that could not be grown.
    members = members.reshape(trees, -1)[np.unique(tree)].ravel()
    if (counts < 1).any() or counts.sum() != len(members) or (members < 0).any():
        raise ModelFileError("a tree's leaves do not match its bag")
    starts, targets = np.cumsum(counts) - counts, forest["yvar"]
    sums = [
        np.add.reduceat(np.asarray(target, dtype=np.float64).ravel()[members], starts)
        for target in (targets.values() if isinstance(targets, Mapping) else [targets])
    ]
    return np.column_stack(sums) / counts[:, None]
