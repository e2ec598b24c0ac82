"""Filling in a study's codebook from the arguments and the files."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches

import numpy as np
import pandas as pd

from refine_py.base.arrays import Column
from refine_py.base.names import Index, is_glob, matches
from refine_py.base.wording import quoted
from refine_py.core.codebook import VISITS, Codebook, Variable, code_text
from refine_py.errors import InputError, TableWarning, warn
from refine_py.tables.files.codes import NO_ANSWER, codes_for
from refine_py.tables.files.numerals import PLAIN
from refine_py.tables.files.sheet import Sheet
from refine_py.tables.files.text import level_key
from refine_py.tables.layouts.records import Records
from refine_py.tables.layouts.roles import Roles
from refine_py.tables.layouts.visits import visit_key
from refine_py.tables.spec import TableSpec

# 9, -99, 777, 998: what data systems write for "no answer".
MISSING_CODE = re.compile(r"-\d+|([6-9])\1*[5-9]?")


def stated_variables(sheets: Sequence[Sheet], spec: TableSpec, roles: Roles) -> dict[str, Variable]:
    """What is known before any cell is read. A file's value labels join as their columns are."""
    # Each name under which a column may be described, from the weakest claim to the strongest.
    aliases = [(column, item) for column, (item, _) in reversed(roles.grid.items())]
    for name, column in (roles.items | roles.covariates).items():
        aliases += [(column, name), (name, name)]
    aliases += [("visit", VISITS), (spec.key_names[-1], VISITS)]
    found = {name: spec.codebook[name] for _, name in aliases}
    for sheet, (alias, name) in itertools.product(() if spec.remembered else sheets[::-1], aliases):
        found[name] = replace(found[name], wording=sheet.titles.get(alias, found[name].wording))
        if name == VISITS and (labels := sheet.labels.get(alias)):
            found[name] = replace(found[name], codes={label: k for k, label in labels.items()})
    if spec.given("codes"):
        found |= {name: _with_codes(found[name], spec.given("codes")) for name in roles.items}

    index = Index(alias for alias, _ in aliases)
    claims = [(not is_glob(key), k, key) for key in spec.dictionary for k in matches(key, index)]
    for _, place, key in sorted(claims):
        name = aliases[place][1]
        if (entry := spec.dictionary[key]).fault:
            raise InputError(entry.fault)
        found[name] = _corrected(found[name], entry.variable)
    header = Index([*index, *(column for sheet in sheets for column in sheet.header)])
    strays = [key for key in spec.dictionary if not matches(key, header)]
    # A row that only words a name, and is like no one column, may be a total's.
    strays = [
        key
        for key in strays
        if spec.dictionary[key].variable != Variable(spec.dictionary[key].variable.wording)
        or len(get_close_matches(key, found, 2, 0.7)) == 1
    ]
    lacking = found.keys() - {VISITS, spec.site, *(aliases[place][1] for _, place, _ in claims)}
    mistyped = [
        near for name in sorted(lacking) for near in get_close_matches(name, strays, 1, 0.7)
    ]
    # A whole project's dictionary has many rows that this table does not need.
    if spec.dictionary and (mistyped or not claims or 0 < len(strays) <= len(lacking)):
        rows = quoted(dict.fromkeys(mistyped) or strays or spec.dictionary)
        warn(
            TableWarning,
            f"the codebook has no row for {quoted(sorted(lacking))}; it has {rows}",
            shareable=True,
        )
    return found


def _with_codes(variable: Variable, given: Mapping[str, float]) -> Variable:
    taken = set(map(level_key, given))
    codes = {word: code for word, code in variable.codes.items() if level_key(word) not in taken}
    choices = {
        code: word for code, word in variable.choices.items() if level_key(word) not in taken
    }
    return replace(variable, codes={**given, **codes}, choices=choices)


def _corrected(old: Variable, new: Variable) -> Variable:
    """A blank cell changes nothing."""
    pairs = zip(old.declared, new.declared, strict=True)
    low, high, step = (before if now is None else now for before, now in pairs)
    choices = {code: word or old.words.get(code, "") for code, word in new.choices.items()}
    old = replace(old, wording=new.wording or old.wording, choices=choices or old.choices)
    old = replace(old, reference=new.reference or old.reference, merged=new.merged or old.merged)
    return replace(old, declared=(low, high, step))


