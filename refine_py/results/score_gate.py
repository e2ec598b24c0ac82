"""What each score of some forecasts rests on, for a fit's tables and a validation's alike."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from refine_py.base.arrays import Floats, Ints
from refine_py.core.disclosure import (
    Basis,
    Reason,
    basis_of,
    decimals_for,
    dominated,
    with_complements,
)
from refine_py.tables.figures import SCORE, Draft

_OF_FORECASTS = "correlation r2 slope coverage site_r2"
_IN_UNITS = "bias mae half_width"


class Scored(NamedTuple):
    """Subjects x (items and totals)."""

    answers: Floats
    forecasts: Floats
    carried: Floats
    subjects: Ints
    items: int
    regression: Floats | None = None


def score_draft(table: pd.DataFrame, scored: Scored | None) -> Draft:
    """The rows are the items and totals, and may end with the items' mean."""
    draft = Draft(table).counts("subjects")
    if scored is None:
        return draft
    answers = np.where(np.isnan(scored.forecasts), np.nan, scored.answers)
    items, rows = slice(scored.items), len(table)

    def basis(values: Floats) -> Basis:
        return basis_of(values + 0 * answers, scored.subjects)

    def with_mean(reasons: Ints, guesses: Floats) -> Ints:
        with np.errstate(all="ignore"):
            shares = (answers - guesses)[:, items] ** 2 / given.spread[items] ** 2
        shares = np.where(np.isfinite(shares), shares, 0).sum(axis=1, keepdims=True)
        of_mean = Reason.DOMINATED if dominated(shares)[0] else Reason.NONE
        return np.append(reasons, max(of_mean, given.reason[items].min()))[:rows]

    given, errors = basis(answers), basis(answers - scored.forecasts)
    own = np.maximum.reduce([given.reason, errors.dominance, basis(scored.forecasts).dominance])
    ours = with_mean(own, scored.forecasts)
    # Among few items, the mean and the others would give a withheld item's score.
    exposing = own[items].any() and scored.items < 10
    scores = np.append(np.full(len(own), SCORE), SCORE - exposing)[:rows]
    units = np.fmax(errors.unit, given.spread / 99.9)
    in_units = decimals_for(np.append(units, np.fmax.reduce(units[items])))[:rows]
    draft.show(_OF_FORECASTS, scores, ours).show(_IN_UNITS, in_units, ours)

    changes, before = basis(answers - scored.carried), basis(scored.carried)
    carried = with_mean(np.maximum(given.reason, changes.dominance), scored.carried)
    draft.show("carry_forward_r2", scores, carried)
    starts = np.append(np.where(before.people > 0, before.reason, 0), 0)[:rows]
    draft.show("carry_forward_correlation", scores, carried, starts)
    units = np.fmax(changes.unit, given.spread / 99.9)
    draft.show(
        "carry_forward_mae",
        decimals_for(np.append(units, np.fmax.reduce(units[items])))[:rows],
        carried,
    )
    if scored.regression is not None:
        theirs = with_mean(
            np.maximum(given.reason, basis(answers - scored.regression).dominance),
            scored.regression,
        )
        draft.show("regression_r2", scores, theirs).show("difference", scores, theirs, ours)
    return draft


def event_draft(table: pd.DataFrame, events: Sequence[tuple[Floats, Floats]] | None) -> Draft:
    """The rows are events. Each has whether it happened, and its probability."""
    draft = Draft(table).counts("subjects")
    if events is None:
        return draft
    had = basis_of(
        np.column_stack([happened + 0 * probability for happened, probability in events])
    )
    draft.show("auc slope carry_forward_auc", SCORE, had.reason).show("brier", SCORE, had.reason)
    # Like a rate, carry-forward's Brier score is a share of the people.
    return draft.show(
        "rate probability bias carry_forward_brier", decimals_for(had.unit, SCORE), had.reason
    )


def hide_complements(groups: Sequence[Draft]) -> None:
    """For the same rows in each group. One group's figure follows from the total and the others."""
    if len(groups) > 1:
        sizes = np.array([draft.table["subjects"].to_numpy(float) for draft in groups])
        reasons = with_complements(np.array([draft.reasons for draft in groups]), sizes[:, :, None])
        for draft, own in zip(groups, reasons, strict=True):
            draft.reasons = own
