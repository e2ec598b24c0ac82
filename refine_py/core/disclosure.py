"""The disclosure rule, which every shareable output obeys.

A figure is shown only if it rests on at least `LEAST` people, at least as many of them differ from
the commonest value, and no one or two of them dominate it. A mean, a rate or a coefficient has so
few digits that one person's part in it is under its last one, so subtracting two such figures gives
nobody away. Counts of who took part, came or answered are exact.

`results/sharing` applies the rule to tables and charts, and `core/protecting` to the compact model.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from refine_py.base.arrays import Bools, Floats, Ints
from refine_py.base.stored import shareable
from refine_py.errors import Notice

LEAST = 10
# A last digit of a mean stands for at least this many standard deviations of one person's value.
HIDDEN_SPREADS = 3
# Two people dominate if they make up over half of the variance, and one is this many SDs out.
DOMINANT = 5
SMALL_GROUPS = "small groups"
# The decimals of a count, and of a number that is written in full.
COUNT, IN_FULL = 0, 127


class Reason(IntEnum):
    """Why a figure is withheld. Model files hold these numbers."""

    NONE = 0
    SUBTRACTION = 1
    DOMINATED = 2
    ALIKE = 3
    FEW = 4
    UNKNOWN = 5

    @property
    def text(self) -> str:
        return _REASONS[self]

    @property
    def mark(self) -> str:
        """That of its footnote on a page."""
        return f"({'-dcbae'[self]})"


_REASONS = {
    Reason.NONE: "",
    Reason.SUBTRACTION: "together with other figures it could reveal what a few people answered",
    Reason.DOMINATED: "one or two people dominate it",
    Reason.ALIKE: f"fewer than {LEAST} people differ from the commonest value",
    Reason.FEW: f"it rests on fewer than {LEAST} people",
    Reason.UNKNOWN: "how many people it rests on is not known without the study's data",
}


@dataclass(frozen=True, eq=False)
class Figures:
    """A table that has passed the gate."""

    names: Annotated[tuple[str, ...], shareable("width")]
    # The first this many columns identify a row.
    keys: Annotated[int, shareable()]
    # By the place of each column of texts or flags, whose values are places in this list.
    labels: Annotated[Mapping[int, tuple[str | bool, ...]], shareable()]
    # Rounded already, and NaN where there is none.
    values: Annotated[Floats, shareable("rows", "width", finite=False)]
    # Negative for tens, hundreds, and so on.
    decimals: Annotated[Ints, shareable("rows", "width")]
    reasons: Annotated[Ints, shareable("rows", "width")]


@dataclass(frozen=True)
class Basis:
    """What a figure about each column of some values would rest on."""

    people: Ints
    spread: Floats
    # The least that the last digit of a mean may stand for, and that of a standard deviation.
    unit: Floats
    spread_unit: Floats
    reason: Ints

    @property
    def decimals(self) -> Ints:
        """Those that a journal prints, which give the spread two digits; or fewer."""
        return decimals_for(np.fmax(self.unit, self.spread / 100 * (1 + 1e-9)))

    @property
    def dominance(self) -> Ints:
        """The reason, for values such as errors, whose being alike reveals nothing."""
        return np.where(self.reason == Reason.DOMINATED, self.reason, Reason.NONE)


def decimals_for(unit: ArrayLike, most: int = 15) -> Ints:
    """As many as leave the last digit standing for at least `unit`."""
    with np.errstate(all="ignore"):
        found = np.floor(-np.log10(unit) + 1e-12)
    return np.where(np.isnan(found), most, found).clip(-100, most).astype(np.int64)


def rounded(values: Floats, decimals: Ints) -> Floats:
    power = 10.0 ** np.abs(decimals)
    with np.errstate(all="ignore"):
        found = np.where(
            decimals < 0, np.round(values / power) * power, np.round(values * power) / power
        )
    return np.where(decimals == IN_FULL, values, found)


def enough_differ(values: Floats) -> Bools:
    """By column, whether LEAST differ from the commonest value. If no two are equal, all do."""
    if len(values) < LEAST:
        return np.zeros(values.shape[1], dtype=bool)
    # The first rows usually settle it, and spare sorting the rest.
    first = values[: 20 * LEAST]
    is_long = len(values) > 4 * len(first) and ((~np.isnan(first)).sum(axis=0) > LEAST).all()
    if is_long and enough_differ(first).all():
        return np.ones(values.shape[1], dtype=bool)
    ordered, people = np.array(values.T, order="C"), (~np.isnan(values)).sum(axis=0)
    ordered.sort()
    # A value that all but a few share starts among the first few, and runs on this far.
    ends = np.arange(LEAST) + np.maximum(people - LEAST, 1)[:, None]
    last = ordered[np.arange(len(ordered))[:, None], np.minimum(ends, len(values) - 1)]
    is_shared = (ordered[:, :LEAST] == last) & (ends < len(values))
    return np.asarray((people >= LEAST) & ~is_shared.any(axis=1))


def dominated(squares: Floats) -> Bools:
    """By column, from each person's part in a sum of squares."""
    rest, count = np.fmax(squares.T, 0, order="C"), (~np.isnan(squares)).sum(axis=0)
    largest = np.zeros((2, len(rest)))
    for own in largest if len(squares) else ():
        places = np.arange(len(rest)), rest.argmax(axis=1)
        own[:], rest[places] = rest[places], 0
    rest = rest.sum(axis=1)
    return np.asarray(
        (largest.sum(axis=0) > rest) & (largest[0] * (count - 2) > DOMINANT**2 * rest)
    )


