"""A visit's answers, some of them blank, regressed on what was known before it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from refine_py.base.arrays import Floats, Ints
from refine_py.core.linear.ridge import penalty_by_gcv
from refine_py.core.missing.gaussian import (
    Gaussian,
    expect_and_maximize,
    leading_component,
    standardize_known,
)

# The subjects that count against each item following itself, and against the shared factor.
PATTERN_PRIOR = 2


@dataclass(frozen=True)
class Block:
    """Standard scores of all subjects. Those that are items have their names."""

    scores: Floats
    items: tuple[str, ...] = ()

    @cached_property
    def factor(self) -> Floats:
        return leading_component(self.scores)


@dataclass(frozen=True)
class Regression:
    levels: Floats
    slopes: Floats
    # The answers with each blank's expected value.
    filled: Floats
    # For a subject whom it has not seen.
    errors: Gaussian
    # How much larger their errors are than those of the subjects it has seen.
    stretch: float

    def expected(self, groups: Floats, blocks: Sequence[Block]) -> Floats:
        return groups @ self.levels + np.hstack([block.scores for block in blocks]) @ self.slopes


def _patterns(blocks: Sequence[Block], items: Sequence[str], factor: Floats) -> Floats:
    """For each block of items, the slopes of each item on itself and of factor on factor."""
    ends, found = np.cumsum([block.scores.shape[1] for block in blocks]), []
    for block, end in zip(blocks, ends, strict=True):
        if block.items:
            pair = np.zeros((2, ends[-1], len(items)))
            pair[0, end - len(block.items) : end] = np.equal.outer(block.items, items)
            pair[1, end - len(block.items) : end] = np.outer(block.factor, factor)
            found += [side for side in pair if side.any()]
    return np.array(found)


def regress(
    answers: Floats, items: Sequence[str], rows: Ints, groups: Floats, blocks: Sequence[Block]
) -> Regression:
    """A ridge regression toward `_patterns`, with a free level for each 0/1 column of `groups`.

    What makes people leave is mostly their overall state, which the patterns leave unshrunk.
    """
    y, to_levels = standardize_known(answers), np.linalg.pinv(groups[rows])
    features = np.hstack([block.scores[rows] for block in blocks])
    x = features - groups[rows] @ (to_levels @ features)
    start = y.values
    if np.isnan(start).any():
        start = expect_and_maximize(start, lambda vector: groups[rows] @ (to_levels @ vector))[0]
    centred, gram = start - groups[rows] @ (to_levels @ start), x.T @ x
    patterns = _patterns(blocks, items, leading_component(centred))
    flat = patterns.reshape(len(patterns), -1)
    normal = flat @ (gram @ patterns).reshape(flat.shape).T
    normal += PATTERN_PRIOR * np.diag((flat**2).sum(axis=1))
    strengths, axes = np.linalg.eigh(gram)

    def prior_for(cross: Floats) -> Floats:
        return np.tensordot(np.linalg.solve(normal, flat @ cross.ravel()), patterns, axes=1)

    left = centred - x @ prior_for(x.T @ centred)
    gain = penalty_by_gcv(strengths, axes.T @ (x.T @ left), left, groups.shape[1] + 1, 1 / 2)

    def coefficients(filled: Floats) -> tuple[Floats, Floats]:
        prior = prior_for(cross := x.T @ filled)
        slopes = prior + axes @ (gain[:, None] * (axes.T @ (cross - gram @ prior)))
        return to_levels @ (filled - features @ slopes), slopes

    def fitted_to(filled: Floats) -> Floats:
        levels, slopes = coefficients(filled)
        return groups[rows] @ levels + features @ slopes

    filled, errors = expect_and_maximize(y.values, fitted_to, start)
    levels, slopes = coefficients(filled)
    stretch = 1 / max(1 - (groups.shape[1] + gain @ strengths) / len(rows), 1 / 2)
    return Regression(
        y.mean + levels * y.spread,
        slopes * y.spread,
        np.where(np.isnan(answers), y.mean + filled * y.spread, answers),
        Gaussian(errors.mean, errors.spread * y.spread * stretch, errors.correlation),
        stretch,
    )
