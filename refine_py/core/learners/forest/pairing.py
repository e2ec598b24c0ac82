"""In a large node, two columns share a table of cells, so that each row is added half as often."""

from __future__ import annotations

from typing import Any

from refine_py.core.learners.forest.compiler import starting_at, step
from refine_py.core.learners.forest.memory import (
    BIN_SIZE,
    GROUP,
    MOST_CELLS,
    WEIGHT,
    Problem,
    Workspace,
)
from refine_py.core.learners.forest.vectors import COUNT_LANES, add_to, load, store, zero_counts

# Emptying a cell costs as much as adding this many rows.
ROWS_PER_CELL = 3


@step
def pair_up(problem: Problem, work: Workspace, members: int, count: int) -> bool:
    """If it pays, put each pair's cells in the place of a member's `bin_of_row`."""
    cells, pairs = 0, members // 2
    for pair in range(pairs):
        cells += work.bin_counts[2 * pair] * work.bin_counts[2 * pair + 1]
    if members % 2 or cells > MOST_CELLS or cells * ROWS_PER_CELL > count * pairs:
        return False
    zero = zero_counts(work.bin_of_row)
    for pair in range(pairs):
        out = starting_at(work.bin_of_row, pair * problem.entries)
        first = starting_at(work.bin_of_row, 2 * pair * problem.entries)
        second = starting_at(first, problem.entries)
        across = work.bin_counts[2 * pair + 1]
        for start in range(0, count, COUNT_LANES):
            store(out, start, load(first, start, zero) * across + load(second, start, zero))
    return True


@step
def unpair(work: Workspace, pair: int, zero: Any) -> None:
    """Empty a pair's cells into its two columns' bins."""
    cell, first, second = starting_at(work.pair_sums, pair * BIN_SIZE), 2 * pair, 2 * pair + 1
    for first_slot in range(first, work.bin_counts[first] * GROUP, GROUP):
        sums, weight = zero, 0.0
        for second_slot in range(second, work.bin_counts[second] * GROUP, GROUP):
            held = load(cell, 0, zero)
            add_to(work.bin_sums, second_slot * BIN_SIZE, held)
            work.bin_sums[second_slot * BIN_SIZE + WEIGHT] += cell[WEIGHT]
            sums, weight = sums + held, weight + cell[WEIGHT]
            store(cell, 0, zero)
            cell[WEIGHT], cell = 0.0, starting_at(cell, GROUP * BIN_SIZE)
        store(work.bin_sums, first_slot * BIN_SIZE, sums)
        work.bin_sums[first_slot * BIN_SIZE + WEIGHT] = weight
