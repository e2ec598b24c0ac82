"""What a column's codes mean: the missing ones, and the numbers of answers in words."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from refine_py.base.arrays import Floats
from refine_py.base.names import matches
from refine_py.base.wording import listing
from refine_py.errors import InputError, TableWarning, warn
from refine_py.tables.files.text import cell_text, level_key, tidy

_NO_ANSWER = re.compile(
    r"refus|declin|(don.?t|do not|not) know|unknown|missing|not (applicable|asked|done|answered)"
    r"|^n/?a$|skipped|no (answer|response)|prefer not",
    re.IGNORECASE,
)


def codes_for(missing: Sequence[str], *names: str) -> list[str]:
    """The missing codes of a column with these names. `q*=77` holds for some columns alone."""
    parts = [code.rpartition("=") for code in missing]
    scoped = [code for scope, _, code in parts if scope and matches(scope.strip(), names)]
    return [*missing, *map(str.strip, scoped)]


@dataclass(frozen=True)
class Coding:
    """The numbers of answers that come as words or under labels. Later tables must keep to it."""

    # By word, for every item.
    given: Mapping[str, float] = field(default_factory=dict)
    # By item or covariate, from the first ordered factor met.
    learned: dict[str, dict[str, float]] = field(default_factory=dict)
    # By item or covariate, a statistics program's value labels.
    labels: dict[str, dict[str, float]] = field(default_factory=dict)
    # Whether a level that means missing gives up its number. A model that learned no codes may
    # have been fitted before they did.
    closes_gaps: bool = True

    def of(self, name: str, is_item: bool) -> dict[str, float]:
        codes = self.learned.get(name) or (self.given if is_item else {})
        labels = {} if name in self.learned else self.labels.get(name, {})
        return {level_key(word): code for word, code in (*labels.items(), *codes.items())}

    def learn_factor(self, name: str, levels: Iterable[Any], missing: Collection[str]) -> str:
        """Number the levels from 1 and tell how, unless that contradicts the codes so far."""
        skipped = missing if self.closes_gaps else ()
        kept = (cell_text(level) for level in levels if tidy(level) not in skipped)
        codes = {level: number + 1.0 for number, level in enumerate(kept)}
        known = self.learned.get(name) or self.labels.get(name, {})
        if not known.items() <= codes.items():
            return ""
        self.learned[name] = codes
        return listing((f"{code:g} for {level!r}" for level, code in codes.items()), 12)

    def aligned(
        self, name: str, is_item: bool, labels: Mapping[float, str], values: Floats, place: str
    ) -> Floats:
        """A labelled column under the codes that its labels had before, where those differ."""
        uses = Counter(map(level_key, labels.values()))
        telling = {code: it for code, it in labels.items() if it and uses[level_key(it)] == 1}
        known = self.of(name, is_item)
        wanted = {
            code: known[key] for code, it in telling.items() if (key := level_key(it)) in known
        }
        moved = [code for code in wanted if wanted[code] != code and (values == code).any()]
        if not moved:
            taken = set(known.values())
            fresh = {it: k for k, it in telling.items() if k not in taken and k not in wanted}
            self.labels[name] = self.labels.get(name, {}) | fresh
            return values
        change = f"{labels[moved[0]]!r} is {moved[0]:g} here, but {wanted[moved[0]]:g} for {name!r}"
        if unknown := sorted(set(values[~np.isnan(values)].tolist()) - wanted.keys()):
            raise InputError(
                f"{place} has other codes: {change} so far, and {listing(map(cell_text, unknown))} "
                "has no label to go by. Give the same answers the same codes in both"
            )
        warn(TableWarning, f"{place} is read by its labels, since {change} so far")
        return pd.Series(values).map(wanted).to_numpy(np.float64)


def non_answers(labels: Mapping[float, str], values: Floats) -> dict[float, str]:
    """The codes among the values whose labels say that there was no answer."""
    return {k: it for k, it in labels.items() if _NO_ANSWER.search(it) and (values == k).any()}
