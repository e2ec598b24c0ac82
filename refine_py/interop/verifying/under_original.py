"""Running the R script under the original, and then setting refinepy beside it."""

from __future__ import annotations

import datetime
import secrets
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from r_reference import author
from r_reference.errors import BridgeUnavailableError
from r_reference.finding import SET_UP
from refine_py.base.ledger import file_digest
from refine_py.base.progress import watcher
from refine_py.base.wording import counted, listing
from refine_py.errors import MissingExtraError
from refine_py.interop.verifying import first_run, provenance, r_side
from refine_py.interop.verifying.r_side import Input, RSide
from refine_py.interop.verifying.request import Request
from refine_py.interop.verifying.runs import DOCUMENTS, RScript, Run, ask_r, install_spares
from refine_py.interop.verifying.second_run import compare_runs, run_again
from refine_py.interop.verifying.snapshots import copy_files
from refine_py.interop.verifying.workplace import Done, Workplace

_TWICE = "--twice makes one, and what the script does outside its folder then happens twice."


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
                f'the R package {package} is missing; in R, run install.packages("{package}"). '
                + SET_UP
            )
    return files


def _why_only_once(script: Path, twice: bool, reading: Mapping[str, Any]) -> str:
    """Empty if a second run is asked for, or is known to be safe."""
    if twice:
        return ""
    if script.suffix.lower() in DOCUMENTS:
        return "it is a document"
    return f"it uses {listing(reading['unknown'], 3)}" if reading["unknown"] else ""


def run_r(place: Workplace, request: Request, path: Path) -> tuple[RSide, bool]:
    """R's side, and whether it is whole. With no rewrite, refinepy is compared with it."""
    findings, project, scratch = place.findings, place.project, place.scratch
    reading = ask_r("reading.R", scratch, path, folder=project.folder)
    files = _author_files(reading, needs_reticulate=request.against is None)
    why = _why_only_once(path, request.twice, reading)
    seed = secrets.randbelow(2**31 - 1) if request.against is None and not why else None
    spares = install_spares(scratch, bool(files))
    script = RScript(path, request.arguments, project.folder, files, spares, scratch, seed)

    def as_input(own: Path, content: Path) -> Input:
        digests = file_digest(content), r_side.content_digest(content)
        return Input(project.way_to(own), project.name(own), *digests)

    first = {own: as_input(own, own) for own in [path, *map(Path, reading["profile"] or ())]}
    watcher().begin("Running the script under the original", 1)
    with place.running("original", script.run, seed is not None) as done:
        later = [as_input(*pair) for pair in done.read.items() if pair[0] not in first]
        side = _side(done.run, [*first.values(), *later], request, reading["r_version"][0])
        findings.counts.update({"files written": len(done.written), "runs": 1})
        findings.runs = "The script ran once, under the original."
        if done.run.ending.failed:
            findings.obstacles.append("The script fails under the original. Fix that first.")
            findings.detail = done.run.last_words
            return side, False
        first_run.note_escapes(done.run, findings)
        is_whole = not findings.obstacles
        if request.against or request.record:
            side, origins = r_side.with_calls(replace(side, files=place.keep_files(done)), done.run)
            side.versions["REFINE"], digests = provenance.describe_original(origins, files)
            side.original.update(digests)
        if request.against is None:
            _under_refinepy(place, script, done, reading, why, request.twice)
    return side, is_whole


def _side(run: Run, inputs: list[Input], request: Request, r_version: str) -> RSide:
    packages = provenance.r_packages(run)
    versions = {"R": r_version, "randomForestSRC": packages.pop("randomForestSRC", "")}
    versions["R packages"] = listing(map(" ".join, packages.items()), len(packages))
    digests: dict[str, str] = {}
    for note in run.notes("setting"):
        for (folder,) in (note["dependents"] or {}).values():
            digests |= provenance.package_digest(Path(folder))
    return RSide(
        inputs,
        list(request.arguments),
        datetime.date.today().isoformat(),
        [int(seed) for note in run.notes("end") for seed in note["seeds"]],
        {name: version for name, version in versions.items() if version},
        digests,
        ignore=list(request.ignore),
    )


def _under_refinepy(
    place: Workplace, script: RScript, done: Done, reading: Mapping[str, Any], why: str, asked: bool
) -> None:
    findings = place.findings
    if any(done.run.trace.glob("call-*")):
        watcher().begin("Making the same calls under refinepy", 1)
        first_run.compare_calls(script, done.run, done.read, findings)
    # What is left to compare would not change the outcome.
    if not (findings.obstacles or findings.first_difference or not findings.checks):
        if why:
            findings.runs += f" A second run is not known to be safe, since {why}. {_TWICE}"
        elif _again(place, script, done, reading, asked):
            return
    names = f" ({listing(done.written)})" if done.written else ""
    findings.not_compared.append(
        f"the objects left at the end, what was printed, and any files that were written{names}"
    )


def _again(
    place: Workplace, script: RScript, first: Done, reading: Mapping[str, Any], asked: bool
) -> bool:
    """Whether a second run was made and compared."""
    findings, snapshot = place.findings, first.snapshot
    if not asked and not snapshot.is_faithful:
        findings.runs += (
            f" No second run was made, because the folder could not be copied whole. {_TWICE}"
        )
        return False
    watcher().begin("Running the script again, under refinepy", 1)
    copy_files(first.changed, snapshot.folder, first.run.kept / "files")
    second, also = run_again(script, snapshot, place.staged, guarded=not asked)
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
    names = sorted({*first.changed, *also})
    if not compare_runs(script, (first.run, second), names, snapshot, reading, findings):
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
