"""A fitted forest, as users hold it."""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from refine_py.base.arrays import Floats, Integers, Ints, as_matrix
from refine_py.base.wording import counted
from refine_py.core.learners.forest.leaves import average_trees, leaf_means
from refine_py.core.learners.forest.out_of_bag import OutOfBag, Settled
from refine_py.core.learners.forest.packing import (
    LEAF,
    LINK,
    Packed,
    checked_trees,
    from_leaf_values,
    node_columns,
    stored_arrays,
    thresholds,
)
from refine_py.core.learners.interface import Learner, Share
from refine_py.core.options import Options
from refine_py.errors import InputError

SPARE_ZEROS = 4
TREES_IN_A_SHARE = 50


class Trees(NamedTuple):
    """All trees' nodes in preorder, with each threshold and leaf written out."""

    tree_start: Integers
    column: Integers
    threshold: Floats
    link: Integers  # within its tree: a split's right child, or a leaf's number
    leaf_values: Floats  # leaves x targets, flat, and then SPARE_ZEROS
    target_count: int
    width: int


@dataclass(eq=False, init=False)
class Forest(Learner):
    """A random forest that predicts several columns at once: R's `refine_h_rf`.

    Attributes
    ----------
    p : int
        The number of columns that it takes.
    used_columns : array of int
        Those that a row must have. A column that was empty in training is not among them.
    names : tuple of str or None
        The columns' names, if it was fitted on its own from a data frame.

    Examples
    --------
    >>> import refine_py as rp
    >>> X = rp.generate_synthetic_data(100, 3, 1, 1, seed=1)["Y0"]
    >>> forest = rp.refine_fit_h_rf(X, X[:, :2] ** 2, ntree=50, seed=1)
    >>> forest.p, forest.dY, forest.ntree
    (4, 2, 50)
    """

    tag = "forest"

    _packed: Packed = field(repr=False)
    p: int
    used_columns: Ints = field(repr=False)
    _out_of_bag: OutOfBag | Settled = field(default=Settled(), repr=False)
    names: tuple[str, ...] | None = field(default=None, repr=False)

    def __init__(
        self,
        _packed: Packed,
        p: int,
        used_columns: Ints,
        _out_of_bag: OutOfBag | Settled = Settled(),  # noqa: B008
        names: tuple[str, ...] | None = None,
        **_assigned: Any,
    ) -> None:
        self._packed, self.p, self.used_columns = _packed, p, used_columns
        self._out_of_bag, self.names = _out_of_bag, names
        # What `dataclasses.replace` is given for a property.
        for name, value in _assigned.items():
            if name not in ("trees", "oob_prediction", "held_out"):
                raise TypeError(f"a forest has no field {name!r}")
            setattr(self, name, value)

    def __getstate__(self) -> dict[str, Any]:
        # The training baselines stay behind.
        stored = stored_arrays(self._packed, self.used_columns)
        settled = Settled(self.oob_prediction, self.held_out)
        return vars(self) | {"_packed": stored, "_out_of_bag": settled}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "trees" in state:
            # From the first release.
            Forest.__init__(self, state.get("_packed"), **state)  # type: ignore[arg-type]
        else:
            packed = checked_trees(state["used_columns"], **state["_packed"])
            vars(self).update(state, _packed=packed)

    @property
    def dY(self) -> int:
        """The number of columns that it predicts."""
        return self._packed.target_count

    @property
    def ntree(self) -> int:
        """The number of trees."""
        return len(self._packed.node_start) - 1

    @property
    def oob_prediction(self) -> Floats | None:
        """Each training row's prediction by the trees that did not draw it; None once saved."""
        return self._out_of_bag.by_row

    @oob_prediction.setter
    def oob_prediction(self, values: Floats | None) -> None:
        self._out_of_bag = Settled(values, self.held_out)

    @property
    def held_out(self) -> Floats | None:
        """The same as `oob_prediction`, by the trees that drew no row of that row's subject."""
        return self._out_of_bag.by_subject

    @held_out.setter
    def held_out(self, values: Floats | None) -> None:
        self._out_of_bag = Settled(self.oob_prediction, values)

    @property
    def leaf_values(self) -> Floats:
        """What each leaf predicts, for all trees in order. It is far larger than the forest."""
        return np.concatenate([leaf_means(self._packed, tree) for tree in range(self.ntree)])

    @property
    def split_thresholds(self) -> Floats:
        """Each split's threshold, for all trees in order."""
        return thresholds(self._packed, self._packed.nodes)

    @property
    def trees(self) -> Trees:
        """All the trees as flat arrays, written out anew on each use. `tree` gives one."""
        packed, column = self._packed, node_columns(self._packed.nodes, self.used_columns)
        threshold, link = np.zeros(len(column)), packed.nodes[:, LINK].copy()
        threshold[column != LEAF] = self.split_thresholds
        leaf_counts = (np.diff(packed.node_start) + 1) // 2
        link[column == LEAF] = np.concatenate(list(map(np.arange, leaf_counts)))
        values = np.append(self.leaf_values, np.zeros(SPARE_ZEROS))
        return Trees(
            packed.node_start, column, threshold, link, values, self.dY, -(-self.dY // 4) * 4
        )

    @trees.setter
    def trees(self, trees: Trees) -> None:
        values = trees.leaf_values[:-SPARE_ZEROS].reshape(-1, trees.target_count)
        splits = trees.threshold[trees.column != LEAF]
        self._packed = from_leaf_values(self.used_columns, trees.column, splits, values)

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
        nodes = self._packed.nodes[slice(*self._packed.node_start[number : number + 2])]
        column = node_columns(nodes, self.used_columns).astype(np.int64)
        threshold = np.full(len(column), np.nan)
        threshold[column != LEAF] = thresholds(self._packed, nodes)
        return column, threshold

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
        used = X[:, self.used_columns]
        result = average_trees(self._packed, used, threads)
        result[np.isnan(used).any(axis=1)] = np.nan
        return result

    def _shares(self, count: int) -> list[Share]:
        packed, most = self._packed, max(1, self.ntree // TREES_IN_A_SHARE)
        shares = max(it for it in range(1, min(count, most) + 1) if count % it == 0)

        def of_trees(first: int, end: int, X: Floats, threads: int) -> Floats:
            some = packed._replace(
                node_start=packed.node_start[first : end + 1],
                member_start=packed.member_start[first : end + 1],
            )
            weight = shares * (end - first) / self.ntree
            return weight * average_trees(some, X[:, self.used_columns], threads)

        ends = (self.ntree * it // shares for it in range(shares + 1))
        return [functools.partial(of_trees, *it) for it in itertools.pairwise(ends)]

    def _arrays(self) -> dict[str, ArrayLike]:
        return stored_arrays(self._packed, self.used_columns)

    def _description(self, options: Options) -> str:
        return f"forest, {counted(options.forest.ntree, 'tree')}"
