"""What is suspect in a table as a whole: totals among the items, copies, and shifted scales."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd

from refine_py.base.arrays import Floats
from refine_py.base.wording import by_front, counted, for_shell, listing, option, quoted
from refine_py.core.codebook import Scale
from refine_py.core.cohort import Cohort
from refine_py.core.disclosure import LEAST, differing
from refine_py.core.linear.redundancy import derived_columns
from refine_py.core.missing.gaussian import standardize_known
from refine_py.tables.layouts.records import Records
from refine_py.tables.layouts.rows import shown
from refine_py.tables.suspects.far_values import WELL_USED, is_rating
from refine_py.tables.suspects.reporting import Suspect, report

# The answers that each end of a scale needs before its being empty elsewhere means anything.
LEAST_AT_AN_END = 12
SUBJECTS_PER_BAND, MOST_BANDS = 15, 30


def report_derived_items(records: Records) -> None:
    items = np.array(records.spec.items)
    tables = [visit.values for visit in records.visits if visit.items == records.spec.items]
    rows = np.vstack([records.answers, *tables])
    if not len(rows := rows[~np.isnan(rows).any(axis=1)]):
        return
    # Two rare symptoms may well be reported by the same few people.
    common = differing(rows) >= LEAST
    if common.any() and (derived := items[common][derived_columns(rows[:, common])].tolist()):
        without = ",".join(f"!{item}" for item in derived)
        example = by_front(f'"{without}"', terminal=for_shell(without))
        report(
            Suspect(
                "derived-items",
                f"item {quoted(derived)} repeats or sums other items, as a total score does. It "
                "makes the coefficients unreadable, and counts twice in any total",
                f"Leave it out of {option('items', ...)}; after a glob, add {example}",
            )
        )


def _well_used_ends(answers: Floats) -> Floats:
    """The lowest and highest rating, or NaN unless each has enough answers to be a scale's end."""
    distinct, counts = np.unique(answers[~np.isnan(answers)], return_counts=True)
    sure = len(distinct) > 1 and is_rating(distinct)
    sure = sure and bool(counts[[0, -1]].min() >= max(LEAST_AT_AN_END, WELL_USED * counts.sum()))
    return distinct[[0, -1]] if sure else np.full(2, np.nan)


def report_shifted_scales(records: Records, trained: Iterable[Scale] = ()) -> None:
    """Patients who improve still use the whole scale. A form with new codes moves both ends."""
    forms = {"at baseline": _well_used_ends(records.answers)} | {
        f"at visit {visit.label}": _well_used_ends(visit.values)
        for visit in records.visits
        if visit.items == records.spec.items
    }
    if known := [scale[:2] for scale in trained]:
        forms = {"in training": np.array([np.min(known), np.max(known)])} | forms
    (first, ends), *others = forms.items()
    shifted = {at: own for at, own in others if own[0] - ends[0] == own[1] - ends[1] != 0}
    if shifted:
        places = (f"from {low:g} to {high:g} {at}" for at, (low, high) in shifted.items())
        report(
            Suspect(
                "shifted-scale",
                f"the answers run from {ends[0]:g} to {ends[1]:g} {first}, but "
                f"{listing(places, 3)}",
                f"If the same choices have other codes there, give them the codes that they "
                f"have {first}",
            )
        )


def report_few_subjects(cohort: Cohort) -> None:
    """A visit that is smaller still is left out by the fit."""
    sizes = {
        visit.label: f"visit {visit.label} has {len(visit.rows)} for {len(visit.items)} items"
        for visit in cohort.visits
        if LEAST <= len(visit.rows) <= len(visit.items)
    }
    if sizes:
        others = [label for label in cohort.labels if label not in sizes]
        listed = f", or list the baseline and the other visits in {option('visits', ...)}"
        report(
            Suspect(
                "few-subjects",
                f"B and beta need more subjects than items, but {listing(sizes.values(), 3)}",
                f"Use fewer items{listed if others else ''}",
            )
        )


def report_copies(records: Records) -> None:
    """Where subjects are alike by chance, more of them differ in just one cell than in none."""
    if not records.visits:
        return
    count, blocks = len(records.keys), [records.answers]
    for visit in records.visits:
        blocks.append(np.full((count, len(visit.items)), np.nan))
        blocks[-1][visit.rows] = visit.values
    answers = np.hstack(blocks)
    columns = [
        pd.factorize(column, use_na_sentinel=False)[0]
        for column in (*answers.T, *records.covariates.values())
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
        return
    near = np.any(
        [(rest := whole - mark).map(rest.value_counts()) > copies for mark in marks], axis=0
    )
    # Common courses match by chance, so subjects are judged from the rarest down. Rarity is the
    # log of the chance of a match if the cells were unrelated among subjects of like severity.
    scores = np.nan_to_num(standardize_known(answers).values)
    severity = np.argsort(np.argsort(scores @ np.linalg.svd(scores, full_matrices=False)[2][0]))
    band = severity * np.clip(count // SUBJECTS_PER_BAND, 1, MOST_BANDS) // count
    cells = (column * MOST_BANDS + band for column in columns)
    shares = np.log([np.bincount(own)[own] / np.bincount(band)[band] for own in cells])
    shares[: answers.shape[1]][np.isnan(answers.T)] = 0
    rarity = shares.sum(axis=0) + 2 * np.log(count)
    order, twins = np.argsort(rarity), twins & ~near
    pairs, misses = np.cumsum((twins / copies)[order]), np.cumsum((near & varied)[order])
    beyond_chance = rarity[order][pairs > 3 * misses / len(columns) + 3]
    # One copy is enough, if nobody remotely as rare comes close to another.
    lone = min(0, rarity[near].min(initial=np.inf)) - np.log(1e3)
    twins &= rarity <= beyond_chance.max(initial=lone)
    if groups := whole[twins].nunique():
        ids = pd.Series(shown(records.keys))[twins].groupby(whole, sort=False).agg(" = ".join)
        report(
            Suspect(
                "copies",
                f"{counted(int(twins.sum()) - groups, 'subject')} with just the same answers and "
                f"covariates as another, at every visit (id {listing(ids, 20)})",
                "If they were entered twice, remove the copies, which flatter every accuracy",
            )
        )
