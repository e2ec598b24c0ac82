import numpy as np
import pytest

from refine_py import InputError, RRandom, generate_synthetic_data
from tests.messages import says


def test_rs_first_draws_after_set_seed_42():
    assert RRandom(42).runif(2).tolist() == [0.91480604349635541, 0.93707541329786181]
    assert RRandom(42).rnorm(2) == pytest.approx([1.37095844714666848, -0.56469817139608869], 1e-15)
    assert (RRandom(42).sample(200, 5) + 1).tolist() == [49, 65, 153, 74, 146]


def test_sampling_a_sequence_draws_its_elements():
    assert RRandom(42).sample(np.arange(200) * 10, 2).tolist() == [480, 640]


def test_a_state_can_be_handed_on():
    first, second = RRandom(1), RRandom(2)
    first.runif(700)
    second.state = first.state
    assert second.runif(3).tolist() == first.runif(3).tolist()


@pytest.mark.parametrize("seed", [1.5, "1", True, None, float("nan")])
def test_a_seed_is_a_whole_number(seed):
    with pytest.raises(InputError, match="whole number"):
        RRandom(seed)


def test_too_large_a_sample_is_refused():
    with pytest.raises(InputError, match=says("4 of 3")):
        RRandom(1).sample(3, 4)


def test_no_covariates_gives_an_empty_z_idx():
    assert generate_synthetic_data(20, 3, 0, 1, seed=1)["z_idx"].size == 0


def test_rs_lecuyer_draws_and_its_next_stream():
    stream = RRandom(1, kind="L'Ecuyer-CMRG")
    assert stream.next_stream().runif(2).tolist() == [0.31369782407981056, 0.92801265256168142]
    assert stream.runif(2).tolist() == [0.67753282862874420, 0.42734572288764422]
    with pytest.raises(InputError, match="L'Ecuyer-CMRG"):
        RRandom(1).next_stream()
    with pytest.raises(InputError, match="6 integers"):
        stream.state = RRandom(1).state
