"""Scoring a model on another study."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from refine_py.base import limits
from refine_py.base.arrays import Bools, Floats
from refine_py.base.checks import as_count
from refine_py.base.progress import watcher
from refine_py.base.wording import by_front, listing, option, quoted
from refine_py.core.disclosure import LEAST, Figures, pooled_groups
from refine_py.core.forecasting.fingerprints import recognised
from refine_py.core.forecasting.forecasts import Forecasts
from refine_py.core.forecasting.model import Extras, Model, VisitModel
from refine_py.core.forecasting.predictive import checked_level
from refine_py.core.scores import event_scores, forecast_scores, weighted_mean
from refine_py.core.totals import by_name, with_totals
from refine_py.errors import WHO, CautionWarning, DroppedRowsWarning, InputError, warn
from refine_py.inputs.patients import Patients
from refine_py.results.calibration_tables import LEAST_FOR_INTERVALS, shareable_bands
from refine_py.results.forecasts import forecast_patients, warn_off_scale
from refine_py.results.held_out_tables import ALL_ITEMS
from refine_py.results.score_gate import Scored, event_draft, hide_complements, score_draft
from refine_py.results.validation import SCORES, Validation
from refine_py.tables.figures import Draft, passed
from refine_py.tables.groups import EVERYONE, named_groups
from refine_py.tables.layouts.rows import shown
from refine_py.tables.layouts.visits import visit_key
from refine_py.tables.participants import IN_TRAINING, USED, participants_of

# With fewer subjects, redrawing them says little.
SMALL_GROUP = 20
# About the size of the weights for a batch of resamples.
BATCH_NUMBERS = 2_000_000


def validate(
    model: Model, patients: Patients, by: str | None,
    level: float, update: bool, resamples: int, seed: int, n_jobs: int | None,
) -> Validation:  # fmt: skip
    resamples = as_count(resamples, option("resamples"), 20, limits.RESAMPLES)
    generator = np.random.default_rng(as_count(seed, option("seed"), 0))
    level = checked_level(level)
    patients = _without_own_subjects(model, patients)
    groups = {EVERYONE: np.ones(len(patients.keys), dtype=bool)}
    if patients.groups is not None:
        groups |= named_groups(patients.groups, by or "")
    if not update:
        warn_off_scale(model, model.distributions, patients.answers)
    found = forecast_patients(
        model, patients, level if model.has_intervals else None, update, n_jobs
    )
    pairs, tables, small = {}, {}, dict[str, None]()
    gated: dict[str, list[tuple[list[Draft], list[Draft]]]] = {}
    steps, one_unit = _baseline_step(patients, found), _share_a_unit(model)
    watcher().begin("Redrawing the subjects", len(found) * len(groups) * resamples)
    for number, (visit, forecast) in enumerate(zip(model.visits, found, strict=True)):
        answers = with_totals(patients.answers[number], visit.items, model.totals)
        carried = forecast.baseline.copy()
        for earlier in np.unique(forecast.source[forecast.source >= 0]):
            rows, asked = forecast.source == earlier, model.visits[earlier].items
            items = by_name(patients.answers[earlier][rows], asked, visit.items)
            if patients.uses_blanks:
                items = np.where(np.isnan(items), carried[rows, : len(visit.items)], items)
            carried[rows] = with_totals(items, visit.items, model.totals)
        # An event that counts from the baseline is scored only where that is real.
        forecast = replace(forecast, baseline=model.at_baseline(visit, patients.baseline))
        seen = ~np.isnan(answers + forecast.forecast).all(axis=1)
        steps[visit.label] = _visit_step(patients, visit.label, int(seen.sum()))
        score = functools.partial(_scores, model, visit, answers, carried, forecast)

        def scored(rows: Bools, generator: np.random.Generator, score: Any = score) -> pd.DataFrame:
            table = _with_intervals(
                functools.partial(score, rows), int(rows.sum()), resamples, generator
            )
            if not one_unit:
                table.loc[
                    ALL_ITEMS, [column for column in table if re.search(r"mae|bias", column)]
                ] = np.nan
            ends = table.filter(regex="_(lower|upper)$").columns
            table.loc[table["subjects"] < LEAST_FOR_INTERVALS, ends] = np.nan
            return table

        present = {
            name: seen & members for name, members in groups.items() if (seen & members).any()
        }
        for name, rows in present.items():
            small |= dict.fromkeys([name] if rows.sum() < SMALL_GROUP else [])
            pairs[number] = answers, forecast
            tables[name, visit.label] = scored(rows, generator)
        published = {EVERYONE: present.pop(EVERYONE)} | pooled_groups(present) if present else {}
        parts = []
        for name, rows in published.items():
            # A pooled group has draws of its own, so that the others' stay as they are.
            own = (
                tables[name, visit.label]
                if name in groups
                else scored(rows, np.random.default_rng(seed))
            )
            own = pd.concat({(name, visit.label): own}, names=["group", "visit", "item"])
            parts.append(_gated(model, visit, own, answers, carried, forecast, rows))
            gated.setdefault(name, []).append(parts[-1])
        for same_rows in zip(*(scores for scores, _ in parts[1:]), strict=True):
            hide_complements(same_rows)
    if not tables:
        raise InputError(
            "nobody has both a forecast and answers at the model's visits "
            f"({quoted(model.labels)}); if the table has a column of "
            f"visits, name it with {option('visit', ...)}"
        )
    order = sorted(tables, key=lambda key: list(groups).index(key[0]))
    table = pd.concat({key: tables[key] for key in order}, names=["group", "visit", "item"])
    if small:
        whose = "the figures" if EVERYONE in small else f"the figures of some groups{WHO}"
        warn(
            CautionWarning,
            f"{whose} rest on fewer than {SMALL_GROUP} subjects at a visit, and are mostly chance. "
            f"With fewer than {LEAST_FOR_INTERVALS}, they have no interval",
            "" if EVERYONE in small else quoted(small),
        )
    records, about = patients.records, None
    if records is not None:
        about = participants_of(records, steps, model.codebook, by, model.totals)
    # The training data stay behind.
    settings = by, level, update, resamples, replace(model, extras=Extras())
    in_order = [part for own in gated.values() for part in own]
    shared = _passed(*([draft for part in in_order for draft in part[k]] for k in (0, 1)))
    knows = model.extras.fingerprints is not None and model.extras.fingerprints.subjects is not None
    return Validation(table.reset_index(), *settings, pairs, groups, about, shared, (), knows)


def _own_by_means(model: Model, patients: Patients) -> Bools:
    """For a model with no fingerprints. A regression passes through the means of its own data."""
    found, items = np.zeros(len(patients.keys), dtype=bool), model.columns.x_idx
    for visit, answers in zip(model.visits, patients.answers, strict=True):
        # Those who lack a covariate may or may not have been fitted.
        for baseline in (patients.baseline, patients.baseline[:, items]):
            rows = ~np.isnan(np.hstack([baseline, answers])).any(axis=1)
            if (stage := visit.coefficients) and stage.B.any() and rows.any():
                gaps = stage.encode(answers[rows]) - patients.baseline[rows][:, items]
                found |= rows & (np.abs(gaps.mean(axis=0)) <= 1e-9 * gaps.std(axis=0)).all()
    return found


def _without_own_subjects(model: Model, patients: Patients) -> Patients:
    """A model forecasts those whom it learned from far better than anyone else."""
    known = model.extras.fingerprints
    own = recognised(known, patients.hashes) if known else _own_by_means(model, patients)
    if not own.any():
        return patients
    rest = patients.take(np.flatnonzero(~own))
    cause = f"the model learned from {int(own.sum()):,} of these subjects"
    if (left := int((~np.isnan(np.hstack(rest.answers))).any(axis=1).sum())) < LEAST:
        scores = by_front("accuracy()", terminal="the fit's report")
        raise InputError(
            f"{cause}, who cannot be used to test it. That leaves {left or 'none'} with later "
            f"answers where at least {LEAST} are needed. Validate it on other people. For its "
            f"accuracy on its own subjects, each held out in turn, see {scores}"
        )
    warn(
        DroppedRowsWarning,
        f"{cause}{WHO}, so they are left out",
        f"id {listing(shown(patients.keys[own]))}",
        shareable=True,
    )
    if (records := patients.records) is None:
        return rest
    kept = ~pd.Index(shown(records.keys)).isin(shown(patients.keys[own]))
    forms = {records.spec.baseline: np.arange(len(kept))}
    forms |= {visit.label: visit.rows for visit in records.visits}
    lost = [
        (key, label, IN_TRAINING)
        for label, rows in forms.items()
        for key in shown(records.keys[rows[~kept[rows]]])
    ]
    records = replace(records.subset(kept), passed_over=(*records.passed_over, *lost))
    return replace(rest, records=records)


def _gated(
    model: Model, visit: VisitModel, table: pd.DataFrame, answers: Floats, carried: Floats,
    found: Forecasts, rows: Bools,
) -> tuple[list[Draft], list[Draft]]:  # fmt: skip
    """One group's scores at one visit, and its calibration."""
    answers, forecasts, count = answers[rows], found.forecast[rows], answers.shape[1] + 1
    tolerance = found.tolerance
    events = {
        event.name: (
            event.happened(answers[:, k], found.baseline[rows, k], tolerance[k]),
            found.probabilities[event.name][rows],
        )
        for event, k in model.events_at(visit)
    }
    scored = Scored(answers, forecasts, carried[rows], np.arange(len(answers)), len(visit.items))
    drafts = [score_draft(table[:count], scored)]
    drafts += [event_draft(table[count:], list(events.values()))] if events else []
    keys = {"group": table.index[0][0], "visit": visit.label}
    return drafts, shareable_bands(
        keys, answers, forecasts, model.outputs(visit), len(visit.items), events
    )


