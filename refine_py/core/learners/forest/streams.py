"""A tree's random streams: Park-Miller behind a Bays-Durham shuffle."""

from __future__ import annotations

import math

import numpy as np

from refine_py.core.learners.forest.compiler import Pointer, step
from refine_py.core.learners.forest.memory import STREAM_SLOTS, Workspace

MODULUS = 2**31 - 1
LARGEST_UNIFORM = np.float32(1 - 1.2e-7)
STATE, LAST = STREAM_SLOTS, STREAM_SLOTS + 1


@step
def next_state(state: int) -> int:
    product = 16807 * state
    folded = (product & MODULUS) + (product >> 31)
    return folded - MODULUS if folded >= MODULUS else folded


@step
def start_stream(stream: Pointer, seed: int) -> None:
    state = seed
    for slot in range(STREAM_SLOTS + 7, -1, -1):
        state = next_state(state)
        if slot < STREAM_SLOTS:
            stream[slot] = state
    stream[STATE] = state
    stream[LAST] = stream[1]


@step
def _draw(stream: Pointer, state: int, last: int, among: int) -> tuple[int, int, int]:
    state, slot = next_state(state), last >> 26
    last, stream[slot] = stream[slot], state
    uniform = min(np.float32(last * (1.0 / MODULUS)), LARGEST_UNIFORM)
    return state, last, math.ceil(np.float64(uniform) * among) - 1


@step
def pick(stream: Pointer, among: int) -> int:
    stream[STATE], stream[LAST], position = _draw(stream, stream[STATE], stream[LAST], among)
    return position


@step
def take_distinct(stream: Pointer, among: int, count: int, work: Workspace, out: Pointer) -> None:
    """`count` takes from 0..among-1, in time that does not grow with `among`."""
    # All the draws come first, so that none waits for the pool.
    state, last = stream[STATE], stream[LAST]
    for turn in range(count):
        state, last, work.touched[turn] = _draw(stream, state, last, among - turn)
    stream[STATE], stream[LAST] = state, last
    for turn in range(count):
        position = work.touched[turn]
        out[turn] = work.identity[position]
        work.identity[position] = work.identity[among - turn - 1]
    for turn in range(count):
        work.identity[work.touched[turn]] = work.touched[turn]
