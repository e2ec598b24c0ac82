"""Sending many rows through small trees at once, as masks with one bit for each row.

A tree's leaves are numbered from the left, and `from_leaf[k]` marks the rows whose leaf is k or
later. A split that covers the leaves from `start` up to `end`, and whose right side begins at
`middle`, gives `from_leaf[middle] = from_leaf[end] | (from_leaf[start] & above)`. No row takes a
branch. The sums have the same bits as those of `walking`.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from refine_py.core.learners.forest.compiler import (
    Pointer,
    bare,
    either,
    kernel,
    prefetch,
    starting_at,
    step,
)
from refine_py.core.learners.forest.packing import COLUMN, CUT, LINK, NODE_SIZE, Packed, starts
from refine_py.core.learners.forest.vectors import (
    BIT_LANES,
    CACHE_LINE,
    WORDS,
    aligned_zeros,
    lanes_of,
    load,
    no_rows,
    over_stripes,
    store,
    where_above,
    with_next_bit,
    zero_numbers,
)
from refine_py.core.learners.forest.walking import Rows, rank_of

BLOCK = 64 * WORDS
# A rank has a high and a low digit, so that a column of many values needs few masks.
LOW_BITS = 6
LOW = (1 << LOW_BITS) - 1
# The trees whose means are added in one pass over the sums.
TOGETHER = 4
# How many members ahead a leaf's targets are fetched.
AHEAD = 16
START, MIDDLE, END, HIGH_MASK, LOW_MASK = range(5)
SPLIT_SIZE = 5


class Masks(NamedTuple):
    """Scratch memory. A place is one of the trees that go together."""

    above: Any  # blocks x masks: for each column, by high digit and then by low digit
    high_start: Any  # by column: where its masks start
    low_start: Any
    from_leaf: Any
    bits: Any  # for each bit of a leaf's number, the rows in which it is set
    leaf_of_row: Any  # places x BLOCK
    splits: Any  # places x leaves x SPLIT_SIZE
    means: Any  # places x leaves x width; the last leaf is all zeros
    leaf_counts: Any  # by place
    split_nodes: Any
    ends: Any  # by leaf: the end of the latest node that starts there
    weights: Any  # by leaf
    drawn_by: Any  # subjects x places: the last tree to draw each
    leaves: int
    block_size: int


@step
def mark_rows(trees: Packed, rows: Rows, masks: Masks) -> None:
    """The rows whose high digit is at least each number, and those whose low digit is over it."""
    for first in range(0, rows.size, BLOCK):
        above = starting_at(masks.above, first // BLOCK * masks.block_size)
        for column in range(rows.columns):
            high, low = masks.high_start[column], masks.low_start[column]
            for row in range(min(BLOCK, rows.size - first)):
                rank = rank_of(trees, column, rows.features[column * rows.size + first + row])
                word, bit = row >> 6, 1 << (row & 63)
                above[high + (rank >> LOW_BITS) * WORDS + word] |= bit
                above[low + ((rank & LOW) - 1) * WORDS + word] |= bit
            # A low digit of 0 is over no number, and was marked in a spare mask.
            for word in range(low - 2 * WORDS - 1, high - 1, -1):
                above[word] |= above[word + WORDS]
            for word in range(masks.high_start[column + 1] - WORDS - 1, low - 1, -1):
                above[word] |= above[word + WORDS]
            for word in range(low - WORDS, low):
                above[word] = 0


@step
def list_splits(trees: Packed, tree: int, masks: Masks, place: int) -> int:
    """Return the number of leaves."""
    nodes = starting_at(trees.nodes, trees.node_start[tree] * NODE_SIZE)
    count, found = trees.node_start[tree + 1] - trees.node_start[tree], 0
    for node in range(count):
        masks.split_nodes[found] = node
        found += nodes[node * NODE_SIZE + CUT] >= 0
    masks.ends[0], first = found + 1, place * masks.leaves
    for number in range(found):
        node = masks.split_nodes[number]
        fields, start = starting_at(nodes, node * NODE_SIZE), node - number
        column, cut, end = fields[COLUMN], fields[CUT], masks.ends[start]
        middle = start + ((fields[LINK] - node) >> 1)
        masks.ends[middle], masks.ends[start] = end, middle
        split = starting_at(masks.splits, (number * TOGETHER + place) * SPLIT_SIZE)
        split[START], split[END] = (first + start) * WORDS, (first + end) * WORDS
        split[MIDDLE] = (first + middle) * WORDS
        split[HIGH_MASK] = masks.high_start[column] + (cut >> LOW_BITS) * WORDS
        split[LOW_MASK] = masks.low_start[column] + (cut & LOW) * WORDS
    store(masks.from_leaf, (first + found + 1) * WORDS, no_rows())
    return found + 1


@over_stripes
@step
def average_leaves(arguments: tuple[Any, ...], lane: int, zero: Any) -> float:
    """Each member stores its leaf's sums so far, so that the end of a leaf takes no branch."""
    trees, tree, weights, means = arguments
    sums, weight, leaf = zero, np.int64(0), np.int64(0)
    stop = trees.member_start[tree + 1]
    for member in range(trees.member_start[tree], stop):
        ahead = trees.member_rows[min(member + AHEAD, stop - 1)] * trees.width + lane
        for line in range(0, lanes_of(zero), CACHE_LINE):
            prefetch(trees.targets, ahead + line)
        draws = np.int64(trees.member_draws[member])
        values = load(trees.targets, trees.member_rows[member] * trees.width + lane, zero)
        sums, weight = sums + values * float(abs(draws)), weight + abs(draws)
        store(means, leaf * trees.width + lane, sums)
        weights[leaf] = weight
        sums, weight = where_above(zero + float(draws), 0, sums, 0), weight * (draws > 0)
        leaf += draws < 0
    for done in range(leaf):
        place = done * trees.width + lane
        store(means, place, load(means, place, zero) * (1.0 / weights[done]))
    return 0.0


