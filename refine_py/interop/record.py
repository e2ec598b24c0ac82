"""The record of a comparison with R, for a validation file. It holds no participant's data."""

from __future__ import annotations

import datetime
import functools
import hashlib
import math
import platform
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from refine_py.core.fitting import current_versions

TOLERANCE = 1e-8
# The package that is running.
RUNNING = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Check:
    """One thing that was compared. The difference is infinite where it is not one of numbers."""

    what: str
    difference: float
    # None where nothing is promised.
    tolerance: float | None = TOLERANCE
    note: str = ""

    @property
    def agrees(self) -> bool:
        return self.difference <= TOLERANCE


def lost_level_text(size: float, where: str = "") -> str:
    return (
        f"One difference is deliberate: B does not have full rank{where}, so the original "
        f"shifts some items' forecasts by a constant, of up to {size:.3g}. refine-py restores "
        'their level, unless intercept is "r".'
    )


def array_digest(*arrays: ArrayLike) -> str:
    """Of the values in row order, as little-endian doubles."""
    content = (np.asarray(array, dtype="<f8").tobytes() for array in arrays)
    return hashlib.sha256(b"".join(content)).hexdigest()


@functools.cache
def running_digest() -> str:
    """Of this refine-py's own code, which tells two copies of one version apart."""
    files = sorted(path for ending in ("py", "R") for path in RUNNING.rglob(f"*.{ending}"))
    content = (path.read_bytes().replace(b"\r\n", b"\n") for path in files)
    return hashlib.sha256(b"".join(content)).hexdigest()


def engine_text(in_r: int, forests: int) -> str:
    """Trees that R grew for both sides say nothing of ours."""
    return f"r, which is randomForestSRC, for {in_r} of {forests} fits" if in_r else "python"


def make_record(
    *,
    command: str,
    passed: bool,
    verdict: str,
    r_versions: Mapping[str, str],
    seed: object,
    options: object,
    inputs: Mapping[str, str],
    original: Mapping[str, str],
    counts: Mapping[str, int],
    checks: Sequence[Check],
    seconds: Mapping[str, float],
    ignored: Mapping[str, Sequence[str]] = {},
) -> dict[str, Any]:
    """Plain values, ready for `json.dump`."""
    return {
        "kind": "refine-py validation record",
        "format": 1,
        "command": command,
        "date": datetime.datetime.now().astimezone().isoformat(timespec="seconds"),
        "passed": passed,
        "verdict": verdict,
        "versions": current_versions() | {"system": platform.platform(), **r_versions},
        "seed": seed,
        "options": options,
        "input_sha256": dict(inputs),
        "code_sha256": {"refine-py": running_digest(), **original},
        "ignored": {kind: list(names) for kind, names in ignored.items() if names},
        "counts": dict(counts),
        "tolerance": TOLERANCE,
        "measure": "max|ours - R| / max(1, max|R|)",
        "differences": [
            asdict(check)
            | {"agrees": check.agrees}
            | ({} if math.isfinite(check.difference) else {"difference": None})
            for check in checks
        ],
        "seconds": {side: round(float(time), 3) for side, time in seconds.items()},
    }
