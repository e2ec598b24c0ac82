"""Leaving sites out, clustered errors, and adapting a model to a new site."""

import numpy as np
import pytest

import refine_py as rp
from benchmarks.simulations import clinic_trial, course, fit, long, on_fresh, ratings
from tests.command import run
from tests.digits import read_texts, true_to_digits

pytestmark = pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")
MEAN = "(mean of items)"


@pytest.fixture
def rng():
    return np.random.default_rng(24)


def clinics(rng, sizes, spread):
    """A clinic's patients stand out at baseline, and fare differently for another reason."""
    clinic = np.repeat(range(len(sizes)), sizes)
    before, after = course(rng, len(clinic), items=4)
    own = spread * rng.normal(size=(2, len(sizes), 4))
    return long(before + own[0][clinic], after + own[1][clinic], clinic=clinic)


def test_a_site_is_scored_as_a_model_without_it_would_score_it(rng):
    table = clinics(rng, [70, 60, 50, 12], 0.7)
    model = fit(table, site="clinic", learner="linear")
    assert model.z_idx.size == 0
    found = model.site_accuracy().xs("1", level="visit")
    assert found["small"].xs("sum", level="item").tolist() == [False, False, False, True]
    for site in range(4):
        other = fit(table[table["clinic"] != site], learner="linear")
        expected = on_fresh(other, table[table["clinic"] == site]).drop(MEAN)
        columns = ["subjects", "r2", "bias", "slope", "carry_forward_r2"]
        np.testing.assert_allclose(found.loc[str(site), columns], expected[columns], atol=1e-8)
        assert found.loc[str(site), "coverage"].mean() == pytest.approx(
            expected["coverage"].mean(), abs=0.08
        )


@pytest.mark.slow
@pytest.mark.parametrize("spread", [0, 0.8])
def test_the_figure_for_a_new_site_holds_and_a_gap_is_named(rng, spread):
    gaps, named = [], []
    for _ in range(8):
        model = fit(clinics(rng, [40] * 8, spread), site="clinic")
        fresh = model.validate(clinics(rng, [60] * 30, spread), site="clinic", resamples=20).table
        at_sites = fresh[(fresh["item"] == MEAN) & (fresh["group"] != "(all)")]["r2"].mean()
        gaps.append(model.summary()["site_r2"].item() - at_sites)
        named.append("clearly lower" in str(model))
    assert abs(np.mean(gaps)) < (0.2 if spread else 0.05)
    assert named == [bool(spread)] * 8


def test_many_sites_are_grouped_and_kept_in_the_file(rng, tmp_path):
    table = clinics(rng, [25, *[4] * 40], 0).astype({"clinic": str})
    table.loc[table["id"] == 30, "clinic"] = ""
    table.to_csv(csv := tmp_path / "study.csv", index=False)
    flags = "--id", "id", "--visit", "visit", "--items", "q*", "--ntree", 20, "--out", tmp_path
    shown = run("fit", csv, *flags, "--site", "clinic")
    assert "blank for 1 subject" in shown.err
    assert all(it in shown.out for it in ("at a new site", "Small sites"))
    assert "At a new site" in (tmp_path / "report.html").read_text(encoding="utf-8")
    saved = rp.load_model(tmp_path / "model.refine").site_accuracy()
    written = read_texts(tmp_path / "site_accuracy.csv")
    assert written["site"].tolist() == [*["0"] * 4, "(small sites)"]
    assert true_to_digits(written["r2"][:4], saved["r2"]["0"]) == 4
    assert saved["subjects"].sum() == 4 * 185
    run("fit", csv, *flags)
    assert not (tmp_path / "site_accuracy.csv").exists()
    with pytest.raises(rp.InputError, match="site="):
        rp.load_model(tmp_path / "model.refine").site_accuracy()


# From R's clubSandwich 0.5.8: conf_int(lm(...), "CR2", cluster = clinic), for the effects on q0
# and on the sum; and, with arm * (q0 - its mean), for the effect on q0 and the interaction.
CLUB_SANDWICH = {
    "clinics": [
        (-0.419448291, -1.191957892, 0.353061310),
        (-0.896450564, -2.446294170, 0.653393042),
        (-0.419379436, -1.191460058, 0.352701186),
        (0.024534247, -0.206767226, 0.255835721),
    ],
    "subjects": [
        (-0.185117785, -0.419732666, 0.049497096),
        (-0.386867494, -0.760898797, -0.012836192),
        (-0.185011779, -0.420011815, 0.049988257),
        (-0.109543374, -0.336933957, 0.117847209),
    ],
}


