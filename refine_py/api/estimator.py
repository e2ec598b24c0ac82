"""REFINE as a scikit-learn regressor."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self, SupportsIndex

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from refine_py.api.docstrings import with_shared_parameters
from refine_py.api.functions import refine_fit
from refine_py.api.model import RefineModel
from refine_py.api.scoring import in_order_of, mean_over_columns
from refine_py.base.arrays import Floats, Matrix, as_pandas, is_frame
from refine_py.base.checks import LARGEST_R_INTEGER
from refine_py.base.r_random import Seed
from refine_py.base.wording import listing
from refine_py.core.diagnostics.accuracy import r_squared
from refine_py.core.events import Events
from refine_py.core.forecasting.model import VisitModel
from refine_py.core.forecasting.predicting import predict
from refine_py.core.learners.registry import LearnerName
from refine_py.core.linear.stage import LinearStage
from refine_py.core.option_checks import Regressor
from refine_py.core.options import (
    ARGUMENTS,
    Bootstrap,
    Decoder,
    DropoutRule,
    Engine,
    Intercept,
    NaAction,
    ReconstructionName,
    SampleType,
    fit_options,
)
from refine_py.core.totals import Totals
from refine_py.errors import InputError
from refine_py.inputs.estimator import (
    Blocks,
    as_records,
    covariate_names,
    followup_visits,
    text_columns,
    visit_blocks,
)
from refine_py.inputs.matrices import ColumnChoice
from refine_py.inputs.studies import can_split
from refine_py.inputs.subjects import baselines, recipe_of
from refine_py.results.explanations import contribution_table
from refine_py.tables.arguments import Incomplete
from refine_py.tables.spec import TableSpec
from refine_py.tables.study import Study, prepare
from refine_py.tables.suspects.copies import as_repeats


@with_shared_parameters
class RefineRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Forecast follow-up questionnaires `y` from the baseline table `X`, in scikit-learn's way.

    Parameters
    ----------
    z_idx : list of int or str, optional
        The columns of X that are covariates. By default they are the columns that y does not
        name as items or, if it names none of them, the text columns. The prefixes that a
        `ColumnTransformer` adds are seen through.
    incomplete : {"use", "drop", "impute", "error"}, default "use"
        For a row with blanks: use every answer that it has, leave it out, fill in a few items from
        the others, or stop.
    random_state : int, RRandom or numpy RandomState, optional
        A number is `refine_fit`'s `seed`, and so gives R's trees.

    Attributes
    ----------
    model_ : RefineModel
        The fitted model, with its summary and verdicts.

    Examples
    --------
    >>> import refine_py as rp
    >>> from sklearn.model_selection import cross_val_score
    >>> study = rp.read_study(rp.simulate_study(100, 3), id="id", visit="week", items="item*")
    >>> regressor = rp.RefineRegressor(ntree=50, random_state=1)
    >>> cross_val_score(regressor, study.Y0, study.y, cv=3).shape
    (3,)
    """

    def __init__(
        self,
        z_idx: ColumnChoice = None,
        *,
        ridge: float = 1e-6,
        pinv_tol: float | None = None,
        ntree: int = 1000,
        nodesize: int = 5,
        mtry: int | None = None,
        bootstrap: Bootstrap = "by.root",
        samptype: SampleType = "swr",
        na_action: NaAction = "na.omit",
        rf_params: Mapping[str, object] | None = None,
        learner: LearnerName | Regressor = "forest",
        reconstruction: ReconstructionName = "ols",
        decoder: Decoder = "inverse",
        intercept: Intercept = "restore",
        totals: Totals | None = None,
        events: Events | None = None,
        treatment: str | None = None,
        engine: Engine = "python",
        incomplete: Incomplete = "use",
        random_state: Seed | np.random.RandomState = None,
        n_jobs: int | None = -1,
        interaction: bool = False,
        dropout: DropoutRule = "auto",
    ) -> None:
        for name, value in dict(locals()).items():
            if name != "self":
                setattr(self, name, value)

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        if type(self) is not RefineRegressor:
            return super().__reduce_ex__(protocol)
        return _unpickled_estimator, (), self.__getstate__()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Study | Matrix, y: Matrix | None = None) -> Self:
        """Fit REFINE. If that fails, the estimator is left unfitted.

        Parameters
        ----------
        X : data frame, matrix or Study
            The baselines, with a row for each subject. Text columns are covariates. A study
            brings its own answers and covariates.
        y : data frame or matrix
            The later answers, with NaN for a missed visit. Its columns are (visit, item) pairs,
            or (item, visit) as `pivot` gives them; plain columns are one visit. Where X and y
            both have ids as their index, rows are matched by id.

        Returns
        -------
        RefineRegressor
            This estimator.

        Examples
        --------
        >>> import refine_py as rp
        >>> table = rp.simulate_study(subjects=100, items=2, visits=2)
        >>> X = table[table.week == 0].set_index("id").drop(columns="week")
        >>> y = table[table.week > 0].pivot(index="id", columns="week", values=["item01", "item02"])
        >>> rp.RefineRegressor(ntree=50).fit(X, y).model_
        <RefineModel: 2 items, 2 covariates, visits 4, 8>
        """
        try:
            self.model_: RefineModel = self._fitted_model(X, y)
        except BaseException:
            for name in [
                key for key in vars(self) if key.endswith("_") or key.startswith(("_y_", "_X_"))
            ]:
                delattr(self, name)
            raise
        return self

    def _fitted_model(self, X: Any, y: Any) -> RefineModel:
        options = self.get_params(deep=False)
        incomplete, seed = options.pop("incomplete"), options.pop("random_state")
        if isinstance(seed, np.random.RandomState):
            seed = int(seed.randint(LARGEST_R_INTEGER))
        if isinstance(X, Study):
            if y is not None:
                raise InputError("a study holds its own answers; pass the study alone")
            study, blocks = X, self._read(X.Y0, X.y)[2]
        else:
            table, answers, blocks = self._read(X, y)
            study = self._study(table, answers, blocks, options.pop("z_idx"), incomplete)
        model = refine_fit(study, seed=seed, **options)
        # A visit with too few subjects is left out, and its columns stay blank.
        self._y_positions = [blocks[label][0] for label in model.visits]
        return model

    def _study(
        self, table: pd.DataFrame, answers: Floats, blocks: Blocks, z_idx: Any, incomplete: str
    ) -> Study:
        covariates = covariate_names(table, blocks, z_idx)
        items = table.drop(columns=list(covariates))
        visits = followup_visits(answers, blocks, items)
        # scikit-learn expects a fit on any number of rows.
        options = fit_options({name: getattr(self, name) for name in ARGUMENTS})
        accept = () if any(can_split(visit, options) for visit in visits) else ("small-visits",)
        spec = TableSpec(
            tuple(items), covariates, baseline="baseline", accept=accept, counts_blanks=False
        )
        is_ours = incomplete == "use" and self.na_action != "na.impute"
        records = as_records(table, spec, text_columns(table), visits)
        # Rows that were drawn again, as by an oversampler, are held out together.
        kept, repeats = as_repeats(records.answers, records.covariates.values(), visits)
        records = replace(records.subset(kept), visits=repeats)
        return prepare(records, incomplete, "drop" if is_ours else "keep")

    def _read(self, X: Any, y: Any) -> tuple[pd.DataFrame, Floats, Blocks]:
        """X, y and y's visits, while noting the form of both."""
        if y is None:
            raise InputError("RefineRegressor requires y to be passed, but the target y is None")
        table = self._table(X, reset=True)
        y = in_order_of(X, as_pandas(y) if is_frame(y) else y)
        answers = check_array(
            y, dtype=np.float64, ensure_2d=False, ensure_all_finite="allow-nan", input_name="y"
        )
        if len(answers) != len(table):
            raise InputError(f"X has {len(table)} rows, but y has {len(answers)}")
        self._y_ndim = answers.ndim
        self._y_columns = y.columns if isinstance(y, pd.DataFrame) else None
        self._y_is_series, self._y_name = isinstance(y, pd.Series), getattr(y, "name", None)
        answers = answers.reshape(len(answers), -1)
        blocks = visit_blocks(self._y_columns, answers.shape[1], list(table))
        return table, answers, blocks

    def _table(self, X: Any, reset: bool) -> pd.DataFrame:
        """X with text column names: its own, or x1, x2, ... A data frame is matched by name."""
        if is_frame(X):
            X = as_pandas(X)
            known = None if reset else getattr(self, "feature_names_in_", None)
            if known is not None and set(known) <= set(X.columns):
                X = X[known]
            validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            X = validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan")
        # shap sets these to None, for the columns to go by position.
        names = getattr(self, "feature_names_in_", None)
        if reset:
            self._X_names = names
        names = getattr(self, "_X_names", None) if names is None else names
        names = [f"x{k + 1}" for k in range(X.shape[1])] if names is None else names
        if len(set(names)) < len(names) or not len(X):
            raise InputError("X needs at least one row, and no column name twice")
        return pd.DataFrame(X).set_axis(list(names), axis=1)

    def _baseline(self, X: Any) -> Floats:
        check_is_fitted(self)
        recipe = recipe_of(self.model_._model)
        if isinstance(X, Study):
            return baselines(X, self.model_._model)
        table = self._table(X, reset=False)
        if not set(recipe.spec.covariates) <= set(table):
            # It was fitted on a study, whose Y0 has its text covariates encoded already.
            return baselines(table, self.model_._model)
        records = as_records(table, recipe.spec, list(recipe.levels))
        return recipe.encode(records, impute=recipe.incomplete == "impute")

    def _as_in_y(self, values: Floats) -> Floats:
        width = values.shape[1] if self._y_columns is None else len(self._y_columns)
        found = np.full((len(values), width), np.nan)
        found[:, np.concatenate(self._y_positions)] = values
        return found

    def _forecast(self, X: Any, decode: bool) -> list[Floats]:
        baseline = self._baseline(X)
        return predict(self.model_._model, baseline, self.n_jobs, decode)

    def predict(
        self, X: Study | Matrix, *, bounded: bool = True
    ) -> pd.DataFrame | pd.Series | Floats:
        """Forecast every visit's answers.

        Parameters
        ----------
        X : data frame, matrix or Study
            Baselines, with the training columns. A data frame is matched by name.
        bounded : bool, default True
            Keep each forecast within the answers that its item had in training.

        Returns
        -------
        DataFrame, Series or array
            With the type and the columns of the `y` that was fitted, and a row for each of X's.

        Examples
        --------
        >>> import refine_py as rp
        >>> study = rp.read_study(rp.simulate_study(100, 3), id="id", visit="week", items="item*")
        >>> rp.RefineRegressor(ntree=50).fit(study).predict(study)["8"].shape
        (100, 3)
        """
        forecasts = self._forecast(X, decode=True)
        if bounded:
            forecasts = [self.model_._model.bounded(*visit) for visit in enumerate(forecasts)]
        values = self._as_in_y(np.hstack(forecasts))
        if self._y_columns is not None:
            return pd.DataFrame(values, _index(X), self._y_columns)
        if self._y_is_series:
            return pd.Series(values[:, 0], _index(X), name=self._y_name)
        return values[:, 0] if self._y_ndim == 1 else values

    def predict_interval(
        self, X: Study | Matrix, level: float = 0.9, *, bounded: bool = True
    ) -> pd.DataFrame:
        """Forecast with bounds.

        Parameters
        ----------
        X : data frame, matrix or Study
            Baselines, with the training columns.
        level : float, default 0.9
            The share of real answers that the bounds should hold, from 0.5 to 0.99.
        bounded : bool, default True
            As for `predict`.

        Returns
        -------
        DataFrame
            Columns of (value, visit, item), where the values are `forecast`, `lower` and `upper`.

        Examples
        --------
        >>> import refine_py as rp
        >>> study = rp.read_study(rp.simulate_study(100, 3), id="id", visit="week", items="item*")
        >>> rp.RefineRegressor(ntree=50).fit(study).predict_interval(study)["lower"]["8"].shape
        (100, 3)
        """
        baseline = self._baseline(X)
        tables = self.model_.predict_interval(baseline, level, bounded=bounded, n_jobs=self.n_jobs)
        table = pd.concat(tables, axis=1, keys=self.model_.visits, names=["visit"])
        table = table.reorder_levels(["value", "visit", "item"], axis=1)
        return table if _index(X) is None else table.set_axis(_index(X))

    def score(
        self, X: Study | Matrix, y: Matrix | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """The mean R2 over visits and items, each on the subjects who answered it.

        Parameters
        ----------
        X : data frame, matrix or Study
            Baselines, with the training columns.
        y : data frame or matrix
            The answers, in the form that was fitted. A study brings its own.
        sample_weight : array, optional
            How much each row of X counts.

        Returns
        -------
        float
            1 for perfect forecasts, and 0 for guessing each item's average.

        Examples
        --------
        >>> import refine_py as rp
        >>> study = rp.read_study(rp.simulate_study(100, 3), id="id", visit="week", items="item*")
        >>> rp.RefineRegressor(ntree=50).fit(study.Y0, study.y).score(study.Y0, study.y) > 0
        True
        """
        predicted = self.predict(X)
        if y is None and isinstance(X, Study):
            y = X.y
        fitted = () if self._y_columns is None else self._y_columns
        if isinstance(y, pd.DataFrame) and (absent := [name for name in fitted if name not in y]):
            raise InputError(f"y lacks the fitted column {listing(absent, 3)}")
        return mean_over_columns(r_squared, y, predicted, sample_weight)

    def stabilize(self, X: Study | Matrix) -> pd.DataFrame:
        """The part of each baseline answer that is expected to last until each visit.

        Parameters
        ----------
        X : data frame, matrix or Study
            Baselines, with the training columns.

        Returns
        -------
        DataFrame
            Columns of (visit, baseline item).

        Examples
        --------
        >>> import refine_py as rp
        >>> study = rp.read_study(rp.simulate_study(100, 3), id="id", visit="week", items="item*")
        >>> list(rp.RefineRegressor(ntree=50).fit(study).stabilize(study)["8"])
        ['item01', 'item02', 'item03']
        """
        tables = [pd.DataFrame(h, _index(X), self.model_.items) for h in self._forecast(X, False)]
        return pd.concat(tables, axis=1, keys=self.model_.visits, names=["visit", "item"])

    def contributions(self, X: Study | Matrix) -> pd.DataFrame:
        """Split each forecast into the part that each stabilised item has in it.

        That is how beta decodes it, and not which answers drive it: for those, use
        `model_.explain` and `model_.drivers`.

        Parameters
        ----------
        X : data frame, matrix or Study
            Baselines, with the training columns.

        Returns
        -------
        DataFrame
            A row for each (subject, term); a subject's rows sum to the forecast. The term
            "(average)" is the forecast for the training mean, and an item's term is its distance
            from that mean times beta.

        Examples
        --------
        >>> import refine_py as rp
        >>> study = rp.read_study(rp.simulate_study(100, 2), id="id", visit="week", items="item*")
        >>> list(rp.RefineRegressor(ntree=50).fit(study).contributions(study).loc["P0001"].index)
        ['(average)', 'item01', 'item02']
        """
        baseline = self._baseline(X)
        subjects = range(len(baseline)) if _index(X) is None else _index(X).to_flat_index()
        table = contribution_table(self.model_._model, baseline, subjects, self.n_jobs)
        if self._y_columns is None:
            return table
        return pd.DataFrame(self._as_in_y(table.to_numpy()), table.index, self._y_columns)

    def _by_visit(
        self, table: Callable[[VisitModel, LinearStage], pd.DataFrame | pd.Series]
    ) -> dict[str, pd.DataFrame]:
        check_is_fitted(self)
        return {
            visit.label: table(visit, visit.needed_coefficients())
            for visit in self.model_._model.visits
        }

    @property
    def B_(self) -> dict[str, pd.DataFrame]:
        """By visit, the weights that reconstruct baseline items from follow-up items (rows)."""
        return self._by_visit(
            lambda visit, stage: pd.DataFrame(stage.B, visit.items, self.model_.items)
        )

    @property
    def beta_(self) -> dict[str, pd.DataFrame]:
        """By visit, the matrix that takes stabilised baseline items (rows) to follow-up items."""
        return self._by_visit(
            lambda visit, stage: pd.DataFrame(stage.beta, self.model_.items, visit.items)
        )

    @property
    def a_(self) -> dict[str, pd.Series]:
        """By visit, the reconstruction's intercept, for each baseline item."""
        return self._by_visit(lambda visit, stage: pd.Series(stage.a, self.model_.items))

    @property
    def intercept_(self) -> dict[str, pd.Series]:
        """By visit: unbounded, a forecast is `stabilize(X)[visit] @ beta_[visit]` plus this."""
        return self._by_visit(
            lambda visit, stage: pd.Series(stage.level - stage.a @ stage.beta, visit.items)
        )


def _index(X: Any) -> Any:
    if isinstance(X, Study):
        return X._index
    return X.index if isinstance(X, pd.DataFrame) else None


def _unpickled_estimator() -> RefineRegressor:
    return RefineRegressor()


# Pickles name this function at the top of the package, and no class, so that classes may move.
_unpickled_estimator.__module__ = "refine_py"
