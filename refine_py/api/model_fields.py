"""A model's fields, which programs may read, assign, or hand to `dataclasses.replace`."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from refine_py.core.assessment.cache import Assessments
from refine_py.core.codebook import Codebook
from refine_py.core.fit import Fit, VisitModel
from refine_py.tables.study import TableFacts

# In the order in which the first release took them.
NAMES = (
    "columns", "fits", "options", "seed", "versions", "notices", "scores", "recipe", "accounts",
    "bounds", "training", "accuracies", "uncertainties",
)  # fmt: skip


def _held_by(holder: str, name: str, explanation: str) -> Any:
    """A field of one of the model's parts. Assigning to it gives this model a changed copy."""

    def assign(model: ModelFields, value: Any) -> None:
        setattr(model, holder, replace(getattr(model, holder), **{name: value}))

    return property(lambda model: getattr(getattr(model, holder), name), assign, doc=explanation)


class ModelFields:
    _fit: Fit
    _table: TableFacts
    _assessed: Assessments
    # `_parts` carries what has no field of its own through `dataclasses.replace`.
    __dataclass_fields__ = dataclasses.make_dataclass("_", [*NAMES, "_parts"]).__dict__[
        "__dataclass_fields__"
    ]

    seed = _held_by("_fit", "seed", "The number that reproduces the fit, if one does.")
    versions = _held_by("_fit", "versions", "The versions of the software that fitted it.")
    options = _held_by("_fit", "options", "The fit's options; None if it was converted from R.")
    notices = _held_by("_fit", "notices", "The warnings given while reading and fitting.")
    columns = _held_by("_fit", "columns", "The baseline's column names, and which are covariates.")
    scores = _held_by("_fit", "scores", "The totals, each as a weight for every item.")
    bounds = _held_by("_fit", "bounds", "Each column's least and greatest training value.")
    recipe = _held_by("_table", "recipe", "How the training table was read, if there was one.")
    accounts = _held_by("_table", "accounts", "The rows of `accounting`.")
    training = _held_by("_assessed", "training", "The training data; None in a saved model.")
    accuracies = _held_by("_assessed", "accuracies", "`accuracy`'s arrays, once worked out.")
    uncertainties = _held_by("_assessed", "uncertainties", "`uncertainty`'s latest results.")

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self.recipe is not None and not self._fit.codebook.variables:
            # Before format 3, only the table's layout had the labels.
            self._fit = replace(self._fit, codebook=self.recipe.layout.codebook)

    @property
    def _parts(self) -> tuple[Fit, TableFacts, Assessments]:
        return self._fit, self._table, self._assessed

    @property
    def fits(self) -> tuple[VisitModel, ...]:
        """Each visit's linear stage and learner. Assigning some of them keeps their assessments."""
        return self._fit.visits

    @fits.setter
    def fits(self, fits: Sequence[VisitModel]) -> None:
        labels = [visit.label for visit in self._fit.visits]
        wanted = [visit.label for visit in fits]
        if wanted != labels and len(wanted) and set(wanted) <= set(labels):
            self._keep([labels.index(label) for label in wanted])
        self._fit = replace(self._fit, visits=tuple(fits))

    def _keep(self, places: list[int]) -> None:
        fit, _, assessed = self._parts

        def kept(values: Any) -> Any:
            whole = values is not None and len(values) == len(fit.visits)
            return type(values)(values[place] for place in places) if whole else values

        lists = {name: kept(it) for name, it in vars(assessed).items() if isinstance(it, list)}
        if assessed.outlooks:
            # An update goes by the number of the earlier visit.
            lists["outlooks"] = [
                replace(
                    it,
                    updates={
                        new: it.updates[old]
                        for new, old in enumerate(places[:number])
                        if old in it.updates
                    },
                )
                for number, it in enumerate(lists["outlooks"])
            ]
        cohort = assessed.training
        safe = (
            cohort
            and cohort.protected
            and replace(cohort.protected, visits=kept(cohort.protected.visits))
        )
        training = cohort and replace(cohort, visits=kept(cohort.visits), protected=safe)
        sites = assessed.sites and replace(assessed.sites, scores=kept(assessed.sites.scores))
        self._assessed = replace(assessed, training=training, sites=sites, shared=None, **lists)
        self._assessed.spare_blanks = assessed.spare_blanks and assessed.spare_blanks.of_visits(
            places
        )
        arms = fit.treatment and replace(
            fit.treatment, visits=kept(fit.treatment.visits), exact=kept(fit.treatment.exact)
        )
        self._fit = replace(fit, treatment=arms, blanks=fit.blanks and fit.blanks.of_visits(places))

    def _from_fields(self, fields: Mapping[str, Any]) -> None:
        given = dict(fields)
        if unknown := given.keys() - {*NAMES, "_parts"}:
            raise TypeError(f"RefineModel has no field {min(unknown)!r}")
        if not {"columns", "fits"} <= given.keys():
            raise TypeError("RefineModel needs columns and fits; use refine_fit or load_model")
        blank = Fit(
            given["columns"], (), None, None, {}, (), (), None, (), None, Codebook(), (), None
        )
        parts = given.pop("_parts", (blank, TableFacts(), Assessments(None)))
        self._fit, self._table, self._assessed = parts
        for name in sorted(given, key=lambda name: name == "fits"):
            setattr(self, name, given[name])
