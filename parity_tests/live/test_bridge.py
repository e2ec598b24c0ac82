"""The bridge's own behaviour, with a few lines of R standing in for the author's code."""

import os
import subprocess
import sys
import textwrap
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import r_reference
from r_reference import author, run_r
from tests.command import run
from tests.messages import mentions, says

ECHO = """
refine_fit <- function(Y0, followups, z_idx, rf_params, ...) {
  list(
    B_list = list(t(Y0[followups[[1]]$idx0, , drop = FALSE])), a_list = list(unlist(rf_params)),
    beta_list = list(), h_models_list = list(), x_idx = setdiff(seq_len(ncol(Y0)), z_idx),
    z_idx = z_idx, p_in = ncol(Y0), dX = 1
  )
}
"""


@pytest.fixture
def echo(tmp_path, monkeypatch):
    (tmp_path / "R").mkdir()
    (tmp_path / "R" / "REFINE.R").write_text(ECHO)
    monkeypatch.setenv("REFINE_R_SOURCE", str(tmp_path))
    return tmp_path


def python(code, **env):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | env, timeout=200
    )
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("base", [0, 1])
def test_both_index_bases_and_any_option_reach_r(echo, base):
    Y0 = np.arange(12.0).reshape(4, 3)
    visit = {"Yt": np.ones((2, 2)), "idx0": np.array([3, 0]) + base}
    with pytest.warns(r_reference.VersionWarning, match=says("differs", "f462a90")):
        model = r_reference.refine_fit(
            Y0, [visit], [1 + base], rf_params={"nimpute": 2, "xvar.wt": [5, 6]}, index_base=base
        )
    np.testing.assert_array_equal(model.B_list[0].T, Y0[[3, 0]])
    assert (model.x_idx.tolist(), model.z_idx.tolist()) == ([0, 2], [1])
    assert model.a_list[0].tolist() == [2, 5, 6]
    assert model.versions["REFINE"] == "not the pinned commit"
    assert model.versions["randomForestSRC"] == "3.6.0"


def test_a_forest_package_that_grows_other_trees_is_named(echo, monkeypatch):
    author.current()
    monkeypatch.setattr(author.session, "require_package", lambda name: "3.4.1")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        author.author_code()
    assert any(mentions(str(it.message), "3.4.1", "trees") for it in caught)


def test_warnings_and_errors_carry_rs_text():
    with pytest.warns(r_reference.RWarning, match="^første$"):
        assert run_r('function() { warning("første"); 3 }')[0] == 3
    with pytest.raises(r_reference.RError, match=r"^it broke$"):
        run_r('function() stop("it broke")')


@pytest.mark.parametrize("setup", ["NULL", "RNGkind('Wichmann-Hill'); set.seed(9)"])
def test_the_users_workspace_and_random_state_are_left_as_found(echo, setup):
    python(f"""
        import warnings, numpy as np, r_reference
        from rpy2 import robjects
        warnings.simplefilter("ignore")
        robjects.r('''t <- function(x) stop("the user's t"); {setup}''')
        state = '''paste(deparse(list(
            as.list(globalenv(), all.names = TRUE, sorted = TRUE), search(), RNGkind(),
            getOption("arrow.use_threads"))), collapse = "")'''
        before = robjects.r(state)[0]
        r_reference.refine_fit(np.eye(2), [{{"Yt": np.eye(2), "idx0": [0, 1]}}], [1], seed=1)
        assert r_reference.run_r("function() stats::runif(1)", seed=42)[0] == 0.91480604349635541
        try:
            r_reference.run_r("function() stop(stats::runif(1))")
        except r_reference.RError:
            assert robjects.r(state)[0] == before
        else:
            raise SystemExit(1)
    """)


def test_threads_do_not_disturb_each_others_seeds():
    def draw(seed):
        return run_r("function(x) x + stats::runif(1)", np.eye(2), seed=seed).tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(draw, range(24))) == [draw(seed) for seed in range(24)]


def test_r_can_start_in_a_thread_and_the_process_exits_cleanly():
    done = python("""
        import threading, numpy as np, r_reference
        def work(): print(r_reference.run_r("sum", np.eye(3))[0])
        thread = threading.Thread(target=work); thread.start(); thread.join()
        work()
    """)
    assert (done.stdout, done.stderr) == ("3.0\n3.0\n", "")


def test_an_installed_package_serves_when_no_checkout_is_named(echo, tmp_path_factory):
    library = tmp_path_factory.mktemp("library")
    fields = "Package: REFINE\nVersion: 9.9\nTitle: Echo\nDescription: Echo.\nLicense: MIT\n"
    (echo / "DESCRIPTION").write_text(fields)
    (echo / "NAMESPACE").write_text("export(refine_fit)\n")
    subprocess.run(["R", "CMD", "INSTALL", "-l", library, echo], check=True, capture_output=True)
    done = python(
        """
        import numpy as np, r_reference
        print(r_reference.diagnose()[-1].detail)
        print(r_reference.refine_fit(np.eye(2), [{"Yt": np.eye(2), "idx0": [0, 1]}], [1]).p_in)
        """,
        REFINE_R_SOURCE="",
        R_LIBS=str(library),
    )
    assert done.stdout == "R package REFINE 9.9\n2\n"


@pytest.mark.parametrize(("source", "cause"), [("", "was not found"), ("nowhere", "is not there")])
def test_without_the_authors_code_doctor_and_the_bridge_say_the_same(monkeypatch, source, cause):
    monkeypatch.setenv("REFINE_R_SOURCE", source)
    with pytest.raises(r_reference.BridgeUnavailableError, match=f"{cause}.*CC BY-NC") as error:
        r_reference.versions()
    shown = run("doctor", status=1).out
    assert str(error.value) in shown
    assert "ok      randomForestSRC: 3.6.0" in shown


def test_a_missing_r_package_is_named():
    with pytest.raises(r_reference.BridgeUnavailableError, match=r'install.packages\("absent"\)'):
        author.session.require_package("absent")
