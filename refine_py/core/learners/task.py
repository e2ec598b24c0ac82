"""What a learner is asked to learn, after R's rules for missing values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from refine_py.base.arrays import Bools, Floats, Ints, Matrix, as_matrix
from refine_py.base.wording import counted, option, positions, quoted
from refine_py.errors import DroppedRowsWarning, InputError, warn


@dataclass(frozen=True)
class Task:
    X: Floats
    Y: Floats
    subjects: Ints
    usable: Bools  # columns that are not empty
    kept: Bools  # rows to train on
    names: Sequence[str]
    where: str  # starts each message: "visit 14"


def make_task(
    X: Floats, Y: Floats, subjects: Ints, na_action: str, names: Sequence[str], where: str
) -> Task:
    missing = np.isnan(X)
    usable = ~missing.all(axis=0)
    if not usable.any():
        raise InputError(f"{where}: every column is empty")
    if not usable.all():
        warn(
            DroppedRowsWarning,
            f"{where}: column {quoted(np.array(names)[~usable])} is missing for every subject, "
            "so it is not used; remove it or supply its values",
        )
    kept = np.isfinite(Y).all(axis=1)
    if np.isinf(Y).any() or (na_action == "na.impute" and not kept.all()):
        raise InputError(
            f"{where}: a target is missing or infinite in row "
            f"{positions(np.flatnonzero(~kept)[:1])}; "
            "leave that row out"
        )
    if na_action == "na.omit":
        kept &= ~missing[:, usable].any(axis=1)
    if not kept.all():
        blamed = quoted(np.array(names)[missing.any(axis=0) & usable]) or "a target"
        cause = f"{where}: {blamed} is missing for {counted(int((~kept).sum()), 'subject')}"
        remedy = f"pass {option('na_action', 'na.impute')} to keep them"
        if not kept.any():
            raise InputError(f"{cause}, which leaves none for the forest; {remedy}")
        warn(
            DroppedRowsWarning,
            f"{cause} of {len(X)}, who count in B but not in the forest, as in R; {remedy}",
        )
    return Task(X, Y, subjects, usable, kept, names, where)


def paired_task(
    X: Matrix, Y: Matrix, na_action: str, names: Sequence[str] | None, where: str
) -> Task:
    """For a forest on its own, in which each row is a subject."""
    features, targets = as_matrix(X, "X"), as_matrix(Y, "Y")
    if len(features) != len(targets) or not features.size or not targets.size:
        raise InputError(
            f"X and Y need the same rows, and at least one; they are "
            f"{features.shape} and {targets.shape}"
        )
    names = names or [f"x{index + 1}" for index in range(features.shape[1])]
    return make_task(features, targets, np.arange(len(features)), na_action, names, where)


def filled_features(task: Task) -> Floats:
    """The training cells, with the mean for each value that "na.impute" lets through."""
    features = task.X[np.ix_(task.kept, task.usable)]
    if np.isinf(features).any():
        raise InputError(f"{task.where}: a covariate is infinite, which only the forest can use")
    known = ~np.isnan(features)
    means = np.nansum(features, axis=0) / np.maximum(known.sum(axis=0), 1)
    return np.where(known, features, means)
