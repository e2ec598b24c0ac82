"""Running a case through either language, and asserting that two answers match."""

import warnings

import numpy as np

import r_reference
import refine_py
from refine_py.interop.comparison import rank_warnings

TOLERANCE = 1e-8
COLLINEAR_TOLERANCE = 1e-3
FIELDS = ("B", "a", "beta", "predictions")


def answer(language, case):
    """`language` is the package `refine_py` or `r_reference`."""
    stream = refine_py.RRandom(case.seed)
    # R loses a level where B does not have full rank, which the default restores.
    options = case.options | ({} if language is r_reference else {"intercept": "r"})
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = language.refine_fit(case.Y0, case.followups, case.z_idx, seed=stream, **options)
        predictions = language.refine_predict(model, case.new, seed=stream)
    assert not [it for it in caught if it.category is r_reference.VersionWarning]
    forests = [
        h.trees() if language is r_reference else [h.tree(k) for k in range(h.ntree)]
        for h in model.h_models_list
    ]
    return {
        "B": model.B_list,
        "a": model.a_list,
        "beta": model.beta_list,
        "predictions": predictions,
        "warnings": [list(it) for it in rank_warnings(caught)],
        "split_columns": [np.concatenate([tree[0] for tree in trees]) for trees in forests],
        "thresholds": [np.concatenate([tree[1] for tree in trees]) for trees in forests],
        "next_uniform": float(stream.runif(1)[0]),
    }


def distance(ours, theirs):
    """The worst over visits of max|ours - R| / max(1, max|R|)."""
    worst = 0.0
    for mine, expected in zip(ours, theirs, strict=True):
        expected = np.array(expected, dtype=float)
        assert np.shape(mine) == expected.shape
        np.testing.assert_array_equal(np.isnan(mine), np.isnan(expected))
        gap = np.nanmax(np.abs(mine - expected)) / max(1, np.nanmax(np.abs(expected)))
        worst = max(worst, gap)
    return worst


def assert_same(ours, theirs, collinear):
    """Returns the distances that were held to a tolerance."""
    assert ours["next_uniform"] == theirs["next_uniform"], "the random streams end apart"
    assert ours["warnings"] == theirs["warnings"]
    if collinear:
        gap = distance(ours["predictions"], theirs["predictions"])
        assert gap <= COLLINEAR_TOLERANCE
        return {"predictions": gap}
    for name in ("split_columns", "thresholds"):
        for mine, expected in zip(ours[name], theirs[name], strict=True):
            np.testing.assert_array_equal(mine, np.array(expected, dtype=float), err_msg=name)
    gaps = {name: distance(ours[name], theirs[name]) for name in FIELDS}
    assert max(gaps.values()) <= TOLERANCE, gaps
    return gaps
