"""The second run, from end to end under refinepy: its calls, final objects and written files."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from refine_py.base.wording import counted, listing
from refine_py.interop.record import TOLERANCE, Check
from refine_py.interop.verifying.file_gaps import file_gaps
from refine_py.interop.verifying.findings import (
    Findings,
    Gap,
    call_checks,
    checks_of,
    gaps_of,
    if_meant,
)
from refine_py.interop.verifying.runs import RScript, Run, ask_r
from refine_py.interop.verifying.snapshots import Snapshot, changes, copy_files

_CLOCK = "The script reads the clock, so any two of its runs may differ there. "
_R_FILES = ".rds", ".rda", ".rdata"


def _file_gaps(theirs: Path, ours: Path, snapshot: Snapshot) -> list[Gap] | None:
    """None if only R could say whether the content differs."""
    if theirs.exists() != ours.exists():
        side = "refinepy" if ours.exists() else "the original"
        return [("", f"is written only under {side}", math.inf)]
    if not theirs.exists():
        return []
    copy, folder = (path.as_posix() for path in (snapshot.copy, snapshot.folder))
    gaps = file_gaps(theirs, ours, lambda text: text.replace(copy, folder))
    # R's own files hold more than a table's values.
    has_more = (
        gaps and theirs.suffix.lower() in _R_FILES and all(gap[2] <= TOLERANCE for gap in gaps)
    )
    return None if has_more else gaps


def run_again(
    script: RScript, snapshot: Snapshot, staged: Path, guarded: bool
) -> tuple[Run, list[Path]]:
    """The run, and the files that it wrote, of which copies are kept."""
    # A script may reach its own folder by its full path.
    before = {root: snapshot.stamps(root) for root in (snapshot.folder, snapshot.copy)}
    kept, written = staged / "refinepy", []
    try:
        run = script.run(kept, snapshot.copy, guarded)
    finally:
        for root, stamps in before.items():
            written += (changed := changes(stamps, snapshot.stamps(root)))
            copy_files(changed, root, kept / "files")
    return run, written


def compare_runs(
    script: RScript,
    runs: tuple[Run, Run],
    written: Sequence[Path],
    snapshot: Snapshot,
    reading: Mapping[str, Any],
    findings: Findings,
) -> bool:
    """False if the two runs cannot be set side by side."""
    if runs[1].ending.failed:
        findings.checks.append(Check("the script stops with an error under refinepy", math.inf))
        findings.detail = runs[1].last_words
        return True
    # The package targets notes there how long each step took.
    written = [name for name in written if not name.match("_targets/meta/*")]
    written = [name for name in written if not findings.is_ignored("files", name.as_posix())]
    pairs = {name: [run.kept / "files" / name for run in runs] for name in written}
    files = {name: _file_gaps(theirs, ours, snapshot) for name, (theirs, ours) in pairs.items()}
    for_r = [name for name, gaps in files.items() if gaps is None]
    listed = script.scratch / "saved.txt"
    listed.write_text(
        "".join(f"{path}\n" for name in for_r for path in pairs[name]), encoding="utf-8"
    )
    found = ask_r("second_run.R", script.scratch, *(run.trace for run in runs), listed)
    if not found["workers_repeat"][0]:
        return False
    for name, saved in zip(for_r, found["files"], strict=True):
        files[name] = gaps_of(saved["gaps"]) if saved["read"][0] else None

    note = _CLOCK if reading["reads_clock"][0] else ""
    checks = call_checks(found["calls"], " of the second run")
    if (counts := found["call_counts"])[0] != counts[1]:
        checks.append(Check(f"the second run makes {counts[1]} calls, not {counts[0]}", math.inf))
    checks += _object_checks(found, reading["timed"], note, findings)
    for name, gaps in files.items():
        checks += (
            []
            if gaps is None
            else checks_of(f"file {name.as_posix()}", gaps, note + if_meant(name.as_posix()))
        )
    same = found["same_stream"][0]
    where = "at the end" if same else "ends elsewhere"
    findings.checks += [*checks, Check(f"the random stream {where}", 0 if same else math.inf)]
    findings.counts["numbers"] += int(found["numbers"][0])
    findings.counts["files compared"] = sum(gaps is not None for gaps in files.values())
    if unread := [name.as_posix() for name, gaps in files.items() if gaps is None]:
        findings.not_compared.append(
            f"{listing(unread)}, whose bytes differ but whose content cannot be read here"
        )
    return True


def _object_checks(
    found: Mapping[str, Any], timed: Collection[str], note: str, findings: Findings
) -> list[Check]:
    checks, unsteady = [], []
    for entry in found["objects"]:
        if findings.is_ignored("objects", name := entry["name"][0]):
            continue
        own = checks_of(f"object {name}", gaps_of(entry["gaps"]), note + if_meant(name))
        # Two moments that are seconds apart are within the tolerance, but beyond rounding.
        if name in timed and own[0].difference > 1e-12:
            unsteady.append(name)
        else:
            checks += own
            findings.counts["objects"] += 1
    for names, why in ((unsteady, "from the clock"), (found["without_data"], "without data")):
        if names:
            findings.not_compared.append(
                f"{counted(len(names), 'object')} {why} ({listing(names)})"
            )
    return checks
