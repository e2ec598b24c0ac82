"""`refine-py verify`, with a small forest wrapper of our own in the place of the author's code."""

import hashlib
import json

import pytest

from refine_py.interop.r_package import install
from tests.command import run

STAND_IN = """
refine_fit_h_rf <- function(X, Y, ntree) {
  table <- stats::setNames(data.frame(Y, X), c("y1", "y2", "x1", "x2", "x3"))
  rf <- rfsrc(Multivar(y1, y2) ~ ., table, ntree = ntree, mtry = 1, samptype = "swr")
  structure(list(rf = rf, p = 3L, dY = 2L), class = "refine_h_rf")
}
refine_predict_h_rf <- function(h_model, X_new) {
  new <- stats::setNames(data.frame(X_new), c("x1", "x2", "x3"))
  get.mv.predicted(predict(h_model$rf, new)) + as.numeric(Sys.getenv("SHIFT", "0"))
}
"""
FIT = """
X <- matrix(rnorm(120), 40)
h <- refine_fit_h_rf(X, X[, 1:2]^2, ntree = 5)
"""
SEEDED = f"library(REFINE)\nset.seed(7)\n{FIT}"


@pytest.fixture
def verify(tmp_path, monkeypatch):
    (source := tmp_path / "source" / "R").mkdir(parents=True)
    (source / "REFINE.R").write_text(STAND_IN)
    (project := tmp_path / "my project").mkdir()
    monkeypatch.setenv("REFINE_R_SOURCE", str(source.parent))
    monkeypatch.chdir(project)

    def verified(code, status, *arguments):
        (project / "script.R").write_text(code)
        done = run("verify", "script.R", "--out", "check", *arguments, status=status)
        record = json.loads((project / "check" / "verification.json").read_text())
        assert record["passed"] == (status == 0)
        assert done.out.startswith(record["verdict"])
        return done.out, record

    return verified


def files(folder):
    return {it.relative_to(folder): it.read_bytes() for it in folder.rglob("*") if it.is_file()}


def test_an_agreeing_script_its_files_and_its_record(verify, tmp_path):
    project, elsewhere = tmp_path / "my project", tmp_path / "data"
    elsewhere.mkdir()
    (elsewhere / "ids.csv").write_text("id,score\nP0042,31337\n")
    (elsewhere / "log.txt").write_text("before\n")
    (project / "result.csv").write_text("mine")
    before = files(elsewhere)
    code = f"""
    {SEEDED}
    stopifnot(!file.exists("cache.rds"), commandArgs(TRUE) == "fast")
    saveRDS(h, "cache.rds")
    people <- read.csv("../data/ids.csv")
    forecasts <- refine_predict_h_rf(h, X)
    seconds <- as.numeric(Sys.time()) %% 1000
    by_id <- stats::setNames(list(forecasts[1, ]), people$id)
    writeLines(names(h)[4], "result.csv")
    cat("run\\n", file = "{elsewhere / "log.txt"}", append = TRUE)
    setwd("{elsewhere}")
    dir.create("new")
    write.csv(people, "new/copy.csv")
    """
    shown, record = verify(code, 0, "--", "fast")
    assert "2 REFINE calls, 5 objects" in shown
    assert "as times do: seconds." in shown
    assert (files(elsewhere), (project / "result.csv").read_text()) == (before, "mine")
    assert sorted(it.name for it in project.iterdir()) == ["check", "result.csv", "script.R"]
    assert sorted(it.name for it in tmp_path.iterdir()) == ["data", "my project", "source"]
    for side, written in (("original", b"NA\n"), ("refinepy", b"used_columns\n")):
        kept = {path.name: it for path, it in files(project / "check" / side).items()}
        assert sorted(kept) == ["cache.rds", "copy.csv", "log.txt", "output.txt", "result.csv"]
        assert (kept["result.csv"], kept["log.txt"]) == (written, b"before\nrun\n")

    inputs = {"script.R": project / "script.R", str(elsewhere / "ids.csv"): elsewhere / "ids.csv"}
    digests = {name: hashlib.sha256(it.read_bytes()).hexdigest() for name, it in inputs.items()}
    assert record["input_sha256"] == digests
    assert (record["seed"], record["options"]["refine_fit_h_rf(ntree = 5)"]) == ([7], "1 call")
    assert record["versions"]["REFINE"] == "not the pinned commit"
    page = (project / "check" / "verification.html").read_text()
    assert "The runs agree" in page
    assert not any(secret in page + json.dumps(record) for secret in ("P0042", "31337.", "http"))


