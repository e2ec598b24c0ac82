"""What a model reveals of those who took part."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from refine_py import Study, load_model


def share_read_back(path: Path, study: Study) -> float:
    """The share of participants with a visit whose answers some array in the file gives exactly.

    Every row and column of every array is tried as it is, and as stabilised items to decode.
    Answers that are all at one end of the scale do not count, since the scale gives those away.
    """
    model, exposed = load_model(path), set()
    with np.load(path) as file:
        arrays = [np.atleast_2d(file[name]) for name in file.files if name != "model.json"]
    tables = [
        side
        for it in arrays
        for side in (it.reshape(-1, it.shape[-1]), it.reshape(len(it), -1).T)
        if it.size
    ]
    visits = list(zip(study.cohort.visits, model._model.visits, strict=True))
    tried = [(np.arange(len(study.ids)), study.cohort.baseline[:, model.x_idx], None)]
    tried += [(visit.rows, visit.values, fit.stage) for visit, fit in visits]
    for rows, answers, stage in tried:
        width = answers.shape[1]
        guesses = [it[:, :width] for it in tables if width <= it.shape[1] <= model.p_in + width]
        if stage is not None:
            guesses += [stage.decode(it) for it in tables if it.shape[1] == model.dX]
        known = np.vstack(guesses)
        distance = KDTree(known[np.isfinite(known).all(axis=1)]).query(
            answers, distance_upper_bound=1e-6
        )[0]
        exposed |= set(rows[np.isfinite(distance) & (np.ptp(answers, axis=1) > 0)].tolist())
    return len(exposed) / len(np.unique(np.concatenate([visit.rows for visit, _ in visits])))
