"""A compact model as one page, on which a clinic can forecast a patient."""

from __future__ import annotations

import math
import re
from dataclasses import asdict

from refine_py.api.model import RefineModel
from refine_py.base.wording import marked, spell
from refine_py.errors import CautionWarning, LostLevelWarning, NoSplitWarning, PrivacyWarning, warn
from refine_py.report.charts import distinct
from refine_py.report.rendering import render
from refine_py.report.tables import reasons_in
from refine_py.results.description import ModelDescription
from refine_py.results.dropout_tables import ADJUSTED
from refine_py.results.held_out_tables import ALL_ITEMS
from refine_py.results.questions import Question
from refine_py.tables.figures import for_a_page
from refine_py.tables.participants import USED

LEVEL = 0.9
# The letters that fit along the foot of a chart.
AXIS_LETTERS = 50
_ADJUSTED = (
    "The forecasts allow for the study's dropout, assuming that dropping out depended only on a "
    "subject's earlier answers."
)
FAULTS = NoSplitWarning.__name__, LostLevelWarning.__name__


def _visit_names(model: ModelDescription) -> list[dict[str, str]]:
    """From the baseline on."""
    titles = ["baseline", *map(model.wording.visit, model.visits)]
    short = distinct(titles, max(AXIS_LETTERS // len(titles), 8))
    return [{"title": title, "short": text} for title, text in zip(titles, short, strict=True)]


def _for_a_clinic(text: str) -> str:
    """Without the sentences for the analyst, which name an option or a part of the report."""
    sentences = re.split(r"(?<=[.;]) ", marked(text).replace(ADJUSTED, _ADJUSTED))
    kept = " ".join(own for own in sentences if spell(own, "python") == own)
    return f"{kept[:-1]}." if kept else ""


def _seen(model: ModelDescription, field: Question) -> str:
    """A column's range at baseline, to the digits that its width calls for."""
    low, high = (
        own[field.columns[0]] if field.columns else None for own in model.numbers["bounds"]
    )
    if low is None or high is None:
        return ""
    digits = 2 - math.floor(math.log10(high - low or 1))
    return " and ".join(f"{round(end, digits):z.12g}" for end in (low, high))


def calculator(
    model: RefineModel, *, title: str = "Forecast calculator", about: str | None = None
) -> str:
    """Make a page that forecasts one patient in a browser, with no Python and no network.

    Parameters
    ----------
    model : RefineModel
        Fitted with `learner="compact"`. A forest is refused, since it holds participants' answers,
        and so is a compact model of version 0.2.0 or earlier.
    title : str, default "Forecast calculator"
        The page's heading.
    about : str, optional
        A sentence or two on who took part, where and when, which the model cannot know.

    Returns
    -------
    str
        HTML that needs no other file.

    Examples
    --------
    >>> import refine_py as rp
    >>> table = rp.simulate_study(subjects=200, items=3, visits=1)
    >>> study = rp.read_study(table, id="id", visit="week", items="item*")
    >>> model = rp.refine_fit(study, learner="compact", ntree=20, totals={"severity": "item*"})
    >>> "<h1>Mood</h1>" in rp.report.calculator(model, title="Mood")
    True
    """
    # The page may know only what the model's file holds.
    described = model.describe().published
    numbers = {
        "fields": list(map(asdict, described.questions)),
        "visitNames": _visit_names(described),
        "titles": {name: described.wording.title(name) for name in described.totals},
    }
    for notice in described.warnings:
        if notice.category == PrivacyWarning.__name__:
            warn(PrivacyWarning, marked(notice.message))
    broken = {warning.visit for warning in described.warnings if warning.category in FAULTS}
    scores = {
        name: described.shareable[name]
        for name in ("accuracy", "events")
        if name in described.shareable
    }
    # The terminal and the report have the others, which are for the analyst.
    limits = [
        warning.message
        for warning in described.warnings
        if warning.category == CautionWarning.__name__ and "the compact model" in warning.message
    ]
    flow = described.participants.flow
    return render(
        "calculator.html",
        title=title,
        about=about,
        model=described,
        numbers=described.numbers | numbers | {"level": LEVEL},
        started=flow["count"][(flow["visit"] == described.baseline) & (flow["step"] == USED)].sum(),
        cautions=list(filter(None, map(_for_a_clinic, described.limitations))),
        limits=[_for_a_clinic(f"At {marked(text)}.") for text in limits],
        effects=_for_a_clinic(described.notes.get("effects", "")),
        seen={field.name: _seen(described, field) for field in described.questions},
        scores={name: for_a_page(figures) for name, figures in scores.items()},
        all_items=ALL_ITEMS,
        withheld=reasons_in(scores.values()),
        broken=[described.wording.visit(visit) for visit in described.visits if visit in broken],
    )