def basis_of(values: Floats, subjects: Ints | None = None) -> Basis:
    """From rows x columns, with NaN for what is not known. A subject's later rows do not count."""
    if subjects is not None and not (subjects[1:] > subjects[:-1]).all():
        values = values[np.unique(subjects, return_index=True)[1]]
    # Each column then lies in one piece, which is several times as fast.
    values = np.array(values, dtype=float, order="F")
    known = np.isfinite(values)
    values[~known], people = np.nan, known.sum(axis=0)
    with np.errstate(all="ignore"):
        squares = (values - values.sum(axis=0, where=known) / people) ** 2
        spread = np.sqrt(squares.sum(axis=0, where=known) / people)
        farthest = np.fmax.reduce(squares, axis=0, initial=0)
        # One person moves a mean by their distance from it, and a spread by about its square.
        unit = np.fmax(HIDDEN_SPREADS * spread, np.sqrt(farthest)) / people
        spread_unit = np.fmax(unit, farthest / spread / 2 / people)
        reason = np.where(
            enough_differ(values), dominated(squares) * Reason.DOMINATED, Reason.ALIKE
        )
    reason[people < LEAST] = Reason.FEW
    return Basis(people, spread, unit, spread_unit, reason)


def dominant_in_relations(values: Floats) -> Bools:
    """Rows x columns: the one or two people who dominate what the other columns leave of each.

    If one item copies another for all but one person, their difference is that person's alone, and
    so is every coefficient on it. Rows with a blank, and constant columns, have no part in this.
    """
    found, known = np.zeros(values.shape, dtype=bool), np.isfinite(values)
    used = np.asarray(known.any(axis=0))
    rows = known[:, used].all(axis=1)
    if rows.any():
        used[used] = np.ptp(values[rows][:, used], axis=0) > 0
    if not used.any() or rows.sum() < used.sum() + LEAST:
        return found
    scores = values[rows][:, used] - values[rows][:, used].mean(axis=0)
    scores /= np.abs(scores).max(axis=0)
    scores /= np.linalg.norm(scores, axis=0)
    precision = np.linalg.inv(scores.T @ scores + 1e-10 * np.eye(used.sum()))
    squares = (scores @ precision / np.diag(precision)) ** 2
    sums = squares.sum(axis=0)
    found[np.ix_(rows, used)] = (squares > sums / 4) & dominated(squares) & (sums > 1e-9)
    return found


def level_columns(matrix: Floats, names: Sequence[str]) -> list[list[int]]:
    """Each text covariate's 0/1 columns. Its reference level has none."""
    families: dict[str, list[int]] = {}
    for column, (name, own) in enumerate(zip(names, matrix.T, strict=False)):
        if "=" in name and np.isin(own[~np.isnan(own)], (0, 1)).all():
            families.setdefault(name.partition("=")[0], []).append(column)
    return list(families.values())


def pooled_groups(groups: Mapping[str, Bools]) -> dict[str, Bools]:
    """Small groups as one, which joins the next smallest if it is still small.

    Then none is left to be worked out from the total and the others.
    """
    large = {name: members for name, members in groups.items() if members.sum() >= LEAST}
    if not np.any(small := np.any([groups[name] for name in groups if name not in large], axis=0)):
        return large
    if small.sum() >= LEAST or not large:
        return large | {f"({SMALL_GROUPS})": small}
    host = min(large, key=lambda name: large[name].sum())
    return {
        f"{name} and {SMALL_GROUPS}" if name == host else name: members | (small & (name == host))
        for name, members in large.items()
    }


def with_complements(reasons: Ints, sizes: Floats) -> Ints:
    """For the parts of a known total, along the first axis: what is withheld is never one part, nor
    fewer than `LEAST` people (complementary suppression). The smallest of the others goes too."""
    reasons, sizes = reasons.copy(), np.broadcast_to(sizes, reasons.shape)
    for _ in reasons:
        hidden = reasons > 0
        exposed = hidden.any(axis=0) & (
            (hidden.sum(axis=0) == 1) | ((sizes * hidden).sum(axis=0) < LEAST)
        )
        places = np.arange(len(reasons)).reshape(-1, *[1] * (reasons.ndim - 1))
        more = (places == np.where(hidden, np.inf, sizes).argmin(axis=0)) & exposed & ~hidden
        if not more.any():
            break
        reasons[more] = Reason.SUBTRACTION
    return reasons


def withheld_counts(counts: Floats) -> Ints:
    """For a table whose totals of rows and of columns are known."""
    reasons, before = np.where(counts < LEAST, Reason.FEW, Reason.NONE), None
    while not np.array_equal(reasons, before):  # type: ignore[arg-type]
        before = reasons
        reasons = with_complements(with_complements(reasons, counts).T, counts.T).T
    return reasons


# Other kinds of warning may quote a cell or a figure, unless one says that it does not.
_QUOTING_NOTHING = (
    "RankDeficient",
    "UnstableInverse",
    "NoSplit",
    "DroppedRows",
    "Privacy",
    "Caution",
    "Evaluation",
)
_QUOTING = "this warning's text is withheld, since it may quote the data; the terminal showed it"


def shareable_notices(notices: Iterable[Notice]) -> tuple[Notice, ...]:
    kept = (
        notice
        if notice.shareable or notice.category.removesuffix("Warning") in _QUOTING_NOTHING
        else replace(notice, message=_QUOTING)
        for notice in notices
    )
    return tuple(dict.fromkeys(kept))
