import os
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info

import refine_py as rp
from refine_py.evaluation import Forecast, own_methods
from refine_py.evaluation.own_methods import carry_forward
from tests.command import run
from tests.messages import mentions, says
from tests.studies import FLAGS, read

OWN = "refine,refine-refit,refine-linear,refine-blend,ridge,carry-forward"


@pytest.fixture
def study(table):
    return read(table)


def evaluate(study, methods="refine,ridge", **options):
    return rp.evaluate(
        study, methods, **{"resamples": 4, "seed": 1, "n_jobs": 1, "ntree": 20} | options
    )


def scores(evaluation):
    return evaluation.results.drop(columns="seconds")


def test_the_command_writes_results_a_summary_and_eight_panels(csv, tmp_path):
    run(
        "evaluate",
        csv,
        *FLAGS,
        "--methods",
        OWN,
        "--resamples",
        3,
        "--ntree",
        20,
        "--n-jobs",
        1,
        "--out",
        tmp_path,
    )
    results = pd.read_csv(tmp_path / "results.csv")
    assert list(results) == [
        "method",
        "resample",
        "visit",
        "forward",
        "backward",
        "cosine",
        "r2",
        "seconds",
    ]
    assert len(results.dropna()) == 6 * 3 * 2
    by_method = results.set_index(["method", "resample", "visit"]).sort_index()
    np.testing.assert_allclose(by_method.loc["carry-forward", "cosine"], 1)
    assert by_method.loc["refine", "backward"].equals(by_method.loc["refine-refit", "backward"])
    paired = (
        (by_method.loc["ridge", "r2"] - by_method.loc["refine", "r2"]).groupby("resample").mean()
    )
    summary = (
        pd.read_csv(tmp_path / "summary.csv")
        .set_index(["method", "visit", "metric"])
        .loc["ridge", "(all)", "r2"]
    )
    assert summary["difference"] == pytest.approx(paired.mean())
    assert summary["difference_lower"] == pytest.approx(paired.quantile(0.025))
    page = (tmp_path / "report.html").read_text()
    assert all(f">({letter})" in page for letter in "abcdefgh")


def test_methods_share_draws_and_are_scored_on_the_subjects_left_out():
    table = rp.simulate_study(90, 4, 1, top_score=None)
    study, draws = read(table), {"first": [], "second": []}

    def spy(name):
        return lambda draw: draws[name].append(draw) or carry_forward(draw)

    results = evaluate(study, {name: spy(name) for name in draws}).results
    assert len({draw.visits[0].values.tobytes() for draw in draws["first"]}) == 4
    for draw, twin, found in zip(*draws.values(), results["forward"], strict=False):
        np.testing.assert_array_equal(draw.visits[0].values, twin.visits[0].values)
        assert len(np.unique(draw.visits[0].rows)) < len(draw.visits[0].rows)
        left_out = ~study.Y0["item01"].isin(draw.cohort.baseline[:, 0])
        assert found == pytest.approx(study.y["4"][left_out].corrwith(study.Y0[left_out]).mean())


def test_imputation_and_encoding_see_the_draw_only():
    table = rp.simulate_study(60, 4, 1, top_score=None)
    table.loc[:29, "item02"] = np.nan
    seen = []

    def cohort_of(data):
        evaluate(
            read(data, incomplete="impute", accept="derived-items"),
            [lambda draw: seen.append(draw) or carry_forward(draw)],
            resamples=1,
        )
        return seen[-1].cohort

    before = cohort_of(table)
    left_out = table["id"].isin(table["id"][:60][~table["item01"][:60].isin(before.baseline[:, 0])])
    table.loc[left_out, ["item02", "item03"]] += 100
    table.loc[left_out & (table["age"] > 50), "sex"] = "other"
    after = cohort_of(table)
    assert after.columns == before.columns
    np.testing.assert_array_equal(after.baseline, before.baseline)


def test_failures_are_counted_and_never_fatal(study, tmp_path):
    calls = []

    def flaky(draw):
        calls.append(draw)
        return carry_forward(draw) if len(calls) % 2 else 1 / 0

    def misshapen(draw):
        return [Forecast(np.zeros((1, 1))) for _ in draw.visits]

    with pytest.warns(rp.EvaluationWarning) as caught:
        result = evaluate(study, ["ridge", flaky, misshapen], out=tmp_path)
    assert mentions(str(caught[0].message), "flaky", "2 of 4")
    assert result.failure_counts().to_dict() == {"ridge": 0, "flaky": 2, "misshapen": 4}
    assert result.results["forward"].isna().sum() == 12
    assert "ZeroDivisionError" in (tmp_path / "failures.csv").read_text()
    assert "<strong>misshapen</strong> failed on 4" in rp.report.evaluation_report(result)


