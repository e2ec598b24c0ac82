"""R's random stream: uniforms from its generator, normals by inversion, sampling by rejection."""

from __future__ import annotations

import copy
import numbers
import secrets
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any, Literal, Protocol, get_args, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from refine_py.base.arrays import Floats, Ints
from refine_py.base.checks import LARGEST_R_INTEGER, as_count, check_choice
from refine_py.base.r_generators import Lecuyer, Twister
from refine_py.errors import InputError

GeneratorKind = Literal["Mersenne-Twister", "L'Ecuyer-CMRG"]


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
        """R's `.Random.seed[-1]`: a position and 624 signed words, or L'Ecuyer-CMRG's six."""
        return self._generator.state()

    @state.setter
    def state(self, values: Sequence[int]) -> None:
        self._generator.set_state(values)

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

    def runif(self, n: int = 1) -> Floats:
        """Draw as R's `runif(n)` does.

        Parameters
        ----------
        n : int, default 1
            How many to draw.

        Returns
        -------
        array
            Uniform numbers between 0 and 1.

        Examples
        --------
        >>> import refine_py as rp
        >>> rp.RRandom(42).runif().round(4).tolist()
        [0.9148]
        """
        return self._generator.uniforms(as_count(n, "n", 0))

    def rnorm(self, n: int = 1) -> Floats:
        """Draw as R's `rnorm(n)` does.

        Parameters
        ----------
        n : int, default 1
            How many to draw.

        Returns
        -------
        array
            Standard normal numbers.

        Examples
        --------
        >>> import refine_py as rp
        >>> rp.RRandom(42).rnorm(2).round(4).tolist()
        [1.371, -0.5647]
        """
        coarse, fine = self.runif(2 * as_count(n, "n", 0)).reshape(-1, 2).T
        shares = (np.floor(2**27 * coarse) + fine) / 2**27
        # Python's quantile is Wichura's, as R's is. SciPy's differs in the last digit.
        return np.fromiter(map(NormalDist().inv_cdf, shares.tolist()), np.float64, len(shares))

    def sample(
        self, n: int | ArrayLike, size: int | None = None, replace: bool = False
    ) -> NDArray[Any]:
        """Draw as R's `sample(n, size, replace)` does.

        Parameters
        ----------
        n : int or sequence
            The number of positions to draw from, or the values themselves.
        size : int, optional
            How many to draw; all of them by default.
        replace : bool, default False
            Whether one can be drawn again, as in a bootstrap.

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
            return np.asarray(n)[self.sample(np.shape(n)[0], size, replace)]
        n = as_count(n, "n", 0)
        size = n if size is None else as_count(size, "size", 0)
        if size > n and not (replace and n):
            raise InputError(f"cannot draw {size} of {n} without replacement")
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


Seed = int | Stream | None


def resolve_seed(seed: Seed) -> tuple[Stream, int | None]:
    """The stream to draw from, and the number that reproduces it, if one does."""
    if isinstance(seed, Stream):
        return seed, None
    if seed is None:
        seed = secrets.randbelow(LARGEST_R_INTEGER)
    return RRandom(seed), int(seed)
