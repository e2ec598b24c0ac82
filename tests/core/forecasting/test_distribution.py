"""A patient's distribution of answers, against simulations whose truth is known."""

import numpy as np
import pytest
from scipy import stats

from refine_py.core.codebook import scale_seen
from refine_py.core.forecasting.ordinal import fit_distribution
from refine_py.core.forecasting.scales import Scales
from refine_py.core.scores import event_scores, forecast_scores

# Each turns a forecast and a standard normal into an answer.
KINDS = {
    "normal": lambda f, e: f + e,
    "nearly exact": lambda f, e: f + 0.1 * e,
    "skewed": lambda f, e: np.exp(0.5 * (f + e)),
    "widening": lambda f, e: f + (1 + 0.25 * f.clip(-2, 2)) * e,
    "floor": lambda f, e: np.maximum(f + e, 0),
    "total": lambda f, e: np.round(6 + 5 * (f + e)).clip(0, 60),
    "rating": lambda f, e: np.round(0.6 + 0.7 * (f + e)).clip(0, 3),
    "uneven rating": lambda f, e: np.array([0, 10, 35, 100])[np.digitize(f + e, [-1, 0.5, 2])],
    "yes or no": lambda f, e: (f + e > 1) * 1.0,
}


def learned(kind, count, rng):
    (f, e), (new, noise) = rng.normal(size=(2, count, 1)), rng.normal(size=(2, 3000, 1))
    y, answers = KINDS[kind](f, e).astype(float), KINDS[kind](new, noise)
    scale = Scales(*np.array(scale_seen(np.append(y, answers), hidden=False))[:, None])
    slope, level = np.polyfit(f.ravel(), y.ravel(), 1)
    distribution = fit_distribution(y, level + slope * f, f * np.nan, scale)
    return distribution, scale, level + slope * new, answers


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("count", "least"), [(1500, 0.87), (60, 0.85)])
def test_intervals_cover_every_third_and_stay_on_the_scale(kind, count, least):
    rng, covered = np.random.default_rng(count), []
    for _ in range(20):
        distribution, scale, forecasts, answers = learned(kind, count, rng)
        lower, upper = distribution.interval(scale, forecasts, forecasts * np.nan, 0.9)
        assert scale.low <= lower.min() <= upper.max() <= scale.high
        inside = ((lower <= answers) & (answers <= upper))[np.argsort(forecasts.ravel())]
        covered.append(inside.reshape(3, -1).mean(axis=1))
    assert np.mean(covered, axis=0).min() >= least
    assert scale.step or kind == "floor" or np.mean(covered) <= 0.935


@pytest.mark.parametrize("kind", KINDS)
def test_probabilities_are_right_on_average(kind):
    distribution, scale, forecasts, answers = learned(kind, 3000, np.random.default_rng(1))
    for limit in np.quantile(answers, [0.1, 0.4, 0.8]):
        limits = np.full(len(answers), limit)
        chances = distribution.probability_up_to(
            0, scale, forecasts.ravel(), limits * np.nan, limits
        )
        assert chances.mean() == pytest.approx((answers <= limit).mean(), abs=0.03)


def test_a_weight_counts_as_so_many_copies():
    rng = np.random.default_rng(0)
    copies, (answers, forecasts) = rng.integers(0, 3, 50), rng.integers(0, 4, (2, 50, 1)) * 1.0
    y, f = (np.repeat(it, copies) for it in (answers, forecasts))
    found = {k: it.item() for k, it in forecast_scores(copies[None], answers, forecasts).items()}
    r2, slope = 1 - np.mean((y - f) ** 2) / y.var(), np.polyfit(f, y, 1)[0]
    expected = {"r2": r2, "mae": np.abs(y - f).mean(), "bias": (f - y).mean(), "slope": slope}
    assert found == pytest.approx(expected)
    found = event_scores(copies[None], (answers.ravel() > 1) * 1.0, forecasts.ravel() / 3)
    pairs = (y > 1).sum() * (y <= 1).sum()
    assert found["auc"] == pytest.approx(stats.mannwhitneyu(f[y > 1], f[y <= 1])[0] / pairs)
    assert found["brier"] == pytest.approx(np.mean((f / 3 - (y > 1)) ** 2))
