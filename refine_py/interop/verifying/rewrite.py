"""A Python rewrite's calls beside the R script's, and the cause of the first that differs."""

from __future__ import annotations

import copy
import math
import pickle
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from refine_py.base.arrays import NA_INTEGER
from refine_py.base.r_random import RRandom
from refine_py.base.rds import RValue, plain, read_r_file
from refine_py.base.wording import counted, listing
from refine_py.core.options import ARGUMENTS, IN_R, fit_options
from refine_py.errors import InputError
from refine_py.interop.record import TOLERANCE, Check
from refine_py.interop.verifying.findings import KEPT_ROW, Findings, Gap, checks_of
from refine_py.interop.verifying.first_run import describe_original
from refine_py.interop.verifying.python_calls import Call, comparable_options
from refine_py.interop.verifying.runs import Run

# By the first of R's .Random.seed, with its default ways of drawing normals and samples.
_KINDS: dict[int, Any] = {10403: "Mersenne-Twister", 10407: "L'Ecuyer-CMRG"}
_MOST_DRAWS_APART = 100_000
_SIMULATE, _HELPERS = "generate_synthetic_data", ("pinv_svd", "refine_split_baseline")


def _unlabelled(value: Any) -> Any:
    """What `comparable` in values.R made, with its names and dimensions back in place."""
    if not isinstance(value, RValue):
        return plain(value)
    labels = plain(value.attributes.get("labels")) or {}
    if isinstance(content := value.content, np.ndarray):
        return content.reshape(labels.get("dim", -1), order="F")
    entries = [_unlabelled(entry) for entry in content]
    names = labels.get("names") or plain(value.attributes.get("names"))
    return dict(zip(names, entries, strict=True)) if names else entries


def _r_options(arguments: dict[str, Any]) -> dict[str, Any]:
    def value_of(held: Any) -> Any:
        if isinstance(held, dict):
            return {name: value_of(entry) for name, entry in held.items()}
        return held if held is None or np.size(held) != 1 else np.ravel(held).tolist()[0]

    named = {name.replace(".", "_"): value_of(argument) for name, argument in arguments.items()}
    given = {name: value for name, value in named.items() if name in ARGUMENTS}
    try:
        options = fit_options(given | {"rf_params": given.get("rf_params") or {}, "engine": "r"})
    except InputError:
        return {}
    return comparable_options({k: value for k, value in options.by_name().items() if k != "engine"})


def _r_call(note: dict[str, Any], result: Any) -> Call:
    kind, *state = note["start"].tolist()
    stream = RRandom(0, _KINDS[kind]) if kind in _KINDS else None
    if stream is not None:
        stream.state = state
    name, data = note["name"][0], dict(note["arguments"])
    if "followups" in data:
        data["z_idx"] = np.unique([] if data.get("z_idx") is None else data["z_idx"])
    options = _r_options(data) if name.startswith("refine_fit") else {}
    return Call(name, data, options, result, stream, None, note["in_worker"][0], note["seconds"][0])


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


def _draws_between(earlier: RRandom, later: RRandom) -> int | None:
    draws, wanted = copy.deepcopy(earlier).runif(_MOST_DRAWS_APART), copy.deepcopy(later).runif(2)
    places = np.flatnonzero((draws[:-1] == wanted[0]) & (draws[1:] == wanted[1]))
    return int(places[0]) if places.size else None


