"""How well the candidate cuts of a group of columns separate a node's targets."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from refine_py.core.learners.forest.compiler import Pointer, either, prefetch, starting_at, step
from refine_py.core.learners.forest.memory import (
    BIN_SIZE,
    GROUP,
    ROWS_AHEAD,
    WEIGHT,
    Problem,
    Workspace,
)
from refine_py.core.learners.forest.pairing import pair_up, unpair
from refine_py.core.learners.forest.streams import take_distinct
from refine_py.core.learners.forest.vectors import (
    CACHE_LINE,
    add_to,
    dot,
    lanes_of,
    load,
    multiply_add,
    over_stripes,
    store,
    where_above,
    zeros,
)

TIE_MARGIN = 1e-9
LEAST_VARIANCE = 1e-9
NO_SCORE = -math.inf
# The parts of `best`.
SCORE, BIN, LEFT, VARIES = range(0, 4 * GROUP, GROUP)

# Its score, column and rank, and the weight that it sends left.
Split = tuple[float, Any, Any, float]


@step
def choose_targets(problem: Problem, work: Workspace) -> None:
    take_distinct(work.splitting, problem.target_count, problem.ytry, work, work.pool)
    for target in range(problem.target_count):
        work.counted[target] = 0.0
    for turn in range(problem.ytry):
        work.counted[work.pool[turn]] = 1.0


@step
def any_target_varies(
    problem: Problem, work: Workspace, rows: Pointer, count: int, total: float
) -> bool:
    for target in range(problem.target_count):
        values = starting_at(problem.targets, target)
        origin, sums, squares = values[rows[0] * problem.width], 0.0, 0.0
        for entry in range(1, count if work.counted[target] else 0):
            deviation = values[rows[entry] * problem.width] - origin
            # Two rows this far apart settle it, whatever the others hold.
            if deviation * deviation > 4 * LEAST_VARIANCE * total:
                return True
            weighted = deviation * work.weight[rows[entry]]
            sums, squares = sums + weighted, squares + weighted * deviation
        mean = sums / total
        if squares / total - mean * mean > LEAST_VARIANCE:
            return True
    return False


@over_stripes
@step
def measure_spread(arguments: tuple[Any, ...], lane: int, zero: Any) -> float:
    """Add a stripe of targets to each cut's `spread`, and return how many of them are active.

    One pass over the rows serves all the group's columns, whose sums do not wait on each other.
    Deviations are from the first row, which gives an accurate variance in a single pass.
    """
    problem, work, members, paired, rows, count, total = arguments
    tables = either(paired, members // 2, members)
    cells = either(paired, work.pair_sums, work.bin_sums)
    targets, width = starting_at(problem.targets, lane), problem.width
    origin = load(targets, rows[0] * width, zero)
    squares = zero
    for entry in range(count):
        for line in range(0, lanes_of(zero), CACHE_LINE):
            prefetch(targets, rows[entry + ROWS_AHEAD] * width + line)
        weight = work.weight[rows[entry]]
        deviation = load(targets, rows[entry] * width, zero) - origin
        weighted = deviation * weight
        squares = multiply_add(weighted, deviation, squares)
        # With a constant bound, LLVM writes this loop out.
        for member in range(GROUP):
            if member == tables:
                break
            slot = work.bin_of_row[member * problem.entries + entry] * GROUP + member
            add_to(cells, slot * BIN_SIZE, weighted)
            cells[slot * BIN_SIZE + WEIGHT] += weight
    for pair in range(tables if paired else 0):
        unpair(work, pair, zero)

    sums = zero
    for slot in range(0, work.bin_counts[0] * GROUP, GROUP):
        sums = sums + load(work.bin_sums, slot * BIN_SIZE, zero)
    mean = sums * (1.0 / total)
    variance = squares * (1.0 / total) - mean * mean
    active = where_above(variance, LEAST_VARIANCE, load(work.counted, lane, zero), 0)
    scale = where_above(variance, LEAST_VARIANCE, active / variance, 0)
    if problem.target_count == 1:
        scale = zero + 1.0
    store(work.mean, lane, mean)

    for member in range(members):
        running, weight = zero, 0.0
        # No cut lies beyond the last bin.
        last = (work.bin_counts[member] - 1) * GROUP + member
        store(work.bin_sums, last * BIN_SIZE, zero)
        work.bin_sums[last * BIN_SIZE + WEIGHT] = 0.0
        for slot in range(member, last, GROUP):
            held = starting_at(work.bin_sums, slot * BIN_SIZE)
            running, weight = running + load(held, 0, zero), weight + held[WEIGHT]
            store(held, 0, zero)
            held[WEIGHT] = 0.0
            left = multiply_add(mean, -weight, running)
            work.spread[slot] += dot(left * scale, left)
            work.left_weight[slot] = weight
    return dot(active, active)


@step
def best_cuts(work: Workspace, members: int, total: float, active: float) -> None:
    """Fill `best` for the members side by side, and leave `spread` and `left_weight` at zero.

    Deviations from the mean sum to zero, so L^2/n_left + R^2/n_right = L^2 n / (n_left n_right).
    """
    zero, most_bins = zeros(GROUP), 0
    for member in range(members):
        most_bins = max(most_bins, work.bin_counts[member])
    factor, best, best_bin, best_left = zero + total / max(active, 1.0), zero + NO_SCORE, zero, zero
    varies = zero
    for number in range(most_bins - 1):
        left = load(work.left_weight, number * GROUP, zero)
        pairs = left * (zero + total - left)
        varies = varies + pairs
        score = load(work.spread, number * GROUP, zero) * (factor / pairs)
        store(work.spread, number * GROUP, zero)
        store(work.left_weight, number * GROUP, zero)
        # An empty bin repeats the score before it, or leaves a side empty: it never wins.
        score, to_beat = where_above(pairs, 0, score, NO_SCORE), best + TIE_MARGIN
        best_bin = where_above(score, to_beat, number, best_bin)
        best_left = where_above(score, to_beat, left, best_left)
        best = where_above(score, to_beat, score, best)
    store(work.best, SCORE, best)
    store(work.best, BIN, best_bin)
    store(work.best, LEFT, best_left)
    store(work.best, VARIES, varies)


@step
def score_group(
    problem: Problem,
    work: Workspace,
    members: int,
    rows: Pointer,
    count: int,
    total: float,
    best: Split,
) -> Split:
    """The best split so far, after the group's columns have had their turns."""
    single = problem.target_count == 1
    paired = pair_up(problem, work, members, count)
    active = measure_spread(problem.width, (problem, work, members, paired, rows, count, total))
    best_cuts(work, members, total, active)
    for member in range(members):
        score, cut = work.best[SCORE + member], int(work.best[BIN + member])
        if single and (problem.any_missing or problem.weighted):
            # R scores plain sums. The extra term cancels only for equal rows and weights.
            level = problem.targets[rows[0] * problem.width] + work.mean[0]
            score += level * level * total
        if problem.weighted:
            score *= problem.column_weight[work.group[member]]
        if (active or single or problem.at_random) and score - best[0] > TIE_MARGIN:
            rank = work.rank_at[member * problem.entries + cut]
            best = score, work.group[member], np.int64(rank), work.best[LEFT + member]
    return best
