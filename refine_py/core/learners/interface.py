"""What a learner is given, and what it must be.

A learner is a module of this folder, named in `registry`, with two functions: `fit(training)` and
`restore(stored)`. Both return its own subclass of `Learner`. `linear` is the shortest example.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import ClassVar

from numpy.typing import ArrayLike

from refine_py.base.arrays import ArrayReader, Floats, Ints
from refine_py.core.learners.registry import LEARNERS
from refine_py.core.learners.task import Task
from refine_py.core.linear.stage import LinearStage
from refine_py.core.options import Options
from refine_py.errors import ModelFileError

# Like `Learner.predict`.
Share = Callable[[Floats, int], Floats]


@dataclass(frozen=True)
class TrainingSet:
    """One visit's task, with all else that a learner may draw on."""

    task: Task
    # The answers behind the task's targets, and the stage that turned them into those.
    followup: Floats
    stage: LinearStage
    # Where each follow-up item stands among the baseline items, if all do.
    positions: Sequence[int] | None
    options: Options
    seed: int
    threads: int
    # For one of a check's many refits, which may tune itself more roughly.
    is_refit: bool = False
    # The `tuning` of the fit to all subjects, where a refit may take it over.
    tuning: Mapping[str, float] | None = None

    def tuned(self, name: str, choose: Callable[[], float]) -> float:
        return self.tuning[name] if self.tuning and name in self.tuning else choose()


@dataclass(frozen=True)
class StoredLearner:
    """A learner's part of a model file, whose content is not to be trusted."""

    columns: int
    targets: int
    used_columns: Ints
    array: ArrayReader
    has: Callable[[str], bool]


class Learner:
    """A fitted map from a baseline's items and covariates to its stabilised items."""

    tag: ClassVar[str]
    # The columns that a row must have.
    used_columns: Ints
    # Each training row's prediction without its subject. If None, accuracy is cross-fitted.
    held_out: Floats | None
    # What cross-validation chose, by name. A file does not keep it.
    tuning: Mapping[str, float] | None = None

    def predict(self, X: Floats, threads: int = 1) -> Floats:
        """A row for each row of X, and NaN for one that lacks a used column."""
        raise NotImplementedError

    def _shares(self, count: int) -> Sequence[Share]:
        """Cheaper predictors whose mean is `predict`. Their number divides `count`."""
        return [self.predict]

    def _arrays(self) -> dict[str, ArrayLike]:
        """What its module's `restore` needs to find in the file."""
        raise NotImplementedError

    def _description(self, options: Options) -> str:
        """For a model's summary."""
        return self.tag

    def _remark(self) -> str:
        """A sentence for the visit's part of the report."""
        return ""


def fit_learner(training: TrainingSet) -> Learner:
    chosen = training.options.learner
    return _module(chosen if isinstance(chosen, str) else "external").fit(training)


def restore_learner(tag: str, stored: StoredLearner) -> Learner:
    if ((stored.used_columns < 0) | (stored.used_columns >= stored.columns)).any():
        raise ModelFileError("a learner uses a column that the model does not have")
    if tag not in LEARNERS:
        raise ModelFileError(f"this release has no learner {tag!r}; upgrade refine-py")
    return _module(tag).restore(stored)


def _module(name: str) -> ModuleType:
    return importlib.import_module(f"{__package__}.{name}")
