"""Holding BLAS to one thread.

On a questionnaire's small matrices its threads gain nothing. They move the last digit, and they
keep spinning on the cores that the forest needs next.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import scipy.linalg  # noqa: F401  (it brings a BLAS of its own, which has to be found)
from threadpoolctl import ThreadpoolController

from refine_py.base.threads import ForkSafeLock

_libraries = functools.cache(ThreadpoolController)
# The setting is the whole process's, so only the last to leave restores what the first one found.
_door = ForkSafeLock()
_inside: list[Any] = []


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    with _door:
        _inside.append(_libraries().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _door:
            first = _inside.pop()
            if not _inside:
                first.restore_original_limits()
