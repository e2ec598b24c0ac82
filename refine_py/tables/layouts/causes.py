"""Why a subject has several rows at a visit, which decides the remedy."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from refine_py.base.arrays import Bools, Ints, Texts
from refine_py.base.names import as_names, excluded
from refine_py.base.wording import by_front, flag, for_shell, listing, option, quoted
from refine_py.tables.files.sheet import Sheet
from refine_py.tables.files.text import plain_text
from refine_py.tables.spec import TableSpec
from refine_py.tables.suspects.reporting import Suspect, refuse

# What R's mice, SAS, SPSS and Stata call the number of an imputed copy.
IMPUTATIONS = ".imp", "_Imputation_", "Imputation_", "_mi_m", "_mj"
# Single precision holds every whole number up to this.
LARGEST_EXACT = 2**24
_EXPONENT = re.compile(r"\d[.,]\d+e\+\d+", re.IGNORECASE)
# A column tells repeats apart if it differs in this share of them, and that is no chance.
TOLD_APART, SIGNIFICANCE = 0.8, 0.01


def only_where(column: str, value: str) -> str:
    """The advice to add a condition to the filter."""
    condition = f"{column}={value}"
    typed = condition if re.fullmatch(r"[\w.=-]+", condition, re.ASCII) else for_shell(condition)
    return by_front(f'{{"{column}": "{value}"}} to where', terminal=f"{flag('where')} {typed}")


def refuse_imputations(sheet: Sheet, spec: TableSpec) -> None:
    for column in sheet.at_hand(IMPUTATIONS)[:1]:
        if len(numbers := sorted(set(plain_text(sheet, column)) - {""}, key=_by_size)) > 1:
            kind = "the answers as they were given" if numbers[0] == "0" else "one of them"
            cause = (
                f"{sheet.name}: {column!r} numbers several imputed copies of the same subjects "
                f"({listing(numbers, 6)}), which would inflate every accuracy"
            )
            remedy = f"To use {kind}, add {only_where(column, numbers[0])}"
            refuse(Suspect("imputations", cause, remedy), spec.accept)


def _by_size(number: str) -> tuple[int, str]:
    return len(number), number


def refuse_rounded_ids(sheet: Sheet, spec: TableSpec) -> None:
    for column in sheet.at_hand(spec.id):
        ids = sheet.frame[column]
        if is_single(ids) and (ids.abs() > LARGEST_EXACT).any():
            cause = (
                f"{sheet.name}: {column!r} is stored in single precision, as Stata's float is. "
                "That keeps about seven digits, so the ids have been rounded, and different "
                "subjects may now share one"
            )
            remedy = "Import the ids again from their source, as text or as Stata's long or double"
            refuse(Suspect("rounded-ids", cause, remedy), spec.accept)


def is_single(column: pd.Series) -> bool:
    return column.dtype.kind == "f" and column.dtype.itemsize == 4


def _evidence(values: Texts, order: Ints, is_repeat: Bools) -> float:
    """The probability that a column would differ so often between repeats by chance."""
    codes = pd.factorize(values)[0]
    differing, count = int((np.diff(codes[order]) != 0)[is_repeat].sum()), int(is_repeat.sum())
    by_chance = 1 - ((np.bincount(codes) / len(codes)) ** 2).sum()
    if differing < TOLD_APART * count:
        return 1
    return float(bdtrc(differing - 1, count, by_chance))


def cause_of_repeats(sheets: Sequence[Sheet], spec: TableSpec) -> str:
    """The cause and its remedy, if the table shows them. These sheets have all their columns."""
    for sheet in sheets:
        placing = filter(None, [spec.visit, *as_names(spec.visit), spec.time, spec.item_column])
        keys = list(dict.fromkeys(sheet.matching([*spec.id, *placing])))
        answers = sheet.at_hand([*spec.items, *(spec.mapping or ()), *as_names(spec.value_column)])
        others = {*excluded(spec.items, sheet.columns), *keys, *sheet.matching(spec.covariates)}
        answers = [column for column in answers if column not in others]
        if not keys:
            continue
        # Rows that hold different forms complete each other, and are no repeats.
        sheet = sheet.rows(plain_text(sheet, answers[0]) != "") if answers else sheet
        occasions = pd.MultiIndex.from_arrays([plain_text(sheet, key) for key in keys]).factorize()[
            0
        ]
        order = np.argsort(occasions, kind="stable")
        if not (is_repeat := np.diff(occasions[order]) == 0).any():
            continue
        for column in sheet.at_hand(spec.id):
            repeated = set(plain_text(sheet, column)[order[1:][is_repeat]])
            if short := sorted(filter(_EXPONENT.fullmatch, repeated)):
                return (
                    f"Ids such as {short[0]} have been rounded, as a spreadsheet does to long "
                    "numbers, so different subjects may share one. Export the ids again, as text"
                )
        names = sheet.frame.columns
        free = names[~names.duplicated(keep=False) & ~names.isin([*keys, *answers, ""])]
        found = {name: _evidence(plain_text(sheet, name), order, is_repeat) for name in free}
        if min(found.values(), default=math.inf) * len(found) < SIGNIFICANCE:
            column = min(found, key=found.__getitem__)
            kinds = pd.Series(plain_text(sheet, column)).value_counts(sort=False)
            kinds = kinds.sort_values(ascending=False, kind="stable").index.tolist()
            return (
                f"The column {column!r} tells them apart ({quoted(kinds, 6)}). To use one kind of "
                f"row, add {only_where(column, kinds[0])}, or another of its values. Only if it "
                f"marks different people who share an id, add it to {option('id', ...)}"
            )
    return ""
