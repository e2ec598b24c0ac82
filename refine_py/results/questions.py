"""What a form must ask, for a model to forecast from it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from refine_py.base.arrays import Floats
from refine_py.core.codebook import Codebook, code_text
from refine_py.core.forecasting.model import Model
from refine_py.tables.recipe import Preprocessing


@dataclass(frozen=True)
class Choice:
    # A group in words has no code.
    code: str
    word: str
    # Those of the question's columns.
    values: tuple[float, ...]


@dataclass(frozen=True)
class Question:
    name: str
    title: str
    # In the baseline. An item that is asked only later has none.
    columns: tuple[int, ...]
    is_item: bool
    is_reversed: bool
    # Empty where a number is typed.
    choices: tuple[Choice, ...]
    low: float
    high: float
    step: float
    # The ends and the step that the user declared, to which every answer must keep.
    limits: tuple[float | None, float | None, float | None]
    # The lowest and highest answer at any visit, if that is known.
    seen: tuple[float, float] | None


def _steps(codebook: Codebook, name: str, is_item: bool) -> list[Choice]:
    """An item's every step; and a covariate's if they all have words, or are just two."""
    variable = codebook[name]
    values, words = variable.scale.values if variable.scale else [], variable.words
    if not is_item and (variable.is_declared or variable.is_factor) and len(variable.offered) > 2:
        values = list(variable.offered)
    if not (is_item or len(values) == 2 or all(code_text(value) in words for value in values)):
        return []
    return [Choice(f"{value:.4g}", words.get(code_text(value), ""), (value,)) for value in values]


def questions(model: Model, recipe: Preprocessing, codebook: Codebook) -> list[Question]:
    spec, names, found = recipe.spec, model.columns.names, []
    items = dict.fromkeys([*spec.items, *(item for visit in model.visits for item in visit.items)])
    flipped = {
        item for score in model.totals for item, weight in score.weights.items() if weight < 0
    }
    for name in dict.fromkeys([*spec.items, *spec.covariates, *items]):
        levels = recipe.levels.get(name)
        own = [name] if levels is None else [f"{name}={level}" for level in levels[1:]]
        if (
            not (columns := tuple(names.index(column) for column in own if column in names))
            and name not in items
        ):
            continue
        groups: Iterable[tuple[str, Floats]] = zip(
            levels or (), np.eye(len(levels or ()))[:, 1:], strict=True
        )
        if model.treatment is not None and columns == model.treatment.columns:
            groups = zip(model.treatment.arms, model.treatment.codes, strict=True)
        choices = [
            Choice("", codebook.choice(name, group), tuple(code.tolist())) for group, code in groups
        ]
        choices = choices or _steps(codebook, name, name in items)
        low, high, step = (float(f"{value:.14g}") for value in codebook[name].scale or (0, 0, 0))
        title = codebook.title(name)
        title = f"Item {title}" if name in items and title.isdigit() else title
        about = name, title, columns, name in items, name in flipped
        found.append(
            Question(
                *about,
                tuple(choices),
                low,
                high,
                step,
                codebook[name].declared,
                codebook[name].seen,
            )
        )
    return found
