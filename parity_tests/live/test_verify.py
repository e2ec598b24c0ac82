"""When `verify` says that the calls agree, they do; and it says what it did not compare."""

import hashlib
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import r_reference
import refine_py
from parity_tests.live.verifying import FIT, SEEDED, STAND_IN, files, install_stand_in
from r_reference import pin
from refine_py.interop import r_package
from refine_py.interop.r_program import run_program
from refine_py.interop.verifying import processes
from tests.command import run
from tests.messages import mentions
from tests.own_project import replace_in

FORECAST = "p <- refine_predict_h_rf(h, X)\n"
# With a row that the original drops and refinepy keeps.
DIFFERING = f"{FIT}X[2] <- NA; {FORECAST}"


def test_two_runs_their_files_and_the_record(verify, tmp_path):
    (people := tmp_path / "ids.csv").write_text("id,score\nP0042,31337\n")
    Path("result.csv").write_text("mine")
    code = f"""
    {SEEDED}{FORECAST}
    stopifnot(!file.exists("cache.rds"), commandArgs(TRUE) == "fast")
    saveRDS(h, "cache.rds")
    people <- read.csv("../ids.csv")
    began <- as.numeric(Sys.time())
    seconds <- began %% 1000
    by_id <- stats::setNames(list(p[1, ], getwd()), c(people$id, "folder"))
    write.csv(p, "result.csv")
    plot(p)
    writeBin(c(0L, Sys.getpid()), "picture.bin")
    cat("run\\n", file = "../log.txt", append = TRUE)
    """
    shown, record = verify(code, 0, "--twice", "--", "fast")
    assert mentions(shown, "1 fit,", "1 forecast", "0 other calls")
    assert mentions(shown, "twice", "asked")
    assert mentions(shown, "5 objects", "3 files")
    assert mentions(shown, "clock", "(began, seconds)", "picture.bin")
    assert (tmp_path / "log.txt").read_text() == "run\nrun\n"
    kept = files(Path("check"))
    assert kept["original/replaced/result.csv"] == b"mine"
    assert kept["original/files/result.csv"] == Path("result.csv").read_bytes()
    assert "refinepy/files/cache.rds" in kept

    inputs = {"script.R": Path("script.R"), str(people): people}
    digests = {name: hashlib.sha256(it.read_bytes()).hexdigest() for name, it in inputs.items()}
    assert record["input_sha256"] == digests
    assert (record["seed"], record["options"]["refine_fit_h_rf(ntree = 5)"]) == ([7], "1 call")
    assert record["versions"]["REFINE"] == "not the pinned commit"
    page = kept["verification.html"].decode()
    assert "The calls agree" in page
    assert not any(secret in page + json.dumps(record) for secret in ("P0042", "31337.", "http"))


def test_one_run_says_what_it_leaves_out(verify):
    shown = verify(f'{SEEDED}dput(names(h), "fields.txt"); system("true")', 0)[0]
    assert mentions(shown, "once", "second run", "not known")
    assert mentions(shown, "written", "fields.txt")


def test_a_version_with_other_trees_is_named_beside_a_difference(verify, monkeypatch):
    monkeypatch.setattr(pin, "OTHER_TREES", dict.fromkeys(pin.SAME_TREES, "grows other trees"))
    monkeypatch.setattr(pin, "SAME_TREES", ("9.9",))
    assert "other trees" not in verify(SEEDED + FORECAST, 0)[0]
    monkeypatch.setenv("SHIFT", "1e-6")
    assert mentions(
        verify(SEEDED + FORECAST, 3)[0], "cause", "randomForestSRC", "other trees", "9.9"
    )


def test_the_first_difference_is_named(verify, monkeypatch):
    monkeypatch.setenv("SHIFT", "1e-6")
    shown = verify(SEEDED + FORECAST, 3)[0]
    assert mentions(shown, "call 2 (refine_predict_h_rf)", "differs")
    assert "deliberate" not in shown


