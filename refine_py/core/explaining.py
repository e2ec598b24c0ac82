"""A forecast split among the baseline's columns, by Shapley values.

They are sampled as by Štrumbelj and Kononenko (2014). A walk starts from a made-up patient of the
background, and puts in the real patient's answers one at a time. Each answer is credited with what
it changes, and the credits are averaged over the walks. The walks are fixed, and each is also made
backwards, which is exact for interactions of two columns.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from refine_py.base.arrays import Floats, Ints
from refine_py.base.progress import watcher
from refine_py.core import privacy
from refine_py.core.cohort import Cohort
from refine_py.core.disclosure import LEAST
from refine_py.core.fit import Fit
from refine_py.core.learners.interface import Share
from refine_py.core.linear.ridge import standardize

PATIENTS = 20
_ROWS_AT_ONCE, _CELLS_AT_ONCE = 16_384, 1 << 22

Function = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Background:
    """Made-up patients with the cohort's answers and correlations, who stand for the average."""

    rows: Floats
    # The term of each column. A text covariate's 0/1 columns share one.
    terms: tuple[str, ...]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(self.terms))

    @property
    def places(self) -> Ints:
        """Each column's term, by number."""
        numbers = {name: number for number, name in enumerate(self.names)}
        return np.array([numbers[it] for it in self.terms])

    @property
    def steps(self) -> Ints:
        """By row, the step of its walk at which each term is put in."""
        # Unlike newer generators, this one gives the same draws in every NumPy.
        stream = np.random.RandomState(0)
        return np.array([stream.permutation(len(self.names)) for _ in self.rows])


def make_background(cohort: Cohort, fit: Fit) -> Background:
    """Each term takes its quantiles, in an order drawn with the cohort's correlations."""
    terms = list(cohort.terms or cohort.columns.names)
    for column in fit.treatment.columns if fit.treatment else ():
        terms[column] = fit.treatment.name  # type: ignore[union-attr]
    background = Background(np.full((PATIENTS, len(terms)), np.nan), tuple(terms))
    baseline, stream, places = cohort.real_baseline, np.random.RandomState(0), background.places
    # Sums of subjects with random weights have the cohort's correlations.
    weights = stream.normal(size=(PATIENTS, len(baseline)))
    for place in range(len(background.names)):
        known = np.isfinite(own := baseline[:, places == place]).all(axis=1)
        if known.any():
            key = own[known] @ np.arange(1, own.shape[1] + 1)
            middles = ((np.arange(PATIENTS) + 0.5) * len(key) / PATIENTS).astype(int)
            if cohort.is_protected:
                inward = min(LEAST, len(key) // 2) - 1
                middles = middles.clip(inward, len(key) - 1 - inward)
            values = own[known][np.argsort(key, kind="stable")[middles]]
            if fit.is_compact:
                values = privacy.published_quantiles(values, own[known])
            drawn = np.einsum("ps,s->p", weights[:, known], standardize(key[:, None]).values[:, 0])
            background.rows[np.ix_(np.argsort(drawn, kind="stable"), places == place)] = values
    return background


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
    return [it / (2 * len(background.rows)) for it in sums]


def shapley_values(
    fit: Fit, background: Background, baseline: Floats, threads: int
) -> list[Floats]:
    """For each visit, patients x (the average, and each term) x items."""
    order, models = fit.columns.learner_order, list[list[Function]]()

    def learned(share: Share, states: Floats) -> Floats:
        return share(states[:, order], threads)

    def of_arms(number: int, states: Floats) -> Floats:
        blank = np.zeros((len(states), len(fit.visits[number].items)))
        # The background may be in an arm that nobody at this visit was.
        return np.nan_to_num(fit.treated(number, blank, states))

    for visit in fit.visits:
        shares = visit.learner._shares(len(background.rows))
        models.append([functools.partial(learned, it) for it in shares])
    if fit.treatment is not None:
        models += [[functools.partial(of_arms, number)] for number in range(len(fit.visits))]
    count = len(background.names)
    found = [np.empty((len(baseline), 1 + count, len(it.items))) for it in fit.visits]
    size = max(1, min(_ROWS_AT_ONCE, _CELLS_AT_ONCE // len(order)) // (2 * count))
    watcher().begin("Explaining", len(baseline))
    for start in range(0, len(baseline), size):
        rows = slice(start, start + size)
        parts = _walked(models, baseline[rows], background)
        for number, (visit, own) in enumerate(zip(fit.visits, found, strict=True)):
            own[rows, 0] = visit.stage.decode(parts[number][:, 0])
            own[rows, 1:] = np.einsum("rti,ij->rtj", parts[number][:, 1:], visit.stage.beta)
            if fit.treatment is not None:
                own[rows] += parts[len(found) + number]
        watcher().advance(len(parts[0]))
    return found
