"""What each column means: its wording, its choices and its scale."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from refine_py.base.arrays import Bools, Floats
from refine_py.core.cohort import Cohort
from refine_py.core.privacy import MOST_RATINGS, safe_range

# The name under which the visits have their wording.
VISITS = "(visits)"
# A table may have been imputed before, so this share of the answers is enough to show the steps.
ON_THE_STEPS = 0.9
# Within this share of a step, a value is on it: 33.3 is a third of 100.
TOLERANCE = 0.004
MOST_STEPS = 10_000
# s84, VAR00012, Q3_1, 17b.
_ONLY_A_CODE = re.compile(r"[\W_]*([^\W\d_]{1,4}[\W_]?)?\d[\d\W_]*[^\W\d_]?|[\W_]*")


class Scale(NamedTuple):
    """A step of 0 is a continuous measure."""

    low: float
    high: float
    step: float

    @property
    def values(self) -> list[float]:
        """Those of a rating, and none for a measure."""
        count = round((self.high - self.low) / self.step) + 1 if self.step else 0
        steps = range(count if count <= MOST_RATINGS else 0)
        return [round(self.low + self.step * step, 9) + 0.0 for step in steps]


def common_step(sizes: Iterable[float]) -> float:
    """The largest of which all are multiples, in whatever unit and however rounded; or else 0."""
    parts = np.unique(np.abs(np.fromiter(sizes, np.float64)))
    if not parts.size or not 0 < parts[-1] < np.inf:
        return 0.0
    shares, counts = parts / parts[-1], np.arange(1, MOST_STEPS + 1)
    # However near to another, a distinct whole number is a step of its own.
    if parts[-1] <= MOST_STEPS and not (parts % 1).any():
        return float(np.gcd.reduce(parts.astype(np.int64)))
    # A few values rule out nearly all counts, and the rest are tried on those that are left.
    for some in np.split(shares[np.argsort(np.arange(len(shares)) % 7)], 4 ** np.arange(1, 12)):
        places = np.outer(counts, some)
        counts = counts[(np.abs(places - np.round(places)) <= TOLERANCE).all(axis=1)]
    return float(f"{parts[-1] / counts[0]:.14g}") if len(counts) else 0.0


def scale_seen(answers: Floats, hidden: bool) -> Scale:
    """`hidden` widens a measure's ends, so that neither is one person's value."""
    values, counts = np.unique(answers, return_counts=True)
    low, high, step = float(values[0]), float(values[-1]), common_step(values - values[0])
    is_rating = step > 0 and high - low < MOST_RATINGS * step
    if not is_rating and counts[counts > 1].sum() >= ON_THE_STEPS * counts.sum():
        usual = common_step([*(values[counts > 1] - low), high - low])
        # Nearly all may be at the ends, which then say nothing of the steps.
        step = usual if usual < high - low or not step or (values % 1).any() else step
    if hidden and not (step and high - low < MOST_RATINGS * step):
        ends = np.array(safe_range(answers))
        # They stay on the steps.
        low, high = (low + step * np.round((ends - low) / step) if step else ends).tolist()
    return Scale(low, high, step)


def code_text(code: float | str) -> str:
    return code if isinstance(code, str) else f"{code + 0.0:.15g}"


@dataclass(frozen=True)
class Variable:
    """What the user declares outranks what a file's labels say, and those the answers seen."""

    wording: str = ""
    # The number that the data give each word: by `codes`, a file's value labels, or a factor.
    codes: Mapping[str, float] = field(default_factory=dict)
    is_factor: bool = False
    # The user's wording for each answer, group or visit, under its `code_text`.
    choices: Mapping[str, str] = field(default_factory=dict)
    # The codes that are answers, unlike that of "Don't know".
    offered: tuple[float, ...] = ()
    # The lowest value, the highest and the step, as far as the user gave them.
    declared: tuple[float | None, float | None, float | None] = (None, None, None)
    # Known once there are answers.
    scale: Scale | None = None
    # The lowest and highest answer at any visit, which a declared scale may reach far beyond.
    seen: tuple[float, float] | None = None
    # Of a covariate's groups: the one that the others are compared with, and each one's new name.
    reference: str = ""
    merged: Mapping[str, str] = field(default_factory=dict)
    is_total: bool = False

    @property
    def words(self) -> dict[str, str]:
        """For each code that has any."""
        labels = {code_text(code): word for word, code in reversed(list(self.codes.items()))}
        words = {**labels, **self.choices}
        return {code: word for code, word in words.items() if word and word != code}

    @property
    def is_declared(self) -> bool:
        return None not in self.declared[:2]

    def outside(self, values: Floats) -> Bools:
        """Which values the declared scale does not allow."""
        low, high, step = self.declared
        # R's NA is a NaN that NumPy warns of in a sum.
        values = np.where(np.isnan(values), np.nan, values)
        # Files round, and some keep only seven digits.
        tolerance = TOLERANCE * step if step else 1e-6 * np.abs(values)
        found = (values + tolerance < (-np.inf if low is None else low)) | (
            values - tolerance > (np.inf if high is None else high)
        )
        if step:
            steps = (values - (low or 0)) / step
            found |= np.abs(steps - np.round(steps)) > TOLERANCE
        return found

    def allows(self, values: Floats) -> bool:
        """Whether the declared scale, or else the choices, vouch for all these values."""
        if self.is_declared:
            return not self.outside(values).any()
        return bool(np.isin(values[~np.isnan(values)], self.offered).all())

    def given(
        self, answers: Floats, hidden: bool, covering: bool = False, safe: Sequence[float] = ()
    ) -> Variable:
        """With its scale. `covering` lets that take in values that pass the declared ends.

        `safe` are further values that count as seen, whose ends need no hiding.
        """
        if not len(answers := answers[np.isfinite(answers)]):
            return self
        if safe:
            extra = np.array(safe)
            answers = np.append(answers.clip(min(safe), max(safe)), extra[~self.outside(extra)])
        low, high, step = seen = scale_seen(answers, hidden and not safe)
        least, most, own_step = self.declared
        offered = {round(code, 9) for code in self.offered}
        ends = [end for end in (least, most) if end is not None]
        if step or (low == high and (ends or len(offered) > 1)):
            # Codes far from the answers, such as 99, say nothing of the steps.
            near = [
                code
                for code in offered
                if low - (high - low) <= code <= high + (high - low) or not step
            ]
            if sizes := [value - low for value in (*ends, *near)]:
                step = common_step([step or 1, *sizes]) or step
        # A choice that nobody made is on the scale if it adjoins the others.
        while step and round(low - step, 9) in offered:
            low = round(low - step, 9)
        while step and round(high + step, 9) in offered:
            high = round(high + step, 9)
        if least is not None:
            low = seen.low if covering and answers.min() < least else least
        if most is not None:
            high = seen.high if covering and answers.max() > most else most
        if own_step is not None and not (covering and self.outside(answers).any()):
            count = round((high - low) / own_step) if own_step else 0
            fits = count and abs((high - low) / own_step - count) <= TOLERANCE
            step = float(f"{(high - low) / count:.14g}") if fits else own_step
        return replace(self, scale=Scale(min(low, high), max(low, high), step), seen=seen[:2])


