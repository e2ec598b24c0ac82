import os
import pickle
import shutil
import subprocess
import sys
import time

import numba
import numpy as np
import pytest

import refine_py as rp
from refine_py import (
    DroppedRowsWarning,
    InputError,
    RoundingTieWarning,
    refine_fit_h_rf,
    refine_predict_h_rf,
)
from refine_py.base.threads import in_pieces
from refine_py.core.learners.forest import (
    compiler,
    growing,
    leaves,
    masks,
    packing,
    training,
    walking,
)
from refine_py.core.learners.forest.memory import stream_seeds
from refine_py.errors import silenced
from tests.forest_problems import rarer_options
from tests.inside import leaf_values
from tests.messages import says


@pytest.fixture
def problem():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 5))
    return X, np.tanh(X[:, :3]) + 0.1 * rng.normal(size=(400, 3))


def test_each_trees_seeds():
    sampling, splitting = stream_seeds(914806, 3)
    assert sampling.tolist() == [220199, 155182, 567655]
    assert splitting.tolist() == [207018, 294296, 237989]


@pytest.mark.parametrize("missing", [False, True])
def test_results_are_bit_identical_for_any_number_of_threads(problem, missing):
    X, Y = problem
    new = X.copy()
    X[::7, 4] = np.nan if missing else 0
    results = []
    for threads in (1, 2, 5):
        forest = refine_fit_h_rf(X, Y, 37, na_action="na.impute", seed=1, n_jobs=threads)
        results.append(forest.predict(new, threads).tobytes() + forest.oob_prediction.tobytes())
    assert len(set(results)) == 1


def test_a_rows_prediction_does_not_depend_on_its_company(problem):
    forest = refine_fit_h_rf(*problem, 20, seed=1)
    many = np.tile(problem[0], (25, 1))
    alone = np.vstack([forest.predict(row[None]) for row in problem[0]])
    np.testing.assert_array_equal(forest.predict(many, 2), np.tile(alone, (25, 1)))


def test_out_of_bag_predictions_have_not_seen_their_row(problem):
    noise = np.random.default_rng(1).normal(size=400)
    forest = refine_fit_h_rf(problem[0], noise, 100, seed=1)
    assert np.corrcoef(forest.predict(problem[0])[:, 0], noise)[0, 1] > 0.8
    assert abs(np.corrcoef(forest.oob_prediction[:, 0], noise)[0, 1]) < 0.15


def test_bags_without_a_donor_are_reported(problem):
    X, Y = problem
    X[1:, 4] = np.nan
    with pytest.warns(DroppedRowsWarning, match=says("grown", "'x5'", "only 1")):
        assert 0 < refine_fit_h_rf(X, Y, 30, na_action="na.impute", seed=1).ntree < 30


def test_missing_targets(problem):
    X, Y = problem
    Y[3, 0] = np.nan
    with pytest.warns(DroppedRowsWarning, match="a target"):
        assert np.isnan(refine_fit_h_rf(X, Y, 30, seed=1).oob_prediction[3]).all()
    with pytest.raises(InputError, match="row 3"):
        refine_fit_h_rf(X, Y, na_action="na.impute")


def test_one_large_target_warns_that_r_may_differ(problem):
    with pytest.warns(RoundingTieWarning):
        refine_fit_h_rf(problem[0], problem[1][:, 0] + 500, 2, seed=1)


def test_scores_that_overflow_never_make_an_empty_leaf(problem):
    X, Y = problem
    Y[:, 0] = np.sign(Y[:, 0]) * 1e308
    with np.errstate(all="ignore"), silenced():
        forest = refine_fit_h_rf(np.round(X), Y, 20, seed=1)
    assert np.isfinite(leaf_values(forest)[:, 1:]).all()


def test_kernels_compile_once_whatever_the_input(problem):
    X, Y = problem
    frozen = X.copy()
    frozen.flags.writeable = False
    for features in (
        X.astype(np.float32),
        np.asfortranarray(X),
        X.astype(int),
        X[:, :1],
        X[::-1],
        frozen,
    ):
        forest = pickle.loads(pickle.dumps(refine_fit_h_rf(features, Y[:, ::2], 2, seed=1)))
        refine_predict_h_rf(forest, features)
        refine_predict_h_rf(forest, features[:1])
        refine_predict_h_rf(forest, np.tile(features, (3, 1)))
    for kernel in (growing.grow_trees, packing.link_nodes, masks._sum_trees, walking._sum_trees):
        # The very large forests of other tests have wider indices, and kernels of their own.
        narrow = [
            it for it in kernel.signatures if "int32, 2d" not in str(it).split("Workspace")[0]
        ]
        assert len(narrow) == 1


