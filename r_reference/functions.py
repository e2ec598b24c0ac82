"""refine-py's R-shaped calls, answered by the author's unmodified R code."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, runtime_checkable

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from r_reference import session
from r_reference.author import author_code, versions
from r_reference.errors import RError
from r_reference.exchange import Handle, Lookup, as_array, as_table
from r_reference.session import Seed


class Table(Protocol):
    """A pandas, Polars or Arrow table."""

    @property
    def columns(self) -> Any: ...


Matrix = ArrayLike | Table


@runtime_checkable
class Study(Protocol):
    """Such as `refine_py.Study`."""

    @property
    def Y0(self) -> Any: ...
    @property
    def followups(self) -> Any: ...
    @property
    def z_idx(self) -> Any: ...


@dataclass(frozen=True)
class RForest:
    """One visit's forest, which stays in R."""

    handle: Handle = field(repr=False)

    def trees(self) -> list[tuple[Any, Any]]:
        """Each tree in preorder: split columns from 0 (-1 at a leaf), and thresholds."""
        nodes = session.call("describe_forest", self.handle)
        columns = np.concatenate([[0], nodes["used"]])[nodes["parmID"]] - 1
        starts = np.flatnonzero(np.diff(nodes["treeID"])) + 1
        return list(zip(np.split(columns, starts), np.split(nodes["contPT"], starts), strict=True))


@dataclass(frozen=True, eq=False)
class RModel:
    """A fit that stays in R, with R's fields. Indices count from 0.

    Attributes
    ----------
    B_list, a_list, beta_list : list of array
        Each visit's reconstruction of the baseline, Yt @ B + a, and B's inverse.
    h_models_list : list of RForest
        Each visit's forest.
    x_idx, z_idx : array of int
        The columns of Y0 that are items, and covariates.
    p_in, dX : int
        The numbers of columns, and of items.
    versions : dict
        The software that fitted it.
    handle
        The R object itself, for `run_r`.

    Examples
    --------
    >>> import r_reference
    >>> data = r_reference.generate_synthetic_data(100, 3, 1, 2, seed=1)
    >>> fit = r_reference.refine_fit(**data, ntree=20, seed=1)
    >>> fit.p_in, fit.dX
    (4, 3)
    """

    B_list: list[Any] = field(repr=False)
    a_list: list[Any] = field(repr=False)
    beta_list: list[Any] = field(repr=False)
    h_models_list: list[RForest] = field(repr=False)
    x_idx: Any
    z_idx: Any
    p_in: int
    dX: int
    versions: dict[str, str]
    handle: Handle = field(repr=False)

    def save_rds(self, path: str | os.PathLike[str], compress: bool | str = True) -> None:
        """Write the fit as R's `saveRDS` does.

        Parameters
        ----------
        path : str or Path
            The file to write.
        compress : bool or str, default True
            Or the name of a method: "gzip", "bzip2" or "xz".

        Examples
        --------
        >>> import r_reference
        >>> data = r_reference.generate_synthetic_data(100, 3, 1, 2, seed=1)
        >>> fit = r_reference.refine_fit(**data, ntree=20, seed=1)
        >>> fit.save_rds("fit.rds")
        """
        save = "function(fit, path, compress) saveRDS(fit, path, compress = compress)"
        session.run_r(save, self.handle, str(path), compress)


def _matrix(data: Any) -> Any:
    if hasattr(data, "columns"):
        return data
    matrix = as_array(data)
    return matrix[:, None] if matrix.ndim == 1 else matrix


def _r_indices(indices: Any, index_base: int) -> Any:
    if index_base not in (0, 1):
        raise ValueError(f"index_base must be 0 (Python) or 1 (R), not {index_base!r}")
    values = np.ravel(indices)
    if index_base == 0 and (values.dtype == np.bool_ or (values < 0).any()):
        raise ValueError("with index_base=0, indices are positions from 0: no mask, none negative")
    return values + 1 if index_base == 0 else values


