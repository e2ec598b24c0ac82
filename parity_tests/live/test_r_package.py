"""The R package, as a script meets it. The upstream suite sets it beside the author's code."""

import json
import os
import subprocess
import sys
import tarfile

import numpy as np
import pandas as pd
import pytest

import r_reference
import refine_py as rp
from parity_tests.live.verifying import files, install_stand_in
from parity_tests.rscript import rscript
from refine_py.interop import read_r_model, read_r_models
from refine_py.interop.r_package import install, sources, write_sources
from refine_py.interop.r_program import run_program
from tests.command import run
from tests.messages import mentions
from tests.released.dump import release_code
from tests.studies import read

FIT = """
set.seed(42)
d <- generate_synthetic_data(60, 3, 2, 2)
fit <- refine_fit(d$Y0, d$followups, d$z_idx, ntree = 10)
expected <- refine_predict(fit, d$Y0)
"""


@pytest.fixture(scope="module")
def loading(tmp_path_factory):
    """The line that the command prints."""
    shown = run("r-package", "--library", tmp_path_factory.mktemp("r") / "my library").out
    return shown.splitlines()[-1].strip()


@pytest.fixture
def in_r(loading, tmp_path):
    def script(code):
        # With no RETICULATE_PYTHON, it has to find its Python by itself.
        return rscript(f"{loading}\n{code}", tmp_path, RETICULATE_PYTHON="")

    return script


def in_python():
    stream = rp.RRandom(42)
    data = rp.generate_synthetic_data(60, 3, 2, 2, seed=stream)
    return data["Y0"], rp.refine_predict(rp.refine_fit(**data, ntree=10, seed=stream), data["Y0"])


def test_python_starts_in_its_own_environment_without_waiting_for_conda(in_r):
    code = """
    reticulate <- asNamespace("reticulate")
    trace("conda_run2", quote(stop("activated")), where = reticulate, print = FALSE) |> invisible()
    cat(pinv_svd(matrix(4)), reticulate::import("sys")$prefix)"""
    assert in_r(code).endswith(f"0.25 {sys.prefix}")


def test_a_python_that_r_cannot_load_is_named_and_nothing_is_installed(tmp_path, monkeypatch):
    def doctor():
        return run("doctor", status=int(not r_reference.diagnose()[-1].found)).out

    assert mentions(doctor(), "ok", "reticulate")
    # It says that its files are where there is no shared library.
    (python := tmp_path / "python").write_text(
        f'#!/bin/sh\n"{sys.executable}" "$@" | sed "s|{sys.base_prefix}|{tmp_path}|g"'
    )
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    refusal = run("r-package", "--library", tmp_path / "library", status=1).err
    assert mentions(refusal, "reticulate cannot load", "libpython")
    assert not (tmp_path / "library").exists()
    assert mentions(doctor(), "check", "reticulate cannot load")


def test_r_cmd_check_has_nothing_to_say(tmp_path):
    package = write_sources(tmp_path / "refinepy", sources())
    assert not run_program("R", "CMD", "build", package, cwd=tmp_path).returncode
    (built,) = tmp_path.glob("refinepy_*.tar.gz")
    # An empty list of repositories keeps the check from asking CRAN for its index.
    (profile := tmp_path / "profile.R").write_text("options(repos = character())\n")
    variables = {"R_PROFILE_USER": str(profile), "RETICULATE_PYTHON": ""}
    done = run_program("R", "CMD", "check", "--no-manual", built, cwd=tmp_path, variables=variables)
    assert "Status: OK" in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize("way", ["package", "stand-in"])
def test_it_survives_what_scripts_do(loading, tmp_path, way):
    load = loading if way == "package" else "source(SHIM)"
    code = f"""
    {load}
    invisible(pinv_svd(diag(2)))
    stopifnot(!exists(".Random.seed"), exists("vimp"))
    rm(list = ls())
    {FIT}
    again <- function(i) {{
      set.seed(1)
      fitted <- refine_fit(d$Y0, d$followups, d$z_idx, ntree = 5)
      list(refine_predict(fit, d$Y0), refine_predict(fitted, d$Y0), fitted$h_models_list[[1]]$rf$n)
    }}
    here <- lapply(1:2, again)
    cluster <- parallel::makeCluster(1)
    parallel::clusterExport(cluster, c("d", "fit", "refine_fit", "refine_predict"))
    stopifnot(identical(parallel::parLapply(cluster, 1:2, again), here))
    parallel::stopCluster(cluster)
    stopifnot(identical(parallel::mclapply(1:2, again, mc.cores = 2), here))
    save.image()
    cat(sprintf("%.17g", unlist(expected)))
    """
    python = "" if way == "package" else sys.executable
    found = np.array(rscript(code, tmp_path, RETICULATE_PYTHON=python).split(), dtype=float)
    np.testing.assert_allclose(found, np.transpose(in_python()[1], (0, 2, 1)).ravel(), atol=1e-10)
    later = f"""
    {load}
    load(".RData")
    cat(identical(again(1), here[[1]]), fit$h_models_list[[2]]$rf$ntree)
    """
    assert rscript(later, tmp_path, RETICULATE_PYTHON=python) == "TRUE 10"


