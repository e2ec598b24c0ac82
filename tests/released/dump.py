"""A release's code, and its `joblib.dump` in a form that the installed pandas can read."""

import functools
import io
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pandas as pd

from tests.examples import ROOT

# By the name of the release's folder here.
COMMITS = {"0.1.0": "731b3b1", "5be1ad7": "5be1ad7", "26f76e6": "26f76e6"}
_FOLDER = tempfile.TemporaryDirectory()


def unpack_release(folder, release="0.1.0"):
    archive = subprocess.check_output(
        ["git", "archive", COMMITS[release], "refine_py", "r_reference"], cwd=ROOT
    )
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(folder, filter="data")


@functools.cache
def release_code(release):
    """One copy for all tests, which so share its compiled kernels."""
    unpack_release(folder := Path(_FOLDER.name, release), release)
    return folder


@functools.cache
def released_objects(release="0.1.0"):
    """The kept one has pandas 3's tables. For an older pandas, the release makes it again."""
    if int(pd.__version__.partition(".")[0]) >= 3:
        return Path(__file__).parent / release / "objects.joblib"
    folder = release_code(release)
    maker = {"0.1.0": "objects", "5be1ad7": "later_objects"}.get(release, "latest_objects")
    code = (
        f"import sys; sys.path.append({str(ROOT)!r}); import joblib, refine_py; "
        f"from tests.released import stored; joblib.dump(stored.{maker}(), 'objects.joblib'); "
        "print(refine_py.__file__)"
    )
    used = subprocess.check_output([sys.executable, "-W", "ignore", "-c", code], cwd=folder)
    assert Path(used.decode().strip()).resolve().is_relative_to(folder.resolve())
    return folder / "objects.joblib"
