"""A table on its way through the disclosure gate, and as it is then read, written and shown."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from refine_py.base.arrays import Bools
from refine_py.base.wording import listing
from refine_py.core.disclosure import COUNT, IN_FULL, Figures, Reason, rounded

WITHHELD = "withheld"
# The decimals of a score that has no unit, such as R².
SCORE = 2
_REASONS = sorted(Reason)


class Draft:
    """Exact figures. A number that is not given its digits with `show` is withheld."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.keys = sum(name is not None for name in table.index.names)
        self.table = table.reset_index(allow_duplicates=True) if self.keys else table
        is_label = [dtype.kind not in "fiu" for dtype in self.table.dtypes]
        self.is_label = np.array(is_label) | (np.arange(len(is_label)) < self.keys)
        self.decimals = np.zeros(self.table.shape, dtype=np.int64)
        self.stated = np.zeros(self.table.shape, dtype=bool)
        self.reasons = np.tile(
            np.where(self.is_label, Reason.NONE, Reason.UNKNOWN), (len(table), 1)
        )

    def places(self, names: str | Iterable[str]) -> list[int]:
        """Each of these columns, and the ends of its interval. Several go in one text."""
        names = names.split() if isinstance(names, str) else list(names)
        wanted = {name + end for name in names for end in ("", "_lower", "_upper")}
        return [k for k, name in enumerate(self.table) if name in wanted and k >= self.keys]

    def show(self, names: str | Iterable[str], decimals: ArrayLike, *reasons: ArrayLike) -> Draft:
        """Decimals and reasons are by row. Of several reasons, the weightiest counts."""
        places, worst = self.places(names), np.zeros(len(self.table), dtype=np.int64)
        for reason in reasons:
            worst = np.maximum(worst, np.asarray(reason, dtype=np.int64))
        self.decimals[:, places] = np.reshape(decimals, (-1, 1))
        self.reasons[:, places], self.stated[:, places] = worst[:, None], True
        return self

    def counts(self, names: str | Iterable[str]) -> Draft:
        """Those of who took part, came or answered, which stay exact."""
        return self.show(names, COUNT)


def passed(drafts: Sequence[Draft]) -> Figures:
    """One under another."""
    table = pd.concat([draft.table for draft in drafts], ignore_index=True)
    decimals, reasons, stated = (
        np.vstack([getattr(draft, part) for draft in drafts])
        for part in ("decimals", "reasons", "stated")
    )
    values, labels = np.empty(table.shape), {}
    for place, (_, column) in enumerate(table.items()):
        if drafts[0].is_label[place]:
            codes, texts = pd.factorize(column.where(reasons[:, place] == 0))
            values[:, place] = np.where(codes < 0, np.nan, codes)
            labels[place] = tuple(
                bool(text) if isinstance(text, bool | np.bool_) else str(text) for text in texts
            )
        else:
            values[:, place] = rounded(column.to_numpy(float), decimals[:, place])
    # Where no figure belongs, such as an item's AUC, none is withheld.
    reasons[np.isnan(values) & ~drafts[0].is_label & ~stated] = Reason.NONE
    values = np.where((reasons > 0) | ~np.isfinite(values), np.nan, values + 0.0)
    # The digits of a withheld figure would say how large it is.
    decimals = np.where(np.isnan(values), 0, decimals)
    return Figures(tuple(map(str, table)), drafts[0].keys, labels, values, decimals, reasons)


def counts_alone(table: pd.DataFrame) -> Figures:
    return passed([Draft(table).counts(list(table))])


class Figure(float):
    """One that knows its digits, and is formatted with those alone."""

    decimals: int
    reason: Reason

    def __new__(cls, value: float, decimals: int, reason: int) -> Figure:
        figure = super().__new__(cls, value)
        figure.decimals, figure.reason = decimals, _REASONS[reason]
        return figure

    def __format__(self, form: str) -> str:
        if self != self:
            return f"{WITHHELD} {self.reason.mark}" if self.reason else "n/a"
        percent = form.endswith("%")
        value, decimals = float(self) * (100 if percent else 1), self.decimals - 2 * percent
        return (
            f"{'≈' if decimals < 0 else ''}{value:z,.{max(decimals, 0)}f}{'%' if percent else ''}"
        )


