"""Running GIL-free kernels on threads, in pieces short enough for Ctrl-C to get through."""

from __future__ import annotations

import contextlib
import numbers
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import TypeVar

from refine_py.base.wording import option
from refine_py.errors import InputError

Result = TypeVar("Result")


class ForkSafeLock:
    """A reentrant lock. A forked child gets a new one, since the holder does not come along."""

    def __init__(self) -> None:
        self._renew()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._renew)

    def _renew(self) -> None:
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        # A child that was forked inside the block has nothing to release.
        with contextlib.suppress(RuntimeError):
            self._lock.release()


def thread_count(n_jobs: int | None) -> int:
    """As in joblib: None is one thread, -1 all cores, -2 all but one."""
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, numbers.Integral) or n_jobs == 0:
        raise InputError(
            f"{option('n_jobs')} must be a number of threads, or -1 for all, not {n_jobs!r}"
        )
    if n_jobs > 0:
        return int(n_jobs)
    import joblib

    return max(1, int(joblib.cpu_count() + 1 + n_jobs))


def in_pieces(
    work: Callable[[int, int], Result], total: int, largest: int, threads: int
) -> Iterator[Result]:
    """`work(start, stop)` over 0..total, in order, in pieces that the threads share evenly."""
    rounds = -(-total // (max(largest, 1) * threads))
    count = min(total, rounds * threads)
    pieces = list(pairwise(total * piece // max(count, 1) for piece in range(count + 1)))
    if threads == 1 or count < 2:
        yield from (work(*piece) for piece in pieces)
        return
    with ThreadPoolExecutor(min(threads, count)) as pool:
        # On an interrupt, map cancels the pieces that have not begun.
        yield from pool.map(lambda piece: work(*piece), pieces)
