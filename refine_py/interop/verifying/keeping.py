"""What a verification leaves in its folder. An earlier one's files step aside, and are kept."""

from __future__ import annotations

import contextlib
import itertools
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from refine_py.base.file_kinds import Kind
from refine_py.base.files import check_outputs, naming_failures, turn_to_write
from refine_py.base.wording import option
from refine_py.errors import InputError, RefineError

RECORDS = {"verification.json": Kind.RECORD, "verification.html": Kind.RECORD_PAGE}
RUNS = "original", "refinepy", "rewrite"
OUTPUT = "output.txt"


def is_kept(path: Path, out: Path) -> bool:
    """Whether a verification put this in `out`, which may be the script's own folder."""
    if path.parent != out:
        return False
    is_run = path.name in RUNS and (path / OUTPUT).is_file()
    return is_run or path.name in RECORDS or bool(re.fullmatch(r"earlier-\d+", path.name))


def _check(out: Path, scripts: Sequence[Path]) -> None:
    check_outputs({out / name: kind for name, kind in RECORDS.items()}, scripts)
    for folder in filter(Path.exists, (out / name for name in RUNS)):
        if not is_kept(folder, out) or any(it.is_relative_to(folder) for it in scripts):
            raise InputError(f"{folder} would be overwritten; choose another {option('out', ...)}")


def _publish(staged: Path, out: Path, scripts: Sequence[Path]) -> None:
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".refine-verify-", dir=out) as name:
        arriving = Path(shutil.copytree(staged, Path(name, "new")))
        with turn_to_write(out):
            _check(out, scripts)
            numbered = (out / f"earlier-{number}" for number in itertools.count(1))
            earlier = next(it for it in numbered if not it.exists())
            for old in filter(Path.exists, (out / name for name in (*RUNS, *RECORDS))):
                if (arriving / old.name).exists():
                    shutil.copymode(old, arriving / old.name)
                earlier.mkdir(exist_ok=True)
                old.rename(earlier / old.name)
            for new in list(arriving.iterdir()):
                new.rename(out / new.name)


@contextlib.contextmanager
def staging(out: Path, scripts: Sequence[Path]) -> Iterator[Path]:
    """A folder whose content goes to `out` at the end, so that the script cannot clear it away."""
    _check(out, scripts)
    staged = Path(tempfile.mkdtemp(prefix="refine-verify-"))
    try:
        yield staged
    finally:
        try:
            with naming_failures([out]):
                if any(staged.iterdir()):
                    _publish(staged, out, scripts)
        except (OSError, RefineError) as error:
            raise RefineError(f"{error}. What the run left is in {staged} instead") from error
        shutil.rmtree(staged, ignore_errors=True)
