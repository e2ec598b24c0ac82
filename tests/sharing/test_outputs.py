"""Every output is shareable or is participants' data, and is treated as what it is."""

import copy
import io
import os
import pickle
import re
import stat
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest

import refine_py as rp
from benchmarks import differencing
from benchmarks.differencing import ITEMS, ratings, study_with
from refine_py.base.files import written_kind
from refine_py.base.ledger import LEDGER
from refine_py.base.outputs import Kind
from refine_py.cli.outputs import write_table
from refine_py.model_file.archive import write_archive
from tests.command import run
from tests.digits import read_texts, true_to_digits
from tests.examples import ROOT
from tests.inside import file_of
from tests.messages import mentions
from tests.released import stored

pytestmark = pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")
posix = pytest.mark.skipif(os.name != "posix", reason="it needs permission bits")
READING = {"id": "id", "visit": "visit", "items": "q?", "covariates": "age,sex,arm", "site": "site"}
FLAGS = [part for name, value in READING.items() for part in (f"--{name}", value)]
CLINICAL = "--total sum=q? --event low=sum<12 --treatment arm --ntree 20 --seed 1 --resamples 20"
OPTIONS = {"totals": {"sum": "q?"}, "events": {"low": "sum<12"}, "treatment": "arm"}


@pytest.fixture(scope="module")
def trial():
    """One person is alone in their sex, site and symptom, and is 83. Forty miss the last visit."""
    rng = np.random.default_rng(3)
    person = ratings(rng, 1)[:, 0]
    person[:, -1] = 3
    table = study_with(ratings(rng, 239), person, "only one in a group")
    age, site = np.append(rng.integers(20, 70, 239), 83), [*np.resize(["n", "n", "s"], 239), "lone"]
    table = table.assign(age=age[table["id"]], site=np.array(site)[table["id"]])
    table = table[(table["visit"] < 2) | (table["id"] >= 40)]
    return table.assign(id="SECRET" + table["id"].astype(str))


@pytest.fixture(scope="module")
def folder(trial, tmp_path_factory):
    """What each command writes from a study that only its owner may read."""
    folder, umask = tmp_path_factory.mktemp("outputs"), os.umask(0o022)
    trial.to_csv(csv := folder / "study.csv", index=False)
    csv.chmod(0o600)
    picked = [part for name in trial["id"].unique() for part in ("--where", f"id={name}")]
    for learner in ("forest", "compact"):
        out = folder / learner
        done = run(
            "fit", csv, *FLAGS, *CLINICAL.split(), *picked, "--learner", learner, "--out", out
        )
        (folder / f"{learner}.txt").write_text(done.out)
    model, out = folder / "compact" / "model.refine", folder / "others"
    # With one answer changed, a compact model does not know the table.
    trial.assign(q0=trial["q0"].mask(trial.index == 1)).to_csv(
        other := folder / "other.csv", index=False
    )
    run("validate", model, other, "--by", "sex", "--resamples", 20, *picked, "--out", out)
    run("calculator", model, "--out", out / "calculator.html")
    run("predict", model, csv, "--out", out / "forecasts.csv", "--explain", out / "parts.csv")
    run("recalibrate", folder / "forest" / "model.refine", csv, "--out", out / "adapted.refine")
    run("check", csv, *FLAGS, "--draft-codebook", out / "draft.csv")
    run(
        "evaluate", csv, *FLAGS, "--methods", "ridge", "--resamples", 2, "--n-jobs", 1, "--out", out
    )
    run("r-shim", out / "refine_py.R")
    os.umask(umask)
    return folder


def outputs(folder):
    return {path: written_kind(path) for path in folder.glob("*/*") if path.name != LEDGER}


@pytest.mark.slow
def test_every_file_that_a_command_writes_declares_what_it_is(folder):
    assert len(outputs(folder)) > 45
    assert None not in outputs(folder).values()


def test_only_the_guard_opens_a_file_of_the_users_choosing():
    writes = r"\.(write_text|write_bytes|to_csv|savefig|touch)\(|write_(csv|table)\("
    writes += r"|open\([^)]*\"[wax]b?\""
    writing = {
        path.relative_to(ROOT / "refine_py").as_posix()
        for path in (ROOT / "refine_py").rglob("*.py")
        if re.search(writes, text := re.sub(r">>> .*", "", path.read_text(encoding="utf-8")))
        and not re.search(r"\.replacing(_all)?\(", text)
    }
    # These write where they are told to, or in a temporary folder.
    helpers = "base/ledger base/locks cli/outputs tables/files/csv_output interop/r_package "
    helpers += "interop/r_program interop/r_setup model_file/archive"
    runs = (
        "deliverables keeping processes python_calls python_start/sitecustomize r_side second_run"
    )
    names = *helpers.split(), *(f"interop/verifying/{it}" for it in runs.split())
    assert writing == {f"{it}.py" for it in names}


