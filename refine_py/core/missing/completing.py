"""Filling in later answers for the learner, from each subject's own earlier ones.

Visit by visit, the answers are regressed on the baseline, the arm and the visits before. For those
who left, that gives what a mixed model would, if leaving depends only on what was seen (Little and
Rubin, 2019, chapter 7). What is filled in is marked, and is never scored.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from refine_py.base.arrays import Bools, Floats, Ints
from refine_py.base.blas import one_blas_thread
from refine_py.base.progress import watched_by
from refine_py.base.wording import option, quoted
from refine_py.core import privacy
from refine_py.core.cohort import Cohort, Visit
from refine_py.core.learners.forest.training import fit_forest
from refine_py.core.learners.task import paired_task
from refine_py.core.linear.ridge import standardize
from refine_py.core.missing.blanks import baseline_blocks, learn_shifts, signs
from refine_py.core.missing.gaussian import leading_component
from refine_py.core.missing.regression import Block, Regression, regress
from refine_py.core.options import ForestOptions, Options
from refine_py.core.protecting import constant_items
from refine_py.errors import InputError, silenced

# Those further back act through the later ones.
VISITS_BACK = 4
# An absentee takes the errors of someone among this share of the attendees, the most like them.
DONORS, LEAST_DONORS = 0.2, 10
# A forest looks for bends if this share is filled in, and this many subjects came.
LEAST_FILLED, LEAST_FOR_BENDS, TREES = 0.03, 50, 100


def _borrowed(
    errors: Floats, expected: Floats, rows: Ints, generator: np.random.RandomState
) -> Floats:
    """Errors for every subject. Real ones keep their skew, and their size at each severity."""
    scores = standardize(expected).values
    factor = leading_component(scores)
    severity = scores @ factor * np.sign(factor.sum() or 1)
    order, width = np.argsort(severity[rows]), min(max(DONORS * len(rows), LEAST_DONORS), len(rows))
    first = np.clip(
        np.searchsorted(severity[rows][order], severity) - width / 2, 0, len(rows) - width
    )
    return errors[order[(first + width * generator.uniform(size=len(first))).astype(int)]]


def _expected_and_drawn(
    found: Regression, answers: Floats, rows: Ints, expected: Floats, plausible: Floats
) -> tuple[Floats, Floats]:
    """For every subject, from what their expected past and a plausible one lead to."""
    generator, errors = np.random.RandomState(0), answers - expected[rows]
    errors = found.errors.filled(errors, generator)
    drawn = plausible + found.stretch * _borrowed(errors, expected, rows, generator)
    drawn[rows] = np.where(np.isnan(answers), expected[rows] + errors, answers)
    expected = expected.copy()
    expected[rows] = found.filled
    return expected, drawn


def _with_shifts_and_bends(
    cohort: Cohort,
    visit: Visit,
    options: Options,
    groups: Floats,
    share_filled: float,
    threads: int,
) -> Visit:
    """Filled in along straight lines, the answers would straighten the learner too."""
    blocks, shifts, bends = baseline_blocks(cohort, visit), None, None
    straight = regress(visit.values, visit.items, visit.rows, groups, blocks)
    expected = straight.expected(groups, blocks)[visit.rows]
    if cohort.uses_blanks:
        hidden = privacy.is_compact([options.learner])
        shifts = learn_shifts(cohort, visit, visit.values - expected, hidden)
    if share_filled >= LEAST_FILLED and len(visit.rows) >= LEAST_FOR_BENDS:
        features = np.hstack([block.scores for block in blocks])
        errors = standardize(straight.filled - expected).values
        task = paired_task(features[visit.rows], errors, "na.omit", None, f"visit {visit.label}")
        with silenced(), watched_by(None):
            forest = fit_forest(task, ForestOptions(ntree=TREES), 1, threads)
        bends = forest.predict(features, threads)
        bends[visit.rows] = np.nan_to_num(np.asarray(forest.held_out))
    return replace(visit, shifts=shifts, bends=bends)


def _ends(cohort: Cohort) -> dict[str, tuple[float, float]]:
    """Each item's extremes at any visit."""
    tables = [(cohort.columns.items, cohort.baseline[:, cohort.columns.x_idx])]
    ends: dict[str, tuple[float, float]] = {}
    for items, values in [*tables, *((visit.items, visit.values) for visit in cohort.visits)]:
        for item, own in zip(items, values.T, strict=True):
            both = np.append(own, ends.get(item, []))
            ends[item] = np.fmin.reduce(both, initial=np.inf), np.fmax.reduce(both, initial=-np.inf)
    return ends


@one_blas_thread()
def complete_visits(
    cohort: Cohort,
    options: Options,
    arms: Ints,
    among: Bools | None = None,
    relearn: bool = True,
    threads: int = 1,
) -> Cohort:
    """From the real answers of those `among` the subjects. The baseline is filled already.

    Without `relearn`, each visit keeps its shifts and bends, which are slow to learn.
    """
    among = np.ones(len(arms), dtype=bool) if among is None else among
    given = (
        replace(visit, values=visit.real).subset(visit.came & among[visit.rows])
        for visit in cohort.visits
    )
    cohort = replace(cohort, visits=tuple(given))
    groups, ends = np.eye(arms.max() + 1)[arms], _ends(cohort)
    marks = signs(np.isnan(cohort.real_baseline), cohort.columns)
    visits, past, plausible_past = [], list[Block](), list[Block]()
    for visit in cohort.visits:
        if (unanswered := np.isnan(visit.values).all(axis=0)).any():
            raise InputError(
                f"visit {visit.label}: none of the subjects who can be used answered "
                f"{quoted(np.array(visit.items)[unanswered])}; leave it out of "
                f"{option('items', ...)}"
            )
        start = baseline_blocks(cohort, visit)
        if options.interaction:
            start += [
                replace(start[0], scores=start[0].scores * arm[:, None]) for arm in groups.T[1:]
            ]
        absent = among & np.isin(arms, arms[visit.rows]) & (options.dropout == "adjust")
        absent[visit.rows] = False
        real = np.pad(visit.values, ((0, absent.sum()), (0, 0)), constant_values=np.nan)
        if relearn:
            share = np.isnan(real).mean()
            visit = _with_shifts_and_bends(cohort, visit, options, groups, share, threads)
        bends = [] if visit.bends is None else [Block(visit.bends, visit.items)]
        shift = np.zeros((len(arms), 1)) if visit.shifts is None else marks @ visit.shifts
        answers = visit.values - shift[visit.rows]
        blocks, plausible = (
            start + bends + history[-VISITS_BACK:] for history in (past, plausible_past)
        )
        found = regress(answers, visit.items, visit.rows, groups, blocks)
        both = found.expected(groups, blocks), found.expected(groups, plausible)
        expected, drawn = _expected_and_drawn(found, answers, visit.rows, *both)
        scores = standardize(expected)
        past.append(Block(scores.values, visit.items))
        plausible_past.append(Block((drawn - scores.mean) / scores.spread, visit.items))

        rows = np.append(visit.rows, np.flatnonzero(absent))
        expected = np.clip(expected + shift, *np.transpose([ends[item] for item in visit.items]))
        if cohort.is_protected:
            constant = constant_items(visit)
            expected[:, constant] = drawn[:, constant] = np.fmax.reduce(visit.values[:, constant])
        expected, drawn = (
            np.where(np.isnan(real), values[rows], real) for values in (expected, drawn + shift)
        )
        visits.append(
            replace(visit, rows=rows, values=expected, imputed=np.isnan(real), drawn=drawn)
        )
    return replace(cohort, visits=tuple(visits))
