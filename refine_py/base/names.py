"""Finding columns by name or glob, forgiving letter case and stray spaces."""

from __future__ import annotations

import fnmatch
import functools
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol

from refine_py.base.wording import nearest, quoted
from refine_py.errors import InputError

Names = str | Iterable[str] | None


class Table(Protocol):
    """A pandas, Polars or Arrow table."""

    @property
    def columns(self) -> Any: ...


def as_names(given: object) -> tuple[str, ...]:
    """A list of names, or one text with commas between them."""
    if given is None:
        return ()
    parts = given.split(",") if isinstance(given, str) else given
    if not isinstance(parts, Iterable):
        parts = [parts]
    return tuple(name for part in parts if (name := str(part).strip()))


def folded(name: str) -> str:
    return re.sub(r"[\s_]+", "_", name.strip().casefold())


def _unspaced(name: str) -> str:
    return re.sub(r"\s+", "", name.casefold())


_SPELLINGS: tuple[Callable[[str], str], ...] = (str, folded, _unspaced)


def is_glob(name: str) -> bool:
    return any(mark in name for mark in "*?[")


class Index(tuple[str, ...]):
    """Names that are spelled out once, however many are looked up among them."""

    @functools.cached_property
    def places(self) -> list[dict[str, list[int]]]:
        """For each of the spellings, the positions of every name."""
        tables: list[dict[str, list[int]]] = [{} for _ in _SPELLINGS]
        for (spell, table), (place, name) in itertools.product(
            zip(_SPELLINGS, tables, strict=True), enumerate(self)
        ):
            table.setdefault(spell(name), []).append(place)
        return tables


def indexed(names: Iterable[str]) -> Index:
    return names if isinstance(names, Index) else Index(names)


def _readings(wanted: str, names: Sequence[str]) -> Iterator[list[int]]:
    """The positions that `wanted` could mean, from the strictest reading to the loosest."""
    spelled = list(zip(_SPELLINGS, indexed(names).places, strict=True))
    for spell, table in spelled:
        yield list(table.get(spell(wanted), ()))
    # Brackets are first taken as they stand, as in LimeSurvey's PHQ[SQ001].
    globs = dict.fromkeys([wanted.replace("[", "[[]"), wanted] if is_glob(wanted) else [])
    for glob, (spell, table) in itertools.product(globs, spelled[1:]):
        yield sorted(place for name in fnmatch.filter(table, spell(glob)) for place in table[name])


def matches(wanted: str, names: Sequence[str]) -> list[int]:
    """The positions that `wanted` means: the closest spelling of a name, or all of a glob."""
    return next(filter(None, _readings(wanted, names)), [])


def candidates(wanted: Iterable[str], names: Iterable[str]) -> set[str]:
    """The names that any of `wanted` would mean if no closer spelling stood beside them."""
    index = indexed(names)
    return {
        index[place] for pattern in wanted for found in _readings(pattern, index) for place in found
    }


def excluded(wanted: Iterable[str], names: Sequence[str]) -> set[str]:
    negated = [pattern[1:] for pattern in wanted if pattern[0] == "!"]
    return {names[place] for pattern in negated for place in matches(pattern, names)}


def no_such_column(wanted: str, names: Sequence[str], role: str, source: str) -> InputError:
    return InputError(
        f"{source} has no column {wanted!r} for {role}{nearest(wanted, names)} "
        f"Its columns: {quoted(names, 25)}"
    )


def select(
    wanted: Sequence[str],
    names: Sequence[str],
    role: str,
    source: str,
    taken: Iterable[str] = (),
    offered: Sequence[str] = (),
) -> list[str]:
    """Names in the order asked, a glob's in the table's order. `!name` leaves some out.

    `offered` is what a message lists, if that is more than `names`.
    """
    names, taken = indexed(names), set(taken)
    unwanted = taken | excluded(wanted, names)
    chosen: dict[str, None] = {}
    for pattern in (w for w in wanted if w[0] != "!"):
        found = [names[place] for place in matches(pattern, names)]
        if is_glob(pattern) and pattern not in found:
            found = [name for name in found if name and name not in unwanted]
        elif taken.intersection(found):
            raise InputError(f"{pattern!r} is given for {role} and for something else; choose one")
        elif len(found) > 1:
            raise _repeated(found, source)
        if not found:
            raise no_such_column(pattern, offered or names, role, source)
        if len(set(found)) < len(found):
            raise _repeated([Counter(found).most_common(1)[0][0]], source)
        chosen |= dict.fromkeys(found)
    return list(chosen)


def _repeated(names: Sequence[str], source: str) -> InputError:
    return InputError(f"{source} has more than one column named {names[0]!r}; rename or remove one")
