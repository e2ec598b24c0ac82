"""Our R file, against the port itself. The upstream suite sets it beside the author's code."""

import numpy as np

import refine_py
from parity_tests.rscript import rscript
from refine_py.interop import read_r_model


def test_a_script_gets_the_ports_numbers_and_its_model_survives_a_new_session(tmp_path):
    first = rscript(
        """
        set.seed(42)
        source(SHIM)
        data <- generate_synthetic_data(60, 3, 2, 2)
        fit <- refine_fit(data$Y0, data$followups, data$z_idx, ntree = 20)
        cat(sprintf("%.17g", c(unlist(refine_predict(fit, data$Y0)), runif(1))))
        saveRDS(fit, "fit.rds")
        saveRDS(data$Y0, "baseline.rds")
        """,
        tmp_path,
    )
    later = rscript(
        """
        source(SHIM)
        cat(sprintf("%.17g", unlist(refine_predict(readRDS("fit.rds"), readRDS("baseline.rds")))))
        """,
        tmp_path,
    )
    stream = refine_py.RRandom(42)
    data = refine_py.generate_synthetic_data(60, 3, 2, 2, seed=stream)
    model = refine_py.refine_fit(**data, ntree=20, seed=stream)
    expected = refine_py.refine_predict(model, data["Y0"], seed=stream)
    *forecasts, next_uniform = map(float, first.split())
    np.testing.assert_allclose(forecasts, np.transpose(expected, (0, 2, 1)).ravel(), atol=1e-10)
    assert next_uniform == stream.runif(1)[0]
    assert later.split() == first.split()[:-1]
    converted = read_r_model(tmp_path / "fit.rds")
    np.testing.assert_allclose(
        refine_py.refine_predict(converted, data["Y0"]), expected, atol=1e-10
    )


def test_warnings_errors_and_integer_na_reach_r(tmp_path):
    shown = rscript(
        """
        source(SHIM)
        set.seed(1)
        Y0 <- data.frame(a = sample(4L, 40, TRUE), b = sample(4L, 40, TRUE))
        visits <- list(list(Yt = Y0 + rnorm(80), idx0 = 1:40))
        fit <- refine_fit(Y0, visits, ntree = 5, rf_params = list(sampsize = function(n) n / 2))
        Y0$a[2] <- NA
        cat(tryCatch(refine_predict(fit, Y0), warning = conditionMessage), "\\n")
        cat(which(is.na(suppressWarnings(refine_predict(fit, Y0))[[1]][, 1])), "\\n")
        cat(tryCatch(refine_fit(Y0, visits), error = conditionMessage), "\\n")
        """,
        tmp_path,
    ).splitlines()
    assert shown[0].startswith("no forecast for 1 subject")
    assert shown[1].strip() == "2"
    assert "Y0 row 2" in shown[2]
