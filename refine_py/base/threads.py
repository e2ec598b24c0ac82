"""Running GIL-free kernels on threads, in pieces short enough for Ctrl-C to get through."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import TypeVar

from refine_py.base.wording import option
from refine_py.errors import InputError

Result = TypeVar("Result")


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