def refine_fit(
    Y0: Matrix | Study,
    followups: Sequence[Mapping[str, Any]] | Mapping[str, Mapping[str, Any]] | None = None,
    z_idx: ArrayLike | None = None,
    ridge: float = 1e-6,
    pinv_tol: float | None = None,
    ntree: int = 1000,
    nodesize: int = 5,
    mtry: int | None = None,
    bootstrap: Literal["by.root", "by.user", "none"] = "by.root",
    samptype: Literal["swr", "swor"] = "swr",
    na_action: Literal["na.omit", "na.impute"] = "na.omit",
    rf_params: Mapping[str, object] | None = None,
    *,
    seed: Seed = None,
    index_base: Literal[0, 1] = 0,
    n_jobs: int | None = -1,
) -> RModel:
    """Fit with the author's R code. The arguments are those of `refine_py.refine_fit`.

    Parameters
    ----------
    Y0 : matrix, data frame or Study
        The baseline: a row for each subject, and a column for each item and covariate. A study
        brings its own `followups` and `z_idx`.
    followups : list of dict
        For each later visit, {"Yt": answers, "idx0": their rows of Y0}.
    z_idx : list of int or str, optional
        The columns of Y0 that are covariates.
    ridge, pinv_tol : float
        What is added for collinear items, and the singular value at which B's inverse is cut off.
    ntree, nodesize, mtry : int
        The number of trees, half the least size of a node that splits, and the columns tried there.
    bootstrap, samptype : str
        Whether each tree draws its rows, and whether with replacement.
    na_action : {"na.omit", "na.impute"}
        Whether subjects who lack a covariate are left out of the forest.
    rf_params : dict, optional
        Any further option of randomForestSRC's `rfsrc`.
    seed : int or RRandom, optional
        A number is given to `set.seed` first. An `RRandom` lends R its state, and advances with it.
    index_base : {0, 1}, default 0
        1 takes R's row and column numbers as they are.
    n_jobs : int
        Not used: R has its own option, `rf.cores`.

    Returns
    -------
    RModel
        For this package's `refine_predict`.

    Examples
    --------
    >>> import r_reference
    >>> data = r_reference.generate_synthetic_data(100, 3, 1, 2, seed=1)
    >>> fit = r_reference.refine_fit(**data, ntree=20, seed=1)
    >>> fit.beta_list[0].shape
    (3, 3)
    """
    if isinstance(Y0, Study):
        Y0, followups, z_idx = Y0.Y0, Y0.followups, Y0.z_idx
    if followups is None:
        raise TypeError("refine_fit needs followups, unless Y0 is a study")
    if z_idx is not None and np.asarray(z_idx).dtype.kind == "U":
        names = as_table(Y0)[0].column_names
        z_idx = [names.index(name) + index_base for name in np.ravel(z_idx)]
    visits = list(followups.values() if isinstance(followups, Mapping) else followups)
    extras = {
        name.replace("_", "."): list(value) if isinstance(value, tuple) else value
        for name, value in (rf_params or {}).items()
    }
    if callable(size := extras.get("sampsize")):
        most = max(len(visit["Yt"]) for visit in visits)
        extras["sampsize"] = Lookup([float(size(rows)) for rows in range(1, most + 1)])
    arguments = {
        "Y0": _matrix(Y0),
        "followups": tuple(
            {"Yt": _matrix(visit["Yt"]), "idx0": _r_indices(visit["idx0"], index_base)}
            for visit in visits
        ),
        "z_idx": None if z_idx is None or not np.size(z_idx) else _r_indices(z_idx, index_base),
        "ridge": ridge,
        "pinv_tol": pinv_tol,
        "ntree": ntree,
        "nodesize": nodesize,
        "mtry": mtry,
        "bootstrap": bootstrap,
        "samptype": samptype,
        "na.action": na_action,
        "rf_params": extras,
    }
    try:
        fitted = session.call("fit_model", author_code(), arguments, seed=seed)
    except RError as error:
        error.add_note(
            'If items have blanks, R cannot fit them: read the study with incomplete="drop".'
        )
        raise
    return RModel(
        B_list=fitted["B_list"],
        a_list=fitted["a_list"],
        beta_list=fitted["beta_list"],
        h_models_list=[RForest(handle) for handle in fitted["h_models_list"]],
        x_idx=fitted["x_idx"].astype(np.int64) - 1,
        z_idx=fitted["z_idx"].astype(np.int64) - 1,
        p_in=int(fitted["p_in"][0]),
        dX=int(fitted["dX"][0]),
        versions=versions(),
        handle=fitted["model"],
    )


def refine_predict(
    model: RModel, Y0_new: Matrix | Study, *, seed: Seed = None, n_jobs: int | None = -1
) -> list[Any]:
    """Forecast with the author's R code.

    Parameters
    ----------
    model : RModel
        From this package's `refine_fit`.
    Y0_new : matrix, data frame or Study
        Baselines. R matches their columns by position.
    seed : int or RRandom, optional
        A number is given to `set.seed` first. An `RRandom` lends R its state, and advances with it.
    n_jobs : int
        Not used: R has its own option, `rf.cores`.

    Returns
    -------
    list of array
        For each visit, subjects x items. Rows that R drops come back in place, as NaN.

    Examples
    --------
    >>> import r_reference
    >>> data = r_reference.generate_synthetic_data(100, 3, 1, 2, seed=1)
    >>> fit = r_reference.refine_fit(**data, ntree=20, seed=1)
    >>> r_reference.refine_predict(fit, data["Y0"])[0].shape
    (100, 3)
    """
    rows = _matrix(Y0_new.Y0 if isinstance(Y0_new, Study) else Y0_new)
    answer = session.call("predict_model", author_code(), model.handle, rows, seed=seed)
    table = as_table(rows)[0]
    missing = np.column_stack(
        [np.isnan(column.cast(pa.float64()).to_numpy()) for column in table.columns]
    )
    missing = missing[:, np.concatenate([model.x_idx, model.z_idx])]
    results = []
    for predictions, used in zip(answer["predictions"], answer["used"], strict=True):
        result = np.full((len(missing), predictions.shape[1]), np.nan)
        result[~missing[:, used - 1].any(axis=1)] = predictions
        results.append(result)
    return results


def generate_synthetic_data(N: int, d: int, q: int, T: int, *, seed: Seed = None) -> dict[str, Any]:
    """Simulate the example cohort with the author's R code.

    Parameters
    ----------
    N, d, q, T : int
        The numbers of subjects, items, covariates and later visits.
    seed : int or RRandom, optional
        A number is given to `set.seed` first. An `RRandom` lends R its state, and advances with it.

    Returns
    -------
    dict
        "Y0", "followups" and "z_idx". Indices count from 0.

    Examples
    --------
    >>> import r_reference
    >>> r_reference.generate_synthetic_data(100, 3, 1, 2, seed=1)["Y0"].shape
    (100, 4)
    """
    data = session.call(
        "call_author", author_code(), "generate_synthetic_data", (N, d, q, T), seed=seed
    )
    followups = [{"Yt": visit["Yt"], "idx0": visit["idx0"] - 1} for visit in data["followups"]]
    return {"Y0": data["Y0"], "followups": followups, "z_idx": data["z_idx"] - 1}
