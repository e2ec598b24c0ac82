import contextlib
import csv as csv_module
import os
import re
import shlex
import subprocess
import sys
from html import unescape
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib.axes import Axes

import refine_py as rp
from refine_py import report
from refine_py.base import wording
from refine_py.cli import terminal
from tests.command import run
from tests.examples import ROOT
from tests.messages import mentions
from tests.studies import FLAGS, read

QUICK = ["--ntree", "10", "--resamples", "20"]


def fit(csv, out, *flags, status=0):
    return run("fit", csv, *FLAGS, *QUICK, "--out", out, *flags, status=status)


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv_module.reader(file))


@pytest.mark.slow
def test_fit_and_predict_give_the_functions_numbers_in_full(table, csv, tmp_path):
    done = fit(csv, tmp_path, "--seed", 5, "--nodesize", 3, "--rf-param", "nsplit=2")
    assert done.err == ""
    assert "\x1b" not in done.out
    run("predict", tmp_path / "model.refine", csv, "--out", tmp_path / "p.csv")
    study = read(table)
    model = rp.refine_fit(study, ntree=10, nodesize=3, rf_params={"nsplit": 2}, seed=5)
    header, *body = rows(tmp_path / "p.csv")
    assert header == ["id", "week", *study.items]
    assert [row[:2] for row in body] == [[name, week] for week in ("4", "8") for name in study.ids]
    assert [list(map(float, row[2:])) for row in body] == np.vstack(
        rp.refine_predict(model, study.Y0)
    ).tolist()
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "coefficients.csv")["beta"], np.ravel(model.beta_list)
    )


@pytest.mark.slow
def test_the_reports_command_reproduces_the_fit(csv, tmp_path):
    fit(csv, tmp_path / "my run")
    first = (tmp_path / "my run" / "model.refine").read_bytes()
    page = (tmp_path / "my run" / "report.html").read_text()
    run(*shlex.split(unescape(re.search("<pre>(.*)</pre>", page)[1]))[1:])
    assert (tmp_path / "my run" / "model.refine").read_bytes() == first
    assert not re.search(r'(src|href)="(?!#|data:)', page)
    assert page.count('<svg role="img"') == 1 + 2 * 4
    # An embedded picture's base64 can spell anything.
    assert "P00" not in re.sub(r'"data:[^"]*"', "", page)


@pytest.mark.slow
def test_opt_in_flags_totals_and_intervals(csv, tmp_path):
    beyond = ["--learner", "blend", "--reconstruction", "pooled", "--intercept", "restore"]
    done = fit(
        csv, tmp_path, *beyond, "--total", "sum=item*", "--reverse", "item02", "--scale", "0,5"
    )
    assert "blend, 10 trees, reconstruction pooled" in done.out
    run("predict", tmp_path / "model.refine", csv, "--interval", 0.9, "--out", tmp_path / "p.csv")
    found = pd.read_csv(tmp_path / "p.csv")
    np.testing.assert_allclose(found["sum"], found.eval("item01 + 5 - item02 + item03 + item04"))
    assert (found["sum_lower"] < found["sum"]).all()
    assert "decoder refit" in fit(csv, tmp_path, "--decoder", "refit").out


def test_a_file_for_each_visit(table, tmp_path):
    for week, part in table.groupby("week"):
        part.to_csv(tmp_path / f"{week}.csv")
    files = [f"week {week}={tmp_path / f'{week}.csv'}" for week in (0, 4, 8)]
    run("fit", *files, "--id", "id", "--items", "item*", *QUICK, "--out", tmp_path)
    assert rp.load_model(tmp_path / "model.refine").visits == ["week 4", "week 8"]


def test_warnings_are_plain_lines_that_name_flags_and_reach_the_report(table, csv, tmp_path):
    table.assign(item02=3).to_csv(csv, index=False)
    lines = fit(csv, tmp_path, "--intercept", "r").err.splitlines()
    assert all(line.startswith("warning: visit") for line in lines)
    assert "--intercept restore" in lines[-1]
    assert mentions((tmp_path / "report.html").read_text(), "too high", "too low", "everyone")


