"""Simulated cohorts whose true beta, or true nonlinear course, is known."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd


def true_reconstruction(items: int) -> Any:
    """A true B: unequal persistence, a shared factor, and real effects of one item on another."""
    B = np.diag(np.linspace(0.45, 0.7, items)) + 0.15 / items
    for item in range(0, items - 1, 2):
        B[item, item + 1] += 0.25 * (-1) ** (item // 2)
    return B


def linear_cohort(rng: Any, subjects: int, items: int, visits: int = 1) -> tuple[Any, list[Any]]:
    """X0 = Xt B + noise holds at every visit, so each true beta is B's inverse."""
    B = true_reconstruction(items)
    followup_covariance = 0.7 * np.eye(items) + 0.3
    baseline_covariance = B.T @ followup_covariance @ B + 0.4 * np.eye(items)
    forward = np.linalg.solve(baseline_covariance, B.T @ followup_covariance)
    noise = followup_covariance - forward.T @ baseline_covariance @ forward
    Y0 = rng.multivariate_normal(np.zeros(items), baseline_covariance, subjects)
    followups = [
        {
            "Yt": Y0 @ forward + rng.multivariate_normal(np.zeros(items), noise, subjects),
            "idx0": np.arange(subjects),
        }
        for _ in range(visits)
    ]
    return Y0, followups


def nonlinear_cohort(rng: Any, subjects: int, items: int = 6) -> tuple[Any, Any]:
    """Baselines and a follow-up, most of whose signal no linear model can follow."""
    X = rng.normal(size=(subjects, items))
    neighbour = np.roll(X, 1, axis=1)
    course = 0.4 * X + 2 * np.abs(X) * (neighbour > 0) + np.cos(2 * X[:, :1])
    return X, course + 0.3 * rng.normal(size=X.shape)


def trial(rng: Any, subjects: int, shares: Any, items: int = 17) -> tuple[dict[str, Any], float]:
    """`refine_fit`'s data for a randomised trial, and the last arm's true effect on the total.

    Each further arm lowers every item by 0.3 more, and spreads the answers more widely.
    """
    arm = rng.permutation(np.searchsorted(np.cumsum(shares) * subjects, np.arange(subjects) + 0.5))
    before = 2 + 0.6 * rng.normal(size=(subjects, 1)) + 0.7 * rng.normal(size=(subjects, items))
    course = 0.4 * (1 + 0.25 * arm[:, None]) * rng.normal(size=(subjects, 1))
    after = 0.5 * before - 0.3 * arm[:, None] + course + 0.6 * rng.normal(size=before.shape)
    Y0 = pd.DataFrame(before).add_prefix("q").assign(arm=arm)
    data = {"Y0": Y0, "followups": [{"Yt": after, "idx0": np.arange(subjects)}], "z_idx": ["arm"]}
    return data, -0.3 * items * (len(shares) - 1)
