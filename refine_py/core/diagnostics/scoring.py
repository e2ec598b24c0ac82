"""Scores of held-out forecasts, with intervals for R²."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc, expit, logit, stdtrit

from refine_py.base.arrays import Floats, Ints, alike_columns
from refine_py.base.wording import listing, option
from refine_py.core.cohort import Cohort
from refine_py.core.diagnostics.accuracy import (
    CALIBRATION,
    MEASURES,
    Accuracy,
    EventCheck,
    correlations,
    defined_mean,
    r_squared,
)
from refine_py.core.diagnostics.held_out import HeldOut
from refine_py.core.disclosure import LEAST
from refine_py.core.events import no_share_text
from refine_py.core.forecasting.model import Model
from refine_py.core.forecasting.predictive import PERCENTS
from refine_py.core.sandwich import standard_errors
from refine_py.core.scores import (
    calibration_curve,
    centred,
    event_scores,
    forecast_scores,
    weighted_mean,
)
from refine_py.core.totals import output_names, with_totals
from refine_py.errors import WHO, CautionWarning, warn

# Each subject's answers are in the others' forecasts, so held-out scores vary more than those of
# new patients (Bates, Hastie and Tibshirani, 2024). Simulation gives these factors: one for any
# forecast, and what is added as the forecasts become mere noise.
ENTANGLEMENT, OF_NOISE = 1.15, 0.4


def _with_mean(values: Floats, items: int) -> Floats:
    """With a last column for the mean over the items that are defined."""
    defined = ~np.isnan(values[..., :items])
    counts = defined.sum(axis=-1, keepdims=True)
    sums = np.where(defined, values[..., :items], 0).sum(axis=-1, keepdims=True)
    return np.concatenate([values, sums / np.where(counts, counts, np.nan)], axis=-1)


def unexplained(
    answers: Floats, guesses: Floats, items: int, centres: Floats | None = None
) -> tuple[Floats, Floats]:
    """1 - R², and each row's influence on it; for each output, and for the items' mean."""
    share = 1 - forecast_scores(np.ones((1, len(answers))), answers, guesses, centres)["r2"][0]
    truth = np.where(np.isnan(guesses), np.nan, answers)
    squares = (centred(truth) if centres is None else truth - centres) ** 2
    variation = np.where(np.isnan(share), np.nan, np.nansum(squares, axis=0))
    influence = np.nan_to_num((truth - guesses) ** 2 - share * squares) / variation
    return _with_mean(share, items), _with_mean(influence, items)


def margin(influence: Floats, subjects: Ints) -> Floats:
    """Half the width of a 95% interval."""
    count = len(np.unique(subjects))
    if count < 3:
        return np.full(influence.shape[1], np.nan)
    error = standard_errors(influence, None if count == len(subjects) else subjects)
    return np.asarray(
        ENTANGLEMENT * stdtrit(count - 1, 0.975) * error * np.sqrt(count / (count - 2))
    )


def _measures(answers: Floats, forecasts: Floats, carried: Floats) -> tuple[Floats, Floats]:
    """For columns that have the same rows."""
    count, width = answers.shape
    measures = np.full((len(MEASURES), width), np.nan)
    half_widths = np.full((len(PERCENTS), width), np.inf)
    if count:
        for row, guess in ((0, forecasts), (2, carried)):
            measures[row : row + 2] = correlations(answers, guess), r_squared(answers, guess)
        # A new error falls below the k-th of n with chance k / (n + 1): Weibull's positions.
        reachable = PERCENTS * (count + 1) <= 100 * count
        errors = np.abs(answers - forecasts)
        half_widths[reachable] = np.percentile(
            errors, PERCENTS[reachable], axis=0, method="weibull"
        )
    return measures, half_widths


def score_forecasts(found: HeldOut, items: int) -> Accuracy:
    """Imputed answers are not scored."""
    known = np.isfinite(found.answers + found.forecasts)
    answers, width = np.where(known, found.answers, np.nan), known.shape[1]
    measures, half_widths = np.empty((len(MEASURES), width)), np.empty((len(PERCENTS), width))
    for rows, columns in alike_columns(known):
        parts = (values[rows][:, columns] for values in (answers, found.forecasts, found.baselines))
        measures[:, columns], half_widths[:, columns] = _measures(*parts)

    (ours, influence), (theirs, other) = (
        unexplained(answers, guesses, items) for guesses in (found.forecasts, found.regression)
    )
    scored = known.any(axis=1)
    own, paired = (
        margin(influences[scored], found.subjects[scored])
        for influences in (influence, influence - other)
    )
    wider = 1 + OF_NOISE * np.minimum(ours, 1) ** 4
    own, paired = own * wider, paired * wider
    # On the log scale, since the share that is unexplained cannot fall below 0.
    factor = np.exp(np.minimum(own / np.where(ours > 0, ours, np.inf), 50))
    everyone = np.ones((1, len(answers)))
    plain = forecast_scores(everyone, answers, found.forecasts)
    inside = (found.lower - found.tolerance <= answers) & (answers <= found.upper + found.tolerance)
    coverage = weighted_mean(everyone, np.where(np.isnan(answers + found.lower), np.nan, inside))
    calibration = {
        "r2_lower": 1 - ours * factor,
        "r2_upper": 1 - ours / factor,
        "regression_r2": 1 - theirs,
        "difference": theirs - ours,
        "difference_lower": theirs - ours - paired,
        "difference_upper": theirs - ours + paired,
        # Items may be in different units.
        "bias": np.append(plain["bias"], np.nan),
        "slope": _with_mean(plain["slope"][0], items),
        "coverage": _with_mean(coverage[0], items),
        "subjects": np.append(known.sum(axis=0), scored.sum()),
    }
    return Accuracy(measures, half_widths, np.array([calibration[name] for name in CALIBRATION]))


def auc_interval(happened: Floats, probabilities: Floats, subjects: Ints) -> Floats:
    """By each subject's influence (DeLong and others, 1988), on the scale of log-odds."""
    known = np.isfinite(happened + probabilities)
    had, values = happened[known] > 0, probabilities[known]
    if min(had.sum(), (~had).sum()) < 2:
        return np.full(2, np.nan)
    # The share of the other group that each subject is ranked rightly against.
    rightly = np.empty(len(had))
    for own, sign in ((had, 1), (~had, -1)):
        others = np.sort(sign * values[~own])
        places = (np.searchsorted(others, sign * values[own], side) for side in ("left", "right"))
        rightly[own] = sum(places) / 2 / len(others)
    auc, sizes = rightly[had].mean(), np.where(had, had.sum(), (~had).sum())
    reach = margin(((rightly - auc) / np.sqrt(sizes * (sizes - 1)))[:, None], subjects[known])[0]
    if not 0 < auc < 1:
        # No pair is ranked otherwise, so the rule of three is all that can be said.
        return np.clip(auc + np.array([-3, 3]) / sizes.min(), 0, 1)
    # As for R², held-out scores vary most where the forecasts are noise.
    reach *= 1 + OF_NOISE * min(4 * auc * (1 - auc), 1) ** 4
    return np.asarray(expit(logit(auc) + np.array([-1, 1]) * reach / (auc * (1 - auc))))


