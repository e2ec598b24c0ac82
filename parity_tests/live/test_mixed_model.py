"""The arms' effects under `dropout="adjust"`, beside a mixed model for repeated measures."""

import numpy as np
import pandas as pd
import pytest

import refine_py as rp
from benchmarks.public_studies import TOTALS
from benchmarks.simulations import leaky_trial
from parity_tests.rscript import rscript
from parity_tests.shared import SHARED, needs_shared
from refine_py.core.totals import with_totals

pytestmark = pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")
MIXED_MODEL = """
d <- transform(read.csv("totals.csv"), arm = factor(arm), time = factor(visit))
fit <- nlme::gls(
  total ~ 0 + time + time:start + time:arm, d,
  correlation = nlme::corSymm(form = ~ visit | id), weights = nlme::varIdent(form = ~ 1 | time)
)
found <- summary(fit)$tTable
write.csv(found[grep("arm", rownames(found)), 1:2], "effects.csv")
"""


def side_by_side(table, items, arm, total, folder):
    """For each arm and visit: nlme's effect and error, and ours under each choice of `dropout`."""
    study = rp.read_study(
        table, id="id", visit="visit", items=items, covariates=arm, incomplete="drop"
    )
    options = {"treatment": arm, "totals": {"total": total}, "learner": "linear"}
    models = [rp.refine_fit(study, dropout=it, **options) for it in ("adjust", "ignore")]
    cohort, count = study.cohort, len(study.items)
    start = with_totals(cohort.baseline[:, :count], study.items, models[0]._model.totals)[:, -1]
    arms = models[0]._model.treatment.arm_of(cohort.baseline)
    rows = (
        pd.DataFrame(
            {"id": it.rows, "visit": k, "start": start[it.rows], "arm": arms[it.rows]}
        ).assign(total=with_totals(it.values, it.items, models[0]._model.totals)[:, -1])
        for k, it in enumerate(cohort.visits, 1)
    )
    pd.concat(rows).sort_values(["id", "visit"]).to_csv(folder / "totals.csv")
    rscript(MIXED_MODEL, folder)
    found = pd.read_csv(folder / "effects.csv", index_col=0).set_axis(["nlme", "error"], axis=1)
    adjusted, ignored = (
        it.treatment_effects().query("item == 'total'").sort_values("arm", kind="stable")
        for it in models
    )
    found = found.assign(adjust=adjusted["effect"].values, ignore=ignored["effect"].values)
    print(found := found.assign(ours=(adjusted["upper"] - adjusted["lower"]).values / 4))
    return found


def test_on_a_simulated_trial_adjusting_gives_nlmes_effects_and_ignoring_does_not(tmp_path):
    table = leaky_trial(np.random.default_rng(0), 3000)[0]
    found = side_by_side(table, "q*", "arm", "q*", tmp_path)
    assert ((found["adjust"] - found["nlme"]).abs() < 0.25 * found["error"]).all()
    assert (found["ignore"] - found["nlme"]).iloc[-1] > 2 * found["error"].iloc[-1]
    np.testing.assert_allclose(found["ours"], found["error"], rtol=0.25)


@needs_shared
@pytest.mark.parametrize(
    ("name", "items", "arm"),
    [("pospsy_cesd", "cesd*", "intervention"), ("etip_pgwbi", "pgwbi*", "group")],
)
def test_on_a_real_trial_the_effects_are_nlmes_within_their_error(name, items, arm, tmp_path):
    found = side_by_side(SHARED / "data" / f"{name}.csv", items, arm, TOTALS[name], tmp_path)
    assert ((found["adjust"] - found["nlme"]).abs() < found["error"]).all()
    assert 0.8 < (found["ours"] / found["error"]).mean() < 1.3
