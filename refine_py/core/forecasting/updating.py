"""What a patient's surprise at one visit says about their surprise at a later one."""

from __future__ import annotations

import numpy as np

from refine_py.base.arrays import Floats
from refine_py.core.linear.ridge import best_mix, penalty_by_gcv
from refine_py.core.noise import coefficient_noise, generator_for

# With fewer subjects at both visits, nothing is learned.
LEAST_SUBJECTS = 15


def _scaled(errors: Floats) -> tuple[Floats, Floats]:
    """Not centred, so that a patient who is on course keeps the forecast."""
    size = np.sqrt(np.mean(errors**2, axis=0))
    size[size <= 1e-12 * size.max()] = np.inf
    return errors / size, size


def fit_update(earlier: Floats, later: Floats, same_item: Floats) -> tuple[Floats, Floats]:
    """Slopes from the earlier errors to the later, and each subject's shift as if held out.

    It is a ridge regression, shrunk toward each item following itself and the shared factor.
    """
    (x, x_size), (y, y_size) = _scaled(earlier), _scaled(later)
    shared = np.linalg.eigh(x.T @ x + same_item @ (y.T @ y) @ same_item.T)[1][:, -1]
    prior = best_mix(x, y, [same_item, np.outer(shared, shared) @ same_item])
    unexplained = y - x @ prior
    left, sizes, right = np.linalg.svd(x, full_matrices=False)
    along = sizes[:, None] * (left.T @ unexplained)
    gain = penalty_by_gcv(sizes**2, along, unexplained, 2, 1 / 2)
    slopes = prior + right.T @ (along * gain[:, None])
    held_out = y - (y - x @ slopes) / (1 - left**2 @ (gain * sizes**2))[:, None]
    y_size = np.where(np.isinf(y_size), 0, y_size)
    return slopes * y_size / x_size[:, None], held_out * y_size


def noisy_update(slopes: Floats, earlier: Floats, later: Floats) -> Floats:
    """For a compact model."""
    scores, size = _scaled(earlier)
    noise = coefficient_noise(generator_for(earlier, later), scores, later - earlier @ slopes)
    return np.asarray(slopes + noise / size[:, None])
