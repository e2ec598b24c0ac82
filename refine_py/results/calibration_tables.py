"""Mean answers against mean forecasts, in bands of the forecast."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from refine_py.base.arrays import Floats, Ints
from refine_py.core.disclosure import LEAST, Reason, basis_of, decimals_for
from refine_py.core.missing.gaussian import standardize_known
from refine_py.tables.figures import Draft

# Items in standard scores, each from its own mean answer. Pooled as they are, the gaps between
# their means would pass for calibration.
POOLED = "(items, standardised)"
COLUMNS = ["subjects", "forecast", "observed", "lower", "upper"]
MOST_BANDS, SUBJECTS_PER_BAND = 10, 20
LEAST_FOR_INTERVALS = 5


def pooled(answers: Floats, forecasts: Floats) -> tuple[Floats, Floats]:
    parts = standardize_known(np.where(np.isnan(forecasts), np.nan, answers))
    return parts.values, (forecasts - parts.mean) / parts.spread


def _in_order(answers: Floats, forecasts: Floats) -> tuple[Ints, Floats, Floats, int]:
    """From subjects x columns: each pair's subject, answer and forecast; and how many bands."""
    cells = np.flatnonzero(np.isfinite(answers + forecasts))
    known = forecasts.take(cells)
    order = np.argsort(known)
    # Several times as slow, and of use only with ties.
    order = order if np.diff(known[order]).all() else np.argsort(known, kind="stable")
    subject = cells[order] // answers.shape[1]
    count = np.count_nonzero(np.bincount(subject)) * min(answers.shape[1], 3) // SUBJECTS_PER_BAND
    return subject, answers.take(cells[order]), known[order], min(max(int(count), 1), MOST_BANDS)


def _band(subject: Ints, answers: Floats, forecasts: Floats) -> tuple[float, ...]:
    """Its `COLUMNS`. The 95% interval counts each subject once."""
    people, size = int(np.count_nonzero(np.bincount(subject))), len(subject)
    mean = answers.sum() / size
    sums = np.bincount(subject, answers - mean)
    error = math.sqrt(sums @ sums * people / max(people - 1, 1)) / size
    reach = stdtrit(people - 1, 0.975) * error
    reach = reach if people >= LEAST_FOR_INTERVALS else np.nan
    return people, forecasts.sum() / size, mean, mean - reach, mean + reach


def bands(answers: Floats, forecasts: Floats) -> pd.DataFrame:
    *pairs, count = _in_order(answers, forecasts)
    parts = zip(*(np.array_split(pair, count) for pair in pairs), strict=True)
    return pd.DataFrame([_band(*part) for part in parts if len(part[0])], columns=COLUMNS)


