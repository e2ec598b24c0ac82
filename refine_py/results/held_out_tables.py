"""A fit's held-out forecasts and their scores, as labelled tables."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from refine_py.base.arrays import Array, Bools
from refine_py.base.names import select
from refine_py.base.wording import option
from refine_py.core.cohort import Cohort
from refine_py.core.diagnostics.accuracy import CALIBRATION, MEASURES, Accuracy, EventCheck
from refine_py.core.diagnostics.diagnostics import Diagnostics
from refine_py.core.diagnostics.scoring import event_checks, score_forecasts
from refine_py.core.diagnostics.sites import SITE_SCORES, SMALL_SITE
from refine_py.core.forecasting.model import Model
from refine_py.core.forecasting.predictive import half_width
from refine_py.core.scores import EVENT_CALIBRATION, EVENT_SCORES
from refine_py.errors import InputError
from refine_py.inputs.subjects import recipe_of
from refine_py.tables.figures import numbers
from refine_py.tables.groups import named_groups
from refine_py.tables.layouts.rows import row_keys, shown
from refine_py.tables.layouts.visits import natural_order
from refine_py.tables.recipe import Preprocessing

ALL_ITEMS = "(mean of items)"


def accuracy_table(
    model: Model, accuracies: Sequence[Accuracy], with_means: bool = False
) -> pd.DataFrame:
    tables = {}
    for visit, found in zip(model.visits, accuracies, strict=True):
        measures = found.with_means(len(visit.items))
        rows = [*model.outputs(visit), ALL_ITEMS]
        table = pd.DataFrame(
            np.vstack([measures, found.calibration]).T, rows, [*MEASURES, *CALIBRATION]
        )
        tables[visit.label] = table if with_means else table.iloc[:-1]
    return pd.concat(tables, names=["visit", "item"])


def model_accuracy(diagnostics: Diagnostics) -> pd.DataFrame | None:
    """With the items' mean, the 90% `half_width`, and `site_r2` if there are sites."""
    if (stored := diagnostics.rounded("accuracy")) is not None:
        return numbers(stored)
    if (found := diagnostics.accuracy) is None:
        return None
    table = accuracy_table(diagnostics.model, found, with_means=True)
    table["half_width"] = np.concatenate(
        [np.append(half_width(accuracy.half_widths, 0.9), np.nan) for accuracy in found]
    )
    if diagnostics.sites is not None:
        table["site_r2"] = site_table(diagnostics, together=True)["r2"]
    return table


def output_accuracy(diagnostics: Diagnostics) -> pd.DataFrame:
    """Without the items' mean."""
    if (stored := diagnostics.rounded("accuracy")) is not None:
        return numbers(stored)[[*MEASURES, *CALIBRATION]].drop(ALL_ITEMS, level="item")
    if diagnostics.accuracy is None:
        diagnostics.needed_training("held-out accuracy")
    return accuracy_table(diagnostics.model, diagnostics.accuracy or ())


def model_events(diagnostics: Diagnostics) -> pd.DataFrame:
    if (stored := diagnostics.rounded("events")) is not None:
        return numbers(stored)
    return event_table(diagnostics.model, diagnostics.events or ())


def event_table(model: Model, checks: Sequence[dict[str, EventCheck]]) -> pd.DataFrame:
    names = [*EVENT_SCORES, *EVENT_CALIBRATION]
    rows = [
        (visit.label, event, *check.scores)
        for visit, own in zip(model.visits, checks, strict=False)
        for event, check in own.items()
    ]
    return pd.DataFrame(rows, columns=["visit", "event", *names]).set_index(["visit", "event"])