@dataclass(frozen=True)
class Codebook:
    """By the name of an item or covariate, or VISITS."""

    variables: Mapping[str, Variable] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Variable:
        return self.variables.get(name) or Variable()

    def with_variables(self, changed: Mapping[str, Variable]) -> Codebook:
        return Codebook({**self.variables, **changed})

    def with_totals(self, names: Iterable[str], wording: Mapping[str, str]) -> Codebook:
        """With the wording of those totals that have any."""
        given = {name.casefold(): text for name, text in wording.items()}
        found = {name: given[name.casefold()] for name in names if name.casefold() in given}
        return self.with_variables({k: Variable(text, is_total=True) for k, text in found.items()})

    def filled(self, cohort: Cohort, hidden: bool = False, covering: bool = False) -> Codebook:
        """With each column's scale, for which an item's real answers count at every visit."""
        columns = zip(cohort.columns.names, cohort.real_baseline.T, strict=True)
        answers = {name: [values] for name, values in columns}
        for visit in cohort.visits:
            for name, values in zip(visit.items, visit.real.T, strict=True):
                answers.setdefault(name, []).append(values)
        return self.with_variables(
            {
                name: self[name].given(np.concatenate(parts), hidden, covering, cohort.seen(name))
                for name, parts in answers.items()
            }
        )

    def widened(
        self, names: Iterable[str], lows: Iterable[float], highs: Iterable[float]
    ) -> Codebook:
        """A scale that is not declared takes in these ends."""
        changed = {
            name: replace(
                self[name], scale=Scale(min(scale.low, low), max(scale.high, high), scale.step)
            )
            for name, low, high in zip(names, lows, highs, strict=False)
            if (scale := self[name].scale) and not self[name].is_declared
        }
        return self.with_variables(changed)

    def title(self, name: str) -> str:
        """A column's wording, or else its name. A group's 0/1 column is worded as the group."""
        stem, _, group = name.partition("=")
        wording = self[name].wording
        if not wording and group and (self[stem].wording or self[stem].words):
            return f"{self.title(stem)}: {self.choice(stem, group)}"
        return name if _ONLY_A_CODE.fullmatch(wording) and not self[name].is_total else wording

    def choice(self, name: str, code: float | str) -> str:
        """An answer's or a group's wording, or else its code. It may be known by a file's label."""
        variable, text = self[name], code_text(code)
        own = text if text in variable.words else code_text(variable.codes.get(text, text))
        return variable.words.get(own, text)

    def visit(self, label: str) -> str:
        return self.choice(VISITS, label)

    def visit_name(self, label: str) -> str:
        """For a sentence, in which a bare number or word would not be understood."""
        text = self.visit(label)
        if re.fullmatch(r"[-\d.]+", text):
            return f"visit {text}"
        return text if re.search(r"\d", text) else f"the visit {text!r}"
