"""Each training row's prediction by the trees that did not draw it, worked out when asked for."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from refine_py.base.arrays import Floats, Integers, Ints
from refine_py.core.learners.forest.leaves import average_trees, leaf_means
from refine_py.core.learners.forest.packing import Packed
from refine_py.core.learners.task import Task


class OutOfBag:
    """`average(subjects)` gives the kept rows' means over the trees that lack their subject."""

    def __init__(self, task: Task, average: Callable[[Ints], Floats]) -> None:
        self.kept, self.subjects, self.average = task.kept, task.subjects, average
        self._found: dict[bool, Floats] = {}

    def _without(self, whole_subject: bool) -> Floats:
        # Before Python 3.12, a cached property would have all forests wait for one lock.
        if whole_subject not in self._found:
            subjects = self.subjects if whole_subject else np.arange(len(self.kept))
            means = self.average(subjects[self.kept])
            result = np.full((len(self.kept), means.shape[1]), np.nan)
            result[self.kept] = means
            self._found[whole_subject] = result
        return self._found[whole_subject]

    @property
    def by_row(self) -> Floats:
        return self._without(False)

    @property
    def by_subject(self) -> Floats:
        return self._without(len(np.unique(self.subjects)) < len(self.subjects))


class Settled(NamedTuple):
    by_row: Floats | None = None
    by_subject: Floats | None = None


def by_descending(task: Task, trees: Packed, threads: int) -> OutOfBag:
    X = task.X[np.ix_(task.kept, task.usable)]
    return OutOfBag(task, functools.partial(average_trees, trees, X, threads))


def by_known_leaves(task: Task, trees: Packed, draws: Integers, leaf_of_row: Integers) -> Settled:
    """For rows that random stand-ins routed, or R did. Both arrays are trees x rows."""

    def average(subjects: Ints) -> Floats:
        subject = np.unique(subjects, return_inverse=True)[1]
        sums, counts = np.zeros((len(subject), trees.target_count)), np.zeros(len(subject))
        for tree, (drawn, leaves) in enumerate(zip(draws, leaf_of_row, strict=True)):
            outside = np.flatnonzero(np.bincount(subject, weights=drawn)[subject] == 0)
            sums[outside] += leaf_means(trees, tree)[leaves[outside]]
            counts[outside] += 1
        return sums / np.where(counts, counts, np.nan)[:, None]

    found = OutOfBag(task, average)
    return Settled(found.by_row, found.by_subject)
