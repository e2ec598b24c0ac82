"""The manual's noxfile on a machine with no R: it builds one, records, and then replays."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd

from tests.command import run
from tests.own_project import lay_out, replace_in


def test_a_lost_level_is_compared_but_not_left_in_the_users_files(tmp_path, monkeypatch):
    monkeypatch.chdir(lay_out(tmp_path))
    table = pd.read_csv("study.csv")
    table.assign(item02=table["item02"].where(table["week"] == 0, 1)).to_csv(
        "study.csv", index=False
    )
    shown = run("verify", "analysis.R", "--against", "analysis.py", "--out", "check").out
    assert "deliberate" in shown
    assert "compared 1 file" in shown
    assert not Path("totals.parquet").exists()
    replace_in(Path("analysis.py"), "total > 3", "total > 30")
    run("verify", "analysis.R", "--against", "analysis.py", "--out", "check", status=3)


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