def _wilson(rates: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """A rate's 95% interval."""
    z = 1.959964
    centre, shrink = rates + z**2 / (2 * sizes), 1 + z**2 / sizes
    reach = z * np.sqrt(rates * (1 - rates) / sizes + z**2 / (4 * sizes**2))
    return (centre - reach) / shrink, (centre + reach) / shrink


def event_bands(calibration: Floats, subjects: int) -> pd.DataFrame:
    """From each band's mean probability and rate, with Wilson's 95% interval."""
    probabilities, rates = calibration
    sizes = np.array([len(band) for band in np.array_split(range(subjects), max(len(rates), 1))])
    sizes = np.maximum(sizes[: len(rates)], 1)
    parts = sizes, probabilities, rates, *_wilson(rates, sizes)
    return pd.DataFrame(dict(zip(COLUMNS, parts, strict=True)))


def output_bands(
    answers: Floats, forecasts: Floats, outputs: Sequence[str], items: int
) -> dict[str, pd.DataFrame]:
    """For each item and total, and for the items together."""
    found = {name: bands(answers[:, [k]], forecasts[:, [k]]) for k, name in enumerate(outputs)}
    return found | (
        {POOLED: bands(*pooled(answers[:, :items], forecasts[:, :items]))} if items > 1 else {}
    )


def stacked(tables: Mapping[tuple[str, ...], pd.DataFrame], names: list[str]) -> pd.DataFrame:
    if not (filled := {key: table for key, table in tables.items() if len(table)}):
        return pd.DataFrame(columns=[*names, *COLUMNS])
    return pd.concat(filled, names=[*names, "band"]).droplevel("band").reset_index()


class _Band(NamedTuple):
    start: int
    end: int
    # As in `Basis`.
    unit: float
    reason: int


class _Curve:
    """Answers in the order of their forecasts, and the bands of them that may be shown."""

    def __init__(self, answers: Floats, forecasts: Floats) -> None:
        self.subject, self.answers, self.forecasts, count = _in_order(answers, forecasts)
        self.is_pooled, size = answers.shape[1] > 1, len(self.subject)
        self.ends = np.linspace(0, size, count + 1).round().astype(int)[1:].tolist() if size else []
        self.spread = float(self.answers.std()) if size else 0.0
        self.finest = 10.0 ** np.floor(np.log10(self.spread / 2)) if self.spread else np.inf
        self.bands: list[_Band] = []

    def by_person(self, start: int, end: int) -> Floats:
        """Where items are pooled, one person may have several answers in a band."""
        subject, answers = self.subject[start:end], self.answers[start:end]
        if not self.is_pooled:
            return answers
        counts, sums = np.bincount(subject), np.bincount(subject, answers - answers.mean())
        return sums[counts > 0] / counts[counts > 0].mean()

    def rows(self) -> list[tuple[float, ...]]:
        """Each band's `COLUMNS`, decimals and reason."""
        digits = decimals_for(np.fmax([band.unit for band in self.bands], self.spread / 99.9))
        return [
            (*_band(self.subject[own], self.answers[own], self.forecasts[own]), decimals, reason)
            for (start, end, _, reason), decimals in zip(self.bands, digits, strict=True)
            for own in [slice(start, end)]
        ]


def _next_bands(ends: Mapping[_Curve, int]) -> dict[_Curve, _Band]:
    """From each curve's last band up to these ends. Many at once cost little more than one."""
    starts = [curve.bands[-1].end if curve.bands else 0 for curve in ends]
    spans = list(zip(ends, starts, ends.values(), strict=True))
    parts = [curve.by_person(start, end) for curve, start, end in spans]
    values = np.full((len(parts), max(map(len, parts), default=0)), np.nan)
    for row, part in zip(values, parts, strict=True):
        row[: len(part)] = part
    basis = basis_of(values.T)
    return {
        curve: _Band(start, end, unit, reason)
        for (curve, start, end), unit, reason in zip(spans, basis.unit, basis.reason, strict=True)
    }


def _find_bands(curves: Sequence[_Curve]) -> None:
    """A band that cannot be shown, or only to a digit too coarse to plot, takes in the next."""
    for ends in itertools.zip_longest(*(curve.ends for curve in curves)):
        tried = _next_bands({curve: end for curve, end in zip(curves, ends, strict=True) if end})
        for curve, band in tried.items():
            if not band.reason and band.unit <= curve.finest:
                curve.bands.append(band)
    # What is left over joins the last band, and as many before it as it must.
    left = [
        curve for curve in curves
        if curve.ends and not (curve.bands and curve.bands[-1].end == curve.ends[-1])
    ]  # fmt: skip
    while left:
        for curve in left:
            del curve.bands[-1:]
        tried, left = _next_bands({curve: curve.ends[-1] for curve in left}), []
        for curve, band in tried.items():
            if band.reason and curve.bands:
                left.append(curve)
            else:
                curve.bands.append(band)


def shareable_bands(
    keys: Mapping[str, str], answers: Floats, forecasts: Floats, outputs: Sequence[str], items: int,
    events: Mapping[str, tuple[Floats, Floats]],
) -> list[Draft]:  # fmt: skip
    """For one visit: each item and total, the items together, and each event."""
    pairs = {name: (answers[:, [k]], forecasts[:, [k]]) for k, name in enumerate(outputs)}
    # A rare item's standard scores would be its few people's.
    common = np.flatnonzero(basis_of((answers + 0 * forecasts)[:, :items]).reason == 0)
    if items > 1 and len(common):
        pairs[POOLED] = pooled(answers[:, common], forecasts[:, common])
    pairs |= {
        name: (had[:, None], probability[:, None]) for name, (had, probability) in events.items()
    }
    curves = {name: _Curve(*pair) for name, pair in pairs.items()}
    for is_pooled in (False, True):
        _find_bands([curve for curve in curves.values() if curve.is_pooled == is_pooled])
    rows = [(name, *row) for name, curve in curves.items() for row in curve.rows()]
    if not rows:
        return []
    table = pd.DataFrame(rows, columns=["item", *COLUMNS, "decimals", "reason"])
    decimals, reasons = table.pop("decimals"), table.pop("reason")
    if (is_event := table["item"].isin(events)).any():
        ends = _wilson(*table.loc[is_event, ["observed", "subjects"]].to_numpy(float).T)
        table.loc[is_event, ["lower", "upper"]] = np.transpose(ends)
    draft = Draft(table.assign(**keys)[[*keys, *table]])
    few = np.where(table["subjects"] < LEAST, Reason.FEW, Reason.NONE)
    return [draft.show("subjects", 0, few).show(COLUMNS[1:], decimals, reasons)]
