"""Sampling with unequal probabilities, by the methods and in the order of ties that R has."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from refine_py.errors import InputError

Uniform = Callable[[], float]
# With more values than this that are not rare, R draws with replacement by Walker's aliases.
_MOST_FOR_INVERSION = 200


def weighted_sample(
    prob: ArrayLike,
    n: int,
    size: int,
    replace: bool,
    uniform: Uniform,
    position: Callable[[int], int],
) -> list[int]:
    weights = np.asarray(prob, dtype=np.float64)
    if weights.shape != (n,) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError(f"prob must hold {n} weights, none of them negative or missing")
    if np.count_nonzero(weights) < (1 if replace else max(size, 1)):
        raise InputError(f"prob has too few positive weights to draw {size}")
    # Added in turn, since the last digit decides a draw now and then.
    shares = (weights / np.cumsum(weights)[-1]).tolist()
    if not replace:
        return _without_replacement(shares, size, uniform)
    if sum(n * share > 0.1 for share in shares) > _MOST_FOR_INVERSION:
        return _by_aliases(shares, size, uniform, position)
    order = _descending(shares)
    ends = list(itertools.accumulate(shares[place] for place in order))[:-1]
    return [order[bisect.bisect_left(ends, uniform())] for _ in range(size)]


def _descending(shares: list[float]) -> list[int]:
    """The positions by heapsort, whose order of equal weights is R's."""
    heap = list(range(len(shares)))

    def sink(parent: int, end: int) -> None:
        while (child := 2 * parent + 1) < end:
            if child + 1 < end and shares[heap[child]] > shares[heap[child + 1]]:
                child += 1
            if not shares[heap[parent]] > shares[heap[child]]:
                return
            heap[parent], heap[child], parent = heap[child], heap[parent], child

    for parent in reversed(range(len(heap) // 2)):
        sink(parent, len(heap))
    for end in reversed(range(1, len(heap))):
        heap[0], heap[end] = heap[end], heap[0]
        sink(0, end)
    return heap


def _without_replacement(shares: list[float], size: int, uniform: Uniform) -> list[int]:
    order = _descending(shares)
    left, total, drawn = np.array(shares)[order], 1.0, []
    for _ in range(size):
        place = int(np.searchsorted(np.cumsum(left[:-1]), total * uniform()))
        drawn.append(order.pop(place))
        total -= left[place]
        left = np.delete(left, place)
    return drawn


def _by_aliases(
    shares: list[float], size: int, uniform: Uniform, position: Callable[[int], int]
) -> list[int]:
    """Walker (1977), set up as in Ripley's Stochastic Simulation (1987), algorithm 3.13B."""
    n = len(shares)
    kept, alias = [n * share for share in shares], list(range(n))
    small = [place for place in range(n) if kept[place] < 1]
    order = small + [place for place in reversed(range(n)) if kept[place] >= 1]
    giving = len(small)
    for place in order[:-1] if small else ():
        if giving == n:
            break
        alias[place] = giver = order[giving]
        kept[giver] += kept[place] - 1
        giving += kept[giver] < 1
    draws = ((position(n), uniform()) for _ in range(size))
    return [place if share < kept[place] else alias[place] for place, share in draws]
