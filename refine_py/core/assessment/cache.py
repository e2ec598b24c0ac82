"""A fit's assessments, each worked out when it is first asked for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from refine_py.core.assessment.accuracy import Accuracy
from refine_py.core.assessment.held_out import held_out_accuracy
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

    def training_data(self, fit: Fit, wanted: str) -> tuple[Cohort, Options]:
        if self.training is None or fit.options is None:
            raise InputError(
                f"{wanted} needs the training data, which a saved or converted model does not "
                "hold; fit the model again"
            )
        return self.training, fit.options

    def accuracy(self, fit: Fit) -> list[Accuracy]:
        if self.accuracies is None:
            self.accuracies = held_out_accuracy(*self.training_data(fit, "held-out accuracy"), fit)
        return self.accuracies

    def uncertainty(self, fit: Fit, **settings: Any) -> list[Uncertainty]:
        """The latest result, unless `settings` ask for another."""
        if self.uncertainties is None or settings:
            cohort, options = self.training_data(fit, "the coefficients' uncertainty")
            stages = [visit.stage for visit in fit.visits]
            self.uncertainties = assess_coefficients(cohort, options.linear, stages, **settings)
        return self.uncertainties

    def complete(self, fit: Fit) -> None:
        """Work out all that can still be."""
        if self.training is not None and fit.options is not None:
            self.accuracy(fit)
            # A refitted decoder depends on the forest, which the bootstrap does not regrow.
            if fit.options.linear.decoder == "inverse":
                self.uncertainty(fit)
