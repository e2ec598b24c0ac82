"""Cross-validation folds that keep each subject's rows together."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

import numpy as np

from refine_py.base.arrays import Bools, Floats, Ints
from refine_py.base.progress import watched_by
from refine_py.errors import InputError, silenced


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
