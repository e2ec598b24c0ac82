import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from refine_py import pinv_svd
from refine_py.base.r_linalg import column_means, independent_columns


@given(st.floats(-1e12, 1e12), st.integers(1, 5000))
def test_a_constant_centres_to_exactly_zero(value, rows):
    assert column_means(np.full((rows, 1), value))[0] == value


@pytest.mark.parametrize(
    ("matrix", "counted"),
    [
        ([[1, 1], [0, 2e-7]], [0, 1]),
        ([[1, 1], [0, 5e-8]], [0]),
        ([[1, 0], [0, 1e-200]], [0, 1]),
        ([[0, 1, 2, 0], [0, 1, 2, 1]], [1, 3]),
        ([[0, 0]], []),
    ],
)
def test_a_column_counts_by_its_own_norm(matrix, counted):
    assert independent_columns(np.array(matrix, dtype=float)) == counted


def test_pseudoinverse_keeps_only_values_strictly_above_the_tolerance():
    np.testing.assert_array_equal(pinv_svd(np.diag([4, 0.5]), tol=0.5), np.diag([0.25, 0]))
    np.testing.assert_array_equal(pinv_svd(np.zeros((2, 3))), np.zeros((3, 2)))
