"""How long work reports to whoever is watching, without every call having to pass it along."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator


class Watcher:
    """Hears nothing. The command line subclasses it to draw a bar."""

    def begin(self, task: str, total: int) -> None: ...
    def advance(self, steps: int) -> None: ...


_watcher: contextvars.ContextVar[Watcher | None] = contextvars.ContextVar("watcher", default=None)


def watcher() -> Watcher:
    return _watcher.get() or Watcher()


@contextlib.contextmanager
def watched_by(new: Watcher | None) -> Iterator[None]:
    token = _watcher.set(new)
    try:
        yield
    finally:
        _watcher.reset(token)