def test_a_python_without_refine_py_gives_way_to_the_one_that_installed_it(loading, tmp_path):
    (other := tmp_path / "python").write_text("#!/bin/sh\nexit 1\n")
    other.chmod(0o755)
    code = f"{loading}\ncat(pinv_svd(matrix(4)), Sys.getenv('RETICULATE_PYTHON'))"
    assert rscript(code, tmp_path, RETICULATE_PYTHON=other) == f"0.25 {other}"


def test_edited_fits_and_the_rfsrc_object(in_r):
    in_r(f"""
    {FIT}
    edited <- fit
    for (name in c("a_list", "beta_list", "h_models_list")) {{
      edited[[name]] <- list(w8 = fit[[name]][[2]])
    }}
    edited$beta_list$w8 <- structure(edited$beta_list$w8[, 2:3], dimnames = list(NULL, c("u", "v")))
    edited$B_list <- NULL
    found <- refine_predict(edited, cbind(d$Y0, 1))
    stopifnot(identical(colnames(found[[1]]), c("u", "v")))
    stopifnot(all.equal(unname(found[[1]]), expected[[2]][, 2:3]))

    share <- 0.5
    half <- list(sampsize = function(n) n * share)
    h <- refine_fit_h_rf(d$Y0, d$Y0[, 1:2]^2, ntree = 9, rf_params = half)
    share <- 0.9
    before <- .Random.seed
    options(warn = 2)
    rf <- h$rf
    stopifnot(identical(before, .Random.seed), inherits(rf, "rfsrc"), identical(rf, h[["rf"]]))
    stopifnot(identical(with(h, rf), rf), identical(h["rf"]$rf, rf), identical(as.list(h)$rf, rf))
    stopifnot(all.equal(get.mv.predicted(rf, oob = FALSE), refine_predict_h_rf(h, d$Y0)))

    h <- refine_fit_h_rf(d$Y0, d$Y0[, 1:2]^2, ntree = 9, rf_params = list(case.wt = 1:60))
    stopifnot(all.equal(get.mv.predicted(h$rf, oob = FALSE), refine_predict_h_rf(h, d$Y0)))
    """)


def test_only_the_originals_warnings_are_warnings_and_remedies_are_rs(in_r):
    shown = in_r(f"""
    {FIT}
    said <- function(code) invisible(withCallingHandlers(
      tryCatch(code, error = function(e) cat("error:", conditionMessage(e), "\\n")),
      warning = function(w) {{
        cat("warning:", conditionMessage(w), "\\n")
        invokeRestart("muffleWarning")
      }},
      message = function(m) cat("message:", conditionMessage(m))
    ))
    visit <- d$followups[1]
    gap <- d$Y0
    gap[visit[[1]]$idx0[1], 5] <- NA
    said(refine_fit(gap, visit, d$z_idx, ntree = 2, rf_params = list(nodsize = 1)))
    said(refine_fit(gap, visit, d$z_idx, ntree = 2))
    visit[[1]]$Yt[, 2] <- 3
    said(refine_fit(d$Y0, visit, d$z_idx, ntree = 2))
    said(refine_fit(d$Y0, visit, d$z_idx, ntree = 2, intercept = "r"))
    said(refine_predict(fit, replace(d$Y0, 1, NA)))
    assignInNamespace("has_rfsrc", function() FALSE, "refinepy")
    said(fit$h_models_list[[1]]$rf)
    said(refine_fit(d$Y0, d$followups, d$z_idx, rf_params = list(splitrule = "mahalanobis")))
    """).splitlines()
    expected = [
        ("message", ("'nodsize'", "ignore", "'nodesize'")),
        ("message", 'pass na.action = "na.impute"'),
        ("warning", "rank-deficient"),
        ("warning", "unstable"),
        ("message", ("deliberate", "up to 3.", 'unless intercept is "r"')),
        ("warning", "rank-deficient"),
        ("warning", "unstable"),
        ("message", ("'x2' by -3", 'intercept = "restore" to refine_fit')),
        ("warning", "(row 1)"),
        ("error", 'install.packages("randomForestSRC")'),
        ("error", ("randomForestSRC", "splitrule 'mahalanobis'", "install")),
    ]
    for line, (kind, text) in zip(shown, expected, strict=True):
        assert line.startswith(kind)
        assert mentions(line, text)
        assert not any(name in line for name in ("reconstruction", "read_study"))


