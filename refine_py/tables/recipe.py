"""What is learned from a training table and applied, unchanged, to every later one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, get_args

import numpy as np
import pandas as pd

from refine_py.base import limits
from refine_py.base.arrays import Column, Floats
from refine_py.base.stored import Sizes, require, shareable
from refine_py.base.wording import quoted
from refine_py.core.codebook import Variable
from refine_py.core.cohort import Columns
from refine_py.errors import InputError, OutOfRangeWarning, TableWarning, warn
from refine_py.tables.arguments import Incomplete, ReadingArguments
from refine_py.tables.describing import describe
from refine_py.tables.files.text import level_key
from refine_py.tables.imputation import Imputer
from refine_py.tables.layouts.meanings import level_named
from refine_py.tables.layouts.records import Records
from refine_py.tables.spec import Skip, TableSpec


@dataclass(frozen=True)
class Preprocessing:
    spec: Annotated[TableSpec, shareable()]
    # By text covariate. The first level is the reference and gets no column, as in R.
    levels: Annotated[dict[str, tuple[str, ...]], shareable()]
    imputer: Annotated[Imputer | None, shareable()] = None
    incomplete: Annotated[str, shareable()] = "drop"

    def _stored(self) -> Preprocessing:
        """The model keeps the codebook, and the other fields serve one reading alone."""
        elsewhere = "codebook", "incomplete", "covariates_file", "dictionary", "remembered"
        return self.with_spec(**{name: getattr(TableSpec(), name) for name in elsewhere})

    def _check(self, sizes: Sizes) -> None:
        require(
            self.columns == sizes["model"].columns and self.incomplete in get_args(Incomplete),
            "its table layout does not match its columns",
        )
        named = (name for skip in self.encoded_skips for name in (skip.item, *skip.gates))
        require({*named} <= {*self.columns.names}, "its skip logic names other columns")
        require(self.spec.windows or not self.spec.time, "its times have no windows")

    def _restored(self, sizes: Sizes) -> Preprocessing:
        return self._stored().with_spec(
            codebook=sizes["model"].codebook, incomplete=self.incomplete
        )

    def with_spec(self, **changes: Any) -> Preprocessing:
        return replace(self, spec=replace(self.spec, **changes))

    @property
    def columns(self) -> Columns:
        names = list(self.spec.items)
        for name in self.spec.covariates:
            levels = self.levels.get(name)
            names += [name] if levels is None else [f"{name}={level}" for level in levels[1:]]
        return Columns(tuple(names), tuple(range(len(self.spec.items), len(names))), True)

    @property
    def terms(self) -> tuple[str, ...]:
        """The item or covariate behind each of the `columns`."""
        widths = {name: len(levels[1:]) for name, levels in self.levels.items()}
        names = (*self.spec.items, *self.spec.covariates)
        return tuple(name for name in names for _ in range(widths.get(name, 1)))

    @property
    def covariate_columns(self) -> dict[str, tuple[int, ...]]:
        """The places of each covariate's `columns`."""
        places = dict.fromkeys(self.spec.covariates, tuple[int, ...]())
        for place, name in enumerate(self.terms):
            if name in places:
                places[name] += (place,)
        return places

    def reading(self, arguments: ReadingArguments) -> TableSpec:
        """How to read a further table: as this one was, except where the arguments say."""
        return describe(arguments, replace(self.spec, incomplete=self.incomplete))  # type: ignore[arg-type]

    def group_names(self, name: str, codes: Sequence[str]) -> tuple[str, ...]:
        """A covariate's levels or else these codes, each under its value label if it has one."""
        words = replace(self.spec.codebook[name], choices={}).words
        return tuple(words.get(code, code) for code in self.levels.get(name, codes))

    @property
    def encoded_skips(self) -> list[Skip]:
        """With gates that are among the `columns`. A text covariate's is its one 0/1 column."""
        found = []
        for skip in self.spec.skips:
            if levels := skip.gates and self.levels.get(skip.gates[0]):
                value = skip.low if level_key(levels[-1]) == level_key(skip.level) else 1 - skip.low
                skip = Skip(
                    skip.item, (f"{skip.gates[0]}={levels[-1]}",), "", value, value, skip.counts_as
                )
            found.append(skip)
        return found

    def with_skips_filled(self, baseline: Floats) -> Floats:
        """For a matrix of the `columns`, which has not been through the reader."""
        names, baseline = self.columns.names, baseline.copy()
        for skip in self.encoded_skips:
            gate = baseline[:, list(map(names.index, skip.gates))].sum(axis=1)
            answers = baseline[:, names.index(skip.item)]
            answers[np.isnan(answers) & (skip.low <= gate) & (gate <= skip.high)] = skip.counts_as
        return baseline

    def imputed(self, answers: Floats) -> Floats:
        if self.imputer is None:
            raise InputError("only a model fitted from a table can impute missing items")
        return self.imputer.fill(answers)

    def encode(self, records: Records, impute: bool) -> Floats:
        """The baseline matrix: items, then covariates. A level not seen in training is NaN."""
        parts = [self.imputed(records.answers) if impute else records.answers]
        for name in self.spec.covariates:
            values = records.covariates[name]
            levels = self.levels.get(name)
            parts.append(
                values[:, None]
                if levels is None
                else _dummies(name, values, levels, self.spec.codebook[name].words)
            )
        return np.hstack(parts)


