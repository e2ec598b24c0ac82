"""Events such as remission, written as one comparison. The text is parsed, never evaluated."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, cast

import numpy as np

from refine_py.base.arrays import Floats
from refine_py.base.names import matches
from refine_py.base.wording import counted, nearest, option, quoted
from refine_py.core.codebook import TOLERANCE, Codebook, Scale
from refine_py.core.cohort import Cohort
from refine_py.core.totals import TotalScore, output_names, output_scales
from refine_py.errors import InputError

Events = Mapping[str, str]
Relation = Literal["<", "<=", "=", ">=", ">"]
_NUMBER = r"(?:\d+\.?\d*|\.\d+)"
_FORM = re.compile(
    rf"\s*([^<>=]+?)\s*(<=|>=|==?|<|>)\s*"
    rf"(?:(?P<value>[+-]?{_NUMBER})\s*(?P<share>%(?: of baseline)?)?"
    rf"|baseline\s*(?P<change>[+-]\s*{_NUMBER})?)\s*",
    re.IGNORECASE,
)
_SIGNS = str.maketrans({"≤": "<=", "≥": ">=", "\N{MINUS SIGN}": "-", "\N{EN DASH}": "-"})


@dataclass(frozen=True)
class Event:
    name: str
    # An item or a total.
    output: str
    relation: Relation
    value: float
    # Whether the value is a percentage of the patient's own baseline.
    relative: bool
    # Whether it is added to that baseline instead.
    is_change: bool = False

    def limits(self, baseline: Floats) -> Floats:
        if self.is_change:
            return baseline + self.value
        if self.relative:
            return np.where(baseline > 0, baseline * self.value / 100, np.nan)
        return np.full(len(baseline), self.value)

    def __str__(self) -> str:
        if self.is_change:
            change = f" {'-' if self.value < 0 else '+'} {abs(self.value):g}" if self.value else ""
            return f"{self.output} {self.relation} baseline{change}"
        unit = "% of baseline" if self.relative else ""
        return f"{self.output} {self.relation} {self.value:g}{unit}"

    def ends(self, baseline: Floats, tolerance: float) -> tuple[Floats, Floats]:
        """For each patient, the event is an answer above the first and up to the second.

        An answer within `tolerance` of the limit is on it. A share of 0 or less has no meaning.
        """
        limit, far = self.limits(baseline), np.full(len(baseline), np.inf)
        return {
            "<": (-far, limit - tolerance),
            "<=": (-far, limit + tolerance),
            "=": (limit - tolerance, limit + tolerance),
            ">=": (limit - tolerance, far),
            ">": (limit + tolerance, far),
        }[self.relation]

    def happened(self, answers: Floats, baseline: Floats, tolerance: float) -> Floats:
        """1 or 0, and NaN where that cannot be told."""
        low, high = self.ends(baseline, tolerance)
        return np.where(
            np.isnan(answers + low.clip(0, 0) + high.clip(0, 0)),
            np.nan,
            (low < answers) & (answers <= high),
        )


def no_share_text(event: str, subjects: int) -> str:
    return (
        f"the event {event!r} is blank for {counted(subjects, 'subject')}, since no percentage of "
        "a baseline of 0 or less has a meaning"
    )


def check_event_names(keys: Sequence[str], outputs: Sequence[str], events: Sequence[str]) -> None:
    """`keys` names the id and visit columns that will stand beside the forecasts."""
    taken = {*keys, *(name + end for name in outputs for end in ("", "_lower", "_upper"))}
    if shared := next((name for name in events if name in taken), None):
        raise InputError(
            f"the event {shared!r} would give the forecasts two columns named {shared!r}; choose "
            "another name for it"
        )


def _on_a_common_scale(codebook: Codebook, cohort: Cohort) -> Codebook:
    """A rating that nobody gave to one item is possible, if others were given it."""
    codebook, items = codebook.filled(cohort, covering=True), cohort.columns.items
    scales = {item: own for item in items if (own := codebook[item].scale)}
    ratings = {item: own for item, own in scales.items() if own.values or own.low == own.high}
    if not any(own.step for own in ratings.values()):
        return codebook
    low, high, step = np.transpose(list(ratings.values()))
    shared = Scale(low.min(), high.max(), step[step > 0].min())
    open_ended = (item for item in ratings if not codebook[item].is_declared)
    return codebook.with_variables(
        {item: replace(codebook[item], scale=shared) for item in open_ended}
    )


def _check_possible(event: Event, scale: Scale) -> None:
    """Some answer on the scale must meet the rule, and some answer must fail it."""
    low, high, step = scale
    tolerance = max(TOLERANCE * step, 1e-9 * (high - low))
    starts = np.linspace(low, high, min(round((high - low) / step) if step else 1000, 1000) + 1)
    limits = event.limits(starts)
    nearest_answers = low + np.round((limits - low) / step) * step if step else limits
    answers = 0 * starts + low, 0 * starts + high, nearest_answers.clip(low, high)
    outcomes = np.array([event.happened(own, starts, tolerance) for own in answers])
    if (outcomes == 0).any() and (outcomes == 1).any():
        return
    steps = f" in steps of {step:g}" if step and event.relation == "=" else ""
    remedy = (
        "Correct the rule. If the scale is longer than the answers show, declare its ends in the "
        f"{option('codebook')}"
    )
    if not (event.relative or event.is_change) and event.value > high > 0 and event.value <= 200:
        share = f"{event.output} {event.relation} {event.value:g}%"
        remedy = f"For a share of the baseline, write {share!r}. {remedy.partition('. ')[2]}"
    raise InputError(
        f"{'every' if (outcomes == 1).any() else 'no'} possible answer meets the event "
        f"{event.name!r} ({event}), since {event.output!r} runs from {low:g} to {high:g}{steps}. "
        f"{remedy}"
    )


def resolve_events(
    events: Events | None, cohort: Cohort, totals: Sequence[TotalScore], keys: Sequence[str],
    codebook: Codebook,
) -> tuple[Event, ...]:  # fmt: skip
    if not isinstance(events, Mapping | None):
        raise InputError('events must be a mapping, such as {"remission": "phq < 5"}')
    outputs = list(
        dict.fromkeys(name for visit in cohort.visits for name in output_names(visit.items, totals))
    )
    check_event_names(keys, outputs, [str(name) for name in events or ()])
    found = []
    for name, text in (events or {}).items():
        parts = _FORM.fullmatch(str(text).translate(_SIGNS))
        if parts is None:
            raise InputError(
                f"the event {name!r} is {text!r}, but must compare one item or total with a "
                "number, as in 'phq < 5'; with a share of its baseline, as in 'phq <= 50%'; or "
                "with a change from it, as in 'phq <= baseline - 5'"
            )
        if len(places := matches(parts[1], outputs)) != 1:
            raise InputError(
                f"the event {name!r} is about {parts[1]!r}, which is not one item or total"
                f"{nearest(parts[1], outputs)} The totals are "
                f"{quoted(total.name for total in totals) or 'none'}"
            )
        event = Event(
            str(name),
            outputs[places[0]],
            cast(Relation, parts[2].replace("==", "=")),
            float(re.sub(r"\s", "", parts["value"] or parts["change"] or "0")),
            bool(parts["share"]),
            parts["value"] is None,
        )
        needs_baseline = event.relative or event.is_change
        if needs_baseline and event.output not in output_names(cohort.columns.items, totals):
            raise InputError(
                f"the event {name!r} needs a baseline value, and {event.output!r} has none"
            )
        if event.relative and event.value < 0:
            raise InputError(
                f"the event {name!r} is a share of the baseline, so a fall by 30% is written '<= "
                "70%'"
            )
        found.append(event)
    if found:
        scales = output_scales(_on_a_common_scale(codebook, cohort), totals)
        for event in found:
            _check_possible(event, scales[event.output])
    return tuple(found)
