"""Plots of a fitted model. Each draws on `ax`, or on new axes, and returns them.

Like the pages' charts they are shareable, except for one patient's forecast.
"""

from __future__ import annotations

from matplotlib.axes import Axes

from refine_py.api.model import RefineModel
from refine_py.base.wording import quoted
from refine_py.core.diagnostics.sources import Between
from refine_py.errors import InputError, silenced
from refine_py.inputs.patients import Followed
from refine_py.report.model_charts import (
    accuracy_chart,
    beta_chart,
    course_chart,
    drivers_chart,
    item_accuracy_chart,
    observed_chart,
)
from refine_py.report.style import draw


def _label(model: RefineModel, visit: str | int) -> str:
    if str(visit) not in model.visits:
        raise InputError(f"there is no visit {visit!r}; the visits are {quoted(model.visits)}")
    return str(visit)


def plot_drivers(
    model: RefineModel, visit: str | int, *, between: Between = "items", ax: Axes | None = None
) -> Axes:
    """Draw a visit's supported drivers as a heat map, in standard deviations.

    A row is a baseline column, and a column a later item. Grey is not supported, and white could
    not be tested.

    Parameters
    ----------
    model : RefineModel
        A fitted model.
    visit : str or int
        The label of a visit, as in `model.visits`.
    between : {"items", "totals"}, default "items"
        As for `RefineModel.drivers`.
    ax : Axes, optional
        Where to draw; by default, on a new figure.

    Returns
    -------
    Axes
        Its `figure.savefig` writes the picture to a file.

    Examples
    --------
    >>> import refine_py as rp
    >>> study = rp.read_study(rp.simulate_study(400, 3), id="id", visit="week", items="item*")
    >>> model = rp.refine_fit(study, ntree=50, seed=1)
    >>> rp.report.plot_drivers(model, visit=4).figure.savefig("drivers.png")
    """
    with silenced():
        # It says why if there are none.
        model.drivers(between)
    return draw(drivers_chart(model.describe(), _label(model, visit), between), ax)


def plot_beta(
    model: RefineModel,
    visit: str | int,
    *,
    standardized: bool = True,
    exact: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw a visit's beta as a heat map. An entry is faded unless its interval excludes zero.

    Beta is the method's decoder. For which item predicts which, use `plot_drivers`.

    Parameters
    ----------
    model : RefineModel
        A fitted model.
    visit : str or int
        The label of a visit, as in `model.visits`.
    standardized : bool, default True
        Show beta in standard deviations of the two items, and not in their own units.
    exact : bool, default False
        Draw beta as it is, and not rounded or withheld for sharing. The picture is then
        participants' data.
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
    # It says why if there is none.
    _ = model.beta_list
    chart = beta_chart(model.describe(), _label(model, visit), standardized, exact)
    if chart.withheld:
        chart = chart._replace(withheld=f"{chart.withheld} To see it yourself, pass exact=True.")
    return draw(chart, ax)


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
    return draw(accuracy_chart(model.describe()), ax)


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
    return draw(item_accuracy_chart(model.describe(), _label(model, visit)), ax)


def plot_observed(model: RefineModel, visit: str | int, *, ax: Axes | None = None) -> Axes:
    """Draw the mean answer in each band of the held-out forecast, each item about its own mean.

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
    >>> rp.report.plot_observed(model, visit=4).get_ylabel()
    'answer (standard score)'
    """
    return draw(observed_chart(model.describe(), _label(model, visit)), ax)


def plot_forecast(
    model: RefineModel,
    data: Followed,
    id: str | int | None = None,
    *,
    item: str | None = None,
    interval: float = 0.9,
    update: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw one patient's baseline, answers so far, forecasts and bands. It is that patient's data.

    Parameters
    ----------
    model : RefineModel
        A fitted model.
    data : file name, data frame or Study
        The patient's baseline and any later answers, as for `RefineModel.predict`.
    id : str or int, optional
        Which patient, if the data hold several.
    item : str, optional
        The item or total to draw. By default it is the first total, or else the first item.
    interval : float, default 0.9
        The share of real answers that the band should hold.
    update : bool, default True
        Let each forecast use the patient's latest earlier visit.
    ax : Axes, optional
        Where to draw; by default, on a new figure.

    Returns
    -------
    Axes
        Its `figure.savefig` writes the picture to a file.

    Examples
    --------
    >>> import refine_py as rp
    >>> table = rp.simulate_study(100, 3)
    >>> study = rp.read_study(table, id="id", visit="week", items="item*")
    >>> model = rp.refine_fit(study, ntree=50, totals={"severity": "item*"})
    >>> rp.report.plot_forecast(model, table[table.week <= 4], "P0001").get_ylabel()
    'severity'
    """
    described = model.describe()
    return draw(
        course_chart(described, described.course(data, id, item, interval, update), interval), ax
    )
