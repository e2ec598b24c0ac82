"""SPSS, Stata and SAS files, with labels as their codes, and declared missing codes as NaN."""

from __future__ import annotations

import codecs
import re
from pathlib import Path
from typing import Any

import numpy as np

from refine_py.base.wording import option
from refine_py.errors import InputError
from refine_py.tables.files.sheet import Sheet, Wanted, check_rows, decoded, make_sheet
from refine_py.tables.spec import TableSpec

# The formats under which SPSS and SAS keep a duration, in seconds.
_DURATION = re.compile(r"([DM]?TIME|HHMM|HOUR|MMSS)[\d.]*", re.IGNORECASE)
_SECOND = 1 / 86_400


def read_statistics_file(path: Path, wanted: Wanted, spec: TableSpec) -> Sheet:
    # A model's encoding is for files that name a wrong one, or none, and so comes next after UTF-8.
    usual = "utf-8" if spec.encoding and path.suffix.lower() != ".por" else None
    return decoded(path.name, lambda encoding: _read(path, wanted, encoding or usual), spec)


def _read(path: Path, wanted: Wanted, encoding: str | None) -> Sheet:
    import pyreadstat

    kind = path.suffix.lower()[1:]
    function = getattr(pyreadstat, "read_" + {"zsav": "sav", "xpt": "xport"}.get(kind, kind))
    # Latin-1 hands over the bytes as they are, so that any of Python's encodings can be applied.
    as_bytes = encoding and kind != "por" and codecs.lookup(encoding).name != "utf-8-sig"

    def read(**options: Any) -> Any:
        try:
            return function(str(path), **options, **{"encoding": "ISO-8859-1"} if as_bytes else {})
        except pyreadstat.ReadstatError as error:
            if "encoding" not in str(error):
                raise
            raise (_portable(path) if kind == "por" else UnicodeError(error)) from error

    def text(cell: Any) -> Any:
        if not (encoding and isinstance(cell, str)) or cell.isascii():
            return cell
        if kind == "por":
            raise _portable(path)
        return cell.encode("latin-1").decode(encoding) if as_bytes else cell

    about = read(metadataonly=True)[1]
    header = list(map(text, about.column_names))
    places = wanted.places(path.name, header, about.number_rows or 0)
    names = {about.column_names[place]: header[place] for place in places}
    frame, about = read(usecols=list(names))
    check_rows(path.name, *frame.shape)
    formats = about.original_variable_types
    # The library makes times of day of these, which start again every 24 hours.
    if durations := [name for name in names if _DURATION.fullmatch(formats.get(name) or "")]:
        frame[durations] = read(usecols=durations, disable_datetime_conversion=True)[0]
    for name in names:
        if about.readstat_variable_types[name] == "string" and encoding:
            frame[name] = frame[name].map(text)
        elif about.readstat_variable_types[name] == "float" and frame[name].dtype.kind == "f":
            frame[name] = frame[name].astype(np.float32)
    # A code that is declared missing is no choice.
    ranges = read(metadataonly=True, user_missing=True)[1].missing_ranges if "sav" in kind else {}
    labels = {
        text(column): {
            float(code): text(str(label))
            for code, label in own.items()
            if not isinstance(code, str)
            and not any(ends["lo"] <= code <= ends["hi"] for ends in ranges.get(column, ()))
        }
        for column, own in about.variable_value_labels.items()
    }
    titles = {text(name): text(title) for name, title in about.column_names_to_labels.items()}
    units = dict.fromkeys(map(text, durations), _SECOND)
    frame = frame.rename(columns=names)
    return make_sheet(path.name, frame, header, labels=labels, titles=titles, units=units)


def _portable(path: Path) -> InputError:
    return InputError(
        f"{path.name} has text beyond plain ASCII, and {option('encoding')} cannot be applied to "
        "a portable file. In SPSS, save it as .sav"
    )
