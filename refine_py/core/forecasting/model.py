"""The model: all that a forecast needs, as one frozen value."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np

from refine_py.base import limits
from refine_py.base.access import OWNER, Access
from refine_py.base.arrays import Floats
from refine_py.base.stored import Sizes, private, require, shareable
from refine_py.core.codebook import Codebook
from refine_py.core.cohort import Cohort, Columns
from refine_py.core.disclosure import shareable_notices
from refine_py.core.events import Event
from refine_py.core.forecasting.background import Background
from refine_py.core.forecasting.fingerprints import Fingerprints
from refine_py.core.forecasting.predictive import PERCENTS, PredictiveDistribution
from refine_py.core.forecasting.scales import Scales
from refine_py.core.learners.interface import Learner
from refine_py.core.linear.stage import DirectStage, LinearStage
from refine_py.core.missing.blanks import Blanks
from refine_py.core.options import Options
from refine_py.core.preparing import for_learners
from refine_py.core.privacy import is_compact
from refine_py.core.totals import TotalScore, by_name, output_names, totals_at, with_totals
from refine_py.core.treatment import Treatment
from refine_py.errors import InputError, Notice

if TYPE_CHECKING:
    from refine_py.tables.accounting import Account
    from refine_py.tables.recipe import Preprocessing

NOT_STORED = "a model that was converted from R or saved by version 0.1.0 has no {}; fit it again"


@dataclass(frozen=True)
class VisitModel:
    label: Annotated[str, shareable()]
    items: Annotated[tuple[str, ...], shareable()]
    subjects: Annotated[int, shareable()]
    # B, a and beta.
    coefficients: Annotated[LinearStage | None, private()]
    learner: Annotated[Learner, shareable()]
    # A protected learner forecasts the answers itself, and this then decodes in their place.
    direct: Annotated[DirectStage | None, shareable()] = None

    def _sizes(self, sizes: Sizes) -> Sizes:
        return {"targets": sizes["items" if self.direct else "baseline_items"]}

    def _check(self, sizes: Sizes) -> None:
        require(0 < len(self.items) <= limits.ITEMS, "a visit has no items, or too many")
        require(self.direct or self.coefficients, "a visit lacks B, a and beta")
        is_compact = self.learner.tag == "compact"
        require(is_compact or not self.direct, "only a compact model can be shareable")

    @property
    def is_protected(self) -> bool:
        return self.direct is not None

    @cached_property
    def stage(self) -> LinearStage:
        """What turns the learner's output into a forecast."""
        return self.direct.as_linear() if self.direct else self.needed_coefficients()

    def raised(self, shift: Floats) -> VisitModel:
        """With each item's forecasts higher by this much."""
        stages: dict[str, Any] = {"coefficients": self.coefficients, "direct": self.direct}
        changed = {
            name: replace(own, level=own.level + shift) for name, own in stages.items() if own
        }
        return replace(self, **changed)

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


@dataclass(eq=False, repr=False)
class Extras:
    """What a model needs beyond point forecasts.

    Learning these takes longer than the fit. So a fresh fit has its `TrainingData` in their place,
    which learns each when it is first asked for.
    """

    distributions: Annotated[Sequence[PredictiveDistribution], shareable("visits")] = ()
    # In a model without distributions: intervals that have one width for all patients.
    half_widths: Annotated[
        Sequence[Floats], private("visits", len(PERCENTS), "outputs", finite=False)
    ] = ()
    background: Annotated[Background | None, shareable()] = None
    # For a model whose own fit did not use blanks.
    blanks: Annotated[Blanks | None, shareable()] = None
    # Of the subjects whom it learned from.
    fingerprints: Annotated[Fingerprints | None, shareable()] = None

    @property
    def scales(self) -> Sequence[Scales]:
        return [distribution.scale for distribution in self.distributions]

    def with_scales(self, codebook: Codebook) -> Codebook:
        """A stored model's codebook has them already."""
        return codebook


