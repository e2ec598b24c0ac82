"""Skip logic: an item that is blank because another answer ruled it out.

Filling in such a blank would give symptoms to those who said that they have none.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import bdtrc, gammaln

from refine_py.base.arrays import Bools, Column, Floats, Ints
from refine_py.base.names import Index, is_glob, matches, select
from refine_py.base.wording import counted, listing, option, quoted
from refine_py.errors import InputError, TableWarning, warn
from refine_py.tables.files.text import level_key
from refine_py.tables.layouts.rows import Rows, is_missing, shown
from refine_py.tables.spec import Entry, Skip, TableSpec
from refine_py.tables.suspects.reporting import Suspect, report

# Where an item is ruled out, at least this share is blank; and elsewhere, at most the second.
RULED_OUT, ELSEWHERE = 0.9, 0.5
MOST_ORDINARY = 0.75
# To be found unasked, a rule needs so many subjects, and this probability of being chance.
LEAST_SUBJECTS, FALSE_ALARMS = 5, 1e-3
# A gate's values beyond its lowest so many count as one.
MOST_VALUES = 100
OFTEN_BLANK = 0.15
_ADD_THE_GATE = (
    f"Add the question that decides that to {option('items', ...)}, or to "
    f"{option('covariates', ...)} if it is asked only once"
)

# The names of a gate, and the level that counts as 1 if it is a text covariate.
Gate = tuple[tuple[str, ...], str]


@dataclass
class _Forms:
    """A row for each form that has any answer."""

    items: Sequence[str]
    answers: Floats
    # Which items were asked at each form's visit.
    asked: Bools
    subjects: Ints
    covariates: Mapping[str, Column]

    @property
    def blank(self) -> Bools:
        return np.isnan(self.answers) & self.asked

    def blanks_by_item(self) -> dict[str, int]:
        return dict(zip(self.items, self.blank.sum(axis=0).tolist(), strict=True))

    def values(self, names: Sequence[str], level: str) -> Floats:
        if names[0] not in self.covariates:
            return np.asarray(self.answers[:, list(map(self.items.index, names))].sum(axis=1))
        values = self.covariates[names[0]]
        if values.dtype == object:
            codes, levels = pd.factorize(values)
            values = np.array([level_key(own) == level_key(level) for own in levels])[codes]
        return np.where(is_missing(self.covariates[names[0]]), np.nan, values)[self.subjects]

    def ruled_out(self, skip: Skip) -> Bools:
        """The forms on which its item is blank for that reason."""
        if not {*skip.gates} <= {*self.items, *self.covariates}:
            return np.zeros(len(self.answers), dtype=bool)
        values, place = self.values(skip.gates, skip.level), self.items.index(skip.item)
        is_blank = np.isnan(self.answers[:, place]) & self.asked[:, place]
        return is_blank & (skip.low <= values) & (values <= skip.high)

    def fill(self, skip: Skip) -> Bools:
        self.answers[rows := self.ruled_out(skip), self.items.index(skip.item)] = skip.counts_as
        return rows

    def gates(self, declared: Iterable[tuple[str, ...]]) -> Iterator[Gate]:
        """Each item and each covariate of two values; and neighbours, such as two screeners."""
        numbers = [name for name, values in self.covariates.items() if values.dtype != object]
        for names in declared:
            if {*names} <= {*self.items} or (len(names) == 1 and names[0] in numbers):
                yield names, ""
        yield from (((item,), "") for item in self.items)
        for name, values in self.covariates.items():
            if len(levels := sorted(set(values[~is_missing(values)].tolist()))) == 2:
                yield (name,), levels[1] if values.dtype == object else ""
        yield from (((*self.items[k : k + 2],), "") for k in range(len(self.items) - 1))


def _candidates(forms: _Forms, gates: Sequence[Gate]) -> Iterator[tuple[Skip, float]]:
    """Each with the probability that so many of its forms would be blank by chance."""
    places = np.flatnonzero(forms.blank.any(axis=0))
    blank = sparse.csr_array(forms.blank[:, places] * 1.0)
    unasked = sparse.csr_array(~forms.asked[:, places] * 1.0)
    for names, level in gates if len(places) else ():
        values = forms.values(names, level)
        rows = np.flatnonzero(~np.isnan(values))
        distinct, codes = np.unique(values[rows], return_inverse=True)
        codes, size = codes.clip(max=MOST_VALUES), min(len(distinct), MOST_VALUES + 1)
        members = sparse.csr_array((np.ones(len(rows)), (codes, rows)), (size, len(values)))
        blanks = (members @ blank).toarray()
        counts = np.bincount(codes, minlength=size)[:, None] - (members @ unasked).toarray()
        is_out = (blanks >= RULED_OUT * counts) & (counts > 0)
        for column in np.flatnonzero(is_out.any(axis=0)):
            # The run of neighbouring values that has the most blanks.
            runs = np.cumsum(~is_out[:, column] & (counts[:, column] > 0))
            best = np.bincount(runs, blanks[:, column] * is_out[:, column]).argmax()
            inside = np.flatnonzero((runs == best) & is_out[:, column])
            (hits, tries), (all_hits, all_tries) = (
                (blanks[part, column].sum(), counts[part, column].sum())
                for part in (inside, slice(None))
            )
            if tries < all_tries and all_hits - hits <= ELSEWHERE * (all_tries - tries):
                ends = distinct[inside[0]], distinct[-1 if inside[-1] == size - 1 else inside[-1]]
                skip = Skip(forms.items[places[column]], names, level, *map(float, ends))
                yield skip, _by_chance(hits, tries, all_hits, all_tries)


def _by_chance(hits: float, tries: float, all_hits: float, all_tries: float) -> float:
    """That `hits` of `tries` are blank: by Fisher's test, whose first term is nearly all of it."""
    parts = np.array([[hits, tries], [all_hits - hits, all_tries - tries], [all_hits, all_tries]])
    chosen, among = parts.T
    ways = gammaln(among + 1) - gammaln(chosen + 1) - gammaln(among - chosen + 1)
    # Ordinary blanks may be twice as common at one end of a scale.
    usual = min(2 * chosen[1] / among[1], MOST_ORDINARY)
    return float(max(np.exp(ways @ [1, 1, -1]), bdtrc(hits - 1, int(tries), usual)))


