import contextlib
import io
import json
import pickle
import pickletools
import re
import zipfile
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

import refine_py as rp
from benchmarks.privacy import share_read_back
from refine_py.api import model as refine_model
from refine_py.core.learners.forest.sizes import total_size
from refine_py.model_file.files import FORMAT, read_model
from tests.inside import arrays_in, file_of, leaf_values, members
from tests.messages import says
from tests.studies import read

RELEASED = Path(__file__).parents[1] / "released"
SAVED = (RELEASED / "format-1.refine").read_bytes()


def reopened(changes, saved=SAVED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in (members(saved) | changes).items():
            if content is not None:
                archive.writestr(name, content)
    return rp.RefineModel(read_model(stream, "model"))


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def stored(name):
    return np.load(io.BytesIO(members(SAVED)[f"visits/0/{name}.npy"]))


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_every_released_format_opens_whole(number):
    """These files are never regenerated. A new format adds its own."""
    model = rp.load_model(RELEASED / f"format-{number}.refine")
    tables = {
        "forecasts": model.predict(RELEASED / "patients.csv", interval=0.9),
        "coefficients": model.coefficients(),
        "summary": model.summary().join(model.accounting).reset_index(),
    }
    for name, found in tables.items():
        # Earlier formats do not know the type of their visits, and this file has none.
        texts = dict.fromkeys(["visit", "week"] if number < 4 else ["visit"], str)
        expected = pd.read_csv(RELEASED / f"format-{number}-{name}.csv", dtype=texts)
        pd.testing.assert_frame_equal(
            found[expected.columns].replace("", np.nan), expected, check_dtype=False, rtol=1e-12
        )
    assert (model.seed, model._model.options.forest.ntree, len(model.notices)) == (1, 5, 1)


def test_format_3_keeps_its_codebook_and_its_way_of_reading():
    model = rp.load_model(RELEASED / "format-3.refine")
    expected = pd.read_csv(RELEASED / "format-3-codebook.csv")
    expected = expected.assign(reference=np.nan, merge=np.nan)
    pd.testing.assert_frame_equal(model.codebook.replace("", np.nan), expected, check_dtype=False)
    layout = model._model.recipe.spec
    assert (layout.time, layout.date_format, layout.since) == ("date", "%d/%m/%Y", "first")


@pytest.mark.filterwarnings("ignore::refine_py.OutOfRangeWarning")
def test_a_compact_model_of_format_4_opens_whole_and_holds_no_beta():
    model = rp.load_model(RELEASED / "format-4-compact.refine")
    tables = {
        "forecasts": model.predict(RELEASED / "patients.csv", interval=0.9),
        "summary": model.summary().join(model.accounting).reset_index(),
    }
    for name, found in tables.items():
        expected = pd.read_csv(RELEASED / f"format-4-compact-{name}.csv", dtype={"visit": str})
        pd.testing.assert_frame_equal(
            found.replace("", np.nan), expected, check_dtype=False, rtol=1e-12
        )
    with pytest.raises(rp.InputError, match=says("B, a or beta", "again")):
        model.coefficients()


def test_a_released_compact_model_keeps_its_updates_events_and_arms():
    model, table = (
        rp.load_model(RELEASED / "format-2-compact.refine"),
        pd.read_csv(RELEASED / "study.csv"),
    )
    table.loc[3, "item01"] = np.nan
    with pytest.warns(rp.MissingForecastWarning):
        found = model.predict(table[table["id"] < "P0007"], interval=0.9, update=True)
    expected = pd.read_csv(RELEASED / "format-2-compact-forecasts.csv", dtype={"updated_from": str})
    pd.testing.assert_frame_equal(found.mask(found == ""), expected, check_dtype=False, rtol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{}, {"learner": "linear"}, {"learner": "blend", "intercept": "restore"}, {"decoder": "refit"},
     {"rf_params": {"sampsize": lambda rows: rows / 2}}],
    ids=["forest", "linear", "blend", "refit", "function"],
)  # fmt: skip
def test_a_loaded_model_is_bit_identical(table, tmp_path, options):
    model = rp.refine_fit(read(table), ntree=20, seed=1, totals={"sum": "item*"}, **options)
    model.save(tmp_path / "first")
    loaded = rp.load_model(tmp_path / "first")
    assert loaded.predict(table, interval=0.8).equals(model.predict(table, interval=0.8))
    assert loaded.coefficients().equals(model.coefficients())
    assert str(loaded) == str(model)
    loaded.save(tmp_path / "second")
    assert (tmp_path / "second").read_bytes() == (tmp_path / "first").read_bytes()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")
