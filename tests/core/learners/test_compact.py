"""The learner that can be published: what it learns, and what it gives away."""

import numpy as np
import pytest

import refine_py as rp
from benchmarks.known_truth import nonlinear_cohort
from benchmarks.privacy import share_read_back
from refine_py.evaluation.metrics import mean_r2
from tests.command import run
from tests.messages import mentions
from tests.studies import FLAGS, read


@pytest.mark.filterwarnings("ignore::refine_py.OutOfRangeWarning")
def test_it_keeps_most_of_the_forests_gain_on_a_nonlinear_course():
    rng = np.random.default_rng(100)
    (X, Y), (new, truth) = nonlinear_cohort(rng, 600), nonlinear_cohort(rng, 2000)
    linear, forest, compact = (
        mean_r2(truth, rp.refine_predict(model, new)[0])
        for learner in ("linear", "forest", "compact")
        for model in [
            rp.refine_fit(X, [{"Yt": Y, "idx0": range(600)}], learner=learner, ntree=200, seed=1)
        ]
    )
    assert compact - linear > 0.75 * (forest - linear) > 0.1


def test_its_file_holds_no_participants_value(tmp_path):
    table = rp.simulate_study(200, 4, 2, top_score=None)
    table["age"] += np.random.default_rng(0).random(len(table))
    study = read(table)
    rp.refine_fit(study, learner="compact", ntree=20, totals={"sum": "item*"}).save(tmp_path / "m")
    assert share_read_back(tmp_path / "m", study) == 0
    with np.load(tmp_path / "m") as file:
        stored = np.concatenate([file[name].ravel() for name in file.files if name != "model.json"])
    values = table.filter(regex="item|age").to_numpy().ravel()
    # A round number may be anybody's.
    assert not np.isin(values[np.round(values, 1) != values], stored).any()


def test_small_cohorts_and_levels_are_warned_of(table):
    table["site"] = np.where(table["id"] < "P0005", "annex", np.where(table["age"] % 2, "b", "c"))
    with pytest.warns(rp.RefineWarning) as warned:
        rp.refine_fit(read(table, covariates="sex,site", visits="0,4"), learner="compact", ntree=5)
    assert [it.category for it in warned] == [rp.PrivacyWarning]
    assert mentions(str(warned[0].message), "too few", "hide")
    table["site"] = table["site"].replace("annex", "wing")
    with pytest.warns(rp.RefineWarning) as warned:
        rp.refine_fit(read(table, covariates="sex,site", visits="0,4"), learner="compact", ntree=5)
    assert mentions(str(warned[0].message), "not forecast", "'site=wing'")


@pytest.mark.slow
def test_a_forest_gets_no_calculator_and_the_advice_works(csv, tmp_path):
    command = "calculator", tmp_path / "model.refine", "--out", tmp_path / "page.html"
    run("fit", csv, *FLAGS, "--ntree", 5, "--out", tmp_path)
    said = run(*command, status=1).err
    assert "participants' answers" in said
    assert not (tmp_path / "page.html").exists()
    run("fit", csv, *FLAGS, "--ntree", 5, "--out", tmp_path, *said.split()[-2:])
    assert mentions(run(*command).err, "too few", "hide")
    assert "P00" not in (tmp_path / "page.html").read_text(encoding="utf-8")


@pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")
def test_with_more_terms_than_subjects_it_stays_with_the_blend():
    for seed in range(4):
        table = rp.simulate_study(1000, 20, 1, seed=seed)
        small, rest = (read(table[(table["id"] < "P0050") == it]) for it in (True, False))
        (visit,) = rest.cohort.visits
        blend, compact = (
            mean_r2(
                visit.values,
                rp.refine_predict(rp.refine_fit(small, learner=it, ntree=100, seed=1), rest)[0][
                    visit.rows
                ],
            )
            for it in ("blend", "compact")
        )
        assert compact > blend - 0.02
