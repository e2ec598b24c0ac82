"""Taking turns with other processes, also on a shared drive."""

from __future__ import annotations

import contextlib
import math
import os
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from refine_py.base.scratch import this_computer
from refine_py.errors import InputError

# A holder signs the lock at once, so one that stays empty for this many seconds was killed.
UNSIGNED_FOR = 5


@contextlib.contextmanager
def locked(lock: Path, patience: float, longest: float = math.inf) -> Iterator[None]:
    """Hold the file `lock`, waiting up to `patience` seconds for whoever has it.

    Another computer's lock is taken over once it is older than `longest` seconds.
    """
    deadline = time.monotonic() + patience
    while not _take(lock):
        if _is_abandoned(lock, longest):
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
            file.write(f"{os.getpid()} {time.time()} {this_computer()}")
    except OSError:
        lock.unlink()
        raise
    return True


def _is_abandoned(lock: Path, longest: float) -> bool:
    """Whether its holder was killed, which can be known only on the holder's computer."""
    try:
        signature, age = lock.read_text(encoding="utf-8"), time.time() - lock.stat().st_mtime
        if not signature:
            return age > UNSIGNED_FOR
        number, taken, computer = signature.split(" ", 2)
        if computer != this_computer():
            return age > longest
        # After a restart, a younger process may have the holder's number.
        return bool(psutil.Process(int(number)).create_time() > float(taken) + 2)
    except psutil.NoSuchProcess:
        return True
    except (OSError, ValueError, psutil.AccessDenied):
        return False
