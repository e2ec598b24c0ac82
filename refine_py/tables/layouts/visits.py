"""Visit labels: which mean the same visit, and the order in which they happen."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence

import pandas as pd

from refine_py.base.arrays import Ints, Texts
from refine_py.base.wording import option, quoted
from refine_py.errors import InputError, TableWarning, warn
from refine_py.tables.suspects.reporting import Suspect, report

_DAYS = {
    **dict.fromkeys(("min", "minute"), 1 / 1440),
    **dict.fromkeys(("h", "hr", "hour"), 1 / 24),
    **dict.fromkeys(("d", "day"), 1.0),
    **dict.fromkeys(("w", "wk", "week"), 7.0),
    **dict.fromkeys(("m", "mo", "mth", "month"), 30.4375),
    **dict.fromkeys(("y", "yr", "year"), 365.25),
}
# Words that place a visit in a study's course. Numbered visits stand at NUMBERED.
BASELINE, NUMBERED, MID, POST = 2, 3, 4, 5
_STAGES = {
    **dict.fromkeys(("screening", "screen", "consent"), 0),
    **dict.fromkeys(("enrollment", "enrolment", "intake"), 1),
    **dict.fromkeys(("baseline", "base", "bl", "pre", "pretest", "before"), BASELINE),
    **dict.fromkeys(("mid", "midpoint"), MID),
    **dict.fromkeys(("post", "posttest", "after", "discharge", "eot"), POST),
    **dict.fromkeys(("followup", "follow", "fu"), 6),
    **dict.fromkeys(("final", "exit"), 7),
}
# REDCap adds a letter where two events would have one name, and an instance may follow.
_ARM = re.compile(
    r"[\s_]arm([\s_])(\d+)([b-z]?)(?=$| \d+$)|\s*\(arm (\d+)(:.*)?\)(?=$| \d+$)", re.I
)
_TOKEN = re.compile(r"(?:(?<![^\s_])-)?\d+(?:[.,]\d+)?(?:e[+-]\d+)?|[^\W\d_]+")
# A date that does not start with its year could have its day or its month first.
_DATE = re.compile(r"(?!\d{4}-\d\d-\d\d$)\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}\b")


def _without_arm(label: str) -> str:
    return _ARM.sub(lambda arm: arm[1] + arm[3] if arm[3] else "", label)


def _tokens(label: str) -> list[float | str]:
    found = _TOKEN.findall(_without_arm(label).casefold())
    return [token if token.isalpha() else float(token.replace(",", ".")) for token in found]


@functools.lru_cache(1024)
def visit_key(label: str) -> str:
    """Equal for labels of one visit: `Week 2` and `week_02`, or one REDCap event in two arms."""
    return " ".join(map(str, _tokens(label))) or label


def shared_label(labels: Sequence[str]) -> str:
    """One name for labels that have the same key."""
    several_arms = len({arm[2] or arm[4] for text in labels if (arm := _ARM.search(text))}) > 1
    return _without_arm(labels[0]) if several_arms else labels[0]


def _timing(label: str) -> tuple[int, tuple[float, ...], tuple[str, ...]]:
    """A label's stage, its numbers (in days if it names a unit), and its form."""
    tokens = _tokens(label)
    amounts = tuple(token for token in tokens if isinstance(token, float))
    words = [token for token in tokens if isinstance(token, str)]
    stages = [_STAGES[word] for word in words if word in _STAGES]
    units = [_DAYS[unit] for word in words if (unit := word.removesuffix("s")) in _DAYS]
    # A single number has the first unit; the y of "1_year_follow_up_y" is for youth.
    units = units[:1] if len(amounts) == 1 else units
    stage = min(stages, default=NUMBERED)
    if len(units) == len(amounts) > 0:
        days = sum(unit * amount for unit, amount in zip(units, amounts, strict=True))
        return stage, (days,), ("days",)
    # The year counts first, in "Q4 2019" as in "2019 Q4".
    amounts = tuple(sorted(amounts, key=lambda amount: not 1900 <= amount < 2100))
    if stages and not amounts and re.fullmatch("[a-x]", words[-1]):
        return stage, (ord(words[-1]) - ord("a") + 1,), ("stage",)
    if stages and len(amounts) < 2:
        return stage, amounts, ("stage",)
    return stage, amounts, tuple(words)


