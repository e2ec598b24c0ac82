"""Writing tables that a spreadsheet will open."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from refine_py.base.arrays import Floats

# Text that has the apostrophe already gets another, so that no two texts become one.
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
_NUMBER = re.compile(r"[+-]?\d+\.?\d*(e[+-]\d+)?")
_ROWS_AT_ONCE = 100_000


def _as_text(cell: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running users' text as a formula."""
    risky = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if risky else cell


def _distinct(names: Iterable[object]) -> list[object]:
    """A name that is taken gets a number, as when a user's column is called like one of ours."""
    names, found = list(map(_as_text, names)), list[object]()
    taken, used = set(map(str, names)), set[str]()
    for name in names:
        if str(name) in used:
            numbered = (f"{name} ({number})" for number in itertools.count(2))
            taken.add(name := next(own for own in numbered if own not in taken))
        used.add(str(name))
        found.append(name)
    return found


def _field(cell: object) -> str:
    csv.writer(line := io.StringIO()).writerow([cell, ""])
    return line.getvalue().removesuffix(",\r\n")


def _in_full(numbers: Floats) -> pa.Array:
    """As `repr` gives them. Arrow is several times as fast, and spells most fractions alike."""
    sizes, texts = np.abs(numbers), pc.cast(pa.array(numbers), pa.string())
    unlike = (sizes == np.floor(sizes)) | (sizes < 1e-4) | (sizes > 1e9)
    others = pa.array(map(repr, numbers[unlike].tolist()), pa.string())
    return pc.replace_with_mask(texts, pa.array(unlike), others)


def _fields(column: pd.Series, float_format: str | None) -> pa.Array:
    # Once for each value, since a long table repeats most of them.
    codes, values = pd.factorize(column)
    if column.dtype == np.float64 and not float_format:
        texts = _in_full(values.to_numpy())
    elif column.dtype.kind == "O":
        texts = pa.array([_field(_as_text(cell)) for cell in values.tolist()], pa.string())
    elif column.dtype.kind == "f":
        spelled = float_format.__mod__ if float_format else str
        texts = pa.array(map(spelled, values.to_numpy()), pa.string())
    else:
        texts = pa.array(values.astype(str).tolist(), pa.string())
    return texts.take(pa.array(codes, mask=codes < 0)).fill_null("")


def _pieces(table: pd.DataFrame, float_format: str | None = None) -> Iterator[str]:
    yield ",".join(map(_field, _distinct(table.columns))) + "\n"
    for start in range(0, len(table), _ROWS_AT_ONCE):
        columns = table.iloc[start : start + _ROWS_AT_ONCE].items()
        lines = pc.binary_join_element_wise(
            *(_fields(own, float_format) for _, own in columns), ","
        )
        # A reader would pass over an empty line.
        yield "\n".join([line or '""' for line in lines.to_pylist()]) + "\n"


def csv_text(table: pd.DataFrame) -> str:
    return "".join(_pieces(table))


def write_csv(
    table: pd.DataFrame, path: Path, encoding: str = "utf-8", float_format: str | None = None
) -> None:
    """With every digit of each number. `DataFrame.to_csv` takes five times as long."""
    # The path is a new file, or a device such as /dev/stdout that a shell may be appending to.
    with open(path, "a", encoding=encoding, newline="") as file:
        file.writelines(_pieces(table, float_format))