def test_a_shareable_table_cannot_bypass_the_gate(tmp_path):
    with pytest.raises(TypeError, match="disclosure gate"):
        write_table(pd.DataFrame({"age": [83]}), tmp_path / "table.csv", Kind.FIT_TABLE)


def test_the_manual_gives_each_kinds_class():
    text = (ROOT / "docs" / "sharing.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (.+?) \|.*\| (Shareable|Participants' data) \|$", text, re.MULTILINE)
    assert {(name.lower(), sharing.lower()) for name, sharing in rows} == {
        (kind.described.lower(), kind.sharing) for kind in Kind
    }


@pytest.mark.parametrize("learner", ["forest", "compact"])
def test_fit_says_which_of_its_files_are_which(folder, learner):
    said = (folder / f"{learner}.txt").read_text()
    for path in (it for it in outputs(folder) if it.parent.name == learner):
        start = "Shareable" if written_kind(path).is_shareable else "Participants' data"
        assert re.search(rf"^{start}.* {path.name}\b", said, re.MULTILINE)
    private = {
        it.name
        for it, kind in outputs(folder).items()
        if it.parent.name == learner and not kind.is_shareable
    }
    held = {"model.refine", "coefficients.csv", "held_out.csv", "left_out.csv"}
    # This fit chose its subjects by id.
    held.add("analysis.toml")
    assert private == (held if learner == "forest" else set())


def test_a_compact_fit_writes_participants_files_when_asked(trial, tmp_path):
    trial.to_csv(csv := tmp_path / "study.csv", index=False)
    flags = *FLAGS[:8], "--learner", "compact", "--ntree", 5, "--resamples", 0, "--out", tmp_path
    run("fit", csv, *flags, "--participant-files")
    exact = rp.refine_fit_B(rp.read_study(trial, id="id", visit="visit", items="q?,!q8"))
    written = pd.read_csv(tmp_path / "coefficients.csv").query("visit == 1")
    np.testing.assert_allclose(written["B"].to_numpy().reshape(9, 9)[:8, :8], exact.B_list[0].T)
    assert "SECRET" in (tmp_path / "held_out.csv").read_text()


def test_no_shareable_file_names_a_person_or_their_group(folder):
    for path in (path for path, kind in outputs(folder).items() if kind.is_shareable):
        text = re.sub(r"base64,[^\"]*", "", path.read_bytes().decode("latin-1"))
        assert not re.search(r"SECRET|\blone\b", text), path
        assert path.suffix != ".csv" or not re.search(r"(^|,|n: )x(,|$)", text, re.MULTILINE), path


@posix
def test_participants_data_are_as_closed_as_the_study_and_the_rest_is_not(folder):
    for path, kind in outputs(folder).items():
        assert stat.S_IMODE(path.stat().st_mode) == (0o644 if kind.is_shareable else 0o600), path


@pytest.mark.slow
@posix
@pytest.mark.parametrize(
    ("modes", "expected"),
    [((0o644, 0o644), 0o644), ((0o640, 0o664), 0o640), ((0o644, 0o400), 0o600)],
)
def test_the_narrowest_source_counts_also_from_python(trial, tmp_path, modes, expected):
    files, umask = [tmp_path / "answers.csv", tmp_path / "ages.csv"], os.umask(0o022)
    for path, columns, mode in zip(
        files, (["id", "visit", *ITEMS], ["id", "age"]), modes, strict=True
    ):
        trial[columns].to_csv(path, index=False)
        path.chmod(mode)
    reading = {"id": "id", "visit": "visit", "items": "q?", "covariates": "age"}
    (saved := tmp_path / "model").touch()
    rp.refine_fit(rp.read_study(files[0], covariates_file=files[1], **reading), ntree=2).save(saved)
    rp.load_model(saved).save(tmp_path / "again")
    rp.refine_fit(rp.read_study(trial, **reading), ntree=2).save(tmp_path / "from a frame")
    os.umask(umask)
    found = [
        stat.S_IMODE((tmp_path / it).stat().st_mode) for it in ("model", "again", "from a frame")
    ]
    assert found == [expected, expected, 0o600]


