"""Subjects to forecast or evaluate, whether they come as a study, a table or a matrix."""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from refine_py.base.arrays import Floats, Matrix, column_names, is_frame
from refine_py.base.files import PathLike
from refine_py.base.names import Index, matches
from refine_py.base.wording import option
from refine_py.core.cohort import Columns
from refine_py.core.forecasting.model import Model
from refine_py.errors import InputError
from refine_py.inputs.matrices import make_cohort
from refine_py.inputs.screening import screened
from refine_py.tables.arguments import ReadingArguments
from refine_py.tables.layouts.reader import read_records
from refine_py.tables.layouts.records import Records
from refine_py.tables.layouts.roles import Needs
from refine_py.tables.layouts.rows import row_keys
from refine_py.tables.recipe import Preprocessing, recipe_for
from refine_py.tables.study import Study, prepare

# Whatever holds baselines.
Baselines = Study | PathLike | Matrix | Mapping[str, Any] | Sequence[Mapping[str, Any]]


def recipe_of(model: Model) -> Preprocessing:
    return model.recipe or recipe_for(model.columns)


def as_table(data: Any, recipe: Preprocessing) -> Any:
    """A patient's dict, a list of those or a dict of columns as a data frame; all else as it is."""
    if isinstance(data, Mapping) and "Y0" not in data:
        spec = recipe.spec
        columns = Index([*spec.id, *spec.items, *spec.covariates, *(spec.mapping or ())])
        are_tables = all(
            is_frame(own) or isinstance(own, str | os.PathLike) for own in data.values()
        )
        if are_tables and not any(matches(str(name), columns) for name in data):
            return data
        are_columns = all(
            isinstance(own, list | tuple | np.ndarray | pd.Series) for own in data.values()
        )
        if are_columns and len(set(map(len, data.values()))) > 1:
            raise InputError("the dict's columns must all have the same length")
        data = (
            [dict(zip(data, row, strict=True)) for row in zip(*data.values(), strict=True)]
            if are_columns
            else [data]
        )
    if not isinstance(data, list | tuple) or not all(isinstance(row, Mapping) for row in data):
        return data
    if not data:
        raise InputError("there is no patient to forecast: the list is empty")
    for name, value in (entry for row in data for entry in row.items()):
        if not isinstance(value, str) and isinstance(value, Collection):
            raise InputError(
                f"a patient's {name!r} must be one value, not a {type(value).__name__}"
            )
    # As objects, since beside a None pandas would round long ids to floats.
    return pd.DataFrame(list(map(dict, data)), dtype=object).infer_objects()


def baselines(data: Baselines, model: Model) -> Floats:
    return baseline_matrix(data, model.columns, model.recipe, model)


def baseline_matrix(
    data: Baselines, columns: Columns, recipe: Preprocessing | None, model: Model | None = None
) -> Floats:
    """A matrix in the training order, by the recipe wherever the data are not encoded yet."""
    if isinstance(data, Study):
        return _from_study(data, columns, recipe)
    data = as_table(data, recipe or recipe_for(columns))
    names = column_names(data)
    unencoded = recipe is not None and names is not None and not set(columns.names) <= set(names)
    if not unencoded and not isinstance(data, str | os.PathLike):
        matrix = columns.match(data, "Y0_new")
        return recipe.with_skips_filled(matrix) if recipe and recipe.spec.skips else matrix
    read = functools.partial(from_table, data, columns, recipe, {})
    return (screened(read, model, as_a_study=False) if model else read())[0]


def from_table(
    data: Any,
    columns: Columns,
    recipe: Preprocessing | None,
    reading: ReadingArguments,
    visits: Sequence[str] = (),
    later: bool = False,
    extra: Sequence[str] = (),
) -> tuple[Floats, Records]:
    """The other arguments are those of `Needs`."""
    recipe = recipe or recipe_for(columns)
    names = set(column_names(data) or ())
    if set(columns.names) <= names and not set(recipe.levels) <= names:
        # Its groups are 0/1 columns already, as in a study's Y0.
        recipe = replace(
            recipe.with_spec(covariates=recipe_for(columns).spec.covariates), levels={}
        )
    asked = recipe.reading(reading)
    positional = () if columns.named else columns.names
    records = read_records(
        data, asked, Needs(recipe.spec, recipe.levels, visits, later, extra, positional)
    )
    recipe = recipe.with_spec(codebook=records.spec.codebook)
    matrix = recipe.encode(records, asked.incomplete == "impute")
    return matrix[:, np.argsort(columns.learner_order)], records


def _from_study(study: Study, columns: Columns, recipe: Preprocessing | None) -> Floats:
    table = study.Y0
    if recipe is None or not recipe.levels:
        return columns.match(table, "the study")
    # The study coded its groups by its own levels, whose reference may be another one.
    covariates = {}
    for name in recipe.spec.covariates:
        values = study.records.covariates.get(name)
        if values is None or (values.dtype == object) != (name in recipe.levels):
            kind = "groups" if name in recipe.levels else "numbers"
            raise InputError(
                f"the study lacks the covariate {name!r} as {kind}; read it with the training "
                f"study's {option('covariates', ...)} and {option('categorical', ...)}"
            )
        covariates[name] = values[study.subjects]
    answers = Columns(recipe.spec.items, (), named=True).match(table, "the study")
    keys = study.records.keys[study.subjects]
    return recipe.encode(Records(recipe.spec, keys, answers, covariates), impute=False)


def as_study(data: object) -> Study:
    """A study, or one made of `refine_fit`'s matrices, whose subjects are numbered from 1."""
    if isinstance(data, Study):
        return data
    arguments = inspect.signature(make_cohort).parameters.keys()
    if not isinstance(data, Mapping) or not {"Y0", "followups"} <= data.keys() <= arguments:
        raise InputError(
            'expected a study from read_study, or {"Y0": ..., "followups": ..., "z_idx": ...}, '
            f"not this {type(data).__name__}"
        )
    cohort = make_cohort(**data)
    columns, baseline = cohort.columns, cohort.baseline
    if len(set(columns.names)) < len(columns.names):
        raise InputError("Y0 has a column name twice; rename one")
    covariates = {columns.names[index]: baseline[:, index] for index in columns.z_idx}
    spec, keys = recipe_for(columns).spec, row_keys(len(baseline))
    records = Records(spec, keys, baseline[:, columns.x_idx], covariates, cohort.visits)
    return prepare(records, "drop", missing_covariates="keep")
