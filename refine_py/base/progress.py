"""How long work reports to whoever is watching, without every call having to pass it along."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Step = TypeVar("Step")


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


def counting(task: str, steps: Sequence[Step]) -> Iterator[Step]:
    watcher().begin(task, len(steps))
    for step in steps:
        yield step
        watcher().advance(1)


class _Aside(Watcher):
    """Keeps count until it is heard. Once stopped, it stops the work that reports to it."""

    def __init__(self) -> None:
        self.task, self.total, self.done = "", 0, 0
        self.heard_by, self.is_stopped = Watcher(), False

    def begin(self, task: str, total: int) -> None:
        self.task, self.total, self.done = task, total, 0
        self.heard_by.begin(task, total)

    def advance(self, steps: int) -> None:
        if self.is_stopped:
            raise KeyboardInterrupt
        self.done += steps
        self.heard_by.advance(steps)


@contextlib.contextmanager
def meanwhile(work: Callable[[], object]) -> Iterator[None]:
    """Do `work` on another thread during the block, and show its progress if it lasts longer."""
    aside = _Aside()

    def watched() -> None:
        with watched_by(aside):
            work()

    with ThreadPoolExecutor(1) as pool:
        try:
            running = pool.submit(watched)
            yield
            if aside.task and not running.done():
                watcher().begin(aside.task, aside.total - aside.done)
            aside.heard_by = watcher()
            running.result()
        finally:
            aside.is_stopped = True