@pytest.mark.parametrize(
    ("ending", "named"),
    [
        ("X[2] <- NA; refine_predict_h_rf(h, X)", ("40 rows", "39", "deliberate")),
        ("n <- list(P0042 = length(unclass(h)))", "object n: n[[1]] differs"),
        (
            'cat(1, "\\n", 1 + 1e-7 * length(unclass(h)), file = "a.txt")',
            ("a.txt: line 2", "differs"),
        ),
        ('saveRDS(list(1, names(unclass(h))), "a.rds")', ("a.rds", "content[[2]]", "length")),
        ("invisible(runif(length(unclass(h))))", ("random stream", "elsewhere")),
        ("stopifnot(length(unclass(h)) == 3)", ("error", "under refinepy")),
    ],
    ids=["row", "object", "text", "rds", "stream", "error"],
)
def test_other_ways_to_differ(verify, ending, named):
    assert mentions(verify(SEEDED + ending, 3)[0], named)


def test_a_script_without_a_seed_and_with_lazy_arguments(verify):
    code = f"""
    library(REFINE)
    {FIT}
    share <- 0.5
    half <- list(sampsize = function(n) n * share)
    p <- refine_predict_h_rf(refine_fit_h_rf(X, X[sample(40), 1:2], 4, rf_params = half), X)
    """
    shown = verify(code, 0)[0]
    assert "2 fits, 1 forecast" in shown
    assert mentions(shown, "twice", "safe")


def test_every_kind_of_worker_is_followed(verify, tmp_path):
    Path("worker.R").write_text(
        f"sys.source({str(tmp_path / 'source/R/REFINE.R')!r}, globalenv()){FIT}"
    )
    code = f"""
    {SEEDED}
    grow <- function(i) REFINE::refine_fit_h_rf(X, X[, 1:2]^2, ntree = 3)
    forked <- parallel::mclapply(1:2, grow, mc.cores = 2)
    future::plan("multisession", workers = 2)
    sent <- furrr::future_map(1:2, grow, .options = furrr::furrr_options(seed = 1))
    p <- callr::r(function(h, X) REFINE::refine_predict_h_rf(h, X), list(sent[[2]], X))
    system2("Rscript", c("--vanilla", "worker.R"))
    """
    shown = verify(code, 0, "--twice")[0]
    assert "6 fits, 1 forecast" in shown
    assert mentions(shown, "workers", "random numbers", "first run")
    assert mentions(shown, "sources", "REFINE.R")
    assert "Run refine-py r-package --alias" in shown


def test_a_worker_with_its_own_library_is_compared(verify, tmp_path):
    library = install_stand_in(tmp_path)
    code = f"callr::r(function() {{ library(REFINE); {DIFFERING} }}, libpath = {str(library)!r})"
    shown, record = verify(SEEDED + code, 3)
    assert "call 3 (refine_predict_h_rf, in a worker)" in shown
    assert record["versions"]["REFINE"] == "not the pinned commit, package 0.3"


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        (f"{SEEDED}stop('P0042 is odd')", ("fails", "original")),
        ("set.seed(1); x <- 1", "no REFINE function"),
        (f"{SEEDED}local({{ {STAND_IN}{FIT} }})", ("1 call", "refine_fit_h_rf", "escaped")),
        (f"{SEEDED}pinv_svd <- function(A, tol) 1", ("own", "pinv_svd")),
        (f"{SEEDED}system('R_TESTS= Rscript -e \"Sys.sleep(1)\"')", ("not", "watched")),
        (f"{SEEDED}system('Rscript -e \"Sys.sleep(5)\" &'); Sys.sleep(1)", "1 R session running"),
    ],
    ids=["error", "no call", "own copy", "redefined", "unwatched", "lingering"],
)
def test_what_cannot_be_verified_never_passes(verify, monkeypatch, code, cause):
    monkeypatch.setattr(processes, "WORKERS_END_WITHIN", 0.5)
    record = verify(code, 1)[1]
    assert mentions(record["verdict"], cause)
    assert "P0042" not in json.dumps(record)


def test_a_fit_from_a_file_is_not_counted(verify):
    Path("fit.R").write_text(f'{STAND_IN}{FIT}save(h, X, file = "fit.RData")')
    assert not run_program("Rscript", "fit.R").returncode
    shown, record = verify(f'library(REFINE); load("fit.RData"); {FORECAST}', 0)
    assert shown.startswith("No fit was compared")
    assert (record["counts"]["fits"], record["counts"]["forecasts"]) == (0, 1)


