"""Plots of an evaluation."""

from __future__ import annotations

from collections.abc import Sequence

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from refine_py.evaluation.results import Evaluation
from refine_py.report.evaluation_charts import Metric, metric_chart, panels, pareto_chart
from refine_py.report.style import draw


def plot_metric(
    evaluation: Evaluation,
    metric: Metric,
    methods: Sequence[str] | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw a score by visit, or the time by method, with the middle 95% of the resamples.

    Parameters
    ----------
    evaluation : Evaluation
        From `evaluate`.
    metric : {"forward", "backward", "cosine", "r2", "seconds"}
        The column of `evaluation.results` to draw.
    methods : list of str, optional
        The methods to show; all by default.
    ax : Axes, optional
        Where to draw; by default, on a new figure.

    Returns
    -------
    Axes
        Its `figure.savefig` writes the picture to a file.

    Examples
    --------
    >>> import refine_py as rp
    >>> study = rp.read_study(rp.simulate_study(100, 3), id="id", visit="week", items="item*")
    >>> result = rp.evaluate(study, "refine,ridge", resamples=2, ntree=20, seed=1, n_jobs=1)
    >>> rp.report.plot_metric(result, "forward").get_ylabel()
    'forward correlation'
    """
    chosen = evaluation.methods if methods is None else methods
    return draw(metric_chart(evaluation.shareable, metric, chosen), ax)


def plot_pareto(
    evaluation: Evaluation, methods: Sequence[str] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw forward against backward correlation, and ring the methods that none beats on both.

    Parameters
    ----------
    evaluation : Evaluation
        From `evaluate`.
    methods : list of str, optional
        The methods to show; all by default.
    ax : Axes, optional
        Where to draw; by default, on a new figure.

    Returns
    -------
    Axes
        Its `figure.savefig` writes the picture to a file.

    Examples
    --------
    >>> import refine_py as rp
    >>> study = rp.read_study(rp.simulate_study(100, 3), id="id", visit="week", items="item*")
    >>> result = rp.evaluate(study, "refine,ridge", resamples=2, ntree=20, seed=1, n_jobs=1)
    >>> rp.report.plot_pareto(result).get_ylabel()
    'backward correlation'
    """
    return draw(
        pareto_chart(evaluation.shareable, evaluation.methods if methods is None else methods), ax
    )


def plot_evaluation(evaluation: Evaluation, *, figure: Figure | None = None) -> dict[str, Axes]:
    """Draw the eight panels of the paper's Figure 2.

    Parameters
    ----------
    evaluation : Evaluation
        From `evaluate`.
    figure : Figure, optional
        Where to draw; by default, on a new one.

    Returns
    -------
    dict of Axes
        By their letters in the paper: a to e compare the methods, and f to h the ablations.
        One that has nothing to show is hidden.

    Examples
    --------
    >>> import refine_py as rp
    >>> study = rp.read_study(rp.simulate_study(100, 3), id="id", visit="week", items="item*")
    >>> result = rp.evaluate(study, "refine,ridge", resamples=2, ntree=20, seed=1, n_jobs=1)
    >>> "".join(rp.report.plot_evaluation(result))
    'abcdefgh'
    """
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=(11, 9.5), layout="constrained")
    axes = figure.subplot_mosaic([["a", "b", "c"], ["d", "e", "key"], ["f", "g", "h"]])
    key, charts, handles = axes.pop("key"), panels(evaluation.shareable), dict[str, Artist]()
    for letter, ax in axes.items():
        ax.set_visible(letter in charts)
        if letter in charts:
            lines, labels = draw(charts[letter], ax, legend=False).get_legend_handles_labels()
            handles = dict(zip(labels, lines, strict=True)) | handles
    key.axis("off")
    key.legend(handles.values(), handles, loc="center", frameon=False)
    return axes
