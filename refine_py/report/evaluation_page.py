"""The report on an evaluation."""

from __future__ import annotations

from refine_py.evaluation import Evaluation
from refine_py.report.evaluation_plots import plot_evaluation
from refine_py.report.rendering import render, svg


def evaluation_report(evaluation: Evaluation, command: str | None = None) -> str:
    """The page for an evaluation, as HTML."""
    columns = ("mean", "lower", "upper", "difference", "difference_lower", "difference_upper")
    return render(
        "evaluation.html",
        evaluation=evaluation,
        tables={column: evaluation.overview(column) for column in columns},
        figure=svg((11, 9.5), lambda figure: plot_evaluation(evaluation, figure=figure)),
        command=command,
    )
