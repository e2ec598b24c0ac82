"""Mean answers against mean forecasts, in bands of the forecast."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from refine_py.base.arrays import Floats, Ints
from refine_py.core.disclosure import LEAST, Basis, Reason, basis_of, decimals_for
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
    subject, column = np.nonzero(np.isfinite(answers + forecasts))
    order = np.argsort(forecasts[subject, column], kind="stable")
    subject, column = subject[order], column[order]
    count = np.count_nonzero(np.bincount(subject)) * min(answers.shape[1], 3) // SUBJECTS_PER_BAND
    return (
        subject,
        answers[subject, column],
        forecasts[subject, column],
        int(np.clip(count, 1, MOST_BANDS)),
    )


def _band(subject: Ints, answers: Floats, forecasts: Floats) -> tuple[float, ...]:
    """Its `COLUMNS`. The 95% interval counts each subject once."""
    people, mean = int(np.count_nonzero(np.bincount(subject))), answers.mean()
    error = np.linalg.norm(np.bincount(subject, answers - mean)) / len(subject)
    reach = stdtrit(people - 1, 0.975) * error * np.sqrt(people / max(people - 1, 1))
    reach = reach if people >= LEAST_FOR_INTERVALS else np.nan
    return people, forecasts.mean(), mean, mean - reach, mean + reach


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


def _basis(subject: Ints, answers: Floats, is_pooled: bool) -> Basis:
    """Where items are pooled, one person may have several answers in a band."""
    if not is_pooled:
        return basis_of(answers[:, None])
    counts, sums = np.bincount(subject), np.bincount(subject, answers - answers.mean())
    return basis_of(sums[counts > 0, None] / counts[counts > 0].mean())


def _safe_bands(answers: Floats, forecasts: Floats) -> list[tuple[float, ...]]:
    """Each band's `COLUMNS`, decimals and reason. One that cannot be shown, or only to a digit too
    coarse to plot, takes in the next."""
    subject, y, f, count = _in_order(answers, forecasts)
    if not len(y):
        return []
    is_pooled = answers.shape[1] > 1
    finest = 10.0 ** np.floor(np.log10(y.std() / 2)) if y.std() else np.inf

    @functools.cache
    def basis(start: int, end: int) -> Basis:
        return _basis(subject[start:end], y[start:end], is_pooled)

    edges = [0]
    for end in np.linspace(0, len(y), count + 1).round().astype(int)[1:].tolist():
        own = basis(edges[-1], end)
        if not own.reason[0] and own.unit[0] <= finest:
            edges.append(end)
    # What is left over joins the last band.
    edges[max(len(edges) - 1, 1) :] = [len(y)]
    while len(edges) > 2 and basis(*edges[-2:]).reason[0]:
        del edges[-2]
    return [
        (
            *_band(subject[start:end], y[start:end], f[start:end]),
            decimals_for(np.fmax(own.unit, y.std() / 99.9))[0],
            own.reason[0],
        )
        for start, end in itertools.pairwise(edges)
        for own in [basis(start, end)]
    ]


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
    rows = [(name, *band) for name, pair in pairs.items() for band in _safe_bands(*pair)]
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
