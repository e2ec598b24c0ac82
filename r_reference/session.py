"""The embedded R: starting it, and calling the harness with R's warnings and errors passed on."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import math
import numbers
import os
import secrets
import shutil
import subprocess
import sys
import threading
import warnings
from pathlib import Path
from typing import Any, Protocol

from r_reference.errors import BridgeUnavailableError, RError, RWarning
from r_reference.exchange import from_r, to_r

HERE = Path(__file__).parent
NEW_ENVIRONMENT = (
    "The surest way to a working set is one conda environment: "
    f"conda create -n refine -c conda-forge --file {HERE / 'environment.txt'}, "
    "then activate it and install refine-py there."
)


class Stream(Protocol):
    """Such as `refine_py.RRandom`."""

    state: Any


Seed = int | Stream | None

# R is not thread-safe, and its random state is global.
lock = threading.RLock()


def _registered_home() -> str | None:
    """R's installer for Windows leaves the PATH alone, and notes its folder in the registry."""
    try:
        registry: Any = importlib.import_module("winreg")
    except ImportError:
        return None
    for hive in (registry.HKEY_CURRENT_USER, registry.HKEY_LOCAL_MACHINE):
        for name in (r"Software\R-core\R", r"Software\R-core\R64"):
            with contextlib.suppress(OSError), registry.OpenKey(hive, name) as key:
                home = str(registry.QueryValueEx(key, "InstallPath")[0])
                # An R that was removed can leave its entry behind.
                if Path(home, "library", "base").is_dir():
                    return home
    return None


def find_r() -> str:
    """R's home folder."""
    home = os.environ.get("R_HOME")
    if not home and (program := shutil.which("R")):
        home = subprocess.run([program, "RHOME"], capture_output=True, text=True).stdout.strip()
    home = home or _registered_home()
    if not home or not Path(home, "library", "base").is_dir():
        where = f"R_HOME is {home!r}, which holds no R" if home else "R is not on the PATH"
        raise BridgeUnavailableError(
            f"{where}. Install R, and put it on the PATH or set R_HOME. {NEW_ENVIRONMENT}"
        )
    return home


@functools.cache
def _start() -> tuple[Any, Any]:
    home = find_r()
    if importlib.util.find_spec("rpy2") is None:
        raise BridgeUnavailableError(
            'rpy2 is not installed. In the refine-py checkout, run: pip install ".[r]". '
            + NEW_ENVIRONMENT
        )
    try:
        if os.name == "nt":
            # So that rpy2 starts the R that was found.
            os.environ["R_HOME"] = home
        from rpy2 import rinterface

        with warnings.catch_warnings():
            # rpy2 remarks on the variables that R sets, and on starting outside the main thread.
            warnings.simplefilter("ignore")
            rinterface.initr()
    except Exception as error:
        raise BridgeUnavailableError(
            f"rpy2 cannot start the R in {home}: {error}. With an R from conda and an rpy2 from "
            "pip, set R_HOME, RPY2_CFFI_MODE=ABI and LD_LIBRARY_PATH (the environment's lib "
            f"folder) before Python starts. {NEW_ENVIRONMENT}"
        ) from error
    base = rinterface.baseenv
    harness = base["new.env"](parent=base)
    base["sys.source"](str(HERE / "harness.R"), envir=harness)
    return rinterface, harness


def r_version() -> str:
    with lock:
        base = _start()[0].baseenv
        return str(base["as.character"](base["getRversion"]())[0])


def package_version(package: str) -> str:
    """An R package's version, or "" if it is not installed."""
    with lock:
        return str(_start()[1]["package_version_or_blank"](package)[0])


@functools.cache
def require_package(package: str) -> str:
    if version := package_version(package):
        return version
    raise BridgeUnavailableError(
        f'The R package {package} is not installed. In R, run install.packages("{package}"). '
        + NEW_ENVIRONMENT
    )


def _state_after(seed: int) -> list[int]:
    """The state that `set.seed` would make of a number beyond R's integers, taken modulo 2^32."""
    words = [seed % 2**32]
    for _ in range(51 + 624):
        words.append((69069 * words[-1] + 1) % 2**32)
    return [624, *((word + 2**31) % 2**32 - 2**31 for word in words[-624:])]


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
        r, harness = _start()
        value, warned, failed, state = harness["guarded"](
            harness[function],
            r.ListSexpVector([to_r(r, argument) for argument in arguments]),
            r.IntSexpVector([seed]),
            r.IntSexpVector(lent),
        )
        if stream is not None:
            stream.state = state.memoryview().tolist()
        messages, errors = list(warned), list(failed)
        result = None if errors else from_r(value, arrow)
    for message in messages:
        warnings.warn(message, RWarning, stacklevel=outside_level())
    if errors:
        raise RError(errors[0])
    return result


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
