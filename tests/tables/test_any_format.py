"""One study, with groups as numbers, missing codes and missing ids, reads alike in any format."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import refine_py as rp
from tests.studies import assert_same_numbers
from tests.writers import WRITERS

pytestmark = pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")
FILES = WRITERS | {
    "csv": lambda table, path: table.to_csv(path, index=False, na_rep="NA"),
    "txt": lambda table, path: table.to_csv(path, index=False, sep=";", decimal=","),
}
FRAMES = {
    "pandas": lambda table: table.convert_dtypes(),
    "text": lambda table: table.map(str, na_action="ignore"),
    "Arrow": pa.table,
    "Polars": pl.from_pandas,
    "lazy": lambda table: pl.from_pandas(table).lazy(),
}
LAYOUT = {"id": "id", "visit": "week", "items": "item*", "covariates": "age,sex,site"}


def by_value(keys):
    """Each format has its own types for ids and visits, which the results keep."""
    return [key if str(key).startswith("P") else float(key) for key in keys]


def with_plain_keys(table):
    return table.assign(**{k: by_value(table[k]) for k in ("id", "week", "visit") if k in table})


@st.composite
def studies(draw):
    """A table as exported, its missing code, and the same study as plain text and blanks."""
    random = np.random.default_rng(seed := draw(st.integers(0, 10_000)))
    table = rp.simulate_study(40, 3, 2, seed=seed).astype({"id": object, "sex": object})
    number = table["id"].str[1:].astype(int)
    sites = draw(st.lists(st.integers(0, 30), min_size=2, max_size=3, unique=True))
    table["site"] = np.array(sites, dtype=float)[number % len(sites)]
    table["age"] += draw(st.sampled_from([0, 0.5]))
    plain = table.assign(site=table["site"].astype(int).astype(str))
    if draw(st.booleans()):
        table["id"] = number + draw(st.sampled_from([0, 10**12]))
        plain["id"] = table["id"].astype(str)
    code = draw(st.sampled_from([999, -99, 777]))
    for column in ("item01", "item03", "age", "site"):
        gaps = random.random(len(table)) < 0.03
        table[column] = table[column].mask(gaps, draw(st.sampled_from([code, np.nan])))
        plain[column] = plain[column].mask(gaps)
    lost = np.isin(range(len(table)), random.choice(len(table), draw(st.integers(0, 3))))
    table["id"] = table["id"].mask(lost, None)
    return table, code, plain[~lost]


@pytest.mark.slow
@pytest.mark.parametrize("form", [*FILES, *FRAMES])
@given(studies())
@settings(max_examples=8)
def test_the_study_and_its_forecasts_are_the_same(tmp_path_factory, form, drawn):
    table, code, plain = drawn
    if form in FILES:
        FILES[form](table, data := tmp_path_factory.getbasetemp() / f"any.{form}")
    else:
        data = FRAMES[form](table)
    study = rp.read_study(data, **LAYOUT, categorical="site", missing=code)
    expected = rp.read_study(plain, **LAYOUT, categorical="site")
    assert_same_numbers(study, expected)
    assert by_value(study.ids) == by_value(expected.ids)
    assert with_plain_keys(study.left_out).equals(with_plain_keys(expected.left_out))
    model = rp.refine_fit(expected, ntree=3, seed=1)
    forecasts = model.predict(data, missing=code), model.predict(plain)
    pd.testing.assert_frame_equal(*map(with_plain_keys, forecasts))
