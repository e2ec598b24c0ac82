"""The kernel that grows trees. docs/method.md gives the rules; every draw here follows R's order.

The steps share one file because Numba's cache only notices edits in the file of the entry point.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from refine_py.forest.compiler import (
    LANES,
    Pointer,
    add_to,
    bare,
    count_bits,
    kernel,
    lane_sum,
    load,
    lowest_bit,
    over_stripes,
    starting_at,
    step,
    store,
    where_above,
    zeros,
)
from refine_py.forest.records import (
    FRAME_SIZE,
    LEAF,
    MISSING,
    STREAM_SLOTS,
    WHOLE,
    WITH_REPLACEMENT,
    Grove,
    Problem,
    Workspace,
)

TIE_MARGIN = 1e-9
LEAST_VARIANCE = 1e-9
NO_SCORE = -math.inf
LIVE = 2**31 - 1
# Up to here, visiting a column's empty bins costs less than finding out which are empty.
FEW_LEVELS = 16

MODULUS = 2**31 - 1
LARGEST_UNIFORM = np.float32(1 - 1.2e-7)
STATE, LAST = STREAM_SLOTS, STREAM_SLOTS + 1


# Streams: Park-Miller behind a Bays-Durham shuffle.


@step
def next_state(state: int) -> int:
    product = 16807 * state
    folded = (product & MODULUS) + (product >> 31)
    return folded - MODULUS if folded >= MODULUS else folded


@step
def start_stream(stream: Pointer, seed: int) -> None:
    state = seed
    for slot in range(STREAM_SLOTS + 7, -1, -1):
        state = next_state(state)
        if slot < STREAM_SLOTS:
            stream[slot] = state
    stream[STATE] = state
    stream[LAST] = stream[1]


@step
def pick(stream: Pointer, among: int) -> int:
    state = next_state(stream[STATE])
    slot = stream[LAST] >> 26
    value = stream[slot]
    stream[slot] = stream[STATE] = state
    stream[LAST] = value
    uniform = min(np.float32(value * (1.0 / MODULUS)), LARGEST_UNIFORM)
    return math.ceil(np.float64(uniform) * among) - 1


@step
def take_distinct(stream: Pointer, among: int, count: int, work: Workspace, out: Pointer) -> None:
    """`count` takes from 0..among-1, in time that does not grow with `among`."""
    for turn in range(count):
        position = pick(stream, among - turn)
        work.touched[turn] = position
        out[turn] = work.identity[position]
        work.identity[position] = work.identity[among - turn - 1]
    for turn in range(count):
        work.identity[work.touched[turn]] = work.touched[turn]


# The bag.


@step
def draw_bag(problem: Problem, work: Workspace, draws: Pointer) -> tuple[int, int]:
    """Count each row's draws, fill the root's two row lists, and return their lengths."""
    if problem.sampling == WITH_REPLACEMENT:
        for turn in range(problem.bag_size):
            row = pick(work.sampling, problem.rows)
            draws[row] += 1
            if problem.any_missing:
                work.bag[turn] = row
    else:
        if problem.sampling == WHOLE:
            for row in range(problem.rows):
                work.bag[row] = row
        else:
            take_distinct(work.sampling, problem.rows, problem.bag_size, work, work.bag)
        for turn in range(problem.bag_size):
            draws[work.bag[turn]] = 1

    if problem.any_missing:
        # Donors are picked from the draws in order, and every row may need a stand-in.
        for row in range(problem.rows):
            work.passengers[row] = row
        return problem.bag_size, problem.rows
    inside = 0
    for row in range(problem.rows):
        work.weight[row] = draws[row]
        work.bag[inside] = work.passengers[row - inside] = row
        inside += draws[row] > 0
    return inside, problem.rows - inside


# Missing covariates.


@step
def rows_that_have(ranks: Pointer, rows: Pointer, count: int, out: Pointer) -> int:
    found = 0
    for entry in range(count):
        out[found] = rows[entry]
        found += ranks[rows[entry]] != MISSING
    return found


@step
def retire_empty_columns(problem: Problem, work: Workspace, size: int) -> bool:
    """Retire each column of which the bag has no value. False if every incomplete one goes."""
    any_donor = False
    for column in range(problem.columns):
        if problem.incomplete[column]:
            ranks = starting_at(problem.ranks, column * problem.rows)
            has_donor = rows_that_have(ranks, work.bag, size, work.spare) > 0
            work.dead_below[column] = LIVE if has_donor else -1
            any_donor |= has_donor
    return any_donor


@step
def draw_stand_ins(
    problem: Problem, work: Workspace, rows: Pointer, count: int, riders: Pointer, riding: int
) -> None:
    for column in range(problem.columns):
        if not problem.incomplete[column]:
            continue
        ranks = starting_at(problem.ranks, column * problem.rows)
        routing = starting_at(work.routing, column * problem.rows)
        donors = rows_that_have(ranks, rows, count, work.spare)
        for entry in range(riding if donors else 0):
            if ranks[riders[entry]] == MISSING:
                routing[riders[entry]] = ranks[work.spare[pick(work.sampling, donors)]]


# A node's targets.


@step
def choose_targets(problem: Problem, work: Workspace) -> None:
    take_distinct(work.splitting, problem.target_count, problem.ytry, work, work.pool)
    for target in range(problem.target_count):
        work.counted[target] = 0.0
    for turn in range(problem.ytry):
        work.counted[work.pool[turn]] = 1.0


@over_stripes
@step
def gather_deviations(arguments: tuple[Any, ...], lane: int, zero: Any) -> None:
    targets, width, rows, count, weights, deviations, sums_out, squares_out = arguments
    origin = load(targets, rows[0] * width + lane, zero)
    sums = squares = zero
    for entry in range(count):
        deviation = load(targets, rows[entry] * width + lane, zero) - origin
        weighted = deviation * weights[entry]
        store(deviations, entry * width + lane, weighted)
        sums = sums + weighted
        squares = squares + weighted * deviation
    store(sums_out, lane, sums)
    store(squares_out, lane, squares)


@step
def describe_targets(
    problem: Problem, work: Workspace, rows: Pointer, count: int, total: float
) -> float:
    """Gather the rows' weighted deviations, set `mean` and `scale`, and count active targets.

    Deviations are from the first row, which gives an accurate variance in a single pass.
    """
    width = problem.width
    sums, squares, weights = work.mean, work.scale, work.node_weight
    for entry in range(count):
        weights[entry] = work.weight[rows[entry]]
    gather_deviations(
        width, (problem.targets, width, rows, count, weights, work.deviations, sums, squares)
    )
    active = zero = zeros(LANES)
    share = 1.0 / total
    for lane in range(0, width, LANES):
        mean = load(sums, lane, zero) * share
        variance = load(squares, lane, zero) * share - mean * mean
        counted = load(work.counted, lane, zero)
        store(work.mean, lane, mean)
        store(work.scale, lane, where_above(variance, LEAST_VARIANCE, counted / variance))
        active = active + where_above(variance, LEAST_VARIANCE, counted)
    if problem.target_count == 1:
        work.scale[0] = 1.0
    return lane_sum(active)


# A column's candidate cuts. They divide the node's rows into bins.


@step
def place_rows(work: Workspace, ranks: Pointer, levels: int, rows: Pointer, count: int) -> int:
    """Find each row's place among the node's distinct values, and return how many those are.

    A bit set does this without sorting; its summary keeps small nodes of a big cohort cheap.
    """
    words = (levels + 63) >> 6
    for entry in range(count):
        rank = np.int64(ranks[rows[entry]])
        work.bin_of_row[entry] = rank
        work.words[rank >> 6] |= 1 << (rank & 63)
    # A small node marks its rows' words, and a large one simply marks them all.
    for entry in range(min(count, words)):
        word = np.int64(work.bin_of_row[entry] >> 6) if count < words else entry
        work.summary[word >> 6] |= 1 << (word & 63)
    distinct = words_used = 0
    for group in range((levels + 4095) >> 12):
        in_use = work.summary[group]
        work.summary[group] = 0
        while in_use:
            word = group * 64 + lowest_bit(in_use)
            in_use &= in_use - 1
            work.touched[words_used] = word
            words_used += 1
            work.places_before[word] = distinct
            distinct += count_bits(work.words[word])
    for entry in range(count):
        rank = np.int64(work.bin_of_row[entry])
        below = work.words[rank >> 6] & ((1 << (rank & 63)) - 1)
        place = work.places_before[rank >> 6] + count_bits(below)
        work.bin_of_row[entry] = place
        work.rank_at[place] = rank
    for used in range(words_used):
        work.words[work.touched[used]] = 0
    return distinct


@step
def choose_cuts(problem: Problem, work: Workspace, distinct: int, count: int) -> int:
    """Turn the rows' places into bins between the cuts, and return the number of bins."""
    if distinct - 1 <= problem.nsplit:
        for place in range(distinct):
            work.top_rank[place] = work.rank_at[place]
        return distinct
    cuts = work.cuts
    take_distinct(work.splitting, distinct - 1, problem.nsplit, work, cuts)
    for place in range(distinct):
        work.bin_of_place[place] = 0
    for turn in range(problem.nsplit):
        work.bin_of_place[cuts[turn]] = 1
    bins = 0
    for place in range(distinct):
        is_cut = work.bin_of_place[place]
        work.bin_of_place[place] = bins
        work.top_rank[bins] = work.rank_at[place]
        bins += is_cut
    for entry in range(count):
        work.bin_of_row[entry] = work.bin_of_place[work.bin_of_row[entry]]
    return bins + 1


