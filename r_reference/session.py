"""The embedded R: starting it, and calling the harness with R's warnings and errors passed on."""

from __future__ import annotations

import functools
import importlib.util
import math
import numbers
import os
import secrets
import sys
import threading
import warnings
from pathlib import Path
from typing import Any, Protocol

from r_reference.embedded import Embedded
from r_reference.errors import BridgeUnavailableError, RError, RWarning
from r_reference.exchange import from_r, to_r
from r_reference.finding import SET_UP, built_prefix, find_r
from r_reference.worker import Worker

HERE = Path(__file__).parent


class Stream(Protocol):
    """Such as `refine_py.RRandom`."""

    state: Any


Seed = int | Stream | None

# R is not thread-safe, and its random state is global.
lock = threading.RLock()


@functools.cache
def _start() -> Embedded | Worker:
    if prefix := built_prefix(home := find_r()):
        return Worker(prefix)
    if importlib.util.find_spec("rpy2") is None:
        raise BridgeUnavailableError(
            f'rpy2 is not installed. In the refine-py checkout, run: pip install ".[r]". {SET_UP}'
        )
    try:
        if os.name == "nt":
            # So that rpy2 starts the R that was found.
            os.environ["R_HOME"] = home
        return Embedded()
    except Exception as error:
        raise BridgeUnavailableError(
            f"rpy2 cannot start the R in {home}: {error}. With an R from conda and an rpy2 from "
            "pip, set R_HOME, RPY2_CFFI_MODE=ABI and LD_LIBRARY_PATH (the environment's lib "
            f"folder) before Python starts. {SET_UP}"
        ) from error


def _session() -> Embedded | Worker:
    if isinstance(session := _start(), Worker) and not session.is_usable:
        _start.cache_clear()
    return _start()


def package_version(package: str) -> str:
    """The version of rpy2 or of an R package, or "" if it is not installed. R's is that of base."""
    with lock:
        return _session().version(package)


@functools.cache
def require_package(package: str) -> str:
    if version := package_version(package):
        return version
    raise BridgeUnavailableError(
        f'The R package {package} is not installed. In R, run install.packages("{package}"). '
        + SET_UP
    )


def _state_after(seed: int) -> list[int]:
    """The state that `set.seed` would make of a number beyond R's integers, taken modulo 2^32."""
    words = [seed % 2**32]
    for _ in range(51 + 624):
        words.append((69069 * words[-1] + 1) % 2**32)
    return [10403, 624, *((word + 2**31) % 2**32 - 2**31 for word in words[-624:])]


def call(function: str, *arguments: Any, seed: Any = None, arrow: bool = False) -> Any:
    """Call a function of the harness after `set.seed(seed)`.

    A seed with a `state`, such as an `RRandom`, lends R its state and takes back the new one.
    """
    stream = seed if hasattr(seed, "state") else None
    if seed is None or stream is not None:
        seed = secrets.randbelow(2**31 - 1)
    if isinstance(seed, bool) or not isinstance(seed, numbers.Real) or seed % 1 != 0:
        raise ValueError(f"seed must be a whole number or an RRandom, not {seed!r}")
    seed, lent = math.floor(seed), [] if stream is None else stream.state
    if abs(seed) >= 2**31:
        seed, lent = 0, _state_after(seed)
    with lock:
        require_package("arrow")
        value, messages, errors, state = _session().call(
            function, list(map(to_r, arguments)), seed, list(lent)
        )
    if stream is not None:
        stream.state = state
    for message in messages:
        warnings.warn(message, RWarning, stacklevel=outside_level())
    if errors:
        raise RError(errors[0])
    return value and from_r(value, arrow)


def outside_level() -> int:
    """The `stacklevel` of the first caller outside this package."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and Path(frame.f_code.co_filename).parent == HERE:
        frame, level = frame.f_back, level + 1
    return level


def run_r(function: str, *arguments: object, seed: Seed = None, arrow: bool = False) -> Any:
    """Call an R function of your own on Python values.

    Parameters
    ----------
    function : str
        Its R code. It sees base R alone, so it names other packages' functions as `stats::sd`.
    *arguments
        Arrays and data frames become vectors and matrices; dicts and tuples become lists.
    seed : int or RRandom, optional
        A number is given to `set.seed` first. An `RRandom` lends R its state, and advances with it.
    arrow : bool, default False
        Return Arrow arrays and tables, which tell NA from NaN.

    Returns
    -------
    array, list, dict or None
        R's vectors and matrices as arrays, and its lists as lists or, with names, as dicts.

    Examples
    --------
    >>> import r_reference
    >>> r_reference.run_r("function(x) rev(x)", [1.0, 2.0]).tolist()
    [2.0, 1.0]
    """
    return call("call_text", function, arguments, seed=seed, arrow=arrow)
