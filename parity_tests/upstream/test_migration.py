import os

import pandas as pd
import pytest

import r_reference
import refine_py
from parity_tests.cases import edge_cases, simulate
from parity_tests.rscript import rscript
from parity_tests.saved_fits import assert_converts
from refine_py.interop import compare, comparison, read_r_model
from tests.command import run
from tests.examples import code_blocks, run_page
from tests.released.dump import COMMITS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

AUTHOR = """
suppressPackageStartupMessages(library(randomForestSRC))
author <- attach(NULL, name = "REFINE")
for (file in Sys.glob(file.path(Sys.getenv("REFINE_R_SOURCE"), "R", "*.R"))) source(file, author)
"""


def fit_in_r(case):
    return r_reference.refine_fit(case.Y0, case.followups, case.z_idx, seed=1, **case.options)


@pytest.mark.parametrize(
    ("name", "compress", "save_memory"),
    [
        ("continuous", True, False),
        ("continuous", "bzip2", True),
        ("covariates_in_the_middle", "xz", False),
        ("one_item", False, False),
        ("continuous", "zstd", False),
        ("one_item", True, True),
        ("no_covariates", True, False),
        ("empty_covariate", True, False),
        ("bags_without_donors", True, False),
        ("more_followup_items", True, False),
        ("nine_subjects", True, True),
    ],
)
def test_an_untouched_file_converts(tmp_path, name, compress, save_memory):
    case = edge_cases()[name]
    case.options["rf_params"] = {"save.memory": save_memory}
    model = fit_in_r(case)
    model.save_rds(tmp_path / "fit.rds", compress)
    assert_converts(
        tmp_path / "fit.rds", case.Y0, case.new, r_reference.refine_predict(model, case.new)
    )


def test_names_come_from_r_or_from_the_user(tmp_path):
    case, names = simulate(1), ["sleep", "mood", "guilt", "energy", "age", "sex"]
    case.Y0 = pd.DataFrame(case.Y0, columns=names)
    fit_in_r(case).save_rds(tmp_path / "fit.rds")
    positional = read_r_model(tmp_path / "fit.rds")
    named = read_r_model(tmp_path / "fit.rds", names=names, visits="4,8")
    assert positional.items == names[:4]
    assert named.visits == ["4", "8"]
    assert named.predict(case.Y0[names[::-1]])[names[:4]].equals(
        positional.predict(case.Y0)[names[:4]]
    )
    with pytest.raises(refine_py.InputError, match="has moved"):
        refine_py.refine_predict(positional, case.Y0[names[::-1]])


@pytest.mark.parametrize(("items", "top"), [(1, None), (10, None), (20, 3)])
def test_our_file_is_at_most_a_quarter_of_rs(tmp_path, items, top):
    case = simulate(1, subjects=300, items=items, top=top, ntree=200)
    fit_in_r(case).save_rds(tmp_path / "fit.rds")
    refine_py.refine_fit(case.Y0, case.followups, case.z_idx, ntree=200, seed=1).save(
        tmp_path / "fit"
    )
    assert os.path.getsize(tmp_path / "fit") <= os.path.getsize(tmp_path / "fit.rds") / 4


@pytest.mark.parametrize("generator", ["Mersenne-Twister", "L'Ecuyer-CMRG"])
def test_a_bootstrap_loop_gives_the_same_both_ways(tmp_path, generator):
    script = f"""
    pipeline <- function() {{
      set.seed(7, kind = "{generator}")
      data <- generate_synthetic_data(N = 80, d = 4, q = 2, T = 2)
      colnames(data$Y0) <- letters[1:6]
      loop <- lapply(1:6, function(b) {{
        visits <- lapply(data$followups, function(visit) {{
          drawn <- sample(nrow(visit$Yt), replace = TRUE)
          list(Yt = visit$Yt[drawn, ], idx0 = visit$idx0[drawn])
        }})
        fit <- refine_fit(data$Y0, visits, z_idx = data$z_idx, ntree = 30)
        c(fit[names(fit) != "h_models_list"], list(refine_predict(fit, data$Y0)))
      }})
      forest <- refine_fit_h_rf(data$Y0, data$Y0[, 1, drop = FALSE], ntree = 5)
      list(
        data, loop, refine_fit_B(data$Y0, data$followups), pinv_svd(unname(data$Y0)),
        refine_split_baseline(data$Y0, 2), refine_predict_h_rf(forest, data$Y0), .Random.seed
      )
    }}
    {AUTHOR}
    original <- pipeline()
    data <- original[[1]]
    old_fit <- refine_fit(data$Y0, data$followups, data$z_idx, ntree = 10)
    old_forecasts <- refine_predict(old_fit, data$Y0)
    source(SHIM)
    stopifnot(length(refine_fit(data$Y0, data$followups)$h_models_list[[1]][["thresholds"]]) > 0)
    ported <- pipeline()
    cat(all.equal(original, ported, tolerance = 1e-10), identical(original[[7]], ported[[7]]), "")
    cat(all.equal(old_forecasts, refine_predict(old_fit, data$Y0), tolerance = 1e-10))
    """
    assert rscript(script, tmp_path) == "TRUE TRUE TRUE"


def test_compare_agrees_and_exits_non_zero_when_it_does_not(tmp_path, monkeypatch):
    refine_py.simulate_study(120, 4).to_csv(tmp_path / "study.csv", index=False)
    command = (
        "compare", tmp_path / "study.csv", "--id", "id", "--visit", "week", "--items", "item*",
        "--covariates", "age,sex", "--ntree", 20, "--seed", 1, "--out", tmp_path,
    )  # fmt: skip
    assert "Python and R agree" in run(*command).out
    table = pd.read_csv(tmp_path / "comparison.csv")
    assert table["visit"].tolist() == [4, 8, 12]
    assert (table[["python_fit_s", "r_fit_s", "python_predict_s", "r_predict_s"]] > 0).all(
        axis=None
    )

    def shifted(*arguments, **options):
        return [values + 1e-6 for values in refine_py.refine_predict(*arguments, **options)]

    monkeypatch.setattr(comparison, "refine_predict", shifted)
    assert "DISAGREE" in run(*command, status=3).out


@pytest.mark.parametrize("name", edge_cases())
def test_compare_knows_which_tolerance_applies(name):
    case = edge_cases()[name]
    result = compare(case.Y0, case.followups, case.z_idx, Y0_new=case.new, seed=1, **case.options)
    assert result.agrees
    assert (result.table["tolerance"] == (1e-3 if case.collinear else 1e-8)).all()


def test_doctor_is_content():
    assert "The bridge is ready" in run("doctor").out


@pytest.mark.parametrize("page", ["docs", f"tests/released/{[*COMMITS][-1]}/examples"])
def test_the_migration_page(tmp_path, monkeypatch, page):
    monkeypatch.chdir(tmp_path)
    run("r-shim")
    page += "/migration.md"
    run("r-package", "--library", "library")
    code = "\n".join(code_blocks(page, "r")).replace("library(REFINE)", AUTHOR)
    rscript(code, tmp_path, R_LIBS=tmp_path / "library")
    run_page(page)
    assert (tmp_path / "fit.refine").exists()
