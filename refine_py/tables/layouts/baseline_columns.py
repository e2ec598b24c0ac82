"""A baseline that stands in a column of each later row, as in most trials' analysis files."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from refine_py.base.names import as_names, excluded, is_glob
from refine_py.base.wording import option, quoted
from refine_py.core.codebook import Variable
from refine_py.errors import InputError
from refine_py.tables.files.sheet import Sheet
from refine_py.tables.files.text import level_key, plain_text
from refine_py.tables.layouts.extraction import without_descriptions
from refine_py.tables.layouts.visits import is_baseline, visit_key
from refine_py.tables.spec import TableSpec
from refine_py.tables.suspects.reporting import Suspect, report

ITEM = "{item}"
_WORDS = "BASE", "BL", "baseline"
# The names that are looked for, where the user gave none.
_USUAL = [
    *_WORDS,
    *(form for word in _WORDS for form in (f"{ITEM}_{word}", ITEM + word, f"{word}_{ITEM}")),
]
# A visit is the baseline that a column holds if they agree on this share of its answers.
AGREEMENT = 0.98


def wanted_columns(spec: TableSpec) -> list[str]:
    """Names and globs that cover the columns which may hold a baseline."""
    patterns = [spec.baseline_column] if spec.baseline_column else [] if spec.remembered else _USUAL
    items = [item for item in spec.items if item[0] != "!"]
    return list({pattern.replace(ITEM, item): None for pattern in patterns for item in items})


def _paired(sheet: Sheet, pattern: str, spec: TableSpec) -> dict[str, str]:
    """Each column of answers with its baseline's, if all have one."""
    if spec.applies("item_column", sheet.has):
        names = [*sheet.matching(as_names(spec.value_column)), *as_names(spec.value_column)][:1]
    else:
        named = (item for item in spec.items if item[0] != "!")
        found = (own for item in named for own in sheet.matching([item]) or [item][is_glob(item) :])
        taken = sheet.matching([*spec.id, *spec.covariates, *spec.placing, *as_names(spec.visit)])
        unwanted = {*taken, *excluded(spec.items, sheet.columns)}
        names = [name for name in dict.fromkeys(found) if name not in unwanted]
    pairs = {name: sheet.at_hand([pattern.replace(ITEM, name)]) for name in names}
    # A glob for the items may have caught the baseline's columns too.
    caught = {column for columns in pairs.values() for column in columns}
    pairs = {name: columns for name, columns in pairs.items() if name not in caught}
    if not all(pairs.values()) or (ITEM not in pattern and len(pairs) > 1):
        return {}
    return {name: columns[0] for name, columns in pairs.items()}


def baseline_columns(sheet: Sheet, spec: TableSpec) -> dict[str, str]:
    """A model's own pattern holds only for a table that has those columns."""
    pairs = _paired(sheet, spec.baseline_column, spec) if spec.baseline_column else {}
    if spec.given("baseline_column") and not pairs:
        raise InputError(
            f"{sheet.name}: {option('baseline_column', spec.baseline_column)} does not name a "
            "column for each item. With a column for each item it is a pattern, such as "
            f"{ITEM}_BL. The table's columns: {quoted(sheet.header, 25)}"
        )
    return pairs


def without_baseline_columns(sheet: Sheet, pairs: Mapping[str, str]) -> Sheet:
    return replace(sheet, frame=sheet.frame.drop(columns=list(pairs.values()))) if pairs else sheet


def _label(labels: Iterable[str], spec: TableSpec) -> str:
    """The baseline's name, which the table or the arguments may have already."""
    keys = set(map(visit_key, labels))
    unseen = [visit for visit in spec.visits[:1] if visit_key(visit) not in keys]
    named = filter(is_baseline, [*spec.visits, *labels, *spec.windows])
    return next(filter(None, [spec.baseline, *unseen, *named]), "baseline")


def with_baseline_rows(
    whole: Sheet, used: Sheet, pairs: Mapping[str, str], spec: TableSpec
) -> tuple[Sheet, TableSpec]:
    """The `used` rows, with a baseline row for each subject of the `whole` table."""
    keys = whole.find(spec.id, option("id", ...))
    known = {name: Variable(codes=spec.codes or {}) for name in pairs}
    named = {column: name for name, column in pairs.items()}
    rows = without_descriptions(whole, named, keys, spec, known).frame
    if spec.given("visit"):
        used.find([spec.key_names[-1]], option("visit", ...))
    visit = [*used.matching([spec.key_names[-1]]), spec.key_names[-1]][0]
    labels = plain_text(used, visit) if visit in used.columns else np.full(len(used.frame), "")
    label = _label(pd.unique(labels[labels != ""]), spec)
    is_replaced = np.isin(
        labels, [own for own in set(labels) if visit_key(own) == visit_key(label)]
    )

    # Rows that disagree on the baseline each give one, to be judged as repeats.
    by = [*keys, *whole.matching(as_names(spec.item_column)), *pairs.values()]
    cells = pd.DataFrame({k: plain_text(replace(whole, frame=rows), by[k]) for k in range(len(by))})
    has_baseline = (cells.iloc[:, -len(pairs) :] != "").any(axis=1)
    first = rows[(has_baseline & ~cells.duplicated()).to_numpy()]
    first = first.drop(columns=list(pairs)).rename(columns=named).assign(**{visit: label})
    later = used.frame[~is_replaced & (used.frame.index >= rows.index.min())]
    later = later.astype({visit: object}) if visit in later else later[:0]
    frame = pd.concat([first, later] if len(later) else [first]).sort_index(kind="stable")
    return replace(used, frame=frame), replace(spec, baseline=label)


def report_unused_baseline(sheet: Sheet, spec: TableSpec) -> None:
    """Columns that are named as a baseline, and that no visit's answers equal."""
    if spec.pattern or spec.mapping or not (visit := sheet.at_hand([spec.key_names[-1]])):
        return
    for pattern in _USUAL:
        pairs = _paired(sheet, pattern, spec)
        if not pairs or len(sheet.at_hand(pairs)) < len(pairs):
            continue
        answers, starts = (
            pd.Series(np.concatenate([plain_text(sheet, column) for column in columns]))
            for columns in (pairs, pairs.values())
        )
        both = (answers != "") & (starts != "")
        spelled = {text: level_key(text) for text in {*answers, *starts}}
        same = (answers.map(spelled) == starts.map(spelled))[both]
        shares = same.groupby(np.tile(plain_text(sheet, visit[0]), len(pairs))[both]).mean()
        if len(shares) and shares.max() < AGREEMENT and not any(map(is_baseline, shares.index)):
            name, column = next(iter(pairs.items()))
            own = column.replace(name, ITEM, 1) if ITEM in pattern else column
            cause = (
                f"{sheet.name}: the baseline seems to be in {quoted(pairs.values(), 3)}, and "
                "no visit has those answers, so a later visit would be taken for it"
            )
            report(Suspect("baseline-column", cause, f"Pass {option('baseline_column', own)}"))
        return
