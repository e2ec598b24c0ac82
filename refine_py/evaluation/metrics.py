"""The paper's metrics. The manual gives the choices that it leaves open."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from refine_py.base.arrays import Floats, Ints
from refine_py.base.r_linalg import column_means
from refine_py.core.diagnostics.accuracy import correlations, defined_mean, r_squared
from refine_py.core.linear.ridge import choose_penalty, ridge, standardize


def forward_correlation(observed: Floats, predicted: Floats) -> float:
    return defined_mean(correlations(observed, predicted))


def mean_r2(observed: Floats, predicted: Floats) -> float:
    return defined_mean(r_squared(observed, predicted))


def backward_correlation(
    train_answers: Floats, train_terms: Floats, subjects: Ints, answers: Floats, terms: Floats
) -> float:
    """How well a ridge, fitted on the draw, recovers a representation from held-out answers.

    Terms are rows x baseline items x parts. An item's parts are pooled into one correlation.
    """
    features, (rows, items, parts) = standardize(train_answers), train_terms.shape
    centred = train_terms - column_means(train_terms)
    sizes = np.sqrt((centred**2).mean(axis=(0, 2), keepdims=True))
    targets = (centred / np.where(sizes, sizes, 1.0)).reshape(rows, -1)
    slopes = ridge(features.values, targets, choose_penalty(features.values, targets, subjects))[0]
    recovered = ((answers - features.mean) / features.spread @ slopes).reshape(-1, items, parts)

    def by_item(values: Floats) -> Floats:
        return (values - column_means(values)).transpose(0, 2, 1).reshape(-1, items)

    return forward_correlation(by_item(terms), by_item(recovered))


def diagonal_cosine(contributions: Floats, positions: Sequence[int] | None) -> float:
    """The cosine between a baseline x follow-up matrix and its same-item entries alone."""
    size = np.linalg.norm(contributions)
    if positions is None or not size:
        return math.nan
    return float(np.linalg.norm(contributions[positions, range(len(positions))]) / size)


def contribution_matrix(attributions: Floats) -> Floats:
    """The mean absolute attribution about its mean, as is usual for SHAP values."""
    return np.abs(attributions - attributions.mean(axis=0)).mean(axis=0)
