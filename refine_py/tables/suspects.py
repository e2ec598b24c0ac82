"""What reads without error, but is probably not what the user meant."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd

from refine_py.base.arrays import Floats
from refine_py.base.wording import by_front, counted, for_shell, listing, option, quoted
from refine_py.core.codebook import code_text
from refine_py.core.cohort import Cohort
from refine_py.core.linear.redundancy import derived_columns
from refine_py.core.privacy import MOST_RATINGS
from refine_py.errors import TableWarning, warn
from refine_py.tables.layouts.meanings import MISSING_CODE
from refine_py.tables.layouts.records import Records
from refine_py.tables.layouts.rows import shown

# The reasons for a missing value that REDCap offers. Any of them might also be a group's name.
_REDCAP_CODES = frozenset(
    [
        "NI",
        "INV",
        "UNK",
        "NASK",
        "ASKU",
        "NAV",
        "MSK",
        "NAVU",
        "NP",
        "QS",
        "QI",
        "TRC",
        "UNC",
        "DER",
        "PINF",
        "NINF",
        "OTH",
    ]
)


def _far_values(values: Floats) -> tuple[list[float], Floats]:
    """The values that a wide gap parts from the rest, and the distinct values of that rest."""
    rest, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    far: list[float] = []
    while len(rest) > 2:
        gaps = np.diff(rest)
        upper = np.arange(len(rest)) > gaps.argmax()
        sides = sorted((upper, ~upper), key=lambda side: (side.sum() > 1, counts[side].sum()))
        outside, inside = rest[sides[0]], rest[sides[1]]
        spans = 0.5 if _are_codes(outside) else 1 if len(inside) <= MOST_RATINGS else 3
        spans = 0.2 if _are_codes(outside) and outside[-1] < 0 < inside[0] else spans
        wide = max(spans * np.ptp(inside), 4 * np.diff(inside).min())
        # Many values on both sides are two groups of subjects.
        if gaps.max() < wide or len(outside) > MOST_RATINGS // 2:
            break
        far += outside.tolist()
        rest, counts = inside, counts[sides[1]]
    return sorted(far), rest


def _are_codes(values: Iterable[float]) -> bool:
    return all(MISSING_CODE.fullmatch(f"{value:g}") for value in values)


def _is_rating(distinct: Floats) -> bool:
    return len(distinct) <= MOST_RATINGS and not (distinct % 1).any()


def _negative_codes(answers: Floats, rest: Floats, lowest: float) -> list[float]:
    """A rating scale that passes below 0 reaches as far down as up, and is used there."""
    negative = rest[rest < 0]
    rare = np.isin(answers, negative).sum() < 0.2 * np.isin(answers, rest).sum()
    return negative.tolist() if rare and _is_rating(rest) and rest[-1] > -lowest else []


def _warn_far_values(records: Records) -> None:
    answers, codebook = records.answers_by_item(), records.spec.codebook
    found = {item: _far_values(values) for item, values in answers.items()}
    lowest = min((rest[0] for _, rest in found.values() if _is_rating(rest)), default=0)
    for item, (far, rest) in found.items():
        # Where the file has labels, those tell what a code means.
        labelled = code_text(rest[0]) in codebook[item].words
        below = [] if labelled else _negative_codes(answers[item], rest, lowest)
        found[item] = sorted([*far, *below]), rest[len(below) :]
    ends = np.array([rest[[0, -1]] for _, rest in found.values()])
    # A rare symptom's one high rating is on the scale if most items reach that far.
    suspect = {
        item: [
            value for value in far if np.mean((ends[:, 0] <= value) & (value <= ends[:, 1])) < 0.5
        ]
        for item, (far, _) in found.items()
    }
    for name, values in records.covariates.items():
        if values.dtype != object:
            found[name] = _far_values(values)
            suspect[name] = [value for value in found[name][0] if _are_codes([value])]
    if not (
        suspect := {
            name: far for name, far in suspect.items() if far and not codebook[name].is_declared
        }
    ):
        return
    places = (
        f"{name!r} holds {listing((f'{value:g}' for value in far), 4)} beside "
        f"{found[name][1][0]:g} to {found[name][1][-1]:g}"
        for name, far in suspect.items()
    )
    codes = [
        f"{code:.15g}" for code in sorted({value for far in suspect.values() for value in far})
    ]
    remedy = option("missing", ",".join([*records.spec.missing, *codes]))
    warn(
        TableWarning,
        f"values outside their column's scale count as real: {listing(places, 3)}. If they "
        f"mark a missing answer, pass {remedy}; if they are typing errors, correct them",
    )


def _warn_derived_items(cohort: Cohort) -> None:
    items = cohort.columns.items
    tables = [visit.values for visit in cohort.visits if visit.items == items]
    rows = np.vstack([cohort.baseline[:, cohort.columns.x_idx], *tables])
    rows = rows[~np.isnan(rows).any(axis=1)]
    if len(rows) and (derived := [items[index] for index in derived_columns(rows)]):
        example = by_front(f'"!{derived[0]}"', terminal=for_shell(f"!{derived[0]}"))
        warn(
            TableWarning,
            f"item {quoted(derived)} repeats or sums other items, as a total score does. It makes "
            "the coefficients unreadable, and counts twice in any total. Leave it out of "
            f"{option('items', ...)}; after a glob, add {example}",
            shareable=True,
        )


def _well_used_ends(answers: Floats) -> Floats:
    """The lowest and highest rating, or NaN unless each has enough answers to be a scale's end."""
    distinct, counts = np.unique(answers[~np.isnan(answers)], return_counts=True)
    sure = len(distinct) > 1 and _is_rating(distinct)
    sure = sure and bool(counts[[0, -1]].min() >= max(5, 0.02 * counts.sum()))
    return distinct[[0, -1]] if sure else np.full(2, np.nan)


