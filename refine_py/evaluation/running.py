"""The evaluation from start to end."""

from __future__ import annotations

import contextlib
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from refine_py.api.functions import fit_options
from refine_py.base import limits
from refine_py.base.checks import LARGEST_R_INTEGER, as_count
from refine_py.base.files import PathLike
from refine_py.base.progress import watcher
from refine_py.base.r_random import resolve_seed
from refine_py.base.threads import thread_count
from refine_py.base.wording import counted, listing, option
from refine_py.core.fit import Options
from refine_py.errors import EvaluationWarning, InputError, warn
from refine_py.evaluation.catalogue import choose_methods
from refine_py.evaluation.dispatch import run_locally, run_on_cluster
from refine_py.evaluation.interface import Method
from refine_py.evaluation.journal import Journal
from refine_py.evaluation.results import Evaluation, collect
from refine_py.evaluation.trial import Trial
from refine_py.tables.study import Study


def evaluate(
    study: Study,
    methods: str | Sequence[str | Method] | Mapping[str, str | Method] | None = None,
    *,
    resamples: int = 100,
    seed: int | None = None,
    out: PathLike | None = None,
    n_jobs: int | None = -1,
    scheduler: str | None = None,
    **options: Any,
) -> Evaluation:
    """Run the paper's protocol on a study from `read_study`.

    `methods` holds built-in names and your own `Method` functions; by default, every built-in one
    that is installed. `options` are `refine_fit`'s, for REFINE and its variants. With `out`,
    results are kept there as they finish, and the same call resumes an interrupted run.
    """
    if not isinstance(study, Study):
        raise InputError(f"evaluate takes a study from read_study, not {type(study).__name__}")
    resamples = as_count(resamples, option("resamples"), 1, limits.RESAMPLES)
    workers = thread_count(n_jobs)
    refine_options = fit_options(**options)
    entries, missing = choose_methods(methods, refine_options)
    journal = None if out is None else Journal(Path(out))
    if seed is None and journal and journal.run:
        seed = journal.run.get("seed")
    stream, number = resolve_seed(seed)
    if number is None:
        raise InputError("evaluate needs a whole number as its seed")
    if journal:
        run = {"seed": number, "resamples": resamples, "methods": list(entries)}
        journal.start(run | {"data": _digest(study), "options": _described(refine_options)})
    if missing:
        warn(EvaluationWarning, f"not installed, so not run: {listing(missing)}")

    # Every seed is drawn here, so that no result depends on where or when it is worked out.
    seeds = (1 + stream.runif(resamples) * (LARGEST_R_INTEGER - 1)).astype(int).tolist()
    outcomes = list(journal.outcomes) if journal else []
    done = {(outcome.method, outcome.resample) for outcome in outcomes}
    trials = [
        Trial(name, resample, trial_seed)
        for resample, trial_seed in enumerate(seeds, 1)
        for name in entries
        if (name, resample) not in done
    ]
    watcher().begin("Evaluating", len(done) + len(trials))
    watcher().advance(len(done))
    if scheduler is None:
        running = run_locally(study, entries, trials, workers)
    else:
        running = run_on_cluster(study, entries, trials, scheduler)
    try:
        with contextlib.closing(running):
            for outcome in running:
                outcomes.append(outcome)
                if journal:
                    journal.add(outcome)
                watcher().advance(1)
    finally:
        evaluation = collect(outcomes, list(entries), study.visits, missing, number)
        if out is not None and outcomes:
            evaluation.write(Path(out))
    for name, count in evaluation.failure_counts().items():
        if count:
            warn(EvaluationWarning, f"{name} failed on {count} of {counted(resamples, 'resample')}")
    return evaluation


def _described(options: Options) -> str:
    forest = options.forest
    if callable(forest.sampsize):
        # A function's text holds its address, so it is known by its answers instead.
        forest = replace(forest, sampsize=forest.bag_size(1_000_003))
    return json.dumps([asdict(options.linear), asdict(forest), repr(options.learner)])


def _digest(study: Study) -> str:
    records = study.records
    content = [
        [study.items, study.recipe.incomplete, study.missing_covariates, records.answers.tolist()],
        {name: values.tolist() for name, values in records.covariates.items()},
        [[it.label, it.items, it.rows.tolist(), it.values.tolist()] for it in records.visits],
    ]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()
