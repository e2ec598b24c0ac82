"""A fit's assessments, each worked out when it is first asked for."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from refine_py.base.arrays import Floats
from refine_py.core.assessment.accuracy import Accuracy
from refine_py.core.assessment.dropout import Dropout, find_dropout
from refine_py.core.assessment.held_out import held_out_accuracy, held_out_forecasts
from refine_py.core.assessment.outlook import Outlook, learn_outlooks
from refine_py.core.assessment.uncertainty import Uncertainty, assess_coefficients
from refine_py.core.codebook import Codebook, Scale
from refine_py.core.cohort import Cohort
from refine_py.core.fit import Fit
from refine_py.core.learners.compact import Compact
from refine_py.core.options import Options
from refine_py.errors import InputError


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

    def codebook(self, fit: Fit) -> Codebook:
        """With every scale that is known."""
        if self.training is not None:
            return fit.codebook.filled(self.training, fit.publishable)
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
