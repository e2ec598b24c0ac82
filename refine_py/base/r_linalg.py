"""Means, rank and pseudoinverse by R's rules, where NumPy's differ."""

from __future__ import annotations

import numpy as np

from refine_py.base.arrays import Floats, Matrix, as_matrix
from refine_py.base.checks import as_number
from refine_py.errors import InputError

RANK_TOLERANCE = 1e-7
EPSILON = float(np.finfo(np.float64).eps)


def column_means(matrix: Floats) -> Floats:
    """Means summed in extended precision as in R, so that a constant column centres to zero."""
    means = (matrix.sum(axis=0, dtype=np.longdouble) / len(matrix)).astype(np.float64)
    # Where long double is no wider than double, the sum alone would leave 1e-17 behind.
    return np.where((matrix == matrix[0]).all(axis=0), matrix[0], means)


def independent_columns(matrix: Floats) -> list[int]:
    """The columns that R's rank counts: those that add 1e-7 of their own norm, left to right."""
    peaks = np.abs(matrix).max(axis=0, initial=0.0)
    counted = np.flatnonzero(peaks)
    columns = matrix[:, counted] / peaks[counted]
    columns /= np.linalg.norm(columns, axis=0)
    while counted.size:
        # Up to the first short column, R's diagonal is each column's new part.
        new_parts = np.abs(np.diagonal(np.linalg.qr(columns, mode="r")))
        short = np.flatnonzero(new_parts < RANK_TOLERANCE)
        if not short.size:
            return counted[: len(new_parts)].tolist()
        counted = np.delete(counted, short[0])
        columns = np.delete(columns, short[0], axis=1)
    return []


def rank(matrix: Floats) -> int:
    return len(independent_columns(matrix))


def pinv_svd(A: Matrix, tol: float | None = None) -> Floats:
    """Invert a matrix, or find its pseudoinverse, the way that beta is found from B.

    Parameters
    ----------
    A : matrix
        Of any shape, with finite values.
    tol : float, optional
        Singular values at or under this are dropped. The default is the larger dimension x the
        largest singular value x machine epsilon.

    Returns
    -------
    array
        With the shape of A's transpose.

    Examples
    --------
    >>> import refine_py as rp
    >>> rp.pinv_svd([[2, 0], [0, 4]]).diagonal().tolist()
    [0.5, 0.25]
    """
    matrix = as_matrix(A, "A")
    if not matrix.size or not np.isfinite(matrix).all():
        raise InputError("A must hold at least one value, and only finite ones")
    left, singular, right = np.linalg.svd(matrix, full_matrices=False)
    cut = max(matrix.shape) * singular[0] * EPSILON if tol is None else as_number(tol, "tol", 0)
    inverted = np.divide(1.0, singular, out=np.zeros_like(singular), where=singular > cut)
    return (right.T * inverted) @ left.T