@pytest.mark.slow
def test_a_method_that_kills_its_process_is_one_more_failure(study):
    with pytest.warns(rp.EvaluationWarning, match="crash failed on 1"):
        result = evaluate(
            study, {"ridge": "ridge", "crash": lambda draw: os._exit(1)}, resamples=1, n_jobs=2
        )
    assert result.failure_counts().to_dict() == {"ridge": 0, "crash": 1}


def test_an_interrupted_run_resumes_to_the_same_result(study, tmp_path):
    calls = []

    def mine(draw):
        calls.append(draw.seed)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return carry_forward(draw)

    with pytest.raises(KeyboardInterrupt):
        evaluate(study, ["refine", mine], out=tmp_path, seed=None)
    assert len(pd.read_csv(tmp_path / "results.csv")) == 5 * 2
    with (tmp_path / "progress.jsonl").open("a") as journal:
        journal.write('{"method": "mi')
    resumed = evaluate(study, ["refine", mine], out=tmp_path, seed=None)
    assert len(calls) == 5
    assert scores(resumed).equals(scores(evaluate(study, ["refine", mine], seed=resumed.seed)))
    assert evaluate(study, ["refine", mine], out=tmp_path, seed=None).results.equals(
        resumed.results
    )


def test_a_released_journal_still_resumes(tmp_path):
    released = Path(__file__).parents[1] / "released"
    (tmp_path / "progress.jsonl").write_bytes((released / "progress-1.jsonl").read_bytes())
    study = read(released / "study.csv")
    resumed = evaluate(study, out=tmp_path, resamples=2)
    pd.testing.assert_frame_equal(scores(resumed), scores(evaluate(study, resamples=2)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 2}, "seed"),
        ({"ntree": 5}, "options"),
        ({"resamples": 5}, "resamples"),
        ({"methods": "ridge"}, "methods"),
        ({}, "data"),
    ],
)
def test_another_run_cannot_resume_it(table, tmp_path, change, named):
    evaluate(read(table), out=tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    table.loc[100, "item01"] += named == "data"
    with pytest.raises(rp.InputError, match=f"with other {named},"):
        evaluate(read(table), out=tmp_path, **change)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.slow
def test_workers_give_the_same_results_on_one_thread_each(study):
    def one_thread(draw):
        assert {pool["num_threads"] for pool in threadpool_info()} == {1}
        return carry_forward(draw)

    here, spread = (evaluate(study, ["refine-blend", one_thread], n_jobs=jobs) for jobs in (1, 2))
    assert scores(here).equals(scores(spread))
    assert here.failures.empty


def test_missing_methods_are_named(study, monkeypatch):
    for module in ("xgboost", "gpboost", "autograd"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.warns(rp.EvaluationWarning, match="not run: xgboost, gpboost,.* aicnn"):
        result = evaluate(study, None, resamples=1)
    assert result.methods[:6] == OWN.split(",")
    with pytest.raises(rp.MissingExtraError, match=r'pip install "\.\[compare\]"'):
        evaluate(study, "xgboost")
    with pytest.raises(rp.InputError, match=says("one of", "'refine'")):
        evaluate(study, "lasso")


def test_products_score_as_their_written_out_attributions_do(study):
    def written_out(draw):
        for forecast in own_methods.ridge_regression(draw):
            terms = forecast.attributions
            yield Forecast(forecast.prediction, terms.values[:, :, None] * terms.slopes)

    results = rp.evaluate(study, ["ridge", written_out], resamples=3, seed=1, n_jobs=1).results
    ours, plain = (rows[["backward", "cosine"]] for _, rows in results.groupby("method"))
    np.testing.assert_allclose(ours, plain, rtol=1e-9, equal_nan=False)


def test_many_items_do_not_fill_the_memory():
    study = rp.read_study(rp.simulate_study(400, 120, 1), id="id", visit="week", items="item*")
    tracemalloc.start()
    result = rp.evaluate(study, "refine-linear,ridge,carry-forward", resamples=1, n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.failures.empty
    assert peak < 400 * 120 * 120 * 8
