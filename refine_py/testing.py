"""For your own tests: assert that a fit equals R's, on a machine with R or without."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from refine_py.api.docstrings import with_shared_parameters
from refine_py.base.arrays import Matrix
from refine_py.base.files import Guard, PathLike
from refine_py.base.wording import listing
from refine_py.core.options import fit_options
from refine_py.errors import InputError
from refine_py.inputs.matrices import ColumnChoice, Followups, IndexBase
from refine_py.inputs.subjects import Baselines
from refine_py.interop import comparison, recording
from refine_py.interop.comparison import Comparison, Problem
from refine_py.tables.study import Study

__all__ = ["assert_matches_r"]

RECORD_AGAIN = "REFINE_RECORD_AGAIN"
_MAKER = "assert_matches_r"
# Simulated data differ in their last digits from one processor to another.
_SAME_INPUT = 1e-12


def _question(problem: Problem) -> dict[str, Any]:
    """All that R's answers depend on, by its name in a message."""
    cohort = problem.cohort
    found: dict[str, Any] = {"Y0": cohort.baseline, "z_idx": np.array(cohort.columns.z_idx)}
    for number, visit in enumerate(cohort.visits):
        found[f"followups[{number}]"] = np.column_stack([visit.rows, visit.values])
    options = fit_options(problem.options).by_name()
    for name in comparison.R_OPTIONS:
        value = problem.options.get(name) or {} if name == "rf_params" else options.get(name)
        found[name] = json.dumps(value, sort_keys=True, default=_plain)
    return found | {"Y0_new": problem.new, "seed": str(problem.seed)}


def _plain(value: Any) -> Any:
    """The one function among the options gives a bag's size, and is known by some of its values."""
    return (
        [float(value(n)) for n in (10, 100, 1000)]
        if callable(value)
        else np.asarray(value).tolist()
    )


def _is_same(now: Any, then: Any) -> bool:
    if not isinstance(now, np.ndarray) or not isinstance(then, np.ndarray):
        return type(now) is type(then) and now == then
    size = np.abs(then[np.isfinite(then)]).max(initial=0)
    return now.shape == then.shape and np.allclose(now, then, 0, _SAME_INPUT * size, equal_nan=True)


def _r_side(problem: Problem, folder: Path | None) -> dict[str, Any] | str:
    """R's answers, or why there are none."""
    asked = _question(problem)
    if folder and recording.has_recording(folder) and os.environ.get(RECORD_AGAIN) != "1":
        recorded = recording.read_recording(folder, _MAKER)
        then = recorded["question"]
        if changed := [k for k in asked | then if not _is_same(asked.get(k), then.get(k))]:
            return (
                f"The recording in {folder} is out of date: {listing(changed)} changed since it "
                f"was made. Where there is R, record it again by setting {RECORD_AGAIN}=1. If it "
                "is another fit's, give this one a folder of its own."
            )
        return recorded
    if folder:
        recording.check_room(folder, Guard())
    try:
        answers = problem.in_r()
    except comparison.BridgeUnavailableError as error:
        is_lacking = folder and not recording.has_recording(folder)
        lack = (
            f" There is no recording in {folder} either. {recording.NOT_IN_GIT}."
            if is_lacking
            else ""
        )
        return f"Nothing was compared, since R cannot be asked: {error}{lack}"
    if folder:
        recording.write_recording(folder, _MAKER, answers | {"question": asked}, Guard())
    return answers


@with_shared_parameters
def assert_matches_r(
    data: Study | Matrix | Mapping[str, Any] | Sequence[Any] | None = None,
    followups: Followups | None = None,
    z_idx: ColumnChoice = None,
    *,
    seed: int = 1,
    record: PathLike | None = None,
    Y0_new: Baselines | None = None,
    index_base: IndexBase = 0,
    n_jobs: int | None = -1,
    **options: object,
) -> Comparison:
    """Fail unless a fit's B, a, beta and forecasts equal those of the author's R code.

    The `AssertionError` says which of them differs, where, and by how much. It is also raised if
    there is neither R nor a recording, or if the data or options are not the recorded ones.

    Parameters
    ----------
    data : Study, dict, tuple or matrix
        A study, of which the complete forms are used. Or R's `Y0`, `followups` and `z_idx`: in a
        dict, in a tuple, or as three arguments.
    seed : int, default 1
        For both languages.
    record : str or Path, optional
        A folder for R's side of this one fit, which is participants' data. If it has no recording,
        R is asked and its answers are kept there. Otherwise they are replayed, and R is not needed.
        Set the environment variable REFINE_RECORD_AGAIN to 1 to ask R anew.
    Y0_new : matrix, data frame, Study or file name, optional
        The baselines to forecast from; by default, the fit's own.
    **options
        The options of `refine_fit` that R has, such as `ntree` and `rf_params`.

    Returns
    -------
    Comparison
        Its `record` is for your validation file.

    Examples
    --------
    >>> import refine_py as rp
    >>> data = rp.generate_synthetic_data(100, 3, 1, 2, seed=1)
    >>> rp.testing.assert_matches_r(data, seed=1, record="r_answers", ntree=20).agrees
    True
    """
    # pytest would print this function's arguments, which are participants' data.
    __tracebackhide__ = True
    Y0: Any = options.pop("Y0", data)
    if isinstance(Y0, Mapping) and followups is None:
        Y0, followups, z_idx = Y0.get("Y0"), Y0.get("followups"), Y0.get("z_idx", z_idx)
    elif isinstance(Y0, tuple | list) and followups is None and len(Y0) in (2, 3):
        given: list[Any] = [*Y0, z_idx]
        Y0, followups, z_idx = given[:3]
    if Y0 is None or seed is None:
        raise InputError("assert_matches_r needs a seed, and a study or R's Y0 and followups")
    problem = comparison.posed(Y0, followups, z_idx, Y0_new, seed, index_base, n_jobs, options)
    in_r = _r_side(problem, None if record is None else Path(record))
    if isinstance(in_r, str):
        raise AssertionError(in_r)
    if not (found := comparison.compared(problem, in_r)):
        raise AssertionError(str(found))
    return found
