"""No command loses a file."""

import errno
import itertools
import os
import shutil
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

import refine_py as rp
from refine_py.base.file_kinds import Kind, kind_of
from refine_py.base.files import replacing_all
from refine_py.base.locks import locked
from tests.command import run
from tests.released import stored
from tests.studies import FLAGS

posix = pytest.mark.skipif(os.name != "posix", reason="it needs permission bits or devices")
QUICK = [*FLAGS, "--ntree", 3, "--resamples", 0]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A folder with a file of each kind."""
    folder = tmp_path_factory.mktemp("made")
    rp.simulate_study(90, 3, 2).to_csv(csv := folder / "study.csv", index=False)
    run("fit", csv, *QUICK, "--learner", "compact", "--out", folder)
    run("validate", folder / "model.refine", csv, "--resamples", 20, "--out", folder)
    run("calculator", folder / "model.refine", "--out", folder / "calculator.html")
    run("r-shim", folder / "refine_py.R")
    run("r-package", "--tarball", folder / "refinepy.tar.gz")
    shutil.copy(folder / "model.refine", folder / "model-named.csv")
    shutil.copy(csv, folder / "table-named.refine")
    (folder / "analysis.R").write_text("library(REFINE)\nx <- c(1, 2, 3)\n")
    (folder / "notes.txt").write_text("Dear all,\nthe study is closed.\n")
    (folder / "index.html").write_text("<!DOCTYPE html>\n<title>Our group</title>")
    pd.read_csv(csv).to_excel(folder / "study.xlsx")
    pd.read_csv(csv).to_parquet(folder / "study.parquet")
    return folder


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("command", "its_kind"),
    [
        (
            ["predict", "{}/model.refine", "{}/study.csv", "--out"],
            "study.csv coefficients.csv left_out.csv accuracy.csv held_out.csv validation.csv "
            "table-named.refine drivers.csv validation_flow.csv validation_baseline.csv "
            "validation_missing.csv validation_calibration.csv report_flow.csv report_missing.csv "
            "report_baseline.csv report_calibration.csv report_summary.csv report_dropout.csv "
            "report_equation.csv",
        ),
        (["calculator", "{}/model.refine", "--out"], "calculator.html"),
        (["r-shim"], "refine_py.R"),
        (["r-package", "--tarball"], "refinepy.tar.gz"),
    ],
    ids=["predict", "calculator", "r-shim", "r-package"],
)
def test_a_file_is_replaced_by_its_own_kind_alone(made, tmp_path, command, its_kind):
    command = [part.format(made) for part in command]
    for name, content in contents(made).items():
        (target := tmp_path / name).write_bytes(content)
        if name in its_kind.split():
            run(*command, target)
        else:
            assert "would be" in run(*command, target, status=1).err
            assert target.read_bytes() == content
    for name in ("new", "new", "new.txt", "new.txt"):
        run(*command, tmp_path / name)


def test_saving_from_python_has_the_same_guard(made, tmp_path):
    model, study = rp.load_model(made / "model.refine"), shutil.copy(made / "study.csv", tmp_path)
    with pytest.raises(rp.InputError, match="is a CSV table and would be replaced by a model"):
        model.save(study)
    (tmp_path / "empty").touch()
    for _ in range(2):
        model.save(tmp_path / "empty")


@pytest.mark.parametrize("release", ["0.1.0", "5be1ad7"])
def test_the_releases_files_are_known(release):
    for pattern, kind in (("*.refine", "MODEL"), ("*.jsonl", "JOURNAL"), ("*.R", "STAND_IN")):
        assert {kind_of(it) for it in (stored.HERE / release).glob(pattern)} == {Kind[kind]}


def test_fit_and_evaluate_can_share_a_folder(csv, tmp_path):
    evaluate = ["evaluate", csv, *FLAGS, "--methods", "ridge", "--resamples", 2, "--n-jobs", 1]
    for _ in range(2):
        run("fit", csv, *QUICK, "--out", tmp_path)
        assert "evaluation-report.html in" in run(*evaluate, "--out", tmp_path).out
    pages = {it.name: kind_of(it) for it in tmp_path.glob("*.html")}
    assert pages == {
        "report.html": Kind.MODEL_REPORT,
        "evaluation-report.html": Kind.EVALUATION_REPORT,
    }


def test_the_demo_replaces_only_what_it_wrote(csv, tmp_path):
    before = contents(tmp_path)
    assert f"would replace {csv}," in run("demo", "--out", tmp_path, status=1).err
    assert contents(tmp_path) == before

    run("demo", "--out", out := tmp_path / "demo")
    # As the last release left it.
    (out / ".refine-demo.json").unlink()
    assert not run("demo", "--out", out, "--seed", 2).err
    run("fit", csv, *QUICK, "--out", out)
    before = contents(out)
    for _ in range(2):
        assert f"{out / 'model.refine'}," in run("demo", "--out", out, status=1).err
        (out / ".refine-demo.json").unlink(missing_ok=True)
        assert contents(out).items() <= before.items()


@posix
def test_a_refit_keeps_permissions_and_respects_protection(csv, tmp_path):
    run("fit", csv, *QUICK, "--out", tmp_path)
    (model := tmp_path / "model.refine").chmod(0o600)
    os.utime(model, (0, 0))
    run("fit", csv, *QUICK, "--out", tmp_path)
    assert stat.S_IMODE(model.stat().st_mode) == 0o600
    assert model.stat().st_mtime > 0
    with replacing_all({model: Kind.MODEL}) as (scratch,):
        assert stat.S_IMODE(scratch.stat().st_mode) == 0o600
        shutil.copyfile(model, scratch)
    model.chmod(0o444)
    before = contents(tmp_path)
    assert "write-protected" in run("fit", csv, *QUICK, "--out", tmp_path, status=1).err
    assert contents(tmp_path) == before


def test_a_refit_names_what_the_old_model_left(made, tmp_path):
    def refit():
        return run("fit", made / "study.csv", *QUICK, "--seed", 5, "--out", out).err

    out = Path(shutil.copytree(made, tmp_path / "run"))
    (out / "calculator.html").rename(out / "clinic.html")
    left = "clinic.html, report_equation.csv, validation.csv, validation.html, validation_baseline"
    assert f"beside it: {left}" in refit()
    assert not refit()


def test_two_writers_leave_one_writers_files(tmp_path, monkeypatch):
    def slowly(source, target, replace=Path.replace):
        time.sleep(next(delays))
        return replace(source, target)

    def write(text):
        with replacing_all({tmp_path / f"{it}.csv": Kind.TABLE for it in "abcd"}) as scratches:
            for scratch in scratches:
                scratch.write_text(text)

    delays = itertools.cycle([0.03, 0.001, 0.01, 0.001, 0.001])
    monkeypatch.setattr(Path, "replace", slowly)
    for _ in range(5):
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(write, "123"))
        assert sorted(contents(tmp_path)) == ["a.csv", "b.csv", "c.csv", "d.csv"]
        assert len(set(contents(tmp_path).values())) == 1


def test_an_evaluation_waits_for_no_dead_one_and_joins_no_live_one(csv, tmp_path):
    command = ["evaluate", csv, *FLAGS, "--methods", "ridge", "--resamples", 2, "--n-jobs", 1]
    lock = tmp_path / ".progress.jsonl.lock"
    with locked(lock, 0):
        assert "another refine-py is writing" in run(*command, "--out", tmp_path, status=1).err
    code = "import sys, pathlib, refine_py.base.locks as it; it._take(pathlib.Path(sys.argv[1]))"
    subprocess.run([sys.executable, "-c", code, lock], check=True)
    assert lock.exists()
    run(*command, "--out", tmp_path)
    assert not lock.exists()


def test_a_full_disk_names_the_files(csv, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    said = run("fit", csv, *QUICK, "--out", tmp_path, status=1).err
    assert said.startswith(f"error: {tmp_path / 'model.refine'}, ")
    assert said.endswith("report.html: No space left on device\n")


@posix
def test_forecasts_can_be_appended_by_the_shell(made, tmp_path):
    (log := tmp_path / "all.csv").write_text("earlier\n")
    command = [sys.executable, "-m", "refine_py", "predict", made / "model.refine"]
    with log.open("a") as stream:
        subprocess.run([*command, made / "study.csv", "--out", "/dev/stdout"], stdout=stream)
    assert log.read_text().startswith("earlier\nid,week,")
