"""Running the command line inside the test's process."""

import contextlib
import io
import sys
import warnings
from dataclasses import dataclass
from unittest import mock

from refine_py.cli import main


@dataclass
class Finished:
    status: int
    out: str
    err: str


def run(*arguments, status=0):
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["refine-py", *map(str, arguments)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("always")
        try:
            main()
        except SystemExit as stop:
            finished = Finished(stop.code or 0, out.getvalue(), err.getvalue())
    assert finished.status == status, finished
    return finished
