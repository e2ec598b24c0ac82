"""Whole R scripts and rarer options, under the author's code and under ours."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import r_reference
import refine_py as rp
from parity_tests.cases import edge_cases, simulate
from parity_tests.shared import SHARED
from refine_py.interop import compare, comparison
from tests.command import run
from tests.messages import mentions
from tests.studies import FLAGS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

DATA = "library(REFINE)\nset.seed(1)\nd <- generate_synthetic_data(90, 3, 2, 2)\n"
SCRIPTS = {
    "every option": """
    d$followups <- d$followups[1]
    complete <- d$Y0
    d$Y0[1:9, 5] <- NA
    bags <- replicate(3, tabulate(sample(72, 50, TRUE), 72))
    choices <- list(
      list(ntree = NULL, mtry = NULL), list(samptype = NULL), list(nsp = 1), list(unheard = 1),
      list(5), list(importance = TRUE), list(case.wt = runif(72)), list(xvar.wt = 1:5),
      list(yvar.wt = 1:3, ytry = 2), list(yvar.wt = 1:3), list(split.wt = 5:1), list(nimpute = 3),
      list(bootstrap = "by.user", samp = bags), list(splitrule = "random"), list(samptype = "swo"),
      list(splitrule = "mahal", sigma = diag(3)), list(nsplit = 1, nsplit = 2), list(seed = -5),
      list(na_action = "na.omit"), list(sampsize = function(n) n / 3), list(save.memory = TRUE),
      list(nodesize = 0), list(forest = FALSE), list(splitrule = "mse"), list(sampsize = 50.5)
    )
    fits <- lapply(choices, function(choice) tryCatch(
      refine_fit(d$Y0, d$followups, 4:5, ntree = 4, na.action = "na.impute", rf_params = choice),
      error = function(e) NA
    ))
    forecasts <- lapply(fits, function(fit) {
      tryCatch(refine_predict(fit, complete), error = function(e) NA)
    })
    forests <- lapply(fits, function(fit) if (is.list(fit)) fit$h_models_list[[1]]$rf)
    """,
    "names and shapes": """
    dimnames(d$Y0) <- list(paste0("s", 1:90), letters[1:5])
    drawn <- sample(72, replace = TRUE)
    d$followups[[1]] <- with(d$followups[[1]], list(Yt = Yt[drawn, ], idx0 = idx0[drawn]))
    rownames(d$followups[[2]]$Yt) <- paste0("f", 1:54)
    whole <- round(d$Y0 * 3)
    storage.mode(whole) <- "integer"
    fit <- refine_fit(whole, d$followups, c(5, 2), ntree = 5, samptype = NULL)
    forests <- lapply(fit$h_models_list, `[[`, "rf")
    importance <- vimp(forests[[1]], m.target = "y1")$regrOutput$y1$importance
    for (field in c("a_list", "beta_list", "h_models_list")) fit[[field]] <- fit[[field]][2]
    forecasts <- refine_predict(fit, whole)
    single <- refine_fit_h_rf(whole, whole[, 1, drop = FALSE], ntree = 3)
    rest <- list(single$rf, refine_predict_h_rf(single, whole), pinv_svd(d$Y0))
    parts <- refine_split_baseline(whole)
    """,
    "caught failures": """
    failing <- function(Y0 = d$Y0, followups = d$followups, ...) {
      failed <- inherits(try(refine_fit(Y0, followups, 4:5, ntree = 2, ...), TRUE), "try-error")
      c(failed, runif(1))
    }
    blank <- lapply(d$followups, function(visit) within(visit, Yt[1] <- NA))
    outcomes <- rbind(
      failing(cbind(d$Y0[, 1:3], c(NA, 1), c(1, NA))), failing(followups = blank),
      failing(rf_params = list(ytry = 9)), failing(rf_params = list(split.wt = 1:2)),
      failing(bootstrap = "by.user"), failing(rf_params = list(sampsize = 0.4))
    )
    stopifnot(outcomes[, 1] == 1)
    """,
    "leaving at a warning": """
    constant <- lapply(d$followups, function(visit) within(visit, Yt[, 2] <- 3))
    fitted <- function() refine_fit(d$Y0, constant, d$z_idx, ntree = 2)
    left <- tryCatch(fitted(), warning = function(w) runif(1))
    fit <- refine_fit(d$Y0, d$followups, d$z_idx, ntree = 2)
    options(warn = 2)
    stopped <- inherits(try(fitted(), TRUE), "try-error")
    """,
    "warnings": """
    count <- function(code) {
      seen <- character()
      withCallingHandlers(code, warning = function(w) {
        seen <<- c(seen, conditionMessage(w))
        invokeRestart("muffleWarning")
      })
      c(length(seen), sum(grepl("rank-deficient", seen)), sum(grepl("unstable", seen)))
    }
    fitted <- function(Y0 = d$Y0, followups = d$followups, ...) {
      count(refine_fit(Y0, followups, d$z_idx, ntree = 3, ...))
    }
    constant <- lapply(d$followups, function(visit) within(visit, Yt[, 2] <- 3))
    counts <- rbind(
      fitted(followups = constant), fitted(cbind(2, d$Y0[, -1])), fitted(nodesize = 99),
      fitted(cbind(d$Y0[, -5], NA)), fitted(replace(d$Y0, 400:420, NA)), fitted(pinv_tol = 0.9),
      fitted(cbind(d$Y0[, -5], c(1, 2, rep(NA, 88))), d$followups[1], na.action = "na.impute")
    )
    """,
}


def verified(script, folder, monkeypatch, *flags, status=0):
    monkeypatch.chdir(folder)
    return run("verify", script, "--out", "check", *flags, status=status).out


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_verifies(name, tmp_path, monkeypatch):
    (tmp_path / "script.R").write_text(DATA + SCRIPTS[name])
    shown = verified("script.R", tmp_path, monkeypatch, "--twice")
    assert mentions(shown, "objects left")
    assert "the clock" not in shown


@pytest.mark.parametrize("script", sorted(SHARED.glob("r_scripts/*.R")), ids=lambda it: it.stem)
def test_a_shared_script_verifies(script, tmp_path, monkeypatch):
    verified(script, tmp_path, monkeypatch, "--twice")
    record = json.loads((tmp_path / "check" / "verification.json").read_text())
    assert "object result" in [row["what"] for row in record["differences"]]


PARALLEL_BOOTSTRAP = """
library(REFINE)
set.seed(3, kind = "L'Ecuyer-CMRG")
d <- generate_synthetic_data(90, 3, 2, 1)
visit <- d$followups[[1]]
means <- parallel::mclapply(1:4, mc.cores = 2, mc.preschedule = FALSE, function(k) {
  i <- sample(72, replace = TRUE)
  fit <- refine_fit(d$Y0, list(list(Yt = visit$Yt[i, ], idx0 = visit$idx0[i])), 4:5, ntree = 5)
  colMeans(refine_predict(fit, d$Y0)[[1]])
})
linear <- refine_fit_B(d$Y0, d$followups, d$z_idx)
"""
ITS_REWRITE = """
import joblib
import refine_py as rp

