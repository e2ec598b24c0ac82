"""R's random stream: uniforms from its generator, normals by inversion, sampling by rejection."""

from __future__ import annotations

import copy
import numbers
import secrets
from collections.abc import Callable
from statistics import NormalDist
from typing import Any, Literal, Protocol, get_args, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from refine_py.base.arrays import NA_INTEGER, Floats, Ints, as_matrix
from refine_py.base.checks import LARGEST_R_INTEGER, as_count, check_choice
from refine_py.base.r_generators import Lecuyer, Twister
from refine_py.base.r_sampling import weighted_sample
from refine_py.errors import InputError

GeneratorKind = Literal["Mersenne-Twister", "L'Ecuyer-CMRG"]
# By the first number of R's .Random.seed, with its default ways of drawing normals and samples.
_GENERATORS: dict[int, type[Twister | Lecuyer]] = {10403: Twister, 10407: Lecuyer}


@runtime_checkable
class Stream(Protocol):
    """What the port draws from: an `RRandom`, or R's own generator lent by a script."""

    def runif(self, n: int) -> Floats: ...
    def rnorm(self, n: int) -> Floats: ...
    def sample(self, n: int, size: int) -> Ints: ...


class RRandom:
    """R's global random stream, as it stands after `set.seed(seed)`.

    Pass one as `seed=` from call to call, and it advances as it would in an R script.

    Parameters
    ----------
    seed : int
        The number that R's `set.seed` would be given.
    kind : {"Mersenne-Twister", "L'Ecuyer-CMRG"}, default "Mersenne-Twister"
        R's generator. The first is R's default, and parallel scripts use the second.

    Examples
    --------
    >>> import refine_py as rp
    >>> rp.RRandom(42).runif(2).round(4).tolist()
    [0.9148, 0.9371]
    """

    _generator: Twister | Lecuyer

    def __init__(self, seed: int, kind: GeneratorKind = "Mersenne-Twister") -> None:
        if isinstance(seed, bool) or not isinstance(seed, numbers.Real) or seed % 1 != 0:
            raise InputError(f"seed must be a whole number or an RRandom, not {seed!r}")
        check_choice("kind", kind, get_args(GeneratorKind))
        self._generator = Twister(int(seed)) if kind == "Mersenne-Twister" else Lecuyer(int(seed))

    @property
    def state(self) -> list[int]:
        """R's `.Random.seed`, to read or to set. Its first number says which generator it is."""
        (code,) = (code for code, kind in _GENERATORS.items() if isinstance(self._generator, kind))
        return [code, *self._generator.state()]

    @state.setter
    def state(self, values: ArrayLike) -> None:
        # One of the words in 2^32 is R's missing integer.
        words = np.nan_to_num(as_matrix(values, "state"), nan=NA_INTEGER).ravel()
        code, *rest = words.astype(np.int64).tolist() or [0]
        if len(words) == len(self._generator.state()):
            self._generator.set_state([code, *rest])
        elif code in _GENERATORS:
            generator = _GENERATORS[code](0)
            generator.set_state(rest)
            self._generator = generator
        else:
            raise InputError(
                "a state is R's .Random.seed, of Mersenne-Twister or L'Ecuyer-CMRG. In R, call "
                'RNGkind("default", "default", "default") before set.seed'
            )

    def next_stream(self) -> RRandom:
        """Give a parallel task its own stream, as R's `parallel::nextRNGStream` does.

        Returns
        -------
        RRandom
            A new one, 2^127 draws on from where this one stands now. This one does not move.

        Examples
        --------
        >>> import refine_py as rp
        >>> rp.RRandom(1, kind="L'Ecuyer-CMRG").next_stream().runif(2).round(4).tolist()
        [0.3137, 0.928]
        """
        following = copy.deepcopy(self)
        if not isinstance(following._generator, Lecuyer):
            raise InputError("""only RRandom(seed, kind="L'Ecuyer-CMRG") has streams, as in R""")
        following._generator.jump()
        return following

    def runif(self, n: int = 1, min: ArrayLike = 0, max: ArrayLike = 1) -> Floats:
        """Draw as R's `runif(n, min, max)` does.

        Parameters
        ----------
        n : int, default 1
            How many to draw.
        min, max : float or sequence, default 0 and 1
            The ends of the range. A sequence is recycled, as in R.

        Returns
        -------
        array
            Uniform numbers.

        Examples
        --------
        >>> import refine_py as rp
        >>> rp.RRandom(42).runif().round(4).tolist()
        [0.9148]
        """
        low, high = _recycled(n, min=min, max=max)
        return _scaled(self._generator.uniforms, low, high - low, "max cannot be below min")

    def rnorm(self, n: int = 1, mean: ArrayLike = 0, sd: ArrayLike = 1) -> Floats:
        """Draw as R's `rnorm(n, mean, sd)` does.

        Parameters
        ----------
        n : int, default 1
            How many to draw.
        mean, sd : float or sequence, default 0 and 1
            The mean and the standard deviation. A sequence is recycled, as in R.

        Returns
        -------
        array
            Normal numbers.

        Examples
        --------
        >>> import refine_py as rp
        >>> rp.RRandom(42).rnorm(2).round(4).tolist()
        [1.371, -0.5647]
        """
        center, spread = _recycled(n, mean=mean, sd=sd)
        return _scaled(self._normals, center, spread, "sd cannot be negative")

    def _normals(self, count: int) -> Floats:
        coarse, fine = self._generator.uniforms(2 * count).reshape(-1, 2).T
        shares = (np.floor(2**27 * coarse) + fine) / 2**27
        # Python's quantile is Wichura's, as R's is. SciPy's differs in the last digit.
        return np.fromiter(map(NormalDist().inv_cdf, shares.tolist()), np.float64, len(shares))

    def sample(
        self,
        n: int | ArrayLike,
        size: int | None = None,
        replace: bool = False,
        prob: ArrayLike | None = None,
    ) -> NDArray[Any]:
        """Draw as R's `sample(n, size, replace, prob)` does.

        Parameters
        ----------
        n : int or sequence
            The number of positions to draw from, or the values themselves.
        size : int, optional
            How many to draw; all of them by default.
        replace : bool, default False
            Whether one can be drawn again, as in a bootstrap.
        prob : sequence, optional
            A weight for each position or value. They need not add up to 1.

        Returns
        -------
        array
            The values, or the positions counted from 0, which is one less than in R.

        Examples
        --------
        >>> import refine_py as rp
        >>> rp.RRandom(42).sample(200, 5).tolist()
        [48, 64, 152, 73, 145]
        """
        if np.ndim(n):
            return np.asarray(n)[self.sample(np.shape(n)[0], size, replace, prob)]
        n = as_count(n, "n", 0)
        size = n if size is None else as_count(size, "size", 0)
        if size > n and not (replace and n):
            raise InputError(f"cannot draw {size} of {n} without replacement")
        if prob is not None:
            chosen = weighted_sample(
                prob, n, size, replace, self._generator.uniform, self._index_below
            )
            return np.array(chosen, dtype=np.int64)
        if replace:
            return np.array([self._index_below(n) for _ in range(size)], dtype=np.int64)
        if n > 10**7 and size <= n / 2:
            return self._redraw_repeats(n, size)
        moved: dict[int, int] = {}
        drawn = np.empty(size, dtype=np.int64)
        for turn in range(size):
            last = n - 1 - turn
            position = self._index_below(last + 1)
            drawn[turn] = moved.get(position, position)
            moved[position] = moved.get(last, last)
        return drawn

    def _redraw_repeats(self, n: int, size: int) -> Ints:
        # R changes method for a small share of a huge population.
        drawn: dict[int, None] = {}
        while len(drawn) < size:
            drawn[self._index_below(n)] = None
        return np.array(list(drawn), dtype=np.int64)

    def _index_below(self, n: int) -> int:
        bits = (n - 1).bit_length()
        while True:
            index = 0
            for _ in range(bits // 16 + 1):
                index = index << 16 | int(65536 * self._generator.uniform())
            index &= (1 << bits) - 1
            if index < n:
                return index


def _recycled(n: int, **parameters: ArrayLike) -> list[Floats]:
    count, found = as_count(n, "n", 0), []
    for name, given in parameters.items():
        values = as_matrix(np.atleast_1d(given), name).ravel(order="F")
        if not values.size or not np.isfinite(values).all():
            raise InputError(f"{name} must hold finite numbers")
        found.append(values[np.arange(count) % len(values)])
    return found


def _scaled(draw: Callable[[int], Floats], start: Floats, spread: Floats, fault: str) -> Floats:
    """R makes no draw where there is no spread."""
    if (spread < 0).any():
        raise InputError(fault)
    varies = spread > 0
    start[varies] += spread[varies] * draw(int(varies.sum()))
    return start


Seed = int | Stream | None


def draw_as_r_forecasts(seed: Seed, forests: int) -> None:
    """randomForestSRC draws one number for each forest that predicts."""
    if seed is not None:
        resolve_seed(seed)[0].runif(forests)


def resolve_seed(seed: Seed) -> tuple[Stream, int | None]:
    """The stream to draw from, and the number that reproduces it, if one does."""
    if isinstance(seed, Stream):
        return seed, None
    if seed is None:
        seed = secrets.randbelow(LARGEST_R_INTEGER)
    return RRandom(seed), int(seed)
