"""Subjects who are copies of another, told from those who are alike by chance."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from refine_py.base.arrays import Bools, Column, Floats, Ints
from refine_py.base.wording import counted, listing
from refine_py.core.cohort import Visit
from refine_py.core.missing.gaussian import standardize_known
from refine_py.tables.layouts.records import Records
from refine_py.tables.layouts.rows import shown
from refine_py.tables.suspects.reporting import Suspect, report

SUBJECTS_PER_BAND, MOST_BANDS = 15, 30


def originals(baseline: Floats, covariates: Iterable[Column], visits: Sequence[Visit]) -> Ints:
    """For each subject, the first of whom they are a copy, or else themselves.

    Where subjects are alike by chance, more of them differ in just one cell than in none.
    """
    count, blocks = len(baseline), [baseline]
    own_rows = np.arange(count)
    if not visits or any(len(np.unique(visit.rows)) < len(visit.rows) for visit in visits):
        return own_rows
    for visit in visits:
        blocks.append(np.full((count, len(visit.items)), np.nan))
        blocks[-1][visit.rows] = visit.values
    answers = np.hstack(blocks)
    # Most studies have no two such rows, which is quick to see.
    if len({row.tobytes() for row in np.nan_to_num(answers + 0.0, nan=np.inf)}) == count:
        return own_rows
    columns = [
        pd.factorize(column, use_na_sentinel=False)[0] for column in (*answers.T, *covariates)
    ]
    generator = np.random.default_rng(0)
    marks = [
        generator.integers(2**63, size=codes.max() + 1, dtype=np.uint64)[codes] for codes in columns
    ]
    whole = pd.Series(np.sum(marks, axis=0))
    copies = whole.map(whole.value_counts()).to_numpy()
    # Giving one answer throughout is common, and so is a match on the baseline alone.
    varied = np.fmax.reduce(answers, axis=1) > np.fmin.reduce(answers, axis=1)
    twins = (copies > 1) & varied & ~np.isnan(np.hstack(blocks[1:])).all(axis=1)
    if not twins.any():
        return own_rows
    near = np.any(
        [(rest := whole - mark).map(rest.value_counts()) > copies for mark in marks], axis=0
    )
    # Common courses match by chance, so subjects are judged from the rarest down.
    rarity = _rarity(answers, columns)
    order, twins = np.argsort(rarity), twins & ~near
    pairs, misses = np.cumsum((twins / copies)[order]), np.cumsum((near & varied)[order])
    beyond_chance = rarity[order][pairs > 3 * misses / len(columns) + 3]
    # One copy is enough, if nobody remotely as rare comes close to another.
    lone = min(0, rarity[near].min(initial=np.inf)) - np.log(1e3)
    twins &= rarity <= beyond_chance.max(initial=lone)
    by_copy = pd.DataFrame({"row": own_rows, "is_copy": twins}).groupby(whole.to_numpy())
    return np.where(by_copy["is_copy"].transform("any"), by_copy["row"].transform("min"), own_rows)


def _rarity(answers: Floats, columns: Sequence[Ints]) -> Floats:
    """The log of the chance of a match, if cells were unrelated among subjects of like severity."""
    count, scores = len(answers), np.nan_to_num(standardize_known(answers).values)
    severity = np.argsort(np.argsort(scores @ np.linalg.svd(scores, full_matrices=False)[2][0]))
    band = severity * np.clip(count // SUBJECTS_PER_BAND, 1, MOST_BANDS) // count
    cells = (column * MOST_BANDS + band for column in columns)
    shares = np.log([np.bincount(own)[own] / np.bincount(band)[band] for own in cells])
    shares[: answers.shape[1]][np.isnan(answers.T)] = 0
    return np.asarray(shares.sum(axis=0) + 2 * np.log(count))


def as_repeats(
    baseline: Floats, covariates: Iterable[Column], visits: Sequence[Visit]
) -> tuple[Bools, tuple[Visit, ...]]:
    """The subjects who are no copies; and the visits, in which a copy's rows are its original's."""
    first = originals(baseline, covariates, visits)
    kept = first == np.arange(len(first))
    places = (kept.cumsum() - 1)[first]
    return kept, tuple(replace(visit, rows=places[visit.rows]) for visit in visits)


def report_copies(records: Records) -> None:
    first = originals(records.answers, records.covariates.values(), records.visits)
    if count := int((first != np.arange(len(first))).sum()):
        twins = np.bincount(first)[first] > 1
        ids = pd.Series(shown(records.keys))[twins].groupby(first[twins]).agg(" = ".join)
        report(
            Suspect(
                "copies",
                f"{counted(count, 'subject')} with just the same answers and covariates as "
                f"another, at every visit (id {listing(ids, 20)})",
                "If they were entered twice, remove the copies, which inflate every accuracy",
            )
        )
