"""A fit and its assessments as labelled tables and as text."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from refine_py.base.wording import Message, listing, marked
from refine_py.core.assessment.accuracy import MEASURES, Accuracy, defined_mean
from refine_py.core.assessment.cache import Assessments
from refine_py.core.fit import Fit
from refine_py.core.options import declared_in
from refine_py.tables.study import TableFacts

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
    return table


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
    table = table.reset_index().rename(columns=_HEADINGS)
    lines += ["", table.to_string(index=False, float_format="{:z.2f}".format, na_rep="-")]
    explanations = {found.verdict: found.explanation for found in assessed.uncertainties or ()}
    lines += [f"\n{verdict}: {marked(text)}" for verdict, text in explanations.items()]
    return Message("\n".join(lines))
