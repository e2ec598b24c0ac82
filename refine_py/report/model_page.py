"""The report on a fitted model."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pandas as pd

from refine_py.api.model import RefineModel
from refine_py.base.progress import watcher
from refine_py.core.diagnostics.sources import Between
from refine_py.core.disclosure import LEAST, Figures
from refine_py.report.charts import Chart
from refine_py.report.model_charts import (
    accuracy_chart,
    beta_chart,
    calibration_chart,
    drivers_chart,
    item_accuracy_chart,
    observed_chart,
)
from refine_py.report.participant_tables import about
from refine_py.report.rendering import render
from refine_py.report.tables import (
    Cell,
    Table,
    beside,
    column_in,
    count,
    measure,
    rows_of,
    score,
    table_of,
    visit_in,
    visit_title,
)
from refine_py.results.description import ModelDescription
from refine_py.results.driver_tables import ASSOCIATIONS
from refine_py.results.dropout_tables import by_visit_and_title
from refine_py.results.held_out_tables import ALL_ITEMS
from refine_py.results.sharing import SMALL_SITES
from refine_py.tables.figures import for_a_page, rows_where

MOST_SITE_ROWS, MOST_DRIVER_ROWS = 300, 20
_SCORES = {
    "Held-out R²": score("r2"),
    "Carry-forward R²": score("carry_forward_r2"),
    "At a new site": score("site_r2"),
    "Regression R²": score("regression_r2"),
    "Gain on regression": score("difference"),
    "Slope": score("slope"),
    "Coverage": score("coverage", form=".0%"),
}


def _shown(model: ModelDescription, name: str) -> pd.DataFrame | None:
    return for_a_page(model.shareable[name]) if name in model.shareable else None


def _overview(model: ModelDescription) -> Table:
    """What each visit rests on."""
    found = model.shareable_drivers.get("items")
    drivers = found.strongest.groupby("visit").size() if found else {}
    cells = {
        "Subjects": count("subjects"),
        "Supported drivers": lambda row: (
            str(drivers.get(row["visit"], 0))
            if found and found.table["detectable"].notna().any()
            else ""
        ),
    }
    return table_of(
        model.summary.filter(["subjects"]),
        "Visit",
        lambda row: beside(model.wording.visit(row["visit"]), row["visit"]),
        cells,
    )


def _leading(model: ModelDescription, table: pd.DataFrame) -> pd.DataFrame:
    """The totals' rows; or, without a total, all."""
    totals = table[table["item"].isin(model.totals)]
    return totals if len(totals) else table


def _accuracy(model: ModelDescription, accuracy: pd.DataFrame) -> Table:
    rows = accuracy[accuracy.index.isin([*model.totals, ALL_ITEMS], level="item")]
    return table_of(rows, "Of", column_in(model.wording), _SCORES, visit_in(model.wording))


def _visit_section(
    model: ModelDescription, label: str, accuracy: pd.DataFrame | None
) -> dict[str, object]:
    charts, table = [observed_chart] if "calibration" in model.shareable else [], None
    if accuracy is not None:
        cells = {
            name: _SCORES[name] for name in ("Held-out R²", "Carry-forward R²", "Regression R²")
        }
        cells |= {
            "Correlation": score("correlation"),
            "Carry-forward correlation": score("carry_forward_correlation"),
        }
        cells |= {"Answers": count("subjects"), "Bias": measure("bias")}
        cells |= {name: _SCORES[name] for name in ("Slope", "Coverage")}
        cells["90% of answers are within"] = measure("half_width")
        table = table_of(accuracy.loc[label].iloc[:-1], "Item", column_in(model.wording), cells)
        charts.insert(0, item_accuracy_chart)
    watcher().advance(1)
    return {
        "title": visit_title(model.wording, label),
        "visit": model.visits[label],
        "beta": "beta" in model.shareable and beta_chart(model, label),
        "charts": [chart(model, label) for chart in charts],
        "accuracy": table,
    }


