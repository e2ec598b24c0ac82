"""The conditions of `where`, as they are typed and as a model keeps them."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence

from refine_py.base.wording import by_front, option
from refine_py.errors import InputError

# By column, the values that it may have, and the comparisons that it must meet.
Where = dict[str, tuple[str, ...]]
# A comparison starts with this, which no cell's text holds.
_MARK = "\t"
_FORM = re.compile(r"(.*?)(!=|<>|<=|>=|==|[<>=≤≥≠])(.*)", re.DOTALL)
_SPELLINGS = {"==": "=", "<>": "!=", "≠": "!=", "≤": "<=", "≥": ">="}
_WORDS = {"!=": "not", "<": "below", "<=": "at most", ">": "above", ">=": "at least"}
_EXAMPLES = by_front('"ANL01FL=Y" or ["age>=18", "site!=3"]', terminal='ANL01FL=Y or "age>=18"')


def parsed(text: str) -> tuple[str, str, str]:
    """The column, the relation and the value."""
    found = _FORM.fullmatch(text)
    if found and found[2] in "<>" and "=" in found[3]:
        # The sign is part of the column's name, as in age>65=1.
        found = re.fullmatch(r"(.*?)(=)(.*)", text, re.DOTALL)
    if found is None or not found[1].strip():
        raise InputError(f"{option('where')} takes conditions such as {_EXAMPLES}, not {text!r}")
    return found[1].strip(), _SPELLINGS.get(found[2], found[2]), found[3]


def from_texts(texts: Sequence[object], tidy: Callable[[str], str]) -> Where:
    """A column that is given another value may have either. Every comparison must hold."""
    found: Where = {}
    for column, relation, value in map(parsed, map(str, texts)):
        entry = tidy(value) if relation == "=" else f"{_MARK}{relation}{_MARK}{tidy(value)}"
        found[column] = (*found.get(column, ()), entry)
    return found


def parts(entries: Sequence[str]) -> tuple[list[str], list[tuple[str, str]]]:
    """One column's values, and its comparisons."""
    split = [entry.split(_MARK) for entry in entries]
    return [own[0] for own in split if len(own) == 1], [
        (own[1], own[2]) for own in split if own[2:]
    ]


def described(where: Mapping[str, Sequence[str]]) -> str:
    """`age is at least 18 and site is not 3`."""
    found = []
    for column, entries in where.items():
        values, comparisons = parts(entries)
        texts = [" or ".join(value or "blank" for value in values)] if values else []
        texts += [f"{_WORDS[relation]} {value or 'blank'}" for relation, value in comparisons]
        found.append(f"{column} is {' and '.join(texts)}")
    return " and ".join(found)
