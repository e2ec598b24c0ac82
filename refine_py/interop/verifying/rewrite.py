"""A Python rewrite's calls beside the R script's, and the cause of the first that differs."""

from __future__ import annotations

import math
import pickle
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from refine_py.base.arrays import NA_INTEGER, Array, Floats
from refine_py.base.r_random import RRandom
from refine_py.base.wording import counted, listing
from refine_py.core.options import IN_R
from refine_py.errors import InputError
from refine_py.interop.record import TOLERANCE, Check, engine_text
from refine_py.interop.verifying.findings import KEPT_ROW, Findings, Gap, checks_of
from refine_py.interop.verifying.python_calls import Call
from refine_py.interop.verifying.r_side import RSide
from refine_py.interop.verifying.runs import Run

_MOST_DRAWS_APART = 100_000
_SIMULATE, _HELPERS = "generate_synthetic_data", ("pinv_svd", "refine_split_baseline")
# The calls that forecast, each with the argument that holds its rows.
_ROWS = {"refine_predict": "Y0_new", "refine_predict_h_rf": "X_new"}


def _numbers(value: Any) -> Any:
    array = np.asarray(value)
    numbers = np.where(array == NA_INTEGER, np.nan, array) if array.dtype.kind == "i" else array
    return np.atleast_1d(numbers).astype(np.float64)


def _gaps(theirs: Any, ours: Any, place: str) -> Iterator[Gap]:
    """Along our parts, since R's lists hold more."""
    if isinstance(ours, dict):
        if not ours:
            yield place, "is no forest", math.inf
        for name, part in ours.items():
            # A forest among R's arguments is only named, and was compared when it grew.
            if isinstance(theirs, dict) and name in theirs:
                yield from _gaps(theirs[name], part, f"{place}${name}".lstrip("$"))
    elif isinstance(ours, list):
        theirs = list(theirs.values() if isinstance(theirs, dict) else theirs)
        if len(ours) != len(theirs):
            yield place, f"has length {len(ours)}, not {len(theirs)}", math.inf
        for k, pair in enumerate(zip(theirs, ours, strict=False), 1):
            yield from _gaps(*pair, place if isinstance(pair[1], str) else f"{place}[[{k}]]")
    elif isinstance(ours, str):
        yield place, "differs", 0 if ours == theirs else math.inf
    elif isinstance(theirs, np.ndarray):
        yield place, *_number_gap(_numbers(theirs), _numbers(ours))


def _number_gap(theirs: Any, ours: Any) -> tuple[str, float]:
    if theirs.squeeze().shape != ours.squeeze().shape:
        sizes = [" x ".join(map(str, values.shape)) for values in (ours, theirs)]
        return "has size {}, not {}".format(*sizes), math.inf
    theirs, ours = theirs.squeeze(), ours.squeeze()
    known = np.isfinite(theirs)
    if not np.array_equal(np.where(known, 0, theirs), np.where(np.isfinite(ours), 0, ours), True):
        return "is missing in other places", math.inf
    largest = np.abs(theirs[known]).max(initial=1)
    size = float(np.abs(theirs[known] - ours[known]).max(initial=0) / largest)
    if size > TOLERANCE and theirs.size > 1:
        if theirs.ndim == 1 and np.array_equal(np.abs(theirs - ours), np.ones_like(theirs)):
            return "is off by one, as R counts from 1 and Python from 0", math.inf
        for axis, part in zip(range(theirs.ndim), ("rows", "columns"), strict=False):
            if np.allclose(np.sort(theirs, axis), np.sort(ours, axis), TOLERANCE, equal_nan=True):
                return f"has its {part} in another order", math.inf
    return "differs", size


def _differing(theirs: Any, ours: Any, place: str) -> list[Gap]:
    return [gap for gap in _gaps(theirs, ours, place) if gap[2] > TOLERANCE]


def _draws(state: Array, count: int) -> Floats:
    (stream := RRandom(0)).state = state
    return stream.runif(count)


def _draws_between(earlier: Array, later: Array) -> int | None:
    draws, wanted = _draws(earlier, _MOST_DRAWS_APART), _draws(later, 2)
    places = np.flatnonzero((draws[:-1] == wanted[0]) & (draws[1:] == wanted[1]))
    return int(places[0]) if places.size else None


