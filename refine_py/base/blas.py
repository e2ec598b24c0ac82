"""Holding BLAS to one thread.

On a questionnaire's small matrices its threads gain nothing. They move the last digit, and they
keep spinning on the cores that the forest needs next.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator

import scipy.linalg  # noqa: F401  (it brings a BLAS of its own, which has to be found)
from threadpoolctl import ThreadpoolController

from refine_py.base.threads import ForkSafeLock

_libraries = functools.cache(ThreadpoolController)
# The setting is the whole process's, so two fits that overlapped would restore each other's.
_turn = ForkSafeLock()


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    with _turn, _libraries().limit(limits=1, user_api="blas"):
        yield
