"""Sending many rows through small trees at once, as masks with one bit for each row.

A tree's leaves are numbered from the left, and `from_leaf[k]` marks the rows whose leaf is k or
later. A split that covers the leaves from `start` up to `end`, and whose right side begins at
`middle`, gives `from_leaf[middle] = from_leaf[end] | (from_leaf[start] & above)`. No row takes a
branch. Bit b of a leaf's number changes at each multiple of 2^b, so it is the XOR of those leaves'
masks. The sums have the same bits as those of `walking`.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from refine_py.core.learners.forest.compiler import (
    Pointer,
    bare,
    either,
    kernel,
    lowest_bit,
    prefetch,
    starting_at,
    step,
)
from refine_py.core.learners.forest.packing import COLUMN, CUT, LINK, NODE_SIZE, Packed, starts
from refine_py.core.learners.forest.vectors import (
    CACHE_LINE,
    WORDS,
    aligned_zeros,
    lanes_of,
    load,
    no_rows,
    over_stripes,
    store,
    where_above,
)
from refine_py.core.learners.forest.walking import Rows, rank_of

BLOCK = 64 * WORDS
# A mask covers a batch of at most this many blocks, which share the cost of reading a split.
MOST_BLOCKS = 8
# The bits of a leaf's number. A block has a mask for each, which together become its rows' numbers.
BITS = 16
# A rank has a high and a low digit, so that a column of many values needs few masks.
LOW_BITS = 6
LOW = (1 << LOW_BITS) - 1
# The trees whose means are added in one pass over the sums.
TOGETHER = 4
# How many members ahead a leaf's targets are fetched.
AHEAD = 16
START, MIDDLE, END, HIGH_MASK, LOW_MASK, TWO_DIGITS, BIT = range(7)
SPLIT_SIZE = 7


class Masks(NamedTuple):
    """Scratch memory. A place is one of the trees that go together."""

    above: Any  # batches x masks: for each column, by high digit and then by low digit
    high_start: Any  # by column: where its masks start
    low_start: Any
    from_leaf: Any  # by depth, since a split needs only those of its ancestors
    bits: Any  # places x blocks x BITS x WORDS
    leaf_of_row: Any  # the same memory, as places x rows
    splits: Any  # places x leaves x SPLIT_SIZE
    means: Any  # places x leaves x width; the last leaf is all zeros
    leaf_counts: Any  # by place
    split_nodes: Any
    bounds: Any  # by leaf: the latest node that starts there has these two masks in `from_leaf`
    weights: Any  # by leaf
    drawn_by: Any  # subjects x places: the last tree to draw each
    leaves: int
    words: int  # in a mask


@step
def masks_of_batch(masks: Masks, rows: Rows, first: int) -> Pointer:
    return starting_at(masks.above, first // (64 * masks.words) * masks.high_start[rows.columns])


@step
def mark_rows(trees: Packed, rows: Rows, masks: Masks) -> None:
    """The rows whose high digit is at least each number, and those whose low digit is over it."""
    words = masks.words
    for first in range(0, rows.size, 64 * words):
        above = masks_of_batch(masks, rows, first)
        for column in range(rows.columns):
            high, low = masks.high_start[column], masks.low_start[column]
            for row in range(min(64 * words, rows.size - first)):
                rank = rank_of(trees, column, rows.features[column * rows.size + first + row])
                # Transposed, so that `number_leaves` puts a block's rows back in order.
                place = (row & -BLOCK) + (row & (BLOCK // BITS - 1)) * BITS
                place += (row & (BLOCK - 1)) // (BLOCK // BITS)
                word, bit = place >> 6, 1 << (place & 63)
                above[high + (rank >> LOW_BITS) * words + word] |= bit
                above[low + ((rank & LOW) - 1) * words + word] |= bit
            # A low digit of 0 is over no number, and was marked in a spare mask.
            for word in range(low - 2 * words - 1, high - 1, -1):
                above[word] |= above[word + words]
            for word in range(masks.high_start[column + 1] - words - 1, low - 1, -1):
                above[word] |= above[word + words]
            for word in range(low - words, low):
                above[word] = 0


@step
def list_splits(trees: Packed, tree: int, masks: Masks, place: int) -> int:
    """Return the number of leaves."""
    nodes = starting_at(trees.nodes, trees.node_start[tree] * NODE_SIZE)
    count, found = trees.node_start[tree + 1] - trees.node_start[tree], 0
    for node in range(count):
        masks.split_nodes[found] = node
        found += nodes[node * NODE_SIZE + CUT] >= 0
    words, bounds = masks.words, masks.bounds
    bounds[0], bounds[1] = 0, words
    for number in range(found):
        node = masks.split_nodes[number]
        fields, start = starting_at(nodes, node * NODE_SIZE), node - number
        column, cut, middle = fields[COLUMN], fields[CUT], start + ((fields[LINK] - node) >> 1)
        before, after = bounds[2 * start], bounds[2 * start + 1]
        own = max(before, after) + words
        bounds[2 * start + 1], bounds[2 * middle], bounds[2 * middle + 1] = own, own, after
        split = starting_at(masks.splits, (place * masks.leaves + number) * SPLIT_SIZE)
        split[START], split[MIDDLE], split[END] = before, own, after
        split[HIGH_MASK] = masks.high_start[column] + (cut >> LOW_BITS) * words
        split[LOW_MASK] = masks.low_start[column] + (cut & LOW) * words
        split[TWO_DIGITS] = trees.level_start[column + 1] - trees.level_start[column] > LOW
        split[BIT] = lowest_bit(middle) * WORDS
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
def mask_leaves(masks: Masks, above: Pointer, place: int, bits: Pointer) -> None:
    """XOR each leaf's mask into that of the lowest bit of its number."""
    none, words = no_rows(), masks.words
    for word in range(0, BITS * words, WORDS):
        store(bits, word, none)
    for number in range(masks.leaf_counts[place] - 1):
        split = starting_at(masks.splits, (place * masks.leaves + number) * SPLIT_SIZE)
        high, low = starting_at(above, split[HIGH_MASK]), starting_at(above, split[LOW_MASK])
        start = starting_at(masks.from_leaf, split[START])
        middle = starting_at(masks.from_leaf, split[MIDDLE])
        end, bit = starting_at(masks.from_leaf, split[END]), starting_at(bits, split[BIT])
        two_digits = split[TWO_DIGITS]
        for word in range(0, words, WORDS):
            right = load(low, word, none)
            if two_digits:
                right = right & load(high, word, none) | load(high, words + word, none)
            later = right & load(start, word, none) | load(end, word, none)
            store(middle, word, later)
            store(bit, BITS * word, load(bit, BITS * word, none) ^ later)


