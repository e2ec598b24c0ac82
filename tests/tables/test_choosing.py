"""Conditions on rows, and the levels that a codebook merges or makes the reference."""

import numpy as np
import pandas as pd
import pytest

import refine_py as rp
from tests.studies import assert_same_numbers, read

pytestmark = pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")


@pytest.fixture
def table():
    table = rp.simulate_study(160, 3, 2, seed=8)
    number = table["id"].str[1:].astype(int)
    joined = pd.Timestamp("2024-01-01") + pd.to_timedelta(number, "D")
    status = np.array(["single", "married", "widowed", "divorced"])[number % 4]
    return table.assign(site=1 + number % 4, joined=joined, status=status)


@pytest.mark.parametrize(
    ("where", "query"),
    [
        ("age>=45", "age >= 45"),
        (["age > 9", "age<50.5", "site!=3"], "age < 50.5 and site != 3"),
        (["site=1", "site=4", "age≤60"], "site in (1, 4) and age <= 60"),
        (["status<>single", "status != widowed"], "status in ('married', 'divorced')"),
        ("joined<2024-04-01", "joined < '2024-04-01'"),
    ],
)
def test_conditions_choose_the_rows_that_pandas_does(table, where, query, tmp_path):
    table.to_csv(tmp_path / "study.csv", index=False)
    for source in (table, tmp_path / "study.csv"):
        study = read(source, where=where)
        assert_same_numbers(study, read(table.query(query)))
        assert set(study.left_out["id"]) == set(table["id"]) - set(table.query(query)["id"])


def test_a_value_that_is_given_once_holds_for_all_of_a_subjects_rows(table):
    expected = read(table.query("age >= 45"))
    once = table.assign(age=table["age"].where(table["week"] == 0))
    assert_same_numbers(read(once, where="age>=45"), expected)
    people = table[["id", "age", "sex"]].drop_duplicates()
    apart = read(table.drop(columns=["age", "sex"]), covariates_file=people, where="age>=45")
    assert_same_numbers(apart, expected)


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("status>3", "needs numbers on both sides"),
        ("age>=adult", "needs numbers on both sides"),
        ("status!=singel", "no row has 'singel'"),
        ("age>500", "no row where age is above 500"),
        ("age", "takes conditions such as"),
    ],
)
def test_a_condition_that_cannot_be_meant_is_refused(table, where, cause):
    with pytest.raises(rp.InputError, match=cause):
        read(table, where=where)


def test_a_saved_model_remembers_its_comparisons(table, tmp_path):
    rp.refine_fit(read(table, where="age>=45"), ntree=5, seed=1).save(tmp_path / "m.refine")
    forecasts = rp.load_model(tmp_path / "m.refine").predict(table)
    assert set(forecasts.dropna()["id"]) == set(table.query("age >= 45")["id"])


def test_merged_levels_are_one_level_in_the_fit_and_in_later_files(table, tmp_path):
    row = {"name": "status", "merge": "alone=widowed; divorced", "reference": "single"}
    by_hand = table.replace({"status": {"widowed": "alone", "divorced": "alone"}})
    codebooks = pd.DataFrame([row]), pd.DataFrame([row]).drop(columns="merge")
    merged, typed = (
        rp.refine_fit(read(own, covariates="status", codebook=codebook), ntree=10, seed=1)
        for own, codebook in zip((table, by_hand), codebooks, strict=True)
    )
    merged.save(tmp_path / "m.refine")
    found = rp.load_model(tmp_path / "m.refine").predict(table)
    pd.testing.assert_frame_equal(found, typed.predict(by_hand))
    assert set(merged.drivers(between="items")["reference"].dropna()) - {""} == {"single"}


@pytest.mark.parametrize("entry", [{"reference": "sngle"}, {"merge": "alone=widow; divorced"}])
def test_a_level_that_nobody_is_in_is_refused(table, entry):
    with pytest.raises(rp.InputError, match="which nobody is in"):
        read(table, covariates="status", codebook=pd.DataFrame([{"name": "status"} | entry]))
