"""How repeatable beta is: bootstrap intervals, split-half agreement, and a verdict."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from refine_py.base import limits
from refine_py.base.arrays import Bools, Floats, check_memory
from refine_py.base.blas import one_blas_thread
from refine_py.base.checks import as_count, as_number
from refine_py.base.progress import watcher
from refine_py.base.stored import Sizes, private, require
from refine_py.base.wording import Message, by_front, in_bytes, option
from refine_py.core.cohort import Cohort, Visit
from refine_py.core.diagnostics.resampling import SPLITS, Refitter
from refine_py.core.linear.ridge import standardize
from refine_py.core.linear.stage import LinearStage
from refine_py.core.options import LinearOptions
from refine_py.errors import InputError, LongRunWarning, silenced, warn

DEFAULT_RESAMPLES = 500
GOOD_AGREEMENT = 0.8
SOME_AGREEMENT = 0.5
# Halves must agree this well in all but a tenth of the splits: near a singular B, many do by luck.
STEADY_AGREEMENT = 0.6
PERSISTENCE_Z = 3.3  # p < 0.001
# Of subjects x items x items, on one ordinary core.
EFFORT_A_MINUTE = 3e11
_FEWER = by_front(
    "Call model.uncertainty(resamples=50) first for rougher ones, or with 0 for none",
    terminal=f"Pass {option('resamples', 50)} for rougher ones, or 0 for none",
)

_NOISE = (
    f"so the coefficients are noise; {option('reconstruction', 'aligned')} may steady them. Judge "
    "the forecasts by their accuracy."
)
VERDICTS = {
    "reliable": (
        "Two halves of the cohort give much the same matrix, so it would come out the same again."
    ),
    "mostly prior": "Two halves agree, but the prior sets most of the matrix, and not the data.",
    "uncertain": "Two halves of the cohort agree only roughly, and so would another study.",
    "unreliable": f"Two halves of the cohort give different matrices, {_NOISE}",
}
# Where the halves agree well enough, and the verdict has another cause.
UNSTEADY = "Two halves of the cohort mostly agree, but in one split of ten they differ much."
NO_CLEAR_ENTRY = f"No entry is clearly different from zero, {_NOISE}"
NO_PERSISTENCE = (
    "Two halves agree only because they share the prior: the answers show no clear link to the "
    "baseline, so the coefficients say nothing. Judge the forecasts by their accuracy."
)


@dataclass(frozen=True)
class Uncertainty:
    """How repeatable one visit's beta is, from `RefineModel.uncertainty`.

    Attributes
    ----------
    verdict : {"reliable", "mostly prior", "uncertain", "unreliable"}
        Whether it would come out the same again, which `explanation` puts in words. No verdict
        makes its entries the effects of one item on another: those are the model's `drivers`.
    split_half : float
        How alike the betas from two random halves of the subjects are: a median cosine, at most 1.
    lower, upper : array
        Each entry's bootstrap interval, in beta's shape.
    sign_stability : array
        The share of resamples in which an entry has the estimate's sign.
    supported : array of bool
        The entries whose interval excludes zero, and that no prior decides.
    level : float
        The intervals' confidence level.
    resamples : int
        How often the subjects were redrawn.

    Examples
    --------
    >>> import refine_py as rp
    >>> model = rp.refine_fit(**rp.generate_synthetic_data(100, 3, 1, 2, seed=1), ntree=50)
    >>> model.uncertainty()["1"].level
    0.95
    """

    verdict: Annotated[str, private()]
    split_half: Annotated[float, private()]
    lower: Annotated[Floats, private("baseline_items", "items", finite=False)]
    upper: Annotated[Floats, private("baseline_items", "items", finite=False)]
    sign_stability: Annotated[Floats, private("baseline_items", "items")]
    supported: Annotated[Bools, private("baseline_items", "items")]
    level: Annotated[float, private()]
    resamples: Annotated[int, private()]

    def _check(self, sizes: Sizes) -> None:
        require(self.verdict in VERDICTS, f"it has the unknown verdict {self.verdict!r}")

    @property
    def explanation(self) -> str:
        """The verdict in a sentence or two."""
        if self.verdict == "unreliable" and self.split_half >= SOME_AGREEMENT:
            return Message(NO_PERSISTENCE if self.supported.any() else NO_CLEAR_ENTRY)
        if self.verdict == "uncertain" and self.split_half >= GOOD_AGREEMENT:
            return Message(UNSTEADY)
        return Message(VERDICTS[self.verdict])


def checked_resamples(resamples: int, cohort: Cohort, options: LinearOptions) -> int:
    """0 asks for none. Too many are refused, and a long wait is announced."""
    if resamples != 0:
        resamples = as_count(resamples, option("resamples"), 20, limits.RESAMPLES)
        sizes = [len(cohort.columns.items) * len(visit.items) for visit in cohort.visits]
        at_once = sum(sizes) if options.reconstruction == "pooled" else max(sizes)
        check_memory(8 * at_once * (resamples + 4 * SPLITS), "beta's intervals", _FEWER)
        _warn_if_long(resamples, cohort)
    return int(resamples)


def _warn_if_long(resamples: int, cohort: Cohort) -> None:
    items = len(cohort.columns.items)
    effort = sum(
        items * len(visit.items) * (len(visit.rows) + 4 * items) for visit in cohort.visits
    )
    if (minutes := effort * (resamples + 2 * SPLITS) / EFFORT_A_MINUTE) >= 2:
        memory = in_bytes(8 * items**2 * (resamples + 4 * SPLITS))
        warn(
            LongRunWarning,
            f"with {items} items, beta's intervals will take in the order of {minutes:.0f} minutes "
            f"and {memory} of memory. {_FEWER}",
        )


def assess_coefficients(
    cohort: Cohort,
    options: LinearOptions,
    stages: Sequence[LinearStage],
    resamples: int = DEFAULT_RESAMPLES,
    level: float = 0.95,
    seed: int = 0,
) -> list[Uncertainty]:
    """Resample subjects and refit the linear stage alone. R's stream is not touched."""
    resamples = checked_resamples(resamples, cohort, options)
    if not resamples:
        return []
    if not 0 < as_number(level, "level") < 1:
        raise InputError(f"level must be between 0 and 1, such as 0.95, not {level!r}")
    if options.decoder != "inverse":
        raise InputError(
            f"beta's intervals need {option('decoder', 'inverse')}: a refit depends on the learner"
        )
    generator = np.random.default_rng(as_count(seed, "seed", 0))
    # Pooled visits are estimated together. Others go one by one, on their own subjects.
    count = len(cohort.visits)
    groups = [range(count)] if options.reconstruction == "pooled" else [[k] for k in range(count)]
    watcher().begin("Checking the coefficients", len(groups) * (resamples + 2 * SPLITS))
    results = []
    for group in groups:
        part = replace(cohort, visits=tuple(cohort.visits[k] for k in group))
        refitter = Refitter(part, options)
        with silenced(), one_blas_thread():
            betas, halves = refitter.bootstrap(resamples, generator), refitter.halves(generator)
        results += [
            _summarize(part, stages[k], place, betas[place], halves[place], level)
            for place, k in enumerate(group)
        ]
        del betas, halves
    return results


def _summarize(
    cohort: Cohort, stage: LinearStage, place: int, betas: Floats, halves: Floats, level: float
) -> Uncertainty:
    first, second = (halves * stage.standardizer().ravel()).transpose(1, 0, 2)
    with np.errstate(invalid="ignore", divide="ignore"):
        norms = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
        cosines = np.nan_to_num((first * second).sum(axis=1) / norms)
    fitted = np.array([np.isfinite(beta).all() for beta in betas])
    lower, upper, same_sign = np.full((3, *stage.beta.shape), np.nan)
    # Row by row, since with many items there is no room for a copy of them all.
    for item, row in enumerate(stage.beta):
        same_sign[item] = (np.sign(betas[:, item]) == np.sign(row)).mean(axis=0)
        if fitted.any():
            tails = [(1 - level) / 2, (1 + level) / 2]
            lower[item], upper[item] = np.quantile(betas[fitted, item], tails, axis=0)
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
        sign_stability=same_sign,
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
