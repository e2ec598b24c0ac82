import warnings

import numpy as np
import pytest

import refine_py
from parity_tests.forests import forest_difference
from tests.forest_problems import KERNEL_SIZES, forest_problem, sized_problem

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
@pytest.mark.parametrize("sizes", KERNEL_SIZES, ids=str)
def test_sizes_at_which_the_kernel_changes_method(sizes, missing):
    assert forest_difference(*sized_problem(*sizes, missing), seed=sizes[1]) is None
