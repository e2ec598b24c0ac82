"""A fit: a frozen value that is whole when it is made."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from refine_py.base.arrays import Floats
from refine_py.core.codebook import Codebook
from refine_py.core.cohort import Cohort, Columns, Visit
from refine_py.core.events import Event
from refine_py.core.learners.interface import Learner
from refine_py.core.linear.stage import LinearStage
from refine_py.core.missing.blanks import Blanks, signs
from refine_py.core.options import Options
from refine_py.core.privacy import is_compact
from refine_py.core.totals import TotalScore, by_name, output_names, with_totals
from refine_py.core.treatment import Treatment
from refine_py.errors import InputError, Notice, with_visits


@dataclass(frozen=True)
class VisitModel:
    label: str
    items: tuple[str, ...]
    subjects: int
    stage: LinearStage
    learner: Learner
    # A protected learner forecasts the answers itself, and its stage only adds the level. B, a and
    # beta are then these, which its file does not hold.
    is_protected: bool = False
    reconstruction: LinearStage | None = None

    @property
    def coefficients(self) -> LinearStage | None:
        return self.reconstruction if self.is_protected else self.stage

    def needed_coefficients(self) -> LinearStage:
        if (found := self.coefficients) is None:
            raise InputError(
                "a compact model's file holds no B, a or beta, since participants' answers can be "
                "read from those. Fit the model again to see them"
            )
        return found

    def stabilized(self, learned: Floats) -> Floats:
        """From what the learner gives."""
        if not self.is_protected:
            return learned
        stage = self.needed_coefficients()
        return np.asarray(
            np.einsum(
                "ri,ij->rj", learned + self.stage.level - stage.level, np.linalg.pinv(stage.beta)
            )
            + stage.a
        )


def added_after(cohort: Cohort, visit: Visit, number: int, arms: Treatment | None) -> Floats:
    """What the arm and the blanks of a visit's rows add, which a learner would shrink."""
    found = np.zeros(visit.values.shape)
    if arms is not None:
        found += arms.shift(number, cohort.baseline[visit.rows], len(visit.items))
    if visit.shifts is not None:
        found += signs(np.isnan(cohort.real_baseline[visit.rows]), cohort.columns) @ visit.shifts
    return found


def for_learners(cohort: Cohort, arms: Treatment | None) -> Cohort:
    """The answers as they would have been in the reference arm, and with no blank at baseline."""
    if arms is None and not cohort.is_completed:
        return cohort
    visits = (
        replace(it, values=it.values - added_after(cohort, it, number, arms))
        for number, it in enumerate(cohort.visits)
    )
    return replace(cohort, visits=tuple(visits))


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
    scores: tuple[TotalScore, ...]
    # Each column's least and greatest training value, 2 x columns, if they are known.
    bounds: Floats | None
    events: tuple[Event, ...]
    treatment: Treatment | None
    # `Assessments.codebook` adds the scales that were seen.
    codebook: Codebook
    # The subjects of each site that it was adapted to since.
    recalibrations: tuple[int, ...]
    # Set if a baseline with blanks gets a forecast.
    blanks: Blanks | None

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The first two releases had none of these.
        vars(self).update({"codebook": Codebook(), "recalibrations": (), "blanks": None} | state)
        if "blanks" not in state:
            vars(self)["notices"] = with_visits(self.notices, [it.label for it in self.visits])

    @property
    def is_compact(self) -> bool:
        return is_compact(visit.learner.tag for visit in self.visits)

    @property
    def is_shareable(self) -> bool:
        """Compact models of formats 2 and 3 are not."""
        return all(visit.is_protected for visit in self.visits)

    def outputs(self, visit: VisitModel) -> list[str]:
        """A visit's items, and then its totals."""
        return output_names(visit.items, self.scores)

    def at_baseline(self, visit: VisitModel, baseline: Floats) -> Floats:
        """The baseline's own values of a visit's outputs, and NaN for one that it lacks."""
        items = by_name(baseline[:, self.columns.x_idx], self.columns.items, visit.items)
        return with_totals(items, visit.items, self.scores)

    def filled(self, baseline: Floats) -> Floats:
        return self.blanks.filled(baseline, self.columns.x_idx) if self.blanks else baseline

    def untreated(self, cohort: Cohort) -> Cohort:
        """What the linear stage was fitted on."""
        return for_learners(cohort.taught, self.treatment).attendees

    def treated(self, number: int, forecasts: Floats, baseline: Floats) -> Floats:
        """A visit's decoded items, with the effect of each row's arm."""
        if self.treatment is None:
            return forecasts
        return forecasts + self.treatment.shift(number, baseline, forecasts.shape[1])
