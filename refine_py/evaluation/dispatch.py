"""Running trials here through joblib, or on a Dask cluster, and yielding each as it finishes."""

from __future__ import annotations

import contextlib
import os
import pkgutil
import threading
import time
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures.process import BrokenProcessPool
from typing import Any

import joblib
import psutil

from refine_py.base.wording import listing
from refine_py.errors import InputError, import_extra
from refine_py.evaluation.catalogue import Entry
from refine_py.evaluation.trial import Outcome, Trial, failure, run_trial
from refine_py.tables.study import Study
from refine_py.version import __version__

CONNECT_SECONDS, WORKER_SECONDS = 10, 5


def _end_with(parent: int) -> None:
    """Have a worker end if the process that it works for is killed."""

    def watch() -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def run_locally(
    study: Study, entries: Mapping[str, Entry], trials: Sequence[Trial], workers: int
) -> Generator[Outcome, None, None]:
    pending = {(trial.method, trial.resample): trial for trial in trials}
    alone = False
    while pending:
        # After a worker process dies, the next trial runs by itself, until the cause is found.
        batch = list(pending.values())[: 1 if alone else None]
        parallel = joblib.Parallel(
            workers,
            return_as="generator_unordered",
            batch_size=1,
            max_nbytes=None,
            initializer=_end_with,
            initargs=(os.getpid(),),
        )
        try:
            for outcome in parallel(
                joblib.delayed(run_trial)(study, entries[trial.method], trial) for trial in batch
            ):
                del pending[outcome.method, outcome.resample]
                yield outcome
        except BrokenProcessPool as error:
            if alone:
                yield failure(pending.pop((batch[0].method, batch[0].resample)), error)
            alone = not alone


def _identity(value: Any) -> Any:
    return value


def _check_cluster(client: Any, address: str) -> None:
    """Dask would wait for ever, or fail with an error about pickles."""
    try:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except TimeoutError as error:
        raise InputError(
            f"the Dask cluster at {address} has no workers. Start some, as with: dask worker "
            f"{address}"
        ) from error
    # A function of Python's own, which needs nothing of ours to be there.
    asking = pkgutil.resolve_name, "refine_py:__version__"
    found = {"the scheduler": None}
    with contextlib.suppress(ImportError):
        found["the scheduler"] = client.run_on_scheduler(*asking)
    found |= {f"the worker {k}": own for k, own in client.run(*asking, on_error="return").items()}
    if lacking := [name for name, version in found.items() if version != __version__]:
        raise InputError(
            f"refine-py {__version__} is not installed for {listing(lacking, 4)} of the Dask "
            f"cluster at {address}. Install that version there, and start them again"
        )


def run_on_cluster(
    study: Study, entries: Mapping[str, Entry], trials: Sequence[Trial], address: str
) -> Generator[Outcome, None, None]:
    distributed = import_extra("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from error
    with client:
        _check_cluster(client, address)
        # A task, unlike the scattered data of joblib's Dask backend, outlives a lost worker.
        shared = client.submit(_identity, study, pure=False)
        futures = {
            client.submit(run_trial, shared, entries[trial.method], trial, pure=False): trial
            for trial in trials
        }
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                yield future.result()
            except distributed.KilledWorker as error:
                yield failure(futures[future], error)
