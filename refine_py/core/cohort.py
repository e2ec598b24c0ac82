"""The validated input of a fit: a baseline matrix, and rows and values for each visit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from refine_py.base.arrays import (
    Bools,
    Floats,
    Ints,
    Matrix,
    Selection,
    Texts,
    as_matrix,
    as_pandas,
    column_names,
)
from refine_py.base.wording import counted, quoted
from refine_py.errors import InputError


@dataclass(frozen=True)
class Columns:
    """The baseline's columns, and which are items (X) and covariates (Z). Indices are 0-based."""

    names: tuple[str, ...]
    z_idx: tuple[int, ...]
    # False where the names are made up, so that new data can only be matched by position.
    named: bool

    @property
    def x_idx(self) -> list[int]:
        covariates = set(self.z_idx)
        return [index for index in range(len(self.names)) if index not in covariates]

    @property
    def learner_order(self) -> list[int]:
        """A learner sees the items first and then the covariates."""
        return [*self.x_idx, *self.z_idx]

    @property
    def items(self) -> tuple[str, ...]:
        return tuple(self.names[index] for index in self.x_idx)

    def match(self, data: Matrix, name: str) -> Floats:
        """New baseline rows in the training order: by name where both sides have names."""
        given = column_names(data)
        if self.named and given is not None and given != self.names:
            absent = [column for column in self.names if column not in given]
            if absent:
                raise InputError(f"{name} lacks the training column {quoted(absent)}")
            repeated = [column for column in self.names if given.count(column) > 1]
            if repeated or len(set(self.names)) < len(self.names):
                raise InputError(f"{name} cannot be matched by name: a column name is repeated")
            data = as_pandas(data).iloc[:, [given.index(column) for column in self.names]]
        elif not self.named and given is not None:
            # A converted R model knows its items' names, but not its covariates'.
            moved = [
                k for k in self.x_idx if self.names[k] in given and given.index(self.names[k]) != k
            ]
            if moved and not self.names[moved[0]] == f"x{moved[0] + 1}":
                raise InputError(
                    f"{name} is matched by position, but {self.names[moved[0]]!r} has moved from "
                    f"column {moved[0]}; put the columns in the training order"
                )
        matrix = as_matrix(data, name)
        if matrix.shape[1] != len(self.names):
            hint = "; pass one subject as one row, [[...]]" if np.asarray(data).ndim == 1 else ""
            raise InputError(
                f"{name} has {counted(matrix.shape[1], 'column')}, "
                f"but the model was fitted on {len(self.names)}{hint}"
            )
        return matrix


@dataclass(frozen=True)
class Visit:
    label: str
    items: tuple[str, ...]
    rows: Ints
    values: Floats
    # Which values were filled in, if any were.
    imputed: Bools | None = None
    # From `complete_visits`: the same with a plausible answer in place of each expected one; the
    # visit's part of `Blanks.shifts`; and for all subjects, what a straight regression misses.
    drawn: Floats | None = None
    shifts: Floats | None = None
    bends: Floats | None = None
    # The subjects who came, but whose form was too incomplete to use.
    unused: tuple[int, ...] = ()
    # In a protected cohort: what a constant item's mean was beyond that constant, very roughly.
    offsets: Floats | None = None

    @property
    def came(self) -> Bools:
        """False for the rows of absentees, which are wholly filled in."""
        return ~np.isnan(self.real).all(axis=1)

    @property
    def real(self) -> Floats:
        """The answers that were given, and NaN for the others."""
        return self.values if self.imputed is None else np.where(self.imputed, np.nan, self.values)

    def subset(self, chosen: Selection) -> Visit:
        own = {name: getattr(self, name) for name in ("rows", "values", "imputed", "drawn")}
        return replace(
            self, **{name: values[chosen] for name, values in own.items() if values is not None}
        )


@dataclass(frozen=True)
class Cohort:
    columns: Columns
    baseline: Floats
    visits: tuple[Visit, ...]
    # From a table: each subject's id and site, and which baseline values were filled in.
    ids: Texts | None = None
    sites: Texts | None = None
    imputed: Bools | None = None
    # From a table: the item or covariate behind each column.
    terms: tuple[str, ...] | None = None
    # Whether blanks stay in it until a fit fills them, and the model then forecasts despite them.
    uses_blanks: bool = False
    # Whether blank covariates are left to R's `na_action` even so.
    keeps_covariates: bool = False
    # From a table: the columns of each covariate in which a rare level gets no effect of its own.
    factors: tuple[tuple[int, ...], ...] = ()
    # The copy that a compact model learns from. That copy has `ranges`: by column, the values that
    # count as seen, which no one or two people set.
    protected: Cohort | None = None
    ranges: Mapping[str, tuple[float, ...]] | None = None

    @property
    def labels(self) -> list[str]:
        return [visit.label for visit in self.visits]

    @property
    def taught(self) -> Cohort:
        """What the model learns from. Its diagnostics come from the real answers."""
        return self.protected or self

    @property
    def is_protected(self) -> bool:
        return self.ranges is not None

    def seen(self, name: str) -> tuple[float, ...]:
        return (self.ranges or {}).get(name, ())

    @property
    def is_completed(self) -> bool:
        return self.visits[0].drawn is not None

    @property
    def has_absentees(self) -> bool:
        seen = (np.unique(visit.rows[visit.came]) for visit in self.visits)
        return any(len(rows) < len(self.baseline) for rows in seen)

    @property
    def attendees(self) -> Cohort:
        """Without the rows of those who missed each visit."""
        if not self.is_completed:
            return self
        return replace(self, visits=tuple(visit.subset(visit.came) for visit in self.visits))

    def subset(self, kept: Bools) -> Cohort:
        own = {name: getattr(self, name) for name in ("baseline", "ids", "sites", "imputed")}
        visits = (visit.subset(kept[visit.rows]) for visit in self.visits)
        return replace(
            self,
            visits=tuple(replace(visit, rows=kept.cumsum()[visit.rows] - 1) for visit in visits),
            **{name: values[kept] for name, values in own.items() if values is not None},
        )

    @property
    def real_baseline(self) -> Floats:
        return (
            self.baseline if self.imputed is None else np.where(self.imputed, np.nan, self.baseline)
        )

    def sites_at(self, visit: Visit) -> Ints | None:
        """The number of each row's site, in the order of their names."""
        return (
            None
            if self.sites is None
            else np.unique(self.sites, return_inverse=True)[1][visit.rows]
        )

    def items_at(self, visit: Visit) -> Floats:
        """X0: the baseline items of a visit's subjects."""
        return self.baseline[visit.rows[:, None], self.columns.x_idx]

    def features_at(self, visit: Visit) -> Floats:
        """[X0, Z] of a visit's subjects."""
        return self.baseline[visit.rows[:, None], self.columns.learner_order]

    def baseline_positions(self, visit: Visit) -> list[int] | None:
        """Where each of a visit's items stands in X0; None unless all are baseline items."""
        items = self.columns.items
        if visit.items == items:
            return list(range(len(items)))
        if not set(visit.items) <= set(items):
            return None
        return [items.index(item) for item in visit.items]


def unnamed_items(baseline_items: tuple[str, ...], positions: Sequence[int]) -> tuple[str, ...]:
    """Names for a visit's bare columns: the baseline's if they are as many, or else y1, y2, ..."""
    if len(positions) == len(baseline_items):
        return baseline_items
    return tuple(f"y{position + 1}" for position in positions)
