"""The report on a fitted model."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pandas as pd

from refine_py.api.driver_tables import (
    ASSOCIATIONS,
    driver_cautions,
    driver_headline,
    driver_tables,
    strongest,
)
from refine_py.api.dropout_tables import dropout_tables
from refine_py.api.model import RefineModel
from refine_py.api.summaries import (
    COMPARISON,
    cautions,
    comparison_table,
    effects_note,
    leading_effects,
    sites_note,
)
from refine_py.base.progress import watcher
from refine_py.base.wording import Message
from refine_py.core.assessment.drivers import Between
from refine_py.report.model_charts import (
    accuracy_chart,
    beta_chart,
    drivers_chart,
    event_chart,
    item_accuracy_chart,
    observed_chart,
)
from refine_py.report.rendering import render

MOST_SITE_ROWS, MOST_DRIVER_ROWS = 300, 20
# Each kind of warning, for a reader who has not seen the command.
HEADLINES = {
    "RankDeficientWarning": "Some follow-up items carry no information of their own",
    "UnstableInverseWarning": "The coefficients cannot be worked out reliably",
    "LostLevelWarning": "Some forecasts are too high or too low for everyone",
    "NoSplitWarning": "Everyone gets the same forecast",
    "RoundingTieWarning": "R may give slightly different forecasts",
    "DroppedRowsWarning": "Some data were left out",
    "CautionWarning": "Some figures are incomplete",
    "PrivacyWarning": "Too few people to hide any of them",
    "TableWarning": "Part of the file was passed over or reinterpreted",
}


def _visit_section(model: RefineModel, number: int) -> dict[str, Any]:
    fit = model.fits[number]

    charts = [item_accuracy_chart] if model.accuracies else []
    charts += [observed_chart] if model.training else []
    watcher().advance(1)
    table = model.accuracy().loc[fit.label] if model.accuracies else None
    if table is not None:
        table = table.assign(half_width=model.interval_half_widths(0.9)[number])
    return {
        "fit": fit,
        "uncertainty": model.uncertainties[number] if model.uncertainties else None,
        "remark": fit.learner._remark(),
        "beta": beta_chart(model, number),
        "charts": [chart(model, number) for chart in charts],
        "accuracy": table,
    }


def _driver_section(model: RefineModel, between: Between, table: pd.DataFrame) -> dict[str, Any]:
    shown = table["supported"].groupby("visit", sort=False).any()
    found = strongest(table)
    return {
        "headline": driver_headline(table, between),
        "cautions": list(
            map(Message, driver_cautions(model._fit, model._assessed, table, between))
        ),
        "rows": list(found[:MOST_DRIVER_ROWS].reset_index().itertuples()),
        "count": len(found),
        "by_visit": found.groupby("visit").size().to_dict(),
        "charts": [
            drivers_chart(model, model.visit_number(it), between) for it in shown.index[shown]
        ],
    }


def _leading_sites(model: RefineModel) -> list[Any]:
    """The totals' rows; or, without a total, the items'."""
    table = model.site_accuracy().reset_index()
    totals = table[table["item"].isin([it.name for it in model.scores])]
    return list((totals if len(totals) else table)[:MOST_SITE_ROWS].itertuples())


def model_report(
    model: RefineModel, command: str | None = None, reword: Callable[[str], str] = str
) -> str:
    """Make the report on a fitted model. It names no subject.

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
    summary = model.summary()
    watcher().begin("Drawing the report", len(model.fits))
    notices: dict[str, list[str]] = {}
    for notice in model.notices:
        notices.setdefault(HEADLINES.get(notice.category, "Note"), []).append(notice.message)
    return render(
        "model.html",
        model=model,
        codebook=model._fit.codebook,
        treatment=model._fit.treatment and model._fit.treatment.name,
        covariates=[model._fit.codebook.title(model.columns.names[index]) for index in model.z_idx],
        summary=summary,
        overview=accuracy_chart(model) if model.accuracies else None,
        cautions=[Message(text) for text in cautions(*model._parts)],
        dropouts=dropout_tables(model._fit, model._assessed),
        events=[(it, event_chart(model, it.name)) for it in model._fit.events],
        effects=leading_effects(model._fit),
        causal=effects_note(model._fit),
        comparison=comparison_table(model._fit, model._assessed),
        comparison_note=COMPARISON,
        sites=model._assessed.sites and _leading_sites(model),
        sites_note=model._assessed.sites and sites_note(model._assessed.sites),
        drivers=[
            _driver_section(model, *it) for it in driver_tables(model._fit, model._assessed).items()
        ],
        associations=ASSOCIATIONS,
        notices=notices,
        sections=[_visit_section(model, number) for number in range(len(model.fits))],
        command=command,
        reword=reword,
    )