@dataclass(frozen=True, eq=False)
class Model:
    columns: Annotated[Columns, shareable()]
    visits: Annotated[tuple[VisitModel, ...], shareable("visits")]
    versions: Annotated[dict[str, str], shareable()]
    # None for a fit converted from R.
    options: Annotated[Options | None, shareable()] = None
    # None unless one number reproduces the fit.
    seed: Annotated[int | None, shareable()] = None
    notices: Annotated[tuple[Notice, ...], shareable(only=shareable_notices)] = ()
    totals: Annotated[tuple[TotalScore, ...], shareable()] = ()
    events: Annotated[tuple[Event, ...], shareable()] = ()
    # Each column's least and greatest training value, if they are known.
    bounds: Annotated[Floats | None, shareable(2, "columns", finite=False)] = None
    treatment: Annotated[Treatment | None, shareable()] = None
    # Set if a baseline with blanks gets a forecast.
    blanks: Annotated[Blanks | None, shareable()] = None
    extras: Annotated[Extras, shareable()] = field(default_factory=Extras)
    # The subjects of each site that it was adapted to since.
    recalibrations: Annotated[tuple[int, ...], shareable()] = ()
    # The corrections that moved its forecasts from R's, by their names in `results/beside_r`. None
    # if that is not known.
    corrections: Annotated[tuple[str, ...] | None, shareable()] = None
    codebook: Annotated[Codebook, shareable()] = field(default_factory=Codebook)
    # If it was fitted from a table: how that is read, who was used, the names of the files, and by
    # visit and reason, how many of their rows were passed over.
    recipe: Annotated[Preprocessing | None, shareable()] = None
    accounts: Annotated[tuple[Account, ...], shareable()] = ()
    source: Annotated[str, private()] = ""
    passed_over: Annotated[tuple[tuple[str, str, int], ...], shareable()] = ()
    # The name of its own file, and who may read the files that it came from.
    file: str = ""
    access: Access = OWNER

    @staticmethod
    def _types() -> dict[str, type]:
        # These load pandas, which a script in R would wait for.
        from refine_py.tables.accounting import Account
        from refine_py.tables.recipe import Preprocessing

        return {"Account": Account, "Preprocessing": Preprocessing}

    def _sizes(self, sizes: Sizes) -> Sizes:
        """Within a list that has the axis "visits", each entry has its own visit's sizes too."""
        require(0 < len(self.visits) <= limits.VISITS, "it has no visit, or too many")
        columns = self.columns
        is_whole = sorted(columns.learner_order) == list(range(len(columns.names)))
        require(is_whole and columns.items, "its covariates are not among its columns")
        return {
            "model": self,
            "columns": len(columns.names),
            "baseline_items": len(columns.items),
            "baseline_totals": len(totals_at(self.totals, columns.items)),
            "arms": len(self.treatment.arms) if self.treatment else 1,
            "visits": len(self.visits),
            "each_visit": [
                {
                    "number": number,
                    "items": len(visit.items),
                    "totals": len(totals_at(self.totals, visit.items)),
                    "outputs": len(self.outputs(visit)),
                }
                for number, visit in enumerate(self.visits)
            ],
        }

    def _check(self, sizes: Sizes) -> None:
        require(self.distributions or not self.events, "a visit lacks its distribution of answers")
        require(self.bounds is not None or not self.recipe, "it lacks bounds")
        for scale in filter(None, (own.scale for own in self.codebook.variables.values())):
            require(scale.low <= scale.high and scale.step >= 0, "a scale runs backwards")

    def _stored(self) -> Model:
        return replace(self, codebook=self.scaled_codebook)

    @property
    def labels(self) -> list[str]:
        return [visit.label for visit in self.visits]

    @property
    def total_names(self) -> list[str]:
        return [total.name for total in self.totals]

    @property
    def distributions(self) -> Sequence[PredictiveDistribution]:
        return self.extras.distributions

    @property
    def has_intervals(self) -> bool:
        return bool(self.distributions or self.extras.half_widths)

    @property
    def scaled_codebook(self) -> Codebook:
        """With every scale that is known."""
        return self.extras.with_scales(self.codebook)

    def item_ends(self, number: int) -> Floats:
        """2 x a visit's items, and infinite where they are not known."""
        count = len(self.visits[number].items)
        if scales := self.extras.scales:
            return np.array(scales[number][:2])[:, :count]
        return np.outer([-np.inf, np.inf], np.ones(count))

    def bounded(self, number: int, items: Floats) -> Floats:
        """A visit's forecasts, kept on their scales."""
        return np.clip(items, *self.item_ends(number))

    def using_blanks(self, wanted: bool) -> Model:
        """As it forecasts for patients whose blanks are to be inferred, or are not."""
        blanks = (self.blanks or self.extras.blanks) if wanted else None
        if wanted and blanks is None:
            raise InputError(NOT_STORED.format("way to forecast despite blanks"))
        return replace(self, blanks=blanks)

    def events_at(self, visit: VisitModel) -> list[tuple[Event, int]]:
        """Each with its output's place."""
        outputs = self.outputs(visit)
        asked = (event for event in self.events if event.output in outputs)
        return [(event, outputs.index(event.output)) for event in asked]

    @property
    def is_compact(self) -> bool:
        return is_compact(visit.learner.tag for visit in self.visits)

    @property
    def is_shareable(self) -> bool:
        return all(visit.is_protected for visit in self.visits)

    def outputs(self, visit: VisitModel) -> list[str]:
        """A visit's items, and then its totals."""
        return output_names(visit.items, self.totals)

    def at_baseline(self, visit: VisitModel, baseline: Floats) -> Floats:
        """The baseline's own values of a visit's outputs, and NaN for one that it lacks."""
        items = by_name(baseline[:, self.columns.x_idx], self.columns.items, visit.items)
        return with_totals(items, visit.items, self.totals)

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
