"""The learner "forest": a multivariate random forest, tree for tree equal to randomForestSRC's."""

from __future__ import annotations

from refine_py.core.learners.forest.fitted import Forest, checked_forest
from refine_py.core.learners.forest.training import fit_forest
from refine_py.core.learners.interface import Lesson, Shelf
from refine_py.core.learners.task import Task
from refine_py.core.options import ForestOptions


def grow(task: Task, options: ForestOptions, seed: int, threads: int) -> Forest:
    options.check_engine(task.Y.shape[1])
    if options.engine == "python":
        return fit_forest(task, options, seed, threads)
    # Imported here because the bridge loads pandas and Arrow.
    from refine_py.core.learners.forest.r_engine import grow_in_r

    return grow_in_r(task, options, seed, threads)


def fit(lesson: Lesson) -> Forest:
    return grow(lesson.task, lesson.options.forest, lesson.seed, lesson.threads)


def restore(shelf: Shelf) -> Forest:
    return checked_forest(
        shelf.array("split_columns", "i", None),
        shelf.array("thresholds", "f", None, finite=False),
        shelf.array("leaf_values", "f", None, shelf.targets),
        shelf.columns,
        shelf.used_columns,
    )
