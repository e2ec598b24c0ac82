"""What a learner is asked to learn, after R's rules for missing values."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from refine_py.arrays import Bools, Floats, Ints
from refine_py.errors import DroppedRowsWarning, InputError, counted, quoted, silenced, warn
from refine_py.progress import watched_by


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
            f"{where}: a target is missing or infinite in row {np.flatnonzero(~kept)[0]}; "
            "leave that row out"
        )
    if na_action == "na.omit":
        kept &= ~missing[:, usable].any(axis=1)
    if not kept.all():
        blamed = quoted(np.array(names)[missing.any(axis=0) & usable]) or "a target"
        cause = f"{where}: {blamed} is missing for {counted(int((~kept).sum()), 'subject')}"
        remedy = 'pass na_action="na.impute" to keep them'
        if not kept.any():
            raise InputError(f"{cause}, which leaves none for the forest; {remedy}")
        warn(
            DroppedRowsWarning,
            f"{cause} of {len(X)}, who count in B but not in the forest, as in R; {remedy}",
        )
    return Task(X, Y, subjects, usable, kept, names, where)


def cross_fit(
    predict_held_out: Callable[[Bools], Floats], subjects: Ints, width: int, folds: int = 5
) -> Floats:
    """Each row's prediction by a fit that saw no row of its subject; NaN where none can be made.

    `predict_held_out(held)` fits on the rows outside the mask and predicts those inside it.
    """
    fold = fold_numbers(subjects, folds)
    predictions = np.full((len(subjects), width), np.nan)
    for number in range(fold.max() + 1 if fold.any() else 0):
        with silenced(), watched_by(None), contextlib.suppress(InputError):
            predictions[fold == number] = predict_held_out(fold == number)
    return predictions


def fold_numbers(subjects: Ints, folds: int) -> Ints:
    """Each row's fold. A subject's rows share one, so that no copy predicts another."""
    return np.unique(subjects, return_inverse=True)[1] % folds
