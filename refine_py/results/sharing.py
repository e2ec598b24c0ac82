"""The disclosure gate for a model's tables and charts, under the rule in `core/disclosure`.

The pages, the tables for a paper and a compact model's file take all their figures from here.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from refine_py.base.arrays import Floats, Ints, alike_columns
from refine_py.base.wording import option
from refine_py.core.cohort import Cohort
from refine_py.core.diagnostics.diagnostics import Diagnostics
from refine_py.core.diagnostics.drivers import Drivers, pairs, targets_at
from refine_py.core.diagnostics.held_out import HeldOut
from refine_py.core.diagnostics.scoring import event_checks, score_forecasts
from refine_py.core.diagnostics.sources import Between, sources_at
from refine_py.core.disclosure import (
    LEAST,
    Figures,
    Reason,
    basis_of,
    decimals_for,
    dominant_in_relations,
    level_columns,
    pooled_groups,
)
from refine_py.core.forecasting.model import Model
from refine_py.core.missing.gaussian import standardize_known
from refine_py.inputs.subjects import recipe_of
from refine_py.model_file.files import content_of
from refine_py.results.calibration_tables import shareable_bands
from refine_py.results.driver_tables import driver_table
from refine_py.results.dropout_tables import shareable_dropout
from refine_py.results.held_out_tables import (
    accuracy_table,
    event_table,
    group_members,
    model_accuracy,
    site_table,
)
from refine_py.results.score_gate import Scored, event_draft, hide_complements, score_draft
from refine_py.results.summaries import effect_table
from refine_py.tables.figures import SCORE, Draft, passed
from refine_py.tables.groups import EVERYONE

SMALL_SITES = "(small sites)"
# An answer lies beyond the half-width for one person in this many.
BEYOND_HALF_WIDTH = 10


def shared_tables(diagnostics: Diagnostics) -> Mapping[str, Figures]:
    """By name. They are kept with the model, since they need its training data."""
    model = diagnostics.model
    if diagnostics.tables is not None:
        return diagnostics.tables
    training = diagnostics.training
    cohort = training.cohort if training else None
    held_out: Sequence[HeldOut | None] = (
        training.held_out if training else [None] * len(model.visits)
    )
    drafts = {
        "accuracy": _accuracy(diagnostics, held_out),
        "events": _events(diagnostics, held_out),
        "calibration": _calibration(model, held_out),
        "sites": _sites(diagnostics, cohort, held_out),
        "effects": _effects(model, cohort, held_out),
        "drivers/items": _drivers(model, diagnostics.item_drivers, cohort, "items"),
        "drivers/totals": _drivers(model, diagnostics.total_drivers, cohort, "totals"),
        "dropout": shareable_dropout(diagnostics, cohort),
        "beta": _beta(model, cohort),
    }
    tables = {name: passed(own) for name, own in drafts.items() if own}
    # Without the data, little can be shown, and that is quickly worked out again.
    diagnostics.tables = tables if cohort else None
    return tables


def gated_content(diagnostics: Diagnostics, whole: bool = False) -> dict[str, Any]:
    """For a file or a pickle. The gate needs the training data, which those will not have."""
    if diagnostics.training is not None:
        shared_tables(diagnostics)
    return content_of(diagnostics, whole)


def _scored(found: HeldOut | None, items: int) -> Scored | None:
    if found is None:
        return None
    return Scored(
        found.answers, found.forecasts, found.baselines, found.subjects, items, found.regression
    )


def _accuracy(diagnostics: Diagnostics, held_out: Sequence[HeldOut | None]) -> list[Draft]:
    if (table := model_accuracy(diagnostics)) is None:
        return []
    drafts = []
    for visit, found in zip(diagnostics.model.visits, held_out, strict=True):
        draft = score_draft(table.loc[[visit.label]], _scored(found, len(visit.items)))
        if found is None and visit.subjects >= LEAST:
            # Totals and means pool many answers, so their scores need only the count.
            pooled = np.arange(len(draft.table)) >= len(visit.items)
            scores = (
                "correlation r2 carry_forward_r2 regression_r2 difference slope coverage site_r2"
            )
            draft.show(scores, SCORE, np.where(pooled, Reason.NONE, Reason.UNKNOWN))
        few = draft.table["subjects"].to_numpy() < LEAST * BEYOND_HALF_WIDTH
        place = draft.places("half_width")[0]
        draft.reasons[few, place] = np.maximum(draft.reasons[few, place], Reason.FEW)
        drafts.append(draft)
    return drafts


def shared_groups(diagnostics: Diagnostics, by: str) -> Figures:
    """Everyone's accuracy, and that in each group of a column. Small groups are pooled."""
    model = diagnostics.model
    training, drafts = diagnostics.needed_training(option("by", ...)), dict[str, list[Draft]]()
    groups = group_members(training.cohort, recipe_of(model), by)
    for visit, found in zip(model.visits, training.held_out, strict=True):
        own, alone = {}, replace(model, visits=(visit,))
        parts = pooled_groups({k: group[found.subjects] for k, group in groups.items()})
        for name, rows in ({EVERYONE: np.ones(len(found.subjects), dtype=bool)} | parts).items():
            part = found.subset(rows)
            table = accuracy_table(
                alone, [score_forecasts(part, len(visit.items))], with_means=True
            )
            own[name] = score_draft(
                pd.concat({name: table}, names=["group"]), _scored(part, len(visit.items))
            )
        hide_complements(list(own.values())[1:])
        for name, draft in own.items():
            drafts.setdefault(name, []).append(draft)
    return passed([draft for own_drafts in drafts.values() for draft in own_drafts])


