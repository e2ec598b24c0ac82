"""The checks that options name. Each reads a value as R reads it, or refuses it."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, Protocol

from refine_py.base import limits
from refine_py.base.checks import LARGEST_R_INTEGER, as_count, as_number
from refine_py.base.wording import by_front, quoted
from refine_py.core.learners.registry import LEARNERS
from refine_py.errors import InputError

# Takes a value and the option's name, and returns the value to use.
Check = Callable[[Any, str], Any]


class Regressor(Protocol):
    """A scikit-learn regressor."""

    fit: Callable[..., Any]
    predict: Callable[..., Any]
    get_params: Callable[..., Any]


def count(least: int, most: int = LARGEST_R_INTEGER) -> Check:
    return functools.partial(as_count, least=least, most=most)


not_negative = functools.partial(as_number, least=0)


def depth(value: object, name: str) -> int | None:
    deepest = as_count(value, name, -LARGEST_R_INTEGER)
    return None if deepest < 0 else deepest


def sample_size(value: Any, name: str) -> Any:
    if callable(value):
        return value
    # A fraction is kept, because how R rounds it depends on the number of rows.
    rounded = as_count(value, name, 1, limits.TABLE_ROWS)
    return rounded if rounded == value else float(value)


def yes_or_no(value: object, name: str) -> bool:
    if value not in (True, False):
        raise InputError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def as_given(value: object, name: str) -> object:
    return value


def text(value: object, name: str) -> str:
    if not isinstance(value, str):
        raise InputError(f'{name} must be a name, such as "random", not {value!r}')
    return value


def _amounts(value: Any, name: str) -> Any:
    from refine_py.base.arrays import as_matrix

    matrix = as_matrix([value] if isinstance(value, int | float) else value, name)
    if not matrix.size or not ((matrix >= 0) & (matrix < math.inf)).all():
        raise InputError(f"{name} must hold finite numbers of at least 0")
    return matrix


def weights(value: Any, name: str) -> tuple[float, ...]:
    return tuple(_amounts(value, name).ravel().tolist())


def bags(value: Any, name: str) -> Any:
    counts = _amounts(value, name)
    sizes = counts.sum(axis=0)
    if (counts % 1).any() or (sizes != sizes[0]).any():
        raise InputError(f"{name} must hold whole numbers, with the same sum in every column")
    as_count(sizes[0], f"the sum of a column of {name}", 1, limits.TABLE_ROWS)
    limits.check_limit(counts.shape[1], limits.TREES, f"columns of {name}")
    return counts.astype("int32")


def truncated(value: object, name: str) -> int:
    return int(as_number(value, name, 1))


def forest_seed(value: object, name: str) -> int | None:
    size = abs(as_number(value, name))
    return as_count(size, "the size of rf_params' seed", 1) if size >= 1 else None


def learner(value: Any, name: str) -> Any:
    if isinstance(value, str):
        usable = value in LEARNERS
    else:
        usable = all(hasattr(value, method) for method in Regressor.__annotations__)
    if not usable or isinstance(value, type):
        other = by_front(", or a scikit-learn regressor such as Ridge()", terminal="", r="")
        raise InputError(f"{name} must be one of {quoted(LEARNERS)}{other}, not {value!r}")
    return value
