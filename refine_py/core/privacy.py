"""What a publishable model may hold, and how exactly.

Two exact means of groups that differ by one person give that person away, by subtraction. So
every summary of people is rounded too coarsely for that, and a field reaches the file only if it
is listed here. The calculator is made from the file.
"""

from __future__ import annotations

import contextlib
import contextvars
import fnmatch
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from refine_py.base.arrays import Bools, Floats
from refine_py.base.wording import counted
from refine_py.errors import Notice, PrivacyWarning, warn

PUBLISHABLE = ("compact",)
# An end that this many share, like an end of a rating scale, is nobody's own.
CROWD = 5
# With more values than this, a column is a measure.
MOST_RATINGS = 12
# Below these, a participant's pull on the forecasts can often be told.
LEAST_COHORT, LEAST_GROUP = 100, 10

# Paths in model.json, and arrays. Each covers all that is under it.
ALLOWED = """
kind format versions seed options columns z_idx named totals events accounts has_accuracy warnings
passed_over
cautions recalibrations sites treatment/name treatment/arms treatment/columns treatment/clusters
recipe/reading recipe/levels recipe/incomplete codebook/*/{wording,codes,is_factor,choices}
codebook/*/{offered,declared,scale} arm_codes bounds imputer/{mean,spread,correlation,bounds}
visits/*/{label,items,subjects,learner,forest_weight,prior_share,has_moments,enrolled}
visits/*/{uncertainty,outlook,B,a,beta,level,baseline_mean,baseline_spread,followup_spread}
visits/*/{used_columns,bounds,mean,spread,components,slopes,intercept}
visits/*/{measures,half_widths,further,site_scores,lower,upper,sign_stability,supported}
visits/*/{scale,slack} visits/*/from_*/{index,knots,intercepts,slopes,corrections,update}
visits/*/events/*/{scores,calibration} visits/*/dropout/{means,gaps}
visits/*/dropout/{counts,last_means,last_gaps} visits/*/last_seen/{label,names}
background terms has_drivers blanks/{mean,spread,correlation,scale} visits/*/blanks/{slopes,shifts}
visits/*/errors/{mean,spread,correlation}
visits/*/drivers/*/{effects,errors,freedom,standardizer,supported,subjects}
visits/*/effects/{estimates,errors,freedom,slopes,slope_errors,slope_freedom,centres,columns}
visits/*/effects/subjects
"""
# The others may quote a cell, a line or a file's name.
_ALLOWED_WARNINGS = (
    "RankDeficient", "UnstableInverse", "LostLevel", "NoSplit", "RoundingTie", "DroppedRows",
    "Privacy", "Caution",
)  # fmt: skip
_WITHHELD = "reading the table gave warnings, which are left out since they may quote it"
_PATHS = [
    (stem + name).split("/")
    for stem, _, names in (entry.rstrip("}").partition("{") for entry in ALLOWED.split())
    for name in names.split(",")
]


def is_publishable(learners: Iterable[object]) -> bool:
    """By the learners' names."""
    return all(name in PUBLISHABLE for name in learners)


def only_allowed(content: Any, path: tuple[str, ...] = ()) -> Any:
    """Nested lists and dicts, or arrays by their paths, without what is not listed."""

    def listed(parts: Sequence[str], whole: bool) -> bool:
        fitting = (it for it in _PATHS if all(map(fnmatch.fnmatchcase, parts, it)))
        return any(len(it) <= len(parts) or not whole for it in fitting)

    if listed(path, whole=True):
        return content
    if isinstance(content, list | tuple):
        return [only_allowed(it, (*path, "*")) for it in content]
    # Only an array's name is a whole path. A column's may hold a slash too.
    paths = {name: (*path, name) if path else tuple(name.split("/")) for name in content}
    return {
        name: None if it is None else only_allowed(it, paths[name])
        for name, it in content.items()
        if listed(paths[name], whole=not isinstance(it, Mapping | list | tuple | None))
    }


def shareable_notices(notices: Sequence[Notice]) -> list[Notice]:
    kept = [it for it in notices if it.category.removesuffix("Warning") in _ALLOWED_WARNINGS]
    return kept + [Notice("TableWarning", _WITHHELD)] * (len(kept) < len(notices))


