"""The R that r-setup built, in a process of its own.

It has its own Python and rpy2. The user's Python then needs no rpy2, which pip cannot install
where there is no R, and never loads conda's libraries beside pip's.
"""

from __future__ import annotations

import io
import os
import pickle
import subprocess
import weakref
from pathlib import Path
from typing import Any

from r_reference import finding
from r_reference.embedded import Answer, Tagged
from r_reference.errors import BridgeError


class _Held:
    """An environment that stays in the worker for as long as this lives."""

    def __init__(self, worker: Worker, number: int) -> None:
        self.worker, self.number = worker, number
        weakref.finalize(self, worker.released.append, number)


class Worker:
    """It has the methods of `Embedded`."""

    def __init__(self, prefix: Path) -> None:
        python = prefix / ("python.exe" if os.name == "nt" else "bin/python")
        self.released: list[int] = []
        self.owner = os.getpid()
        self.process: Any = subprocess.Popen(
            [python, "-I", Path(__file__).with_name("embedded.py")],
            env=finding.environment(str(prefix / "lib" / "R")),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.stop = weakref.finalize(self, _stop, self.process, self.owner)

    @property
    def is_usable(self) -> bool:
        return self.stop.alive and self.owner == os.getpid()

    def version(self, package: str) -> str:
        return str(self._ask("version", package))

    def call(self, function: str, arguments: list[Tagged], seed: int, state: list[int]) -> Answer:
        answer: Answer = self._ask("call", function, arguments, seed, state)
        return answer

    def _ask(self, method: str, *arguments: Any) -> Any:
        worker = self

        class Writer(pickle.Pickler):
            def persistent_id(self, value: Any) -> int | None:
                if isinstance(value, _Held) and value.worker is not worker:
                    raise BridgeError("the R session that held this fit has ended; fit it again")
                return value.number if isinstance(value, _Held) else None

        class Reader(pickle.Unpickler):
            def persistent_load(self, number: Any) -> _Held:
                return _Held(worker, number)

        released = self.released[:]
        Writer(request := io.BytesIO(), protocol=5).dump((method, arguments, released))
        del self.released[: len(released)]
        try:
            self.process.stdin.write(request.getbuffer())
            self.process.stdin.flush()
            return Reader(self.process.stdout).load()
        except BaseException as error:
            # After Ctrl-C too, since its late answer would be taken for that of the next call.
            self.process.kill()
            self.stop()
            if isinstance(error, EOFError | OSError):
                raise BridgeError(
                    "R ended without an answer. If it does so again, run refine-py r-setup anew"
                ) from error
            raise


def _stop(process: Any, owner: int) -> None:
    """At the end of its input the worker ends, and R removes its temporary files."""
    try:
        if owner == os.getpid():
            process.communicate(timeout=5)
    except subprocess.TimeoutExpired:
        process.kill()
