"""The learner "forest": a multivariate random forest, tree for tree equal to randomForestSRC's."""

from __future__ import annotations

from types import ModuleType

from refine_py.base import tested_numba  # noqa: F401
from refine_py.core.learners.forest.fitted import Forest, StoredForest
from refine_py.core.learners.forest.training import fit_forest
from refine_py.core.learners.interface import TrainingSet
from refine_py.core.learners.task import Task
from refine_py.core.options import ForestOptions

STORED = StoredForest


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
