"""What reads without error but is wrong is refused, the advice mends it, and clean data pass."""

import re
import warnings

import numpy as np
import pyreadstat
import pytest

import refine_py as rp
from refine_py.tables.arguments import SUSPECTS
from tests.command import run
from tests.messages import mentions, says
from tests.studies import FLAGS, assert_same_numbers, read

pytestmark = [
    pytest.mark.filterwarnings("ignore::refine_py.DroppedRowsWarning"),
    pytest.mark.filterwarnings("error::refine_py.TableWarning"),
]


def warning_from(data, **options):
    with pytest.warns(rp.TableWarning) as caught:
        read(data, **options)
    (found,) = (str(it.message) for it in caught if it.category is rp.TableWarning)
    return found


def refusal_of(data, name, **options):
    """It names the suspect, and accepting that lets the study through and is noted."""
    with pytest.raises(rp.InputError, match=says(f'accept="{name}"')) as caught:
        read(data, **options)
    notices = read(data, **options, accept=name).notices
    assert [notice.message for notice in notices if notice.category == "Accepted"] == [
        f'{SUSPECTS[name]} (accept="{name}")'
    ]
    return str(caught.value)


def advised(text):
    return re.search('missing="(.*?)"', text)[1]


@pytest.mark.parametrize("top", [1, 3, 6, 100, None])
@pytest.mark.parametrize("seed", range(8))
def test_clean_studies_raise_no_alarm(seed, top):
    assert not read(rp.simulate_study(40 + 30 * seed, 9, top_score=top, seed=seed)).notices


@pytest.mark.parametrize(
    ("top", "codes"),
    [
        (3, [-99]),
        (3, [-2, -1]),
        (3, [9]),
        (1, [77, 88, 99]),
        (6, [-9, 999]),
        (100, [-99]),
        (None, [999]),
    ],
)
def test_a_code_outside_the_scale_is_named_and_the_advice_works(top, codes):
    table = rp.simulate_study(90, 4, 2, top_score=top)
    rows = np.arange(len(codes)) * 50 + 3
    coded, blank = table.astype({"item02": float}), table.astype({"item02": float})
    coded.loc[rows, "item02"], blank.loc[rows, "item02"] = codes, np.nan
    found = refusal_of(coded, "far-values")
    assert f"'item02' holds {', '.join(map(str, codes))} beside" in found
    assert_same_numbers(read(coded, missing=advised(found)), read(blank))


def test_a_scale_that_really_passes_below_zero_is_quiet():
    table = rp.simulate_study(90, 4, 2, top_score=6)
    items = list(table.filter(like="item"))
    assert not read(table.assign(**(table[items] - 3))).notices
    assert not read(table.assign(**(3 - table[items]))).notices


@pytest.mark.parametrize("column", ["age", "sex"])
def test_a_code_in_a_covariate_is_named_and_the_advice_works(table, column):
    coded, blank = table.astype({column: object}), table.astype({column: object})
    coded.loc[0, column], blank.loc[0, column] = -9, None
    with pytest.raises(rp.InputError) as caught:
        read(coded)
    advice = advised(str(caught.value))
    assert_same_numbers(read(coded, missing=advice), read(blank))


def test_a_visit_with_other_codes_is_named(table):
    table.loc[table.week == 8, list(table.filter(like="item"))] += 1
    assert mentions(refusal_of(table, "shifted-scale"), "0 to 3 at baseline", "1 to 4 at visit 8")


@pytest.mark.parametrize("name", ["item_status", "item_date", "item_nm", "item.Completed"])
def test_a_forms_bookkeeping_is_named_unless_asked_for(table, name):
    table[name] = np.arange(len(table)) % 3
    assert refusal_of(table, "status-items").startswith(f"{name!r} is among the items")
    assert not read(table, items=f"item0*,{name}").notices


