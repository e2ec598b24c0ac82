"""Rows that are no further subjects or visits are named for what they are."""

import re
import shlex

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import refine_py as rp
from tests.command import run
from tests.messages import mentions, says
from tests.studies import FLAGS, assert_same_numbers, read, widen

pytestmark = pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")
ITEMS = [f"item0{number}" for number in range(1, 5)]
BY_ITEM = {"item_column": "code", "value_column": "answer"}
WINDOWS = "0=..0@0,4=1..40@28,8=41..70@56"


def tall(table):
    return table.melt(table.columns.drop(ITEMS), ITEMS, "code", "answer")


def two_informants(table):
    """Two thirds of the forms have a twin, which stands before or after it."""
    parent = table.assign(**3 - table[ITEMS], informant="a parent").sample(
        frac=2 / 3, random_state=1
    )
    both = pd.concat([table.assign(informant="the child"), parent]).sample(frac=1, random_state=2)
    return both.sort_index(kind="stable").assign(
        stamp=range(len(both)), room=lambda rows: rows["age"] % 3
    )


@pytest.mark.parametrize(
    ("layout", "reading"),
    [
        (lambda rows: rows, {}),
        (tall, BY_ITEM),
        (
            lambda rows: rows.assign(day=7 * rows.pop("week")),
            {"visit": None, "time": "day", "windows": WINDOWS},
        ),
    ],
)
def test_the_column_that_tells_repeats_apart_is_named(table, layout, reading):
    export = layout(two_informants(table))
    with pytest.raises(rp.InputError, match=says('{"informant": "the child"} to where')) as caught:
        read(export, **reading)
    assert "keep" not in str(caught.value)
    assert_same_numbers(read(export, **reading, where={"informant": "the child"}), read(table))


def test_that_advice_can_be_typed(table, csv):
    two_informants(table).to_csv(csv, index=False)
    advice = re.search('--where ".*?"', run("check", csv, *FLAGS, status=1).err)[0]
    assert mentions(run("check", csv, *FLAGS, *shlex.split(advice)).out, "Subjects", "90")


def test_no_column_is_blamed_by_chance(table):
    rng = np.random.default_rng(0)
    export = pd.concat([table, table[:3]])
    export = export.assign(**{f"other{k}": rng.integers(5, size=len(export)) for k in range(40)})
    with pytest.raises(rp.InputError, match=says("more than one row", 'keep="first"')):
        read(export)


@pytest.mark.parametrize("column", [".imp", "_Imputation_", "Imputation_", "_mi_m"])
@pytest.mark.parametrize("reading", [{}, {"keep": "first"}, {"id": "{},id"}])
def test_stacked_imputations_are_refused_however_they_are_read(table, column, reading):
    copies = [table.assign(item01=table["item01"] + k / 10, **{column: k}) for k in range(3)]
    reading = {name: value.format(column) for name, value in reading.items()}
    with pytest.raises(rp.InputError, match=says(f'{{"{column}": "0"}} to where', "imputed")):
        read(pd.concat(copies), **reading)
    assert_same_numbers(read(pd.concat(copies), where={column: 0}), read(table))


@pytest.mark.parametrize("form", ["dta", "parquet"])
def test_ids_that_single_precision_has_rounded_are_refused(table, tmp_path, form):
    path, numbers = tmp_path / f"study.{form}", table["id"].str[1:].astype(int)

    def saved(ids):
        export = table.assign(id=ids.astype(np.float32))
        export.to_stata(path, write_index=False) if form == "dta" else export.to_parquet(path)
        return path

    assert_same_numbers(read(saved(numbers + 9_000_000)), read(table))
    with pytest.raises(rp.InputError, match=says("'id'", "single precision", "as text")):
        read(saved(numbers + 310_000_000))


@pytest.mark.parametrize(
    ("real", "others"),
    [("IP Address", ["Survey Preview", "Spam", "Survey Test"]), (0, [1, 8, 2]), (16, [17, 9, 12])],
)
def test_qualtrics_previews_are_left_out_and_counted(table, real, others):
    extra = table[:3].assign(id=["", "test", "x"], Status=others)
    export = pd.concat([extra, table.assign(Status=real)]).assign(ResponseId="R_1")
    assert_same_numbers(study := read(export), read(table))
    flow = rp.refine_fit(study, ntree=2).describe().participants.flow
    assert flow["count"][flow["step"].str.contains("preview")].tolist() == [3]


def test_without_a_status_the_channel_shows_a_preview(table):
    extra = table[:2].assign(id=["a", "b"], DistributionChannel=["preview", "test"])
    export = pd.concat([extra, table.assign(DistributionChannel="email")])
    assert_same_numbers(read(export), read(table))


def test_ids_that_a_spreadsheet_has_rounded_are_named(table):
    ids = (table["id"].str[1:].astype(int) * 99_999 + 2 * 10**11).map("{:.5E}".format)
    with pytest.raises(rp.InputError, match=says("2.00000E+11", "rounded", "as text")):
        read(table.assign(id=ids))


def test_a_status_of_the_studys_own_is_left_alone(table):
    own = table.assign(status=table["age"] % 3, base=1, DTYPE="")
    for export in (own, pd.concat([own, own.iloc[:, -3:]], axis=1)):
        assert_same_numbers(read(export), read(table))


