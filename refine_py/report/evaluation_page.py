"""The report on an evaluation."""

from __future__ import annotations

from refine_py.base.wording import spell
from refine_py.evaluation.results import ALL_VISITS, REFERENCE, Evaluation
from refine_py.report.evaluation_charts import panels
from refine_py.report.participant_tables import about
from refine_py.report.rendering import render
from refine_py.report.tables import Table, measure, score, table_of

MEANINGS = {
    "refine": "REFINE, with the options above.",
    "refine-blend": "REFINE with its forest blended with a ridge regression.",
    "refine-refit": "An ablation: beta comes from a regression, and is not the inverse of B.",
    "refine-linear": "An ablation: least squares stands in for the forest.",
    "ridge": "A plain linear regression, steadied by a penalty.",
    "carry-forward": "The guess that nothing changes from baseline.",
    "xgboost": "Boosted decision trees.",
    "gpboost": "Boosted decision trees, with a level of their own for each subject.",
    "mgcv": "An additive model, with a smooth curve for each baseline column.",
    "aicnn": "A small neural network.",
}
HEADINGS = {"r2": "R²", "forward": "Forward", "backward": "Backward", "cosine": "Cosine"}


def _scores(evaluation: Evaluation, differences: bool) -> Table:
    summary = evaluation.summary()
    columns = (
        ["difference", "difference_lower", "difference_upper"]
        if differences
        else ["mean", "lower", "upper"]
    )
    wide = summary[summary["visit"] == ALL_VISITS].pivot(
        index="method", columns="metric", values=columns
    )
    endings = dict(zip(columns, ("", "_lower", "_upper"), strict=True))
    wide.columns = [metric + endings[column] for column, metric in wide.columns]
    totals = {
        result: f"{result.removesuffix(': r2')}, R²"
        for result in evaluation.results
        if result.endswith(": r2")
    }
    form = "+z.3f" if differences else "z.3f"
    cells = {heading: score(name, form=form) for name, heading in (HEADINGS | totals).items()}
    methods = [method for method in evaluation.methods if not (differences and method == REFERENCE)]
    return table_of(
        wide.loc[methods],
        "Method",
        lambda row: row["method"],
        cells | {"Seconds": measure("seconds")},
    )


def evaluation_report(evaluation: Evaluation, command: str | None = None) -> str:
    """Make the report on an evaluation. It is shareable.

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
    evaluation = evaluation.shareable
    compared = REFERENCE in evaluation.methods and len(evaluation.methods) > 1
    model = f"REFINE with {evaluation.options}" if evaluation.options else "REFINE"
    return render(
        "evaluation.html",
        evaluation=evaluation,
        about=about(
            evaluation.participants, evaluation.wording, model, evaluation.warnings,
            lambda text: spell(text, "terminal" if command else "python"),
        ),
        means=_scores(evaluation, differences=False),
        differences=compared and _scores(evaluation, differences=True),
        meanings={name: MEANINGS[name] for name in evaluation.methods if name in MEANINGS},
        panels=list(panels(evaluation).values()),
        command=command,
    )  # fmt: skip
