"""A blank that another answer rules out is no missing answer, and other blanks are."""

import shlex

import numpy as np
import pandas as pd
import pytest

import refine_py as rp
from benchmarks import defaults
from benchmarks.simulations import course, long, ratings, with_blanks
from tests.command import run
from tests.messages import mentions, says
from tests.studies import assert_same_numbers

pytestmark = pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")
READING = {"id": "id", "visit": "visit", "items": "q*", "covariates": "sex"}
# Each with the words that name it, and where each item is not asked.
LOGIC = {
    "one gate": ("'q1' is 1", dict.fromkeys(["q3", "q4"], "q1 == 1")),
    "a threshold": ("'q0' is from 4 to 5", {"q2": "q0 >= 4"}),
    "two screeners": ("'q0' + 'q1' is from 2 to 4", dict.fromkeys(["q2", "q5"], "q0 + q1 < 5")),
    "a chain": ("'q0' is 1", {"q1": "q0 == 1", "q2": "q1 == 1"}),
    "a covariate": ("'sex' is 'm'", {"q5": "sex == 'm'"}),
}


def read(table, **options):
    return rp.read_study(table, **READING | options)


def gated(rules, subjects=150):
    """The table as it is exported, and the one in which a skipped item counts as 1."""
    rng = np.random.default_rng(5)
    twin = long(*1 + ratings(course(rng, subjects, visits=3)), sex=rng.choice(["f", "m"], subjects))
    export = twin.copy()
    for item, rule in rules.items():
        export.loc[twin.eval(rule), item] = np.nan
        twin.loc[twin.eval(rule), item] = 1
    return export, twin


@pytest.mark.parametrize("name", LOGIC)
@pytest.mark.parametrize("incomplete", ["use", "drop"])
def test_it_is_refused_and_the_advice_gives_the_twin(name, incomplete):
    words, rules = LOGIC[name]
    export, twin = gated(rules)
    with pytest.raises(rp.InputError, match=says(words, "skipped=")) as caught:
        read(export, incomplete=incomplete)
    advice = str(caught.value).split('skipped="')[1].split('"')[0]
    assert advice == ",".join(f"{item}=1" for item in rules)
    assert_same_numbers(read(export, skipped=advice, incomplete=incomplete), read(twin))


@pytest.mark.parametrize("name", LOGIC)
def test_a_saved_model_applies_it_to_one_patient_in_any_form(name, tmp_path):
    export, twin = gated(rules := LOGIC[name][1])
    rp.refine_fit(read(export, skipped=dict.fromkeys(rules, 1)), ntree=5).save(tmp_path / "model")
    model = rp.load_model(tmp_path / "model")
    blanks = export[list(rules)].isna().any(axis=1).groupby(export["id"]).sum()
    rows = (
        export["id"]
        == blanks[export.query("visit == 0").set_index("id").isna().any(axis=1)].idxmax()
    )
    found, expected = (model.predict(own[rows], update=True) for own in (export, twin))
    pd.testing.assert_frame_equal(found, expected)
    matrices = (read(own, accept="skip-logic").Y0 for own in (export, twin))
    np.testing.assert_array_equal(*(rp.refine_predict(model, own) for own in matrices))


def test_it_is_found_in_other_layouts_and_costs_no_form_its_window():
    export, twin = gated(LOGIC["one gate"][1])
    wide = export.pivot(index=["id", "sex"], columns="visit")
    wide = wide.set_axis([f"{item}_{visit}" for item, visit in wide], axis=1).reset_index()
    tall = export.melt(["id", "visit", "sex"], var_name="code").dropna()
    fuller = twin.assign(q1=2, visit=twin["visit"] + 0.3)
    windows = {str(visit): (visit - 0.4, visit + 0.4, visit) for visit in range(3)}
    for table, layout in (
        (wide, {"visit": None, "pattern": "{item}_{visit}"}),
        (tall, {"item_column": "code", "value_column": "value"}),
        (pd.concat([export, fuller]), {"visit": None, "time": "visit", "windows": windows}),
    ):
        found = read(table, **layout | {"items": [f"q{k}" for k in range(6)]}, skipped="q3=1,q4=1")
        assert_same_numbers(found, read(twin))


def test_it_is_found_where_nearly_everyone_skips():
    export = gated({"q4": "q0 < 5"}, subjects=100)[0]
    assert 2 < export["q4"].count() < 10
    with pytest.raises(rp.InputError, match=says("'q0' is from 1 to 4", 'skipped="q4=1"')):
        read(export)


