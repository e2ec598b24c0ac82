"""Sending rows down grown trees, and adding up the leaves that they reach."""

from __future__ import annotations

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from refine_py.base.arrays import Floats, Ints
from refine_py.base.threads import in_pieces
from refine_py.core.learners.forest.compiler import (
    Pointer,
    at_most,
    bare,
    either,
    kernel,
    starting_at,
    step,
)
from refine_py.core.learners.forest.packing import COLUMN, CUT, LINK, NODE_SIZE, Packed
from refine_py.core.learners.forest.vectors import add_to, aligned_zeros, load, over_stripes

# More rows share the cost of visiting each node; fewer stay in the processor's cache. So a
# block has up to twice the rows that the trees were grown on, within these bounds.
LEAST_BLOCK_ROWS, MOST_BLOCK_SUMS = 4096, 1 << 20
# Ranks stay nearer the processor in 16 bits. Lists of rows are slower so, on AMD's at least.
MOST_IN_16_BITS = (1 << 16) - 1
# Under this, a thread costs more to start than it saves.
LEAST_ROWS_FOR_THREADS = 64
# The trees are summed in this many groups, whatever the number of threads. A thread that takes
# whole groups averages only their leaves.
GROUPS = 4
# The trees that a lone row goes down at once.
ABREAST = 16


class Block(NamedTuple):
    """Rows on their way down the trees."""

    features: Any  # columns x rows
    ranks: Any
    sums: Any  # groups x rows x width
    counts: Any  # by row: the trees in its sum
    # For out-of-bag sums: each row's subject, each training row's, and the last tree to draw each.
    subject: Any
    training_subject: Any
    drawn_by: Any
    order: Any  # two lists of rows: a split deals a node's rows from one into the other
    stack: Any
    roots: Any  # by tree: the node to start from
    other_list: int  # the bit that tells the two lists' places apart
    rows: int
    columns: int
    out_of_bag: bool


