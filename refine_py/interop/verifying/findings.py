"""What a verification has found so far, and the checks that R's comparisons amount to."""

from __future__ import annotations

import fnmatch
import glob
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from refine_py.base.wording import flag, for_shell
from refine_py.interop.record import TOLERANCE, Check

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


@dataclass
class Findings:
    checks: list[Check] = field(default_factory=list)
    # The calls that were compared, as "fits", "forecasts" and "other calls"; and further counts.
    counts: Counter[str] = field(default_factory=Counter)
    # Reasons for which the script cannot pass, though nothing differs.
    obstacles: list[str] = field(default_factory=list)
    # Which runs were made, and what was compared besides the calls.
    runs: str = ""
    not_compared: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)
    # An error's own text, which may quote the data and so stays out of the record.
    detail: str = ""
    options: Counter[str] = field(default_factory=Counter)
    # The most by which R's forecasts are shifted, which is taken off ours before they are compared.
    lost_level: float = 0.0
    versions: dict[str, str] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    # The SHA-256 of the author's code, and of the user's packages that call it.
    original: dict[str, str] = field(default_factory=dict)
    # The "patterns" of --ignore, and the "files" and "objects" that they left out.
    ignored: dict[str, list[str]] = field(default_factory=dict)

    def is_ignored(self, kind: str, name: str) -> bool:
        """A pattern may match a file's whole path, its name, or a folder that it lies in."""
        path = PurePosixPath(name)
        spellings = (
            [name] if kind == "objects" else [*path.parts, name, *map(str, path.parents[:-1])]
        )
        patterns = (
            own.replace("\\", "/").removeprefix("./").rstrip("/")
            for own in self.ignored["patterns"]
        )
        if found := any(fnmatch.fnmatchcase(text, own) for own in patterns for text in spellings):
            self.ignored[kind] = sorted({*self.ignored.get(kind, ()), name})
        return found

    @property
    def first_difference(self) -> Check | None:
        return next((check for check in self.checks if not check.agrees), None)

    def count_call(self, name: str, finished: bool) -> None:
        kind = {"refine_fit": "fits", "refine_pre": "forecasts"}.get(name[:10], "other calls")
        self.counts[kind if finished else "other calls"] += 1
        self.counts["fits that stopped"] += kind == "fits" and not finished


Gap = tuple[str, str, float]


def gaps_of(found: Any) -> list[Gap]:
    return [(entry["place"][0], entry["how"][0], float(entry["size"][0])) for entry in found or ()]


def checks_of(what: str, gaps: Sequence[Gap], note: str = "") -> list[Check]:
    """Each part that is beyond the tolerance, or else one line with the largest difference."""
    beyond = [
        Check(f"{what}: {f'{place} {how}'.strip()}", size, note=note)
        for place, how, size in gaps
        if size > TOLERANCE
    ]
    return beyond or [Check(what, max((size for *_, size in gaps), default=0.0))]


def if_meant(name: str) -> str:
    return f"If it is meant to differ, pass {flag('ignore')} {for_shell(glob.escape(name))}."


def call_checks(calls: Iterable[Mapping[str, Any]], where: str = "") -> list[Check]:
    checks, limit = [], ""
    for number, call in enumerate(calls, 1):
        name, kinds = call["name"][0], call["kinds"]
        limit = next((LIMITS[kind] for kind in kinds if kind in LIMITS), limit)
        note = limit
        if "MissingForecastWarning" in kinds:
            note = KEPT_ROW
        elif call["refused"][0]:
            note = REFUSED
        elif name == "generate_synthetic_data" and re.search(r"q = 0L?\b", str(call["options"])):
            note = NO_COVARIATES
        worker = ", in a worker" if call["in_worker"][0] else ""
        checks += checks_of(f"call {number} ({name}{worker}){where}", gaps_of(call["gaps"]), note)
    return checks
