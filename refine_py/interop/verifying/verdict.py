"""From the findings to an outcome, in words that say what was compared and what was not."""

from __future__ import annotations

import math
from typing import Literal

from refine_py.base.wording import counted, listing
from refine_py.interop.record import TOLERANCE, lost_level_text
from refine_py.interop.verifying.findings import Findings

Outcome = Literal["agree", "differ", "unverified"]
CALLS = "fits", "forecasts", "other calls"


def judge(findings: Findings) -> tuple[Outcome, str]:
    """The outcome, and the verdict with a line for each thing that it has to say."""
    counts, obstacles = findings.counts, list(findings.obstacles)
    if not obstacles and not counts["fits"] + counts["forecasts"] + counts["fits that stopped"]:
        did = "fits and forecasts nothing" if findings.checks else "calls no REFINE function"
        obstacles.append(f"The script {did}.")
    outcome: Outcome
    if first := findings.first_difference:
        size = f" by {first.difference:.1e}" if math.isfinite(first.difference) else ""
        outcome, lead = "differ", f"The runs DIFFER, first at {first.what}{size}. {first.note}"
    elif obstacles:
        outcome, lead = "unverified", f"Not verified. {obstacles.pop(0)}"
    else:
        largest = max(check.difference for check in findings.checks)
        agreeing = (
            "The calls agree" if counts["fits"] else "No fit was compared, but the calls agree"
        )
        outcome = "agree"
        lead = f"{agreeing} to {TOLERANCE:.0e}. The largest difference is {largest:.1e}."
    fits, forecasts, others = (counted(counts[kind], kind[:-1]) for kind in CALLS)
    compared = f"Compared: {fits}, {forecasts} and {others}."
    if stopped := counts["fits that stopped"]:
        compared += f" That includes {counted(stopped, 'fit')} that stopped under the original."
    if not counts["fits"] and outcome != "agree":
        compared += " No fit was compared."
    if not counts["fits"] and counts["forecasts"]:
        compared += " If the script reads its fit from a file, move that away and verify again."
    left = f"Not compared: {'; '.join(findings.not_compared)}." if findings.not_compared else ""
    if findings.lost_level:
        deliberate = lost_level_text(findings.lost_level)
        lead = f"{lead.strip()}\n{deliberate} All else was compared with that taken off."
    apart = [own.what for own in findings.checks if own is not first and not own.agrees]
    files = [what for what in apart if what.startswith("file ")]
    also = f"These differ too: {'; '.join(files[:5])}." if files else ""
    names = [*findings.ignored.get("files", ()), *findings.ignored.get("objects", ())]
    ignored = f"Left out, as you asked: {listing(names)}." if names else ""
    lines = [lead.strip(), also, *obstacles, compared, findings.runs, ignored, left]
    lines += findings.advice
    return outcome, "\n".join(filter(None, lines))
