"""Advice names only flags that the command has, and following it gives the clean file's result."""

import gzip
import re
import shlex

import numpy as np
import pandas as pd
import pytest
import typer

import refine_py as rp
from refine_py.cli import app
from tests.command import run
from tests.messages import says
from tests.studies import FLAGS, assert_same_numbers, read, widen
from tests.tables.test_exports import BY_ITEM, ITEMS, dated, tall

pytestmark = pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")
COMMANDS = typer.main.get_command(app).commands
ROLES = ["--id", "id", "--items", "item*", "--covariates", "age,sex"]
VISIT, TIME = ["--visit", "week"], ["--time", "day", "--windows", "0=..0@0,4=1..40@28,8=41..60@56"]


def with_strays(table, column, values):
    """In further rows, which count as blank once the strays are missing."""
    extra = table[: len(values)].assign(id=[f"X{k}" for k in range(len(values))]).astype(object)
    for row, value in enumerate(values):
        extra.loc[row, column[row % len(column)]] = value
    return pd.concat([table, extra])


def instances(table):
    return table.assign(
        week=np.where(table["week"], "follow_up_arm_1", "baseline_arm_1"),
        redcap_repeat_instance=table["week"].map({0: "", 4: "1", 8: "2"}),
    )


def carried_forward(table):
    left = table[:90][~table["id"][:90].isin(table["id"][table["week"] == 8])]
    return tall(pd.concat([table, left.assign(week=8, DTYPE="WOCF")]))


# Each export, the flags to start with, and the flag whose advice is to be followed.
FAULTS = {
    "REDCap's codes": (lambda it: with_strays(it, ITEMS, ["UNK", "NI", "QI"]), VISIT, "--missing"),
    "those as groups": (lambda it: with_strays(it, ["sex"], ["ASKU", "NAVU"]), VISIT, "--missing"),
    "day first": (
        lambda it: dated(it).assign(day=lambda it: it["day"].dt.strftime("%d/%m/%Y")),
        [*TIME, "--since", "first"], "--date-format",
    ),
    "ages in days": (lambda it: it.assign(day=365 * it["age"] + 7 * it["week"]), TIME, "--since"),
    "instances": (instances, VISIT, "--visit"),
    "filled in": (
        carried_forward, [*VISIT, "--item-column", "code", "--value-column", "answer"], "--where",
    ),
}  # fmt: skip


def flags_named(command, message):
    named = set(re.findall(r"(?<![\w-])--[a-z-]+", message))
    assert named <= {flag for it in COMMANDS[command].params for flag in it.opts}, message
    return named


def advice(command, flag, *arguments):
    try:
        done = run(command, *arguments)
        message = done.err + done.out.partition("Settle this")[2]
    except AssertionError:
        message = run(command, *arguments, status=1).err
    assert flag in flags_named(command, message)
    return shlex.split(re.search(rf'{flag} ("[^"]*"|[^\s.;]+)', message)[0])


@pytest.mark.slow
@pytest.mark.parametrize("name", FAULTS)
def test_following_it_gives_the_clean_study(table, csv, tmp_path, name):
    export, layout, flag = FAULTS[name]
    export(table).to_csv(csv, index=False)
    remedy = advice("check", flag, csv, *ROLES, *layout)
    quick = "--ntree", 5, "--seed", 1, "--resamples", 0, "--out", tmp_path
    run("fit", csv, *ROLES, *layout, *remedy, *quick)
    clean = rp.refine_fit(read(table), ntree=5, seed=1)
    np.testing.assert_array_equal(
        rp.load_model(tmp_path / "model.refine").beta_list, clean.beta_list
    )
    if name not in ("those as groups", "instances"):
        clean.save(tmp_path / "clean")
        arguments = tmp_path / "clean", csv, *layout, "--out", tmp_path / "found.csv"
        # Later rows matter only to an update.
        asked = ["--update"] if name == "filled in" else []
        run("predict", *arguments, *advice("predict", flag, *arguments, *asked))
        found = pd.read_csv(tmp_path / "found.csv").query("id < 'X'")
        np.testing.assert_allclose(found[ITEMS], clean.predict(table)[ITEMS])


