"""Finding the user's own copy of the author's R code, and reporting what is in use."""

from __future__ import annotations

import functools
import hashlib
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from r_reference import pin, session
from r_reference.errors import BridgeError, BridgeUnavailableError, VersionWarning
from r_reference.exchange import Handle
from r_reference.finding import find_r

HOW_TO_GET = (
    f"It is published at {pin.UPSTREAM} under {pin.UPSTREAM_LICENCE}, which forbids commercial "
    "use, and is not part of refine-py. Point REFINE_R_SOURCE at your copy of it, or "
    "install it as the R package REFINE."
)


@dataclass(frozen=True)
class Author:
    code: Handle
    origin: str
    is_pinned: bool
    # SHA-256, by file. An installed package has one, of its functions as R prints them.
    digests: dict[str, str]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def source_folder() -> str:
    return os.path.expanduser(os.environ.get("REFINE_R_SOURCE", ""))


def source_files(source: str) -> list[Path]:
    """The R files of the user's copy; none if no copy is named."""
    files = sorted(Path(source).glob("R/*.[Rr]")) if source else []
    if source and Path(source, "R", "REFINE.R") not in files:
        raise BridgeUnavailableError(
            f"REFINE_R_SOURCE is {source!r}, but the author's R/REFINE.R is not there. {HOW_TO_GET}"
        )
    return files


def digests_of(files: list[Path]) -> dict[str, str]:
    return {f"R/{file.name}": _digest(file.read_bytes()) for file in files}


@functools.cache
def _load(source: str) -> Author:
    session.require_package("randomForestSRC")
    files = source_files(source)
    if not source and not session.package_version("REFINE"):
        raise BridgeUnavailableError(f"The author's R code was not found. {HOW_TO_GET}")
    loaded = session.call("load_author", tuple(map(str, files)))
    if source:
        digests = digests_of(files)
        return Author(loaded["code"], f"checkout {source}", digests == pin.SOURCE_SHA256, digests)
    digest = _digest("".join(loaded["text"][0].split()).encode())
    origin = f"R package REFINE {session.package_version('REFINE')}"
    return Author(loaded["code"], origin, digest == pin.DEPARSED_SHA256, {"functions": digest})


def current() -> Author:
    with session.lock:
        return _load(source_folder())


def _source_concern(author: Author) -> str | None:
    if author.is_pinned:
        return None
    return (
        f"The author's code ({author.origin}) differs from commit {pin.UPSTREAM_COMMIT[:7]}, "
        "which refine-py matches, so the numbers may differ too."
    )


def author_code() -> Handle:
    """The author's functions, with a warning for each version that parity is not stated for."""
    author = current()
    forest_version = session.require_package("randomForestSRC")
    for concern in filter(None, (_source_concern(author), pin.forest_concern(forest_version))):
        warnings.warn(concern, VersionWarning, stacklevel=session.outside_level())
    return author.code


def versions() -> dict[str, str]:
    """Say what the bridge runs on.

    Returns
    -------
    dict
        The versions of R, rpy2, arrow, randomForestSRC and the author's code.

    Examples
    --------
    >>> import r_reference
    >>> list(r_reference.versions())
    ['R', 'rpy2', 'arrow', 'randomForestSRC', 'REFINE']
    """
    author = current()
    return {
        "R": session.package_version("base"),
        "rpy2": session.package_version("rpy2"),
        "arrow": session.require_package("arrow"),
        "randomForestSRC": session.require_package("randomForestSRC"),
        "REFINE": pin.UPSTREAM_COMMIT[:7] if author.is_pinned else "not the pinned commit",
    }


@dataclass(frozen=True)
class Finding:
    part: str
    found: bool
    detail: str
    concern: str | None = None


def diagnose() -> list[Finding]:
    """Check each prerequisite of the bridge in turn, up to the first that is missing.

    Returns
    -------
    list
        Findings, each with its `part`, whether it was `found`, a `detail` and any `concern`.

    Examples
    --------
    >>> import r_reference
    >>> r_reference.diagnose()[0].part
    'R'
    """

    def rpy2() -> tuple[str, None]:
        return "{}, running R {}".format(*map(session.package_version, ("rpy2", "base"))), None

    def forest() -> tuple[str, str | None]:
        version = session.require_package("randomForestSRC")
        return version, pin.forest_concern(version)

    checks: dict[str, Callable[[], tuple[str, str | None]]] = {
        "R": lambda: (find_r(), None),
        "rpy2": rpy2,
        "arrow": lambda: (session.require_package("arrow"), None),
        "randomForestSRC": forest,
        "REFINE": lambda: (current().origin, _source_concern(current())),
    }
    findings = []
    for part, check in checks.items():
        try:
            findings.append(Finding(part, True, *check()))
        except BridgeError as error:
            return [*findings, Finding(part, False, str(error))]
    return findings