def test_a_lost_level_is_restored_in_r_and_in_every_copy_of_the_fit(in_r, tmp_path):
    in_r(f"""
    {FIT}
    visit <- lapply(d$followups, function(own) within(own, Yt[, 2] <- 3))
    fitted <- function(...) suppressWarnings(refine_fit(d$Y0, visit, d$z_idx, ntree = 4, ...))
    second <- function(model) mean(refine_predict(model, d$Y0)[[2]][, 2])
    is_near <- function(model, value) abs(second(model) - value) < 1e-6
    restored <- fitted()
    saveRDS(restored, "restored.rds")
    refine_save(restored, "restored.refine")
    stopifnot(
      is_near(restored, 3), is_near(readRDS("restored.rds"), 3),
      is_near(fitted(intercept = "r"), 0),
      is_near(refine_load("restored.refine"), 3), is_near(fitted(learner = "blend"), 3),
      abs(refine_interval(restored, d$Y0)[[2]]$forecast[, 2] - 3) < 1e-6
    )
    options(refine_py.intercept = "r")
    stopifnot(is_near(fitted(), 0))
    """)
    patients = in_python()[0]
    for model in (
        rp.interop.read_r_model(tmp_path / "restored.rds"),
        rp.load_model(tmp_path / "restored.refine"),
    ):
        np.testing.assert_allclose(rp.refine_predict(model, patients)[1][:, 1], 3, atol=1e-6)


def test_models_pass_between_the_languages(in_r, tmp_path):
    table = rp.simulate_study(90, 3, 2)
    table[:90].iloc[:, ::-1].to_csv(tmp_path / "patients.csv", index=False)
    choices = {"forest": {}, "linear": {"decoder": "refit"}, "blend": {"totals": {"sum": "item*"}}}
    models = {
        name: rp.refine_fit(read(table), ntree=9, seed=1, learner=name, **options)
        for name, options in choices.items()
    }
    for name, model in models.items():
        model.save(tmp_path / f"{name}.refine")
    shown = in_r(f"""
    for (name in c("forest", "linear", "blend")) {{
      model <- refine_load(paste0(name, ".refine"))
      forecasts <- do.call(rbind, refine_predict(model, read.csv("patients.csv")))
      write.csv(forecasts, paste0(name, ".csv"), row.names = FALSE)
      refine_save(model, paste0(name, "-again.refine"))
      for (field in names(model)[1:4]) model[[field]] <- model[[field]][2]
      refine_save(model, paste0(name, "-cut.refine"), visits = "8")
    }}
    cat(attr(model, "visits"), tryCatch(model$h_models_list[[1]]$rf, error = conditionMessage))
    {FIT}
    colnames(d$Y0) <- c("sleep", "mood", "guilt", "age", "dose")
    set.seed(1)
    fit <- refine_fit(d$Y0[, c(1, 4, 2, 5, 3)], d$followups, c(2, 4), ntree = 9)
    names(fit$beta_list) <- c("w4", "w8")
    refine_save(fit, "from-r.refine")
    """)
    assert shown.startswith("4 8 this fit has no rfsrc object")
    for name, model in models.items():
        expected = rp.refine_predict(model, table)
        np.testing.assert_allclose(pd.read_csv(tmp_path / f"{name}.csv"), np.vstack(expected))
        saved, again = (tmp_path / f"{name}{it}.refine" for it in ("", "-again"))
        assert again.read_bytes() == saved.read_bytes()
        cut = rp.load_model(tmp_path / f"{name}-cut.refine")
        np.testing.assert_array_equal(rp.refine_predict(cut, read(table).Y0), expected[1:])
    data = rp.generate_synthetic_data(60, 3, 2, 2, seed=42)
    frame = pd.DataFrame(data["Y0"], columns=["sleep", "mood", "guilt", "age", "dose"])
    from_r = rp.load_model(tmp_path / "from-r.refine")
    assert from_r.visits == ["w4", "w8"]
    np.testing.assert_allclose(
        rp.refine_predict(from_r, frame),
        rp.refine_predict(rp.refine_fit(**data, ntree=9, seed=1), frame),
    )


