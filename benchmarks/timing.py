"""Running a contender in a process of its own."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from refine_py.core.cohort import Cohort

CORES = len(os.sched_getaffinity(0))


def run_once(
    cohort: Cohort, contender: str, threads: int, code: Path | None = None
) -> dict[str, Any]:
    """`code` is a folder with another copy of the package."""
    followups = [{"Yt": visit.values, "idx0": visit.rows} for visit in cohort.visits]
    limits = dict.fromkeys(("RF_CORES", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))
    with tempfile.TemporaryDirectory() as folder:
        data = cohort.baseline, followups, cohort.columns.z_idx
        Path(folder, "input").write_bytes(pickle.dumps(data))
        command = [sys.executable, "-m", "benchmarks.contender", contender, str(threads), folder]
        subprocess.run(command, check=True, cwd=code, env=os.environ | limits)
        return pickle.loads(Path(folder, "output").read_bytes())
