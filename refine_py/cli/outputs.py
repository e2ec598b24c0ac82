"""What a command's files mean for the others in their folder."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from refine_py.base.file_kinds import Kind, kind_of
from refine_py.base.files import file_digest
from refine_py.base.wording import listing
from refine_py.cli.result_tables import FIT_TABLES, VALIDATION_TABLES
from refine_py.errors import RefineWarning, warn

_REPORTS = {Kind.MODEL_REPORT: "fit-report.html", Kind.EVALUATION_REPORT: "evaluation-report.html"}
_PAGES_OF_A_MODEL = Kind.CALCULATOR, Kind.VALIDATION_REPORT
_TABLES_OF_A_MODEL = [
    f"{it}.csv" for it in ("predictions", "forecasts", *VALIDATION_TABLES, *FIT_TABLES)
]


def report_in(folder: Path, kind: Kind) -> Path:
    """`fit` and `evaluate` both write report.html. In one folder, the later takes another name."""
    taken = kind_of(folder / "report.html") in _REPORTS.keys() - {kind}
    return folder / (_REPORTS[kind] if taken else "report.html")


def _is_made_from_a_model(path: Path) -> bool:
    if path.suffix.lower() in (".html", ".htm"):
        return os.access(path, os.R_OK) and kind_of(path) in _PAGES_OF_A_MODEL
    return path.name in _TABLES_OF_A_MODEL


@contextlib.contextmanager
def warning_of_leftovers(models: Iterable[Path], renewed: Collection[Path] = ()) -> Iterator[None]:
    """Name what is left beside a model that this block replaces with another."""
    before = {path: file_digest(path) for path in models if path.is_file()}
    yield
    changed = next((path for path, it in before.items() if file_digest(path) != it), None)
    if changed and (
        left := sorted(filter(_is_made_from_a_model, set(changed.parent.iterdir()) - set(renewed)))
    ):
        warn(
            RefineWarning,
            f"{changed} is now another model, but what was made before it still lies beside it: "
            f"{listing(path.name for path in left)}. Make each again, or remove it",
        )