def _found(forms: _Forms, entries: Mapping[str, Entry], ruled: Collection[str]) -> list[Skip]:
    """For each item, its surest rule. The first needs little evidence if the user told of it."""
    gates = list(dict.fromkeys(forms.gates(own.gates for own in entries.values() if own.gates)))
    blanks, best = forms.blanks_by_item(), dict[str, tuple[tuple[bool, float], Skip]]()
    tests = len(gates) * np.count_nonzero(list(blanks.values()))
    for skip, probability in _candidates(forms, gates):
        entry, is_rare = entries[skip.item], probability * tests < FALSE_ALARMS
        is_told = skip.gates == entry.gates if entry.gates else entry.skipped is not None
        if not is_rare and not (is_told and skip.item not in ruled):
            continue
        rows = forms.ruled_out(skip)
        is_sure = is_rare and len(np.unique(forms.subjects[rows])) >= LEAST_SUBJECTS
        rank = not is_told, probability
        # Of rules that are equally sure, the first has the simplest gate.
        is_better = skip.item not in best or rank < best[skip.item][0]
        if is_better and (is_sure or (is_told and rows.sum() > blanks[skip.item] / 2)):
            best[skip.item] = rank, skip
    return [best[item][1] for item in forms.items if item in best]


def _condition(skip: Skip) -> str:
    if skip.level:
        return f"{skip.gates[0]!r} is {'' if skip.low else 'not '}{skip.level!r}"
    ends = f"{skip.low:g}" if skip.low == skip.high else f"from {skip.low:g} to {skip.high:g}"
    return f"{' + '.join(map(repr, skip.gates))} is {ends}"


def _described(skips: Iterable[Skip]) -> str:
    items: dict[str, list[str]] = {}
    for skip in skips:
        items.setdefault(_condition(skip), []).append(skip.item)
    return listing((f"{quoted(own)} where {condition}" for condition, own in items.items()), 5)


def _entries(spec: TableSpec) -> dict[str, Entry]:
    """By item, with the gates under the study's own names, and what the user says it counts as."""
    found, names = dict.fromkeys(spec.items, Entry()), Index([*spec.items, *spec.covariates])
    items = Index(spec.items)
    for key in sorted(spec.dictionary, key=lambda key: not is_glob(key)):
        entry = spec.dictionary[key]
        for place in matches(key, items) if entry.gates or entry.skipped is not None else ():
            gates = (names[own[0]] if (own := matches(k, names)) else k for k in entry.gates)
            found[items[place]] = replace(entry, gates=tuple(gates))
    for key, value in (spec.given("skipped") or {}).items():
        for item in select([key], items, option("skipped", ...), "the list of items"):
            found[item] = replace(found[item], skipped=value)
    return found


