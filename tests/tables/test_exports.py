"""Layouts as data systems export them: each gives the plain study, and forecasts like it."""

import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest

import refine_py as rp
from tests.command import run
from tests.messages import mentions, says
from tests.studies import assert_same_numbers, read, widen

pytestmark = pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")
ITEMS = ["item01", "item02", "item03", "item04"]
WORDS = ["Not at all", "Some days, but not most", "Most days", "Every day"]
BY_ITEM = {"item_column": "code", "value_column": "answer"}
WINDOWS = {"start": (None, 3, 0), "early": (20, 40, 28), "late": (41, None, 56)}
BY_TIME = {"visit": None, "time": "day", "windows": WINDOWS}
BY_DATE = BY_TIME | {"since": "first"}


def tall(table):
    return table.melt([it for it in table if it not in ITEMS], var_name="code", value_name="answer")


def timed(table):
    """With a row too far from its target, and one between the windows, for every fifth."""
    days = table.assign(day=table["week"] * 7 + table["age"] % 3).drop(columns="week")
    spare = days[days["day"] > 50][::5].assign(item01=3, item02=0)
    return pd.concat([days, spare.assign(day=70), spare.assign(day=9)])


def dated(table):
    start = pd.Timestamp("2024-01-01") + pd.to_timedelta(table["age"] * 11, unit="D")
    return table.assign(day=start + pd.to_timedelta(table["week"] * 7, unit="D")).drop(
        columns="week"
    )


def redcap(table):
    events = table["week"].map({0: "Baseline", 4: "Week 4", 8: "Week 8"})
    table = table.assign(week=events + np.where(table["age"] % 2, " (Arm 1: A)", " (Arm 2: B)"))
    enrolment = table[["id", "age", "sex"]].drop_duplicates().assign(week="Enrolment (Arm 1: A)")
    forms = [table[["id", "week", *part]] for part in (ITEMS[:1], ITEMS[1:])]
    return pd.concat([enrolment, *forms]).assign(items_complete=2)


EXPORTS = {
    "a row for each item": (tall, BY_ITEM),
    "where": (
        lambda it: pd.concat([tall(it).assign(use="Y"), tall(it).assign(use="Y", kind="LOCF")]),
        BY_ITEM | {"where": {"use": ["Y"], "kind": ""}},
    ),
    "days": (timed, BY_TIME | {"items": "*"}),
    "dates": (dated, BY_DATE),
    "days by item": (lambda it: tall(timed(it)), BY_ITEM | BY_TIME),
    "REDCap": (redcap, {}),
    "bare baseline": (
        lambda it: widen(it, "{item}_{visit}m").rename(columns=lambda c: c.replace("_0m", "")),
        {"visit": None, "pattern": "{item}_{visit}"},
    ),
    "words": (
        lambda it: it.assign(**{name: np.array(WORDS)[it[name]] for name in ITEMS}),
        {"codes": ",".join(f"{word}={code}" for code, word in enumerate(WORDS))},
    ),
    "brackets": (
        lambda it: it.rename(columns={name: f"PHQ[SQ{name[-2:]}]" for name in ITEMS}),
        {"items": "PHQ[SQ*]"},
    ),
}  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize("form", ["frame", "csv"])
@pytest.mark.parametrize("name", EXPORTS)
def test_it_reads_as_the_plain_study_and_the_model_remembers_how(table, tmp_path, name, form):
    export, options = EXPORTS[name]
    data = export(table)
    if form == "csv":
        data.to_csv(data := tmp_path / "export.csv", index=False)
    study = read(data, **options)
    assert_same_numbers(study, read(table))
    rp.refine_fit(study, ntree=5, seed=1).save(tmp_path / "model")
    found = rp.load_model(tmp_path / "model").predict(data)
    expected = rp.refine_fit(read(table), ntree=5, seed=1).predict(table)
    np.testing.assert_array_equal(found.iloc[:, 2:], expected.iloc[:, 2:])


def test_the_flags_and_the_advice_for_a_row_for_each_item(table, tmp_path):
    tall(timed(table)).assign(use="Y").to_csv(csv := tmp_path / "tall.csv", index=False)
    advice = run("check", csv, "--id", "id", "--visit", "day", "--items", "answer", "--visits",
                 "0,28", status=1).err  # fmt: skip
    assert "--item-column" in advice
    shown = run(
        "check", csv, "--id", "id", "--items", "item*", "--item-column", "code", "--value-column",
        "answer", "--where", "use=y", "--time", "day", "--windows", "a=..3@0,c=41..@56,b=20..40@28",
    ).out  # fmt: skip
    assert "Baseline:  a\nForecasts: b, c\n" in shown
    assert mentions(shown, "visit c", "day 70", "nearest")
    assert mentions(shown, "day 9", "no window")


def test_of_two_rows_equally_near_the_later_is_used(table):
    days = timed(table)
    later = days[days["day"] == 58].assign(day=54, item01=9)
    assert_same_numbers(read(pd.concat([later, days]), **BY_TIME), read(table))


