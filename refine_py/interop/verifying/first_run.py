"""What the one run under the original shows: its calls beside ours, and what escaped that."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from r_reference import author, pin
from refine_py.base.ledger import file_digest
from refine_py.base.wording import counted, flag, for_shell, listing
from refine_py.errors import RefineError
from refine_py.interop.r_package import code_digest
from refine_py.interop.verifying.findings import Findings, call_checks
from refine_py.interop.verifying.runs import DOCUMENTS, RScript, Run, ask_r
from refine_py.version import __version__

# Each way of asking for the package by name.
_NAMING = re.compile(r"""\bREFINE:::?|["']REFINE["']|\(\s*REFINE\s*[,)]""")
_LOADING = re.compile(r"""\b(?:library|require)\(\s*["']?REFINE["']?\s*[,)]""")


def files_read(run: Run) -> list[Path]:
    """Those that the script named, and left as they were."""
    found: dict[Path, bool] = {}
    for note in run.notes("file"):
        path, changed = Path(note["path"][0]), note["changed"][0]
        found.setdefault(path, path.is_file() and abs(path.stat().st_mtime - changed) < 1e-3)
    return [path for path, unchanged in found.items() if unchanged]


def note_escapes(run: Run, findings: Findings) -> None:
    escapes = Counter((note["name"][0], note["why"][0]) for note in run.notes("escape"))
    reasons = [
        f"{counted(count, 'call')} of {name} escaped the comparison: {why}."
        for (name, why), count in escapes.items()
    ]
    ends = run.notes("end")
    if not ends:
        reasons.append("R did not run our start-up file. Remove R_TESTS from your .Renviron.")
    elif own := ends[0]["redefined"]:
        reasons.append(
            f"The script defines its own {listing(own)}, whose calls escaped the comparison. Load "
            "the functions with library(REFINE)."
        )
    if ends and run.ending.unwatched:
        reasons.append(
            f"The script started {counted(run.ending.unwatched, 'R session')} that could not be "
            "watched, on another machine or with other environment variables, so any calls there "
            "escaped the comparison. Verify the code that runs there as a script of its own."
        )
    if run.ending.lingering:
        reasons.append(
            f"The script left {counted(run.ending.lingering, 'R session')} running, whose later "
            "calls escaped the comparison. Have the script wait for its workers."
        )
    findings.obstacles += reasons


def describe_original(origins: Iterable[str], source: Sequence[Path]) -> str:
    """Which copies of the author's code answered the calls."""

    def described(origin: str) -> str:
        if origin.startswith("package"):
            return origin
        files = [Path(origin.removeprefix("file "))] if origin.startswith("file ") else source
        pinned = all(file.is_file() and author.is_pinned_file(file) for file in files)
        return pin.UPSTREAM_COMMIT[:7] if pinned else "not the pinned commit"

    return ", ".join(sorted(set(map(described, set(origins)))))


def compare_calls(script: RScript, run: Run, findings: Findings) -> None:
    try:
        found = ask_r("replay.R", script.scratch, run.trace, script.spares)
    except RefineError as error:
        findings.obstacles.append("refinepy could not be run, so no call was compared.")
        findings.detail = str(error)
        return
    calls = found["calls"]
    findings.checks += call_checks(calls)
    findings.lost_level = float(found["lost_level"][0])
    findings.detail = next((call["error"][0] for call in calls if call["refused"][0]), "")
    findings.counts["numbers"] += int(found["numbers"][0])
    for call in calls:
        findings.count_call(call["name"][0], call["finished"][0])
        findings.options.update(f"{call['name'][0]}({name})" for name in call["options"] or ())
    for place, side in enumerate(("original", "refinepy")):
        findings.seconds[side] = sum(call["seconds"][place] for call in calls)
    version, port, installed = found["version"][0], found["port"][0], found["installed"][0]
    findings.versions |= {
        "reticulate": found["reticulate"][0],
        "REFINE": describe_original((call["origin"][0] for call in calls), script.original),
        "refinepy": f"{version}, {'installed' if installed else 'not installed'}, on {port}",
    }
    if not installed:
        findings.advice.append(
            "refinepy is not installed where this script looks, so the one that comes with "
            "refine-py was compared. Install it with refine-py r-package."
        )
    elif found["code"][0] != code_digest() or port != __version__:
        findings.advice.append(
            f"Your installed refinepy {version}, on refine-py {port}, was compared. It is out of "
            f"date beside this refine-py {__version__}: run refine-py r-package "
            f"{flag('library')} {for_shell(found['library'][0])}, and verify again."
        )
    findings.advice += _moving_advice(script, run, {call["loaded"][0] for call in calls})


def _moving_advice(script: RScript, run: Run, loaded: set[str]) -> list[str]:
    """Where changing library(REFINE) would not be enough."""
    advice = []
    if sourced := sorted(Path(entry).name for entry in loaded if entry.startswith("file ")):
        advice.append(
            f"The script sources REFINE's functions from {listing(sourced)}, and would go on using "
            "those. Replace each such source() with library(refinepy), in workers too."
        )
    places = [name for note in run.notes("setting") for name in note["dependents"] or ()]
    for path in {script.path, *files_read(run)}:
        if path == script.path or path.suffix.lower() in (".r", *DOCUMENTS):
            text = path.read_text("utf-8", "replace") if path.is_file() else ""
            code = re.sub(r"(?m)^\s*#.*", "", text)
            # The script's first library(REFINE) is the one line that is to be changed.
            code = _LOADING.sub("", code, count=1) if path == script.path else code
            places += [path.name] if _NAMING.search(code) else []
    if places and any(not entry.startswith(("file ", "refinepy")) for entry in loaded):
        advice.append(
            f"REFINE is also asked for by name, in {listing(sorted(set(places)))}. After changing "
            "one library(REFINE), that would fail or go on using the original. Run refine-py "
            f"r-package {flag('alias')} instead, and change nothing."
        )
    return advice


def input_digests(script: RScript, run: Run, digests: dict[Path, str]) -> dict[str, str]:
    """The scripts, as they were before the run, and the files that were read."""
    found = digests | {path: file_digest(path) for path in files_read(run) if path not in digests}
    folder = script.folder
    return {
        (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix(): digest
        for path, digest in found.items()
    }
