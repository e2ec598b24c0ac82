"""From the user's arguments to a description, checked once."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, get_args

import pandas as pd

from refine_py.base.checks import check_choice
from refine_py.base.names import Names, as_names
from refine_py.base.wording import nearest, option, quoted
from refine_py.errors import InputError
from refine_py.tables.arguments import (
    ABOUT,
    SUSPECTS,
    DecimalMark,
    Grid,
    Incomplete,
    ReadingArguments,
)
from refine_py.tables.conditions import from_texts
from refine_py.tables.files.dictionaries import read_dictionary
from refine_py.tables.files.formats import read_list
from refine_py.tables.files.text import cell_text, level_key
from refine_py.tables.layouts.times import read_windows
from refine_py.tables.spec import TableSpec

# Each says where the visits are, and so takes the place of the others.
_WAYS = ("visit", "pattern", "mapping", "time")
_CHOICES = {
    "keep": ("first", "last"),
    "decimal": get_args(DecimalMark),
    "incomplete": get_args(Incomplete),
}


def describe(arguments: ReadingArguments, model: TableSpec | None = None) -> TableSpec:
    """Each argument that is not None overrides what a `model` remembers."""
    if unknown := next((name for name in arguments if name not in ABOUT), None):
        raise TypeError(f"unexpected keyword argument {unknown!r}{nearest(unknown, ABOUT)}")
    given: dict[str, Any] = {
        name: argument for name, argument in arguments.items() if argument is not None
    }
    for name in given.keys() & _CHOICES.keys():
        check_choice(option(name), given[name], _CHOICES[name])
    # A small table beside the study may be saved like it, or as UTF-8.
    encoding = _encoding(given.get("encoding", model and model.encoding) or "utf-8-sig")
    beside = TableSpec(encoding=encoding, remembered=frozenset({"encoding"}))
    readers: dict[str, Callable[[Any], Any]] = {
        **dict.fromkeys(("id", "items", "covariates", "categorical", "visits"), as_names),
        "baseline": str,
        "missing": lambda marks: (
            as_names(marks) and (model.missing if model else ()) + as_names(marks)
        ),
        "accept": lambda names: _accepted(names, model.accept if model else ()),
        "skipped": _skipped,
        "sep": _separator,
        "where": _conditions,
        "windows": read_windows,
        "mapping": lambda value: _mapping(value, beside),
        "codes": lambda value: _codes(value, beside) or None,
        "codebook": lambda value: read_dictionary(value, beside),
    }
    given = {
        name: readers[name](value) if name in readers else value for name, value in given.items()
    }
    # Only these two say something when they are empty. A table has no truth value.
    kept = "missing", "where", "covariates_file"
    given = {name: value for name, value in given.items() if name in kept or value}
    given["dictionary"] = given.pop("codebook", {})
    if len(ways := [name for name in _WAYS if name in given]) > 1:
        raise InputError(
            f"say where the visits are, with {' or '.join(map(option, ways[:2]))}, not both"
        )
    cleared: dict[str, Any] = dict.fromkeys(_WAYS[1:] if ways else ())
    remembered = frozenset(ABOUT.keys() - given.keys() if model else ())
    found = replace(model or TableSpec(), **cleared | given, remembered=remembered)
    for pair in (("item_column", "value_column"), ("time", "windows")):
        if given.keys() & set(pair) and not all(getattr(found, name) for name in pair):
            raise InputError(f"{option(pair[0], ...)} and {option(pair[1], ...)} go together")
    if not found.time and (idle := given.keys() & {"since", "date_format"}):
        raise InputError(f"{option(min(idle), ...)} needs {option('time', ...)}")
    if found.given("baseline_column") and (found.pattern or found.given("mapping")):
        raise InputError(
            f"{option('baseline_column', ...)} is for a long table. In a wide one, the baseline's "
            f"columns are a visit like any other, which {option('mapping', ...)} can name"
        )
    return replace(found, visit=found.visit or "visit") if found.time else found


def _skipped(given: Any) -> dict[str, float]:
    entries = (entry.rpartition("=")[::2] for entry in as_names(given))
    pairs = given.items() if isinstance(given, Mapping) else entries
    found = {
        str(item).strip(): pd.to_numeric(cell_text(code), errors="coerce") for item, code in pairs
    }
    if not all(item and math.isfinite(code) for item, code in found.items()):
        example = option("skipped", "q2=0,q3=0")
        raise InputError(f"give each item a number, as in {example}, and not as in {given!r}")
    return {item: float(code) for item, code in found.items()}


def _accepted(given: Names, remembered: tuple[str, ...]) -> tuple[str, ...]:
    names = [name.lower().replace("_", "-") for name in as_names(given)]
    if unknown := next((name for name in names if name not in SUSPECTS), None):
        raise InputError(
            f"{option('accept')}: no suspect is called {unknown!r}{nearest(unknown, SUSPECTS)} "
            f"The names are {', '.join(SUSPECTS)}"
        )
    return tuple(dict.fromkeys([*remembered, *names]))


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError as error:
        example = option("encoding", "cp1252")
        raise InputError(f"{name!r} is not a text encoding; try {example}") from error
    return name


def _separator(sep: str) -> str:
    if sep not in ("tab", "\\t") and len(sep) != 1:
        raise InputError(f"{option('sep')} must be one character or 'tab', not {sep!r}")
    return sep if len(sep) == 1 else "\t"


def _conditions(where: Any) -> dict[str, tuple[str, ...]]:
    if not isinstance(where, Mapping):
        return from_texts(where if isinstance(where, list | tuple) else [where], cell_text)
    return {
        str(column): tuple(
            map(cell_text, values if pd.api.types.is_list_like(values) else [values])
        )
        for column, values in where.items()
    }


def _codes(codes: Any, file: TableSpec) -> dict[str, float]:
    """From `{answer: code}`, the text `answer=code,...`, or a table with those two columns."""
    pairs: Iterable[Any]
    if isinstance(codes, Mapping):
        pairs = codes.items()
    elif isinstance(codes, str) and "=" in codes and not os.path.exists(codes):
        # An answer may hold a comma, so each entry ends with its number.
        pairs = [entry.rpartition("=")[::2] for entry in re.split(r"(?<=\d)\s*,", codes)]
    else:
        pairs = read_list(codes, ("answer", "code"), option("codes", ...), file)
    found: dict[str, float] = {}
    numbers: dict[str, float] = {}
    for answer, code in pairs:
        word, number = cell_text(answer), float(pd.to_numeric(cell_text(code), errors="coerce"))
        if not (
            word and math.isfinite(number) and numbers.setdefault(level_key(word), number) == number
        ):
            raise InputError(
                f"{option('codes')} must give each answer one number, such as Never=0; it gives "
                f"{word!r} the code {code!r}"
            )
        found[word] = number
    return found


def _mapping(mapping: Any, file: TableSpec) -> Grid:
    if isinstance(mapping, Mapping):
        if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in mapping.values()):
            raise InputError("a mapping gives each column a pair: {column: (item, visit)}")
        rows = [(str(column), str(item), str(visit)) for column, (item, visit) in mapping.items()]
    else:
        rows = read_list(mapping, ("column", "item", "visit"), "a mapping", file)
    grid: Grid = {}
    for row in rows:
        if not all(row) or row[0] in grid:
            raise InputError(f"the mapping's row {quoted(row)} is incomplete, or repeats a column")
        grid[row[0]] = row[1:]
    if not grid:
        raise InputError("the mapping is empty")
    return grid
