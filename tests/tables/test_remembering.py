"""A model reads a table as it read its own, and every argument overrides that."""

import functools
import inspect

import numpy as np
import pandas as pd
import pytest
import typer
from hypothesis import given, settings
from hypothesis import strategies as st

import refine_py as rp
from refine_py.cli import app
from refine_py.tables.arguments import ABOUT
from tests.command import run
from tests.messages import mentions, says
from tests.studies import FLAGS, read, widen
from tests.tables.test_exports import BY_DATE, BY_ITEM, EXPORTS, ITEMS, dated, redcap, tall

pytestmark = pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")


def fitted(data, folder=None, **options):
    model = rp.refine_fit(read(data, **options), ntree=5, seed=1)
    if folder is not None:
        model.save(folder / "model")
    return rp.load_model(folder / "model") if folder else model


def numbers(forecasts):
    return forecasts.iloc[:, 2:].select_dtypes("number").to_numpy()


def test_every_command_that_reads_a_table_takes_every_argument():
    commands = typer.main.get_command(app).commands
    for name in ("check", "fit", "evaluate", "compare", "predict", "validate", "recalibrate"):
        assert set(ABOUT) <= {it.name for it in commands[name].params}
    for function in (rp.read_study, rp.RefineModel.predict, rp.RefineModel.validate):
        assert set(ABOUT) <= set(inspect.signature(function).parameters)
    with pytest.raises(TypeError, match="did you mean 'items'"):
        rp.read_study("study.csv", item="q*")


@pytest.mark.parametrize("name", EXPORTS)
def test_a_model_of_any_layout_reads_any_other(table, name):
    export, options = EXPORTS[name]
    plain = fitted(table)
    expected, layout = numbers(plain.predict(table)), {"visit": "week"} | options
    first = read(export(table), **options).baseline
    assert np.array_equal(numbers(plain.predict(export(table), baseline=first, **layout)), expected)
    back = fitted(export(table), **options).predict(table, visit="week", items="item*", baseline=0)
    assert np.array_equal(numbers(back), expected)


def test_a_remembered_filter_is_named_replaced_and_lifted(table, csv, tmp_path):
    model = fitted(table, tmp_path, where={"sex": "male"}, covariates="age")
    men = (table["sex"][:90] == "male").sum()
    with pytest.warns(rp.TableWarning, match=r"where sex is male.*where=\{\}"):
        found = model.predict(table)
    assert found["id"].tolist() == 2 * table["id"][:90].tolist()
    assert found["item01"].notna().tolist() == 2 * (table["sex"][:90] == "male").tolist()
    assert len(model.predict(table, where={})) == 180
    assert len(model.predict(table, where={"sex": "female"})) == 2 * (90 - men)
    with pytest.raises(rp.InputError, match="where sex is male"):
        model.predict(table[table["sex"] == "female"])
    (table := rp.simulate_study(90, 4, 2, seed=4)).to_csv(csv, index=False)
    command = "validate", tmp_path / "model", csv, "--resamples", 20, "--out", tmp_path / "out"
    assert "--all-rows" in run(*command).err
    assert "--all-rows" in (tmp_path / "out" / "validation.html").read_text()
    assert not run(*command, "--all-rows").err
    scored = pd.read_csv(tmp_path / "out" / "validation.csv")["subjects"].max()
    assert scored == (table["week"] == 4).sum()


SAVED = {
    "encoding": ({"encoding": "cp1252"}, {"encoding": "cp1252"}),
    "UTF-16": ({"encoding": "utf-16"}, {"encoding": "utf-16"}),
    "sep": ({"sep": "~"}, {"sep": "~"}),
    "thousands": ({"sep": "\t"}, {"decimal": ","}),
}


@pytest.mark.parametrize("name", SAVED)
def test_how_a_file_was_saved_is_remembered_but_not_imposed(table, csv, tmp_path, name):
    saving, options = SAVED[name]
    table = table.assign(sex=table["sex"].replace("female", "féminin"), age=table["age"] + 1000)
    own = table.assign(age=table["age"].map("{:,}".format).str.replace(",", "."))
    (own if name == "thousands" else table).to_csv(csv, index=False, **saving)
    model, expected = fitted(csv, tmp_path, **options), fitted(table).predict(table)
    assert model.predict(csv).equals(expected)
    table.to_csv(csv, index=False, float_format="%.3f")
    assert model.predict(csv).equals(expected)
    table.assign(age=table["age"] + 0.0).to_csv(csv, index=False, sep="\t")
    assert model.predict(csv).equals(expected)


