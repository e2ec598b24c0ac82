"""What a verification leaves in its folder. An earlier one's files step aside, and are kept."""

from __future__ import annotations

import contextlib
import itertools
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from refine_py.base.files import Guard, naming_failures
from refine_py.base.ledger import Entry, file_digest, record, turn_to_write
from refine_py.base.outputs import Kind
from refine_py.base.wording import option
from refine_py.errors import InputError, RefineError

RECORDS = "verification.json", "verification.html"
RUNS = "original", "refinepy", "rewrite"
OUTPUT = "output.txt"


def is_kept(path: Path, out: Path) -> bool:
    """Whether a verification put this in `out`, which may be the script's own folder."""
    if path.parent != out:
        return False
    is_run = path.name in RUNS and (path / OUTPUT).is_file()
    return is_run or path.name in RECORDS or bool(re.fullmatch(r"earlier-\d+", path.name))


def _check_runs(out: Path, guard: Guard) -> None:
    for folder in filter(Path.exists, (out / name for name in RUNS)):
        holds_script = any(Path(source).is_relative_to(folder) for source in guard.inputs)
        if holds_script or not (is_kept(folder, out) or guard.overwrite):
            raise InputError(f"{folder} would be overwritten; choose another {option('out', ...)}")


def _check(out: Path, guard: Guard) -> None:
    guard.check({out / name: Kind.RECORD for name in RECORDS})
    _check_runs(out, guard)


def _close(run: Path) -> None:
    """Its kind is `Kind.RUN`. The script may have read any file, so it is for its owner alone."""
    (run / ".gitignore").write_text("# Participants' data\n*\n", encoding="utf-8")
    for path in (run, *run.rglob("*")):
        # Some shared drives have no permissions to set.
        with contextlib.suppress(OSError):
            path.chmod(0o700 if path.is_dir() else 0o600)


def _publish(staged: Path, out: Path, guard: Guard) -> None:
    _check(out, guard)
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".refine-verify-", dir=out) as name:
        arriving = Path(shutil.copytree(staged, Path(name, "new")))
        with turn_to_write(out):
            _check_runs(out, guard)
            numbered = (out / f"earlier-{number}" for number in itertools.count(1))
            earlier = next(candidate for candidate in numbered if not candidate.exists())
            for old in filter(Path.exists, (out / name for name in (*RUNS, *RECORDS))):
                if (arriving / old.name).is_file():
                    shutil.copymode(old, arriving / old.name)
                earlier.mkdir(exist_ok=True)
                old.rename(earlier / old.name)
            entries = {}
            for new in list(arriving.iterdir()):
                if new.name in RECORDS:
                    entries[new.name] = Entry(Kind.RECORD.name, file_digest(new))
                else:
                    _close(new)
                new.rename(out / new.name)
            record(out, entries)


@contextlib.contextmanager
def staging(out: Path, guard: Guard) -> Iterator[Path]:
    """A folder whose content goes to `out` at the end, so that the script cannot clear it away."""
    _check(out, guard)
    staged = Path(tempfile.mkdtemp(prefix="refine-verify-"))
    try:
        yield staged
    finally:
        try:
            with naming_failures([out]):
                if any(staged.iterdir()):
                    _publish(staged, out, guard)
        except (OSError, RefineError) as error:
            raise RefineError(f"{error}. What the run left is in {staged} instead") from error
        shutil.rmtree(staged, ignore_errors=True)
