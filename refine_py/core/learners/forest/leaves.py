"""Kernels over grown trees: linking nodes, averaging leaves, and sending rows down to them."""

from __future__ import annotations

from typing import Any, NamedTuple

from refine_py.core.learners.forest.compiler import Pointer, bare, kernel, starting_at, step
from refine_py.core.learners.forest.memory import LEAF
from refine_py.core.learners.forest.vectors import LANES, add_to, load, zeros


class Trees(NamedTuple):
    """All trees' nodes in preorder, so a split's left child is the next node."""

    tree_start: Any
    column: Any
    threshold: Any
    link: Any  # within its tree: a split's right child, or a leaf's number
    # Leaves x targets, unpadded. A vector may run into the next leaf, or the LANES spare values
    # at the end; those lanes land in the sums' padding and are never read.
    leaf_values: Any
    target_count: int
    width: int


class Bags(NamedTuple):
    """Where each training row went in each tree."""

    draws: Any
    leaf_of_row: Any
    targets: Any
    rows: int


class Block(NamedTuple):
    """Rows on their way down the trees."""

    features: Any  # columns x rows
    sums: Any  # rows x width
    order: Any
    spare: Any
    stack: Any
    rows: int


@step
def first_leaf(trees: Trees, tree: int) -> int:
    # Every tree has one more leaf than splits.
    return (trees.tree_start[tree] + tree) >> 1


@step
def add_leaf(trees: Trees, leaf: int, sums: Pointer) -> None:
    values = starting_at(trees.leaf_values, leaf * trees.target_count)
    for lane in range(0, trees.width, LANES):
        add_to(sums, lane, load(values, lane, zeros(LANES)))


@kernel
def link_nodes(tree_start: Any, column: Any, link: Any) -> None:
    """Fill `link`. Until its right child comes, a split's link is the split that waits above it."""
    for tree in range(len(tree_start) - 1):
        root = tree_start[tree]
        waiting, leaves = -1, 0
        for node in range(tree_start[tree + 1] - root):
            if column[root + node] != LEAF:
                link[root + node], waiting = waiting, node
                continue
            link[root + node] = leaves
            leaves += 1
            if waiting >= 0:
                above = link[root + waiting]
                link[root + waiting], waiting = node + 1, above


@kernel
def average_leaves(forest: Trees, training: Bags, start: int, stop: int, scratch: Block) -> None:
    """Set the leaves of trees start..stop to the mean of their bag rows."""
    trees, bags, block = bare(forest), bare(training), bare(scratch)
    width, weights = trees.width, block.order
    for tree in range(start, stop):
        first = first_leaf(trees, tree)
        draws = starting_at(bags.draws, tree * bags.rows)
        leaf_of_row = starting_at(bags.leaf_of_row, tree * bags.rows)
        for row in range(bags.rows):
            weights[leaf_of_row[row]] += draws[row]
            sums = starting_at(block.sums, leaf_of_row[row] * width)
            for lane in range(0, width, LANES):
                values = load(bags.targets, row * width + lane, zeros(LANES))
                add_to(sums, lane, values * float(draws[row]))
        for leaf in range(first_leaf(trees, tree + 1) - first):
            sums = starting_at(block.sums, leaf * width)
            means = starting_at(trees.leaf_values, (first + leaf) * trees.target_count)
            share = 1.0 / weights[leaf]
            weights[leaf] = 0
            for target in range(trees.target_count):
                means[target] = sums[target] * share
                sums[target] = 0.0


@kernel
def sum_out_of_bag(forest: Trees, training: Bags, start: int, scratch: Block) -> None:
    """For the block's rows from `start`: sum the trees that lack the row, counted in `order`."""
    trees, bags, block = bare(forest), bare(training), bare(scratch)
    for tree in range(len(forest.tree_start) - 1):
        draws = starting_at(bags.draws, tree * bags.rows + start)
        leaf_of_row = starting_at(bags.leaf_of_row, tree * bags.rows + start)
        outside = 0
        for row in range(block.rows):
            block.spare[outside] = row
            outside += draws[row] == 0
        first = first_leaf(trees, tree)
        for entry in range(outside):
            row = block.spare[entry]
            block.order[row] += 1
            add_leaf(trees, first + leaf_of_row[row], starting_at(block.sums, row * trees.width))


@step
def descend(trees: Trees, tree: int, block: Block) -> None:
    """Add one tree's leaves to the sums, splitting the rows node by node as growth did."""
    root, first = trees.tree_start[tree], first_leaf(trees, tree)
    node, start, stop, height = root, 0, block.rows, 0
    while True:
        if trees.column[node] != LEAF:
            values = starting_at(block.features, trees.column[node] * block.rows)
            threshold, middle = trees.threshold[node], start
            for entry in range(start, stop):
                row = block.order[entry]
                block.order[entry] = block.order[middle]
                block.order[middle] = row
                middle += values[row] <= threshold
            if middle == start:
                node = root + trees.link[node]
                continue
            block.stack[height], block.stack[height + 1] = root + trees.link[node], stop
            height += 2 * (middle < stop)
            node, stop = node + 1, middle
            continue
        leaf = first + trees.link[node]
        for entry in range(start, stop):
            add_leaf(trees, leaf, starting_at(block.sums, block.order[entry] * trees.width))
        if not height:
            return
        height -= 2
        node, start, stop = block.stack[height], stop, block.stack[height + 1]


@kernel
def sum_trees(forest: Trees, rows: Block) -> None:
    """Each row adds its leaves in tree order, so the sums do not depend on how rows are shared."""
    trees, block = bare(forest), bare(rows)
    for tree in range(len(forest.tree_start) - 1):
        for row in range(block.rows):
            block.order[row] = row
        descend(trees, tree, block)