def _driver_section(model: ModelDescription, between: Between) -> dict[str, object]:
    found, title = model.shareable_drivers[between], model.wording.title
    shown = found.table["supported"].groupby("visit", sort=False).any()
    cells = {
        "In standard deviations": score("standardized"),
        "Effect of one unit": measure("effect", ""),
    }

    def against(row: Any) -> str:
        reference = model.wording.choice(row["source"].partition("=")[0], row["reference"])
        return f" (against {reference})" if row["reference"] else ""

    figures = model.shareable[f"drivers/{between}"]
    leading = found.strongest.index[:MOST_DRIVER_ROWS]
    rows = for_a_page(rows_where(figures, supported=True)).loc[leading].reset_index()
    return {
        "found": found,
        "is_cut": len(found.strongest) > MOST_DRIVER_ROWS,
        "table": table_of(
            rows.sort_values(
                "visit", key=lambda labels: labels.map(list(model.visits).index), kind="stable"
            ),
            "From baseline, to later",
            lambda row: beside(
                *(
                    f"{spelled(row['source'])}{against(row)} → {spelled(row['target'])}"
                    for spelled in (title, str)
                )
            ),
            cells | {"Answers": count("subjects")},
            visit_in(model.wording),
        ),
        "charts": [drivers_chart(model, label, between) for label in shown.index[shown]],
    }


def _sites(model: ModelDescription, sites: pd.DataFrame) -> Table:
    rows = _leading(model, sites.drop(SMALL_SITES, level="site", errors="ignore").reset_index())
    cells = {"R²": score("r2"), "Subjects": count("subjects"), "Bias": measure("bias")}
    notes = ["The first sites only"] * (len(rows) > MOST_SITE_ROWS)
    if SMALL_SITES in sites.index:
        notes.append(f"Sites with fewer than {LEAST} subjects are withheld")
    return table_of(
        rows[:MOST_SITE_ROWS],
        "Site",
        lambda row: (
            model.wording.choice(model.site or "", row["site"])
            + ("\nsmall" if row["small"] else "")
        ),
        cells | {name: _SCORES[name] for name in ("Slope", "Coverage")},
        lambda row: (
            f"{visit_title(model.wording, row['visit'])}: {model.wording.title(row['item'])}"
        ),
        ". ".join(notes),
    )


def _events(model: ModelDescription, events: pd.DataFrame) -> Table:
    cells = {
        "AUC": score("auc"),
        "Slope": score("slope"),
        "Observed rate": score("rate", form=".0%"),
    }
    cells |= {
        "Mean probability": score("probability", form=".0%"),
        "Brier score": score("brier", form=".3f"),
    }
    return table_of(
        events,
        "Visit",
        visit_in(model.wording),
        cells | {"Subjects": count("subjects")},
        lambda row: f"{row['event']}: {model.events[row['event']]}",
    )


def _calibration(model: ModelDescription, name: str) -> Chart:
    lines = {
        visit_title(model.wording, label): rows_where(
            model.shareable["calibration"], visit=label, item=name
        )
        for label in model.visits
    }
    return calibration_chart(lines, model.wording.title(name), name in model.events)


def _effects(model: ModelDescription, effects: pd.DataFrame) -> Table:
    cells = {"Effect": measure("effect", ""), "For each point at baseline": measure("interaction")}
    return table_of(
        effects,
        "Arm",
        lambda row: model.wording.choice(model.treatment or "", row["arm"]),
        cells | {"Answers": count("subjects")},
        lambda row: (
            f"{visit_title(model.wording, row['visit'])}: {model.wording.title(row['item'])}"
        ),
    )


def _item_effects(model: ModelDescription, effects: pd.DataFrame) -> Table:
    """With a column for each arm, since there may be many items."""
    if "interaction" in effects:
        return _effects(model, effects)
    arms, text = effects["arm"].unique(), measure("effect", "")
    texts = {(row["visit"], row["item"], row["arm"]): text(row) for row in rows_of(effects)}

    def effect_of(arm: str) -> Cell:
        return lambda row: texts[row["visit"], row["item"], arm]

    names = [model.wording.choice(model.treatment or "", arm) for arm in arms]
    names = names if len({*names, "Answers"}) > len(arms) else [f"Arm {arm}" for arm in arms]
    cells = dict(zip(names, map(effect_of, arms), strict=True)) | {"Answers": count("subjects")}
    rows = effects.drop_duplicates(["visit", "item"])
    return table_of(rows, "Item", column_in(model.wording), cells, visit_in(model.wording))


