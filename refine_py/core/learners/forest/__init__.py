"""The learner "forest": a multivariate random forest, tree for tree equal to randomForestSRC's."""

from __future__ import annotations

from typing import Any

from refine_py.core.learners.forest.fitted import Forest, checked_forest
from refine_py.core.learners.forest.training import fit_forest
from refine_py.core.learners.interface import Lesson, Shelf
from refine_py.core.learners.task import Task
from refine_py.core.options import ForestOptions


def _r_engine() -> Any:
    # Imported only when asked for, because the bridge loads pandas and Arrow.
    from refine_py.core.learners.forest import r_engine

    return r_engine


def engine_versions(options: ForestOptions) -> dict[str, str]:
    """What else grows the trees, or an error that says how to get it."""
    return _r_engine().r_versions() if options.engine == "r" else {}


def grow(task: Task, options: ForestOptions, seed: int, threads: int) -> Forest:
    options.check_engine(task.Y.shape[1])
    grower = _r_engine().grow_in_r if options.engine == "r" else fit_forest
    return grower(task, options, seed, threads)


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
