"""Who stayed and who left, as tables and in words."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from refine_py.base.arrays import Floats, Ints
from refine_py.base.wording import listing
from refine_py.core.cohort import Cohort
from refine_py.core.diagnostics.diagnostics import Diagnostics
from refine_py.core.diagnostics.dropout import Dropout, compared_values
from refine_py.core.disclosure import Reason, basis_of, decimals_for
from refine_py.core.forecasting.model import Model
from refine_py.core.totals import totals_at
from refine_py.tables.figures import SCORE, Draft, numbers

MOST_DIFFERENCES = 3
WHO_CAME = "Who came"
_COUNTS, _MEANS = ["started", "came", "share"], ["stayed", "left", "gap"]
ADJUSTED = (
    "Forecasts, intervals, drivers and arms' effects are for all who started, assuming that "
    "dropping out depends only on what was observed. No data can check that. The accuracy is "
    "that among the subjects seen, so a bias there may be the adjustment itself."
)


def _widest(model: Model, names: Sequence[str], means: Floats, gaps: Floats) -> pd.DataFrame:
    """The totals, and the other columns on which the groups differ most. An arm has no mean."""
    table = pd.DataFrame({"stayed": means[0], "left": means[1], "gap": gaps}, list(names))
    arms = [model.columns.names[k] for k in model.treatment.columns] if model.treatment else []
    table = table[table["stayed"].notna() & ~table.index.isin(arms)]
    is_total = table.index.isin(model.total_names)
    others = table[~is_total].sort_values("gap", key=lambda gap: -gap.abs(), kind="stable")
    return pd.concat([table[is_total], others[:MOST_DIFFERENCES]])


def _attendance(model: Model, counts: Ints) -> pd.DataFrame:
    names = ["everyone"]
    if arms := model.treatment:
        title = model.codebook.title(arms.name)
        names = [f"{title}: {model.codebook.choice(arms.name, arm)}" for arm in arms.arms]
    shares = [f"{share:.0%}" for share in counts[0] / np.maximum(counts[1], 1)]
    return pd.DataFrame({"started": counts[1], "came": counts[0], "share": shares}, names)


def _comparisons(
    model: Model, label: str, found: Dropout
) -> dict[str, tuple[Sequence[str], Floats, Floats]]:
    """By title: the columns' names, means and gaps."""
    totals = [score.name for score in totals_at(model.totals, model.columns.items)]
    # Programs look the tables up by these titles.
    by = f"by whether a subject came to visit {label}"
    parts: dict[str, tuple[Sequence[str], Floats, Floats]] = {}
    if found.means is not None and found.gaps is not None:
        parts[f"Means at baseline, {by}"] = [*model.columns.names, *totals], found.means, found.gaps
    if last := found.last_seen:
        parts[f"Means at visit {last.label}, {by}"] = list(last.names), last.means, last.gaps
    return parts


def _tables_at(model: Model, label: str, found: Dropout) -> dict[str, pd.DataFrame]:
    tables = {}
    if found.counts is not None:
        tables[f"{WHO_CAME} to visit {label}"] = _attendance(model, found.counts)
    tables |= {
        title: _widest(model, *compared)
        for title, compared in _comparisons(model, label, found).items()
    }
    return {title: table for title, table in tables.items() if len(table)}


def by_visit_and_title(table: pd.DataFrame) -> dict[str, dict[str, pd.DataFrame]]:
    """From the one table of `shareable_dropout`."""
    found: dict[str, dict[str, pd.DataFrame]] = {}
    for (label, title), rows in table.groupby(["visit", "table"], sort=False):
        columns = _COUNTS if title.startswith(WHO_CAME) else _MEANS
        found.setdefault(label, {})[title] = rows.droplevel([0, 1]).rename_axis(None)[columns]
    return found


