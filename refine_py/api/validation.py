"""A model scored on another study."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from refine_py.api.calibration_tables import (
    LEAST_FOR_INTERVALS,
    event_bands,
    output_bands,
    shareable_bands,
    stacked,
)
from refine_py.api.description import ModelDescription
from refine_py.api.forecasts import forecast_patients, warn_off_scale
from refine_py.api.held_out_tables import ALL_ITEMS
from refine_py.api.methods_text import model_sentences, with_references
from refine_py.api.patients import Patients
from refine_py.api.score_gate import Scored, event_draft, hide_complements, score_draft
from refine_py.base import limits
from refine_py.base.arrays import Bools, Floats
from refine_py.base.checks import as_count
from refine_py.base.progress import watcher
from refine_py.base.wording import figure, option, quoted
from refine_py.core.assessment.accuracy import checked_level
from refine_py.core.assessment.cache import Assessments
from refine_py.core.assessment.outlook import events_at
from refine_py.core.assessment.prognosis import VisitForecasts
from refine_py.core.assessment.scores import (
    EVENT_SCORES,
    calibration,
    event_scores,
    forecast_scores,
    weighted_mean,
)
from refine_py.core.disclosure import Figures, pooled_groups
from refine_py.core.fit import Fit, VisitModel
from refine_py.core.totals import by_name, with_totals
from refine_py.errors import WHO, CautionWarning, InputError, Notice, warn
from refine_py.tables.figures import Draft, passed
from refine_py.tables.groups import EVERYONE, named_groups
from refine_py.tables.layouts.visits import visit_key
from refine_py.tables.participants import USED, Participants, flow_table, participants_of
from refine_py.tables.study import TableFacts
from refine_py.version import __version__

# With fewer subjects, redrawing them says little.
SMALL_GROUP = 20
SCORES = (
    "r2", "mae", "bias", "slope", "coverage", "carry_forward_r2", "carry_forward_mae",
    *EVENT_SCORES, "carry_forward_brier", "carry_forward_auc",
)  # fmt: skip
# About the size of the weights for a batch of resamples.
BATCH_NUMBERS = 2_000_000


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
    _fit: Fit = field(repr=False)
    # By visit's number: the answers to its items and totals, and what was forecast.
    _pairs: dict[int, tuple[Floats, VisitForecasts]] = field(repr=False)
    _notices: tuple[Notice, ...] = field(default=(), repr=False)
    # Earlier releases had none of these.
    _groups: dict[str, Bools] | None = field(default=None, repr=False)
    _participants: Participants | None = field(default=None, repr=False)
    _facts: TableFacts = field(default=TableFacts(), repr=False)
    _shared: dict[str, Figures] | None = field(default=None, repr=False)

    @property
    def shareable(self) -> dict[str, Figures]:
        """The "scores" and "calibration" as the page shows them. Their layout may change."""
        if self._shared is not None:
            return self._shared
        # One that was stored without them still has the answers of all subjects together.
        table = self.table[self.table["group"] == EVERYONE].set_index(["group", "visit", "item"])
        drafts, bands = list[Draft](), list[Draft]()
        for number, (answers, found) in self._pairs.items():
            visit, rows = self._fit.visits[number], np.ones(len(answers), dtype=bool)
            own = table.xs(visit.label, level="visit", drop_level=False)
            parts = _gated(self._fit, visit, own, answers, found.baseline, found, rows)
            drafts, bands = drafts + parts[0], bands + parts[1]
        return _passed(drafts, bands)

    @property
    def model(self) -> ModelDescription:
        """The model that was scored, without its own study's figures."""
        return ModelDescription(self._fit, self._facts, Assessments(None))

    @property
    def participants(self) -> Participants:
        """Whom it was scored on, and who was left out."""
        rows = self.table[(self.table["group"] == EVERYONE) & (self.table["item"] == ALL_ITEMS)]
        steps = {it.visit: {USED: it.subjects} for it in rows.itertuples()}
        return self._participants or Participants("", self.model.items, (), flow_table(steps, ()))

    @property
    def warnings(self) -> tuple[Notice, ...]:
        """Those that were given, each with its `category` and `message`."""
        return self._notices

    @property
    def calibration(self) -> pd.DataFrame:
        """By group, in bands of the forecast: its mean, and that `observed` with its interval."""
        fit, tables = self._fit, dict[tuple[str, ...], pd.DataFrame]()
        for name, rows in (self._groups or {EVERYONE: slice(None)}).items():
            for number, (answers, found) in self._pairs.items():
                visit, hair = fit.visits[number], np.broadcast_to(found.hair, answers.shape[1])
                own = output_bands(
                    answers[rows], found.forecast[rows], fit.outputs(visit), len(visit.items)
                )
                for event, k in events_at(fit, visit):
                    pair = (
                        event.happened(answers[rows, k], found.baseline[rows, k], hair[k]),
                        found.chances[event.name][rows],
                    )
                    own[event.name] = event_bands(
                        calibration(*pair), int(np.isfinite(sum(pair)).sum())
                    )
                tables |= {(name, visit.label, item): it for item, it in own.items()}
        return stacked(tables, ["group", "visit", "item"])

    @property
    def methods(self) -> str:
        """A methods paragraph for a paper, and its references."""
        updated = ", updated by each subject's earlier follow-ups," * self.update
        scores = "the Brier score and AUC of events, " * bool(self._fit.events)
        checked = (
            f"The model was then validated on further subjects in refine-py {__version__}, without "
            f"being fitted again. Its forecasts{updated} were compared with real answers by R², "
            f"mean absolute error, bias, calibration slope, {scores}and the coverage of "
            f"{self.interval:.0%} prediction intervals"
            + f", overall and by {self._fit.codebook.title(self.by or '')}" * bool(self.by)
            + f". Their 95% intervals came from {self.resamples:,} bootstrap resamples of subjects."
        )
        return with_references([*model_sentences(self._fit, self._facts), checked])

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
        return "\n\n".join(texts)


