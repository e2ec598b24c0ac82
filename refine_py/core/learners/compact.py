"""The learner "compact": a small formula that imitates the blend, and holds nobody's answers.

The blend forecasts made-up patients, and a ridge regression on bent lines is fitted to those
forecasts. The bends stand at fixed standard scores, so that no training value is among them.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from scipy.special import ndtr

from refine_py.base import limits
from refine_py.base.arrays import Floats, Ints
from refine_py.base.blas import one_blas_thread
from refine_py.base.stored import Sizes, require, shareable
from refine_py.base.wording import option
from refine_py.core import privacy
from refine_py.core.learners import blend
from refine_py.core.learners.interface import Learner, TrainingSet
from refine_py.core.learners.task import filled_features
from refine_py.core.linear.ridge import choose_penalty, ridge, standardize

BENDS = (-1.0, 0.0, 1.0)
COMPONENTS = 3
LEAST_MADE_UP, MOST_MADE_UP, MADE_UP_PER_TERM = 4000, 20_000, 20
# The ridge's penalty is this over the subjects. It smooths away what a forest learns by heart.
SMOOTHING = 5
# With fewer, cross-validation is too easily fooled for the formula to learn from real answers.
SUBJECTS_PER_TERM = 3
# With the blend's weight settled, the formula averages away the noise of a small forest.
REFIT_TREES = 80


@dataclass(frozen=True, eq=False)
class Compact(Learner):
    tag = "compact"

    used_columns: Annotated[Ints, shareable("used")]
    bounds: Annotated[Floats, shareable(2, "used")]
    mean: Annotated[Floats, shareable("used")]
    spread: Annotated[Floats, shareable("used")]
    # The items' leading components.
    components: Annotated[Floats, shareable("used", "components")]
    slopes: Annotated[Floats, shareable("terms", "targets")]
    intercept: Annotated[Floats, shareable("targets")]
    held_out: Floats | None = None
    tuning: Mapping[str, float] | None = None

    def terms(self, X: Floats) -> Floats:
        """The columns and components: straight, beyond each bend, and times the first component."""
        scores = (
            np.clip(X[:, self.used_columns], *self.bounds, order="C") - self.mean
        ) / self.spread
        leading = np.einsum("ri,ij->rj", scores, self.components)
        straight = np.hstack([scores, leading])
        bent = (np.maximum(straight - bend, 0) for bend in BENDS)
        return np.hstack([straight, *bent, straight * np.tanh(leading[:, :1])])

    def predict(self, X: Floats, threads: int = 1) -> Floats:
        return self.of_terms(self.terms(X))

    def of_terms(self, terms: Floats) -> Floats:
        return np.einsum("ri,ij->rj", terms, self.slopes) + self.intercept

    def _check(self, sizes: Sizes) -> None:
        super()._check(sizes)
        require(
            self.components.size and (self.spread > 0).all(),
            "a compact learner has no component, or a column with no spread",
        )
        terms = _term_count(*self.components.shape)
        require(sizes["terms"] == terms, "a compact learner's slopes do not match its terms")


STORED = Compact


def _term_count(columns: int, components: int) -> int:
    return (columns + components) * (len(BENDS) + 2)


def _made_up(features: Floats, count: int, seed: int) -> Floats:
    """Patients with the cohort's correlations, and in each column its distribution."""
    rows, generator = len(features), np.random.default_rng(seed)
    scores = standardize(features).values
    # A little independent noise takes them off the span of a small cohort.
    root = np.linalg.cholesky(0.9 * scores.T @ scores / rows + 0.1 * np.eye(scores.shape[1]))
    places = ndtr(generator.normal(size=(count, len(root))) @ root.T) * rows
    return np.take_along_axis(
        np.sort(features, axis=0), places.astype(int).clip(max=rows - 1), axis=0
    )


def fit(training: TrainingSet) -> Compact:
    hint = f"; use fewer, or {option('learner', 'blend')}"
    limits.check_limit(
        training.task.X.shape[1], limits.COMPACT_COLUMNS, "a compact model's columns", hint
    )
    if training.tuning:
        forest = replace(
            training.options.forest, ntree=min(training.options.forest.ntree, REFIT_TREES)
        )
        training = replace(training, options=replace(training.options, forest=forest))
    task, teacher = training.task, blend.fit(training)
    features, used = filled_features(task), np.flatnonzero(task.usable)
    people = len(np.unique(task.subjects[task.kept]))
    parts, is_item = standardize(features), used < len(training.stage.a)
    with one_blas_thread():
        items = parts.values * is_item
        strengths, axes = np.linalg.eigh(items.T @ items / len(items))
        leading = np.argsort(-strengths)[: min(COMPONENTS, is_item.sum())]
        # Another library may give a component the other sign.
        signs = np.where(axes[:, leading].sum(axis=0) < 0, -1, 1)
        components = axes[:, leading] * signs / np.sqrt(np.maximum(strengths[leading], 0.1))
        components = np.ascontiguousarray(privacy.coarse_directions(components))
        count = MADE_UP_PER_TERM * _term_count(*components.shape)
        patients = np.full((np.clip(count, LEAST_MADE_UP, MOST_MADE_UP), task.X.shape[1]), np.nan)
        patients[:, used] = _made_up(features, len(patients), training.seed)
        bounds = np.transpose([privacy.safe_range(column) for column in features.T])
        blank = np.zeros(0)
        mean = privacy.coarse_mean(parts.mean, parts.spread, people)
        mean = np.where(parts.values.any(axis=0), mean, parts.mean)
        spread = privacy.coarse_spread(parts.spread, people)
        student = Compact(
            used, bounds, mean, spread, components, blank, blank, tuning=teacher.tuning
        )
        terms, taught = student.terms(patients), teacher.predict(patients, training.threads)
        centre = terms.mean(axis=0)
        slopes = ridge(terms - centre, taught - taught.mean(axis=0), SMOOTHING / len(features))[0]
        student = replace(student, slopes=slopes, intercept=taught.mean(axis=0) - centre @ slopes)
        return _mended(student, training)


def _mended(student: Compact, training: TrainingSet) -> Compact:
    """A forest understates a strong effect. Add what is left, but only on clear evidence."""
    task = training.task
    if len(np.unique(task.subjects[task.kept])) < SUBJECTS_PER_TERM * len(student.slopes):
        return student
    X = np.full((task.kept.sum(), task.X.shape[1]), np.nan)
    X[:, student.used_columns] = filled_features(task)
    terms = student.terms(X)
    errors = task.Y[task.kept] - student.of_terms(terms)
    centre, level = terms.mean(axis=0), errors.mean(axis=0)
    terms, errors = terms - centre, errors - level
    in_answers = errors @ training.stage.beta / standardize(training.followup).spread
    subjects = task.subjects[task.kept]
    penalty = training.tuned("mend", lambda: choose_penalty(terms, in_answers, subjects, True))
    more = ridge(terms, errors, penalty)[0]
    return replace(
        student,
        slopes=student.slopes + more,
        intercept=student.intercept + level - centre @ more,
        tuning={**(student.tuning or {}), "mend": penalty},
    )