@step
def mask_leaves(masks: Masks, above: Pointer, most_splits: int) -> None:
    """The trees take turns, so that a split seldom waits for its parent."""
    none, from_leaf = no_rows(), masks.from_leaf
    for number in range(most_splits):
        for place in range(TOGETHER):
            if number + 1 < masks.leaf_counts[place]:
                split = starting_at(masks.splits, (number * TOGETHER + place) * SPLIT_SIZE)
                high, low = starting_at(above, split[HIGH_MASK]), split[LOW_MASK]
                right = load(high, WORDS, none) | (load(high, 0, none) & load(above, low, none))
                right = right & load(from_leaf, split[START], none)
                store(from_leaf, split[MIDDLE], right | load(from_leaf, split[END], none))


@step
def number_leaves(masks: Masks, from_leaf: Pointer, leaves: int, out: Pointer) -> None:
    none = no_rows()
    # Bit b of a leaf's number changes at each multiple of 2^b.
    bits, changed = 0, none
    while 1 << bits < leaves:
        bits += 1
    for place in range(bits):
        leaf = distance = WORDS << (bits - 1 - place)
        while leaf < leaves * WORDS:
            changed, leaf = changed ^ load(from_leaf, leaf, none), leaf + 2 * distance
        store(masks.bits, place * WORDS, changed)
    for part in range(BLOCK // BIT_LANES):
        numbers = zero_numbers()
        for place in range(bits):
            numbers = with_next_bit(numbers, starting_at(masks.bits, place * WORDS), part)
        store(out, part * BIT_LANES, numbers)


@over_stripes
@step
def add_leaves(arguments: tuple[Any, ...], lane: int, zero: Any) -> float:
    masks, width, count, sums = arguments
    for row in range(count):
        total = load(sums, row * width + lane, zero)
        for place in range(TOGETHER):
            leaf = place * masks.leaves + masks.leaf_of_row[place * BLOCK + row]
            total = total + load(masks.means, leaf * width + lane, zero)
        store(sums, row * width + lane, total)
    return 0.0


@step
def add_trees(
    trees: Packed, first: int, count: int, rows: Rows, masks: Masks, sums: Pointer
) -> None:
    most = 0
    for place in range(TOGETHER):
        masks.leaf_counts[place] = 0
    for place in range(count):
        tree, own = first + place, place * masks.leaves
        masks.leaf_counts[place] = list_splits(trees, tree, masks, place)
        most = max(most, masks.leaf_counts[place])
        means = starting_at(masks.means, own * trees.width)
        average_leaves(trees.width, (trees, tree, masks.weights, means))
        if rows.out_of_bag:
            for member in range(trees.member_start[tree], trees.member_start[tree + 1]):
                subject = rows.training_subject[trees.member_rows[member]]
                masks.drawn_by[subject * TOGETHER + place] = tree
    for row in range(count * BLOCK, TOGETHER * BLOCK):
        masks.leaf_of_row[row] = masks.leaves - 1
    for start in range(0, rows.size, BLOCK):
        above = starting_at(masks.above, start // BLOCK * masks.block_size)
        size = min(BLOCK, rows.size - start)
        mask_leaves(masks, above, most - 1)
        for place in range(count):
            found = starting_at(masks.leaf_of_row, place * BLOCK)
            from_leaf = starting_at(masks.from_leaf, place * masks.leaves * WORDS)
            number_leaves(masks, from_leaf, masks.leaf_counts[place], found)
            for row in range(size if rows.out_of_bag else 0):
                drawn = (
                    masks.drawn_by[rows.subject[start + row] * TOGETHER + place] == first + place
                )
                found[row] = either(drawn, masks.leaves - 1, np.int64(found[row]))
                rows.skipped[start + row] += drawn
        add_leaves(trees.width, (masks, trees.width, size, starting_at(sums, start * trees.width)))


@kernel
def _sum_trees(forest: Packed, group_start: Any, given: Rows, scratch: Masks) -> None:
    trees, rows, masks = bare(forest), bare(given), bare(scratch)
    mark_rows(trees, rows, masks)
    for group in range(len(group_start) - 1):
        sums, stop = (
            starting_at(rows.sums, group * rows.size * trees.width),
            group_start[group + 1],
        )
        for tree in range(group_start[group], stop, TOGETHER):
            add_trees(trees, tree, min(TOGETHER, stop - tree), rows, masks, sums)


def sum_by_masks(trees: Packed, group_start: Any, rows: Rows, most_leaves: int) -> None:
    levels, leaves = np.diff(trees.level_start), most_leaves + 1
    high, low = (levels >> LOW_BITS) + 2, np.minimum(levels, LOW) + 1
    high_start = WORDS * starts(high + low)

    def words(count: int) -> Any:
        return aligned_zeros(count, WORDS).view(np.int64)

    masks = Masks(
        above=words(-(-rows.size // BLOCK) * high_start[-1] // WORDS),
        high_start=high_start,
        low_start=high_start[:-1] + WORDS * high,
        from_leaf=words(TOGETHER * leaves),
        bits=words(16),
        leaf_of_row=np.empty(TOGETHER * BLOCK, dtype=np.uint16),
        splits=np.empty(TOGETHER * leaves * SPLIT_SIZE, dtype=np.int32),
        means=aligned_zeros(TOGETHER * leaves, trees.width),
        leaf_counts=np.empty(TOGETHER, dtype=np.int64),
        split_nodes=np.empty(leaves, dtype=np.int64),
        ends=np.empty(leaves, dtype=np.int64),
        weights=np.empty(leaves, dtype=np.int64),
        drawn_by=np.full(len(rows.training_subject) * TOGETHER, -1, dtype=np.int32),
        leaves=leaves,
        block_size=int(high_start[-1]),
    )
    masks.from_leaf.reshape(TOGETHER, leaves, WORDS)[:, 0] = -1
    _sum_trees(trees, group_start, rows, masks)