@pytest.mark.parametrize(("learner", "share"), [("forest", 1), ("blend", 1), ("linear", 0)])
def test_how_many_participants_answers_can_be_read_back(tmp_path, learner, share):
    table = rp.simulate_study(90, 4, 2, top_score=None)
    study = read(pd.concat([table[1:], table[5:6]]), keep="last")
    assert len(study.notices) == 2
    rp.refine_fit(study, ntree=20, seed=1, learner=learner).save(tmp_path / "model")
    content = b"".join(members((tmp_path / "model").read_bytes()).values())
    assert not any(name.encode() in content for name in table["id"])
    assert share_read_back(tmp_path / "model", study) == share


def test_a_failed_save_leaves_the_earlier_file(data, tmp_path, monkeypatch):
    def fail(content, stream):
        stream.write(b"half")
        raise OSError("disk full")

    (tmp_path / "model").write_bytes(SAVED)
    monkeypatch.setattr(refine_model, "write_model", fail)
    with pytest.raises(OSError, match="disk full"):
        rp.refine_fit(**data, ntree=2).save(tmp_path / "model")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [SAVED]


def manifest(**changes):
    return {"model.json": json.dumps(json.loads(members(SAVED)["model.json"]) | changes)}


def array(name, change):
    return {f"visits/0/{name}.npy": npy(change(stored(name)))}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (manifest(format=FORMAT + 1, novelty=1), "newer release.*upgrade"),
        (manifest(kind="other"), "other kind"),
        (manifest(z_idx=[99]), "covariates"),
        (manifest(visits=[]), "no visit"),
        ({"model.json": "[" * 100_000}, "damaged"),
        ({"visits/0/beta.npy": None}, "lacks model/visits/0/coefficients/beta"),
        (array("beta", lambda it: it[1:]), "wrong shape"),
        (array("beta", lambda it: it * np.nan), "not finite"),
        (array("beta", lambda it: it.astype(object)), "wrong shape or type"),
        (array("split_columns", lambda it: np.where(it < 0, it, 99)), says("column", "forest")),
        (array("split_columns", lambda it: np.where(it < 0, -2, it)), says("column", "forest")),
        (array("split_columns", lambda it: it[:-1]), "incomplete"),
        (array("used_columns", lambda it: it + 1), says("column", "forest")),
        (array("used_columns", lambda it: np.append(it, 9)), says("column", "model does not")),
        (array("thresholds", lambda it: it[1:]), "thresholds"),
        (array("leaf_values", lambda it: it[1:]), "leaf values"),
        (
            {
                "visits/0/thresholds.npy": npy(np.zeros(9)).replace(
                    b"9,), }" + b" " * 11, b"999999999999,), }"
                )
            },
            says("long", "claims"),
        ),
        ({"padding": bytes(60 << 20)}, "too large"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_a_bad_file_gets_a_clear_error(changes, cause):
    with pytest.raises(rp.ModelFileError, match=cause):
        reopened(changes)


@given(st.integers(0, len(SAVED) - 1), st.integers(1, 255))
@settings(max_examples=150)
def test_a_cut_or_a_flipped_byte_never_changes_a_model_silently(position, flip):
    with pytest.raises(rp.ModelFileError):
        read_model(io.BytesIO(SAVED[:position]), "model")
    damaged = bytearray(SAVED)
    damaged[position] ^= flip
    try:
        model = rp.RefineModel(read_model(io.BytesIO(damaged), "model"))
    except rp.ModelFileError:
        return
    np.testing.assert_array_equal(
        leaf_values(model._model.visits[0].learner.forest), stored("leaf_values")
    )


@given(st.integers(0, 2**32))
def test_any_tree_that_loads_can_be_walked(seed):
    rng = np.random.default_rng(seed)
    column = stored("split_columns")
    start = rng.integers(len(column) - 12)
    rng.shuffle(column[start : start + 12])
    try:
        forest = (
            reopened({"visits/0/split_columns.npy": npy(column)})._model.visits[0].learner.forest
        )
    except rp.ModelFileError:
        return
    found = forest.predict(rng.uniform(-1, 4, (200, forest.p)))
    assert (found <= leaf_values(forest).max(axis=0) + 1e-9).all()
    assert (found >= leaf_values(forest).min(axis=0) - 1e-9).all()


PACKED = (RELEASED / "format-2.refine").read_bytes()


def packed(name, change):
    key = f"visits/0/{name}.npy"
    return {key: npy(change(np.load(io.BytesIO(members(PACKED)[key]))))}


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("split_ranks", lambda it: it + 100, "thresholds"),
        ("split_ranks", lambda it: it.astype(int) - 1, "thresholds"),
        ("split_ranks", lambda it: it[1:], "thresholds"),
        ("split_ranks", lambda it: it.astype(np.uint64) + 2**32, "thresholds"),
        ("split_ranks", lambda it: it + 0.5, "wrong shape or type"),
        ("level_counts", lambda it: it + 1, "miscounted"),
        ("level_counts", lambda it: np.append(it, 0), "level_counts has the wrong shape"),
        ("level_counts", lambda it: np.r_[it[0] + 50, it[1] - 50, it[2:]], "miscounted"),
        ("levels", lambda it: it[::-1], "out of order"),
        ("levels", lambda it: it * np.nan, "out of order"),
        ("leaf_rows", lambda it: it.astype(int) + 1, says("row", "forest lacks")),
        ("leaf_rows", lambda it: it.astype(int) - 1, says("row", "forest lacks")),
        ("leaf_rows", lambda it: it[1:], "wrong shape"),
        ("leaf_draws", np.abs, says("match", "leaves")),
        ("leaf_draws", lambda it: np.roll(it, -it.argmax() - 1), says("match", "leaves")),
        ("leaf_draws", lambda it: np.minimum(it, 0), says("match", "leaves")),
        ("leaf_draws", lambda it: it.astype(int) * 256, says("match", "leaves")),
        ("targets", lambda it: it[:5], says("row", "forest lacks")),
        ("targets", lambda it: it[:, 1:], "wrong shape"),
        ("targets", lambda it: it * np.inf, "not finite"),
        ("used_columns", lambda it: it[:0], "wrong shape"),
    ],
)
def test_every_index_of_a_packed_forest_is_checked(name, change, cause):
    with pytest.raises(rp.ModelFileError, match=cause):
        reopened(packed(name, change), PACKED)


