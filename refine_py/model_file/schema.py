"""What model.json holds. Only a change to this file changes the format.

It names no class of the product, so those can move and grow while the files stay as they are.
"""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, StrictBool

from refine_py.base import limits

KIND = "refine-py model"
FORMAT = 4


class Entry(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, extra="forbid", from_attributes=True)


class Stamp(BaseModel):
    """The two fields that every format has."""

    kind: str
    format: int


class UncertaintyEntry(Entry):
    verdict: Literal["reliable", "mostly prior", "uncertain", "unreliable"]
    split_half: float
    level: float
    resamples: int


class OutlookEntry(Entry):
    # The subjects behind each distribution: under an earlier visit's number, or -1 for baseline.
    subjects: dict[int, int]


class LastSeenEntry(Entry):
    label: str
    names: tuple[str, ...]


class EventEntry(Entry):
    name: str
    output: str
    relation: Literal["<", "<=", "=", ">=", ">"]
    value: float
    relative: bool


class TreatmentEntry(Entry):
    name: str
    arms: tuple[str, ...] = Field(min_length=2)
    columns: tuple[int, ...] = Field(min_length=1)
    clusters: int = 0


class VisitEntry(Entry):
    label: str
    items: tuple[str, ...] = Field(min_length=1, max_length=limits.ITEMS)
    subjects: int
    learner: str
    # The one value of a learner that is kept here, and not as an array.
    forest_weight: float | None
    prior_share: float
    has_moments: bool
    uncertainty: UncertaintyEntry | None
    outlook: OutlookEntry | None = None
    # The subjects at baseline, if some were not used here. Before format 3, if most were not.
    enrolled: int | None = None
    last_seen: LastSeenEntry | None = None
    # Whether its learner is a protected one, which forecasts the answers itself.
    is_protected: bool = False


class LinearOptionsEntry(Entry):
    ridge: float
    pinv_tol: float | None
    reconstruction: str
    decoder: str
    intercept: str


class ForestOptionsEntry(Entry):
    ntree: int
    nodesize: int
    mtry: int | None
    bootstrap: str
    samptype: str
    na_action: str
    nsplit: int
    nodedepth: int | None
    sampsize: int | float | None
    ytry: int | None
    seed: int | None


class OptionsEntry(Entry):
    linear: LinearOptionsEntry
    forest: ForestOptionsEntry
    learner: str
    # Every other option that is not at its default, by name. Absent if there is none.
    others: dict[str, JsonValue] = {}


class TotalEntry(Entry):
    name: str
    weights: dict[str, float]
    offset: float


class WarningEntry(Entry):
    category: str
    message: str
    visit: str | None = None
    shareable: bool = False


class ShapingEntry(Entry):
    where: dict[str, tuple[str, ...]]
    item_column: str | None
    value_column: str | None
    time: str | None
    windows: dict[str, tuple[float | None, float | None, float]]


class LayoutEntry(Entry):
    """Formats 1 and 2."""

    items: tuple[str, ...]
    covariates: tuple[str, ...]
    id: tuple[str, ...]
    visit: str | None
    baseline: str
    wide_columns: tuple[str, ...]
    missing: tuple[str, ...]
    keep: Literal["first", "last"] | None
    # Absent unless answers came as words or under labels.
    codes: dict[str, float] | None = None
    factor_codes: dict[str, dict[str, float]] | None = None
    value_labels: dict[str, dict[str, float]] | None = None
    # Absent unless rows were chosen, gathered by item, or put in windows.
    shaping: ShapingEntry | None = None
    titles: dict[str, str] | None = None
    later_columns: dict[str, tuple[str, str]] | None = None


class VariableEntry(Entry):
    wording: str = ""
    codes: dict[str, float] = {}
    is_factor: bool = False
    choices: dict[str, str] = {}
    offered: tuple[float, ...] = ()
    # Each is the lowest value, the highest and the step.
    declared: tuple[float | None, float | None, float | None] = (None, None, None)
    scale: tuple[float, float, float] | None = None


class RecipeEntry(Entry):
    layout: LayoutEntry | None = None
    # From format 3: each argument of the reading that is not at its default, by name.
    reading: dict[str, JsonValue] | None = None
    levels: dict[str, tuple[str, ...]]
    incomplete: Literal["drop", "impute", "use", "error"]


class AccountEntry(Entry):
    visit: str
    rows: int
    used: int
    imputed: int
    incomplete: int
    no_baseline: int
    blamed: dict[str, int]


class TableEntry(Entry):
    """A table that passed the disclosure gate."""

    names: tuple[str, ...]
    keys: int = Field(ge=0)
    labels: dict[int, tuple[StrictBool | str, ...]]


class Manifest(Entry):
    kind: str
    format: int
    versions: dict[str, str]
    seed: int | None
    options: OptionsEntry | None
    columns: tuple[str, ...]
    z_idx: tuple[int, ...]
    named: bool
    visits: tuple[VisitEntry, ...] = Field(min_length=1, max_length=limits.VISITS)
    totals: tuple[TotalEntry, ...]
    warnings: tuple[WarningEntry, ...]
    recipe: RecipeEntry | None
    accounts: tuple[AccountEntry, ...]
    has_accuracy: bool
    events: tuple[EventEntry, ...] = ()
    treatment: TreatmentEntry | None = None
    codebook: dict[str, VariableEntry] = {}
    cautions: tuple[str, ...] = ()
    sites: tuple[str, ...] | None = None
    recalibrations: tuple[int, ...] = ()
    # The files that were read; and by visit and reason, how many of their rows were passed over.
    source: str = ""
    passed_over: tuple[tuple[str, str, int], ...] = ()
    has_drivers: bool = False
    # The term of each column, if there is a background to explain forecasts from.
    terms: tuple[str, ...] | None = None
    shared: dict[str, TableEntry] | None = None
