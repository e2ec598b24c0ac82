import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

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