def test_the_sheet_is_remembered(table, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        table[:9].to_excel(book, sheet_name="pilot")
        table.to_excel(book, sheet_name="main")
    model = fitted(path, tmp_path, sheet="main")
    assert (len(model.predict(path)), len(model.predict(path, sheet="pilot"))) == (180, 18)
    table[:5].to_excel(path)
    assert len(model.predict(path)) == 10


def test_columns_of_other_names_are_matched_in_turn_and_said_to_be(table):
    model, other = fitted(table), table.rename(columns=lambda it: it.replace("item", "phq"))
    other = other.rename(columns={"age": "years"})
    with pytest.warns(rp.TableWarning, match="'phq01' as 'item01'"):
        found = model.predict(other, items="phq*", covariates="years,sex")
    assert found.equals(model.predict(table))
    with pytest.raises(rp.InputError, match=says("model's order")):
        model.predict(other, items="phq*", covariates="sex,years")
    assert model.predict(table, items=ITEMS[::-1]).equals(found)


def test_missing_codes_add_to_the_models_until_they_are_cleared(table):
    model, new = fitted(table, missing=9), table[:3].assign(item01=[9, 8, 1])
    for missing, blank in ((None, 1), (8, 2), ("", 0)):
        found = model.predict(new, missing=missing, accept="far-values", incomplete="drop")
        assert found["item01"].isna().sum() == 2 * blank


def by_file(table):
    return {week: rows.drop(columns="week") for week, rows in table.groupby("week")}


@pytest.mark.parametrize(
    ("export", "options"),
    [
        (widen, {"visit": None, "pattern": "{item}_w{visit}"}),
        (by_file, {"visit": None}),
        (pd.DataFrame, {}),
    ],
)
@pytest.mark.parametrize("shift", [4, 12])
def test_a_later_visit_is_never_taken_for_the_models_baseline(table, export, options, shift):
    model, later = fitted(export(table), **options), table.assign(week=table["week"] + shift)
    for data, how in ((later, {"visit": "week"}), (by_file(later), {})):
        for ask in (model.predict, model.validate):
            with pytest.raises(rp.InputError, match=says("no visit '0'", "baseline")):
                ask(data, **how)
        found = model.predict(data, baseline=shift, **how)
        assert np.array_equal(numbers(found), numbers(model.predict(export(table))))


def test_nor_is_an_earlier_one(table):
    with pytest.raises(rp.InputError, match="no visit '4'"):
        fitted(table, baseline=4).predict(table[table["week"] != 4])


def with_enrolment(table):
    """Only some baselines repeat the age."""
    rows = redcap(table)
    ages = rows["id"].map(table.groupby("id")["age"].first())
    return rows.assign(age=rows["age"].fillna(ages.where(ages % 3 == 0)))


def boxes(table):
    ticked = (table[ITEMS] > 1).astype(int).rename(columns=lambda name: f"sym___{name[-1]}")
    return table.drop(columns=ITEMS).join(ticked).assign(sym_complete=2 * ticked.any(axis=1))


def screened(table):
    early = table[table["age"] % 4 > 0].drop_duplicates("id").assign(week=-3)
    return dated(pd.concat([early.assign(**dict.fromkeys(ITEMS, np.nan)), table]))


LAYOUTS = {name: EXPORTS[name] for name in EXPORTS if name != "words"} | {
    "long": (pd.DataFrame, {}),
    "enrolment": (with_enrolment, {}),
    "checkboxes": (boxes, {"items": "sym___*"}),
    "screening": (screened, BY_DATE),
    "absent rows": (lambda it: tall(it).dropna(subset="answer"), BY_ITEM),
}


@functools.cache
def fitted_on(name, incomplete):
    export, options = LAYOUTS[name]
    return fitted(export(rp.simulate_study(40, 4, 2)), incomplete=incomplete, **options)


@pytest.mark.slow
@pytest.mark.parametrize("name", LAYOUTS)
@settings(max_examples=8, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**16), incomplete=st.sampled_from(["drop", "impute"]))
def test_no_ones_forecast_depends_on_who_else_is_in_the_file(name, seed, incomplete):
    export, generator = LAYOUTS[name][0], np.random.default_rng(seed)
    model = fitted_on(name, incomplete)
    new = rp.simulate_study(12, 4, 2, seed=seed)
    new[ITEMS] = new[ITEMS].mask(generator.random((len(new), 4)) < 0.1)
    new.loc[generator.random(len(new)) < 0.15, ITEMS] = np.nan
    data = export(new[generator.random(len(new)) > 0.1])

    def forecasts(rows):
        try:
            return model.predict(rows, update=True).dropna().set_index("id")
        except rp.InputError as error:
            # Nobody there has a baseline.
            assert "baseline" in str(error) or mentions(str(error), "no row", "answers")  # noqa: PT017
            return pd.DataFrame()

    together = forecasts(data)
    assert len(together)
    for size in (1, 1, 1, 3):
        some = generator.choice(data["id"].unique(), size, replace=False)
        found, expected = (
            forecasts(data[data["id"].isin(some)]),
            together[together.index.isin(some)],
        )
        assert list(found.index) == list(expected.index)
        np.testing.assert_allclose(numbers(found).ravel(), numbers(expected).ravel(), atol=1e-12)


def test_evaluate_scores_a_total(table, csv, tmp_path):
    flags = "--methods", "carry-forward", "--resamples", 2, "--seed", 1, "--n-jobs", 1
    totals = "--total", "sum=item*", "--total", "one=item01", "--event", "calm=sum<3"
    shown = run("evaluate", csv, *FLAGS, *flags, *totals, "--out", tmp_path / "out")
    assert "sum: r2" in shown.out
    assert mentions(shown.err, "events", "not scored")
    assert "sum, R²" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    found = pd.read_csv(tmp_path / "out" / "results.csv")
    # Carried forward, the total scores as an item that is that total.
    alone = read(table.assign(total=table[ITEMS].sum(axis=1)), items="total")
    expected = rp.evaluate(alone, "carry-forward", resamples=2, seed=1, n_jobs=1).results
    np.testing.assert_allclose(found["sum: r2"], expected["r2"])
    other = run("evaluate", csv, *FLAGS, *flags, "--out", tmp_path / "out", status=1)
    assert "other options" in other.err
