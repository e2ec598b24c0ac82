"""The kernels against the plain grower, node for node. This needs no R, so it runs anywhere."""

import numpy as np
import pytest

import refine_py as rp
from tests.forest_problems import KERNEL_SIZES, forest_problem, sized_problem
from tests.messages import says
from tests.plain_forest import PlainForest, Stream, stream_seeds

pytestmark = pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")


def test_the_plain_streams_are_rs():
    seeds, stream = stream_seeds(914806), Stream(220199)
    assert [next(seeds) for _ in range(6)] == [220199, 155182, 567655, 207018, 294296, 237989]
    assert [stream.pick(100) for _ in range(8)] == [18, 63, 59, 99, 38, 30, 73, 42]


def assert_same_forest(X, Y, options, new):
    seed = abs(options.get("seed", 12345))
    plain = PlainForest(X, Y, options, seed)
    if not plain.trees:
        with pytest.raises(rp.InputError, match=says("not", "grown")):
            rp.refine_fit_h_rf(X, Y, rf_params=options | {"seed": seed})
        return
    forest = rp.refine_fit_h_rf(X, Y, rf_params=options | {"seed": seed})
    splits = [
        [(column, None if column == -1 else cut) for column, cut in zip(*tree, strict=True)]
        for tree in map(forest.tree, range(forest.ntree))
    ]
    assert splits == plain.splits()
    tolerance = {"rtol": 0, "atol": 1e-12 * max(1, np.abs(Y).max())}
    np.testing.assert_allclose(forest.predict(new), plain.predict(new), **tolerance)
    np.testing.assert_allclose(forest.oob_prediction[plain.kept], plain.out_of_bag(), **tolerance)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(200))
def test_a_generated_forest(seed):
    assert_same_forest(*forest_problem(seed))


@pytest.mark.slow
@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize("sizes", KERNEL_SIZES, ids=str)
def test_sizes_at_which_the_kernels_change_method(sizes, missing):
    X, Y, options, new = sized_problem(*sizes, missing)
    assert_same_forest(X, Y, options | {"ntree": 1}, new)
