"""What a converted model must do, whichever R code fitted it."""

import zipfile

import numpy as np

import refine_py
from parity_tests.answers import TOLERANCE, distance
from tests.command import run


def assert_converts(rds, baseline, new, expected):
    target = rds.with_suffix(".refine")
    run("convert", rds, target)
    assert (
        distance(refine_py.refine_predict(refine_py.load_model(target), new), expected) <= TOLERANCE
    )
    with zipfile.ZipFile(target) as archive:
        content = b"".join(archive.read(name) for name in archive.namelist())
    for stretch in (baseline[0], baseline[:4, 0]):
        assert np.ascontiguousarray(stretch).tobytes() not in content
