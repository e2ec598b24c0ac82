"""Running a rewrite in Python, and holding it against R's side, live or recorded."""

from __future__ import annotations

import functools
import glob
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from refine_py.base.ledger import file_digest
from refine_py.base.progress import watcher
from refine_py.base.wording import counted, flag, listing
from refine_py.interop import recording
from refine_py.interop.record import RUNNING
from refine_py.interop.verifying import deliverables, provenance, r_side, rewrite
from refine_py.interop.verifying.findings import Findings
from refine_py.interop.verifying.provenance import Project
from refine_py.interop.verifying.r_side import Input, RSide, content_digest
from refine_py.interop.verifying.request import Request
from refine_py.interop.verifying.runs import run_python
from refine_py.interop.verifying.snapshots import kept_as, snapshot_of
from refine_py.interop.verifying.workplace import Done, Workplace

_AGAIN = f"Record it again, with {flag('record')}, on a machine that has R."
_BOUNDS = "predict keeps forecasts on their scale, and R does not; bounded=False gives R's. "


def replay(place: Workplace, request: Request, folder: Path, script: Path) -> RSide:
    findings, project = place.findings, place.project
    side = r_side.replayed(folder, place.staged / "original")
    findings.ignored["patterns"] = list(dict.fromkeys([*side.ignore, *request.ignore]))
    findings.runs = f"R did not run: its results were recorded on {side.date}."
    place.inputs[project.name(folder / recording.FILE)] = file_digest(folder / recording.FILE)
    if request.script is not None:
        side.inputs[0] = replace(side.inputs[0], way=project.way_to(request.script))
    changed, absent = r_side.since_recorded(side, project.folder)
    _note_changes([entry.way for entry in changed], findings)
    if request.arguments and list(request.arguments) != side.arguments:
        findings.obstacles.append(f"The recording was made with other arguments. {_AGAIN}")
    if not findings.obstacles:
        findings.runs += " The Python script ran once."
        compare_rewrite(place, side, script, absent, is_live=False)
    return side


def _note_changes(names: Sequence[str], findings: Findings) -> None:
    if names:
        findings.obstacles.append(
            f"The recording is out of date: {listing(names)} changed since it was made. {_AGAIN}"
        )


def _stamps(project: Project, names: Iterable[str]) -> dict[str, int]:
    """When each of these files last changed, and each that has its name in another format."""
    paths = (project.folder / name for name in names)
    alike = (own for path in paths for own in path.parent.glob(f"{glob.escape(path.stem)}.*"))
    return {project.way_to(path): path.stat().st_mtime_ns for path in alike if path.is_file()}


def compare_rewrite(
    place: Workplace, side: RSide, script: Path, absent: Sequence[Input] = (), is_live: bool = True
) -> None:
    """`absent` are the recorded inputs that are not in their places."""
    if side.may_lose_level:
        # The script is given R's shifted forecasts, which must not stay in the user's files.
        folder = place.project.folder
        with snapshot_of(folder, place.is_left_out, to_run_in=True) as snapshot:
            if snapshot.is_faithful:
                copy = replace(
                    place, project=replace(place.project, folder=snapshot.copy), is_copy=True
                )
                moved = (
                    snapshot.copy / script.relative_to(folder)
                    if script.is_relative_to(folder)
                    else script
                )
                place.findings.runs += " That was in a copy of the folder."
                _run_and_compare(copy, side, moved, absent, is_live)
                return
    _run_and_compare(place, side, script, absent, is_live)


def _run_and_compare(
    place: Workplace, side: RSide, script: Path, absent: Sequence[Input], is_live: bool
) -> None:
    findings, project = place.findings, place.project
    place.inputs[project.name(script)] = file_digest(script)
    start = functools.partial(run_python, script, side.arguments, project.folder, place.scratch)
    stamps = _stamps(project, side.files)
    watcher().begin("Running the Python script", 1)
    with place.running("rewrite", start) as done:
        # A compiled library reads and writes unseen.
        for name, _ in _stamps(project, side.files).items() - stamps.items():
            done.written.setdefault(name, 0)
        named = project.named_in(path for path in [script, *done.read] if path.suffix == ".py")
        taken = {*done.written, *side.files}
        read = {path: path for path in named if project.way_to(path) not in taken} | done.read
        place.inputs |= {
            project.name(k): file_digest(own) for k, own in read.items() if k != script
        }
        place.keep_files(done)
    if done.run.ending.failed:
        findings.obstacles.append("The Python script fails. Fix that first.")
        findings.detail = done.run.last_words
        return
    opened = provenance.opened(done.run)
    copies = {own.path.parent for own in opened if own.path.match("refine_py/errors.py")}
    if others := copies - {RUNNING}:
        findings.obstacles.append(
            f"The Python script imports another refine-py, in {listing(others)}, than the one that "
            "is running. Remove that copy, or verify with it."
        )
        return
    lacking = [own.name for own in absent if not r_side.accounted_for(own, side, read)]
    if lacking := [name for name in lacking if not findings.is_ignored("files", name)]:
        findings.obstacles.append(
            f"The recording was made with {listing(lacking)}, which is not here, and so may have "
            f"changed. Put it in its place; or if only R needs it, pass {flag('ignore')}."
        )
    findings.versions["Python packages"] = provenance.python_packages(done.run)
    rewrite.compare_calls(side, made := rewrite.python_calls(done.run), findings)
    appended = {project.way_to(own.path) for own in opened if own.mode == "a" and is_live}
    _compare_files(place, side, done, appended, any(call.is_off_scale for call in made))


def _compare_files(
    place: Workplace, side: RSide, done: Done, appended: set[str], is_off_scale: bool
) -> None:
    findings, project = place.findings, place.project
    theirs, ours = place.staged / "original" / "files", done.run.kept / "files"
    for name in appended & side.files.keys():
        if (ours / kept_as(name)).is_file():
            deliverables.as_if_alone(theirs / kept_as(name), ours / kept_as(name), side.files[name])
    # What R hands to the rewrite is an input of that, and is not to be written again.
    handed = set(map(project.way_to, done.read)) & side.files.keys() - done.written.keys()
    pairs = {name: (project.folder / name, theirs / kept_as(name)) for name in sorted(handed)}
    _note_changes(
        [k for k, pair in pairs.items() if len(set(map(content_digest, pair))) > 1], findings
    )
    note = _BOUNDS if is_off_scale else ""
    deliverables.compare_files((theirs, ours), side.files, done.written, handed, note, findings)
    findings.runs += f" That compared {counted(findings.counts['files compared'], 'file')} too."
    if findings.lost_level:
        findings.runs += " The Python script was given R's level, which all that it wrote has."
    findings.not_compared.append("what was printed")
