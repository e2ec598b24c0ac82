"""What was understood of a study's table, in words."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from refine_py.base.arrays import Floats
from refine_py.base.wording import counted, listing, quoted
from refine_py.core.codebook import Codebook, Variable, code_text
from refine_py.core.levels import LEAST_IN_LEVEL, indicators
from refine_py.core.privacy import MOST_RATINGS
from refine_py.tables.study import Study

MOST_REASONS_LISTED, LONGEST_REASON = 4, 50


def _values(values: Floats, variable: Variable) -> str:
    """The scale's every step if it is a rating, and then whatever else was answered."""
    seen, words = np.unique(values[~np.isnan(values)]).tolist(), variable.words
    scale = variable.scale if variable.is_declared or variable.offered else None
    steps = scale.values if scale else []
    listed = sorted({*steps, *(round(value, 9) for value in seen)})
    if len(listed) > max(len(words), MOST_RATINGS + 3 * bool(steps)) or (
        variable.is_declared and not steps
    ):
        declared = (
            f", on a scale of {scale.low:g} to {scale.high:g}"
            if scale and variable.is_declared
            else ""
        )
        return f"{seen[0]:g} to {seen[-1]:g}{declared}"
    shown = (
        f"{value:g}"
        + (f" {words[code_text(value)]!r}" if code_text(value) in words else "")
        + (" (nobody)" if not np.isclose(seen, value).any() else "")
        for value in listed
    )
    return ", ".join(shown) or "no values"


def _worded(name: str, text: str, codebook: Codebook) -> str:
    return text if codebook.title(name) == name else f"{codebook.title(name)}: {text}"


def _beside(code: str, wording: str) -> str:
    return "" if wording == code else f" ({wording})"


def _aligned(entries: Mapping[str, str]) -> list[str]:
    width = max(map(len, entries), default=0)
    return [f"  {name:{width}}  {text}" for name, text in entries.items()] or ["  none"]


def _left_out(study: Study) -> dict[str, str]:
    """Scattered gaps give each subject a reason of their own, so the rarer ones share a line."""
    lines = {}
    for visit, rows in study.left_out.groupby("visit", sort=False):
        counts = rows["reason"].value_counts(sort=False).sort_values(ascending=False, kind="stable")
        plain = [reason for reason in counts.index if len(reason) <= LONGEST_REASON][
            :MOST_REASONS_LISTED
        ]
        place = f"visit {visit}" if visit else "no visit"
        for reason in plain:
            lines[f"{place}, {reason}:"] = f"id {listing(rows['id'][rows['reason'] == reason])}"
        if len(rest := rows["id"][~rows["reason"].isin(plain)]):
            lines[f"{place}, other reasons (fit lists each in left_out.csv):"] = (
                f"id {listing(rest)}"
            )
    return lines


def _reference(study: Study, name: str) -> str:
    cohort, levels = study.cohort, np.array(study.recipe.levels[name])
    columns = study.recipe.covariate_columns[name]
    if columns in cohort.factors:
        is_rare = indicators(cohort.baseline[:, columns]).sum(axis=0) < LEAST_IN_LEVEL
        if is_rare.any():
            return (
                f"under {LEAST_IN_LEVEL} subjects are in {quoted(levels[is_rare])}, which has no "
                "effect of its own unless it is a treatment's arm, and the first other group is "
                "the reference"
            )
    return "the first is the reference"


def overview(study: Study) -> str:
    records, spec = study.records, study.recipe.spec
    codebook = spec.codebook.filled(study.cohort)
    answers = {
        item: _worded(item, _values(values, codebook[item]), codebook)
        for item, values in records.answers_by_item().items()
    }
    covariates = {}
    for name, values in records.covariates.items():
        text = "no values" if values.dtype == object else _values(values, codebook[name])
        if levels := study.recipe.levels.get(name):
            groups = (
                f"{level!r}{_beside(level, codebook.choice(name, level))}" for level in levels
            )
            text = f"groups {listing(groups, 100)}; {_reference(study, name)}"
        covariates[name] = _worded(name, text, codebook)
    baseline, *visits = (
        label + _beside(label, codebook.visit(label)) for label in (study.baseline, *study.visits)
    )
    origin = "each subject's first" if spec.screened is not None else spec.since
    return "\n".join(
        [
            f"Subjects:  {len(study.ids):,}, by {listing(spec.id) or 'row number'}",
            f"Baseline:  {baseline}",
            f"Forecasts: {listing(visits, len(visits))}",
            *([f"Times:     {spec.time}, counted from {origin}"] if origin else []),
            f"\n{counted(len(answers), 'item')}, with their answers at all visits",
            *_aligned(answers),
            "\nCovariates",
            *_aligned(covariates),
            f"\nWho is used\n{study.accounting.reset_index().to_string(index=False)}",
            "\nLeft out",
            *_aligned(_left_out(study)),
        ]
    )
