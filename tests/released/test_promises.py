"""The last release's examples keep working, and what any release stored opens whole."""

import copy
import dataclasses
import functools
import json
import re
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest

import refine_py as rp
from refine_py.core.diagnostics import held_out
from refine_py.core.forecasting.model import Extras
from refine_py.core.options import IN_R, Options
from refine_py.model_file.files import FORMAT
from refine_py.tables.spec import TableSpec
from tests.examples import PAGES, code_blocks, run_page
from tests.inside import arrays_in, leaf_values, members
from tests.released import clinic, stored
from tests.released.dump import COMMITS, ROOT, released_objects

pytestmark = [
    pytest.mark.filterwarnings("ignore::refine_py.RefineWarning"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning"),
]
FIRST = "0.1.0"
ANSWERS = {it: json.loads((stored.HERE / it / "answers.json").read_text()) for it in COMMITS}
STORED = [(release, name) for release, names in ANSWERS.items() for name in names]
MODEL_FILES = [it for it in STORED if it[1].endswith(".refine")]
EXAMPLES = stored.HERE / [*COMMITS][-1] / "examples"
# Earlier releases invited the reader to take beta for the drivers.
CORRECTED = {
    "Two halves of the cohort give much the same matrix. Read its clear entries.": "Two halves of "
    "the cohort give much the same matrix, so it would come out the same again."
}


NOT_OF_THE_REGRESSION = "^(?!(.*: )?(regression_r2|difference(_lower|_upper)?)$)"
# Pickled before their accuracy was worked out, which that release did wrongly. Only the forest
# had its intervals and its events' scores.
UNASSESSED = [("5be1ad7", f"clinical {learner}") for learner in clinic.LEARNERS]


@pytest.fixture(autouse=True)
def former_defaults(request, monkeypatch):
    """What the changelog says gives an earlier release's numbers. Its examples go without."""
    if "examples" in request.node.name:
        return
    model, regressor = rp.RefineModel, rp.RefineRegressor
    unbounded = model.predict, model.explain, model.predict_interval
    for method in (*unbounded, regressor.predict, regressor.predict_interval):
        monkeypatch.setitem(method.__kwdefaults__, "bounded", False)
    # The releases scored forecasts that were not bounded.
    monkeypatch.setattr(held_out, "bounded", lambda forecasts, ends: forecasts)
    predict = model.predict

    def with_far_values(self, data, **options):
        # One of these patients has a 99.
        accept = "far-values" if data is stored.PATIENTS else None
        return predict(self, data, accept=accept, **options)

    monkeypatch.setattr(model, "predict", with_far_values)
    if "journal" not in request.node.name:
        reading = {"incomplete": "drop", "accept": "rare-levels,small-visits"}
        monkeypatch.setattr(rp, "read_study", functools.partial(rp.read_study, **reading))
        for name, value in IN_R.items():
            monkeypatch.setitem(rp.refine_fit.__kwdefaults__, name, value)


def with_one_width(model):
    """As the first release made its intervals."""
    widths = [own.half_widths for own in model._diagnostics.accuracy]
    model._model = dataclasses.replace(model._model, extras=Extras(half_widths=widths))
    return model


@functools.cache
def dumped(release):
    return rp.load_dump(released_objects(release))


def assert_answers(thing, release, name, anew=False):
    """Accuracy that is worked out `anew` is compared with today's, stronger regression."""
    if (release, name) == (FIRST, "unfitted"):
        # It is fitted now, and so has today's intervals. The release's follow from the same errors.
        with_one_width(thing.fit(stored.study().Y0, stored.study().y).model_)
    found = stored.answers(thing, name)
    for part, columns in ANSWERS[release][name].items():
        expected = pd.DataFrame(columns).replace(CORRECTED)
        table = pd.DataFrame(found[part])
        if part == "equation":
            # Each visit has gained the terms that bound its forecasts.
            table = table[~table["term"].str.contains("bound")].reset_index(drop=True)
            expected = expected[: len(table)]
        if part == "fitted" and name == "linear" and thing._model.corrections == ():
            # A new fit names the intercept only where it restored a level.
            expected = expected.replace(", intercept restore", "", regex=True)
        # New columns may follow the old ones.
        table = table.iloc[:, : len(columns)]
        if anew:
            table, expected = (own.filter(regex=NOT_OF_THE_REGRESSION) for own in (table, expected))
        pd.testing.assert_frame_equal(table, expected, check_dtype=False, rtol=1e-9, obj=part)


@pytest.mark.slow
@pytest.mark.parametrize(("release", "name"), MODEL_FILES)
def test_a_model_file_opens_whole_and_is_saved_again_in_the_new_format(release, name, tmp_path):
    path = stored.HERE / release / name
    model = rp.load_model(path)
    assert_answers(model, release, name)
    model.save(tmp_path / name)
    again = rp.load_model(tmp_path / name)
    assert_answers(again, release, name)
    assert str(again) == str(model)
    old, new = (own.read_bytes() for own in (path, tmp_path / name))
    before, after = (json.loads(members(own)["model.json"]) for own in (old, new))
    assert after["format"] == FORMAT
    # Every value of the old file is in the new one, other than its flags and its defaults.
    # A wide table's columns are now the keys of its mapping.
    after["wide"] = list(after["model"].get("recipe", {}).get("spec", {}).get("mapping", ()))
    lost = (
        set(values_in(before)) - set(values_in(after)) - {before["format"], None, True, False, -1}
    )
    assert lost <= {*values_in(Options().recorded()), *values_in(vars(TableSpec())), "-1"}
    arrays = list(arrays_in(new).values())
    for member, array in arrays_in(old).items():
        if member.endswith(("leaf_values", "thresholds")):
            learner = again.h_models_list[int(member.split("/")[1])]
            forest = getattr(learner, "forest", learner)
            found = leaf_values(forest) if array.ndim == 2 else forest.split_thresholds
            np.testing.assert_array_equal(found, array)
            continue
        for part in array if re.fullmatch(r"visits/\d/scale", member) else [array]:
            # An event's scores gained three at the end.
            size = len(part) if member.endswith("/scores") else None
            assert any(np.array_equal(part, own[:size], equal_nan=True) for own in arrays), member


def values_in(node):
    if not isinstance(node, dict | list | tuple):
        return [node] if isinstance(node, str | int | float | None) else []
    return [
        own
        for part in (node.values() if isinstance(node, dict) else node)
        for own in values_in(part)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("release", COMMITS)
@pytest.mark.parametrize("name", stored.FITS)
def test_a_new_fit_gives_the_releases_numbers(name, release):
    model = stored.fit(**stored.FITS[name])
    model.versions["refine-py"] = ANSWERS[release][name]["fitted"]["1"][0]
    if release == FIRST:
        with_one_width(model)
    assert_answers(model, release, name, anew=True)


@pytest.mark.slow
@pytest.mark.parametrize(("release", "name"), sorted(set(STORED) - {*MODEL_FILES, *UNASSESSED}))
def test_a_joblib_dump_opens_whole_and_can_be_dumped_again(release, name, tmp_path):
    thing = copy.deepcopy(dumped(release)[name])
    anew = isinstance(thing, rp.RefineModel) and "accuracy" not in vars(thing._diagnostics)
    joblib.dump(thing, tmp_path / "again")
    assert_answers(thing, release, name, anew)
    assert_answers(joblib.load(tmp_path / "again", mmap_mode="r"), release, name, anew)


@pytest.mark.slow
@pytest.mark.parametrize(("release", "name"), UNASSESSED)
def test_what_a_dump_had_yet_to_work_out_is_worked_out_as_today(release, name):
    found, then = stored.answers(dumped(release)[name], name), ANSWERS[release][name]
    points = [it for it in then["forecasts"] if it in ("item01", "item02", "sum", "mean")]
    first_visit = np.array(then["forecasts"]["week"]) == "4"
    assert len(points) == 4
    for column in points:
        ours, theirs = (np.array(own["forecasts"][column])[first_visit] for own in (found, then))
        np.testing.assert_allclose(ours, theirs, rtol=1e-9)
    kept = ["forecasts", "events"] if name == "clinical forest" else []
    for part in ("coefficients", "effects", "fitted", *kept):
        expected = pd.DataFrame(then[part])
        pd.testing.assert_frame_equal(
            pd.DataFrame(found[part])[list(expected)], expected, rtol=1e-9
        )
    # A new compact model is protected, and so is another one.
    if (learner := name.split()[-1]) != "compact":
        fresh = rp.refine_fit(stored.study(), ntree=3, seed=1, learner=learner, **clinic.clinical())
        for part in {"forecasts", "events", "accuracy"} - set(kept):
            tables = (pd.DataFrame(own[part]) for own in (found, stored.answers(fresh, name)))
            pd.testing.assert_frame_equal(*tables, rtol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("release", COMMITS)
def test_a_dumped_model_keeps_its_training_data_and_has_a_report(release):
    found = dumped(release)
    assert len(found["forest"].held_out()) == len(stored.fit().held_out())
    assert "<table" in rp.report.model_report(found["assessed"])
    assert "<table" in rp.report.evaluation_report(found["evaluation"])
    if release != FIRST:
        assert "<table" in rp.report.external_report(found["validation"])


@pytest.mark.slow
@pytest.mark.parametrize("release", COMMITS)
def test_a_joblib_dump_opens_before_anything_is_imported(release, tmp_path):
    code = "import refine_py, sys; refine_py.load_dump(sys.argv[1])['loaded'].save(sys.argv[2])"
    command = [sys.executable, "-c", code, released_objects(release), tmp_path / "model"]
    subprocess.run(command, check=True)
    assert_answers(rp.load_model(tmp_path / "model"), release, "loaded")


@pytest.mark.parametrize("release", COMMITS)
@pytest.mark.parametrize("name", stored.EVALUATIONS)
def test_an_interrupted_journal_resumes(name, release, tmp_path):
    lines = (stored.HERE / release / f"{name}.jsonl").read_text().splitlines(keepends=True)
    (tmp_path / "progress.jsonl").write_text("".join(lines[:3]))
    results = stored.evaluate(name, tmp_path).results
    outcomes = {(it["method"], it["resample"]): it["scores"] for it in map(json.loads, lines[1:])}
    for (method, resample), rows in results.groupby(["method", "resample"]):
        # Equal times show that the first resample was taken from the journal, and not run again.
        compared = 5 if resample == 1 else 4
        assert rows.iloc[:, 3 : 3 + compared].to_numpy().ravel() == pytest.approx(
            [score for visit in outcomes[method, resample] for score in visit[:compared]]
        )
    assert len(results) == 8


def is_still_in_the_manual(old):
    """Word for word, on a page whose examples the manual's own tests run."""
    new = "README.md" if old.stem == "readme" else f"docs/{old.name}"
    return new in PAGES and all(
        code_blocks(old, it) == code_blocks(new, it) for it in ("python", "sh")
    )


# That on migration needs R, and runs in the upstream suite.
@pytest.mark.parametrize("page", sorted({it.stem for it in EXAMPLES.iterdir()} - {"migration"}))
def test_the_last_releases_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if page in ("forecasts", "sharing", "accuracy"):
        (tmp_path / "refine-demo").mkdir()
        rp.simulate_study().to_csv("refine-demo/study.csv", index=False)
    old = EXAMPLES / f"{page}.md"
    if page == "accuracy":
        # It validated a model on its own subjects. The changelog says to use others.
        rp.simulate_study(seed=5).to_csv("other.csv", index=False)
        text = re.sub(r"(validate \S+) \S+", r"\1 other.csv", old.read_text(), count=1)
        (old := tmp_path / old.name).write_text(text)
    assert is_still_in_the_manual(old) or run_page(old) > 0


def model_members(page):
    table = page.partition("## The model")[2].partition("\n## ")[0]
    return {
        name
        for row in re.findall(r"^\| (.*?) \|", table, re.M)
        for name in re.findall(r"`(\w+)", row)
    } - {"print"}


def test_the_model_has_the_members_of_the_manual_and_no_others():
    released = subprocess.check_output(
        ["git", "show", f"{[*COMMITS.values()][-1]}:docs/api.md"], cwd=ROOT
    )
    documented = model_members((ROOT / "docs" / "api.md").read_text(encoding="utf-8"))
    assert documented > model_members(released.decode()) > {"B_list", "save"}
    assert {name for name in dir(stored.fit()) if name[0] != "_"} == documented
