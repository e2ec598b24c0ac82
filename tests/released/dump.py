"""The release's `joblib.dump`, in a form that the installed pandas can read."""

import functools
import io
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pandas as pd

from tests.examples import ROOT

COMMIT = "731b3b1"
_FOLDER = tempfile.TemporaryDirectory()


def unpack_release(folder):
    archive = subprocess.check_output(
        ["git", "archive", COMMIT, "refine_py", "r_reference"], cwd=ROOT
    )
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(folder, filter="data")


@functools.cache
def released_objects():
    """The kept one has pandas 3's tables. For an older pandas, the release makes it again."""
    if int(pd.__version__.partition(".")[0]) >= 3:
        return Path(__file__).parent / "0.1.0" / "objects.joblib"
    unpack_release(folder := Path(_FOLDER.name))
    code = (
        f"import sys; sys.path.append({str(ROOT)!r}); import joblib; "
        "from tests.released import stored; joblib.dump(stored.objects(), 'objects.joblib')"
    )
    subprocess.run([sys.executable, "-W", "ignore", "-c", code], cwd=folder, check=True)
    assert b"refine_py.refine_model" in (folder / "objects.joblib").read_bytes()
    return folder / "objects.joblib"
