import numpy as np
import pytest

import refine_py
from parity_tests.answers import TOLERANCE, answer, assert_same, distance
from parity_tests.cases import edge_cases
from parity_tests.record import load_recordings, recorded_case, sample_run, stream_in_python
from r_reference import pin

RECORDINGS = load_recordings()


def test_recordings_state_the_pinned_versions_and_hold_every_edge_case():
    assert RECORDINGS["versions"]["REFINE"] == pin.UPSTREAM_COMMIT[:7]
    assert RECORDINGS["versions"]["randomForestSRC"] in pin.SAME_TREES
    assert RECORDINGS["cases"].keys() == edge_cases().keys()


@pytest.mark.parametrize("name", RECORDINGS["cases"])
def test_case(name):
    recording = RECORDINGS["cases"][name]
    case = recorded_case(recording["input"])
    assert_same(answer(refine_py, case), recording["answer"], case.collinear)


@pytest.mark.parametrize("seed", RECORDINGS["streams"])
def test_random_stream(seed):
    for name, values in stream_in_python(int(seed)).items():
        tolerance = 1e-14 if name == "normals" else 0
        np.testing.assert_allclose(values, RECORDINGS["streams"][seed][name], rtol=tolerance)


def test_the_authors_sample_run_follows_from_the_seed_alone():
    ours, theirs = sample_run(refine_py), RECORDINGS["sample_run"]
    assert distance(ours["idx0"], theirs["idx0"]) == 0
    assert distance(ours["beta"], theirs["beta"]) <= TOLERANCE
    assert distance(ours["predictions"], theirs["predictions"]) <= TOLERANCE
    assert ours["state"] == theirs["state"]
