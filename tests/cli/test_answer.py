"""What a fit says in brief, and its tables for a paper, against the raw table."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

import refine_py as rp
from tests.command import run
from tests.studies import FLAGS

ITEMS = ["item01", "item02", "item03", "item04"]


def brief_of(finished):
    return [line[2:] for line in finished.out.partition("In brief\n")[2].splitlines()]


@pytest.fixture(scope="module")
def trial():
    """Some have a blank at baseline, some are too young, and some never come back."""
    table = rp.simulate_study(400, 4, 2, seed=5)
    number = table["id"].str[1:].astype(int)
    table = table.assign(arm=np.where(number % 2, "drug", "usual"), site=number % 40)
    later = (table["week"] > 0) & (table["arm"] == "drug")
    table.loc[later, ITEMS] = (table.loc[later, ITEMS] - 1).clip(lower=0)
    table.loc[(number % 17 == 0) & (table["week"] == 0), "item02"] = np.nan
    return table[(number % 11 > 0) | (table["week"] == 0)]


@pytest.fixture(scope="module")
def fitted(trial, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trial")
    trial.to_csv(folder / "trial.csv", index=False)
    (folder / "codes.csv").write_text("name,wording,reference\nsum,Severity,\narm,,usual\n")
    flags = ["--covariates", "age,sex,arm", "--treatment", "arm", "--where", "age>=30"]
    flags += ["--total", "sum=item*", "--by", "sex", "--incomplete", "drop", "--site", "site"]
    flags += ["--codebook", folder / "codes.csv", "--ntree", 40, "--seed", 1, "--out", folder]
    return run("fit", folder / "trial.csv", *FLAGS, *flags, "--dropout", "ignore"), folder


@pytest.fixture(scope="module")
def totals(trial):
    """Of those whom the fit can use."""
    kept = trial[trial["age"] >= 30].dropna()
    kept = kept.assign(sum=kept[ITEMS].sum(axis=1))
    wide = kept.pivot(index=["id", "age", "sex", "arm"], columns="week", values="sum")
    return wide.dropna(subset=0).reset_index()


def test_the_brief_has_the_raw_tables_counts_accuracy_and_effect(trial, totals, fitted):
    finished, folder = fitted
    lines, last = brief_of(finished), totals.columns[-1]
    text = " ".join(lines)
    assert 6 <= len(lines) <= 12
    assert lines[-1] == f"Open {folder / 'report.html'} for the whole report."
    assert lines[0].startswith(f"{len(totals)} subjects were used")
    assert f"{totals[last].count()} at" in lines[0]
    rows = trial[trial["age"] >= 30].groupby("id").size()
    assert f"Of all who started, {(rows == 1).sum()} never came back" in lines[0]
    assert f"excluded {trial['id'][trial['age'] < 30].nunique()} more" in lines[0]

    held = pd.read_csv(folder / "held_out.csv").query("item == 'sum' and visit == @last")
    seen = totals.dropna(subset=last)
    assert dict(zip(held["id"], held["observed"], strict=True)) == dict(seen[["id", last]].values)
    assert f"of Severity explain {r2_score(held['observed'], held['forecast']):.0%}" in text
    assert f"{r2_score(seen[last], seen[0]):.2f}" in next(k for k in lines if "no change" in k)

    design = np.column_stack([seen["arm"] == "drug", np.ones(len(seen)), seen[0], seen["age"]])
    design = np.column_stack([design, seen["sex"] == "male"]).astype(float)
    sentence = re.search(r"drug, against usual.* by (\S+), 95% interval (\S+) to (\S+)\.", text)
    effect, low, high = map(float, sentence.groups())
    assert low < effect < high < 0
    assert effect == pytest.approx(np.linalg.lstsq(design, seen[last])[0][0], abs=0.15)


def test_the_report_opens_with_the_same_and_has_betas_verdict_later(fitted):
    finished, folder = fitted
    page = (folder / "report.html").read_text("utf-8").partition("<body")[2]
    opening = html.unescape(re.sub("<[^>]+>", "", "<h2".join(page.split("<h2")[:2])))
    for line in brief_of(finished)[:-1]:
        assert line in opening.replace("R²", "R2")
    assert not re.search("unreliable|supported", opening)


def test_the_groups_are_shown_and_the_overall_rows_kept(totals, fitted):
    finished, folder = fitted
    table = pd.read_csv(folder / "accuracy.csv").query("item == 'sum'").groupby("group").last()
    came = totals.groupby("sex")[totals.columns[-1]].count()
    assert table["subjects"].to_dict() == {"(all)": came.sum(), **came}
    assert re.search(rf"female .* sum +{came['female']} ", finished.out)
    assert "Accuracy by sex" in (folder / "report.html").read_text("utf-8")


def test_the_baseline_table_is_a_journals(trial, fitted):
    table = pd.read_csv(fitted[1] / "report_baseline.csv", index_col=0)
    assert len(table) < 12
    for arm, rows in trial.query("week == 0 and age >= 30").groupby("arm"):
        own, women = table[f"{arm} (n = {len(rows)})"], (rows["sex"] == "female")
        assert own["age, mean (SD)"] == f"{rows['age'].mean():.0f} ({rows['age'].std():.0f})"
        assert own["sex: female, n (%)"] == f"{women.sum()} ({women.mean():.0%})"


def test_who_started_and_came_in_each_arm_is_counted_in_the_raw_table(trial, fitted):
    table = pd.read_csv(fitted[1] / "report_dropout.csv").dropna(subset="started")
    table = table[table["of"].str.startswith("arm")]
    assert len(table) == 4
    for row in table.itertuples():
        weeks = trial["week"][(trial["arm"] == row.of.split()[-1]) & (trial["age"] >= 30)]
        assert (row.started, row.came) == ((weeks == 0).sum(), (weeks == row.visit).sum())


def test_the_methods_name_the_filter_the_covariates_and_the_holding_out(fitted):
    text = rp.load_model(fitted[1] / "model.refine").describe().methods
    for words in ("age is at least 30", "never came back", "baseline item, age, sex,", "10-fold"):
        assert words in text


def test_a_forest_that_a_regression_beats_is_said_so_and_the_advice_helps(tmp_path):
    rp.simulate_study(400, 10, 1, seed=2).to_csv(tmp_path / "study.csv", index=False)
    flags = "--ntree", 100, "--seed", 1, "--total", "sum=item*", "--resamples", 0
    said = " ".join(brief_of(run("fit", tmp_path / "study.csv", *FLAGS, *flags, "--out", tmp_path)))
    assert re.search("clearly WORSE.*--learner blend", said)
    again = "--config", tmp_path / "analysis.toml", "--out", tmp_path / "blend"
    assert "WORSE" not in " ".join(brief_of(run("fit", *again, "--learner", "blend")))
