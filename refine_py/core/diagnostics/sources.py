"""The columns on which the drivers are regressed, with each group set against a reference."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np

from refine_py.base.arrays import Floats
from refine_py.core.cohort import Cohort, Visit
from refine_py.core.forecasting.model import Model
from refine_py.core.levels import LEAST_IN_LEVEL, indicators
from refine_py.core.totals import totals_at, with_totals

Between = Literal["items", "totals"]


class Sources(NamedTuple):
    # All subjects x the items or totals, and then the covariates.
    values: Floats
    # The covariates among those, each with its reference group, or "" for a measure.
    covariates: dict[str, str]
    # Who is in a rare level. These are adjusted for, and have no effect of their own.
    rare: Floats


def _totals_at_baseline(model: Model, items: Floats) -> Floats:
    """One that narrower totals add up to is blank, or none of them could be told apart."""
    names, kept = model.columns.items, list[list[float]]()
    totals = with_totals(items, names, model.totals)[:, len(names) :]
    scores = totals_at(model.totals, names)
    for place in np.argsort([len(score.weights) for score in scores], kind="stable"):
        weights = [scores[place].weights.get(name, 0.0) for name in names]
        if np.linalg.matrix_rank([*kept, weights]) > len(kept):
            kept.append(weights)
        else:
            totals[:, place] = np.nan
    return totals


def _groups(cohort: Cohort, model: Model, name: str, values: Floats) -> dict[str, Floats]:
    """A covariate's 0/1 column for each group, in order. A measure has none."""
    arms = model.treatment
    if model.recipe and name in model.recipe.levels:
        members = np.column_stack([1 - values.sum(axis=1), values])
        return dict(zip(model.recipe.levels[name], members.T, strict=True))
    if arms and name == arms.name:
        members = np.eye(len(arms.arms))[arms.arm_of(cohort.baseline)]
        return dict(zip(arms.arms, members.T, strict=True))
    return {}


def sources_at(cohort: Cohort, model: Model, visit: Visit, between: Between) -> Sources:
    items, arms = cohort.baseline[:, cohort.columns.x_idx], model.treatment
    parts = [_totals_at_baseline(model, items) if between == "totals" else items]
    terms, covariates = list(cohort.terms or cohort.columns.names), dict[str, str]()
    owned: dict[str, tuple[int, ...]] = {}
    for index in cohort.columns.z_idx:
        name = arms.name if arms and index in arms.columns else terms[index]
        owned[name] = (*owned.get(name, ()), index)
    rare, seen = [np.zeros((len(items), 0))], np.unique(visit.rows)
    for name, columns in owned.items():
        values = cohort.baseline[:, columns]
        groups, is_common = _groups(cohort, model, name, values), None
        if columns in cohort.factors:
            members = indicators(cohort.real_baseline[:, columns])
            is_common = members[seen].sum(axis=0) >= LEAST_IN_LEVEL
            rare.append(members[:, ~is_common].sum(axis=1, keepdims=True))
        if groups:
            shown = [*groups] if is_common is None else np.array([*groups])[is_common].tolist()
            covariates |= {f"{name}={group}": shown[0] for group in shown[1:]}
            parts += [groups[group][:, None] for group in shown[1:]]
        elif is_common is None or is_common.all():
            covariates |= {cohort.columns.names[index]: "" for index in columns}
            parts.append(values)
    flags = np.hstack(rare)
    return Sources(np.hstack(parts), covariates, flags[:, np.ptp(flags[seen], axis=0) > 0])