def test_a_document_runs_as_it_is_knitted(verify):
    Path("report.md").write_text("mine")
    header = "---\ntitle: Forecasts\nparams:\n  trees: 4\n---\n"
    chunks = f"```{{r, cache=TRUE}}\n{SEEDED}plot(X)\n```\n```{{r, eval=FALSE}}\nstop()\n```\n"
    inline = "`r refine_fit_h_rf(X, X[, 1:2], params$trees)$p` columns\n"
    record = verify(header + chunks + inline, 0, name="report.Rmd")[1]
    assert record["options"].keys() == {f"refine_fit_h_rf(ntree = {it})" for it in ("5", "4L")}
    assert sorted(it.name for it in Path().iterdir()) == ["check", "report.Rmd", "report.md"]
    assert Path("report.md").read_text() == "mine"
    verify("```{r}\nstop('no')\n```\n", 1, name="report.Rmd")


def test_an_installed_package_serves_as_the_original(verify, tmp_path, monkeypatch):
    before = files(library := install_stand_in(tmp_path))
    monkeypatch.delenv("REFINE_R_SOURCE")
    monkeypatch.setenv("R_LIBS", str(library))
    shown, record = verify(f"{SEEDED}print(about <- sessionInfo())", 0)
    assert (record["versions"]["REFINE"], record["counts"]["calls"]) == ("package 0.3", 1)
    assert "--alias" not in shown
    assert files(library) == before


