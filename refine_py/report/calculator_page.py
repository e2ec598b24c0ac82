"""A compact model as one page, on which a clinic can forecast a patient."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import is_dataclass, replace
from typing import Any

import numpy as np

from refine_py.api.model import RefineModel
from refine_py.api.summaries import CAUSAL, cautions
from refine_py.base.wording import marked, option
from refine_py.core.assessment.distribution import CAUTION, FAR_INDEX, GRID
from refine_py.core.events import HAIR
from refine_py.core.learners.compact import BENDS
from refine_py.core.learners.registry import WITH_FORESTS
from refine_py.core.ranges import MOST_RATINGS
from refine_py.errors import InputError, LostLevelWarning, NoSplitWarning, PrivacyWarning, warn
from refine_py.report.rendering import render
from refine_py.tables.layouts.layout import Layout
from refine_py.tables.new_subjects import recipe_for
from refine_py.tables.recipe import Recipe

LEVEL = 0.9
READABLE = ("reliable", "uncertain")


def _plain(value: Any) -> Any:
    """For JSON, which has no NaN."""
    if is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        return {str(name): _plain(it) for name, it in value.items()}
    if isinstance(value, np.ndarray | list | tuple):
        return [_plain(it) for it in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _choices(layout: Layout, name: str, values: Iterable[float]) -> list[dict[str, Any]]:
    given = layout.codes if name in layout.items else None
    codes = (
        (layout.factor_codes or {}).get(name) or given or (layout.value_labels or {}).get(name, {})
    )
    words = {code: word for word, code in reversed(list(codes.items()))}
    return [{"text": f"{it:g}", "word": words.get(it, ""), "values": [it]} for it in values]


def _has_two_values(model: RefineModel, column: int, low: float, high: float) -> bool:
    """Only a column that is always at one of its ends, as sex may be, has the greatest spread."""
    learner: Any = model.h_models_list[0]
    used = learner.used_columns == model.columns.learner_order.index(column)
    mean, spread = learner.mean[used], learner.spread[used]
    return bool(np.isclose(spread**2, (mean - low) * (high - mean), atol=0).any())


def _fields(model: RefineModel, recipe: Recipe) -> list[dict[str, Any]]:
    """What is asked, each with the baseline columns that it fills."""
    fit, layout, names = model._fit, recipe.layout, model.columns.names
    scales = {
        item: ends
        for visit, outlook in zip(fit.visits, model._assessed.outlook(fit), strict=True)
        for item, *ends in zip(visit.items, *outlook.scale, strict=False)
    }
    fields = []
    for name in dict.fromkeys([*layout.items, *layout.covariates, *scales]):
        levels = recipe.levels.get(name)
        own = [name] if levels is None else [f"{name}={level}" for level in levels[1:]]
        columns = [names.index(it) for it in own if it in names]
        low, high, step = scales.get(name) or (*model.bounds[:, columns[:1]].ravel(), 0, 0, 0)[:3]
        labelled = sorted(
            code
            for code in (layout.value_labels or {}).get(name, {}).values()
            if low <= code <= high
        )
        choices = None
        if fit.treatment is not None and tuple(columns) == fit.treatment.columns:
            pairs = zip(fit.treatment.arms, fit.treatment.codes, strict=True)
            choices = [{"text": arm, "word": "", "values": code} for arm, code in pairs]
        elif levels is not None:
            pairs = zip(recipe.group_names(name, ()), np.eye(len(levels))[:, 1:], strict=True)
            choices = [{"text": level, "word": "", "values": code} for level, code in pairs]
        elif name in scales and step and (high - low) / step < MOST_RATINGS:
            choices = _choices(layout, name, low + step * np.arange(round((high - low) / step) + 1))
        elif name in (layout.factor_codes or {}):
            choices = _choices(layout, name, (layout.factor_codes or {})[name].values())
        elif len(labelled) > high - low > 0:
            choices = _choices(layout, name, labelled)
        elif name not in scales and _has_two_values(model, columns[0], low, high):
            choices = _choices(layout, name, (low, high))
        is_item = name in scales or name in layout.items
        if columns or is_item:
            title = (layout.titles or {}).get(name, name)
            field = {"name": name, "title": title, "columns": columns, "item": is_item}
            fields.append(field | {"choices": choices, "low": low, "high": high})
    return fields


def _visits(model: RefineModel) -> list[dict[str, Any]]:
    fit, visits = model._fit, []
    for number, (visit, outlook) in enumerate(
        zip(fit.visits, model._assessed.outlook(fit), strict=True)
    ):
        verdict = model.uncertainties[number].verdict if model.uncertainties else None
        stage = {
            name: getattr(visit.stage, name) for name in ("a", "beta", "level", "baseline_mean")
        }
        visits.append(
            {
                "label": visit.label,
                "items": visit.items,
                "outputs": fit.outputs(visit),
                "learner": visit.learner,
                "stage": stage,
                "effects": fit.treatment and fit.treatment.visits[number].estimates,
                "scale": outlook.scale._asdict(),
                "distribution": outlook.from_baseline,
                "updates": outlook.updates,
                "verdict": verdict,
            }
        )
    return visits


def calculator(
    model: RefineModel, *, title: str = "Forecast calculator", about: str | None = None
) -> str:
    """Make a page that forecasts one patient in a browser, with no Python and no network.

    Parameters
    ----------
    model : RefineModel
        Fitted with `learner="compact"`. A forest is refused, since it holds participants' answers.
    title : str, default "Forecast calculator"
        The page's heading.
    about : str, optional
        A sentence or two on who took part, where and when, which the model cannot know.

    Returns
    -------
    str
        HTML that needs no other file.

    Examples
    --------
    >>> import refine_py as rp
    >>> table = rp.simulate_study(subjects=200, items=3, visits=1)
    >>> study = rp.read_study(table, id="id", visit="week", items="item*")
    >>> model = rp.refine_fit(study, learner="compact", ntree=20, totals={"severity": "item*"})
    >>> "<h1>Mood</h1>" in rp.report.calculator(model, title="Mood")
    True
    """
    fit = model._fit
    model.assess()
    if not fit.publishable or not model._assessed.outlook(fit):
        forest = any(visit.learner.tag in WITH_FORESTS for visit in fit.visits)
        why = "this one's forests hold the participants' answers, which a page would give away"
        raise InputError(
            f"a calculator needs a compact model{f': {why}' if forest else ''}. Fit the study "
            f"again with {option('learner', 'compact')}"
        )
    for notice in fit.notices:
        if notice.category == PrivacyWarning.__name__:
            warn(PrivacyWarning, marked(notice.message))
    fields = _fields(model, model.recipe or recipe_for(fit.columns))
    numbers = {
        "fields": fields,
        "items": fit.columns.items,
        "itemColumns": fit.columns.x_idx,
        "order": fit.columns.learner_order,
        "totals": fit.scores,
        "events": fit.events,
        "treatment": fit.treatment and replace(fit.treatment, visits=()),
        "visits": _visits(model),
        "bends": BENDS,
        "grid": GRID,
        "farIndex": FAR_INDEX,
        "level": LEVEL,
        "caution": CAUTION,
        "hair": HAIR,
        "readable": READABLE,
    }
    faults = [NoSplitWarning.__name__, LostLevelWarning.__name__]
    return render(
        "calculator.html",
        title=title,
        about=about,
        model=model,
        numbers=_plain(numbers),
        fields=fields,
        summary=model.summary(),
        event_scores=model.event_accuracy(),
        cautions=cautions(fit, model._assessed),
        broken=[
            it.label
            for it in fit.visits
            if any(
                notice.category in faults and notice.message.startswith(f"visit {it.label}: ")
                for notice in fit.notices
            )
        ],
        causal=fit.treatment and CAUSAL,
    )
