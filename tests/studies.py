"""Reading the simulated study, and telling whether two readings are the same."""

import numpy as np

from refine_py import read_study

LAYOUT = {"id": "id", "visit": "week", "items": "item*", "covariates": "age,sex"}
FLAGS = [part for name, value in LAYOUT.items() for part in (f"--{name}", value)]


def read(source, **options):
    return read_study(source, **LAYOUT | options)


def assert_same_numbers(study, expected):
    np.testing.assert_array_equal(study.Y0, expected.Y0)
    for visit, other in zip(study.followups, expected.followups, strict=True):
        np.testing.assert_array_equal(visit["Yt"], other["Yt"])
        np.testing.assert_array_equal(visit["idx0"], other["idx0"])


def widen(table, pattern="{item}_w{visit}"):
    wide = table.pivot(index=["id", "age", "sex"], columns="week")
    wide.columns = [pattern.format(item=item, visit=visit) for item, visit in wide.columns]
    return wide.reset_index()
