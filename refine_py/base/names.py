"""Finding columns by name or glob, forgiving letter case and stray spaces."""

from __future__ import annotations

import fnmatch
import itertools
import re
from collections.abc import Callable, Iterable, Sequence

from refine_py.base.wording import nearest, quoted
from refine_py.errors import InputError

Names = str | Iterable[str] | None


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


def is_glob(name: str) -> bool:
    return any(mark in name for mark in "*?[")


def matches(wanted: str, names: Sequence[str]) -> list[int]:
    """The positions that `wanted` means: the closest spelling of a name, or all of a glob."""
    spellings: tuple[Callable[[str], str], ...] = (str, folded, _unspaced)
    for spell in spellings:
        spelled = spell(wanted)
        if found := [place for place, name in enumerate(names) if spell(name) == spelled]:
            return found
    # Brackets are first taken as they stand, as in LimeSurvey's PHQ[SQ001].
    globs = dict.fromkeys([wanted.replace("[", "[[]"), wanted] if is_glob(wanted) else [])
    for glob, spell in itertools.product(globs, spellings[1:]):
        pattern = re.compile(fnmatch.translate(spell(glob)))
        if found := [place for place, name in enumerate(names) if pattern.match(spell(name))]:
            return found
    return []


def no_such_column(wanted: str, names: Sequence[str], role: str, source: str) -> InputError:
    return InputError(
        f"{source} has no column {wanted!r} for {role}{nearest(wanted, names)} "
        f"Its columns: {quoted(names, 25)}"
    )


def select(
    wanted: Sequence[str], names: Sequence[str], role: str, source: str, taken: Iterable[str] = ()
) -> list[str]:
    """Names in the order asked, a glob's in the table's order. `!name` leaves some out."""
    taken = set(taken)
    excluded = {names[place] for w in wanted if w[0] == "!" for place in matches(w[1:], names)}
    chosen: list[str] = []
    for pattern in (w for w in wanted if w[0] != "!"):
        found = [names[place] for place in matches(pattern, names)]
        if is_glob(pattern) and pattern not in names:
            found = [name for name in found if name and name not in taken | excluded]
        elif taken.intersection(found):
            raise InputError(f"{pattern!r} is given for {role} and for something else; choose one")
        elif len(found) > 1:
            raise _repeated(found, source)
        if not found:
            raise no_such_column(pattern, names, role, source)
        if len(set(found)) < len(found):
            raise _repeated([name for name in found if found.count(name) > 1], source)
        chosen += [name for name in found if name not in chosen]
    return chosen


def _repeated(names: Sequence[str], source: str) -> InputError:
    return InputError(f"{source} has more than one column named {names[0]!r}; rename or remove one")
