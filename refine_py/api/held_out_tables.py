"""A fit's held-out forecasts and their scores, as labelled tables."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from refine_py.base.arrays import Array, Bools
from refine_py.base.names import select
from refine_py.base.wording import option
from refine_py.core.assessment.accuracy import FURTHER, MEASURES, Accuracy
from refine_py.core.assessment.cache import Assessments
from refine_py.core.assessment.outlook import EventCheck
from refine_py.core.assessment.scores import EVENT_SCORES, FURTHER_EVENT_SCORES
from refine_py.core.assessment.scoring import event_checks, score_forecasts
from refine_py.core.assessment.sites import SITE_SCORES, SMALL_SITE
from refine_py.core.cohort import Cohort
from refine_py.core.fit import Fit
from refine_py.errors import InputError
from refine_py.tables.figures import numbers
from refine_py.tables.groups import named_groups
from refine_py.tables.layouts.rows import row_keys, shown
from refine_py.tables.layouts.visits import natural_order
from refine_py.tables.recipe import Preprocessing, recipe_for

ALL_ITEMS = "(mean of items)"


def accuracy_table(
    fit: Fit, accuracies: Sequence[Accuracy], with_means: bool = False
) -> pd.DataFrame:
    tables = {}
    for visit, found in zip(fit.visits, accuracies, strict=True):
        measures = found.with_means(len(visit.items))
        further = (
            np.full((len(FURTHER), measures.shape[1]), np.nan)
            if found.further is None
            else found.further
        )
        rows = [*fit.outputs(visit), ALL_ITEMS]
        table = pd.DataFrame(np.vstack([measures, further]).T, rows, [*MEASURES, *FURTHER])
        tables[visit.label] = table if with_means else table.iloc[:-1]
    return pd.concat(tables, names=["visit", "item"])


def model_accuracy(fit: Fit, assessed: Assessments) -> pd.DataFrame | None:
    """With the items' mean, the 90% `half_width`, and `site_r2` if there are sites."""
    if (stored := assessed.only_shared("accuracy")) is not None:
        return numbers(stored)
    if assessed.training is None and not assessed.accuracies:
        return None
    found = assessed.accuracy(fit)
    table = accuracy_table(fit, found, with_means=True)
    table["half_width"] = np.concatenate([np.append(it.half_width(0.9), np.nan) for it in found])
    if assessed.site_accuracy(fit) is not None:
        table["site_r2"] = site_table(fit, assessed, together=True)["r2"]
    return table


def model_events(fit: Fit, assessed: Assessments) -> pd.DataFrame:
    if (stored := assessed.only_shared("events")) is not None:
        return numbers(stored)
    return event_table(fit, [it.events for it in assessed.checked_outlook(fit)])


def event_table(fit: Fit, checks: Sequence[dict[str, EventCheck]]) -> pd.DataFrame:
    names = [*EVENT_SCORES, *FURTHER_EVENT_SCORES]
    rows = [
        (visit.label, event, *it.scores, *[np.nan] * (len(names) - len(it.scores)))
        for visit, own in zip(fit.visits, checks, strict=False)
        for event, it in own.items()
    ]
    return pd.DataFrame(rows, columns=["visit", "event", *names]).set_index(["visit", "event"])


def group_members(cohort: Cohort, recipe: Preprocessing, by: str) -> dict[str, Bools]:
    """Among the baseline's subjects."""
    site = [recipe.layout.site or ""] * (cohort.sites is not None)
    offered = list(dict.fromkeys([*recipe.layout.covariates, *site, *recipe.layout.items]))
    name = select([by], offered, option("by", ...), "the model")[0]
    if name in site and cohort.sites is not None:
        values: Array = cohort.sites
    elif (levels := recipe.levels.get(name)) is None:
        values = cohort.real_baseline[:, cohort.columns.names.index(name)]
    else:
        dummies = cohort.real_baseline[
            :, [cohort.columns.names.index(f"{name}={it}") for it in levels[1:]]
        ]
        numbers = np.nan_to_num(dummies @ np.arange(1, len(levels)), nan=-1).astype(int)
        values = np.array([*levels, ""], dtype=object)[numbers]
    return named_groups(values, name)


def grouped_table(
    fit: Fit, assessed: Assessments, recipe: Preprocessing | None, by: str, of_events: bool
) -> pd.DataFrame:
    tables = {}
    cohort = assessed.training_data(fit, option("by", ...))[0]
    for name, members in group_members(cohort, recipe or recipe_for(fit.columns), by).items():
        own = [it.subset(members[it.subjects]) for it in assessed.held_out(fit)]
        if of_events:
            tables[name] = event_table(fit, list(map(event_checks, own)))
        else:
            sizes = (len(visit.items) for visit in fit.visits)
            tables[name] = accuracy_table(fit, list(map(score_forecasts, own, sizes)))
    return pd.concat(tables, names=["group"])


def held_out_table(fit: Fit, assessed: Assessments) -> pd.DataFrame:
    results, cohort = assessed.held_out(fit, "held_out"), assessed.training_data(fit, "held_out")[0]
    ids = np.array(
        shown(row_keys(len(cohort.baseline)) if cohort.ids is None else cohort.ids), dtype=object
    )
    tables = []
    for visit, found in zip(fit.visits, results, strict=True):
        names, blank = [*fit.outputs(visit), *found.events], np.full(len(found.subjects), np.nan)
        columns: dict[str, Sequence[Array]] = {
            "observed": [found.answers, *(had for had, _ in found.events.values())],
            "forecast": [found.forecasts, *(chance for _, chance in found.events.values())],
            "lower": [found.lower, *[blank] * len(found.events)],
            "upper": [found.upper, *[blank] * len(found.events)],
        }
        rows = pd.MultiIndex.from_product(
            [ids[found.subjects], [visit.label], names], names=["id", "visit", "item"]
        )
        tables.append(
            pd.DataFrame({k: np.column_stack(it).ravel() for k, it in columns.items()}, rows)
        )
    return pd.concat(tables)


def site_table(fit: Fit, assessed: Assessments, together: bool = False) -> pd.DataFrame:
    """By site; or for all `together`, with the items' mean and by visit and item alone."""
    if (stored := assessed.only_shared("sites")) is not None:
        return numbers(stored)
    if (found := assessed.site_accuracy(fit)) is None:
        raise InputError(f"the model has no sites; read the study with {option('site', ...)}")
    tables = []
    for visit, scores in zip(fit.visits, found.scores, strict=True):
        sites, names = found.names, fit.outputs(visit)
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
