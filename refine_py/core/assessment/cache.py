"""A fit's assessments, each worked out when it is first asked for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from refine_py.base.arrays import Floats
from refine_py.core.assessment.accuracy import Accuracy
from refine_py.core.assessment.dropout import Dropout, find_dropout
from refine_py.core.assessment.held_out import held_out_accuracy, held_out_forecasts
from refine_py.core.assessment.outlook import Outlook, learn_outlooks
from refine_py.core.assessment.uncertainty import Uncertainty, assess_coefficients
from refine_py.core.cohort import Cohort
from refine_py.core.fit import Fit
from refine_py.core.options import Options
from refine_py.errors import InputError


@dataclass(eq=False)
class Assessments:
    # The training data stay in memory, never in a file, so that the rest can wait.
    training: Cohort | None
    accuracies: list[Accuracy] | None = None
    uncertainties: list[Uncertainty] | None = None
    # Empty for a model from a release that had one width of interval for all patients.
    outlooks: list[Outlook] | None = None
    dropouts: list[Dropout | None] | None = None
    _held_out: list[Floats] | None = None

    def training_data(self, fit: Fit, wanted: str) -> tuple[Cohort, Options]:
        if self.training is None or fit.options is None:
            raise InputError(
                f"{wanted} needs the training data, which a saved or converted model does not "
                "hold; fit the model again"
            )
        return self.training, fit.options

    def accuracy(self, fit: Fit) -> list[Accuracy]:
        if self.accuracies is None:
            cohort = self.training_data(fit, "held-out accuracy")[0]
            self.accuracies = held_out_accuracy(cohort, fit, self.held_out(fit))
        return self.accuracies

    def held_out(self, fit: Fit) -> list[Floats]:
        if self._held_out is None:
            self._held_out = held_out_forecasts(*self.training_data(fit, "this"), fit)
        return self._held_out

    def outlook(self, fit: Fit) -> list[Outlook]:
        """Empty if the model has none."""
        if self.outlooks is None and self.training is not None:
            self.outlooks = learn_outlooks(self.training, fit, self.held_out(fit))
        return self.outlooks or []

    def uncertainty(self, fit: Fit, **settings: Any) -> list[Uncertainty]:
        """The latest result, unless `settings` ask for another."""
        if self.uncertainties is None or settings:
            cohort, options = self.training_data(fit, "the coefficients' uncertainty")
            stages = [visit.stage for visit in fit.visits]
            self.uncertainties = assess_coefficients(
                fit.untreated(cohort), options.linear, stages, **settings
            )
        return self.uncertainties

    def complete(self, fit: Fit) -> None:
        """Work out all that can still be."""
        if self.training is not None and fit.options is not None:
            self.accuracy(fit)
            self.outlook(fit)
            if self.dropouts is None:
                self.dropouts = [
                    find_dropout(self.training, it, fit.scores) for it in self.training.visits
                ]
            # A refitted decoder depends on the forest, which the bootstrap does not regrow.
            if fit.options.linear.decoder == "inverse":
                self.uncertainty(fit)
