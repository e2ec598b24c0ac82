"""The same study, however it is saved."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.chart import BarChart

from refine_py import InputError, TableWarning, simulate_study
from refine_py.base import limits
from refine_py.tables.files.formats import open_sheet
from refine_py.tables.files.sheet import Wanted
from refine_py.tables.spec import TableSpec
from tests.messages import says
from tests.studies import assert_same_numbers, read
from tests.writers import WRITERS


@pytest.fixture
def table(table):
    return table.assign(age=table["age"] + 0.25).astype({"id": object, "sex": object})


@pytest.mark.parametrize("suffix", WRITERS)
def test_formats(table, tmp_path, suffix):
    WRITERS[suffix](table, tmp_path / f"study.{suffix}")
    study = read(tmp_path / f"study.{suffix}")
    assert_same_numbers(study, read(table))
    assert (study.ids[0], study.visits) == ("P0001", ["4", "8"])


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, pa.Table.from_pandas, lambda it: it.set_index(["id", "week"])]
)
def test_frames_in_memory(table, convert):
    assert_same_numbers(read(convert(table)), read(table))


def header(change):
    return lambda text: change(text.split("\n")[0]) + text[text.index("\n") :]


AS_SAVED = {
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda text: "\n".join(
        ",".join(f'"{cell.replace(".", ",")}"' for cell in line.split(",")) for line in text.split()
    ),
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "upper case": header(str.upper),
    "spaces in the header": header(lambda line: line.replace(",", " , ").replace("item", "Item ")),
    "spaces in cells": lambda text: text.replace(",", " , "),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n,,,,,,,\n"),
    "trailing separators": lambda text: text.replace("\n", ",,\n"),
    "title": lambda text: 'Mood study, "final" export\nid,\n\n' + text,
    "separator hint": lambda text: "sep=;\n" + text.replace(",", ";"),
    "description row": header(
        lambda line: line + "\nSubject,Week,Years,Sex,1. Sad,2. Tired,,Guilt"
    ),
    "total row": lambda text: text + "Total,392,4000,male,99,98,97,96\n",
    "levels typed by hand": lambda text: text.replace("female", "Female.", 3),
    "wide digits": lambda text: text.replace(".25", ".\uff12\uff15"),
    "footer": lambda text: text + "\nExported for review\n",
    "joined exports": lambda text: text.replace(
        "\nP0002,4", "\n" + text.split("\n")[0] + "\nP0002,4"
    ),
    "visits as decimals": lambda text: text.replace("P0002,4,", "P0002,4.0,"),
}


@pytest.mark.parametrize("way", AS_SAVED)
@pytest.mark.filterwarnings("ignore::refine_py.TableWarning")
def test_a_file_as_people_save_it(table, csv, way):
    csv.write_bytes(AS_SAVED[way](csv.read_text()).encode())
    assert_same_numbers(read(csv), read(table))


def test_a_first_subjects_bad_cell_is_not_taken_for_a_description(table):
    people = table[:90].astype({"age": object, "item01": object})
    people.loc[0, "age"] = "about 60"
    with pytest.raises(InputError, match=says("'about 60'", "column 'age'")):
        read(table, covariates_file=people)
    people.loc[0, "item01"] = "2\N{SUPERSCRIPT ONE}"
    with pytest.raises(InputError, match=says("column 'item01'", "finite")):
        read(people, items="item01")


def test_another_encoding_is_asked_for(table, csv):
    table.replace("female", "féminin").to_csv(csv, index=False, encoding="cp1252")
    with pytest.raises(InputError, match='encoding="cp1252"'):
        read(csv)
    assert read(csv, encoding="cp1252").recipe.levels == {"sex": ("féminin", "male")}


@pytest.mark.parametrize(("sep", "cell"), [(",", "1,250"), (";", "1.250"), (";", "1,250")])
def test_a_number_that_reads_two_ways_needs_the_flag(table, csv, sep, cell):
    table.assign(age=[cell] + ["40"] * (len(table) - 1)).to_csv(csv, sep=sep, index=False)
    with pytest.raises(InputError, match=f"line 2: '{cell}' in column 'age'.*decimal="):
        read(csv)
    for mark in ".,":
        assert read(csv, decimal=mark).Y0["age"].iloc[0] == (1.25 if mark in cell else 1250)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text.replace(".25", ",25", 1), "line 2 has 9 fields"),
        (lambda text: text.replace("P0002,0,", "P0002,", 1), "line 3 has 7 fields"),
        (lambda text: text.replace("P0002", '"P0002', 1), "line 3: a quote"),
        (lambda text: text.replace("item02", "item01"), says("more than one", "'item01'")),
        (lambda text: text.replace("week", "weeks"), "did you mean 'weeks'"),
        (lambda text: text.replace(".25", "y", 1), "missing=.*categorical="),
        (lambda text: text.replace(".25", " years"), "categorical="),
        (lambda text: text[:-2] + "often\n", says("'often'", "column 'item04'", "missing=")),
        (lambda text: text[:-2] + "inf\n", "not a finite number"),
        (lambda text: text.split("\n")[0], says("no row", "answers")),
        (lambda text: "", "is empty"),
    ],
)
def test_what_cannot_be_read_is_named(csv, change, cause):
    csv.write_text(change(csv.read_text()))
    with pytest.raises(InputError, match=cause):
        read(csv)


@pytest.mark.parametrize("suffix", [it for it in WRITERS if it != "tsv"])
def test_a_damaged_file_gets_a_clear_error(tmp_path, suffix):
    (tmp_path / f"study.{suffix}").write_bytes(b"not a table")
    with pytest.raises(InputError, match="cannot be read as"):
        read(tmp_path / f"study.{suffix}")


def test_a_workbooks_sheet_is_found_or_asked_for(table, tmp_path):
    path = tmp_path / "study.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["notes"]}).to_excel(book, sheet_name="Read me")
        table.to_excel(book, sheet_name="Final")
    assert len(read(path).ids) == 90
    with pd.ExcelWriter(path, mode="a") as book:
        table[table["id"] < "P0050"].to_excel(book, sheet_name="Draft")
    with pytest.raises(InputError, match=r"'Final', 'Draft'.*sheet="):
        read(path)
    assert len(read(path, sheet="draft").ids) == 49


@pytest.mark.filterwarnings("ignore::refine_py.DroppedRowsWarning")
def test_labels_are_codes_and_declared_codes_are_missing(table, tmp_path):
    blank = table.astype({"item01": float})
    blank.loc[[0, 100], "item01"] = np.nan
    coded = blank.fillna(777)
    labels = {"item01": {0: "never", 3: "always", 777: "refused"}}
    path = str(tmp_path / "study.sav")
    pyreadstat.write_sav(
        coded, path, variable_value_labels=labels, missing_ranges={"item01": [777]}
    )
    assert_same_numbers(read(path), read(blank))
    assert_same_numbers(read(coded, missing=[777, 999]), read(blank))
    assert_same_numbers(
        read(coded.astype(object).replace(777, "Refused"), missing="refused"), read(blank)
    )


def test_a_factor_is_read_as_codes_only_if_its_order_means_something(table):
    labels = ["never", "rarely", "often", "always"]
    factor = pd.Categorical.from_codes(table["item01"], labels, ordered=True)
    with pytest.warns(TableWarning, match="1 for 'never'"):
        study = read(table.assign(item01=factor))
    assert_same_numbers(study, read(table.assign(item01=table["item01"] + 1)))
    with pytest.raises(InputError, match=says("number", "codes=")):
        read(table.assign(item01=factor.as_unordered()))


@pytest.mark.parametrize(
    "limit",
    [
        "TABLE_BYTES",
        "TABLE_ROWS",
        "TABLE_COLUMNS",
        "TABLE_CELLS",
        "ITEMS",
        "VISITS",
        "COVARIATE_LEVELS",
    ],
)
def test_limits(csv, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(InputError, match="beyond the limit of 1"):
        read(csv)


@pytest.mark.parametrize("suffix", WRITERS)
def test_unused_columns_are_not_kept_but_are_offered_in_messages(table, tmp_path, suffix):
    WRITERS[suffix](table.assign(note=1), path := tmp_path / f"study.{suffix}")
    wanted = Wanted(["id"], lambda header: {"id", "age"})
    assert open_sheet(path, wanted, TableSpec()).columns == ("id", "age")
    with pytest.raises(InputError, match="did you mean 'note'"):
        read(path, covariates="notes")
    with pytest.raises(InputError, match=r"no column 'who'.*'note'"):
        read(path, id="who", visit="when", items="what", covariates=None)


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_has_the_limit_on_rows(table, tmp_path, monkeypatch, suffix):
    WRITERS[suffix](table, path := tmp_path / f"study.{suffix}")
    monkeypatch.setattr(limits, "TABLE_ROWS", 120)
    with pytest.raises(InputError, match=r"rows: .* beyond the limit of 120"):
        read(path)


def test_a_stray_cell_far_down_a_workbook_is_named(table, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "study.xlsx", engine="openpyxl") as book:
        table.to_excel(book, index=False)
        book.sheets["Sheet1"]["AZ900000"].number_format = "0.00"
    assert_same_numbers(read(path), read(table))
    with pd.ExcelWriter(path, mode="a") as book:
        book.sheets["Sheet1"]["AZ900000"] = "x"
    with pytest.raises(InputError, match=says("AZ900000")):
        read(path)


NOTES = st.text(',;"\n\r\t\\ a1', max_size=25) | st.just("long " * 40_000)


@pytest.mark.slow
@given(
    st.lists(NOTES, min_size=1, max_size=4), st.sampled_from(",;\t|"), st.sampled_from([0, 1, 2])
)
@pytest.mark.filterwarnings("ignore::refine_py.TableWarning")
def test_valid_csv_is_never_refused(tmp_path_factory, notes, sep, quoting):
    table = simulate_study(15, 2, 1)[["id", "week", "item01"]]
    noted = table.assign(note=[*notes, *[""] * len(table)][: len(table)])
    path = tmp_path_factory.getbasetemp() / "notes.csv"
    noted.to_csv(path, sep=sep, quoting=quoting, index=False, lineterminator="\r\n")
    assert_same_numbers(read(path, covariates=None), read(table, covariates=None))


def test_rows_between_two_stray_quotes_are_named(table, csv):
    table.assign(note=['"tall', "", '6 ft 1"', *[""] * (len(table) - 3)]).to_csv(
        csv, index=False, quoting=3
    )
    with pytest.raises(InputError, match=says("line 2", "quotes", "rows", "quoted-rows")):
        read(csv)


def test_a_workbooks_rows_are_numbered_as_on_screen_beside_a_chart_sheet(table, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "study.xlsx", engine="openpyxl") as book:
        table.to_excel(book, index=False, startrow=4, startcol=2)
        book.sheets["Sheet1"]["G20"] = "often"
        book.book.create_chartsheet().add_chart(BarChart())
    with pytest.raises(InputError, match=says("row 20", "'often'", "'item01'")):
        read(path)


def test_names_and_cells_that_are_padded_with_nul_read_as_plain_ones(table):
    padded = table.assign(sex=[it + "\0" * (k % 3) for k, it in enumerate(table["sex"])])
    study = read(padded.rename(columns={"item02": "item02\0\0"}))
    assert study.items == read(table).items
    assert_same_numbers(study, read(table))
