"""Visits from days, ages, durations or dates: each window takes a subject's best row."""

from __future__ import annotations

import datetime
import itertools
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from refine_py.base.arrays import Bools, Floats, Ints
from refine_py.base.checks import as_number
from refine_py.base.names import as_names
from refine_py.base.wording import counted, listing, option
from refine_py.errors import InputError, TableWarning, warn
from refine_py.tables.arguments import WINDOWS, Window
from refine_py.tables.files.cells import CellReader
from refine_py.tables.files.codes import codes_for
from refine_py.tables.files.sheet import Sheet
from refine_py.tables.layouts.covariates import warn_of_plausible_codes
from refine_py.tables.layouts.extraction import keys_of
from refine_py.tables.layouts.rows import PassedOver, most_gaps, shown
from refine_py.tables.layouts.visits import visit_key
from refine_py.tables.spec import TableSpec

_ISO = "%Y-%m-%d"
# Only ever suggested, since 04/06/2024 fits two of them.
_FORMATS = [
    (order + year).replace("-", mark)
    for order in ("%d-%m-", "%m-%d-", "%d-%b-", "%d-%B-")
    for mark, year in itertools.product(("/", ".", "-", " ", ""), ("%Y", "%y"))
] + ["%Y/%m/%d", "%Y.%m.%d", "%b %d, %Y", "%B %d, %Y"]
_IN_DIGITS = "%Y%m%d", "%d%m%Y", "%m%d%Y", "%y%m%d", "%d%m%y", "%m%d%y"
# What data systems write for an unknown date is this one, or earlier.
_NO_DATE = datetime.date(1900, 1, 1).toordinal()
_DAY = pd.Timedelta(days=1)
_TIME_OF_DAY = r"(?i)(?<=\d)[ T:]\d\d?:\d\d.*"
_DURATION = r"-?[\d.]+ days?\b|-?P\d|\d+:\d\d:\d\d$"
_SINCE = f"If the table has each subject's start, name that column in {option('since', ...)}"
_NUMBER = r"-?\d+(?:\.\d+)?"
_TYPED = re.compile(rf"\s*({_NUMBER})?\s*\.\.\s*({_NUMBER})?\s*@\s*({_NUMBER})\s*")


def _window(label: str, given: Any) -> Window:
    if isinstance(given, str) and (typed := _TYPED.fullmatch(given)):
        given = [None if part is None else float(part) for part in typed.groups()]
    if not label or isinstance(given, str) or np.shape(given) != (3,):
        raise InputError(
            f"{option('windows')} gives each visit its first time, last time and target, such as "
            f"{WINDOWS}; an end may be left open. {label!r} has {given!r}"
        )
    name = f"a time of the window {label!r}"
    low, high = (
        None if end in (None, -math.inf, math.inf) else as_number(end, name) for end in given[:2]
    )
    target = as_number(given[2], name)
    if (low is not None and target < low) or (high is not None and target > high):
        raise InputError(f"the target of the window {label!r} is outside it")
    return low, high, target


def read_windows(given: Any) -> dict[str, Window]:
    """In order of time, from a mapping or from the text `visit=first..last@target,...`."""
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        pairs = [entry.rpartition("=")[::2] for entry in as_names(given)]
    found = {str(label).strip(): _window(str(label).strip(), window) for label, window in pairs}
    windows = dict(sorted(found.items(), key=lambda entry: entry[1][2]))
    if len(set(map(visit_key, windows))) < len(pairs):
        raise InputError(f"{option('windows')} names a visit twice")
    for (first, before), (second, after) in itertools.pairwise(windows.items()):
        if before[1] is None or after[0] is None or before[1] >= after[0]:
            raise InputError(f"the windows {first!r} and {second!r} overlap; both ends count")
    return windows


def _days(written: pd.Series, form: str) -> pd.Series:
    """Each date's number, in any year; or NaN."""
    # A date that was kept as a number has lost its leading zero.
    width = len(datetime.date(2000, 1, 1).strftime(form)) if form in _IN_DIGITS else 0

    def day(text: str) -> float:
        if width and not width - 1 <= len(text) <= width:
            return math.nan
        try:
            return datetime.datetime.strptime(text.zfill(width), form).toordinal()
        except (ValueError, re.error) as error:
            if isinstance(error, re.error) or re.search("bad directive|stray %", str(error)):
                raise InputError(f"{option('date_format', form)} is no format: {error}") from error
            return math.nan

    codes, distinct = pd.factorize(written)
    return pd.Series(np.array([*map(day, distinct), math.nan])[codes], written.index)


