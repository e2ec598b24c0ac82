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


def test_a_state_brings_its_generator():
    stream, other = RRandom(1), RRandom(2, kind="L'Ecuyer-CMRG")
    stream.state = np.array(other.state, dtype=float)
    assert stream.state[0] == 10407
    assert stream.runif(3).tolist() == other.runif(3).tolist()
    # As 0.2.0 gave it, without the first number.
    stream.state = RRandom(3, kind="L'Ecuyer-CMRG").state[1:]
    assert stream.state == RRandom(3, kind="L'Ecuyer-CMRG").state
    for state in ([403, *RRandom(1).state[1:]], [10403, 1, 2], []):
        with pytest.raises(InputError, match=r"\.Random\.seed"):
            stream.state = state


@pytest.mark.parametrize(
    "draw",
    [
        lambda stream: stream.rnorm(2, sd=-1),
        lambda stream: stream.runif(2, 3, 2),
        lambda stream: stream.runif(2, np.nan),
        lambda stream: stream.sample(3, 2, prob=[1, 0, 0]),
        lambda stream: stream.sample(3, 2, True, prob=[1, 1]),
    ],
)
def test_impossible_draws_are_refused(draw):
    with pytest.raises(InputError):
        draw(RRandom(1))
