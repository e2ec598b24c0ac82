"""The port beside the author's R code, on the same data and seed."""

from __future__ import annotations

import math
import re
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

import r_reference
from r_reference import author
from refine_py.api.docstrings import with_shared_parameters
from refine_py.api.functions import load_kernels, refine_fit, refine_predict
from refine_py.base.arrays import Floats, Matrix
from refine_py.base.r_random import RRandom, resolve_seed
from refine_py.base.wording import Message, listing, marked, nearest, option, spell
from refine_py.core.cohort import Cohort
from refine_py.core.options import declared_in, fit_options
from refine_py.errors import InputError, RankDeficientWarning, UnstableInverseWarning, silenced
from refine_py.inputs.matrices import ColumnChoice, Followups, IndexBase
from refine_py.inputs.subjects import Baselines, baseline_matrix
from refine_py.inputs.training import given_cohort
from refine_py.interop.record import (
    TOLERANCE,
    Check,
    array_digest,
    engine_text,
    lost_level_text,
    make_record,
)
from refine_py.tables.study import Study, prepare

# For the command line, which reaches the bridge only through this package.
BridgeError, BridgeUnavailableError = r_reference.BridgeError, r_reference.BridgeUnavailableError
diagnose, HOW_TO_GET = r_reference.diagnose, author.HOW_TO_GET

# Where the ridge was added to collinear items, beta is rounding noise in R too.
COLLINEAR_TOLERANCE = 1e-3
RESULTS = ("B", "a", "beta", "predictions")
R_OPTIONS = [*declared_in("r"), "rf_params"]


@dataclass(frozen=True)
class Comparison:
    """Python beside R, as `compare` found them. It is true if they agree.

    Attributes
    ----------
    table : DataFrame
        A row for each visit: each result's difference, the tolerance, the verdict and the times.
        `lost_level` is the most by which R's forecasts are shifted where B is rank-deficient. That
        difference is deliberate, and `predictions` has what is left beside it.
    seed : int
        The seed of both fits.
    versions : dict
        The versions on R's side.
    record : dict
        All that a validation file needs, for `json.dump` or `report.validation_report`. It holds
        no participant's data.
    note : str
        Says so if incomplete forms were left out for R's sake.

    Examples
    --------
    >>> import refine_py as rp
    >>> data = rp.generate_synthetic_data(100, 3, 1, 2, seed=1)
    >>> result = rp.interop.compare(**data, ntree=20, seed=1)
    >>> list(result.table)[:4]
    ['B', 'a', 'beta', 'predictions']
    """

    table: pd.DataFrame
    seed: int
    versions: dict[str, str]
    record: dict[str, Any] | None = field(default=None, repr=False)
    note: str = ""
    # Where each result differs most, by what its check is called.
    _places: Mapping[str, str] = field(default_factory=dict, repr=False)

    @property
    def agrees(self) -> bool:
        """Whether every visit is within its tolerance."""
        return bool(self.table["agrees"].all())

    def __bool__(self) -> bool:
        return self.agrees

    def __str__(self) -> str:
        formats = dict.fromkeys((*RESULTS, "tolerance"), "{:.0e}".format)
        table = self.table.to_string(formatters=formats, float_format="{:.2f}".format)
        used = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        verdict = "\n".join(filter(None, [_verdict(self.table, self._places), marked(self.note)]))
        return Message(f"Seed {self.seed}; {used}\n\n{table}\n\n{verdict}")


def _checks(table: pd.DataFrame) -> list[Check]:
    checks = []
    for visit, row in table.iterrows():
        collinear = row["tolerance"] > TOLERANCE
        for name in RESULTS:
            tolerance = None if collinear and name != "predictions" else float(row["tolerance"])
            note = "The follow-up items are collinear." if collinear else ""
            checks.append(Check(f"visit {visit}: {name}", float(row[name]), tolerance, note))
        for column, name in (
            ("same_warnings", "the warnings"),
            ("same_stream", "the random stream"),
        ):
            same = row[column]
            checks.append(Check(f"visit {visit}: {name}", 0 if same else math.inf))
    return checks