def natural_order(labels: Sequence[str]) -> list[str] | None:
    """The labels in order of time, or None where they do not show it."""
    timings = {label: _timing(label) for label in labels}
    stages = {timing[0] for timing in timings.values()}
    if NUMBERED in stages and stages & {MID, POST}:
        return None
    if NUMBERED in stages:
        # "3 month follow-up" then stands among "week 2" and "month 6" by its time.
        timings |= {
            label: (NUMBERED, *timing[1:])
            for label, timing in timings.items()
            if timing[0] > NUMBERED and timing[2] == ("days",)
        }
    if len({timing[2] for timing in timings.values() if timing[0] > POST and timing[1]}) > 1:
        return None
    numbered = [timing for timing in timings.values() if timing[0] == NUMBERED]
    if any(_DATE.match(label) for label in labels) or not all(timing[1] for timing in numbered):
        return None
    if len({timing[2] for timing in numbered}) > 1:
        return None
    if len({timing[:2] for timing in timings.values()}) < len(labels):
        return None
    return sorted(labels, key=lambda label: timings[label][:2])


def _phases(labels: Sequence[str]) -> dict[str, frozenset[str]]:
    """The words beside each label's number, which may say what that counts from."""
    parts = {
        label: re.findall(
            r"\d+(?:[.,]\d+)?|[^\W\d_]+|(?<=[^\W\d_])-(?=\d)", _without_arm(label).casefold()
        )
        for label in labels
    }
    # Beside hours, m may be minutes as well as months.
    hourly = any(
        _DAYS.get(word.removesuffix("s"), 1) < 1 for words in parts.values() for word in words
    )
    return {
        label: frozenset(
            word
            for word in words
            if not word[0].isdigit()
            and (word.removesuffix("s") not in _DAYS or (hourly and word == "m"))
        )
        for label, words in parts.items()
        if any(word[0].isdigit() for word in words)
    }


def _one_clock(labels: Sequence[str]) -> bool:
    """Whether the numbers count from one start, unlike "28 weeks" and "6 weeks postpartum"."""
    forms = set(_phases(labels).values())
    several = any(len(re.findall(r"\d+(?:[.,]\d+)?", _without_arm(label))) > 1 for label in labels)
    return (
        len(forms) < 2
        and not several
        and not any(form & {"before", "pre", "prior"} for form in forms)
    )


def _may_restart(order: Sequence[str]) -> bool:
    """Whether only their numbers order phases that may each count from a start of their own."""
    stages = {label: _timing(label)[0] for label in order}
    timed = [
        label for label in order if stages[label] > BASELINE and _timing(label)[2] == ("days",)
    ]
    # A follow-up that comes last does so by either count.
    while timed and stages[timed[-1]] > NUMBERED:
        timed.pop()
    return len({words - {"visit"} for words in _phases(timed).values()}) > 1