@pytest.mark.slow
@pytest.mark.parametrize("command", ["predict", "validate"])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda it: it.assign(item01="Often"),
        lambda it: it.assign(age="old"),
        lambda it: it.drop(columns="item02"),
        lambda it: it.drop(columns="sex"),
        lambda it: it.drop(columns="week"),
        lambda it: it.assign(week=it["week"] + 4),
        lambda it: pd.concat([it, it]),
        widen,
        tall,
    ],
)
def test_a_models_commands_name_only_their_own_flags(table, csv, tmp_path, command, spoil):
    rp.refine_fit(read(table), ntree=5).save(tmp_path / "model")
    spoil(table).to_csv(csv, index=False)
    refusal = run(command, tmp_path / "model", csv, "--out", tmp_path / "out", status=1).err
    assert flags_named(command, refusal)
    assert "leave it out" not in refusal


def test_imputing_is_advised_only_where_it_would_help(table):
    for blank, advised in ((ITEMS[:1], True), (ITEMS[:3], False)):
        gaps = table.assign(**{it: table[it].mask(table.index == 0) for it in blank})
        assert ("impute" in read(gaps, incomplete="drop").notices[0].message) == advised


@pytest.mark.parametrize("names", ["w{visit}_{item}", "{item}_{visit}"])
def test_a_file_for_each_wave(table, names):
    waves = [
        rows.drop(columns=["week", *["age", "sex"] * bool(week)]).rename(
            columns={it: names.format(item=it, visit=week) for it in ITEMS}
        )
        for week, rows in table.groupby("week")
    ]
    columns = names.format(item="item*", visit="?")
    with pytest.raises(rp.InputError, match=re.escape(f'pattern="{names}"')):
        read(waves, visit=None, items=columns)
    for items, files in (("item*", waves[::-1]), (columns, waves)):
        study = read(files, visit=None, items=items, pattern=names)
        assert_same_numbers(study, read(table))
    model, plain = (rp.refine_fit(it, ntree=5, seed=1) for it in (study, read(table)))
    assert model.predict(waves, update=True)[ITEMS].equals(plain.predict(table, update=True)[ITEMS])
    assert model.predict(waves[0])[ITEMS].equals(plain.predict(table)[ITEMS])


def test_two_instruments_at_different_visits(table):
    wide = widen(table.rename(columns={it: f"q_{it[-1]}" for it in ITEMS}), "{item}_{visit}")
    wide = wide.drop(columns=["q_3_8", "q_4_8"])
    with pytest.raises(rp.InputError, match='visits="0,4,8"'):
        read(wide, visit=None, items=None, pattern="{item}_{visit}")
    study = read(wide, visit=None, items=None, pattern="{item}_{visit}", visits="0,4,8")
    assert study.items == ["q_1", "q_2", "q_3", "q_4"]


@pytest.mark.parametrize(
    "labels",
    [
        ("Acute week 2", "Acute week 6", "Maintenance week 1"),
        ("Baseline", "Week 6", "Follow-up week 2"),
        ("0m", "30m", "4h"),
    ],
)
@pytest.mark.parametrize("order", ["week", "label"])
def test_phases_that_may_count_from_their_own_start(table, labels, order):
    rows = table.assign(label=table["week"].map(dict(zip((0, 4, 8), labels, strict=True))))
    rows = rows.sort_values(["id", order])
    with pytest.raises(rp.InputError, match=says("visits=", "visit-order")):
        read(rows, visit="label")
    study = read(rows, visit="label", visits=labels)
    assert not study.notices
    assert_same_numbers(study, read(table))