def test_the_running_code_is_compared_whichever_is_installed(verify, tmp_path, monkeypatch):
    run("r-package", "--alias", "--library", library := tmp_path / "library")
    monkeypatch.setenv("R_LIBS", str(library))
    # With the alias there, the original still has to be the original.
    assert "installed" not in verify(f"library(REFINE); {DIFFERING}", 3)[0]

    old = dict(r_package.sources())
    old["DESCRIPTION"] = re.sub(b"Config/refinepy/code.*\n", b"", old["DESCRIPTION"])
    old["R/forest.R"] = old["R/forest.R"].replace(b"  predictions\n", b"  predictions + 1e-5\n")
    r_package.install([r_package.write_sources(tmp_path / "old", old)], library)
    shown = verify(f"library(refinepy); {FIT}{FORECAST}", 0, "--twice")[0]
    assert mentions(shown, "not tested", "out of date", f"r-package --library {library}")

    # A second copy with a fault, which Python finds only because it is asked to.
    for package in (refine_py, r_reference):
        shutil.copytree(Path(package.__file__).parent, tmp_path / "copy" / package.__name__)
    replace_in(
        tmp_path / "copy/refine_py/interop/reticulate.py",
        "    return results",
        "    return [2 * it for it in results]",
    )
    start = "import sys; sys.path.insert(0, '../copy'); import refine_py.cli as c; c.main()"
    command = [sys.executable, "-c", start, "verify", "script.R", "--out", "check"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 3, done.stdout + done.stderr
    assert mentions(
        done.stdout, "not tested", "another refine-py", Path(refine_py.__file__).parent.name
    )


def test_no_global_object_and_what_is_meant_to_differ(verify):
    assert "0 objects" in verify(f"library(REFINE); local({{ {FIT} }})", 0, "--twice")[0]
    code = f"""{SEEDED}size <- length(unclass(h)); dir.create("logs")
    writeLines(format(size), "logs/size.log")"""
    assert mentions(verify(code, 3, "--twice")[0], "object size", "--ignore size")
    shown = verify(code, 3, "--twice", "--ignore", "si?e")[0]
    assert mentions(shown, "logs/size.log", "--ignore")
    record = verify(code, 0, "--twice", "--ignore", "si?e", "--ignore", "logs/")[1]
    assert (record["ignored"]["objects"], record["ignored"]["files"]) == (
        ["size"],
        ["logs/size.log"],
    )


@pytest.mark.parametrize("write", ["arrow::write_parquet", "saveRDS", "write.csv2"])
def test_a_second_runs_tables_are_compared_by_value(verify, write):
    name = {"saveRDS": "t.rds", "write.csv2": "t.csv"}.get(write, "t.parquet")
    code = f"{SEEDED}{FORECAST}{write}(data.frame(p, n = pmin(1:40, SIZE)), {name!r})"
    assert verify(code.replace("SIZE", "3"), 0, "--twice")[1]["counts"]["files compared"] == 1
    shown = verify(code.replace("SIZE", "length(unclass(h))"), 3, "--twice")[0]
    assert mentions(shown, name, "column 'n', row 4")


def test_the_record_names_the_users_files_and_no_librarys(verify, tmp_path):
    library = shutil.copytree(install_stand_in(tmp_path), "library")
    Path("tools.R").write_text("trees <- 5")
    Path("count.txt").write_text("1\n")
    before = hashlib.sha256(b"1\n").hexdigest()
    code = f"""library(REFINE, lib.loc = {library!r}); source("tools.R"); {FIT}
    writeLines(c(readLines("count.txt"), "2"), "count.txt"); callr::r(function() 1)"""
    record = verify(code, 0)[1]
    assert record["input_sha256"].keys() == {"script.R", "tools.R", "count.txt"}
    assert record["input_sha256"]["count.txt"] == before
    assert record["code_sha256"].keys() == {"refine-py", "REFINE R/REFINE.rdb"}
    assert record["versions"]["engine"] == "python"


def test_what_a_rewrite_delivers_and_a_recording_of_it(verify, tmp_path):
    code = f"""{SEEDED}p <- t(sapply(1:4, function(k) refine_predict_h_rf(h, X[k, , drop = FALSE])))
    write.csv(p, "../forecasts.csv"); saveRDS(h, "fit.rds"); plot(p)
    write.csv(rexp(3), "handed.csv"); cat(p[1], "\\n", file = "history.txt", append = TRUE)"""
    Path("rewrite.py").write_text("""
import pandas as pd, refine_py as rp
stream = rp.RRandom(7)
X = stream.rnorm(120).reshape((40, 3), order="F")
p = rp.refine_predict_h_rf(rp.refine_fit_h_rf(X, X[:, :2] ** 2, ntree=5, seed=stream), X)
pd.DataFrame(p[:4]).rename(columns=str).to_parquet("../forecasts.parquet")
pd.read_csv("handed.csv")
print(p[0, 0], file=open("history.txt", "a"))
""")
    shown = verify(code, 0, "--against", "rewrite.py", "--record", "r_side")[0]
    assert mentions(shown, "compared 2 files")
    assert mentions(shown, "Not compared", "handed.csv", "fit.rds", "Rplots.pdf")
    assert [it.stat().st_mode & 0o077 for it in map(Path, ["r_side", "r_side/recording.npz"])] == [
        0,
        0,
    ]

    replay = "verify", "--replay", "r_side", "--against", "rewrite.py", "--out", "check"
    Path("history.txt").unlink()
    run(*replay)
    replace_in(Path("rewrite.py"), "p[:4]", "p[1:5]")
    assert mentions(run(*replay, status=3).out, "../forecasts.csv", "column 'V1', row 1")
    kept = Path("r_side/recording.npz").read_bytes()
    assert "Nothing was recorded" in verify(f"{SEEDED}stop()", 1, "--record", "r_side")[0]
    assert Path("r_side/recording.npz").read_bytes() == kept


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (("", ""), "The calls agree"),
        (("ntree=5", "ntree=6"), ("ntree", "6 in Python", "5 in R")),
        (('"F")', '"F")[::-1]'), ("argument X", "rows", "order")),
        (("X, seed=stream)", "X)"), ("seed", "1 draw behind")),
        (("5, seed=stream", "5, seed=7"), ("seed=7", "240 draws behind")),
        (("range(2)", "range(1)"), ("call 3 (refine_fit_h_rf)", "Python script", "no further")),
    ],
    ids=["same", "option", "order", "forecast's draw", "fresh seed", "fewer calls"],
)
def test_a_rewrite_in_python(verify, change, named):
    rewrite = """
import refine_py as rp
stream = rp.RRandom(7)
for _ in range(2):
    X = stream.rnorm(120).reshape((40, 3), order="F")
    h = rp.refine_fit_h_rf(X, X[:, :2] ** 2, ntree=5, seed=stream)
    rp.refine_predict_h_rf(h, X, seed=stream)
"""
    Path("rewrite.py").write_text(rewrite.replace(*change))
    code = SEEDED + FORECAST + FIT + FORECAST
    assert mentions(verify(code, 3 if any(change) else 0, "--against", "rewrite.py")[0], named)
