"""What a model knows of blank answers and missed visits, as arrays and back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from refine_py.base.arrays import Array, ArrayReader
from refine_py.core.assessment.dropout import Dropout, LastSeen
from refine_py.core.fit import Fit
from refine_py.core.missing.blanks import Blanks
from refine_py.core.missing.gaussian import Gaussian
from refine_py.core.totals import scores_at
from refine_py.errors import ModelFileError
from refine_py.model_file.schema import VisitEntry


def stored_gaussian(gaussian: Gaussian | None, folder: str) -> dict[str, Array]:
    return {f"{folder}/{name}": it for name, it in vars(gaussian).items()} if gaussian else {}


def restored_gaussian(read: ArrayReader, folder: str, width: int) -> Gaussian:
    mean, spread = (read(f"{folder}/{name}", "f", width) for name in ("mean", "spread"))
    correlation = read(f"{folder}/correlation", "f", width, width)
    sound = np.abs(correlation).max() < 2 and np.allclose(correlation, correlation.T)
    if (spread <= 0).any() or not sound or np.linalg.eigvalsh(correlation)[0] < 1e-12:
        raise ModelFileError("its spreads or correlations are impossible")
    return Gaussian(mean, spread, correlation)


def stored_blanks(blanks: Blanks) -> dict[str, Array]:
    arrays = stored_gaussian(blanks.columns, "blanks") | {"blanks/scale": blanks.scale}
    for number, (slopes, shifts) in enumerate(zip(blanks.slopes, blanks.shifts, strict=True)):
        folder = f"visits/{number}/blanks"
        arrays |= {f"{folder}/slopes": slopes, f"{folder}/shifts": shifts}
    return arrays


def restored_blanks(read: ArrayReader, fit: Fit) -> Blanks:
    width = len(fit.columns.names)
    slopes, shifts = (
        tuple(
            read(f"visits/{number}/blanks/{name}", "f", rows, len(visit.items))
            for number, visit in enumerate(fit.visits)
        )
        for name, rows in (("slopes", width), ("shifts", 1 + width))
    )
    scale = read("blanks/scale", "f", 3, width, finite=False)
    return Blanks(restored_gaussian(read, "blanks", width), scale, slopes, shifts)


def stored_dropout(found: Dropout) -> dict[str, Array | None]:
    arrays = {"means": found.means, "gaps": found.gaps, "counts": found.counts}
    if last := found.last_seen:
        arrays |= {"last_means": last.means, "last_gaps": last.gaps}
    return {f"dropout/{name}": it for name, it in arrays.items()}


def restored_dropout(
    entry: VisitEntry, read: ArrayReader, fit: Fit, has_counts: bool
) -> Dropout | None:
    if entry.enrolled is None:
        return None

    def compared(start: str, width: int) -> Sequence[Any]:
        means = read(f"dropout/{start}means", "f", 2, width, finite=False)
        return means, read(f"dropout/{start}gaps", "f", width, finite=False)

    means, gaps = compared(
        "", len(fit.columns.names) + len(scores_at(fit.scores, fit.columns.items))
    )
    arms = len(fit.treatment.arms) if fit.treatment else 1
    counts, last_seen = read("dropout/counts", "i", 2, arms) if has_counts else None, None
    if last := entry.last_seen:
        last_seen = LastSeen(last.label, last.names, *compared("last_", len(last.names)))
    return Dropout(entry.enrolled, means, gaps, counts, last_seen)
