"""The evaluation from start to end."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from refine_py.api.docstrings import with_shared_parameters
from refine_py.base import limits
from refine_py.base.checks import LARGEST_R_INTEGER, as_count
from refine_py.base.files import Guard, PathLike
from refine_py.base.ledger import claim
from refine_py.base.progress import watcher
from refine_py.base.r_random import resolve_seed
from refine_py.base.threads import thread_count
from refine_py.base.wording import counted, listing, option
from refine_py.core.disclosure import Reason, basis_of, dominated
from refine_py.core.events import Events, resolve_events
from refine_py.core.learners.forest import engine_versions
from refine_py.core.missing.gaussian import standardize_known
from refine_py.core.missing.leaving import with_dropout_settled
from refine_py.core.options import Options, fit_options
from refine_py.core.totals import Totals, TotalScore, resolve_totals, with_totals
from refine_py.core.treatment import in_comparable_arms
from refine_py.errors import EvaluationWarning, InputError, collect_notices, warn
from refine_py.evaluation.catalogue import Entry, choose_methods
from refine_py.evaluation.dispatch import run_locally, run_on_cluster
from refine_py.evaluation.interface import Method
from refine_py.evaluation.journal import Journal, described, digest, journal_in
from refine_py.evaluation.migration import as_begun
from refine_py.evaluation.results import Evaluation, collect, table_outputs
from refine_py.evaluation.trial import Outcome, Trial
from refine_py.inputs.studies import fittable
from refine_py.inputs.subjects import as_study
from refine_py.tables.files.csv_output import csv_text
from refine_py.tables.participants import account_steps, participants_of
from refine_py.tables.study import Study


@with_shared_parameters
def evaluate(
    study: Study | Mapping[str, object],
    methods: str | Sequence[str | Method] | Mapping[str, str | Method] | None = None,
    *,
    resamples: int = 100,
    seed: int | None = None,
    out: PathLike | None = None,
    n_jobs: int | None = -1,
    scheduler: str | None = None,
    totals: Totals | None = None,
    events: Events | None = None,
    overwrite: bool = False,
    **options: object,
) -> Evaluation:
    """Compare REFINE with other methods on your study, by the paper's protocol.

    Subjects are drawn with replacement. Every method is fitted on the same draw, and scored on
    the subjects left out.

    Parameters
    ----------
    study : Study or dict
        From `read_study`; or a dict of `refine_fit`'s "Y0", "followups" and "z_idx".
    methods : str, list or dict, optional
        Any of refine, refine-refit, refine-linear, refine-blend, ridge, carry-forward, xgboost,
        gpboost, mgcv and aicnn; by default, all that are installed. A function from a `Draw` to a
        `Forecast` for each visit is a method too. A dict gives the methods other names.
    resamples : int, default 100
        The number of bootstrap samples of the subjects.
    seed : int, optional
        Fixes the draws. By default one is drawn, and kept in the result.
    out : str or Path, optional
        A folder in which results are kept as they finish. The same call resumes a stopped run.
    n_jobs : int, default -1
        The number of processes; -1 is all cores. It changes no result.
    scheduler : str, optional
        The address of a Dask scheduler, to run on a cluster instead.
    totals : dict, optional
        As for `refine_fit`. Each gets a further score, such as "phq: r2".
    events : dict, optional
        As for `refine_fit`. They are not scored, since most methods give no probability.
    overwrite : bool, default False
        Replace the tables in `out` even if refine-py did not write them, or they were changed.
    **options
        Options of `refine_fit`, such as `ntree` or `learner`, for REFINE and its variants.

    Returns
    -------
    Evaluation
        Print it for each method's mean scores.

    Examples
    --------
    >>> import refine_py as rp
    >>> study = rp.read_study(rp.simulate_study(100, 3), id="id", visit="week", items="item*")
    >>> result = rp.evaluate(study, "refine,ridge", resamples=2, ntree=20, seed=1, n_jobs=1)
    >>> result.methods
    ['refine', 'ridge']
    """
    study = as_study(study)
    resamples = as_count(resamples, option("resamples"), 1, limits.RESAMPLES)
    workers = thread_count(n_jobs)
    refine_options = fit_options(options, inspect.signature(evaluate).parameters)
    # Every method is scored on the subjects seen, and so learns from those.
    refine_options = with_dropout_settled(refine_options, study.cohort, is_study=False)
    forest = refine_options.forest
    if forest.bootstrap == "by.user" or "case.wt" in (forest.for_r or ()):
        raise InputError(
            "samp and case.wt belong to particular rows, which every resample changes; evaluate "
            "without them"
        )
    if refine_options.treatment is not None and study.cohort.uses_blanks:
        # Filling in the blanks must not guess an arm.
        in_comparable_arms(replace(study.cohort, uses_blanks=False), refine_options)
    spec = study.recipe.spec
    with collect_notices() as notices:
        resolved = resolve_totals(totals, study.cohort, spec.codebook)[0]
        if resolve_events(events, study.cohort, resolved, spec.key_names, spec.codebook):
            warn(
                EvaluationWarning,
                "events are not scored here, since most methods give no probability; a fit scores "
                "them",
            )
        # Without R, this stops here and not on every resample.
        engine_versions(forest)
        with journal_in(out) as journal:
            if journal and journal.run:
                study, refine_options = as_begun(journal.run, study, refine_options, options)
            study = fittable(study, refine_options)
            entries, missing = choose_methods(methods, refine_options)
            settings = (
                refine_options,
                resolved,
                resamples,
                seed,
                journal,
                workers,
                scheduler,
                overwrite,
            )
            found = _run(study, entries, missing, *settings)
    departures = refine_options.departures()
    if refine_options.dropout == "ignore":
        del departures["dropout"]
    return replace(
        found,
        _participants=participants_of(
            study.records, account_steps(study.accounts), spec.codebook, None, resolved
        ),
        _notices=(*study.notices, *notices),
        _options=", ".join(
            f"{k} {value}" for k, value in refine_options.recorded().items() if k in departures
        ),
    )


def _withheld_visits(study: Study, totals: tuple[TotalScore, ...]) -> dict[str, str]:
    """Each score is of a total, or is a mean over the items."""
    found = {}
    for visit in study.cohort.visits:
        values, count = with_totals(visit.real, visit.items, totals), len(visit.items)
        reasons = basis_of(values, visit.rows).reason
        shares = np.nansum(standardize_known(visit.real).values ** 2, axis=1, keepdims=True)
        of_items = max(reasons[:count].min(), Reason.DOMINATED * dominated(shares)[0])
        if reason := reasons[count:].max(initial=of_items):
            found[visit.label] = Reason(reason).text
    return found


def _claim_tables(evaluation: Evaluation, folder: Path) -> None:
    """Tables that say just what the journal does are ours, even in a folder that was copied
    without its list of files, or that is older than such lists."""
    for (path, kind), table in zip(
        table_outputs(folder).items(), evaluation._tables(), strict=True
    ):
        claim(path, kind, csv_text(table).encode())


def _run(
    study: Study,
    entries: dict[str, Entry],
    missing: dict[str, str],
    options: Options,
    totals: tuple[TotalScore, ...],
    resamples: int,
    seed: int | None,
    journal: Journal | None,
    workers: int,
    scheduler: str | None,
    overwrite: bool,
) -> Evaluation:
    if seed is None and journal and journal.run:
        seed = journal.run.get("seed")
    stream, number = resolve_seed(seed)
    if number is None:
        raise InputError("evaluate needs a whole number as its seed")
    access = study.records.access

    def gathered(outcomes: Sequence[Outcome]) -> Evaluation:
        found = collect(
            outcomes, list(entries), study.visits, missing, number, [total.name for total in totals]
        )
        withheld = _withheld_visits(study, totals)
        return replace(
            found, _codebook=study.recipe.spec.codebook, _access=access, _withheld=withheld
        )

    if journal:
        run = {"seed": number, "resamples": resamples, "methods": list(entries)}
        # Among the options, so that a release which scores no totals does not resume it.
        scored = "".join(
            f" total {total.name!r}: {total.weights} + {total.offset}" for total in totals
        )
        run |= {"data": digest(study), "options": described(options, study) + scored}
        folder = journal.path.parent
        if journal.run is not None:
            journal.start(run, access)
            _claim_tables(gathered(journal.outcomes), folder)
        Guard(overwrite).check(table_outputs(folder))
        if journal.run is None:
            journal.start(run, access)
    if missing:
        warn(EvaluationWarning, f"not installed, so not run: {listing(missing)}")

    # Every seed is drawn here, so that no result depends on where or when it is worked out.
    seeds = (1 + stream.runif(resamples) * (LARGEST_R_INTEGER - 1)).astype(int).tolist()
    # What failed is tried again, since the cause may have passed.
    outcomes = [outcome for outcome in journal.outcomes if outcome.error is None] if journal else []
    done = {(outcome.method, outcome.resample) for outcome in outcomes}
    trials = [
        Trial(name, resample, trial_seed, totals)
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
        evaluation = gathered(outcomes)
        if journal and outcomes:
            evaluation.write(journal.path.parent, overwrite=overwrite)
    for name, count in evaluation.failure_counts().items():
        if count:
            warn(EvaluationWarning, f"{name} failed on {count} of {counted(resamples, 'resample')}")
    return evaluation
