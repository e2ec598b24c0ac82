"""What the user sees while a command runs. Progress shows only on a terminal."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, TextIO

from refine_py.base.progress import Watcher, watched_by
from refine_py.base.wording import for_shell, marked, spell

if TYPE_CHECKING:
    from rich.progress import Progress

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")


def arguments() -> list[str]:
    """As typed. cmd.exe passes single quotes on, and leaves ~ as it is."""
    if os.name != "nt":
        return sys.argv[1:]
    return [os.path.expanduser(re.sub(r"^'(.*)'$", r"\1", word)) for word in sys.argv[1:]]


def command_line(given: Iterable[str]) -> str:
    return " ".join(["refine-py", *map(for_shell, given)])


def in_flags(message: object) -> str:
    return spell(message, "terminal")


def show(text: object, stream: TextIO | None = None) -> None:
    print(_CONTROL.sub("", in_flags(text)), file=stream or sys.stdout, flush=True)


def show_error(message: object) -> None:
    show(f"error: {marked(message)}", sys.stderr)


class _Bar(Watcher):
    def __init__(self, progress: Progress) -> None:
        self.progress, self.task = progress, progress.add_task("Reading", total=None)

    def begin(self, task: str, total: int) -> None:
        self.progress.reset(self.task, description=task, total=total)

    def advance(self, steps: int) -> None:
        self.progress.advance(self.task, steps)


@contextlib.contextmanager
def _progress() -> Iterator[None]:
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    with bar, watched_by(_Bar(bar)):
        yield


@contextlib.contextmanager
def working() -> Iterator[None]:
    """Show each warning as a plain line, and progress if someone is watching."""
    watched = sys.stderr.isatty() and sys.stdout.isatty()
    with warnings.catch_warnings(), _progress() if watched else contextlib.nullcontext():
        warnings.showwarning = lambda message, *_, **__: show(
            f"warning: {marked(message)}", sys.stderr
        )
        yield
