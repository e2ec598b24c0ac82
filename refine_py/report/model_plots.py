"""Plots of a fitted model. Each draws on `ax`, or on new axes, and returns them."""

from __future__ import annotations

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from refine_py.api.model import RefineModel
from refine_py.core.assessment.held_out import held_out_forecasts
from refine_py.core.linear.ridge import standardize
from refine_py.report.style import BLUE, GREY, ORANGE, label_ticks, ready

FADED = 0.15
MOST_POINTS = 3000
LOWEST_R2 = -1.0


def plot_beta(
    model: RefineModel, visit: str | int, *, standardized: bool = True, ax: Axes | None = None
) -> Axes:
    """Draw a visit's beta as a heat map. Entries that the data do not support are faded.

    Parameters
    ----------
    model : RefineModel
        A fitted model.
    visit : str or int
        The label of a visit, as in `model.visits`.
    standardized : bool, default True
        Show beta in standard deviations of the two items, and not in their own units.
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
    >>> model = rp.refine_fit(study, ntree=50, seed=1)
    >>> rp.report.plot_beta(model, visit=4).figure.savefig("beta.png")
    """
    ax, number = ready(ax), model.visit_number(visit)
    fit = model.fits[number]
    standardized = standardized and fit.stage.baseline_spread is not None
    beta = fit.stage.beta * (fit.stage.standardizer() if standardized else 1.0)
    limit = np.abs(beta).max() or 1.0
    scale = ScalarMappable(Normalize(-limit, limit), matplotlib.colormaps["RdBu_r"])
    colours = scale.to_rgba(beta)
    model.assess()
    if model.uncertainties:
        colours[..., 3] = np.where(model.uncertainties[number].supported, 1.0, FADED)
    ax.imshow(colours, interpolation="none", aspect="auto")
    ax.figure.colorbar(scale, ax=ax, label="standardised beta" if standardized else "beta")
    label_ticks(ax.xaxis, fit.items)
    label_ticks(ax.yaxis, model.items)
    ax.set(xlabel="follow-up item", ylabel="stabilised baseline item")
    return ax


def plot_accuracy(model: RefineModel, *, ax: Axes | None = None) -> Axes:
    """Draw the mean held-out R2 at each visit, beside that of carrying the baseline forward.

    Parameters
    ----------
    model : RefineModel
        A fitted model.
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
    >>> model = rp.refine_fit(study, ntree=50, seed=1)
    >>> rp.report.plot_accuracy(model).get_xlabel()
    'visit'
    """
    ax = ready(ax)
    model.accuracy()
    summary = model.summary()
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.plot(summary["r2"].to_numpy(), "o-", color=BLUE, label="REFINE")
    ax.plot(summary["carry_forward_r2"].to_numpy(), "s--", color=ORANGE, label="carry-forward")
    label_ticks(ax.xaxis, model.visits, room=70)
    ax.set(xlabel="visit", ylabel="held-out R², mean of items")
    ax.legend(frameon=False)
    return ax


def plot_item_accuracy(model: RefineModel, visit: str | int, *, ax: Axes | None = None) -> Axes:
    """Draw each item's and total's held-out R2, beside carry-forward. Under -1 is drawn at -1.

    Parameters
    ----------
    model : RefineModel
        A fitted model.
    visit : str or int
        The label of a visit, as in `model.visits`.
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
    >>> model = rp.refine_fit(study, ntree=50, seed=1)
    >>> len(rp.report.plot_item_accuracy(model, visit=4).get_yticks())
    3
    """
    ax = ready(ax)
    table = model.accuracy().loc[model.visits[model.visit_number(visit)]].clip(lower=LOWEST_R2)
    rows = np.arange(len(table))
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.hlines(rows, table["carry_forward_r2"], table["r2"], color="#cccccc", zorder=1)
    ax.plot(table["r2"], rows, "o", color=BLUE, markersize=5, label="REFINE")
    ax.plot(table["carry_forward_r2"], rows, "s", color=ORANGE, markersize=4, label="carry-forward")
    label_ticks(ax.yaxis, list(table.index))
    ax.set(xlabel="held-out R²", ylim=(len(table) - 0.5, -0.5))
    ax.legend(
        frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1), columnspacing=0.5
    )
    return ax


def plot_observed(model: RefineModel, visit: str | int, *, ax: Axes | None = None) -> Axes:
    """Draw a visit's answers against their held-out forecasts.

    Parameters
    ----------
    model : RefineModel
        Freshly fitted, since a saved model does not hold the answers.
    visit : str or int
        The label of a visit, as in `model.visits`.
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
    >>> model = rp.refine_fit(study, ntree=50, seed=1)
    >>> rp.report.plot_observed(model, visit=4).get_ylabel()
    'answer'
    """
    ax, number = ready(ax), model.visit_number(visit)
    cohort, options = model._assessed.training_data(model._fit, "this plot")
    forecasts = held_out_forecasts(cohort, options, cohort.visits[number], model.fits[number])
    answers, unit, jitter = cohort.visits[number].values, "", 0.18
    if len(np.unique(answers)) > 12 or (answers % 1).any():
        # Items in different units can only share a plot as standard scores.
        parts = standardize(answers)
        answers, forecasts = parts.values, (forecasts - parts.mean) / parts.spread
        unit, jitter = " (standard score)", 0.0
    known = np.isfinite(forecasts)
    observed, predicted = answers[known], forecasts[known]
    generator = np.random.default_rng(0)
    shown = generator.permutation(len(observed))[:MOST_POINTS]
    heights = observed[shown] + generator.uniform(-jitter, jitter, len(shown))
    ax.scatter(
        predicted[shown], heights, s=7, color=BLUE, alpha=0.25, linewidths=0, rasterized=True
    )
    ax.axline((answers.mean(),) * 2, slope=1, color=GREY, linewidth=0.8, label="perfect forecast")
    tenths = [rows for rows in np.array_split(np.argsort(predicted), 10) if len(rows)]
    means = [[values[rows].mean() for rows in tenths] for values in (predicted, observed)]
    ax.plot(*means, "o-", color=ORANGE, markersize=4, label="mean answer")
    ax.set(xlabel=f"held-out forecast{unit}", ylabel=f"answer{unit}")
    ax.legend(
        frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1), columnspacing=0.8
    )
    return ax
