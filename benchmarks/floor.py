"""A bare loop that only adds targets into bins and partitions rows, beside the whole kernel."""

from __future__ import annotations

import statistics
import time
from typing import Any

import numba

from benchmarks.markdown import print_table
from benchmarks.shapes import PAPER
from refine_py import refine_fit_h_rf
from refine_py.core.learners.forest.compiler import bare, starting_at
from refine_py.core.learners.forest.growing import partition
from refine_py.core.learners.forest.memory import make_problem, make_workspace
from refine_py.core.learners.forest.packing import COLUMN, CUT, NODE_SIZE
from refine_py.core.learners.forest.vectors import add_to, load, zeros
from refine_py.core.options import ForestOptions

ITEMS, TRIED, RATINGS = 16, 4, 4


@numba.njit
def replay(problem: Any, work: Any, forest: Any) -> None:
    """Go through grown trees again, binning by four items at each split. Nothing is scored."""
    data, scratch, trees = bare(problem), bare(work), bare(forest)
    for tree in range(len(forest.node_start) - 1):
        # In the order of the rows, as growth has them.
        work.passengers[:] = 0
        for member in range(trees.member_start[tree], trees.member_start[tree + 1]):
            scratch.passengers[trees.member_rows[member]] = 1
        size = 0
        for row in range(data.rows):
            scratch.bag[size] = row
            size += scratch.passengers[row]
        scratch.stack[0], scratch.stack[1], height = 0, size, 2
        for node in range(trees.node_start[tree], trees.node_start[tree + 1]):
            height -= 2
            start, size = scratch.stack[height], scratch.stack[height + 1]
            cut = trees.nodes[node * NODE_SIZE + CUT]
            if cut < 0:
                continue
            rows = starting_at(scratch.bag, start)
            for entry in range(size):
                values = load(data.targets, rows[entry] * ITEMS, zeros(16))
                for tried in range(TRIED):
                    rank = data.ranks[((node + tried) % ITEMS) * data.rows + rows[entry]]
                    add_to(scratch.bin_sums, (tried * RATINGS + rank) * ITEMS, values)
            ranks = starting_at(data.ranks, trees.nodes[node * NODE_SIZE + COLUMN] * data.rows)
            left = partition(rows, size, ranks, cut, scratch.spare)
            frames = starting_at(scratch.stack, height)
            frames[0], frames[1], frames[2], frames[3] = start + left, size - left, start, left
            height += 4


def floor(rounds: Any) -> None:
    cohort = PAPER["STAR*D"].study().cohort
    X, Y = cohort.features_at(cohort.visits[2]), cohort.visits[2].values
    problem = make_problem(X, Y, ForestOptions(), X.shape[1])
    times = []
    for _ in range(rounds.quick + 1):
        start = time.perf_counter()
        forest = refine_fit_h_rf(X, Y, seed=1, n_jobs=1)
        grown = time.perf_counter()
        replay(problem, make_workspace(problem), forest._packed)
        times.append((grown - start, time.perf_counter() - grown))
    # The first round compiles. With 1000 trees, seconds are milliseconds a tree.
    whole, least = map(statistics.median, zip(*times[1:], strict=True))
    row = {"Growing / bare loop": f"**{whole / least:.1f}** ({whole:.2f} / {least:.2f} ms)"}
    print_table("One STAR*D tree", [row])
