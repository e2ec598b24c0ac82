"""One timed fit and predict, in a process of its own so that its peak memory is its own."""

from __future__ import annotations

import pickle
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np


def peak_megabytes() -> float:
    # Unlike getrusage, this does not start from the parent process's peak.
    status = Path("/proc/self/status").read_text()
    return int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) / 1024


def on_scikit_learn() -> tuple[Callable[..., Any], Callable[..., Any]]:
    """REFINE on scikit-learn's forest, with the settings of the author's Python file."""
    from sklearn.ensemble import RandomForestRegressor

    import refine_py

    def fit(*data: Any, ntree: int, seed: int, n_jobs: int) -> Any:
        forest = RandomForestRegressor(
            ntree, min_samples_leaf=5, max_features="sqrt", n_jobs=n_jobs
        )
        return refine_py.refine_fit(*data, learner=forest, seed=seed)

    return fit, refine_py.refine_predict


def functions(name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    if name == "scikit-learn":
        return on_scikit_learn()
    package = __import__("r_reference" if name == "R" else "refine_py")
    return package.refine_fit, package.refine_predict


def main(name: str, threads: str, folder: str) -> None:
    fit, predict = functions(name)
    data, n_jobs = pickle.loads(Path(folder, "input").read_bytes()), int(threads)
    predict(fit(*data, ntree=2, seed=1, n_jobs=n_jobs), data[0][:2], n_jobs=n_jobs)
    # Many rows take another kernel.
    predict(fit(*data, ntree=2, seed=1, n_jobs=n_jobs), data[0], n_jobs=n_jobs)
    idle = peak_megabytes()
    start, worked = time.perf_counter(), time.process_time()
    model = fit(*data, ntree=1000, seed=1, n_jobs=n_jobs)
    fitted, worked = time.perf_counter(), time.process_time() - worked
    forecasts = predict(model, data[0], n_jobs=n_jobs)
    result = {
        "fit": fitted - start,
        "predict": time.perf_counter() - fitted,
        "busy": worked / (fitted - start),
        "peak": peak_megabytes(),
        "added": peak_megabytes() - idle,
        "answers": [
            np.array(it) for it in (model.B_list, model.a_list, model.beta_list, forecasts)
        ],
    }
    if name == "port":
        moments = [(predict(model, row), time.perf_counter())[1] for row in data[0][:52, None]]
        result["one"] = 1000 * np.median(np.diff(moments))
    Path(folder, "output").write_bytes(pickle.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
