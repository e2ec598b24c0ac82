"""A fitted forest: plain arrays, checked before any kernel sees them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from refine_py.base.arrays import Floats, Ints, as_matrix
from refine_py.base.threads import in_pieces
from refine_py.base.wording import counted
from refine_py.core.learners.forest.leaves import Block, Trees, link_nodes, sum_trees
from refine_py.core.learners.forest.memory import LEAF
from refine_py.core.learners.forest.vectors import LANES, aligned_zeros, padded
from refine_py.core.learners.interface import Learner
from refine_py.core.options import Options
from refine_py.errors import InputError, ModelFileError

# More rows share the cost of visiting each node; fewer stay in the processor's cache.
BLOCK_ROWS = 4096
# Under this, a thread costs more to start than it saves.
LEAST_ROWS_FOR_THREADS = 64


@dataclass(frozen=True, eq=False)
class Forest(Learner):
    """A random forest that predicts several columns at once: R's `refine_h_rf`.

    Attributes
    ----------
    p : int
        The number of columns that it takes.
    used_columns : array of int
        Those that a row must have. A column that was empty in training is not among them.
    oob_prediction : array or None
        Each training row's prediction by the trees that did not draw it, or NaN if all did. A saved
        model has none.
    held_out : array or None
        The same, by the trees that drew no row of that row's subject.
    names : tuple of str or None
        The columns' names, if it was fitted on its own from a data frame.
    trees
        Internal: all the trees as flat arrays.

    Examples
    --------
    >>> import refine_py as rp
    >>> X = rp.generate_synthetic_data(100, 3, 1, 1, seed=1)["Y0"]
    >>> forest = rp.refine_fit_h_rf(X, X[:, :2] ** 2, ntree=50, seed=1)
    >>> forest.p, forest.dY, forest.ntree
    (4, 2, 50)
    """

    tag = "forest"

    trees: Trees = field(repr=False)
    p: int
    used_columns: Ints = field(repr=False)
    oob_prediction: Floats | None = field(default=None, repr=False)
    held_out: Floats | None = field(default=None, repr=False)
    names: tuple[str, ...] | None = field(default=None, repr=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A memory-mapped pickle is read-only, which Numba would compile for all over again.
        *arrays, target_count, width = state["trees"]
        writable = [np.require(np.asarray(array), requirements=["C", "W"]) for array in arrays]
        vars(self).update(state, trees=Trees._make([*writable, target_count, width]))

    @property
    def dY(self) -> int:
        """The number of columns that it predicts."""
        return self.trees.target_count

    @property
    def ntree(self) -> int:
        """The number of trees."""
        return len(self.trees.tree_start) - 1

    @property
    def leaf_values(self) -> Floats:
        """What each leaf predicts, for all trees in order."""
        return self.trees.leaf_values[:-LANES].reshape(-1, self.dY)

    @property
    def split_thresholds(self) -> Floats:
        """Each split's threshold, for all trees in order."""
        return self.trees.threshold[self.trees.column != LEAF]

    def tree(self, number: int) -> tuple[Ints, Floats]:
        """One tree's nodes, each before its left and then its right branch.

        Parameters
        ----------
        number : int
            Which tree, from 0.

        Returns
        -------
        (array of int, array)
            Each node's column and threshold. Values up to the threshold go left. A leaf has column
            -1 and threshold NaN.

        Examples
        --------
        >>> import refine_py as rp
        >>> X = rp.generate_synthetic_data(100, 3, 1, 1, seed=1)["Y0"]
        >>> forest = rp.refine_fit_h_rf(X, X[:, :2] ** 2, ntree=50, seed=1)
        >>> columns, thresholds = forest.tree(0)
        >>> int(columns[-1])
        -1
        """
        number = range(self.ntree)[number]
        nodes = slice(*self.trees.tree_start[number : number + 2])
        column = self.trees.column[nodes].astype(np.int64)
        return column, np.where(column == LEAF, np.nan, self.trees.threshold[nodes])

    def predict(self, X: Floats, threads: int = 1) -> Floats:
        """Average the trees. `refine_predict_h_rf` does this for data frames too.

        Parameters
        ----------
        X : array
            Rows to predict, with the forest's `p` columns.
        threads : int, default 1
            How many to use. It changes no result.

        Returns
        -------
        array
            A row for each row of X, which is NaN if that row lacks a used column.

        Examples
        --------
        >>> import refine_py as rp
        >>> X = rp.generate_synthetic_data(100, 3, 1, 1, seed=1)["Y0"]
        >>> forest = rp.refine_fit_h_rf(X, X[:, :2] ** 2, ntree=50, seed=1)
        >>> forest.predict(X[:5]).shape
        (5, 2)
        """
        # The kernel trusts what it is given.
        X = as_matrix(X, "X")
        if X.shape[1] != self.p:
            raise InputError(
                f"X has {counted(X.shape[1], 'column')}, but the forest takes {self.p}"
            )
        result = np.empty((len(X), self.dY))

        def predict_block(start: int, stop: int) -> None:
            block = make_block(self.trees, stop - start, X[start:stop])
            sum_trees(self.trees, block)
            result[start:stop] = block_sums(self.trees, block) / self.ntree

        threads = min(threads, len(X) // LEAST_ROWS_FOR_THREADS + 1)
        list(in_pieces(predict_block, len(X), BLOCK_ROWS, threads))
        result[np.isnan(X)[:, self.used_columns].any(axis=1)] = np.nan
        return result

    def _arrays(self) -> dict[str, Any]:
        return {
            "split_columns": self.trees.column.astype(np.min_scalar_type(-self.p)),
            "thresholds": self.split_thresholds,
            "leaf_values": self.leaf_values,
        }

    def _description(self, options: Options) -> str:
        return f"forest, {counted(options.forest.ntree, 'tree')}"


def make_block(trees: Trees, rows: int, features: Floats | None = None) -> Block:
    return Block(
        features=np.empty((0, 0)) if features is None else features.T.copy(),
        sums=aligned_zeros(rows, trees.width),
        order=np.zeros(rows, dtype=np.int32),
        spare=np.zeros(rows, dtype=np.int32),
        stack=np.zeros(2 * rows + 2, dtype=np.int64),
        rows=rows,
    )


def block_sums(trees: Trees, block: Block) -> Floats:
    return block.sums.reshape(block.rows, trees.width)[:, : trees.target_count]


def link_trees(
    node_counts: Ints, column: Any, threshold: Floats, target_count: int, threads: int = 1
) -> Trees:
    """Trees whose leaf values are yet to be filled in."""
    tree_start = np.concatenate([[0], np.cumsum(node_counts)]).astype(np.int64)
    link = np.empty(len(column), dtype=np.int32)

    def link_some(start: int, stop: int) -> None:
        link_nodes(tree_start[start : stop + 1], column, link)

    list(in_pieces(link_some, len(node_counts), len(node_counts), threads))
    leaves = (len(column) + len(node_counts)) // 2
    leaf_values = np.zeros(leaves * target_count + LANES)
    return Trees(
        tree_start, column, threshold, link, leaf_values, target_count, padded(target_count)
    )


def checked_forest(
    column: Ints, split_thresholds: Floats, leaf_values: Floats, p: int, used_columns: Ints
) -> Forest:
    """A forest from arrays that came from a file. Preorder alone fixes the trees' shapes."""
    if column.ndim != 1 or not column.size:
        raise ModelFileError("a forest has no trees")
    in_range = ((used_columns >= 0) & (used_columns < p)).all()
    if not in_range or not np.isin(column, [LEAF, *used_columns]).all():
        raise ModelFileError("a tree splits on a column that its forest does not have")
    is_leaf = column == LEAF
    # A tree ends where leaves first outnumber splits by one more than ever before.
    surplus = np.cumsum(np.where(is_leaf, 1, -1))
    ends = np.flatnonzero(np.diff(np.maximum.accumulate(np.maximum(surplus, 0)), prepend=0)) + 1
    if not ends.size or ends[-1] != len(column):
        raise ModelFileError("a tree is incomplete")
    leaves = int(is_leaf.sum())
    if split_thresholds.shape != (len(column) - leaves,) or np.isnan(split_thresholds).any():
        raise ModelFileError("a forest's thresholds do not match its splits")
    if leaf_values.ndim != 2 or len(leaf_values) != leaves or not leaf_values.size:
        raise ModelFileError("a forest's leaf values do not match its leaves")
    if not np.isfinite(leaf_values).all():
        raise ModelFileError("a forest's leaf values are not all finite")
    threshold = np.zeros(len(column))
    threshold[~is_leaf] = split_thresholds
    counts = np.diff(ends, prepend=0)
    trees = link_trees(counts, column.astype(np.int32), threshold, leaf_values.shape[1])
    forest = Forest(trees, p, used_columns)
    forest.leaf_values[:] = leaf_values
    return forest
