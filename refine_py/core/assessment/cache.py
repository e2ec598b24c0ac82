"""A fit's assessments, each worked out when it is first asked for."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np

from refine_py.base.arrays import Floats
from refine_py.base.checks import check_choice
from refine_py.base.progress import counting, watched_by
from refine_py.core.assessment import earlier
from refine_py.core.assessment.accuracy import Accuracy
from refine_py.core.assessment.drivers import Between, Drivers, find_drivers
from refine_py.core.assessment.dropout import Dropout, find_dropout
from refine_py.core.assessment.held_out import HeldOut, held_out_forecasts, held_out_results
from refine_py.core.assessment.outlook import VisitDistributions, learn_outlooks
from refine_py.core.assessment.scoring import event_checks, score_forecasts, warn_of_held_out
from refine_py.core.assessment.sites import SiteAccuracy, leave_sites_out
from refine_py.core.assessment.uncertainty import Uncertainty, assess_coefficients
from refine_py.core.codebook import Codebook, Scale
from refine_py.core.cohort import Cohort
from refine_py.core.disclosure import Figures
from refine_py.core.explaining import Background, make_background
from refine_py.core.fit import Fit
from refine_py.core.learners.compact import Compact
from refine_py.core.missing.blanks import Blanks, learn_blanks
from refine_py.core.options import Options
from refine_py.core.totals import NAMING_TOTALS
from refine_py.errors import InputError, collect_notices

_NOT_STORED = "a model that was converted from R or saved by version 0.1.0 has no {}; fit it again"


def _covariate_scale(fit: Fit, column: int) -> Scale | None:
    if fit.bounds is None or not np.isfinite(ends := fit.bounds[:, column]).all():
        return None
    low, high = ends.tolist()
    variable, learner = fit.codebook[fit.columns.names[column]], fit.visits[0].learner
    if variable.is_factor or sum(low <= it <= high for it in variable.codes.values()) > high - low:
        return Scale(low, high, 1.0)
    if not isinstance(learner, Compact):
        return Scale(low, high, 0.0)
    # Only a column that is always at one of its ends, as sex may be, has the greatest spread.
    used = learner.used_columns == fit.columns.learner_order.index(column)
    mean, spread = learner.mean[used], learner.spread[used]
    has_two_values = np.isclose(spread**2, (mean - low) * (high - mean), atol=0).any()
    return Scale(low, high, high - low if has_two_values else 0.0)


@dataclass(eq=False)
class Assessments:
    # The training data stay in memory, never in a file, so that the rest can wait.
    training: Cohort | None
    accuracies: list[Accuracy] | None = None
    uncertainties: list[Uncertainty] | None = None
    # Empty for a model from a release that had one width of interval for all patients.
    outlooks: list[VisitDistributions] | None = None
    dropouts: list[Dropout | None] | None = None
    sites: SiteAccuracy | None = None
    # What the held-out figures warned of.
    cautions: tuple[str, ...] = ()
    item_drivers: list[Drivers] | None = None
    total_drivers: list[Drivers] | None = None
    average_patients: Background | None = None
    # For a model whose own fit did not use blanks.
    spare_blanks: Blanks | None = None
    # The tables that passed the disclosure gate, by name. A compact model's file has no others.
    shared: dict[str, Figures] | None = None
    # For the refits. It changes no result.
    threads: int = 1
    _forecasts: list[Floats] | None = None
    _results: list[HeldOut] | None = None
    _covering: Codebook | None = None
    # One that an earlier release stored keeps its figures, even those it had yet to show.
    _is_earlier: bool = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if vars(self).pop("_held_out", False) is not False:
            self._is_earlier = True

    @contextlib.contextmanager
    def _keeping_cautions(self) -> Iterator[None]:
        with collect_notices() as notices:
            yield
        self.cautions += tuple(it.message for it in notices if it.message not in self.cautions)

    @property
    def site_count(self) -> int:
        if self.training is not None and self.training.sites is not None:
            return len(set(self.training.sites))
        if (stored := self.only_shared("sites")) is not None:
            return len(stored.labels[0])
        return len(self.sites.names) if self.sites else 0

    @property
    def is_only_shared(self) -> bool:
        """Whether it came from a compact model's file, which holds no exact figure."""
        return bool(self.shared) and self.training is None and self.accuracies is None

    def only_shared(self, name: str) -> Figures | None:
        return self.shared.get(name) if self.shared and self.is_only_shared else None

    @property
    def has_sites(self) -> bool:
        return bool(self.sites or self.only_shared("sites"))

    @property
    def has_drivers(self) -> bool:
        return bool(self.item_drivers or self.only_shared("drivers/items"))

    def training_data(self, fit: Fit, wanted: str) -> tuple[Cohort, Options]:
        if self.training is None or fit.options is None:
            raise InputError(
                f"{wanted} needs the training data, which a saved or converted model does not "
                "hold; fit the model again"
            )
        return self.training, fit.options

    def forecasts(self, fit: Fit) -> list[Floats]:
        """Each visit's items, held out."""
        if self._forecasts is None:
            with self._keeping_cautions():
                method = earlier.forecasts if self._is_earlier else held_out_forecasts
                self._forecasts = method(
                    *self.training_data(fit, "this"), fit, threads=self.threads
                )
        return self._forecasts

    def covering_codebook(self, fit: Fit, cohort: Cohort) -> Codebook:
        if self._covering is None:
            self._covering = fit.codebook.filled(cohort.taught, fit.is_compact, covering=True)
        return self._covering

    def outlook(self, fit: Fit) -> list[VisitDistributions]:
        """Empty if the model has none. Its events are checked once `accuracy` is known."""
        if self.outlooks is None and self.training is not None:
            self.outlooks = self._new_outlooks(fit, self.training)
        return self.outlooks or []

    def _new_outlooks(self, fit: Fit, cohort: Cohort) -> list[VisitDistributions]:
        hidden = fit.is_compact and not self._is_earlier
        return learn_outlooks(
            cohort, fit, self.covering_codebook(fit, cohort), self.forecasts(fit), hidden
        )

    def held_out(self, fit: Fit, wanted: str = "this") -> list[HeldOut]:
        if self._results is None:
            cohort = self.training_data(fit, wanted)[0]
            outlooks = self.outlook(fit) or self._new_outlooks(fit, cohort)
            visits = enumerate(zip(outlooks, self.forecasts(fit), strict=True))
            with self._keeping_cautions():
                found = []
                for number, known in counting("Checking the intervals", list(visits)):
                    with watched_by(None):
                        found.append(held_out_results(cohort, fit, number, *known))
                warn_of_held_out(cohort, fit, found)
                self._results = found
        return self._results

    def accuracy(self, fit: Fit) -> list[Accuracy]:
        if self.accuracies is None:
            results = zip(self.held_out(fit, "held-out accuracy"), fit.visits, strict=True)
            found = [score_forecasts(it, len(visit.items)) for it, visit in results]
            if self._is_earlier:
                found = [replace(it, further=None) for it in found]
            self.accuracies = found
        return self.accuracies

    def checked_outlook(self, fit: Fit) -> list[VisitDistributions]:
        outlooks = self.outlook(fit)
        if fit.events and self.training is not None and not any(it.events for it in outlooks):
            self.outlooks = [
                replace(
                    it,
                    events=earlier.event_checks(fit, visit, it, found)
                    if self._is_earlier
                    else event_checks(found),
                )
                for visit, it, found in zip(fit.visits, outlooks, self.held_out(fit), strict=False)
            ]
        return self.outlooks or []

    def site_accuracy(self, fit: Fit) -> SiteAccuracy | None:
        cohort = self.training
        if self.sites is None and cohort is not None and cohort.sites is not None and fit.options:
            ordinary = self.forecasts(fit), self.held_out(fit)
            outlooks = self.outlook(fit) or self._new_outlooks(fit, cohort)
            with self._keeping_cautions():
                self.sites = leave_sites_out(
                    cohort, fit.options, fit, outlooks, *ordinary, self.threads
                )
        return self.sites

    def drivers(self, fit: Fit, between: Between) -> list[Drivers]:
        check_choice("between", between, get_args(Between))
        if self.item_drivers is None and self.training is not None:
            self.total_drivers = find_drivers(self.training, fit, "totals") if fit.scores else None
            self.item_drivers = find_drivers(self.training, fit, "items")
        if between == "totals" and not fit.scores:
            raise InputError(f"the model has no totals; name some with {NAMING_TOTALS}")
        if (found := self.total_drivers if between == "totals" else self.item_drivers) is None:
            raise InputError(_NOT_STORED.format("drivers"))
        return found

    def background(self, fit: Fit) -> Background:
        if self.average_patients is None:
            if self.training is None:
                raise InputError(_NOT_STORED.format("average patient to explain a forecast from"))
            self.average_patients = make_background(self.training.taught, fit)
        return self.average_patients

    def blanks(self, fit: Fit) -> Blanks:
        if fit.blanks is not None:
            return fit.blanks
        if self.spare_blanks is None:
            if self.training is None:
                raise InputError(_NOT_STORED.format("way to forecast despite blanks"))
            arms = fit.treatment.columns if fit.treatment else ()
            self.spare_blanks = learn_blanks(fit.untreated(self.training), arms, fit.is_compact)
        return self.spare_blanks

    def codebook(self, fit: Fit) -> Codebook:
        """With every scale that is known."""
        if self.training is not None:
            return fit.codebook.filled(self.training.taught, fit.is_compact)
        # A file of format 1 or 2 has no codebook to hold them.
        scales = {name: _covariate_scale(fit, k) for k, name in enumerate(fit.columns.names)}
        for visit, outlook in zip(fit.visits, self.outlooks or (), strict=False):
            found = map(Scale._make, np.transpose(outlook.scale).tolist())
            scales |= dict(zip(visit.items, found, strict=False))
        own = {name: fit.codebook[name] for name in scales}
        return fit.codebook.with_variables(
            {name: replace(it, scale=it.scale or scales[name]) for name, it in own.items()}
        )

    def uncertainty(self, fit: Fit, **settings: Any) -> list[Uncertainty]:
        """The latest result, unless `settings` ask for another."""
        if self.uncertainties is None or settings:
            cohort, options = self.training_data(fit, "the coefficients' uncertainty")
            stages = [visit.needed_coefficients() for visit in fit.visits]
            self.uncertainties = assess_coefficients(
                fit.untreated(cohort), options.linear, stages, **settings
            )
        return self.uncertainties

    def complete(self, fit: Fit) -> None:
        """Work out all that can still be."""
        if self.training is not None and fit.options is not None:
            self.accuracy(fit)
            self.checked_outlook(fit)
            self.site_accuracy(fit)
            self.drivers(fit, "items")
            self.background(fit)
            self.blanks(fit)
            if self.dropouts is None:
                came = self.training.attendees
                self.dropouts = [find_dropout(came, fit, k) for k in range(len(fit.visits))]
            # A refitted decoder depends on the forest, which the bootstrap does not regrow.
            if fit.options.linear.decoder == "inverse":
                self.uncertainty(fit)
