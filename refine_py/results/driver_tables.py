"""A fit's drivers as a table, and in words."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, get_args

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from refine_py.base.wording import Message, beyond_r, counted, listing, quoted
from refine_py.core.diagnostics.diagnostics import Diagnostics
from refine_py.core.diagnostics.drivers import POWER, Drivers, covariates_of, pairs
from refine_py.core.diagnostics.sites import FEW_SITES
from refine_py.core.diagnostics.sources import Between
from refine_py.core.forecasting.model import Model
from refine_py.core.totals import NAMING_TOTALS
from refine_py.tables.figures import numbers

ASSOCIATIONS = "These are associations over time, not causes."
# In standard deviations. One symptom's effect on another is seldom larger.
LARGE_EFFECT = 0.3
# None is larger than this.
WHOLE_EFFECT = 1.0


def driver_table(model: Model, found: Sequence[Drivers], between: Between) -> pd.DataFrame:
    """With a last column, `own`, for the effects of something on itself."""
    named = [pairs(model, *both, between) for both in zip(model.visits, found, strict=True)]
    tests = sum(
        int(np.isfinite(drivers.p[~own]).sum())
        for drivers, (_, _, own) in zip(found, named, strict=True)
    )
    tables = []
    for visit, drivers, (sources, targets, own) in zip(model.visits, found, named, strict=True):
        margin = drivers.errors * stdtrit(drivers.degrees_of_freedom, 0.975)
        references = [covariates_of(model, drivers).get(source, "") for source in sources]
        columns = {
            "effect": drivers.effects,
            "standardized": drivers.effects * drivers.standardizer,
            "lower": drivers.effects - margin,
            "upper": drivers.effects + margin,
            "p": drivers.p,
            "supported": drivers.supported,
            "detectable": drivers.detectable(tests),
            "subjects": np.broadcast_to(drivers.subjects, own.shape),
            "reference": np.repeat(np.array(references, dtype=object), len(targets)),
            "own": own,
        }
        rows = pd.MultiIndex.from_product(
            [[visit.label], sources, targets], names=["visit", "source", "target"]
        )
        tables.append(pd.DataFrame({name: part.ravel() for name, part in columns.items()}, rows))
    return pd.concat(tables)


class DriverFindings(NamedTuple):
    table: pd.DataFrame
    # Its supported effects on a different item or total, the largest first.
    strongest: pd.DataFrame
    headline: str
    cautions: Sequence[str]


def model_drivers(diagnostics: Diagnostics, between: Between) -> pd.DataFrame:
    if (stored := diagnostics.rounded(f"drivers/{between}")) is not None:
        return numbers(stored)
    return driver_table(diagnostics.model, diagnostics.needed_drivers(between), between)


def findings_of(
    diagnostics: Diagnostics, table: pd.DataFrame, between: Between, is_shared: bool
) -> DriverFindings:
    said = [Message(text) for text in driver_cautions(diagnostics, table, between, is_shared)]
    return DriverFindings(
        table.drop(columns="own"), strongest(table), driver_headline(table, between), said
    )


def driver_findings(diagnostics: Diagnostics) -> dict[Between, DriverFindings]:
    """Those that the model has."""
    return {
        between: findings_of(
            diagnostics, model_drivers(diagnostics, between), between, diagnostics.is_rounded
        )
        for between in get_args(Between)
        if diagnostics.drivers(between) or diagnostics.rounded(f"drivers/{between}")
    }


def strongest(table: pd.DataFrame) -> pd.DataFrame:
    """The supported effects on a different item or total, the largest first."""
    found = table[table["supported"] & ~table["own"]]
    return found.sort_values("standardized", key=np.abs, ascending=False, kind="stable")


def driver_cautions(
    diagnostics: Diagnostics, table: pd.DataFrame, between: Between, is_shared: bool
) -> list[str]:
    """What the study could not tell."""
    instead = ""
    if between == "items":
        instead = ". The drivers between totals need fewer subjects"
        instead += "" if diagnostics.model.totals else f"; name some with {NAMING_TOTALS}"
        instead = beyond_r(instead)
    crowded, small, blank, found = [], {}, dict[str, None](), []
    for label, rows in table.groupby("visit", sort=False):
        others = rows[~rows["own"]]
        unknown = rows["effect"].isna() & rows["detectable"].isna()
        if unknown.all():
            crowded.append(label)
            continue
        if not others["supported"].any() and (size := others["detectable"].median()) > LARGE_EFFECT:
            small[label] = size
        by_source = unknown.groupby("source", sort=False).all()
        blank |= dict.fromkeys(by_source.index[by_source])
    if crowded and is_shared:
        found.append(
            f"at visit {listing(crowded)}, no driver between {between} can be shown{instead}"
        )
    elif crowded:
        found.append(
            f"at visit {listing(crowded)}, no driver can be estimated: there are too few answers "
            f"for {counted(table.index.get_level_values('source').nunique(), 'baseline column')}"
            f"{instead}"
        )
    if small:
        least = min(small.values())
        missed = f"an effect under {least:.2f} SD" if least < WHOLE_EFFECT else "any effect"
        sizes = f"{missed} at visit {listing(small)}"
        few_sites = 0 < diagnostics.site_count < FEW_SITES
        found.append(
            f"the study {'has too few sites' if few_sites else 'is too small'} to say which "
            f"{between} predict which: it would usually miss {sizes}{'' if few_sites else instead}"
        )
    if blank:
        rare = ", is withheld" if is_shared else ""
        found.append(
            f"between {between}, the effects of {quoted(blank)} are blank at one visit or more, "
            f"where each is constant{rare}, or can be worked out from other columns"
        )
    if (table["effect"].notna() & table["detectable"].isna()).any():
        found.append("an effect that rests on one site has no interval, and is never supported")
    return found


def driver_headline(table: pd.DataFrame, between: Between) -> str:
    others, noun = table[~table["own"] & table["detectable"].notna()], between.removesuffix("s")
    if others.empty:
        return f"There is no effect on a different later {noun} to test."
    count, size = len(strongest(table)), others["detectable"].median()
    tests = f"{counted(len(others), 'test')}, false discovery rate 5%"
    found = f"No baseline {noun} or covariate predicted a different later {noun} ({tests})."
    if count:
        found = (
            f"In {counted(count, 'case')}, a baseline {noun} or covariate predicted a different "
            f"later {noun} ({tests})."
        )
    power = f" An effect of {size:.2f} SD would be found {POWER:.0%} of the time."
    return found + power if size < WHOLE_EFFECT else found
