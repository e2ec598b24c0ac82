"""Outcomes kept on disk as they finish, so that a run can resume."""

from __future__ import annotations

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from refine_py.base.files import replacing
from refine_py.errors import InputError
from refine_py.evaluation.trial import Outcome

FORMAT = 1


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

    def start(self, run: dict[str, Any]) -> None:
        """Begin this run, or check that it is the one already begun."""
        if self.run is None:
            with replacing(self.path) as scratch:
                scratch.write_text(json.dumps({"format": FORMAT, "run": run}) + "\n")
            return
        if changed := [name for name, value in run.items() if self.run.get(name) != value]:
            raise InputError(
                f"{self.path.parent} holds an evaluation with other {' and '.join(changed)}, which "
                "cannot be resumed with these; use another folder, or delete that one"
            )
        os.truncate(self.path, self._whole_bytes)

    def add(self, outcome: Outcome) -> None:
        with self.path.open("a") as file:
            file.write(json.dumps(asdict(outcome)) + "\n")
