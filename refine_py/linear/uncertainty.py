"""How far beta can be trusted: bootstrap intervals, split-half agreement, and a verdict."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from refine_py import limits
from refine_py.arrays import Bools, Floats, Ints, as_count, as_number
from refine_py.cohort import Cohort, Visit
from refine_py.errors import InputError, silenced
from refine_py.linear.reconstruction import Resample, reconstruct
from refine_py.linear.ridge import standardize
from refine_py.linear.stage import LinearOptions, LinearStage
from refine_py.progress import watcher
from refine_py.r_linalg import pinv_svd

DEFAULT_RESAMPLES = 500
SPLITS = 25
GOOD_AGREEMENT = 0.8
SOME_AGREEMENT = 0.5
# Halves must agree this well in all but a tenth of the splits: near a singular B, many do by luck.
STEADY_AGREEMENT = 0.6
PERSISTENCE_Z = 3.3  # p < 0.001

VERDICTS = {
    "reliable": "Two halves of the cohort give much the same matrix. Read its clear entries.",
    "mostly prior": (
        "Two halves agree, but the prior sets most of the matrix. Read how persistent the items "
        "are as a whole, and not the effects of one item on another."
    ),
    "uncertain": "Two halves of the cohort agree only roughly. Read the broad pattern at most.",
    "unreliable": (
        "Two halves of the cohort give different matrices, so the coefficients are noise. Do not "
        'interpret them; reconstruction="aligned" may help. Judge the forecasts by their accuracy.'
    ),
}


@dataclass(frozen=True)
class Uncertainty:
    """For one visit. The matrices have beta's shape."""

    verdict: str
    # The median cosine between standardised betas from random halves of the subjects.
    split_half: float
    lower: Floats
    upper: Floats
    # The share of resamples in which an entry has the estimate's sign.
    sign_stability: Floats
    supported: Bools
    level: float
    resamples: int

    @property
    def explanation(self) -> str:
        return VERDICTS[self.verdict]


def assess_coefficients(
    cohort: Cohort,
    options: LinearOptions,
    stages: Sequence[LinearStage],
    resamples: int = DEFAULT_RESAMPLES,
    level: float = 0.95,
    seed: int = 0,
) -> list[Uncertainty]:
    """Resample subjects and refit the linear stage alone. R's stream is not touched."""
    resamples = as_count(resamples, "resamples", 20, limits.RESAMPLES)
    if not 0 < as_number(level, "level") < 1:
        raise InputError(f"level must be between 0 and 1, such as 0.95, not {level!r}")
    if options.decoder != "inverse":
        raise InputError(
            'intervals for beta need decoder="inverse": a refit depends on the learner'
        )
    generator = np.random.default_rng(as_count(seed, "seed", 0))
    # Pooled visits are estimated together. Others go one by one, on their own subjects.
    count = len(cohort.visits)
    groups = [range(count)] if options.reconstruction == "pooled" else [[k] for k in range(count)]
    watcher().begin("Checking the coefficients", len(groups) * (resamples + SPLITS))
    results = []
    for group in groups:
        part = replace(cohort, visits=tuple(cohort.visits[k] for k in group))
        with silenced():
            betas = _bootstrap(part, options, resamples, generator)
            halves = _halves(part, options, generator)
        results += [
            _summarize(part, stages[k], place, betas[place], halves[place], level)
            for place, k in enumerate(group)
        ]
    return results


def _betas(
    cohort: Cohort, copies: Ints, options: LinearOptions, resample: Resample | None = None
) -> list[Floats]:
    """Each visit's beta with each subject present `copies` times; NaN if it cannot be fitted."""
    visits = [v.subset(np.repeat(np.arange(len(v.rows)), copies[v.rows])) for v in cohort.visits]
    failed = [np.full((len(cohort.columns.items), len(v.items)), np.nan) for v in visits]
    if min(len(visit.rows) for visit in visits) < 2:
        return failed
    try:
        resampled = replace(cohort, visits=tuple(visits))
        estimates = reconstruct(resampled, options.reconstruction, options.ridge, resample)
    except InputError:
        return failed
    return [pinv_svd(estimate.B, options.pinv_tol) for estimate in estimates]


