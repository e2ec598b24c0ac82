"""A compact model gives nobody away, from its file or from its page."""

import io
import itertools
import json
import re
import zipfile

import numpy as np
import pytest
from scipy.spatial import KDTree

import refine_py as rp
from benchmarks.simulations import course, long
from refine_py.api.saving import model_bytes
from refine_py.model_file import sharing

pytestmark = pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")
COUNT, ITEMS = 140, 10


@pytest.fixture(scope="module")
def trial():
    """One subject misses visit 2, and one more of the few at visit 3 misses visit 4."""
    rng = np.random.default_rng(5)
    columns = {"age": rng.uniform(20, 80, COUNT), "arm": np.arange(COUNT) % 2}
    columns["site"] = np.repeat(["a", "b", "lone"], [70, 69, 1])
    table = long(*50 + 10 * course(rng, COUNT, ITEMS, visits=5), **columns)
    last = table["visit"].map({0: COUNT, 1: COUNT, 2: COUNT - 1, 3: 41, 4: 40})
    return table[table["id"] < last].assign(id=lambda it: "SECRET" + it["id"].astype(str))


def fitted(trial, learner, **options):
    repeated = trial.iloc[[*range(len(trial)), 0]].assign(note="x")
    reading = {"covariates": "age,arm", "site": "site", "keep": "first"}
    where = {"id": list(trial["id"].unique())}
    study = rp.read_study(repeated, id="id", visit="visit", items="q*", where=where, **reading)
    clinical = {"totals": {"sum": "q*"}, "events": {"low": "sum < 500"}, "treatment": "arm"}
    return rp.refine_fit(study, learner=learner, ntree=10, seed=1, **clinical, **options)


def members(model):
    with zipfile.ZipFile(io.BytesIO(model_bytes(*model._parts))) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def vectors_in(content):
    """Every row and column that could be a summary of the items, in nested lists or arrays."""
    if isinstance(content, dict):
        return [it for part in content.values() for it in vectors_in(part)]
    try:
        array = np.array(content, dtype=float, ndmin=2)
    except (TypeError, ValueError):
        return (
            [it for part in content for it in vectors_in(part)] if isinstance(content, list) else []
        )
    rows = (
        [*array.reshape(-1, array.shape[-1]), *(array.T if array.ndim == 2 else ())]
        if array.size
        else []
    )
    return [it[:ITEMS] for it in rows if ITEMS <= len(it) <= ITEMS + 3]


def stored_vectors(model, page):
    arrays = {k: np.load(io.BytesIO(it)) for k, it in members(model).items() if k.endswith("npy")}
    found = vectors_in(arrays)
    if page:
        found += vectors_in(
            json.loads(re.search(r'id="model">(.*?)</', rp.report.calculator(model))[1])
        )
    # The linear stage's intercept holds the mean answers.
    stages = [] if page else [it.stage for it in model.fits]
    found += [(it.baseline_mean - it.a) @ it.beta for it in stages]
    return np.unique([it for it in found if np.isfinite(it).all()], axis=0)


def nearest_recovery(vectors, trial):
    """How near n u - (n - 1) v comes to someone who left, over all pairs. An SD is 10."""
    people = trial[trial["id"].isin([f"SECRET{COUNT - 1}", "SECRET40"])].filter(like="q").to_numpy()
    return min(
        KDTree((count - 1) * vectors)
        .query(count * vectors - person, p=np.inf, distance_upper_bound=5)[0]
        .min()
        for count, person in itertools.product((COUNT, 41, COUNT - 40), people)
    )


@pytest.mark.parametrize("options", [{}, {"interaction": True}])
def test_no_subtraction_of_two_stored_vectors_gives_a_person(trial, options):
    assert (
        nearest_recovery(stored_vectors(fitted(trial, "compact", **options), page=True), trial) > 2
    )


def test_the_same_subtraction_succeeds_on_a_model_that_is_not_shareable(trial):
    assert nearest_recovery(stored_vectors(fitted(trial, "linear"), page=False), trial) < 1e-6


def test_no_id_and_no_small_site_is_in_the_file_or_the_page(trial):
    model = fitted(trial, "compact")
    text = members(model)["model.json"].decode() + rp.report.calculator(model)
    assert not any(it in text for it in ("SECRET", "lone"))
    assert set(model.site_accuracy().index.get_level_values("site")) == {"a", "b", "lone"}


def test_a_field_that_is_not_listed_is_left_out():
    manifest = {"seed": 1, "new": 2, "visits": [{"label": "4", "mean_age": 3}], "treatment": None}
    assert sharing.only_allowed(manifest) == {
        "seed": 1,
        "visits": [{"label": "4"}],
        "treatment": None,
    }
    arrays = dict.fromkeys(
        ["visits/0/slopes", "visits/0/B", "visits/0/effects/means", "imputer/new"], np.ones(1)
    )
    assert list(sharing.only_allowed(arrays)) == ["visits/0/slopes"]


def test_all_that_a_compact_model_needs_is_listed(trial, monkeypatch):
    model = fitted(trial, "compact", interaction=True).recalibrate(trial)
    listed = members(model)
    monkeypatch.setattr(sharing, "only_allowed", lambda it: it)
    assert members(model) == listed
