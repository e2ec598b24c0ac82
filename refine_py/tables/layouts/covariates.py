"""Telling whether a covariate holds numbers or groups."""

from __future__ import annotations

import math
import re

import numpy as np

from refine_py.base.arrays import Column, Floats, Texts
from refine_py.base.wording import listing, option, quoted
from refine_py.errors import InputError, TableWarning, warn
from refine_py.tables.files.cells import CellReader
from refine_py.tables.files.numerals import PLAIN, is_numeric
from refine_py.tables.spec import TableSpec


def read_covariate(cells: CellReader, column: str, as_text: bool | None) -> Column:
    """Numbers, or text if asked or if no cell is a number."""
    variable = cells.variable(column)
    if as_text is None and (variable.reference or variable.merged):
        as_text = True
    if as_text is None:
        _refuse_choices(cells, column)
        values, other = cells.parse(column, by_choices=False)
        words = cells.text(column)[other]
        # "12 years" and "45%" are numbers with units, which levels would silently scramble.
        measured = len(set(words)) > 10 and all(re.match(r"\W?\d", word) for word in words)
        as_text = bool(other.any() and np.isnan(values).all() and not measured)
        if not measured and 0 < np.isfinite(values).sum() < other.sum():
            raise _words_and_numbers(cells.sheet.name, column, words, values[np.isfinite(values)])
    if as_text:
        return cells.groups(column)
    warn_of_plausible_codes(cells, column)
    groups = f"if the column holds groups, name it in {option('categorical', ...)}"
    return cells.numbers(
        column, "the model takes numbers here" if cells.spec.remembered else groups
    )


def _words_and_numbers(source: str, column: str, words: Texts, numbers: Floats) -> InputError:
    codes = [f"{number:.15g}" for number in np.unique(numbers)]
    remedy = option("missing", ",".join(f"{column}={code}" for code in codes[:3]))
    return InputError(
        f"{source}: column {column!r} holds words ({quoted(dict.fromkeys(words), 3)}) and numbers "
        f"({listing(codes, 3)}). Name whichever mark a missing answer, as in {remedy}; or, if all "
        f"are groups, name the column in {option('categorical', ...)}"
    )


def _refuse_choices(cells: CellReader, column: str) -> None:
    """Qualtrics writes the boxes ticked as `1,3`, which a decimal comma would make 1.3."""
    if cells.declared_decimal or cells.sheet.sep == ";" or is_numeric(cells.sheet.frame[column]):
        return
    lists = {
        cell: cell.split(",")
        for cell in set(cells.text(column))
        if re.fullmatch(r"\d+(,\d+)+", cell)
    }
    choices = {part for parts in lists.values() for part in parts}
    rising = all(parts == sorted(set(parts), key=int) for parts in lists.values())
    halves_and_quarters = all(parts[1:] in (["5"], ["25"], ["75"]) for parts in lists.values())
    # With two commas, it is no decimal.
    doubtful = [cell for cell, parts in lists.items() if len(parts) == 2]
    if doubtful and rising and not halves_and_quarters and len(choices) <= 12:
        raise InputError(
            f"{cells.sheet.name}: {min(doubtful)!r} in column {column!r} may be several choices or "
            f"a decimal. Name the column in {option('categorical', ...)} to make each "
            f"combination a group, or pass {option('decimal', ',')}"
        )


def warn_of_plausible_codes(cells: CellReader, column: str) -> None:
    """77 is a code on a rating scale, and an age."""
    codes = [float(code) for code in cells.spec.missing if PLAIN.fullmatch(code)]
    if not codes:
        return
    everything = CellReader(cells.sheet, TableSpec(decimal=cells.decimal)).parse(column)[0]
    others = np.unique(everything[~np.isnan(cells.parse(column)[0])])
    margin = np.ptp(others) / 4 if len(others) > 12 else -math.inf
    for code in np.intersect1d(codes, everything) if len(others) else ():
        if code >= 0 and others[0] - margin <= code <= others[-1] + margin:
            example = option("missing", f"COLUMNS={code:g}")
            warn(
                TableWarning,
                f"{code:g} counts as missing in {column!r} too, whose values run from "
                f"{others[0]:g} to {others[-1]:g}. To keep it there, give the code to some "
                f"columns alone, by name or glob: {example}",
            )
