"""No command loses a file."""

import errno
import itertools
import os
import shutil
import socket
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
import typer

import refine_py as rp
from refine_py.base import scratch
from refine_py.base.files import Guard, written_kind
from refine_py.base.ledger import LEDGER
from refine_py.base.locks import locked
from refine_py.base.outputs import Kind
from refine_py.cli import app
from tests.command import run
from tests.messages import mentions
from tests.released import stored
from tests.released.dump import COMMITS
from tests.studies import FLAGS, read

posix = pytest.mark.skipif(os.name != "posix", reason="it needs permission bits or devices")
QUICK = [*FLAGS, "--ntree", 3, "--resamples", 0]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A folder with a file of each kind."""
    folder = tmp_path_factory.mktemp("made")
    rp.simulate_study(90, 3, 2).to_csv(csv := folder / "study.csv", index=False)
    run("fit", csv, *QUICK, "--learner", "compact", "--out", folder)
    rp.simulate_study(90, 3, 2, seed=1).to_csv(other := folder.with_suffix(".csv"), index=False)
    run("validate", folder / "model.refine", other, "--resamples", 20, "--out", folder)
    run("calculator", folder / "model.refine", "--out", folder / "calculator.html")
    run("predict", folder / "model.refine", csv, "--out", folder / "forecasts.csv")
    run("check", csv, *FLAGS, "--draft-codebook", folder / "draft.csv")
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


WRITERS = {
    "forecasts.csv": ["predict", "{}/model.refine", "{}/study.csv", "--out"],
    "calculator.html": ["calculator", "{}/model.refine", "--out"],
    "draft.csv": ["check", "{}/study.csv", *FLAGS, "--draft-codebook"],
    "refine_py.R": ["r-shim"],
    "refinepy.tar.gz": ["r-package", "--tarball"],
}


@pytest.mark.slow
@pytest.mark.parametrize("own", WRITERS)
def test_a_file_is_replaced_only_by_its_own_kind_and_only_if_unchanged(made, tmp_path, own):
    command = [part.format(made) for part in WRITERS[own]]
    before = contents(out := Path(shutil.copytree(made, tmp_path / "run")))
    for name in before.keys() - {own}:
        assert "--overwrite" in run(*command, out / name, status=1).err
    assert contents(out) == before
    for name in (own, own, "new", "new"):
        run(*command, out / name)
    (out / own).write_bytes(edited := before[own] + b"\n")
    assert "changed since" in run(*command, out / own, status=1).err
    assert (out / own).read_bytes() == edited
    run(*command, out / own, "--overwrite")
    run(*command, out / own)


def test_every_command_that_writes_takes_overwrite():
    commands = typer.main.get_command(app).commands
    lacking = {
        name for name, it in commands.items() if "overwrite" not in {p.name for p in it.params}
    }
    assert lacking == {"doctor", "r-setup"}


def test_an_input_is_refused_even_with_overwrite(made, tmp_path):
    study, link = Path(shutil.copy(made / "study.csv", tmp_path)), tmp_path / "accuracy.csv"
    os.link(study, link)
    for command in (
        ["predict", made / "model.refine", study, "--out", study],
        ["predict", made / "model.refine", study, "--out", tmp_path / "a.csv", "--explain", link],
        ["fit", study, *QUICK, "--out", tmp_path],
    ):
        assert "is an input" in run(*command, "--overwrite", status=1).err
    assert set(contents(tmp_path).values()) == {(made / "study.csv").read_bytes()}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("drivers.csv", ["fit", "{}/study.csv", *QUICK]),
        ("report_effects.csv", ["fit", "{}/study.csv", *QUICK, "--treatment", "sex"]),
        ("validation.csv", ["validate", "{}/model.refine", "{}.csv", "--resamples", 20]),
        (
            "summary.csv",
            ["evaluate", "{}/study.csv", *FLAGS, "--methods", "ridge", "--resamples", 1],
        ),
    ],
)
def test_a_users_own_table_is_refused_before_the_work(made, tmp_path, monkeypatch, name, command):
    command = [str(part).format(made) for part in [*command, "--out", tmp_path, "--n-jobs", 1]]
    (tmp_path / name).write_text("mine,too\n1,2\n")
    with monkeypatch.context() as patch:
        for work in (
            "cli.modelling.refine_fit",
            "cli.applying.load_model",
            "evaluation.running.run_locally",
        ):
            patch.setattr(f"refine_py.{work}", lambda *_, **__: pytest.fail("the work began"))
        assert name in run(*command, status=1).err
    assert contents(tmp_path) == {name: b"mine,too\n1,2\n"}
    run(*command, "--overwrite")
    run(*command)


def test_saving_from_python_has_the_same_guard(made, tmp_path):
    model, study = rp.load_model(made / "model.refine"), shutil.copy(made / "study.csv", tmp_path)
    with pytest.raises(rp.InputError, match="overwrite=True"):
        model.save(study)
    model.save(study, overwrite=True)
    (tmp_path / "empty").touch()
    for _ in range(2):
        model.save(tmp_path / "empty")
    for release in COMMITS:
        model.save(shutil.copyfile(stored.HERE / release / "forest.refine", tmp_path / release))


def test_an_evaluation_resumes_beside_its_tables_in_a_folder_without_a_list(csv, tmp_path):
    def evaluate():
        return rp.evaluate(read(csv), "ridge", resamples=2, seed=1, n_jobs=1, out=tmp_path / "run")

    first = evaluate()
    (tmp_path / "run" / LEDGER).unlink()
    assert evaluate().results.equals(first.results)
    (tmp_path / "run" / LEDGER).unlink()
    (tmp_path / "run" / "results.csv").write_text("mine")
    with pytest.raises(rp.InputError, match=r"results\.csv"):
        evaluate()


@pytest.mark.slow
def test_fit_and_evaluate_can_share_a_folder(csv, tmp_path):
    evaluate = ["evaluate", csv, *FLAGS, "--methods", "ridge", "--resamples", 2, "--n-jobs", 1]
    for _ in range(2):
        run("fit", csv, *QUICK, "--out", tmp_path)
        assert "evaluation-report.html" in run(*evaluate, "--out", tmp_path).out
    pages = {it.name: written_kind(it) for it in tmp_path.glob("*.html")}
    assert pages == {
        "report.html": Kind.MODEL_REPORT,
        "evaluation-report.html": Kind.EVALUATION_REPORT,
    }


@pytest.mark.slow
def test_the_demo_replaces_only_what_it_wrote(csv, tmp_path):
    before = contents(tmp_path)
    assert f"would replace {csv} " in run("demo", "--out", tmp_path, status=1).err
    assert contents(tmp_path) == before

    run("demo", "--out", out := tmp_path / "demo")
    assert not run("demo", "--out", out, "--seed", 2).err
    run("fit", csv, *QUICK, "--out", out)
    before = contents(out)
    assert f"{out / 'model.refine'}," in run("demo", "--out", out, status=1).err
    assert contents(out) == before


@pytest.mark.slow
@posix
def test_a_refit_keeps_permissions_and_respects_protection(csv, tmp_path):
    run("fit", csv, *QUICK, "--out", tmp_path)
    (model := tmp_path / "model.refine").chmod(0o600)
    os.utime(model, (0, 0))
    run("fit", csv, *QUICK, "--out", tmp_path)
    assert stat.S_IMODE(model.stat().st_mode) == 0o600
    assert model.stat().st_mtime > 0
    with Guard().replacing(model, Kind.COMPACT_MODEL) as new:
        assert stat.S_IMODE(new.stat().st_mode) == 0o600
        shutil.copyfile(model, new)
    model.chmod(0o444)
    before = contents(tmp_path)
    assert "write-protected" in run("fit", csv, *QUICK, "--out", tmp_path, status=1).err
    assert contents(tmp_path) == before


@pytest.mark.slow
def test_a_refit_names_what_the_old_model_left(made, tmp_path):
    def refit():
        return run("fit", made / "study.csv", *QUICK, "--seed", 5, "--out", out).err

    out = Path(shutil.copytree(made, tmp_path / "run"))
    assert mentions(
        refit(), "made before", "calculator.html, forecasts.csv, validation.csv, validation.html"
    )
    assert not refit()


@pytest.mark.slow
def test_a_refit_removes_its_stale_files_and_keeps_those_that_were_changed(table, tmp_path):
    table.assign(site=table["age"] % 2).to_csv(csv := tmp_path / "study.csv", index=False)
    clinical = "--treatment", "sex", "--event", "low=item01<1", "--site", "site"
    run("fit", csv, *QUICK, *clinical, "--out", out := tmp_path / "run")
    before = contents(out)
    for name in ("report_events.csv", "held_out.csv"):
        (out / name).write_text("with my notes")
    said = run("fit", csv, *QUICK, "--learner", "compact", "--out", out).err
    gone = {"report_effects.csv", "site_accuracy.csv", "coefficients.csv", "left_out.csv"}
    assert before.keys() - contents(out).keys() == gone
    assert (out / "report_events.csv").read_text() == "with my notes"
    assert mentions(said, "made before", "held_out.csv, report_events.csv")
    assert mentions(said, "participants' data", "held_out.csv")


@posix
def test_a_loop_of_links_is_an_error_and_no_traceback(made, tmp_path):
    (loop := tmp_path / "loop").symlink_to(tmp_path / "loop")
    model, study = made / "model.refine", made / "study.csv"
    for command in (
        ["fit", study, *QUICK, "--out", loop],
        ["fit", study, *QUICK, "--out", loop / "run"],
        ["predict", model, study, "--out", loop, "--explain", tmp_path / "parts.csv"],
        ["predict", loop, study, "--out", tmp_path / "forecasts.csv"],
        ["validate", model, study, "--out", loop],
        ["calculator", model, "--out", loop],
        ["evaluate", study, *FLAGS, "--out", loop],
        ["verify", made / "analysis.R", "--out", loop],
        ["demo", "--out", loop],
        ["r-shim", loop],
    ):
        assert "symbolic links" in run(*command, status=1).err


def test_another_computers_scratch_file_is_left_until_it_is_a_day_old(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        # A process number that nothing here has.
        patch.setattr(os, "getpid", lambda: 999_999_999)
        (ours := scratch.new_scratch(tmp_path)).touch()
        patch.setattr(socket, "gethostname", lambda: "another")
        (theirs := scratch.new_scratch(tmp_path)).touch()
    run("r-shim", tmp_path / "shim.R")
    assert (ours.exists(), theirs.exists()) == (False, True)
    monkeypatch.setattr(scratch, "ABANDONED_AFTER", -1)
    run("r-shim", tmp_path / "shim.R")
    assert not theirs.exists()


def test_two_writers_leave_one_writers_files(tmp_path, monkeypatch):
    def slowly(source, target, replace=Path.replace):
        time.sleep(next(delays))
        return replace(source, target)

    def write(text):
        outputs = {tmp_path / f"{it}.csv": Kind.FORECASTS for it in "abcd"}
        with Guard().replacing_all(outputs) as scratches:
            for new in scratches.values():
                new.write_text(text)

    delays = itertools.cycle([0.03, 0.001, 0.01, 0.001, 0.001])
    monkeypatch.setattr(Path, "replace", slowly)
    for _ in range(5):
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(write, "123"))
        assert sorted(contents(tmp_path)) == [LEDGER, "a.csv", "b.csv", "c.csv", "d.csv"]
        assert len({path.read_text() for path in tmp_path.glob("*.csv")}) == 1


def test_an_evaluation_waits_for_no_dead_one_and_joins_no_live_one(csv, tmp_path):
    command = ["evaluate", csv, *FLAGS, "--methods", "ridge", "--resamples", 2, "--n-jobs", 1]
    lock = tmp_path / ".progress.jsonl.lock"
    with locked(lock, 0):
        assert mentions(
            run(*command, "--out", tmp_path, status=1).err, "another refine-py", "writing"
        )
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


@pytest.mark.slow
@posix
def test_forecasts_can_be_appended_by_the_shell(made, tmp_path):
    (log := tmp_path / "all.csv").write_text("earlier\n")
    command = [sys.executable, "-m", "refine_py", "predict", made / "model.refine"]
    with log.open("a") as stream:
        subprocess.run([*command, made / "study.csv", "--out", "/dev/stdout"], stdout=stream)
    assert log.read_text().startswith("earlier\nid,week,")
