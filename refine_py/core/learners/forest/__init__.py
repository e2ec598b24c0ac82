"""The learner "forest": a multivariate random forest, tree for tree equal to randomForestSRC's."""

from __future__ import annotations

from typing import Any

from refine_py.base import tested_numba  # noqa: F401
from refine_py.core.learners.forest.fitted import Forest
from refine_py.core.learners.forest.packing import checked_trees, from_leaf_values
from refine_py.core.learners.forest.training import fit_forest
from refine_py.core.learners.interface import StoredLearner, TrainingSet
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


def fit(lesson: TrainingSet) -> Forest:
    return grow(lesson.task, lesson.options.forest, lesson.seed, lesson.threads)


def restore(shelf: StoredLearner) -> Forest:
    used, column = shelf.used_columns, shelf.array("split_columns", "iu", None)
    if shelf.has("leaf_values"):
        # Format 1, and the R fits of its time.
        split_at = shelf.array("thresholds", "f", None, finite=False)
        values = shelf.array("leaf_values", "f", None, shelf.targets)
        return Forest(from_leaf_values(used, column, split_at, values), shelf.columns, used)
    names = "split_ranks", "level_counts", "leaf_rows", "leaf_draws"
    trees = checked_trees(
        used,
        column,
        levels=shelf.array("levels", "f", None, finite=False),
        targets=shelf.array("targets", "f", None, shelf.targets),
        **{name: shelf.array(name, "iu", None) for name in names},
    )
    return Forest(trees, shelf.columns, used)
