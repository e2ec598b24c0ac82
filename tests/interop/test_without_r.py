import contextlib
import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from r_reference.finding import find_r
from refine_py.interop import SHIM_PATH
from refine_py.interop.comparison import difference
from tests.command import run
from tests.studies import FLAGS


@pytest.mark.slow
@pytest.mark.parametrize("command", ["doctor", "compare", "r-package", "verify", "fit", "evaluate"])
def test_without_r_there_is_one_message_saying_how_to_get_it(csv, command):
    out = ["--out", csv.parent / "out"]
    with_engine = [csv, *FLAGS, "--engine", "r", *out]
    rest = {
        "compare": [csv, *FLAGS],
        "verify": [csv, *out],
        "fit": with_engine,
        "evaluate": with_engine,
    }
    arguments = [command, *rest.get(command, [])]
    env = os.environ | {"R_HOME": "", "PATH": ""}
    done = subprocess.run(
        [sys.executable, "-m", "refine_py", *arguments], env=env, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert (done.stdout + done.stderr).count("Install R") == 1
    assert "Traceback" not in done.stderr


def test_without_rpy2_the_extra_is_named(tmp_path):
    (tmp_path / "library" / "base").mkdir(parents=True)
    code = "import sys; sys.modules['rpy2'] = None; from refine_py.cli import main; main()"
    env = os.environ | {"R_HOME": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", code, "doctor"], env=env, capture_output=True, text=True
    )
    assert 'pip install ".[r]"' in done.stdout


def test_the_r_file_is_written_with_the_lines_that_load_it(tmp_path):
    assert "RETICULATE_PYTHON" in run("r-shim", tmp_path / "port.R").out
    assert (tmp_path / "port.R").read_bytes() == SHIM_PATH.read_bytes()


def test_a_difference_is_relative_to_rs_largest_value():
    assert difference(np.array([0.1, np.nan]), np.array([0.35, np.nan])) == pytest.approx(0.25)
    assert difference(np.array([11.0]), np.array([10.0])) == pytest.approx(0.1)
    assert difference(np.array([np.nan]), np.array([1.0])) == np.inf


def test_r_is_found_in_the_windows_registry(tmp_path, monkeypatch):
    def open_key(*key):
        if key not in entries:
            raise FileNotFoundError
        return contextlib.nullcontext({"InstallPath": (str(entries[key]), 1)})

    (tmp_path / "library" / "base").mkdir(parents=True)
    name = r"Software\R-core\R"
    entries = {("user", name): tmp_path / "removed", ("machine", name): tmp_path}
    hives = {"HKEY_CURRENT_USER": "user", "HKEY_LOCAL_MACHINE": "machine"}
    registry = SimpleNamespace(**hives, OpenKey=open_key, QueryValueEx=dict.__getitem__)
    monkeypatch.setitem(sys.modules, "winreg", registry)
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("R_HOME", raising=False)
    assert find_r() == str(tmp_path)
