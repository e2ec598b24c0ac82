"""A fit's result in about ten plain sentences. They use only the figures that may be shared."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from refine_py.base.wording import counted, marked, option
from refine_py.core.diagnostics.diagnostics import Diagnostics
from refine_py.core.forecasting.model import Model
from refine_py.results.dropout_tables import ADJUSTED
from refine_py.results.held_out_tables import ALL_ITEMS
from refine_py.results.sharing import shared_tables
from refine_py.results.summaries import CARRIED, cautions
from refine_py.tables.figures import for_a_page
from refine_py.tables.layouts.filtering import EXCLUDED
from refine_py.tables.participants import LEFT_OUT, NEVER_BACK, USED

MOST_LINES = 3


def brief(diagnostics: Diagnostics, flow: pd.DataFrame) -> list[str]:
    """The first total stands for all, or else the items' mean does."""
    diagnostics.complete()
    model, shared = diagnostics.model, shared_tables(diagnostics)
    tables = {k: for_a_page(shared[k]) for k in ("accuracy", "events", "effects") if k in shared}
    lines = [_who(model, flow)]
    if "accuracy" in tables:
        lines += _accuracy(model, tables["accuracy"])
    if "events" in tables:
        lines += list(_events(model, tables["events"]))[:MOST_LINES]
    if "effects" in tables:
        lines += _arms(model, tables["effects"])
    return [line.replace("≈", "about ") for line in (*lines, *_to_act_on(diagnostics))]


