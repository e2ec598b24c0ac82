"""What the one run under the original shows: its calls beside ours, and what escaped that."""

from __future__ import annotations

import re
import subprocess
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from refine_py.base.wording import counted, flag, for_shell, listing
from refine_py.errors import RefineError
from refine_py.interop.r_package import code_digest
from refine_py.interop.record import RUNNING, engine_text
from refine_py.interop.verifying.findings import Findings, call_checks
from refine_py.interop.verifying.provenance import describe_original
from refine_py.interop.verifying.runs import DOCUMENTS, RScript, Run, ask_r

_WHERE = "import os, refine_py; print(os.path.realpath(refine_py.__path__[0]))"
# Each way of asking for the package by name.
_NAMING = re.compile(r"""\bREFINE:::?|["']REFINE["']|\(\s*REFINE\s*[,)]""")
_LOADING = re.compile(r"""\b(?:library|require)\(\s*["']?REFINE["']?\s*[,)]""")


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


def compare_calls(script: RScript, run: Run, read: Iterable[Path], findings: Findings) -> None:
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
    origins = (call["origin"][0] for call in calls)
    findings.versions["REFINE"], digests = describe_original(origins, script.original)
    findings.original |= digests
    findings.versions |= {
        "reticulate": found["reticulate"][0],
        "engine": engine_text(int(found["fits_in_r"][0]), findings.counts["fits"]),
    }
    installed = next((Path(path).parent for path in found["installed"] or ()), None)
    chosen = run.notes("setting")[0]["python"][0]
    findings.advice += filter(None, [_on_installed(installed, chosen, script.scratch)])
    findings.advice += _moving_advice(script, run, read, {call["loaded"][0] for call in calls})


def _copy_in(python: str, scratch: Path) -> str:
    """The folder of the refine-py that a Python imports, if any."""
    try:
        done = subprocess.run([python, "-c", _WHERE], cwd=scratch, capture_output=True, text=True)
    except OSError:
        return ""
    return done.stdout.strip()


def _on_installed(package: Path | None, chosen: str, scratch: Path) -> str:
    """Empty if the refinepy that the script would load is the one that was tested."""
    if package is None:
        return "refinepy is not installed where this script looks. Run refine-py r-package."
    note = package / "python.txt"
    pythons = chosen, note.read_text("utf-8").strip() if note.is_file() else ""
    copies = ((python, _copy_in(python, scratch)) for python in pythons if python)
    python, copy = next((pair for pair in copies if pair[1]), ("", ""))
    remedy = f"run refine-py r-package {flag('library')} {for_shell(str(package.parent))}"
    if copy != str(RUNNING):
        fault = (
            f"calls another refine-py, in {copy}" if copy else "names a Python without refine-py"
        )
        remedy += ", and unset RETICULATE_PYTHON" if chosen and python == chosen else ""
    elif code_digest().encode() not in (package / "DESCRIPTION").read_bytes():
        fault = "is out of date"
    else:
        return ""
    return (
        f"This verdict is on the refine-py that is running, in {RUNNING}. Your installed refinepy "
        f"was not tested, and {fault}. For your scripts to use this one, {remedy}."
    )


def _moving_advice(script: RScript, run: Run, read: Iterable[Path], loaded: set[str]) -> list[str]:
    """Where changing library(REFINE) would not be enough."""
    advice = []
    if sourced := sorted(Path(entry).name for entry in loaded if entry.startswith("file ")):
        advice.append(
            f"The script sources REFINE's functions from {listing(sourced)}, and would go on using "
            "those. Replace each such source() with library(refinepy), in workers too."
        )
    places = [name for note in run.notes("setting") for name in note["dependents"] or ()]
    for path in {script.path, *read}:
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
