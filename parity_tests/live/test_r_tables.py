import pytest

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
