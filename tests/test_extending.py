"""A new learner, option and figure, each added to a copy of the package in the promised places."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import refine_py
from refine_py.model_file.files import FORMAT
from tests.released import stored
from tests.released.dump import released_objects
from tests.studies import FLAGS

MEAN = """
from dataclasses import dataclass
import numpy as np
from typing import Annotated
from refine_py.base.arrays import Floats, Ints
from refine_py.base.stored import private
from refine_py.core.learners.interface import Learner

@dataclass(frozen=True)
class Mean(Learner):
    tag = "mean"
    used_columns: Annotated[Ints, private("used")]
    level: Annotated[Floats, private("targets")]
    held_out = None

    def predict(self, X, threads=1):
        return np.tile(self.level, (len(X), 1))

STORED = Mean

def fit(training):
    return Mean(np.arange(0), training.task.Y.mean(axis=0) * training.options.gain)
"""
FIGURE = """

    @cached_property
    def worst(self) -> Annotated[list[Floats] | None, private("visits", "outputs")]:
        found = self.training and self.training.held_out
        return found and [abs(own.answers - own.forecasts).max(axis=0) for own in found]
"""
LAST_ARGUMENT = "totals: Totals | None = None,"
EDITS = [
    ("core/learners/registry.py", "Literal[", '"mean", '),
    (
        "core/options.py",
        "default_factory=ForestOptions)",
        '\n    gain: float = _declare(1.0, "beyond r", "Stretches.", checks.not_negative)',
    ),
    ("api/functions.py", LAST_ARGUMENT, " gain: float = 1.0,"),
    ("api/estimator.py", LAST_ARGUMENT, " gain: float = 1.0,"),
    (
        "core/diagnostics/diagnostics.py",
        "import annotations",
        "\nfrom refine_py.base.arrays import Floats",
    ),
    (
        "core/diagnostics/diagnostics.py",
        "replace(training.model, extras=training), training)",
        FIGURE,
    ),
]
SCRIPT = """
import shutil, refine_py as rp
model = rp.load_model("run/model.refine")
print(model.describe_options(), model.predict(STUDY)["item01"].nunique())
print([own.shape for own in model._diagnostics.worst])
old = rp.load_dump(OBJECTS)
print(old["estimator"].get_params()["gain"], old["forest"].describe_options())
print("Stretches." in rp.RefineRegressor.__doc__)
shutil.copy(RELEASE + "/defaults.jsonl", "progress.jsonl")
study = rp.read_study(STUDY, id="id", visit="week", items="item*", covariates="age,sex")
run = dict(methods="refine,ridge", resamples=2, ntree=5, out=".", n_jobs=1)
print(len(rp.evaluate(study, **run).results))
try:
    rp.evaluate(study, gain=2, **run)
except rp.InputError as error:
    print("with other options" in str(error))
"""


@pytest.mark.slow
def test_they_reach_the_flags_the_help_the_file_and_the_journal(tmp_path):
    def python(*arguments):
        return subprocess.check_output([sys.executable, *arguments], cwd=tmp_path, text=True)

    package = shutil.copytree(Path(refine_py.__file__).parent, tmp_path / "refine_py")
    (package / "core" / "learners" / "mean.py").write_text(MEAN)
    for name, place, addition in EDITS:
        text = (package / name).read_text(encoding="utf-8")
        assert text.count(place) == 1
        (package / name).write_text(text.replace(place, place + addition), encoding="utf-8")

    flags = ["--learner", "mean", "--gain", "2", "--seed", "1", "--resamples", "20", "--out", "run"]
    python("-m", "refine_py", "fit", stored.STUDY, *FLAGS, *flags)
    with zipfile.ZipFile(tmp_path / "run" / "model.refine") as archive:
        manifest = json.loads(archive.read("model.json"))
    settled = {"intercept": "restore", "dropout": "ignore"}
    departures = manifest["model"]["options"]["departures"]
    assert (manifest["format"], departures) == (FORMAT, {"learner": "mean", "gain": 2} | settled)
    paths = f"STUDY, RELEASE = {str(stored.STUDY)!r}, {str(stored.HERE / '0.1.0')!r}"
    paths += f"\nOBJECTS = {str(released_objects())!r}"
    assert python("-c", paths + SCRIPT).splitlines() == [
        "mean, gain 2.0, seed 1 2",
        "[(3,), (3,)]",
        "1.0 forest, 3 trees, seed 1",
        "True",
        "8",
        "True",
    ]
