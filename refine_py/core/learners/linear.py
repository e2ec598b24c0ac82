"""The learner "linear": least squares, the paper's ablation."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from refine_py.base.arrays import Floats, Ints
from refine_py.base.stored import private
from refine_py.core.learners.interface import Learner, TrainingSet
from refine_py.core.learners.task import filled_features
from refine_py.core.linear.ridge import standardize


@dataclass(eq=False)
class Linear(Learner):
    """An affine map of the used columns, each first clipped to its bounds."""

    tag = "linear"

    used_columns: Annotated[Ints, private("used")]
    bounds: Annotated[Floats, private(2, "used", finite=False)]
    slopes: Annotated[Floats, private("used", "targets")]
    intercept: Annotated[Floats, private("targets")]
    held_out: Floats | None = None

    def predict(self, X: Floats, threads: int = 1) -> Floats:
        clipped = np.clip(X[:, self.used_columns], *self.bounds, order="C")
        return np.einsum("ri,ij->rj", clipped, self.slopes) + self.intercept


STORED = Linear


def fit(training: TrainingSet) -> Linear:
    task = training.task
    features, targets = standardize(filled_features(task)), task.Y[task.kept]
    mean = targets.mean(axis=0)
    slopes = np.linalg.lstsq(features.values, targets - mean, rcond=1e-10)[0]
    slopes /= features.spread[:, None]
    unbounded = np.outer([-np.inf, np.inf], np.ones(len(slopes)))
    return Linear(np.flatnonzero(task.usable), unbounded, slopes, mean - features.mean @ slopes)
