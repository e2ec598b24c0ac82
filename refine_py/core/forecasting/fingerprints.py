"""Recognising the subjects whom a model learned from, since they are no test of it.

Studies reuse ids, and short forms match by chance. So matches count only where there are clearly
more of them than chance would give.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.special import pdtrc

from refine_py.base.arrays import Bools, Floats, Ints
from refine_py.base.stored import private, shareable

# The probability of taking chance matches for the model's own subjects.
FALSE_ALARMS = 1e-3
# People who match at baseline match later this many times as often as others do, or less.
DEPENDENCE = 30
_ID, _BASELINE, _LATER = 0, 1, slice(2, None)


@dataclass(frozen=True)
class Fingerprints:
    # A digest of each table as a whole. It is too short to tell anything of one person.
    tables: Annotated[tuple[str, ...], shareable()]
    # For each subject with later answers, a hash of their id, of their baseline, and of each
    # visit's answers, which is 0 if they have none.
    subjects: Annotated[Ints | None, private("people", "visits + 2")] = None

    def __add__(self, other: Fingerprints) -> Fingerprints:
        known = [part.subjects for part in (self, other) if part.subjects is not None]
        return Fingerprints(self.tables + other.tables, np.vstack(known) if known else None)


def _hash(content: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest(), signed=True)


def _hashed_rows(values: Floats) -> list[int]:
    # In five digits of a float32, so that a file of any format gives the same.
    with np.errstate(over="ignore"):
        single = np.where(np.isnan(values), np.nan, values + 0.0).astype("<f4")
    coarse = (single.view("<u4") + 64) >> 7
    blank = np.asarray(np.isnan(values).all(axis=1))
    return [
        0 if is_blank else _hash(row.tobytes()) for row, is_blank in zip(coarse, blank, strict=True)
    ]


def hashes_of(ids: Sequence[str], baseline: Floats, answers: Sequence[Floats]) -> Ints:
    """A row for each subject, as in `Fingerprints.subjects`. `answers` has each visit's."""
    columns = [
        [_hash(own.encode(errors="replace")) for own in ids],
        *map(_hashed_rows, (baseline, *answers)),
    ]
    return np.array(columns, dtype=np.int64).T.copy()


def _followed(hashes: Ints) -> Bools:
    return np.asarray(hashes[:, _LATER].any(axis=1) & (hashes[:, _BASELINE] != 0))


def fingerprints_of(hashes: Ints) -> Fingerprints:
    subjects = hashes[_followed(hashes)]
    rows = sorted(row.astype("<i8").tobytes() for row in subjects[:, _BASELINE:])
    return Fingerprints((hashlib.sha256(b"".join(rows)).hexdigest()[:6],), subjects)


def _matches(new: Ints, old: Ints, *columns: int) -> Ints:
    """For each new row, the number of old ones that have the same in these columns."""
    both = np.vstack([new[:, columns], old[:, columns]])
    kinds = np.unique(both, axis=0, return_inverse=True)[1].ravel()
    counts = np.bincount(kinds[len(new) :], minlength=len(both))[kinds[: len(new)]]
    return np.asarray(counts * new[:, columns].all(axis=1))


def _beyond_chance(found: Bools, expected: float) -> Bools:
    return found & bool(found.any() and pdtrc(found.sum() - 1, expected) < FALSE_ALARMS)


def _same_subjects(new: Ints, old: Ints) -> Bools:
    """By id and baseline; or, since ids may have been changed, by baseline and later answers."""
    alike, with_id = _matches(new, old, _BASELINE), _matches(new, old, _ID, _BASELINE)
    pairs, same_ids = len(new) * len(old), _matches(new, old, _ID).sum()
    by_chance = (alike - with_id).sum() / pairs * same_ids
    by_id = _beyond_chance(with_id > 0, by_chance)
    found, agree = np.zeros((2, len(new)), dtype=bool)
    for visit in range(2, new.shape[1]):
        both, whole = (
            _matches(new, old, _BASELINE, visit),
            _matches(new, old, _ID, _BASELINE, visit),
        )
        # Twins within either study show the rate of chance matches, and so do near misses.
        twins = max(
            (_matches(rows, rows, _BASELINE, visit) - 1).clip(0).sum() / len(rows) ** 2
            for rows in (new, old)
        )
        misses = (alike - both).sum() / pairs * (_matches(new, old, visit) - both).sum() / pairs
        rate = max(twins, DEPENDENCE * misses)
        agree |= whole > 0
        found |= _beyond_chance(whole > 0, rate * same_ids)
        found |= _beyond_chance((both > 0) & (whole == 0), rate * pairs)
    # Where some of the matches by id are chance, the later answers tell which.
    return found | (by_id & (agree | (by_chance < 0.5)))


def recognised(known: Fingerprints | None, hashes: Ints) -> Bools:
    """Which of these subjects, among those with later answers, the model learned from."""
    found, followed = np.zeros(len(hashes), dtype=bool), _followed(hashes)
    if known is None or not followed.any():
        return found
    if fingerprints_of(hashes).tables[0] in known.tables:
        return followed
    if known.subjects is not None and len(known.subjects):
        found[followed] = _same_subjects(hashes[followed], known.subjects)
    return found
