"""From the two runs' differences to a verdict and its record."""

from __future__ import annotations

import math
import re
import shutil
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, get_args

from refine_py.api.functions import load_kernels
from refine_py.base.progress import watcher
from refine_py.base.wording import counted, listing, option
from refine_py.errors import InputError
from refine_py.interop.record import TOLERANCE, Check, make_record
from refine_py.interop.verifying.runs import Run, Runner, Side, find_original, runner_for

Outcome = Literal["agree", "differ", "unverified"]
# By the kind of condition that our side gave, in the call that differs or before it.
LIMITS = {
    "RankDeficientWarning": (
        "This is a known limit: the follow-up items are collinear, so beta is rounding noise under "
        "the original too, and forecasts are promised only to 1e-3."
    ),
    "RoundingTieWarning": (
        "This is a known limit: with a single item of large values, the original breaks tied "
        "splits by rounding error."
    ),
}
KEPT_ROW = (
    "This is deliberate: the original drops a row that has a missing value, so that later subjects "
    "get each other's forecasts. refinepy keeps the row in place as NaN, with a warning."
)
REFUSED = "This is deliberate: refinepy refuses input that the original may misread."
NO_COVARIATES = "This is deliberate: with q = 0, the original's z_idx names columns that are items."


@dataclass(frozen=True)
class Verification:
    outcome: Outcome
    record: dict[str, Any]
    # R's own error text, which may quote the data and so stays out of the record.
    detail: str = ""


@dataclass(frozen=True)
class _Findings:
    outcome: Outcome
    verdict: str
    checks: Sequence[Check] = ()
    detail: str = ""


def _checks(what: str, gaps: Any, note: str = "") -> list[Check]:
    """Each part that is beyond the tolerance, or else one line with the largest difference."""
    found = [(it["place"][0], it["how"][0], float(it["size"][0])) for it in gaps or ()]
    beyond = [
        Check(f"{what}: {f'{place} {how}'.strip()}", size, note=note)
        for place, how, size in found
        if size > TOLERANCE
    ]
    return beyond or [Check(what, max((size for *_, size in found), default=0.0))]


def _call_checks(found: Mapping[str, Any]) -> list[Check]:
    checks, limit = [], ""
    for number, call in enumerate(found["calls"], 1):
        name, kinds = call["name"][0], call["kinds"]
        limit = next((LIMITS[kind] for kind in kinds if kind in LIMITS), limit)
        note = limit
        if "MissingForecastWarning" in kinds:
            note = KEPT_ROW
        elif call["refused"][0]:
            note = REFUSED
        elif name == "generate_synthetic_data" and re.search(r"q = 0L?\b", str(call["options"])):
            note = NO_COVARIATES
        where = ", in a worker" if call["in_worker"][0] else ""
        checks += _checks(f"call {number} ({name}{where})", call["gaps"], note)
    theirs, ours = found["call_counts"]
    if theirs != ours:
        checks.append(Check(f"the number of calls is {ours}, not {theirs}", math.inf))
    return checks


def _object_checks(found: Mapping[str, Any], unsteady: Collection[str] = ()) -> list[Check]:
    checks = []
    for entry in found["objects"]:
        gaps = [it for it in entry["gaps"] or () if it["place"][0] not in unsteady]
        if entry["name"][0] not in unsteady:
            checks += _checks(f"object {entry['name'][0]}", gaps)
    return checks


def _stream_check(found: Mapping[str, Any]) -> Check:
    same = found["same_stream"][0]
    return Check(
        f"the random stream {'at the end' if same else 'ends elsewhere'}", 0 if same else math.inf
    )


def _agree(checks: Iterable[Check]) -> bool:
    return all(check.agrees for check in checks)