def _verdict(table: pd.DataFrame, places: Mapping[str, str]) -> str:
    agreement = _agreement(table, places)
    if not len(lost := table["lost_level"][table["lost_level"] > 0]):
        return agreement
    deliberate = lost_level_text(lost.max(), f" at visit {listing(lost.index)}")
    return f"{deliberate} With that taken off, {agreement.replace('Only', 'only', 1)}"


def _agreement(table: pd.DataFrame, places: Mapping[str, str]) -> str:
    """What agreed, what did not, and whether that was promised."""
    checks = _checks(table)
    apart = [check for check in checks if not check.agrees]
    if not apart:
        return (
            f"Python and R agree to {TOLERANCE:.0e} at every visit: B, a, beta, the predictions, "
            "the warnings and the random stream."
        )

    def described(found: Sequence[Check]) -> str:
        sizes = (
            f" by {check.difference:.2g}" if math.isfinite(check.difference) else ""
            for check in found
        )
        pairs = zip(found, sizes, strict=True)
        return "; ".join(check.what + size + places.get(check.what, "") for check, size in pairs)

    if broken := [
        check
        for check in apart
        if check.tolerance is not None and check.difference > check.tolerance
    ]:
        return f"Python and R DISAGREE on {described(broken)}."
    return (
        f"Only part agrees to {TOLERANCE:.0e}. These differ: {described(apart)}. The follow-up "
        "items are collinear there, so beta is rounding noise in R too. For "
        f"such a visit only predictions within {COLLINEAR_TOLERANCE:.0e} are promised, which holds."
    )


def difference(ours: Floats, theirs: Floats) -> float:
    """max|ours - R| / max(1, max|R|); infinite if the shapes or the missing rows differ."""
    if ours.shape != theirs.shape or not np.array_equal(np.isnan(ours), np.isnan(theirs)):
        return np.inf
    known = ~np.isnan(theirs)
    return float(np.abs(ours - theirs)[known].max(initial=0) / np.abs(theirs[known]).max(initial=1))


def _place(ours: Floats, theirs: Floats, *axes: Sequence[str]) -> str:
    """Where they differ most, without either value: a forecast is participants' data."""
    if ours.shape != theirs.shape:
        return f", whose size is {ours.shape} and not {theirs.shape}"
    gaps = np.where(
        np.isnan(ours) == np.isnan(theirs), np.nan_to_num(np.abs(ours - theirs)), np.inf
    )
    place = map(int, np.unravel_index(gaps.argmax(), gaps.shape))
    return ", most at " + " and ".join(axis[k] for axis, k in zip(axes, place, strict=True))


def rank_warnings(caught: Iterable[warnings.WarningMessage]) -> list[tuple[str, int]]:
    """The warnings that both languages give, as ("items" or "B", rank), however each words them."""
    found = []
    for warning in caught:
        rank = re.search(r"rank[ =](\d+)", str(warning.message))
        shared = (RankDeficientWarning, UnstableInverseWarning, r_reference.RWarning)
        if rank and issubclass(warning.category, shared):
            found.append(("items" if "ridge=" in str(warning.message) else "B", int(rank[1])))
    return found


def _complete_forms(study: Study) -> tuple[Study, str]:
    with silenced():
        whole = prepare(study.records, "drop", study.missing_covariates)
    forms, kept = (sum(own.used for own in part.accounts) for part in (study, whole))
    note = (
        f"R can fit only complete forms, so the comparison is on those: {kept:,} of {forms:,}. "
        f"A fit uses them all, unless you pass {option('incomplete', 'drop')}."
    )
    return whole, note if kept < forms else ""


