"""One owner of each column's wording, choices and scale."""

import json
import re

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from matplotlib import pyplot

import refine_py as rp
from tests.command import run
from tests.messages import says
from tests.studies import FLAGS, assert_same_numbers, read, widen
from tests.tables.test_exports import ITEMS

pytestmark = pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")
WORDS = ["Never", "Rarely", "Often, but not daily", "Daily", "Always"]
CHOICES = " | ".join(f"{code}={word}" for code, word in enumerate(WORDS))
OWN = pd.DataFrame(
    [
        ("item*", "", CHOICES),
        ("item01", "Sleep <b>lost", ""),
        ("item02", "s84", ""),
        ("sex", "Sex at birth", "female=Woman; male=Man"),
        ("week", "", "0=Intake, 4=One month, 8=Discharge"),
    ],
    columns=["name", "wording", "choices"],
)


def fields(model):
    page = rp.report.calculator(model)
    numbers = json.loads(re.search(r'id="model">(.*?)</script>', page)[1])
    return {it["name"]: it for it in numbers["fields"]}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    study = read(rp.simulate_study(120, 4, 2), codebook=OWN)
    options = {"learner": "compact", "treatment": "sex", "ntree": 9, "seed": 1}
    rp.refine_fit(study, **options).save(path := tmp_path_factory.mktemp("model") / "model")
    return rp.load_model(path)


def test_it_changes_no_number_and_no_name_in_results(table):
    plain, worded = (
        rp.refine_fit(read(table, codebook=it), ntree=5, seed=1, treatment="sex")
        for it in (None, OWN)
    )
    assert worded.predict(table, arm="*").equals(plain.predict(table, arm="*"))
    assert worded.predict(table, arm="man").equals(plain.predict(table, arm="male"))
    assert worded.coefficients().equals(plain.coefficients())


def test_the_calculator_offers_an_answer_that_nobody_gave(model):
    found = fields(model)
    assert [it["word"] for it in found["item03"]["choices"]] == WORDS
    assert [found[it]["title"] for it in ITEMS[:2]] == ["Sleep <b>lost", "item02"]
    assert [it["word"] for it in found["sex"]["choices"]] == ["Woman", "Man"]


def test_the_pages_and_plots_show_it_as_text(model, table):
    validation = rp.report.external_report(model.validate(table, by="sex", resamples=20))
    report = rp.report.model_report(model)
    for page in (report, validation, rp.report.calculator(model)):
        assert all(it in page for it in ("One month", "Sex at birth", "Woman"))
        assert "<b>lost" not in page
    assert "Sleep &lt;b&gt;lost" in report
    assert "s84" not in report
    assert rp.report.plot_item_accuracy(model, 4).get_yticklabels()[0].get_text() == "Sleep <b>lost"
    pyplot.close("all")
    ticks = rp.report.plot_forecast(model, table, "P0001").get_xticklabels()
    assert [it.get_text() for it in ticks] == ["Intake", "One month", "Discharge"]
    pyplot.close("all")


def test_a_later_table_may_come_in_words(model, table):
    words = table.assign(item01=np.array(WORDS)[table["item01"]])
    words["sex"] = table["sex"].map({"female": "woman", "male": "Man"})
    assert model.predict(words).equals(model.predict(table))
    assert_same_numbers(read(words.assign(sex=table["sex"]), codebook=OWN), read(table))


def test_a_valid_answer_is_forecast_and_one_outside_the_scale_is_named(model, table):
    with pytest.warns(rp.OutOfRangeWarning) as given:
        assert model.predict(table[:1].assign(item01=4)).notna().all(axis=None)
    assert [str(it.message)[:22] for it in given] == ["some answers are valid"]
    for value in (5, 1.5):
        spoiled = table.assign(item01=table["item01"].mask(table.index == 1, value))
        book = OWN.assign(step=[1, None, None, None, None])
        with pytest.raises(rp.InputError, match=f"'item01' runs .* holds {value}.*id P0002"):
            read(spoiled, codebook=book)
        study = read(spoiled, codebook=book, accept="outside-scale")
        # The intervals take it in, since it counts as real.
        assert rp.refine_fit(study, ntree=5).predict(table, interval=0.9).notna().all(axis=None)
    with pytest.warns(rp.MissingForecastWarning, match="P0001.*declared scale.*holds 5"):
        assert model.predict(table[:1].assign(item01=5))["item01"].isna().all()
    blank = table.assign(item01=table["item01"].mask(table.index == 1))
    assert_same_numbers(read(spoiled, codebook=book, missing="item01=1.5"), read(blank))


