"""What the growing kernel reads, scribbles on and writes, laid out for it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from refine_py.base.arrays import Floats, Integers
from refine_py.core.learners.forest.packing import (
    MOST_DRAWS,
    NODE_SIZE,
    index_type,
    padded_targets,
    starts,
)
from refine_py.core.learners.forest.vectors import (
    COUNT_LANES,
    LANES,
    WIDEST_STRIPE,
    aligned_zeros,
    padded,
)
from refine_py.core.options import ForestOptions

MISSING = -1
LIVE = 2**31 - 1  # in `dead_below`: no node above found the column constant
WHOLE, WITH_REPLACEMENT, WITHOUT_REPLACEMENT, GIVEN = 0, 1, 2, 3
STREAM_SLOTS = 32
FRAME_SIZE = 7
# The columns that are scored in one pass over a node's rows. Their bins alternate, in slots.
GROUP = 4
# A bin holds a stripe of its rows' sums, and then their weight.
BIN_SIZE, WEIGHT = WIDEST_STRIPE + LANES, WIDEST_STRIPE
# With more, the tables that pairs of columns share would not stay in the fastest cache.
MOST_CELLS = 128
# How far past a row, and so past the end of a list, the kernel may read.
ROWS_AHEAD = 8


class Problem(NamedTuple):
    """One forest's training data and options. Shared by all threads."""

    ranks: Any  # columns x rows: each value's place among its column's distinct values
    small_ranks: Any  # the same in a byte each, which is right for a column of few values
    level_start: Any  # where each column's distinct values start in `levels`
    levels: Any
    incomplete: Any  # for each column, whether any rank is MISSING
    targets: Any  # rows x width, padded with zeros
    rows: int
    columns: int
    target_count: int
    width: int
    any_missing: bool
    sampling: int
    bag_size: int
    nodesize: int
    nodedepth: int
    mtry: int
    nsplit: int
    most_undrawn: int  # more candidates than this, and `nsplit` of them are drawn
    at_random: bool  # the one cut that is drawn is taken, whatever its score
    weighted: bool
    column_weight: Any
    ytry: int
    most_bins: int
    entries: int  # room for a node's rows, its cuts, and a vector that runs past them


class Workspace(NamedTuple):
    """One thread's scratch memory, so that growing a tree allocates nothing."""

    sampling: Any
    splitting: Any
    stack: Any
    bag: Any  # a node's rows are a slice of this
    passengers: Any  # and, where values are missing, of this: all the rows that reach it
    weight: Any  # by row: how often an entry of `bag` counts
    routing: Any  # `ranks` with stand-ins for missing values
    spare: Any
    identity: Any  # 0, 1, 2, ...: a pool that is restored after each use
    touched: Any
    pool: Any
    dead_below: Any  # by column: the depth of the node in which it was found constant
    counted: Any  # by target: 1 if it counts in this node
    mean: Any  # by target: the node's mean, less its first row
    node_ranks: Any  # one column's, for the node's rows
    cuts: Any
    group: Any  # by member of the group: its column
    bin_counts: Any  # by member
    bin_of_row: Any  # members x entries
    rank_at: Any  # members x entries: the largest rank in each bin
    bin_sums: Any  # by slot; zero between uses
    pair_sums: Any  # the same, for the cells of pairs of columns
    spread: Any  # by slot: the scaled squares of the sums left of the cut; zero between uses
    left_weight: Any  # by slot; zero between uses
    best: Any  # by member: its best score, that cut's bin and left weight, and 0 if constant
    marks: Any  # a byte for each rank; zero between uses
    words: Any  # a bit for each rank
    summary: Any  # a bit for each word in use
    places_before: Any  # by word


class Grove(NamedTuple):
    """A batch of trees being grown. See `Packed` for the nodes and members."""

    sampling_seeds: Any
    splitting_seeds: Any
    node_counts: Any
    member_counts: Any
    nodes: Any
    member_rows: Any
    member_draws: Any
    draws: Any  # trees x rows: how often the row is in the bag
    leaf_of_row: Any  # the same shape, but filled only where values are missing


