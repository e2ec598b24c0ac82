"""A fit and its assessments as labelled tables and as text."""

from __future__ import annotations

import itertools

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from refine_py.api.driver_tables import (
    ASSOCIATIONS,
    driver_findings,
)
from refine_py.api.dropout_tables import (
    WHO_CAME,
    attendance_table,
    dropout_cautions,
    dropout_tables,
)
from refine_py.api.held_out_tables import ALL_ITEMS, model_accuracy, model_events, site_table
from refine_py.base.arrays import Floats
from refine_py.base.checks import as_number
from refine_py.base.wording import Message, listing, marked, option
from refine_py.core.assessment.accuracy import MEASURES
from refine_py.core.assessment.cache import Assessments
from refine_py.core.assessment.scores import EVENT_SCORES
from refine_py.core.assessment.sites import FEW_SITES, SMALL_SITE
from refine_py.core.fit import Fit
from refine_py.core.options import declared_in
from refine_py.core.treatment import Treatment
from refine_py.errors import InputError
from refine_py.tables.figures import numbers
from refine_py.tables.study import TableFacts

MOST_DRIVERS = 8
DECODER = (
    "The coefficients, beta, are the method's decoder. Whatever their verdict, they do not say "
    "which item bears on which: the drivers do."
)
CAUSAL = "These differences are the treatment's doing only if the arms were randomised."
COMPARISON = (
    "Intervals are 95%. The regression is a ridge on the same folds. A slope of 1 is right, and "
    "coverage is that of 90% intervals."
)
REMAKE = (
    "This compact model is of an earlier kind, from which participants' answers can be read. Fit "
    "it again before you share it."
)
ROUNDED = (
    "These are the figures that may be shared, so they are rounded, and some are withheld. Only "
    "the fit itself has the exact ones."
)
_ADDED = ("r2_lower", "r2_upper", "regression_r2", "site_r2")
_HEADINGS = {
    "correlation": "held-out r",
    "r2": "held-out R2",
    "carry_forward_r2": "carry-forward R2",
    "prior_share": "prior",
    "split_half": "split-half",
    "verdict": "coefficients",
}


def coefficient_table(fit: Fit, assessed: Assessments) -> pd.DataFrame:
    tables, items = [], fit.columns.items
    for number, visit in enumerate(fit.visits):
        stage = visit.needed_coefficients()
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


def leading_accuracy(fit: Fit, assessed: Assessments) -> pd.DataFrame | None:
    """That of the totals and of the items' mean, beside the R2 at a new site."""
    if (table := model_accuracy(fit, assessed)) is None:
        return None
    return table[table.index.isin([ALL_ITEMS, *(it.name for it in fit.scores)], level="item")]


def comparison_table(fit: Fit, assessed: Assessments) -> pd.DataFrame | None:
    """What a reviewer asks for, as text. A model from an earlier release has none of it."""
    table = leading_accuracy(fit, assessed)
    if table is None or table["subjects"].isna().all():
        return None

    def figure(value: float, form: str = "z.2f") -> str:
        return (
            "-"
            if np.isnan(value)
            else format(value, "zg" if assessed.is_only_shared and "f" in form else form)
        )

    def with_interval(name: str) -> list[str]:
        parts = table[[name, f"{name}_lower", f"{name}_upper"]].map(figure).to_numpy()
        return ["{} ({} to {})".format(*it) for it in parts]

    columns = {"held-out R2": with_interval("r2")}
    if "site_r2" in table:
        columns["at a new site"] = table["site_r2"].map(figure)
    columns |= {
        "regression's": table["regression_r2"].map(figure),
        "difference": with_interval("difference"),
    }
    columns |= {
        "slope": table["slope"].map(figure),
        "coverage": table["coverage"].map(lambda it: figure(it, ".0%")),
    }
    return pd.DataFrame(columns, table.index).rename_axis(["visit", "of"])


def summary_table(fit: Fit, assessed: Assessments) -> pd.DataFrame:
    table = pd.DataFrame(index=pd.Index([visit.label for visit in fit.visits], name="visit"))
    table["subjects"] = [visit.subjects for visit in fit.visits]
    accuracy = leading_accuracy(fit, assessed)
    if accuracy is not None:
        table = table.join(accuracy.xs(ALL_ITEMS, level="item")[list(MEASURES)])
    if any(shares := [(visit.coefficients or visit.stage).prior_share for visit in fit.visits]):
        table["prior_share"] = shares
    if assessed.uncertainties:
        table["split_half"] = [found.split_half for found in assessed.uncertainties]
        table["verdict"] = [found.verdict for found in assessed.uncertainties]
    if accuracy is not None:
        starts = {it.name: f"{it.name}: " for it in fit.scores}
        added = [it for it in _ADDED if it in accuracy and accuracy[it].notna().any()]
        pairs = [*itertools.product(starts, ("r2", "carry_forward_r2"))]
        for name, measure in [*pairs, *itertools.product([ALL_ITEMS, *starts], added)]:
            table[starts.get(name, "") + measure] = accuracy[measure].unstack().get(name, np.nan)
    return table