def with_skips_filled(
    rows: Rows, baseline: Rows, covariates: Mapping[str, Column], spec: TableSpec
) -> tuple[Rows, tuple[Skip, ...]]:
    """The rows, and the rules: a model's own, and those that these rows show."""
    if spec.remembered and not (
        spec.skips or spec.given("skipped") or np.isnan(rows.answers).any()
    ):
        return rows, ()
    subjects = baseline.index.get_indexer(rows.index)
    kept = rows.answered & (subjects >= 0)
    answers, visits = rows.answers[kept], pd.factorize(rows.visits[kept])[0]
    asked = pd.DataFrame(~np.isnan(answers)).groupby(visits).transform("any").to_numpy()
    # A few new patients do not show what a visit asks.
    forms = _Forms(spec.items, answers, asked | bool(spec.remembered), subjects[kept], covariates)
    entries, skips = _entries(spec), list[Skip]()
    for skip in spec.skips:
        given = entries[skip.item].skipped
        skips.append(skip if given is None else replace(skip, counts_as=given))
        forms.fill(skips[-1])
    forms.asked, known = asked, len(skips)
    # An item that is filled in may be the gate of another, and an item may have several rules.
    while True:
        unsettled = _found(forms, entries, {skip.item for skip in skips})
        stated = [skip for skip in unsettled if entries[skip.item].skipped is not None]
        if not stated:
            break
        for skip in stated:
            skips.append(replace(skip, counts_as=entries[skip.item].skipped or 0.0))
            forms.fill(skips[-1])
    _tell_of(forms, entries, skips, known, spec)
    if unsettled:
        _report(forms, unsettled, shown(baseline.keys), spec)
    elif not spec.remembered:
        _report_absent_gates(forms, entries)
    filled = rows.answers.copy() if skips else rows.answers
    filled[kept] = forms.answers
    return replace(rows, answers=filled), tuple(skips)


def _tell_of(
    forms: _Forms, entries: Mapping[str, Entry], skips: Sequence[Skip], known: int, spec: TableSpec
) -> None:
    """What was made of the user's words. The first `known` rules are a model's."""
    blanks = forms.blanks_by_item()
    ruled = {skip.item for skip in skips}
    named = Index(key for key in spec.given("skipped") or () if not is_glob(key))
    if lost := [
        item for item in blanks if blanks[item] and item not in ruled and matches(item, named)
    ]:
        raise InputError(
            f"{option('skipped', ...)} names {quoted(lost)}, but no other answer rules that out "
            f"where it is blank. {_ADD_THE_GATE}"
        )
    if learned := skips[known:]:
        values = listing(dict.fromkeys(f"{skip.counts_as:g}" for skip in learned))
        warn(
            TableWarning,
            f"these were not asked, and count as {values}: {_described(learned)}",
            shareable=True,
        )


def _report_absent_gates(forms: _Forms, entries: Mapping[str, Entry]) -> None:
    """A dictionary may make an item depend on a question that the study does not have."""
    known, blanks = {*forms.items, *forms.covariates}, forms.blanks_by_item()
    least = max(LEAST_SUBJECTS, OFTEN_BLANK * len(forms.answers))
    absent = {
        item: gates
        for item, entry in entries.items()
        if blanks[item] >= least and (gates := [name for name in entry.gates if name not in known])
    }
    if absent:
        gates = list(dict.fromkeys(name for own in absent.values() for name in own))
        cause = (
            f"{quoted(absent)} is often blank, and the codebook says that {quoted(gates)} decides "
            "whether it is asked"
        )
        report(Suspect("skip-logic", cause, _ADD_THE_GATE))


def _report(forms: _Forms, skips: Sequence[Skip], ids: Sequence[str], spec: TableSpec) -> None:
    rows = np.any([forms.ruled_out(skip) for skip in skips], axis=0)
    # Those who were asked may never have given an item's lowest answer.
    lows = np.fmin.reduce(forms.answers)
    lowest = dict(zip(forms.items, np.fmin(lows, max(0, np.nanmin(lows))), strict=True))
    values = (spec.given("skipped") or {}) | {skip.item: lowest[skip.item] for skip in skips}
    example = option("skipped", ",".join(f"{item}={value:g}" for item, value in values.items()))
    report(
        Suspect(
            "skip-logic",
            f"some items seem not to have been asked, on {counted(int(rows.sum()), 'form')}. These "
            f"are blank exactly there: {_described(skips)}",
            f"Say what each counts as there, as in {example}",
            [ids[subject] for subject in np.unique(forms.subjects[rows])],
        )
    )
