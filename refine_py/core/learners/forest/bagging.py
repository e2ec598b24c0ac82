"""Which rows a tree sees: its bag, and stand-ins for the covariates that they lack."""

from __future__ import annotations

from refine_py.core.learners.forest.compiler import Pointer, starting_at, step
from refine_py.core.learners.forest.memory import (
    GIVEN,
    LIVE,
    MISSING,
    WHOLE,
    WITH_REPLACEMENT,
    Problem,
    Workspace,
)
from refine_py.core.learners.forest.streams import pick, take_distinct


@step
def draw_bag(problem: Problem, work: Workspace, draws: Pointer) -> tuple[int, int]:
    """Count each row's draws unless given, fill the root's two row lists, and count those."""
    if problem.sampling == WITH_REPLACEMENT:
        for turn in range(problem.bag_size):
            row = pick(work.sampling, problem.rows)
            draws[row] += 1
            if problem.any_missing:
                work.bag[turn] = row
    elif problem.sampling == GIVEN:
        turn = 0
        for row in range(problem.rows if problem.any_missing else 0):
            for _ in range(draws[row]):
                work.bag[turn] = row
                turn += 1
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
        work.bag[inside] = row
        inside += draws[row] > 0
    return inside, 0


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
