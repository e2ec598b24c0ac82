"""The learner "forest": a multivariate random forest, tree for tree equal to randomForestSRC's."""

from __future__ import annotations

from types import ModuleType

from refine_py.base import tested_numba  # noqa: F401
from refine_py.core.learners.forest.fitted import Forest
from refine_py.core.learners.forest.packing import checked_trees, from_leaf_values
from refine_py.core.learners.forest.training import fit_forest
from refine_py.core.learners.interface import StoredLearner, TrainingSet
from refine_py.core.learners.task import Task
from refine_py.core.options import ForestOptions


def _r_engine() -> ModuleType:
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


def fit(training: TrainingSet) -> Forest:
    return grow(training.task, training.options.forest, training.seed, training.threads)


def restore(stored: StoredLearner) -> Forest:
    used, column = stored.used_columns, stored.array("split_columns", "iu", None)
    if stored.has("leaf_values"):
        # Format 1, and the R fits of its time.
        split_at = stored.array("thresholds", "f", None, finite=False)
        values = stored.array("leaf_values", "f", None, stored.targets)
        return Forest(from_leaf_values(used, column, split_at, values), stored.columns, used)
    names = "split_ranks", "level_counts", "leaf_rows", "leaf_draws"
    trees = checked_trees(
        used,
        column,
        levels=stored.array("levels", "f", None, finite=False),
        targets=stored.array("targets", "f", None, stored.targets),
        **{name: stored.array(name, "iu", None) for name in names},
    )
    return Forest(trees, stored.columns, used)