def _fitting(texts: pd.Series, forms: Iterable[str]) -> str:
    """The first two formats under which all are dates, as options."""
    texts = texts.drop_duplicates()
    fitting = (
        form
        for form in dict.fromkeys(forms)
        if all(_days(part, form).notna().all() for part in (texts[:5], texts))
    )
    return " or ".join(option("date_format", form) for form in itertools.islice(fitting, 2))


def _times(sheet: Sheet, column: str, spec: TableSpec, needed: Bools) -> tuple[Floats, bool]:
    """Numbers as they are, and durations and dates in days; and whether they are dates."""
    cells, form = CellReader(sheet, spec, [column]), spec.date_format
    whole = pd.Series(cells.text(column), dtype=str)
    written = whole.str.replace(_TIME_OF_DAY, "", regex=True)
    written = written.mask(written.isin(codes_for(spec.missing, column)), "")
    filled = written[needed & (written != "")]
    times = _days(written.str[:10].where(written.str.match(r"\d{4}-\d\d-\d\d")), _ISO)
    if form and (own := _days(whole if re.search("%[HI]", form) else written, form)).notna().any():
        times = own
    if are_dates := bool(times.notna().any()):
        written, times = written.mask(times <= _NO_DATE, ""), times.mask(times <= _NO_DATE)
    elif (durations := whole.str.match(_DURATION)).any():
        times = pd.to_timedelta(whole.where(durations), errors="coerce") / _DAY
    else:
        if filled.nunique() > 2 and (formats := _fitting(filled, _IN_DIGITS)):
            raise InputError(
                f"{sheet.name}: the numbers in {column!r}, such as {filled.iloc[0]}, are dates, "
                f"and not counts of days. Say how they are written with {formats}"
            )
        warn_of_plausible_codes(cells, column)
        unit = sheet.units.get(column, 1) if spec.as_declared else 1
        times = pd.Series(cells.parse(column)[0] * unit)
    if (unread := ~np.isfinite(times) & (written != "") & needed).any():
        first, formats = unread.argmax(), _fitting(filled, [*_FORMATS, *_IN_DIGITS])
        raise InputError(
            f"{sheet.place(sheet.frame.index[first])}: {whole[first]!r} in column {column!r} is "
            f"not a finite number, a duration, or a whole date written as {form or '2024-12-31'}. "
            f"Say how dates are written with {formats or option('date_format', ...)}; or, if it "
            f"marks a missing time, add it to {option('missing', ...)}"
        )
    return times.to_numpy(np.float64, na_value=np.nan), are_dates


def _ids(sheet: Sheet, spec: TableSpec) -> pd.Series:
    return pd.Series(shown(keys_of(sheet, sheet.find(spec.id, option("id", ...)))), dtype=object)


def timed_rows(sheet: Sheet, second: Sheet | None, spec: TableSpec, answers: Ints) -> pd.DataFrame:
    """Each row's `id`, `answers` and `time`, and whether that is to count `from_first`."""
    ids, column = _ids(sheet, spec), sheet.find([spec.time or ""], option("time", ...))[0]
    (times, are_dates), since = _times(sheet, column, spec, answers > 0), spec.since
    if are_dates and not since:
        raise InputError(
            f"{column!r} holds dates, so say what they count from. If the table has each subject's "
            f"start, such as the date of enrolment, name that column in {option('since', ...)}. If "
            f"everyone's first row is their baseline, pass {option('since', 'first')}"
        )
    from_first = since == "first"
    if since and not from_first:
        source = second if second and second.has(since) and not sheet.has(since) else sheet
        origin = source.find([since], f"{option('since', ...)}, which may also be 'first'")[0]
        needed = answers > 0 if source is sheet else np.ones(len(source.frame), dtype=bool)
        starts, from_dates = _times(source, origin, spec, needed)
        if from_dates != are_dates and np.isfinite(starts).any() and np.isfinite(times).any():
            raise InputError(f"{column!r} cannot count from {origin!r}: only one holds dates")
        # It may stand on just one of a subject's rows.
        by_id = pd.Series(starts).groupby(_ids(source, spec))
        shared = ids.map(by_id.first().where(by_id.nunique() == 1)).to_numpy(np.float64)
        times = times - (np.where(np.isnan(starts), shared, starts) if source is sheet else shared)
    return pd.DataFrame({"id": ids, "answers": answers, "time": times, "from_first": from_first})


