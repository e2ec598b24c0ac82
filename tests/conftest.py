import gc

import matplotlib
import pytest
from hypothesis import settings

import refine_py

# Python would search all that pandas, Numba and earlier tests hold for cycles, many times a test.
gc.set_threshold(100_000, 20, 100)
matplotlib.use("agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture
def table():
    return refine_py.simulate_study(subjects=90, items=4, visits=2, seed=3)


@pytest.fixture
def csv(table, tmp_path):
    table.to_csv(tmp_path / "study.csv", index=False)
    return tmp_path / "study.csv"


@pytest.fixture
def data():
    generated = refine_py.generate_synthetic_data(80, 3, 2, 2, seed=1)
    for visit in generated["followups"]:
        visit["Yt"] += 3
    return generated
