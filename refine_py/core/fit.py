"""A fit: a frozen value that is whole when it is made."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from refine_py.base.arrays import Floats
from refine_py.core.codebook import Codebook
from refine_py.core.cohort import Cohort, Columns
from refine_py.core.events import Event
from refine_py.core.learners.interface import Learner
from refine_py.core.linear.stage import LinearStage
from refine_py.core.options import Options
from refine_py.core.privacy import is_publishable
from refine_py.core.totals import Score, by_name, output_names, with_totals
from refine_py.core.treatment import Treatment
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
    events: tuple[Event, ...]
    treatment: Treatment | None
    # `Assessments.codebook` adds the scales that were seen.
    codebook: Codebook
    # The subjects of each site that it was adapted to since.
    recalibrations: tuple[int, ...]

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The first two releases had neither.
        vars(self).update({"codebook": Codebook(), "recalibrations": ()} | state)

    @property
    def publishable(self) -> bool:
        return is_publishable(visit.learner.tag for visit in self.visits)

    def outputs(self, visit: VisitModel) -> list[str]:
        """A visit's items, and then its totals."""
        return output_names(visit.items, self.scores)

    def at_baseline(self, visit: VisitModel, baseline: Floats) -> Floats:
        """The baseline's own values of a visit's outputs, and NaN for one that it lacks."""
        items = by_name(baseline[:, self.columns.x_idx], self.columns.items, visit.items)
        return with_totals(items, visit.items, self.scores)

    def untreated(self, cohort: Cohort) -> Cohort:
        """What the linear stage and the learners were fitted on."""
        return self.treatment.removed_from(cohort) if self.treatment else cohort

    def treated(self, number: int, forecasts: Floats, baseline: Floats) -> Floats:
        """A visit's decoded items, with the effect of each row's arm."""
        if self.treatment is None:
            return forecasts
        return forecasts + self.treatment.shift(number, baseline, forecasts.shape[1])