def test_a_total_with_slips_and_a_rounded_mean_are_named(table):
    total = table.filter(like="item").sum(axis=1)
    for column in (total + (table.index < 3), (total / 4).round(1)):
        assert mentions(
            refusal_of(table.assign(item_all=column), "derived-items"), "'item_all'", "repeats"
        )


@pytest.mark.parametrize(
    "labels",
    [
        "28 weeks|36 weeks|6 weeks postpartum",
        "Week 0|Week 12|Follow-up Week 4",
        "2 weeks before|1 week before|1 week after",
        "Day 1 Cycle 1|Day 15 Cycle 1|Day 1 Cycle 2",
        "D-14|D1|D8",
    ],
)
def test_visits_that_count_from_different_starts_are_doubted(table, labels):
    named = table.assign(
        week=table["week"].map(dict(zip([0, 4, 8], labels.split("|"), strict=True)))
    )
    with warnings.catch_warnings(action="ignore"):
        assert mentions(refusal_of(named, "visit-order"), "table lists")
    assert_same_numbers(read(named, visits=labels.split("|")), read(table))


def test_sorting_the_rows_casts_no_doubt_on_the_visits(table):
    labels = {0: "baseline_year_1", 4: "6_month_follow_up", 8: "1_year_follow_up_y"}
    named = table.assign(week=table["week"].map(labels))
    for rows in (named.sort_values("week"), named[::-1], named.sample(frac=1, random_state=1)):
        assert read(rows).visits == [labels[4], labels[8]]


def test_forecasting_the_past_and_an_unknown_order_are_named(table):
    assert mentions(warning_from(table, visits="0,8,4"), "names", "order '0', '4', '8'")
    stayers = table[table["id"].isin(table["id"][table.week == 4])]
    assert "order '4', '0', '8', with" in warning_from(stayers, visits="0,4,8", baseline=4)
    named = table.assign(week=table["week"].map({0: "start", 4: "summer", 8: "autumn"}))
    assert mentions(warning_from(named, baseline="start"), "'summer', 'autumn'", "no order")


def test_two_visits_that_are_read_as_one_are_named(table):
    named = table.assign(week=table["week"].map({0: "D1", 4: "D-7", 8: "D7"}))
    with pytest.warns(rp.TableWarning) as caught:
        read(named, keep="first", accept="visit-order")
    assert mentions(str(caught[0].message), "'D-7', 'D7'", "one visit")


def test_check_stays_short_when_gaps_are_scattered(tmp_path):
    table = rp.simulate_study(400, 30, 2)
    items = table.filter(like="item")
    gaps = np.random.default_rng(0).random(items.shape) < 0.02
    table.assign(**items.mask(gaps)).to_csv(path := tmp_path / "s.csv", index=False)
    lines = (
        run("check", path, *FLAGS, "--incomplete", "drop")
        .out.partition("Left out\n")[2]
        .splitlines()
    )
    assert len(lines) < 20
    assert "other reasons" in lines[4]


def test_a_labelled_non_answer_is_quoted_and_the_advice_works(table, tmp_path):
    table.loc[5, "item02"], labels = -1, {"item02": {-1: "Don't know", 0: "Never"}}
    pyreadstat.write_dta(table, str(path := tmp_path / "s.dta"), variable_value_labels=labels)
    found = refusal_of(path, "missing-codes")
    assert """-1 ("Don't know")""" in found
    assert read(path, missing=advised(found)).Y0.isna().sum(axis=None) == 1


def test_a_code_can_be_given_to_some_columns_alone(table):
    table.loc[0, "age"] = table.loc[1, "item01"] = 77
    assert mentions(warning_from(table, missing=77), "77", "missing in 'age'")
    assert read(table, missing="item*=77", incomplete="drop").ids[:2] == ["P0001", "P0003"]