def _warn_shifted_scales(records: Records) -> None:
    """Patients who improve still use the whole scale. A form with new codes moves both ends."""
    ends = _well_used_ends(records.answers)
    for visit in records.visits:
        low, high = _well_used_ends(visit.values)
        if visit.items == records.spec.items and low - ends[0] == high - ends[1] != 0:
            warn(
                TableWarning,
                f"the answers run from {ends[0]:g} to {ends[1]:g} at baseline, but from {low:g} to "
                f"{high:g} at visit {visit.label}. If the same choices have other codes there, "
                "give them the baseline's",
            )


def _warn_thin_visits(cohort: Cohort) -> None:
    for visit in cohort.visits:
        # B needs more subjects than items, and by default a tree needs ten to split.
        if len(visit.rows) < (needed := max(len(visit.items) + 1, 10)):
            warn(
                TableWarning,
                f"visit {visit.label} has {counted(len(visit.rows), 'subject')}, but forecasts of "
                f"{counted(len(visit.items), 'item')} need at least {needed}. Leave it out by "
                f"listing the other visits in {option('visits', ...)}",
                shareable=True,
            )


def _warn_missing_codes_as_groups(records: Records) -> None:
    groups = {name: set(own) for name, own in records.covariates.items() if own.dtype == object}
    if codes := [
        f"{name}={code}" for name, held in groups.items() for code in sorted(held & _REDCAP_CODES)
    ]:
        remedy = option("missing", ",".join([*records.spec.missing, *codes]))
        warn(
            TableWarning,
            f"{listing(codes, 20)} count as groups, but are REDCap's codes for a missing value. If "
            f"they are meant so, pass {remedy}",
        )


def _warn_copied_subjects(records: Records) -> None:
    """Where subjects are alike by chance, more of them differ in just one cell than in none."""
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
    # log of the chance of a match if the cells were unrelated.
    shares = np.log([np.bincount(column)[column] / count for column in columns])
    shares[: answers.shape[1]][np.isnan(answers.T)] = 0
    rarity = shares.sum(axis=0) + 2 * np.log(count)
    order, twins = np.argsort(rarity), twins & ~near
    pairs, misses = np.cumsum((twins / copies)[order]), np.cumsum((near & varied)[order])
    beyond_chance = rarity[order][pairs > 3 * misses / len(columns) + 2]
    # One copy is enough, if nobody remotely as rare comes close to another.
    lone = min(np.log(1e-4), rarity[near].min(initial=np.inf) - np.log(1e4))
    twins &= rarity <= beyond_chance.max(initial=lone)
    if groups := whole[twins].nunique():
        ids = pd.Series(shown(records.keys))[twins].groupby(whole, sort=False).agg(" = ".join)
        warn(
            TableWarning,
            f"{counted(int(twins.sum()) - groups, 'subject')} with just the same answers and "
            "covariates as another, at every visit. If they were entered twice, remove the copies, "
            "which flatter every accuracy",
            f"id {listing(ids, 20)}",
            shareable=True,
        )


def warn_of_suspects(records: Records, cohort: Cohort) -> None:
    _warn_far_values(records)
    _warn_missing_codes_as_groups(records)
    _warn_copied_subjects(records)
    _warn_shifted_scales(records)
    _warn_derived_items(cohort)
    _warn_thin_visits(cohort)