def test_a_repeated_answer_is_refused_unless_one_is_chosen(table):
    twice = pd.concat([tall(table), tall(table)[:1].assign(answer=3 - table["item01"][0])])
    with pytest.raises(rp.InputError, match=says("more than one row", "id P0001", "visit 0")):
        read(twice, **BY_ITEM)
    assert_same_numbers(read(twice, keep="first", **BY_ITEM), read(table))
    last = read(twice, keep="last", **BY_ITEM).Y0
    assert last.loc["P0001", "item01"] == 3 - table["item01"][0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"where": {"sex": "femal"}}, says("no row", "'femal'", "'sex'")),
        ({"item_column": "sex"}, "go together"),
        ({"time": "age", "windows": WINDOWS}, "not both"),
        ({"visit": None, "time": "week", "windows": "a=0..4@0,b=4..8@8"}, "overlap"),
        ({"visit": None, "time": "week", "windows": "a=0..4"}, says("first", "last", "target")),
        (
            {"visit": None, "time": "week", "windows": "a=-9..-1@-1,b=0..4@4,c=5..9@8"},
            "no visit 'a'",
        ),
        ({"codes": {"No": 0, "no": 1}}, says("each answer", "one number")),
        ({"missing": "itme*=9"}, says("no item or covariate")),
        ({"baseline": 8}, says("no visit", "after the baseline")),
    ],
)
def test_what_cannot_be_meant_is_refused(table, options, cause):
    with pytest.raises(rp.InputError, match=cause):
        read(table, **options)


def test_a_baseline_file_beside_a_long_one(table):
    files = [table[:90].drop(columns="week"), table[90:].drop(columns=["age", "sex"])]
    study = read(files)
    assert_same_numbers(study, read(table))
    assert len(rp.refine_fit(study, ntree=5).predict(files[0]).dropna()) == 180


def test_codes_from_a_file(table, tmp_path):
    pd.DataFrame({"Answer": WORDS, "Code": range(4)}).to_csv(tmp_path / "codes.csv", index=False)
    assert_same_numbers(read(EXPORTS["words"][0](table), codes=tmp_path / "codes.csv"), read(table))


def test_a_factors_codes_skip_no_answer_and_survive_fewer_levels(table):
    levels = [*WORDS[:2], "Don't know", *WORDS[2:]]
    coded = table.assign(item01=pd.Categorical(np.array(WORDS)[table["item01"]], levels, True))
    study = read(coded, missing="Don't know")
    assert_same_numbers(study, read(table.assign(item01=table["item01"] + 1)))
    model, some = rp.refine_fit(study, ntree=5), coded[:90][table["item01"][:90] > 1]
    fewer = some.assign(item01=some["item01"].cat.remove_unused_categories())
    assert model.predict(fewer).equals(model.predict(some))


def test_value_labels_name_and_order_the_visits(table, tmp_path):
    coded = table.assign(week=table["week"].map({0: 3, 4: 1, 8: 2}))
    labels = {"week": {1: "Month 3", 2: "Month 6", 3: "Baseline"}}
    pyreadstat.write_sav(coded, str(path := tmp_path / "s.sav"), variable_value_labels=labels)
    assert (read(path).baseline, read(path).visits) == ("Baseline", ["Month 3", "Month 6"])
    for study in (read(path), read(path, visits="3,1,2")):
        assert_same_numbers(study, read(table))
        assert len(rp.refine_fit(study, ntree=5).predict(path)) == 180


def test_checkboxes_of_a_form_that_nobody_filled_in(table):
    boxes = (table[ITEMS] > 1).astype(int).rename(columns=lambda name: f"sym___{name[-1]}")
    filled = table.drop(columns=ITEMS).join(boxes).assign(sym_complete=2)
    blank = filled[:90].assign(week=8, sym_complete=0, **dict.fromkeys(boxes, 0))
    blank = blank[~blank["id"].isin(table["id"][table["week"] == 8])]
    with pytest.warns(rp.TableWarning, match=f"{len(blank)} forms with no box ticked"):
        study = read(pd.concat([filled, blank]), items="sym___*")
    assert_same_numbers(study, read(filled, items=list(boxes)))


@pytest.mark.parametrize("convert", [pa.table, pl.DataFrame, pl.LazyFrame])
def test_long_ids_beside_a_missing_one_stay_exact(table, convert):
    ids = [2**60 + int(name[1:]) for name in table["id"]]
    study = read(convert(table.to_dict("list") | {"id": [*ids[:-1], None]}))
    assert study.ids == ids[:90]


def test_an_id_of_na_is_missing(table, csv):
    table.assign(id=table["id"].mask(table.index == 0)).to_csv(csv, index=False, na_rep="NA")
    assert read(csv).ids == table["id"][1:90].tolist()


