"""Real studies and further recordings, checked when their folder lies beside the checkout."""

import os
from pathlib import Path

import pytest

SHARED = Path(os.environ.get("REFINE_SHARED", Path(__file__).parents[2] / "shared"))
needs_shared = pytest.mark.skipif(
    not (SHARED / "data").is_dir(), reason="the real studies are not part of the project"
)
