"""What a learner is given, and what it must be.

A learner is a module of this folder, named in `registry`. Its `fit(training)` returns its own
subclass of `Learner`, and its `STORED` is the class that a file holds, whose fields are declared as
`base/stored` describes. Their shapes may use "targets". `linear` is the shortest example.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import ClassVar

from refine_py.base.arrays import Floats, Ints
from refine_py.base.stored import Sizes, require
from refine_py.core.learners.registry import LEARNERS
from refine_py.core.learners.task import Task
from refine_py.core.linear.stage import LinearStage
from refine_py.core.options import Options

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

    @staticmethod
    def _stored_class(tag: object) -> type:
        is_known = tag in (*LEARNERS, "external")
        require(is_known, f"this release has no learner {tag!r}; upgrade refine-py")
        return _module(str(tag)).STORED

    def _check(self, sizes: Sizes) -> None:
        check_columns(self.used_columns, sizes)

    def _description(self, options: Options) -> str:
        """For a model's summary."""
        return self.tag

    def _remark(self) -> str:
        """A sentence for the visit's part of the report."""
        return ""


def fit_learner(training: TrainingSet) -> Learner:
    chosen = training.options.learner
    return _module(chosen if isinstance(chosen, str) else "external").fit(training)


def check_columns(used: Ints, sizes: Sizes) -> None:
    known = (used >= 0) & (used < sizes["columns"])
    require(known.all(), "a learner uses a column that the model does not have")


def _module(name: str) -> ModuleType:
    return importlib.import_module(f"{__package__}.{name}")