def _seed_cause(theirs: Call, ours: Call, r_has_seed: bool) -> str:
    if ours.stream is None:
        return "Python's call has no seed. Pass seed=stream, with stream = RRandom(R's seed)"
    if theirs.stream is None:
        return "R's seed is of a kind of generator that RRandom does not have"
    if (behind := _draws_between(ours.stream, theirs.stream)) == 0:
        return ""
    if behind:
        given = (
            "Python's stream" if ours.seed is None else f"seed={ours.seed} starts afresh, and so"
        )
        return (
            f"the seed: {given} is {counted(behind, 'draw')} behind R's. Pass one RRandom as seed= "
            "to every call, forecasts too, and make R's other draws from it"
        )
    if ahead := _draws_between(theirs.stream, ours.stream):
        return f"the seed: Python's stream is {counted(ahead, 'draw')} ahead of R's"
    if not r_has_seed:
        return "the seed: the R script does not call set.seed"
    if len(theirs.stream.state) != len(ours.stream.state):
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
    if ours.name not in ("refine_fit_B", "refine_predict", "refine_predict_h_rf"):
        causes += filter(None, [_seed_cause(theirs, ours, r_has_seed)])
    if causes:
        return f"The cause: {'; '.join(causes[:3])}."
    if any(np.isnan(ours.data.get(name, 0)).any() for name in ("Y0_new", "X_new")):
        return KEPT_ROW.replace("refinepy", "refine-py")
    return "Its arguments and its seed are the same as R's."


def _partner(theirs: Call, waiting: list[Call], any_order: bool) -> Call:
    """The next call; or, since workers finish in any order, the one that is most like R's."""
    if not any_order:
        return waiting.pop(0)

    def unlikeness(place: int) -> tuple[bool, ...]:
        ours = waiting[place]
        streams = [call.stream and call.stream.state for call in (theirs, ours)]
        other_data = bool(_differing(theirs.data, ours.data, ""))
        return ours.name != theirs.name, other_data, streams[0] != streams[1]

    for place, ours in enumerate(waiting):
        if ours.name == theirs.name and not _differing(theirs.result, ours.result, ""):
            return waiting.pop(place)
    return waiting.pop(min(range(len(waiting)), key=unlikeness))


def compare_rewrite(run: Run, rewritten: Run, source: Sequence[Path], findings: Findings) -> None:
    waiting = [pickle.loads(path.read_bytes()) for path in sorted(rewritten.trace.glob("call-*"))]
    findings.lost_level = max((call.lost_level for call in waiting), default=0.0)
    in_r, passed_over, origins = [], [], set()
    simulates = any(call.name == _SIMULATE for call in waiting)
    for path in sorted(run.trace.glob("call-*")):
        note = plain(whole := read_r_file(path))
        origins.add(note["origin"][0])
        name = note["name"][0]
        if not note["finished"][0] or name in _HELPERS or (name == _SIMULATE and not simulates):
            passed_over.append(name if note["finished"][0] else f"{name} that stopped")
        else:
            in_r.append(_r_call(note, _unlabelled(whole.content[list(note).index("value")])))
    findings.versions["REFINE"] = describe_original(origins, source)
    findings.seconds = {
        side: sum(call.seconds for call in calls)
        for side, calls in (("original", in_r), ("rewrite", waiting))
    }
    if passed_over:
        findings.not_compared.append(f"R's calls of {listing(dict.fromkeys(passed_over))}")
    any_order = any(call.in_worker for call in [*in_r, *waiting])
    r_has_seed = any(len(end["seeds"]) for end in run.notes("end"))
    for number, theirs in enumerate(in_r, 1):
        what = f"call {number} ({theirs.name}{', in a worker' if theirs.in_worker else ''})"
        ours = _partner(theirs, waiting, any_order) if waiting else None
        if ours is None or ours.name != theirs.name:
            instead = f"calls {ours.name} instead" if ours else "makes no further call"
            findings.checks.append(Check(f"{what}: the Python script {instead}", math.inf))
            return
        gaps = list(_gaps(theirs.result, ours.result, "result"))
        is_first = findings.first_difference is None and any(gap[2] > TOLERANCE for gap in gaps)
        findings.checks += checks_of(
            what, gaps, _cause(theirs, ours, r_has_seed) if is_first else ""
        )
        findings.count_call(theirs.name, finished=True)
    if waiting:
        what = f"call {len(in_r) + 1} ({waiting[0].name}): the R script makes no further call"
        findings.checks.append(Check(what, math.inf))
