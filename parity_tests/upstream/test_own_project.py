"""The manual's noxfile on a machine with no R: it builds one, records, and then replays."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.own_project import lay_out


def test_from_python_alone_to_a_recording(tmp_path):
    project = lay_out(tmp_path)
    shutil.rmtree(project / "r_side")
    folders = [it for it in os.environ["PATH"].split(os.pathsep) if not Path(it, "R").exists()]
    env = {name: it for name, it in os.environ.items() if not name.startswith(("R_", "LD_"))}
    env |= {"HOME": str(tmp_path), "PATH": os.pathsep.join(folders)}

    def call(*command):
        done = subprocess.run(command, cwd=project, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    shown = call(sys.executable, "-m", "nox", "-s", "record")
    assert shown.index("It will download") < shown.index("are ready") < shown.index("calls agree")
    flags = ["--id", "id", "--visit", "week", "--items", "item*", "--ntree", "20"]
    assert "R agree" in call(".nox/record/bin/refine-py", "compare", "study.csv", *flags)
    assert not list(tmp_path.glob(".refine-py/**/REFINE*"))
    shutil.rmtree(tmp_path / ".refine-py")
    assert "R did not run" in call(sys.executable, "-m", "nox")