stream = rp.RRandom(3, kind="L'Ecuyer-CMRG")
d = rp.generate_synthetic_data(90, 3, 2, 1, seed=stream)
visit = d["followups"][0]

def replicate(stream):
    i = stream.sample(72, replace=True)
    drawn = [{"Yt": visit["Yt"][i], "idx0": visit["idx0"][i]}]
    return rp.refine_fit(d["Y0"], drawn, [3, 4], ntree=5, seed=stream).predict(d["Y0"])

streams = [stream := stream.next_stream() for _ in range(4)]
joblib.Parallel(2)(map(joblib.delayed(replicate), streams[::-1]))
rp.refine_fit_B(**d)
"""


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (("", ""), ("5 fits", "4 forecasts", "1 other call")),
        (("[3, 4]", "[2, 3]"), ("z_idx", "off by one")),
        (
            ("ntree=5", "ntree=5, learner='blend'"),
            ("learner", "'blend' in Python", "'forest' in R"),
        ),
        (("5, seed=stream", "5"), ("Python", "no seed")),
    ],
    ids=["same", "indices", "learner", "no seed"],
)
def test_a_parallel_bootstrap_is_rewritten(tmp_path, monkeypatch, change, said):
    (tmp_path / "script.R").write_text(PARALLEL_BOOTSTRAP)
    (tmp_path / "script.py").write_text(ITS_REWRITE.replace(*change))
    flags, status = ["--against", "script.py"], 3 if any(change) else 0
    assert mentions(verified("script.R", tmp_path, monkeypatch, *flags, status=status), said)


def test_a_call_that_only_refinepy_can_make_never_passes(tmp_path, monkeypatch):
    fits = [f"refine_fit(d$Y0, d$followups, ntree = 2{it})" for it in ("", ", learner = 'linear'")]
    (tmp_path / "script.R").write_text(DATA.replace("REFINE", "refinepy") + "\n".join(fits))
    shown = verified("script.R", tmp_path, monkeypatch, status=1)
    assert mentions(shown, "1 call", "refine_fit ", "escaped", "learner")


def test_a_refusal_is_named_as_deliberate(tmp_path, monkeypatch):
    (tmp_path / "script.R").write_text(f"{DATA}refine_split_baseline(d$Y0, 4.5)")
    shown = verified("script.R", tmp_path, monkeypatch, status=3)
    assert "This is deliberate" in shown
    assert "whole numbers" in shown


@pytest.mark.parametrize(
    "extra", [{"splitrule": "mahalanobis"}, {"case.wt": np.arange(63)}, {"xvar.wt": (1, 2) * 3}]
)
def test_the_r_engine_gives_the_originals_numbers(extra):
    case = simulate(3, visits=1, rf_params=extra)
    result = compare(case.Y0, case.followups, case.z_idx, seed=2**40, engine="r", **case.options)
    assert mentions(str(result).splitlines()[-1], "warnings", "random stream")


def test_categories_and_masks_reach_r_as_they_reach_the_port():
    case = simulate(4, top=3)
    frame = pd.DataFrame(case.Y0 * 10).astype({0: "category", 4: "category"})
    masked = np.ma.masked_array(case.Y0, np.arange(case.Y0.size).reshape(70, 6) % 60 == 5)
    for baseline in (frame, masked):
        ours, theirs = (
            it.refine_predict(it.refine_fit(baseline, case.followups, case.z_idx, seed=1), baseline)
            for it in (rp, r_reference)
        )
        np.testing.assert_allclose(ours, theirs, atol=1e-10)


LOST_LEVEL = """
d$followups[[1]]$Yt[, 2] <- 3
fit <- refine_fit(d$Y0, d$followups, d$z_idx, ntree = 5)
write.csv(refine_predict(fit, d$Y0)[[1]], "forecasts.csv")
"""
LOST_LEVEL_IN_PYTHON = """
import pandas as pd
import refine_py as rp