@pytest.mark.parametrize(("seed", "randomised"), list(enumerate(CLUB_SANDWICH)))
def test_clustered_intervals_are_those_of_club_sandwich(seed, randomised):
    sizes = [5, 8, 12, 20, 20, 30, 45, 9, 14]
    table = clinic_trial(np.random.default_rng(seed), sizes, randomised, 0.3)
    plain, varying = (
        fit(table, "arm", "clinic", treatment="arm", learner="linear", interaction=it)
        .treatment_effects()
        .drop(columns="subjects")
        .select_dtypes("number")
        .to_numpy()
        for it in (False, True)
    )
    found = [plain[0], plain[2], varying[0, :3], varying[0, 3:]]
    np.testing.assert_allclose(found, CLUB_SANDWICH[randomised], atol=1e-8)


@pytest.mark.slow
def test_an_idle_treatment_of_whole_clinics_is_found_one_time_in_twenty(rng):
    alarms = []
    for _ in range(300):
        table = clinic_trial(rng, [12, 20, 30, 16, 25] * 2)
        effect = fit(table, "arm", "clinic", treatment="arm", learner="linear").treatment_effects()
        alarms.append(effect.lower[0] > 0 or effect.upper[0] < 0)
    assert 0.02 < np.mean(alarms) < 0.08


SCALES = {"rating": (ratings, "sum < 8"), "measure": (lambda it: 50 + 10 * it, "sum < 300")}


@pytest.mark.slow
@pytest.mark.parametrize("shift", [0, 1])
@pytest.mark.parametrize("kind", SCALES)
def test_recalibrating_gains_where_a_site_differs_and_costs_nothing_elsewhere(
    rng, tmp_path, kind, shift
):
    answers, event = SCALES[kind]

    def site(count, shift):
        return long(
            *answers(course(rng, count, visits=3) + shift * np.array([0, 1, 1])[:, None, None])
        )

    fit(site(300, 0), events={"low": event}).save(tmp_path / "model")
    model, new, found = rp.load_model(tmp_path / "model"), site(800, shift), []
    before = on_fresh(model, new)
    for _ in range(6):
        adapted = model.recalibrate(site(30, shift))
        after, updated = (on_fresh(adapted, new, update=it) for it in (False, True))
        assert abs(after.probability["low"] - after.rate["low"]) < 0.12
        found.append(
            [after.r2[MEAN] - before.r2[MEAN], after.coverage["sum"], updated.coverage["sum"]]
        )
    assert (np.mean(found, axis=0) > [0.7 if shift else -0.01, 0.86, 0.86]).all()
    assert on_fresh(model, new).equals(before)


def test_the_command_writes_a_model_that_says_what_was_done(rng, tmp_path):
    table = long(*ratings(course(rng, 240)), clinic=np.arange(240) // 200)
    table.loc[(table["visit"] == 1) & (table["clinic"] == 1), "q0"] = 4
    table.to_csv(csv := tmp_path / "study.csv", index=False)
    study = rp.read_study(csv, id="id", visit="visit", items="q*", where={"clinic": 0})
    rp.refine_fit(study, learner="compact", ntree=20).save(old := tmp_path / "old")
    assert "input" in run("recalibrate", old, csv, "--out", old, status=1).err
    shown = run(
        "recalibrate", old, csv, "--where", "clinic=1", "--out", new := tmp_path / "new"
    ).out
    assert "recalibrated on 40 patients" in shown
    model = rp.load_model(new)
    assert model.predict(csv)["q0"].mean() == pytest.approx(4, abs=0.3)
    for page in (str(model), rp.report.model_report(model), rp.report.calculator(model)):
        assert "recalibrated on 40 patients" in page
    with pytest.raises(rp.InputError, match="at least 10 subjects"):
        model.recalibrate(table[table["id"] >= 231])
