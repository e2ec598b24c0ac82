"""A suspect stops a study, blanks a patient, and is remembered once it is accepted."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

import refine_py as rp
from benchmarks import defaults, public_studies
from parity_tests.shared import SHARED, needs_shared
from tests.command import run
from tests.messages import mentions, says
from tests.studies import FLAGS, read

pytestmark = pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")
QUICK = ["--ntree", 5, "--seed", 1]


def saved(table, folder, name="study.csv"):
    table.to_csv(folder / name, index=False)
    return folder / name


@pytest.fixture
def flawed():
    """With two codes, a total among the items, and copied subjects."""
    table = rp.simulate_study(subjects=90, items=8, visits=2, seed=3)
    table["item_all"] = table.filter(like="item").sum(axis=1)
    table.loc[table["id"] == "P0004", "age"] = -99
    table.loc[table.index[table["id"] == "P0005"][0], "item02"] = 999
    copies = table[table["id"].between("P0020", "P0029")]
    return pd.concat([table, copies.assign(id=copies["id"] + "b")], ignore_index=True)


@pytest.mark.parametrize("command", ["fit", "evaluate"])
def test_a_command_stops_before_it_writes_and_names_them_all(flawed, tmp_path, command):
    arguments = command, saved(flawed, tmp_path), *FLAGS, "--out", tmp_path / "out"
    refusal = run(*arguments, status=1).err
    assert all(f"--accept {name}" in refusal for name in ("far-values", "copies"))
    assert not list(tmp_path.glob("out/*"))


def test_check_lists_them_all_in_one_run_and_its_flags_settle_them(flawed, tmp_path):
    csv = saved(flawed, tmp_path)
    shown = run("check", csv, *FLAGS).out
    assert mentions(shown, "'item02'", "999", "'age'", "-99", "P0004, P0005")
    assert mentions(shown, "item_all", "--accept derived-items")
    assert mentions(shown, "P0021 = P0021b", "--accept copies")
    codes = shlex.split(re.search("pass (--missing [^ ;]+)", shown)[1])
    settled = [*FLAGS, *codes, "--items", "item*,!item_all", "--accept", "copies"]
    assert "--accept" not in run("check", csv, *settled).out.replace("--accept copies)", "")
    run("fit", csv, *settled, *QUICK, "--resamples", 0, "--out", tmp_path)


def test_what_is_accepted_is_stated_and_remembered(flawed, tmp_path):
    csv, names = saved(flawed, tmp_path), "far-values,derived-items,copies"
    shown = run(
        "fit", csv, *FLAGS, *QUICK, "--accept", names, "--resamples", 0, "--out", tmp_path
    ).out
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert mentions(shown, "accepted", *names.split(","))
    assert "match another in every answer" in page
    assert "repeats or sums others" in page
    assert rp.load_model(tmp_path / "model.refine").predict(csv)["item01"].notna().all()


def test_a_misspelt_name_is_refused_with_the_right_one(table):
    with pytest.raises(rp.InputError, match=says("accept", "'copy'", "copies")):
        read(table, accept="copy")


@pytest.mark.parametrize(("column", "value"), [("item02", 99), ("item03", -9), ("age", 999)])
def test_in_predict_only_that_patient_goes_without(table, tmp_path, column, value):
    rp.refine_fit(read(table), ntree=5, seed=1).save(model := tmp_path / "model.refine")
    patients = table[table["week"] == 0][:5].reset_index(drop=True)
    expected = rp.load_model(model).predict(patients)
    patients.loc[2, column] = value
    command = "predict", model, saved(patients, tmp_path), "--out", tmp_path / "forecasts.csv"

    def forecasts():
        return pd.read_csv(tmp_path / "forecasts.csv")["item01"]

    warning = run(*command).err
    assert mentions(warning, "no forecast", patients["id"][2], column, str(value), "--missing")
    np.testing.assert_allclose(
        forecasts(), expected["item01"].mask(expected["id"] == patients["id"][2])
    )
    for remedy in (re.search("--missing [^ ;]+", warning)[0], "--accept far-values"):
        run(*command, *shlex.split(remedy))
        assert forecasts().notna().all()


def test_a_suspect_stops_a_validation_and_a_recalibration(table):
    model = rp.refine_fit(read(table), ntree=5, seed=1)
    other = rp.simulate_study(60, 4, 2, seed=8)
    other.loc[other.index[other["week"] == 4][0], "item01"] = 99
    for method in (model.validate, model.recalibrate):
        with pytest.raises(rp.InputError, match=says("'item01'", "99", 'missing="99"')):
            method(other)
        method(other, missing="99")


def test_those_whom_a_remembered_filter_excludes_keep_blank_rows(table):
    model = rp.refine_fit(read(table, covariates="age", where={"sex": "male"}), ntree=5, seed=1)
    found, everyone = model.predict(table), model.predict(table, where={})
    assert found["id"].tolist() == everyone["id"].tolist()
    is_male = found["id"].isin(table["id"][table["sex"] == "male"])
    np.testing.assert_array_equal(found["item01"], everyone["item01"].where(is_male))


def test_dates_need_a_start(table):
    dated = table.assign(date=pd.Timestamp("2024-01-01") + pd.to_timedelta(table["week"], "W"))
    layout = {"visit": None, "time": "date", "windows": "0=..0@0,4=1..40@28,8=41..70@56"}
    with pytest.raises(rp.InputError, match=says("dates", 'since="first"')):
        read(dated, **layout)
    assert read(dated, **layout, since="first").Y0.equals(read(table).Y0)


@pytest.mark.slow
def test_under_one_clean_study_in_a_hundred_is_refused():
    found = [
        defaults.repeated(defaults.false_alarms, 50, kind, n_jobs=1) for kind in defaults.KINDS
    ]
    assert np.mean([bool(names) for own in found for names in own]) < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["ratings", "0 to 100", "normal measures"])
def test_a_planted_code_is_found(kind):
    assert np.mean(defaults.repeated(defaults.planted_code, 30, kind, n_jobs=1)) >= 0.9


@needs_shared
@pytest.mark.parametrize("name", public_studies.STUDIES)
def test_a_public_study_needs_nothing_accepted(name):
    items, covariates = public_studies.STUDIES[name]
    layout = {"id": "id", "visit": "visit", "items": items, "covariates": covariates}
    assert len(rp.read_study(SHARED / "data" / f"{name}.csv", **layout).ids) > 80
