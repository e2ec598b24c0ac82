"""Patients to forecast or to check a model on: who they are, and what they have answered."""

from __future__ import annotations

import functools
import itertools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from refine_py.base.arrays import Array, Bools, Floats, Ints, Texts, is_frame
from refine_py.base.names import matches, select
from refine_py.base.wording import counted, option, quoted
from refine_py.core.cohort import Columns, Visit
from refine_py.core.forecasting.fingerprints import hashes_of
from refine_py.core.forecasting.model import Model
from refine_py.core.totals import by_name
from refine_py.errors import InputError
from refine_py.inputs.screening import screened
from refine_py.inputs.subjects import (
    Baselines,
    as_study,
    as_table,
    baselines,
    from_table,
    recipe_of,
)
from refine_py.tables.arguments import ReadingArguments, Source
from refine_py.tables.describing import describe
from refine_py.tables.files.text import texts
from refine_py.tables.layouts.records import Records
from refine_py.tables.layouts.rows import row_keys, shown
from refine_py.tables.layouts.schedule import warn_of_unknown_visits
from refine_py.tables.layouts.visits import visit_key
from refine_py.tables.recipe import Preprocessing
from refine_py.tables.spec import TableSpec
from refine_py.tables.study import Study

# What holds baselines and later answers.
Followed = Baselines | Sequence[Source]


@dataclass(frozen=True)
class Patients:
    baseline: Floats
    keys: Texts
    # Those of the id and visit columns.
    key_names: list[str]
    # For each of the model's visits, patients x items, with NaN for answers not given.
    answers: list[Floats]
    groups: Texts | None = None
    # If each patient stands once for each arm, how many those are. The arm then ends their key.
    arms: int = 0
    # Whether they get a forecast despite blanks.
    uses_blanks: bool = False
    # As they were read, unless they came as a matrix.
    records: Records | None = None
    # Those who get no forecast whatever their answers, and have been named.
    withheld: Bools | None = None
    # Whether the results say what blanks did: where there are or were any, or "use" was named.
    shows_blanks: bool = False

    def take(self, rows: Ints) -> Patients:
        """These rows, of which -1 is a blank one. The records are as they were."""

        def chosen(values: Array, blank: object) -> Array:
            return np.concatenate([values, np.full((1, *values.shape[1:]), blank, values.dtype)])[
                rows
            ]

        withheld = np.zeros(len(self.keys), dtype=bool) if self.withheld is None else self.withheld
        return replace(
            self,
            baseline=chosen(self.baseline, np.nan),
            keys=chosen(self.keys, ""),
            answers=[chosen(own, np.nan) for own in self.answers],
            groups=None if self.groups is None else chosen(self.groups, ""),
            withheld=chosen(withheld, True),
        )

    @property
    def ids(self) -> pd.Index:
        """As the user's table holds them, unless a key has several parts."""
        texts = shown(self.keys)
        return self.records.own_ids(texts) if self.records and not self.arms else pd.Index(texts)

    @property
    def hashes(self) -> Ints:
        return hashes_of(shown(self.keys), self.baseline, self.answers)


class _Read(NamedTuple):
    baseline: Floats
    keys: Texts
    spec: TableSpec
    visits: Sequence[Visit] = ()
    groups: Texts | None = None
    records: Records | None = None
    withheld: Bools | None = None


def _is_table(data: object) -> bool:
    """Or a list or dict of tables."""
    if isinstance(data, Mapping | list | tuple):
        return bool(data) and all(
            map(_is_table, data.values() if isinstance(data, Mapping) else data)
        )
    return is_frame(data) or isinstance(data, str | os.PathLike)


def read_patients(
    data: Any,
    model: Model,
    reading: ReadingArguments,
    *,
    later: bool = False,
    any_arm: bool = False,
    by: str | None = None,
    as_a_study: bool = False,
) -> Patients:
    """With `any_arm`, a table need not name the arm, whose columns are left to be filled in.

    Unless they are read `as_a_study`, those who can have no forecast keep their places.
    """
    recipe, known = model.recipe, recipe_of(model)
    data = as_table(data, known)
    incomplete = known.reading({"incomplete": reading.get("incomplete")}).incomplete
    impute = incomplete == "impute"
    if _is_table(data):
        visits = model.labels if recipe else []
        read = _from_any_table(data, model, known, reading, visits, later, any_arm, by, as_a_study)
    elif given := _for_tables_alone(reading):
        raise InputError(f"{given[0]} says how to read a table, so it does not apply to these data")
    else:
        read = _from_numbers(data, model, by)
        if impute:
            items = model.columns.x_idx
            read.baseline[:, items] = known.imputed(read.baseline[:, items])
    blank = np.isnan(read.baseline)
    if read.withheld is not None:
        blank[read.withheld] = False
    if incomplete == "error" and blank.any():
        row, column = np.argwhere(blank)[0]
        raise InputError(
            f"{model.columns.names[column]!r} is missing for id {shown(read.keys)[row]}; pass "
            f"{option('incomplete', 'drop')} to leave such forecasts blank, or "
            f"{option('incomplete', 'use')} to forecast from what is there"
        )
    answers = (
        _at_model_visits(model, recipe is not None, read.visits, len(read.keys)) if later else []
    )
    groups = None if read.groups is None else texts(pd.Series(read.groups))
    uses_blanks = incomplete == "use"
    is_asked = reading.get("incomplete") or known.spec.counts_blanks
    had_blanks = is_asked or any(account.imputed for account in model.accounts)
    found = Patients(
        read.baseline, read.keys, read.spec.key_names, answers, groups, 0, uses_blanks,
        read.records, read.withheld, uses_blanks and bool(had_blanks or blank.any()),
    )  # fmt: skip
    if as_a_study or read.records is None or (listed := read.records.listed) is None:
        return found
    return replace(found.take(pd.Index(shown(read.keys)).get_indexer(shown(listed))), keys=listed)


