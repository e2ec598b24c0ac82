"""The reader of R's files, on files written here. The live suite gives it files from R itself."""

import bz2
import gzip
import lzma
import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import refine_py as rp
from refine_py.interop import read_r_model
from tests.command import run
from tests.messages import says


def words(*values):
    return struct.pack(f">{len(values)}i", *values)


def text(value):
    return words(9, len(value)) + value.encode()


def serialize(value, **attributes):
    if isinstance(value, bytes):
        return value
    if isinstance(value, dict):
        return serialize(list(value.values()), names=tuple(value), **attributes)
    if isinstance(value, list):
        kind, body = 19, b"".join(map(serialize, value))
    elif isinstance(value, tuple):
        kind, body = 16, b"".join(map(text, value))
    else:
        if np.ndim(value) == 2:
            attributes["dim"] = np.array(value.shape)
        value = np.ravel(value, order="F")
        kind = 13 if value.dtype.kind == "i" else 14
        body = value.astype(">i4" if kind == 13 else ">f8").tobytes()
    pairs = [words(2 | 1024, 1) + text(name) + serialize(it) for name, it in attributes.items()]
    flags = kind | 512 * bool(pairs) | 256 * ("class" in attributes)
    return words(flags, len(value)) + body + b"".join(pairs) + words(254) * bool(pairs)


HEADER = b"X\n" + words(2, 0x40503, 0x20300)
# A closure whose body is compiled code that holds a call.
FUNCTION = (
    words(3 | 1024, 253, 254, 21, 1) + serialize(np.array([12, 1])) + words(1, 6, 254, 0, 1)
    + text("stop") + words(0, 254)
)  # fmt: skip


def fit_file(**changes):
    """Two items and a covariate. The first tree splits on the covariate, the second not at all."""
    forest = {
        "n": np.array([30]),
        "xvar.names": ("x1", "x2", "x3"),
        "leafCount": np.array([2, 1]),
        "sampsize": FUNCTION,
        "nativeArray": {
            "treeID": np.array([1, 1, 1, 2]),
            "nodeID": np.array([1, 2, 1, 1]),
            "parmID": np.array([3, 0, 0, 0]),
            "contPT": np.array([50, np.nan, np.nan, np.nan]),
        },
        "nativeArrayTNDS": {"tnREGR": np.array([10.0, 20, 30, 40, 2, 4])},
    }
    fit = {
        "B_list": [np.array([[0.5, 0], [-1, 1]])],
        "a_list": [np.array([1.0, 2])],
        "beta_list": [np.array([[2.0, 0], [2, 1]])],
        "h_models_list": [{"rf": {"forest": forest}, "p": np.array([3]), "dY": np.array([2])}],
        "x_idx": np.array([1, 2]),
        "z_idx": np.array([3]),
    }
    return HEADER + serialize(fit | changes, **{"class": ("refine_model",)})


WHOLE = fit_file()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("rds") / "fit.rds"


@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_a_fit_converts_and_forecasts(path, tmp_path, compress):
    path.write_bytes(compress(WHOLE))
    run("convert", path, tmp_path / "model")
    forecasts = rp.refine_predict(rp.load_model(tmp_path / "model"), [[0, 0, 50], [0, 0, 51]])
    assert forecasts[0].tolist() == [[70, 20], [30, 10]]


def test_a_table_is_matched_by_the_names_given_or_by_position(path, tmp_path):
    path.write_bytes(WHOLE)
    table = tmp_path / "new.csv"
    table.write_text("id,age,b,a\n007,51,0,0\n")
    named = read_r_model(path, names="a,b,age", visits="week 4").predict(table)
    assert named.iloc[0].tolist() == ["007", "week 4", 30, 10]
    assert read_r_model(path).predict(table).iloc[0].tolist() == ["007", "1", 70, 20]
    with pytest.raises(rp.InputError, match="3 distinct names"):
        read_r_model(path, names="a,b")


@given(
    st.integers(0, len(WHOLE) - 1),
    st.sampled_from([bytes, gzip.compress, bz2.compress, lzma.compress]),
)
def test_every_truncation_is_a_clear_error(path, cut, compress):
    content = compress(WHOLE)
    path.write_bytes(content[: cut % len(content)])
    with pytest.raises(rp.ModelFileError, match="cannot be converted"):
        read_r_model(path)


EXTREMES = st.sampled_from([0, -1, 1, 2, 4, 19, 21, 238, 244, 255, 2**31 - 1, -(2**31)])


@pytest.mark.slow
@given(st.lists(st.tuples(st.integers(0, len(WHOLE) - 4), EXTREMES), min_size=1, max_size=3))
@settings(max_examples=500)
def test_damage_gives_a_usable_model_or_a_clear_error_in_little_memory(path, changes):
    content = bytearray(WHOLE)
    for position, word in changes:
        content[position : position + 4] = words(word)
    path.write_bytes(content)
    tracemalloc.start()
    try:
        model = read_r_model(path)
    except rp.ModelFileError:
        model = None
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 200e6
    assert model is None or rp.refine_predict(model, np.zeros((1, 3)))[0].shape == (1, 2)


SEQUENCE = (
    words(238, 2, 1)
    + text("compact_intseq")
    + words(254)
    + serialize(np.array([1e12, 1, 1]))
    + words(254)
)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"id,visit\n1,0\n", says("not", "by R")),
        (HEADER + serialize(np.arange(3)), "something other"),
        (HEADER + serialize({"x": np.arange(3)}, **{"class": ("lm",)}), "something other"),
        (fit_file(x_idx=np.array([1, 7])), says("make up", "columns")),
        (fit_file(x_idx=np.arange(60_000)), says("more", "columns", "visits")),
        (fit_file(a_list=[]), says("not", "whole fit")),
        (fit_file(extra=words(19, 1) * 5000), "nested"),
        (fit_file(extra=words(14, 2**31 - 1)), says("more than a fit")),
        (fit_file(extra=SEQUENCE), says("more than a fit")),
        (
            gzip.compress(fit_file(extra=words(19, 3_000_000) + words(254) * 3_000_000)),
            "far more objects",
        ),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_other_contents_are_refused(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(rp.ModelFileError, match=cause):
        read_r_model(path)