def effect_table(fit: Fit, treatment: Treatment, level: float) -> pd.DataFrame:
    if not 0 < as_number(level, "level") < 1:
        raise InputError(f"level must be between 0 and 1, such as 0.95, not {level!r}")
    tables = []
    for visit, effects in zip(fit.visits, treatment.estimated.visits, strict=True):
        reach, names = stdtrit(effects.freedom, (1 + level) / 2)[:, None], fit.outputs(visit)
        columns = _with_ends("effect", "", effects.estimates, effects.errors * reach)
        columns["reference"] = treatment.arms[0]
        counts = np.full(len(names), np.nan) if effects.subjects is None else effects.subjects
        if effects.slopes is not None and effects.slope_errors is not None:
            blank = np.full((len(reach), len(names) - len(visit.items)), np.nan)
            parts = (
                effects.slopes,
                effects.slope_errors * stdtrit(effects.slope_freedom, (1 + level) / 2),
            )
            columns |= _with_ends(
                "interaction", "interaction_", *(np.hstack([it, blank]) for it in parts)
            )
        columns["subjects"] = np.repeat(counts, len(reach) - 1)
        rows = pd.MultiIndex.from_product([[visit.label], names, treatment.arms[1:]])
        tables.append(pd.DataFrame(columns, rows).rename_axis(["visit", "item", "arm"]))
    return pd.concat(tables).reset_index()


def model_effects(
    fit: Fit, assessed: Assessments, treatment: Treatment, level: float = 0.95
) -> pd.DataFrame:
    if (stored := assessed.only_shared("effects")) is None:
        return effect_table(fit, treatment, level)
    if level != 0.95:
        raise InputError(
            "a compact model's file holds only the 95% intervals; fit it again for others"
        )
    return numbers(stored)


def _with_ends(name: str, start: str, values: Floats, margins: Floats) -> dict[str, Floats | str]:
    """From arms x outputs, without the reference arm."""
    values = values - values[0]
    found = {name: values, f"{start}lower": values - margins, f"{start}upper": values + margins}
    return {name: it[1:].T.ravel() for name, it in found.items()}


def effects_note(fit: Fit) -> str:
    clusters = fit.treatment.clusters if fit.treatment else 0
    varies = (
        "They hold at the mean baseline; each item's effect varies with its own baseline answer."
        if fit.options and fit.options.interaction
        else "The model gives every patient the same effect, and cannot say who would benefit more."
    )
    note = f"{CAUSAL} {varies}" + f" The intervals allow for the {clusters} sites." * bool(clusters)
    if fit.options and fit.options.dropout == "adjust":
        note += " They are for all who started."
    if 0 < clusters < FEW_SITES:
        note += (
            " So few make them very wide: if patients were randomised within each site, make it a "
            "covariate instead."
        )
    return note


def leading_effects(fit: Fit, assessed: Assessments) -> pd.DataFrame | None:
    """The effects on the totals, or on every item if there is no total."""
    if fit.treatment is None:
        return None
    table = model_effects(fit, assessed, fit.treatment)
    return table[table["item"].isin([it.name for it in fit.scores])] if fit.scores else table


def _of_an_earlier_release(fit: Fit, table: TableFacts, assessed: Assessments) -> list[str]:
    """It keeps its figures, some of which saw the subjects that they call held out."""
    checks = [it for outlook in assessed.outlooks or () for it in outlook.events.values()]
    is_old = bool(assessed.accuracies and assessed.accuracies[0].further is None)
    flattered = {
        "the events' AUC, Brier score and calibration": any(
            len(it.scores) == len(EVENT_SCORES) for it in checks
        ),
        "R2 and the intervals, since the arms' effects came from all subjects": is_old
        and fit.treatment,
        "R2 and the intervals, since imputed answers were scored": is_old
        and any(it.imputed for it in table.accounts[1:]),
    }
    found = []
    if figures := [name for name, holds in flattered.items() if holds]:
        found.append(
            f"An earlier release fitted this model, and some of its figures flatter it: "
            f"{'; '.join(figures)}. Fit it again for true ones."
        )
    return found + [REMAKE] * (fit.is_compact and not fit.is_shareable)


