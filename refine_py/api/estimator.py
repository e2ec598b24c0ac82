"""REFINE as a scikit-learn regressor."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.metrics import make_scorer
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from refine_py.api.functions import refine_fit
from refine_py.api.matrices import split_columns
from refine_py.api.model import RefineModel
from refine_py.base.arrays import Floats, as_matrix, as_pandas, column_names, is_frame
from refine_py.base.checks import LARGEST_R_INTEGER
from refine_py.base.wording import quoted
from refine_py.core.assessment.accuracy import correlations, defined_mean, r_squared
from refine_py.core.cohort import Visit, unnamed_items
from refine_py.core.fit import predict
from refine_py.errors import InputError
from refine_py.tables.files.cells import texts
from refine_py.tables.layouts.records import Layout, Records
from refine_py.tables.study import prepare


def _mean_over_columns(
    measure: Callable[[Floats, Floats], Floats], y: Any, predicted: Any
) -> float:
    """Each column is scored on the subjects who have both an answer and a forecast."""
    truth, guess = as_matrix(y, "y"), as_matrix(predicted, "the predictions")
    if truth.shape != guess.shape:
        raise InputError(f"y has shape {truth.shape}, but the predictions have {guess.shape}")
    scores = []
    for observed, forecast in zip(truth.T, guess.T, strict=True):
        known = ~np.isnan(observed + forecast)
        if known.any():
            scores.append(measure(observed[known, None], forecast[known, None])[0])
    return defined_mean(np.array(scores))


def forward_correlation(y_true: Any, y_pred: Any) -> float:
    """The mean correlation between answers and forecasts over the columns, allowing dropout."""
    return _mean_over_columns(correlations, y_true, y_pred)


forward_correlation_scorer = make_scorer(forward_correlation)


class RefineRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Forecast follow-up questionnaires `y` from the baseline table `X`.

    `y` has (visit, item) columns, with NaN for a missed visit; a plain `y` is one visit. `z_idx`
    names or numbers the covariates. Left out, they are the text columns or, if `y`'s items are
    all columns of `X`, the other columns. An integer `random_state` is `refine_fit`'s `seed`, and
    the remaining parameters are those of `refine_fit` and `read_study`.

    `model_` is the fitted `RefineModel`; `B_`, `beta_`, `a_` and `intercept_` are labelled.
    """

    def __init__(
        self,
        z_idx: Any = None,
        *,
        ridge: float = 1e-6,
        pinv_tol: float | None = None,
        ntree: int = 1000,
        nodesize: int = 5,
        mtry: int | None = None,
        bootstrap: str = "by.root",
        samptype: str = "swr",
        na_action: str = "na.omit",
        rf_params: Mapping[str, Any] | None = None,
        learner: Any = "forest",
        reconstruction: str = "ols",
        decoder: str = "inverse",
        intercept: str = "r",
        totals: Mapping[str, Any] | None = None,
        incomplete: str = "drop",
        random_state: Any = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.z_idx = z_idx
        self.ridge = ridge
        self.pinv_tol = pinv_tol
        self.ntree = ntree
        self.nodesize = nodesize
        self.mtry = mtry
        self.bootstrap = bootstrap
        self.samptype = samptype
        self.na_action = na_action
        self.rf_params = rf_params
        self.learner = learner
        self.reconstruction = reconstruction
        self.decoder = decoder
        self.intercept = intercept
        self.totals = totals
        self.incomplete = incomplete
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any) -> RefineRegressor:
        if y is None:
            raise InputError("RefineRegressor requires y to be passed, but the target y is None")
        table = self._table(X, reset=True)
        y = as_pandas(y) if is_frame(y) else y
        answers = check_array(
            y, dtype=np.float64, ensure_2d=False, ensure_all_finite="allow-nan", input_name="y"
        )
        if len(answers) != len(table):
            raise InputError(f"X has {len(table)} rows, but y has {len(answers)}")
        self._y_ndim = answers.ndim
        self._y_columns = y.columns if isinstance(y, pd.DataFrame) else None
        self._y_is_series, self._y_name = isinstance(y, pd.Series), getattr(y, "name", None)
        answers = answers.reshape(len(answers), -1)

        blocks = self._visit_blocks(answers.shape[1])
        covariates = self._covariates(table, blocks)
        items = tuple(name for name in table if name not in covariates)
        visits = []
        for label, (positions, names) in blocks.items():
            values = answers[:, positions]
            rows = np.flatnonzero(~np.isnan(values).all(axis=1))
            asked = tuple(names or unnamed_items(items, positions))
            visits.append(Visit(label, asked, rows, values[rows]))
        self._y_positions = [positions for positions, _ in blocks.values()]
        records = _records(table, Layout(items, covariates), _text_columns(table), tuple(visits))

        options = self.get_params(deep=False)
        study = prepare(records, options.pop("incomplete"), missing_covariates="keep")
        seed = options.pop("random_state")
        if isinstance(seed, np.random.RandomState):
            seed = int(seed.randint(LARGEST_R_INTEGER))
        self.model_: RefineModel = refine_fit(study, seed=seed, **options | {"z_idx": None})
        return self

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
        names = getattr(self, "feature_names_in_", [f"x{k + 1}" for k in range(X.shape[1])])
        if len(set(names)) < len(names) or not len(X):
            raise InputError("X needs at least one row, and no column name twice")
        return pd.DataFrame(X).set_axis(list(names), axis=1)

    def _visit_blocks(self, width: int) -> dict[str, tuple[list[int], list[str]]]:
        """Each visit's columns of y, with their item names if they have any."""
        if not isinstance(self._y_columns, pd.MultiIndex):
            names = (
                column_names(pd.DataFrame(columns=self._y_columns))
                if self._y_columns is not None
                else None
            )
            return {"1": (list(range(width)), list(names or ()))}
        if self._y_columns.nlevels != 2 or not self._y_columns.is_unique:
            raise InputError("y's columns must be distinct (visit, item) pairs")
        blocks: dict[str, tuple[list[int], list[str]]] = {}
        for position, (visit, item) in enumerate(self._y_columns):
            positions, items = blocks.setdefault(str(visit), ([], []))
            positions.append(position)
            items.append(str(item))
        return blocks

    def _covariates(self, table: pd.DataFrame, blocks: Mapping[str, Any]) -> tuple[str, ...]:
        asked = {item for _, items in blocks.values() for item in items}
        if self.z_idx is not None:
            empty = pd.DataFrame(columns=table.columns, dtype=float)
            return tuple(table.columns[list(split_columns(empty, self.z_idx, 0)[1].z_idx)])
        if asked and asked <= set(table):
            return tuple(name for name in table if name not in asked)
        if asked & set(table):
            raise InputError(
                f"y's item {quoted(sorted(asked - set(table)))} is not a column of X, though "
                "others are, so the covariates cannot be told; name them with z_idx"
            )
        return tuple(_text_columns(table))

    def _forecast(self, X: Any, decode: bool) -> list[Floats]:
        return predict(self.model_, self._baseline(X), self.n_jobs, decode)

    def _baseline(self, X: Any) -> Floats:
        check_is_fitted(self)
        recipe = self.model_.recipe
        assert recipe is not None
        records = _records(self._table(X, reset=False), recipe.layout, list(recipe.levels))
        return recipe.encode(records, impute=recipe.incomplete == "impute")

    def predict(self, X: Any) -> Any:
        """Forecasts with the shape, the type and the labels of the `y` that was fitted."""
        check_is_fitted(self)
        forecasts = np.hstack(self._forecast(X, decode=True))
        values = forecasts[:, np.argsort(np.concatenate(self._y_positions))]
        if self._y_columns is not None:
            return pd.DataFrame(values, _index(X), self._y_columns)
        if self._y_is_series:
            return pd.Series(values[:, 0], _index(X), name=self._y_name)
        return values[:, 0] if self._y_ndim == 1 else values

    def predict_interval(self, X: Any, level: float = 0.9) -> pd.DataFrame:
        """Columns of (value, visit, item): the `forecast`, `lower` and `upper` bounds."""
        baseline = self._baseline(X)
        tables = self.model_.predict_interval(baseline, level, n_jobs=self.n_jobs)
        table = pd.concat(tables, axis=1, keys=self.model_.visits, names=["visit"])
        table = table.reorder_levels(["value", "visit", "item"], axis=1)
        return table if _index(X) is None else table.set_axis(_index(X))

    def score(self, X: Any, y: Any) -> float:
        """The mean R2 over visits and items, each on the subjects who answered it."""
        predicted = self.predict(X)
        if isinstance(y, pd.DataFrame) and self._y_columns is not None:
            y = y[self._y_columns]
        return _mean_over_columns(r_squared, y, predicted)

    def stabilize(self, X: Any) -> pd.DataFrame:
        """The stabilised baseline items, with (visit, item) columns."""
        check_is_fitted(self)
        tables = [pd.DataFrame(h, _index(X), self.model_.items) for h in self._forecast(X, False)]
        return pd.concat(tables, axis=1, keys=self.model_.visits, names=["visit", "item"])

    def contributions(self, X: Any) -> pd.DataFrame:
        """Each stabilised item's part in each forecast, with a row for each (subject, term).

        A subject's rows sum to the forecast. The term "(average)" is the forecast for the
        training mean, and an item's term is its distance from that mean times beta.
        """
        check_is_fitted(self)
        terms = ["(average)", *self.model_.items]
        tables = []
        for fit, stabilized in zip(self.model_.fits, self._forecast(X, decode=False), strict=True):
            mean = fit.stage.baseline_mean
            assert mean is not None
            parts = np.empty((len(stabilized), len(terms), len(fit.items)))
            parts[:, 0] = np.where(
                np.isnan(stabilized[:, :1]), np.nan, fit.stage.decode(mean[None])
            )
            parts[:, 1:] = (stabilized - mean)[:, :, None] * fit.stage.beta
            subjects = range(len(parts)) if _index(X) is None else _index(X).to_flat_index()
            rows = pd.MultiIndex.from_product([subjects, terms], names=["subject", "term"])
            tables.append(pd.DataFrame(parts.reshape(len(rows), -1), rows, list(fit.items)))
        table = pd.concat(tables, axis=1, keys=self.model_.visits, names=["visit", "item"])
        table = table.iloc[:, np.argsort(np.concatenate(self._y_positions))]
        return table if self._y_columns is None else table.set_axis(self._y_columns, axis=1)

    def _by_visit(self, table: Callable[[Any], Any]) -> dict[str, Any]:
        check_is_fitted(self)
        return {fit.label: table(fit) for fit in self.model_.fits}

    @property
    def B_(self) -> dict[str, pd.DataFrame]:
        """By visit: follow-up items x baseline items."""
        return self._by_visit(lambda fit: pd.DataFrame(fit.stage.B, fit.items, self.model_.items))

    @property
    def beta_(self) -> dict[str, pd.DataFrame]:
        """By visit: stabilised baseline items x follow-up items."""
        return self._by_visit(
            lambda fit: pd.DataFrame(fit.stage.beta, self.model_.items, fit.items)
        )

    @property
    def a_(self) -> dict[str, pd.Series]:
        """By visit: the reconstruction's intercept, for each baseline item."""
        return self._by_visit(lambda fit: pd.Series(fit.stage.a, self.model_.items))

    @property
    def intercept_(self) -> dict[str, pd.Series]:
        """By visit: the forecast is `stabilize(X)[visit] @ beta_[visit] + intercept_[visit]`."""
        return self._by_visit(
            lambda fit: pd.Series(fit.stage.level - fit.stage.a @ fit.stage.beta, fit.items)
        )


def _index(X: Any) -> Any:
    return X.index if isinstance(X, pd.DataFrame) else None


def _text_columns(table: pd.DataFrame) -> list[str]:
    kinds = {name: pd.api.types.infer_dtype(table[name]) for name in table}
    return [name for name, kind in kinds.items() if kind in ("string", "categorical")]


def _records(
    table: pd.DataFrame, layout: Layout, text: list[str], visits: tuple[Visit, ...] = ()
) -> Records:
    def numbers(names: list[str]) -> Floats:
        return check_array(
            as_matrix(table[names], "X"), ensure_all_finite="allow-nan", input_name="X"
        )

    covariates = {
        name: texts(table[name]) if name in text else numbers([name])[:, 0]
        for name in layout.covariates
    }
    keys = np.array([str(label) for label in table.index], dtype=object)[:, None]
    return Records(layout, keys, numbers(list(layout.items)), covariates, visits)