def _events(diagnostics: Diagnostics, held_out: Sequence[HeldOut | None]) -> list[Draft]:
    model = diagnostics.model
    drafts = []
    for visit, stored, found in zip(model.visits, diagnostics.events or (), held_out, strict=False):
        if stored:
            checks = stored if found is None else event_checks(found)
            table = event_table(replace(model, visits=(visit,)), [checks])
            drafts.append(event_draft(table, list(found.events.values()) if found else None))
    return drafts


def _calibration(model: Model, held_out: Sequence[HeldOut | None]) -> list[Draft]:
    return [
        draft
        for visit, found in zip(model.visits, held_out, strict=True)
        if found is not None
        for draft in shareable_bands(
            {"visit": visit.label},
            found.answers,
            found.forecasts,
            model.outputs(visit),
            len(visit.items),
            found.events,
        )
    ]


def _sites(
    diagnostics: Diagnostics, cohort: Cohort | None, held_out: Sequence[HeldOut | None]
) -> list[Draft]:
    if diagnostics.sites is None:
        return []
    table, drafts, has_small = site_table(diagnostics), [], False
    by_label = {
        visit.label: (visit, found)
        for visit, found in zip(diagnostics.model.visits, held_out, strict=True)
    }
    for site, own in table.groupby("site", sort=False):
        # Even its name may point to a person.
        if own["subjects"].max() < LEAST:
            has_small = True
            continue
        for label, rows in own.groupby("visit", sort=False):
            visit, found = by_label[label]
            if found is not None and cohort is not None and cohort.sites is not None:
                found = found.subset(cohort.sites[found.subjects] == site)
            drafts.append(score_draft(rows, _scored(found, len(visit.items))))
    if has_small:
        index = pd.MultiIndex.from_tuples([(SMALL_SITES, "", "")], names=table.index.names)
        last = Draft(table[:1].set_axis(index).assign(small=True))
        drafts.append(last.show(list(table)[:-1], SCORE, Reason.FEW))
    return drafts


def _beside_reference(values: Floats, found: HeldOut, arm: Ints, arms: int) -> dict[str, Floats]:
    """What each other arm's difference from the first rests on, by output and then by arm."""
    alone = [basis_of(values[arm == k], found.subjects[arm == k]) for k in range(arms)]
    pairs = [np.isin(arm, (0, k)) for k in range(1, arms)]
    both = [basis_of(values[rows], found.subjects[rows]) for rows in pairs]
    people = np.array([np.minimum(own.people, alone[0].people) for own in alone[1:]])
    parts = {
        "reason": np.where(people < LEAST, Reason.FEW, [own.reason for own in both]),
        "spread": np.array([own.spread for own in both]),
        "unit": np.array([np.fmax(own.unit, alone[0].unit) for own in alone[1:]]),
    }
    return {name: part.T.ravel() for name, part in parts.items()}


@np.errstate(all="ignore")
def _effects(
    model: Model, cohort: Cohort | None, held_out: Sequence[HeldOut | None]
) -> list[Draft]:
    if (arms := model.treatment) is None:
        return []
    table, drafts = effect_table(model, arms, 0.95), []
    for visit, found in zip(model.visits, held_out, strict=True):
        rows = table[table["visit"] == visit.label]
        drafts.append(draft := Draft(rows).counts("subjects"))
        if found is None or cohort is None:
            continue
        arm = arms.arm_of(cohort.baseline[found.subjects])
        answers, errors, starts = (
            _beside_reference(values, found, arm, len(arms.arms))
            for values in (
                found.answers,
                found.answers - np.nan_to_num(found.forecasts),
                found.baselines,
            )
        )
        # One person's total is less than their answers, and its effect is what a trial reports.
        least = errors["unit"] / np.where(rows["item"].isin(visit.items), 1, 2)
        unit = np.fmax(least, answers["spread"] / 99.9)
        reasons = answers["reason"], errors["reason"]
        _show_estimate(draft, "effect lower upper", unit, rows["upper"] - rows["effect"], *reasons)
        if "interaction" in rows:
            margin = rows["interaction_upper"] - rows["interaction"]
            _show_estimate(
                draft,
                "interaction",
                unit / starts["spread"],
                margin,
                *reasons,
                starts["reason"] * margin.notna(),
            )
    return drafts