@pytest.mark.parametrize("make", ["a + b + c + d", "(a + b + c) / 3", "d", "a + 3 - b + c"])
def test_a_total_among_the_items_is_named_under_every_option(table, make):
    answers = table.filter(like="item").set_axis(list("abcd"), axis=1)
    table.insert(8 if make == "d" else 4, "item_sum", answers.eval(make).round(2))
    assert mentions(refusal_of(table, "derived-items"), "item 'item_sum'", "repeats")
    assert not read(table, items="item*,!item_sum").notices
    matrix = table.filter(like="item")
    with pytest.warns(rp.RankDeficientWarning, match=says("'item_sum'", "repeats")):
        rp.refine_fit_B(matrix, [{"Yt": matrix, "idx0": table.index}], reconstruction="aligned")


def test_a_thin_visit_is_left_out_and_named(table, csv, tmp_path):
    table[(table["week"] < 8) | (table.index == len(table) - 1)].to_csv(csv, index=False)
    thin = "visit 8 (1 subject)"
    assert thin in run("check", csv, *FLAGS, "--out", tmp_path).err
    assert "baseline:   0" in run("fit", csv, *FLAGS, "--ntree", 5, "--out", tmp_path).out
    assert thin in (tmp_path / "report.html").read_text()
    assert (
        "at 1 visit"
        in run("predict", tmp_path / "model.refine", csv, "--out", tmp_path / "p.csv").out
    )
    assert "8,too few subjects" in (tmp_path / "left_out.csv").read_text()
    assert "Nothing looks suspect" in run("check", csv, *FLAGS, "--visits", "0,4").out


def test_levels_that_differ_in_case(table):
    genes = np.array(["AA", "Aa", "aa"])[table["age"] % 3]
    with pytest.warns(rp.TableWarning, match=says("different groups", "leave the covariate out")):
        study = read(table.assign(gene=genes), covariates="gene")
    assert study.Y0.iloc[:, 4:].sum().to_dict() == {
        "gene=Aa": (genes[:90] == "Aa").sum(),
        "gene=aa": (genes[:90] == "aa").sum(),
    }
    table.loc[0, "sex"] = table.loc[0, "sex"].upper()
    assert mentions(warning_from(table), "one level", "rename")


def test_castors_missing_token_and_several_choices(table, csv):
    table.loc[0, "sex"] = "##USER_MISSING_98##"
    table.assign(race=np.array(["2", "1,3", "4"])[table["age"] % 3]).to_csv(csv, index=False)
    assert read(csv).Y0.isna().sum().iloc[-1:].to_dict() == {"sex=male": 1}
    with pytest.raises(rp.InputError, match=says("several choices")):
        read(csv, covariates="race")
    assert list(read(csv, covariates="race", categorical="race").Y0)[4:] == ["race=2", "race=4"]


def test_a_scale_that_the_answers_pass_is_refused(table):
    with pytest.raises(rp.InputError, match=says("answers", "0 to 3")):
        rp.refine_fit(read(table), totals={"sum": rp.Total("item*", "item02", scale=(1, 4))})


def test_the_advice_for_a_missing_covariate_keeps_the_subject(table, csv, tmp_path):
    table.assign(age=table["age"].mask(table.index == 0)).to_csv(csv, index=False)
    shown = run("check", csv, *FLAGS, "--incomplete", "drop")
    assert "--na-action na.impute" in shown.err
    assert "--incomplete impute" not in shown.err
    assert "--incomplete use" in shown.err
    assert "Subjects:  90" in run("check", csv, *FLAGS).out
    assert "Subjects:  90" in run("check", csv, *FLAGS, "--na-action", "na.impute").out


def test_no_command_overwrites_a_labelled_input(table, tmp_path):
    for week, name in ((0, "a.csv"), (8, "results.csv")):
        table[table["week"] == week].to_csv(tmp_path / name, index=False)
    files = f"0={tmp_path / 'a.csv'}", f"8={tmp_path / 'results.csv'}"
    done = run("evaluate", *files, "--id", "id", "--items", "item*", "--out", tmp_path, status=1)
    assert "is an input" in done.err
