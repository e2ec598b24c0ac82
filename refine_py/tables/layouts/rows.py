"""Every layout's rows in one long form: a key, a visit, answers and covariates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from refine_py.base.arrays import Bools, Column, Floats, Ints, Selection, Texts
from refine_py.errors import InputError

# A row that is not used: its id, its visit and the reason.
PassedOver = tuple[str, str, str]
REPEATED = "a repeated row"


@dataclass(frozen=True)
class Rows:
    keys: Texts  # rows x key columns
    visits: Texts
    answers: Floats
    covariates: dict[str, Column]

    def take(self, chosen: Selection) -> Rows:
        covariates = {name: values[chosen] for name, values in self.covariates.items()}
        return Rows(self.keys[chosen], self.visits[chosen], self.answers[chosen], covariates)

    @property
    def answered(self) -> Bools:
        return ~np.isnan(self.answers).all(axis=1)

    @cached_property
    def index(self) -> pd.MultiIndex:
        # Several times as fast as `from_arrays`, which sorts the keys and converts them.
        codes, levels = zip(*map(pd.factorize, self.keys.T), strict=True)
        as_given = [pd.Index(level, dtype=object) for level in levels]
        return pd.MultiIndex(as_given, codes, verify_integrity=False)


def most_gaps(items: int | Ints) -> int | Ints:
    """How many of a row's items may be imputed: one, or a quarter of them."""
    return np.minimum(np.maximum(1, items // 4), items - 1)


def shown(keys: Texts) -> list[str]:
    """Keys as the user would write them."""
    return ["/".join(key) for key in keys]


def row_keys(count: int) -> Texts:
    """Keys for rows that have none: 1, 2, 3, ..."""
    return np.arange(1, count + 1).astype(str).astype(object)[:, None]


def is_missing(values: Column) -> Bools:
    return values == "" if values.dtype == object else np.isnan(values)


def blank_like(values: Column, count: int) -> Column:
    return np.full(count, "" if values.dtype == object else np.nan, dtype=values.dtype)


def join_rows(parts: Sequence[Rows]) -> Rows:
    """The parts one after another. Where a part lacks a covariate, it is missing."""
    covariates = {}
    for name, example in {
        name: covariate for part in parts for name, covariate in part.covariates.items()
    }.items():
        columns = [part.covariates.get(name, blank_like(example, len(part.keys))) for part in parts]
        if len({column.dtype for column in columns}) > 1:
            raise InputError(f"covariate {name!r} is text in one file and numbers in another")
        covariates[name] = np.concatenate(columns)
    return Rows(
        np.concatenate([part.keys for part in parts]),
        np.concatenate([part.visits for part in parts]),
        np.concatenate([part.answers for part in parts]),
        covariates,
    )
