"""Single values that are probably no answers: labelled so, off the declared scale, or far out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from refine_py.base.arrays import Column, Ints
from refine_py.base.wording import listing, option
from refine_py.core.codebook import Scale, Variable, code_text
from refine_py.tables.files.codes import NO_ANSWER, is_code
from refine_py.tables.files.numerals import PLAIN
from refine_py.tables.files.text import level_key
from refine_py.tables.layouts.records import Records
from refine_py.tables.layouts.redcap import MISSING_CODES
from refine_py.tables.layouts.rows import shown
from refine_py.tables.suspects.far_values import far_from, far_in, far_in_items
from refine_py.tables.suspects.reporting import Suspect, report

MOST_CODES_LISTED = 60

# By column, its suspect values.
Found = Mapping[str, list[float] | list[str]]


def _no_answers(records: Records, name: str, values: Column) -> list[float] | list[str]:
    if values.dtype == object:
        return sorted(set(values) & set(MISSING_CODES.split()))
    # The user's own `codes` say what each word counts as.
    labels = records.spec.codebook[name].words.items()
    return [
        float(code)
        for code, label in labels
        if NO_ANSWER.search(label) and label not in (records.spec.codes or ())
        if PLAIN.fullmatch(code) and float(code) in values
    ]


def _outside(variable: Variable, values: Column) -> list[float] | list[str]:
    if values.dtype != object:
        return list(np.unique(values[variable.outside(values)]).tolist())
    known = {"", *map(level_key, [*variable.choices, *variable.choices.values()])}
    known |= set(map(level_key, variable.merged.values()))
    strays = (value for value in set(values) if level_key(value) not in known)
    return sorted(strays) if len(variable.choices) > 1 else []


def _allowed(variable: Variable, values: Column) -> str:
    if values.dtype == object:
        return f"has the choices {listing(variable.choices)}"
    parts = zip(("from", "up to", "in steps of"), variable.declared, strict=True)
    return "runs " + " ".join(f"{word} {value:g}" for word, value in parts if value is not None)


def _far(
    records: Records, columns: Mapping[str, Column], scales: Mapping[str, Scale] | None
) -> Found:
    """From the column's other values, or from the range that a model saw."""
    spec = records.spec
    numbers = {name: values for name, values in columns.items() if values.dtype != object}
    if scales is None:
        found = far_in_items({item: numbers[item] for item in spec.items})
        for name in numbers.keys() & spec.covariates:
            found[name] = list(filter(is_code, far_in(numbers[name])))
    else:
        ratings = [scales[item] for item in spec.items if item in scales and scales[item].values]
        found = {
            name: far_from(numbers[name], scales[name], ratings if name in spec.items else ())
            for name in numbers.keys() & scales.keys()
        }

    def is_vouched_for(name: str, value: float) -> bool:
        variable = spec.codebook[name]
        return variable.allows(np.array([value])) or (
            value < 0 and code_text(value) in variable.words and value >= -3
        )

    return {
        name: [value for value in found.get(name, ()) if not is_vouched_for(name, value)]
        for name in numbers
    }


def _subjects(records: Records, columns: Mapping[str, Column], found: Found) -> list[str]:
    rows: list[Ints] = []
    for name, suspect in found.items():
        later = (visit.rows for visit in records.visits if name in visit.items)
        own = np.concatenate([np.arange(len(records.keys)), *later])
        rows.append(own[np.isin(columns[name], suspect)])
    return shown(records.keys[np.unique(np.concatenate(rows))])


def _codes(columns: Mapping[str, Column], found: Found) -> list[str]:
    """For `missing`. A code stands alone if several columns have it, and none as a real value."""
    entries: dict[str, None] = {}
    for name, suspect in found.items():
        for value in suspect:
            holders = [other for other, values in columns.items() if (values == value).any()]
            is_shared = all(value in found.get(other, ()) for other in holders)
            is_plain = (
                is_shared and not isinstance(value, str) and is_code(value) and abs(value) > 8
            )
            entries[code_text(value) if is_plain else f"{name}={code_text(value)}"] = None
    return list(entries)


def report_values(records: Records, scales: Mapping[str, Scale] | None = None) -> Records:
    """Each value is reported once, under the surest of its causes.

    Returns the records without them, since one code may hide what else is wrong.
    """
    spec, columns = records.spec, records.answers_by_item() | records.covariates
    rest, reported = dict(columns), defaultdict[str, list[Any]](list)

    def add(name: str, found: Found, lead: str, place: Callable[[str], str], other: str) -> None:
        if not (found := {column: values for column, values in found.items() if values}):
            return
        for column, values in found.items():
            rest[column] = rest[column][~np.isin(rest[column], values)]
            reported[column] += values
        texts = (
            place(column).replace("\0", listing(map(code_text, values), 4))
            for column, values in found.items()
        )
        codes = _codes(columns, found)
        given = ",".join([*(spec.given("missing") or ()), *codes])
        missing = option("missing", given if len(codes) <= MOST_CODES_LISTED else ...)
        remedy = f"If they mark a missing answer, pass {missing}{other}"
        cause = f"{lead}: {listing(texts, 5)}"
        report(Suspect(name, cause, remedy, _subjects(records, columns, found), codes))

    def labelled(name: str) -> str:
        labels = (spec.codebook[name].words.get(code_text(code)) for code in no_answers[name])
        words = listing(map(repr, filter(None, labels)))
        return f"{name!r} holds \0 ({words or 'a missing code in REDCap'})"

    def beside(name: str) -> str:
        known = rest[name][~np.isnan(rest[name])]
        low, high = scales[name][:2] if scales else (known.min(), known.max())
        return f"{name!r} holds \0 beside {low:zg} to {high:zg}" + (
            " in training" if scales else ""
        )

    no_answers = {name: _no_answers(records, name, values) for name, values in rest.items()}
    add("missing-codes", no_answers, "some codes seem to mean no answer", labelled, "")
    add(
        "outside-scale",
        {name: _outside(spec.codebook[name], values) for name, values in rest.items()},
        "some values are outside their declared scale",
        lambda name: f"{name!r} {_allowed(spec.codebook[name], rest[name])} but holds \0",
        f"; otherwise correct them, or the {option('codebook')}",
    )
    add(
        "far-values",
        _far(records, rest, scales),
        "some values are far outside their column's scale",
        beside,
        "; if they are typing errors, correct them",
    )
    return records.without(reported) if reported else records
