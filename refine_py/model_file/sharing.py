"""What a compact model's file may hold. The calculator and the model's pickle are made from it."""

from __future__ import annotations

import fnmatch
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from refine_py.core.assessment.cache import Assessments
from refine_py.core.assessment.dropout import Dropout
from refine_py.core.disclosure import shareable_notices
from refine_py.core.fit import Fit
from refine_py.model_file.schema import Manifest
from refine_py.tables.study import TableFacts

# Paths in model.json, and arrays. Each covers all that is under it. A new field is left out until
# it is listed here.
ALLOWED = """
kind format versions seed options columns z_idx named totals events accounts has_accuracy warnings
passed_over cautions recalibrations shared treatment/{name,arms,columns,clusters}
recipe/{reading,levels,incomplete} codebook/*/{wording,codes,is_factor,choices}
codebook/*/{offered,declared,scale} arm_codes bounds imputer/{mean,spread,correlation,bounds}
visits/*/{label,items,subjects,learner,forest_weight,prior_share,has_moments,enrolled,is_protected}
visits/*/{uncertainty,outlook,direct,used_columns,bounds,mean,spread,components,slopes,intercept}
visits/*/{scale,slack} visits/*/from_*/{index,knots,intercepts,slopes,corrections,update}
visits/*/dropout/{means,gaps,counts} background terms blanks/{mean,spread,correlation,scale}
visits/*/blanks/{slopes,shifts} visits/*/errors/{mean,spread,correlation}
visits/*/effects/{estimates,errors,freedom,slopes,slope_errors,slope_freedom,centres,columns}
visits/*/effects/subjects
"""
_PATHS = [
    (stem + name).split("/")
    for stem, _, names in (entry.rstrip("}").partition("{") for entry in ALLOWED.split())
    for name in names.split(",")
]


def shareable_parts(
    fit: Fit, table: TableFacts, assessed: Assessments
) -> tuple[Fit, TableFacts, Assessments]:
    """What a forecast needs, and the tables that passed the gate."""
    fit = replace(
        fit,
        visits=tuple(replace(visit, reconstruction=None) for visit in fit.visits),
        notices=shareable_notices(fit.notices),
        codebook=assessed.codebook(fit),
    )
    dropouts = [
        found
        and Dropout(
            found.enrolled, found.means * float("nan"), found.gaps * float("nan"), found.counts
        )
        for found in assessed.dropouts or ()
    ]
    kept = Assessments(
        None,
        outlooks=[replace(outlook, events={}) for outlook in assessed.outlooks or ()],
        dropouts=dropouts,
        cautions=assessed.cautions,
        average_patients=assessed.average_patients,
        spare_blanks=assessed.spare_blanks,
        shared={name: it for name, it in (assessed.shared or {}).items() if name != "beta"},
    )
    return fit, replace(table, source=""), kept


def only_allowed(content: Any, path: tuple[str, ...] = ()) -> Any:
    """Nested lists and dicts, or arrays by their paths, without what is not listed."""

    def listed(parts: Sequence[str], whole: bool) -> bool:
        fitting = (it for it in _PATHS if all(map(fnmatch.fnmatchcase, parts, it)))
        return any(len(it) <= len(parts) or not whole for it in fitting)

    if listed(path, whole=True):
        return content
    if isinstance(content, list | tuple):
        return [only_allowed(it, (*path, "*")) for it in content]
    # Only an array's name is a whole path. A column's may hold a slash too.
    paths = {name: (*path, name) if path else tuple(name.split("/")) for name in content}
    return {
        name: None if it is None else only_allowed(it, paths[name])
        for name, it in content.items()
        if listed(paths[name], whole=not isinstance(it, Mapping | list | tuple | None))
    }


def only_shareable(
    manifest: Manifest, arrays: dict[str, ArrayLike]
) -> tuple[Manifest, dict[str, ArrayLike]]:
    return Manifest.model_validate(only_allowed(manifest.model_dump())), only_allowed(arrays)
