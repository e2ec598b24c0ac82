"""Each real study as its authors saved it gives the numbers of its tidy copy."""

import numpy as np
import pandas as pd
import pytest
import rdata

from parity_tests.shared import SHARED, needs_shared
from refine_py import InputError, read_study, refine_fit

pytestmark = [needs_shared, pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")]
RAW = SHARED / "data" / "raw"
PGWBI = {"pattern": "Q{item}_Score{visit}", "visits": "pre,post,pp"}
FILES = {
    "pospsy_cesd": (
        "ahi-cesd.csv",
        {"id": "id", "visit": "occasion", "items": "cesd??", "keep": "first", "covariates": "age",
         "covariates_file": RAW / "participant-info.csv"},
        {"items": "cesd*", "covariates": "age"},
    ),
    "tereco": (
        "tereco_public_data_wide.dta",
        {"id": "num_ID", "pattern": "{item}{visit}", "covariates": "male,age",
         "items": "_6MWD,squat,fvc,fev,mvv,pef,SF12_PCS,SF12_MCS"},
        {"items": "*,!group,!center,!severe", "covariates": "male,age"},
    ),
    "etip_pgwbi": ("etip_35.sav", {"id": "ID", **PGWBI}, {"items": "pgwbi*"}),
    "sai": (
        "sai.rda",
        {"id": "study,id", "visit": "time", "items": "*", "keep": "first"},
        {"items": "*,!study"},
    ),
}  # fmt: skip


def by_subject(study):
    table = pd.concat([study.Y0, study.y.set_axis(range(study.y.shape[1]), axis=1)], axis=1)
    table = table.rename(index=lambda name: str(name).replace("/", "_")).sort_index()
    # The tidy copy of sai kept neither row of its one repeated key.
    return table.drop("HOME_23", errors="ignore")


@pytest.mark.parametrize("name", FILES)
def test_raw_file(name):
    file, options, tidy_options = FILES[name]
    raw = read_study(RAW / file, **options)
    tidy = read_study(SHARED / "data" / f"{name}.csv", id="id", visit="visit", **tidy_options)
    np.testing.assert_allclose(by_subject(raw), by_subject(tidy), rtol=1e-5)
    forecasts = refine_fit(raw, ntree=3).predict(
        RAW / file, covariates_file=options.get("covariates_file")
    )
    assert forecasts[raw.items[0]].count() == len(raw.ids) * len(raw.visits)


def test_its_repeated_rows_are_listed():
    with pytest.raises(InputError) as error:
        read_study(RAW / "ahi-cesd.csv", id="id", visit="occasion", items="cesd??")
    assert "id 8 at visit 2" in str(error.value)
    assert "id 64 at visit 4" in str(error.value)


@pytest.mark.slow
def test_windows_reproduce_the_cdisc_pilots_own_visits():
    options = {"id": "USUBJID", "item_column": "PARAMCD", "value_column": "AVAL", "items": "ACITM*"}
    table = rdata.read_rda(RAW / "adam_adqsadas.rda")["adam_adqsadas"]
    flagged = read_study(table, visit="AVISIT", where={"ANL01FL": "Y", "DTYPE": ""}, **options)
    windows = "Baseline=..1@1,Week 8=2..84@56,Week 16=85..140@112,Week 24=141..@168"
    timed = read_study(table, time="ADY", windows=windows, where={"DTYPE": ""}, **options)
    assert (len(timed.ids), timed.y.shape[1]) == (254, 3 * 14)
    assert timed.Y0.equals(flagged.Y0)
    assert timed.y.equals(flagged.y)


@pytest.mark.parametrize("name", FILES)
def test_a_clean_study_raises_no_false_alarm(name):
    options = FILES[name][2]
    study = read_study(SHARED / "data" / f"{name}.csv", id="id", visit="visit", **options)
    assert [it.message for it in study.notices if "left out" not in it.message] == []


@pytest.mark.slow
def test_the_cdisc_pilots_sdtm_files_give_the_answers_of_its_adam_file():
    shared = {"id": "USUBJID", "items": "ACITM*", "covariates": "AGE,SEX"}
    sdtm = read_study(
        RAW / "sdtm_qs.rda", visit="VISIT", visits="BASELINE,WEEK 8", item_column="QSTESTCD",
        value_column="QSSTRESN", covariates_file=RAW / "sdtm_dm.rda", **shared,
    )  # fmt: skip
    adam = read_study(
        RAW / "adam_adqsadas.rda", visit="AVISIT", item_column="PARAMCD", value_column="AVAL",
        where={"ANL01FL": "Y", "DTYPE": ""}, **shared,
    )  # fmt: skip
    pd.testing.assert_frame_equal(sdtm.Y0, adam.Y0)