@pytest.mark.slow
@pytest.mark.parametrize("levels", [16383, 16384, 32768, 65535, 65536, 70000])
def test_rows_and_ranks_past_16_bits(levels):
    # In a process of its own, since wider ranks compile a second kernel. Each row gets a leaf.
    script = f"""
import pickle, numpy as np, refine_py as rp
from tests.inside import leaf_values
X = np.arange({levels}.0)[:, None]
forest = rp.refine_fit_h_rf(X, np.c_[X, -X], 1, nodesize=1, bootstrap="none", seed=1)
new = np.r_[X, X + 0.25, [[1e9]]]
column, cuts = forest.tree(0)
leaf = np.searchsorted(np.sort(cuts[column >= 0]), new[:, 0])
np.testing.assert_array_equal(forest.predict(new), leaf_values(forest)[leaf])
np.testing.assert_array_equal(leaf_values(forest), np.c_[X, -X])
np.testing.assert_array_equal(pickle.loads(pickle.dumps(forest)).predict(new), forest.predict(new))
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_kernel_runs_where_no_cache_can_be_written():
    # A function with no source file has no place for a cache, as on a read-only disk.
    scope = {}
    exec("def double(x): return 2 * x", scope)
    assert compiler.kernel(scope["double"])(4) == 8


@pytest.mark.slow
def test_an_edit_in_any_kernel_file_or_another_processor_has_its_own_cache(tmp_path):
    shutil.copy(compiler.__file__, tmp_path)
    (tmp_path / "entry.py").write_text(
        "import compiler, part\n"
        "answer = compiler.kernel(lambda: part.answer())\n"
        "print(answer(), len(answer.stats.cache_hits))"
    )

    def run(value, **variables):
        (tmp_path / "part.py").write_text(
            f"import compiler\nanswer = compiler.step(lambda: {value})"
        )
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")} | variables
        command = [sys.executable, "-B", "entry.py"]
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True).split()

    assert [run(1), run(1), run(2)] == [["1", "0"], ["1", "1"], ["2", "0"]]
    # Another processor writes to no file of this one's, so neither can run the other's code.
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.nb?")}
    assert [run(2, NUMBA_CPU_NAME="generic"), run(2)] == [["2", "0"], ["2", "1"]]
    assert before == {path: path.read_bytes() for path in before}


@pytest.mark.slow
def test_a_switch_that_turns_compiling_off_is_named(tmp_path):
    command = [sys.executable, "-m", "refine_py", "demo", "--out", tmp_path]
    env = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "NUMBA_DISABLE_JIT" in done.stderr


def zeroed(content):
    third = len(content) // 3
    return content[:third] + bytes(third // 4) + content[third + third // 4 :]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_or_unwritable_cache_costs_only_a_compilation(tmp_path, monkeypatch, suffix):
    def answer():
        return 42

    def hits():
        answer.__qualname__ = "answer"
        kernel = compiler.kernel(answer)
        assert kernel() == 42
        return len(kernel.stats.cache_hits)

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert hits() == 0
    (file,) = tmp_path.rglob(f"*.{suffix}")
    for damage in (lambda it: b"", lambda it: it[: len(it) // 2], zeroed):
        file.write_bytes(damage(file.read_bytes()))
        assert [hits(), hits()] == [0, 1]
    file.unlink()
    file.mkdir()
    assert [hits(), hits()] == [0, 0]


@pytest.mark.parametrize("missing", [False, True])
def test_a_row_may_be_drawn_hundreds_of_times(missing):
    X, Y = np.c_[np.arange(4.0), [1, 2, np.nan if missing else 3, 4]], np.eye(4)
    bags = {"samp": np.array([[700], [127], [128], [45]]), "nodedepth": 0}
    with pytest.warns(rp.NoSplitWarning):
        forest = refine_fit_h_rf(X, Y, bootstrap="by.user", na_action="na.impute", rf_params=bags)
    np.testing.assert_allclose(forest.predict(X[:1]), [[0.7, 0.127, 0.128, 0.045]])


def test_the_listed_nodes_give_the_forests_predictions(problem):
    X, Y = problem
    forest = refine_fit_h_rf(X, Y, 5, seed=1)
    values = iter(leaf_values(forest))

    def leaf_of(nodes):
        """Reads one branch, and gives the value at which the first row would end in it."""
        column, threshold = next(nodes)
        if column < 0:
            return next(values)
        left, right = leaf_of(nodes), leaf_of(nodes)
        return left if X[0, column] <= threshold else right

    reached = [leaf_of(zip(*forest.tree(k), strict=True)) for k in range(forest.ntree)]
    np.testing.assert_allclose(forest.predict(X[:1])[0], np.mean(reached, axis=0))
    assert forest.predict(X[:1]).tobytes() == forest.predict(X, 4)[:1].tobytes()


def test_kernels_stay_within_their_arrays():
    """Guard words around every scratch array are intact after extreme trees."""
    guarded = []

    def with_guards(problem, make=training.make_workspace):
        fields = []
        for array in make(problem):
            padded = np.pad(array.ravel(), 16, constant_values=77)
            guarded.append(padded)
            fields.append(padded[16:-16].reshape(array.shape))
        return training.Workspace(*fields)

    rng = np.random.default_rng(0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "make_workspace", with_guards)
        for seed in range(150):
            rows, targets = rng.choice([4, 12, 64, 65, 130]), rng.choice([1, 3, 21, 40])
            X = np.c_[np.arange(rows), rng.integers(0, 3, rows), rng.normal(size=rows)]
            X[rng.random(rows) < rng.choice([0, 0.2]), 1] = np.nan
            options = {
                "nsplit": rng.choice([0, 1, 10, 32, 33, 500]),
                "sampsize": rng.choice([rows, 3 * rows]),
            }
            options |= {
                "ytry": rng.integers(1, targets + 1),
                "samptype": str(rng.choice(["swr", "swor"])),
            }
            options |= rarer_options(rng, rows, (~np.isnan(X)).any(axis=0).sum())
            Y = rng.normal(size=(rows, targets))
            refine_fit_h_rf(
                X, Y, 3, 1, 3, na_action="na.impute", rf_params=options, seed=seed, n_jobs=1
            )
    assert all((array[:16] == 77).all() and (array[-16:] == 77).all() for array in guarded)
    assert guarded


def test_an_interrupt_cancels_the_pieces_not_yet_begun():
    begun = []

    def work(start, stop):
        begun.append(start)
        if start == 0:
            raise KeyboardInterrupt
        time.sleep(0.01)

    with pytest.raises(KeyboardInterrupt):
        list(in_pieces(work, 1000, 1, 2))
    assert len(begun) < 1000


@pytest.mark.parametrize("targets", [1, 7, 23])
@pytest.mark.parametrize(
    ("rows", "ntree", "nodesize"), [(40, 1, 30), (513, 19, 1), (1100, 6, 5), (4700, 5, 3)]
)
def test_masks_give_the_same_bits_as_walking(rows, ntree, nodesize, targets, monkeypatch):
    rng = np.random.default_rng(rows)
    # Ranks of one digit and of two, with each count of levels at which that changes.
    X = np.column_stack([rng.permutation(rows) % most for most in (1, 2, 63, 64, 65, 128, rows)])
    Y = rng.normal(size=(rows, targets)) + X[:, [2]] / 20
    with silenced():
        trees = refine_fit_h_rf(X, Y, ntree, nodesize, seed=1)._packed
    new = np.vstack([X, X + 0.5, X[:2] - np.inf, X[:2] + np.inf])
    asked = (new, 1), (new, 3), (1.0 * X, 1, np.arange(rows)), (1.0 * X, 2, np.arange(rows) // 2)

    def averages(way):
        monkeypatch.setattr(leaves, "sum_by_masks", way)
        monkeypatch.setattr(leaves, "sum_by_walking", way)
        return [leaves.average_trees(trees, *own) for own in asked]

    by_masks = averages(lambda *given: masks.sum_by_masks(*given[:3], rows))
    walked = averages(lambda *given: walking.sum_by_walking(*given[:3]))
    for found, expected in zip(by_masks, walked, strict=True):
        np.testing.assert_array_equal(found, expected)
