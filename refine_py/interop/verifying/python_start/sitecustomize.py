"""Python runs this on starting, in a rewrite and its workers. It notes the files that they open."""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import sys
from typing import Any

_seen: set[tuple[str, str]] = set()


def _note(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or isinstance(arguments[0], int):
        return
    name, _, flags = arguments
    writes = flags & (os.O_WRONLY | os.O_RDWR)
    mode = "a" if flags & os.O_APPEND else "w" if writes else "r"
    with contextlib.suppress(OSError):
        if (path := os.path.abspath(os.fsdecode(name)), mode) not in _seen:
            _seen.add((path, mode))
            changed = os.path.getmtime(path) if os.path.exists(path) else None
            notes = os.path.join(_TRACE, f"opened-{os.getpid()}")
            if path != notes:
                with open(notes, "ab") as file:
                    file.write(json.dumps([path, mode, changed]).encode() + b"\n")


if __name__ == "sitecustomize":
    _TRACE = os.environ.get("REFINE_VERIFY_TRACE", "")
    if os.path.isdir(_TRACE):
        sys.addaudithook(_note)
    # Any file of this name that Python would otherwise have run still does.
    sys.path.remove(os.path.dirname(__file__))
    _own = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ModuleNotFoundError:
        sys.modules[__name__] = _own
