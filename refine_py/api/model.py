"""The model as users hold it: R's fields, labelled tables, forecasts from files, and saving."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from refine_py.api.docstrings import with_shared_parameters
from refine_py.api.forecasts import forecast_parts, forecast_table
from refine_py.api.subjects import Baselines, baselines, identified_baselines
from refine_py.api.summaries import (
    accuracy_table,
    coefficient_table,
    options_text,
    summary_table,
    summary_text,
)
from refine_py.base.arrays import Floats, Ints
from refine_py.base.checks import check_choice
from refine_py.base.files import PathLike, replacing
from refine_py.base.names import Names
from refine_py.base.wording import counted, listing, option, quoted
from refine_py.core.assessment.cache import Assessments
from refine_py.core.assessment.uncertainty import Uncertainty
from refine_py.core.fit import Fit
from refine_py.core.learners.interface import Learner
from refine_py.core.predicting import predict
from refine_py.errors import InputError
from refine_py.model_file.reading import read_model
from refine_py.model_file.writing import check_savable, write_model
from refine_py.tables.accounting import accounting_table
from refine_py.tables.files.sheet import DecimalMark, FileOptions
from refine_py.tables.layouts.rows import shown
from refine_py.tables.study import INCOMPLETE, Codes, Incomplete, Keep, Source, TableFacts


def _held_by(holder: str, name: str, explanation: str) -> Any:
    """A field of one of the model's parts. Assigning to it gives this model a changed copy."""

    def assign(model: RefineModel, value: Any) -> None:
        setattr(model, holder, replace(getattr(model, holder), **{name: value}))

    return property(lambda model: getattr(getattr(model, holder), name), assign, doc=explanation)


