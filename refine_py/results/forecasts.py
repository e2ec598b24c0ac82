"""Forecasts as labelled tables, with their totals, bounds and probabilities."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from refine_py.base.arrays import Bools, Floats, Ints
from refine_py.base.names import Names, as_names, folded, select
from refine_py.base.wording import counted, listing, option, quoted
from refine_py.core.codebook import Codebook, code_text
from refine_py.core.events import check_event_names, no_share_text
from refine_py.core.forecasting.forecasts import Forecasts, forecast_visits
from refine_py.core.forecasting.learning import MOST_VISITS_BACK
from refine_py.core.forecasting.model import Model
from refine_py.core.forecasting.predicting import predict, warn_out_of_range
from refine_py.core.forecasting.predictive import PredictiveDistribution
from refine_py.core.forecasting.updating import LEAST_SUBJECTS
from refine_py.core.treatment import Treatment
from refine_py.errors import (
    CautionWarning,
    InputError,
    MissingForecastWarning,
    OutOfRangeWarning,
    TableWarning,
    warn,
)
from refine_py.inputs.patients import Patients
from refine_py.tables.layouts.own_keys import as_numbers, own_ids, own_visits
from refine_py.tables.layouts.rows import shown

UPDATED_FROM, MISSING_ANSWERS = "updated_from", "missing_answers"


def forecast_patients(
    model: Model,
    patients: Patients,
    level: float | None,
    update: bool,
    n_jobs: int | None,
    bounded: bool = True,
) -> list[Forecasts]:
    model = model.using_blanks(patients.uses_blanks)
    ids = shown(patients.keys[:, :-1] if patients.arms else patients.keys)
    if patients.withheld is not None:
        ids = np.where(patients.withheld, "", np.array(ids, dtype=object)).tolist()
    forecasts = predict(model, patients.baseline, n_jobs, ids=ids)
    if update:
        gaps = [np.isnan(answers[:: patients.arms or 1]) for answers in patients.answers[:-1]]
        partial = sum(int((gap.any(axis=1) & ~gap.all(axis=1)).sum()) for gap in gaps)
        if partial and not patients.uses_blanks:
            warn(
                TableWarning,
                f"{counted(partial, 'later visit')} with some items missing cannot update a "
                f"forecast without {option('incomplete', 'use')}",
                shareable=True,
            )
        if gaps and all(gap.all() for gap in gaps):
            warn(
                TableWarning,
                "the data hold no answers from an earlier follow-up, so nothing is updated",
                shareable=True,
            )
        _warn_of_idle_updates(model, model.distributions, gaps)
        warn_off_scale(model, model.distributions, patients.answers)
    answers = patients.answers if update else None
    found = list(forecast_visits(model, patients.baseline, forecasts, level, answers, bounded))
    for event in model.events:
        own = [
            (forecast, k)
            for visit, forecast in zip(model.visits, found, strict=True)
            for other, k in model.events_at(visit)
            if other is event
        ]
        starts = (
            own[0][0].baseline[:: patients.arms or 1, own[0][1]]
            if own and event.relative
            else np.ones(0)
        )
        if blank := int((starts <= 0).sum()):
            warn(MissingForecastWarning, no_share_text(event.name, blank), shareable=True)
    return found


def _warn_of_idle_updates(
    model: Model, distributions: Sequence[PredictiveDistribution], gaps: Sequence[Bools]
) -> None:
    idle = [
        f"{visit.label} from {model.visits[earlier].label}"
        for number, (visit, predictive) in enumerate(zip(model.visits, distributions, strict=False))
        for earlier in range(max(0, number - MOST_VISITS_BACK), number)
        if earlier not in predictive.updates and not gaps[earlier].all()
    ]
    if idle:
        warn(
            CautionWarning,
            f"{option('update')} cannot update visit {listing(idle)}, since fewer than "
            f"{LEAST_SUBJECTS} training subjects were seen at both",
        )


def moved_by_bounds(model: Model, number: int, items: Floats) -> Floats:
    """What bounding adds to a visit's forecasts, where that is more than rounding error."""
    moved, sizes = model.bounded(number, items) - items, np.abs(model.item_ends(number)).max(axis=0)
    # An item that is always 0 has no size of its own.
    rounding = 1e-9 * np.where(sizes > 0, sizes, sizes.max() or 1)
    return np.where(np.abs(moved) > rounding, moved, 0)


