"""Fitting a forest: sharing the trees among threads, and saying when they are of no use."""

from __future__ import annotations

from collections import Counter

import numpy as np

from refine_py.base.arrays import Bools, Floats, Integers
from refine_py.base.progress import watcher
from refine_py.base.threads import in_pieces
from refine_py.base.wording import counted, option
from refine_py.core.learners.forest.fitted import Forest
from refine_py.core.learners.forest.growing import grow_trees
from refine_py.core.learners.forest.memory import (
    Problem,
    Workspace,
    make_grove,
    make_problem,
    make_workspace,
    stream_seeds,
)
from refine_py.core.learners.forest.out_of_bag import (
    OutOfBag,
    Settled,
    by_descending,
    by_known_leaves,
)
from refine_py.core.learners.forest.packing import NODE_SIZE, Packed, starts
from refine_py.core.learners.forest.scoring import LEAST_VARIANCE
from refine_py.core.learners.forest.sizes import SMALLER
from refine_py.core.learners.task import Task
from refine_py.core.options import ForestOptions
from refine_py.errors import (
    DroppedRowsWarning,
    InputError,
    NoSplitWarning,
    NotEnoughMemoryError,
    RoundingTieWarning,
    warn,
)

# Rows x targets x columns tried, summed over a batch of trees: about 20 ms of work.
BATCH_EFFORT = 4_000_000
# R scores one target by its plain sums, whose rounding error soon passes the tie margin.
LARGEST_SAFE_SINGLE_TARGET = 100


def fit_forest(task: Task, options: ForestOptions, seed: int, threads: int) -> Forest:
    """Grow the forest that R grows from this forest seed."""
    X, Y, usable, kept = task.X, task.Y, task.usable, task.kept
    problem = make_problem(X[np.ix_(kept, usable)], Y[kept], options, X.shape[1])
    try:
        grown = _grow(problem, options, seed, threads)
    except MemoryError as error:
        raise NotEnoughMemoryError(
            f"{task.where}: the trees filled the memory. {SMALLER}"
        ) from error
    if not (whole := grown["node_counts"] > 0).all():
        warn_lost_trees(task, whole)
    trees = Packed(
        node_start=starts(grown["node_counts"][whole]),
        member_start=starts(grown["member_counts"][whole]),
        nodes=grown["nodes"].reshape(-1, NODE_SIZE),
        member_rows=grown["member_rows"],
        member_draws=grown["member_draws"],
        targets=problem.targets,
        level_start=problem.level_start,
        levels=problem.levels,
        target_count=problem.target_count,
        width=problem.width,
    )
    warn_if_useless(task, options, trees)
    out_of_bag: OutOfBag | Settled = by_descending(task, trees, threads)
    if problem.any_missing:
        routes = (grown[name].reshape(len(whole), -1)[whole] for name in ("draws", "leaf_of_row"))
        out_of_bag = by_known_leaves(task, trees, *routes)
    return Forest(trees, X.shape[1], np.flatnonzero(usable), out_of_bag)


def warn_if_useless(task: Task, options: ForestOptions, trees: Packed) -> None:
    Y = task.Y[task.kept]
    if len(trees.nodes) == len(trees.node_start) - 1:
        _warn_no_split(options, options.bag_size(len(Y)), Y, task.where)
    elif Y.shape[1] == 1 and options.engine == "python":
        _warn_rounding_ties(Y, task.where)


def _batch_size(problem: Problem) -> int:
    effort = max(problem.rows, problem.bag_size) * (problem.width + 8) * (problem.mtry + 1)
    return BATCH_EFFORT // effort + 1


def _grow(problem: Problem, options: ForestOptions, seed: int, threads: int) -> dict[str, Integers]:
    """The arrays that the kernel fills in a `Grove`, flat, for all trees."""
    sampling, splitting = stream_seeds(seed, options.ntree)
    given = options.user_bags(problem.rows).T if options.bootstrap == "by.user" else None
    idle_workspaces: list[Workspace] = []

    def grow_batch(start: int, stop: int) -> dict[str, Integers]:
        grove = make_grove(problem, sampling[start:stop], splitting[start:stop])
        if given is not None:
            grove.draws[:] = given[start:stop]
        try:
            workspace = idle_workspaces.pop()
        except IndexError:
            workspace = make_workspace(problem)
        grow_trees(problem, workspace, grove)
        idle_workspaces.append(workspace)
        nodes, members = grove.node_counts.sum(), grove.member_counts.sum()
        routes = {"draws": grove.draws, "leaf_of_row": grove.leaf_of_row}
        return (routes if problem.any_missing else {}) | {
            "node_counts": grove.node_counts,
            "member_counts": grove.member_counts,
            "nodes": grove.nodes[:nodes],
            "member_rows": grove.member_rows[:members],
            "member_draws": grove.member_draws[:members],
        }

    gathered: dict[str, Integers] = {}
    ends, trees = Counter[str](), 0
    for batch in in_pieces(grow_batch, len(sampling), _batch_size(problem), threads):
        trees += len(batch["node_counts"])
        for name, part in batch.items():
            start, ends[name] = ends[name], ends[name] + part.size
            # Asked for at once, memory comes in large pages, which are much quicker to fill.
            room = ends[name] * len(sampling) // trees * 21 // 20
            if name not in gathered:
                gathered[name] = np.empty(room, part.dtype)
            elif ends[name] > len(gathered[name]):
                gathered[name].resize(room, refcheck=False)
            gathered[name][start : ends[name]] = part.reshape(-1)
        watcher().advance(len(batch["node_counts"]))
    for name, content in gathered.items():
        # In place, so that a forest is never held twice.
        content.resize(ends[name], refcheck=False)
    return gathered


def warn_lost_trees(task: Task, grown: Bools) -> None:
    known = np.where(task.usable, (~np.isnan(task.X)).sum(axis=0), len(task.X))
    message = (
        f"{task.where}: {int((~grown).sum())} of {counted(len(grown), 'tree')} could not be grown, "
        f"as in R, because their samples have no value of a column; "
        f"{task.names[int(known.argmin())]!r} is known for only "
        f"{counted(int(known.min()), 'subject')}, so leave it out"
    )
    if not grown.any():
        raise InputError(message)
    warn(DroppedRowsWarning, message)


def _warn_no_split(options: ForestOptions, bag_size: int, Y: Floats, where: str) -> None:
    if bag_size < 2 * options.nodesize:
        cause = (
            f"a tree has {counted(bag_size, 'row')} and needs 2 x nodesize = "
            f"{2 * options.nodesize} to split; add subjects or lower {option('nodesize')}"
        )
    elif options.nodedepth == 0:
        cause = "nodedepth is 0; raise it"
    elif Y.var(axis=0).max() <= 10 * LEAST_VARIANCE:
        cause = "the values barely vary (variance near 1e-9 or less); rescale them to larger units"
    else:
        cause = f"the columns that were tried are constant; remove them or raise {option('mtry')}"
    warn(NoSplitWarning, f"{where}: no tree split, so everyone gets the same forecast: {cause}")


def has_large_values(Y: Floats) -> bool:
    return bool(np.mean(Y**2) > LARGEST_SAFE_SINGLE_TARGET**2)


def _warn_rounding_ties(Y: Floats, where: str) -> None:
    if has_large_values(Y):
        warn(
            RoundingTieWarning,
            f"{where}: with a single item of values this large, R breaks tied splits by rounding "
            "error, so its trees may differ from these; to match R, rescale the item to under 100",
            shareable=True,
        )
