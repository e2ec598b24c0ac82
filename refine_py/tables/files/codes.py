"""What a column's codes mean: the missing ones, and the numbers of answers in words."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from refine_py.base.arrays import Floats
from refine_py.base.names import matches
from refine_py.base.wording import listing
from refine_py.core.codebook import Variable
from refine_py.errors import InputError, TableWarning, warn
from refine_py.tables.files.numerals import PLAIN
from refine_py.tables.files.text import cell_text, level_key

NO_ANSWER = re.compile(
    r"refus(ed|al)|(refuse|declined?) to|(^|[^\w ] ?|patient |participant )(refuse|declined?)$"
    r"|(don.?t|do not|not) know|unknown|missing|not (applicable|asked|done|answered)"
    r"|^n/?a$|skipped|no (answer|response)|prefer not",
    re.IGNORECASE,
)
# What data systems write for "no answer": 9, 77, 98, 999, 99.9, -1, -9 and the like.
_CODE = re.compile(r"-[1-9]|-?(?:[6-9]|([7-9])\1+|6{3,}|9+[78]|99+[56]|9+\.9+)")


def is_code(value: float) -> bool:
    return bool(_CODE.fullmatch(f"{value:.7g}"))


def codes_for(missing: Sequence[str], *names: str) -> list[str]:
    """The missing codes of a column with these names. `q*=77` holds for some columns alone."""
    parts = [code.rpartition("=") for code in missing]
    scoped = [code for scope, _, code in parts if scope and matches(scope.strip(), names)]
    return [*missing, *map(str.strip, scoped)]


def _telling(labels: Mapping[float, str]) -> dict[float, str]:
    uses = Counter(map(level_key, labels.values()))
    return {code: label for code, label in labels.items() if label and uses[level_key(label)] == 1}


def numbers_of(variable: Variable) -> dict[str, float]:
    """The number of each word, by its `level_key`."""
    declared = {
        float(code): choice for code, choice in variable.choices.items() if PLAIN.fullmatch(code)
    }
    pairs = [
        *variable.codes.items(),
        *((label, code) for code, label in _telling(declared).items()),
    ]
    return {level_key(word): code for word, code in pairs}


def aligned(
    variable: Variable, labels: Mapping[float, str], values: Floats, place: str, is_fitted: bool
) -> tuple[Variable, Floats]:
    """A labelled column under the codes that its labels had before, where those differ.

    In training, the user's choices correct the labels, and so move no value.
    """
    telling = _telling(labels)
    known = numbers_of(
        variable if is_fitted and not variable.codes else replace(variable, choices={})
    )
    wanted = {
        code: known[key] for code, label in telling.items() if (key := level_key(label)) in known
    }
    moved = [code for code in wanted if wanted[code] != code and (values == code).any()]
    if not moved:
        taken = set(known.values())
        fresh = {label: k for k, label in telling.items() if k not in taken and k not in wanted}
        return replace(variable, codes={**variable.codes, **fresh}), values
    change = f"{labels[moved[0]]!r} is {moved[0]:g} here, but {wanted[moved[0]]:g} so far"
    if unknown := sorted(set(values[~np.isnan(values)].tolist()) - wanted.keys()):
        raise InputError(
            f"{place} has other codes: {change}, and {listing(map(cell_text, unknown))} has no "
            "label to go by. Give the same answers the same codes in both"
        )
    warn(TableWarning, f"{place} is read by its labels, since {change}")
    return variable, pd.Series(values).map(wanted).to_numpy(np.float64)
