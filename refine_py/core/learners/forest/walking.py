"""Sending rows down grown trees node by node, which suits few rows or large trees."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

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
from refine_py.core.learners.forest.vectors import add_to, load, over_stripes

# The trees that a lone row goes down at once.
ABREAST = 16


class Rows(NamedTuple):
    """What is forecast, and the sums of the leaves that it reaches."""

    features: Any  # columns x rows
    sums: Any  # groups x rows x width
    # For out-of-bag sums: each row's subject, each training row's, and the trees that drew each.
    subject: Any
    training_subject: Any
    skipped: Any
    size: int
    columns: int
    out_of_bag: bool


class Walk(NamedTuple):
    """Scratch memory."""

    ranks: Any
    drawn_by: Any  # by subject: the last tree to draw them
    order: Any  # two lists of rows: a split deals a node's rows from one into the other
    stack: Any
    roots: Any  # by tree: the node to start from
    other_list: int  # the bit that tells the two lists' places apart
    rows: int


@step
def rank_of(trees: Packed, column: int, value: float) -> int:
    """Count the levels below a value, so that value <= level exactly where rank <= its rank."""
    low = first = trees.level_start[column]
    span = trees.level_start[column + 1] - first
    while span:
        below = trees.levels[low + span // 2] < value
        low, span = either(below, low + span // 2 + 1, low), (span - below) // 2
    return int(low - first)


@step
def choose_rows(trees: Packed, tree: int, rows: Rows, walk: Walk) -> int:
    """List the rows that go down this tree, and count them."""
    if not rows.out_of_bag:
        for row in range(rows.size):
            walk.order[row] = row
        return rows.size
    for member in range(trees.member_start[tree], trees.member_start[tree + 1]):
        walk.drawn_by[rows.training_subject[trees.member_rows[member]]] = tree
    count = 0
    for row in range(rows.size):
        drawn = walk.drawn_by[rows.subject[row]] == tree
        walk.order[count] = row
        rows.skipped[row] += drawn
        count += not drawn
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
def descend(trees: Packed, tree: int, walk: Walk, count: int, sums: Pointer) -> None:
    """Add one tree's leaves to the sums, splitting the rows node by node as growth did."""
    nodes = starting_at(trees.nodes, trees.node_start[tree] * NODE_SIZE)
    node, start, height = walk.roots[tree], np.int64(0), 0
    while count:
        fields = starting_at(nodes, node * NODE_SIZE)
        if fields[CUT] < 0:
            member = trees.member_start[tree] - 1 - fields[CUT]
            add_leaf(trees.width, (trees, member, starting_at(walk.order, start), count, sums))
            if not height:
                return
            height -= 3
            node, start, count = (
                walk.stack[height],
                walk.stack[height + 1],
                walk.stack[height + 2],
            )
            continue
        rows, start = starting_at(walk.order, start), start ^ walk.other_list
        ranks = starting_at(walk.ranks, fields[COLUMN] * walk.rows)
        left = deal(rows, count, ranks, fields[CUT], starting_at(walk.order, start))
        if not left:
            node = fields[LINK]
            continue
        frame = starting_at(walk.stack, height)
        frame[0], frame[1], frame[2] = fields[LINK], start + left, count - left
        node, count, height = node + 1, left, height + 3 * (left < count)


@step
def walk_together(trees: Packed, first: int, stop: int, walk: Walk) -> None:
    """Take a lone row to its leaf in several trees, a step at a time, so that the waits overlap."""
    moved = True
    while moved:
        moved = False
        for tree in range(first, stop):
            node = walk.roots[tree]
            fields = starting_at(trees.nodes, (trees.node_start[tree] + node) * NODE_SIZE)
            child = either(
                walk.ranks[fields[COLUMN]] <= fields[CUT], node + 1, np.int64(fields[LINK])
            )
            walk.roots[tree] = either(fields[CUT] < 0, node, child)
            moved |= fields[CUT] >= 0


@kernel
def _sum_trees(forest: Packed, group_start: Any, given: Rows, scratch: Walk) -> None:
    trees, rows, walk = bare(forest), bare(given), bare(scratch)
    for column in range(rows.columns):
        for cell in range(column * rows.size, (column + 1) * rows.size):
            walk.ranks[cell] = rank_of(trees, column, rows.features[cell])
    for group in range(len(group_start) - 1):
        sums = starting_at(rows.sums, group * rows.size * trees.width)
        for tree in range(group_start[group], group_start[group + 1]):
            if rows.size == 1 and tree % ABREAST == 0:
                walk_together(trees, tree, min(tree + ABREAST, group_start[-1]), walk)
            descend(trees, tree, walk, choose_rows(trees, tree, rows, walk), sums)


def sum_by_walking(trees: Packed, group_start: Any, rows: Rows) -> None:
    other_list = 1 << rows.size.bit_length()
    # Ranks stay nearer the processor in 16 bits. Lists of rows are slower so, on AMD's at least.
    narrow = np.diff(trees.level_start).max(initial=0) < 1 << 16
    walk = Walk(
        ranks=np.empty(len(rows.features), dtype=np.uint16 if narrow else np.int32),
        drawn_by=np.full(len(rows.training_subject), -1, dtype=np.int32),
        order=np.empty(2 * other_list, dtype=np.uint32),
        stack=np.empty(3 * rows.size + 3, dtype=np.int64),
        roots=np.zeros(len(trees.node_start), dtype=np.int64),
        other_list=other_list,
        rows=rows.size,
    )
    _sum_trees(trees, group_start, rows, walk)
