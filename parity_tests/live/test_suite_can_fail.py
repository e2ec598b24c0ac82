"""Break a copy of the port in one place, and see the live comparison notice."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
THRESHOLD = "trees.levels[trees.level_start[splits[:, COLUMN]] + splits[:, CUT]]"
NEXT_LEVEL = THRESHOLD.removesuffix("]") + " + 1]"
FORESTS, RANK = "test_forests.py::test_generated_forest", "test_r_rules.py::test_rank"
FAULTS = {
    "no tie margin": (
        "core/learners/forest/scoring.py",
        "TIE_MARGIN = 1e-9",
        "TIE_MARGIN = 0.0",
        FORESTS,
    ),
    "wider tie margin": (
        "core/learners/forest/scoring.py",
        "TIE_MARGIN = 1e-9",
        "TIE_MARGIN = 2e-9",
        FORESTS,
    ),
    "midpoint threshold": (
        "core/learners/forest/packing.py",
        THRESHOLD,
        f"({THRESHOLD} + {NEXT_LEVEL}) / 2",
        FORESTS,
    ),
    "NumPy's rank": (
        "base/r_linalg.py",
        "    peaks = ",
        "    return list(range(np.linalg.matrix_rank(matrix)))\n    peaks = ",
        RANK,
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_fault_is_caught(tmp_path, fault):
    for folder in ("refine_py", "r_reference", "parity_tests", "tests"):
        # With the compiled kernels, which an edit to any of their files makes stale.
        shutil.copytree(
            ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("*.pyc", "*.tmp*")
        )
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    name, right, wrong, test = FAULTS[fault]
    source = tmp_path / "refine_py" / name
    assert source.read_text().count(right) == 1
    source.write_text(source.read_text().replace(right, wrong))
    command = [sys.executable, "-m", "pytest", "-xq", f"parity_tests/live/{test}"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == pytest.ExitCode.TESTS_FAILED
    assert "AssertionError" in done.stdout, done.stdout
