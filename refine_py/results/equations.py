"""A compact model written out: as terms for a reader, and as numbers for the calculator."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from dataclasses import is_dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from refine_py.base.wording import option
from refine_py.core.codebook import TOLERANCE
from refine_py.core.forecasting.distribution import CAUTION, FAR_INDEX, GRID, LOGISTIC, MOST_KNOTS
from refine_py.core.forecasting.model import Model
from refine_py.core.forecasting.predicting import RANGE_MARGIN
from refine_py.core.learners.compact import BENDS, Compact
from refine_py.core.learners.registry import WITH_FORESTS
from refine_py.core.missing.blanks import HALF_COUNT
from refine_py.core.totals import total_weights, with_totals
from refine_py.errors import InputError
from refine_py.tables.layouts.rows import most_gaps
from refine_py.tables.recipe import Preprocessing


def check_compact(model: Model, wanted: str) -> None:
    if not model.is_compact:
        forest = any(visit.learner.tag in WITH_FORESTS for visit in model.visits)
        why = ": this one's forests hold the participants' answers, which that would give away"
        raise InputError(
            f"{wanted} needs a compact model{why * forest}. Fit the study again with "
            f"{option('learner', 'compact')}"
        )


def check_shareable(model: Model, wanted: str) -> None:
    check_compact(model, wanted)
    if not model.is_shareable:
        raise InputError(
            f"{wanted} would give participants' answers away, since this compact model is of an "
            f"earlier kind. Fit the study again with {option('learner', 'compact')}"
        )


def _quoted(name: str) -> str:
    """As R quotes a name, so that no name can end the quotation."""
    return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"


def _less(value: float) -> str:
    return f" {'-' if value >= 0 else '+'} {abs(float(value))!r}" if value else ""


def _learner_terms(learner: Compact, names: list[str], end: str) -> dict[str, str]:
    """In the order of `Compact.terms`. The name of each has this `end`."""
    scores = zip(
        learner.used_columns,
        *learner.bounds.tolist(),
        learner.mean,
        learner.spread.tolist(),
        strict=True,
    )
    terms = {
        f"z{k}": f"(min(max({names[column]}, {low!r}), {high!r}){_less(mean)}) / {spread!r}"
        for k, (column, low, high, mean, spread) in enumerate(scores, 1)
    }
    standard = [name + end for name in terms]
    for k, weights in enumerate(learner.components.T.tolist(), 1):
        terms[f"c{k}"] = _weighted_sum(standard, weights)
    straight = list(terms)
    for k, bend in enumerate(BENDS, 1):
        terms |= {f"{term}_bend{k}": f"max({term}{end}{_less(bend)}, 0)" for term in straight}
    return terms | {f"{term}_c1": f"{term}{end} * tanh(c1{end})" for term in straight}


def _weighted_sum(terms: Iterable[str], weights: Iterable[float]) -> str:
    pairs = zip(terms, weights, strict=True)
    return " + ".join(f"({weight!r} * {term})" for term, weight in pairs if weight) or "0"


def _visit_table(model: Model, number: int, end: str) -> pd.DataFrame:
    visit, names = model.visits[number], list(map(_quoted, model.columns.names))
    learner, stage, count = visit.learner, visit.stage, len(visit.items)
    assert isinstance(learner, Compact)
    in_order = [names[index] for index in model.columns.learner_order]
    terms = {"constant": "1"} | _learner_terms(learner, in_order, end)
    slopes = [stage.decode(learner.intercept[None])[0], *(learner.slopes @ stage.beta)]
    for k, codes in enumerate(arms.codes.tolist(), 1) if (arms := model.treatment) else ():
        assert arms is not None
        effects, tests = arms.visits[number], zip(arms.columns, codes, strict=True)
        terms[f"arm{k}"] = " * ".join(f"({names[column]} == {code!r})" for column, code in tests)
        slopes.append(effects.estimates[k - 1, :count])
        if effects.slopes is None or effects.centres is None or effects.columns is None:
            continue
        for item in np.flatnonzero(effects.slopes[k - 1]).tolist():
            start = f"{names[effects.columns[item]]}{_less(effects.centres[item])}"
            terms[f"arm{k}_item{item + 1}"] = f"arm{k}{end} * ({start})"
            slopes.append(effects.slopes[k - 1] * (np.arange(count) == item))
    # As terms, the bounds leave the forecast a plain sum of terms times coefficients.
    linear, weights = [name + end for name in terms], np.nan_to_num(slopes).T.tolist()
    for item, (low, high) in enumerate(model.item_ends(number).T.tolist()):
        if math.isfinite(high - low):
            terms[raw := f"unbounded{item + 1}"] = _weighted_sum(linear, weights[item])
            terms[f"bounds{item + 1}"] = f"min(max({raw}{end}, {low!r}), {high!r}) - {raw}{end}"
            slopes += [np.zeros(count), np.eye(count)[item]]
    values = np.array(slopes) @ total_weights(visit.items, model.totals)
    values[0] = with_totals(slopes[0][None], visit.items, model.totals)
    rows = [(visit.label, name + end, formula) for name, formula in terms.items()]
    index = pd.MultiIndex.from_tuples(rows, names=["visit", "term", "formula"])
    return pd.DataFrame(values, index, model.outputs(visit))


def equation_table(model: Model) -> pd.DataFrame:
    """In R, a term that had a column's name would be read for that column."""
    check_compact(model, "an equation")
    taken = {*model.columns.names, *(name for own in model.visits for name in model.outputs(own))}
    if recipe := model.recipe:
        taken |= {*recipe.spec.covariates, *recipe.spec.key_names, *(recipe.spec.mapping or ())}
    for length in itertools.count():
        table = pd.concat(_visit_table(model, k, "_" * length) for k in range(len(model.visits)))
        if taken.isdisjoint(table.index.get_level_values("term")):
            break
    return table