@step
def bin_rows(problem: Problem, work: Workspace, column: int, rows: Pointer, count: int) -> int:
    """Set `bin_of_row` and `top_rank`, and return the number of bins: under 2 if constant."""
    ranks = starting_at(problem.ranks, column * problem.rows)
    levels = problem.level_start[column + 1] - problem.level_start[column]
    if levels > min(problem.nsplit + 1, FEW_LEVELS):
        return choose_cuts(problem, work, place_rows(work, ranks, levels, rows, count), count)
    present = 0
    for entry in range(count):
        rank = work.bin_of_row[entry] = ranks[rows[entry]]
        present |= 1 << rank
    for rank in range(levels):
        work.top_rank[rank] = rank
    return levels if count_bits(present) > 1 else 1


@over_stripes
@step
def add_to_bins(arguments: tuple[Any, ...], lane: int, zero: Any) -> None:
    deviations, weights, width, count, bin_of_row, bins, bin_sums, bin_weight = arguments
    for number in range(bins):
        store(bin_sums, number * width + lane, zero)
        bin_weight[number] = 0.0
    for entry in range(count):
        number = bin_of_row[entry]
        bin_weight[number] += weights[entry]
        add_to(bin_sums, number * width + lane, load(deviations, entry * width + lane, zero))


@step
def sum_bins(problem: Problem, work: Workspace, bins: int, count: int) -> None:
    width, sums, weights = problem.width, work.bin_sums, work.bin_weight
    add_to_bins(
        width,
        (work.deviations, work.node_weight, width, count, work.bin_of_row, bins, sums, weights),
    )


