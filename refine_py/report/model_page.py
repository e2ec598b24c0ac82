"""The report on a fitted model."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from matplotlib.figure import Figure

from refine_py.api.model import RefineModel
from refine_py.base.progress import watcher
from refine_py.report import model_plots
from refine_py.report.rendering import render, svg
from refine_py.report.style import LONGEST_LABEL

# Each kind of warning, for a reader who has not seen the command.
HEADLINES = {
    "RankDeficientWarning": "Some follow-up items carry no information of their own",
    "UnstableInverseWarning": "The coefficients cannot be worked out reliably",
    "LostLevelWarning": "Some forecasts are too high or too low for everyone",
    "NoSplitWarning": "Everyone gets the same forecast",
    "RoundingTieWarning": "R may give slightly different forecasts",
    "DroppedRowsWarning": "Some data were left out",
    "TableWarning": "Part of the file was passed over or reinterpreted",
}


def _visit_section(model: RefineModel, number: int) -> dict[str, Any]:
    fit = model.fits[number]

    panels = [model_plots.plot_beta, model_plots.plot_item_accuracy, model_plots.plot_observed]
    # In inches. Fixed margins draw in half the time of matplotlib's automatic layout.
    names = [*model.items, *fit.items, *(score.name for score in model.scores)]
    labels = 0.2 + 0.08 * min(max(map(len, names)), LONGEST_LABEL)
    tall = min(max(2.6, 0.17 * model.dX), 6)
    edges = [(labels + 0.3, 4.4), (2 * labels + 5.1, 2.3), (2 * labels + 8.2, 2.9)]
    width, height = 2 * labels + 11.3, tall + labels + 0.7

    def draw(figure: Figure) -> None:
        count = 3 if model.training else 2 if model.accuracies else 1
        for plot, (left, wide) in zip(panels[:count], edges, strict=False):
            box = left / width, (labels + 0.3) / height, wide / width, tall / height
            plot(model, fit.label, ax=figure.add_axes(box))

    figure = svg((width, height), draw, layout=None)
    watcher().advance(1)
    table = model.accuracy().loc[fit.label] if model.accuracies else None
    if table is not None:
        table = table.assign(half_width=model.interval_half_widths(0.9)[number])
    return {
        "fit": fit,
        "uncertainty": model.uncertainties[number] if model.uncertainties else None,
        "remark": fit.learner._remark(),
        "figure": figure,
        "accuracy": table,
    }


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
    overview = None
    if model.accuracies:
        overview = svg((6.5, 2.8), lambda it: model_plots.plot_accuracy(model, ax=it.subplots()))
    notices: dict[str, list[str]] = {}
    for notice in model.notices:
        notices.setdefault(HEADLINES.get(notice.category, "Note"), []).append(notice.message)
    return render(
        "model.html",
        model=model,
        covariates=[model.columns.names[index] for index in model.z_idx],
        summary=summary,
        overview=overview,
        notices=notices,
        sections=[_visit_section(model, number) for number in range(len(model.fits))],
        command=command,
        reword=reword,
    )
