"""A model scored on another study."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from refine_py.api.forecasts import forecast_patients, warn_off_scale
from refine_py.api.held_out_tables import ALL_ITEMS, MOST_GROUPS
from refine_py.api.patients import Patients
from refine_py.base import limits
from refine_py.base.arrays import Bools, Floats
from refine_py.base.checks import as_count
from refine_py.base.wording import option, quoted
from refine_py.core.assessment.accuracy import checked_level
from refine_py.core.assessment.cache import Assessments
from refine_py.core.assessment.outlook import events_at
from refine_py.core.assessment.prognosis import Prognosis
from refine_py.core.assessment.scores import (
    EVENT_SCORES,
    event_scores,
    forecast_scores,
    weighted_mean,
)
from refine_py.core.fit import Fit, VisitModel
from refine_py.core.totals import by_name, with_totals
from refine_py.errors import InputError, Notice
from refine_py.tables.layouts.visits import natural_order

EVERYONE = "(all)"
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
        95% interval ends in `_lower` and `_upper`.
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
    _pairs: dict[int, tuple[Floats, Prognosis]] = field(repr=False)
    # The warnings given while reading.
    _notices: tuple[Notice, ...] = field(default=(), repr=False)

    def _leading(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The rows of totals and of the mean over items, and those of events."""
        names = self.table["item"]
        summed = names.isin([ALL_ITEMS, *(score.name for score in self._fit.scores)])
        return self.table[summed], self.table[names.isin([it.name for it in self._fit.events])]

    def __str__(self) -> str:
        keys = ["group", "visit", "item", "subjects"][self.by is None :]
        shown_scores = (*SCORES[:6],), (*EVENT_SCORES, "carry_forward_brier")
        texts = [
            rows[[*keys, *scores]].to_string(index=False, float_format="{:z.2f}".format, na_rep="-")
            for rows, scores in zip(self._leading(), shown_scores, strict=True)
            if len(rows)
        ]
        return "\n\n".join(texts)


def validate(
    fit: Fit, assessed: Assessments, patients: Patients, by: str | None, level: float, update: bool,
    resamples: int, seed: int, n_jobs: int | None,
) -> Validation:  # fmt: skip
    resamples = as_count(resamples, option("resamples"), 20, limits.RESAMPLES)
    generator, level = (
        np.random.default_rng(as_count(seed, option("seed"), 0)),
        checked_level(level),
    )
    groups = {EVERYONE: np.ones(len(patients.keys), dtype=bool)}
    if patients.groups is not None:
        names = sorted(set(patients.groups) - {""})
        limits.check_limit(
            len(names), MOST_GROUPS, f"groups of {by!r}", "; put its values in bands"
        )
        groups |= {name: patients.groups == name for name in natural_order(names) or names}
    if not update:
        warn_off_scale(fit, assessed.outlook(fit), patients.answers)
    has_intervals = assessed.training is not None or assessed.accuracies
    found = forecast_patients(
        fit, assessed, patients, level if has_intervals else None, update, n_jobs
    )
    pairs, tables = {}, {}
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
        for name, members in groups.items():
            if (rows := seen & members).any():
                pairs[number] = answers, prognosis
                score = functools.partial(_scores, fit, visit, answers, carried, prognosis, rows)
                tables[name, visit.label] = _with_intervals(
                    score, int(rows.sum()), resamples, generator
                )
    if not tables:
        raise InputError(
            "nobody has both a forecast and answers at the model's visits "
            f"({quoted(it.label for it in fit.visits)}); if the table has a column of visits, name "
            f"it with {option('visit', ...)}"
        )
    order = sorted(tables, key=lambda key: list(groups).index(key[0]))
    table = pd.concat({key: tables[key] for key in order}, names=["group", "visit", "item"])
    return Validation(table.reset_index(), by, level, update, resamples, fit, pairs)


def _scores(
    fit: Fit,
    visit: VisitModel,
    answers: Floats,
    carried: Floats,
    found: Prognosis,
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
    generator: Any,
) -> pd.DataFrame:
    subjects, estimates = score(np.ones((1, count)))
    batches = np.array_split(
        range(resamples), min(resamples, resamples * count // BATCH_NUMBERS + 1)
    )
    draws = (generator.multinomial(count, np.full(count, 1 / count), len(it)) for it in batches)
    found = np.sort(np.hstack([score(weights.astype(float))[1] for weights in draws]), axis=1)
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
