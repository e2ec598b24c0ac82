"""What the paper proves, on seeded simulations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.known_truth import linear_cohort, true_reconstruction
from refine_py import generate_synthetic_data, refine_fit, refine_fit_B, refine_predict

SEEDS = st.integers(0, 2**31 - 1)


@given(SEEDS, st.integers(1, 7), st.sampled_from(["ols", "ridge", "aligned", "pooled"]))
def test_beta_undoes_B(seed, items, reconstruction):
    data = generate_synthetic_data(120, items, 1, 2, seed=seed)
    linear = refine_fit_B(**data, reconstruction=reconstruction)
    for B, beta in zip(linear.B_list, linear.beta_list, strict=True):
        np.testing.assert_allclose(B @ beta, np.eye(items), atol=1e-8)


def leaf_numbers(column, threshold, X):
    """An independent walk of a tree in preorder."""
    leaves, nodes = np.empty(len(X), dtype=int), iter(range(len(column)))

    def visit(rows):
        node = next(nodes)
        if column[node] < 0:
            leaves[rows] = node
        else:
            left = X[rows, column[node]] <= threshold[node]
            visit(rows[left])
            visit(rows[~left])

    visit(np.arange(len(X)))
    return leaves


@given(SEEDS, st.integers(1, 5))
def test_forecasts_are_weighted_means_of_follow_up_answers(seed, items):
    data = generate_synthetic_data(60, items, 1, 1, seed=seed)
    model, visit = refine_fit(**data, ntree=4, bootstrap="none", seed=seed), data["followups"][0]
    weights = np.zeros((60, len(visit["idx0"])))
    for tree in range(4):
        leaves = leaf_numbers(*model.h_models_list[0].tree(tree), data["Y0"])
        neighbours = leaves[:, None] == leaves[visit["idx0"]]
        weights += neighbours / neighbours.sum(axis=1, keepdims=True) / 4
    np.testing.assert_allclose(
        refine_predict(model, data["Y0"])[0], weights @ visit["Yt"], atol=1e-8
    )


def test_betas_error_falls_as_one_over_root_n():
    rng, sizes = np.random.default_rng(0), [400, 1600, 6400, 25600]
    truth = np.linalg.inv(true_reconstruction(4))

    def error(subjects):
        return np.linalg.norm(refine_fit_B(*linear_cohort(rng, subjects, 4)).beta_list[0] - truth)

    errors = [np.mean([error(subjects) for _ in range(25)]) for subjects in sizes]
    assert np.polyfit(np.log(sizes), np.log(errors), 1)[0] == pytest.approx(-0.5, abs=0.05)


def test_only_dropout_that_depends_on_baseline_leaves_forecasts_consistent():
    rng = np.random.default_rng(0)

    def course(X):
        return X + np.tanh(2 * X[:, ::-1]) / 2

    def error(subjects, by_baseline):
        X, new = rng.uniform(-2, 2, (subjects, 2)), rng.uniform(-2, 2, (2000, 2))
        Y = course(X) + rng.normal(size=X.shape)
        driver = X[:, 0] if by_baseline else 3 * (Y - course(X))[:, 0]
        rows = np.flatnonzero(rng.random(subjects) < 1 / (1 + np.exp(driver)))
        visit = {"Yt": Y[rows], "idx0": rows}
        model = refine_fit(X, [visit], ntree=60, nodesize=round(subjects**0.45), seed=1)
        return np.sqrt(np.mean((refine_predict(model, new)[0] - course(new)) ** 2))

    small, medium, large = (error(subjects, True) for subjects in (300, 3000, 30000))
    assert small > medium > large
    assert large < small / 2
    assert error(30000, by_baseline=False) > 0.4