def test_the_size_of_the_forests_is_foreseen(tmp_path):
    model = rp.refine_fit(
        study := read(rp.simulate_study(1000, 16, 2)), ntree=200, seed=1, dropout="ignore"
    )
    model.save(tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        size = sum(it.compress_size for it in archive.infolist() if "/learner/" in it.filename)
    trees = sum(it.nbytes for own in model.h_models_list for it in vars(own._stored()).values())
    assert total_size(study.cohort.visits, model._model.options).in_file == pytest.approx(
        trees, rel=0.25
    )
    assert size < sum(leaf_values(forest).nbytes for forest in model.h_models_list) / 7.5


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("learner", ["forest", "linear", "blend"])
@pytest.mark.parametrize("factor", [1e200, 1e-200])
def test_whatever_is_saved_opens(table, tmp_path, learner, factor):
    study = read(table)
    model = rp.refine_fit(study.Y0 * factor, study.followups, [4, 5], ntree=5, learner=learner)
    model.save(tmp_path / "model")
    assert rp.load_model(tmp_path / "model").predict(study.Y0).equals(model.predict(study.Y0))
    model._model.visits[0].stage.a[0] = np.inf
    with pytest.raises(
        rp.ModelFileError, match=says("not open again", "0/coefficients/a ", "joblib.dump")
    ):
        model.save(tmp_path / "model")
    rp.load_model(tmp_path / "model")
    # The error's advice works.
    assert np.isinf(pickle.loads(pickle.dumps(model)).a_list[0][0])


CURRENT = (RELEASED / "format-4.refine").read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize(
    "saved",
    [CURRENT, (RELEASED / "format-4-compact.refine").read_bytes()],
    ids=["forest", "compact"],
)
def test_every_axis_of_every_array_is_checked(saved):
    arrays = arrays_in(saved)
    # The others are the same arrays of other visits and tables.
    kinds = {re.sub(r"/(\d+|tables/[^/]+)", "", path): path for path in arrays}
    assert len(kinds) > 35
    for path in kinds.values():
        array = arrays[path]
        changes = [
            array[None],
            np.array(["a"]),
            *(array.repeat(2, axis) for axis in range(array.ndim)),
        ]
        # These have any number of rows or of groups.
        if path.endswith(("targets", "fingerprints/subjects")):
            del changes[2]
        if re.search("events/.*/calibration", path):
            changes.pop()
        for changed in changes:
            with pytest.raises(rp.ModelFileError):
                reopened({f"{path}.npy": npy(changed)}, saved)


def places(node, path=()):
    yield path
    if isinstance(node, dict | list):
        for key, part in node.items() if isinstance(node, dict) else enumerate(node[:2]):
            yield from places(part, (*path, key))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["format-4", "26f76e6/trial, all, forest", "format-1"])