def test_fits_are_found_wherever_they_were_saved(in_r, tmp_path):
    in_r(f"""
    {FIT}
    other <- refine_fit(d$Y0, d$followups[2], d$z_idx, ntree = 3, rf_params = list(case.wt = 1:36))
    named <- fit
    for (field in names(fit)[1:4]) names(named[[field]]) <- c("w4", "w8")
    saveRDS(named, "named.rds", compress = "zstd")
    saveRDS(list(note = "final", model = fit, 7), "inside.rds", compress = "xz")
    folds <- list(other, fit)
    clutter <- list(lm(mpg ~ wt, mtcars), new.env(), Matrix::Diagonal(2), sum, stdin(), 1:1e5)
    rm(named, other)
    save.image("all.RData")
    """)
    baseline, expected = in_python()
    workspace = read_r_models(tmp_path / "all.RData")
    assert sorted(workspace) == ["fit", "folds[[1]]", "folds[[2]]"]
    assert read_r_model(tmp_path / "named.rds").visits == ["w4", "w8"]
    with pytest.raises(rp.InputError, match=r"holds 3 fits.*fit=1"):
        read_r_model(tmp_path / "all.RData")
    shown = run("convert", tmp_path / "all.RData", tmp_path / "m.refine").out
    run("convert", tmp_path / "all.RData", tmp_path / "one.refine", "--fit", "folds[[2]]")
    number = list(workspace).index("fit") + 1
    assert f"m-{number}.refine from fit{os.linesep}" in shown
    for model in (
        *(read_r_model(tmp_path / name) for name in ("named.rds", "inside.rds")),
        *(rp.load_model(tmp_path / name) for name in ("one.refine", f"m-{number}.refine")),
        read_r_model(tmp_path / "all.RData", fit=number),
    ):
        np.testing.assert_allclose(rp.refine_predict(model, baseline), expected, atol=1e-10)


@pytest.mark.parametrize("learner", ["forest", "linear", "blend", "compact"])
@pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")
def test_r_gets_pythons_learners_figures_and_report(in_r, tmp_path, learner):
    in_r(f"""
    set.seed(42)
    d <- generate_synthetic_data(60, 3, 2, 2)
    Y0 <- d$Y0[, c(1, 4, 2, 5, 3)]
    fit <- refine_fit(
      Y0, d$followups, c(2, 4), ntree = 10, learner = "{learner}", reconstruction = "aligned"
    )
    fit <- unserialize(serialize(fit, NULL))
    before <- .Random.seed
    found <- list(
      verdict = refine_verdict(fit), accuracy = refine_accuracy(fit),
      drivers = refine_drivers(fit)$effect, parts = refine_explain(fit, Y0[1:3, ])[[2]][2, , ],
      coefficients = refine_coefficients(fit), upper = refine_interval(fit, Y0, 0.8)[[2]]$upper
    )
    refine_report(fit, "report.html")
    stopifnot(identical(before, .Random.seed))
    found$next_draw <- runif(1)
    found$forecast <- refine_predict(fit, Y0)[[2]]
    for (name in names(found)) write.csv(found[[name]], name, row.names = FALSE)

    refused <- function(code) tryCatch(is.null(code), RefineError = conditionMessage)
    stopifnot(grepl("overwrite = TRUE", refused(refine_report(fit, "accuracy"))))
    # A compact learner has beta folded in.
    {"fit$h_models_list[[2]]$slopes" if learner == "compact" else "fit$beta_list[[2]]"}[1] <- 0
    stopifnot(grepl("was changed", refused(refine_accuracy(fit))))
    fit$h_models_list[[1]]$rf <- NULL
    stopifnot(grepl("Fit it again", refused(refine_verdict(fit))))
    """)
    data = rp.generate_synthetic_data(60, 3, 2, 2, seed=(stream := rp.RRandom(42)))
    baseline = data["Y0"][:, [0, 3, 1, 4, 2]]
    options = {"learner": learner, "reconstruction": "aligned", "ntree": 10, "seed": stream}
    model = rp.refine_fit(baseline, data["followups"], [1, 3], **options)
    expected = {
        "verdict": model.summary(),
        "accuracy": model.accuracy(),
        "coefficients": model.coefficients().drop(columns="visit"),
        "drivers": pd.DataFrame({"x": model.drivers()["effect"].to_numpy()}),
        "parts": model.explain(baseline[1:2])["2"],
        "upper": model.predict_interval(baseline, 0.8)[1]["upper"],
        "next_draw": pd.DataFrame({"x": stream.runif()}),
        "forecast": pd.DataFrame(rp.refine_predict(model, baseline)[1], columns=["V1", "V2", "V3"]),
    }
    for name, table in expected.items():
        found = pd.read_csv(tmp_path / name)[list(table)]
        pd.testing.assert_frame_equal(
            found, table.reset_index(drop=True), check_dtype=False, check_names=False, rtol=1e-8
        )
    assert (tmp_path / "report.html").read_text().count(model.summary()["verdict"].iloc[0]) > 0