@posix
def test_a_study_that_one_group_may_read_is_not_opened_to_another(trial, tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    others = [
        group
        for group in ([4242] if os.geteuid() == 0 else os.getgroups())
        if group != os.getegid()
    ]
    trial.to_csv(csv := tmp_path / "study.csv", index=False)
    os.chown(csv, -1, group := [*others, os.getegid()][0])
    csv.chmod(0o640)
    model = rp.refine_fit(rp.read_study(csv, id="id", visit="visit", items="q?"), ntree=2)
    model.save(tmp_path / "member")
    monkeypatch.setattr(os, "chown", refuse)
    model.save(tmp_path / "stranger")
    assert (tmp_path / "member").stat().st_gid == group
    for status in ((tmp_path / name).stat() for name in ("member", "stranger")):
        assert status.st_gid == group or not status.st_mode & 0o077


@pytest.fixture(scope="module", params=["forest", "compact"])
def fitted(request, trial):
    study = rp.read_study(trial, **READING)
    return request.param, rp.refine_fit(study, learner=request.param, ntree=20, seed=1, **OPTIONS)


@pytest.mark.slow
def test_each_tables_figures_are_true_to_their_digits(folder, fitted, trial):
    learner, model = fitted
    described, validation = model.describe(), rp.load_model(folder / "compact" / "model.refine")
    exact = {
        f"{learner}/accuracy": model.accuracy(),
        f"{learner}/report_summary": described.accuracy,
        f"{learner}/report_events": model.event_accuracy(),
        f"{learner}/site_accuracy": model.site_accuracy(),
        f"{learner}/report_effects": model.treatment_effects().set_index(["visit", "item", "arm"]),
        f"{learner}/drivers": pd.concat(
            {it: model.drivers(it) for it in ("items", "totals")}, names=["between"]
        ),
        "others/validation": validation.validate(
            folder / "other.csv", by="sex", resamples=20
        ).table.set_index(["group", "visit", "item"]),
    }
    for name, table in exact.items():
        written = read_texts(folder / f"{name}.csv").set_index(table.index.names)
        rows = written.index.intersection(table.index)
        shown = sum(
            true_to_digits(written[it][rows], table[it][rows])
            for it in table.select_dtypes("number")
        )
        assert shown > 0.25 * table.select_dtypes("number").loc[rows].notna().sum().sum(), name
    baseline = described.participants.baseline
    written = read_texts(folder / learner / "report_baseline.csv").set_index("characteristic")
    shown = 0
    for name in baseline.xs("mean", level="statistic").index:
        cells = written.loc[f"{name}, mean (SD)"].iloc[: baseline.shape[1]]
        found = cells.str.extract(r"^(-?[\d.]+) \(([\d.]+)\)$").fillna("")
        shown += true_to_digits(found[0], baseline.loc[name, "mean"])
        true_to_digits(found[1], baseline.loc[name, "sd"])
    assert shown > 0.25 * baseline.xs("mean", level="statistic").size


@pytest.mark.parametrize("learner", ["forest", "compact"])
def test_the_means_of_those_who_stayed_and_left_are_the_raw_files(folder, trial, learner):
    rows = read_texts(folder / learner / "report_dropout.csv").query(
        "table.str.startswith('Means at base')"
    )
    first = trial[trial["visit"] == 0].assign(sum=lambda it: it[ITEMS].sum(axis=1))
    first["sex=m"] = first["sex"] == "m"
    means = first.groupby(first["id"].isin(trial["id"][trial["visit"] == 2]))[
        list(rows["of"])
    ].mean()
    assert true_to_digits(rows["stayed"], means.loc[True]) == 4
    assert true_to_digits(rows["left"], means.loc[False]) == 4


def test_what_is_withheld_says_so_and_why(folder):
    for name in (
        "forest/accuracy",
        "compact/drivers",
        "forest/report_baseline",
        "others/validation",
    ):
        table = read_texts(folder / f"{name}.csv")
        rare = table[table.isin(["q8", "q8, mean (SD)"]).any(axis=1)]
        assert len(rare)
        assert rare["withheld"].str.contains("fewer than 10 people differ").all()
    page = (folder / "forest" / "report.html").read_text(encoding="utf-8")
    assert "<td>withheld (b)</td>" in page
    assert mentions(page, "marked (b)", "fewer than 10", "differ")
    # A rare item's column of beta, and through it all others, would be one person's answers.
    assert page.count("heat map is withheld") == 2
    assert "standardised beta" not in page


def test_no_chart_has_more_marks_for_more_people():
    def most_marks(subjects):
        table = study_with(ratings(np.random.default_rng(1), subjects), None, "")
        study = rp.read_study(table, id="id", visit="visit", items="q0,q1,q2")
        page = rp.report.model_report(rp.refine_fit(study, ntree=5, seed=1))
        return max(
            len(re.findall(r"M[\d.]+ [\d.]+", it))
            for it in re.findall("<svg.*?</svg>", page, re.DOTALL)
        )

    assert max(most_marks(60), most_marks(1500)) < 60


def test_the_analyst_gets_a_pilots_exact_figures_and_the_page_does_not(tmp_path):
    answers = np.random.default_rng(2).normal(size=(2, 16, 2))
    table = differencing.long(*answers, arm=np.resize(["A", "B"], 16))
    table.to_csv(csv := tmp_path / "pilot.csv", index=False)
    study = rp.read_study(table, id="id", visit="visit", items="q?", covariates="arm")
    forest, compact = (
        rp.refine_fit(study, learner=it, ntree=5, treatment="arm") for it in ("forest", "compact")
    )
    pd.testing.assert_frame_equal(compact.treatment_effects(), exact := forest.treatment_effects())
    assert study.describe(by="arm")["B"]["q0", "mean"] == pytest.approx(answers[0, 1::2, 0].mean())
    flags = "--id id --visit visit --items q? --covariates arm --treatment arm --learner compact"
    done = run("fit", csv, *flags.split(), "--ntree", 5, "--out", tmp_path)
    assert f"{exact['upper'][0]:.2f}" in done.out
    assert mentions(done.err, "forecasts", "'A'", "fewer than 10")
    assert set(read_texts(tmp_path / "report_effects.csv")["effect"]) == {""}
    baseline = read_texts(tmp_path / "report_baseline.csv")
    assert baseline["B (n = 8)"].str.fullmatch(r"withheld \(\w\)").tolist() == [True, True]
    under = rp.load_model(tmp_path / "model.refine").predict(table, arm="*").set_index("arm")["q0"]
    np.testing.assert_array_equal(under["A"], under["B"])


def test_a_compact_models_pickle_holds_just_what_its_file_does(trial, tmp_path):
    study = rp.read_study(trial, id="id", visit="visit", items="q?")
    model = rp.refine_fit(study, learner="compact", ntree=5, seed=1)
    estimator = rp.RefineRegressor(learner="compact", ntree=5, random_state=1).fit(study)
    content = pickle.dumps(model)
    model.save(tmp_path / "model")
    saved = (tmp_path / "model").read_bytes()
    joblib.dump(estimator, dumped := io.BytesIO())
    # The content that a pickle hands over is written as a file, with nothing left out.
    write_archive(as_a_file := io.BytesIO(), *model.__reduce__()[1])
    assert as_a_file.getvalue() == saved
    assert file_of(pickle.loads(content)) == saved
    assert len(dumped.getvalue()) < 1.5 * len(content)
    assert b"SECRET" not in dumped.getvalue()
    assert (
        pickle.loads(content)
        .predict(trial, interval=0.9)
        .equals(model.predict(trial, interval=0.9))
    )
    assert copy.deepcopy(model).held_out().equals(copy.copy(model).held_out())


OLD_COMPACT = sorted(Path(stored.HERE).rglob("*compact.refine"))


@pytest.mark.parametrize(
    "path", [it for it in OLD_COMPACT if "format-4" not in it.name], ids=lambda it: it.name
)
def test_an_earlier_compact_model_gets_no_calculator_even_if_saved_again(path, tmp_path):
    rp.load_model(path).save(again := tmp_path / "model.refine")
    assert written_kind(again) is Kind.MODEL
    for model in (path, again):
        said = run("calculator", model, "--out", tmp_path / "page.html", status=1).err
        assert mentions(said, "fit", "again", "compact")
    assert not (tmp_path / "page.html").exists()


def test_an_evaluations_page_leaves_out_a_visit_of_a_few_people(trial):
    few = trial[(trial["visit"] < 2) | trial["id"].isin(trial["id"].unique()[-8:])]
    study = rp.read_study(few, id="id", visit="visit", items="q0,q1", accept="small-visits")
    result = rp.evaluate(study, "carry-forward", resamples=3, seed=1, n_jobs=1)
    page = rp.report.evaluation_report(result)
    assert mentions(page, "visit 2", "withheld", "fewer than 10")
    assert f"<td>{result.results.query('visit == @study.visits[0]')['r2'].mean():.3f} " in page