def dropout_tables(diagnostics: Diagnostics) -> dict[str, dict[str, pd.DataFrame]]:
    """By visit, and then by title."""
    model = diagnostics.model
    if (stored := diagnostics.rounded("dropout")) is not None:
        return by_visit_and_title(numbers(stored))
    visits = zip(model.visits, diagnostics.dropout or (), strict=False)
    found = {
        visit.label: _tables_at(model, visit.label, dropout) for visit, dropout in visits if dropout
    }
    return {label: tables for label, tables in found.items() if tables}


def _draft(label: str, title: str, table: pd.DataFrame) -> Draft:
    table = pd.concat({(label, title): table}, names=["visit", "table", "of"])
    draft = Draft(table.reindex(columns=[*_COUNTS, *_MEANS]).astype(float))
    return draft.counts(_COUNTS).show("share", SCORE).show(_MEANS, 0)


def shareable_dropout(diagnostics: Diagnostics, cohort: Cohort | None) -> list[Draft]:
    """The widest gaps are chosen among those that can be shown, or the choice would tell."""
    model = diagnostics.model
    drafts, nothing = [], pd.DataFrame(np.nan, ["(every column)"], _MEANS)
    for number, (visit, found) in enumerate(
        zip(model.visits, diagnostics.dropout or (), strict=False)
    ):
        if found is None:
            continue
        if found.counts is not None:
            came = _attendance(model, found.counts).assign(
                share=found.counts[0] / found.counts[1].clip(1)
            )
            drafts.append(_draft(visit.label, f"{WHO_CAME} to visit {visit.label}", came))
        compared = compared_values(cohort.attendees, model, number) if cohort else []
        for place, (title, (names, means, gaps)) in enumerate(
            _comparisons(model, visit.label, found).items()
        ):
            if place >= len(compared):
                drafts.append(_draft(visit.label, title, nothing).show(_MEANS, 0, Reason.UNKNOWN))
                continue
            values, stayed = compared[place]
            if stayed.all():
                continue
            both, first, second = (
                basis_of(values[members]) for members in (slice(None), stayed, ~stayed)
            )
            reasons = np.maximum(first.reason, second.reason)
            table = _widest(model, names, np.where(reasons > 0, np.nan, means), gaps)
            if table.empty:
                drafts.append(
                    _draft(visit.label, title, nothing).show(_MEANS, 0, reasons.min() or Reason.FEW)
                )
                continue
            rows = [list(names).index(name) for name in table.index]
            drafts.append(draft := _draft(visit.label, title, table))
            draft.show("stayed", first.decimals[rows]).show("left", second.decimals[rows])
            unit = np.fmax(first.unit, second.unit)[rows] / both.spread[rows]
            draft.show("gap", decimals_for(unit, SCORE))
    return drafts


def attendance_table(diagnostics: Diagnostics) -> pd.DataFrame | None:
    """For each arm, at the visits that some missed."""
    model = diagnostics.model
    visits = zip(model.visits, diagnostics.dropout or (), strict=False)
    found = {
        visit.label: _attendance(model, dropout.counts)
        for visit, dropout in visits
        if dropout and dropout.counts is not None
    }
    if model.treatment is None or not found:
        return None
    came = {
        k: table["came"].astype(str) + " (" + table["share"] + ")" for k, table in found.items()
    }
    return pd.concat([next(iter(found.values()))["started"], pd.DataFrame(came)], axis=1)


def dropout_cautions(diagnostics: Diagnostics) -> list[str]:
    model = diagnostics.model
    visits = zip(model.visits, diagnostics.dropout or (), strict=False)
    thinned = [(visit, dropout.enrolled) for visit, dropout in visits if dropout is not None]
    gone = listing(
        f"{visit.label} ({visit.subjects:,} of {enrolled:,} were used)"
        for visit, enrolled in thinned
        if 2 * visit.subjects < enrolled
    )
    most = f"Most subjects are missing at visit {gone}. " if gone else ""
    if thinned and model.options is not None and model.options.dropout == "adjust":
        return [most + ADJUSTED]
    described = "The forecasts there describe the subjects seen, and may not hold for the others."
    return [most + described] if gone else []