def _judge(runner: Runner, original: Run, ours: Run, found: Mapping[str, Any]) -> _Findings:
    unseeded = _Findings(
        "unverified",
        "Not verified: the script has no seed that fixes its random numbers, so even the original "
        "does not repeat itself. Put set.seed(1) before its first random step. For parallel "
        'workers, use set.seed(1, kind = "L\'Ecuyer-CMRG") or clusterSetRNGStream.',
    )
    if found["redefined"] or not found["call_counts"][0]:
        own = f"defines its own {listing(found['redefined'])}"
        return _Findings(
            "unverified",
            f"Not verified: the script {own if found['redefined'] else 'calls no REFINE function'}"
            ", so the two runs used the same code. Load the functions with library(REFINE).",
        )
    if not found["has_stream"][0]:
        return replace(unseeded, verdict="Not verified: the script has no seed. Add set.seed(1).")
    calls, stream, unsteady = _call_checks(found), _stream_check(found), set()
    if not _agree([*calls, *_object_checks(found), stream]):
        # A difference only counts if the original gives the same twice. Clocks never do.
        watcher().begin("Running the original again, to see if it repeats itself", 1)
        again = runner.differences(original, runner.run("original", repeat=True))
        if not _agree([*_call_checks(again), _stream_check(again)]):
            return unseeded
        unsteady = {gap["place"][0] for it in again["objects"] for gap in it["gaps"] or ()}
    objects = _object_checks(found, unsteady)
    checks = [*calls, *objects, stream]
    if ours.failed:
        checks.insert(len(calls), Check("the script stops with an error under refinepy", math.inf))
    if first := next((check for check in checks if not check.agrees), None):
        size = f" by {first.difference:.1e}" if math.isfinite(first.difference) else ""
        verdict = f"The runs DIFFER, first at {first.what}{size}. {first.note}".strip()
        errors = [call["error"][0] for call in found["calls"] if call["refused"][0]]
        detail = ours.last_words if ours.failed else errors[0] if first.note == REFUSED else ""
        return _Findings("differ", verdict, checks, detail)
    verdict = (
        f"The runs agree to {TOLERANCE:.0e}: the results of "
        f"{counted(len(found['calls']), 'REFINE call')}, "
        f"{counted(len(objects), 'object')} left at the end, and the random stream. The "
        f"largest difference is {max(check.difference for check in checks):.1e}."
    )
    if unsteady:
        verdict += (
            f" Not compared, because two runs of the original differ there too, as times do: "
            f"{listing(sorted(unsteady))}."
        )
    if found["without_data"]:
        verdict += f" Not compared, because they hold no data: {listing(found['without_data'])}."
    return _Findings("agree", verdict, checks)


def _clear(out: Path, script: Path) -> None:
    """Remove an earlier verification's files, and nobody else's."""
    folders = [folder for side in get_args(Side) if (folder := out / side).exists()]
    for folder in folders:
        entries = {it.name for it in folder.iterdir()} if folder.is_dir() else set()
        ours = "output.txt" in entries and entries <= {"output.txt", "files", "elsewhere"}
        if not ours or script.is_relative_to(folder):
            raise InputError(f"{folder} would be overwritten; choose another {option('out', ...)}")
    for folder in folders:
        shutil.rmtree(folder)


def verify(script: Path, arguments: Sequence[str], out: Path) -> Verification:
    """What each run prints and writes is kept in a folder of its own, in `out`."""
    if not script.is_file():
        raise InputError(f"there is no file {str(script)!r}")
    script, out = script.parent.resolve() / script.name, out.resolve()
    sources, versions = find_original()
    _clear(out, script)
    load_kernels()
    found: dict[str, Any] = {"calls": [], "objects": [], "seeds": [], "numbers": [0]}
    with runner_for(script, arguments, sources, out) as runner:
        watcher().begin("Running the script under the original", 1)
        runs = {"original": runner.run("original")}
        if runs["original"].failed:
            verdict = "Not verified: the script fails under the original. Mend that first."
            findings = _Findings("unverified", verdict, detail=runs["original"].last_words)
        else:
            watcher().begin("Running the script under refinepy", 1)
            runs["refinepy"] = runner.run("refinepy")
            found = runner.differences(*runs.values())
            findings = _judge(runner, runs["original"], runs["refinepy"], found)
        inputs = runner.inputs(runs["original"])
    options = [f"{it['name'][0]}({it['options'][0]})" for it in found["calls"] if it["options"]]
    record = make_record(
        command="verify",
        passed=findings.outcome == "agree",
        verdict=findings.verdict,
        r_versions=versions,
        seed=[int(seed) for seed in found["seeds"]],
        options={call: counted(count, "call") for call, count in Counter(options).items()},
        inputs=inputs,
        counts={
            "calls": len(found["calls"]),
            "objects": len(found["objects"]),
            "numbers": int(found["numbers"][0]),
            "files written": sum(it.is_file() for it in (out / "original").glob("*/**/*")),
        },
        checks=findings.checks,
        seconds={side: run.seconds for side, run in runs.items()},
    )
    return Verification(findings.outcome, record, findings.detail)