def gated_for_everyone(
    model: Model, table: pd.DataFrame, pairs: Mapping[int, tuple[Floats, Forecasts]]
) -> dict[str, Figures]:
    """From a result alone, which has no pooled groups."""
    table = table[table["group"] == EVERYONE].set_index(["group", "visit", "item"])
    drafts, bands = list[Draft](), list[Draft]()
    for number, (answers, found) in pairs.items():
        visit, rows = model.visits[number], np.ones(len(answers), dtype=bool)
        own = table.xs(visit.label, level="visit", drop_level=False)
        parts = _gated(model, visit, own, answers, found.baseline, found, rows)
        drafts, bands = drafts + parts[0], bands + parts[1]
    return _passed(drafts, bands)


def _passed(scores: list[Draft], bands: list[Draft]) -> dict[str, Figures]:
    return {"scores": passed(scores), "calibration": passed(bands)}


def _share_a_unit(model: Model) -> bool:
    """Whether all items are ratings with the same steps, or have the same declared scale."""
    codebook = model.scaled_codebook
    own = [
        codebook[item]
        for item in dict.fromkeys(item for visit in model.visits for item in visit.items)
    ]
    if all(item.is_declared for item in own) and len({item.declared for item in own}) == 1:
        return True
    steps = {item.scale.step if item.scale and item.scale.values else None for item in own}
    return len(own) == 1 or (len(steps) == 1 and None not in steps)


