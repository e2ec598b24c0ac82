"""R inside this process, through rpy2. Only plain values and R's environments pass in and out.

Run as a program, it answers another Python's calls. So it imports nothing of ours.
"""

from __future__ import annotations

import importlib.metadata
import itertools
import os
import pickle
import warnings
from pathlib import Path
from typing import Any

import numpy as np

# A value for the harness or from it: its kind, its content, and its names or the like.
Tagged = tuple[str, Any, Any]
Answer = tuple[Tagged | None, list[str], list[str], list[int]]


class Embedded:
    def __init__(self) -> None:
        from rpy2 import rinterface

        with warnings.catch_warnings():
            # rpy2 remarks on the variables that R sets, and on starting outside the main thread.
            warnings.simplefilter("ignore")
            rinterface.initr()
        self.r, base = rinterface, rinterface.baseenv
        self.harness = base["new.env"](parent=base)
        base["sys.source"](str(Path(__file__).with_name("harness.R")), envir=self.harness)

    def version(self, package: str) -> str:
        """Of an R package, or of rpy2. It is "" if that is not installed."""
        if package == "rpy2":
            return importlib.metadata.version(package)
        return str(self.harness["package_version_or_blank"](package)[0])

    def call(self, function: str, arguments: list[Tagged], seed: int, state: list[int]) -> Answer:
        """The value, R's warnings and its error, and the random state afterwards."""
        r = self.r
        value, warned, failed, after = self.harness["guarded"](
            self.harness[function],
            r.ListSexpVector([self._for_r(argument) for argument in arguments]),
            r.IntSexpVector([seed]),
            r.IntSexpVector(state),
        )
        found = None if len(failed) else self._from_r(value)
        return found, list(warned), list(failed), after.memoryview().tolist()

    def _for_r(self, argument: Tagged) -> Any:
        r, (kind, content, extra) = self.r, argument
        if kind == "list":
            content = r.ListSexpVector([self._for_r(entry) for entry in content])
            extra = r.StrSexpVector(extra)
        elif kind == "lookup":
            content = r.FloatSexpVector(content)
        return r.ListSexpVector([self._single(part) for part in (kind, content, extra)])

    def _single(self, value: Any) -> Any:
        r = self.r
        if isinstance(value, bytes):
            return r.ByteSexpVector.from_memoryview(memoryview(value))
        kinds = {bool: r.BoolSexpVector, float: r.FloatSexpVector, str: r.StrSexpVector}
        if type(value) in kinds:
            return kinds[type(value)]([value])
        return r.NULL if value is None else value

    def _from_r(self, encoded: Any) -> Tagged:
        kind, names, content = encoded[0][0], list(encoded[1]), encoded[2]
        if kind == "list":
            content = [self._from_r(entry) for entry in content]
        elif kind != "handle":
            # Through NumPy: bytes() of an R vector would copy it an element at a time.
            content = None if kind == "null" else np.asarray(content).tobytes()
        return kind, content, names


def serve() -> None:
    """Answer each request on standard input. R's environments stay here, and go by number."""
    # Whatever R prints must not run into the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    session, held, numbers = Embedded(), dict[int, Any](), itertools.count()

    class Writer(pickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            if not isinstance(value, session.r.SexpEnvironment):
                return None
            held[number := next(numbers)] = value
            return number

    class Reader(pickle.Unpickler):
        def persistent_load(self, number: Any) -> Any:
            return held[number]

    requests = os.fdopen(0, "rb")
    while requests.peek(1):
        method, arguments, released = Reader(requests).load()
        for number in released:
            del held[number]
        Writer(answers, protocol=5).dump(getattr(session, method)(*arguments))
        answers.flush()


if __name__ == "__main__":
    serve()
