"""The table of baseline characteristics: exact, and as it may be shared."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from refine_py.base.arrays import Bools, Column, Floats
from refine_py.base.names import select
from refine_py.base.wording import option
from refine_py.core.codebook import Codebook
from refine_py.core.disclosure import (
    LEAST,
    Figures,
    Reason,
    basis_of,
    decimals_for,
    pooled_groups,
    with_complements,
    withheld_counts,
)
from refine_py.core.totals import TotalScore, output_names, with_totals
from refine_py.tables.figures import Draft, for_a_page, passed
from refine_py.tables.groups import EVERYONE, named_groups
from refine_py.tables.layouts.records import Records
from refine_py.tables.layouts.rows import is_missing

SUBJECTS = "(subjects)"
# A covariate with no more numbers than this is counted, and not averaged.
MOST_LEVELS = 6
MOST_SITES = 12
# Each with the people that it needs, so that a quantile has enough of them on either side.
_STATISTICS = {"mean": LEAST, "sd": LEAST, "median": 2 * LEAST, "q1": 4 * LEAST, "q3": 4 * LEAST}


class _Variable(NamedTuple):
    name: str
    values: Column
    # Empty for a measure.
    levels: Mapping[str, Bools]


def _parts(
    records: Records, codebook: Codebook, by: str | None, totals: Sequence[TotalScore]
) -> tuple[dict[str, Bools], list[_Variable]]:
    """The groups of `by`, and the variables."""
    spec, columns, groups = records.spec, dict(records.covariates), {}
    if records.sites is not None:
        columns.setdefault(spec.site or "", records.sites)
    answers = with_totals(records.answers, spec.items, totals).T
    measures = dict(zip(output_names(spec.items, totals), answers, strict=True))
    if by is not None:
        by = select([by], [*columns, *spec.items], option("by", ...), "the study")[0]
        members = named_groups(columns.pop(by) if by in columns else measures[by], by)
        worded = {codebook.choice(by, name): member for name, member in members.items()}
        groups = worded if len(worded) == len(members) and EVERYONE not in worded else members
    variables = []
    for name, values in columns.items():
        distinct, levels = pd.unique(values[~is_missing(values)]), dict[str, Bools]()
        if values.dtype == object or len(distinct) <= max(MOST_LEVELS, len(codebook[name].words)):
            for level, members_of in named_groups(values, name, most=None).items():
                if not is_missing(values[members_of]).all():
                    text = codebook.choice(name, level)
                    levels[level if text in levels else text] = members_of
        variables.append(_Variable(name, values, levels))
    ordered = sorted(measures, key=lambda name: name in spec.items)
    return groups, variables + [_Variable(name, measures[name], {}) for name in ordered]


def _measured(variable: _Variable, members: Bools) -> Floats:
    """Subjects x groups, with NaN for those outside each."""
    values = np.where(is_missing(variable.values), np.nan, variable.values).astype(float)
    return np.where(members, values[:, None], np.nan)


def _statistics(values: Floats) -> list[float]:
    if not len(values):
        return [np.nan] * len(_STATISTICS)
    spread = values.std(ddof=1) if len(values) > 1 else np.nan
    return [values.mean(), spread, *np.percentile(values, [50, 25, 75])]


def _rows(variable: _Variable, members: Bools) -> Iterator[tuple[str, Floats]]:
    """`members` is subjects x groups."""
    for level, own in variable.levels.items():
        yield f"n: {level}", members[own].sum(axis=0)
    if not variable.levels:
        groups = (own[~np.isnan(own)] for own in _measured(variable, members).T)
        yield from zip(_STATISTICS, np.transpose(list(map(_statistics, groups))), strict=True)
    yield "missing", members[is_missing(variable.values)].sum(axis=0)


def _table(
    groups: Mapping[str, Bools], variables: Sequence[_Variable]
) -> tuple[pd.DataFrame, Bools]:
    members = np.column_stack([np.ones(len(variables[0].values), dtype=bool), *groups.values()])
    rows = {(SUBJECTS, "n"): members.sum(axis=0)}
    for variable in variables:
        rows |= {(variable.name, statistic): value for statistic, value in _rows(variable, members)}
    index = pd.MultiIndex.from_tuples(list(rows), names=["variable", "statistic"])
    return pd.DataFrame(list(rows.values()), index, [EVERYONE, *groups], dtype=float), members


def baseline_table(
    records: Records, codebook: Codebook, by: str | None = None, totals: Sequence[TotalScore] = ()
) -> pd.DataFrame:
    return _table(*_parts(records, codebook, by, totals))[0]


def journal_table(figures: Figures, codebook: Codebook) -> pd.DataFrame:
    """As a journal prints it: a column for each group, and mean (SD) or n (%) in each cell."""
    found, variables, rows = for_a_page(figures), dict[str, dict[str, Any]](), []
    for (name, statistic), figures_of_groups in zip(found.index, found.to_numpy(), strict=True):
        variables.setdefault(name, {})[statistic] = figures_of_groups
    sizes = variables.pop(SUBJECTS)["n"].astype(float)
    for name, own in variables.items():
        title, missing = codebook.title(name), own["missing"].astype(float)
        if "mean" in own:
            pairs = zip(own["mean"], own["sd"], strict=True)
            cells = (f"{mean:f}" if mean.reason else f"{mean:f} ({sd:f})" for mean, sd in pairs)
            rows.append([name, f"{title}, mean (SD)", *cells])
        for level in (statistic for statistic in own if statistic.startswith("n: ")):
            shares = zip(own[level], np.maximum(sizes - missing, 1), strict=True)
            cells = (f"{n:f}" if n.reason else f"{n:f} ({n / known:.0%})" for n, known in shares)
            rows.append([name, f"{title}: {level[3:]}, n (%)", *cells])
        if missing.any():
            rows.append([name, f"{title}: missing, n", *map("{:,.0f}".format, missing)])
    names = ("All" if name == EVERYONE else name for name in found)
    headings = (f"{name} (n = {size:,.0f})" for name, size in zip(names, sizes, strict=True))
    return pd.DataFrame(rows, columns=["variable", "characteristic", *headings])


def shareable_baseline(
    records: Records, codebook: Codebook, by: str | None, totals: Sequence[TotalScore], by_arm: bool
) -> Figures:
    """Small groups and rare levels are pooled. Arms never are, and their sizes stay exact."""
    groups, variables = _parts(records, codebook, by, totals)
    groups = groups if by_arm else pooled_groups(groups)
    # The sites have a table of their own.
    site = None if records.spec.site in records.spec.covariates else records.spec.site
    variables = [own for own in variables if own.name != site or len(own.levels) <= MOST_SITES]
    variables = [variable._replace(levels=pooled_groups(variable.levels)) for variable in variables]
    table, members = _table(groups, variables)
    draft, sizes = Draft(table), members.sum(axis=0)
    decimals, reasons = draft.decimals[:, 2:], draft.reasons[:, 2:]
    # Those left as they are here are the counts of subjects and of blanks.
    reasons[:] = Reason.NONE
    names, statistics = (table.index.get_level_values(level) for level in (0, 1))
    for variable in {variable.name: variable for variable in variables}.values():
        if variable.levels:
            rows = np.flatnonzero(
                names.isin([variable.name])
                & statistics.isin([f"n: {level}" for level in variable.levels])
            )
            counts = table.to_numpy()[rows]
            reasons[rows, 0] = np.where(counts[:, 0] < LEAST, Reason.FEW, Reason.NONE)
            if groups:
                reasons[rows, 1:] = withheld_counts(counts[:, 1:])
            continue
        basis = basis_of(_measured(variable, members))
        own = np.append(basis.reason[0], with_complements(basis.reason[1:], sizes[1:]))
        for statistic, needed in _STATISTICS.items():
            row = table.index.get_loc((variable.name, statistic))
            decimals[row] = (
                np.minimum(basis.decimals, decimals_for(basis.spread_unit))
                if statistic == "sd"
                else basis.decimals
            )
            reasons[row] = np.where(basis.people < needed, Reason.FEW, own)
    return passed([draft])