def _window_of(times: pd.Series, windows: Mapping[str, Window]) -> pd.Series:
    labels = pd.Series("", times.index, dtype=object)
    for label, (low, high, _) in windows.items():
        ends = -np.inf if low is None else low, np.inf if high is None else high
        labels[times.round(9).between(*ends)] = label
    return labels


def _starts(rows: pd.DataFrame, spec: TableSpec, later: list[str]) -> tuple[pd.Series, bool]:
    """Each subject's first time, and whether most subjects begin with a blank row."""
    ids, times, answered = rows["id"], rows["time"], rows["answers"] > 0
    first, answering = (
        values.groupby(ids).transform("min") for values in (times, times.where(answered))
    )
    # A blank first row is a skipped baseline if the answers then fall in a later window.
    skipped = (first < answering) & _window_of(answering - first, spec.windows).isin(later)
    screened = spec.screened
    if screened is None:
        screened = bool((first < answering).groupby(ids).first().mean() > 0.5)
    starts = first.where(skipped & (not screened), answering.fillna(first))
    # With no time on a subject's first answers, their next would pass for the baseline.
    undated = times.isna()[answered].groupby(ids).first()
    return starts.mask(ids.isin(undated.index[undated])), screened


def _best(rows: pd.DataFrame, spec: TableSpec) -> pd.Series:
    """In each window: the most answers, counting those imputed; then the nearest; the later."""
    ids, times, visits = rows["id"], rows["time"], rows["visit"]
    at_once = rows["answers"].groupby([ids, times]).transform("sum").clip(upper=rows["items"])
    fullest = at_once.groupby([ids, visits]).transform("max")
    gaps = fullest - at_once - (most_gaps(fullest) if spec.incomplete == "impute" else 0)
    distance = (
        (times - visits.map({k: window[2] for k, window in spec.windows.items()})).abs().round(9)
    )
    best = visits != ""
    for cost in (rows["answers"] == 0, gaps.clip(lower=0), distance, -times):
        # With a row for each item, each item has a best row of its own.
        by_window = cost.astype(float).where(best).groupby([ids, rows["item"], visits])
        best &= cost == by_window.transform("min")
    return best


def _passed_over(lost: pd.DataFrame, spec: TableSpec) -> list[PassedOver]:
    passed: dict[PassedOver, None] = {}
    for key, visit, time in zip(lost["id"], lost["visit"], lost["time"], strict=True):
        why = "not the nearest to the target" if visit else "in no window"
        why = "or its start is missing" if np.isnan(time) else f"{time:g} is {why}"
        passed[key, visit, f"{spec.time} {why}"] = None
    if passed:
        outside = [key for key, visit, _ in passed if not visit]
        caveat = ". Times count from each subject's first, even if that is not their baseline. "
        warn(
            TableWarning,
            f"{counted(len(passed), 'assessment')} left out: {len(outside)} in no window, and "
            f"{len(passed) - len(outside)} with fewer answers or further from their window's "
            f"target than another{caveat + _SINCE if outside and lost['from_first'].any() else ''}",
            f"in no window: id {listing(dict.fromkeys(outside))}" if outside else "",
        )
    return list(passed)


def in_windows(
    rows: pd.DataFrame, spec: TableSpec
) -> tuple[pd.DataFrame, bool | None, list[PassedOver]]:
    """`timed_rows` with each one's `visit` and whether it is `used`; `screened`; and the others."""
    windows, screened, answered = spec.windows, spec.screened, rows["answers"] > 0
    named = visit_key(spec.first_visit)
    baseline = next(
        (window for window in windows if visit_key(window) == named), next(iter(windows))
    )
    times = rows["time"]
    if rows["from_first"].any():
        starts, screened = _starts(rows, spec, list(windows)[list(windows).index(baseline) + 1 :])
        times = times - starts
    visits = _window_of(times := times.round(9), windows)
    if times[answered].notna().any() and (visits[answered] == "").all():
        first = f". To count from each subject's first, pass {option('since', 'first')}. {_SINCE}"
        raise InputError(
            f"no time in {spec.time!r} is in a window: they run from {times.min():g} to "
            f"{times.max():g}{first if spec.given('time') else ''}"
        )
    used = _best(rows := rows.assign(time=times, visit=visits), spec)
    # A blank row up to the baseline may hold covariates.
    early = ~answered & ~used & ((visits == baseline) | ~(times > windows[baseline][2]))
    passed = _passed_over(rows[answered & ~used], spec)
    return rows.assign(visit=visits.mask(early, ""), used=used | early), screened, passed