def test_a_reversed_item_turns_on_its_own_declared_scale(table):
    total = rp.Total("item01,item02", reverse="item02")
    found = rp.refine_fit(read(table, codebook=OWN), ntree=5, totals={"sum": total}).predict(table)
    np.testing.assert_allclose(found["sum"], found["item01"] + 4 - found["item02"])


def test_a_totals_scale_is_its_items(table):
    model = rp.refine_fit(read(table), ntree=5, totals={"sum": rp.Total("item01", scale=(0, 5))})
    assert model.codebook["highest"][:2].tolist() == [5, 3]


def test_a_files_labels_fill_it_in_and_the_user_corrects_them(table, tmp_path):
    labels = {
        "item01": dict(enumerate([*WORDS, "Can't say"])) | {9: "Refused"},
        "sex": {1: "F", 2: "M"},
    }
    pyreadstat.write_sav(
        table.assign(sex=1 + (table["sex"] == "male")), path := str(tmp_path / "study.sav"),
        column_labels={"item01": "Sleep", "item02": "VAR00012"}, variable_value_labels=labels,
        missing_ranges={"item01": [5]},
    )  # fmt: skip
    found = read(path).codebook.set_index("name")
    assert found.loc["item01", ["wording", "lowest", "highest"]].tolist() == ["Sleep", 0, 4]
    assert found.loc["item02", "wording"] == ""
    swapped = pd.DataFrame({"name": ["sex"], "choices": ["1=M|2=F"]})
    study = read(path, codebook=swapped)
    assert_same_numbers(study, read(path))
    assert study.codebook.set_index("name").loc["sex", "choices"] == "1=M | 2=F"
    model = rp.refine_fit(study, ntree=5)
    assert model.predict(path).equals(model.predict(study))


def test_a_wide_tables_item_is_known_by_any_of_its_columns(table):
    book = pd.DataFrame({"name": ["item01_w0", "item02_w8"], "wording": ["Sleep", "Appetite"]})
    study = read(widen(table), visit=None, pattern="{item}_w{visit}", codebook=book)
    assert study.codebook["wording"][:3].tolist() == ["Sleep", "Appetite", ""]


