"""A model scored on another study."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from refine_py.base.arrays import Bools, Floats
from refine_py.base.wording import counted, figure
from refine_py.core.diagnostics.diagnostics import Diagnostics
from refine_py.core.disclosure import Figures
from refine_py.core.forecasting.forecasts import Forecasts
from refine_py.core.forecasting.model import Model
from refine_py.core.scores import EVENT_SCORES, calibration_curve
from refine_py.errors import Notice
from refine_py.results.calibration_tables import event_bands, output_bands, stacked
from refine_py.results.description import ModelDescription
from refine_py.results.held_out_tables import ALL_ITEMS
from refine_py.results.methods_text import flow_sentences, model_sentences, with_references
from refine_py.tables.groups import EVERYONE
from refine_py.tables.participants import IN_TRAINING, LEFT_OUT, USED, Participants, flow_table
from refine_py.version import __version__

SCORES = (
    "r2", "mae", "bias", "slope", "coverage", "carry_forward_r2", "carry_forward_mae",
    *EVENT_SCORES, "carry_forward_brier", "carry_forward_auc",
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class Validation:
    """How a model did on another study, from `RefineModel.validate`.

    Attributes
    ----------
    table : DataFrame
        A row for each `group`, `visit` and `item`, which is an item, a total, an event or
        "(mean of items)". It has the `subjects`; `r2`; `mae`, the mean absolute error; `bias`, the
        mean of forecast less answer; `slope`, that of answers on forecasts, which is 1 at best; and
        the intervals' `coverage`. An event has its `rate`, mean `probability`, `brier` and `auc`.
        The same for carrying the baseline forward start with `carry_forward_`, and each score's
        95% interval ends in `_lower` and `_upper`. Errors in different units have no mean, and
        fewer than 5 subjects have no interval. Those whose group is not known are "(blank)".
    by : str or None
        The column of groups.
    interval : float
        The level that `coverage` should reach.
    update : bool
        Whether the forecasts used earlier follow-ups. Carry-forward then carries those too.
    resamples : int
        How often the subjects were redrawn.

    Examples
    --------
    >>> import refine_py as rp
    >>> study = rp.read_study(rp.simulate_study(200, 3), id="id", visit="week", items="item*")
    >>> found = rp.refine_fit(study, ntree=50).validate(rp.simulate_study(100, 3, seed=2))
    >>> list(found.table)[:5]
    ['group', 'visit', 'item', 'subjects', 'r2']
    """

    table: pd.DataFrame = field(repr=False)
    by: str | None
    interval: float
    update: bool
    resamples: int
    _model: Model = field(repr=False)
    # By visit's number: the answers to its items and totals, and what was forecast.
    _pairs: dict[int, tuple[Floats, Forecasts]] = field(repr=False)
    _groups: dict[str, Bools] = field(repr=False)
    _participants: Participants | None = field(repr=False)
    _shareable: dict[str, Figures] = field(repr=False)
    _notices: tuple[Notice, ...] = field(default=(), repr=False)
    # Whether the model can tell each of its own subjects.
    _knows_subjects: bool = field(default=False, repr=False)

    @property
    def shareable(self) -> dict[str, Figures]:
        """The "scores" and "calibration" as the page shows them. Their layout may change."""
        return self._shareable

    @property
    def model(self) -> ModelDescription:
        """The model that was scored, without its own study's figures."""
        return ModelDescription(Diagnostics(self._model))

    @property
    def participants(self) -> Participants:
        """Whom it was scored on, and who was left out."""
        rows = self.table[(self.table["group"] == EVERYONE) & (self.table["item"] == ALL_ITEMS)]
        steps = {row.visit: {USED: row.subjects} for row in rows.itertuples()}
        return self._participants or Participants("", self.model.items, (), flow_table(steps, ()))

    @property
    def warnings(self) -> tuple[Notice, ...]:
        """Those that were given, each with its `category` and `message`."""
        return self._notices

    @property
    def calibration(self) -> pd.DataFrame:
        """By group, in bands of the forecast: its mean, and that `observed` with its interval."""
        model, tables = self._model, dict[tuple[str, ...], pd.DataFrame]()
        for name, rows in self._groups.items():
            for number, (answers, found) in self._pairs.items():
                visit, tolerance = model.visits[number], found.tolerance
                own = output_bands(
                    answers[rows], found.forecast[rows], model.outputs(visit), len(visit.items)
                )
                for event, k in model.events_at(visit):
                    pair = (
                        event.happened(answers[rows, k], found.baseline[rows, k], tolerance[k]),
                        found.probabilities[event.name][rows],
                    )
                    own[event.name] = event_bands(
                        calibration_curve(*pair), int(np.isfinite(sum(pair)).sum())
                    )
                tables |= {(name, visit.label, item): table for item, table in own.items()}
        return stacked(tables, ["group", "visit", "item"])

    @property
    def methods(self) -> str:
        """A methods paragraph for a paper, and its references."""
        updated = ", updated by each subject's earlier follow-ups," if self.update else ""
        scores = "the Brier score and AUC of events, " if self._model.events else ""
        checked = (
            f"The model was applied to them in refine-py {__version__}, without being fitted "
            f"again. Its forecasts{updated} were compared with real answers by R², "
            f"mean absolute error, bias, calibration slope, {scores}and the coverage of "
            f"{self.interval:.0%} prediction intervals"
            + (f", overall and by {self._model.codebook.title(self.by or '')}" if self.by else "")
            + f". Their 95% intervals came from {self.resamples:,} bootstrap resamples of subjects."
        )
        own = flow_sentences(self._model, self.participants.flow, is_training=False)
        before = "The model had been developed in its own study, as follows."
        return with_references([*own, self.overlap, checked, before, *model_sentences(self._model)])

    @property
    def overlap(self) -> str:
        """What is known of whether these subjects were among those whom the model learned from."""
        if not self._knows_subjects:
            return "Whether any of them also helped to fit the model could not be checked."
        return "None of those used has the id and answers of a subject whom the model learned from."

    def _leading(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The totals, the items' mean, and items that differ in their units; and the events."""
        names, is_event = self.table["item"], self.table["item"].isin(self.model.events)
        summed = names.isin([ALL_ITEMS, *self.model.totals])
        if self.table["mae"][names == ALL_ITEMS].isna().all():
            summed |= (self.table["group"] == EVERYONE) & ~is_event
        return self.table[summed], self.table[is_event]

    def __str__(self) -> str:
        keys = ["group", "visit", "item", "subjects"][self.by is None :]
        shown_scores = (*SCORES[:6],), (*EVENT_SCORES, "carry_forward_brier")
        texts = [
            rows[[*keys, *scores]].to_string(index=False, float_format=figure, na_rep="-")
            for rows, scores in zip(self._leading(), shown_scores, strict=True)
            if len(rows)
        ]
        flow = self.participants.flow
        if own := flow["count"][flow["step"] == LEFT_OUT + IN_TRAINING].tolist():
            texts.append(f"Left out: {counted(own[0], 'subject')} whom the model learned from.")
        return "\n\n".join(texts)