def _for_tables_alone(reading: ReadingArguments) -> list[str]:
    asked, plain = describe(reading, TableSpec()), TableSpec()
    names = [name for name, value in reading.items() if value is not None and name != "incomplete"]
    return [
        name
        for name in names
        if (name, asked.given(name)) not in (("encoding", "utf-8-sig"), ("where", plain.where))
    ]


def _from_numbers(data: Any, model: Model, by: str | None) -> _Read:
    """From a matrix, a study, or a dict of `refine_fit`'s matrices."""
    if not isinstance(data, Study | Mapping):
        matrix = baselines(data, model)
        spec = recipe_of(model).spec
        return _Read(matrix.copy(), row_keys(len(matrix)), replace(spec, id=()))
    study = as_study(data)
    records, subjects = study.records, study.subjects
    if isinstance(data, Mapping):
        matrix = baselines(data["Y0"], model)[subjects]
    else:
        matrix = baselines(study, model).copy()
    # The answers as they were given, with none imputed.
    placed = (
        replace(visit, rows=pd.Index(subjects).get_indexer(visit.rows)) for visit in records.visits
    )
    visits = [visit.subset(visit.rows >= 0) for visit in placed]
    grouping = select([by] if by else [], list(records.covariates), option("by", ...), "the study")
    groups = records.covariates[grouping[0]][subjects] if grouping else None
    return _Read(matrix, records.keys[subjects], study.recipe.spec, visits, groups, records)


def _from_any_table(
    data: Any,
    model: Model,
    recipe: Preprocessing,
    reading: ReadingArguments,
    visits: Sequence[str],
    later: bool,
    any_arm: bool,
    by: str | None,
    as_a_study: bool,
) -> _Read:
    """Read with one covariate fewer if the arm is not needed, or one more to group by."""
    columns, names = model.columns, list(recipe.spec.covariates)
    kept = np.ones(len(columns.names), dtype=bool)
    if any_arm and model.treatment is not None and columns.named:
        kept[list(model.treatment.columns)] = False
        hidden = {model.treatment.name, *np.array(columns.names)[~kept]}
        names = [name for name in names if name not in hidden]
        z_idx = np.flatnonzero(np.isin(np.flatnonzero(kept), columns.z_idx))
        columns = Columns(
            tuple(itertools.compress(columns.names, kept)), tuple(z_idx.tolist()), True
        )
    levels = {name: level for name, level in recipe.levels.items() if name in names}
    recipe = replace(recipe, spec=replace(recipe.spec, covariates=tuple(names)), levels=levels)
    grouping = [names[place] for place in matches(by, names)][:1] or [by] if by else []
    extra = [name for name in grouping if name not in names]
    read = functools.partial(from_table, data, columns, recipe, reading, visits, later, extra)
    found, records, withheld = screened(read, model, as_a_study)
    matrix = np.zeros((len(found), len(kept)))
    matrix[:, kept] = found
    groups = records.covariates[grouping[0]] if grouping else None
    return _Read(matrix, records.keys, records.spec, records.visits, groups, records, withheld)


def _at_model_visits(
    model: Model, from_table: bool, visits: Sequence[Visit], count: int
) -> list[Floats]:
    labels = model.labels
    if not from_table and labels == [str(number + 1) for number in range(len(labels))]:
        # The model's visits have no names, so only their order can tell which is which.
        named = [visit.label for visit in visits]
        if len(visits) != len(labels) and named != labels[: len(visits)]:
            raise InputError(
                f"the model has {counted(len(labels), 'unnamed visit')}, but the data have "
                f"{quoted(named)}. Number them from 1, as the model does"
            )
        if len(visits) == len(labels):
            visits = [
                replace(visit, label=label) for visit, label in zip(visits, labels, strict=True)
            ]
    answers = [np.full((count, len(visit.items)), np.nan) for visit in model.visits]
    for visit, (own, given) in itertools.product(visits, zip(model.visits, answers, strict=True)):
        if visit_key(visit.label) == visit_key(own.label):
            unnamed = not model.columns.named and len(visit.items) == len(own.items)
            given[visit.rows] = (
                visit.values if unnamed else by_name(visit.values, visit.items, own.items)
            )
    unknown = [
        visit.label for visit in visits if visit_key(visit.label) not in map(visit_key, labels)
    ]
    warn_of_unknown_visits(unknown, labels)
    return answers
