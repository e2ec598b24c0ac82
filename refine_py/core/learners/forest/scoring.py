"""How well the candidate cuts of a group of columns separate a node's targets."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from refine_py.core.learners.forest.compiler import Pointer, either, prefetch, starting_at, step
from refine_py.core.learners.forest.memory import BIN_SIZE, GROUP, ROWS_AHEAD, Problem, Workspace
from refine_py.core.learners.forest.streams import take_distinct
from refine_py.core.learners.forest.vectors import (
    CACHE_LINE,
    WIDEST_STRIPE,
    add_to,
    dot,
    lanes_of,
    load,
    multiply_add,
    over_stripes,
    store,
    where_above,
)

TIE_MARGIN = 1e-9
LEAST_VARIANCE = 1e-9
NO_SCORE = -math.inf
# A bin holds a stripe of its rows' sums, and then their weight.
WEIGHT = WIDEST_STRIPE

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
    problem, work, members, rows, count, total = arguments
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
            if member == members:
                break
            slot = work.bin_of_row[member * problem.entries + entry] * GROUP + member
            add_to(work.bin_sums, slot * BIN_SIZE, weighted)
            work.bin_sums[slot * BIN_SIZE + WEIGHT] += weight

    sums = zero
    for slot in range(0, work.bin_counts[0] * GROUP, GROUP):
        sums = sums + load(work.bin_sums, slot * BIN_SIZE, zero)
    mean = sums * (1.0 / total)
    variance = squares * (1.0 / total) - mean * mean
    active = where_above(variance, LEAST_VARIANCE, load(work.counted, lane, zero))
    scale = where_above(variance, LEAST_VARIANCE, active / variance)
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
def best_cut(work: Workspace, member: int, total: float, active: float) -> tuple[float, int]:
    """One column's best score, and its slot. This leaves `spread` at zero.

    Deviations from the mean sum to zero, so L^2/n_left + R^2/n_right = L^2 n / (n_left n_right).
    """
    # No score is negative, so their bits are in order too, and integers are chosen faster.
    best_slot, best_bits, to_beat = member, np.float64(NO_SCORE).view(np.int64), -1
    factor = total / max(active, 1.0)
    for slot in range(member, (work.bin_counts[member] - 1) * GROUP, GROUP):
        pairs = work.left_weight[slot] * (total - work.left_weight[slot])
        score = np.float64(work.spread[slot] * (factor / pairs))
        work.spread[slot] = 0.0
        # An empty bin repeats the score before it, or leaves a side empty: it never wins.
        wins = (pairs > 0) & (score.view(np.int64) > to_beat)
        best_slot = either(wins, slot, best_slot)
        best_bits = either(wins, score.view(np.int64), best_bits)
        to_beat = either(wins, np.float64(score + TIE_MARGIN).view(np.int64), to_beat)
    return np.int64(best_bits).view(np.float64), best_slot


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
    active = measure_spread(problem.width, (problem, work, members, rows, count, total))
    for member in range(members):
        score, slot = best_cut(work, member, total, active)
        if single and (problem.any_missing or problem.weighted):
            # R scores plain sums. The extra term cancels only for equal rows and weights.
            level = problem.targets[rows[0] * problem.width] + work.mean[0]
            score += level * level * total
        if problem.weighted:
            score *= problem.column_weight[work.group[member]]
        if (active or single or problem.at_random) and score - best[0] > TIE_MARGIN:
            rank = work.rank_at[member * problem.entries + slot // GROUP]
            best = score, work.group[member], np.int64(rank), work.left_weight[slot]
    return best
