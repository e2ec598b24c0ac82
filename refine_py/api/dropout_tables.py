"""Who stayed and who left, as tables and in words."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from refine_py.base.arrays import Floats, Ints
from refine_py.base.wording import listing
from refine_py.core.assessment.cache import Assessments
from refine_py.core.assessment.dropout import Dropout
from refine_py.core.fit import Fit
from refine_py.core.totals import scores_at

MOST_DIFFERENCES = 3
WHO_CAME = "Who came"
ADJUSTED = (
    "Forecasts, intervals, probabilities and arms' effects are for all who started, assuming that "
    "leaving depends only on what was seen. No data can check that. The accuracy and the drivers "
    "are of those who came, so a bias there may be the adjustment itself."
)


def _widest(fit: Fit, names: Sequence[str], means: Floats, gaps: Floats) -> pd.DataFrame:
    """The totals, and the other columns on which the groups differ most. An arm has no mean."""
    table = pd.DataFrame({"stayed": means[0], "left": means[1], "gap": gaps}, list(names))
    arms = [fit.columns.names[it] for it in fit.treatment.columns] if fit.treatment else []
    table = table[table["stayed"].notna() & ~table.index.isin(arms)]
    is_total = table.index.isin([it.name for it in fit.scores])
    others = table[~is_total].sort_values("gap", key=lambda it: -it.abs(), kind="stable")
    return pd.concat([table[is_total], others[:MOST_DIFFERENCES]])


def _attendance(fit: Fit, counts: Ints) -> pd.DataFrame:
    names = ["everyone"]
    if arms := fit.treatment:
        title = fit.codebook.title(arms.name)
        names = [f"{title}: {fit.codebook.choice(arms.name, it)}" for it in arms.arms]
    shares = [f"{it:.0%}" for it in counts[0] / np.maximum(counts[1], 1)]
    return pd.DataFrame({"started": counts[1], "came": counts[0], "share": shares}, names)


def _tables_at(fit: Fit, label: str, found: Dropout) -> dict[str, pd.DataFrame]:
    totals = [score.name for score in scores_at(fit.scores, fit.columns.items)]
    by, tables = f"by whether a subject came to visit {label}", {}
    if found.counts is not None:
        tables[f"{WHO_CAME} to visit {label}"] = _attendance(fit, found.counts)
    names = [*fit.columns.names, *totals]
    tables[f"Means at baseline, {by}"] = _widest(fit, names, found.means, found.gaps)
    if last := found.last_seen:
        tables[f"Means at visit {last.label}, {by}"] = _widest(
            fit, last.names, last.means, last.gaps
        )
    return {title: table for title, table in tables.items() if len(table)}


def dropout_tables(fit: Fit, assessed: Assessments) -> dict[str, dict[str, pd.DataFrame]]:
    """By visit, and then by title."""
    visits = zip(fit.visits, assessed.dropouts or (), strict=False)
    found = {visit.label: _tables_at(fit, visit.label, it) for visit, it in visits if it}
    return {label: tables for label, tables in found.items() if tables}


def attendance_table(fit: Fit, assessed: Assessments) -> pd.DataFrame | None:
    """For each arm, at the visits that some missed."""
    visits = zip(fit.visits, assessed.dropouts or (), strict=False)
    found = {
        visit.label: _attendance(fit, it.counts)
        for visit, it in visits
        if it and it.counts is not None
    }
    if fit.treatment is None or not found:
        return None
    came = {label: it["came"].astype(str) + " (" + it["share"] + ")" for label, it in found.items()}
    return pd.concat([next(iter(found.values()))["started"], pd.DataFrame(came)], axis=1)


def dropout_cautions(fit: Fit, assessed: Assessments) -> list[str]:
    visits = zip(fit.visits, assessed.dropouts or (), strict=False)
    thinned = [(visit, it.enrolled) for visit, it in visits if it is not None]
    gone = listing(
        f"{visit.label} ({visit.subjects:,} of {enrolled:,} were used)"
        for visit, enrolled in thinned
        if 2 * visit.subjects < enrolled
    )
    most = f"Most subjects are missing at visit {gone}. " * bool(gone)
    if thinned and fit.options is not None and fit.options.dropout == "adjust":
        return [most + ADJUSTED]
    described = "The forecasts there describe those who stayed, and may not hold for the others."
    return [most + described] * bool(gone)
