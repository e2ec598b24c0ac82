"""Verdicts, intervals and shrinkage, against a known beta."""

import numpy as np
import pytest

from benchmarks.known_truth import linear_cohort, true_reconstruction
from benchmarks.public_studies import STUDIES, load_study
from parity_tests.shared import SHARED, needs_shared
from refine_py import InputError, RRandom, refine_fit, refine_fit_B
from refine_py.core.linear.ridge import PENALTIES, choose_penalty, ridge
from tests.messages import says

TRUTH = np.linalg.inv(true_reconstruction(4))


def assess(cohort, resamples=150, **options):
    return refine_fit(*cohort, learner="linear", **options).uncertainty(resamples)["1"]


def test_intervals_cover_about_95_percent_when_the_verdict_is_good():
    rng = np.random.default_rng(0)
    found = [assess(linear_cohort(rng, 500, 4)) for _ in range(30)]
    assert {it.verdict for it in found} == {"reliable"}
    assert 0.91 < np.mean([(it.lower <= TRUTH) & (it.upper >= TRUTH) for it in found]) < 0.98
    assert min(np.diagonal(it.sign_stability).min() for it in found) == 1


@pytest.mark.parametrize("reconstruction", ["ols", "ridge", "aligned", "pooled"])
def test_shuffled_follow_ups_are_unreliable(reconstruction):
    rng = np.random.default_rng(1)
    for _ in range(4):
        Y0, followups = linear_cohort(rng, 300, 4)
        followups[0]["idx0"] = rng.permutation(300)
        assert assess((Y0, followups), 50, reconstruction=reconstruction).verdict == "unreliable"


def test_agreement_that_comes_from_the_prior_is_called_so():
    found = assess(linear_cohort(np.random.default_rng(0), 60, 12), reconstruction="aligned")
    assert found.verdict == "mostly prior"
    np.testing.assert_array_equal(found.supported, np.eye(12, dtype=bool))


def test_the_verdict_ignores_units_and_leaves_rs_stream_alone():
    Y0, followups = linear_cohort(np.random.default_rng(0), 150, 4)
    units, stream = np.array([1, 30, 0.1, 1]), RRandom(1)
    rescaled = Y0 * units, [followups[0] | {"Yt": followups[0]["Yt"] * units}]
    models = [refine_fit(*it, ntree=5, seed=stream) for it in ((Y0, followups), rescaled)]
    state = stream.state
    first, second = (model.coefficients() for model in models)
    assert stream.state == state
    np.testing.assert_allclose(first["standardized"], second["standardized"])
    assert models[0].summary()["split_half"].item() == pytest.approx(
        models[1].summary()["split_half"].item()
    )


def test_shrinkage_lowers_the_error_and_gives_way_to_the_data():
    rng, truth = np.random.default_rng(0), np.linalg.inv(true_reconstruction(8))
    effects = np.abs(truth - np.diag(np.diagonal(truth))) > 0.3

    def estimates(subjects, count):
        cohorts = [linear_cohort(rng, subjects, 8, visits=3) for _ in range(count)]
        return {
            method: np.array(
                [refine_fit_B(*it, reconstruction=method).beta_list[0] for it in cohorts]
            )
            for method in ("ols", "aligned", "pooled")
        }

    error = {
        name: np.median(np.linalg.norm(it - truth, axis=(1, 2)))
        for name, it in estimates(100, 20).items()
    }
    assert error["pooled"] < error["aligned"] < 0.8 * error["ols"]
    for betas in estimates(10_000, 3).values():
        assert np.mean(betas[:, effects] / truth[effects]) == pytest.approx(1, abs=0.06)


def test_the_prior_share_falls_as_subjects_are_added():
    rng = np.random.default_rng(0)
    models = [
        refine_fit(*linear_cohort(rng, n, 8), learner="linear", reconstruction="aligned")
        for n in (60, 5000)
    ]
    assert models[0]._model.visits[0].stage.prior_share > 0.5
    assert models[1]._model.visits[0].stage.prior_share < 0.15


def test_the_penalty_is_the_best_by_plain_cross_validation():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, 5))
    Y = X @ rng.normal(size=(5, 2)) / 3 + rng.normal(size=(20, 2))

    def error(penalty):
        fits = [
            ridge(np.delete(X, k, 0), np.delete(Y, k, 0), penalty * 20 / 19)[0] for k in range(20)
        ]
        return sum(((Y[k] - X[k] @ fit) ** 2).sum() for k, fit in enumerate(fits))

    best = choose_penalty(X, Y, np.arange(20))
    assert best == min(PENALTIES, key=error)
    assert choose_penalty(np.tile(X, (3, 1)), np.tile(Y, (3, 1)), np.tile(np.arange(20), 3)) == best


def test_alignment_needs_matching_items(data):
    with pytest.raises(InputError, match=says("each follow-up item")):
        refine_fit_B(**data | {"z_idx": [4]}, reconstruction="aligned")


@pytest.mark.slow
@needs_shared
@pytest.mark.parametrize("name", STUDIES)
def test_halves_of_the_real_studies_agree_only_once_aligned(name):
    study = load_study(SHARED / "data", name)
    for reconstruction in ("ols", "aligned"):
        model = refine_fit(study, learner="linear", reconstruction=reconstruction)
        for found in model.uncertainty(20).values():
            assert (
                found.verdict == "unreliable"
                if reconstruction == "ols"
                else found.split_half >= 0.85
            )
