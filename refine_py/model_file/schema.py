"""What model.json holds. A change here, or to a dataclass named here, changes the format."""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from refine_py.base import limits
from refine_py.core.learners.forest.options import ForestOptions
from refine_py.core.linear.stage import LinearOptions
from refine_py.core.totals import Score
from refine_py.errors import Notice
from refine_py.tables.layouts.records import Layout
from refine_py.tables.study import Account

KIND = "refine-py model"
FORMAT = 1


class Entry(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, extra="forbid")


class Stamp(BaseModel):
    """The two fields that every format has."""

    kind: str
    format: int


class UncertaintyEntry(Entry):
    verdict: Literal["reliable", "mostly prior", "uncertain", "unreliable"]
    split_half: float
    level: float
    resamples: int


class VisitEntry(Entry):
    label: str
    items: tuple[str, ...] = Field(min_length=1, max_length=limits.ITEMS)
    subjects: int
    learner: Literal["forest", "linear", "blend"]
    forest_weight: float | None
    prior_share: float
    has_moments: bool
    uncertainty: UncertaintyEntry | None


class OptionsEntry(Entry):
    linear: LinearOptions
    forest: ForestOptions
    learner: Literal["forest", "linear", "blend"]


class RecipeEntry(Entry):
    layout: Layout
    levels: dict[str, tuple[str, ...]]
    incomplete: Literal["drop", "impute", "error"]


class Manifest(Entry):
    kind: str = KIND
    format: int = FORMAT
    versions: dict[str, str]
    seed: int | None
    options: OptionsEntry | None
    columns: tuple[str, ...]
    z_idx: tuple[int, ...]
    named: bool
    visits: tuple[VisitEntry, ...] = Field(min_length=1, max_length=limits.VISITS)
    totals: tuple[Score, ...]
    warnings: tuple[Notice, ...]
    recipe: RecipeEntry | None
    accounts: tuple[Account, ...]
    has_accuracy: bool
