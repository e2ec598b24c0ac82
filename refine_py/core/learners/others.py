"""The learners other than the forest: least squares, the blend, and any scikit-learn regressor."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from refine_py.base.arrays import Bools, Floats, Ints
from refine_py.core.folds import cross_fit
from refine_py.core.learners.forest.fitted import Forest
from refine_py.core.learners.forest.options import ForestOptions
from refine_py.core.learners.forest.training import fit_forest
from refine_py.core.learners.task import Task
from refine_py.core.linear.ridge import aligned_bases, best_mix, choose_penalty, ridge, standardize
from refine_py.core.linear.stage import LinearStage
from refine_py.errors import InputError

LEARNERS = ("forest", "linear", "blend")


@dataclass(eq=False)
class Linear:
    """An affine map of the used columns, each first clipped to its bounds."""

    used_columns: Ints
    bounds: Floats  # 2 x used columns
    slopes: Floats
    intercept: Floats
    held_out: Floats | None = None

    def predict(self, X: Floats, threads: int = 1) -> Floats:
        clipped = np.clip(X[:, self.used_columns], *self.bounds, order="C")
        return np.einsum("ri,ij->rj", clipped, self.slopes) + self.intercept


@dataclass(eq=False)
class Blend:
    forest: Forest
    linear: Linear
    forest_weight: float
    held_out: Floats | None = None

    @property
    def used_columns(self) -> Ints:
        return self.forest.used_columns

    def mix(self, forest: Floats, linear: Floats) -> Floats:
        return self.forest_weight * forest + (1 - self.forest_weight) * linear

    def predict(self, X: Floats, threads: int = 1) -> Floats:
        return self.mix(self.forest.predict(X, threads), self.linear.predict(X))


@dataclass(eq=False)
class External:
    """A fitted scikit-learn regressor."""

    used_columns: Ints
    regressor: Any
    width: int
    held_out: Floats | None = None

    def predict(self, X: Floats, threads: int = 1) -> Floats:
        used = X[:, self.used_columns]
        complete = ~np.isnan(used).any(axis=1)
        result = np.full((len(X), self.width), np.nan)
        if complete.any():
            result[complete] = self.regressor.predict(used[complete]).reshape(-1, self.width)
        return result


Learner = Forest | Linear | Blend | External


def check_learner(learner: Any) -> None:
    if isinstance(learner, str):
        if learner in LEARNERS:
            return
    elif not isinstance(learner, type) and all(
        hasattr(learner, method) for method in ("fit", "predict", "get_params")
    ):
        return
    raise InputError(
        f"learner must be one of {', '.join(map(repr, LEARNERS))}, or a scikit-learn regressor "
        f"such as Ridge(), not {learner!r}"
    )


def _filled_features(task: Task) -> Floats:
    """The training cells, with the mean for each value that "na.impute" lets through."""
    features = task.X[np.ix_(task.kept, task.usable)]
    if np.isinf(features).any():
        raise InputError(f"{task.where}: a covariate is infinite, which only the forest can use")
    known = ~np.isnan(features)
    means = np.nansum(features, axis=0) / np.maximum(known.sum(axis=0), 1)
    return np.where(known, features, means)


def fit_least_squares(task: Task) -> Linear:
    features, targets = standardize(_filled_features(task)), task.Y[task.kept]
    mean = targets.mean(axis=0)
    slopes = np.linalg.lstsq(features.values, targets - mean, rcond=1e-10)[0]
    slopes /= features.spread[:, None]
    unbounded = np.outer([-np.inf, np.inf], np.ones(len(slopes)))
    return Linear(np.flatnonzero(task.usable), unbounded, slopes, mean - features.mean @ slopes)


def _fit_persistence(
    task: Task, followup: Floats, stage: LinearStage, positions: Sequence[int] | None
) -> Linear:
    """Ridge of the follow-up, shrunk toward each item's baseline value and the shared factor."""
    filled = _filled_features(task)
    features, answers = standardize(filled), standardize(followup[task.kept])
    prior = np.zeros((filled.shape[1], followup.shape[1]))
    if positions is not None:
        items = features.values[:, : len(stage.a)]
        bases = [base.T for base in aligned_bases(items, answers.values, positions)]
        prior[: len(stage.a)] = best_mix(items, answers.values, bases)
    unexplained = answers.values - features.values @ prior
    penalty = choose_penalty(features.values, unexplained, task.subjects[task.kept])
    slopes = prior + ridge(features.values, unexplained, penalty)[0]
    slopes *= answers.spread / features.spread[:, None]
    # Like the forest, it stays within the training range, so one typing error cannot run away.
    bounds = np.array([filled.min(axis=0), filled.max(axis=0)])
    intercept = stage.encode(answers.mean - features.mean @ slopes)
    return Linear(np.flatnonzero(task.usable), bounds, slopes @ stage.B, intercept)


def fit_blend(
    task: Task,
    followup: Floats,
    stage: LinearStage,
    positions: Sequence[int] | None,
    options: ForestOptions,
    seed: int,
    threads: int,
) -> Blend:
    """Mix the forest and the ridge with the weight that has the least held-out error."""

    def without(held: Bools) -> Task:
        if not (task.kept & ~held).any():
            raise InputError("no rows are left to train on")
        return replace(task, kept=task.kept & ~held)

    def linear_on(held: Bools) -> Floats:
        return _fit_persistence(without(held), followup, stage, positions).predict(task.X[held])

    def forest_on(held: Bools) -> Floats:
        return fit_forest(without(held), options, seed, threads).predict(task.X[held], threads)

    forest = fit_forest(task, options, seed, threads)
    by_forest = forest.held_out
    if by_forest is None or np.isnan(by_forest).all():
        by_forest = cross_fit(forest_on, task.subjects, forest.dY)
    by_linear = cross_fit(linear_on, task.subjects, forest.dY, folds=20)

    # Errors count in the follow-up's own standard deviations, so that no item's units dominate.
    to_answers = stage.beta / standardize(followup).spread
    linear_error, gap = (task.Y - by_linear) @ to_answers, (by_forest - by_linear) @ to_answers
    known = np.isfinite(gap).all(axis=1)
    disagreement = np.vdot(gap[known], gap[known])
    weight = np.vdot(linear_error[known], gap[known]) / disagreement if disagreement else 0.5
    linear = _fit_persistence(task, followup, stage, positions)
    blend = Blend(forest, linear, float(np.clip(weight, 0, 1)))
    blend.held_out = blend.mix(by_forest, by_linear)
    return blend


def fit_external(task: Task, learner: Any, seed: int) -> External:
    from sklearn.base import clone
    from sklearn.multioutput import MultiOutputRegressor
    from sklearn.utils import get_tags

    regressor = clone(learner)
    unseeded = [
        name
        for name, value in regressor.get_params().items()
        if name.split("__")[-1] == "random_state" and value is None
    ]
    regressor.set_params(**dict.fromkeys(unseeded, seed))
    targets, tags = task.Y[task.kept], get_tags(regressor).target_tags
    if targets.shape[1] == 1 and tags.single_output:
        targets = targets.ravel()
    elif not tags.multi_output:
        regressor = MultiOutputRegressor(regressor)
    regressor.fit(_filled_features(task), targets)
    return External(np.flatnonzero(task.usable), regressor, task.Y.shape[1])