stream = rp.RRandom(1)
d = rp.generate_synthetic_data(90, 3, 2, 2, seed=stream)
d["followups"][0]["Yt"][:, 1] = 3
found = rp.refine_predict(rp.refine_fit(**d, ntree=5, seed=stream), d["Y0"], seed=stream)
pd.DataFrame(found[0], range(1, 91), ["V1", "V2", "V3"]).to_csv("forecasts.csv")
"""


@pytest.mark.parametrize("flags", [["--twice"], ["--against", "script.py"]])
def test_verify_names_a_restored_level_with_its_size(tmp_path, monkeypatch, flags):
    (tmp_path / "script.R").write_text(DATA + LOST_LEVEL)
    (tmp_path / "script.py").write_text(LOST_LEVEL_IN_PYTHON)
    shown = verified("script.R", tmp_path, monkeypatch, *flags)
    assert mentions(shown, "deliberate", "up to 3.", "intercept")


def test_compare_names_a_restored_level_and_still_sees_any_other_difference(tmp_path, monkeypatch):
    table = rp.simulate_study(120, 4)
    table.loc[table["week"] == 8, "item02"], table.loc[::17, "item01"] = 2, np.nan
    table.to_csv(csv := tmp_path / "study.csv", index=False)
    shown = run("compare", csv, *FLAGS, "--ntree", 9).out
    assert mentions(shown, "deliberate", "visit 8", "up to 2.", "agree")
    assert mentions(shown, "complete forms", f"{len(table):,}")

    def shifted(*arguments, **options):
        return [values + 0.01 for values in rp.refine_predict(*arguments, **options)]

    monkeypatch.setattr(comparison, "refine_predict", shifted)
    assert mentions(run("compare", csv, *FLAGS, "--ntree", 9, status=3).out, "DISAGREE")


def test_compares_record(tmp_path):
    rp.simulate_study(120, 4).to_csv(csv := tmp_path / "study.csv", index=False)
    run("compare", csv, *FLAGS, "--ntree", 9, "--seed", 3, "--out", tmp_path)
    text = (tmp_path / "comparison.json").read_text()
    record = json.loads(text)
    assert (record["passed"], record["seed"], record["options"]["ntree"]) == (True, 3, 9)
    assert {str(csv), "Y0", "visit 4"} <= record["input_sha256"].keys()
    assert {"refine-py", "R", "randomForestSRC", "REFINE"} <= record["versions"].keys()
    assert (record["counts"]["subjects"], len(record["differences"])) == (120, 3 * 6)
    assert min(record["seconds"].values()) > 0
    assert "P00" not in text + (tmp_path / "comparison.html").read_text()


def test_compare_says_exactly_what_agreed(monkeypatch):
    def with_other_rounding(*arguments, **options):
        model = rp.refine_fit(*arguments, **options)
        return SimpleNamespace(
            B_list=model.B_list,
            a_list=model.a_list,
            beta_list=[model.beta_list[0] * 1.12],
            _model=model._model,
            of=model,
        )

    # How far beta's noise differs from R's depends on the BLAS, so the difference is planted.
    monkeypatch.setattr(comparison, "refine_fit", with_other_rounding)
    monkeypatch.setattr(
        comparison, "refine_predict", lambda it, new, **_: rp.refine_predict(it.of, new)
    )
    collinear, sound = (
        compare(case.Y0, case.followups, case.z_idx, seed=1, **case.options)
        for case in map(edge_cases().get, ("total_score", "swor"))
    )
    assert (collinear.agrees, sound.agrees) == (True, False)
    # On some processors real noise adds to it.
    beta = collinear.table["beta"].iloc[0]
    assert beta >= 0.1
    assert mentions(str(collinear), "part agrees", "1e-08", "visit 1: ", f"beta by {beta:.2g}")
    assert "Python and R agree" not in str(collinear)
    assert "agrees in part" in rp.report.validation_report(collinear.record)
    assert mentions(str(sound), "DISAGREE", "visit 1: beta by 0.12", "visit 2: beta by 0.12")
