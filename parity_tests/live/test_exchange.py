import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import r_reference
import refine_py
from r_reference import run_r


@pytest.mark.parametrize("shape", [(1, 1), (1, 6), (6, 1), (2000, 7)])
def test_doubles_cross_bit_for_bit(shape):
    bits = np.random.default_rng(0).integers(0, 2**64, shape, dtype=np.uint64)
    matrix = np.nan_to_num(bits.view(np.float64))
    back = run_r("identity", matrix)
    assert back.shape == shape
    assert back.tobytes() == matrix.tobytes()


def test_special_values_and_column_order():
    matrix = np.array([[-0.0, np.inf, 5e-324], [-np.inf, np.nan, 1.7976931348623157e308]])
    assert run_r("identity", matrix).tobytes() == matrix.tobytes()
    assert run_r("function(x) x[1, 2]", np.asfortranarray(matrix))[0] == np.inf


def test_nan_and_na_stay_distinct():
    table = pa.table({"value": [1.5, float("nan"), None]})
    seen = run_r("function(x) list(na = c(is.na(x)), nan = c(is.nan(x)))", table)
    assert seen["na"].tolist() == [False, True, True]
    assert seen["nan"].tolist() == [False, True, False]
    back = run_r("identity", table, arrow=True)["value"].to_pylist()
    assert np.isnan(back[1])
    assert back[2] is None


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"n": pd.array([3, None, -4], dtype="Int64")}),
        pl.DataFrame({"n": [3, None, -4]}),
        pa.table({"n": pa.array([3, None, -4], pa.int8())}),
    ],
    ids=["pandas", "polars", "arrow"],
)
def test_nullable_integers(frame):
    assert run_r("typeof", frame)[0] == "integer"
    assert run_r("identity", frame, arrow=True)["n"].to_pylist() == [3, None, -4]
    np.testing.assert_array_equal(run_r("identity", frame).ravel(), [3, np.nan, -4])


def test_integers_that_r_cannot_hold_become_doubles():
    values = np.array([-(2**31), 2**40])
    assert run_r("identity", values).tolist() == values.tolist()


def test_names_stay_text():
    names = ["følelse", "a b", 'x"); stop("no', "`1`"]
    frame = pd.DataFrame(np.eye(4), columns=names)
    assert run_r("colnames", frame).tolist() == names
    assert run_r("identity", frame, arrow=True).column_names == names
    assert run_r("colnames", np.eye(2)) is None


@pytest.mark.parametrize("convert", [pd.DataFrame.copy, pa.Table.from_pandas])
def test_a_numeric_categorical_crosses_as_its_values(convert):
    frame = pd.DataFrame({"dose": pd.Categorical([50, 5, None, 0]), "age": [1.5, 2, 3, 4]})
    found = r_reference.run_r("function(x) x", convert(frame))
    np.testing.assert_array_equal(found, [[50, 1.5], [5, 2], [np.nan, 3], [0, 4]])
    assert r_reference.run_r("function(x) sum(x, na.rm = TRUE)", frame["dose"])[0] == 55


@pytest.mark.parametrize("kind", [int, float])
def test_a_mask_crosses_as_na(kind):
    values = np.ma.masked_equal(np.array([[1, 999], [3, 4]], dtype=kind), 999)
    assert r_reference.run_r("function(x) which(is.na(x))", values).tolist() == [3]
    assert r_reference.run_r("function(x) which(is.na(x))", values[0]).tolist() == [2]


@pytest.mark.parametrize("seed", [2**31 - 1, 2**31, -(2**31), 2**32 + 7, 20261225123456, -(2**70)])
def test_a_seed_beyond_rs_integers_means_the_same_on_both_sides(seed):
    found = r_reference.run_r("function() stats::runif(700)", seed=seed)
    np.testing.assert_array_equal(found, refine_py.RRandom(seed).runif(700))
