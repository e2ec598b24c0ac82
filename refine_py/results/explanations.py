"""Forecasts split into parts: by baseline column, and by stabilised item."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from refine_py.base.arrays import Bools, Floats, check_memory
from refine_py.base.threads import thread_count
from refine_py.core.forecasting.explaining import shapley_values
from refine_py.core.forecasting.model import NOT_STORED, Model
from refine_py.core.forecasting.predicting import predict
from refine_py.core.totals import total_weights, with_totals
from refine_py.errors import InputError, silenced
from refine_py.inputs.patients import Patients
from refine_py.results.forecasts import forecast_patients, moved_by_bounds


def _table(
    model: Model, subjects: pd.Index, terms: Sequence[str], parts: Sequence[Floats], totals: bool
) -> pd.DataFrame:
    """(subject, term) x (visit, item)."""
    rows = pd.MultiIndex.from_product([subjects, terms], names=["subject", "term"])
    tables = [
        pd.DataFrame(
            part.reshape(-1, part.shape[2]),
            rows,
            model.outputs(visit) if totals else list(visit.items),
        )
        for visit, part in zip(model.visits, parts, strict=True)
    ]
    return pd.concat(tables, axis=1, keys=model.labels, names=["visit", "item"])


def _with_blanks(parts: Floats, forecasts: Floats, blank: Bools) -> Floats:
    """What was not answered gets no part. A further term has all that was inferred for it."""
    parts[:, 1:][blank] = 0
    inferred = (forecasts - parts.sum(axis=1)) * blank.any(axis=1, keepdims=True)
    return np.hstack([parts, inferred[:, None]])


def _bounding(model: Model, forecasts: Sequence[Floats]) -> list[Floats]:
    """By visit, the term "(bounds)". There is none if every forecast is on its scale."""
    moved = [moved_by_bounds(model, number, items) for number, items in enumerate(forecasts)]
    return moved if any(part.any() for part in moved) else []


def explanation_table(
    model: Model, patients: Patients, update: bool, n_jobs: int | None, bounded: bool
) -> pd.DataFrame:
    if (background := model.extras.background) is None:
        raise InputError(NOT_STORED.format("average patient to explain a forecast from"))
    subjects, parts = patients.ids, []
    model = model.using_blanks(patients.uses_blanks)
    terms = ["(average)", *background.names]
    terms += (["(blanks)"] if patients.shows_blanks else []) + (["(update)"] if update else [])
    cells = len(subjects) * len(terms) * sum(len(model.outputs(visit)) for visit in model.visits)
    check_memory(3 * 8 * cells, "the explanations", "Explain fewer patients at a time")
    results = forecast_patients(model, patients, None, update, n_jobs, bounded=False)
    finals = [
        result.forecast[:, : len(visit.items)]
        for visit, result in zip(model.visits, results, strict=True)
    ]
    moved = _bounding(model, finals) if bounded else []
    terms += ["(bounds)"] if moved else []
    with silenced():
        values = shapley_values(
            model, background, model.filled(patients.baseline), thread_count(n_jobs)
        )
        if patients.shows_blanks:
            blank = np.isnan(patients.baseline)[:, np.unique(background.places, True)[1]]
            plain = predict(model, patients.baseline, n_jobs)
            values = [_with_blanks(*pair, blank) for pair in zip(values, plain, strict=True)]
    for number, (visit, own, result) in enumerate(zip(model.visits, values, results, strict=True)):
        final = finals[number][:, None]
        if update:
            later = result.source[:, None, None] >= 0
            own = np.hstack([own, (final - own.sum(axis=1, keepdims=True)) * later])
        if moved:
            own = np.hstack([own, moved[number][:, None]])
        whole = np.einsum("rti,io->rto", own + 0 * final, total_weights(visit.items, model.totals))
        whole[:, 0] = with_totals(whole[:, 0, : len(visit.items)], visit.items, model.totals)
        parts.append(whole)
    return _table(model, subjects, terms, parts, totals=True)


def by_term(table: pd.DataFrame, model: Model, patients: Patients) -> pd.DataFrame:
    """An explanation in the layout of the forecasts, with a row for each term."""
    keys = np.repeat(patients.keys, len(table) // max(len(patients.keys), 1), axis=0)
    lead, terms = pd.DataFrame(keys), table.index.get_level_values("term")
    parts = pd.concat([table[visit.label] for visit in model.visits], ignore_index=True)
    leads = pd.concat(
        [lead.assign(visit=visit.label, term=terms) for visit in model.visits], ignore_index=True
    )
    return pd.concat([leads.set_axis([*patients.key_names, "term"], axis=1), parts], axis=1)


def contribution_table(
    model: Model, baseline: Floats, subjects: pd.Index, n_jobs: int | None
) -> pd.DataFrame:
    found = []
    terms = ["(average)", *model.columns.items, *(["(treatment)"] if model.treatment else [])]
    for number, stabilized in enumerate(predict(model, baseline, n_jobs, decode=False)):
        stage, items = model.visits[number].needed_coefficients(), model.visits[number].items
        mean = stage.baseline_mean
        if mean is None:
            raise InputError(
                "a converted model lacks the training means that contributions start from"
            )
        blank, visit = 0 * stabilized[:, :1, None], model.visits[number]
        parts = [blank + stage.decode(mean[None]), (stabilized - mean)[:, :, None] * stage.beta]
        if visit.is_protected:
            # Where an item has no part in B, beta does not reach all of the forecast.
            direct = visit.learner.predict(model.filled(baseline)[:, model.columns.learner_order])
            parts[0] = (visit.stage.decode(direct) - parts[1].sum(axis=1))[:, None]
        if model.treatment:
            parts.append(
                blank + model.treatment.shift(number, model.filled(baseline), len(items))[:, None]
            )
        found.append(np.hstack(parts))
    if model.blanks is not None and np.isnan(baseline).any():
        with silenced():
            plain = predict(model, baseline, n_jobs)
        has_blanks = np.isnan(baseline).any(axis=1).reshape(-1, 1, 1)
        for k, forecasts in enumerate(plain):
            rest = (forecasts - found[k].sum(axis=1))[:, None]
            found[k] = np.hstack([found[k], rest * has_blanks])
        terms.append("(blanks)")
    if moved := _bounding(model, [parts.sum(axis=1) for parts in found]):
        found = [
            np.hstack([parts, more[:, None] + 0 * parts[:, :1]])
            for parts, more in zip(found, moved, strict=True)
        ]
        terms.append("(bounds)")
    return _table(model, subjects, terms, found, totals=False)
