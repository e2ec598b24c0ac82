import numpy as np
import pandas as pd
import pytest

import r_reference
import refine_py
from benchmarks.public_studies import STUDIES, load_study
from parity_tests.answers import TOLERANCE, answer, assert_same, distance
from parity_tests.cases import Case, edge_cases, generated_case, simulate
from parity_tests.record import load_recordings, recorded_case, sample_run
from parity_tests.shared import SHARED, needs_shared
from tests.command import run

RECORDINGS = load_recordings()


def differences(case):
    return assert_same(answer(refine_py, case), answer(r_reference, case), case.collinear)


def test_generated_case(case_seed, note_differences):
    note_differences("generated", differences(generated_case(case_seed)))


@pytest.mark.parametrize("name", edge_cases())
def test_edge_case(name, note_differences):
    case = edge_cases()[name]
    note_differences("collinear items" if case.collinear else "edge cases", differences(case))


@needs_shared
@pytest.mark.parametrize("name", STUDIES)
def test_real_study(name, request, note_differences):
    study = load_study(SHARED / "data", name)
    seed = request.config.getoption("seed") + 11
    case = Case(study.Y0, study.followups, study.z_idx, study.Y0, seed, {"ntree": 200})
    note_differences("real studies", differences(case))


@needs_shared
def test_fit_and_predict_commands_on_a_real_study(tmp_path, note_differences):
    data = SHARED / "data" / "pospsy_cesd.csv"
    run(
        "fit", data, "--id", "id", "--visit", "visit", "--items", "cesd*",
        "--covariates", "age,educ", "--seed", 5, "--out", tmp_path,
    )  # fmt: skip
    run("predict", tmp_path / "model.refine", data, "--out", tmp_path / "predictions.csv")
    written = pd.read_csv(tmp_path / "predictions.csv")

    # Reshaped here, so that R's input owes nothing to the port's reader.
    table = pd.read_csv(data).set_index("id")
    items = [name for name in table if name.startswith("cesd")]
    baseline, followups = table[table.visit == 0][[*items, "age", "educ"]], []
    for _, visit in table[table.visit > 0].groupby("visit"):
        rows = np.flatnonzero(baseline.index.isin(visit.index))
        followups.append({"Yt": visit.loc[baseline.index[rows], items], "idx0": rows})
    model = r_reference.refine_fit(baseline, followups, [20, 21], seed=5)
    ours = [visit[items].to_numpy() for _, visit in written.groupby("visit")]
    gap = distance(ours, r_reference.refine_predict(model, baseline))
    assert gap <= TOLERANCE
    note_differences("command line", {"predictions": gap})


@pytest.mark.parametrize("name", RECORDINGS["cases"])
def test_recording_is_current(name):
    recording, current = RECORDINGS["cases"][name], edge_cases()[name]
    case = recorded_case(recording["input"])
    assert (case.options, case.collinear) == (current.options, current.collinear)
    assert_same(answer(r_reference, case), recording["answer"], case.collinear)


def test_recorded_sample_run_is_current():
    live, recorded = sample_run(r_reference), RECORDINGS["sample_run"]
    assert distance(live["predictions"], recorded["predictions"]) <= TOLERANCE
    assert live["state"] == recorded["state"]


@pytest.mark.parametrize(
    "shape", [(50, 1, 1, 1), (33, 4, 3, 5), (5, 2, 1, 2), (75, 3, 1, 3), (10, 2, 0, 9)]
)
def test_generator(shape):
    ours, theirs = (it.generate_synthetic_data(*shape, seed=3) for it in (refine_py, r_reference))
    assert distance([ours["Y0"]], [theirs["Y0"]]) <= 1e-13
    for mine, expected in zip(ours["followups"], theirs["followups"], strict=True):
        assert mine["idx0"].tolist() == expected["idx0"].tolist()
        assert distance([mine["Yt"]], [expected["Yt"]]) <= 1e-13


def test_the_bridge_returns_the_ports_fields_and_passes_on_other_options():
    case = simulate(1)
    inputs = case.Y0, case.followups, case.z_idx
    ours = refine_py.refine_fit(*inputs, ntree=5, seed=1)
    extras = {"splitrule": "random", "sampsize": lambda rows: rows / 2}
    theirs = r_reference.refine_fit(*inputs, ntree=5, rf_params=extras, seed=1)
    for field in ("x_idx", "z_idx", "p_in", "dX"):
        np.testing.assert_array_equal(getattr(theirs, field), getattr(ours, field))
    used = "function(h) with(h$rf$forest, c(splitrule, nativeArray$nodeSZ[1]))"
    assert r_reference.run_r(used, theirs.h_models_list[0].handle).tolist() == ["random", "32"]


def test_both_languages_refuse_a_singular_system():
    case = edge_cases()["constant_followup_item"]
    for language, error in (
        (r_reference, r_reference.RError),
        (refine_py, refine_py.SingularSystemError),
    ):
        with pytest.warns(UserWarning, match="ridge=0"), pytest.raises(error, match="singular"):
            language.refine_fit(case.Y0, case.followups, case.z_idx, ridge=0)
