"""All that a page, a plot or a paper may know of a model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_args

import pandas as pd

from refine_py.base.arrays import Floats
from refine_py.base.wording import Message
from refine_py.core.codebook import Codebook
from refine_py.core.diagnostics.diagnostics import Diagnostics
from refine_py.core.diagnostics.sources import Between
from refine_py.core.diagnostics.uncertainty import Uncertainty
from refine_py.core.disclosure import Figures
from refine_py.errors import InputError, Notice
from refine_py.inputs.patients import Followed
from refine_py.inputs.subjects import recipe_of
from refine_py.model_file.files import from_content
from refine_py.results import summaries
from refine_py.results.beside_r import beside_r
from refine_py.results.brief import brief
from refine_py.results.calibration_tables import event_bands, output_bands, stacked
from refine_py.results.courses import course_table
from refine_py.results.driver_tables import DriverFindings, driver_findings, findings_of
from refine_py.results.dropout_tables import dropout_tables
from refine_py.results.equations import check_shareable, equation_table, forecast_numbers
from refine_py.results.held_out_tables import model_accuracy, model_events, site_table
from refine_py.results.methods_text import (
    assessment_sentences,
    flow_sentences,
    model_sentences,
    with_references,
)
from refine_py.results.questions import Question, questions
from refine_py.results.sharing import gated_content, shared_tables
from refine_py.tables.figures import numbers
from refine_py.tables.participants import (
    USED,
    Participants,
    account_steps,
    flow_table,
    participants_of,
)


@dataclass(frozen=True, eq=False)
class VisitDescription:
    label: str
    subjects: int
    items: tuple[str, ...]
    # Baseline items x these items. The second is NaN for a model that was converted from R, and a
    # compact model's file has neither.
    beta: Floats | None
    standardized: Floats | None
    uncertainty: Uncertainty | None
    prior_share: float
    # What the learner says of itself.
    remark: str


class ModelDescription:
    """What the pages and plots show of a model, from `RefineModel.describe`.

    Each part is worked out when it is first asked for. A table that the model lacks is None. The
    tables are exact, and so are participants' data; the pages show those of `shareable`.

    Parameters
    ----------
    diagnostics
        Internal: the model's figures.

    Examples
    --------
    >>> import refine_py as rp
    >>> study = rp.read_study(rp.simulate_study(100, 3), id="id", visit="week", items="item*")
    >>> "Strobl" in rp.refine_fit(study, ntree=50).describe().methods
    True
    """

    def __init__(self, diagnostics: Diagnostics) -> None:
        self._diagnostics, self._model = diagnostics, diagnostics.model
        self._recipe = recipe_of(self._model)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled_description, (gated_content(self._diagnostics),)

    @property
    def beside_r(self) -> str:
        """Whether its forecasts are R's, and if not, why. Empty where that is not known."""
        return Message(beside_r(self._model))

    @property
    def options(self) -> str:
        """How it was fitted, in a few words, after the name of its file if it came from one."""
        return ": ".join(filter(None, [self._model.file, summaries.options_text(self._model)]))

    @property
    def wording(self) -> Codebook:
        """Its `title(column)`, `choice(column, code)` and `visit(label)` give the wording."""
        return self._model.codebook

    @property
    def items(self) -> tuple[str, ...]:
        """The baseline's items."""
        return self._model.columns.items

    @property
    def totals(self) -> tuple[str, ...]:
        """The totals' names."""
        return tuple(self._model.total_names)

    @property
    def events(self) -> dict[str, str]:
        """Each event's rule."""
        return {event.name: str(event) for event in self._model.events}

    @property
    def treatment(self) -> str | None:
        """The column of arms."""
        return self._model.treatment.name if self._model.treatment else None

    @property
    def site(self) -> str | None:
        """The column of sites."""
        return self._recipe.spec.site

    @property
    def baseline(self) -> str:
        """The label of the visit that forecasts start from."""
        return self._recipe.spec.baseline

    @cached_property
    def visits(self) -> dict[str, VisitDescription]:
        """By label: the `subjects`, `items`, `beta`, `standardized` beta and `uncertainty`."""
        found = self._diagnostics.uncertainty
        return {
            visit.label: VisitDescription(
                visit.label, visit.subjects, visit.items, stage.beta if stage else None,
                stage.beta * stage.standardizer() if stage else None,
                found[number] if found else None,
                stage.prior_share if stage else 0.0, visit.learner._remark(),
            )
            for number, visit in enumerate(self._model.visits)
            for stage in [visit.coefficients]
        }  # fmt: skip

    @cached_property
    def participants(self) -> Participants:
        """Whom it was fitted on, and who was left out."""
        model, training = self._model, self._diagnostics.training
        steps = account_steps(model.accounts) or {
            visit.label: {USED: visit.subjects} for visit in model.visits
        }
        if training and (records := training.records):
            return participants_of(
                records, steps, model.codebook, self.treatment, model.totals, by_arm=True
            )
        flow = flow_table(steps, model.passed_over, self._diagnostics.absent)
        return Participants(model.source, self.items, self._recipe.spec.covariates, flow)

    @property
    def warnings(self) -> tuple[Notice, ...]:
        """Those of reading and fitting, each with its `category`, `message` and `visit`."""
        return self._model.notices

    @cached_property
    def cautions(self) -> list[str]:
        """What a reader must know before using the forecasts."""
        self._diagnostics.complete()
        return list(map(Message, summaries.cautions(self._diagnostics)))

    @cached_property
    def limitations(self) -> list[str]:
        """As `cautions`, for a reader who cannot fit the model again."""
        self._diagnostics.complete()
        return list(map(Message, summaries.cautions(self._diagnostics, with_advice=False)))

    @cached_property
    def brief(self) -> list[str]:
        """The result in about ten sentences, with figures that may be shared."""
        return list(map(Message, brief(self._diagnostics, self.participants.flow)))

    @cached_property
    def notes(self) -> dict[str, str]:
        """How to read its "effects" and its "sites"."""
        found = {"effects": summaries.effects_note(self._model)} if self._model.treatment else {}
        sites = self.shareable.get("sites")
        return found | ({"sites": summaries.sites_note(numbers(sites))} if sites else {})

    @cached_property
    def shareable(self) -> Mapping[str, Figures]:
        """By name, the tables as they passed the disclosure gate. Their layout may change."""
        return shared_tables(self._diagnostics)

    @cached_property
    def shareable_drivers(self) -> dict[Between, DriverFindings]:
        """As `drivers`, for a page."""
        return {
            between: findings_of(self._diagnostics, numbers(figures), between, is_shared=True)
            for between in get_args(Between)
            if (figures := self.shareable.get(f"drivers/{between}"))
        }

    @cached_property
    def methods(self) -> str:
        """A methods paragraph for a paper, and its references."""
        found = [
            *flow_sentences(self._model, self.participants.flow),
            *model_sentences(self._model),
        ]
        return with_references(found + assessment_sentences(self._diagnostics))

    @cached_property
    def summary(self) -> pd.DataFrame:
        """As `RefineModel.summary`."""
        return summaries.summary_table(self._diagnostics)

    @cached_property
    def accuracy(self) -> pd.DataFrame | None:
        """As `RefineModel.accuracy`, with the items' mean, and `site_r2` if there are sites."""
        return model_accuracy(self._diagnostics)

    @cached_property
    def event_accuracy(self) -> pd.DataFrame | None:
        """As `RefineModel.event_accuracy`."""
        table = model_events(self._diagnostics)
        return table if len(table) else None

    @cached_property
    def site_accuracy(self) -> pd.DataFrame | None:
        """As `RefineModel.site_accuracy`."""
        return site_table(self._diagnostics) if self._diagnostics.has_sites else None

    @cached_property
    def effects(self) -> pd.DataFrame | None:
        """As `RefineModel.treatment_effects`."""
        arms = self._model.treatment
        return summaries.model_effects(self._diagnostics, arms) if arms else None

    @cached_property
    def drivers(self) -> dict[Between, DriverFindings]:
        """Between items and between totals: the `table`, a `headline` and `cautions`."""
        return driver_findings(self._diagnostics)

    @cached_property
    def dropout(self) -> dict[str, dict[str, pd.DataFrame]]:
        """By visit and title: who came, and how they differ from those who did not."""
        return dropout_tables(self._diagnostics)

    @cached_property
    def held_out(self) -> dict[str, tuple[Floats, Floats]]:
        """By visit, the answers and held-out forecasts of items and totals. A file has none."""
        found = self._diagnostics.training.held_out if self._diagnostics.training else []
        return {
            visit.label: (held_out.answers, held_out.forecasts)
            for visit, held_out in zip(self._model.visits, found, strict=False)
        }

    @cached_property
    def calibration(self) -> pd.DataFrame:
        """In bands of the held-out forecast: its mean, and that `observed` with its interval."""
        if (stored := self._diagnostics.rounded("calibration")) is not None:
            return numbers(stored)
        model, tables = self._model, dict[tuple[str, ...], pd.DataFrame]()
        events = self._diagnostics.events
        for number, visit in enumerate(model.visits):
            if visit.label in self.held_out:
                found = output_bands(
                    *self.held_out[visit.label], model.outputs(visit), len(visit.items)
                )
                tables |= {(visit.label, name): table for name, table in found.items()}
            for name, check in events[number].items() if events else ():
                scored = self.event_accuracy["subjects"].fillna(visit.subjects)  # type: ignore[index]
                tables[visit.label, name] = event_bands(
                    check.calibration, int(scored[visit.label, name])
                )
        return stacked(tables, ["visit", "item"])

    @cached_property
    def equation(self) -> pd.DataFrame | None:
        """As `RefineModel.equation`."""
        return equation_table(self._model) if self._model.is_compact else None

    @cached_property
    def published(self) -> ModelDescription:
        """That of a compact model's file, which holds less than a fresh fit."""
        check_shareable(self._model, "a calculator")
        return ModelDescription(from_content(gated_content(self._diagnostics)))

    @cached_property
    def questions(self) -> list[Question]:
        """What a form asks: each item and covariate, with its wording and choices."""
        return questions(self._model, self._recipe, self._model.scaled_codebook)

    @cached_property
    def numbers(self) -> dict[str, Any]:
        """All of a compact model's numbers, ready for JSON. Their layout may change."""
        check_shareable(self._model, "a calculator")
        if not self._model.distributions:
            raise InputError("a calculator needs intervals, which this model lacks; fit it again")
        return forecast_numbers(self._model, self._recipe)

    def course(
        self, data: Followed, id: object = None, item: str | None = None, level: float = 0.9,
        update: bool = True,
    ) -> pd.DataFrame:  # fmt: skip
        """One patient's answers so far, beside their forecasts.

        Parameters
        ----------
        data : file name, data frame, Study or matrix
            As for `RefineModel.predict`.
        id : str, optional
            The patient, if the data have several.
        item : str, optional
            An item or a total; by default the first total, or else the first item.
        level : float, default 0.9
            The share of real answers that the bounds should hold.
        update : bool, default True
            Whether the forecasts use the patient's earlier follow-ups.

        Returns
        -------
        DataFrame
            By visit, from the baseline on: `observed`, `forecast`, `lower` and `upper`. The
            columns' `name` is the item's.

        Examples
        --------
        >>> import refine_py as rp
        >>> study = rp.read_study(rp.simulate_study(100, 3), id="id", visit="week", items="item*")
        >>> rp.refine_fit(study, ntree=50).describe().course(study, "P0001").shape
        (4, 4)
        """
        found = course_table(self._model, data, id, item, level, update)
        return found.set_axis([self.baseline, *self._model.labels])


def _unpickled_description(content: dict[str, Any]) -> ModelDescription:
    return ModelDescription(from_content(content, is_trusted=True))


# Pickles name this function at the top of the package, and no class, so that classes may move.
_unpickled_description.__module__ = "refine_py"
