"""R's recorded side stands in for R: a right rewrite passes, and each planted fault fails."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import refine_py as rp
from r_reference import BridgeUnavailableError, author
from refine_py.core.linear import stage
from refine_py.testing import assert_matches_r
from tests.command import run
from tests.messages import mentions, says
from tests.own_project import PROJECT, replace_in

REPLAY = "verify", "--replay", "r_side/script", "--against", "analysis.py", "--out", "check"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(PROJECT, tmp_path / "project"))
    monkeypatch.setenv("R_HOME", str(tmp_path))


def record():
    return json.loads(Path("check/verification.json").read_text())


@pytest.mark.slow
def test_a_right_rewrite_passes_and_its_own_files_are_named():
    Path("lib").mkdir()
    Path("lib/tools.py").write_text("import pyarrow.csv\npyarrow.csv.read_csv('codes.csv')")
    Path("codes.csv").write_text("a\n1\n")
    replace_in(Path("analysis.py"), "import pandas", "import lib.tools\nimport pandas")
    # As git has them on Windows.
    Path("study.csv").write_bytes(Path("study.csv").read_bytes().replace(b"\n", b"\r\n"))
    assert mentions(run(*REPLAY).out, "1 fit", "8 forecasts")
    own = {"analysis.R", "helpers.R", "study.csv", "analysis.py", "lib/tools.py", "codes.csv"}
    assert record()["input_sha256"].keys() == own | {"r_side/script/recording.npz"}
    assert {"refine-py", "REFINE R/REFINE.R"} <= record()["code_sha256"].keys()
    assert record()["versions"]["engine"] == "python"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "old", "new", "status", "named"),
    [
        ("analysis.py", ".sum(", ".mean(", 3, ("totals.csv", "'total', row 1", "--ignore")),
        ("analysis.py", ".to_parquet(", ".head; str(", 3, ("totals.csv", "not written")),
        ("analysis.py", "[:8]", "[1:9]", 3, ("call 2", "Y0_new")),
        ("analysis.py", "seed=11", "seed=12", 3, ("call 1", "seed")),
        ("analysis.py", "import pandas", "import nothing\nimport pandas", 1, "fails"),
        ("analysis.R", "11", "12", 1, ("out of date", "analysis.R")),
        ("helpers.R", "ids)", "rev(ids))", 1, ("out of date", "helpers.R")),
        ("study.csv", ",0,", ",0,1", 1, ("out of date", "study.csv")),
    ],
)
def test_a_planted_fault_fails(name, old, new, status, named):
    replace_in(Path(name), old, new)
    assert mentions(run(*REPLAY, status=status).out, named)
    assert not record()["passed"]


@pytest.mark.slow
def test_a_missing_input_stops_it_unless_it_is_ignored():
    Path("helpers.R").unlink()
    assert mentions(run(*REPLAY, status=1).out, "helpers.R", "not here")
    run(*REPLAY, "--ignore", "*.R")
    assert record()["ignored"] == {"patterns": ["*.R"], "files": ["helpers.R"]}
    assert "helpers.R" in Path("check/verification.html").read_text()


@pytest.mark.slow
def test_another_copy_of_the_package_does_not_pass():
    shutil.copytree(Path(rp.__file__).parent, "refine_py")
    assert mentions(run(*REPLAY, status=1).out, "another refine-py")


def test_what_cannot_be_replayed():
    assert mentions(run(*REPLAY, "--", "north", status=1).out, "other arguments")
    assert "--against" in run(*REPLAY[:3], "--out", "check", status=1).err
    assert "assert_matches_r" in run(*REPLAY, "--replay", "r_side/fit", status=1).err
    Path("r_side/script/recording.npz").write_bytes(b"PK")
    assert "damaged" in run(*REPLAY, status=1).err
    shutil.rmtree("r_side")
    assert mentions(run(*REPLAY, status=1).err, "no recording", "git")


@pytest.fixture
def study():
    return rp.read_study("study.csv", id="id", visit="week", items="item*", covariates="age")


def test_one_fit_is_replayed_however_its_data_are_given(study):
    three = study.Y0, study.followups, study.z_idx
    named = dict(zip(("Y0", "followups", "z_idx"), three, strict=True))
    options = {"seed": 1, "ntree": 100, "record": "r_side/fit"}
    for given in ([study], [three], [named], three):
        assert bool(assert_matches_r(*given, **options, nodesize=5)) is True
    assert assert_matches_r(**named, **options).record["passed"]


def test_a_fault_in_the_running_code_is_placed_and_measured(study, monkeypatch):
    def planted(B, tolerance):
        return np.linalg.inv(B) + np.outer([0, 1e-3, 0], [0, 0, 1])

    monkeypatch.setattr(stage, "pinv_svd", planted)
    with pytest.raises(AssertionError, match="DISAGREE") as error:
        assert_matches_r(study, seed=1, ntree=100, record="r_side/fit")
    verdict = str(error.value).splitlines()[-1]
    assert mentions(verdict, "visit 4: beta by 0.000", "baseline item 'item02' and item 'item03'")
    assert mentions(verdict, "predictions by", "row")
    assert not mentions(verdict, ": B ")


def test_other_data_or_options_are_not_replayed(study):
    table = pd.read_csv("study.csv")
    table.loc[0, "age"] += 1
    other = rp.read_study(table, id="id", visit="week", items="item*", covariates="age")
    for data, seed, ntree, name in ((other, 1, 100, "Y0"), (study, 2, 99, "ntree, seed")):
        with pytest.raises(AssertionError, match=says("out of date", name)):
            assert_matches_r(data, seed=seed, ntree=ntree, record="r_side/fit")


@pytest.mark.parametrize("record", [None, "absent"])
def test_with_neither_r_nor_a_recording_it_fails(study, monkeypatch, record):
    def no_r():
        raise BridgeUnavailableError("R is not on the PATH.")

    monkeypatch.setattr(author, "current", no_r)
    with pytest.raises(AssertionError, match=says("Nothing was compared", "not on the PATH")):
        assert_matches_r(study, record=record)
    assert not Path("absent").exists()
