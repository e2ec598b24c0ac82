"""A verification from start to end: which runs are made, and the record of them."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from r_reference import author, pin
from refine_py.api.functions import load_kernels
from refine_py.base.files import Guard
from refine_py.base.wording import counted
from refine_py.interop import recording
from refine_py.interop.record import make_record
from refine_py.interop.verifying import r_side
from refine_py.interop.verifying.against import compare_rewrite, replay
from refine_py.interop.verifying.findings import Findings
from refine_py.interop.verifying.provenance import Project
from refine_py.interop.verifying.request import Request
from refine_py.interop.verifying.under_original import run_r
from refine_py.interop.verifying.verdict import CALLS, Outcome, judge
from refine_py.interop.verifying.workplace import Workplace


@dataclass(frozen=True)
class Verification:
    outcome: Outcome
    record: dict[str, Any]
    # An error's own text, which may quote the data and so stays out of the record.
    detail: str = ""
    is_recorded: bool = False


def verify(request: Request, staged: Path, guard: Guard) -> Verification:
    """What each run printed, and the files that are kept of it, go in `staged`."""
    findings, is_recorded = Findings(ignored={"patterns": list(request.ignore)}), False
    if request.record:
        recording.check_room(request.record, guard)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        scratch = Path(name).resolve()
        source = [Path(author.source_folder(), "R").resolve()] if author.source_folder() else []
        project = Project(Path.cwd().resolve(), (scratch, staged.resolve(), *source))
        place = Workplace(project, request.out, scratch, staged, findings)
        load_kernels()
        if request.replay and request.against:
            side = replay(place, request, request.replay, request.against)
        else:
            assert request.script is not None
            side, is_whole = run_r(place, request, request.script)
            if request.record and (is_recorded := is_whole and bool(side.calls)):
                r_side.record(side, staged / "original", request.record, guard)
            if request.against and is_whole:
                findings.runs = "Each script ran once: R's under the original, and then Python's."
                compare_rewrite(place, side, request.against)
    forests = side.versions.get("randomForestSRC")
    if findings.first_difference and forests and (concern := pin.forest_concern(forests)):
        findings.advice.append(f"The likely cause: {concern} Install that, and verify again.")
    outcome, verdict = judge(findings)
    counts = {"calls": sum(findings.counts[kind] for kind in CALLS)}
    counts |= dict.fromkeys([*CALLS, "objects", "numbers"], 0) | findings.counts
    record = make_record(
        command="verify",
        passed=outcome == "agree",
        verdict=verdict,
        r_versions=side.versions | findings.versions,
        seed=side.seeds,
        options={call: counted(count, "call") for call, count in findings.options.items()},
        inputs={entry.name: entry.sha256 for entry in side.inputs} | place.inputs,
        original=side.original | findings.original,
        counts=counts,
        checks=findings.checks,
        seconds=findings.seconds,
        ignored=findings.ignored,
    )
    return Verification(outcome, record, findings.detail, is_recorded)
