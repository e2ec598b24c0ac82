"""Noise for a compact model's coefficients, which are so many that rounding would not do.

One person moves all of them in one pattern, which the difference of two models would show. The
noise is larger than that pull, and small beside the sampling error. It is drawn from a digest of
the data, so the same data give the same model, and fitting again cannot average it away.
"""

from __future__ import annotations

import hashlib

import numpy as np

from refine_py.base.arrays import Floats

# The noise's standard deviation, over one person's pull on the same figures.
STRENGTH = 2.0
# At most this share of the errors' variance is added to a forecast's.
MOST_COST = 0.0015
# Learners shrink away what varies less than this, in standard scores, so it needs less noise.
SHRUNK_BELOW = 1.0


def generator_for(*data: Floats) -> np.random.Generator:
    # In half precision of standard scores, which no library's rounding changes.
    digest = hashlib.sha256()
    for array in data:
        centred = np.nan_to_num(array - np.fmin.reduce(array, axis=0))
        sizes = centred.max(axis=0)
        digest.update(
            np.round(centred / np.where(sizes > 1e-12, sizes, 1) * 1021.3 + 0.17)
            .astype("<i4")
            .tobytes()
        )
    return np.random.default_rng(int.from_bytes(digest.digest()))


def _power(matrix: Floats, power: float, added: float = 0.0) -> Floats:
    """Of a symmetric matrix. It does not depend on the signs that a library gives the axes."""
    strengths, axes = np.linalg.eigh(matrix)
    return np.asarray((axes * (strengths.clip(0) + added) ** power) @ axes.T)


def like_errors(generator: np.random.Generator, errors: Floats, rows: int) -> Floats:
    """Normal draws with the errors' spreads and correlations."""
    known = np.nan_to_num(errors)
    spread = np.sqrt((known**2).sum(axis=0) / np.maximum(np.isfinite(errors).sum(axis=0), 1))
    scores = known / np.where(spread > 0, spread, 1)
    root = _power(0.95 * scores.T @ scores / len(scores), 0.5, 0.05)
    return np.asarray(generator.normal(size=(rows, len(root))) @ root * spread)


def coefficient_noise(
    generator: np.random.Generator, terms: Floats, errors: Floats, most_cost: float = MOST_COST
) -> Floats:
    """Terms x outputs, for a regression on rows x terms in standard scores. A term that is always
    0 gets none."""
    used, people = np.abs(terms).max(axis=0) > 1e-9, len(terms)
    found = np.zeros((len(used), errors.shape[1]))
    if used.any():
        gram = terms[:, used].T @ terms[:, used] / people
        strengths = np.linalg.eigvalsh(gram).clip(0)
        dimensions = (strengths / (strengths + SHRUNK_BELOW)).sum()
        cost = min((STRENGTH * dimensions / people) ** 2, most_cost)
        draws = like_errors(generator, errors, len(gram))
        found[used] = np.sqrt(cost / dimensions) * _power(gram, -0.5, SHRUNK_BELOW) @ draws
    return found


def noisy_correlation(correlation: Floats, values: Floats) -> Floats:
    """That of `values`. The result may have no inverse."""
    width, varied = len(correlation), np.fmax.reduce(values) > np.fmin.reduce(values)
    draws = np.triu(generator_for(values).normal(size=(width, width)), 1) * np.outer(varied, varied)
    size = min(STRENGTH * np.sqrt(width) / len(values), 0.5 / np.sqrt(len(values)))
    return np.asarray(correlation + size * (draws + draws.T))