def _dropout(model: ModelDescription, title: str, found: pd.DataFrame) -> Table:
    rows = [
        [
            beside(model.wording.title(name), name),
            *(format(row[column], "%" if column == "share" else "f") for column in found),
        ]
        for name, row in found.iterrows()
    ]
    return Table("Of", [column.capitalize() for column in found], {"": rows}, title)


def model_report(
    model: RefineModel, command: str | None = None, reword: Callable[[str], str] = str
) -> str:
    """Make the report on a fitted model. It is shareable.

    Parameters
    ----------
    model : RefineModel
        A fitted model.
    command : str, optional
        A command to show as the way to reproduce the page.
    reword : function, optional
        Takes each warning and verdict, and returns the text to show for it.

    Returns
    -------
    str
        HTML that needs no network and no other file.

    Examples
    --------
    >>> import refine_py as rp
    >>> study = rp.read_study(rp.simulate_study(100, 3), id="id", visit="week", items="item*")
    >>> model = rp.refine_fit(study, ntree=50, seed=1)
    >>> "<h2>At a glance</h2>" in rp.report.model_report(model)
    True
    """
    return model_page(model.describe(), command, reword)


def _groups(model: ModelDescription, by: str, figures: Figures) -> Table:
    rows = for_a_page(figures).reset_index()
    lead = rows[rows["item"].isin([*model.totals, ALL_ITEMS])]
    cells = {
        name: _SCORES[name] for name in ("Held-out R²", "Carry-forward R²", "Slope", "Coverage")
    }
    order = {name: place for place, name in enumerate([*model.visits, *model.totals, ALL_ITEMS])}
    return table_of(
        lead.sort_values(["visit", "item"], key=lambda names: names.map(order), kind="stable"),
        model.wording.title(by),
        lambda row: model.wording.choice(by, row["group"]),
        cells | {"Bias": measure("bias"), "Subjects": count("subjects")},
        lambda row: (
            f"{visit_title(model.wording, row['visit'])}: {model.wording.title(row['item'])}"
        ),
    )


def model_page(
    model: ModelDescription, command: str | None, reword: Callable[[str], str],
    by: str | None = None, groups: Figures | None = None,
) -> str:  # fmt: skip
    accuracy, effects, events, sites, dropout = (
        _shown(model, name) for name in ("accuracy", "effects", "events", "sites", "dropout")
    )
    watcher().begin("Drawing the report", len(model.visits))
    calibrated = [*model.totals, *model.events] if "calibration" in model.shareable else []
    charts = {name: _calibration(model, name) for name in calibrated}
    return render(
        "model.html",
        model=model,
        about=about(
            model.participants,
            model.wording,
            model.options,
            model.warnings,
            reword,
            [*model.shareable.values(), *filter(None, [groups])],
        ),
        overview=_overview(model),
        groups=by and groups and _groups(model, by, groups),
        accuracy=accuracy is not None and (_accuracy(model, accuracy), accuracy_chart(model)),
        totals=[chart for name, chart in charts.items() if name in model.totals],
        drivers=[_driver_section(model, between) for between in model.shareable_drivers],
        associations=ASSOCIATIONS,
        sites=sites is not None and _sites(model, sites),
        events=events is not None
        and (
            _events(model, events),
            [chart for name, chart in charts.items() if name in model.events],
        ),
        effects=effects is not None
        and [_effects(model, _leading(model, effects)), _item_effects(model, effects)],
        dropout={
            visit_title(model.wording, label): [_dropout(model, *entry) for entry in tables.items()]
            for label, tables in (
                by_visit_and_title(dropout) if dropout is not None else {}
            ).items()
        },
        sections=[_visit_section(model, label, accuracy) for label in model.visits],
        reference=effects is not None and effects["reference"].iloc[0],
        command=command,
        reword=reword,
    )
