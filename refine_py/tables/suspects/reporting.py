"""Gathering suspects while a table is read, so that one error can name them all."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from refine_py.base.wording import listing, marked, option
from refine_py.errors import InputError, TableWarning, note, warn
from refine_py.tables.arguments import SUSPECTS


@dataclass(frozen=True)
class Suspect:
    # One of `SUSPECTS`.
    name: str
    cause: str
    remedy: str
    # The ids of those whom it concerns. None if it is the table as a whole.
    subjects: Sequence[str] | None = None
    # The entries of `missing` that would settle it.
    codes: Sequence[str] = ()

    def __str__(self) -> str:
        who = f" (id {listing(self.subjects)})" if self.subjects else ""
        return f"{self.cause}{who}. {self.remedy}"


_found: contextvars.ContextVar[list[Suspect] | None] = contextvars.ContextVar(
    "suspects", default=None
)


def report(suspect: Suspect) -> None:
    if (found := _found.get()) is None:
        warn(TableWarning, str(suspect))
    elif suspect not in found:
        found.append(suspect)


def refuse(suspect: Suspect, accepted: Sequence[str]) -> None:
    """For one that would otherwise show as some other error, with a remedy that misleads."""
    if suspect.name not in accepted:
        raise InputError(described([suspect], (), accepted))
    report(suspect)


@contextlib.contextmanager
def gathering() -> Iterator[list[Suspect]]:
    found: list[Suspect] = []
    token = _found.set(found)
    try:
        yield found
    except InputError:
        # One of them may be the error's cause.
        for suspect in found:
            warn(TableWarning, str(suspect))
        raise
    finally:
        _found.reset(token)


def unsettled(found: Sequence[Suspect], accepted: Collection[str]) -> list[Suspect]:
    """Those that are accepted are noted, for the reports."""
    for name in dict.fromkeys(suspect.name for suspect in found if suspect.name in accepted):
        note("Accepted", f"{SUSPECTS[name]} ({option('accept', name)})")
    return [suspect for suspect in found if suspect.name not in accepted]


def described(suspects: Sequence[Suspect], missing: Sequence[str], accepted: Sequence[str]) -> str:
    """With what settles each. `missing` and `accepted` are what the user has passed so far."""

    def accepting(*names: str) -> str:
        return option("accept", ",".join(dict.fromkeys([*accepted, *names])))

    texts = [
        f"{marked(suspect)}. If you have looked and the data are right, pass "
        f"{accepting(suspect.name)}"
        for suspect in suspects
    ]
    if len(texts) == 1:
        return texts[0]
    lines = [f"{len(texts)} things in the data look wrong."]
    lines += [f"{number}. {text[0].upper()}{text[1:]}." for number, text in enumerate(texts, 1)]
    if len(coded := [suspect.codes for suspect in suspects if suspect.codes]) > 1:
        codes = dict.fromkeys([*missing, *(code for own in coded for code in own)])
        lines.append(
            f"To treat all those values as missing, pass {option('missing', ','.join(codes))}."
        )
    lines.append(
        f"To accept several, list them, as in {accepting(*(own.name for own in suspects))}"
    )
    return "\n".join(lines)
