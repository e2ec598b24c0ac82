"""The quick refit agrees with the fit itself, and stands aside where R's rules apply."""

from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from refine_py import generate_synthetic_data, refine_fit
from refine_py.core.diagnostics.resampling import Refitter
from refine_py.core.options import LinearOptions
from refine_py.errors import silenced
from tests.inside import leaf_values


def cohort_of(baseline, answers, rows):
    with silenced():
        return refine_fit(
            baseline, [{"Yt": answers, "idx0": rows}], learner="linear"
        )._diagnostics.training.cohort


@pytest.mark.parametrize("seed", range(20))
def test_weighting_equals_repeating(seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(0, 90, 70)
    baseline = rng.normal(rng.choice([0, 1e4]), 1, (100, rng.integers(1, 6)))
    answers = rng.normal(rng.choice([0, 1e4]), 1, (70, rng.integers(1, 6)))
    refitter = Refitter(cohort_of(baseline, answers, rows), LinearOptions())
    copies = rng.poisson(1, (rng.choice([1, 7]), 100))
    (quick,), settled = refitter.by_weighting(copies)
    assert settled.all()
    for B, sample in zip(quick, copies, strict=True):
        np.testing.assert_allclose(B, refitter.by_repeating(sample, None)[0], rtol=0, atol=1e-12)


@pytest.mark.parametrize("items", [1, 3])
@pytest.mark.parametrize("rare", ["baseline", "follow-up"])
def test_a_resample_that_misses_a_rare_symptom_is_fitted_as_r_fits_it(rare, items):
    baseline, answers = np.random.default_rng(0).integers(0, 4, (2, 30, items)).astype(float)
    (baseline if rare == "baseline" else answers)[:, 0] = np.arange(30) == 0
    refitter = Refitter(cohort_of(baseline, answers, np.arange(30)), LinearOptions())
    with silenced():
        ((beta, _),) = refitter.betas([np.arange(1, 30), np.arange(30)])
        others = [{"Yt": answers[1:], "idx0": np.arange(1, 30)}]
        expected = refine_fit(baseline, others, learner="linear").beta_list[0]
    np.testing.assert_array_equal(beta, expected)


def test_weighting_stands_aside_for_a_total_score_a_prior_and_an_empty_visit():
    baseline, answers = np.random.default_rng(0).normal(size=(2, 30, 3))
    everyone, options = np.ones((1, 30), dtype=int), LinearOptions()
    sound = cohort_of(baseline, answers, np.arange(30))
    summed = cohort_of(baseline, np.c_[answers, answers.sum(axis=1)], np.arange(30))
    assert Refitter(sound, options).by_weighting(everyone)[1][0]
    assert not Refitter(summed, options).by_weighting(everyone)[1][0]
    assert not Refitter(sound, replace(options, reconstruction="ridge")).by_weighting(everyone)[1][
        0
    ]
    assert np.isnan(Refitter(sound, options).betas([np.array([], dtype=int)])).all()


def test_blas_threads_change_no_digit_and_are_given_back():
    data, results = generate_synthetic_data(4000, 40, 1, 1, seed=1), set()
    for threads in (1, 2):
        with threadpool_limits(threads):
            before = threadpool_info()
            model = refine_fit(**data, ntree=1, seed=1)
            arrays = leaf_values(model.h_models_list[0]), model.uncertainty(20)["1"].lower
            results.add(b"".join(array.tobytes() for array in (*model.beta_list, *arrays)))
            assert threadpool_info() == before
    assert len(results) == 1
