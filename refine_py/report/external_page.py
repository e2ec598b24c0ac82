"""The report on a model that was scored on another study."""

from __future__ import annotations

import pandas as pd

from refine_py.base.wording import spell
from refine_py.core.codebook import Codebook
from refine_py.core.disclosure import Figures
from refine_py.report.charts import PALETTE, Chart
from refine_py.report.model_charts import calibration_chart
from refine_py.report.participant_tables import about
from refine_py.report.rendering import render
from refine_py.report.tables import (
    Cell,
    Table,
    column_in,
    count,
    measure,
    score,
    table_of,
    visit_in,
    visit_title,
)
from refine_py.results.calibration_tables import POOLED
from refine_py.results.held_out_tables import ALL_ITEMS
from refine_py.results.validating import SMALL_GROUP
from refine_py.results.validation import Validation
from refine_py.tables.figures import for_a_page, numbers, rows_where
from refine_py.tables.groups import EVERYONE

# Up to this many items, each gets a chart of its own.
MOST_CHARTED = 10
_SCORES = {
    "R²": score("r2"),
    "Bias": measure("bias"),
    "Error": measure("mae"),
    "Slope": score("slope"),
    "Coverage": score("coverage", form=".0%"),
    "Carry-forward R²": score("carry_forward_r2"),
    "Subjects": count("subjects"),
}
_EVENT_SCORES = {
    "AUC": score("auc"),
    "Observed rate": score("rate", form=".0%"),
    "Mean probability": score("probability", form=".0%"),
    "Brier score": score("brier"),
    "Carry-forward AUC": score("carry_forward_auc"),
    "Carry-forward Brier score": score("carry_forward_brier"),
    "Subjects": count("subjects"),
}


def _table(rows: pd.DataFrame, cells: dict[str, Cell], wording: Codebook) -> Table:
    return table_of(rows, "Of", column_in(wording), cells, visit_in(wording))


def _group_name(validation: Validation, name: str) -> str:
    text = validation.model.wording.choice(validation.by or "", name)
    return name if text == name else f"{text} ({name})"


def _charts(validation: Validation, figures: Figures) -> list[Chart]:
    """One visit's, with a line for each group if there are any."""
    model, charts, rows = validation.model, [], numbers(figures)
    groups = [group for group in rows["group"].unique() if group != EVERYONE] or [EVERYONE]
    leading = [*model.totals, *model.events, POOLED]
    names = list(
        dict.fromkeys([*leading, *(rows["item"] if len(model.items) <= MOST_CHARTED else ())])
    )
    for name in names if len(groups) <= len(PALETTE) else leading:
        for start in range(0, len(groups), len(PALETTE)):
            lines = {
                _group_name(validation, group) if validation.by else "observed": bands
                for group in groups[start : start + len(PALETTE)]
                if len((bands := rows_where(figures, item=name, group=group)).values)
            }
            if lines:
                charts.append(
                    calibration_chart(lines, model.wording.title(name), name in model.events)
                )
    return charts


def external_report(validation: Validation, command: str | None = None) -> str:
    """Make the report on a model's validation. It is shareable.

    Parameters
    ----------
    validation : Validation
        From `RefineModel.validate`.
    command : str, optional
        A command to show as the way to reproduce the page.

    Returns
    -------
    str
        HTML that needs no network and no other file.

    Examples
    --------
    >>> import refine_py as rp
    >>> study = rp.read_study(rp.simulate_study(200, 3), id="id", visit="week", items="item*")
    >>> found = rp.refine_fit(study, ntree=50).validate(rp.simulate_study(100, 3, seed=2))
    >>> "<h2>Calibration</h2>" in rp.report.external_report(found)
    True
    """
    model, shared, groups = validation.model, validation.shareable, {}
    table, bands = for_a_page(shared["scores"]).reset_index(), shared["calibration"]
    wording, is_event = model.wording, table["item"].isin(model.events)
    leads, everyone = table["item"].isin([*model.totals, ALL_ITEMS]), table["group"] == EVERYONE
    for name, rows in table[~everyone].groupby("group", sort=False):
        least, own = int(min(rows["subjects"][rows["item"] == ALL_ITEMS])), table["group"] == name
        groups[_group_name(validation, name)] = {
            "least": least,
            "is_small": least < SMALL_GROUP,
            "leading": _table(table[own & leads], _SCORES, wording),
            "events": _table(table[own & is_event], _EVENT_SCORES, wording),
            "each": _table(table[own & ~leads & ~is_event], _SCORES, wording),
        }
    overall = pd.concat([table[everyone & leads], table[everyone & ~leads & ~is_event]])
    return render(
        "external.html",
        validation=validation,
        about=about(
            validation.participants, wording, model.options, validation.warnings,
            lambda text: spell(text, "terminal" if command else "python"), shared.values(),
        ),
        overall=_table(overall, _SCORES, wording),
        events=_table(table[everyone & is_event], _EVENT_SCORES, wording),
        groups=groups,
        calibration={
            visit_title(wording, label): _charts(validation, rows_where(bands, visit=label))
            for label in table["visit"].unique()
        },
        command=command,
    )  # fmt: skip
