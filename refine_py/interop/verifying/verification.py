"""A verification from start to end: which runs are made, and the record of them."""

from __future__ import annotations

import contextlib
import secrets
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from r_reference import author, pin
from r_reference.errors import BridgeUnavailableError
from refine_py.api.functions import load_kernels
from refine_py.base.ledger import file_digest
from refine_py.base.progress import watcher
from refine_py.base.wording import counted, listing
from refine_py.errors import MissingExtraError
from refine_py.interop.record import make_record
from refine_py.interop.verifying import first_run
from refine_py.interop.verifying.findings import Findings
from refine_py.interop.verifying.keeping import is_kept
from refine_py.interop.verifying.rewrite import compare_rewrite
from refine_py.interop.verifying.runs import (
    DOCUMENTS,
    RScript,
    Run,
    ask_r,
    install_spares,
    start_run,
)
from refine_py.interop.verifying.second_run import compare_runs, run_again
from refine_py.interop.verifying.snapshots import Snapshot, changes, copy_files, snapshot_of
from refine_py.interop.verifying.verdict import CALLS, Outcome, judge

_TWICE = "--twice makes one, and what the script does outside its folder then happens twice."


@dataclass(frozen=True)
class Request:
    script: Path
    arguments: Sequence[str]
    out: Path
    twice: bool
    against: Path | None

    @property
    def scripts(self) -> list[Path]:
        return [self.script, *filter(None, [self.against])]


@dataclass(frozen=True)
class Verification:
    outcome: Outcome
    record: dict[str, Any]
    # An error's own text, which may quote the data and so stays out of the record.
    detail: str = ""


def _author_files(reading: Mapping[str, Any], needs_reticulate: bool) -> list[Path]:
    """Those that REFINE_R_SOURCE names. What is surely missing is said before the script runs."""
    try:
        files = [path.resolve() for path in author.source_files(author.source_folder())]
    except BridgeUnavailableError as error:
        raise MissingExtraError(str(error)) from error
    for package in () if reading["brings_its_own"][0] else reading["lacking"]:
        if package == "REFINE" and not files:
            raise MissingExtraError(f"The author's R code was not found. {author.HOW_TO_GET}")
        if package == "randomForestSRC" or (package == "reticulate" and needs_reticulate):
            raise MissingExtraError(
                f'the R package {package} is missing; in R, run install.packages("{package}")'
            )
    return files


def _why_only_once(request: Request, reading: Mapping[str, Any]) -> str:
    """Empty if a second run is asked for, or is known to be safe."""
    if request.twice:
        return ""
    if request.script.suffix.lower() in DOCUMENTS:
        return "it is a document"
    return f"it uses {listing(reading['unknown'], 3)}" if reading["unknown"] else ""


