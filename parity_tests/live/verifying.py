"""A project to verify, with a small forest wrapper of our own in the place of the author's code."""

import json
from pathlib import Path

import pytest

from refine_py.interop.r_package import install
from tests.command import run

STAND_IN = """
refine_fit_h_rf <- function(X, Y, ntree, rf_params = list()) {
  table <- stats::setNames(data.frame(Y, X), c("y1", "y2", "x1", "x2", "x3"))
  options <- c(list(ntree = ntree, mtry = 1, samptype = "swr"), rf_params)
  rf <- do.call(randomForestSRC::rfsrc, c(list(Multivar(y1, y2) ~ ., table), options))
  structure(list(rf = rf, p = 3L, dY = 2L), class = "refine_h_rf")
}
refine_predict_h_rf <- function(h_model, X_new) {
  new <- stats::setNames(data.frame(X_new), c("x1", "x2", "x3"))
  shift <- as.numeric(Sys.getenv("SHIFT", "0"))
  randomForestSRC::get.mv.predicted(stats::predict(h_model$rf, new)) + shift
}
"""
FIT = """
X <- matrix(rnorm(120), 40)
h <- refine_fit_h_rf(X, X[, 1:2]^2, ntree = 5)
"""
SEEDED = f"library(REFINE)\nset.seed(7)\n{FIT}"


def files(folder):
    found = (it for it in folder.rglob("*") if it.is_file())
    return {it.relative_to(folder).as_posix(): it.read_bytes() for it in found}


def install_stand_in(tmp_path):
    """As a package named REFINE, in the library that is returned."""
    (tmp_path / "source" / "DESCRIPTION").write_text("Package: REFINE\nVersion: 0.3\n")
    (tmp_path / "source" / "NAMESPACE").write_text('exportPattern(".")\n')
    install([tmp_path / "source"], tmp_path / "library")
    return tmp_path / "library"


@pytest.fixture
def verify(tmp_path, monkeypatch):
    (source := tmp_path / "source" / "R").mkdir(parents=True)
    (source / "REFINE.R").write_text(STAND_IN)
    (project := tmp_path / "my project").mkdir()
    monkeypatch.setenv("REFINE_R_SOURCE", str(source.parent))
    monkeypatch.chdir(project)

    def verified(code, status, *arguments, name="script.R"):
        Path(name).write_text(code)
        done = run("verify", name, "--out", "check", *arguments, status=status)
        record = json.loads(Path("check", "verification.json").read_text())
        assert record["passed"] == (status == 0)
        assert done.out.startswith(record["verdict"])
        return done.out, record

    return verified