class RefineModel:
    """A fitted REFINE model, from `refine_fit`, `load_model` or `interop.read_r_model`.

    For each later visit it predicts the *stabilised* baseline, which is the part of each baseline
    answer that lasts, and turns that into a forecast with one matrix, beta. `print(model)` shows
    how accurate the forecasts are, and whether beta can be trusted. Each list has an entry for
    each visit, and indices count from 0.

    Parameters
    ----------
    fit, table, assessed
        Internal: the frozen fit, what is known of its table, and the cache of its assessments.

    Examples
    --------
    >>> import refine_py as rp
    >>> table = rp.simulate_study(subjects=100, items=3, visits=2)
    >>> study = rp.read_study(table, id="id", visit="week", items="item*", covariates="age,sex")
    >>> rp.refine_fit(study, ntree=50, seed=1)
    <RefineModel: 3 items, 2 covariates, visits 4, 8>
    """

    def __init__(self, fit: Fit, table: TableFacts, assessed: Assessments) -> None:
        self._fit, self._table, self._assessed = fit, table, assessed

    seed = _held_by("_fit", "seed", "The number that reproduces the fit, if one does.")
    versions = _held_by("_fit", "versions", "The versions of the software that fitted it.")
    options = _held_by("_fit", "options", "The fit's options; None if it was converted from R.")
    notices = _held_by("_fit", "notices", "The warnings given while reading and fitting.")
    columns = _held_by("_fit", "columns", "The baseline's column names, and which are covariates.")
    fits = _held_by("_fit", "visits", "Each visit's linear stage and learner.")
    scores = _held_by("_fit", "scores", "The totals, each as a weight for every item.")
    bounds = _held_by("_fit", "bounds", "Each column's least and greatest training value.")
    recipe = _held_by("_table", "recipe", "How the training table was read, if there was one.")
    accounts = _held_by("_table", "accounts", "The rows of `accounting`.")
    training = _held_by("_assessed", "training", "The training data; None in a saved model.")
    accuracies = _held_by("_assessed", "accuracies", "`accuracy`'s arrays, once worked out.")
    uncertainties = _held_by("_assessed", "uncertainties", "`uncertainty`'s latest results.")

    @property
    def B_list(self) -> list[Floats]:
        """The weights that reconstruct baseline items (columns) from follow-up items (rows)."""
        return [visit.stage.B for visit in self._fit.visits]

    @property
    def a_list(self) -> list[Floats]:
        """That reconstruction's intercept, for each baseline item."""
        return [visit.stage.a for visit in self._fit.visits]

    @property
    def beta_list(self) -> list[Floats]:
        """B's inverse, which takes stabilised items (rows) to follow-up items (columns)."""
        return [visit.stage.beta for visit in self._fit.visits]

    @property
    def h_models_list(self) -> list[Learner]:
        """The forests, or other learners, that predict the stabilised items."""
        return [visit.learner for visit in self._fit.visits]

    @property
    def x_idx(self) -> Ints:
        """The baseline's columns that are items."""
        return np.array(self._fit.columns.x_idx, dtype=np.int64)

    @property
    def z_idx(self) -> Ints:
        """The baseline's columns that are covariates."""
        return np.array(self._fit.columns.z_idx, dtype=np.int64)

    @property
    def p_in(self) -> int:
        """The number of baseline columns."""
        return len(self._fit.columns.names)

    @property
    def dX(self) -> int:
        """The number of baseline items."""
        return len(self._fit.columns.items)

    @property
    def visits(self) -> list[str]:
        """The labels of the visits that it forecasts."""
        return [visit.label for visit in self._fit.visits]

    @property
    def items(self) -> list[str]:
        """The names of the baseline items."""
        return list(self._fit.columns.items)

    @property
    def accounting(self) -> pd.DataFrame:
        """Who was used at each visit; empty unless the model was fitted from a table."""
        return accounting_table(self._table.accounts)

    def __repr__(self) -> str:
        size = f"{counted(self.dX, 'item')}, {counted(len(self.z_idx), 'covariate')}"
        return f"<RefineModel: {size}, visits {listing(self.visits)}>"

    def __str__(self) -> str:
        self.assess()
        return summary_text(self._fit, self._table, self._assessed)

    @with_shared_parameters
    def predict(
        self,
        data: Baselines,
        *,
        interval: float | None = None,
        id: Names = None,
        visit: str | None = None,
        baseline: str | float | None = None,
        covariates_file: Source | None = None,
        missing: Codes = None,
        keep: Keep | None = None,
        incomplete: Incomplete | None = None,
        sep: str | None = None,
        decimal: DecimalMark | None = None,
        encoding: str = "utf-8-sig",
        sheet: str | None = None,
        n_jobs: int | None = -1,
    ) -> pd.DataFrame:
        """Forecast each subject's items and totals at every visit.

        A table is read the way that the training table was, unless the arguments say otherwise.

        Parameters
        ----------
        data : file name, data frame, Study or matrix
            Baselines alone, or a table in the training layout. A matrix has the training columns
            in order, and its subjects are numbered from 1.
        interval : float, optional
            Add bounds that hold this share of real answers, from 0.5 to 0.99.
        id : str or list of str, optional
            The column or columns that identify a subject.
        visit : str, optional
            The column of visits.
        baseline : str or number, optional
            The visit whose rows are the baselines.
        covariates_file : file name or data frame, optional
            A second table, with covariates by id.
        missing : list or str, optional
            Further codes that mean a missing answer, such as [777, 999].
        keep : {"first", "last"}, optional
            Which row to use for a subject who has several.
        incomplete : {"drop", "impute", "error"}, optional
            For a subject who lacks a value: leave the forecast blank, fill in missing items from
            the others, or stop.
        sep : str, optional
            A text file's separator, if it is not a comma, semicolon, tab or bar.
        decimal : {".", ","}, optional
            The decimal mark, where the file leaves it open.
        encoding : str, default "utf-8-sig"
            A text file's encoding, such as "cp1252".
        sheet : str, optional
            The worksheet, or the data frame in an R workspace.

        Returns
        -------
        DataFrame
            A row for each visit and subject: the id, the visit, the items and the totals. With
            `interval`, each forecast also has a `_lower` and an `_upper` column.

        Examples
        --------
        >>> import refine_py as rp
        >>> table = rp.simulate_study(subjects=100, items=2, visits=2)
        >>> study = rp.read_study(table, id="id", visit="week", items="item*")
        >>> list(rp.refine_fit(study, ntree=50, seed=1).predict(table))
        ['id', 'week', 'item01', 'item02']
        """
        fit, recipe = self._fit, self._table.recipe
        incomplete = incomplete or cast(Incomplete, recipe.incomplete if recipe else "drop")
        check_choice(option("incomplete"), incomplete, INCOMPLETE)
        widths = None if interval is None else self.interval_half_widths(interval)
        matrix, keys, key_names = identified_baselines(
            data, fit.columns, recipe, incomplete == "impute",
            id=id, visit=visit, baseline=baseline, covariates_file=covariates_file,
            missing=missing, keep=keep, sep=sep, decimal=decimal, sheet=sheet,
            encoding=None if encoding == FileOptions.encoding else encoding,
        )  # fmt: skip
        if incomplete == "error" and np.isnan(matrix).any():
            row, column = np.argwhere(np.isnan(matrix))[0]
            raise InputError(
                f"{fit.columns.names[column]!r} is missing for id {shown(keys)[row]}; pass "
                f"{option('incomplete', 'drop')} to leave such forecasts blank, or "
                f"{option('incomplete', 'impute')} to fill the items"
            )
        return forecast_table(fit, matrix, keys, key_names, widths, n_jobs)

    def _baselines(self, data: Baselines) -> Floats:
        return baselines(data, self._fit.columns, self._table.recipe)

    @with_shared_parameters
    def predict_interval(
        self, Y0_new: Baselines, level: float = 0.9, *, n_jobs: int | None = -1
    ) -> list[pd.DataFrame]:
        """Forecast with bounds, as a table for each visit.

        Parameters
        ----------
        level : float, default 0.9
            The share of real answers that the bounds should hold, from 0.5 to 0.99.

        Returns
        -------
        list of DataFrame
            Columns of (value, item), where the values are `forecast`, `lower` and `upper`.

        Examples
        --------
        >>> import refine_py as rp
        >>> data = rp.generate_synthetic_data(100, 3, 1, 2, seed=1)
        >>> rp.refine_fit(**data, ntree=50).predict_interval(data["Y0"])[0]["upper"].shape
        (100, 3)
        """
        widths = self.interval_half_widths(level)
        tables = forecast_parts(self._fit, self._baselines(Y0_new), widths, n_jobs)
        return [pd.concat(parts, axis=1, names=["value", "item"]) for parts in tables]

    @with_shared_parameters
    def stabilize(self, Y0_new: Baselines, *, n_jobs: int | None = -1) -> list[Floats]:
        """The part of each baseline answer that is expected to last until each visit.

        Parameters
        ----------
        ...

        Returns
        -------
        list of array
            For each visit, subjects x baseline items. The forecast is (this - a) @ beta.

        Examples
        --------
        >>> import refine_py as rp
        >>> data = rp.generate_synthetic_data(100, 3, 1, 2, seed=1)
        >>> rp.refine_fit(**data, ntree=50).stabilize(data["Y0"])[0].shape
        (100, 3)
        """
        return predict(self._fit, self._baselines(Y0_new), n_jobs, decode=False)

    def summary(self) -> pd.DataFrame:
        """How good the model is at each visit.

        Returns
        -------
        DataFrame
            A row for each visit: its subjects, the means over items of `accuracy`, and the
            verdict on beta. A model converted from R has the subjects alone.

        Examples
        --------
        >>> import refine_py as rp
        >>> model = rp.refine_fit(**rp.generate_synthetic_data(100, 3, 1, 2, seed=1), ntree=50)
        >>> model.summary()["subjects"].tolist()
        [80, 60]
        """
        self.assess()
        return summary_table(self._fit, self._assessed)

    def accuracy(self) -> pd.DataFrame:
        """How well each item and total is forecast for subjects who were held out of training.

        Returns
        -------
        DataFrame
            By (visit, item): `correlation` and `r2`, and the same for carrying the baseline
            forward. R2 is 1 for a perfect forecast, and 0 for guessing the visit's average.

        Examples
        --------
        >>> import refine_py as rp
        >>> model = rp.refine_fit(**rp.generate_synthetic_data(100, 3, 1, 2, seed=1), ntree=50)
        >>> list(model.accuracy())
        ['correlation', 'r2', 'carry_forward_correlation', 'carry_forward_r2']
        """
        return accuracy_table(self._fit, self._assessed.accuracy(self._fit))

    def coefficients(self) -> pd.DataFrame:
        """Beta as a long table, with how far each entry can be trusted.

        Returns
        -------
        DataFrame
            A row for each visit, baseline item and follow-up item, with `beta`, its
            `standardized` value and `B`. Where beta's uncertainty is known, also `lower` and
            `upper` at the stated `level`, `sign_stability`, `supported` and the `verdict`.

        Examples
        --------
        >>> import refine_py as rp
        >>> model = rp.refine_fit(**rp.generate_synthetic_data(100, 3, 1, 2, seed=1), ntree=50)
        >>> model.coefficients()["level"].unique().tolist()
        [0.95]
        """
        self.assess()
        return coefficient_table(self._fit, self._assessed)

    def uncertainty(
        self, resamples: int | None = None, level: float | None = None, seed: int | None = None
    ) -> dict[str, Uncertainty]:
        """Intervals for beta and a verdict on it, from resampling the subjects.

        With no argument it gives the latest result, which is the one that is shown and saved.

        Parameters
        ----------
        resamples : int, optional
            How often to redraw the subjects; 500 by default. With 0, the model goes without
            intervals and verdicts, which saves minutes where there are hundreds of items.
        level : float, optional
            The intervals' confidence level; 0.95 by default.
        seed : int, optional
            For the resamples; 0 by default. R's stream is not touched.

        Returns
        -------
        dict of Uncertainty
            By the visit's label.

        Examples
        --------
        >>> import refine_py as rp
        >>> model = rp.refine_fit(**rp.generate_synthetic_data(100, 3, 1, 2, seed=1), ntree=50)
        >>> model.uncertainty(resamples=100, level=0.8)["1"].lower.shape
        (3, 3)
        """
        settings = {"resamples": resamples, "level": level, "seed": seed}
        given = {name: value for name, value in settings.items() if value is not None}
        return dict(zip(self.visits, self._assessed.uncertainty(self._fit, **given), strict=False))

    def interval_half_widths(self, level: float) -> list[Floats]:
        """How far the forecast intervals reach either way.

        Parameters
        ----------
        level : float
            The share of real answers that they should hold, from 0.5 to 0.99.

        Returns
        -------
        list of array
            For each visit, a width for each item and then each total. It is infinite where there
            were too few subjects for the level.

        Examples
        --------
        >>> import refine_py as rp
        >>> model = rp.refine_fit(**rp.generate_synthetic_data(100, 3, 1, 2, seed=1), ntree=50)
        >>> model.interval_half_widths(0.9)[0].shape
        (3,)
        """
        return [found.half_width(level) for found in self._assessed.accuracy(self._fit)]

    def assess(self) -> None:
        """Work out the accuracy and the verdicts now, if the training data are still at hand.

        Examples
        --------
        >>> import refine_py as rp
        >>> model = rp.refine_fit(**rp.generate_synthetic_data(100, 3, 1, 2, seed=1), ntree=50)
        >>> model.assess()
        >>> len(model.uncertainties)
        2
        """
        self._assessed.complete(self._fit)

    def describe_options(self) -> str:
        """How the model was fitted, in a few words.

        Returns
        -------
        str
            The learner, each choice that departs from R, and the seed.

        Examples
        --------
        >>> import refine_py as rp
        >>> data = rp.generate_synthetic_data(100, 3, 1, 2, seed=1)
        >>> rp.refine_fit(**data, ntree=50, intercept="restore", seed=7).describe_options()
        'forest, 50 trees, intercept restore, seed 7'
        """
        return options_text(self._fit)

    def visit_number(self, visit: str | int) -> int:
        """Find a visit's place in the model's lists.

        Parameters
        ----------
        visit : str or int
            Its label, as in `visits`.

        Returns
        -------
        int
            Counted from 0.

        Examples
        --------
        >>> import refine_py as rp
        >>> study = rp.read_study(rp.simulate_study(100), id="id", visit="week", items="item*")
        >>> rp.refine_fit(study, ntree=50).visit_number(8)
        1
        """
        if str(visit) not in self.visits:
            raise InputError(f"there is no visit {visit!r}; the visits are {quoted(self.visits)}")
        return self.visits.index(str(visit))

    def save(self, path: PathLike) -> None:
        """Write the model file, with its verdicts and intervals. Every later release opens it.

        It holds no ids, but a forest is participants' data, since it holds their follow-up answers.
        Share it only with those who may see the data.

        Parameters
        ----------
        path : str or Path
            The file to write. A failure leaves what was there before.

        Examples
        --------
        >>> import refine_py as rp
        >>> model = rp.refine_fit(**rp.generate_synthetic_data(100, 3, 1, 2, seed=1), ntree=50)
        >>> model.save("model.refine")
        """
        check_savable(self._fit)
        with replacing(path) as scratch:
            self._write(scratch)

    def _write(self, path: Path) -> None:
        self.assess()
        with path.open("wb") as stream:
            write_model(self._fit, self._table, self._assessed, stream)


def load_model(path: PathLike) -> RefineModel:
    """Open a model file. Nothing in it is executed, and every size and index is checked.

    Parameters
    ----------
    path : str or Path
        A file from `RefineModel.save` or `refine-py fit`, of this release or an earlier one.

    Returns
    -------
    RefineModel
        With the forecasts, intervals and verdicts that it was saved with.

    Examples
    --------
    >>> import refine_py as rp
    >>> rp.refine_fit(**rp.generate_synthetic_data(100, 3, 1, 2), ntree=50).save("model.refine")
    >>> rp.load_model("model.refine")
    <RefineModel: 3 items, 1 covariate, visits 1, 2>
    """
    with open(path, "rb") as stream:
        return RefineModel(*read_model(stream, str(path)))
