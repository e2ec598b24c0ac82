"""The one description of how a table is read: made from the arguments, and kept in the model."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from refine_py.core.codebook import Codebook, Variable
from refine_py.tables.arguments import DecimalMark, Grid, Incomplete, Window


@dataclass(frozen=True)
class Entry:
    """A row of the user's codebook."""

    variable: Variable = Variable()  # noqa: RUF009
    # The fields whose answers decide whether it is asked, and what it counts as if it is not.
    gates: tuple[str, ...] = ()
    skipped: float | None = None
    # Why the row cannot be read, which matters only if the study uses it.
    fault: str = ""


@dataclass(frozen=True)
class Skip:
    """An item is not asked where the sum of its `gates` is from `low` to `high`."""

    item: str
    # Items, or one covariate. If that is text, it is 1 for this `level`, and else 0.
    gates: tuple[str, ...]
    level: str
    low: float
    high: float
    counts_as: float = 0.0


@dataclass(frozen=True)
class TableSpec:
    """A field is the argument of that name. Reading puts the columns found in place of globs."""

    items: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()
    id: tuple[str, ...] = ()
    visit: str | None = None
    baseline: str = ""
    visits: tuple[str, ...] = ()
    baseline_column: str | None = None
    categorical: tuple[str, ...] = ()
    site: str | None = None
    pattern: str | None = None
    mapping: Grid | None = None
    missing: tuple[str, ...] = ()
    skipped: dict[str, float] | None = None
    keep: Literal["first", "last"] | None = None
    incomplete: Incomplete = "use"
    accept: tuple[str, ...] = ()
    sep: str | None = None
    decimal: DecimalMark | None = None
    encoding: str | None = None
    sheet: str | None = None
    codes: dict[str, float] | None = None
    where: dict[str, tuple[str, ...]] = field(default_factory=dict)
    item_column: str | None = None
    value_column: str | None = None
    time: str | None = None
    windows: dict[str, Window] = field(default_factory=dict)
    date_format: str | None = None
    since: str | None = None
    codebook: Codebook = Codebook()  # noqa: RUF009
    # Habits of the training table as a whole, so that no new subject is judged by the others:
    # the columns in which no form was marked complete, and whether a blank row came before the
    # baseline's.
    unmarked_forms: tuple[str, ...] = ()
    screened: bool | None = None
    # The study's skip logic, in the order in which it is applied.
    skips: tuple[Skip, ...] = ()
    # Whether single precision and units of time are read as the file declares them. A model that
    # was fitted otherwise has its thresholds and windows in the plain numbers.
    as_declared: bool = False
    # Whether "use" was asked for by name. Forecasts then count their blanks even if they have none.
    counts_blanks: bool = True
    # Whether the training table held its visits as numbers, as forecasts then do.
    numbered_visits: bool = False
    # For one reading alone: a second table, and the user's codebook under their own names.
    covariates_file: Any = None
    dictionary: Mapping[str, Entry] = field(default_factory=dict)
    # The fields that come from a model. They hold only where the table calls for them.
    remembered: frozenset[str] = frozenset()

    def given(self, name: str) -> Any:
        """A field's value, unless it is only remembered."""
        return None if name in self.remembered else getattr(self, name)

    def applies(self, name: str, has: Callable[[str], bool]) -> bool:
        """Whether a field that names a column holds for a table that `has` some columns."""
        return bool(self.given(name) or (getattr(self, name) and has(getattr(self, name))))

    @property
    def named_visits(self) -> tuple[str, ...]:
        return (*self.visits, *filter(None, [self.baseline]))

    @property
    def first_visit(self) -> str:
        """The baseline, if any argument or the model says which it is."""
        return str(self.given("baseline") or [*self.visits, self.baseline][0])

    @property
    def placing(self) -> list[str]:
        """The columns that say whether a row is used, and for which item or visit."""
        since = None if self.since == "first" else self.since
        return [*self.where, *filter(None, [self.item_column, self.value_column, self.time, since])]

    @property
    def key_names(self) -> list[str]:
        """The id and visit columns of a table of forecasts."""
        return [*(self.id or ["id"]), self.visit or "visit"]
