"""What was understood of a study's table, in words."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from refine_py.base.arrays import Floats
from refine_py.base.wording import counted, listing
from refine_py.tables.layouts.layout import Layout
from refine_py.tables.study import Study

MOST_VALUES_LISTED = 12
MOST_REASONS_LISTED, LONGEST_REASON = 4, 50


def _labels(name: str, layout: Layout) -> Mapping[str, float]:
    return (layout.value_labels or {}).get(name, {})


def _values(values: Floats, name: str, layout: Layout) -> str:
    distinct = np.unique(values[~np.isnan(values)])
    given = layout.codes if name in layout.items else None
    codes = (layout.factor_codes or {}).get(name) or given or _labels(name, layout)
    if codes and len(distinct) <= max(len(codes), MOST_VALUES_LISTED):
        words = {code: f" {word!r}" for word, code in codes.items()}
        return listing((f"{value:g}{words.get(value, '')}" for value in distinct), 100)
    if len(distinct) <= MOST_VALUES_LISTED:
        return ", ".join(f"{value:g}" for value in distinct) or "no values"
    return f"{distinct[0]:g} to {distinct[-1]:g}"


def _aligned(entries: Mapping[str, str]) -> list[str]:
    width = max(map(len, entries), default=0)
    return [f"  {name:{width}}  {text}" for name, text in entries.items()] or ["  none"]


def _left_out(study: Study) -> dict[str, str]:
    """Scattered gaps give each subject a reason of their own, so the rarer ones share a line."""
    lines = {}
    for visit, rows in study.left_out.groupby("visit", sort=False):
        counts = rows["reason"].value_counts(sort=False).sort_values(ascending=False, kind="stable")
        plain = [it for it in counts.index if len(it) <= LONGEST_REASON][:MOST_REASONS_LISTED]
        place = f"visit {visit}" if visit else "no visit"
        for reason in plain:
            lines[f"{place}, {reason}:"] = f"id {listing(rows['id'][rows['reason'] == reason])}"
        if len(rest := rows["id"][~rows["reason"].isin(plain)]):
            lines[f"{place}, other reasons (fit lists each in left_out.csv):"] = (
                f"id {listing(rest)}"
            )
    return lines


def describe(study: Study) -> str:
    records, layout = study.records, study.recipe.layout
    answers = {item: _values(it, item, layout) for item, it in records.answers_by_item().items()}
    covariates = {}
    for name in layout.covariates:
        if levels := study.recipe.levels.get(name):
            words = {f"{code:g}": f" ({it})" for it, code in _labels(name, layout).items()}
            groups = listing((f"{level!r}{words.get(level, '')}" for level in levels), 100)
            covariates[name] = f"groups {groups}; the first is the reference"
        else:
            values = records.covariates[name]
            covariates[name] = (
                "no values" if values.dtype == object else _values(values, name, layout)
            )
    return "\n".join(
        [
            f"Subjects:  {len(study.ids):,}, by {listing(layout.id) or 'row number'}",
            f"Baseline:  {study.baseline}",
            f"Forecasts: {listing(study.visits, len(study.visits))}",
            f"\n{counted(len(answers), 'item')}, with their answers at all visits",
            *_aligned(answers),
            "\nCovariates",
            *_aligned(covariates),
            f"\nWho is used\n{study.accounting.reset_index().to_string(index=False)}",
            "\nLeft out",
            *_aligned(_left_out(study)),
        ]
    )
