"""Scratch files, whose names say which computer and process is writing them."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import secrets
import socket
import time
from pathlib import Path

import psutil

# Whether another computer's writer is alive cannot be known, but no write takes this long.
ABANDONED_AFTER = 24 * 3600
_NAME = re.compile(r"\.refine-py-([0-9a-f]{8})-(\d{1,9})-[0-9a-f]{8}\.(part|old)")


def this_computer() -> str:
    """Containers may share a host name, but not their process numbers."""
    name = socket.gethostname()
    with contextlib.suppress(OSError):
        name += os.readlink("/proc/self/ns/pid")
    return hashlib.sha256(name.encode()).hexdigest()[:8]


def new_scratch(folder: Path) -> Path:
    return folder / f".refine-py-{this_computer()}-{os.getpid()}-{secrets.token_hex(4)}.part"


def is_scratch(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def sweep(folder: Path) -> None:
    """Remove those whose writer was killed."""
    for path in folder.glob(".refine-py-*"):
        if found := _NAME.fullmatch(path.name):
            with contextlib.suppress(OSError):
                is_here = found[1] == this_computer()
                if is_here and int(found[2]) == os.getpid():
                    continue
                is_old = time.time() - path.stat().st_ctime > ABANDONED_AFTER
                if is_old or (is_here and not psutil.pid_exists(int(found[2]))):
                    path.unlink()
