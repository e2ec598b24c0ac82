"""Forecasts split into parts: by baseline column, and by stabilised item."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from refine_py.api.forecasts import check_bounded, forecast_patients
from refine_py.api.patients import Patients
from refine_py.base.arrays import Bools, Floats, check_memory
from refine_py.base.threads import thread_count
from refine_py.core.assessment.cache import Assessments
from refine_py.core.assessment.prognosis import item_ends
from refine_py.core.explaining import shapley_values
from refine_py.core.fit import Fit
from refine_py.core.predicting import predict
from refine_py.core.totals import total_weights, with_totals
from refine_py.errors import InputError, silenced
from refine_py.tables.layouts.rows import shown


def _table(
    fit: Fit, subjects: pd.Index, terms: Sequence[str], parts: Sequence[Floats], totals: bool
) -> pd.DataFrame:
    """(subject, term) x (visit, item)."""
    rows = pd.MultiIndex.from_product([subjects, terms], names=["subject", "term"])
    tables = [
        pd.DataFrame(
            it.reshape(-1, it.shape[2]), rows, fit.outputs(visit) if totals else list(visit.items)
        )
        for visit, it in zip(fit.visits, parts, strict=True)
    ]
    return pd.concat(tables, axis=1, keys=[it.label for it in fit.visits], names=["visit", "item"])


def _with_blanks(parts: Floats, forecasts: Floats, blank: Bools) -> Floats:
    """What was not answered gets no part. A further term has all that was inferred for it."""
    parts[:, 1:][blank] = 0
    inferred = (forecasts - parts.sum(axis=1)) * blank.any(axis=1, keepdims=True)
    return np.hstack([parts, inferred[:, None]])


def explanation_table(
    fit: Fit,
    assessed: Assessments,
    patients: Patients,
    update: bool,
    n_jobs: int | None,
    bounded: bool,
) -> pd.DataFrame:
    background, subjects, parts = assessed.background(fit), shown(patients.keys), []
    fit, further = patients.fit_for_them(fit, assessed), ["(blanks)"] * patients.uses_blanks
    terms = [
        "(average)",
        *background.names,
        *further,
        *["(update)"] * update,
        *["(bounds)"] * bounded,
    ]
    cells = len(subjects) * len(terms) * sum(len(fit.outputs(it)) for it in fit.visits)
    check_memory(3 * 8 * cells, "the explanations", "Explain fewer patients at a time")
    results = forecast_patients(fit, assessed, patients, None, update, n_jobs)
    if bounded:
        check_bounded(fit, assessed)
    with silenced():
        values = shapley_values(
            fit, background, fit.filled(patients.baseline), thread_count(n_jobs)
        )
        if patients.uses_blanks:
            blank = np.isnan(patients.baseline)[:, np.unique(background.places, True)[1]]
            plain = predict(fit, patients.baseline, n_jobs)
            values = [_with_blanks(*it, blank) for it in zip(values, plain, strict=True)]
    for number, (visit, own, result) in enumerate(zip(fit.visits, values, results, strict=True)):
        final = result.forecast[:, None, : len(visit.items)]
        if update:
            later = result.source[:, None, None] >= 0
            own = np.hstack([own, (final - own.sum(axis=1, keepdims=True)) * later])
        if bounded:
            own = np.hstack([own, np.clip(final, *item_ends(fit, assessed, number)) - final])
        whole = np.einsum("rti,io->rto", own + 0 * final, total_weights(visit.items, fit.scores))
        whole[:, 0] = with_totals(whole[:, 0, : len(visit.items)], visit.items, fit.scores)
        parts.append(whole)
    return _table(fit, subjects, terms, parts, totals=True)


def by_term(table: pd.DataFrame, fit: Fit, patients: Patients) -> pd.DataFrame:
    """An explanation in the layout of the forecasts, with a row for each term."""
    keys = np.repeat(patients.keys, len(table) // max(len(patients.keys), 1), axis=0)
    lead, terms = pd.DataFrame(keys), table.index.get_level_values("term")
    parts = pd.concat([table[it.label] for it in fit.visits], ignore_index=True)
    leads = pd.concat(
        [lead.assign(visit=it.label, term=terms) for it in fit.visits], ignore_index=True
    )
    return pd.concat([leads.set_axis([*patients.key_names, "term"], axis=1), parts], axis=1)


def contribution_table(
    fit: Fit, baseline: Floats, subjects: pd.Index, n_jobs: int | None
) -> pd.DataFrame:
    found, terms = (
        [],
        ["(average)", *fit.columns.items, *(["(treatment)"] if fit.treatment else [])],
    )
    for number, stabilized in enumerate(predict(fit, baseline, n_jobs, decode=False)):
        stage, items = fit.visits[number].needed_coefficients(), fit.visits[number].items
        mean = stage.baseline_mean
        if mean is None:
            raise InputError(
                "a converted model lacks the training means that contributions start from"
            )
        blank, visit = 0 * stabilized[:, :1, None], fit.visits[number]
        parts = [blank + stage.decode(mean[None]), (stabilized - mean)[:, :, None] * stage.beta]
        if visit.is_protected:
            # Where an item has no part in B, beta does not reach all of the forecast.
            direct = visit.learner.predict(fit.filled(baseline)[:, fit.columns.learner_order])
            parts[0] = (visit.stage.decode(direct) - parts[1].sum(axis=1))[:, None]
        if fit.treatment:
            parts.append(
                blank + fit.treatment.shift(number, fit.filled(baseline), len(items))[:, None]
            )
        found.append(np.hstack(parts))
    if fit.blanks is not None:
        with silenced():
            plain = predict(fit, baseline, n_jobs)
        has_blanks = np.isnan(baseline).any(axis=1).reshape(-1, 1, 1)
        rests = ((own - it.sum(axis=1))[:, None] for it, own in zip(found, plain, strict=True))
        found = [np.hstack([it, rest * has_blanks]) for it, rest in zip(found, rests, strict=True)]
        terms.append("(blanks)")
    return _table(fit, subjects, terms, found, totals=False)