@step
def rank_features(trees: Packed, block: Block) -> None:
    """Count the levels below each value, so that value <= level exactly where rank <= its rank."""
    for column in range(block.columns):
        first = trees.level_start[column]
        for cell in range(column * block.rows, (column + 1) * block.rows):
            low, span = first, trees.level_start[column + 1] - first
            while span:
                below = trees.levels[low + span // 2] < block.features[cell]
                low, span = either(below, low + span // 2 + 1, low), (span - below) // 2
            block.ranks[cell] = low - first


@step
def choose_rows(trees: Packed, tree: int, block: Block) -> int:
    """List the rows that go down this tree, and count them."""
    if not block.out_of_bag:
        for row in range(block.rows):
            block.order[row] = row
            block.counts[row] += 1
        return block.rows
    for member in range(trees.member_start[tree], trees.member_start[tree + 1]):
        block.drawn_by[block.training_subject[trees.member_rows[member]]] = tree
    count = 0
    for row in range(block.rows):
        outside = block.drawn_by[block.subject[row]] != tree
        block.order[count] = row
        block.counts[row] += outside
        count += outside
    return count


@over_stripes
@step
def add_leaf(arguments: tuple[Any, ...], lane: int, zero: Any) -> float:
    """Add a stripe of the mean of the leaf that starts at `member` to some rows' sums."""
    trees, member, rows, count, totals = arguments
    sums, weight, draws = zero, np.int64(0), np.int64(0)
    while draws >= 0:
        draws = np.int64(trees.member_draws[member])
        values = load(trees.targets, trees.member_rows[member] * trees.width + lane, zero)
        sums, weight, member = sums + values * float(abs(draws)), weight + abs(draws), member + 1
    mean = sums * (1.0 / weight)
    for entry in range(count):
        add_to(totals, rows[entry] * trees.width + lane, mean)
    return 0.0


@step
def deal(rows: Pointer, count: int, ranks: Pointer, cut: int, out: Pointer) -> int:
    """Put the rows at or below the cut at the front of `out` and the rest at its back."""
    left, back = 0, starting_at(out, count - 1)
    for entry in range(count):
        row = rows[entry]
        out[left] = back[left] = row
        left, back = left + at_most(ranks[row], cut), starting_at(back, -1)
    return left


@step
def descend(trees: Packed, tree: int, block: Block, count: int, sums: Pointer) -> None:
    """Add one tree's leaves to the sums, splitting the rows node by node as growth did."""
    nodes = starting_at(trees.nodes, trees.node_start[tree] * NODE_SIZE)
    node, start, height = block.roots[tree], np.int64(0), 0
    while count:
        fields = starting_at(nodes, node * NODE_SIZE)
        if fields[CUT] < 0:
            member = trees.member_start[tree] - 1 - fields[CUT]
            add_leaf(trees.width, (trees, member, starting_at(block.order, start), count, sums))
            if not height:
                return
            height -= 3
            node, start, count = (
                block.stack[height],
                block.stack[height + 1],
                block.stack[height + 2],
            )
            continue
        rows, start = starting_at(block.order, start), start ^ block.other_list
        ranks = starting_at(block.ranks, fields[COLUMN] * block.rows)
        left = deal(rows, count, ranks, fields[CUT], starting_at(block.order, start))
        if not left:
            node = fields[LINK]
            continue
        frame = starting_at(block.stack, height)
        frame[0], frame[1], frame[2] = fields[LINK], start + left, count - left
        node, count, height = node + 1, left, height + 3 * (left < count)


@step
def walk_together(trees: Packed, first: int, stop: int, block: Block) -> None:
    """Take a lone row to its leaf in several trees, a step at a time, so that the waits overlap."""
    moved = True
    while moved:
        moved = False
        for tree in range(first, stop):
            node = block.roots[tree]
            fields = starting_at(trees.nodes, (trees.node_start[tree] + node) * NODE_SIZE)
            child = either(
                block.ranks[fields[COLUMN]] <= fields[CUT], node + 1, np.int64(fields[LINK])
            )
            block.roots[tree] = either(fields[CUT] < 0, node, child)
            moved |= fields[CUT] >= 0


@kernel
def sum_trees(forest: Packed, group_start: Any, rows: Block) -> None:
    """Each row adds its leaves in tree order, so the sums do not depend on how rows are shared."""
    trees, block = bare(forest), bare(rows)
    rank_features(trees, block)
    for group in range(len(group_start) - 1):
        sums = starting_at(block.sums, group * block.rows * trees.width)
        for tree in range(group_start[group], group_start[group + 1]):
            if block.rows == 1 and tree % ABREAST == 0:
                walk_together(trees, tree, min(tree + ABREAST, group_start[-1]), block)
            descend(trees, tree, block, choose_rows(trees, tree, block), sums)


def _sum_groups(
    trees: Packed, group_start: Ints, X: Floats, subject: Ints, training_subject: Ints
) -> tuple[Floats, Any]:
    """Each group's sums, and how many trees each row has in them all."""
    rows, groups, other_list = len(X), len(group_start) - 1, 1 << len(X).bit_length()
    narrow = np.diff(trees.level_start).max(initial=0) <= MOST_IN_16_BITS
    block = Block(
        features=X.flatten("F"),
        ranks=np.empty(X.size, dtype=np.uint16 if narrow else np.int32),
        sums=aligned_zeros(groups * rows, trees.width),
        counts=np.zeros(rows, dtype=np.int32),
        subject=subject,
        training_subject=training_subject,
        drawn_by=np.full(len(training_subject), -1, dtype=np.int32),
        order=np.empty(2 * other_list, dtype=np.uint32),
        stack=np.empty(3 * rows + 3, dtype=np.int64),
        roots=np.zeros(len(trees.node_start), dtype=np.int64),
        other_list=other_list,
        rows=rows,
        columns=X.shape[1],
        out_of_bag=len(subject) > 0,
    )
    sum_trees(trees, group_start, block)
    return block.sums.reshape(groups, rows, -1)[:, :, : trees.target_count], block.counts


def average_trees(trees: Packed, X: Floats, threads: int, subjects: Ints | None = None) -> Floats:
    """With `subjects`, X is the training rows, and each skips the trees that drew its subject."""
    result, count = np.empty((len(X), trees.target_count)), len(trees.node_start) - 1
    subject = (
        np.zeros(0, np.int64) if subjects is None else np.unique(subjects, return_inverse=True)[1]
    )
    # Leaves of one row need no averaging, and one group keeps a converted forest's last digits.
    groups = 1 if 2 * len(trees.member_rows) == len(trees.nodes) + count else GROUPS
    group_start = count * np.arange(groups + 1) // groups
    threads = min(threads, len(X) // LEAST_ROWS_FOR_THREADS + 1)
    sharing_trees = math.gcd(threads, groups)

    def average(start: int, stop: int) -> None:
        def some(first: int, end: int) -> tuple[Floats, Any]:
            own = group_start[first : end + 1]
            return _sum_groups(trees, own, X[start:stop], subject[start:stop], subject)

        sums, counts = zip(*in_pieces(some, groups, groups, sharing_trees), strict=True)
        (total, *others), drawn = itertools.chain(*sums), sum(counts)
        for other in others:
            total += other
        np.divide(total, np.where(drawn, drawn, np.nan)[:, None], out=result[start:stop])

    rows = min(min(2 * len(trees.targets), MOST_BLOCK_SUMS) // trees.width, MOST_IN_16_BITS)
    list(in_pieces(average, len(X), max(rows, LEAST_BLOCK_ROWS), threads // sharing_trees))
    return result


@np.errstate(over="ignore", invalid="ignore")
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
