"""`r-setup` builds an R that the commands and the bridge then find, from a Python without rpy2."""

import os
import subprocess
import sys
from pathlib import Path

from tests.command import run
from tests.messages import mentions

BRIDGE = """
import sys; sys.modules["rpy2"] = None
import os, signal, threading, numpy as np, pytest, r_reference, refine_py as rp
X = np.random.default_rng(0).normal(size=(40, 3))
ours, theirs = (rp.refine_fit_h_rf(X, X**2, 5, seed=1, engine=it) for it in ("python", "r"))
assert np.allclose(rp.refine_predict_h_rf(ours, X), rp.refine_predict_h_rf(theirs, X), 0, 1e-12)
held = r_reference.run_r("function() { print(1); list2env(list(object = 7)) }")
assert r_reference.run_r("function(x) x + 1", held)[0] == 8
threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
with pytest.raises(KeyboardInterrupt):
    r_reference.run_r("function() { Sys.sleep(30); 1 }")
assert r_reference.run_r("function() 2")[0] == 2
with pytest.raises(r_reference.BridgeError, match="has ended"):
    r_reference.run_r("function(x) x", held)
print(r_reference.run_r("function() R.home()")[0])
"""


def test_it_is_built_found_and_used(tmp_path):
    folders = [it for it in os.environ["PATH"].split(os.pathsep) if not Path(it, "R").exists()]
    env = {k: it for k, it in os.environ.items() if not k.startswith(("R_", "LD_", "REFINE_"))}
    env |= {"HOME": str(tmp_path), "PATH": os.pathsep.join(folders)}

    def python(*arguments, status=0):
        done = subprocess.run([sys.executable, *arguments], env=env, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    assert mentions(python("-m", "refine_py", "doctor", status=1), "missing", "r-setup")
    setting_up = "-m", "refine_py", "r-setup", "--prefix", tmp_path / "own"
    assert mentions(python(*setting_up), "r-randomforestsrc", "GPL")
    assert "download" not in python(*setting_up)
    shown = python("-m", "refine_py", "doctor", status=1)
    assert mentions(shown, "ok", "randomForestSRC")
    assert mentions(shown, "missing REFINE", "github.com", "CC BY-NC")
    assert python("-c", BRIDGE).startswith(str(tmp_path / "own"))


def test_a_folder_that_is_not_its_own_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert "not empty" in run("r-setup", "--prefix", tmp_path, status=1).err
    assert "' '" in run("r-setup", "--prefix", tmp_path / "my r", status=1).err
    assert os.listdir(tmp_path) == ["notes.txt"]
