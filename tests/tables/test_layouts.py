import numpy as np
import pandas as pd
import pytest

from refine_py import InputError, TableWarning, refine_fit
from refine_py.tables.layouts.visits import order_visits
from tests.messages import says
from tests.studies import assert_same_numbers, read, widen


def test_subjects_stand_in_the_order_of_their_baseline_rows(tmp_path):
    (tmp_path / "s.csv").write_text(
        "id,week,item1\n7,10,1\nAN,0,2\n007,2,3\n007,0,4\n7,0,5\n7,2,6\nAN,10,7\n"
    )
    study = read(tmp_path / "s.csv", covariates=None)
    assert (study.ids, study.visits) == (["AN", "007", "7"], ["2", "10"])
    assert [it["idx0"].tolist() for it in study.followups] == [[1, 2], [0, 2]]
    assert [it["Yt"]["item1"].tolist() for it in study.followups] == [[3, 6], [7, 1]]


@pytest.mark.parametrize(
    "labels",
    [
        "-1|0|0.5|2|10",
        "week 0|Week 2|week 10",
        "baseline_arm_1|week_2_arm_1|week_10_arm_1|3_months_arm_1|1_year_arm_1",
        "T1|T2|T10",
        "0E+00|5E-01|4E+00|1.2E+01",
        "Day -7|Day -1|Day 1|Day-2",
        "BL|V2|V11",
        "pre|mid|post|follow-up",
        "pre|post|fu1|fu2",
        "pre|post|6 week follow-up|3 month follow-up",
        "baseline|week 2|3 month follow-up|month 6|final",
        "baseline|3 month follow-up|12 month follow-up",
        "baseline_year_1_arm_1|6_month_follow_up_arm_1|1_year_follow_up_y_arm_1",
        "Baseline (Arm 2: 10 mg)|Week 4 (Arm 2: 10 mg)|Week 12 (Arm 2: 10 mg)",
        "2023-12-30|2024-01-02|2024-02-01",
        "Q4 2019|Q1 2020|Q2 2020",
        "12/2019|01/2020|06/2020",
    ],
)
def test_natural_order(labels):
    ordered = labels.split("|")
    assert order_visits(ordered[::-1], (), None, False) == ordered


@pytest.mark.parametrize(
    "labels",
    [
        "spring|autumn",
        "01/02/2024|02/01/2024",
        "week 6|visit 2|baseline",
        "pre|week 6|post|6 months",
    ],
)
def test_an_order_that_names_do_not_show_is_asked_for(labels):
    with pytest.raises(InputError, match=r"with visits=\.\.\."):
        order_visits(labels.split("|"), (), None, False)


def test_choosing_the_baseline_and_the_visits(table):
    with pytest.warns(TableWarning, match=says("'0'", "before", "baseline")):
        assert read(table, baseline=4).visits == ["8"]
    assert read(table, visits=[0, 8]).visits == ["8"]
    with pytest.raises(InputError, match="no visit '5'"):
        read(table, baseline=5)


def test_redcap_arms_share_their_visits(table):
    arm = np.where(table["sex"] == "male", "_arm_1", "_arm_2")
    study = read(
        table.assign(week=table["week"].map({0: "baseline", 4: "week_4", 8: "week_8"}) + arm)
    )
    assert study.visits == ["week_4", "week_8"]
    assert_same_numbers(study, read(table))


@pytest.mark.parametrize(
    ("columns", "pattern", "items"),
    [
        ("{item}_w{visit}", "{item}_w{visit}", None),
        ("{item}_week_{visit}", "{item}_{visit}", "item*"),
        ("T{visit}.{item}", "t{visit}.{item}", "item*"),
        ("{item}{visit}", "{item}{visit}", "item01,item02,item03,item04"),
        ("{item}{visit}", "{item}{visit}", "item*"),
    ],
)
def test_wide_by_pattern(table, columns, pattern, items):
    study = read(widen(table, columns), visit=None, pattern=pattern, items=items)
    assert study.items == ["item01", "item02", "item03", "item04"]
    assert_same_numbers(study, read(table))


def test_a_gap_in_a_pattern_is_named(table):
    wide = widen(table).rename(columns={"item02_w4": "item2_w4"})
    with pytest.raises(InputError, match=r"item02 at 4.*mapping="):
        read(wide, visit=None, pattern="{item}_w{visit}")


def test_wide_by_mapping(table, tmp_path):
    wide = widen(table)
    rows = [
        (f"Q{k}x{week}", f"item0{k}", name)
        for name, week in (("z", 0), ("b", 4), ("a", 8))
        for k in range(1, 5)
    ]
    wide = wide.rename(
        columns={f"item0{k}_w{week}": f"Q{k}x{week}" for k in range(1, 5) for week in (0, 4, 8)}
    )
    pd.DataFrame(rows, columns=["Column", "Item", "Visit"]).to_csv(tmp_path / "map.csv", sep=";")
    study = read(wide, visit=None, items=None, mapping=tmp_path / "map.csv")
    assert study.visits == ["b", "a"]
    assert_same_numbers(study, read(table))


def test_a_file_for_each_visit_with_covariates_in_another(table):
    files = {
        week: rows.drop(columns=["week", "age", "sex"]) for week, rows in table.groupby("week")
    }
    files[8] = files[8].iloc[::-1, ::-1].rename(columns=str.upper)
    assert_same_numbers(read(files, visit=None, covariates_file=table[::-1]), read(table))


def test_files_are_put_in_the_order_of_their_names(table, tmp_path):
    for week, rows in table.groupby("week"):
        rows.to_csv(tmp_path / f"month{8 + week}.csv")
    study = read(sorted(tmp_path.iterdir()), visit=None)
    assert (study.baseline, study.visits) == ("month8", ["month12", "month16"])
    assert_same_numbers(study, read(table))


def test_a_second_file_must_match_and_agree(table):
    with pytest.raises(InputError, match=says("ids", "0001")):
        read(table, covariates_file=table.assign(id=table["id"].str[1:]))
    with pytest.raises(InputError, match="more than one 'age'"):
        read(table, covariates_file=table.assign(age=table["week"]))


def test_a_key_of_two_columns(table):
    split = table.assign(site=table["id"].str[:-1], id=table["id"].str[-1])
    study = read(split, id=["site", "id"])
    assert_same_numbers(study, read(table))
    assert list(refine_fit(study, ntree=2).predict(split).iloc[0, :3]) == ["P000", "1", 4]


def test_items_by_name_glob_and_exclusion(table):
    assert read(table, items="item03,item01").items == ["item03", "item01"]
    assert read(table, items="*,!item02").items == ["item01", "item03", "item04"]
    with pytest.raises(InputError, match="choose one"):
        read(table, items="item01,age")


def test_an_item_that_a_visit_did_not_ask(table):
    table["item04"] = table["item04"].mask(table["week"] == 8)
    with pytest.warns(TableWarning, match=says("visit 8", "nobody", "'item04'")):
        study = read(table)
    found = refine_fit(study, ntree=5, reconstruction="aligned").predict(table)
    assert found.groupby("week")["item04"].count().to_dict() == {4: 90, 8: 0}


def test_the_layout_must_be_given_once(table):
    for options in ({"visit": None}, {"pattern": "{item}_{visit}"}):
        with pytest.raises(InputError, match=says("where the visits are", "pattern")):
            read(table, **options)
