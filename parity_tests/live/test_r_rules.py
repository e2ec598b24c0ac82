"""R's random stream, means and rank, against base R."""

import numpy as np
import pytest

from parity_tests.record import STREAM_IN_R, stream_in_python
from r_reference import run_r
from refine_py import RRandom
from refine_py.base.r_linalg import column_means, independent_columns


@pytest.mark.parametrize("seed", [0, 1, 42, -1, 2**31 - 1, -(2**31) + 1, 987654321])
def test_random_stream(seed):
    theirs = run_r(STREAM_IN_R, seed=seed)
    for name, values in stream_in_python(seed).items():
        np.testing.assert_array_equal(values, theirs[name])
    assert run_r("function() globalenv()$.Random.seed", seed=seed).tolist() == RRandom(seed).state


# From 2071, one of the words that set.seed makes is beyond the generator's range.
@pytest.mark.parametrize("seed", [0, 1, -5, 2071, 2**31 - 1])
def test_lecuyer_streams(seed):
    code = """function(seed) {
      set.seed(seed, kind = "L'Ecuyer-CMRG")
      home <- globalenv()
      unlist(lapply(1:3, function(k) {
        drawn <- c(stats::runif(900), stats::rnorm(9), sample(70000, 9), sample(5, 9, TRUE))
        home$.Random.seed <- parallel::nextRNGStream(home$.Random.seed)
        c(drawn, home$.Random.seed)
      }))
    }"""
    stream, drawn = RRandom(seed, kind="L'Ecuyer-CMRG"), []
    for _ in range(3):
        drawn += [*stream.runif(900), *stream.rnorm(9), *stream.sample(70000, 9) + 1]
        drawn += [*stream.sample(5, 9, replace=True) + 1, *(stream := stream.next_stream()).state]
    np.testing.assert_array_equal(drawn, run_r(code, seed))


@pytest.mark.parametrize("kind", ["Mersenne-Twister", "L'Ecuyer-CMRG"])
def test_a_stream_passes_between_the_languages(kind):
    shared, alone = RRandom(3, kind), RRandom(3, kind)
    drawn = [
        *shared.runif(5),
        *run_r("function() stats::runif(900)", seed=shared),
        *shared.runif(5),
    ]
    assert drawn == alone.runif(910).tolist()


def test_draws_with_parameters(case_seed):
    rng = np.random.default_rng(case_seed)
    n = int(rng.choice([2, 3, 10, 60, 201, 202, 500, 3000]))
    prob = [rng.random(n), rng.integers(1, 4, n), np.ones(n), rng.exponential(size=n) ** 4][
        case_seed % 4
    ]
    prob = np.where((rng.random(n) < rng.choice([0, 0.2])) & (np.arange(n) > 1), 0.0, prob)
    size = int(rng.integers(2, np.count_nonzero(prob) + 1))
    center, spread = rng.normal(size=3) * 50, rng.integers(0, 3, 4) * rng.random(4)
    code = """function(prob, size, center, spread) c(
      sample(length(prob), size, prob = prob), sample(length(prob), 1, prob = prob),
      sample(length(prob), 300, TRUE, prob), stats::rnorm(30, center, spread),
      stats::runif(30, center[1], center[1] + spread), stats::runif(1)
    )"""
    kind = rng.choice(["Mersenne-Twister", "L'Ecuyer-CMRG"])
    ours, theirs = RRandom(case_seed, kind), RRandom(case_seed, kind)
    drawn = [
        *ours.sample(n, size, prob=prob) + 1, *ours.sample(n, 1, prob=prob) + 1,
        *ours.sample(n, 300, True, prob) + 1, *ours.rnorm(30, center, spread),
        *ours.runif(30, center[0], center[0] + spread), *ours.runif(),
    ]  # fmt: skip
    assert drawn == run_r(code, prob, size, center, spread, seed=theirs).tolist()


def test_rank(case_seed):
    rng = np.random.default_rng(case_seed)
    rows, columns, inner = rng.integers(1, 9, 3)
    matrix = rng.normal(size=(rows, inner)) @ rng.normal(size=(inner, columns))
    matrix += rng.choice([0, 1e-12, 1e-9, 1e-5]) * rng.normal(size=matrix.shape)
    matrix *= rng.choice([0, 1e-9, 1, 1, 1, 1, 1e9], size=columns)
    counted = run_r("function(A) with(qr(A), pivot[seq_len(rank)] - 1L)", matrix)
    assert independent_columns(matrix) == counted.tolist()


@pytest.mark.parametrize("rows", [3, 7, 72, 147, 1001])
def test_means_are_rs_to_the_last_bit(rows):
    constants = np.tile([0.1, 0.7, 1 / 3, 3.0, 1e9 + 0.1], (rows, 1))
    matrix = np.hstack([constants, np.random.default_rng(rows).normal(size=(rows, 20))])
    np.testing.assert_array_equal(column_means(matrix), run_r("colMeans", matrix))