def report_doubtful_order(
    order: Sequence[str], subjects: Ints, labels: Texts | Sequence[str]
) -> None:
    """Where names leave room for doubt, the order that every subject's rows follow is evidence."""
    rows = pd.DataFrame({"subject": subjects, "label": labels}).drop_duplicates()
    rows = rows[rows["label"].isin(order)]
    if _one_clock(order) or rows.empty:
        return
    listed = list(rows["label"][rows["subject"] == rows["subject"].mode()[0]])
    places = rows["label"].map(dict(zip(listed, range(len(listed)), strict=True))).dropna()
    consistent = not (places.groupby(rows["subject"]).diff() < 0).any()
    both_ways = listed, listed[::-1]
    agrees = consistent and [label for label in order if label in listed] in both_ways
    by_name = sorted(listed) in both_ways or sorted(listed, key=str.casefold) in both_ways
    # If the baseline is sure, the table may merely be sorted by name.
    if (
        consistent
        and not agrees
        and not (by_name and list(filter(is_baseline, order)) == [order[0]])
    ):
        caveat = f"the table lists them as {quoted(listed, 20)}"
    elif _may_restart(order) and (by_name or not agrees):
        caveat = "their numbers may count from different starts, or in different units"
    else:
        return
    cause = f"by their names the visits run {quoted(order, 20)}, but {caveat}"
    remedy = f"List them in order of time with {option('visits', ...)}"
    report(Suspect("visit-order", cause, remedy))


def is_baseline(label: str) -> bool:
    stage, amounts, _ = _timing(label)
    return stage == BASELINE or (stage == NUMBERED and amounts == (0,))


def is_enrolment(label: str) -> bool:
    return _timing(label)[0] < BASELINE


def find_visit(wanted: str, labels: Sequence[str], role: str) -> str:
    for label in labels:
        if visit_key(label) == visit_key(wanted):
            return label
    raise InputError(
        f"there is no visit {wanted!r} for {role}; the visits are {quoted(labels, 20)}"
    )


def order_visits(
    labels: Sequence[str], visits: Sequence[str], baseline: str | None, else_as_given: bool
) -> list[str]:
    """The baseline and then the visits to forecast. `visits` chooses and orders them by name.

    With `else_as_given`, the labels' own order serves where their names show none.
    """
    first = find_visit(baseline, labels, option("baseline", ...)) if baseline else None
    if visits:
        chosen = [find_visit(visit, labels, option("visits", ...)) for visit in visits]
        chosen = list(dict.fromkeys([first or chosen[0], *chosen]))
        if (timely := natural_order(chosen) or chosen) != chosen and _one_clock(chosen):
            warn(
                TableWarning,
                f"the visits are taken in the order {quoted(chosen, 20)}, with the first as the "
                f"baseline, but their names give the order {quoted(timely, 20)}. Unless you mean "
                f"to forecast a visit from a later one, correct {option('visits', ...)}",
                shareable=True,
            )
        return chosen
    ordered = natural_order(labels)
    if ordered is None and first is None and (else_as_given or len(labels) == 1):
        return list(labels)
    if ordered is None:
        if first is None:
            raise InputError(
                f"the order of the visits {quoted(labels, 20)} cannot be told from their names; "
                f"list them in order with {option('visits', ...)}, or name the first with "
                f"{option('baseline', ...)}"
            )
        rest = [label for label in labels if label != first]
        if len(rest) > 1 and not else_as_given and natural_order(rest) is None:
            warn(
                TableWarning,
                f"the names of the visits {quoted(rest, 20)} show no order, so they are taken as "
                f"the table has them. If that is not their order in time, list them with "
                f"{option('visits', ...)}",
                shareable=True,
            )
        return [first, *(natural_order(rest) or rest)]
    if first is None:
        named = [label for label in ordered if _timing(label)[0] == BASELINE]
        first = named[0] if named else ordered[0]
    earlier, later = ordered[: ordered.index(first)], ordered[ordered.index(first) + 1 :]
    if earlier and not later:
        raise InputError(
            f"no visit comes after the baseline, {first!r}, so there is nothing to forecast. If "
            f"{quoted(earlier)} does, list the visits in order with {option('visits', ...)}"
        )
    if earlier:
        warn(
            TableWarning,
            f"visit {quoted(earlier)} comes before the baseline, {first!r}, and is left out; "
            f"to use it, list the visits in order with {option('visits', ...)}",
            shareable=True,
        )
    return [first, *later]