def other_wording(spec: TableSpec, variables: Mapping[str, Variable]) -> dict[str, str]:
    entries = spec.dictionary.items()
    return {
        k: own.variable.wording for k, own in entries if own.variable.wording and k not in variables
    }


def level_named(variable: Variable, wanted: str, levels: Iterable[str]) -> str | None:
    """A level goes by its code or by its words."""
    levels = list(levels)
    spellings = ((own, variable.words.get(own, own)) for own in levels)
    alike = (own[0] for own in spellings if level_key(wanted) in map(level_key, own))
    return wanted if wanted in levels else next(alike, None)


def regrouped(name: str, values: Column, variable: Variable | None, is_fit: bool) -> Column:
    """With the levels merged as the codebook says. A fit's must have every level that it names."""
    if variable is None or not (variable.merged or variable.reference) or values.dtype != object:
        return values
    codes, levels = pd.factorize(values)
    by_key = {level_key(level): new for level, new in variable.merged.items()}
    spellings = ((level, variable.words.get(level, level)) for level in levels)
    renamed = [
        next((by_key[k] for k in map(level_key, own) if k in by_key), own[0]) for own in spellings
    ]
    known = [*levels, *variable.choices]
    absent = [level for level in variable.merged if level_named(variable, level, known) is None]
    if variable.reference and level_named(variable, variable.reference, renamed) is None:
        absent.append(variable.reference)
    if absent and is_fit:
        raise InputError(
            f"the codebook names the level {quoted(absent)} of {name!r}, which nobody is in. Its "
            f"levels are {quoted(filter(None, dict.fromkeys([*levels, *renamed])), 20)}"
        )
    return np.array(renamed, dtype=object)[codes]


def _offered(name: str, variable: Variable, missing: Sequence[str]) -> list[float]:
    marks = set(map(level_key, codes_for(missing, name)))
    listed = variable.choices if len(variable.choices) > 1 else variable.words
    if listed is not variable.choices and len(set(variable.codes.values())) < len(variable.codes):
        return []
    answers = (
        k
        for k, label in listed.items()
        if not NO_ANSWER.search(label) and level_key(label) not in marks
    )
    codes = sorted(float(code) for code in answers if PLAIN.fullmatch(code) and code not in marks)
    # 99 beside 0 to 3 is no answer either, whatever its words.
    kept = [code for code in codes if not MISSING_CODE.fullmatch(code_text(code))]
    reach = 2 * np.diff(codes).min(initial=np.inf) if len(kept) > 1 else np.inf
    for code in sorted(set(codes) - set(kept), key=abs):
        kept += [code] if not kept or min(abs(code - other) for other in kept) <= reach else []
    return sorted(kept)


def completed(variables: dict[str, Variable], records: Records, visits: Sequence[str]) -> Codebook:
    """With the codes that are answers, and the user's choices under the table's own spelling."""
    groups = {name: set(own) for name, own in records.covariates.items() if own.dtype == object}
    found = {}
    for name, variable in variables.items():
        if name in groups or name == VISITS:
            key = visit_key if name == VISITS else level_key
            own = {key(code): code for code in sorted(groups.get(name, visits))}
            choices = {
                own.get(key(code), code): choice for code, choice in variable.choices.items()
            }
            variable = replace(variable, choices=choices)
        elif offered := _offered(name, variable, records.spec.missing):
            if len(variable.choices) > 1 and len(offered) > 1:
                ends = replace(variable, declared=(offered[0], offered[-1], None))
                variable = _corrected(ends, variable)
                if records.spec.dictionary and variable.outside(np.array(offered)).any():
                    scale = "its lowest, highest and step, which count"
                    warn(TableWarning, f"the codebook's choices for {name!r} do not fit {scale}")
            variable = replace(variable, offered=tuple(offered))
        if variable != Variable():
            found[name] = variable
    return Codebook(found)