def test_users_text_stays_text(table, csv, tmp_path):
    odd = {"item01": "=item<script>alert(1)</script>", "item02": r"item $\frac$ 睡眠"}
    table["id"] = table["id"].replace({"P0001": "=1+1", "P0002": "-5", "P0003": "@x"})
    table["sex"] = table["sex"].replace("male", "x<img src=x>")
    table.rename(columns=odd).to_csv(csv, index=False)
    assert fit(csv, tmp_path, "--items", "*item*").err == ""
    run("predict", tmp_path / "model.refine", csv, "--out", tmp_path / "p.csv")
    page, found = (tmp_path / "report.html").read_text(encoding="utf-8"), rows(tmp_path / "p.csv")
    # The one script is the page's own.
    assert re.findall("<script.{,9}|<img", page) == ["<script>"]
    assert f">{odd['item02']}</text>" in page
    assert [found[0][2], *(row[0] for row in found[1:4])] == [
        "'" + odd["item01"],
        "'=1+1",
        "-5",
        "'@x",
    ]
    assert rows(tmp_path / "coefficients.csv")[1][1] == "'" + odd["item01"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--items", "phq*"], "no column 'phq*'"),
        (["--keep", "both"], "'first', 'last'"),
        (["--rf-param", "nsplit"], "NAME=VALUE"),
        (["--rf-param", "nsplit=many"], ("nsplit", "finite")),
        (["--rf-param", "case.wt=1,2"], "pass --engine r"),
        (["--reverse", "item01"], "add --total"),
        (["--total", "s=item*", "--scale", "4"], "LOW,HIGH"),
        (["--covariates-file", "absent.csv"], "no file"),
    ],
)
def test_errors_are_one_line(csv, tmp_path, flags, message):
    (line,) = fit(csv, tmp_path / "run", *flags, status=1).err.splitlines()
    assert line.startswith("error: ")
    assert mentions(line, message)
    assert not (tmp_path / "run").exists()


def test_a_failed_run_leaves_earlier_output_whole(csv, tmp_path, monkeypatch):
    def fail(*_):
        raise OSError("disk full")

    fit(csv, tmp_path, "--seed", 1)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setattr("refine_py.cli.modelling.model_page", fail)
    assert "disk full" in fit(csv, tmp_path, "--seed", 2, status=1).err
    assert (
        "is an input" in run("predict", tmp_path / "model.refine", csv, "--out", csv, status=1).err
    )
    assert mentions(
        run("predict", csv, csv, "--out", tmp_path / "p", status=1).err, "not a", "model"
    )
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.slow
def test_a_terminal_sees_progress_and_the_compile_notice(tmp_path):
    pty = pytest.importorskip("pty")
    code = (
        "import refine_py as rp; from refine_py.cli.terminal import working\n"
        "with working(): rp.refine_fit(**rp.generate_synthetic_data(50, 2, 1, 1), ntree=5)"
    )
    master, slave = pty.openpty()
    env = os.environ | {"TERM": "xterm", "NUMBA_CACHE_DIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", code], stdout=slave, stderr=slave, env=env):
        os.close(slave)
        shown = b""
        with open(master, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
            while piece := terminal.read(4096):
                shown += piece
    assert shown.count(b"Compiling the forest") == 1
    assert b"Growing trees" in shown


def test_plots_return_axes_and_fade_what_the_data_do_not_support(table, tmp_path):
    model = rp.refine_fit(read(table), ntree=20, seed=1)
    supported = model.uncertainty(50)["4"].supported
    assert 0 < supported.sum() < supported.size
    opacity = report.plot_beta(model, 4).images[0].get_array()[..., 3]
    np.testing.assert_array_equal(opacity == 1, supported)
    for ax in (
        report.plot_accuracy(model),
        report.plot_item_accuracy(model, 4),
        report.plot_observed(model, 4),
    ):
        assert isinstance(ax, Axes)
        assert ax.has_data()
    model.save(tmp_path / "model")
    saved, fresh = (
        re.findall("<svg.*?</svg>", report.model_report(it), re.DOTALL)
        for it in (rp.load_model(tmp_path / "model"), model)
    )
    assert len(saved) == 9
    assert saved == fresh


def test_windows_shells_may_leave_quotes_and_patterns_to_the_program(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "items_codebook.txt").touch()
    for week, rows in table.groupby("week"):
        rows.to_csv(f"week{week}.csv")
    monkeypatch.setattr(terminal, "os", SimpleNamespace(name="nt", path=os.path))
    assert "4 items" in run("check", "week?.csv", "--id", "id", "--items", "'item*'").out


@pytest.mark.parametrize(
    ("system", "argument", "typed"),
    [
        ("posix", "a*,b", '"a*,b"'),
        ("posix", "a*,!b", "'a*,!b'"),
        ("nt", "a*,!b", '"a*,!b"'),
        ("nt", "C:\\my runs\\", '"C:\\my runs\\\\"'),
        ("nt", "run/1.csv", "run/1.csv"),
    ],
)
def test_a_printed_command_is_quoted_for_the_systems_shells(monkeypatch, system, argument, typed):
    monkeypatch.setattr(wording, "os", SimpleNamespace(name=system))
    assert wording.for_shell(argument) == typed


def test_the_help_starts_with_what_a_first_fit_needs():
    text = re.sub(r"\x1b\[[\d;]*m", "", run("fit", "--help").out)
    first = ["--id", "--visit", "--items", "--covariates", "--out"]
    assert re.findall(r"--[a-z-]+", text)[:10] == first * 2


@pytest.mark.slow
def test_an_untested_numba_is_refused_in_plain_words(tmp_path):
    code = "import numba; numba.__version__ = '0.99.0'; from refine_py.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", code, "demo"], cwd=tmp_path, capture_output=True, text=True
    )
    assert mentions(done.stderr.splitlines()[0], "error: ", "tested", "Numba 0.99.0")
    assert re.search('".*"', done.stderr)[0] in (ROOT / "pyproject.toml").read_text()
