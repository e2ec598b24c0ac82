"""A compact model gives nobody away, from its file or from its page."""

import itertools
import json
import pickle
import re
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pytest
from scipy.spatial import KDTree

import refine_py as rp
from benchmarks.simulations import course, long
from refine_py.base.arrays import Floats
from refine_py.base.stored import private, shareable
from refine_py.model_file.content import written
from tests.inside import arrays_in, file_of, members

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
    found = vectors_in(arrays_in(file_of(model)))
    if page:
        found += vectors_in(
            json.loads(re.search(r'id="model">(.*?)</', rp.report.calculator(model))[1])
        )
    # The linear stage's intercept holds the mean answers.
    stages = [] if page else [it.stage for it in model._model.visits]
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


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"interaction": True}])
def test_no_subtraction_of_two_stored_vectors_gives_a_person(trial, options):
    assert (
        nearest_recovery(stored_vectors(fitted(trial, "compact", **options), page=True), trial) > 2
    )


def test_the_same_subtraction_succeeds_on_a_model_that_is_not_shareable(trial):
    assert nearest_recovery(stored_vectors(fitted(trial, "linear"), page=False), trial) < 1e-6


@pytest.mark.slow
def test_no_id_and_no_small_site_is_in_the_file_or_the_page(trial):
    model = fitted(trial, "compact")
    text = members(file_of(model))["model.json"].decode() + rp.report.calculator(model)
    assert not any(it in text for it in ("SECRET", "lone"))
    assert set(model.site_accuracy().index.get_level_values("site")) == {"a", "b", "lone"}


@dataclass
class Summary:
    __module__ = "refine_py"
    mean: Annotated[Floats, shareable("items")]
    extremes: Annotated[Floats, private("items")]
    undeclared: Floats


def test_only_a_field_that_is_declared_shareable_is_in_a_compact_file():
    summary = Summary(*np.ones((3, 2)))
    assert list(written(summary, Summary)) == ["mean", "extremes"]
    assert list(written(summary, Summary, only_shareable=True)) == ["mean"]


@pytest.mark.slow
def test_a_compact_file_and_pickle_have_all_that_a_forecast_needs_and_no_exact_figure(trial):
    model = fitted(trial, "compact", interaction=True).recalibrate(trial)
    stored = pickle.loads(pickle.dumps(model))
    assert file_of(stored) == file_of(model)
    wanted = {"interval": 0.8, "update": True, "incomplete": "use"}
    assert stored.predict(trial, **wanted).equals(model.predict(trial, **wanted))
    content = stored._content(whole=True)
    of_the_methods = {"adjusted_for_items", "out_of_bag", "folds"}
    counts = {"dropout", "absent"}
    assert content["diagnostics"].keys() == {"cautions", "tables"} | counts | of_the_methods
    assert "beta" not in content["diagnostics"]["tables"]
    assert not any(own and "means" in own for own in content["diagnostics"]["dropout"])
    assert not any("coefficients" in visit for visit in content["model"]["visits"])
    assert "exact" not in content["model"]["treatment"]