def validate(
    fit: Fit, facts: TableFacts, assessed: Assessments, patients: Patients, by: str | None,
    level: float, update: bool, resamples: int, seed: int, n_jobs: int | None,
) -> Validation:  # fmt: skip
    resamples = as_count(resamples, option("resamples"), 20, limits.RESAMPLES)
    generator, level = (
        np.random.default_rng(as_count(seed, option("seed"), 0)),
        checked_level(level),
    )
    groups = {EVERYONE: np.ones(len(patients.keys), dtype=bool)}
    if patients.groups is not None:
        groups |= named_groups(patients.groups, by or "")
    if not update:
        warn_off_scale(fit, assessed.outlook(fit), patients.answers)
    has_intervals = assessed.training is not None or assessed.accuracies
    found = forecast_patients(
        fit, assessed, patients, level if has_intervals else None, update, n_jobs
    )
    pairs, tables, small = {}, {}, dict[str, None]()
    gated: dict[str, list[tuple[list[Draft], list[Draft]]]] = {}
    steps, one_unit = _baseline_step(patients, found), _share_a_unit(fit, assessed)
    watcher().begin("Redrawing the subjects", len(found) * len(groups) * resamples)
    for number, (visit, prognosis) in enumerate(zip(fit.visits, found, strict=True)):
        answers = with_totals(patients.answers[number], visit.items, fit.scores)
        carried = prognosis.baseline.copy()
        for earlier in np.unique(prognosis.source[prognosis.source >= 0]):
            rows, asked = prognosis.source == earlier, fit.visits[earlier].items
            items = by_name(patients.answers[earlier][rows], asked, visit.items)
            if patients.uses_blanks:
                items = np.where(np.isnan(items), carried[rows, : len(visit.items)], items)
            carried[rows] = with_totals(items, visit.items, fit.scores)
        # An event that counts from the baseline is scored only where that is real.
        prognosis = replace(prognosis, baseline=fit.at_baseline(visit, patients.baseline))
        seen = ~np.isnan(answers + prognosis.forecast).all(axis=1)
        steps[visit.label] = _visit_step(patients, visit.label, int(seen.sum()))
        score = functools.partial(_scores, fit, visit, answers, carried, prognosis)

        def scored(rows: Bools, generator: np.random.Generator, score: Any = score) -> pd.DataFrame:
            table = _with_intervals(
                functools.partial(score, rows), int(rows.sum()), resamples, generator
            )
            if not one_unit:
                table.loc[ALL_ITEMS, [it for it in table if re.search(r"mae|bias", it)]] = np.nan
            ends = table.filter(regex="_(lower|upper)$").columns
            table.loc[table["subjects"] < LEAST_FOR_INTERVALS, ends] = np.nan
            return table

        present = {
            name: seen & members for name, members in groups.items() if (seen & members).any()
        }
        for name, rows in present.items():
            small |= dict.fromkeys([name] * bool(rows.sum() < SMALL_GROUP))
            pairs[number] = answers, prognosis
            tables[name, visit.label] = scored(rows, generator)
        shown = {EVERYONE: present.pop(EVERYONE)} | pooled_groups(present) if present else {}
        parts = []
        for name, rows in shown.items():
            # A pooled group has draws of its own, so that the others' stay as they are.
            own = (
                tables[name, visit.label]
                if name in groups
                else scored(rows, np.random.default_rng(seed))
            )
            own = pd.concat({(name, visit.label): own}, names=["group", "visit", "item"])
            parts.append(_gated(fit, visit, own, answers, carried, prognosis, rows))
            gated.setdefault(name, []).append(parts[-1])
        for same_rows in zip(*(scores for scores, _ in parts[1:]), strict=True):
            hide_complements(same_rows)
    if not tables:
        raise InputError(
            "nobody has both a forecast and answers at the model's visits "
            f"({quoted(it.label for it in fit.visits)}); if the table has a column of visits, name "
            f"it with {option('visit', ...)}"
        )
    order = sorted(tables, key=lambda key: list(groups).index(key[0]))
    table = pd.concat({key: tables[key] for key in order}, names=["group", "visit", "item"])
    if small:
        whose = "the figures" if EVERYONE in small else f"the figures of some groups{WHO}"
        warn(
            CautionWarning,
            f"{whose} rest on fewer than {SMALL_GROUP} subjects at a visit, and are mostly luck. "
            f"With fewer than {LEAST_FOR_INTERVALS}, they have no interval",
            "" if EVERYONE in small else quoted(small),
        )
    records, about = patients.records, None
    if records is not None:
        about = participants_of(records, steps, fit.codebook, by, fit.scores)
    settings, facts = (by, level, update, resamples), replace(facts, records=None)
    in_order = [part for own in gated.values() for part in own]
    shared = _passed(*([draft for part in in_order for draft in part[k]] for k in (0, 1)))
    return Validation(table.reset_index(), *settings, fit, pairs, (), groups, about, facts, shared)