def _show_estimate(
    draft: Draft, names: str, unit: Floats, margin: ArrayLike, *reasons: ArrayLike
) -> None:
    """One whose last digit would pass its interval's half-width could only mislead."""
    decimals = decimals_for(unit)
    draft.show(
        names, decimals, *reasons, Reason.SUBTRACTION * (10.0**-decimals > np.asarray(margin))
    )


def _of_relations(features: Floats, names: Sequence[str]) -> Ints:
    """A source's effect rests on what the other sources leave of it, and on its reference level."""
    reasons = Reason.DOMINATED * dominant_in_relations(features).any(axis=0)
    for columns in level_columns(features, names):
        if (features[:, columns].sum(axis=1) == 0).sum() < LEAST:
            reasons[columns] = Reason.FEW
    return np.asarray(reasons)


def _of_errors(features: Floats, answers: Floats) -> Ints:
    """Where the baseline gives an answer exactly for all but one, all else on it is that one's."""
    scores = np.column_stack(
        [np.ones(len(features)), np.nan_to_num(standardize_known(features).values)]
    )
    reasons = np.zeros(answers.shape[1], dtype=np.int64)
    for rows, targets in alike_columns(np.isfinite(answers)):
        if rows.sum() >= scores.shape[1] + LEAST:
            own = answers[rows][:, targets]
            errors = own - scores[rows] @ np.linalg.lstsq(scores[rows], own)[0]
            reasons[targets] = basis_of(errors).dominance
    return reasons


def _drivers(
    model: Model, found: Sequence[Drivers] | None, cohort: Cohort | None, between: Between
) -> list[Draft]:
    """One person pulls all effects on an item in a pattern that shows their answer. So the more are
    shown, the fewer digits each may have; and if that is too few, only the supported are shown."""
    if not found:
        return []
    table, drafts = driver_table(model, found, between), []
    for number, (visit, own) in enumerate(zip(model.visits, found, strict=True)):
        if not own.effects.size:
            continue
        draft = Draft(table.loc[[visit.label]]).counts("subjects")
        drafts.append(draft.show("supported", 0, Reason.UNKNOWN))
        if cohort is None:
            continue
        seen = cohort.attendees.visits[number]
        real = replace(cohort, baseline=cohort.real_baseline)
        features = sources_at(real, model, seen, between).values[seen.rows]
        answers = targets_at(model, seen, between)
        sources, targets = basis_of(features, seen.rows), basis_of(answers, seen.rows)
        reason = np.maximum.outer(
            np.maximum(
                sources.reason, _of_relations(features, pairs(model, visit, own, between)[0])
            ),
            np.maximum(targets.reason, _of_errors(features, answers)),
        )
        # A column that is nowhere known has no effect to withhold.
        reason[sources.people == 0] = Reason.NONE
        with np.errstate(all="ignore"):
            pull = own.errors * np.sqrt(own.subjects) * targets.unit / targets.spread
            crowded = 10.0 ** -decimals_for(len(pull) * pull) > 2 * own.errors
            hidden = np.where(crowded & ~own.supported, Reason.SUBTRACTION, Reason.NONE)
            unit = np.fmax(pull * (hidden == 0).sum(axis=0), own.errors / 9.99)
        shown = reason.ravel(), hidden.ravel()
        draft.show("effect lower upper", decimals_for(unit).ravel(), *shown)
        draft.show("standardized", decimals_for(unit * own.standardizer, SCORE).ravel(), *shown)
        # Like a test statistic's, its digits would add to the effect's.
        exposing = np.where(unit > own.errors / 3, Reason.SUBTRACTION, Reason.NONE).ravel()
        draft.show("p", decimals_for(own.p / 9.99, 4).ravel(), *shown, exposing)
        draft.show("detectable", SCORE, reason.ravel()).show("supported", 0, reason.ravel())
    return drafts


def _beta(model: Model, cohort: Cohort | None) -> list[Draft]:
    """To one digit of its largest entry. Inverting mixes the items, so a rare one spoils all."""
    drafts = []
    for number, visit in enumerate(model.visits):
        if (stage := visit.coefficients) is None:
            continue
        reason = Reason.UNKNOWN
        if cohort is not None:
            seen = cohort.taught.attendees.visits[number]
            values = np.hstack([cohort.taught.items_at(seen), seen.values])
            # A compact model's B leaves out the items that it made constant.
            used = np.append(stage.B.any(axis=0), stage.B.any(axis=1)) | (not visit.is_protected)
            reason = Reason(basis_of(values[:, used], seen.rows).reason.max(initial=0))
            reason = reason or Reason(Reason.DOMINATED * dominant_in_relations(values).any())
        parts = {"beta": stage.beta, "standardized": stage.beta * stage.standardizer()}
        index = pd.MultiIndex.from_product(
            [[visit.label], model.columns.items, visit.items], names=["visit", "source", "target"]
        )
        drafts.append(
            draft := Draft(pd.DataFrame({k: part.ravel() for k, part in parts.items()}, index))
        )
        for name, matrix in parts.items():
            draft.show(name, decimals_for(np.abs(matrix).max() / 20), reason)
    return drafts
