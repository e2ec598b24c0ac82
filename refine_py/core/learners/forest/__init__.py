"""The learner "forest": a multivariate random forest, tree for tree equal to randomForestSRC's."""

from __future__ import annotations

from refine_py.core.learners.forest.fitted import Forest, checked_forest
from refine_py.core.learners.forest.training import fit_forest
from refine_py.core.learners.interface import Lesson, Shelf


def fit(lesson: Lesson) -> Forest:
    return fit_forest(lesson.task, lesson.options.forest, lesson.seed, lesson.threads)


def restore(shelf: Shelf) -> Forest:
    return checked_forest(
        shelf.array("split_columns", "i", None),
        shelf.array("thresholds", "f", None, finite=False),
        shelf.array("leaf_values", "f", None, shelf.targets),
        shelf.columns,
        shelf.used_columns,
    )
