"""Sending rows down grown trees, and adding up the leaves that they reach."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from refine_py.base.arrays import Floats, Ints
from refine_py.base.threads import in_pieces
from refine_py.core.learners.forest.compiler import Pointer, bare, either, kernel, starting_at, step
from refine_py.core.learners.forest.packing import COLUMN, CUT, LINK, NODE_SIZE, Packed
from refine_py.core.learners.forest.vectors import add_to, aligned_zeros, load, over_stripes, store

# More rows share the cost of averaging each leaf; fewer stay in the processor's cache.
BLOCK_ROWS = 4096
# Under this, a thread costs more to start than it saves.
LEAST_ROWS_FOR_THREADS = 64
# The steps that a row takes before it is asked whether it has arrived.
HOPS = 4
# With fewer members than this for each row, averaging every leaf once is the cheaper way.
MEMBERS_PER_ROW = 4


class Block(NamedTuple):
    """Rows on their way down the trees."""

    features: Any  # rows x columns
    ranks: Any
    sums: Any  # rows x width
    counts: Any  # by row: the trees in its sum
    # For out-of-bag sums: each row's subject, each training row's, and the last tree to draw each.
    subject: Any
    training_subject: Any
    drawn_by: Any
    chosen: Any  # the rows that go down this tree
    moving: Any
    node: Any  # by row
    means: Any  # by a leaf's first member
    rows: int
    columns: int
    out_of_bag: bool


@step
def rank_features(trees: Packed, block: Block) -> None:
    """Count the levels below each value, so that value <= level exactly where rank <= its rank."""
    for row in range(block.rows):
        for column in range(block.columns):
            value, first = block.features[row * block.columns + column], trees.level_start[column]
            low, span = first, trees.level_start[column + 1] - first
            while span:
                below = trees.levels[low + span // 2] < value
                low, span = either(below, low + span // 2 + 1, low), (span - below) // 2
            block.ranks[row * block.columns + column] = low - first


@step
def choose_rows(trees: Packed, tree: int, block: Block) -> int:
    if block.out_of_bag:
        for member in range(trees.member_start[tree], trees.member_start[tree + 1]):
            block.drawn_by[block.training_subject[trees.member_rows[member]]] = tree
    count = 0
    for row in range(block.rows):
        block.chosen[count] = block.moving[count] = row
        block.node[row] = 0
        count += not block.out_of_bag or block.drawn_by[block.subject[row]] != tree
    return count


@step
def descend(nodes: Pointer, block: Block, count: int) -> None:
    """No step is a branch, so the processor works on several rows at once."""
    while count:
        still_moving = 0
        for entry in range(count):
            row = block.moving[entry]
            ranks, node = starting_at(block.ranks, row * block.columns), np.int64(block.node[row])
            for _ in range(HOPS):
                fields = starting_at(nodes, node * NODE_SIZE)
                goes_left = ranks[fields[COLUMN]] <= fields[CUT]
                node = either(goes_left, node + 1, np.int64(fields[LINK]))
            block.node[row], block.moving[still_moving] = node, row
            still_moving += nodes[node * NODE_SIZE + CUT] >= 0
        count = still_moving


@step
def leaf_mean(trees: Packed, member: int, lane: int, zero: Any) -> tuple[Any, int]:
    """A stripe of the mean of the leaf that starts at `member`, and where the next leaf starts."""
    sums, weight, draws = zero, np.int64(0), np.int64(0)
    while draws >= 0:
        draws = np.int64(trees.member_draws[member])
        values = load(trees.targets, trees.member_rows[member] * trees.width + lane, zero)
        sums, weight, member = sums + values * float(abs(draws)), weight + abs(draws), member + 1
    return sums * (1.0 / weight), member


@over_stripes
@step
def add_leaves(arguments: tuple[Any, ...], lane: int, zero: Any) -> float:
    trees, tree, block, count = arguments
    nodes = starting_at(trees.nodes, trees.node_start[tree] * NODE_SIZE)
    first, members = (
        trees.member_start[tree],
        trees.member_start[tree + 1] - trees.member_start[tree],
    )
    tabulated = members <= MEMBERS_PER_ROW * count
    member = first
    while tabulated and member < first + members:
        place = (member - first) * trees.width + lane
        mean, member = leaf_mean(trees, member, lane, zero)
        store(block.means, place, mean)
    for entry in range(count):
        row = block.chosen[entry]
        leaf = -1 - nodes[block.node[row] * NODE_SIZE + CUT]
        if tabulated:
            mean = load(block.means, leaf * trees.width + lane, zero)
        else:
            mean = leaf_mean(trees, first + leaf, lane, zero)[0]
        add_to(block.sums, row * trees.width + lane, mean)
        block.counts[row] += lane == 0
    return 0.0


@kernel
def sum_trees(forest: Packed, rows: Block) -> None:
    """Each row adds its leaves in tree order, so the sums do not depend on how rows are shared."""
    trees, block = bare(forest), bare(rows)
    rank_features(trees, block)
    for tree in range(len(forest.node_start) - 1):
        count = choose_rows(trees, tree, block)
        descend(starting_at(trees.nodes, trees.node_start[tree] * NODE_SIZE), block, count)
        add_leaves(trees.width, (trees, tree, block, count))


def average_trees(trees: Packed, X: Floats, threads: int, subjects: Ints | None = None) -> Floats:
    """With `subjects`, X is the training rows, and each skips the trees that drew its subject."""
    result = np.empty((len(X), trees.target_count))
    subject = (
        np.zeros(0, np.int64) if subjects is None else np.unique(subjects, return_inverse=True)[1]
    )
    most_members = int(np.diff(trees.member_start).max())

    def average(start: int, stop: int) -> None:
        rows = stop - start
        tabulated = min(most_members, MEMBERS_PER_ROW * rows)
        counts, chosen, moving, node = np.zeros((4, rows), dtype=np.int32)
        block = Block(
            features=X[start:stop].flatten(),
            ranks=np.empty(rows * X.shape[1], dtype=np.int32),
            sums=aligned_zeros(rows, trees.width),
            counts=counts,
            subject=subject[start:stop],
            training_subject=subject,
            drawn_by=np.full(len(subject), -1, dtype=np.int32),
            chosen=chosen,
            moving=moving,
            node=node,
            means=aligned_zeros(tabulated, trees.width),
            rows=rows,
            columns=X.shape[1],
            out_of_bag=subjects is not None,
        )
        sum_trees(trees, block)
        sums = block.sums.reshape(rows, -1)[:, : trees.target_count]
        result[start:stop] = sums / np.where(counts, counts, np.nan)[:, None]

    list(in_pieces(average, len(X), BLOCK_ROWS, min(threads, len(X) // LEAST_ROWS_FOR_THREADS + 1)))
    return result


def leaf_means(trees: Packed, tree: int) -> Floats:
    """One tree's leaves in preorder."""
    members = slice(*trees.member_start[tree : tree + 2])
    draws = trees.member_draws[members]
    first, weights = np.flatnonzero(np.roll(draws, 1) < 0), np.abs(draws).astype(np.float64)
    values = trees.targets.reshape(-1, trees.width)[
        trees.member_rows[members], : trees.target_count
    ]
    sums = np.add.reduceat(values * weights[:, None], first)
    return sums * (1 / np.add.reduceat(weights, first))[:, None]