def _baseline_step(patients: Patients, found: Sequence[Forecasts]) -> dict[str, dict[str, int]]:
    if patients.records is None:
        return {}
    used = int(
        np.any([np.isfinite(forecasts.forecast).any(axis=1) for forecasts in found], axis=0).sum()
    )
    return {
        patients.records.spec.baseline: {
            "incomplete": len(patients.records.keys) - used,
            USED: used,
        }
    }


def _visit_step(patients: Patients, label: str, used: int) -> dict[str, int]:
    if (records := patients.records) is None:
        return {USED: used}
    own = [visit for visit in records.visits if visit_key(visit.label) == visit_key(label)]
    strays = sum(len(records.without_baseline.get(visit.label, ())) for visit in own)
    unforecast = max(sum(len(visit.rows) for visit in own) - used, 0)
    return {"no baseline row": strays, "no forecast": unforecast, USED: used}


def _scores(
    model: Model,
    visit: VisitModel,
    answers: Floats,
    carried: Floats,
    found: Forecasts,
    rows: Bools,
    weights: Floats,
) -> tuple[dict[str, int], Floats]:
    """Each row's name with its subjects, and SCORES x weightings x those rows."""
    forecasts, baseline = found.forecast[rows], found.baseline[rows]
    answers = np.where(np.isnan(forecasts), np.nan, answers[rows])
    tolerance = found.tolerance
    scores = forecast_scores(weights, answers, forecasts)
    scores |= {
        f"carry_forward_{k}": score
        for k, score in forecast_scores(weights, answers, carried[rows]).items()
    }
    if found.lower is not None and found.upper is not None:
        inside = (found.lower[rows] - tolerance <= answers) & (
            answers <= found.upper[rows] + tolerance
        )
        scores["coverage"] = weighted_mean(weights, np.where(np.isnan(answers), np.nan, inside))
    blank = np.full((len(weights), answers.shape[1]), np.nan)
    outputs = np.array([scores.get(name, blank) for name in SCORES])
    items = outputs[:, :, : len(visit.items)]
    means = weighted_mean(np.ones((1, len(visit.items))), items.reshape(-1, len(visit.items)).T)
    parts = [outputs, means.reshape(len(SCORES), -1, 1)]
    counts = (~np.isnan(answers)).sum(axis=0)
    subjects = dict(zip(model.outputs(visit), counts, strict=True)) | {ALL_ITEMS: len(answers)}
    for event, output in model.events_at(visit):
        happened, unchanged = (
            event.happened(values[:, output], baseline[:, output], tolerance[output])
            for values in (answers, carried[rows])
        )
        scores = event_scores(weights, happened, found.probabilities[event.name][rows])
        scores |= {
            f"carry_forward_{k}": score
            for k, score in event_scores(weights, happened, unchanged).items()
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
    draws = (
        generator.multinomial(count, np.full(count, 1 / count), len(batch)) for batch in batches
    )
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
