"""Mean answers against mean forecasts, in bands of the forecast."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from refine_py.base.arrays import Floats
from refine_py.core.missing.gaussian import standardize_known

# Items in standard scores, each from its own mean answer. Pooled as they are, the gaps between
# their means would pass for calibration.
POOLED = "(items, standardised)"
COLUMNS = ["subjects", "forecast", "observed", "lower", "upper"]
MOST_BANDS, SUBJECTS_PER_BAND = 10, 20
LEAST_FOR_INTERVALS = 5


def pooled(answers: Floats, forecasts: Floats) -> tuple[Floats, Floats]:
    parts = standardize_known(np.where(np.isnan(forecasts), np.nan, answers))
    return parts.values, (forecasts - parts.mean) / parts.spread


def bands(answers: Floats, forecasts: Floats) -> pd.DataFrame:
    """From subjects x columns. The 95% intervals count each subject once."""
    subject, column = np.nonzero(np.isfinite(answers + forecasts))
    y, f, found = answers[subject, column], forecasts[subject, column], []
    count = np.clip(
        np.count_nonzero(np.bincount(subject)) * min(answers.shape[1], 3) // SUBJECTS_PER_BAND,
        1,
        MOST_BANDS,
    )
    for own in np.array_split(np.argsort(f, kind="stable"), count) if len(y) else ():
        people, mean = int(np.count_nonzero(np.bincount(subject[own]))), y[own].mean()
        error = np.linalg.norm(np.bincount(subject[own], y[own] - mean)) / len(own)
        reach = stdtrit(people - 1, 0.975) * error * np.sqrt(people / max(people - 1, 1))
        reach = reach if people >= LEAST_FOR_INTERVALS else np.nan
        found.append((people, f[own].mean(), mean, mean - reach, mean + reach))
    return pd.DataFrame(found, columns=COLUMNS)


def event_bands(calibration: Floats, subjects: int) -> pd.DataFrame:
    """From each band's mean probability and rate, with Wilson's 95% interval."""
    chances, rates = calibration
    sizes = np.array([len(it) for it in np.array_split(range(subjects), max(len(rates), 1))])
    sizes, z = np.maximum(sizes[: len(rates)], 1), 1.959964
    centre, shrink = rates + z**2 / (2 * sizes), 1 + z**2 / sizes
    reach = z * np.sqrt(rates * (1 - rates) / sizes + z**2 / (4 * sizes**2))
    parts = sizes, chances, rates, (centre - reach) / shrink, (centre + reach) / shrink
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
    if not (filled := {key: it for key, it in tables.items() if len(it)}):
        return pd.DataFrame(columns=[*names, *COLUMNS])
    return pd.concat(filled, names=[*names, "band"]).droplevel("band").reset_index()
