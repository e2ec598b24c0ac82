"""A compact model as one page, on which a clinic can forecast a patient."""

from __future__ import annotations

import io
import math
from collections.abc import Iterable
from dataclasses import is_dataclass, replace
from typing import Any

import numpy as np

from refine_py.api.model import RefineModel
from refine_py.api.summaries import REMAKE, cautions, effects_note
from refine_py.base.wording import marked, option, spell
from refine_py.core.assessment.distribution import CAUTION, FAR_INDEX, GRID
from refine_py.core.codebook import Codebook, code_text
from refine_py.core.learners.compact import BENDS
from refine_py.core.learners.registry import WITH_FORESTS
from refine_py.errors import InputError, LostLevelWarning, NoSplitWarning, PrivacyWarning, warn
from refine_py.model_file.reading import read_model
from refine_py.model_file.writing import write_model
from refine_py.report.rendering import render
from refine_py.tables.recipe import Recipe, recipe_for

LEVEL = 0.9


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


def _choices(codebook: Codebook, name: str, is_item: bool) -> list[dict[str, Any]] | None:
    """An item's every step; and a covariate's if they all have words, or are just two."""
    variable = codebook[name]
    values, words = variable.scale.values if variable.scale else [], variable.words
    if (
        variable.offered
        and not is_item
        and (variable.is_declared or variable.is_factor)
        and len(variable.offered) > 2
    ):
        values = list(variable.offered)
    if not values or not (
        is_item or len(values) == 2 or all(code_text(it) in words for it in values)
    ):
        return None
    return [
        {"text": f"{it:g}", "word": words.get(code_text(it), ""), "values": [it]} for it in values
    ]


def _fields(model: RefineModel, recipe: Recipe) -> list[dict[str, Any]]:
    """What is asked, each with the baseline columns that it fills."""
    fit, layout, names = model._fit, recipe.layout, model.columns.names
    codebook = model._assessed.codebook(fit)
    items = dict.fromkeys([*layout.items, *(it for visit in fit.visits for it in visit.items)])
    fields = []
    for name in dict.fromkeys([*layout.items, *layout.covariates, *items]):
        levels = recipe.levels.get(name)
        own = [name] if levels is None else [f"{name}={level}" for level in levels[1:]]
        columns = [names.index(it) for it in own if it in names]
        groups: Iterable[tuple[str, Any]] = zip(
            levels or (), np.eye(len(levels or ()))[:, 1:], strict=True
        )
        if fit.treatment is not None and tuple(columns) == fit.treatment.columns:
            groups = zip(fit.treatment.arms, fit.treatment.codes, strict=True)
        choices = [
            {"text": codebook.choice(name, it), "word": "", "values": code} for it, code in groups
        ]
        low, high, _ = (float(f"{it:.14g}") for it in codebook[name].scale or (0, 0, 0))
        if columns or name in items:
            field = {
                "name": name,
                "title": codebook.title(name),
                "columns": columns,
                "item": name in items,
            }
            choices = choices or _choices(codebook, name, name in items)  # type: ignore[assignment]
            fields.append(field | {"choices": choices, "low": low, "high": high})
    return fields


def _visits(model: RefineModel) -> list[dict[str, Any]]:
    fit, visits = model._fit, []
    for number, (visit, outlook) in enumerate(
        zip(fit.visits, model._assessed.outlook(fit), strict=True)
    ):
        stage = {name: getattr(visit.stage, name) for name in ("a", "beta", "level")}
        visits.append(
            {
                "label": visit.label,
                "title": fit.codebook.visit(visit.label),
                "items": visit.items,
                "outputs": fit.outputs(visit),
                "learner": visit.learner,
                "stage": stage,
                "effects": fit.treatment and fit.treatment.visits[number].estimates,
                "interaction": fit.treatment
                and {
                    name: getattr(fit.treatment.visits[number], name)
                    for name in ("slopes", "centres", "columns")
                },
                "scale": outlook.scale._asdict()
                | {"hair": outlook.scale.hair, "slack": outlook.slack},
                "distribution": outlook.from_baseline,
                "updates": outlook.updates,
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
    # The page may know only what the model's file holds.
    write_model(*model._parts, content := io.BytesIO())
    model = RefineModel(*read_model(content, "the model"))
    fit, said = model._fit, cautions(*model._parts)
    if REMAKE in said:
        warn(PrivacyWarning, REMAKE)
    fields = _fields(model, model.recipe or recipe_for(fit.columns))
    background = model._assessed.average_patients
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
        "background": background
        and {name: getattr(background, name) for name in ("rows", "names", "places", "steps")},
    }
    faults = [NoSplitWarning.__name__, LostLevelWarning.__name__]
    return render(
        "calculator.html",
        title=title,
        about=about,
        model=model,
        numbers=_plain(numbers),
        fields=fields,
        codebook=fit.codebook,
        summary=model.summary(),
        event_scores=model.event_accuracy(),
        cautions=[spell(it, "python") for it in said],
        broken=[
            fit.codebook.visit(it.label)
            for it in fit.visits
            if any(
                notice.category in faults and notice.message.startswith(f"visit {it.label}: ")
                for notice in fit.notices
            )
        ],
        causal=fit.treatment and effects_note(fit),
    )
