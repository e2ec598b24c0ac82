"""Building an R with the bridge's packages from conda-forge. It never gets the author's code."""

from __future__ import annotations

import asyncio
import itertools
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from r_reference import BridgeError, finding
from r_reference.worker import Worker
from refine_py.base.files import resolved
from refine_py.base.wording import counted, flag, in_bytes
from refine_py.errors import InputError, RefineError, import_extra

CHANNEL = "conda-forge"
_NEEDED = "base", "randomForestSRC", "arrow", "reticulate"


def _specifications() -> list[str]:
    """The first paragraph of the environment's list."""
    lines = Path(finding.__file__).with_name("environment.txt").read_text("utf-8").splitlines()
    return [line for line in itertools.takewhile(bool, lines) if not line.startswith("#")]


def _checked(prefix: Path) -> Path:
    another = f"name another folder with {flag('prefix')}"
    # R's start-up scripts name their folder without quotes.
    if found := re.search(r"[^\w/\\:.~+@-]", str(prefix)):
        raise InputError(
            f"R cannot run from {prefix}, whose path has {found[0]!r} in it; {another}"
        )
    is_empty = not prefix.exists() or (prefix.is_dir() and not any(prefix.iterdir()))
    if not is_empty and not (prefix / finding.MARK).is_file():
        raise InputError(f"{prefix} is not empty, and r-setup did not make it; {another}")
    return prefix


def _download_text(records: list[Any]) -> str:
    named = {specification.partition("=")[0] for specification in _specifications()}
    lines = [
        f"  {record.name.normalized} {record.version} ({record.license})"
        for record in records
        if record.name.normalized in named
    ]
    size = in_bytes(sum(record.size or 0 for record in records))
    return (
        f"It will download {counted(len(records), 'package')}, {size} in all, which take about "
        "2 GB unpacked. These are wanted, and they need the rest:\n" + "\n".join(sorted(lines))
    )


async def _install(rattler: Any, prefix: Path, say: Callable[[str], None]) -> None:
    # Inside the folder, so that nothing is left elsewhere and files need not be copied.
    with tempfile.TemporaryDirectory(dir=prefix, ignore_cleanup_errors=True) as cache:
        records = await rattler.solve(
            [CHANNEL],
            _specifications(),
            gateway=rattler.Gateway(Path(cache, "index")),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        say(_download_text(records))
        await rattler.install(
            records, prefix, Path(cache, "packages"), execute_link_scripts=True, show_progress=False
        )


def _versions(prefix: Path) -> dict[str, str]:
    """Empty unless that R starts, and has every package."""
    try:
        worker = Worker(prefix)
        found = {name: worker.version(name) for name in _NEEDED}
    except (OSError, BridgeError):
        return {}
    return found if all(found.values()) else {}


def set_up(prefix: Path | None, say: Callable[[str], None]) -> tuple[Path, dict[str, str]]:
    """The folder and its versions. A folder that is up to date is only noted as the one to use."""
    note = finding.prefix_note()
    prefix = _checked(resolved(prefix or note.with_name("r")))
    mark, wanted = prefix / finding.MARK, "\n".join(_specifications())
    built = mark.read_text("utf-8") if mark.exists() else ""
    versions = _versions(prefix) if built == wanted else {}
    if not versions:
        rattler = import_extra("rattler", "r-setup")
        say(
            f"This builds R and its packages in {prefix}, from {CHANNEL}. The author's code is not "
            f"among them. It first downloads {CHANNEL}'s list of packages."
        )
        prefix.mkdir(parents=True, exist_ok=True)
        # Marked before it is whole, so that a build that was cut short can be run again.
        mark.write_text("", encoding="utf-8")
        # One that was cut short or is damaged gets every package again.
        for installed in prefix.glob("conda-meta/*.json") if built in ("", wanted) else ():
            installed.unlink()
        try:
            asyncio.run(_install(rattler, prefix, say))
        except Exception as error:
            # The library's errors have no base class of their own.
            raise RefineError(
                f"R could not be built from {CHANNEL}: {error}. Check the network and the free "
                "space, and run this again"
            ) from error
        if not (versions := _versions(prefix)):
            raise RefineError(f"R was installed in {prefix}, but does not start there")
        mark.write_text(wanted, encoding="utf-8")
    note.parent.mkdir(parents=True, exist_ok=True)
    note.write_text(f"{prefix}\n", encoding="utf-8")
    return prefix, versions
