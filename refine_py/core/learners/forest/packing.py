"""Trees packed small: a leaf lists its rows of one table of targets, and a threshold is a rank.

The kernels trust these indices, so whatever comes from outside passes through `checked_trees`.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from refine_py.base.arrays import Bools, Floats, Integers, Ints
from refine_py.base.stored import require
from refine_py.core.learners.forest.compiler import kernel
from refine_py.core.learners.forest.vectors import aligned_zeros, padded

LEAF = -1
# A split sends a row to the next node if its rank in COLUMN is at most CUT, and else to LINK.
# A leaf's CUT is -1 less the place of its first member.
COLUMN, CUT, LINK = range(3)
NODE_SIZE = 3
# A row that was drawn more often stands in its leaf several times.
MOST_DRAWS = 127


class Packed(NamedTuple):
    """All trees in turn. Links and members' places count from the start of their own tree."""

    node_start: Integers
    member_start: Integers
    nodes: Integers  # in preorder
    member_rows: Integers
    member_draws: Integers  # negative for a leaf's last member
    targets: Floats  # rows x width, padded with zeros
    level_start: Integers
    levels: Floats  # each column's distinct values, ascending
    target_count: int
    width: int


def index_type(largest: int) -> type:
    """Most studies need only 16 bits, which halves a forest and the lists that it is grown from."""
    return np.int16 if largest < 2**15 else np.int32


def padded_targets(values: Floats) -> Floats:
    rows, width = len(values), padded(values.shape[1])
    targets = aligned_zeros(rows, width)
    targets.reshape(rows, width)[:, : values.shape[1]] = values
    return targets


def starts(counts: ArrayLike) -> Ints:
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)


@kernel
def link_nodes(node_start: Integers, nodes: Integers) -> None:
    """Until its right child comes, a split's link is the split that waits above it."""
    for tree in range(len(node_start) - 1):
        root, waiting = node_start[tree], -1
        for node in range(node_start[tree + 1] - root):
            if nodes[root + node, CUT] >= 0:
                nodes[root + node, LINK], waiting = waiting, node
            elif waiting >= 0:
                above = nodes[root + waiting, LINK]
                nodes[root + waiting, LINK], waiting = node + 1, above


def node_columns(nodes: Integers, used_columns: Ints) -> Integers:
    """Each node's column among all that the forest takes, or LEAF."""
    narrow = np.min_scalar_type(-1 - used_columns.max())
    columns = nodes[:, COLUMN]
    if not np.array_equal(used_columns, np.arange(len(used_columns))):
        columns = used_columns[columns]
    # LEAF has all its bits set.
    return columns.astype(narrow) | -(nodes[:, CUT] < 0).view(np.int8)


def thresholds(trees: Packed, nodes: Integers) -> Floats:
    splits = nodes[nodes[:, CUT] >= 0]
    return trees.levels[trees.level_start[splits[:, COLUMN]] + splits[:, CUT]]


def _narrowest(values: Integers) -> Integers:
    return values.astype(np.min_scalar_type(values.max(initial=0)))


def stored_arrays(trees: Packed, used_columns: Ints) -> dict[str, Any]:
    """What a file keeps, under the names of `checked_trees`' arguments."""
    cuts = trees.nodes[:, CUT].copy()
    return {
        "split_columns": node_columns(trees.nodes, used_columns),
        "split_ranks": _narrowest(cuts.compress(cuts >= 0)),
        "level_counts": np.diff(trees.level_start),
        "levels": trees.levels,
        "leaf_rows": _narrowest(trees.member_rows),
        "leaf_draws": trees.member_draws,
        "targets": trees.targets.reshape(-1, trees.width)[:, : trees.target_count],
    }


def _within(values: Integers, least: int, most: int | Integers) -> bool:
    return bool(((values >= least) & (values <= most)).all())


def _places(column: Integers, used_columns: Ints) -> Integers:
    """For each split, its column's place among the used ones."""
    require(column.ndim == 1 and column.size and used_columns.size, "a forest has no trees")
    named, place_of = column.compress(column != LEAF), np.full(used_columns.max() + 1, -1, np.int32)
    place_of[used_columns] = np.arange(len(used_columns))
    places = place_of.take(named.astype(np.intp), mode="clip")
    known = _within(named, 0, len(place_of) - 1) and (places >= 0).all()
    require(known, "a tree splits on a column that its forest does not have")
    return places


