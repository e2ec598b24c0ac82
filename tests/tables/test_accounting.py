"""Who is used, who is not, and what a model does with new subjects."""

import numpy as np
import pandas as pd
import pytest

import refine_py as rp
from tests.messages import mentions, says
from tests.studies import assert_same_numbers, read, widen


def cell(table, subject, week):
    return (table["id"] == subject) & (table["week"] == week)


def blank(table, subject, week, *columns):
    for column in columns:
        table[column] = table[column].mask(cell(table, subject, week))


def test_repeated_rows_are_refused_unless_one_is_chosen(table):
    changed = table.assign(item01=table["item01"].mask(cell(table, "P0002", 4), 4))
    twice = pd.concat([table, changed[cell(table, "P0002", 4)]])
    with pytest.raises(rp.InputError, match=says("id P0002", "visit 4", "keep=")):
        read(twice)
    for keep, expected in (("first", table), ("last", changed)):
        with pytest.warns(rp.TableWarning, match="P0002"):
            assert_same_numbers(read(twice, keep=keep), read(expected))


def test_an_empty_repeat_is_no_conflict(table):
    assert_same_numbers(read(pd.concat([table[["id", "week"]], table])), read(table))


def test_every_row_is_accounted_for(table):
    table = table.groupby("id").filter(lambda rows: len(rows) == 3)
    first, second, third, fourth = table["id"][:4]
    blank(table, first, 0, "item01")
    blank(table, second, 0, "sex")
    blank(table, third, 4, "item02", "item03")
    with pytest.warns(rp.RefineWarning):
        study = read(table[~cell(table, fourth, 0)], incomplete="drop")
    count, accounts = table["id"].nunique(), study.accounting
    assert accounts[["rows", "used", "incomplete", "no_baseline"]].to_numpy().tolist() == [
        [count - 1, count - 3, 2, 0],
        [count, count - 4, 1, 3],
        [count, count - 3, 0, 3],
    ]
    assert accounts["blamed"].tolist() == ["item01 (1), sex (1)", "item02 (1), item03 (1)", ""]
    assert study.left_out.query("visit == 4").set_index("id")["reason"].to_dict() == {
        first: "incomplete baseline",
        second: "incomplete baseline",
        third: "missing item02, item03",
        fourth: "no baseline row",
    }


def test_incomplete_rows_can_be_refused_and_covariates_left_to_r(table):
    blank(table, "P0002", 0, "age")
    assert "P0002" in read(table, missing_covariates="keep").ids
    blank(table, "P0002", 4, "item03")
    with pytest.raises(rp.InputError, match=says("visit 4", "'item03'", "1 subject", "P0002")):
        read(table, incomplete="error", missing_covariates="keep")


def test_a_few_rows_without_an_id_are_left_out_and_many_refused(table):
    with pytest.warns(rp.TableWarning, match=says("1 row", "no id")):
        read(table.assign(id=table["id"].mask(table.index == 100)))
    with pytest.raises(rp.InputError, match="merged cells"):
        read(table.assign(id=table["id"].mask(table["week"] > 0)))


def test_imputation_uses_the_other_items_and_only_training_data():
    whole = rp.simulate_study(600, items=8, visits=1, top_score=None)
    table, gaps = whole.copy(), whole.index[:100]
    table.loc[gaps, "item01"] = np.nan
    study = read(table, incomplete="impute")
    assert study.accounting["imputed"].tolist() == [100, 0]
    errors = study.Y0["item01"].to_numpy()[:100] - whole["item01"][:100]
    assert errors.std() < 0.9 * whole["item01"][:100].std()
    model = rp.refine_fit(study, ntree=10)
    assert model.predict(table[:1]).iloc[0].equals(model.predict(table).iloc[0])
    table.loc[0, ["item02", "item03"]] = np.nan
    with pytest.warns(rp.MissingForecastWarning, match="P0001"):
        assert model.predict(table[:1])["item08"].isna().all()


@pytest.fixture
def model(table):
    return rp.refine_fit(read(table), ntree=10, seed=1)


def test_forecasts_keep_ids_and_match_columns_by_name(model, table):
    expected = model.predict(table)
    assert list(expected) == ["id", "week", *model.items]
    assert expected["id"].tolist() == table["id"][:90].tolist() * 2
    np.testing.assert_array_equal(
        expected[model.items], np.vstack(rp.refine_predict(model, read(table)))
    )
    baseline = table[:90].drop(columns="week").iloc[:, ::-1].rename(columns=str.upper)
    assert model.predict(baseline).rename(columns=str.lower).equals(expected)
    men = table["sex"] == "male"
    only_men = model.predict(table[men].assign(sex="MALE"))
    np.testing.assert_array_equal(only_men, expected[expected["id"].isin(table["id"][men])])


def test_a_wide_model_takes_its_layout_or_plain_item_names(table):
    model = rp.refine_fit(read(widen(table), visit=None, pattern="{item}_w{visit}"), ntree=5)
    assert model.predict(widen(table)).equals(model.predict(table[:90]))


def test_a_long_table_is_never_taken_for_baselines(model, table):
    with pytest.raises(rp.InputError, match=says("more than one row", "keep=")):
        model.predict(table.drop(columns="week"))
    with pytest.raises(rp.InputError, match=says("no visit '0'", "baseline")):
        model.predict(table[table["week"] == 4])
    assert (
        len(model.predict(table[table["week"] == 4], baseline=4)) == 2 * (table["week"] == 4).sum()
    )


def test_an_unseen_level_is_named(model, table):
    table.loc[0, "sex"] = "other"
    with pytest.warns(rp.RefineWarning) as caught:
        found = model.predict(table)
    assert mentions(str(caught[0].message), "'sex'", "level 'other'")
    assert found["missing_answers"].tolist() == ([1] + [0] * 89) * 2
    assert found["item01"].notna().all()


def test_another_coding_is_noticed(model, table):
    with pytest.warns(rp.OutOfRangeWarning, match=says("'item01'", "1 to 4", "0 to 3")):
        model.predict(table.assign(item01=table["item01"] + 1))


def test_what_a_forecast_needs_is_named(model, table):
    with pytest.raises(rp.InputError, match=r"no column 'age'.*covariates_file="):
        model.predict(table.drop(columns="age"))
    assert model.predict(table.drop(columns="age"), covariates_file=table).equals(
        model.predict(table)
    )


def test_numbers_can_be_groups(table):
    study = read(table.assign(site=table["age"] % 3), covariates="site", categorical="site")
    assert list(study.Y0)[4:] == ["site=1", "site=2"]
