"""A tree's random streams: Park-Miller behind a Bays-Durham shuffle."""

from __future__ import annotations

import numpy as np

from refine_py.core.learners.forest.compiler import Pointer, step
from refine_py.core.learners.forest.memory import STREAM_SLOTS, Workspace

MODULUS = 2**31 - 1
LARGEST_UNIFORM = np.float32(1 - 1.2e-7)
# NEXT is the coming uniform, made a turn ahead so that no draw waits for it.
STATE, LAST, NEXT = range(STREAM_SLOTS, STREAM_SLOTS + 3)


@step
def next_state(state: int) -> int:
    product = 16807 * state
    folded = (product & MODULUS) + (product >> 31)
    return folded - MODULUS if folded >= MODULUS else folded


@step
def _advance(stream: Pointer, state: int, last: int) -> tuple[int, int, int]:
    """The third is the uniform in units of 2^-31, of which its float32 is a whole number."""
    state, slot = next_state(state), last >> 26
    last, stream[slot] = stream[slot], state
    uniform = min(np.float32(last * (1.0 / MODULUS)), LARGEST_UNIFORM)
    return state, last, int(uniform * np.float32(2**31))


@step
def _position(uniform: int, among: int) -> int:
    """The ceiling of their product, counted from 0."""
    return (uniform * among - 1) >> 31


@step
def start_stream(stream: Pointer, seed: int) -> None:
    state = seed
    for slot in range(STREAM_SLOTS + 7, -1, -1):
        state = next_state(state)
        if slot < STREAM_SLOTS:
            stream[slot] = state
    stream[STATE], stream[LAST], stream[NEXT] = _advance(stream, state, stream[1])


@step
def pick(stream: Pointer, among: int) -> int:
    position = _position(stream[NEXT], among)
    stream[STATE], stream[LAST], stream[NEXT] = _advance(stream, stream[STATE], stream[LAST])
    return position


@step
def take_distinct(stream: Pointer, among: int, count: int, work: Workspace, out: Pointer) -> None:
    """`count` takes from 0..among-1, in time that does not grow with `among`."""
    # All the draws come first, so that none waits for the pool.
    state, last, uniform = stream[STATE], stream[LAST], stream[NEXT]
    for turn in range(count):
        work.touched[turn] = _position(uniform, among - turn)
        state, last, uniform = _advance(stream, state, last)
    stream[STATE], stream[LAST], stream[NEXT] = state, last, uniform
    for turn in range(count):
        position = work.touched[turn]
        out[turn] = work.identity[position]
        work.identity[position] = work.identity[among - turn - 1]
    for turn in range(count):
        work.identity[work.touched[turn]] = work.touched[turn]