def test_ordinary_blanks_beside_it_stay_blank():
    export, twin = gated(LOGIC["one gate"][1])
    lost = (np.arange(len(twin)) % 11 == 0) & (twin["q1"] != 1)
    export.loc[lost, ["q3", "q5"]] = twin.loc[lost, ["q3", "q5"]] = np.nan
    assert_same_numbers(read(export, skipped="q*=1"), read(twin))


@pytest.mark.parametrize("kind", ["at random", "the worst off", "abandoned", "not at that visit"])
def test_other_blanks_are_not_taken_for_it(kind):
    def refused(rng):
        table = long(*ratings(course(rng, rng.choice([40, 150, 600]), visits=3)))
        items = list(table.filter(like="q"))
        if kind == "abandoned":
            ends = np.where(rng.random(len(table)) < 0.25, rng.integers(1, 6, len(table)), 6)
            table[items] = table[items].mask(np.arange(6) >= ends[:, None])
        elif kind == "not at that visit":
            table.loc[table["visit"] == 2, "q3"] = np.nan
        else:
            table = with_blanks(rng, table, items, 0.3, worst=kind != "at random")
        return "skip-logic" in defaults.suspects_in(table, defaults.READING)

    assert not any(defaults.repeated(refused, 15, n_jobs=1))


def test_skipped_for_an_item_that_nothing_rules_out_is_refused():
    export = gated({"q2": "id % 3 == 0"})[0]
    with pytest.raises(rp.InputError, match=says("'q2'", "no other answer", "items")):
        read(export, skipped="q2=1")


@pytest.mark.parametrize("given", ["q2", "q2=none", {"q2": None}])
def test_it_takes_numbers(given):
    with pytest.raises(rp.InputError, match=says("number", "skipped")):
        read(gated({})[0], skipped=given)


def redcap_dictionary(lowest, logic="[q1] <> '1'"):
    choices = f"1, {lowest} | 2, Mild | 3, Moderate | 4, Marked | 5, Severe"
    rows = [(f"q{k}", "radio", choices, logic * (k in (3, 4))) for k in range(6)]
    headings = "Choices, Calculations, OR Slider Labels", "Branching Logic (Show field only if...)"
    return pd.DataFrame(rows, columns=["Variable / Field Name", "Field Type", *headings])


def test_a_dictionary_says_what_it_counts_as_only_if_a_choice_means_none():
    export, twin = gated(LOGIC["one gate"][1])
    with pytest.warns(rp.TableWarning, match=says("not asked", "count as 1", "'q3', 'q4'")):
        assert_same_numbers(read(export, codebook=redcap_dictionary("Not at all")), read(twin))
    with pytest.raises(rp.InputError, match=says("'q1' is 1", "skipped=")):
        read(export, codebook=redcap_dictionary("Excellent"))
    own = pd.DataFrame({"name": ["q3", "q4"], "skipped": 1})
    assert_same_numbers(read(export, codebook=own), read(twin))


def test_a_dictionarys_gate_that_the_study_lacks_is_asked_for():
    export, twin = gated(dict.fromkeys(["q3", "q4"], "id % 3 == 0"))
    export, twin = (own.assign(smoker=np.sign(own["id"] % 3)) for own in (export, twin))
    codebook = redcap_dictionary("None", "[smoker] = '1'")
    with pytest.raises(rp.InputError, match=says("'smoker'", "covariates")):
        read(export, codebook=codebook)
    reading = {"covariates": "smoker"}
    assert_same_numbers(read(export, codebook=codebook, **reading), read(twin, **reading))


def test_a_model_of_the_twin_names_such_patients_and_takes_the_flag(tmp_path):
    export, twin = gated(LOGIC["one gate"][1])
    (model := rp.refine_fit(read(twin), ntree=5)).save(tmp_path / "model")
    export.to_csv(tmp_path / "new.csv", index=False)
    command = "predict", tmp_path / "model", tmp_path / "new.csv", "--out", tmp_path / "out.csv"
    warning = run(*command).err
    assert mentions(warning, "no forecast", "'q1' is 1")
    run(*command, *shlex.split(warning.split("as in ")[1].split(". If")[0]))
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out.csv")["q0"], model.predict(twin)["q0"])
