"""The record of a comparison with R, for a validation file. It holds no participant's data."""

from __future__ import annotations

import datetime
import hashlib
import math
import platform
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from refine_py.core.fitting import current_versions

TOLERANCE = 1e-8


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
        f"One difference is deliberate: B is short of rank{where}, so the original shifts some "
        f"items' forecasts by a constant, of up to {size:.3g}. refine-py restores their level, "
        'unless intercept is "r".'
    )


def array_digest(*arrays: ArrayLike) -> str:
    """Of the values in row order, as little-endian doubles."""
    content = (np.asarray(array, dtype="<f8").tobytes() for array in arrays)
    return hashlib.sha256(b"".join(content)).hexdigest()


def make_record(
    *,
    command: str,
    passed: bool,
    verdict: str,
    r_versions: Mapping[str, str],
    seed: object,
    options: object,
    inputs: Mapping[str, str],
    counts: Mapping[str, int],
    checks: Sequence[Check],
    seconds: Mapping[str, float],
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
