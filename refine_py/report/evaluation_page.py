"""The report on an evaluation."""

from __future__ import annotations

from typing import get_args

from refine_py.evaluation import Evaluation
from refine_py.evaluation.results import Statistic
from refine_py.report.evaluation_plots import plot_evaluation
from refine_py.report.rendering import render
from refine_py.report.style import svg


def evaluation_report(evaluation: Evaluation, command: str | None = None) -> str:
    """Make the report on an evaluation.

    Parameters
    ----------
    evaluation : Evaluation
        From `evaluate`.
    command : str, optional
        A command to show as the way to reproduce the page.

    Returns
    -------
    str
        HTML that needs no network and no other file.

    Examples
    --------
    >>> import refine_py as rp
    >>> study = rp.read_study(rp.simulate_study(100, 3), id="id", visit="week", items="item*")
    >>> result = rp.evaluate(study, "refine,ridge", resamples=2, ntree=20, seed=1, n_jobs=1)
    >>> "<h2>Means over all visits</h2>" in rp.report.evaluation_report(result)
    True
    """
    return render(
        "evaluation.html",
        evaluation=evaluation,
        tables={column: evaluation.overview(column) for column in get_args(Statistic)},
        figure=svg((11, 9.5), lambda figure: plot_evaluation(evaluation, figure=figure)),
        command=command,
    )
