"""R-shaped input, validated once at the door: a baseline matrix, and rows for each visit."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from refine_py.base import limits
from refine_py.base.arrays import Floats, Ints, Matrix, as_matrix, column_names
from refine_py.base.wording import beyond_r, by_front, counted, listing, option, quoted
from refine_py.core.cohort import Cohort, Columns, Visit, unnamed_items
from refine_py.errors import InputError

IndexBase = Literal[0, 1]
Followup = Mapping[str, Matrix]
Followups = Sequence[Followup] | Mapping[str, Followup]
# Columns by number or by name.
ColumnChoice = ArrayLike | None

A_VISIT = by_front('{"Yt": ..., "idx0": ...}', r="list(Yt = ..., idx0 = ...)")


def split_columns(Y0: Matrix, z_idx: ArrayLike | None, index_base: int) -> tuple[Floats, Columns]:
    # A copy, because the model keeps it and the caller may change theirs.
    baseline = as_matrix(Y0, "Y0").copy()
    width = baseline.shape[1]
    names = column_names(Y0)
    if z_idx is None:
        z_idx = []
    elif np.asarray(z_idx).dtype.kind == "U":
        wanted = np.atleast_1d(z_idx).tolist()
        absent = [name for name in wanted if name not in (names or ())]
        if absent or names is None:
            raise InputError(f"z_idx names {quoted(absent)}, but Y0 has no such column")
        z_idx = [names.index(name) + index_base for name in wanted]
    covariates = np.unique(as_indices(z_idx, width, index_base, "z_idx", "column"))
    if len(covariates) == width:
        raise InputError("Y0 has no item: it is empty, or z_idx names every column")
    limits.check_limit(width - len(covariates), limits.ITEMS, "items")
    made_up = tuple(f"x{index + 1}" for index in range(width))
    return baseline, Columns(names or made_up, tuple(covariates.tolist()), names is not None)


def make_cohort(
    Y0: Matrix, followups: Any, z_idx: ArrayLike | None = None, index_base: int = 0
) -> Cohort:
    """Validate R-shaped input. `followups` is a list, or a mapping from visit label to visit."""
    baseline, columns = split_columns(Y0, z_idx, index_base)
    if isinstance(followups, Mapping) and "Yt" not in followups:
        labelled = [(str(label), visit) for label, visit in followups.items()]
    elif isinstance(followups, Sequence) and not isinstance(followups, str):
        labelled = [(str(number), visit) for number, visit in enumerate(followups, 1)]
    else:
        labelled = []
    if not labelled:
        raise InputError(f"followups must be a list of at least one {A_VISIT}")
    limits.check_limit(len(labelled), limits.VISITS, "visits")
    visits = tuple(
        _make_visit(label, given, len(baseline), columns, index_base) for label, given in labelled
    )
    cohort = Cohort(columns, baseline, visits)
    for visit in visits:
        _check_finite(visit, "baseline item", columns.items, cohort.items_at(visit), index_base)
        _check_finite(visit, "follow-up item", visit.items, visit.values, index_base)
    return cohort


def _make_visit(label: str, given: Any, subjects: int, columns: Columns, index_base: int) -> Visit:
    where = f"visit {label}"
    if not isinstance(given, Mapping) or not {"Yt", "idx0"} <= given.keys():
        raise InputError(f"{where} must be {A_VISIT}")
    values = as_matrix(given["Yt"], f"{where}: Yt").copy()
    rows = as_indices(given["idx0"], subjects, index_base, f"{where}: idx0", "row")
    if len(rows) != len(values):
        raise InputError(f"{where}: Yt has {counted(len(values), 'row')}, but idx0 has {len(rows)}")
    if not values.size:
        raise InputError(f"{where} has no subject or no item; leave the visit out")
    width = values.shape[1]
    limits.check_limit(width, limits.ITEMS, f"{where}: items")
    items = column_names(given["Yt"]) or unnamed_items(columns.items, range(width))
    return Visit(label, items, rows, values)


def as_indices(given: Any, size: int, index_base: int, name: str, noun: str) -> Ints:
    """0-based indices, refusing all that R would truncate or read as something else."""
    if index_base not in (0, 1):
        raise InputError(f"index_base must be 0 (Python) or 1 (R), not {index_base!r}")
    if np.asarray(given).dtype == np.bool_:
        example = by_front("np.flatnonzero(mask)", r="which(mask)")
        raise InputError(f"{name} is a mask; pass {noun} numbers, such as {example}")
    matrix = as_matrix(np.atleast_1d(given), name)
    if min(matrix.shape) > 1:
        raise InputError(f"{name} must be a flat list of {noun} numbers")
    values = matrix.ravel()
    fractional = values[~np.isfinite(values) | (values != np.floor(values))]
    if fractional.size:
        raise InputError(f"{name} must hold whole numbers, not {listing(fractional, 3)}")
    last = size - 1 + index_base
    outside = values[(values < index_base) | (values > last)]
    if outside.size:
        if (outside < 0).any():
            hint = f"; negative indices are not read as in R or Python, so list the {noun}s to use"
        elif index_base == 0:
            hint = f"; if these are R's indices, pass {option('index_base', 1)}"
        else:
            hint = beyond_r(f"; if these count from 0, pass {option('index_base', 0)}")
        raise InputError(
            f"{name} holds {listing((f'{value:.0f}' for value in outside), 3)}, "
            f"but Y0's {noun}s run from {index_base} to {last}{hint}"
        )
    return values.astype(np.int64) - index_base


def _check_finite(
    visit: Visit, kind: str, names: Sequence[str], values: Floats, index_base: int
) -> None:
    bad = ~np.isfinite(values)
    if not bad.any():
        return
    column = Counter(np.nonzero(bad)[1].tolist()).most_common(1)[0][0]
    rows = np.flatnonzero(bad[:, column])
    place = f"Y0 row {listing(visit.rows[rows] + index_base)}"
    if kind == "follow-up item":
        place = f"Yt row {listing(rows + index_base)}"
    raise InputError(
        f"visit {visit.label}: {kind} {names[column]!r} (column {column + index_base}) is missing "
        f"or infinite for {counted(len(rows), 'subject')} ({place}); leave them out of this "
        "visit" + beyond_r(", or pass a study from read_study, whose blanks are filled in")
    )