@pytest.mark.parametrize(
    "headings",
    [
        ["Variable / Field Name", "Form Name", "Field Type", "Field Label",
         "Choices, Calculations, OR Slider Labels", "Text Validation Type OR Show Slider Number",
         "Text Validation Min", "Text Validation Max"],
        ["field_name", "form_name", "field_type", "field_label", "select_choices_or_calculations",
         "text_validation_type_or_show_slider_number", "text_validation_min",
         "text_validation_max"],
    ],
)  # fmt: skip
def test_a_redcap_data_dictionary(table, tmp_path, headings):
    rated = " | ".join(f"{code}, {word}" for code, word in enumerate(WORDS)) + " | 99, Unsure"
    rows = [
        ("id", "a", "text", "Record ID", "", "", "", ""),
        ("born", "a", "text", "Born", "", "date_ymd", "1900-01-01", "today"),
        ("age", "a", "text", "Age", "", "integer", "18", "110"),
        ("sum", "a", "calc", "Sum", "[item01] + [item02]", "", "", ""),
        ("item01", "a", "radio", '<p id="x">Sleep &lt;5 h,\nor <4</p>', rated, "", "", ""),
        ("item02", "a", "slider", "Pain", "None | Some | Worst", "number", "", ""),
        ("item03", "a", "yesno", "Falls", "", "", "", ""),
        ("item", "a", "checkbox", "Aids", "1, Cane | -1, None", "", "", ""),
    ]  # fmt: skip
    pd.DataFrame(rows, columns=headings).to_csv(
        path := tmp_path / "d.csv", index=False, encoding="utf-8-sig"
    )
    data = table.assign(item03=table["item03"] // 2, item____1=table["item04"] // 2)
    study = read(data.drop(columns="item04"), codebook=path)
    assert not study.notices
    found = study.codebook.set_index("name")
    assert found["wording"][:5].tolist() == [
        "Sleep <5 h, or <4",
        "Pain",
        "Falls",
        "None (Aids)",
        "Age",
    ]
    assert found["highest"][:5].tolist() == [4, 100, 1, 1, 110]
    assert found.loc["item01", "choices"] == f"{CHOICES} | 99=Unsure"


@pytest.mark.parametrize("form", ["as written", "semicolons", "xlsx"])
def test_checks_draft_is_edited_and_read_back(table, csv, tmp_path, form):
    table.assign(item04=table["item04"] / 2 - 1).to_csv(csv, index=False)
    run("check", csv, *FLAGS, "--draft-codebook", draft := tmp_path / "draft.csv")
    run("check", csv, *FLAGS, "--draft-codebook", draft)
    assert "Nothing looks suspect" in run("check", csv, *FLAGS, "--codebook", draft).out
    assert read(csv, codebook=draft).codebook.equals(read(csv).codebook)
    edited = pd.read_csv(draft, dtype={"wording": str})
    edited.loc[0, ["wording", "choices", "highest"]] = "Réveil", CHOICES, 4
    if form == "xlsx":
        edited.to_excel(path := tmp_path / "draft.xlsx")
    else:
        how = {"sep": ";", "decimal": ","} if form == "semicolons" else {}
        edited.to_csv(path := draft, index=False, **how)
        kept = draft.read_bytes()
        assert "changed since" in run("check", csv, *FLAGS, "--draft-codebook", draft, status=1).err
        assert draft.read_bytes() == kept
    shown = run("check", csv, *FLAGS, "--codebook", path)
    assert not shown.err
    assert "Réveil: 0 'Never'" in shown.out
    assert "4 'Always' (nobody)" in shown.out
    assert "-1, -0.5, 0, 0.5" in shown.out


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"item": ["item01"], "text": ["Sleep"]}, "is not a codebook"),
        ({"name": ["item01"], "choices": ["Never | Often"]}, says("each", "one code")),
        ({"name": ["item01"], "choices": ["0=Never | 0=Often"]}, says("each", "one code")),
        ({"name": [""], "wording": ["Sleep"]}, says("no row", "column's name")),
        ({"name": ["item01"], "lowest": [3], "highest": [0]}, "runs backwards"),
        ({"name": ["item01"], "highest": ["1,250"]}, says("plain number")),
        (
            {"name": ["item01", "item01"], "wording": ["a", "b"]},
            says("row 2", "'item01'", "has a row"),
        ),
    ],
)
def test_a_codebook_that_cannot_be_meant_is_refused(table, columns, cause):
    with pytest.raises(rp.InputError, match=cause):
        read(table, codebook=pd.DataFrame(columns))


def test_a_choice_beyond_the_declared_ends_is_named(table):
    with pytest.warns(rp.TableWarning, match=says("choices", "'item01'", "not fit")):
        read(table, codebook=pd.DataFrame({"name": ["item01"], "choices": CHOICES, "highest": 3}))


def test_a_mistyped_name_is_named(table):
    with pytest.warns(rp.TableWarning, match=says("no row", "'age'", "'agee'")):
        read(table, codebook=pd.concat([OWN, pd.DataFrame({"name": ["agee"], "wording": ["Age"]})]))


def test_a_publishable_model_holds_nobodys_extreme(table, tmp_path):
    table["age"] += np.arange(len(table)) % 90 / 91
    rp.refine_fit(read(table), learner="compact", ntree=5).save(tmp_path / "model")
    low, high, _ = rp.load_model(tmp_path / "model")._model.recipe.spec.codebook["age"].scale
    assert low < table["age"][:90].min() < table["age"][:90].max() < high