def _and(texts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def _at(model: Model, chosen: pd.Series) -> str:
    if chosen.all() and len(chosen) > 1:
        return "at every visit"
    if chosen.sum() > MOST_LINES:
        return f"at {chosen.sum()} of {len(chosen)} visits"
    return f"at {_and([model.codebook.visit_name(label) for label in chosen.index[chosen]])}"


def _span(values: pd.Series) -> str:
    ends = dict.fromkeys(f"{end:f}" for end in (min(values), max(values)))
    return " to ".join(ends)


def _interval(lower: float, upper: float) -> str:
    return f", 95% interval {lower:f} to {upper:f}" if np.isfinite(lower + upper) else ""


def _who(model: Model, flow: pd.DataFrame) -> str:
    counts = {(row.visit, row.step): int(row.count) for row in flow.itertuples()}
    first, name = flow["visit"].iloc[0], model.codebook.visit_name
    seen = [f"{visit.subjects:,} at {name(visit.label)}" for visit in model.visits]
    later = _and(seen if len(seen) <= MOST_LINES else [seen[0], seen[-1]])
    if first in model.labels:
        return f"The model learned from the answers of {later}."
    lost = {
        step.removeprefix(LEFT_OUT): count
        for (visit, step), count in counts.items()
        if visit == first and step.startswith(LEFT_OUT)
    }
    notes = {
        f"the filter excluded {lost.get(EXCLUDED, 0):,} more": EXCLUDED in lost,
        f"{lost.get('incomplete', 0):,} more had too many blanks at baseline": "incomplete" in lost,
    }
    rest = "; ".join(text for text, holds in notes.items() if holds)
    used = counted(counts[first, USED], "subject")
    text = f"{used} were used, with later answers from {later}{f'; {rest}' if rest else ''}."
    never = counts.get((first, NEVER_BACK))
    return f"{text} Of all who started, {never:,} never came back." if never else text


def _accuracy(model: Model, table: pd.DataFrame) -> Iterator[str]:
    known = table[table["r2"].astype(float).notna()]
    names = [name for name in (*model.total_names, ALL_ITEMS) if name in known.index.unique("item")]
    if not names:
        yield "There are too few subjects to say how good the forecasts are."
        return
    rows = known.xs(names[0], level="item")
    last, values = rows.iloc[-1], rows.astype(float)
    of = "the items, on average," if names[0] == ALL_ITEMS else model.codebook.title(names[0])
    at = model.codebook.visit_name(rows.index[-1])
    share = f"{last['r2']:.0%} of" if last["r2"] > 0 else "none of"
    earlier = f" At earlier visits, R² is {_span(rows['r2'][:-1])}." if len(rows) > 1 else ""
    yield (
        f"For subjects held out of the fit, the forecasts of {of} explain {share} the variance at "
        f"{at} (R² {last['r2']:f}{_interval(last['r2_lower'], last['r2_upper'])}).{earlier}"
    )
    # So that the advice is given whether a total or the items show the need for it.
    others = known[known.index.isin(names, level="item")].astype(float)
    is_plain = model.options is not None and model.options.learner in ("forest", "linear")
    advice = f" Fit again with {option('learner', 'blend')}, which usually does better."
    advice = advice if is_plain else ""
    if len(gains := (values["r2"] - values["carry_forward_r2"]).dropna()):
        verdict = f"beat assuming no change {_at(model, gains > 0)}"
        if not (gains > 0).any():
            verdict = "do NOT beat assuming no change"
        elif (gains <= 0).any():
            verdict += f", but NOT {_at(model, gains <= 0)}"
        carried = rows["carry_forward_r2"][gains.index]
        yield f"They {verdict} (its R² is {_span(carried)})."
    if len(gaps := values[["difference_lower", "difference_upper"]].dropna()):
        worse, better = gaps["difference_upper"] < 0, gaps["difference_lower"] > 0
        parts = {f"clearly WORSE than a linear regression {_at(model, worse)}": worse.any()}
        parts[f"clearly better than a linear regression {_at(model, better)}"] = better.any()
        verdict = ", and ".join(text for text, holds in parts.items() if holds)
        verdict = verdict or "not clearly better or worse than a linear regression"
        text = f"They are {verdict} (its R² is {_span(rows['regression_r2'][gaps.index])})."
        lagging = others.index[others["difference_upper"] < 0].unique("item")
        if len(lagging) and not worse.any():
            titles = ["the items" if k == ALL_ITEMS else model.codebook.title(k) for k in lagging]
            text += f" For {_and(titles)}, they are clearly WORSE at some visits."
        yield text + (advice if len(lagging) or (gains < 0).any() else "")


def _events(model: Model, table: pd.DataFrame) -> Iterator[str]:
    for event in model.events:
        rows = table[
            table.index.isin([event.name], level="event") & table["auc"].astype(float).notna()
        ]
        if len(rows):
            last, at = rows.iloc[-1], model.codebook.visit_name(rows.index[-1][0])
            interval = _interval(last.get("auc_lower", np.nan), last.get("auc_upper", np.nan))
            yield (
                f"At {at}, {last['rate']:.0%} had the event {event.name} ({event}). Its "
                f"probability has an AUC of {last['auc']:f}{interval}, where 0.5 is chance."
            )


def _arms(model: Model, table: pd.DataFrame) -> list[str]:
    assert model.treatment is not None
    wording, found = model.codebook, []
    totals = [name for name in model.total_names if name in set(table["item"])]
    table = table[table["item"] == totals[0]] if totals else table
    ends = table[["lower", "upper"]].astype(float)
    table = table.assign(is_clear=(ends["lower"] > 0) | (ends["upper"] < 0))
    for arm, rows in table.groupby("arm", sort=False):
        named, reference = (
            wording.choice(model.treatment.name, k) for k in (arm, rows["reference"].iloc[0])
        )
        start = f"Arm {named}, against {reference}:"
        if not len(rows := rows[rows["effect"].astype(float).notna()]):
            found.append(f"{start} there are too few subjects to say.")
            continue
        last = rows[rows["visit"] == rows["visit"].iloc[-1]]
        at = wording.visit_name(last["visit"].iloc[0])
        if len(last) == 1:
            own, clear = last.iloc[0], rows.set_index("visit")["is_clear"]
            size = f"{own['effect']:f}{_interval(own['lower'], own['upper'])}"
            sure = (
                f"The difference is clear {_at(model, clear)}"
                if clear.any()
                else "No visit shows a clear difference"
            )
            found.append(f"{start} {wording.title(own['item'])} at {at} differs by {size}. {sure}.")
            continue
        clear = [
            f"{wording.title(own.item)} by {own.effect:f}{_interval(own.lower, own.upper)}"
            for own in last[last["is_clear"]].itertuples()
        ]
        some = f": {'; '.join(clear[:MOST_LINES])}" if clear else ""
        found.append(
            f"{start} at {at}, {len(clear) or 'none'} of {len(last)} items clearly differ{some}."
        )
    more = len(found) - MOST_LINES - 1
    return (
        found if more <= 0 else [*found[:MOST_LINES], f"The report has the other {more + 1} arms."]
    )


def _to_act_on(diagnostics: Diagnostics) -> list[str]:
    """The cautions that the sentences before have not made already."""
    found = []
    for text in map(marked, cautions(diagnostics)):
        if CARRIED not in text and (rest := text.removesuffix(ADJUSTED).strip()):
            found.append(rest)
    lines = [f"Caution: {text}" for text in found[: MOST_LINES - 1]]
    more = {
        counted(len(found) - len(lines), "further caution"): len(found) > len(lines),
        counted(len(diagnostics.model.notices), "warning"): diagnostics.model.notices,
    }
    if waiting := [text for text, count in more.items() if count]:
        lines.append(f"The report has {_and(waiting)}, to read before you use the model.")
    return lines or ["There was no warning."]