def _in_a_file(value: float, decimals: int, _: int) -> str:
    if value != value:
        return ""
    if decimals == IN_FULL:
        return repr(value)
    if decimals >= 0:
        return f"{value:z.{decimals}f}"
    # In scientific notation, since 40 would claim a digit that 4e+01 does not.
    digits = f"{abs(value) / 10**-decimals:.0f}"
    fraction = f".{digits[1:]}" if digits[1:] else ""
    return f"{'-' if value < 0 else ''}{digits[0]}{fraction}e+{len(digits) - 1 - decimals:02}"


def _column(
    figures: Figures, place: int, cell: Callable[[float, int, int], Any] | None, blank: object
) -> Any:
    values = figures.values[:, place]
    if (labels := figures.labels.get(place)) is not None:
        texts = np.array([*labels, blank], dtype=object)
        return texts[np.fmax(values, -1).astype(int)].tolist()
    if cell is None:
        return values
    parts = (own[:, place].tolist() for own in (figures.values, figures.decimals, figures.reasons))
    return pd.Series(list(map(cell, *parts)), dtype=object)


def _frame(
    figures: Figures, cell: Callable[[float, int, int], Any] | None, blank: object, keys: int = 0
) -> pd.DataFrame:
    """With the first `keys` columns as its index."""
    columns = [_column(figures, place, cell, blank) for place in range(len(figures.names))]
    table = pd.DataFrame(dict(enumerate(columns[keys:])), pd.RangeIndex(len(figures.values)))
    table.columns = list(figures.names[keys:])
    if keys:
        table.index = pd.MultiIndex.from_arrays(columns[:keys], names=figures.names[:keys])
    return table


def numbers(figures: Figures) -> pd.DataFrame:
    """With NaN for what is withheld."""
    return _frame(figures, None, False, figures.keys)


def for_a_page(figures: Figures) -> pd.DataFrame:
    """Each number is a `Figure`."""
    return _frame(figures, Figure, False, figures.keys)


def for_a_file(figures: Figures) -> pd.DataFrame:
    """What is withheld is blank, and a last column says which and why."""
    table = _frame(figures, _in_a_file, "")
    if figures.reasons.any():
        note = functools.cache(functools.partial(_note, figures))
        name = WITHHELD
        while name in figures.names:
            name += "_"
        table[name] = [note(*reasons) for reasons in figures.reasons.tolist()]
    return table


def _note(figures: Figures, *row: int) -> str:
    names, reasons = np.array(figures.names), np.array(row)
    return "; ".join(
        f"{listing(names[reasons == reason], 50)}: {Reason(reason).text}"
        for reason in np.unique(reasons[reasons > 0])
    )


def _matching(figures: Figures, wanted: Mapping[str, str | bool]) -> Bools:
    chosen = np.ones(len(figures.values), dtype=bool)
    for name, text in wanted.items():
        labels = figures.labels[place := figures.names.index(name)]
        chosen &= figures.values[:, place] == (labels.index(text) if text in labels else -1)
    return chosen


def _rows(figures: Figures, chosen: Bools) -> Figures:
    own = figures.values[chosen], figures.decimals[chosen], figures.reasons[chosen]
    return Figures(figures.names, figures.keys, figures.labels, *own)


def rows_where(figures: Figures, **wanted: str | bool) -> Figures:
    """Those that have these texts in these columns."""
    return _rows(figures, _matching(figures, wanted))


def rows_except(figures: Figures, **unwanted: str) -> Figures:
    return _rows(figures, ~_matching(figures, unwanted))


def without(figures: Figures, *names: str) -> Figures:
    kept = [place for place, name in enumerate(figures.names) if name not in names]
    labels = {new: figures.labels[old] for new, old in enumerate(kept) if old in figures.labels}
    own = figures.values[:, kept], figures.decimals[:, kept], figures.reasons[:, kept]
    return Figures(tuple(figures.names[place] for place in kept), figures.keys, labels, *own)


def stacked(parts: Mapping[str, Figures], name: str) -> Figures:
    """One under another, with a first column that names each."""
    drafts = []
    for text, figures in parts.items():
        drafts.append(draft := Draft(pd.concat({text: numbers(figures)}, names=[name])))
        draft.decimals[:, 1:] = figures.decimals
        draft.reasons[:, 1:] = figures.reasons
        draft.stated[:] = True
    return passed(drafts)
