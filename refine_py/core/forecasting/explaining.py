"""A forecast split among the baseline's columns, by Shapley values.

They are sampled as by Štrumbelj and Kononenko (2014). A walk starts from a made-up patient of the
background, and puts in the real patient's answers one at a time. Each answer is credited with what
it changes, and the credits are averaged over the walks. The walks are fixed, and each is also made
backwards, which is exact for interactions of two columns.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from refine_py.base.arrays import Floats
from refine_py.base.progress import watcher
from refine_py.core.forecasting.background import Background
from refine_py.core.forecasting.model import Model
from refine_py.core.learners.interface import Share

_ROWS_AT_ONCE, _CELLS_AT_ONCE = 16_384, 1 << 22

Function = Callable[[Floats], Floats]


def _walked(
    models: Sequence[Sequence[Function]], baseline: Floats, background: Background
) -> list[Floats]:
    """For each model, patients x (the average, and each term) x what it gives.

    A model is the mean of its shares, which take the background's rows in turn.
    """
    places, count, sums = background.places, len(background.names), [np.zeros(1)] * len(models)
    for number, (start, forwards) in enumerate(zip(background.rows, background.steps, strict=True)):
        steps = np.array([forwards, count - 1 - forwards])
        # Only a step that changes something needs a forecast. Walks x patients x steps.
        moves = np.zeros((2, len(baseline), count), dtype=bool)
        patient, column = np.nonzero(baseline != start)
        moves[[[0], [1]], patient, steps[:, places[column]]] = True
        walk, patient, step = np.nonzero(moves)
        states = np.where(steps[:, places][walk] <= step[:, None], baseline[patient], start)
        states = np.vstack([start, states])
        reached = np.maximum.accumulate(moves.cumsum().reshape(moves.shape) * moves, axis=2)
        left = np.pad(reached, ((0, 0), (0, 0), (1, 0)))[moves.nonzero()]
        terms = np.argsort(steps, axis=1)[walk, step]
        for k, shares in enumerate(models):
            values = shares[number % len(shares)](states)
            parts = np.zeros((2, len(baseline), 1 + count, values.shape[1]))
            parts[:, :, 0], parts[walk, patient, 1 + terms] = values[0], values[1:] - values[left]
            sums[k] = sums[k] + parts.sum(axis=0)
    return [total / (2 * len(background.rows)) for total in sums]


def shapley_values(
    model: Model, background: Background, baseline: Floats, threads: int
) -> list[Floats]:
    """For each visit, patients x (the average, and each term) x items."""
    order, models = model.columns.learner_order, list[list[Function]]()

    def learned(share: Share, states: Floats) -> Floats:
        return share(states[:, order], threads)

    def of_arms(number: int, states: Floats) -> Floats:
        blank = np.zeros((len(states), len(model.visits[number].items)))
        # The background may be in an arm that nobody at this visit was.
        return np.nan_to_num(model.treated(number, blank, states))

    for visit in model.visits:
        shares = visit.learner._shares(len(background.rows))
        models.append([functools.partial(learned, share) for share in shares])
    if model.treatment is not None:
        models += [[functools.partial(of_arms, number)] for number in range(len(model.visits))]
    count = len(background.names)
    found = [np.empty((len(baseline), 1 + count, len(visit.items))) for visit in model.visits]
    size = max(1, min(_ROWS_AT_ONCE, _CELLS_AT_ONCE // len(order)) // (2 * count))
    watcher().begin("Explaining", len(baseline))
    for start in range(0, len(baseline), size):
        rows = slice(start, start + size)
        parts = _walked(models, baseline[rows], background)
        for number, (visit, own) in enumerate(zip(model.visits, found, strict=True)):
            own[rows, 0] = visit.stage.decode(parts[number][:, 0])
            own[rows, 1:] = np.einsum("rti,ij->rtj", parts[number][:, 1:], visit.stage.beta)
            if model.treatment is not None:
                own[rows] += parts[len(found) + number]
        watcher().advance(len(parts[0]))
    return found