def test_the_alias_serves_all_that_name_the_package(tmp_path, monkeypatch):
    library = tmp_path / "library"
    assert mentions(run("r-package", "--alias", "--library", library).out, "R does not look")
    monkeypatch.setenv("R_LIBS", str(library))
    assert mentions(run("r-package", "--alias", "--library", library).out, "run", "unchanged")
    helper = {
        "DESCRIPTION": b"Package: helper\nVersion: 1.0\nImports: REFINE (>= 0.1.0)\n",
        "NAMESPACE": b"importFrom(REFINE, pinv_svd)\nexport(inverse)\n",
        "R/inverse.R": b"inverse <- function(x) pinv_svd(matrix(x))\n",
    }
    install([write_sources(tmp_path / "helper", helper)], library)
    code = """
    cat(helper::inverse(2), REFINE::pinv_svd(matrix(4)), REFINE:::pinv_svd(matrix(5)), "")
    library(REFINE)
    cat(environmentName(environment(refine_fit)), exists("vimp"))
    """
    assert rscript(code, tmp_path, RETICULATE_PYTHON="") == "0.5 0.25 0.2 refinepy TRUE"


def test_a_testthat_suite_sees_the_originals_names_and_silence(tmp_path):
    run("r-package", "--alias", "--library", tmp_path / "library")
    code = f"""library(testthat); library(REFINE); {FIT}
    test_that("as under the original", {{
      local_edition(3)
      expect_named(fit, c("B_list", "a_list", "beta_list", "h_models_list",
                          "x_idx", "z_idx", "p_in", "dX"))
      h <- fit$h_models_list[[1]]
      expect_named(h, c("rf", "p", "dY"))
      expect_equal(c(length(h), lengths(fit$h_models_list)), c(3, 3, 3))
      h$note <- "mine"
      expect_equal(c(names(as.list(h))[4], h[[4]]), c("note", "mine"))
      again <- function() {{ set.seed(1); refine_fit(d$Y0, d$followups, d$z_idx, ntree = 3) }}
      expect_equal(expect_silent(again()), again())
      gap <- replace(d$Y0, cbind(2, 4), NA)
      expect_silent(refine_fit(gap, d$followups, d$z_idx, ntree = 3))
      expect_silent(refine_fit_h_rf(d$Y0, d$Y0[, 1, drop = FALSE] * 1e4, ntree = 3))
      more <- lapply(d$followups, function(it) {{ it$Yt <- cbind(it$Yt, runif(nrow(it$Yt))); it }})
      expect_silent(refine_fit_B(d$Y0, more, d$z_idx))
      expect_message(refine_fit(d$Y0, more, d$z_idx, ntree = 3), "level")
      zero <- lapply(d$followups, function(it) {{ it$Yt[, 2] <- 0; it }})
      expect_no_message(suppressWarnings(refine_fit(d$Y0, zero, d$z_idx, ntree = 3)))
    }})"""
    assert "Test passed" in rscript(code, tmp_path, R_LIBS=tmp_path / "library")


def test_the_alias_never_overwrites_the_original(verify, tmp_path, monkeypatch):
    before = files(library := install_stand_in(tmp_path))
    said = run("r-package", "--alias", "--library", library, status=1).err
    assert mentions(said, "author's package")
    assert files(library) == before
    (other := tmp_path / "other").mkdir()
    monkeypatch.setenv("R_LIBS", os.pathsep.join(map(str, (library, other))))
    shown = run("r-package", "--alias", "--library", other).out
    assert f"R still finds the author's package in {library}" in shown
    (tmp_path / ".Renviron").write_text(shown.splitlines()[-1] + "\n")
    assert rscript("cat(environmentName(environment(REFINE::pinv_svd)))", tmp_path) == "refinepy"


