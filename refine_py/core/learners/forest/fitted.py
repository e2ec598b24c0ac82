"""A fitted forest, as users hold it."""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np

from refine_py.base.arrays import Floats, Integers, Ints, as_matrix
from refine_py.base.stored import Sizes, private
from refine_py.base.wording import counted
from refine_py.core.learners.forest.leaves import average_trees
from refine_py.core.learners.forest.out_of_bag import OutOfBag, Settled
from refine_py.core.learners.forest.packing import (
    LEAF,
    Packed,
    checked_trees,
    node_columns,
    stored_arrays,
    thresholds,
)
from refine_py.core.learners.interface import Learner, Share, check_columns
from refine_py.core.options import Options
from refine_py.errors import InputError

TREES_IN_A_SHARE = 50


@dataclass(eq=False)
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

    def __getstate__(self) -> dict[str, Any]:
        # The training baselines stay behind.
        stored = stored_arrays(self._packed, self.used_columns)
        settled = Settled(self.oob_prediction, self.held_out)
        return vars(self) | {"_packed": stored, "_out_of_bag": settled}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The kernels need their arrays aligned.
        vars(self).update(state, _packed=checked_trees(state["used_columns"], **state["_packed"]))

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

    @property
    def held_out(self) -> Floats | None:  # type: ignore[override]
        """The same as `oob_prediction`, by the trees that drew no row of that row's subject."""
        return self._out_of_bag.by_subject

    @property
    def split_thresholds(self) -> Floats:
        """Each split's threshold, for all trees in order."""
        return thresholds(self._packed, self._packed.nodes)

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
        shares = max(divisor for divisor in range(1, min(count, most) + 1) if count % divisor == 0)

        def of_trees(first: int, end: int, X: Floats, threads: int) -> Floats:
            some = packed._replace(
                node_start=packed.node_start[first : end + 1],
                member_start=packed.member_start[first : end + 1],
            )
            weight = shares * (end - first) / self.ntree
            return weight * average_trees(some, X[:, self.used_columns], threads)

        ends = (self.ntree * share // shares for share in range(shares + 1))
        return [functools.partial(of_trees, *span) for span in itertools.pairwise(ends)]

    def _stored(self) -> StoredForest:
        return StoredForest(self.used_columns, **stored_arrays(self._packed, self.used_columns))

    def _description(self, options: Options) -> str:
        return f"forest, {counted(options.forest.ntree, 'tree')}"


@dataclass(frozen=True)
class StoredForest:
    """All trees in preorder. `checked_trees` checks every index."""

    tag = Forest.tag
    used_columns: Annotated[Ints, private("used")]
    # -1 for a leaf.
    split_columns: Annotated[Integers, private("nodes")]
    # Each threshold's place among its column's levels, which are that column's distinct values.
    split_ranks: Annotated[Integers, private("splits")]
    level_counts: Annotated[Integers, private("used")]
    levels: Annotated[Floats, private("levels", finite=False)]
    # Each leaf's rows of `targets`, and how often each was drawn: negative for a leaf's last.
    leaf_rows: Annotated[Integers, private("members")]
    leaf_draws: Annotated[Integers, private("members")]
    targets: Annotated[Floats, private("rows", "targets")]

    def _restored(self, sizes: Sizes) -> Forest | StoredForest:
        check_columns(self.used_columns, sizes)
        if not sizes.get("with_trees", True):
            return self
        return Forest(checked_trees(**vars(self)), sizes["columns"], self.used_columns)