@given(data=st.data())
def test_any_value_in_any_place_is_refused_or_gives_a_model_that_forecasts(name, data):
    saved = (RELEASED / f"{name}.refine").read_bytes()
    node = root = json.loads(members(saved)["model.json"])
    *path, last = data.draw(st.sampled_from(list(places(root))[1:]))
    for key in path:
        node = node[key]
    node[last] = data.draw(st.sampled_from([None, -1, 99, 0.5, "x", [], {}, [[]], True]))
    with contextlib.suppress(rp.ModelFileError, rp.InputError):
        model = reopened({"model.json": json.dumps(root)}, saved)
        assert len(model.predict(np.ones((1, model.p_in)), interval=0.8)) == len(model.visits)


@pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")
def test_a_pickle_is_the_files_content_and_names_no_class(table):
    regressor = rp.RefineRegressor(ntree=5).fit(read(table))
    pickled = pickle.dumps(regressor, protocol=2)
    named = {own for code, own, _ in pickletools.genops(pickled) if code.name == "GLOBAL"}
    ours = {name for name in named if name.startswith("refine_py")}
    assert ours == {"refine_py _unpickled_estimator", "refine_py _unpickled_model"}
    assert b"P0001" not in pickle.dumps(regressor.model_)
    assert file_of(pickle.loads(pickled).model_) == file_of(regressor.model_)


def test_a_pickle_of_format_4_opens_whole():
    model = pickle.loads((RELEASED / "format-4.pickle").read_bytes())
    assert file_of(model) == file_of(rp.load_model(RELEASED / "format-4.refine"))


@pytest.mark.parametrize("load", [joblib.load, rp.load_dump])
def test_a_pickle_carries_the_users_own_learner(table, tmp_path, load):
    model = rp.refine_fit(read(table), learner=Ridge(alpha=3))
    with pytest.raises(rp.ModelFileError, match=r"joblib\.dump"):
        model.save(tmp_path / "model")
    joblib.dump(model, tmp_path / "model.gz")
    again = load(tmp_path / "model.gz")
    assert again.predict(table, interval=0.8).equals(model.predict(table, interval=0.8))
    assert str(again) == str(model)


@pytest.mark.parametrize(
    "content", [b"", b"id,week\n1,0\n", CURRENT, pickle.dumps([1] * 99)[:-9]], ids=range(4)
)
def test_load_dump_refuses_what_is_no_pickle(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(rp.ModelFileError, match="load_model"):
        rp.load_dump(tmp_path / "file")
