"""Wording a message once, for all three fronts: Python, the terminal and R.

`option("keep", "first")` in a message's f-string reads `keep="first"` in Python, `--keep first` in
the terminal and `keep = "first"` in R. It leaves all three spellings in the text between marks.
Errors, warnings and `Message` show Python's words and keep the others, so users see no mark.
"""

from __future__ import annotations

import difflib
import json
import math
import os
import re
import shlex
from collections.abc import Iterable
from typing import Literal, get_args

Front = Literal["python", "terminal", "r"]
FRONTS: tuple[Front, ...] = get_args(Front)

# Unicode sets these aside for a program's own use, and `repr` escapes them in users' text.
_OPEN, _BETWEEN, _CLOSE = "\ufdd0", "\ufdd1", "\ufdd2"
_NAME_ALONE = object()


class Message(str):
    """Text in Python's words, which remembers the other fronts' words."""

    _marked: str

    def __new__(cls, text: object) -> Message:
        message = super().__new__(cls, spell(text, "python"))
        message._marked = marked(text)
        return message

    def __str__(self) -> Message:
        return self


def marked(source: object) -> str:
    """The text of a message, error or warning, for use inside another message."""
    text = source if hasattr(source, "_marked") else str(source)
    return getattr(text, "_marked", str(text))


def spell(source: object, front: Front) -> str:
    """The text of a message, error or warning, in the words of one front."""
    plain, *pieces = marked(source).split(_OPEN)
    for piece in pieces:
        choices, _, rest = piece.partition(_CLOSE)
        plain += dict(zip(FRONTS, choices.split(_BETWEEN), strict=False)).get(front, choices) + rest
    return plain


def by_front(python: str, *, terminal: str | None = None, r: str | None = None) -> str:
    """Marked text that differs between the fronts. One that is not given takes Python's."""
    texts = (python if text is None else text for text in (python, terminal, r))
    return _OPEN + _BETWEEN.join(map(spell, texts, FRONTS)) + _CLOSE


def option(name: str, value: object = _NAME_ALONE) -> str:
    """An option by its Python name: alone, with a value, or with `...` for the user's own value."""
    flag, in_r = f"--{name.replace('_', '-')}", "na.action" if name == "na_action" else name
    if value is _NAME_ALONE:
        return by_front(name, terminal=flag, r=in_r)
    if value is ...:
        return by_front(f"{name}=...", terminal=flag, r=in_r)
    if value is True:
        return by_front(f"{name}=True", terminal=flag, r=f"{in_r} = TRUE")
    typed = f"{value:g}" if isinstance(value, float) else str(value)
    literal = json.dumps(value, ensure_ascii=False) if isinstance(value, str) else typed
    return by_front(
        f"{name}={literal}", terminal=f"{flag} {for_shell(typed)}", r=f"{in_r} = {literal}"
    )


def flag(name: str) -> str:
    """One that only the terminal has."""
    return spell(option(name), "terminal")


def for_shell(argument: str) -> str:
    """In double quotes if need be, which bash, zsh, PowerShell and cmd.exe all read."""
    if re.fullmatch(r"[\w./:+-]+", argument):
        return argument
    if os.name == "nt":
        # Backslashes count only before a quote.
        return (
            '"'
            + re.sub(
                r'(\\*)("|$)',
                lambda match: 2 * match[1] + "\\" * len(match[2]) + match[2],
                argument,
            )
            + '"'
        )
    return shlex.quote(argument) if re.search(r'["$`!\\]', argument) else f'"{argument}"'


def beyond_r(advice: str) -> str:
    """Advice that needs an argument which R's functions lack, and so is not given there."""
    return by_front(advice, r="")


def positions(indices: Iterable[int], first: int = 0) -> str:
    """Rows or columns that count from 0, as each front counts them. Python's count from `first`."""
    found = list(indices)
    return by_front(
        listing(index + first for index in found), r=listing(index + 1 for index in found)
    )


def nearest(wanted: str, names: Iterable[str]) -> str:
    """`; did you mean 'ntree'?`, or a full stop if no name is near."""
    near = difflib.get_close_matches(wanted, list(names), n=3)
    return f"; did you mean {' or '.join(map(repr, near))}?" if near else "."


def listing(values: Iterable[object], most: int = 10) -> str:
    """`8, 21, 40`, cut short after `most` values."""
    texts = [str(value) for value in values]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def quoted(values: Iterable[object], most: int = 10) -> str:
    """`'age', 'sex'`, cut short after `most` values."""
    return listing((repr(str(value)) for value in values), most)


def counted(count: int, noun: str) -> str:
    """`1 row`, `3 rows`."""
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def figure(value: float, size: float | None = None) -> str:
    """Two decimals; or more if that is too coarse for a measure of this `size`, or else fewer."""
    if not math.isfinite(value):
        return "n/a"
    size = abs(value) if size is None and 0 < abs(value) < 0.005 else size or 1
    if not 1e-8 < size < 1e12:
        return format(value, "z.3g" if size > 1 else "z.2f")
    return format(value, f"z.{max(2 - math.floor(math.log10(size)) - (size < 1), 0)}f")


def in_bytes(size: float) -> str:
    """`40 MB`, `2.5 GB`."""
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