def _seed_cause(theirs: Call, ours: Call, r_has_seed: bool) -> str:
    if ours.state is None or theirs.state is None:
        return "Python's call has no seed. Pass seed=stream, with stream = RRandom(R's seed)"
    try:
        behind = _draws_between(ours.state, theirs.state)
    except InputError:
        return "R's seed is of a kind of generator that RRandom does not have"
    if behind == 0:
        return ""
    if behind:
        given = (
            "Python's stream" if ours.seed is None else f"seed={ours.seed} starts afresh, and so"
        )
        return (
            f"the seed: {given} is {counted(behind, 'draw')} behind R's. Pass one RRandom as seed= "
            "to every fit, refine_predict and model.predict, and make R's other draws from it. "
            f"Each of R's forecasts draws too, so after a batch call stream.runif({behind})"
        )
    if ahead := _draws_between(theirs.state, ours.state):
        return f"the seed: Python's stream is {counted(ahead, 'draw')} ahead of R's"
    if not r_has_seed:
        return "the seed: the R script does not call set.seed"
    if len(theirs.state) != len(ours.state):
        return """the seed: only one side uses the generator kind="L'Ecuyer-CMRG\""""
    return "the seed: the call starts from another random state than R's"


def _cause(theirs: Call, ours: Call, r_has_seed: bool) -> str:
    found = _differing(theirs.data, ours.data, "")
    causes = [f"the argument {place} {how}" for place, how, _ in found]
    for name, value in ours.options.items():
        if name in theirs.options.keys() - IN_R.keys() and value != (in_r := theirs.options[name]):
            single = not any(isinstance(side, list | dict) for side in (value, in_r))
            how = f"is {value!r} in Python and {in_r!r} in R" if single else "differs"
            causes.append(f"the argument {name} {how}")
    if ours.name not in ("refine_fit_B", *_ROWS):
        causes += filter(None, [_seed_cause(theirs, ours, r_has_seed)])
    if causes:
        return f"The cause: {'; '.join(causes[:3])}."
    if any(np.isnan(ours.data.get(name, 0)).any() for name in _ROWS.values()):
        return KEPT_ROW.replace("refinepy", "refine-py")
    if ours.name in _ROWS:
        return "Its rows are R's, so the rewrite forecasts them with another model."
    return "Its arguments and its seed are the same as R's."


def _partner(theirs: Call, waiting: list[Call]) -> Call | None:
    """One that agrees, since workers finish in any order; or else the one most like R's."""
    places = [place for place, ours in enumerate(waiting) if ours.name == theirs.name]

    def unlikeness(place: int) -> tuple[bool, bool]:
        ours = waiting[place]
        other_data = bool(_differing(theirs.data, ours.data, ""))
        return other_data, not np.array_equal(np.asarray(theirs.state), np.asarray(ours.state))

    for place in places:
        if not _differing(theirs.result, waiting[place].result, ""):
            return waiting.pop(place)
    return waiting.pop(min(places, key=unlikeness)) if places else None


def _rows_and_results(call: Call) -> tuple[Floats, list[Floats]] | None:
    """None unless each row has its forecasts."""
    rows, results = call.data.get(_ROWS[call.name]), call.result
    try:
        rows = np.column_stack(list(rows.values())) if isinstance(rows, dict) else rows
        parts = [
            np.atleast_2d(_numbers(own))
            for own in (results if isinstance(results, list) else [results])
        ]
        rows = _numbers(rows).reshape(len(parts[0]), -1)
    except (TypeError, ValueError):
        return None
    return (rows, parts) if all(len(part) == len(rows) for part in parts) else None


