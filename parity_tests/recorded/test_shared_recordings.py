import gzip
import json
import re

import numpy as np
import pandas as pd
import pytest

import refine_py
from parity_tests.answers import COLLINEAR_TOLERANCE, TOLERANCE, answer, distance
from parity_tests.cases import Case
from parity_tests.shared import SHARED, needs_shared
from tests.command import run

pytestmark = needs_shared
FILE = SHARED / "recorded.json.gz"
CASES = json.loads(gzip.decompress(FILE.read_bytes())) if FILE.exists() else {}


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    given, expected = CASES[name], CASES[name]["expected"]
    options = {key.replace(".", "_"): value for key, value in given["args"].items()}
    inputs = [given[key] for key in ("Y0", "followups", "z_idx", "Y0_new", "seed")]
    ours = answer(refine_py, Case(*inputs, options | {"index_base": 1}))

    ranks = [int(re.search(r"rank[ =](\d+)", text)[1]) for text in expected["warnings"]]
    kinds = ["items" if "ridge" in text else "B" for text in expected["warnings"]]
    assert ours["warnings"] == [list(pair) for pair in zip(kinds, ranks, strict=True)]
    if name == "total_score_column":
        assert distance(ours["predictions"], expected["pred"]) <= COLLINEAR_TOLERANCE
        return
    for mine, theirs in (("B", "B"), ("a", "a"), ("beta", "beta"), ("predictions", "pred")):
        assert distance(ours[mine], expected[theirs]) <= TOLERANCE
    for columns, first_tree in zip(ours["split_columns"], expected["first_tree"], strict=True):
        assert (columns[: len(first_tree)] + 1).tolist() == first_tree


def test_the_command_line_gives_rs_numbers_on_a_real_study(tmp_path):
    data, recorded = SHARED / "data" / "tereco.csv", CASES["real_tereco"]
    run(
        "fit", data, "--id", "id", "--visit", "visit", "--items", "*,!group,!center",
        "--covariates", "male,age,severe", "--seed", 7, "--ntree", 25, "--out", tmp_path,
        "--incomplete", "drop", "--dropout", "ignore",
    )  # fmt: skip
    run("predict", tmp_path / "model.refine", data, "--out", tmp_path / "forecasts.csv")
    table = pd.read_csv(tmp_path / "forecasts.csv").dropna()
    rows = [recorded["Y0"].index(row) for row in recorded["Y0_new"]]
    ours = [np.array(visit.iloc[rows, 2:]) for _, visit in table.groupby("visit")]
    assert distance(ours, recorded["expected"]["pred"]) <= TOLERANCE