def test_the_tarball_installs_and_finds_a_python_on_another_machine(tmp_path):
    run("r-package", "--tarball", tarball := tmp_path / "refinepy.tar.gz")
    with tarfile.open(tarball) as archive:
        assert "refinepy/man/refine_verdict.Rd" in archive.getnames()
    install([tarball], library := tmp_path / "library")
    (library / "refinepy" / "python.txt").write_text("/no/such/python\n")
    code = "cat(refinepy::pinv_svd(matrix(4)))"
    assert rscript(code, tmp_path, R_LIBS=library, RETICULATE_PYTHON="") == "0.25"


def test_renv_records_and_restores_the_package_and_its_alias(tmp_path):
    run("r-package", "--alias", "--library", library := tmp_path / "library")
    (project := tmp_path / "project").mkdir()
    (project / "analysis.R").write_text("library(REFINE)\n")
    (contrib := tmp_path / "src" / "contrib").mkdir(parents=True)
    (contrib / "PACKAGES").touch()
    code = f"""
    options(repos = c(CRAN = "{tmp_path.as_uri()}"), renv.config.ppm.enabled = FALSE)
    # Nothing here needs the network, for which renv would wait.
    options(renv.download.override = function(...) stop("offline"))
    renv::snapshot(library = .libPaths(), prompt = FALSE)
    unlink(file.path("{library}", c("REFINE", "refinepy")), recursive = TRUE)
    renv::restore(library = .libPaths(), packages = "REFINE", prompt = FALSE)
    """
    rscript(code, project, R_LIBS=library, RENV_PATHS_ROOT=tmp_path / "renv")
    locked = json.loads((project / "renv.lock").read_text())["Packages"]
    assert locked["refinepy"]["Version"] == locked["REFINE"]["Version"] == rp.__version__
    code = "cat(REFINE::pinv_svd(matrix(4)))"
    assert rscript(code, tmp_path, R_LIBS=library, RETICULATE_PYTHON="") == "0.25"


@pytest.mark.parametrize(("release", "version"), [("5be1ad7", "0.1.0"), ("26f76e6", "0.2.0")])
def test_a_releases_package_still_works_and_its_fits_still_open(in_r, tmp_path, release, version):
    code = release_code(release)
    command = [sys.executable, "-m", "refine_py", "r-package", "--library", tmp_path / "old"]
    clean = {name: it for name, it in os.environ.items() if "SESSION_INITIALIZED" not in name}
    subprocess.run(command, cwd=code, env=clean, check=True, capture_output=True)
    old = f"""
    library(refinepy, lib.loc = "old")
    {FIT}
    save(d, fit, expected, file = "old.RData")
    cat(format(packageVersion("refinepy", "old")), reticulate::import("refine_py")$`__version__`)
    """
    assert rscript(old, tmp_path) == f"{version} {rp.__version__}"
    in_r("""
    load("old.RData")
    stopifnot(identical(refine_predict(fit, d$Y0), expected))
    stopifnot(with(fit$h_models_list[[1]], rf$ntree) == 10)
    """)


def test_the_fits_that_r_saved_under_the_last_release_still_forecast(in_r, tmp_path):
    code = release_code("26f76e6")
    old = """
    source(file.path(Sys.getenv("PYTHONPATH"), "refine_py/interop/refine.R"))
    set.seed(1)
    d <- generate_synthetic_data(60, 3, 1, 2)
    fits <- lapply(c("forest", "blend", "compact"), function(learner) {
      refine_fit(d$Y0, d$followups, d$z_idx, ntree = 5, learner = learner)
    })
    answers <- function(fit) {
      list(refine_predict(fit, d$Y0), refine_interval(fit, d$Y0), refine_accuracy(fit))
    }
    expected <- lapply(fits, answers)
    save(d, fits, answers, expected, file = "old.RData")
    cat(reticulate::import("refine_py")$`__file__`)
    """
    assert rscript(old, tmp_path, PYTHONPATH=code).startswith(str(code))
    in_r("""
    load("old.RData")
    stopifnot(isTRUE(all.equal(lapply(fits, answers), expected, tolerance = 1e-12)))
    """)
