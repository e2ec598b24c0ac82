import cProfile

import numpy as np
import pandas as pd
import pytest

import refine_py as rp


def calls_to_read(items, covariates):
    rng, subjects = np.random.default_rng(0), 300
    table = {"id": np.tile(np.arange(subjects), 2), "week": np.repeat([0, 4], subjects)}
    table |= {f"item{k:03}": rng.integers(0, 4, 2 * subjects) for k in range(items)}
    for k in range(covariates):
        table[f"z{k:03}"] = np.tile(rng.choice(["a", "b"] if k % 2 else [0, 1], subjects), 2)
    with cProfile.Profile() as profile:
        rp.read_study(pd.DataFrame(table), id="id", visit="week", items="item*", covariates="z*")
    return sum(entry.callcount for entry in profile.getstats())


@pytest.mark.parametrize(("few", "many"), [((20, 1), (200, 1)), ((5, 20), (5, 200))])
def test_ten_times_the_columns_take_about_ten_times_the_calls(few, many):
    # The first reading imports modules.
    calls_to_read(*few)
    assert calls_to_read(*many) < 15 * calls_to_read(*few)
