"""The tables that say whom a page is about."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from refine_py.core.codebook import Codebook
from refine_py.core.disclosure import LEAST, Figures, shareable_notices
from refine_py.errors import Notice
from refine_py.report.tables import Table, beside, column_list, count, reasons_in, table_of
from refine_py.tables.baseline import SUBJECTS
from refine_py.tables.figures import for_a_page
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
    "Accepted": "The analyst looked at these suspects, and accepted them",
    "TableWarning": "Part of the file was passed over or reinterpreted",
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
    found = for_a_page(figures)
    sizes, rows = found.loc[SUBJECTS, "n"].to_numpy(float), []
    for name, own in found.drop(SUBJECTS, level="variable").groupby("variable", sort=False):
        own, title = own.droplevel("variable"), wording.title(name)
        missing = own.loc["missing"].to_numpy(float)
        if "mean" in own.index:
            pairs = zip(own.loc["mean"], own.loc["sd"], strict=True)
            rows.append(
                [
                    beside(title, name),
                    *(f"{mean:f}" if mean.reason else f"{mean:f} ({sd:f})" for mean, sd in pairs),
                ]
            )
        for level, counts in own.filter(regex="^n: ", axis=0).iterrows():
            shares = zip(counts, np.maximum(sizes - missing, 1), strict=True)
            rows.append(
                [
                    f"{title}: {level[3:]}",
                    *(f"{n:f}" if n.reason else f"{n:f} ({n / known:.0%})" for n, known in shares),
                ]
            )
        if missing.any():
            rows.append([f"{title}: missing", *map("{:,.0f}".format, missing)])
    headings = [f"{name}\nn = {size:,.0f}" for name, size in zip(found, sizes, strict=True)]
    return Table(
        "Variable", headings, {"": rows}, "Mean (SD) or count (%), of all with a baseline row"
    )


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
