"""Interruptions, locked files, too little memory, forks and threads."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import matplotlib
import pandas as pd
import psutil
import pytest

import refine_py as rp
from refine_py.base import limits
from refine_py.base.blas import one_blas_thread
from refine_py.base.ledger import LEDGER
from refine_py.cli import modelling
from refine_py.core.diagnostics import uncertainty
from refine_py.evaluation import own_methods
from tests.command import run
from tests.messages import mentions, says
from tests.studies import FLAGS, read

posix = pytest.mark.skipif(os.name != "posix", reason="it needs signals or fork")


def fit(csv, out, *flags, status=0):
    return run("fit", csv, *FLAGS, "--ntree", 5, "--out", out, *flags, status=status)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def wait_until(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("it never happened")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--resamples", 5], "--resamples"),
        (["--out", "{csv}/run"], ("path", "is a file")),
        (["--ntree", 100_000], ("limit of 2 MB", "--ntree")),
    ],
)
def test_what_would_stop_a_fit_is_found_before_it(csv, tmp_path, monkeypatch, flags, cause):
    monkeypatch.setattr(limits, "MODEL_BYTES", 2_000_000)
    monkeypatch.setattr(modelling, "refine_fit", lambda *_, **__: pytest.fail("the fit began"))
    flags = [str(flag).format(csv=csv) for flag in flags]
    assert mentions(fit(csv, tmp_path / "run", *flags, status=1).err, cause)
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "darwin", reason="macOS grants any amount of memory")
def test_forests_beyond_the_memory_are_refused_at_once():
    data = rp.generate_synthetic_data(1_000_000, 1, 0, 3, seed=1)
    with pytest.raises(rp.NotEnoughMemoryError, match=says("forests", "memory", "ntree")):
        rp.refine_fit(**data, ntree=100_000, nodesize=1)


def test_fewer_trees_are_advised_only_where_trees_are_the_cause(csv, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MODEL_BYTES", 100)
    assert "fewer items" in fit(csv, tmp_path, "--learner", "linear", status=1).err
    monkeypatch.setattr(modelling, "study_from", lambda *_: bytearray(1 << 62))
    (line,) = fit(csv, tmp_path, status=1).err.splitlines()
    assert mentions(line, "error: ", "memory", "other programs")


def test_a_long_bootstrap_is_announced_with_a_way_round(csv, tmp_path, monkeypatch):
    monkeypatch.setattr(uncertainty, "EFFORT_A_MINUTE", 1e5)
    assert fit(csv, tmp_path).err.count("--resamples 50") == 1
    done = fit(csv, tmp_path, "--resamples", 0)
    assert done.err == ""
    assert mentions(done.out, "may see the study", "model.refine")
    assert "verdict" not in rp.load_model(tmp_path / "model.refine").coefficients()


@pytest.mark.slow
@pytest.mark.parametrize("fault", [KeyboardInterrupt(), PermissionError])
def test_a_fits_files_are_replaced_together_or_not_at_all(csv, tmp_path, monkeypatch, fault):
    def failing(source, target, replace=Path.replace):
        if target.name == name and source.suffix == ".part":
            raise fault(13, "Access denied", str(source)) if fault is PermissionError else fault
        return replace(source, target)

    fit(csv, out := tmp_path / "run", "--seed", 1, "--resamples", 0)
    before = contents(out)
    monkeypatch.setattr(Path, "replace", failing)
    for name in before.keys() - {LEDGER}:
        status = 1 if fault is PermissionError else 130
        said = fit(csv, out, "--seed", 2, "--resamples", 0, status=status).err
        assert contents(out) == before
        assert (f"{out / name}: Access denied. If it is open in Excel" in said) == (status == 1)


@pytest.mark.slow
@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_killed_fit_leaves_no_scratch_file_for_long(csv, tmp_path, name):
    code = (
        "import os, signal; from refine_py.cli import main; "
        f"os.fsync = lambda _: os.kill(os.getpid(), signal.{name}); main()"
    )
    out = tmp_path / "run"
    command = [sys.executable, "-c", code, "fit", csv, *FLAGS, "--ntree", "5", "--out", out]
    assert subprocess.run(command).returncode in (128 + signal.SIGTERM, -signal.SIGKILL)
    left = contents(out)
    fit(csv, out)
    assert len(left) == (len(contents(out)) - 1 if name == "SIGKILL" else 0)
    assert {it.name for it in modelling.fit_outputs(out)} >= contents(out).keys() - {LEDGER}


def test_draws_that_ran_out_of_memory_are_tried_again(csv, tmp_path, monkeypatch):
    command = ["evaluate", csv, *FLAGS, "--methods", "ridge,carry-forward", "--resamples", 2]
    command += ["--n-jobs", 1, "--seed", 1, "--out", tmp_path / "run"]
    with monkeypatch.context() as patch:
        patch.setattr(own_methods, "ridge", lambda *_: bytearray(1 << 62))
        assert mentions(run(*command, status=1).err, "same command", "again")
    run(*command)
    assert pd.read_csv(tmp_path / "run" / "failures.csv").empty
    assert pd.read_csv(tmp_path / "run" / "results.csv")["forward"].notna().sum() == 8


@pytest.mark.slow
@posix
def test_workers_end_when_the_evaluation_is_killed(csv, tmp_path):
    def alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    command = [sys.executable, "-m", "refine_py", "evaluate", csv, *FLAGS, "--methods", "ridge"]
    command += ["--resamples", "50000", "--n-jobs", "2", "--out", tmp_path]
    journal = tmp_path / "progress.jsonl"
    with psutil.Popen(command, stderr=subprocess.DEVNULL) as parent:
        try:
            wait_until(lambda: journal.exists() and journal.read_text().count("\n") > 2)
            workers = parent.children()
        finally:
            parent.kill()
    assert len(workers) >= 2
    wait_until(lambda: not any(map(alive, workers)))


@posix
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_child_forked_during_another_threads_bootstrap_can_fit(data):
    def hold():
        with one_blas_thread():
            inside.set()
            done.wait()

    rp.refine_fit(**data, ntree=2)
    inside, done = threading.Event(), threading.Event()
    threading.Thread(target=hold).start()
    inside.wait()
    if not (child := os.fork()):
        signal.alarm(60)
        try:
            os._exit(len(rp.refine_fit(**data, ntree=2).uncertainty(20)))
        finally:
            os._exit(99)
    done.set()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == len(data["followups"])


@pytest.mark.slow
def test_reports_from_two_threads_are_alike_and_leave_matplotlib_as_it_was(table):
    model = rp.refine_fit(study := read(table), ntree=5)
    result = rp.evaluate(study, "ridge", resamples=2, n_jobs=1)
    before = dict.copy(matplotlib.rcParams)
    for page, subject in ((rp.report.model_report, model), (rp.report.evaluation_report, result)):
        with ThreadPoolExecutor(2) as pool:
            assert len(set(pool.map(page, [subject] * 3))) == 1
    assert dict.copy(matplotlib.rcParams) == before


def test_ids_stay_apart_when_they_are_kept_from_being_formulas(table, csv, tmp_path):
    table.replace({"P0001": "=1+1", "P0002": "'=1+1", "P0003": "'tis"}).to_csv(csv, index=False)
    fit(csv, tmp_path)
    run("predict", tmp_path / "model.refine", csv, "--out", tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv")["id"][:3].tolist() == ["'=1+1", "''=1+1", "'tis"]
