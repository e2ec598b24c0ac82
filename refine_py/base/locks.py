"""Taking turns with other processes, also on a shared drive."""

from __future__ import annotations

import contextlib
import os
import socket
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from refine_py.errors import InputError


@contextlib.contextmanager
def locked(lock: Path, patience: float) -> Iterator[None]:
    """Hold the file `lock`, waiting up to `patience` seconds for whoever has it."""
    deadline = time.monotonic() + patience
    while not _take(lock):
        if _is_abandoned(lock):
            lock.unlink(missing_ok=True)
        elif time.monotonic() > deadline:
            raise InputError(
                f"another refine-py is writing in {lock.parent}. Wait for it or write elsewhere; "
                f"if none is running, delete {lock}"
            )
        else:
            time.sleep(0.02)
    try:
        yield
    finally:
        lock.unlink(missing_ok=True)


def _take(lock: Path) -> bool:
    try:
        file = lock.open("x", encoding="utf-8")
    except FileExistsError:
        return False
    try:
        with file:
            file.write(f"{os.getpid()} {time.time()} {socket.gethostname()}")
    except OSError:
        lock.unlink()
        raise
    return True


def _is_abandoned(lock: Path) -> bool:
    """Whether its holder was killed, which can be known only on the holder's machine."""
    try:
        number, taken, host = lock.read_text(encoding="utf-8").split(" ", 2)
        if host != socket.gethostname():
            return False
        # After a restart, a younger process may have the holder's number.
        return bool(psutil.Process(int(number)).create_time() > float(taken) + 2)
    except psutil.NoSuchProcess:
        return True
    except (OSError, ValueError, psutil.AccessDenied):
        return False
