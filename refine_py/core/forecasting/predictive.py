"""What surrounds a visit's point forecasts: their distributions, and their updates."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from refine_py.base.arrays import Floats
from refine_py.base.checks import as_number
from refine_py.base.stored import Sizes, require, shareable
from refine_py.core.events import Event
from refine_py.core.forecasting.distribution import Distribution
from refine_py.core.forecasting.scales import Scales
from refine_py.core.missing.gaussian import Gaussian
from refine_py.errors import InputError

PERCENTS = np.arange(50, 100)


def checked_level(level: float) -> float:
    if not 0.5 <= as_number(level, "level") <= 0.99:
        raise InputError(f"an interval's level must be from 0.5 to 0.99, not {level!r}")
    return float(level)


def half_width(half_widths: Floats, level: float) -> Floats:
    """From a row for each of PERCENTS. A level between two of those gets the wider interval."""
    return half_widths[math.ceil(round(100 * checked_level(level), 9)) - PERCENTS[0]]


@dataclass(frozen=True)
class Update:
    # From the earlier visit's errors to this one's.
    slopes: Annotated[Floats, shareable("earlier_items", "items")]
    distribution: Annotated[Distribution, shareable()]


@dataclass(frozen=True, eq=False)
class PredictiveDistribution:
    scale: Annotated[Scales, shareable()]
    from_baseline: Annotated[Distribution, shareable()]
    # By the earlier visit's number.
    updates: Annotated[dict[int, Update], shareable()]
    # See `Scales.slack`.
    slack: Annotated[Floats, shareable("outputs")]
    # Those of the items' forecasts, if a part-filled form at this visit can update later ones.
    errors: Annotated[Gaussian | None, shareable(width="items")]

    def _check(self, sizes: Sizes) -> None:
        earlier = dict(enumerate(sizes["model"].visits[: sizes["number"]]))
        for number, update in self.updates.items():
            require(
                number in earlier and len(update.slopes) == len(earlier[number].items),
                "a visit is updated from one that does not come before it",
            )

    def interval(
        self,
        distribution: Distribution,
        forecasts: Floats,
        baselines: Floats,
        level: float,
        blank_variance: Floats | None = None,
    ) -> tuple[Floats, Floats]:
        lower, upper = distribution.interval(
            self.scale, forecasts, baselines, level, blank_variance
        )
        low, high, _ = self.scale
        return np.maximum(lower - self.slack, low), np.minimum(upper + self.slack, high)

    def probability(
        self,
        event: Event,
        output: int,
        distribution: Distribution,
        forecasts: Floats,
        baselines: Floats,
        blank_variance: Floats | None = None,
    ) -> Floats:
        own = forecasts[:, output], baselines[:, output]
        ends = event.ends(own[1], self.scale.tolerance[output])
        below, up_to = (
            distribution.probability_up_to(output, self.scale, *own, end, blank_variance)
            for end in ends
        )
        return up_to - below
