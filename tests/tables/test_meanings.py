"""A value keeps the meaning that its file, or its format, declares."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import refine_py as rp
from refine_py.tables.files.csv_output import write_csv
from tests.command import run
from tests.messages import says
from tests.studies import FLAGS, assert_same_numbers, read, widen

pytestmark = pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")
BY_TIME = {"visit": None, "time": "time", "windows": "0=..0@0,4=1..40@28,8=41..70@56"}


@pytest.mark.parametrize(
    ("form", "display"), [("sav", "DTIME11"), ("sav", "TIME9"), ("xpt", "TIME8")]
)
def test_a_duration_does_not_start_again_each_day(table, tmp_path, form, display):
    export = table.assign(time=table["week"] * 7.0 * 86_400).drop(columns="week")
    write = pyreadstat.write_sav if form == "sav" else pyreadstat.write_xport
    write(export, str(path := tmp_path / f"study.{form}"), variable_format={"time": display})
    assert_same_numbers(read(path, **BY_TIME), read(table))


@pytest.mark.parametrize("form", ["%Y%m%d", "%d%m%Y", "%m%d%Y", "%d%m%y"])
def test_dates_in_digits_are_no_count_of_days(table, form):
    start = pd.Timestamp("2023-01-05") + pd.to_timedelta(table["id"].str[1:].astype(int), "D")
    dates = (start + pd.to_timedelta(table["week"], "W")).dt.strftime(form).astype(int)
    export = table.assign(time=dates).drop(columns="week")
    with pytest.raises(rp.InputError, match=says(f'date_format="{form}"')):
        read(export, **BY_TIME, since="first")
    assert_same_numbers(read(export, **BY_TIME, since="first", date_format=form), read(table))


@pytest.mark.parametrize("far", ["9999-12-31", "2999-01-01", "1900-01-01", "0001-01-01"])
def test_a_far_off_date_costs_only_its_own_row(table, far):
    dates = (pd.Timestamp("2023-01-05") + pd.to_timedelta(table["week"], "W")).astype(str)
    export = pd.concat([table.assign(time=dates), table[:1].assign(time=far)]).drop(columns="week")
    assert_same_numbers(study := read(export, **BY_TIME, since="first"), read(table))
    assert study.left_out["id"].tolist() == ["P0001"]


@pytest.mark.parametrize("form", ["dta", "parquet"])
def test_single_precision_is_the_decimal_that_was_typed(table, tmp_path, form):
    twin = table.assign(week=table["week"] / 10 + 0.1, dose=np.where(table["age"] % 3, 0.7, 9.9))
    twin = twin.round(1).assign(item01=table["item01"].mask(table.index % 15 == 0, 99.9))
    export = twin.astype(dict.fromkeys(["week", "dose", "item01"], np.float32))
    path = tmp_path / f"study.{form}"
    export.to_stata(path, write_index=False) if form == "dta" else export.to_parquet(path)
    for reading in ({"where": {"dose": 0.7}}, {"covariates": "dose", "categorical": "dose"}):
        found, expected = (read(own, missing="99.9", **reading) for own in (path, twin))
        assert found.Y0.equals(expected.Y0)
        assert found.visits == ["0.5", "0.9"]


def in_code_page(table, path, encoding):
    """The writers know only UTF-8, so the bytes are put in afterwards."""
    export = table.assign(sex=table["sex"].replace("male", "m~le"))
    write = {
        ".sav": pyreadstat.write_sav,
        ".xpt": pyreadstat.write_xport,
        ".por": pyreadstat.write_por,
    }
    write[path.suffix](export, str(path), column_labels={"item01": "Caf~"})
    content = path.read_bytes()
    for text in ("m~le", "Caf~"):
        content = content.replace(text.encode(), text.replace("~", "é").encode(encoding))
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("encoding", ["latin-1", "L1", "windows_1252", "mac_roman", "cp850"])
@pytest.mark.parametrize("form", ["sav", "xpt"])
def test_any_of_pythons_encodings_serves_and_is_remembered(table, tmp_path, form, encoding):
    path = in_code_page(table, tmp_path / f"study.{form}", encoding)
    if form == "xpt":
        with pytest.raises(rp.InputError, match=says("encoding=")):
            read(path)
    study = read(path, encoding=encoding)
    assert (study.Y0.columns[-1], study.codebook["wording"][0]) == ("sex=méle", "Café")
    model = rp.refine_fit(study, ntree=2)
    pyreadstat.write_xport(table.replace("male", "méle"), str(plain := tmp_path / "plain.xpt"))
    assert model.predict(path).equals(model.predict(plain))


def test_a_portable_file_says_that_it_takes_no_encoding(table, tmp_path):
    with pytest.raises(rp.InputError, match=says("portable", ".sav")):
        read(in_code_page(table, tmp_path / "study.por", "cp1252"), encoding="cp1252")
    pyreadstat.write_por(table, str(path := tmp_path / "plain.por"))
    assert_same_numbers(read(path, encoding="cp1252"), read(table))


def test_an_unknown_encoding_is_named(csv):
    with pytest.raises(rp.InputError, match=says("'western'", "not a text encoding")):
        read(csv, encoding="western")


@pytest.mark.parametrize("decimals", [1, 3])
def test_both_marks_may_be_decimal(table, csv, decimals):
    twin = table.assign(height=table["age"] + 100.5, ratio=(table["age"] / 7).round(decimals))
    export = twin.assign(height=twin["height"].astype(str).str.replace(".", ","))
    export.to_csv(csv, index=False, float_format=f"%.{decimals}f")
    with pytest.raises(rp.InputError, match=says('decimal="both"')) as caught:
        read(csv, covariates="height,ratio")
    assert ('decimal=","' in str(caught.value)) == (decimals == 3)
    study = read(csv, covariates="height,ratio", decimal="both")
    assert_same_numbers(study, read(twin, covariates="height,ratio"))
    assert rp.refine_fit(study, ntree=2).predict(csv)["item01"].notna().all()


@pytest.mark.parametrize(("sep", "quoting"), [(" ", 2), ("\t", 2), (",", 2), ("\t", 0)])
def test_rs_row_names_need_no_heading(table, csv, sep, quoting):
    export = table.set_axis([str(k + 1) for k in range(len(table))])
    export.to_csv(csv, sep=sep, quoting=quoting, index_label=False)
    assert_same_numbers(read(csv), read(table))


def test_a_decimal_comma_in_every_row_is_not_taken_for_those(table, csv):
    wide = widen(table).assign(id=range(90))
    csv.write_text(wide.assign(age=wide["age"] + 0.5).to_csv(index=False).replace(".5,", ",5,"))
    with pytest.raises(rp.InputError, match=says("line 2", "fields")):
        read(csv, visit=None, pattern="{item}_w{visit}")


def test_rs_missing_values_are_missing_in_text_and_in_matrices(table, data):
    assert read(table.replace("male", "NA_character_")).Y0.shape[1] == 5
    study = read(table)
    X = study.Y0.assign(group=np.resize(["a", "b", "NA_character_"], 90))
    assert rp.RefineRegressor(ntree=2).fit(X, study.y).model_.p_in == X.shape[1]
    whole = np.round(data["Y0"] * 9).astype(np.int32)
    whole[::7, 4] = -(2**31)
    blank = np.where(whole == -(2**31), np.nan, whole)
    found, expected = (
        rp.refine_predict(rp.refine_fit(own, data["followups"], [3, 4], ntree=3, seed=1), own)
        for own in (whole, blank)
    )
    np.testing.assert_array_equal(found, expected)


def dictionary(wording="Mood", choices="0, Never | 1, Rarely | 2, Often | 3, Always", *others):
    headings = (
        "Variable / Field Name",
        "Field Type",
        "Field Label",
        "Choices, Calculations, OR Slider Labels",
    )
    rows = [("item01", "radio", wording, choices), *others]
    return pd.DataFrame(rows, columns=headings)


@pytest.mark.parametrize(
    ("label", "wording"),
    [
        ("Pain for <a day or >a year", "Pain for <a day or >a year"),
        ("1 < dose <b or c> 3", "1 < dose <b or c> 3"),
        ('<div class="a>b"><center><b>S</b>ad<br/>or&nbsp;low</center></div>', "Sad or low"),
        ("<style>p {color: red}</style><img src=x.png><!-- note --><o:p>Sad</o:p><hr>", "Sad"),
        ("<td nowrap>x &lt;b&gt; y</td>", "x <b> y"),
    ],
)
def test_a_label_loses_its_html_and_nothing_else(table, label, wording):
    choices = f"0, {label} | 1, Now|then | 2, Often|3, Always"
    row = read(table, codebook=dictionary(label, choices)).codebook.iloc[0]
    assert row["wording"] == wording
    assert row["choices"] == f"0={wording} | 1=Now|then | 2=Often | 3=Always"


def test_a_dictionarys_fault_matters_only_in_a_field_that_is_used(table):
    twice = [("notes", "text", "Notes", ""), ("notes", "text", "More", "")]
    faulty = "radio", "Other", "1, Yes | 1.0, No"
    assert read(table, codebook=dictionary("Mood", "", *twice, ("other", *faulty))).items
    with pytest.raises(rp.InputError, match=says("'item02'", "one code")):
        read(table, codebook=dictionary("Mood", "", ("item02", *faulty)))


AWKWARD = st.text("ab1=|,;<>\\' -+\"", min_size=1, max_size=5)


@settings(max_examples=40)
@given(st.lists(AWKWARD, min_size=1, max_size=3), st.lists(AWKWARD, min_size=2, max_size=2))
def test_every_draft_reads_back_unchanged(tmp_path_factory, levels, words):
    table = rp.simulate_study(30, 2, 1)
    table["group"] = [
        "g" + own if k % 2 else own + "g" for k, own in enumerate(np.resize(levels, len(table)))
    ]
    reading = {"covariates": "group", "codes": {f"x{words[0]}": 0, f"{words[1]}y": 1}}
    draft = read(table, **reading).codebook
    write_csv(draft, path := tmp_path_factory.mktemp("draft") / "draft.csv")
    pd.testing.assert_frame_equal(read(table, covariates="group", codebook=path).codebook, draft)


@pytest.mark.slow
@pytest.mark.parametrize("id_name", ["id", "term"])
def test_no_file_has_two_columns_of_one_name(table, tmp_path, id_name):
    names = ["visit", "missing_answers", "withheld", "visit_lower"]
    export = table.assign(item02=table["item02"].mask(table.index % 20 == 0))
    export = export.rename(
        columns=dict(zip(export.filter(like="item"), names, strict=True))
        | {"id": id_name, "sex": "variable"}
    )
    export.to_csv(csv := tmp_path / "study.txt", index=False)
    flags = [*FLAGS[2:4], "--id", id_name, "--items", ",".join(names), "--covariates", "variable"]
    fitting = "--learner", "compact", "--ntree", 5, "--resamples", 0, "--treatment", "variable"
    run(
        "fit",
        csv,
        *flags,
        *fitting,
        "--total",
        "formula=*",
        "--participant-files",
        "--out",
        tmp_path,
    )
    outputs = "--out", tmp_path / "forecasts.csv", "--explain", tmp_path / "parts.csv"
    run("predict", tmp_path / "model.refine", csv, "--interval", 0.9, "--update", *outputs)
    for path in tmp_path.glob("*.csv"):
        header = path.read_text().partition("\n")[0].split(",")
        assert len(set(header)) == len(header), path.name
