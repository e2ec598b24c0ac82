"""What a command's files are, and what they mean for the others in their folder."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import pandas as pd

from refine_py.base.files import Outputs, written_kind
from refine_py.base.ledger import file_digest, read_ledger
from refine_py.base.outputs import Kind
from refine_py.base.wording import listing, option
from refine_py.core.disclosure import Figures
from refine_py.errors import RefineWarning, warn
from refine_py.tables.figures import for_a_file
from refine_py.tables.files.csv_output import write_csv

_REPORTS = {Kind.MODEL_REPORT: "fit-report.html", Kind.EVALUATION_REPORT: "evaluation-report.html"}
_OF_A_MODEL = (
    Kind.CALCULATOR, Kind.VALIDATION_REPORT, Kind.VALIDATION_TABLE, Kind.FORECASTS,
    Kind.EXPLANATION, Kind.MODEL_REPORT, Kind.FIT_TABLE, Kind.COEFFICIENTS, Kind.HELD_OUT,
)  # fmt: skip


def write_table(table: Figures | pd.DataFrame, path: Path, kind: Kind) -> None:
    if isinstance(table, Figures):
        table = for_a_file(table)
    elif kind.is_shareable:
        raise TypeError(f"{kind.described} must pass the disclosure gate")
    write_csv(table.reset_index(allow_duplicates=True) if any(table.index.names) else table, path)


def classes_of(outputs: Outputs) -> str:
    """Which of these files are shareable, and which are participants' data."""
    shareable, private = (
        ", ".join(path.name for path, kind in outputs.items() if kind.is_shareable == wanted)
        for wanted in (True, False)
    )
    lines = [f"Shareable: {shareable}"] if shareable else []
    lines += (
        [f"Participants' data, only for those who may see the study: {private}"] if private else []
    )
    if Kind.MODEL in outputs.values():
        lines.append(f"A model that can be shared comes from {option('learner', 'compact')}.")
    return "\n".join(lines)


def report_in(folder: Path, kind: Kind) -> Path:
    """`fit` and `evaluate` both write report.html. In one folder, the later takes another name."""
    taken = written_kind(folder / "report.html") in _REPORTS.keys() - {kind}
    return folder / (
        _REPORTS[kind] if taken or written_kind(folder / _REPORTS[kind]) else "report.html"
    )


def _left_in(folder: Path, but: Collection[Path]) -> dict[str, Kind]:
    paths = (folder / name for name in read_ledger(folder) if folder / name not in but)
    return {path.name: kind for path in paths if (kind := written_kind(path))}


@contextlib.contextmanager
def warning_of_leftovers(models: Iterable[Path], renewed: Collection[Path] = ()) -> Iterator[None]:
    """Name what is left beside a model that this block replaces with another."""
    before = {path: file_digest(path) for path in models if path.is_file()}
    yield
    changed = next((path for path, digest in before.items() if file_digest(path) != digest), None)
    left = _left_in(changed.parent, renewed) if changed else {}
    if names := [name for name, kind in left.items() if kind in _OF_A_MODEL]:
        warn(
            RefineWarning,
            f"{changed} is now a different model, but its folder still has files "
            f"that were made before it: {listing(names)}. Make each again, or remove it",
        )


def warn_of_data_beside(outputs: Outputs, stale: Outputs) -> None:
    """A folder whose new files are all shareable may be taken for one that is."""
    folder = next(iter(outputs)).parent
    left = _left_in(folder, outputs) | {
        path.name: kind for path, kind in stale.items() if path.is_file()
    }
    private = [name for name, kind in left.items() if not kind.is_shareable]
    if private and all(kind.is_shareable for kind in outputs.values()):
        warn(
            RefineWarning,
            f"{folder} still holds participants' data: {listing(private)}. Move those out before "
            "you share the folder",
        )
