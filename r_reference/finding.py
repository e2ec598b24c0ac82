"""Finding the R to use: the user's own, or the one that `refine-py r-setup` built."""

from __future__ import annotations

import contextlib
import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from r_reference.errors import BridgeUnavailableError

SET_UP = (
    "Or run refine-py r-setup, which builds an R with all that is needed in a folder of its own."
)
# A file of this name marks a folder as r-setup's.
MARK = "built-by-refine-py.txt"
# Where a conda environment keeps its programs.
_PROGRAMS = ["Library/bin", "Library/mingw-w64/bin", "Scripts"] if os.name == "nt" else ["bin"]


def prefix_note() -> Path:
    """The file that names the folder which r-setup last built."""
    return Path.home() / ".refine-py" / "r-prefix.txt"


def _built_home() -> str | None:
    with contextlib.suppress(OSError, RuntimeError):
        prefix = Path(prefix_note().read_text(encoding="utf-8").strip())
        if (prefix / MARK).is_file():
            return str(prefix / "lib" / "R")
    return None


def built_prefix(home: str) -> Path | None:
    """The folder of r-setup's in which an R lies, if it does."""
    prefix = Path(home).parent.parent
    return prefix if (prefix / MARK).is_file() else None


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
    """R's home folder. One that R_HOME names comes first, and then this Python's own, in conda."""
    home, program = os.environ.get("R_HOME"), shutil.which("R")
    if not home and not (program and Path(program).is_relative_to(sys.prefix) and _in_conda()):
        home = _built_home()
    if not home and program:
        home = subprocess.run([program, "RHOME"], capture_output=True, text=True).stdout.strip()
    home = home or _registered_home()
    if not home or not Path(home, "library", "base").is_dir():
        where = f"{home!r} holds no R" if home else "R is not on the PATH"
        raise BridgeUnavailableError(
            f"{where}. Install R, and put it on the PATH or set R_HOME. {SET_UP}"
        )
    return home


def _in_conda() -> bool:
    return Path(sys.prefix, "conda-meta").is_dir()


def environment(home: str) -> dict[str, str]:
    """The variables for a new process of that R."""
    # rpy2 marks this process as one in which R is running, which the new R must not believe.
    found = {name: value for name, value in os.environ.items() if "SESSION_INITIALIZED" not in name}
    if prefix := built_prefix(home):
        # A script that starts R gets the same one, but keeps the user's other programs.
        folders = [Path(home, "bin"), found.get("PATH"), *(prefix / own for own in _PROGRAMS)]
        found |= {"R_HOME": home, "PATH": os.pathsep.join(map(str, filter(None, folders)))}
    return found