def test_redcaps_lettered_events_and_repeating_forms(table):
    arm = (1 + table["age"] % 2).astype(str)
    events = table["week"].map({0: "baseline_arm_", 4: "follow_arm_", 8: "follow_arm_"}) + arm
    assert_same_numbers(
        read(table.assign(week=events + np.where(table["week"] == 8, "b", ""))), read(table)
    )
    people = table[:90][["id", "age", "sex"]]
    forms = table.assign(week=table["week"] // 4 + 1).drop(columns=["age", "sex"])
    assert_same_numbers(read(pd.concat([people, forms])), read(table))


def test_item_codes_in_another_case_are_the_same_unless_both_are_answered(table):
    rows = tall(table)
    shouted = rows.assign(code=rows["code"].mask(rows["age"] % 2 == 0, rows["code"].str.upper()))
    assert_same_numbers(read(shouted, items=ITEMS, **BY_ITEM), read(table))
    both = rows.replace({"code": {"item02": "ITEM01"}})
    assert_same_numbers(read(both, **BY_ITEM), read(table))
    other = rows[:1].assign(id="X", code="mood")
    assert read(pd.concat([rows, other]), **BY_ITEM).left_out["id"].tolist() == ["X"]


@pytest.mark.parametrize("value", [-(2**31), "#REF!", "#DIV/0!"])
@pytest.mark.parametrize("column", ["age", "sex", "item01"])
def test_what_programs_write_for_no_value(table, column, value):
    spoiled = table.assign(**{column: table[column].mask(table.index == 0, value)})
    assert_same_numbers(read(spoiled, incomplete="drop"), read(table[1:], incomplete="drop"))


def test_rs_integer_na_in_a_frame_of_numbers(table):
    study = read(table, incomplete="drop")
    frame = study.Y0.astype("int32")
    frame.iloc[0, 4] = -(2**31)
    assert np.isnan(rp.refine_predict(rp.refine_fit(study, ntree=5), frame)[0][0]).all()


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("a.csv.gz", lambda it: gzip.compress(it.to_csv().encode()), "gzip"),
        ("a.json", lambda it: it.to_json(orient="records").encode(), "JSON"),
        ("a.xls", lambda it: it.to_html().encode(), "HTML"),
        ("a.csv", lambda it: it.to_parquet(), "ending .parquet"),
    ],
)
def test_a_file_whose_ending_misleads_is_named(table, tmp_path, name, write, cause):
    (tmp_path / name).write_bytes(write(table))
    assert cause in run("check", tmp_path / name, *FLAGS, status=1).err


def test_text_under_a_workbooks_ending_is_read(table, tmp_path):
    table.to_csv(tmp_path / "export.xls", sep="\t")
    assert_same_numbers(read(tmp_path / "export.xls"), read(table))


def test_latin_1_that_is_windows_1252_is_named(table, csv):
    table.assign(sex=table["sex"] + " €").to_csv(csv, encoding="cp1252")
    assert "cp1252" in read(csv, encoding="latin1").notices[0].message


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("items", ["item*", ITEMS, "Mood*"])
def test_a_second_header_is_named(table, tmp_path, suffix, items):
    top = [[*table.columns[:4], "Mood lately", None, None, None], [None] * 4 + ITEMS]
    rows, path = pd.DataFrame(top + table.to_numpy().tolist()), tmp_path / f"study.{suffix}"
    (rows.to_csv if suffix == "csv" else rows.to_excel)(path, index=False, header=False)
    with pytest.raises(rp.InputError, match=says("second header")):
        read(path, items=items)


@pytest.mark.parametrize("items", [2, 4, 12])
def test_copied_subjects_are_named_and_chance_matches_are_not(items):
    for seed in range(5):
        table = rp.simulate_study(600, items, 2, seed=seed)
        assert not read(table, covariates=None).notices
    copies = table[table["id"] <= "P0060"].assign(id=lambda it: it["id"] + "b")
    if items > 2:
        with pytest.raises(rp.InputError, match=r"same answers.*(P\d+) = \1b"):
            read(pd.concat([table, copies]))
        study = read(pd.concat([table, copies]), accept="copies")
        assert not any("P00" in it.message for it in study.notices)