def _mention_off_scale(model: Model, found: Sequence[Forecasts]) -> None:
    names, count = dict[str, None](), 0
    for number, (visit, forecast) in enumerate(zip(model.visits, found, strict=True)):
        off = moved_by_bounds(model, number, forecast.forecast[:, : len(visit.items)]) != 0
        names |= dict.fromkeys(itertools.compress(visit.items, off.any(axis=0)))
        count += int(off.sum())
    if count:
        warn(
            OutOfRangeWarning,
            f"{counted(count, 'forecast')} of {quoted(names, 3)} lie off the scale, and so outside "
            f"their intervals; {option('bounded', True)} keeps them on it",
        )


def warn_off_scale(
    model: Model, distributions: Sequence[PredictiveDistribution], answers: Sequence[Floats]
) -> None:
    """A missing code or a typing error in a later visit must not pass for an answer."""
    codebook = model.scaled_codebook
    for visit, predictive, values in zip(model.visits, distributions, answers, strict=False):
        bounds = np.array(predictive.scale[:2])[:, : len(visit.items)]
        own = {f"{item} at {visit.label}": codebook[item] for item in visit.items}
        seen = [
            variable.seen or ends for variable, ends in zip(own.values(), bounds.T, strict=True)
        ]
        warn_out_of_range(list(own), np.array(seen).T, values, Codebook(own))


def interval_tables(
    model: Model, baseline: Floats, level: float, n_jobs: int | None, bounded: bool
) -> list[pd.DataFrame]:
    found = forecast_visits(model, baseline, predict(model, baseline, n_jobs), level, None, bounded)
    return [
        pd.concat(
            {
                part: pd.DataFrame(getattr(forecast, part), columns=model.outputs(visit))
                for part in ("forecast", "lower", "upper")
            },
            axis=1,
            names=["value", "item"],
        )
        for visit, forecast in zip(model.visits, found, strict=True)
    ]


def _total_headings(model: Model, keys: Sequence[str], bounded: bool) -> dict[str, str]:
    """Another heading for each total whose own is taken."""
    endings, found = ("", "_lower", "_upper") if bounded else ("",), {}
    taken = set(keys)
    taken |= {item + end for visit in model.visits for item in visit.items for end in endings}
    for score in model.totals:
        name = score.name
        while not taken.isdisjoint(name + end for end in endings):
            name = found[score.name] = f"{name} (total)"
        taken |= {name + end for end in endings}
    for name, heading in found.items():
        warn(
            TableWarning, f"the total {name!r} has another column's name, and is headed {heading!r}"
        )
    return found


def blank_counts(model: Model, patients: Patients) -> Ints | Floats:
    """Of items and covariates at baseline. A text covariate's columns count once."""
    blank, names = np.isnan(patients.baseline), list(model.columns.names)
    for index in model.columns.z_idx:
        names[index] = names[index].partition("=")[0]
    counts = np.asarray(blank[:, np.unique(names, return_index=True)[1]].sum(axis=1))
    if patients.withheld is not None and patients.withheld.any():
        return np.where(patients.withheld, np.nan, counts)
    return counts


