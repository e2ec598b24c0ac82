"""The options of rfsrc, as far as they can be checked without R."""

import json

import numpy as np
import pytest

import refine_py as rp
from refine_py.core.options import fit_options
from tests.command import run
from tests.messages import says
from tests.studies import FLAGS, read


def forecasts(data, **rf_params):
    return rp.refine_predict(
        rp.refine_fit(**data, ntree=9, seed=1, rf_params=rf_params), data["Y0"]
    )


def test_options_without_effect_are_accepted(data):
    quiet = {"importance": False, "block.size": None, "save_memory": True, "perf.type": "none"}
    quiet |= {"forest": True, "nimpute": 1, "splitrule": "mv", "yvar.wt": [1, 2, 3], "ytry": 3}
    np.testing.assert_array_equal(forecasts(data, **quiet), forecasts(data))


@pytest.mark.parametrize(("rows", "size"), [(76, 50), (96, 51)])
def test_a_fractional_sampsize_rounds_as_a_share_of_the_rows(rows, size):
    assert fit_options({"rf_params": {"sampsize": 50.5}}).forest.bag_size(rows) == size


def test_an_entry_of_none_gives_way_to_rfsrcs_own_default():
    removed = dict.fromkeys(("ntree", "samptype", "mtry", "nodesize"))
    forest = fit_options({"ntree": 7, "mtry": 1, "nodesize": 9, "rf_params": removed}).forest
    assert (forest.ntree, forest.samptype, forest.nodesize) == (500, "swor", 5)
    assert forest.columns_to_try(25, 25) == 9


def test_the_model_file_records_the_weights_but_not_who_was_in_each_bag(data, tmp_path):
    data["followups"] = data["followups"][:1]
    samp = np.random.default_rng(0).multinomial(64, np.full(64, 1 / 64), 12).T
    extras = {"samp": samp, "split.wt": (1, 2, 3, 0, 1), "splitrule": "random", "sampsize": 9.5}
    model = rp.refine_fit(**data, bootstrap="by.user", rf_params=extras, seed=1)
    model.save(tmp_path / "model")
    loaded = rp.load_model(tmp_path / "model")
    assert str(loaded) == str(model)
    assert loaded._model.options.departures() == {
        "ntree": 12, "bootstrap": "by.user", "sampsize": 9.5, "splitrule": "random",
        "split_wt": (1, 2, 3, 0, 1), "dropout": "ignore",
    }  # fmt: skip


def test_a_journal_tells_later_options_apart(table, tmp_path):
    def evaluate(weights):
        options = {"resamples": 1, "ntree": 5, "n_jobs": 1, "out": tmp_path}
        return rp.evaluate(read(table), "refine", rf_params={"split.wt": weights}, **options)

    assert evaluate(np.arange(6)).results.equals(evaluate([0, 1, 2, 3, 4, 5]).results)
    assert json.loads((tmp_path / "progress.jsonl").read_text().splitlines()[0])["format"] == 1
    with pytest.raises(rp.InputError, match="other options"):
        evaluate([1] * 6)


def test_the_terminal_takes_words_numbers_and_lists(table, csv, tmp_path):
    typed = "importance=FALSE", "splitrule=random", "split.wt=1,1,1,1,2,0", "samptype=NULL"
    flags = [part for entry in typed for part in ("--rf-param", entry)]
    run("fit", csv, *FLAGS, *flags, "--ntree", 5, "--dropout", "ignore", "--out", tmp_path)
    assert rp.load_model(tmp_path / "model.refine")._model.options.departures() == {
        "ntree": 5, "samptype": "swor", "splitrule": "random", "split_wt": (1, 1, 1, 1, 2, 0),
        "dropout": "ignore",
    }  # fmt: skip


def test_weights_for_rows_cannot_follow_a_resample(table):
    with pytest.raises(rp.InputError, match=says("particular rows")):
        rp.evaluate(read(table), engine="r", rf_params={"case.wt": np.ones(80)})


def test_scikit_learns_names_are_answered_with_ours(data):
    names = {"n_estimators": "ntree", "min_samples_leaf": "nodesize", "max_features": "mtry"}
    names |= {"random_state": "seed"}
    with pytest.raises(rp.InputError) as refusal:
        rp.refine_fit(**data, rf_params=dict.fromkeys(names, 2))
    assert all(f"for {it!r} use {ours}" in str(refusal.value) for it, ours in names.items())
    assert rp.refine_fit(**data, **dict.fromkeys(names.values(), 2)).seed == 2
