"""refine-py's R-shaped calls, answered by the author's unmodified R code."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from r_reference import session
from r_reference.author import author_code, versions
from r_reference.exchange import Handle, Lookup, as_table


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
    """R's fit, with the fields of `refine_py.RefineModel`. Indices count from 0."""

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

    def save_rds(self, path: Any, compress: bool | str = True) -> None:
        """R's `saveRDS(fit, path)`."""
        save = "function(fit, path, compress) saveRDS(fit, path, compress = compress)"
        session.run_r(save, self.handle, str(path), compress)


def _matrix(data: Any) -> Any:
    if hasattr(data, "columns"):
        return data
    matrix = np.asarray(data)
    return matrix[:, None] if matrix.ndim == 1 else matrix


def _r_indices(indices: Any, index_base: int) -> Any:
    if index_base not in (0, 1):
        raise ValueError(f"index_base must be 0 (Python) or 1 (R), not {index_base!r}")
    values = np.ravel(indices)
    if index_base == 0 and (values.dtype == np.bool_ or (values < 0).any()):
        raise ValueError("with index_base=0, indices are positions from 0: no mask, none negative")
    return values + 1 if index_base == 0 else values


def refine_fit(
    Y0: Any,
    followups: Any,
    z_idx: Any = None,
    ridge: float = 1e-6,
    pinv_tol: float | None = None,
    ntree: int = 1000,
    nodesize: int = 5,
    mtry: int | None = None,
    bootstrap: str = "by.root",
    samptype: str = "swr",
    na_action: str = "na.omit",
    rf_params: Mapping[str, Any] | None = None,
    *,
    seed: Any = None,
    index_base: int = 0,
    n_jobs: int | None = -1,
) -> RModel:
    """Fit in R. `rf_params` takes any rfsrc option; `n_jobs` is left to R's own `rf.cores`."""
    if z_idx is not None and np.asarray(z_idx).dtype.kind == "U":
        names = as_table(Y0)[0].column_names
        z_idx = [names.index(name) + index_base for name in np.ravel(z_idx)]
    visits = list(followups.values() if isinstance(followups, Mapping) else followups)
    extras = dict(rf_params or {})
    if "na_action" in extras:
        extras["na.action"] = extras.pop("na_action")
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
    fitted = session.call("fit_model", author_code(), arguments, seed=seed)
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
    model: RModel, Y0_new: Any, *, seed: Any = None, n_jobs: int | None = -1
) -> list[Any]:
    """Predict in R, which matches columns by position. Rows that R drops come back as NaN."""
    rows = _matrix(Y0_new)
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


def generate_synthetic_data(N: int, d: int, q: int, T: int, *, seed: Any = None) -> dict[str, Any]:
    """R's simulated cohort, with 0-based indices."""
    data = session.call(
        "call_author", author_code(), "generate_synthetic_data", (N, d, q, T), seed=seed
    )
    followups = [{"Yt": visit["Yt"], "idx0": visit["idx0"] - 1} for visit in data["followups"]]
    return {"Y0": data["Y0"], "followups": followups, "z_idx": data["z_idx"] - 1}
