"""Fitting a forest: sharing the trees among threads, and saying when they are of no use."""

from __future__ import annotations

from typing import Any

import numpy as np

from refine_py.base.arrays import Bools, Floats, Ints
from refine_py.base.progress import watcher
from refine_py.base.threads import in_pieces, joined
from refine_py.base.wording import counted, option
from refine_py.core.learners.forest.fitted import (
    BLOCK_ROWS,
    Forest,
    block_sums,
    link_trees,
    make_block,
)
from refine_py.core.learners.forest.growing import grow_trees
from refine_py.core.learners.forest.leaves import Bags, Trees, average_leaves, sum_out_of_bag
from refine_py.core.learners.forest.memory import (
    LEAF,
    Grove,
    Problem,
    Workspace,
    make_problem,
    make_workspace,
    stream_seeds,
)
from refine_py.core.learners.forest.scoring import LEAST_VARIANCE
from refine_py.core.learners.task import Task
from refine_py.core.options import ForestOptions
from refine_py.errors import (
    DroppedRowsWarning,
    InputError,
    NoSplitWarning,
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
    bags = Bags(
        draws=np.zeros((options.ntree, problem.rows), dtype=np.int32),
        leaf_of_row=np.empty((options.ntree, problem.rows), dtype=np.int32),
        targets=problem.targets,
        rows=problem.rows,
    )
    if options.bootstrap == "by.user":
        bags.draws[:] = options.user_bags(problem.rows).T
    node_counts, column, threshold = _grow(problem, bags, seed, threads)
    if not (grown := node_counts > 0).all():
        warn_lost_trees(task, grown)
        node_counts = node_counts[grown]
        bags = bags._replace(draws=bags.draws[grown], leaf_of_row=bags.leaf_of_row[grown])
    used_columns = np.flatnonzero(usable)
    if not usable.all():
        column = np.where(column == LEAF, LEAF, used_columns[column]).astype(np.int32)
    trees = link_trees(node_counts, column, threshold, Y.shape[1], threads)

    def average(start: int, stop: int) -> None:
        average_leaves(trees, bags, start, stop, make_block(trees, problem.rows))

    list(in_pieces(average, len(node_counts), 10 * _batch_size(problem), threads))
    return finished_forest(task, options, trees, bags, threads)


def finished_forest(
    task: Task, options: ForestOptions, trees: Trees, bags: Bags, threads: int
) -> Forest:
    """Grown trees with their out-of-bag predictions, after saying if they are of no use."""
    Y, kept, where = task.Y, task.kept, task.where
    out_of_bag = np.full(Y.shape, np.nan)
    out_of_bag[kept] = _out_of_bag(trees, bags, threads)
    held_out = out_of_bag
    if len(np.unique(task.subjects)) < len(task.subjects):
        held_out = out_of_bag.copy()
        held_out[kept] = _out_of_bag(trees, _by_subject(bags, task.subjects[kept]), threads)
    if len(trees.column) == len(bags.draws):
        _warn_no_split(options, int(bags.draws[0].sum()), Y[kept], where)
    elif Y.shape[1] == 1 and options.engine == "python":
        _warn_rounding_ties(Y[kept], where)
    return Forest(trees, task.X.shape[1], np.flatnonzero(task.usable), out_of_bag, held_out)


def _batch_size(problem: Problem) -> int:
    effort = max(problem.rows, problem.bag_size) * (problem.width + 8) * (problem.mtry + 1)
    return BATCH_EFFORT // effort + 1


def _grow(problem: Problem, bags: Bags, seed: int, threads: int) -> list[Any]:
    """All trees' node counts, split columns and thresholds."""
    sampling, splitting = stream_seeds(seed, len(bags.draws))
    idle_workspaces: list[Workspace] = []

    def grow_batch(start: int, stop: int) -> tuple[Any, Any, Any]:
        room = (stop - start) * 2 * min(problem.rows, problem.bag_size)
        grove = Grove(
            sampling_seeds=sampling[start:stop],
            splitting_seeds=splitting[start:stop],
            node_counts=np.empty(stop - start, dtype=np.int64),
            column=np.empty(room, dtype=np.int32),
            level=np.empty(room, dtype=np.int64),
            draws=bags.draws[start:stop],
            leaf_of_row=bags.leaf_of_row[start:stop],
        )
        try:
            workspace = idle_workspaces.pop()
        except IndexError:
            workspace = make_workspace(problem)
        grow_trees(problem, workspace, grove)
        idle_workspaces.append(workspace)
        nodes = grove.node_counts.sum()
        return grove.node_counts, grove.column[:nodes].copy(), problem.levels[grove.level[:nodes]]

    batches = []
    for batch in in_pieces(grow_batch, len(sampling), _batch_size(problem), threads):
        batches.append(batch)
        watcher().advance(len(batch[0]))
    return [joined(parts, threads) for parts in zip(*batches, strict=True)]


def _out_of_bag(trees: Trees, bags: Bags, threads: int) -> Floats:
    def average(start: int, stop: int) -> Floats:
        block = make_block(trees, stop - start)
        sum_out_of_bag(trees, bags, start, block)
        return block_sums(trees, block) / np.where(block.order, block.order, np.nan)[:, None]

    return np.concatenate(list(in_pieces(average, bags.rows, BLOCK_ROWS, threads)))


def _by_subject(bags: Bags, subjects: Ints) -> Bags:
    """The bags with a row counted as drawn wherever any row of its subject is."""
    subject = np.unique(subjects, return_inverse=True)[1]
    draws = [np.bincount(subject, weights=drawn)[subject] for drawn in bags.draws]
    return bags._replace(draws=np.array(draws, dtype=np.int32))


def warn_lost_trees(task: Task, grown: Bools) -> None:
    known = np.where(task.usable, (~np.isnan(task.X)).sum(axis=0), len(task.X))
    message = (
        f"{task.where}: {int((~grown).sum())} of {counted(len(grown), 'tree')} could not be grown, "
        f"as in R, because their bags have no value of a column; "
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


def _warn_rounding_ties(Y: Floats, where: str) -> None:
    if np.mean(Y**2) > LARGEST_SAFE_SINGLE_TARGET**2:
        warn(
            RoundingTieWarning,
            f"{where}: with a single item of values this large, R breaks tied splits by rounding "
            "error, so its trees may differ from these; to match R, rescale the item to under 100",
        )
