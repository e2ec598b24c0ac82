"""Events, updating, treatment arms and validation, as users call them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import refine_py as rp
from benchmarks.known_truth import trial
from tests.command import run
from tests.inside import forgetful
from tests.messages import mentions, says
from tests.released import stored
from tests.studies import FLAGS, read, widen

pytestmark = pytest.mark.filterwarnings("ignore::refine_py.PrivacyWarning")
ITEMS = ["item01", "item02", "item03", "item04"]
EVENTS = {"low": "sum < 4", "halved": "sum <= 50%", "high": "sum>=4", "none": "item01 == 0"}


def cohort(subjects, seed):
    """Each subject departs from their forecast in a way of their own, which lasts."""
    table, rng = rp.simulate_study(subjects, 4, 3, seed=seed), np.random.default_rng(seed)
    lasting = rng.integers(-1, 2, subjects)[table["id"].str[1:].astype(int) - 1] * (
        table["week"] > 0
    )
    return table.assign(**table[ITEMS].add(lasting, axis=0).clip(0, 3))


@pytest.fixture(scope="module")
def model():
    totals = {"sum": "item*", "average": rp.Total("item*", reverse="item02", mean=True)}
    return rp.refine_fit(read(cohort(800, 1)), ntree=100, seed=1, totals=totals, events=EVENTS)


@pytest.fixture(scope="module")
def other():
    return cohort(1500, 2)


@pytest.mark.slow
def test_a_mean_and_the_events_follow_from_the_same_forecast(model, other):
    found = model.predict(other, interval=0.9)
    turned = found["sum"] - 2 * found["item02"] + 3
    np.testing.assert_allclose(found["average"], turned / 4)
    np.testing.assert_allclose(found["low"] + found["high"], 1)
    assert (found["low"][found["sum_lower"] >= 4] <= 0.05).all()
    assert (found["low"][found["sum_upper"] < 4] >= 0.95).all()
    assert found["sum_lower"].min() == 0
    assert found["item01_upper"].max() == 3
    assert found["sum_upper"].sub(found["sum_lower"]).nunique() > 2


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os').getcwd()",
        "sum < 5 and sum > 1",
        "sum",
        "sum <= -50%",
        "summ < 5",
        "item* < 1",
    ],
)
def test_an_event_is_one_comparison(table, text):
    with pytest.raises(rp.InputError, match="the event 'it'"):
        rp.refine_fit(read(table), totals={"sum": "item*"}, events={"it": text})


def test_an_event_needs_a_name_of_its_own(table):
    with pytest.raises(rp.InputError, match=says("two columns", "'item01'")):
        rp.refine_fit(read(table), events={"item01": "item01 < 1"})


def test_an_update_uses_the_latest_earlier_visit_and_nothing_later(model, other):
    def at_twelve(table):
        return model.predict(table, interval=0.9, update=True).query("week == 12")

    found, stayed = at_twelve(other), other["id"][other["week"] == 8]
    assert set(found["id"][found["updated_from"] == "8"]) == set(stayed)
    assert found.equals(at_twelve(other[other["week"] < 12]))
    without_four = at_twelve(other[(other["week"] != 4) | ~other["id"].isin(stayed)])
    assert found.equals(without_four)
    plain = model.predict(other, interval=0.9).query("week == 12")
    assert found[list(plain)][found["updated_from"] == ""].equals(
        plain[found["updated_from"] == ""]
    )


def test_updating_gains_and_keeps_its_coverage(model, other):
    before, after = (
        model.validate(other, update=it, resamples=20).table.set_index(["visit", "item"])
        for it in (False, True)
    )
    assert after.loc[("12", "sum"), "r2"] > before.loc[("12", "sum"), "r2"] + 0.05
    assert after.loc[("12", "low"), "brier"] < before.loc[("12", "low"), "brier"]
    assert after["coverage"].min() > 0.87
    assert (after["probability"] - after["rate"]).abs().max() < 0.05


@pytest.mark.parametrize("layout", ["wide", "files", "study"])
def test_later_answers_are_read_in_any_layout(other, layout):
    table = other[other["id"] < "P0200"]
    data, options = {
        "wide": (widen(table), {"visit": None, "pattern": "{item}_w{visit}"}),
        "files": (dict(list(table.groupby("week"))[::-1]), {"visit": None}),
        "study": (table, {}),
    }[layout]
    model = rp.refine_fit(study := read(data, **options), ntree=5, seed=1)
    found = model.predict(study if layout == "study" else data, update=True)
    expected = rp.refine_fit(read(table), ntree=5, seed=1).predict(table, update=True)
    np.testing.assert_array_equal(found.iloc[:, 2:], expected.iloc[:, 2:])


def test_later_answers_that_cannot_serve_are_named(model, other):
    with pytest.warns(rp.TableWarning, match="nothing is updated"):
        model.predict(other[other["week"] == 0], update=True)
    with pytest.warns(rp.OutOfRangeWarning, match=says("'item01 at 4'", "0 to 99")):
        model.predict(
            other.assign(item01=other["item01"].mask(other.index == 1500, 99)), update=True
        )
    with pytest.warns(rp.TableWarning, match=says("visit '9'", "not")):
        model.predict(other.replace({"week": {8: 9}}), update=True)
    with pytest.raises(rp.InputError, match=says("fit", "again")):
        rp.load_model(stored.HERE / "0.1.0" / "forest.refine").predict(stored.STUDY, update=True)


@pytest.mark.slow
@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.6, 0.3, 0.1]])
def test_an_arms_interval_covers_its_true_effect(shares):
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        data, truth = trial(rng, 120, shares, items=4)
        model = rp.refine_fit(**data, learner="linear", treatment="arm", totals={"sum": "q*"})
        last = model.treatment_effects().iloc[-1]
        covered.append(last["lower"] <= truth <= last["upper"])
    assert 0.93 <= np.mean(covered) <= 0.97


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["forest", "linear", "blend", "compact"])
def test_an_arms_effect_is_not_shrunk_and_survives_saving(tmp_path, learner):
    table = rp.simulate_study(300, 4, 2, top_score=None)
    table["arm"] = np.array(["usual", "drug", "talk"])[table["id"].str[1:].astype(int) % 3]
    table[ITEMS] = table[ITEMS].sub((table["arm"] == "talk") & (table["week"] > 0), axis=0)
    options = {
        "learner": learner,
        "treatment": "arm",
        "dropout": "ignore",
        "totals": {"sum": "item*"},
        "events": {"low": "sum < 0"},
    }
    fitted = rp.refine_fit(read(table, covariates="age,arm"), ntree=20, seed=1, **options)
    fitted.save(tmp_path / "model")
    model = rp.load_model(tmp_path / "model")
    # A compact model's file has its figures as they may be shared.
    assert (str(model) == str(fitted)) == (learner != "compact")
    asked = {"interval": 0.8, "update": True}
    assert model.predict(table, **asked).equals(fitted.predict(table, **asked))

    first, last = (table[table["week"] == week].set_index("id") for week in (0, 8))
    design = (
        first[[*ITEMS, "age"]]
        .assign(one=1, **pd.get_dummies(first["arm"], drop_first=True))
        .loc[last.index]
    )
    ancova = np.linalg.lstsq(design.astype(float), last[ITEMS].sum(axis=1))[0][-2]
    effect, saved = (
        it.treatment_effects().set_index(["visit", "item", "arm"]).loc["8", "sum", "talk"]
        for it in (fitted, model)
    )
    assert (effect["effect"], effect["reference"]) == (pytest.approx(ancova), "drug")
    assert saved["effect"] == pytest.approx(round(ancova, 1) if learner == "compact" else ancova)
    under = (
        model.predict(table.drop(columns="arm"), arm="*", bounded=False)
        .query("week == 8")
        .set_index(["arm", "id"])["sum"]
    )
    # A compact model's effects have noise, which is small beside their interval.
    noise = (effect["upper"] - effect["lower"]) / 4 * (learner == "compact")
    np.testing.assert_allclose(under["talk"] - under["drug"], ancova, atol=noise)
    assert np.ptp(under["talk"] - under["drug"]) < 1e-9
    own = model.predict(table, bounded=False).query("week == 8")
    np.testing.assert_allclose(own["sum"], under[list(zip(first["arm"], first.index, strict=True))])
    parts = (
        (fitted if learner == "compact" else model)
        .contributions(table)["8"]
        .groupby("subject")
        .sum()
    )
    np.testing.assert_allclose(parts, model.predict(table).query("week == 8")[ITEMS])


def test_arms_that_cannot_be_compared_are_refused(table):
    table["twin"] = table["sex"] == "male"
    for treatment, cause in (
        ("sx", "did you mean 'sex'"),
        ("age", "2 to 12 arms"),
        ("sex", "tells the arms apart"),
    ):
        with pytest.raises(rp.InputError, match=cause):
            rp.refine_fit(read(table, covariates="age,sex,twin"), treatment=treatment)


@pytest.mark.slow
def test_validation_gives_the_scores_that_a_user_would_work_out(model, other):
    found = model.validate(other.assign(site=other["age"] // 40), by="site").table
    row = found.set_index(["group", "visit", "item"]).loc["1", "8", "item03"]
    both = (
        model.predict(other, interval=0.9)
        .query("week == 8")
        .merge(other.query("week == 8 and 40 <= age < 80"), on="id")
    )
    answers, forecasts = both["item03_y"], both["item03_x"]
    carried = other[other["week"] == 0].set_index("id")["item03"][both["id"]].to_numpy()
    expected = {
        "subjects": len(both),
        "r2": 1 - np.mean((answers - forecasts) ** 2) / answers.var(ddof=0),
        "bias": (forecasts - answers).mean(),
        "slope": np.polyfit(forecasts, answers, 1)[0],
        "coverage": answers.between(both["item03_lower"], both["item03_upper"]).mean(),
        "carry_forward_mae": np.abs(carried - answers).mean(),
    }
    assert row[list(expected)].to_dict() == pytest.approx(expected)
    error = 1.96 * (forecasts - answers).std() / np.sqrt(len(both))
    assert (row["bias_upper"] - row["bias_lower"]) / 2 == pytest.approx(error, rel=0.15)


def test_a_model_of_unnamed_matrices_is_validated_on_matrices():
    data = rp.generate_synthetic_data(200, 3, 1, 2, seed=1)
    model = rp.refine_fit(**data, ntree=20)
    with pytest.raises(rp.InputError, match="learned from 183"):
        model.validate(data)
    visit = (data := rp.generate_synthetic_data(200, 3, 1, 2, seed=2))["followups"][1]
    bias = (rp.refine_predict(model, data["Y0"])[1][visit["idx0"]] - visit["Yt"]).mean(axis=0)
    np.testing.assert_allclose(model.validate(data).table.query("visit == '2'")["bias"][:3], bias)


@pytest.mark.slow
def test_the_commands(other, tmp_path):
    other[other["id"] < "P0300"].to_csv(csv := tmp_path / "study.csv", index=False)
    flags = [
        "--mean",
        "level=item*",
        "--event",
        "calm=level<=1",
        "--treatment",
        "sex",
        "--ntree",
        20,
    ]
    said = run("fit", csv, *FLAGS, *flags, "--out", tmp_path).out
    assert (
        said.index("level held-out R2") < said.index("calm: level <= 1") < said.index("randomised")
    )
    assert "<h2>Events</h2>" in (tmp_path / "report.html").read_text(encoding="utf-8")
    model = tmp_path / "model.refine"
    run("predict", model, csv, "--update", "--arm", "male", "--out", tmp_path / "p.csv")
    assert list(pd.read_csv(tmp_path / "p.csv")) == [
        "id",
        "sex",
        "week",
        *ITEMS,
        "level",
        "calm",
        "updated_from",
    ]
    other[other["id"] >= "P0300"].to_csv(csv, index=False)
    assert "female" in run("validate", model, csv, "--by", "sex", "--out", tmp_path).out
    assert pd.read_csv(tmp_path / "validation.csv")["auc_lower"].notna().sum() == 9
    assert "P00" not in (tmp_path / "validation.html").read_text(encoding="utf-8")


def test_the_summary_and_the_report_lead_with_cautions():
    table = rp.simulate_study(200, 4, 1, top_score=None)
    first = table[table["week"] == 0]
    later = first[first["age"] > first["age"].quantile(0.6)].assign(week=4)
    later[ITEMS] += np.random.default_rng(0).normal(0, 0.05, (len(later), 4))
    model = rp.refine_fit(read(pd.concat([first, later])), ntree=50, seed=1)
    for text in (str(model), rp.report.model_report(model)):
        assert mentions(text, "worse", "carry-forward")
        assert f"({len(later)} of 200 were used)" in text
    assert f"{later['age'].mean():.2f}" in str(model)
    assert f"age</div></th><td>{later['age'].mean():.0f}<" in rp.report.model_report(model)


def test_a_verdict_gives_its_true_reason_and_noise_is_folded_away():
    baseline, answers = np.random.default_rng(0).normal(size=(2, 150, 4))
    model = rp.refine_fit(baseline, [{"Yt": answers, "idx0": range(150)}], ntree=5)
    assert mentions(rp.report.model_report(model), "<details><summary>", "coefficients", "noise")
    found = model.uncertainty()["1"]
    assert "give different matrices" in found.explanation
    agreeing = replace(found, split_half=0.9, supported=np.zeros((4, 4), dtype=bool))
    assert mentions(agreeing.explanation, "no entry", "zero")
    assert mentions(replace(agreeing, verdict="uncertain").explanation, "one split", "ten")


def test_one_patients_plot(model, other):
    seen = other[(other["id"] == other["id"].iloc[-1]) & (other["week"] <= 4)]
    forecast, answers = rp.report.plot_forecast(model, seen).lines
    np.testing.assert_array_equal(forecast.get_ydata(), model.predict(seen, update=True)["sum"])
    np.testing.assert_array_equal(answers.get_ydata(), [*seen[ITEMS].sum(axis=1), np.nan, np.nan])


def test_later_visits_are_those_of_the_model_whatever_else_the_table_holds(table):
    labels = {0: "28 weeks", 4: "36 weeks", 8: "6 weeks postpartum"}
    named = table.assign(week=table["week"].map(labels))
    model = rp.refine_fit(read(named, visits=list(labels.values())), ntree=20, seed=1)
    assert set(forgetful(model).validate(named, resamples=20).table["visit"]) == {
        labels[4],
        labels[8],
    }
    unscheduled = named.iloc[[0, 0]].assign(week="unscheduled")
    with pytest.warns(rp.TableWarning, match=says("'unscheduled'", "not")):
        found = model.predict(pd.concat([named, unscheduled]), update=True)
    assert found.equals(model.predict(named, update=True))


def test_a_patient_is_counted_once_under_several_arms(table):
    model = rp.refine_fit(read(table), ntree=20, seed=1, treatment="sex")
    table.loc[0, "item01"] = np.nan
    with pytest.warns(rp.MissingForecastWarning, match=r"for 1 subject \(id P0001\)"):
        model.predict(table, arm="*", incomplete="drop")
