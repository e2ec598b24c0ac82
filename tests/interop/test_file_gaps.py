"""Two programs' files are the same if their values are, and else the first cell is named."""

import json

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from refine_py.interop.record import TOLERANCE
from refine_py.interop.verifying.deliverables import as_if_alone
from refine_py.interop.verifying.file_gaps import file_gaps

# As R's write.csv has it.
FROM_R = """"","id","total","high","arm","seen"
"1",100000001,1.23456789012346,TRUE,"a b",2020-01-31
"2",100000002,NA,FALSE,"c",2020-02-01
"3",100000003,1e+05,TRUE,NA,2020-02-02
"""
TABLE = pd.DataFrame(
    {
        "id": [100000001, 100000002, 100000003],
        "total": [1.2345678901234567, np.nan, 1e5],
        "high": [True, False, True],
        "arm": ["a b", "c", None],
        "seen": pd.to_datetime(["2020-01-31", "2020-02-01", "2020-02-02"]),
    }
)
WRITERS = {
    "indexed.csv": lambda table, path: table.to_csv(path),
    "plain.csv": lambda table, path: table.to_csv(path, index=False, lineterminator="\r\n"),
    "german.csv": lambda table, path: table.to_csv(path, sep=";", decimal=",", index=False),
    "tabs.txt": lambda table, path: table.to_csv(path, sep="\t", index=False),
    "turned.tsv": lambda table, path: table.iloc[:, ::-1].to_csv(path, sep="\t", index=False),
    "table.parquet": lambda table, path: table.to_parquet(path),
    "table.feather": lambda table, path: table.reset_index(drop=True).to_feather(path),
    "table.xlsx": lambda table, path: table.to_excel(path),
    "table.sav": lambda table, path: pyreadstat.write_sav(table, path),
    "table.dta": lambda table, path: pyreadstat.write_dta(table, path),
}


def apart(theirs, ours):
    return [f"{place} {how}" for place, how, size in file_gaps(theirs, ours) if size > TOLERANCE]


@pytest.fixture
def written(tmp_path):
    def write(name, content):
        (tmp_path / name).write_text(content)
        return tmp_path / name

    return write


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda table: table, None),
        (lambda table: table.assign(total=table["total"] * [1, 1, 1 + 1e-7]), "'total', row 3"),
        (lambda table: table.assign(id=table["id"] + [0, 1, 0]), "'id', row 2"),
        (lambda table: table.assign(total=table["total"].fillna(0)), "'total', row 2"),
        (lambda table: table.assign(high=True), "'high', row 2"),
        (lambda table: table.assign(arm=["a b", "C", None]), "'arm', row 2"),
        (lambda table: table.assign(seen=table["seen"] + pd.Timedelta(1, "D")), "'seen', row 1"),
        (lambda table: table.drop(columns="arm"), "'arm' is missing"),
        (lambda table: table.assign(more=1.5), "'more' is not in"),
        (lambda table: table[:2], "2 rows, not 3"),
        (lambda table: table[::-1], "another order"),
    ],
)
def test_a_table_in_any_format(written, tmp_path, name, change, named):
    WRITERS[name](change(TABLE), tmp_path / name)
    found = apart(written("r.csv", FROM_R), tmp_path / name)
    assert named in found[0] if named else found == []


@pytest.mark.parametrize(
    ("theirs", "ours", "named"),
    [
        ('"V1","V2"\n1.5,2\n3.5,4\n', "0,1\n1.5,2.0\n3.5,4.0\n", None),
        ('"V1","V2"\n1.5,2\n3.5,4\n', "1.5e+00,2\n3.5,4\n", None),
        ('"V1","V2"\n1.5,2\n3.5,4\n', "2,1.5\n4,3.5\n", "'V1', row 1"),
        ('"a","b"\n1,2\n', "b,a\n1,2\n", "'a', row 1"),
        ('"x"\n1.5\nNA\n', 'total\n1.5\n""\n', None),
        ('"total"\n1,5\n2,5\n', "total\n1.5\n2.5\n", None),
        ('"","x"\n"ann",1\n"bo",2\n', "id,x\nann,1\nbo,2\n", None),
        ('"","x"\n"ann",1\n"bo",2\n', ",x\nann,1\nbob,2\n", "names, row 2"),
        ('"","x"\n"ann",1\n"bo",2\n', "x\n1\n2\n", "names is missing"),
        ('"","x"\n"101",1.5\n"105",2\n', "id,x\n101,1.5\n106,2\n", "'id', row 2"),
        ('"","x"\n"101",1.5\n"105",2\n', ",x\n105,1.5\n101,2\n", "names, row 1"),
        ('"","x"\n"3",1.5\n"7",2\n', ",x\n2,1.5\n6,2\n", None),
        ('"id"\n"007"\n', "id\n7\n", "'id', row 1"),
        ('"id"\n"9007199254740993"\n', "id\n9007199254740992\n", "'id', row 1"),
        ('"id","4","8"\n1,0.5,1.5\n', "id,4,8\n1,0.5,1.6\n", "'8', row 1"),
        ('"a","b"\n', "a,b\n", None),
    ],
)
def test_what_each_language_adds_by_itself(written, theirs, ours, named):
    found = apart(written("r.csv", theirs), written("python.csv", ours))
    assert named in found[0] if named else found == []


def test_a_first_row_of_values_is_never_quoted(written):
    found = apart(written("r.csv", '"P0042",3\n"P7",4\n'), written("p.csv", "P0043,3\nP7,4\n"))
    assert found == ["column '0', row 1 differs"]


def test_a_code_equals_its_label(written, tmp_path):
    labels = {"arm": {1: "drug", 2: "placebo"}}
    coded = tmp_path / "r.sav"
    pyreadstat.write_sav(pd.DataFrame({"arm": [1, 2]}), coded, variable_value_labels=labels)
    assert apart(coded, written("p.csv", "arm\ndrug\nplacebo\n")) == []
    assert apart(coded, written("p.csv", "arm\ndrug\ndrug\n")) == ["column 'arm', row 2 differs"]


def test_every_sheet_of_a_workbook(tmp_path):
    for name, last in (("r", 1.5), ("p", 2.5)):
        with pd.ExcelWriter(tmp_path / f"{name}.xlsx") as book:
            TABLE.to_excel(book, sheet_name="first")
            pd.DataFrame({"x": [last]}).to_excel(book, sheet_name="second")
    found = apart(tmp_path / "r.xlsx", tmp_path / "p.xlsx")
    assert found == ["sheet 'second', column 'x', row 1 differs"]


def test_json_and_text(written):
    theirs = written("r.json", '{"b":[1.5],"a":[1,2]}')
    assert apart(theirs, written("p.json", json.dumps({"a": [1, 2], "b": 1.5}, indent=1))) == []
    assert apart(theirs, written("p.json", '{"a":[2,1],"b":1.5}')) == ["value 1 differs"]
    note = written("r.txt", "Done\nR2 is 0.500000000001 \n")
    assert apart(note, written("p.txt", "Done\nR2 is 0.5")) == []
    assert apart(note, written("p.txt", "Done\nR2 is 0.6")) == ["line 2 differs"]


@pytest.mark.parametrize("before", ["", "x\n7\n"])
def test_a_file_that_both_append_to(written, before):
    theirs = written("r.csv", (before or "x\n") + "1.5\n")
    ours = written("p.csv", theirs.read_text() + "1.50\n")
    as_if_alone(theirs, ours, len(before))
    assert apart(theirs, ours) == []