def _tree_ends(is_leaf: Bools) -> Ints:
    """A tree ends where leaves first outnumber splits by one more than ever before."""
    surplus = (2 * is_leaf.view(np.int8) - 1).astype(np.min_scalar_type(-2 * len(is_leaf)))
    np.cumsum(surplus, dtype=surplus.dtype, out=surplus)
    np.maximum.accumulate(surplus, out=surplus)
    ends = np.searchsorted(surplus, np.arange(surplus[-1], dtype=surplus.dtype) + 1) + 1
    require(ends.size and ends[-1] == len(is_leaf), "a tree is incomplete")
    return ends


def checked_trees(
    used_columns: Ints,
    split_columns: Integers,
    split_ranks: Integers,
    level_counts: Integers,
    levels: Floats,
    leaf_rows: Integers,
    leaf_draws: Integers,
    targets: Floats,
) -> Packed:
    """Preorder alone fixes the trees' shapes."""
    places, is_leaf = _places(split_columns, used_columns), split_columns == LEAF
    node_start = np.concatenate([[0], _tree_ends(is_leaf)])
    counted = len(level_counts) == len(used_columns) and _within(level_counts, 0, len(levels))
    require(counted and level_counts.sum() == len(levels), "a forest's levels are miscounted")
    level_start = starts(level_counts)
    rising = all((values[1:] > values[:-1]).all() for values in np.split(levels, level_start[1:-1]))
    require(rising and not np.isnan(levels).any(), "a forest's levels are out of order")
    highest = np.diff(level_start)[places] - 1
    ranked = len(split_ranks) == len(places) and _within(split_ranks, 0, highest)
    require(ranked, "a forest's thresholds do not match its splits")
    require(np.isfinite(targets).all(), "a forest's leaf values are not all finite")
    require(_within(leaf_rows, 0, len(targets) - 1), "a leaf lists a row that its forest lacks")
    drawn = leaf_draws.all() and _within(leaf_draws, -MOST_DRAWS, MOST_DRAWS)
    leaf_start = np.concatenate([[0], np.flatnonzero(leaf_draws < 0) + 1])
    whole = len(leaf_start) - 1 == is_leaf.sum() and leaf_start[-1] == len(leaf_draws)
    paired = len(leaf_rows) == len(leaf_draws) and targets.size
    require(drawn and whole and paired, "a forest's leaf values do not match its leaves")

    # Every tree has one more leaf than splits.
    first_leaf = (node_start + np.arange(len(node_start))) // 2
    member_start = leaf_start[first_leaf]
    sizes = (
        np.diff(node_start),
        np.diff(member_start),
        level_counts,
        [len(targets), len(level_counts)],
    )
    index = index_type(max(map(np.max, sizes)))
    nodes: Integers = np.zeros((len(is_leaf), NODE_SIZE), dtype=index)
    splits, leaves = np.flatnonzero(~is_leaf), np.flatnonzero(is_leaf)
    nodes[splits, COLUMN], nodes[splits, CUT] = places, split_ranks
    nodes[leaves, CUT] = np.repeat(member_start[:-1], np.diff(first_leaf)) - leaf_start[:-1] - 1
    link_nodes(node_start, nodes)
    return Packed(
        node_start, member_start, nodes, leaf_rows.astype(index), leaf_draws.astype(np.int8),
        padded_targets(targets), level_start, np.array(levels, dtype=np.float64),
        targets.shape[1], padded(targets.shape[1]),
    )  # fmt: skip


def from_leaf_values(
    used_columns: Ints, column: Integers, split_at: Floats, values: Floats
) -> Packed:
    """Trees whose leaves are known by their means alone, as in R: each leaf is one row."""
    places = _places(column, used_columns)
    _tree_ends(column == LEAF)
    fitting = split_at.shape == places.shape and not np.isnan(split_at).any()
    require(fitting, "a forest's thresholds do not match its splits")
    distinct, ranks = np.unique(split_at, return_inverse=True)
    pairs, ranks = np.unique(places.astype(np.int64) * len(distinct) + ranks, return_inverse=True)
    owner, level = np.divmod(pairs, max(len(distinct), 1))
    counts = np.bincount(owner, minlength=len(used_columns))
    rows, draws = np.arange(len(values)), np.full(len(values), -1, dtype=np.int8)
    ranks -= starts(counts)[places]
    return checked_trees(used_columns, column, ranks, counts, distinct[level], rows, draws, values)
