import datetime

import numpy as np
import pandas as pd
import pytest

from refine_py.tables.files.csv_output import csv_text


def test_numbers_of_every_size_are_written_as_pandas_writes_them():
    rng, rows = np.random.default_rng(0), 120_000
    table = pd.DataFrame(
        {
            "any size": rng.normal(size=rows) * 10.0 ** rng.integers(-12, 20, rows),
            "rounded": rng.normal(size=rows).round(1) + 0.0,
            "odd": rng.choice([np.nan, np.inf, -np.inf, 0, 1e-4, 1e9 + 0.5], rows),
        }
    )
    assert csv_text(table) == table.to_csv(index=False, lineterminator="\n")


@pytest.mark.parametrize("part", [np.s_[:, :], np.s_[:0, :], np.s_[:, :1]])
def test_columns_of_every_type_are_written_as_pandas_writes_them(part):
    table = pd.DataFrame(
        {
            "text, quoted": ["x,y", 'say "no"', "two\nlines", None, " é"],
            "whole": pd.array([1, 2, None, 4, 2**62], "Int64"),
            "flag": [True, False, True, True, False],
            "day": pd.to_datetime(["2020-01-01"] * 4 + [None]),
            "single": np.float32([0.1] * 4 + [np.nan]),
            "group": pd.Categorical(["a", "a", "b", None, "c"]),
            "mixed": [1, 2.5, "x", None, datetime.date(2020, 1, 1)],
            7: None,
        }
    ).iloc[part]
    assert csv_text(table) == table.to_csv(index=False, lineterminator="\n")