def make_problem(X: Floats, Y: Floats, options: ForestOptions, columns_offered: int) -> Problem:
    rows, columns = X.shape
    bag_size = options.bag_size(rows)
    # A tree has under twice as many nodes as rows, and no more members than draws.
    index = index_type(max(2 * rows, bag_size, columns))
    ranks: Integers = np.full((columns, rows), MISSING, dtype=index)
    levels = []
    for column, values in enumerate(X.T):
        known = ~np.isnan(values)
        distinct, ranks[column, known] = np.unique(values[known], return_inverse=True)
        levels.append(distinct)
    incomplete = (ranks == MISSING).any(axis=1)
    replace = WITH_REPLACEMENT if options.samptype == "swr" else WITHOUT_REPLACEMENT
    at_random = options.splitrule == "random"
    nsplit = 1 if at_random else options.nsplit or rows
    ytry, weights = options.targets_to_try(Y.shape[1]), np.array(options.column_weights(columns))
    most_bins = min(nsplit + 1, max(map(len, levels)))
    # With missing values, a row stands in the bag as often as it was drawn.
    longest_list = max(rows, bag_size) if incomplete.any() else rows
    return Problem(
        ranks=ranks,
        small_ranks=ranks.astype(np.uint8),
        level_start=starts(list(map(len, levels))),
        levels=np.concatenate(levels),
        incomplete=incomplete.astype(np.int64),
        targets=padded_targets(Y),
        rows=rows,
        columns=columns,
        target_count=Y.shape[1],
        width=padded(Y.shape[1]),
        any_missing=bool(incomplete.any()),
        sampling={"none": WHOLE, "by.user": GIVEN}.get(options.bootstrap, replace),
        bag_size=bag_size,
        nodesize=options.nodesize,
        nodedepth=bag_size if options.nodedepth is None else options.nodedepth,
        mtry=1 if at_random else options.columns_to_try(columns_offered, columns),
        nsplit=nsplit,
        most_undrawn=0 if at_random else nsplit,
        at_random=at_random,
        weighted=bool((weights != 1).any()),
        column_weight=weights,
        ytry=Y.shape[1] if at_random else ytry,
        most_bins=most_bins,
        entries=longest_list + most_bins + max(COUNT_LANES, ROWS_AHEAD),
    )


def make_workspace(problem: Problem) -> Workspace:
    def integers(size: int) -> Any:
        return np.zeros(size, dtype=np.int32)

    def like_ranks(size: int) -> Any:
        return np.zeros(size, dtype=problem.ranks.dtype)

    rows, width, entries = problem.rows, problem.width, problem.entries
    slots, words = GROUP * problem.most_bins, rows // 64 + 1
    return Workspace(
        sampling=np.zeros(STREAM_SLOTS + 3, dtype=np.int64),
        splitting=np.zeros(STREAM_SLOTS + 3, dtype=np.int64),
        stack=np.zeros(FRAME_SIZE * (rows + 2), dtype=np.int64),
        bag=integers(entries),
        passengers=integers(entries),
        weight=np.ones(rows),
        routing=problem.ranks.copy() if problem.any_missing else problem.ranks,
        spare=integers(entries),
        identity=np.arange(max(rows, width), dtype=np.int32),
        touched=integers(max(rows, width)),
        pool=integers(max(width, problem.columns + 1)),
        dead_below=integers(problem.columns),
        counted=np.ones(width),
        mean=aligned_zeros(1, width),
        node_ranks=like_ranks(entries),
        cuts=integers(problem.most_bins),
        group=np.zeros(GROUP, dtype=np.int64),
        bin_counts=np.zeros(GROUP, dtype=np.int64),
        bin_of_row=like_ranks(GROUP * entries),
        rank_at=like_ranks(GROUP * entries),
        bin_sums=aligned_zeros(slots, BIN_SIZE),
        pair_sums=aligned_zeros(GROUP * MOST_CELLS, BIN_SIZE),
        spread=np.zeros(slots),
        left_weight=np.zeros(slots),
        best=np.zeros(4 * GROUP),
        marks=aligned_zeros(words, 8).view(np.int8),
        words=np.zeros(words, dtype=np.int64),
        summary=np.zeros(words // 64 + 1, dtype=np.int64),
        places_before=integers(words),
    )


def make_grove(problem: Problem, sampling_seeds: Any, splitting_seeds: Any) -> Grove:
    trees, distinct = len(sampling_seeds), min(problem.rows, problem.bag_size)
    members = problem.bag_size if problem.any_missing else distinct + problem.bag_size // MOST_DRAWS
    return Grove(
        sampling_seeds=sampling_seeds,
        splitting_seeds=splitting_seeds,
        node_counts=np.zeros(trees, dtype=np.int64),
        member_counts=np.zeros(trees, dtype=np.int64),
        nodes=np.empty((trees * 2 * distinct, NODE_SIZE), dtype=problem.ranks.dtype),
        member_rows=np.empty(trees * members, dtype=problem.ranks.dtype),
        member_draws=np.empty(trees * members, dtype=np.int8),
        draws=np.zeros((trees, problem.rows), dtype=np.int32),
        leaf_of_row=np.empty((trees, problem.rows), dtype=np.int32),
    )


def stream_seeds(forest_seed: int, trees: int) -> tuple[Any, Any]:
    """Each tree's seeds for sampling rows and for splitting."""
    value = forest_seed % 714025
    seeds = []
    for _ in range(2 * trees):
        value = (1366 * value + 150889) % 714025
        while (value := (1366 * value + 150889) % 714025) == 0:
            pass
        seeds.append(value)
    return np.array(seeds[:trees], dtype=np.int64), np.array(seeds[trees:], dtype=np.int64)
