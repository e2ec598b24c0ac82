"""Checking a single argument, without NumPy, so that the command line can use it at once."""

from __future__ import annotations

import math
import numbers
from collections.abc import Collection

from refine_py.base.wording import quoted
from refine_py.errors import InputError

LARGEST_R_INTEGER = 2**31 - 1


def as_number(value: object, name: str, least: float = -math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}")
    if float(value) < least:
        raise InputError(f"{name} must be at least {least:g}, not {value!r}")
    return float(value)


def as_count(value: object, name: str, least: int, most: int = LARGEST_R_INTEGER) -> int:
    """A number rounded as R rounds it, within bounds."""
    count = round(as_number(value, name))
    if not least <= count <= most:
        raise InputError(f"{name} must be from {least:,} to {most:,}, not {value!r}")
    return count


def check_choice(name: str, value: object, allowed: Collection[str]) -> None:
    if not isinstance(value, str) or value not in allowed:
        raise InputError(f"{name} must be one of {quoted(allowed, 20)}, not {value!r}")