def test_groups_written_as_decimals(table, csv):
    table["site"] = np.where(table.index == 0, 999, table["age"] % 3)
    table.astype({"site": float}).to_csv(csv, index=False)
    study = read(csv, covariates="site", categorical="site", missing=999, incomplete="drop")
    assert len(study.ids) == 89
    assert len(rp.refine_fit(study, ntree=5).predict(table).dropna()) == 2 * 89


def test_a_questions_text_may_span_lines(table, csv):
    stem = '"Lately, at home, at work, or elsewhere,\nhow often, if ever, were you sad?"'
    header, rest = csv.read_text().split("\n", 1)
    csv.write_text(f"{header}\nWho,When,Years,Sex,{','.join([stem] * 4)}\n{rest}")
    assert_same_numbers(read(csv), read(table))


def test_a_zip_and_a_backslashed_quote_are_named(table, csv, tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(csv, "study.csv")
    with pytest.raises(rp.InputError, match=says("ZIP", "unpack")):
        read(tmp_path / "export.zip")
    table.assign(note='"fine", she said').to_csv(csv, doublequote=False, escapechar="\\", quoting=1)
    with pytest.raises(rp.InputError, match=says("line 2", "quote")):
        read(csv)


@pytest.mark.parametrize("name", ["a row for each item", "REDCap"])
def test_rows_that_disagree_on_a_covariate_are_refused_unless_one_is_chosen(table, name):
    if name == "REDCap":
        data, options = pd.concat([table.drop(columns=it) for it in (ITEMS[1:], ITEMS[0])]), {}
    else:
        data, options = tall(table), BY_ITEM
    data = data.reset_index(drop=True)
    data.loc[len(table) + 100, "age"] = 98
    assert_same_numbers(read(data, **options), read(table))
    data.loc[0, "age"] = 99
    with pytest.raises(
        rp.InputError, match=says("visit 0", "P0001", "more than one 'age'", "keep")
    ):
        read(data, **options)
    assert read(data, keep="first", **options).Y0["age"].iloc[0] == 99
    assert_same_numbers(read(data, keep="last", **options), read(table))
    assert_same_numbers(read(data, missing=99, **options), read(table))


@pytest.mark.parametrize("missing", [99, "item*=99"])
@pytest.mark.parametrize("by_item", [False, True])
def test_a_row_of_missing_codes_does_not_take_a_window(table, by_item, missing):
    days = timed(table)
    empty = days[days["day"] == 30].assign(day=28, **dict.fromkeys(ITEMS, 99))
    data = pd.concat([days, empty])
    options = BY_TIME | {"missing": missing} | (BY_ITEM if by_item else {})
    assert_same_numbers(read(tall(data) if by_item else data, **options), read(table))


def test_a_subject_without_answers_keeps_a_blank_forecast(table):
    model = rp.refine_fit(read(tall(timed(table)), **BY_ITEM | BY_TIME), ntree=5)
    data = tall(timed(table))
    forecasts = model.predict(data.assign(answer=data["answer"].mask(data["id"] == "P0002")))
    assert forecasts["id"][forecasts["item01"].isna()].tolist() == ["P0002", "P0002"]


def labelled(table, path, **labels):
    pyreadstat.write_sav(table, str(path), variable_value_labels=labels)
    return path


def test_value_labels_are_kept_so_that_other_codes_and_words_mean_the_same(table, tmp_path):
    table["sex"] = np.where(table["sex"] == "male", 1, 2)
    training = labelled(
        table, tmp_path / "a.sav", item01=dict(enumerate(WORDS)), sex={1: "male", 2: "female"}
    )
    rp.refine_fit(read(training, categorical="sex"), ntree=5).save(tmp_path / "model")
    model = rp.load_model(tmp_path / "model")
    some = table[:90].query("item01 >= 2 and sex == 2")
    # As Stata's encode numbers only the words that it meets.
    fewer = some.assign(item01=some["item01"] - 1, sex=1)
    path = labelled(fewer, tmp_path / "b.sav", item01={1: WORDS[2], 2: WORDS[3]}, sex={1: "female"})
    with pytest.warns(rp.TableWarning, match=says("by its labels")):
        # SPSS has no whole numbers, and visits keep their type.
        assert model.predict(path).equals(model.predict(some.astype({"week": float})))
    words = some.assign(item01=np.array(WORDS)[some["item01"]], sex="Female")
    assert model.predict(words).equals(model.predict(some))
    with pytest.raises(rp.InputError, match=says("2 has no label")):
        model.predict(labelled(fewer, path, item01={1: WORDS[2]}))


def test_a_label_may_stand_for_its_code_in_missing_and_where(table, tmp_path):
    coded = table.assign(item01=table["item01"].mask(table.index == 0, 8), arm=table["age"] % 2)
    path = labelled(
        coded, tmp_path / "s.sav", item01={8: "Unsure"}, arm={0: "Usual care", 1: "New"}
    )
    found = read(path, missing="unsure", where={"arm": ["usual care", 1]})
    assert_same_numbers(found, read(table.assign(item01=table["item01"].mask(table.index == 0))))