@pytest.mark.parametrize("code", [-9, -1, -99, 99, 999])
def test_a_code_for_an_unknown_visit_is_refused(table, code):
    export = pd.concat([table, table[:12].assign(week=code), table[:2].assign(week=code)])
    with pytest.raises(rp.InputError, match=says(f"'{code}'", 'visits="0,4,8"')):
        read(export)
    assert_same_numbers(read(export, visits="0,4,8"), read(table))


@pytest.mark.parametrize("screening", [-1, -7, -14])
def test_a_real_screening_visit_loads(table, screening):
    assert read(table.replace({"week": {0: screening}})).baseline == str(screening)


def with_baselines(table, pattern):
    start = table[table["week"] == 0].set_index("id")[ITEMS]
    return table.join(start.rename(columns=lambda item: pattern.format(item=item)), on="id")


def by_item(table):
    both = tall(table).merge(
        tall(table.query("week == 0"))[["id", "code", "answer"]],
        on=["id", "code"],
        suffixes=("", "0"),
    )
    return both.rename(columns={"answer0": "BASE"})


BASELINES = {
    "BASE": (by_item, BY_ITEM),
    "{item}_bl": (lambda table: with_baselines(table, "{item}_bl"), {}),
    "baseline_{item}": (lambda table: with_baselines(table, "baseline_{item}"), {}),
}


@pytest.fixture
def followed(table):
    """Nobody has a baseline alone, since such a file could not show it."""
    return table[table["id"].isin(table["id"][table["week"] == 4])].sort_values(["id", "week"])


@pytest.mark.parametrize("pattern", BASELINES)
@pytest.mark.parametrize("timed", [False, True])
def test_a_baseline_in_a_column_is_named_read_and_remembered(followed, tmp_path, pattern, timed):
    layout, reading = BASELINES[pattern]
    export = layout(followed).query("week > 0")
    if timed:
        export = export.assign(day=7 * export.pop("week"))
        reading = reading | {"visit": None, "time": "day", "windows": WINDOWS.partition(",")[2]}
    export.to_csv(csv := tmp_path / "export.csv", index=False)
    with pytest.raises(rp.InputError, match=says(f'baseline_column="{pattern}"')):
        read(csv, **reading)
    study = read(csv, **reading, baseline_column=pattern)
    assert_same_numbers(study, read(followed))
    rp.refine_fit(study, ntree=5, seed=1).save(tmp_path / "model")
    expected = rp.refine_fit(read(followed), ntree=5, seed=1).predict(followed, update=True)
    found = rp.load_model(tmp_path / "model").predict(csv, update=True)
    np.testing.assert_array_equal(found[ITEMS], expected[ITEMS])


@pytest.mark.parametrize("pattern", BASELINES)
def test_it_may_stand_beside_a_baselines_own_rows(table, pattern):
    layout, reading = BASELINES[pattern]
    reading = reading | {"items": ITEMS}
    for column in (None, pattern):
        study = read(layout(table), **reading, baseline_column=column)
        assert_same_numbers(study, read(table))
        assert study.baseline == "0"


def test_new_patients_need_only_the_baselines_columns_or_the_items(followed):
    export = with_baselines(followed, "{item}_bl")
    model = rp.refine_fit(read(export.query("week > 0"), baseline_column="{item}_bl"), ntree=5)
    expected, first = model.predict(export)[ITEMS], export.query("week == 0").drop(columns="week")
    for patients in (first.drop(columns=ITEMS), first.drop(columns=list(first.filter(like="_bl")))):
        np.testing.assert_array_equal(model.predict(patients)[ITEMS], expected)


def test_rows_that_disagree_on_the_baseline_and_a_wrong_name_are_refused(followed):
    export = by_item(followed).query("week > 0")
    with pytest.raises(rp.InputError, match=says("START", "'BASE'")):
        read(export, **BY_ITEM, baseline_column="START")
    export.loc[export.index[0], "BASE"] += 1
    with pytest.raises(rp.InputError, match=says("more than one row", "P0001", "baseline")):
        read(export, **BY_ITEM, baseline_column="BASE")
    with pytest.raises(rp.InputError, match=says("long table")):
        read(widen(followed), visit=None, pattern="{item}_w{visit}", baseline_column="BASE")


@pytest.mark.parametrize(("box", "missing"), [("nask", None), ("UNK", None), ("_99", "-99")])
def test_a_checkboxs_missing_code_blanks_the_others(table, tmp_path, box, missing):
    boxes = (table[ITEMS] > 1).set_axis([f"pain___{k}" for k in range(4)], axis=1).astype(float)
    unknown, others = table.index % 9 == 0, table.drop(columns=ITEMS)
    twin = others.join(boxes.mask(pd.Series(unknown, table.index), axis=0))
    export = twin.fillna(0).assign(**{f"pain___{box}": unknown * 1})
    pyreadstat.write_sav(export, str(path := tmp_path / "export.sav"))
    for items in ("pain___*", "pain___?"):
        assert_same_numbers(read(path, items=items, missing=missing), read(twin, items=items))
