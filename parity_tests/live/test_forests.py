import warnings

import numpy as np
import pytest

import refine_py
from parity_tests.forests import forest_difference, forest_problem

DEFAULTS = {"nodesize": 5, "bootstrap": "by.root", "samptype": "swr", "na.action": "na.omit"}


def test_generated_forest(case_seed):
    assert forest_difference(*forest_problem(case_seed), seed=case_seed) is None


@pytest.mark.parametrize(
    ("rows", "targets"), [(9000, 2), (300, 16), (300, 19), (300, 24), (200, 45)]
)
def test_many_distinct_values_and_many_targets(rows, targets):
    rng = np.random.default_rng(rows + targets)
    X, Y = rng.normal(size=(rows, 5)), rng.normal(size=(rows, targets))
    assert forest_difference(X, Y, DEFAULTS | {"ntree": 3, "mtry": 2}, X[:50], seed=1) is None


def test_infinite_covariates():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(80, 3)), rng.normal(size=(80, 2))
    # R stops when it cuts at -inf, so only rows to predict can have that.
    X[:9, 0] = np.inf
    new = np.vstack([X, -X])
    assert forest_difference(X, Y, DEFAULTS | {"ntree": 9, "mtry": 2}, new, seed=1) is None


@pytest.mark.parametrize("level", [10, 50, 95, 400, 10_000])
def test_one_large_target_matches_unless_the_port_warns(level):
    rng = np.random.default_rng(level)
    X, Y = rng.integers(0, 9, (300, 4)).astype(float), level * rng.normal(1, 0.2, (300, 1))
    options = DEFAULTS | {"ntree": 1000, "mtry": 3}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        refine_py.refine_fit_h_rf(X, Y, rf_params=options, seed=1)
    warned = any(it.category is refine_py.RoundingTieWarning for it in caught)
    assert warned == (level >= 400)
    assert warned == (forest_difference(X, Y, options, X, seed=1) is not None)


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize(
    ("rows", "targets", "mtry", "nsplit"),
    [
        (64, 12, 4, 10),
        (65, 16, 5, 32),
        (400, 17, 9, 33),
        (400, 20, 8, 15),
        (400, 21, 3, 16),
        (400, 36, 12, 0),
        (400, 57, 2, 200),
        (9000, 2, 3, 10),
    ],
)
def test_sizes_at_which_the_kernel_changes_method(rows, targets, mtry, nsplit, missing):
    rng = np.random.default_rng(rows + targets)
    X = rng.normal(size=(rows, 12))
    Y = np.tanh(X @ rng.normal(size=(12, targets))) + rng.normal(size=(rows, targets))
    for column, levels in enumerate([2, 4, 11, 12, 16, 17, 64, 65]):
        X[:, column] = X[:, column].argsort().argsort() * levels // rows
    Y[X[:, 0] == 0, -1] = 0
    new = X[:40].copy()
    X[::5, [1, 9]] = np.nan if missing else X[::5, [1, 9]]
    options = {"ntree": 3, "nodesize": 2, "mtry": mtry, "nsplit": nsplit, "na.action": "na.impute"}
    options |= {"bootstrap": "none" if rows < 100 else "by.root", "samptype": "swr"}
    assert forest_difference(X, Y, options, new, seed=targets) is None