def _round_end(extreme: float, unit: float) -> float:
    """The next round number above, which stops at 0 for a measure that never passes it."""
    beyond = (math.floor(extreme / unit + 1e-9) + 1) * unit
    return min(beyond, 0.0) if extreme <= 0 else beyond


def safe_range(values: Floats) -> tuple[float, float]:
    """Widened so that neither end is one person's value."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if not distinct.size:
        return math.nan, math.nan
    low, high = float(distinct[0]), float(distinct[-1])
    is_rating = high - low < MOST_RATINGS and low % 1 == high % 1 == 0
    if is_rating or not 0 < high - low < math.inf:
        return low, high
    units = 10 ** math.floor(math.log10((high - low) / 25)) * np.array([1, 2, 5, 10])
    unit = float(units[np.argmax(units >= (high - low) / 25)])
    return (
        low if counts[0] >= CROWD else 0.0 - _round_end(-low, unit),
        high if counts[-1] >= CROWD else _round_end(high, unit),
    )


def column_ranges(matrix: Floats, hidden: bool) -> Floats:
    """2 x columns."""
    if hidden:
        return np.array([safe_range(column) for column in matrix.T]).T.copy()
    return np.array([np.fmin.reduce(matrix), np.fmax.reduce(matrix)])


_rounding = contextvars.ContextVar("rounding", default=True)


@contextlib.contextmanager
def unrounded() -> Iterator[None]:
    """For fits that are not kept, and must give an earlier release's numbers."""
    token = _rounding.set(False)
    try:
        yield
    finally:
        _rounding.reset(token)


def _to_grid(values: Floats, grid: Floats | float) -> Floats:
    grid = grid * _rounding.get()
    return np.where(grid > 0, np.round(values / np.where(grid > 0, grid, 1)) * grid, values) + 0.0


def _power_of_two(values: Floats, per_octave: int = 1) -> Floats:
    with np.errstate(divide="ignore"):
        return np.asarray(2 ** (np.round(per_octave * np.log2(values)) / per_octave))


