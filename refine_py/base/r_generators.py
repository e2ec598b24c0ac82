"""The two of R's uniform generators that `RRandom` offers, each with R's seeding and state."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from refine_py.base.arrays import Floats
from refine_py.errors import InputError

_WORDS = 624
_TO_UNIT = 2.3283064365386963e-10
_SMALLEST_UNIFORM = 0.5 / (2**32 - 1)

# L'Ecuyer (1999), Good parameters and implementations for combined multiple recursive generators.
_MODULI = 4294967087, 4294944443
_MULTIPLIERS = (-810728, 1403580, 0), (-1370589, 0, 527612)
_STREAM_DOUBLINGS = 127


def _scrambled(seed: int) -> Iterator[int]:
    """The words from which `set.seed` fills a state."""
    word = seed % 2**32
    for _ in range(50):
        word = (69069 * word + 1) % 2**32
    while True:
        yield (word := (69069 * word + 1) % 2**32)


class Twister:
    def __init__(self, seed: int) -> None:
        self.bits: np.random.MT19937 = np.random.MT19937(0)
        self.set_state([_WORDS, *islice(_scrambled(seed), 1, _WORDS + 1)])

    def state(self) -> list[int]:
        state = self.bits.state["state"]
        return [int(state["pos"]), *np.asarray(state["key"]).astype(np.int32).tolist()]

    def set_state(self, values: Sequence[int]) -> None:
        if len(values) != _WORDS + 1 or not 0 <= values[0] <= _WORDS:
            raise InputError("a state of Mersenne-Twister is R's .Random.seed, of 626 integers")
        key = np.array(values[1:], dtype=np.int64).astype(np.uint32)
        self.bits.state = {"bit_generator": "MT19937", "state": {"key": key, "pos": int(values[0])}}

    def uniform(self) -> float:
        return self.bits.random_raw() * _TO_UNIT or _SMALLEST_UNIFORM

    def uniforms(self, count: int) -> Floats:
        return np.maximum(self.bits.random_raw(count) * _TO_UNIT, _SMALLEST_UNIFORM)


class Lecuyer:
    """Two recurrences of three words each, whose difference is the draw."""

    def __init__(self, seed: int) -> None:
        self.set_state(list(islice((word for word in _scrambled(seed) if word < _MODULI[1]), 6)))

    def state(self) -> list[int]:
        return [(word + 2**31) % 2**32 - 2**31 for half in self.halves for word in half]

    def set_state(self, values: Sequence[int]) -> None:
        words = [int(value) % 2**32 for value in values]
        halves = [words[:3], words[3:]]
        if len(words) != 6 or not all(0 < max(halves[k]) < _MODULI[k] for k in (0, 1)):
            raise InputError("a state of L'Ecuyer-CMRG is R's .Random.seed, of 7 integers")
        self.halves = halves

    def uniform(self) -> float:
        self.halves = [
            [b, c, (weights[0] * a + weights[1] * b + weights[2] * c) % modulus]
            for (a, b, c), weights, modulus in zip(self.halves, _MULTIPLIERS, _MODULI, strict=True)
        ]
        difference = (self.halves[0][2] - self.halves[1][2]) % _MODULI[0]
        return (difference or _MODULI[0]) * (1 / (_MODULI[0] + 1))

    def uniforms(self, count: int) -> Floats:
        return np.array([self.uniform() for _ in range(count)], dtype=np.float64)

    def jump(self) -> None:
        """Move on by 2^127 draws."""
        for k, modulus in enumerate(_MODULI):
            step = np.array([(0, 1, 0), (0, 0, 1), _MULTIPLIERS[k]], dtype=object)
            for _ in range(_STREAM_DOUBLINGS):
                step = step @ step % modulus
            self.halves[k] = (step @ np.array(self.halves[k], dtype=object) % modulus).tolist()