@step
def best_cut(
    problem: Problem, work: Workspace, bins: int, total: float, active: float
) -> tuple[float, int, float]:
    """The best candidate's score, its rank, and the weight that it sends left.

    Deviations from the mean sum to zero, so L^2/n_left + R^2/n_right = L^2 n / (n_left n_right).
    """
    width = problem.width
    best_score, best_bin, best_weight, weight = NO_SCORE, 0, 0.0, 0.0
    factor = total / active
    for number in range(bins - 1):
        weight += work.bin_weight[number]
        sums = starting_at(work.bin_sums, number * width)
        squares = zero = zeros(LANES)
        for lane in range(0, width, LANES):
            running = load(sums, lane, zero)
            add_to(sums, width + lane, running)
            left = running - load(work.mean, lane, zero) * weight
            squares = squares + left * left * load(work.scale, lane, zero)
        pairs = weight * (total - weight)
        score = lane_sum(squares) * (factor / pairs)
        # An empty bin repeats the score before it, or leaves a side empty: it never wins.
        if (pairs > 0) & (score - best_score > TIE_MARGIN):
            best_score, best_bin, best_weight = score, number, weight
    return best_score, work.top_rank[best_bin], best_weight


# A node.


@step
def live_columns(problem: Problem, work: Workspace, depth: int) -> int:
    """Fill the pool with the columns that no ancestor found constant, and return its size."""
    size = 0
    for column in range(problem.columns):
        live = work.dead_below[column] >= depth
        work.dead_below[column] = LIVE if live else work.dead_below[column]
        work.pool[size] = column
        size += live
    return size


