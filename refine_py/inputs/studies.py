"""From a table to a study, and to the part of it that can be fitted."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from refine_py.base.wording import counted, listing, option
from refine_py.core.cohort import Visit
from refine_py.core.disclosure import LEAST
from refine_py.core.learners.forest.training import LEAST_VARIANCE
from refine_py.core.missing.gaussian import standardize_known
from refine_py.core.options import Options
from refine_py.errors import DroppedRowsWarning, InputError, collect_notices, warn
from refine_py.tables.arguments import ReadingArguments
from refine_py.tables.describing import describe
from refine_py.tables.layouts.reader import read_records
from refine_py.tables.layouts.rows import shown
from refine_py.tables.study import Study, prepare
from refine_py.tables.suspects import patterns
from refine_py.tables.suspects.copies import report_copies
from refine_py.tables.suspects.reporting import described, gathering, unsettled
from refine_py.tables.suspects.values import report_values

TOO_FEW = "too few subjects at this visit"


def study_and_suspects(
    data: Any, reading: ReadingArguments, missing_covariates: str
) -> tuple[Study, str]:
    """The text names each suspect that is not accepted, and is empty if there is none."""
    with collect_notices() as notices:
        with gathering() as found:
            is_named = reading.get("incomplete") is not None
            asked = replace(describe(reading), counts_blanks=is_named, as_declared=True)
            study = prepare(read_records(data, asked), asked.incomplete, missing_covariates)
            plain = report_values(study.records)
            report_copies(study.records)
            patterns.report_shifted_scales(plain)
            patterns.report_derived_items(plain)
            patterns.report_few_subjects(study.cohort)
        suspects = unsettled(found, asked.accept)
    text = described(suspects, asked.missing, asked.accept) if suspects else ""
    return replace(study, notices=tuple(notices)), text


def can_split(visit: Visit, options: Options) -> bool:
    forest, count = options.forest, len(visit.rows)
    if options.learner != "forest":
        return count >= LEAST
    is_usual = forest.sampsize is None and forest.bootstrap != "by.user"
    return (forest.bag_size(count) if is_usual else count) >= 2 * forest.nodesize


def fittable(study: Study, options: Options) -> Study:
    """Without the visits at which a fit would give everyone the same forecast."""
    cohort, records = study.cohort, study.records
    spread = standardize_known(cohort.baseline[:, cohort.columns.x_idx]).spread
    if options.learner == "forest" and spread.max() < np.sqrt(100 * LEAST_VARIANCE):
        raise InputError(
            f"no item's standard deviation is above {spread.max():.1g}, which is too small for R's "
            "trees to split; give the answers in smaller units, such as millionths"
        )
    small = {visit.label: visit for visit in cohort.visits if not can_split(visit, options)}
    if not small or "small-visits" in records.spec.accept:
        return study
    sizes = listing(
        f"{label} ({counted(len(own.rows), 'subject')})" for label, own in small.items()
    )
    cause = (
        f"too few subjects were seen at visit {sizes} to tell one patient's forecast from another's"
    )
    lower = f" Lower {option('nodesize')}, or add subjects." if options.forest.nodesize > 5 else ""
    even_so = option("accept", ",".join([*records.spec.accept, "small-visits"]))
    if len(small) == len(cohort.visits):
        raise InputError(f"{cause}.{lower} To fit the study even so, read it with {even_so}")
    with collect_notices() as notices:
        warn(DroppedRowsWarning, f"{cause}, so it is left out", shareable=True)
    lost = [
        (key, visit.label, TOO_FEW)
        for visit in records.visits
        if visit.label in small
        for key in shown(records.keys[visit.rows])
    ]
    return replace(
        study,
        cohort=replace(
            cohort, visits=tuple(own for own in cohort.visits if own.label not in small)
        ),
        records=replace(
            records,
            visits=tuple(own for own in records.visits if own.label not in small),
            passed_over=(*records.passed_over, *lost),
        ),
        accounts=tuple(own for own in study.accounts if own.visit not in small),
        _left_out=[row for row in study._left_out if row[1] not in small] + lost,
        notices=(*study.notices, *notices),
    )
