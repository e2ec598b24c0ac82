"""An AICNN-style network, after the paper's section 6.1; the original's full design is not public.

Each feature is one-hot coded. A hidden layer embeds them all, a softmax for each feature
reconstructs its one-hot code, and a linear head reads the forecasts off the reconstruction.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from refine_py.base.arrays import Floats
from refine_py.core.linear.ridge import standardize
from refine_py.errors import import_extra
from refine_py.evaluation.interface import Draw, Forecast

EPOCHS, BATCH, RECONSTRUCTION_WEIGHT = 50, 128, 0.1
# The paper gives none of these three.
HIDDEN, STEP, MOST_LEVELS = 64, 0.01, 10


def _levels(column: Floats) -> Floats:
    distinct = np.unique(column)
    if len(distinct) <= MOST_LEVELS:
        return distinct
    return np.unique(np.quantile(column, (np.arange(MOST_LEVELS) + 0.5) / MOST_LEVELS))


def _one_hot(features: Floats, levels: list[Floats]) -> Floats:
    nearest = [
        np.abs(column[:, None] - at).argmin(axis=1)
        for column, at in zip(features.T, levels, strict=True)
    ]
    return np.hstack([np.eye(len(at))[codes] for codes, at in zip(nearest, levels, strict=True)])


def _train(codes: Floats, answers: Floats, member: Floats, seed: int) -> tuple[Any, Floats, Floats]:
    """The reconstruction as a function of one-hot codes, and the head's weights and bias."""
    autograd, anp = import_extra("autograd", "compare"), import_extra("autograd.numpy", "compare")
    adam = import_extra("autograd.misc.optimizers", "compare").adam
    generator = np.random.default_rng(seed)

    def layer(inputs: int, outputs: int) -> tuple[Floats, Floats]:
        return generator.uniform(-1, 1, (inputs, outputs)) / np.sqrt(inputs), np.zeros(outputs)

    def log_reconstruction(layers: Any, batch: Floats) -> Any:
        (embed, embed_bias), (decode, decode_bias), _ = layers
        logits = anp.tanh(batch @ embed + embed_bias) @ decode + decode_bias
        return logits - anp.log(anp.exp(logits) @ member) @ member.T

    batches = [
        order[start : start + BATCH]
        for order in (generator.permutation(len(codes)) for _ in range(EPOCHS))
        for start in range(0, len(codes), BATCH)
    ]

    def loss(layers: Any, step: int) -> Any:
        batch, truth = codes[batches[step]], answers[batches[step]]
        logs, (head, bias) = log_reconstruction(layers, batch), layers[2]
        cross_entropy = -anp.sum(logs * batch) / len(batch) / member.shape[1]
        error = anp.mean((anp.exp(logs) @ head + bias - truth) ** 2)
        return error + RECONSTRUCTION_WEIGHT * cross_entropy

    width = codes.shape[1]
    start = [layer(width, HIDDEN), layer(HIDDEN, width), layer(width, answers.shape[1])]
    layers = adam(autograd.grad(loss), start, num_iters=len(batches), step_size=STEP)
    head, bias = layers[2]
    return lambda batch: np.exp(log_reconstruction(layers, batch)), head, bias


def aicnn(draw: Draw) -> Iterator[Forecast]:
    for visit in draw.visits:
        features, answers = draw.features(visit), standardize(visit.values)
        levels = [_levels(column) for column in features.T]
        # One-hot columns x features: which feature each column belongs to.
        member = np.repeat(np.eye(len(levels)), [len(at) for at in levels], axis=0)
        reconstruct, head, bias = _train(
            _one_hot(features, levels), answers.values, member, draw.seed
        )
        shares, head = reconstruct(_one_hot(draw.new, levels)), head * answers.spread
        of_item = member.T[: draw.item_count].astype(bool)
        yield Forecast(
            prediction=shares @ head + bias * answers.spread + answers.mean,
            attributions=np.stack([shares[:, own] @ head[own] for own in of_item], axis=1),
            representation=(shares * np.concatenate(levels)) @ of_item.T,
        )