def group_members(cohort: Cohort, recipe: Preprocessing, by: str) -> dict[str, Bools]:
    """Among the baseline's subjects."""
    site = [recipe.spec.site or ""] if cohort.sites is not None else []
    offered = list(dict.fromkeys([*recipe.spec.covariates, *site, *recipe.spec.items]))
    name = select([by], offered, option("by", ...), "the model")[0]
    if name in site and cohort.sites is not None:
        values: Array = cohort.sites
    elif (levels := recipe.levels.get(name)) is None:
        values = cohort.real_baseline[:, cohort.columns.names.index(name)]
    else:
        dummies = cohort.real_baseline[
            :, [cohort.columns.names.index(f"{name}={level}") for level in levels[1:]]
        ]
        numbers = np.nan_to_num(dummies @ np.arange(1, len(levels)), nan=-1).astype(int)
        values = np.array([*levels, ""], dtype=object)[numbers]
    return named_groups(values, name)


def grouped_table(
    diagnostics: Diagnostics, by: str, of_events: bool, with_means: bool = False
) -> pd.DataFrame:
    model = diagnostics.model
    tables = {}
    training = diagnostics.needed_training(option("by", ...))
    for name, members in group_members(training.cohort, recipe_of(model), by).items():
        own = [held_out.subset(members[held_out.subjects]) for held_out in training.held_out]
        if of_events:
            tables[name] = event_table(model, list(map(event_checks, own)))
        else:
            sizes = (len(visit.items) for visit in model.visits)
            tables[name] = accuracy_table(model, list(map(score_forecasts, own, sizes)), with_means)
    return pd.concat(tables, names=["group"])


def held_out_table(diagnostics: Diagnostics) -> pd.DataFrame:
    model = diagnostics.model
    training = diagnostics.needed_training("held_out")
    results, cohort = training.held_out, training.cohort
    ids = np.array(
        shown(row_keys(len(cohort.baseline)) if cohort.ids is None else cohort.ids), dtype=object
    )
    labels, tables = pd.Index(model.labels), []
    if training.records is not None:
        ids, labels = training.records.own_ids(ids), training.records.own_visits(model.labels)
    for number, (visit, found) in enumerate(zip(model.visits, results, strict=True)):
        names, blank = [*model.outputs(visit), *found.events], np.full(len(found.subjects), np.nan)
        columns: dict[str, Sequence[Array]] = {
            "observed": [found.answers, *(had for had, _ in found.events.values())],
            "forecast": [
                found.forecasts,
                *(probability for _, probability in found.events.values()),
            ],
            "lower": [found.lower, *[blank] * len(found.events)],
            "upper": [found.upper, *[blank] * len(found.events)],
        }
        rows = pd.MultiIndex.from_product(
            [ids[found.subjects], labels[[number]], names], names=["id", "visit", "item"]
        )
        tables.append(
            pd.DataFrame(
                {k: np.column_stack(column).ravel() for k, column in columns.items()}, rows
            )
        )
    return pd.concat(tables)


def site_table(diagnostics: Diagnostics, together: bool = False) -> pd.DataFrame:
    """By site; or for all `together`, with the items' mean and by visit and item alone."""
    model = diagnostics.model
    if (stored := diagnostics.rounded("sites")) is not None:
        return numbers(stored)
    if (found := diagnostics.sites) is None:
        raise InputError(f"the model has no sites; read the study with {option('site', ...)}")
    tables = []
    for visit, scores in zip(model.visits, found.scores, strict=True):
        sites, names = found.names, model.outputs(visit)
        if together:
            sites, names, scores = ("",), [*names, ALL_ITEMS], scores[-1:]
        rows = pd.MultiIndex.from_product(
            [sites, [visit.label], names], names=["site", "visit", "item"]
        )
        values = (
            scores[: len(sites), :, : len(names)]
            .transpose(0, 2, 1)
            .reshape(len(rows), len(SITE_SCORES))
        )
        tables.append(pd.DataFrame(values, rows, list(SITE_SCORES)))
    table = pd.concat(tables).astype({"subjects": int})
    if together:
        return table.droplevel("site")
    order = pd.Index(natural_order(found.names) or found.names).get_indexer(
        table.index.get_level_values("site")
    )
    return table.assign(small=table["subjects"] < SMALL_SITE).iloc[np.argsort(order, kind="stable")]
