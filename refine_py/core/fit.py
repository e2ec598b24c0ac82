"""A fit: a frozen value that is whole when it is made."""

from __future__ import annotations

from dataclasses import dataclass

from refine_py.base.arrays import Floats
from refine_py.core.cohort import Columns
from refine_py.core.learners.interface import Learner
from refine_py.core.linear.stage import LinearStage
from refine_py.core.options import Options
from refine_py.core.totals import Score, scores_at
from refine_py.errors import Notice


@dataclass(frozen=True)
class VisitModel:
    label: str
    items: tuple[str, ...]
    subjects: int
    stage: LinearStage
    learner: Learner


@dataclass(frozen=True, eq=False)
class Fit:
    columns: Columns
    visits: tuple[VisitModel, ...]
    # None for a fit converted from R.
    options: Options | None
    # None unless one number reproduces the fit.
    seed: int | None
    versions: dict[str, str]
    notices: tuple[Notice, ...]
    scores: tuple[Score, ...]
    # Each column's least and greatest training value, 2 x columns, if they are known.
    bounds: Floats | None

    def outputs(self, visit: VisitModel) -> list[str]:
        """A visit's items, and then its totals."""
        return [*visit.items, *(score.name for score in scores_at(self.scores, visit.items))]