def _gated(
    fit: Fit, visit: VisitModel, table: pd.DataFrame, answers: Floats, carried: Floats,
    found: VisitForecasts, rows: Bools,
) -> tuple[list[Draft], list[Draft]]:  # fmt: skip
    """One group's scores at one visit, and its calibration."""
    answers, forecasts, count = answers[rows], found.forecast[rows], answers.shape[1] + 1
    hair = np.broadcast_to(found.hair, answers.shape[1])
    events = {
        event.name: (
            event.happened(answers[:, k], found.baseline[rows, k], hair[k]),
            found.chances[event.name][rows],
        )
        for event, k in events_at(fit, visit)
    }
    scored = Scored(answers, forecasts, carried[rows], np.arange(len(answers)), len(visit.items))
    drafts = [score_draft(table[:count], scored)]
    drafts += [event_draft(table[count:], list(events.values()))] if events else []
    keys = {"group": table.index[0][0], "visit": visit.label}
    return drafts, shareable_bands(
        keys, answers, forecasts, fit.outputs(visit), len(visit.items), events
    )


def _passed(scores: list[Draft], bands: list[Draft]) -> dict[str, Figures]:
    return {"scores": passed(scores), "calibration": passed(bands)}


def _share_a_unit(fit: Fit, assessed: Assessments) -> bool:
    """Whether all items are ratings with the same steps, or have the same declared scale."""
    codebook = assessed.codebook(fit)
    own = [
        codebook[item] for item in dict.fromkeys(it for visit in fit.visits for it in visit.items)
    ]
    if all(it.is_declared for it in own) and len({it.declared for it in own}) == 1:
        return True
    steps = {it.scale.step if it.scale and it.scale.values else None for it in own}
    return len(own) == 1 or (len(steps) == 1 and None not in steps)


