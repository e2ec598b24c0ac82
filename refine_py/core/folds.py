"""Cross-validation folds that keep each subject's rows together."""

from __future__ import annotations

import contextvars
from collections.abc import Callable

import numpy as np

from refine_py.base.arrays import Bools, Floats, Ints
from refine_py.base.progress import watched_by, watcher
from refine_py.base.threads import in_pieces
from refine_py.base.wording import counted, marked
from refine_py.errors import CautionWarning, InputError, silenced, warn


def cross_fit(
    predict_held_out: Callable[[Bools], Floats],
    fold: Ints,
    width: int,
    where: str,
    threads: int = 1,
) -> Floats:
    """Each row's prediction by a fit that saw no row of its fold; NaN where none can be made.

    `predict_held_out(held)` fits on the rows outside the mask and predicts those inside it. Each
    fold is one step of progress.
    """
    predictions, failures = np.full((len(fold), width), np.nan), dict[int, str]()
    numbers, context = np.unique(fold), contextvars.copy_context()

    def without(number: int) -> None:
        try:
            with silenced(), watched_by(None):
                predictions[fold == number] = predict_held_out(fold == number)
        except InputError as error:
            failures[number] = marked(error).removeprefix(f"{where}: ")

    def one(place: int, _: int) -> None:
        context.copy().run(without, numbers[place])

    for _ in in_pieces(one, len(numbers), 1, threads) if len(numbers) > 1 else ():
        watcher().advance(1)
    if failures:
        lost = counted(int(np.isin(fold, list(failures)).sum()), "subject")
        warn(
            CautionWarning,
            f"{where}: {len(failures)} of {len(numbers)} folds could not be fitted, so the "
            f"held-out figures lack {lost}. The cause: {failures[min(failures)]}",
        )
    return predictions


def fold_numbers(subjects: Ints, folds: int, strata: Ints | Floats | None = None) -> Ints:
    """Each row's fold. A subject's rows share one, and those alike in `strata` are spread out."""
    _, first, subject = np.unique(subjects, return_index=True, return_inverse=True)
    if strata is not None:
        subject = np.argsort(np.argsort(strata[first], kind="stable"))[subject]
    return subject % folds
