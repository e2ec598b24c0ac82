"""The learner "linear": least squares, the paper's ablation."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from refine_py.base.arrays import Floats, Ints
from refine_py.core.learners.interface import Learner, StoredLearner, TrainingSet
from refine_py.core.learners.task import filled_features
from refine_py.core.linear.ridge import standardize


@dataclass(eq=False)
class Linear(Learner):
    """An affine map of the used columns, each first clipped to its bounds."""

    tag = "linear"

    used_columns: Ints
    bounds: Floats  # 2 x used columns
    slopes: Floats
    intercept: Floats
    held_out: Floats | None = None

    def predict(self, X: Floats, threads: int = 1) -> Floats:
        clipped = np.clip(X[:, self.used_columns], *self.bounds, order="C")
        return np.einsum("ri,ij->rj", clipped, self.slopes) + self.intercept

    def _arrays(self) -> dict[str, ArrayLike]:
        return {"bounds": self.bounds, "slopes": self.slopes, "intercept": self.intercept}


def fit(training: TrainingSet) -> Linear:
    task = training.task
    features, targets = standardize(filled_features(task)), task.Y[task.kept]
    mean = targets.mean(axis=0)
    slopes = np.linalg.lstsq(features.values, targets - mean, rcond=1e-10)[0]
    slopes /= features.spread[:, None]
    unbounded = np.outer([-np.inf, np.inf], np.ones(len(slopes)))
    return Linear(np.flatnonzero(task.usable), unbounded, slopes, mean - features.mean @ slopes)


def restore(stored: StoredLearner) -> Linear:
    used = len(stored.used_columns)
    return Linear(
        stored.used_columns,
        stored.array("bounds", "f", 2, used, finite=False),
        stored.array("slopes", "f", used, stored.targets),
        stored.array("intercept", "f", stored.targets),
    )
