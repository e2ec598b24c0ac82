"""An event that is a change from baseline, and the interval of an AUC."""

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

import refine_py as rp
from refine_py.core.diagnostics.scoring import auc_interval
from tests.studies import read

pytestmark = pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")


@pytest.mark.parametrize(
    ("rule", "query"),
    [
        ("sum <= baseline - 2", "later <= first - 2"),
        ("sum>Baseline+1.5", "later > first + 1.5"),
        ("sum ≥ baseline", "later >= first"),
    ],
)
def test_a_change_from_baseline_is_counted_and_forecast(rule, query, tmp_path):
    everyone = rp.simulate_study(1500, 5, 1, seed=1)
    table, fresh = everyone.query("id <= 'P0600'"), everyone.query("id > 'P0600'")
    totals = {"sum": "item*"}
    model = rp.refine_fit(read(table), learner="linear", totals=totals, events={"moved": rule})

    def happened(rows):
        sums = rows.assign(sum=rows.filter(like="item").sum(axis=1))
        sums = sums.pivot(index="id", columns="week", values="sum").dropna()
        return sums.set_axis(["first", "later"], axis=1).eval(query)

    assert model.event_accuracy()["rate"].item() == pytest.approx(happened(table).mean())
    model.save(tmp_path / "m.refine")
    truth = happened(fresh)
    chances = rp.load_model(tmp_path / "m.refine").predict(fresh[fresh["id"].isin(truth.index)])
    assert chances["moved"].mean() == pytest.approx(truth.mean(), abs=0.06)
    assert roc_auc_score(truth, chances["moved"]) > 0.55


def test_a_change_that_the_scale_rules_out_is_refused(table):
    with pytest.raises(rp.InputError, match="moved"):
        rp.refine_fit(read(table), ntree=5, events={"moved": "item01 <= baseline - 9"})


@pytest.mark.parametrize(("subjects", "rate"), [(60, 0.4), (150, 0.1), (600, 0.3)])
@pytest.mark.parametrize("shift", [0.4, 1.2, 2.2])
def test_an_aucs_interval_holds_the_true_one(subjects, rate, shift):
    rng, truth, held, widths, found = np.random.default_rng(1), norm.cdf(shift / 2**0.5), [], [], []
    for _ in range(300):
        had = (np.arange(subjects) < rate * subjects).astype(float)
        scores = rng.normal(shift * had)
        low, high = auc_interval(had, scores, np.arange(subjects))
        held.append(low <= truth <= high)
        widths.append(high - low)
        found.append((scores[had > 0, None] > scores[had == 0]).mean())
    assert np.mean(held) >= 0.93
    assert np.mean(widths) < 1.65 * 3.92 * np.std(found)
