import numpy as np
import pytest

import refine_py
from r_reference import run_r
from refine_py import RefineWarning, read_study
from tests.messages import says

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
    np.testing.assert_array_equal(study.Y0, [[1, np.nan], [2, 0], [3, 1], [2, 2]])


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
    # Its answers repeat in a cycle.
    layout = {"id": "id", "items": "q*", "incomplete": "drop", "accept": "copies"}
    with pytest.warns(refine_py.DroppedRowsWarning):
        study = read_study(path, visit="visit", covariates="sex", **layout)
    assert (study.baseline, study.ids[:2]) == ("baseline", [2, 3])
    assert study.Y0["q1"].tolist() == [row % 4 for row in range(32, 61)]
    assert read_study(path, visit="day", **layout).visits == ["2024-01-31"]
    with pytest.raises(refine_py.InputError, match=says("column", "'q1'", "more than one")):
        read_study(twice, id="id", visit="visit", items="q*")


EVERY_WAY = """function(folder) {
  at <- function(name) file.path(folder, name)
  plain <- data.frame(id = rep(1:40, 2), visit = rep(c(0, 4), each = 40), q1 = (1:80) %% 4,
                      q2 = (1:80) %% 3L, town = c("Z\\u00fcrich?", "a \\"b\\"\\\\"),
                      old = 1:80 %% 5 > 1)
  plain$q1[3] <- NA
  utils::write.csv(plain, at("plain.csv"), row.names = FALSE, fileEncoding = "UTF-8")
  table <- plain
  table$q1[3] <- 9
  table$q1 <- structure(table$q1, labels = c(never = 0, refused = 9), na_values = 9,
                        class = c("haven_labelled_spss", "haven_labelled", "vctrs_vctr", "double"))
  table$visit <- structure(2 - table$visit / 4, labels = c(Baseline = 2, "Week 4" = 1),
                           class = c("haven_labelled", "vctrs_vctr", "double"))
  arrow::write_parquet(table, at("table.parquet"))
  arrow::write_feather(table, at("table.feather"))
  arrow::write_ipc_stream(table, at("table.arrow"))
  table$q2 <- matrix(table$q2)
  table$pair <- cbind(1:80, 1:80)
  table$notes <- as.list(1:80)
  saveRDS(table, at("ascii.rds"), ascii = TRUE)
  writeBin(serialize(table, NULL, ascii = NA, version = 2), at("hex.rds"))
  saveRDS(list(table = table, seed = 1), at("list.rds"), compress = "xz")
  saveRDS(table, at("zstd.rds"), compress = "zstd")
  helper <- compiler::cmpfun(function(x) x + 1)
  save(helper, table, file = at("workspace.RData"))
  save(helper, table, file = at("ascii.RData"), ascii = TRUE)
}"""


@pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")
def test_every_way_that_r_saves_a_table(tmp_path):
    run_r(EVERY_WAY, str(tmp_path))
    layout = {"id": "id", "visit": "visit", "items": "q*", "covariates": "town,old"}
    layout |= {"incomplete": "drop", "accept": "copies"}
    expected = read_study(tmp_path / "plain.csv", **layout)
    assert (len(expected.ids), len(list(tmp_path.iterdir()))) == (39, 10)
    for path in tmp_path.iterdir():
        study = read_study(path, **layout)
        # The ids keep each file's own type of integer.
        assert study.ids == expected.ids, path.name
        assert study.Y0.set_axis(expected.Y0.index).equals(expected.Y0), path.name
        assert np.array_equal(study.y, expected.y), path.name
    for column in ("pair", "notes"):
        with pytest.raises(refine_py.InputError, match=f"'{column}' holds a list or a matrix"):
            read_study(tmp_path / "zstd.rds", **layout | {"covariates": column})


UNITS_AND_TEXT = """function(folder) {
  at <- function(name) file.path(folder, name)
  table <- data.frame(id = rep(1:30, 2), q1 = sin(1:60), town = rawToChar(as.raw(c(65, 146))))
  table$town[c(1, 31)] <- "B"
  table$time <- as.difftime(rep(c(0, 4), each = 30), units = "weeks")
  saveRDS(table, at("unmarked.rds"), version = 2)
  Encoding(table$town) <- "latin1"
  saveRDS(table, at("weeks.rds"))
  table$town <- enc2utf8(table$town)
  arrow::write_parquet(table, at("weeks.parquet"))
  arrow::write_feather(table, at("weeks.feather"))
  units(table$time) <- "hours"
  saveRDS(table, at("hours.rds"))
  class(table$time) <- c("labelled", "difftime", "vctrs_vctr")
  arrow::write_parquet(table, at("hours.parquet"))
}"""


def test_rs_units_of_time_and_its_marks_of_encoding(tmp_path):
    run_r(UNITS_AND_TEXT, str(tmp_path))
    layout = {"id": "id", "items": "q1", "time": "time", "windows": "0=..0@0,later=27..29@28"}
    with pytest.raises(refine_py.InputError, match=says("encoding=")):
        read_study(tmp_path / "unmarked.rds", **layout, covariates="town")
    assert read_study(tmp_path / "unmarked.rds", **layout).visits == ["later"]
    for path in tmp_path.iterdir():
        encoding = "cp1252" if path.stem == "unmarked" else None
        study = read_study(path, **layout, covariates="town", encoding=encoding)
        assert study.recipe.levels["town"] == ("A\N{RIGHT SINGLE QUOTATION MARK}", "B"), path.name
        assert len(study.followups[0]["idx0"]) == 30
