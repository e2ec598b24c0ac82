"""What a user's own program needs: its types of id, dicts, file objects, seeds and scorers."""

import datetime
import io
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import mean_absolute_error, root_mean_squared_error
from sklearn.model_selection import cross_val_score

import refine_py as rp
from tests.command import run
from tests.messages import says

pytestmark = pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")
READING = {"id": "id", "visit": "week", "items": "item*", "covariates": "age,sex"}


def fitted(table, **options):
    return rp.refine_fit(rp.read_study(table, **READING), ntree=10, seed=1, **options)


IDS = {
    "integer": lambda number: number,
    "long": lambda number: number + 2**60,
    "nullable": lambda number: number.astype("Int32"),
    "float": lambda number: number.astype(float),
    "digits": lambda number: number.astype(str),
    "padded": lambda number: number.map(" {:03}".format),
    "category": lambda number: number.astype("category"),
    "uuid": lambda number: number.map(lambda k: uuid.UUID(int=k)),
    "date": lambda number: number.map(lambda k: datetime.date.fromordinal(730_000 + k)),
}
VISITS = {
    "integer": lambda week: week,
    "fraction": lambda week: week / 8,
    "digits": lambda week: week.astype(str),
    "category": lambda week: week.astype(pd.CategoricalDtype([0, 4, 8], ordered=True)),
}


@pytest.mark.parametrize(
    ("ids", "visits"), [*((it, "integer") for it in IDS), *(("integer", it) for it in VISITS)]
)
def test_results_join_the_users_table(table, ids, visits):
    number = table["id"].str[1:].astype(int)
    table = table.assign(id=IDS[ids](number), week=VISITS[visits](table["week"]))
    table.loc[table.index[-1], table.columns.str.startswith("item")] = np.nan
    model, study = fitted(table), rp.read_study(table, **READING)
    first = table[table["week"] == table["week"].iloc[0]]
    later = table.drop(first.index)
    for given in (table, first, first.drop(columns="week"), study):
        forecasts = model.predict(given)
        assert forecasts["id"].dtype == table["id"].dtype
        assert len(later.merge(forecasts, on=["id", "week"])) == len(later)
    assert model.predict(table)["week"].dtype == table["week"].dtype
    assert study.ids == first["id"].tolist() == study.y.index.tolist()
    held_out = model.held_out().reset_index().rename(columns={"visit": "week"})
    assert len(held_out.merge(later, on=["id", "week"])) == len(held_out)
    assert len(study.left_out.merge(later, left_on=["id", "visit"], right_on=["id", "week"])) == 1
    for parts in (model.explain(first[:2]), model.contributions(first[:2])):
        assert parts.index.get_level_values(0).unique().tolist() == study.ids[:2]


@pytest.mark.parametrize(("form", "kind"), [("{}", np.int64), ("{:03}", str)])
def test_a_files_ids_are_numbers_only_if_nothing_is_lost(table, tmp_path, form, kind):
    table["id"] = table["id"].str[1:].astype(int).map(form.format)
    table.to_csv(path := tmp_path / "study.csv", index=False)
    fitted(path).save(stored := io.BytesIO())
    forecasts = rp.load_model(io.BytesIO(stored.getvalue())).predict(path)
    own = pd.read_csv(path, dtype={"id": kind})
    assert len(own.merge(forecasts, on=["id", "week"])) == (own["week"] > 0).sum()


def test_other_tables_and_numbered_arms(table):
    table["id"] = table["id"].str[1:].astype(int)
    table["sex"] = (table["sex"] == "male") + 1
    forecasts = fitted(pl.from_pandas(table), treatment="sex").predict(table, arm="*")
    assert len(table.merge(forecasts, on=["id", "sex", "week"])) == (table["week"] > 0).sum()


def test_the_commands_write_ids_as_they_were_typed(table, tmp_path):
    table.assign(id=table["id"].str[1:].astype(float)).to_parquet(path := tmp_path / "s.parquet")
    run(
        "fit",
        path,
        *["--id", "id", "--visit", "week", "--items", "item*", "--ntree", "10", "--out"],
        tmp_path,
    )
    assert (tmp_path / "held_out.csv").read_text().splitlines()[1].startswith("1,4,")


def test_dicts_are_forecast_as_their_table_is(table):
    model, first = fitted(table), table[table["week"] == 0][:3].copy()
    first.loc[first.index[1], "item02"] = np.nan
    expected = model.predict(first).iloc[:, 2:]
    patients = first.astype(object).where(first.notna(), None).to_dict("records")
    typed = [{k: "" if it is None else str(it) for k, it in own.items()} for own in patients]
    for given in (patients, typed, first.to_dict("list")):
        pd.testing.assert_frame_equal(model.predict(given).iloc[:, 2:], expected)
    for one in (patients[0], typed[0]):
        np.testing.assert_array_equal(model.predict(one)["item01"], expected["item01"][::3])
    assert rp.refine_predict(model, patients[0])[0][0, 0] == expected["item01"][0]
    assert len(model.explain(patients[0])) == 7
    for given, cause in (
        ([], "empty"),
        ({**patients[0], "age": [1, 2]}, "'age'"),
        ({k: it for k, it in patients[0].items() if k != "item01"}, "item01"),
    ):
        with pytest.raises(rp.InputError, match=cause):
            model.predict(given)


def test_file_objects(table, tmp_path):
    class Pipe(io.BytesIO):
        def seek(self, *_):
            raise OSError

    model = fitted(table)
    model.save(tmp_path / "model.refine")
    model.save(pipe := Pipe())
    assert pipe.getvalue() == (tmp_path / "model.refine").read_bytes()
    assert rp.load_model(Pipe(pipe.getvalue())).predict(table).equals(model.predict(table))
    with pytest.raises(rp.ModelFileError, match="seek"):
        rp.load_model(pipe)
    with pytest.raises(rp.InputError, match=says("bytes", '"wb"')):
        model.save(io.StringIO())


def test_a_forecast_advances_the_stream_as_in_r(table):
    model, streams = fitted(table), [rp.RRandom(1), rp.RRandom(1)]
    model.predict(table, seed=streams[0], interval=0.9)
    streams[1].runif(2)
    assert streams[0].state == streams[1].state


@pytest.mark.parametrize(
    ("scorer", "measure"),
    [(rp.neg_rmse_scorer, root_mean_squared_error), (rp.neg_mae_scorer, mean_absolute_error)],
)
def test_an_error_is_scikit_learns_on_those_who_answered(table, scorer, measure):
    study = rp.read_study(table, **READING)
    X, y = study.Y0, study.y
    regressor = rp.RefineRegressor(ntree=10, random_state=1).fit(X, y)
    forecasts = regressor.predict(X)
    errors = [measure(own.dropna(), forecasts[k][own.notna()]) for k, own in y.items()]
    assert y.isna().any(axis=None)
    assert scorer(regressor, X, y) == pytest.approx(-np.mean(errors))
    assert (cross_val_score(regressor, X, y, scoring=scorer, cv=2) < 0).all()
