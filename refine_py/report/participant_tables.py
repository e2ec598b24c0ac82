"""The tables that say whom a page is about."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import pandas as pd

from refine_py.core.codebook import Codebook
from refine_py.core.disclosure import LEAST, Figures, shareable_notices
from refine_py.errors import Notice
from refine_py.report.tables import Table, beside, column_list, count, reasons_in, table_of
from refine_py.tables.baseline import journal_table
from refine_py.tables.participants import ROWS, USED, Participants

# Each kind of warning, for a reader who has not seen the command.
HEADLINES = {
    "RankDeficientWarning": "Some follow-up items carry no information of their own",
    "UnstableInverseWarning": "The coefficients cannot be worked out reliably",
    "LostLevelWarning": "Some forecasts are too high or too low for everyone",
    "NoSplitWarning": "Everyone gets the same forecast",
    "RoundingTieWarning": "R may give slightly different forecasts",
    "DroppedRowsWarning": "Some data were left out",
    "MissingForecastWarning": "Some subjects have no forecast",
    "OutOfRangeWarning": "Some values are unlike those of training",
    "CautionWarning": "Some figures cannot be taken at face value",
    "PrivacyWarning": "Too few people to hide any of them",
    "Accepted": "The analyst checked these possible problems in the data, and accepted them",
    "TableWarning": "Part of the file was skipped, or read in a way that should be checked",
}


def _flow(flow: pd.DataFrame, wording: Codebook) -> Table:
    wide = flow.pivot(index="visit", columns="step", values="count").fillna(0)
    steps = [step for step in dict.fromkeys([USED, ROWS, *flow["step"]]) if step in wide]
    return table_of(
        wide.loc[flow["visit"].unique()],
        "Visit",
        lambda row: beside(wording.visit(row["visit"]), row["visit"]),
        {step[0].upper() + step[1:]: count(step) for step in steps},
        caption="The flow of participants",
    )


def _baseline(figures: Figures, wording: Codebook) -> Table:
    table = journal_table(figures, wording)
    rows = [
        [text if wording.title(name) == name else f"{text}\n{name}", *cells]
        for name, text, *cells in table.to_numpy().tolist()
    ]
    headings = ["{}\n{}".format(*name[:-1].rsplit(" (", 1)) for name in table.columns[2:]]
    return Table("Characteristic", headings, {"": rows}, "Everyone with a baseline row")


def _missing(found: pd.DataFrame, wording: Codebook) -> Table | None:
    found = found[found["variable"].isin(found["variable"][found["missing"] > 0])]
    if found.empty:
        return None
    wide = found.pivot(index="variable", columns="visit", values="missing")
    sizes = found.groupby("visit", sort=False)["subjects"].max()
    rows = [
        [beside(wording.title(name), name), *(f"{count:,.0f}".replace("nan", "") for count in row)]
        for name, row in wide.loc[found["variable"].unique(), sizes.index].iterrows()
    ]
    headings = [f"{wording.visit(label)}\nof {size:,}" for label, size in sizes.items()]
    return Table(
        "Variable", headings, {"": rows}, "Blanks at each visit, among those who have a form there"
    )


def about(
    participants: Participants | None, wording: Codebook, model: str, warnings: Iterable[Notice],
    reword: Callable[[str], str], tables: Iterable[Figures] = (),
) -> dict[str, object]:  # fmt: skip
    """For `parts.html`. `tables` are the others on the page."""
    said: dict[str, dict[str, None]] = {}
    for notice in shareable_notices(warnings):
        said.setdefault(HEADLINES.get(notice.category, "Note"), {})[reword(notice.message)] = None
    found: dict[str, object] = {"facts": {"Model": model}, "warnings": said}
    found["withheld"] = reasons_in(
        [*tables, participants.shareable_baseline if participants else None]
    )
    found["least"] = LEAST
    if participants is None:
        return found | dict.fromkeys(("flow", "baseline", "missing"))
    facts = {"Data": participants.source, "Model": model}
    facts[f"Items ({len(participants.items)})"] = column_list(wording, participants.items)
    facts["Covariates"] = column_list(wording, participants.covariates)
    baseline, missing = participants.shareable_baseline, participants.missing
    return found | {
        "facts": {name: text for name, text in facts.items() if text},
        "flow": _flow(participants.flow, wording),
        "baseline": None if baseline is None else _baseline(baseline, wording),
        "missing": None if missing is None else _missing(missing, wording),
    }