@dataclass
class _Verifier:
    request: Request
    script: RScript
    reading: Mapping[str, Any]
    staged: Path
    findings: Findings = field(default_factory=Findings)
    inputs: dict[str, str] = field(default_factory=dict)

    @contextlib.contextmanager
    def _in_place(
        self, name: str, start: Callable[[Path], Run], to_run_in: bool = False
    ) -> Iterator[tuple[Run, list[Path], Snapshot]]:
        """A plain run in the user's folder. What it overwrites there is kept."""
        out, folder = self.request.out, self.script.folder

        def is_left_out(path: Path) -> bool:
            return is_kept(path, out) or path in (self.script.scratch, self.staged)

        with snapshot_of(folder, is_left_out, to_run_in) as snapshot:
            before = snapshot.stamps(folder)
            try:
                run = start(self.staged / name)
            finally:
                changed = changes(before, snapshot.stamps(folder))
                lost = snapshot.keep_replaced(changed, self.staged / name / "replaced")
            if lost:
                self.findings.advice.append(
                    f"As in a plain run, the script replaced or removed "
                    f"{listing(path.as_posix() for path in lost)}. What was there is kept in "
                    f"{name}/replaced, beside this record."
                )
            yield run, changed, snapshot

    def verify(self) -> Run:
        findings, why = self.findings, _why_only_once(self.request, self.reading)
        digests = {path: file_digest(path) for path in self.request.scripts}
        watcher().begin("Running the script under the original", 1)
        may_repeat = self.script.seed is not None
        with self._in_place("original", self.script.run, may_repeat) as (run, changed, snapshot):
            self.inputs = first_run.input_digests(self.script, run, digests)
            written = [name for name in changed if (snapshot.folder / name).exists()]
            findings.counts["files written"] = len(written)
            findings.counts["runs"] = 1
            findings.runs = "The script ran once, under the original."
            if run.ending.failed:
                findings.obstacles.append("The script fails under the original. Mend that first.")
                findings.detail = run.last_words
                return run
            first_run.note_escapes(run, findings)
            if self.request.against is not None:
                self._against(run, self.request.against)
            elif any(run.trace.glob("call-*")):
                watcher().begin("Making the same calls under refinepy", 1)
                first_run.compare_calls(self.script, run, findings)
            # What is left to compare would not change the outcome.
            is_settled = findings.obstacles or findings.first_difference or not findings.checks
            if self.request.against is None and not is_settled:
                if why:
                    findings.runs += f" A second run is not known to be safe, since {why}. {_TWICE}"
                elif self._again(run, changed, snapshot):
                    return run
        names = (
            f" ({listing(path.as_posix() for path in written)} in its folder)" if written else ""
        )
        findings.not_compared.append(
            f"the objects left at the end, what was printed, and any files that were written{names}"
        )
        return run

    def _again(self, first: Run, changed: list[Path], snapshot: Snapshot) -> bool:
        """Whether a second run was made and compared."""
        findings, asked = self.findings, self.request.twice
        if not asked and not snapshot.is_faithful:
            findings.runs += (
                f" No second run was made, for want of a whole copy beside it. {_TWICE}"
            )
            return False
        watcher().begin("Running the script again, under refinepy", 1)
        copy_files(changed, snapshot.folder, first.kept / "files")
        second, also = run_again(self.script, snapshot, self.staged, guarded=not asked)
        if any(second.trace.glob("blocked-*")):
            shutil.rmtree(second.kept)
            findings.runs += (
                f" A second run was stopped before it could write outside the folder. {_TWICE}"
            )
            return False
        findings.counts["runs"] = 2
        findings.runs = (
            f"The script ran twice, as {'asked' if asked else 'that was known to be safe'}: under "
            "the original, and from end to end under refinepy in a copy of its folder."
        )
        names = sorted({*changed, *also})
        if not compare_runs(self.script, (first, second), names, snapshot, self.reading, findings):
            findings.runs += " Its workers drew other random numbers, so only the first run counts."
            return False
        if not second.ending.failed:
            objects = counted(findings.counts["objects"], "object")
            files = counted(findings.counts["files compared"], "file")
            findings.runs += f" That also compared {objects} left at the end and {files} it wrote."
        elif not snapshot.is_faithful:
            findings.runs += " The copy was not whole or not beside the folder, which may be why."
        findings.not_compared.append("what was printed, and any files outside the folder")
        return True

    def _against(self, run: Run, rewrite: Path) -> None:
        def start(kept: Path) -> Run:
            command = [sys.executable, str(rewrite), *self.script.arguments]
            noting = {"REFINE_VERIFY_PYTHON": "yes"}
            return start_run(command, noting, self.script.folder, kept, self.script.scratch)

        watcher().begin("Running the Python script", 1)
        with self._in_place("rewrite", start) as (rewritten, _, _):
            self.findings.runs = "Each script ran once: R's under the original, and then Python's."
            if rewritten.ending.failed:
                self.findings.obstacles.append("The Python script fails. Mend that first.")
                self.findings.detail = rewritten.last_words
            else:
                compare_rewrite(run, rewritten, self.script.original, self.findings)


def verify(request: Request, staged: Path) -> Verification:
    """What each run printed, and the files that are kept of it, go in `staged`."""
    folder = Path.cwd().resolve()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        scratch = Path(name).resolve()
        reading = ask_r("reading.R", scratch, request.script, folder=folder)
        files = _author_files(reading, needs_reticulate=request.against is None)
        may_repeat = request.against is None and not _why_only_once(request, reading)
        seed = secrets.randbelow(2**31 - 1) if may_repeat else None
        spares = install_spares(scratch, bool(files))
        script = RScript(request.script, request.arguments, folder, files, spares, scratch, seed)
        load_kernels()
        verifier = _Verifier(request, script, reading, staged)
        run = verifier.verify()
        seeds = [int(seed) for note in run.notes("end") for seed in note["seeds"]]
        forests = {
            setting for note in run.notes("setting") for setting in note["forests"] if setting
        }
    findings = verifier.findings
    if findings.first_difference:
        concerns = filter(None, map(pin.forest_concern, sorted(forests)))
        findings.advice += [
            f"The likely cause: {concern} Install that, and verify again." for concern in concerns
        ]
    outcome, verdict = judge(findings)
    counts = {"calls": sum(findings.counts[kind] for kind in CALLS)}
    counts |= dict.fromkeys([*CALLS, "objects", "numbers"], 0) | findings.counts
    versions = {"R": reading["r_version"][0], "randomForestSRC": listing(sorted(forests))}
    record = make_record(
        command="verify",
        passed=outcome == "agree",
        verdict=verdict,
        r_versions=versions | findings.versions,
        seed=seeds,
        options={call: counted(count, "call") for call, count in findings.options.items()},
        inputs=verifier.inputs,
        counts=counts,
        checks=findings.checks,
        seconds=findings.seconds,
    )
    return Verification(outcome, record, findings.detail)
