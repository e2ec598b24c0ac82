"""All that a page, a plot or a paper may know of a model."""

from __future__ import annotations

import io
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_args

import pandas as pd

from refine_py.api import summaries
from refine_py.api.calibration_tables import event_bands, output_bands, stacked
from refine_py.api.courses import course_table
from refine_py.api.driver_tables import DriverFindings, driver_findings, findings_of
from refine_py.api.dropout_tables import dropout_tables
from refine_py.api.equations import check_shareable, equation_table, forecast_numbers
from refine_py.api.held_out_tables import model_accuracy, model_events, site_table
from refine_py.api.methods_text import assessment_sentences, model_sentences, with_references
from refine_py.api.patients import Followed
from refine_py.api.questions import Question, questions
from refine_py.api.saving import model_bytes
from refine_py.api.sharing import shared_tables
from refine_py.base.arrays import Floats
from refine_py.base.wording import Message
from refine_py.core.assessment.cache import Assessments
from refine_py.core.assessment.drivers import Between
from refine_py.core.assessment.uncertainty import Uncertainty
from refine_py.core.codebook import Codebook
from refine_py.core.disclosure import Figures
from refine_py.core.fit import Fit
from refine_py.errors import InputError, Notice
from refine_py.model_file.reading import read_model
from refine_py.tables.figures import numbers
from refine_py.tables.participants import (
    USED,
    Participants,
    account_steps,
    flow_table,
    participants_of,
)
from refine_py.tables.recipe import recipe_for
from refine_py.tables.study import TableFacts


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
    fit, table, assessed
        Internal: the model's parts.

    Examples
    --------
    >>> import refine_py as rp
    >>> study = rp.read_study(rp.simulate_study(100, 3), id="id", visit="week", items="item*")
    >>> "Strobl" in rp.refine_fit(study, ntree=50).describe().methods
    True
    """

    def __init__(self, fit: Fit, table: TableFacts, assessed: Assessments) -> None:
        self._fit, self._table, self._cache = fit, table, assessed
        self._recipe = table.recipe or recipe_for(fit.columns)

    @cached_property
    def _assessed(self) -> Assessments:
        self._cache.complete(self._fit)
        return self._cache

    @property
    def options(self) -> str:
        """How it was fitted, in a few words, after the name of its file if it came from one."""
        return f"{self._table.file}: " * bool(self._table.file) + summaries.options_text(self._fit)

    @property
    def wording(self) -> Codebook:
        """Its `title(column)`, `choice(column, code)` and `visit(label)` give the wording."""
        return self._fit.codebook

    @property
    def items(self) -> tuple[str, ...]:
        """The baseline's items."""
        return self._fit.columns.items

    @property
    def totals(self) -> tuple[str, ...]:
        """The totals' names."""
        return tuple(it.name for it in self._fit.scores)

    @property
    def events(self) -> dict[str, str]:
        """Each event's rule."""
        return {it.name: str(it) for it in self._fit.events}

    @property
    def treatment(self) -> str | None:
        """The column of arms."""
        return self._fit.treatment.name if self._fit.treatment else None

    @property
    def site(self) -> str | None:
        """The column of sites."""
        return self._recipe.layout.site

    @property
    def baseline(self) -> str:
        """The label of the visit that forecasts start from."""
        return self._recipe.layout.baseline

    @cached_property
    def visits(self) -> dict[str, VisitDescription]:
        """By label: the `subjects`, `items`, `beta`, `standardized` beta and `uncertainty`."""
        found = self._assessed.uncertainties
        return {
            it.label: VisitDescription(
                it.label, it.subjects, it.items, stage.beta if stage else None,
                stage.beta * stage.standardizer() if stage else None,
                found[number] if found else None,
                stage.prior_share if stage else 0.0, it.learner._remark(),
            )
            for number, it in enumerate(self._fit.visits)
            for stage in [it.coefficients]
        }  # fmt: skip

    @cached_property
    def participants(self) -> Participants:
        """Whom it was fitted on, and who was left out."""
        fit, table = self._fit, self._table
        steps = account_steps(table.accounts) or {
            it.label: {USED: it.subjects} for it in fit.visits
        }
        if table.records is not None:
            return participants_of(
                table.records, steps, fit.codebook, self.treatment, fit.scores, by_arm=True
            )
        flow = flow_table(steps, table.passed_over)
        return Participants(table.source, self.items, self._recipe.layout.covariates, flow)

    @property
    def warnings(self) -> tuple[Notice, ...]:
        """Those of reading and fitting, each with its `category`, `message` and `visit`."""
        return self._fit.notices

    @cached_property
    def cautions(self) -> list[str]:
        """What a reader must know before using the forecasts."""
        return list(map(Message, summaries.cautions(self._fit, self._table, self._assessed)))

    @cached_property
    def notes(self) -> dict[str, str]:
        """How to read its "effects" and its "sites"."""
        found = {"effects": summaries.effects_note(self._fit)} if self._fit.treatment else {}
        sites = self.shareable.get("sites")
        return found | ({"sites": summaries.sites_note(numbers(sites))} if sites else {})

    @cached_property
    def shareable(self) -> Mapping[str, Figures]:
        """By name, the tables as they passed the disclosure gate. Their layout may change."""
        return shared_tables(self._fit, self._assessed)

    @cached_property
    def shareable_drivers(self) -> dict[Between, DriverFindings]:
        """As `drivers`, for a page."""
        return {
            between: findings_of(
                self._fit, self._assessed, numbers(figures), between, is_shared=True
            )
            for between in get_args(Between)
            if (figures := self.shareable.get(f"drivers/{between}"))
        }

    @cached_property
    def methods(self) -> str:
        """A methods paragraph for a paper, and its references."""
        found = model_sentences(self._fit, self._table)
        return with_references(found + assessment_sentences(self._fit, self._assessed))

    @cached_property
    def summary(self) -> pd.DataFrame:
        """As `RefineModel.summary`."""
        return summaries.summary_table(self._fit, self._assessed)

    @cached_property
    def accuracy(self) -> pd.DataFrame | None:
        """As `RefineModel.accuracy`, with the items' mean, and `site_r2` if there are sites."""
        return model_accuracy(self._fit, self._cache)

    @cached_property
    def event_accuracy(self) -> pd.DataFrame | None:
        """As `RefineModel.event_accuracy`."""
        table = model_events(self._fit, self._assessed)
        return table if len(table) else None

    @cached_property
    def site_accuracy(self) -> pd.DataFrame | None:
        """As `RefineModel.site_accuracy`."""
        return site_table(self._fit, self._assessed) if self._assessed.has_sites else None

    @cached_property
    def effects(self) -> pd.DataFrame | None:
        """As `RefineModel.treatment_effects`."""
        arms = self._fit.treatment
        return summaries.model_effects(self._fit, self._cache, arms) if arms else None

    @cached_property
    def drivers(self) -> dict[Between, DriverFindings]:
        """Between items and between totals: the `table`, a `headline` and `cautions`."""
        if self._cache.training is not None:
            self._cache.drivers(self._fit, "items")
        return driver_findings(self._fit, self._cache)

    @cached_property
    def dropout(self) -> dict[str, dict[str, pd.DataFrame]]:
        """By visit and title: who came, and how they differ from those who did not."""
        return dropout_tables(self._fit, self._assessed)

    @cached_property
    def held_out(self) -> dict[str, tuple[Floats, Floats]]:
        """By visit, the answers and held-out forecasts of items and totals. A file has none."""
        found = self._cache.held_out(self._fit) if self._cache.training is not None else []
        return {
            visit.label: (it.answers, it.forecasts)
            for visit, it in zip(self._fit.visits, found, strict=False)
        }

    @cached_property
    def calibration(self) -> pd.DataFrame:
        """In bands of the held-out forecast: its mean, and that `observed` with its interval."""
        if (stored := self._cache.only_shared("calibration")) is not None:
            return numbers(stored)
        fit, tables = self._fit, dict[tuple[str, ...], pd.DataFrame]()
        for number, visit in enumerate(fit.visits):
            if visit.label in self.held_out:
                found = output_bands(
                    *self.held_out[visit.label], fit.outputs(visit), len(visit.items)
                )
                tables |= {(visit.label, name): it for name, it in found.items()}
            for name, check in (
                self._assessed.outlooks[number].events.items() if self._assessed.outlooks else ()
            ):
                scored = self.event_accuracy["subjects"].fillna(visit.subjects)  # type: ignore[index]
                tables[visit.label, name] = event_bands(
                    check.calibration, int(scored[visit.label, name])
                )
        return stacked(tables, ["visit", "item"])

    @cached_property
    def equation(self) -> pd.DataFrame | None:
        """As `RefineModel.equation`."""
        return equation_table(self._fit) if self._fit.is_compact else None

    @cached_property
    def published(self) -> ModelDescription:
        """That of a compact model's file, which holds less than a fresh fit."""
        check_shareable(self._fit, "a calculator")
        content = model_bytes(self._fit, self._table, self._assessed)
        return ModelDescription(*read_model(io.BytesIO(content), "the model"))

    @cached_property
    def questions(self) -> list[Question]:
        """What a form asks: each item and covariate, with its wording and choices."""
        return questions(self._fit, self._recipe, self._assessed.codebook(self._fit))

    @cached_property
    def numbers(self) -> dict[str, Any]:
        """All of a compact model's numbers, ready for JSON. Their layout may change."""
        check_shareable(self._fit, "a calculator")
        if not self._assessed.outlook(self._fit):
            raise InputError("a calculator needs intervals, which this model lacks; fit it again")
        return forecast_numbers(self._fit, self._recipe, self._assessed)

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
        found = course_table(
            self._fit, self._table.recipe, self._cache, data, id, item, level, update
        )
        return found.set_axis([self.baseline, *(it.label for it in self._fit.visits)])
