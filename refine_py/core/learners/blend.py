"""The learner "blend": the forest, mixed with a ridge that leans on each item's own baseline."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from refine_py.base.arrays import Bools, Floats, Ints
from refine_py.base.progress import watched_by
from refine_py.base.stored import Sizes, private, require
from refine_py.base.wording import counted
from refine_py.core.folds import cross_fit, fold_numbers
from refine_py.core.learners import forest
from refine_py.core.learners.forest.fitted import Forest
from refine_py.core.learners.interface import Learner, Share, TrainingSet
from refine_py.core.learners.linear import Linear
from refine_py.core.learners.task import filled_features
from refine_py.core.linear.ridge import aligned_bases, best_mix, choose_penalty, ridge, standardize
from refine_py.core.options import Options
from refine_py.errors import InputError


@dataclass(eq=False)
class Blend(Learner):
    tag = "blend"

    forest: Annotated[Forest, private()]
    linear: Annotated[Linear, private()]
    forest_weight: Annotated[float, private()]
    held_out: Floats | None = None
    tuning: Mapping[str, float] | None = None

    @property
    def used_columns(self) -> Ints:  # type: ignore[override]
        return self.forest.used_columns

    def mix(self, by_forest: Floats, by_linear: Floats) -> Floats:
        return self.forest_weight * by_forest + (1 - self.forest_weight) * by_linear

    def predict(self, X: Floats, threads: int = 1) -> Floats:
        return self.mix(self.forest.predict(X, threads), self.linear.predict(X))

    def _shares(self, count: int) -> list[Share]:
        def mixed(trees: Share) -> Share:
            return lambda X, threads: self.mix(trees(X, threads), self.linear.predict(X))

        return list(map(mixed, self.forest._shares(count)))

    def _check(self, sizes: Sizes) -> None:
        is_whole = (self.forest.tag, self.linear.tag) == (Forest.tag, Linear.tag)
        require(is_whole, "a blend lacks its forest or its linear part")
        require(0 <= self.forest_weight <= 1, "a blend's weight is not between 0 and 1")

    def _description(self, options: Options) -> str:
        return f"blend, {counted(options.forest.ntree, 'tree')}"

    def _remark(self) -> str:
        return f"The forest makes up {self.forest_weight:.0%} of the blend."


STORED = Blend


def _fit_persistence(training: TrainingSet) -> tuple[Linear, float]:
    """A ridge shrunk toward each item's baseline value and the shared factor, and its penalty."""
    task, followup = training.task, training.followup
    stage, positions = training.stage, training.positions
    filled = filled_features(task)
    features, answers = standardize(filled), standardize(followup[task.kept])
    prior = np.zeros((filled.shape[1], followup.shape[1]))
    if positions is not None:
        items = features.values[:, : len(stage.a)]
        bases = [base.T for base in aligned_bases(items, answers.values, positions)]
        prior[: len(stage.a)] = best_mix(items, answers.values, bases)
    unexplained = answers.values - features.values @ prior
    subjects = task.subjects[task.kept]
    penalty = training.tuned(
        "ridge", lambda: choose_penalty(features.values, unexplained, subjects)
    )
    slopes = prior + ridge(features.values, unexplained, penalty)[0]
    slopes *= answers.spread / features.spread[:, None]
    # Like the forest, it stays within the training range, so one typing error cannot run away.
    bounds = np.array([filled.min(axis=0), filled.max(axis=0)])
    intercept = stage.encode(answers.mean - features.mean @ slopes)
    return Linear(np.flatnonzero(task.usable), bounds, slopes @ stage.B, intercept), penalty


def fit(training: TrainingSet) -> Blend:
    trees, (line, penalty) = forest.fit(training), _fit_persistence(training)
    if training.tuning:
        return Blend(trees, line, training.tuning["weight"])
    by_forest, by_linear = _held_out_parts(training, trees)
    weight = _best_weight(training, by_forest, by_linear)
    blend = Blend(trees, line, weight, tuning={"weight": weight, "ridge": penalty})
    return replace(blend, held_out=blend.mix(by_forest, by_linear))


def _held_out_parts(training: TrainingSet, trees: Forest) -> tuple[Floats, Floats]:
    task = training.task

    def without(held: Bools) -> TrainingSet:
        if not (task.kept & ~held).any():
            raise InputError("no rows are left to train on")
        return replace(training, task=replace(task, kept=task.kept & ~held))

    def linear_on(held: Bools) -> Floats:
        return _fit_persistence(without(held))[0].predict(task.X[held])

    def forest_on(held: Bools) -> Floats:
        return forest.fit(without(held)).predict(task.X[held], training.threads)

    by_forest = trees.held_out
    if by_forest is None or np.isnan(by_forest).all():
        by_forest = cross_fit(forest_on, fold_numbers(task.subjects, 5), trees.dY, task.where)
    folds = fold_numbers(task.subjects, 4 if training.is_refit else 20)
    # The fit's progress counts trees.
    with watched_by(None):
        return by_forest, cross_fit(linear_on, folds, trees.dY, task.where)


def _best_weight(training: TrainingSet, by_forest: Floats, by_linear: Floats) -> float:
    """The forest's share that has the least held-out error."""
    # Errors count in the follow-up's own standard deviations, so that no item's units dominate.
    to_answers = training.stage.beta / standardize(training.followup).spread
    linear_error = (training.task.Y - by_linear) @ to_answers
    gap = (by_forest - by_linear) @ to_answers
    known = np.isfinite(gap).all(axis=1)
    disagreement = np.vdot(gap[known], gap[known])
    weight = np.vdot(linear_error[known], gap[known]) / disagreement if disagreement else 0.5
    return float(np.clip(weight, 0, 1))
