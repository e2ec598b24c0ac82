"""What the user sees while a command runs. Progress shows only on a terminal."""

from __future__ import annotations

import contextlib
import re
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from refine_py.base.progress import Watcher, watched_by

_ARGUMENT = re.compile(
    r'\b(incomplete|intercept|reconstruction|learner|decoder|na_action)="([\w.]+)"'
)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")


def as_flags(message: str) -> str:
    """A remedy worded for Python, such as intercept="restore", as the flag that does the same."""
    return _ARGUMENT.sub(lambda found: f"--{found[1].replace('_', '-')} {found[2]}", message)


def show(text: object, stream: Any = None) -> None:
    print(_CONTROL.sub("", as_flags(str(text))), file=stream or sys.stdout)


def show_error(message: str) -> None:
    show(f"error: {message}", sys.stderr)


class _Bar(Watcher):
    def __init__(self, progress: Any) -> None:
        self.progress, self.task = progress, progress.add_task("Reading", total=None)

    def begin(self, task: str, total: int) -> None:
        self.progress.reset(self.task, description=task, total=total)

    def advance(self, steps: int) -> None:
        self.progress.advance(self.task, steps)


@contextlib.contextmanager
def _progress() -> Iterator[None]:
    from numba.core import event
    from rich.console import Console
    from rich.progress import Progress

    class CompileNotice(event.Listener):
        given = False

        def on_start(self, _: Any) -> None:
            if not self.given:
                self.given = True
                show("Compiling the forest for this machine. This happens once.", sys.stderr)

        def on_end(self, _: Any) -> None: ...

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    with bar, watched_by(_Bar(bar)), event.install_listener("numba:compile", CompileNotice()):
        yield


@contextlib.contextmanager
def working() -> Iterator[None]:
    """Show each warning as a plain line, and progress if someone is watching."""
    watched = sys.stderr.isatty() and sys.stdout.isatty()
    with warnings.catch_warnings(), _progress() if watched else contextlib.nullcontext():
        warnings.showwarning = lambda message, *_, **__: show(f"warning: {message}", sys.stderr)
        yield