def test_the_first_difference_is_named(verify, monkeypatch):
    monkeypatch.setenv("SHIFT", "1e-6")
    shown, record = verify(f"{SEEDED}by_id <- list(P0042 = refine_predict_h_rf(h, X))", 3)
    assert "first at call 2 (refine_predict_h_rf): result differs by" in shown
    assert "deliberate" not in shown
    differing = [it["what"] for it in record["differences"] if not it["agrees"]]
    assert differing[1:] == ["object by_id: by_id[[1]] differs"]


@pytest.mark.parametrize(
    ("ending", "named"),
    [
        ("X[2] <- NA; refine_predict_h_rf(h, X)", "has 40 rows, not 39. This is deliberate"),
        ("n <- length(unclass(h))", "object n: n differs"),
        ("invisible(runif(length(unclass(h))))", "the random stream ends elsewhere"),
        ("stopifnot(length(unclass(h)) == 3)", "the script stops with an error under refinepy"),
    ],
)
def test_other_ways_to_differ(verify, ending, named):
    assert named in verify(SEEDED + ending, 3)[0]


def test_sourcing_and_workers_are_followed(verify, tmp_path):
    code = f"""
    source("{tmp_path / "source" / "R" / "REFINE.R"}")
    set.seed(1, kind = "L'Ecuyer-CMRG")
    X <- matrix(rnorm(120), 40)
    grow <- function(i) REFINE::refine_fit_h_rf(X, X[, 1:2]^2, ntree = i)
    trees <- parallel::mclapply(1:3, grow, mc.cores = 2)[[3]]$rf$ntree
    """
    assert "3 REFINE calls" in verify(code, 0)[0]


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        (f"library(REFINE)\n{FIT}", "has no seed"),
        (
            f"library(REFINE)\nu=runif(1)\n{SEEDED}refine_predict_h_rf(h, X + u)",
            "no seed",
        ),
        (f"{SEEDED}stop('P0042 is odd')", "fails under the original"),
        ("set.seed(1); x <- 1", "calls no REFINE function"),
    ],
    ids=["no seed", "late seed", "error", "no call"],
)
def test_what_cannot_be_verified_never_passes(verify, code, cause):
    record = verify(code, 1)[1]
    assert cause in record["verdict"]
    assert "P0042" not in json.dumps(record)


def test_a_folder_of_the_users_is_not_overwritten(verify, tmp_path):
    (folder := tmp_path / "my project" / "original").mkdir()
    (folder / "data.csv").write_text("kept")
    (tmp_path / "my project" / "script.R").write_text(SEEDED)
    assert "would be overwritten" in run("verify", "script.R", "--out", ".", status=1).err
    assert (folder / "data.csv").read_text() == "kept"


def test_an_installed_package_serves_as_the_original(verify, tmp_path, monkeypatch):
    source = tmp_path / "source"
    (source / "DESCRIPTION").write_text("Package: REFINE\nVersion: 0.3\n")
    (source / "NAMESPACE").write_text('exportPattern(".")\n')
    install([source], tmp_path / "library")
    before = files(tmp_path / "library")
    monkeypatch.delenv("REFINE_R_SOURCE")
    monkeypatch.setenv("R_LIBS", str(tmp_path / "library"))
    record = verify(f"{SEEDED}print(about <- sessionInfo())", 0)[1]
    assert (record["versions"]["REFINE"], record["counts"]["calls"]) == ("package 0.3", 1)
    assert files(tmp_path / "library") == before