def _timed(call: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return call(*arguments, **options), time.perf_counter() - start


def _run(
    fit: Callable[..., Any], predict: Callable[..., Any], data: Any, new: Floats, **options: Any
) -> dict[str, Any]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model, fit_seconds = _timed(fit, *data, **options)
        forecasts, predict_seconds = _timed(predict, model, new, n_jobs=options["n_jobs"])
    for warning in caught:
        if warning.category is not r_reference.RWarning:
            warnings.warn(warning.message, stacklevel=5)
    return {
        "model": model,
        "B": model.B_list[0],
        "a": model.a_list[0],
        "beta": model.beta_list[0],
        "predictions": forecasts[0],
        "warnings": list(map(list, rank_warnings(caught))),
        "state": np.array(options["seed"].state),
        "fit": fit_seconds,
        "predict": predict_seconds,
    }


@dataclass(frozen=True)
class Problem:
    """What both languages are given."""

    cohort: Cohort
    new: Floats
    seed: int
    options: dict[str, object]
    n_jobs: int | None
    note: str

    def run(self, fit: Callable[..., Any], predict: Callable[..., Any], options: Any) -> list[Any]:
        """Visit by visit from one stream, which times each and changes no number."""
        cohort, stream, found = self.cohort, RRandom(self.seed), []
        baseline = pd.DataFrame(cohort.baseline, columns=list(cohort.columns.names))
        for visit in cohort.visits:
            answers = pd.DataFrame(visit.values, columns=list(visit.items))
            one = baseline, {visit.label: {"Yt": answers, "idx0": visit.rows}}, cohort.columns.z_idx
            found.append(
                _run(fit, predict, one, self.new, seed=stream, n_jobs=self.n_jobs, **options)
            )
        return found

    @property
    def r_options(self) -> dict[str, object]:
        return {name: value for name, value in self.options.items() if name in R_OPTIONS}

    def in_r(self) -> dict[str, Any]:
        """R's side, in plain values that can be recorded."""
        digests = {f"REFINE {name}": own for name, own in author.current().digests.items()}
        visits = self.run(r_reference.refine_fit, r_reference.refine_predict, self.r_options)
        for answers in visits:
            del answers["model"]
        return {"versions": r_reference.versions(), "original": digests, "visits": visits}


@with_shared_parameters
def compare(
    Y0: Study | Matrix,
    followups: Followups | None = None,
    z_idx: ColumnChoice = None,
    *,
    Y0_new: Baselines | None = None,
    seed: int | None = None,
    index_base: IndexBase = 0,
    n_jobs: int | None = -1,
    **options: object,
) -> Comparison:
    """Fit and predict in Python and in R, on the same data and seed, and compare the results.

    It needs R and your copy of the author's code; `refine-py doctor` shows what is missing.

    Parameters
    ----------
    Y0_new : matrix, data frame, Study or file name, optional
        The baselines to forecast from; by default, those of Y0.
    seed : int, optional
        For both languages. By default one is drawn, and kept in the result.
    **options
        The options of `refine_fit` that R has, such as `ntree` and `rf_params`; `engine`; and
        `intercept`.

    Returns
    -------
    Comparison
        Print it for the differences and the verdict.

    Examples
    --------
    >>> import refine_py as rp
    >>> data = rp.generate_synthetic_data(100, 3, 1, 2, seed=1)
    >>> result = rp.interop.compare(**data, ntree=20, seed=1)
    >>> result.agrees
    True
    """
    problem = posed(Y0, followups, z_idx, Y0_new, seed, index_base, n_jobs, options)
    return compared(problem, problem.in_r())


def posed(
    Y0: Study | Matrix, followups: Followups | None, z_idx: ColumnChoice, Y0_new: Baselines | None,
    seed: int | None, index_base: IndexBase, n_jobs: int | None, options: dict[str, object],
) -> Problem:  # fmt: skip
    if unknown := options.keys() - {*R_OPTIONS, "engine", "intercept"}:
        raise InputError(
            f"R has no option {min(unknown)!r}{nearest(min(unknown), R_OPTIONS)} It has "
            f"{', '.join(R_OPTIONS)}"
        )
    cohort = given_cohort(Y0, followups, z_idx, index_base)
    note = ""
    if isinstance(Y0, Study) and cohort.uses_blanks:
        Y0, note = _complete_forms(Y0)
        cohort = Y0.cohort
    recipe = Y0.recipe if isinstance(Y0, Study) else None
    new = cohort.baseline if Y0_new is None else baseline_matrix(Y0_new, cohort.columns, recipe)
    number = resolve_seed(seed)[1]
    if number is None:
        raise InputError("compare needs a whole number as its seed")
    fit_options(options)
    return Problem(cohort, new, number, options, n_jobs, note)


def compared(problem: Problem, in_r: Mapping[str, Any]) -> Comparison:
    load_kernels()
    cohort, new, number, note = problem.cohort, problem.new, problem.seed, problem.note
    chosen, versions, rows, places = fit_options(problem.options), in_r["versions"], [], {}
    in_python = problem.run(refine_fit, refine_predict, problem.options)
    for visit, ours, theirs in zip(cohort.visits, in_python, in_r["visits"], strict=True):
        before = [f"baseline item {item!r}" for item in cohort.columns.items]
        after = [f"item {item!r}" for item in visit.items]
        subjects = [f"row {row} (from 0)" for row in range(len(new))]
        axes = (after, before), (before,), (before, after), (subjects, after)
        level = ours["model"]._model.visits[0].stage.level
        ours["predictions"] = ours["predictions"] - level
        gaps = {name: difference(ours[name], theirs[name]) for name in RESULTS}
        for name, labels in zip(RESULTS, axes, strict=True):
            places[f"visit {visit.label}: {name}"] = _place(ours[name], theirs[name], *labels)
        varying = int((np.ptp(visit.values, axis=0) > 0).sum())
        collinear = any(kind == "items" and rank < varying for kind, rank in theirs["warnings"])
        tolerance = COLLINEAR_TOLERANCE if collinear else TOLERANCE
        worst = gaps["predictions"] if collinear else max(gaps.values())
        same_warnings = ours["warnings"] == theirs["warnings"]
        if collinear:
            # B's rank is then decided by the same rounding noise as beta.
            same_warnings = ours["warnings"][:1] == theirs["warnings"][:1]
        same_stream = np.array_equal(ours["state"], theirs["state"])
        rows.append(
            gaps
            | {"tolerance": tolerance, "same_warnings": same_warnings}
            | {"agrees": worst <= tolerance and same_warnings and same_stream}
            | {
                f"{side}_{step}_s": run[step]
                for step in ("fit", "predict")
                for side, run in (("python", ours), ("r", theirs))
            }
            | {"same_stream": same_stream, "lost_level": np.abs(level).max()}
        )
    index = pd.Index(cohort.labels, name="visit")
    results = pd.DataFrame(rows, index)
    recorded = {*declared_in("r"), *chosen.departures()}
    record = make_record(
        command="compare",
        passed=bool(results["agrees"].all()),
        verdict=" ".join(filter(None, [_verdict(results, places), spell(note, "terminal")])),
        r_versions=versions
        | {"engine": engine_text(len(rows) * (chosen.forest.engine == "r"), len(rows))},
        original=in_r["original"],
        seed=number,
        options={name: value for name, value in chosen.recorded().items() if name in recorded},
        inputs={"Y0": array_digest(cohort.baseline), "Y0_new": array_digest(new)}
        | {
            f"visit {visit.label}": array_digest(visit.rows, visit.values)
            for visit in cohort.visits
        },
        counts={
            "subjects": len(cohort.baseline),
            "items": len(cohort.columns.items),
            "covariate columns": len(cohort.columns.z_idx),
            "rows predicted": len(new),
            **{f"rows at visit {visit.label}": len(visit.rows) for visit in cohort.visits},
        },
        checks=_checks(results),
        seconds={
            name: results[[f"{side}_fit_s", f"{side}_predict_s"]].to_numpy().sum()
            for name, side in (("original", "r"), ("refine-py", "python"))
        },
    )
    return Comparison(results, number, versions, record, Message(note), places)