def cautions(fit: Fit, facts: TableFacts, assessed: Assessments) -> list[str]:
    """What a reader must know before using the forecasts."""
    table, found = summary_table(fit, assessed), _of_an_earlier_release(fit, facts, assessed)
    if fit.recalibrations:
        found.append(
            f"This model was recalibrated on {' and then '.join(map(str, fit.recalibrations))} "
            "patients of another site: each item's level, and the intervals and probabilities, "
            "were adapted to them. Its accuracy figures are still those of the original study."
        )
    found += [f"{text[0].upper()}{text[1:]}." for text in map(marked, assessed.cautions)]
    measures = {"the items": ""} | {repr(it.name): f"{it.name}: " for it in fit.scores}
    for name, start in measures.items() if "r2" in table else ():
        if len(losing := table.index[table[f"{start}r2"] < table[f"{start}carry_forward_r2"]]):
            plain = fit.options is not None and fit.options.learner in ("forest", "linear")
            advice = f" {option('learner', 'blend')} may do better." if plain else ""
            found.append(
                f"At visit {listing(losing)}, REFINE forecasts {name} worse than assuming no "
                f"change from baseline (carry-forward).{advice}"
            )
    found += dropout_cautions(fit, assessed)
    return found


def sites_note(sites: pd.DataFrame) -> str:
    sizes = sites["subjects"].astype(float).groupby("site", sort=False).max()
    small = list(sizes.index[sizes < SMALL_SITE])
    text = "At a new site, each site is left out in turn, and R2 is measured within it."
    return text + (
        f" Small sites, whose own figures are mostly luck: {listing(small)}." if small else ""
    )


def options_text(fit: Fit) -> str:
    adapted = [f"recalibrated on {it} patients" for it in fit.recalibrations]
    if fit.options is None:
        return ", ".join(["in R, and converted", *adapted])
    parts = [fit.visits[0].learner._description(fit.options)]
    parts += [
        name if value is True else f"{name} {value}"
        for name, value in fit.options.departures().items()
        if name in declared_in("beyond r") and name != "learner"
    ]
    return ", ".join([*parts, *([] if fit.seed is None else [f"seed {fit.seed}"]), *adapted])


def summary_text(fit: Fit, table_facts: TableFacts, assessed: Assessments) -> Message:
    def _text(table: pd.DataFrame) -> str:
        # A rounded figure must not be given digits that it lacks.
        form = "{:zg}" if assessed.is_only_shared else "{:z.2f}"
        return str(table.to_string(index=False, float_format=form.format, na_rep="-"))

    columns = fit.columns
    covariates = [columns.names[index] for index in columns.z_idx]
    lines = [
        "REFINE model",
        *([f"  baseline:   {recipe.layout.baseline}"] if (recipe := table_facts.recipe) else []),
        f"  items:      {len(columns.items)} ({listing(columns.items, 4)})",
        f"  covariates: {listing(covariates, 6) or 'none'}",
        f"  fitted:     {options_text(fit)}",
    ]
    table = summary_table(fit, assessed)
    table = table[
        [it for it in table if it.rpartition(": ")[2] not in (*_ADDED, "carry_forward_correlation")]
    ]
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
    if (compared := comparison_table(fit, assessed)) is not None:
        lines += ["", _text(compared.reset_index()), COMPARISON]
    if assessed.has_sites:
        lines += [sites_note(site_table(fit, assessed))]
    lines += [f"\nCaution: {text}" for text in cautions(fit, table_facts, assessed)]
    if (came := attendance_table(fit, assessed)) is not None:
        lines += [
            f"\n{WHO_CAME} to each visit",
            _text(came.reset_index(names="", allow_duplicates=True)),
        ]
    for title, last in dropout_tables(fit, assessed).get(fit.visits[-1].label, {}).items():
        if "gap" in last:
            lines += [f"\n{title}", _text(last.drop(columns="gap").reset_index(names=""))]
    if fit.events:
        events = model_events(fit, assessed)
        lines += ["", f"Events ({'; '.join(f'{it.name}: {it}' for it in fit.events)}), held out"]
        lines += [
            _text(events.drop(columns=["bias", "subjects"]).dropna(axis=1, how="all").reset_index())
        ]
    if (effects := leading_effects(fit, assessed)) is not None:
        lines += [
            "",
            "Treatment effects, with 95% intervals",
            _text(effects[[*effects.columns[:7], "subjects"]].dropna(axis=1, how="all")),
            effects_note(fit),
        ]
    for drivers in driver_findings(fit, assessed).values():
        lines += [f"\nDrivers. {drivers.headline}"]
        if len(leading := drivers.strongest[:MOST_DRIVERS]):
            lines += [_text(leading[["standardized"]].reset_index())]
        lines += [f"Caution: {marked(text)}." for text in drivers.cautions]
    lines += [ASSOCIATIONS] * assessed.has_drivers
    lines += [f"\n{ROUNDED}"] * assessed.is_only_shared
    explanations = {found.explanation: found.verdict for found in assessed.uncertainties or ()}
    lines += [f"\n{verdict}: {marked(text)}" for text, verdict in explanations.items()]
    lines += [DECODER] * bool(explanations)
    return Message("\n".join(lines))