def _baseline_step(
    patients: Patients, found: Sequence[VisitForecasts]
) -> dict[str, dict[str, int]]:
    if patients.records is None:
        return {}
    used = int(np.any([np.isfinite(it.forecast).any(axis=1) for it in found], axis=0).sum())
    return {
        patients.records.layout.baseline: {
            "incomplete": len(patients.records.keys) - used,
            USED: used,
        }
    }


def _visit_step(patients: Patients, label: str, used: int) -> dict[str, int]:
    if (records := patients.records) is None:
        return {USED: used}
    own = [it for it in records.visits if visit_key(it.label) == visit_key(label)]
    strays = sum(len(records.without_baseline.get(it.label, ())) for it in own)
    unforecast = max(sum(len(it.rows) for it in own) - used, 0)
    return {"no baseline row": strays, "no forecast": unforecast, USED: used}


def _scores(
    fit: Fit,
    visit: VisitModel,
    answers: Floats,
    carried: Floats,
    found: VisitForecasts,
    rows: Bools,
    weights: Floats,
) -> tuple[dict[str, int], Floats]:
    """Each row's name with its subjects, and SCORES x weightings x those rows."""
    forecasts, baseline = found.forecast[rows], found.baseline[rows]
    answers = np.where(np.isnan(forecasts), np.nan, answers[rows])
    hair = np.broadcast_to(found.hair, answers.shape[1])
    scores = forecast_scores(weights, answers, forecasts)
    scores |= {
        f"carry_forward_{k}": it
        for k, it in forecast_scores(weights, answers, carried[rows]).items()
    }
    if found.lower is not None and found.upper is not None:
        inside = (found.lower[rows] - hair <= answers) & (answers <= found.upper[rows] + hair)
        scores["coverage"] = weighted_mean(weights, np.where(np.isnan(answers), np.nan, inside))
    blank = np.full((len(weights), answers.shape[1]), np.nan)
    outputs = np.array([scores.get(name, blank) for name in SCORES])
    items = outputs[:, :, : len(visit.items)]
    means = weighted_mean(np.ones((1, len(visit.items))), items.reshape(-1, len(visit.items)).T)
    parts = [outputs, means.reshape(len(SCORES), -1, 1)]
    counts = (~np.isnan(answers)).sum(axis=0)
    subjects = dict(zip(fit.outputs(visit), counts, strict=True)) | {ALL_ITEMS: len(answers)}
    for event, output in events_at(fit, visit):
        happened, unchanged = (
            event.happened(it[:, output], baseline[:, output], hair[output])
            for it in (answers, carried[rows])
        )
        scores = event_scores(weights, happened, found.chances[event.name][rows])
        scores |= {
            f"carry_forward_{k}": it for k, it in event_scores(weights, happened, unchanged).items()
        }
        parts.append(np.array([scores.get(name, blank[:, 0]) for name in SCORES])[:, :, None])
        subjects[event.name] = int((~np.isnan(happened)).sum())
    return subjects, np.concatenate(parts, axis=2)


def _with_intervals(
    score: Callable[[Floats], tuple[dict[str, int], Floats]],
    count: int,
    resamples: int,
    generator: np.random.Generator,
) -> pd.DataFrame:
    subjects, estimates = score(np.ones((1, count)))
    batches = np.array_split(
        range(resamples), min(resamples, resamples * count // BATCH_NUMBERS + 1)
    )
    draws = (generator.multinomial(count, np.full(count, 1 / count), len(it)) for it in batches)
    parts = []
    for weights in draws:
        parts.append(score(weights.astype(float))[1])
        watcher().advance(len(weights))
    found = np.sort(np.hstack(parts), axis=1)
    # NaN sorts last. Where most resamples have no score, there is no interval.
    defined = (~np.isnan(found)).sum(axis=1, keepdims=True)
    lower, upper = (
        np.where(
            2 * defined > resamples,
            np.take_along_axis(found, np.round(tail * (defined - 1)).astype(int), 1),
            np.nan,
        )
        for tail in (0.025, 0.975)
    )
    columns = {
        name + end: values[place, 0]
        for end, values in (("", estimates), ("_lower", lower), ("_upper", upper))
        for place, name in enumerate(SCORES)
    }
    return pd.DataFrame({"subjects": subjects.values(), **columns}, index=list(subjects))