@step
def number_leaves(bits: Pointer) -> None:
    """Turn a block's mask for each bit into a number for each row, by transposing in place."""
    changed = none = no_rows()
    # A bit also changes wherever a higher one does.
    for bit in range(BITS - 1, -1, -1):
        changed = changed ^ load(bits, bit * WORDS, none)
        store(bits, bit * WORDS, changed)
    kept = 0x00FF00FF00FF00FF
    for stage in range(4):
        shift = BITS >> (stage + 1)
        for pair in range(BITS // 2):
            first = starting_at(bits, (pair + (pair & -shift)) * WORDS)
            low, high = load(first, 0, none), load(first, shift * WORDS, none)
            swapped = ((low >> shift) ^ high) & kept
            store(first, 0, low ^ (swapped << shift))
            store(first, shift * WORDS, high ^ swapped)
        kept ^= kept << (shift >> 1)


@over_stripes
@step
def add_leaves(arguments: tuple[Any, ...], lane: int, zero: Any) -> float:
    masks, width, count, sums = arguments
    for row in range(count):
        total = load(sums, row * width + lane, zero)
        for place in range(TOGETHER):
            leaf = place * masks.leaves + masks.leaf_of_row[place * 64 * masks.words + row]
            total = total + load(masks.means, leaf * width + lane, zero)
        store(sums, row * width + lane, total)
    return 0.0


@step
def add_trees(
    trees: Packed, first: int, count: int, rows: Rows, masks: Masks, sums: Pointer
) -> None:
    batch = 64 * masks.words
    for place in range(count):
        tree, own = first + place, place * masks.leaves
        masks.leaf_counts[place] = list_splits(trees, tree, masks, place)
        means = starting_at(masks.means, own * trees.width)
        average_leaves(trees.width, (trees, tree, masks.weights, means))
        if rows.out_of_bag:
            for member in range(trees.member_start[tree], trees.member_start[tree + 1]):
                subject = rows.training_subject[trees.member_rows[member]]
                masks.drawn_by[subject * TOGETHER + place] = tree
    for row in range(count * batch, TOGETHER * batch):
        masks.leaf_of_row[row] = masks.leaves - 1
    for start in range(0, rows.size, batch):
        above, size = masks_of_batch(masks, rows, start), min(batch, rows.size - start)
        for place in range(count):
            bits = starting_at(masks.bits, place * BITS * masks.words)
            mask_leaves(masks, above, place, bits)
            for word in range(0, masks.words, WORDS):
                number_leaves(starting_at(bits, BITS * word))
            found = starting_at(masks.leaf_of_row, place * batch)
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
    batches = -(-rows.size // (MOST_BLOCKS * BLOCK))
    words = WORDS * -(-rows.size // (batches * BLOCK))
    high_start = words * starts(high + low)

    def empty_masks(count: int) -> Any:
        return aligned_zeros(count, words).view(np.int64)

    masks = Masks(
        above=empty_masks(batches * high_start[-1] // words),
        high_start=high_start,
        low_start=high_start[:-1] + words * high,
        from_leaf=empty_masks(leaves),
        bits=(bits := empty_masks(TOGETHER * BITS)),
        leaf_of_row=bits.view(np.uint16),
        splits=np.empty(TOGETHER * leaves * SPLIT_SIZE, dtype=np.int32),
        means=aligned_zeros(TOGETHER * leaves, trees.width),
        leaf_counts=np.empty(TOGETHER, dtype=np.int64),
        split_nodes=np.empty(leaves, dtype=np.int64),
        bounds=np.empty(2 * leaves, dtype=np.int64),
        weights=np.empty(leaves, dtype=np.int64),
        drawn_by=np.full(len(rows.training_subject) * TOGETHER, -1, dtype=np.int32),
        leaves=leaves,
        words=words,
    )
    masks.from_leaf[:words] = -1
    _sum_trees(trees, group_start, rows, masks)