def _subjects(cohort: Cohort) -> Ints:
    return np.unique(np.concatenate([visit.rows for visit in cohort.visits]))


def _bootstrap(
    cohort: Cohort, options: LinearOptions, resamples: int, generator: np.random.Generator
) -> list[Floats]:
    subjects = _subjects(cohort)
    resample = Resample(reconstruct(cohort, options.reconstruction, options.ridge), generator)
    draws = []
    for _ in range(resamples):
        drawn = generator.choice(subjects, len(subjects))
        copies = np.bincount(drawn, minlength=len(cohort.baseline))
        draws.append(_betas(cohort, copies, options, resample))
        watcher().advance(1)
    return [np.array(visit) for visit in zip(*draws, strict=True)]


def _halves(cohort: Cohort, options: LinearOptions, generator: np.random.Generator) -> list[Floats]:
    """For each visit, splits x 2 betas. Each half chooses its own penalties."""
    subjects = _subjects(cohort)
    draws = []
    for _ in range(SPLITS):
        for half in np.array_split(generator.permutation(subjects), 2):
            draws.append(_betas(cohort, np.bincount(half, minlength=len(cohort.baseline)), options))
        watcher().advance(1)
    return [np.array(visit).reshape(SPLITS, 2, -1) for visit in zip(*draws, strict=True)]


def _summarize(
    cohort: Cohort, stage: LinearStage, place: int, betas: Floats, halves: Floats, level: float
) -> Uncertainty:
    first, second = (halves * stage.standardizer().ravel()).transpose(1, 0, 2)
    with np.errstate(invalid="ignore", divide="ignore"):
        norms = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
        cosines = np.nan_to_num((first * second).sum(axis=1) / norms)
    fitted = betas[np.isfinite(betas).all(axis=(1, 2))]
    lower, upper = np.full((2, *stage.beta.shape), np.nan)
    if len(fitted):
        lower, upper = np.quantile(fitted, [(1 - level) / 2, (1 + level) / 2], axis=0)
    supported = (lower > 0) | (upper < 0)
    has_signal = bool(supported.any())
    if stage.prior_share:
        has_signal &= _items_persist(cohort, cohort.visits[place])
    verdict = _verdict(cosines, stage.prior_share, has_signal)
    if stage.prior_share > 0.5:
        # Resampling cannot move what the prior fixes, so narrow intervals there prove nothing.
        supported &= np.equal.outer(cohort.columns.items, cohort.visits[place].items)
    return Uncertainty(
        verdict=verdict,
        split_half=float(np.median(cosines)),
        lower=lower,
        upper=upper,
        sign_stability=(np.sign(betas) == np.sign(stage.beta)).mean(axis=0),
        supported=supported,
        level=level,
        resamples=len(betas),
    )


def _items_persist(cohort: Cohort, visit: Visit) -> bool:
    """Under a prior, a chance correlation between the visits is enough to make halves agree."""
    positions = cohort.baseline_positions(visit)
    if positions is None:
        return True
    before, after = standardize(cohort.items_at(visit)[:, positions]), standardize(visit.values)
    products = (before.values * after.values).mean(axis=1)
    standard_error = products.std() / np.sqrt(len(np.unique(visit.rows)))
    return bool(abs(products.mean()) > PERSISTENCE_Z * standard_error)


def _verdict(cosines: Floats, prior_share: float, has_signal: bool) -> str:
    worst_tenth, median = np.quantile(cosines, [0.1, 0.5])
    if median < SOME_AGREEMENT or not has_signal:
        return "unreliable"
    if median < GOOD_AGREEMENT or worst_tenth < STEADY_AGREEMENT:
        return "uncertain"
    return "mostly prior" if prior_share > 0.5 else "reliable"
