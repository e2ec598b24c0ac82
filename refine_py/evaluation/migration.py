"""Resuming a journal from before the defaults changed. An evaluation ends as it began."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from refine_py.base.wording import option
from refine_py.core.options import IN_R, Options, fit_options
from refine_py.errors import EvaluationWarning, silenced, warn
from refine_py.evaluation.journal import described, digest
from refine_py.tables.arguments import CORRECTED
from refine_py.tables.study import Study, prepare


def as_begun(
    run: Mapping[str, Any], study: Study, options: Options, given: Mapping[str, object]
) -> tuple[Study, Options]:
    """Under the former defaults if the journal has those, and else as they are."""
    former = fit_options(IN_R | {name: own for name, own in given.items() if own is not None})
    spec = study.records.spec
    records = replace(study.records, spec=replace(spec, accept=(*spec.accept, *CORRECTED)))
    begun = run.get("data"), str(run.get("options"))
    if begun[0] == digest(study) and begun[1].startswith(described(options, study)):
        return study, options
    for incomplete in dict.fromkeys([spec.incomplete, spec.incomplete.replace("use", "drop")]):
        old = replace(study, recipe=replace(study.recipe, spec=records.spec, incomplete=incomplete))
        if begun[0] != digest(old):
            continue
        if not begun[1].startswith(described(former, old)):
            # It is refused, for its options alone.
            return (study, options) if '"corrected"' in begun[1] else (old, former)
        with silenced():
            old = prepare(records, incomplete, study.missing_covariates)
        warn(
            EvaluationWarning,
            f"this evaluation was begun with {option('incomplete', incomplete)}, "
            f"{option('intercept', former.linear.intercept)} and "
            f"{option('accept', ','.join(CORRECTED))}, and it keeps those. For today's defaults, "
            "use another folder",
        )
        return replace(old, notices=study.notices), former
    return study, options
