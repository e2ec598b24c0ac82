"""Programs written against a release keep working, and what they stored opens whole."""

import copy
import io
import json
import subprocess
import sys
import zipfile

import joblib
import numpy as np
import pandas as pd
import pytest

import refine_py as rp
from refine_py.model_file.schema import FORMAT
from tests.examples import run_page
from tests.released import stored
from tests.released.dump import COMMITS, released_objects

pytestmark = [
    pytest.mark.filterwarnings("ignore::refine_py.RefineWarning"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning"),
]
FIRST = "0.1.0"
ANSWERS = {it: json.loads((stored.HERE / it / "answers.json").read_text()) for it in COMMITS}
STORED = [(release, name) for release, names in ANSWERS.items() for name in names]
MODEL_FILES = [it for it in STORED if it[1].endswith(".refine")]
PAGES = [
    (release, page.stem)
    for release in COMMITS
    for page in sorted((stored.HERE / release).glob("examples/*.md"))
    # This one needs R, and runs in the upstream suite.
    if page.stem != "migration"
]


# Earlier releases invited the reader to take beta for the drivers.
CORRECTED = {
    "Two halves of the cohort give much the same matrix. Read its clear entries.": "Two halves of "
    "the cohort give much the same matrix, so it would come out the same again."
}


def assert_answers(thing, release, name):
    twin = copy.deepcopy(thing) if (release, name) == (FIRST, "unfitted") else None
    found = stored.answers(thing, name)
    if twin is not None:
        # It is fitted now, and so has today's intervals. The release's follow from the same errors.
        widths = np.concatenate(
            twin.fit(stored.study().Y0, stored.study().y).model_.interval_half_widths(0.8)
        )
        centre = np.array([it for label, it in found["intervals"].items() if "forecast" in label])
        for side, sign in (("lower", -1), ("upper", 1)):
            labels = [label for label in found["intervals"] if side in label]
            found["intervals"] |= dict(zip(labels, centre + sign * widths[:, None], strict=True))
    for part, columns in ANSWERS[release][name].items():
        expected = pd.DataFrame(columns).replace(CORRECTED)
        table = pd.DataFrame(found[part])
        # New columns may follow the old ones.
        pd.testing.assert_frame_equal(
            table.iloc[:, : len(columns)], expected, check_dtype=False, rtol=1e-9, obj=part
        )


@pytest.mark.parametrize(("release", "name"), MODEL_FILES)
def test_a_model_file_opens_whole_and_is_saved_again_in_the_new_format(release, name, tmp_path):
    def members(path):
        with zipfile.ZipFile(path) as archive:
            return {member: archive.read(member) for member in archive.namelist()}

    model = rp.load_model(stored.HERE / release / name)
    assert_answers(model, release, name)
    model.save(tmp_path / name)
    again = rp.load_model(tmp_path / name)
    assert_answers(again, release, name)
    old, new = members(stored.HERE / release / name), members(tmp_path / name)
    before, after = (json.loads(it.pop("model.json")) for it in (old, new))
    for warning in after["warnings"] if before["format"] < 3 else ():
        assert warning["message"].startswith(
            f"visit {warning.pop('visit')}: " if "visit" in warning else ""
        )
    # The table's layout is now a description and a codebook, which still answer to its fields.
    was, _ = (it["recipe"] and it["recipe"].pop("layout", None) for it in (before, after))
    if was:
        del after["recipe"]["reading"]
        kept = {name: getattr(again.recipe.layout, name) for name in was}
        assert json.loads(json.dumps(kept, default=vars)) == was
    codebook = {"codebook": after.get("codebook", {})}
    assert codebook | before | {"format": FORMAT} == codebook | after
    for member, content in old.items():
        if member not in new:
            _, number, part = member.removesuffix(".npy").split("/")
            learner = again.h_models_list[int(number)]
            found = getattr(getattr(learner, "forest", learner), part.replace("thr", "split_thr"))
            np.testing.assert_array_equal(found, np.load(io.BytesIO(content)))
        else:
            assert new[member] == content


@pytest.mark.parametrize("release", COMMITS)
@pytest.mark.parametrize("name", stored.FITS)
def test_a_new_fit_gives_the_releases_numbers(name, release):
    model = stored.fit(**stored.FITS[name])
    model.versions["refine-py"] = ANSWERS[release][name]["fitted"]["1"][0]
    if release == FIRST:
        # Without its own distributions, it falls back on the release's kind of interval.
        model._assessed.outlooks = []
    assert_answers(model, release, name)


@pytest.mark.parametrize(("release", "name"), [it for it in STORED if it not in MODEL_FILES])
def test_a_joblib_dump_opens_whole_and_can_be_dumped_again(release, name, tmp_path):
    thing = joblib.load(released_objects(release))[name]
    joblib.dump(thing, tmp_path / "again")
    assert_answers(thing, release, name)
    assert_answers(joblib.load(tmp_path / "again", mmap_mode="r"), release, name)


@pytest.mark.parametrize("release", COMMITS)
def test_a_joblib_dump_opens_before_anything_is_imported(release, tmp_path):
    code = "import joblib, sys; joblib.load(sys.argv[1])['blend'].save(sys.argv[2])"
    command = [sys.executable, "-c", code, released_objects(release), tmp_path / "model"]
    subprocess.run(command, check=True)
    assert_answers(rp.load_model(tmp_path / "model"), release, "blend.refine")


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


@pytest.mark.parametrize(("release", "page"), PAGES)
def test_the_releases_examples_run(release, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if page in ("forecasts", "sharing", "accuracy"):
        (tmp_path / "refine-demo").mkdir()
        rp.simulate_study().to_csv("refine-demo/study.csv", index=False)
    assert run_page(stored.HERE / release / "examples" / f"{page}.md") > 0


@pytest.mark.parametrize("release", COMMITS)
def test_every_public_name_argument_and_flag_is_still_there(release):
    current = stored.surface()
    for name, before in json.loads((stored.HERE / release / "surface.json").read_text()).items():
        assert name in current
        positional = [it for it in before if it[1] == "POSITIONAL_OR_KEYWORD"]
        for old, new in zip(positional, current[name], strict=False):
            assert old[:2] == new[:2], name
        now = {it[0]: it[2] for it in current[name]}
        for argument, _, default in before:
            required = default == "<class 'inspect._empty'>"
            assert argument in now, (name, argument)
            assert required or now[argument] == default, (name, argument)
        added = [it for it in current[name] if it[0] not in {old[0] for old in before}]
        assert all(it[2] != "<class 'inspect._empty'>" or "VAR" in it[1] for it in added), name