def plain(value: Any) -> Any:
    """For JSON, which has no NaN."""
    if is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        return {str(name): plain(part) for name, part in value.items()}
    if isinstance(value, np.ndarray | list | tuple):
        return [plain(part) for part in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value


def forecast_numbers(model: Model, recipe: Preprocessing) -> dict[str, Any]:
    """All that `forecast.js` needs."""
    visits = [
        {
            "label": visit.label,
            "items": visit.items,
            "outputs": model.outputs(visit),
            "learner": visit.learner,
            "stage": visit.direct,
            "effects": model.treatment
            and {
                name: getattr(model.treatment.visits[number], name)
                for name in ("estimates", "slopes", "centres", "columns")
            },
            "scale": predictive.scale._asdict()
            | {"tolerance": predictive.scale.tolerance, "slack": predictive.slack},
            "distribution": predictive.from_baseline,
            "updates": predictive.updates,
            "errors": model.blanks and predictive.errors,
        }
        for number, (visit, predictive) in enumerate(
            zip(model.visits, model.distributions, strict=True)
        )
    ]
    background, imputes = model.extras.background, recipe.incomplete == "impute"
    numbers = {
        "columns": model.columns.names,
        "items": model.columns.items,
        "itemColumns": model.columns.x_idx,
        "order": model.columns.learner_order,
        "bounds": model.bounds,
        "totals": model.totals,
        "events": model.events,
        "treatment": model.treatment and replace(model.treatment, visits=(), exact=None),
        "visits": visits,
        "blanks": model.blanks,
        "imputer": recipe.imputer if imputes else None,
        "skips": recipe.encoded_skips,
        "mostGaps": most_gaps(len(model.columns.items)) if imputes else 0,
        "background": background
        and {name: getattr(background, name) for name in ("rows", "names", "places", "steps")},
    }
    constants = {"bends": BENDS, "grid": GRID, "farIndex": FAR_INDEX, "caution": CAUTION}
    constants |= {
        "stepTolerance": TOLERANCE,
        "mostKnots": MOST_KNOTS,
        "logistic": LOGISTIC,
        "halfCount": HALF_COUNT,
        "rangeMargin": RANGE_MARGIN,
    }
    return dict(plain(numbers | constants))
