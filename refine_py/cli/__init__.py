"""The command line. It imports nothing heavy until a command runs."""

from __future__ import annotations

import atexit
import gc
import io
import signal
import sys
import threading

from refine_py.cli.commands import app
from refine_py.cli.terminal import arguments, show_error
from refine_py.errors import RefineError


def main() -> None:
    # The libraries' objects live until exit, and searching them for garbage takes up to a second.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Ending by an exception removes half-written files and stops the workers.
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        # Given its arguments, it does not match a glob of items against the folder's files.
        app(arguments(), prog_name="refine-py")
    except RefineError as error:
        show_error(error)
    except OSError as error:
        show_error(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError as error:
        show_error(f"out of memory{f' ({error})' if str(error) else ''}; close other programs")
    sys.exit(1)