def recipe_for(columns: Columns) -> Preprocessing:
    """The recipe of a model that was fitted on a matrix: every column is a number."""
    covariates = tuple(columns.names[index] for index in columns.z_idx)
    return Preprocessing(TableSpec(columns.items, covariates, baseline="baseline"), levels={})


def learn_levels(name: str, values: Column) -> tuple[str, ...]:
    """The distinct texts in alphabetical order, each under its first spelling."""
    spelling: dict[str, list[str]] = {}
    for text in pd.unique(values[values != ""]):
        spelling.setdefault(level_key(text), []).append(text)
    hint = "; is it an id, a date or free text?"
    limits.check_limit(len(spelling), limits.COVARIATE_LEVELS, f"levels of {name!r}", hint)
    for key, texts in spelling.items():
        if len(texts) > 1 and key.isalpha():
            if len(spelling) == 1:
                # Letter case is all that tells its groups apart, as with AA, Aa and aa.
                warn(
                    TableWarning,
                    f"covariate {name!r}: {quoted(texts)} count as different groups; if they are "
                    "one, leave the covariate out",
                )
                return tuple(sorted(texts))
            warn(
                TableWarning,
                f"covariate {name!r}: {quoted(texts)} count as one level; if they are different "
                "groups, rename them so that they differ in more than letter case",
            )
    if len(spelling) < 2:
        warn(
            TableWarning,
            f"covariate {name!r} is the same for every subject and is not used",
            shareable=True,
        )
    return tuple(spelling[key][0] for key in sorted(spelling))


def reference_first(levels: tuple[str, ...], variable: Variable) -> tuple[str, ...]:
    first = level_named(variable, variable.reference, levels) if variable.reference else None
    return tuple(sorted(levels, key=lambda level: level != first))


def _dummies(
    name: str, values: Column, levels: tuple[str, ...], words: Mapping[str, str]
) -> Floats:
    codes, distinct = pd.factorize(values)
    spell: Callable[[str], str] = (
        level_key if len(set(map(level_key, levels))) == len(levels) else str
    )
    known = {spell(level): number for number, level in enumerate(levels)}
    # A group may come by its code in one table, and in words in another.
    pairs = [(spell(code), spell(word)) for code, word in words.items()]
    known = {a: known[b] for pair in pairs for a, b in (pair, pair[::-1]) if b in known} | known
    numbers = np.array([known.get(spell(text), -1) for text in distinct], dtype=np.int64)
    unseen = [text for text, number in zip(distinct, numbers, strict=True) if text and number < 0]
    if unseen:
        warn(
            OutOfRangeWarning,
            f"covariate {name!r} has the level {quoted(unseen)}, which training did not have "
            f"({quoted(levels)}); it counts as missing. Correct it, or fit again with that level",
        )
    # A last row of NaN serves the missing and the unseen.
    return np.vstack([np.eye(len(levels)), np.full(len(levels), np.nan)])[numbers[codes], 1:]
