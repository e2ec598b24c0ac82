"""What was asked of a table, what it held, and what a model remembers of it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from refine_py.base.arrays import Floats
from refine_py.core.cohort import Visit
from refine_py.tables.layouts.request import Shaping
from refine_py.tables.layouts.shaping import PassedOver


@dataclass(frozen=True)
class Layout:
    """What a model remembers of its table, so that it can read new subjects from one like it."""

    items: tuple[str, ...]
    covariates: tuple[str, ...] = ()
    id: tuple[str, ...] = ()
    visit: str | None = None
    baseline: str = "baseline"
    # In a wide table, each item's baseline column.
    wide_columns: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    keep: str | None = None
    # The numbers of answers in words: the user's, and by column those of an ordered factor.
    codes: Mapping[str, float] | None = None
    factor_codes: Mapping[str, dict[str, float]] | None = None
    shaping: Shaping | None = None
    # By item or covariate, its variable label.
    titles: Mapping[str, str] | None = None
    # In a wide table, each follow-up column's item and visit.
    later_columns: Mapping[str, tuple[str, str]] | None = None
    # By item or covariate, the code of each of a statistics program's value labels.
    value_labels: Mapping[str, dict[str, float]] | None = None

    @property
    def key_names(self) -> list[str]:
        """The id and visit columns of a table of forecasts."""
        return [*(self.id or ["id"]), self.visit or "visit"]


@dataclass(frozen=True)
class Records:
    layout: Layout
    keys: Any  # subjects x key columns, text
    answers: Floats  # NaN where missing
    covariates: dict[str, Any]  # numbers with NaN, or text with ""
    visits: tuple[Visit, ...] = ()
    # By visit, the ids that have answers there but no baseline row.
    without_baseline: dict[str, list[str]] = field(default_factory=dict)
    passed_over: tuple[PassedOver, ...] = ()

    def answers_by_item(self) -> dict[str, Floats]:
        """Each item's answers at all visits."""
        parts = {item: [it] for item, it in zip(self.layout.items, self.answers.T, strict=True)}
        for visit in self.visits:
            for item, column in zip(visit.items, visit.values.T, strict=True):
                parts[item].append(column)
        return {item: np.concatenate(columns) for item, columns in parts.items()}
