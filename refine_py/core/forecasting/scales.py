"""The values that each visit's items and totals can take."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np

from refine_py.base.arrays import Floats
from refine_py.base.stored import Sizes, require, shareable
from refine_py.core.codebook import TOLERANCE, Codebook
from refine_py.core.cohort import Visit
from refine_py.core.totals import TotalScore, output_names, output_scales


class Scales(NamedTuple):
    """For each of a visit's items and totals. A step of 0 is a continuous measure."""

    low: Annotated[Floats, shareable("outputs")]
    high: Annotated[Floats, shareable("outputs")]
    step: Annotated[Floats, shareable("outputs")]

    @property
    def tolerance(self) -> Floats:
        """Far more than rounding error, and far less than a step."""
        return np.maximum(TOLERANCE * self.step, 1e-9 * (self.high - self.low))

    def _check(self, sizes: Sizes) -> None:
        require((self.low <= self.high).all() and (self.step >= 0).all(), "a scale runs backwards")

    def slack(self, answers: Floats) -> Floats:
        """How far rounding has put answers off their steps, as it does 0.1 or a third."""
        steps = np.where(self.step > 0, self.step, np.nan)
        off = np.abs(self.low + np.round((answers - self.low) / steps) * steps - answers)
        found = np.where(off <= self.tolerance, off, 0).max(axis=0, initial=0)
        return np.where(found > 0, 2 * found + 1e-12 * (self.high - self.low), 0)


def visit_scales(
    visits: Sequence[Visit], codebook: Codebook, totals: Sequence[TotalScore]
) -> list[Scales]:
    known = output_scales(codebook, totals)
    names = (output_names(visit.items, totals) for visit in visits)
    return [Scales(*np.array([known[name] for name in outputs]).T) for outputs in names]