def coarse_spread(spread: Floats, people: int) -> Floats:
    return _power_of_two(spread, int(np.clip(people // 12, 1, 8))) if _rounding.get() else spread


def coarse_mean(mean: Floats, spread: Floats, people: int | Floats) -> Floats:
    """On a grid so coarse that a subtraction would be off by several spreads."""
    return _to_grid(mean, _power_of_two(spread * np.maximum(1 / 8, 8 / np.maximum(people, 1))))


def coarse_figures(values: Floats, digits: int = 2) -> Floats:
    """Scores and sizes of errors, to the digits that anyone reads."""
    with np.errstate(all="ignore"):
        grid = 10.0 ** (np.floor(np.log10(np.abs(values))) + 1 - digits)
        return _to_grid(values, np.where(np.isfinite(grid), grid, 0))


def coarse_directions(directions: Floats) -> Floats:
    """Columns of weights, such as principal components."""
    return _to_grid(directions, _power_of_two(np.abs(directions).max(axis=0) / 8))


def published_visit(visit: Any, followup_mean: Floats) -> Any:
    """The same forecasts from coarse summaries, which the learner's intercept makes up for."""
    stage, people = visit.stage, visit.subjects
    before = coarse_mean(stage.baseline_mean, stage.baseline_spread, people)
    after = coarse_mean(followup_mean, stage.followup_spread, people)
    a = before - after @ stage.B
    level = np.where(np.abs(stage.level) > 1e-9 * stage.followup_spread, stage.level, 0)
    coarse = replace(
        stage,
        a=a,
        level=_to_grid(level, _power_of_two(stage.followup_spread / 8)),
        baseline_mean=before,
        baseline_spread=coarse_spread(stage.baseline_spread, people),
        followup_spread=coarse_spread(stage.followup_spread, people),
    )
    learner = replace(visit.learner, intercept=visit.learner.intercept + a - stage.a)
    return replace(visit, stage=coarse, learner=learner)


def published_recipe(recipe: Any, item_bounds: Floats, people: int) -> Any:
    imputer, layout = recipe.imputer, recipe.layout
    mean = np.clip(coarse_mean(imputer.mean, imputer.spread, people), *item_bounds)
    spread = coarse_spread(imputer.spread, people)
    imputer = replace(imputer, mean=mean, spread=spread, bounds=item_bounds)
    return replace(recipe, imputer=imputer, layout=without_ids(layout))


def without_ids(layout: Any) -> Any:
    """A filter on the ids would list them."""
    ids = {name.casefold() for name in layout.id[-1:]}
    return replace(
        layout, where={k: it for k, it in layout.where.items() if k.casefold() not in ids}
    )


def published_distribution(distribution: Any, scale: Any) -> Any:
    """On a long scale, each knot is the mean of a few answers."""
    low, high, step = (it[:, None] for it in scale)
    grid = np.where(
        step > 0, step * np.ceil((high - low) / 128 / np.where(step, step, 1)), (high - low) / 128
    )
    knots = np.minimum(low + _to_grid(distribution.knots - low, grid), high)
    knots = np.where(distribution.knots >= high, distribution.knots, knots)
    index = distribution.index.copy()
    index[:, 0] = _to_grid(index[:, 0], np.float64(1 / 16))
    intercepts = _to_grid(distribution.intercepts, np.float64(1 / 32))
    return replace(distribution, knots=knots, index=index, intercepts=intercepts)


def rest_on_many(features: Floats) -> Bools:
    """The effect of a column that is alike for all but a few is those few's own answers."""
    counts = (np.unique(it[~np.isnan(it)], return_counts=True)[1] for it in features.T)
    return np.array([it.sum() - it.max(initial=0) >= LEAST_GROUP for it in counts])


def published_gaussian(gaussian: Any, values: Floats) -> Any:
    """A rare column's correlations would be its few people's answers."""
    people, shown = (~np.isnan(values)).sum(axis=0), rest_on_many(values)
    correlation = _to_grid(gaussian.correlation, np.float64(1 / 32)) * np.outer(shown, shown)
    np.fill_diagonal(correlation, 1)
    # Rounding may have cost it its inverse.
    lift = max(0.0, 0.02 - np.linalg.eigvalsh(correlation)[0])
    return replace(
        gaussian,
        mean=coarse_mean(gaussian.mean, gaussian.spread, people),
        spread=coarse_spread(gaussian.spread, int(people.max())),
        correlation=(correlation + lift * np.eye(len(shown))) / (1 + lift),
    )


def published_drivers(fields: Floats) -> Floats:
    """Effects, and then what goes with them. The effects' grid is an eighth of their errors."""
    effects = _to_grid(fields[0], _power_of_two(fields[1] / 8))
    return np.array([effects, *coarse_figures(fields[1:])])


def published_quantiles(quantiles: Floats, values: Floats) -> Floats:
    """A measure's quantile is one person's value."""
    if values.shape[1] > 1 or len(np.unique(values)) <= MOST_RATINGS:
        return quantiles
    coarse = coarse_mean(quantiles, values.std(axis=0), min(len(values), 32))
    return np.clip(coarse, *safe_range(values))


def warn_of_small_groups(where: str, covariates: Floats, names: Sequence[str], people: int) -> None:
    advice = "before you share the model"
    if people < LEAST_COHORT:
        warn(
            PrivacyWarning,
            f"{where}: {counted(people, 'subject')} are too few to hide any of them, since "
            "one who took part is forecast better than one who did not. Ask whoever governs the "
            f"data {advice}",
        )
    families: dict[str, list[int]] = {}
    for column, name in enumerate(names):
        families.setdefault(name.partition("=")[0], []).append(column)
    for name, columns in families.items():
        values = covariates[:, columns]
        sizes = np.unique(values[~np.isnan(values).any(axis=1)], axis=0, return_counts=True)[1]
        is_grouping = len(columns) > 1 or len(sizes) <= MOST_RATINGS
        if is_grouping and sizes.min(initial=LEAST_GROUP) < LEAST_GROUP:
            warn(
                PrivacyWarning,
                f"{where}: a level of {name!r} has fewer than {LEAST_GROUP} subjects, whose "
                "answers its forecasts may reveal. Merge it with another, or leave the covariate "
                f"out, {advice}",
            )