@step
def find_split(
    problem: Problem, work: Workspace, bag: Pointer, size: int, weight: float, depth: int
) -> tuple[int, int, float]:
    """The winning column (LEAF if none), its rank, and the weight that goes left."""
    single = problem.target_count == 1
    if problem.ytry < problem.target_count:
        choose_targets(problem, work)
    active = describe_targets(problem, work, bag, size, weight)
    if not active and (single or not problem.any_missing):
        return LEAF, 0, 0.0

    best_score, best_column, best_rank, best_weight = NO_SCORE, LEAF, 0, 0.0
    rows, count, total = bag, size, weight
    live = live_columns(problem, work, depth)
    for turn in range(min(problem.mtry, live)):
        position = pick(work.splitting, live - turn)
        column: Any = np.int64(work.pool[position])
        work.pool[position] = work.pool[live - turn - 1]
        if problem.any_missing:
            rows = work.spare
            ranks = starting_at(problem.ranks, column * problem.rows)
            count = rows_that_have(ranks, bag, size, rows)
            total = float(count)
        bins = bin_rows(problem, work, column, rows, count)
        if bins < 2:
            work.dead_below[column] = depth
            continue
        if problem.any_missing:
            active = max(describe_targets(problem, work, rows, count, total), single)
            if not active:
                continue
        sum_bins(problem, work, bins, count)
        score, rank, left_weight = best_cut(problem, work, bins, total, active)
        if single and problem.any_missing:
            # R scores plain sums. The extra term only cancels when all columns use the same rows.
            level = problem.targets[rows[0] * problem.width] + work.mean[0]
            score += level * level * total
        if score - best_score > TIE_MARGIN:
            best_score, best_column, best_rank, best_weight = score, column, rank, left_weight
    return best_column, best_rank, best_weight


@step
def partition(rows: Pointer, count: int, ranks: Pointer, cut: int, spare: Pointer) -> int:
    """Move the rows at or below the cut to the front, keeping each side's order; count them."""
    left = 0
    for entry in range(count):
        row = rows[entry]
        rows[left] = spare[entry - left] = row
        left += ranks[row] <= cut
    for entry in range(count - left):
        rows[left + entry] = spare[entry]
    return left


@step
def push(stack: Pointer, height: int, node: tuple[int, int, int, int, int, int]) -> None:
    frame = starting_at(stack, height * FRAME_SIZE)
    frame[0], frame[1], frame[2], frame[3], frame[4], frame[5] = node


@step
def grow_tree(problem: Problem, work: Workspace, grove: Grove, tree: int, first_node: int) -> int:
    """Grow one tree depth first, left before right, and return its number of nodes."""
    start_stream(work.sampling, grove.sampling_seeds[tree])
    start_stream(work.splitting, grove.splitting_seeds[tree])
    size, riding = draw_bag(problem, work, starting_at(grove.draws, tree * problem.rows))
    if problem.any_missing and not retire_empty_columns(problem, work, size):
        return 0
    leaf_of_row = starting_at(grove.leaf_of_row, tree * problem.rows)
    push(work.stack, 0, (0, size, 0, riding, problem.bag_size, 0))
    height, node, leaves = 1, first_node, 0
    while height:
        height -= 1
        frame = starting_at(work.stack, height * FRAME_SIZE)
        start, size, first_rider, riding = frame[0], frame[1], frame[2], frame[3]
        weight, depth = frame[4], frame[5]
        bag, riders = starting_at(work.bag, start), starting_at(work.passengers, first_rider)
        if problem.any_missing:
            draw_stand_ins(problem, work, bag, size, riders, riding)
        column, cut, cut_weight = LEAF, 0, 0.0
        if weight >= 2 * problem.nodesize and depth < problem.nodedepth:
            column, cut, cut_weight = find_split(problem, work, bag, size, float(weight), depth)

        grove.column[node] = column
        if column == LEAF:
            grove.threshold[node] = 0.0
            for entry in range(size):
                leaf_of_row[bag[entry]] = leaves
            for entry in range(riding):
                leaf_of_row[riders[entry]] = leaves
            leaves += 1
        else:
            grove.threshold[node] = problem.levels[problem.level_start[column] + cut]
            routing = starting_at(work.routing, column * problem.rows)
            left = partition(bag, size, routing, cut, work.spare)
            riding_left = partition(riders, riding, routing, cut, work.spare)
            left_weight = left if problem.any_missing else int(cut_weight)
            right = (
                start + left, size - left,
                first_rider + riding_left, riding - riding_left,
                weight - left_weight, depth + 1,
            )  # fmt: skip
            push(work.stack, height, right)
            push(
                work.stack,
                height + 1,
                (start, left, first_rider, riding_left, left_weight, depth + 1),
            )
            height += 2
        node += 1
    return node - first_node


@kernel
def grow_trees(problem: Problem, work: Workspace, grove: Grove) -> None:
    nodes = np.int64(0)
    for tree in range(len(grove.node_counts)):
        grown = grow_tree(bare(problem), bare(work), bare(grove), tree, nodes)
        grove.node_counts[tree] = grown
        nodes += grown
