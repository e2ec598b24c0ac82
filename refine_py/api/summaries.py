"""A fit and its assessments as labelled tables and as text."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from refine_py.base.checks import as_number
from refine_py.base.wording import Message, listing, marked, option
from refine_py.core.assessment.accuracy import MEASURES, Accuracy, defined_mean
from refine_py.core.assessment.cache import Assessments
from refine_py.core.assessment.scores import EVENT_SCORES
from refine_py.core.fit import Fit
from refine_py.core.options import declared_in
from refine_py.core.totals import scores_at
from refine_py.core.treatment import Treatment
from refine_py.errors import InputError
from refine_py.tables.study import TableFacts

MOST_DIFFERENCES = 3
CAUSAL = (
    "These differences are the treatment's doing only if the arms were randomised. The model gives "
    "every patient the same effect, and does not say who would benefit more."
)
_HEADINGS = {
    "correlation": "held-out r",
    "r2": "held-out R2",
    "carry_forward_r2": "carry-forward R2",
    "prior_share": "prior",
    "split_half": "split-half",
    "verdict": "coefficients",
}


def accuracy_table(fit: Fit, accuracies: Sequence[Accuracy]) -> pd.DataFrame:
    tables = {
        visit.label: pd.DataFrame(found.measures.T, fit.outputs(visit), list(MEASURES))
        for visit, found in zip(fit.visits, accuracies, strict=True)
    }
    return pd.concat(tables, names=["visit", "item"])


def coefficient_table(fit: Fit, assessed: Assessments) -> pd.DataFrame:
    tables, items = [], fit.columns.items
    for number, visit in enumerate(fit.visits):
        stage = visit.stage
        matrices = {"beta": stage.beta, "standardized": stage.beta * stage.standardizer()}
        matrices["B"] = stage.B.T
        found = assessed.uncertainties[number] if assessed.uncertainties else None
        for name in ("lower", "upper", "sign_stability", "supported") if found else ():
            matrices[name] = getattr(found, name)
        table = {
            "visit": visit.label,
            "baseline_item": np.repeat(items, len(visit.items)),
            "followup_item": np.tile(visit.items, len(items)),
            **{name: matrix.ravel() for name, matrix in matrices.items()},
            **({"verdict": found.verdict, "level": found.level} if found else {}),
        }
        tables.append(pd.DataFrame(table))
    return pd.concat(tables, ignore_index=True)


def summary_table(fit: Fit, assessed: Assessments) -> pd.DataFrame:
    table = pd.DataFrame(index=pd.Index([visit.label for visit in fit.visits], name="visit"))
    table["subjects"] = [visit.subjects for visit in fit.visits]
    if assessed.accuracies:
        for row, name in enumerate(MEASURES):
            table[name] = [
                defined_mean(found.measures[row, : len(visit.items)])
                for visit, found in zip(fit.visits, assessed.accuracies, strict=True)
            ]
    if any(visit.stage.prior_share for visit in fit.visits):
        table["prior_share"] = [visit.stage.prior_share for visit in fit.visits]
    if assessed.uncertainties:
        table["split_half"] = [found.split_half for found in assessed.uncertainties]
        table["verdict"] = [found.verdict for found in assessed.uncertainties]
    if assessed.accuracies:
        accuracy = accuracy_table(fit, assessed.accuracies)
        for score, measure in itertools.product(fit.scores, ("r2", "carry_forward_r2")):
            table[f"{score.name}: {measure}"] = accuracy[measure].xs(score.name, level="item")
    return table


def event_table(fit: Fit, assessed: Assessments) -> pd.DataFrame:
    rows = [
        (visit.label, name, *check.scores)
        for visit, outlook in zip(fit.visits, assessed.outlook(fit), strict=False)
        for name, check in outlook.events.items()
    ]
    return pd.DataFrame(rows, columns=["visit", "event", *EVENT_SCORES]).set_index(
        ["visit", "event"]
    )


def effect_table(fit: Fit, treatment: Treatment, level: float) -> pd.DataFrame:
    if not 0 < as_number(level, "level") < 1:
        raise InputError(f"level must be between 0 and 1, such as 0.95, not {level!r}")
    rows = []
    for visit, effects in zip(fit.visits, treatment.visits, strict=True):
        reach = effects.errors * stdtrit(effects.freedom, (1 + level) / 2)[:, None]
        for (place, item), arm in itertools.product(
            enumerate(fit.outputs(visit)), range(1, len(treatment.arms))
        ):
            effect, margin = effects.estimates[arm, place], reach[arm, place]
            rows.append(
                (visit.label, item, treatment.arms[arm], effect, effect - margin, effect + margin)
            )
    table = pd.DataFrame(rows, columns=["visit", "item", "arm", "effect", "lower", "upper"])
    return table.assign(reference=treatment.arms[0])


def leading_effects(fit: Fit) -> pd.DataFrame | None:
    """The effects on the totals, or on every item if there is no total."""
    if fit.treatment is None:
        return None
    table = effect_table(fit, fit.treatment, 0.95)
    return table[table["item"].isin([it.name for it in fit.scores])] if fit.scores else table


def dropout_tables(fit: Fit, assessed: Assessments) -> dict[str, pd.DataFrame]:
    """By visit: the totals, and the other baseline columns on which the two groups differ most."""
    totals = [score.name for score in scores_at(fit.scores, fit.columns.items)]
    tables = {}
    for visit, found in zip(fit.visits, assessed.dropouts or (), strict=False):
        if found is not None and np.isfinite(found.means).any():
            table = pd.DataFrame(found.means.T, [*fit.columns.names, *totals], ["stayed", "left"])
            count = len(fit.columns.names)
            widest = np.argsort(-np.abs(found.gaps[:count]))[:MOST_DIFFERENCES]
            tables[visit.label] = table.assign(gap=found.gaps).iloc[
                [*range(count, len(table)), *widest]
            ]
    return tables


def cautions(fit: Fit, assessed: Assessments) -> list[str]:
    """What a reader must know before using the forecasts."""
    table, found = summary_table(fit, assessed), []
    measures = {"the items": ""} | {repr(it.name): f"{it.name}: " for it in fit.scores}
    for name, start in measures.items() if assessed.accuracies else ():
        if len(losing := table.index[table[f"{start}r2"] < table[f"{start}carry_forward_r2"]]):
            plain = fit.options is not None and fit.options.learner in ("forest", "linear")
            advice = f" {option('learner', 'blend')} may do better." if plain else ""
            found.append(
                f"At visit {listing(losing)}, REFINE forecasts {name} worse than assuming no "
                f"change from baseline (carry-forward).{advice}"
            )
    gone = [
        f"{visit.label} ({visit.subjects:,} of {it.enrolled:,} stayed)"
        for visit, it in zip(fit.visits, assessed.dropouts or (), strict=False)
        if it is not None
    ]
    if gone:
        found.append(
            f"Most subjects are missing at visit {listing(gone)}. The forecasts there describe "
            "those who stayed, and may not hold for those who did not."
        )
    return found


def options_text(fit: Fit) -> str:
    if fit.options is None:
        return "in R, and converted"
    parts = [fit.visits[0].learner._description(fit.options)]
    parts += [
        f"{name} {value}"
        for name, value in fit.options.departures().items()
        if name in declared_in("beyond r") and name != "learner"
    ]
    return ", ".join([*parts, *([] if fit.seed is None else [f"seed {fit.seed}"])])


def summary_text(fit: Fit, table_facts: TableFacts, assessed: Assessments) -> Message:
    columns = fit.columns
    covariates = [columns.names[index] for index in columns.z_idx]
    lines = [
        "REFINE model",
        *([f"  baseline:   {recipe.layout.baseline}"] if (recipe := table_facts.recipe) else []),
        f"  items:      {len(columns.items)} ({listing(columns.items, 4)})",
        f"  covariates: {listing(covariates, 6) or 'none'}",
        f"  fitted:     {options_text(fit)}",
    ]
    table = summary_table(fit, assessed).drop(columns="carry_forward_correlation", errors="ignore")
    of_totals = [name for name in table if ": " in name]
    if of_totals:
        headings = {
            it: f"{name} {_HEADINGS[measure]}"
            for it in of_totals
            for name, _, measure in [it.rpartition(": ")]
        }
        lines += ["", _text(table[of_totals].rename(columns=headings).reset_index())]
        lines += ["", "Means over the items"]
    lines += [""] * (not of_totals) + [
        _text(table.drop(columns=of_totals).reset_index().rename(columns=_HEADINGS))
    ]
    lines += [f"\nCaution: {text}" for text in cautions(fit, assessed)]
    if differences := dropout_tables(fit, assessed):
        label, last = differences.popitem()
        lines += [f"\nMeans at baseline, by whether a subject came to visit {label}"]
        lines += [_text(last.drop(columns="gap").reset_index(names=""))]
    if fit.events:
        lines += ["", f"Events ({'; '.join(f'{it.name}: {it}' for it in fit.events)}), held out"]
        lines += [_text(event_table(fit, assessed).reset_index())]
    if (effects := leading_effects(fit)) is not None:
        lines += ["", "Treatment effects, with 95% intervals", _text(effects), CAUSAL]
    explanations = {found.explanation: found.verdict for found in assessed.uncertainties or ()}
    lines += [f"\n{verdict}: {marked(text)}" for text, verdict in explanations.items()]
    return Message("\n".join(lines))


def _text(table: pd.DataFrame) -> str:
    return table.to_string(index=False, float_format="{:z.2f}".format, na_rep="-")
