"""A column's candidate cuts in a node. They divide the node's rows into bins."""

from __future__ import annotations

import numpy as np

from refine_py.core.learners.forest.compiler import (
    Pointer,
    count_bits,
    lowest_bit,
    starting_at,
    step,
)
from refine_py.core.learners.forest.memory import ROWS_AHEAD, Problem, Workspace
from refine_py.core.learners.forest.streams import take_distinct
from refine_py.core.learners.forest.vectors import (
    COUNT_LANES,
    load,
    store,
    take_marks,
    where_above,
    zero_counts,
)

# Up to here, visiting a column's empty bins costs less than finding out which are empty.
FEW_LEVELS = 16
# Up to here, comparing all pairs costs less than a bit set, and one word holds the places.
FEW_ROWS = 64
# Up to here, comparing each row with each cut costs less than a table of all the places.
FEW_CUTS = 32
# Up to this many levels, and so many more for each row, marking costs less than placing each row.
MARKED_LEVELS, MARKED_PER_ROW = 128, 8


@step
def count_below(
    values: Pointer, count: int, bounds: Pointer, bound_count: int, out: Pointer
) -> None:
    """For each value, the number of bounds below it. This fills `out` to a whole vector."""
    zero = zero_counts(values)
    for start in range(0, count, COUNT_LANES):
        block, below = load(values, start, zero), zero
        for number in range(bound_count):
            below = below + where_above(block, bounds[number], 1, 0)
        store(out, start, below)


@step
def list_by_marking(work: Workspace, levels: int, rank_at: Pointer) -> int:
    """List the ranks that are marked, and count them."""
    distinct = 0
    for first in range(0, levels, 64):
        marked = take_marks(work.marks, first)
        while marked:
            rank_at[distinct] = first + lowest_bit(marked)
            marked, distinct = marked & (marked - 1), distinct + 1
    return distinct


@step
def place_few_rows(ranks: Pointer, count: int, places: Pointer, rank_at: Pointer) -> int:
    """Find each rank's place among the distinct ones, and return how many those are."""
    count_below(ranks, count, ranks, count, places)
    present = 0
    for entry in range(count):
        present |= 1 << places[entry]
        rank_at[places[entry]] = ranks[entry]
    distinct = count_bits(present)
    # Ties leave gaps, which this closes.
    for entry in range(count if distinct < count else 0):
        place = places[entry] = count_bits(present & ((1 << places[entry]) - 1))
        rank_at[place] = ranks[entry]
    return distinct


@step
def place_many_rows(
    work: Workspace, levels: int, count: int, places: Pointer, rank_at: Pointer
) -> int:
    """The same by a bit set, whose summary keeps the nodes of a big cohort cheap."""
    ranks, words = work.node_ranks, (levels + 63) >> 6
    for entry in range(count):
        rank = np.int64(ranks[entry])
        work.words[rank >> 6] |= 1 << (rank & 63)
    # A small node marks its rows' words, and a large one simply marks them all.
    for entry in range(min(count, words)):
        word = np.int64(ranks[entry] >> 6) if count < words else entry
        work.summary[word >> 6] |= 1 << (word & 63)
    distinct = words_used = 0
    for block in range((words + 63) >> 6):
        in_use = work.summary[block]
        work.summary[block] = 0
        while in_use:
            word = block * 64 + lowest_bit(in_use)
            in_use &= in_use - 1
            work.touched[words_used] = word
            words_used += 1
            work.places_before[word] = distinct
            distinct += count_bits(work.words[word])
    for entry in range(count):
        rank = np.int64(ranks[entry])
        below = work.words[rank >> 6] & ((1 << (rank & 63)) - 1)
        place = places[entry] = work.places_before[rank >> 6] + count_bits(below)
        rank_at[place] = rank
    for used in range(words_used):
        work.words[work.touched[used]] = 0
    return distinct


@step
def bin_by_comparing(
    work: Workspace, cut_count: int, count: int, bin_of_row: Pointer, rank_at: Pointer
) -> None:
    # The cuts follow the rows, so that their own bins put them in order.
    cuts = starting_at(work.node_ranks, count)
    for turn in range(cut_count):
        cuts[turn] = rank_at[work.cuts[turn]]
    count_below(work.node_ranks, count + cut_count, cuts, cut_count, bin_of_row)
    for turn in range(cut_count):
        rank_at[bin_of_row[count + turn]] = cuts[turn]


@step
def bin_by_table(
    work: Workspace, cut_count: int, distinct: int, count: int, places: Pointer, rank_at: Pointer
) -> None:
    bin_of_place = work.node_ranks
    for place in range(distinct):
        bin_of_place[place] = 0
    for turn in range(cut_count):
        bin_of_place[work.cuts[turn]] = 1
    bins = 0
    for place in range(distinct):
        is_cut = bin_of_place[place]
        bin_of_place[place], rank_at[bins] = bins, rank_at[place]
        bins += is_cut
    for entry in range(count):
        places[entry] = bin_of_place[places[entry]]


@step
def bin_rows(
    problem: Problem, work: Workspace, column: int, member: int, rows: Pointer, count: int
) -> int:
    """Set a member's `bin_of_row` and `rank_at`. Return the number of bins: under 2 if constant.

    A column of few values keeps its empty bins. That it is constant shows when it is scored.
    """
    ranks = starting_at(problem.ranks, column * problem.rows)
    levels = problem.level_start[column + 1] - problem.level_start[column]
    bin_of_row = starting_at(work.bin_of_row, member * problem.entries)
    rank_at = starting_at(work.rank_at, member * problem.entries)
    if levels <= min(problem.most_undrawn + 1, FEW_LEVELS):
        small_ranks = starting_at(problem.small_ranks, column * problem.rows)
        # Whole blocks spare the processor from guessing where each short list ends.
        for start in range(0, count, ROWS_AHEAD):
            for entry in range(ROWS_AHEAD):
                bin_of_row[start + entry] = small_ranks[rows[start + entry]]
        for rank in range(FEW_LEVELS):
            rank_at[rank] = rank
        return levels if count > 1 else 1

    if levels <= MARKED_LEVELS + MARKED_PER_ROW * count and problem.nsplit <= FEW_CUTS:
        for entry in range(count):
            rank = work.node_ranks[entry] = ranks[rows[entry]]
            work.marks[rank] = -1
        distinct = list_by_marking(work, levels, rank_at)
        if distinct - 1 <= problem.most_undrawn:
            count_below(work.node_ranks, count, rank_at, distinct - 1, bin_of_row)
    else:
        for entry in range(count):
            work.node_ranks[entry] = ranks[rows[entry]]
        if count <= FEW_ROWS:
            distinct = place_few_rows(work.node_ranks, count, bin_of_row, rank_at)
        else:
            distinct = place_many_rows(work, levels, count, bin_of_row, rank_at)
    if distinct - 1 <= problem.most_undrawn:
        return distinct
    take_distinct(work.splitting, distinct - 1, problem.nsplit, work, work.cuts)
    if problem.nsplit <= FEW_CUTS:
        bin_by_comparing(work, problem.nsplit, count, bin_of_row, rank_at)
    else:
        bin_by_table(work, problem.nsplit, distinct, count, bin_of_row, rank_at)
    return problem.nsplit + 1
