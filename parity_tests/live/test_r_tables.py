import pytest

import refine_py
from r_reference import run_r
from refine_py import RefineWarning, read_study

TIBBLE = """function(path) {
  table <- data.frame(id = rep(1:4, 2), visit = factor(rep(c("pre", "post"), each = 4)))
  levels <- c("never", "often", "always")
  table$often <- factor(levels[c(1, 2, 3, 2, 1, 2, 3, 2)], levels)
  table$sad <- structure(
    c(9, 0, 1, 2, 3, 2, 1, 0), labels = c(never = 0, refused = 9), na_values = 9,
    class = c("haven_labelled_spss", "haven_labelled", "vctrs_vctr", "double")
  )
  saveRDS(structure(table, class = c("tbl_df", "tbl", "data.frame")), path)
}"""


def test_a_labelled_tibble_is_read_as_its_codes(tmp_path):
    run_r(TIBBLE, str(tmp_path / "study.rds"))
    with pytest.warns(RefineWarning):
        study = read_study(tmp_path / "study.rds", id="id", visit="visit", items="often,sad")
    assert study.ids == ["2", "3", "4"]
    assert study.Y0.to_numpy().tolist() == [[2, 0], [3, 1], [2, 2]]


def test_columns_of_rs_other_classes(tmp_path):
    write = """function(path, twice) {
      whole <- function(n) structure(n * 2^-1074, class = "integer64")
      visit <- factor(rep(c("month 3", "baseline"), each = 30), c("month 3", "baseline"))
      columns <- list(
        id = whole(rep(1:30, 2)), visit = structure(visit, class = c("labelled", "factor")),
        day = as.Date("2024-01-31") - rep(0:1, each = 30), q1 = whole((1:60) %% 4),
        q2 = (1:60) %% 3,
        sex = addNA(factor(rep(c(NA, rep_len(c("f", "m"), 29)), 2)))
      )
      table <- function(columns) structure(columns, class = "data.frame", row.names = c(NA, -60L))
      saveRDS(table(columns), path)
      saveRDS(table(c(columns, columns["q1"])), twice)
    }"""
    path, twice = tmp_path / "study.rds", tmp_path / "twice.rds"
    run_r(write, str(path), str(twice))
    with pytest.warns(refine_py.DroppedRowsWarning):
        study = read_study(path, id="id", visit="visit", items="q*", covariates="sex")
    assert (study.baseline, study.ids[:2]) == ("baseline", ["2", "3"])
    assert study.Y0["q1"].tolist() == [row % 4 for row in range(32, 61)]
    assert read_study(path, id="id", visit="day", items="q*").visits == ["2024-01-31"]
    with pytest.raises(refine_py.InputError, match="more than one column named 'q1'"):
        read_study(twice, id="id", visit="visit", items="q*")
