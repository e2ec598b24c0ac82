"""Averaging the leaves that rows reach. Each row adds them in tree order, whoever comes with it."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from refine_py.base.arrays import Floats, Ints
from refine_py.base.threads import in_pieces
from refine_py.core.learners.forest.masks import sum_by_masks
from refine_py.core.learners.forest.packing import Packed
from refine_py.core.learners.forest.vectors import aligned_zeros
from refine_py.core.learners.forest.walking import Rows, sum_by_walking

# More rows share the cost of visiting each node; fewer stay in the processor's cache. So a
# block has up to twice the rows that the trees were grown on, within these bounds.
LEAST_BLOCK_ROWS, MOST_BLOCK_ROWS, MOST_BLOCK_SUMS = 4096, 65535, 1 << 20
# Under this, a thread costs more to start than it saves.
LEAST_ROWS_FOR_THREADS = 64
# The trees are summed in this many groups, whatever the number of threads. A thread that takes
# whole groups averages only their leaves.
GROUPS = 4
# Masks visit every split and leaf. That pays where the leaves' means stay in the processor's cache,
# and at least one row for each leaf would have walked.
MOST_LEAVES, MOST_MEANS = 1500, 24_000
SHARE_OUT_OF_BAG = 0.37


def _sum_groups(
    trees: Packed, group_start: Ints, X: Floats, subject: Ints, training_subject: Ints
) -> tuple[Floats, Any]:
    """Each group's sums, and how many trees each row has in them all."""
    count, groups = len(X), len(group_start) - 1
    rows = Rows(
        features=X.flatten("F"),
        sums=aligned_zeros(groups * count, trees.width),
        subject=subject,
        training_subject=training_subject,
        skipped=np.zeros(count, dtype=np.int32),
        size=count,
        columns=X.shape[1],
        out_of_bag=len(subject) > 0,
    )
    leaves = (int(np.diff(trees.node_start).max()) + 1) // 2 if count > 1 else math.inf
    walkers = count * (SHARE_OUT_OF_BAG if rows.out_of_bag else 1)
    if leaves <= min(MOST_LEAVES, MOST_MEANS / trees.width, walkers):
        sum_by_masks(trees, group_start, rows, int(leaves))
    else:
        sum_by_walking(trees, group_start, rows)
    sums = rows.sums.reshape(groups, count, -1)[:, :, : trees.target_count]
    return sums, group_start[-1] - group_start[0] - rows.skipped


def average_trees(trees: Packed, X: Floats, threads: int, subjects: Ints | None = None) -> Floats:
    """With `subjects`, X is the training rows, and each skips the trees that drew its subject."""
    result, count = np.empty((len(X), trees.target_count)), len(trees.node_start) - 1
    subject = (
        np.zeros(0, np.int64) if subjects is None else np.unique(subjects, return_inverse=True)[1]
    )
    # Leaves of one row need no averaging, and one group keeps a converted forest's last digits.
    groups = 1 if 2 * len(trees.member_rows) == len(trees.nodes) + count else GROUPS
    group_start = count * np.arange(groups + 1) // groups
    threads = min(threads, len(X) // LEAST_ROWS_FOR_THREADS + 1)
    sharing_trees = math.gcd(threads, groups)

    def average(start: int, stop: int) -> None:
        def some(first: int, end: int) -> tuple[Floats, Any]:
            own = group_start[first : end + 1]
            return _sum_groups(trees, own, X[start:stop], subject[start:stop], subject)

        sums, counts = zip(*in_pieces(some, groups, groups, sharing_trees), strict=True)
        (total, *others), drawn = itertools.chain(*sums), sum(counts)
        for other in others:
            total += other
        np.divide(total, np.where(drawn, drawn, np.nan)[:, None], out=result[start:stop])

    rows = min(min(2 * len(trees.targets), MOST_BLOCK_SUMS) // trees.width, MOST_BLOCK_ROWS)
    list(in_pieces(average, len(X), max(rows, LEAST_BLOCK_ROWS), threads // sharing_trees))
    return result


@np.errstate(over="ignore", invalid="ignore")
def leaf_means(trees: Packed, tree: int) -> Floats:
    """One tree's leaves in preorder."""
    members = slice(*trees.member_start[tree : tree + 2])
    draws = trees.member_draws[members]
    first, weights = np.flatnonzero(np.roll(draws, 1) < 0), np.abs(draws).astype(np.float64)
    values = trees.targets.reshape(-1, trees.width)[
        trees.member_rows[members], : trees.target_count
    ]
    sums = np.add.reduceat(values * weights[:, None], first)
    return sums * (1 / np.add.reduceat(weights, first))[:, None]