def score_event(happened: Floats, probabilities: Floats, subjects: Ints) -> EventCheck:
    everyone = np.ones((1, len(probabilities)))
    plain = forecast_scores(everyone, happened[:, None], probabilities[:, None])
    scores = [
        *event_scores(everyone, happened, probabilities).values(),
        plain["bias"][0],
        plain["slope"][0],
    ]
    count = np.isfinite(happened + probabilities).sum()
    interval = auc_interval(happened, probabilities, subjects)
    return EventCheck(
        np.hstack([*scores, count, interval]), calibration_curve(happened, probabilities)
    )


def event_checks(found: HeldOut) -> dict[str, EventCheck]:
    return {name: score_event(*pair, found.subjects) for name, pair in found.events.items()}


def slopes_by_group(found: HeldOut, groups: Ints, items: int) -> tuple[Floats, float]:
    """Each group's calibration slope, and the p-value of a test that they are equal.

    Every item is centred within the group, and counts in its own standard deviations.
    """
    answers = found.answers[:, :items]
    known = np.isfinite(answers + found.forecasts[:, :items])
    spread = np.sqrt([defined_mean((column - defined_mean(column)) ** 2) for column in answers.T])
    slopes, errors = [], []
    for group in np.unique(groups):
        rows = groups == group
        both = np.where(known, [answers, found.forecasts[:, :items]], np.nan)[:, rows]
        y, f = (
            np.nan_to_num(
                (values - weighted_mean(np.ones((1, len(values))), values))
                / np.where(spread > 0, spread, np.nan)
            )
            for values in both
        )
        size = (f**2).sum() or np.nan
        slopes.append((y * f).sum() / size)
        influence = ((y - slopes[-1] * f) * f).sum(axis=1, keepdims=True) / size
        errors.append(margin(influence, found.subjects[rows])[0] / 1.96)
    found_slopes, weights = np.array(slopes), 1 / np.maximum(errors, 1e-9) ** 2
    used = np.isfinite(found_slopes + weights)
    if used.sum() < 2:
        return found_slopes, 1.0
    gaps = found_slopes[used] - np.average(found_slopes[used], weights=weights[used])
    return found_slopes, float(chdtrc(used.sum() - 1, weights[used] @ gaps**2))


def warn_of_held_out(cohort: Cohort, model: Model, results: Sequence[HeldOut]) -> None:
    for event in (event for event in model.events if event.relative):
        starts = with_totals(
            cohort.baseline[:, cohort.columns.x_idx], cohort.columns.items, model.totals
        )
        own = starts[:, output_names(cohort.columns.items, model.totals).index(event.output)]
        if blank := int((own <= 0).sum()):
            warn(CautionWarning, no_share_text(event.name, blank))
    if model.treatment is None or (model.options and model.options.interaction):
        return
    for visit, found in zip(cohort.visits, results, strict=True):
        arms = model.treatment.arm_of(cohort.baseline[found.subjects])
        slopes, p_value = slopes_by_group(found, arms, len(visit.items))
        if p_value < 0.01 / len(results) and np.nanmax(slopes) - np.nanmin(slopes) > 0.3:
            names = [model.codebook.choice(model.treatment.name, k) for k in model.treatment.arms]
            each = (
                f"{slope:.2f} under {names[k]!r}"
                for k, slope in zip(np.unique(arms), slopes, strict=True)
            )
            # The caution is shown on pages, where a small arm may have no figure.
            slopes_text = f"slopes of {listing(each)}, where 1 is right"
            are_large = np.unique(arms, return_counts=True)[1].min() >= LEAST
            warn(
                CautionWarning,
                f"visit {visit.label}: the arms' calibration differs"
                + (f", with {slopes_text}" if are_large else WHO)
                + ". The treatment's effect may depend on where a patient starts; allow for that "
                f"with {option('interaction', True)}",
                "" if are_large else slopes_text,
            )
