"""Dates, durations and ages, and what they count from."""

import warnings

import numpy as np
import pandas as pd
import pytest

import refine_py as rp
from tests.messages import says
from tests.studies import assert_same_numbers, read
from tests.tables.test_exports import BY_DATE, BY_ITEM, BY_TIME, ITEMS, dated, tall

pytestmark = pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")


def days(table):
    return table.assign(day=7 * table["week"]).drop(columns="week")


def enrolled(table):
    rows = dated(table)
    return rows.assign(start=rows["day"] - pd.to_timedelta(7 * table["week"], unit="D"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("written", "given"),
    [
        *((it, it) for it in ("%d/%m/%Y", "%m/%d/%y", "%d%b%Y", "%d.%m.%Y", "%Y%m%d", "%B %d, %Y")),
        ("%d/%m/%Y 14:30", "%d/%m/%Y"),
        ("%d/%m/%Y 14:30", "%d/%m/%Y %H:%M"),
        ("%d%b%Y:09:15:00", "%d%b%Y"),
        ("%Y-%m-%dT23:00:00Z", None),
    ],
)
def test_dates_in_one_format(table, tmp_path, written, given):
    rows = dated(table)
    own = rows.assign(day=rows["day"].dt.strftime(written))
    with warnings.catch_warnings(action="error"):
        study = read(own, date_format=given, **BY_DATE)
    assert_same_numbers(study, read(table))
    rp.refine_fit(study, ntree=5).save(tmp_path / "model")
    model = rp.load_model(tmp_path / "model")
    assert model.predict(own, update=True).equals(model.predict(rows, update=True))
    assert model.predict(own, update=True).equals(model.predict(days(table), update=True))


def test_a_date_that_does_not_fit_is_named(table):
    rows = dated(table)
    rows["day"] = rows["day"].dt.strftime("%d/%m/%Y").mask(rows.index == 5, "2024-03-04")
    with pytest.raises(rp.InputError, match="row 6: '2024-03-04'"):
        read(rows, date_format="%d/%m/%Y", **BY_DATE)
    with pytest.raises(rp.InputError, match="is no format"):
        read(rows, date_format="%Q", **BY_DATE)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_durations_count_in_days(table, tmp_path, suffix):
    rows = days(table).assign(day=pd.to_timedelta(7 * 24 * table["week"] + 5, unit="h"))
    getattr(rows, f"to_{suffix}")(path := tmp_path / f"study.{suffix}")
    assert_same_numbers(read(path, **BY_DATE), read(table))


def test_ages_count_from_the_first_or_from_a_column(table):
    rows = table.assign(now=table["age"] + 0.1 + table["week"] / 4, then=table["age"] + 0.1)
    options = {"visit": None, "time": "now", "windows": "0=0..0@0,1=1..1@1,2=2..2@2"}
    for since in ("first", "then"):
        assert_same_numbers(read(rows, since=since, **options), read(table))
    with pytest.raises(rp.InputError, match=says("only one", "dates")):
        read(rows.assign(then="2024-01-01"), since="then", **options)


@pytest.mark.parametrize("place", ["every row", "one row", "second file"])
def test_with_an_origin_a_missed_baseline_is_missed(table, place):
    lost = table.drop(index=[2, 3])
    rows, options = enrolled(lost), {}
    if place == "one row":
        rows["start"] = rows["start"].mask(rows["id"].duplicated(keep="last"))
    if place == "second file":
        rows, options = rows.drop(columns="start"), {"covariates_file": enrolled(table)[:90]}
    study = read(rows, since="start", **BY_TIME | options)
    assert_same_numbers(study, read(lost))
    assert len(rp.refine_fit(study, ntree=5).predict(rows, **options)) == 2 * 88


@pytest.mark.parametrize("fault", ["blank", "undated", "missing code"])
def test_without_one_a_baseline_that_left_a_trace_is_not_replaced(table, fault):
    rows = dated(table).astype({"day": str})
    column, value = {"blank": (ITEMS, np.nan), "undated": ("day", "")}.get(fault, ("day", "UNK"))
    stayed = table.index[(table["week"] == 0) & table["id"].isin(table["id"][90:])][:3]
    rows.loc[stayed, column] = value
    study = read(rows, missing="UNK", **BY_DATE)
    assert_same_numbers(study, read(table.drop(index=stayed)))
    assert set(table["id"][stayed]) <= set(study.left_out["id"])


def test_a_misdated_baseline_is_named_with_the_remedy(table):
    rows = dated(table)
    late = table["id"].iloc[-1]
    rows.loc[(rows["id"] == late).idxmax(), "day"] = pd.Timestamp("2042-01-01")
    with pytest.warns(rp.TableWarning, match=f"since=.*{late}"):
        read(rows, **BY_DATE | {"windows": "0=..0@0,4=20..40@28,8=41..70@56"})


def test_a_screening_that_everyone_has_is_not_the_baseline(table):
    early = table[:90].assign(week=-3, **dict.fromkeys(ITEMS, np.nan))
    rows = dated(pd.concat([early, table.assign(sex=None)], ignore_index=True))
    assert_same_numbers(read(rows, **BY_DATE), read(table))


def test_a_row_of_question_text_is_passed_over(table):
    rows = dated(table).astype(str)
    text = pd.DataFrame([[f"What is your {name}?" for name in rows]], columns=rows.columns)
    assert_same_numbers(read(pd.concat([text, rows]), **BY_DATE), read(table))


def test_dates_count_from_the_first_in_any_file(table):
    rows = dated(table)
    assert_same_numbers(read([rows[:90], rows[90:]], **BY_DATE), read(table))


@pytest.mark.parametrize("missing", [999, "day=999"])
def test_missing_codes_apply_to_the_time(table, missing):
    rows = days(table)
    rows.loc[100, "day"] = 999
    assert_same_numbers(read(rows, missing=missing, **BY_DATE), read(table.drop(index=100)))


@pytest.mark.parametrize("by_item", [False, True])
@pytest.mark.parametrize("incomplete", ["drop", "impute"])
def test_an_abandoned_attempt_does_not_beat_a_whole_form(table, by_item, incomplete):
    rows = days(table).assign(day=lambda it: it["day"] + (it["day"] > 0))
    tried = rows[90:99].assign(day=28, item01=3 - rows["item01"], **dict.fromkeys(ITEMS[1:]))
    data = pd.concat([rows, tried])
    options = BY_DATE | {"incomplete": incomplete} | (BY_ITEM if by_item else {})
    assert_same_numbers(read(tall(data) if by_item else data, **options), read(table))
