"""The kernel that grows trees. Every draw follows R's order."""

from __future__ import annotations

import numpy as np

from refine_py.core.learners.forest.bagging import (
    draw_bag,
    draw_stand_ins,
    retire_empty_columns,
    rows_that_have,
)
from refine_py.core.learners.forest.binning import bin_rows
from refine_py.core.learners.forest.compiler import (
    Pointer,
    at_most,
    bare,
    either,
    kernel,
    pasted_step,
    starting_at,
    step,
)
from refine_py.core.learners.forest.memory import FRAME_SIZE, GROUP, LIVE, Grove, Problem, Workspace
from refine_py.core.learners.forest.packing import COLUMN, CUT, LEAF, LINK, MOST_DRAWS, NODE_SIZE
from refine_py.core.learners.forest.scoring import (
    NO_SCORE,
    VARIES,
    Split,
    any_target_varies,
    choose_targets,
    score_group,
)
from refine_py.core.learners.forest.streams import pick, start_stream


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
) -> Split:
    """The node's best split. Its column is LEAF if there is none."""
    best = NO_SCORE, np.int64(LEAF), np.int64(0), 0.0
    if problem.ytry < problem.target_count:
        choose_targets(problem, work)
    stops_if_pure = problem.target_count == 1 or not (problem.any_missing or problem.at_random)
    if stops_if_pure and not any_target_varies(problem, work, bag, size, weight):
        return best

    rows, count, total = bag, size, weight
    live = live_columns(problem, work, depth)
    # A plain 0 would have Numba compile each step that takes it twice.
    turns, members = min(problem.mtry, live), np.int64(0)
    for turn in range(turns):
        position = pick(work.splitting, live - turn)
        column = np.int64(work.pool[position])
        work.pool[position] = work.pool[live - turn - 1]
        if problem.any_missing:
            rows = work.spare
            ranks = starting_at(problem.ranks, column * problem.rows)
            count = rows_that_have(ranks, bag, size, rows)
            total = float(count)
        bins = bin_rows(problem, work, column, members, rows, count)
        if bins < 2:
            work.dead_below[column] = depth
        else:
            work.group[members], work.bin_counts[members] = column, bins
            members += 1
        # With missing values each column has rows of its own, and so a group of its own.
        if members and (members == GROUP or turn == turns - 1 or problem.any_missing):
            best = score_group(problem, work, members, rows, count, total, best)
            for member in range(members):
                varies = work.best[VARIES + member] > 0
                work.dead_below[work.group[member]] = either(varies, np.int64(LIVE), depth)
            members = np.int64(0)
    return best


@step
def partition(rows: Pointer, count: int, ranks: Pointer, cut: int, spare: Pointer) -> int:
    """Move the rows at or below the cut to the front, keeping each side's order; count them."""
    left = 0
    for entry in range(count):
        row = rows[entry]
        rows[left] = spare[entry - left] = row
        left += at_most(ranks[row], cut)
    for entry in range(count - left):
        rows[left + entry] = spare[entry]
    return left


@step
def push(stack: Pointer, height: int, node: tuple[int, int, int, int, int, int, int]) -> None:
    frame = starting_at(stack, height * FRAME_SIZE)
    frame[0], frame[1], frame[2], frame[3], frame[4], frame[5], frame[6] = node


@step
def list_members(work: Workspace, bag: Pointer, size: int, grove: Grove, member: int) -> int:
    """Write a leaf's members from `member` on, and return where they end."""
    for entry in range(size):
        draws = int(work.weight[bag[entry]])
        while draws > 0:
            grove.member_rows[member], grove.member_draws[member] = (
                bag[entry],
                min(draws, MOST_DRAWS),
            )
            draws, member = draws - MOST_DRAWS, member + 1
    grove.member_draws[member - 1] = -grove.member_draws[member - 1]
    return member


@pasted_step
def grow_tree(
    problem: Problem, work: Workspace, grove: Grove, tree: int, first_node: int, first_member: int
) -> None:
    """Grow one tree depth first, left before right."""
    start_stream(work.sampling, grove.sampling_seeds[tree])
    start_stream(work.splitting, grove.splitting_seeds[tree])
    size, riding = draw_bag(problem, work, starting_at(grove.draws, tree * problem.rows))
    if problem.any_missing and not retire_empty_columns(problem, work, size):
        return
    leaf_of_row = starting_at(grove.leaf_of_row, tree * problem.rows)
    push(work.stack, 0, (0, size, 0, riding, problem.bag_size, 0, first_node))
    height, node, member, leaves = 1, first_node, first_member, 0
    while height:
        height -= 1
        frame = starting_at(work.stack, height * FRAME_SIZE)
        start, size, first_rider, riding = frame[0], frame[1], frame[2], frame[3]
        weight, depth, parent = frame[4], frame[5], frame[6]
        # A split's right child is the last to write this.
        grove.nodes[parent * NODE_SIZE + LINK] = node - first_node
        bag, riders = starting_at(work.bag, start), starting_at(work.passengers, first_rider)
        if problem.any_missing:
            draw_stand_ins(problem, work, bag, size, riders, riding)
        column, cut, cut_weight = LEAF, 0, 0.0
        if weight >= 2 * problem.nodesize and depth < problem.nodedepth:
            _, column, cut, cut_weight = find_split(problem, work, bag, size, float(weight), depth)

        fields = starting_at(grove.nodes, node * NODE_SIZE)
        if column == LEAF:
            fields[COLUMN], fields[CUT] = 0, first_member - member - 1
            member = list_members(work, bag, size, grove, member)
            for entry in range(riding):
                leaf_of_row[riders[entry]] = leaves
            leaves += 1
        else:
            fields[COLUMN], fields[CUT] = column, cut
            routing = starting_at(work.routing, column * problem.rows)
            left = partition(bag, size, routing, cut, work.spare)
            riding_left = partition(riders, riding, routing, cut, work.spare)
            left_weight = left if problem.any_missing else int(cut_weight)
            right = (
                start + left, size - left,
                first_rider + riding_left, riding - riding_left,
                weight - left_weight, depth + 1, node,
            )  # fmt: skip
            push(work.stack, height, right)
            push(
                work.stack,
                height + 1,
                (start, left, first_rider, riding_left, left_weight, depth + 1, node),
            )
            height += 2
        node += 1
    grove.node_counts[tree], grove.member_counts[tree] = node - first_node, member - first_member


@kernel
def grow_trees(problem: Problem, work: Workspace, grove: Grove) -> None:
    nodes = members = np.int64(0)
    for tree in range(len(grove.node_counts)):
        grow_tree(bare(problem), bare(work), bare(grove), tree, nodes, members)
        nodes, members = nodes + grove.node_counts[tree], members + grove.member_counts[tree]
