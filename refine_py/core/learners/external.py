"""A scikit-learn regressor as the learner. It is not in the registry: no file can hold it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from refine_py.base.arrays import Floats, Ints
from refine_py.base.stored import Sizes, private
from refine_py.core.learners.interface import Learner, TrainingSet
from refine_py.core.learners.task import filled_features
from refine_py.core.options import Options
from refine_py.errors import ModelFileError


@dataclass(eq=False)
class External(Learner):
    tag = "external"

    used_columns: Annotated[Ints, private("used")]
    regressor: Annotated[Any, private()]
    width: Annotated[int, private()]
    held_out: Floats | None = None

    def predict(self, X: Floats, threads: int = 1) -> Floats:
        used = X[:, self.used_columns]
        complete = ~np.isnan(used).any(axis=1)
        result = np.full((len(X), self.width), np.nan)
        if complete.any():
            result[complete] = self.regressor.predict(used[complete]).reshape(-1, self.width)
        return result

    def _check(self, sizes: Sizes) -> None:
        raise ModelFileError("a model file holds no scikit-learn learner")

    def _description(self, options: Options) -> str:
        return type(options.learner).__name__


STORED = External


def fit(training: TrainingSet) -> External:
    # Imported here because scikit-learn loads pandas.
    from sklearn.base import clone
    from sklearn.multioutput import MultiOutputRegressor
    from sklearn.utils import get_tags

    task, regressor = training.task, clone(training.options.learner)
    unseeded = [
        name
        for name, value in regressor.get_params().items()
        if name.split("__")[-1] == "random_state" and value is None
    ]
    regressor.set_params(**dict.fromkeys(unseeded, training.seed))
    targets, tags = task.Y[task.kept], get_tags(regressor).target_tags
    if targets.shape[1] == 1 and tags.single_output:
        targets = targets.ravel()
    elif not tags.multi_output:
        regressor = MultiOutputRegressor(regressor)
    regressor.fit(filled_features(task), targets)
    return External(np.flatnonzero(task.usable), regressor, task.Y.shape[1])