def forecast_table(
    model: Model,
    patients: Patients,
    level: float | None,
    update: bool,
    n_jobs: int | None,
    bounded: bool,
) -> pd.DataFrame:
    """A row for each visit and subject, led by the subject's key and the visit."""
    check_event_names(patients.key_names, (), [event.name for event in model.events])
    notes = ([UPDATED_FROM] if update else []) + (
        [MISSING_ANSWERS] if patients.shows_blanks else []
    )
    headings = _total_headings(model, [*patients.key_names, *notes], level is not None)
    blanks = {MISSING_ANSWERS: blank_counts(model, patients)} if patients.shows_blanks else {}
    columns: dict[tuple[str, int], dict[str, Any]] = {}
    count, labels = len(patients.keys), np.array([*model.labels, ""], dtype=object)
    results = forecast_patients(model, patients, level, update, n_jobs, bounded)
    if not bounded:
        _mention_off_scale(model, results)
    for visit, found in zip(model.visits, results, strict=True):
        parts = {"": found.forecast, "_lower": found.lower, "_upper": found.upper}
        outputs = [headings.get(name, name) for name in model.outputs(visit)]
        pairs = [
            *zip(patients.key_names, [*patients.keys.T, np.full(count, visit.label)], strict=True),
            *(
                (name + end, values)
                for end, part in parts.items()
                if part is not None
                for name, values in zip(outputs, part.T, strict=True)
            ),
            *found.probabilities.items(),
            *({UPDATED_FROM: labels[found.source]} if update else {}).items(),
            *blanks.items(),
        ]
        # Two columns may have one name, which each visit then has in the same order.
        seen: Counter[str] = Counter()
        for name, values in pairs:
            seen[name] += 1
            columns.setdefault((name, seen[name]), {})[visit.label] = values
    stacked = (
        np.concatenate([own.get(label, np.full(count, np.nan)) for label in model.labels])
        for own in columns.values()
    )
    return pd.DataFrame(dict(enumerate(stacked))).set_axis([name for name, _ in columns], axis=1)


def with_own_keys(table: pd.DataFrame, model: Model, patients: Patients) -> pd.DataFrame:
    """The forecasts' ids, arms and visits in the types of the user's table."""
    own = patients.records.own_keys if patients.records else {}
    *ids, visit = patients.key_names
    numbered = model.recipe is not None and model.recipe.spec.numbered_visits
    for place, name in enumerate(ids):
        labels = table.iloc[:, place].tolist()
        is_arm = patients.arms and place == len(ids) - 1
        table.isetitem(place, as_numbers(labels) if is_arm else own_ids(own, [name], labels))
    table.isetitem(len(ids), own_visits(own, visit, table.iloc[:, len(ids)], numbered))
    return table


def under_arms(model: Model, patients: Patients, wanted: Names) -> Patients:
    """Each patient once for each of these arms, which becomes a last part of their key."""
    treatment = treatment_of(model)
    # An arm may be asked for by its wording or its code too.
    variable, names = model.codebook[treatment.name], dict[str, str]()
    for arm in treatment.arms:
        code = code_text(variable.codes.get(arm, arm))
        names |= dict.fromkeys([code, folded(model.codebook.choice(treatment.name, arm))], arm)
    asked = [
        arm if arm in treatment.arms else names.get(folded(arm), arm) for arm in as_names(wanted)
    ]
    arms = select(asked, treatment.arms, option("arm", ...), f"{treatment.name!r}, among its arms,")
    count = len(patients.keys)

    found = patients.take(np.repeat(np.arange(count), len(arms)))
    found.baseline[:, treatment.columns] = np.tile(
        treatment.codes[list(map(treatment.arms.index, arms))], (count, 1)
    )
    keys = np.column_stack([found.keys, np.tile(np.array(arms, dtype=object), count)])
    *ids, visit = patients.key_names
    return replace(found, keys=keys, key_names=[*ids, treatment.name, visit], arms=len(arms))


def treatment_of(model: Model) -> Treatment:
    if model.treatment is None:
        raise InputError(
            "the model has no treatment arms; name their covariate in the fit, with "
            f"{option('treatment', ...)}"
        )
    return model.treatment
