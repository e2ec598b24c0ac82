"""Additive models from R's mgcv, through the bridge."""

from __future__ import annotations

import warnings

import numpy as np

import r_reference
from refine_py.base.arrays import Floats, Ints
from refine_py.errors import MissingExtraError

DEFAULT_BASIS = 10

_FIT = """function(X, Y, new, basis) {
  colnames(X) <- colnames(new) <- columns <- paste0("x", seq_len(ncol(X)))
  labels <- ifelse(basis >= 3, sprintf("s(%s)", columns), columns)
  terms <- ifelse(basis >= 3, sprintf("s(%s, k = %d)", columns, as.integer(basis)), columns)
  formula <- stats::reformulate(terms[basis >= 2], "y", env = asNamespace("mgcv"))
  lapply(seq_len(ncol(Y)), function(j) {
    parts <- matrix(0, nrow(new), ncol(X) + 1L, dimnames = list(NULL, c(labels, "constant")))
    parts[, "constant"] <- Y[1L, j]
    if (stats::var(Y[, j]) > 0) {
      model <- mgcv::gam(formula, data = data.frame(X, y = Y[, j]))
      found <- mgcv::predict.gam(model, data.frame(new), type = "terms")
      parts[, colnames(found)] <- found
      parts[, "constant"] <- attr(found, "constant")
    }
    parts
  })
}"""


def require_mgcv() -> None:
    try:
        found = r_reference.run_r('function() requireNamespace("mgcv", quietly = TRUE)')[0]
    except r_reference.BridgeUnavailableError as error:
        raise MissingExtraError(f"mgcv needs the bridge to R. {error}") from error
    if not found:
        raise MissingExtraError('the R package mgcv is missing; in R, run install.packages("mgcv")')


def basis_sizes(features: Floats, subjects: int) -> Ints:
    """Each column's k: mgcv's 10, or fewer if its distinct values or the subjects cannot bear that.

    2 is a linear term, and 1 is none.
    """
    distinct = np.array([len(np.unique(column)) for column in features.T])
    for most in range(DEFAULT_BASIS, 2, -1):
        if (np.minimum(distinct, most) - 1).sum() + 1 < subjects:
            return np.minimum(distinct, most)
    return np.minimum(distinct, 2)


def additive_terms(features: Floats, answers: Floats, new: Floats, subjects: int) -> list[Floats]:
    """For each item: new rows x (a term for each column, then the constant)."""
    with warnings.catch_warnings():
        # mgcv remarks on slow convergence and on rank, and still returns its fit.
        warnings.simplefilter("ignore", r_reference.RWarning)
        return list(
            r_reference.run_r(_FIT, features, answers, new, basis_sizes(features, subjects), seed=1)
        )
