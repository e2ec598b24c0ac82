"""Two studies differ by one person. Their shareable outputs must not tell what that person said."""

import io

import numpy as np
import pytest

import refine_py as rp
from benchmarks import differencing
from benchmarks.differencing import ITEMS, PEOPLE, person_of, ratings, study_with
from benchmarks.simulations import course, long
from tests.inside import file_of
from tests.messages import mentions, says

pytestmark = pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")
# Thousands of lists are tried on eight people, so the best is well above its long-run value.
TELLING = 0.8


def compact(table, covariates=None, incomplete="drop", **options):
    reading = {"covariates": covariates, "incomplete": incomplete, "accept": "far-values"}
    study = rp.read_study(table, id="id", visit="visit", items="q?", **reading)
    return rp.refine_fit(study, learner="compact", ntree=20, seed=1, **options)


@pytest.mark.slow
def test_no_list_of_figures_differs_by_the_persons_answers():
    found = differencing.attack(120, 8, 20)
    assert {kind: it for kind, it in found.items() if it[0] > TELLING} == {}


def test_the_same_attack_reads_every_person_from_exact_figures():
    found = differencing.attack(120, 8, 20, differencing.exact)
    assert min(found[kind][0] for kind in PEOPLE) > 0.99


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{}, {"incomplete": "use", "dropout": "adjust", "treatment": "arm", "interaction": True}],
)
def test_a_compact_model_is_the_same_whatever_a_few_said_of_a_rare_symptom(options):
    answers, forecasts = ratings(np.random.default_rng(1), 120), []
    answers[:, ::7, 0] = np.nan
    patients = study_with(ratings(np.random.default_rng(2), 20), None, "").assign(
        q8=np.arange(60) % 5
    )
    for people, answer in ((0, 0), (1, 1), (1, 4), (5, 2)):
        answers[:, 1 : people + 1, -1] = answer
        model = compact(
            study_with(answers, None, "")[:-15], "arm", events={"any": "q8 > 0"}, **options
        )
        forecasts.append(model.predict(patients, interval=0.9, update=True))
        assert forecasts[-1].equals(forecasts[0])
        assert model.codebook.set_index("name").loc["q8", ["lowest", "highest"]].tolist() == [0, 4]
    assert (forecasts[0]["q8"] == 0).all()
    answers[:, 1:10, -1] = 4
    nine = compact(study_with(answers, None, ""), "arm", **options).predict(patients, update=True)
    # Without blanks, 102 of the 120 people are left.
    np.testing.assert_allclose(nine["q8"], 10 / (120 if options else 102))
    assert forecasts[0]["any"].between(0.02, 0.08).all()
    assert model.predict(patients.assign(q8=0))[ITEMS].equals(model.predict(patients)[ITEMS])


@pytest.mark.parametrize("level", ["a", "x"], ids=["the reference", "another"])
def test_a_rare_level_is_no_predictor(level):
    def gap(answers):
        rows[:, 0, :-1] = answers
        model = compact(table := long(*rows, sex=[level, *np.resize(["f", "m"], 149)]), "sex")
        own, others = (model.predict(table.assign(sex=it))[ITEMS].mean() for it in (level, "f"))
        return (own - others).to_numpy()[:-1]

    rows, said = ratings(np.random.default_rng(3), 150), np.resize([0, 4], 8)
    assert np.abs(gap(said) - gap(4 - said)).max() < 0.05


def test_a_symptom_that_is_rare_only_among_those_who_came_is_no_predictor():
    answers = ratings(np.random.default_rng(4), 150)[:2]
    answers[0, :20, -1] = 3
    table = long(*answers).query("visit == 0 or id >= 19")
    model = compact(table)
    first, second = (model.predict(table.assign(q8=it), interval=0.9) for it in (0, 3))
    assert first.equals(second)


def test_no_stored_number_moves_with_how_far_out_an_outlier_is():
    answers, files = 50 + 10 * course(np.random.default_rng(5), 100, 4, 3), []
    for far in (200, 5000):
        answers[:, 0, 1] = far
        model = compact(long(*answers, age=[far, *range(1, 100)]), "age")
        files.append(np.load(io.BytesIO(file_of(model))))
    for name in (it for it in files[0].files if it.startswith("model/")):
        np.testing.assert_array_equal(files[0][name], files[1][name], name)


@pytest.mark.slow
def test_knowing_a_persons_baseline_does_not_give_their_later_answers():
    rng, pairs = np.random.default_rng(6), []
    before = compact(study_with(others := ratings(rng, 150)[:2], None, ""))
    for _ in range(20):
        person = person_of(rng, "ordinary")[:2]
        models = before, compact(study_with(others, person, ""))
        first, second = (rp.refine_predict(it, person[:1])[0][0, :-1] for it in models)
        pairs.append([second - first, person[1, :-1] - first])
    assert np.corrcoef(*np.hstack(pairs))[0, 1] < 0.5


def test_a_visit_of_fewer_than_ten_is_left_out_or_refused():
    table = study_with(ratings(np.random.default_rng(7), 40), None, "").query("visit < 2 or id < 9")
    assert compact(table).visits == ["1"]
    study = rp.read_study(table, id="id", visit="visit", items="q?", accept="small-visits")
    with pytest.raises(rp.InputError, match=r"visit 2: .* visits="):
        rp.refine_fit(study, learner="compact")


@pytest.mark.parametrize("copied", [(1, 7), (0, 8)], ids=["another item", "its own baseline"])
def test_the_one_person_for_whom_an_item_is_no_copy_leaves_no_trace(copied):
    rng, forecasts = np.random.default_rng(8), []
    answers = ratings(rng, 200)[:2]
    answers[0, :, 8] = rng.integers(0, 5, 200)
    answers[1, :, 8] = answers[copied[0], :, copied[1]]
    for own in (0, 4):
        answers[0, 0, :7] = np.resize([own, 4 - own], 7)
        answers[copied[0], 0, copied[1]], answers[1, 0, 8] = 0, 4
        model = compact(long(*answers))
        forecasts.append(rp.refine_predict(model, answers[0, 1:])[0])
    np.testing.assert_array_equal(*forecasts)
    forest = rp.refine_fit(
        rp.read_study(long(*answers), id="id", visit="visit", items="q?"), ntree=5
    )
    assert mentions(rp.report.model_report(forest), "heat map", "withheld")
    shown = (
        forest.describe().shareable_drivers["items"].table["detectable"].xs("q8", level="target")
    )
    assert shown.isna().all() == (copied == (0, 8))


def test_no_driver_is_shown_against_a_reference_level_of_a_few_people():
    table = long(*ratings(np.random.default_rng(9), 400)[:2], sex=["a"] * 6 + ["f", "m"] * 197)
    study = rp.read_study(
        table, id="id", visit="visit", items="q0,q1", covariates="sex", accept="rare-levels"
    )
    shown = rp.refine_fit(study, ntree=5).describe().shareable_drivers["items"].table["detectable"]
    assert shown.isna().groupby("source").all().to_dict() == {
        "q0": False,
        "q1": False,
        "sex=f": True,
        "sex=m": True,
    }


@pytest.mark.parametrize("visit", [0, 1])
def test_an_item_that_a_few_answered_is_refused_since_its_constant_would_be_theirs(visit):
    answers = ratings(np.random.default_rng(10), 100)[:2]
    answers[visit, 10:, 3] = np.nan
    assert compact(long(*answers), incomplete="use").visits == ["1"]
    answers[visit, 9, 3] = np.nan
    with pytest.raises(rp.InputError, match=says("'q3'", "items=")):
        compact(long(*answers), incomplete="use")
