"""Outcomes kept on disk as they finish, so that a run can resume."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from refine_py.base.access import Access
from refine_py.base.files import Guard, PathLike, naming_failures
from refine_py.base.locks import locked
from refine_py.base.outputs import Kind
from refine_py.core.options import IN_R, Options
from refine_py.errors import InputError
from refine_py.evaluation.trial import Outcome
from refine_py.tables.arguments import CORRECTED
from refine_py.tables.study import Study

FORMAT = 1
# Part of the format. Any other option is listed only where it is not at its default.
ALWAYS_LISTED = (
    "ridge pinv_tol reconstruction decoder intercept",
    "ntree nodesize mtry bootstrap samptype na_action nsplit nodedepth sampsize ytry seed",
)


class Journal:
    """JSON lines: what the run is, and then an outcome a line."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "progress.jsonl"
        self.run: dict[str, Any] | None = None
        self.outcomes: list[Outcome] = []
        self._whole_bytes = 0
        if not self.path.exists():
            return
        content = self.path.read_bytes()
        # An interruption can leave half a line, which is then done again.
        self._whole_bytes = content.rfind(b"\n") + 1
        try:
            first, *rest = map(json.loads, content[: self._whole_bytes].splitlines())
            if first["format"] > FORMAT:
                raise ValueError("it is from a newer release")
            self.run, self.outcomes = dict(first["run"]), [Outcome(**line) for line in rest]
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{self.path} cannot be resumed ({error}); use another folder"
            ) from error

    def start(self, run: dict[str, Any], access: Access) -> None:
        """Begin this run, or check that it is the one already begun."""
        if self.run is None:
            with Guard(access=access).replacing(self.path, Kind.JOURNAL) as scratch:
                scratch.write_text(json.dumps({"format": FORMAT, "run": run}) + "\n")
            return
        if changed := [name for name, value in run.items() if self.run.get(name) != value]:
            raise InputError(
                f"{self.path.parent} holds an evaluation with other {' and '.join(changed)}, which "
                "cannot be resumed with these; use another folder, or delete that one"
            )
        access.restrict(self.path)
        os.truncate(self.path, self._whole_bytes)

    def add(self, outcome: Outcome) -> None:
        with naming_failures([self.path]), self.path.open("a") as file:
            file.write(json.dumps(asdict(outcome)) + "\n")


@contextlib.contextmanager
def journal_in(folder: PathLike | None) -> Iterator[Journal | None]:
    """The folder's journal, which no other evaluation can use meanwhile."""
    if folder is None:
        yield None
        return
    Path(folder).mkdir(parents=True, exist_ok=True)
    with locked(Path(folder, ".progress.jsonl.lock"), patience=0):
        yield Journal(Path(folder))


def digest(study: Study) -> str:
    records = study.records
    content = [
        [study.items, study.recipe.incomplete, study.missing_covariates, records.answers.tolist()],
        {name: values.tolist() for name, values in records.covariates.items()},
        [
            [visit.label, visit.items, visit.rows.tolist(), visit.values.tolist()]
            for visit in records.visits
        ],
    ]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def described(options: Options, study: Study) -> str:
    """The same text for the same run, whichever options a later release has added."""
    values = options.by_name() | {"learner": repr(options.learner)}
    if callable(values["sampsize"]):
        # A function's text holds its address, so it is known by its answers instead.
        values["sampsize"] = options.forest.bag_size(1_000_003)
    listed = [{name: values.pop(name) for name in group.split()} for group in ALWAYS_LISTED]
    learner = values.pop("learner")
    others = {name: values[name] for name in sorted(options.departures()) if name in values}
    others = {name: value for name, value in others.items() if IN_R.get(name) != value}
    if corrected := [name for name in CORRECTED if name not in study.recipe.spec.accept]:
        others["corrected"] = corrected
    parts = [*listed, learner, *([others] if others else [])]
    return json.dumps(parts, default=lambda array: np.asarray(array).tolist())
