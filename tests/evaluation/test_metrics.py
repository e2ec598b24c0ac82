import numpy as np
import pandas as pd
import pytest

from refine_py.evaluation import metrics
from refine_py.report.evaluation_charts import pareto_front

OBSERVED = np.array([[1.0, 2, 5], [2, 4, 5], [3, 6, 5]])


def test_correlation_forgives_what_r2_does_not():
    assert metrics.forward_correlation(OBSERVED, 2 * OBSERVED + 1) == pytest.approx(1)
    assert metrics.forward_correlation(OBSERVED, -OBSERVED) == pytest.approx(-1)
    assert metrics.mean_r2(OBSERVED, OBSERVED + 1) == pytest.approx((1 - 3 / 2 + 1 - 3 / 8) / 2)


def test_a_constant_forecast_scores_zero_and_a_constant_item_is_left_out():
    mean = np.tile(OBSERVED.mean(axis=0), (3, 1))
    assert metrics.forward_correlation(OBSERVED, mean) == metrics.mean_r2(OBSERVED, mean) == 0
    assert np.isnan(metrics.forward_correlation(OBSERVED[:, 2:], mean[:, 2:]))


@pytest.mark.parametrize(
    ("matrix", "positions", "cosine"),
    [
        (np.eye(3), [0, 1, 2], 1),
        (np.ones((4, 4)), range(4), 0.5),
        (1 - np.eye(2), [0, 1], 0),
        ([[3], [4]], [1], 0.8),
    ],
)
def test_cosine(matrix, positions, cosine):
    assert metrics.diagonal_cosine(np.array(matrix), positions) == pytest.approx(cosine)


def test_contributions_ignore_an_attributions_level():
    assert metrics.contribution_matrix(np.array([9.0, 13]).reshape(2, 1, 1)).item() == 2


@pytest.mark.parametrize(("noise", "expected"), [(0, 1), (1, 0.5**0.5), (1e4, 0)])
@pytest.mark.parametrize("parts", [[1], [5, -2, 0]])
def test_backward_correlation(noise, expected, parts):
    rng = np.random.default_rng(0)
    answers = rng.normal(size=(6000, 3))
    terms = (answers[:, ::-1] + noise * rng.normal(size=answers.shape))[:, :, None] * parts + 7
    found = metrics.backward_correlation(
        answers[:3000], terms[:3000], np.arange(3000), answers[3000:], terms[3000:]
    )
    assert found == pytest.approx(expected, abs=0.03)


def test_the_pareto_front():
    points = pd.DataFrame({"forward": [1, 2, 3, 2, 4], "backward": [3, 2, 1, 1, np.nan]})
    assert sorted(pareto_front(points).index) == [0, 1, 2]