class _Forecasts:
    """All the rows that the rewrite forecast, in whatever batches."""

    def __init__(self, calls: list[Call]) -> None:
        self.calls, groups = calls, dict[tuple[Any, ...], list[Floats]]()
        for call in calls:
            if found := _rows_and_results(call):
                groups.setdefault(self._shape(call, *found), []).append(
                    np.hstack([found[0], *found[1]])
                )
        self.rows = {shape: np.vstack(parts) for shape, parts in groups.items()}
        self.trees = {shape: KDTree(_located(rows)) for shape, rows in self.rows.items()}

    @staticmethod
    def _shape(call: Call, rows: Floats, results: list[Floats]) -> tuple[Any, ...]:
        return call.name, rows.shape[1], *(part.shape[1] for part in results)

    def batch_like(self, theirs: Call) -> Call | None:
        """The same rows as one call, if each was forecast. Those that agree come first."""
        found = _rows_and_results(theirs)
        if found is None or (shape := self._shape(theirs, *found)) not in self.rows:
            return None
        pool, width = self.rows[shape], found[0].shape[1]
        wanted = _located(np.hstack([found[0], *found[1]]))
        places = self.trees[shape].query(wanted, p=np.inf, distance_upper_bound=1e-6)[1]
        if (unmet := places == len(pool)).any():
            by_baseline = KDTree(_located(pool[:, :width]))
            places[unmet] = by_baseline.query(
                wanted[unmet, :width], p=np.inf, distance_upper_bound=1e-6
            )[1]
        if (places == len(pool)).any():
            return None
        rows, *results = np.split(pool[places], np.cumsum(shape[1:-1]), axis=1)
        result = results if isinstance(theirs.result, list) else results[0]
        return replace(theirs, data={_ROWS[theirs.name]: rows}, result=result)


def _located(values: Floats) -> Floats:
    """On a scale on which a small distance is a small relative difference."""
    return np.nan_to_num(np.arcsinh(values), nan=1e3, posinf=2e3, neginf=-2e3)


def python_calls(run: Run) -> list[Call]:
    return [pickle.loads(path.read_bytes()) for path in sorted(run.trace.glob("call-*"))]


def compare_calls(side: RSide, made: list[Call], findings: Findings) -> None:
    """Fits are compared call by call, and forecasts row by row."""
    findings.lost_level = max((call.lost_level for call in made), default=0.0)
    passed_over = [
        *_HELPERS,
        *([] if any(call.name == _SIMULATE for call in made) else [_SIMULATE]),
    ]
    in_r = [call for call in side.calls if call.name not in passed_over]
    left = [call.name for call in side.calls if call.name in passed_over]
    if left := left + [f"{name} that stopped" for name in side.stopped]:
        findings.not_compared.append(f"R's calls of {listing(dict.fromkeys(left))}")
    findings.seconds = {
        name: sum(call.seconds for call in calls)
        for name, calls in (("original", in_r), ("rewrite", made))
    }
    engines = [call.options["engine"] for call in made if "engine" in call.options]
    findings.versions["engine"] = engine_text(engines.count("r"), len(engines))
    waiting = [call for call in made if call.name not in _ROWS]
    forecasts = _Forecasts([call for call in made if call.name in _ROWS])
    in_turn = iter(forecasts.calls)
    for number, theirs in enumerate(in_r, 1):
        what = f"call {number} ({theirs.name}{', in a worker' if theirs.in_worker else ''})"
        if theirs.name not in _ROWS:
            ours, lack = _partner(theirs, waiting), "makes no further call of it"
        else:
            # If its rows are not all there, the call in the same turn may show why.
            following = next(in_turn, None)
            ours, lack = forecasts.batch_like(theirs), "does not forecast all of these rows"
            ours = ours or (following if following and following.name == theirs.name else None)
        if ours is None:
            findings.checks.append(Check(f"{what}: the Python script {lack}", math.inf))
            return
        gaps = list(_gaps(theirs.result, ours.result, "result"))
        is_first = findings.first_difference is None and any(gap[2] > TOLERANCE for gap in gaps)
        findings.checks += checks_of(
            what, gaps, _cause(theirs, ours, bool(side.seeds)) if is_first else ""
        )
        findings.count_call(theirs.name, finished=True)
        findings.options[f"{theirs.name}({theirs.shown})"] += 1
    if waiting:
        what = f"call {len(in_r) + 1} ({waiting[0].name}): the R script makes no further call"
        findings.checks.append(Check(what, math.inf))
