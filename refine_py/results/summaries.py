"""A model and its diagnostics as labelled tables and as text."""

from __future__ import annotations

import itertools
import re

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from refine_py.base.arrays import Floats
from refine_py.base.checks import as_number
from refine_py.base.wording import Message, listing, marked, option
from refine_py.core.diagnostics.accuracy import MEASURES
from refine_py.core.diagnostics.diagnostics import Diagnostics
from refine_py.core.diagnostics.sites import FEW_SITES, SMALL_SITE
from refine_py.core.forecasting.model import Model
from refine_py.core.options import DECLARED, IN_R, declared_in
from refine_py.core.treatment import Treatment
from refine_py.errors import InputError
from refine_py.results.beside_r import beside_r
from refine_py.results.driver_tables import ASSOCIATIONS, driver_findings
from refine_py.results.dropout_tables import (
    WHO_CAME,
    attendance_table,
    dropout_cautions,
    dropout_tables,
)
from refine_py.results.held_out_tables import (
    ALL_ITEMS,
    grouped_table,
    model_accuracy,
    model_events,
    site_table,
)
from refine_py.tables.figures import numbers

MOST_DRIVERS = 8
DECODER = (
    "The coefficients, beta, are the method's decoder. Whatever their verdict, they do not say "
    "which item predicts which: the drivers do."
)
CAUSAL = "These differences are caused by the treatment only if the arms were randomised."
COMPARISON = (
    "Intervals are 95%. The difference is the gain in R2 over a linear regression on the same "
    "folds. A slope of 1 is right, and coverage is that of 90% intervals."
)
REMAKE = (
    "This compact model is of an earlier kind, from which participants' answers can be read. Fit "
    "it again before you share it."
)
ROUNDED = (
    "These are the figures that may be shared, so they are rounded, and some are withheld. Only "
    "the fit itself has the exact ones."
)
CARRIED = "worse than assuming no change from baseline (carry-forward)"
_ADDED = ("r2_lower", "r2_upper", "regression_r2", "site_r2")
_HEADINGS = {
    "correlation": "held-out r",
    "r2": "held-out R2",
    "carry_forward_r2": "carry-forward R2",
    "prior_share": "prior",
    "split_half": "split-half",
    "verdict": "coefficients",
}


def coefficient_table(diagnostics: Diagnostics) -> pd.DataFrame:
    model = diagnostics.model
    tables, items = [], model.columns.items
    for number, visit in enumerate(model.visits):
        stage = visit.needed_coefficients()
        matrices = {"beta": stage.beta, "standardized": stage.beta * stage.standardizer()}
        matrices["B"] = stage.B.T
        found = diagnostics.uncertainty[number] if diagnostics.uncertainty else None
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


def leading_accuracy(diagnostics: Diagnostics) -> pd.DataFrame | None:
    """That of the totals and of the items' mean, beside the R2 at a new site."""
    if (table := model_accuracy(diagnostics)) is None:
        return None
    return table[table.index.isin([ALL_ITEMS, *diagnostics.model.total_names], level="item")]


def comparison_table(diagnostics: Diagnostics) -> pd.DataFrame | None:
    """What a reviewer asks for, as text. None if the model was stored without those figures."""
    table = leading_accuracy(diagnostics)
    if table is None or table["subjects"].isna().all():
        return None

    def figure(value: float, form: str = "z.2f") -> str:
        form = "zg" if diagnostics.is_rounded and "f" in form else form
        return "-" if np.isnan(value) else format(value, form)

    def with_interval(name: str) -> list[str]:
        parts = table[[name, f"{name}_lower", f"{name}_upper"]].map(figure).to_numpy()
        return ["{} ({} to {})".format(*part) for part in parts]

    columns = {"held-out R2": with_interval("r2")}
    if "site_r2" in table:
        columns["at a new site"] = table["site_r2"].map(figure)
    columns["regression's"] = table["regression_r2"].map(figure)
    columns["difference"] = with_interval("difference")
    columns["slope"] = table["slope"].map(figure)
    columns["coverage"] = table["coverage"].map(lambda share: figure(share, ".0%"))
    return pd.DataFrame(columns, table.index).rename_axis(["visit", "of"])


def summary_table(diagnostics: Diagnostics) -> pd.DataFrame:
    model = diagnostics.model
    table = pd.DataFrame(index=pd.Index(model.labels, name="visit"))
    table["subjects"] = [visit.subjects for visit in model.visits]
    accuracy = leading_accuracy(diagnostics)
    if accuracy is not None:
        table = table.join(accuracy.xs(ALL_ITEMS, level="item")[list(MEASURES)])
    if any(shares := [(visit.coefficients or visit.stage).prior_share for visit in model.visits]):
        table["prior_share"] = shares
    if diagnostics.uncertainty:
        table["split_half"] = [found.split_half for found in diagnostics.uncertainty]
        table["verdict"] = [found.verdict for found in diagnostics.uncertainty]
    if accuracy is not None:
        starts = {total.name: f"{total.name}: " for total in model.totals}
        added = [name for name in _ADDED if name in accuracy and accuracy[name].notna().any()]
        pairs = [*itertools.product(starts, ("r2", "carry_forward_r2"))]
        for name, measure in [*pairs, *itertools.product([ALL_ITEMS, *starts], added)]:
            table[starts.get(name, "") + measure] = accuracy[measure].unstack().get(name, np.nan)
    return table


def effect_table(model: Model, treatment: Treatment, level: float) -> pd.DataFrame:
    if not 0 < as_number(level, "level") < 1:
        raise InputError(f"level must be between 0 and 1, such as 0.95, not {level!r}")
    tables = []
    for visit, effects in zip(model.visits, treatment.estimated.visits, strict=True):
        reach = stdtrit(effects.degrees_of_freedom, (1 + level) / 2)[:, None]
        names = model.outputs(visit)
        columns = _with_ends("effect", "", effects.estimates, effects.errors * reach)
        columns["reference"] = treatment.arms[0]
        counts = np.full(len(names), np.nan) if effects.subjects is None else effects.subjects
        if effects.slopes is not None and effects.slope_errors is not None:
            blank = np.full((len(reach), len(names) - len(visit.items)), np.nan)
            parts = (
                effects.slopes,
                effects.slope_errors * stdtrit(effects.slope_degrees_of_freedom, (1 + level) / 2),
            )
            columns |= _with_ends(
                "interaction", "interaction_", *(np.hstack([part, blank]) for part in parts)
            )
        columns["subjects"] = np.repeat(counts, len(reach) - 1)
        rows = pd.MultiIndex.from_product([[visit.label], names, treatment.arms[1:]])
        tables.append(pd.DataFrame(columns, rows).rename_axis(["visit", "item", "arm"]))
    return pd.concat(tables).reset_index()


def model_effects(
    diagnostics: Diagnostics, treatment: Treatment, level: float = 0.95
) -> pd.DataFrame:
    if (stored := diagnostics.rounded("effects")) is None:
        return effect_table(diagnostics.model, treatment, level)
    if level != 0.95:
        raise InputError(
            "a compact model's file holds only the 95% intervals; fit it again for others"
        )
    return numbers(stored)


def _with_ends(name: str, start: str, values: Floats, margins: Floats) -> dict[str, Floats | str]:
    """From arms x outputs, without the reference arm."""
    values = values - values[0]
    found = {name: values, f"{start}lower": values - margins, f"{start}upper": values + margins}
    return {name: values[1:].T.ravel() for name, values in found.items()}


def effects_note(model: Model) -> str:
    clusters = model.treatment.clusters if model.treatment else 0
    varies = (
        "They hold at the mean baseline; each item's effect varies with its own baseline answer."
        if model.options and model.options.interaction
        else "The model gives every patient the same effect, and cannot say who would benefit more."
    )
    note = f"{CAUSAL} {varies}"
    if model.options and model.options.dropout == "adjust":
        note += " The differences are for all who started."
    if clusters >= FEW_SITES:
        note += f" The intervals allow for the {clusters} sites."
    elif clusters:
        note += (
            f" The intervals allow for the {clusters} sites, and are very wide with so few. If "
            f"patients were randomised within each site, name the site in {option('covariates')} "
            "instead."
        )
    return Message(note)


def leading_effects(diagnostics: Diagnostics) -> pd.DataFrame | None:
    """The effects on the totals, or on every item if there is no total."""
    model = diagnostics.model
    if model.treatment is None:
        return None
    table = model_effects(diagnostics, model.treatment)
    return table[table["item"].isin(model.total_names)] if model.totals else table


def cautions(diagnostics: Diagnostics, with_advice: bool = True) -> list[str]:
    """What a reader must know before using the forecasts."""
    model = diagnostics.model
    table, found = summary_table(diagnostics), []
    if model.is_compact and not model.is_shareable:
        found.append(REMAKE)
    if model.recalibrations:
        found.append(
            f"This model was recalibrated on {' and then '.join(map(str, model.recalibrations))} "
            "patients of another site: each item's level, and the intervals and probabilities, "
            "were adapted to them. Its accuracy figures are still those of the original study."
        )
    for text in map(marked, diagnostics.cautions):
        # Each is stored as one text, which ends in its advice.
        kept = text if with_advice else re.sub(r"[.;] (?!.*[.;] ).*", "", text)
        found.append(f"{kept[0].upper()}{kept[1:]}.")
    measures = {"the items": ""} | {repr(total.name): f"{total.name}: " for total in model.totals}
    for name, start in measures.items() if "r2" in table else ():
        if len(losing := table.index[table[f"{start}r2"] < table[f"{start}carry_forward_r2"]]):
            plain = model.options is not None and model.options.learner in ("forest", "linear")
            advice = f" {option('learner', 'blend')} may do better." if plain else ""
            found.append(f"At visit {listing(losing)}, REFINE forecasts {name} {CARRIED}.{advice}")
    found += dropout_cautions(diagnostics)
    return found


def groups_text(diagnostics: Diagnostics, by: str) -> str:
    """The totals' and the items' mean accuracy in each group, exactly."""
    model = diagnostics.model
    table = grouped_table(diagnostics, by, of_events=False, with_means=True)
    table = table[table.index.isin([ALL_ITEMS, *model.total_names], level="item")].reset_index()
    table["group"] = [model.codebook.choice(by, group) for group in table["group"]]
    table = table.astype({"subjects": int}).rename(columns=_HEADINGS | {"item": "of"})
    shown = [
        "group",
        "visit",
        "of",
        "subjects",
        "held-out R2",
        "r2_lower",
        "r2_upper",
        "carry-forward R2",
        "bias",
        "slope",
    ]
    text = table[shown].to_string(index=False, float_format="{:z.2f}".format, na_rep="-")
    return f"Accuracy by {model.codebook.title(by)}, with 95% intervals\n{text}"


def sites_note(sites: pd.DataFrame) -> str:
    sizes = sites["subjects"].astype(float).groupby("site", sort=False).max()
    small = list(sizes.index[sizes < SMALL_SITE])
    text = "At a new site, each site is left out in turn, and R2 is measured within it."
    warning = f" Small sites, whose own figures are mostly chance: {listing(small)}."
    return text + warning if small else text


def options_text(model: Model) -> str:
    adapted = [f"recalibrated on {count} patients" for count in model.recalibrations]
    if model.options is None:
        return ", ".join(["in R, and converted", *adapted])
    parts = [model.visits[0].learner._description(model.options)]
    chosen = model.options.by_name()
    # Where B has full rank, the intercept changes nothing.
    if model.corrections is not None and "level" not in model.corrections:
        del chosen["intercept"]
    parts += [
        name if value is True else f"{name} {value}"
        for name, value in chosen.items()
        if name in declared_in("beyond r") and name != "learner"
        if value != IN_R.get(name, DECLARED[name].default)
    ]
    return ", ".join([*parts, *([] if model.seed is None else [f"seed {model.seed}"]), *adapted])


def summary_text(diagnostics: Diagnostics) -> Message:
    model = diagnostics.model

    def _text(table: pd.DataFrame) -> str:
        # A rounded figure must not be given digits that it lacks.
        form = "{:zg}" if diagnostics.is_rounded else "{:z.2f}"
        return str(table.to_string(index=False, float_format=form.format, na_rep="-"))

    columns = model.columns
    covariates = [columns.names[index] for index in columns.z_idx]
    lines = [
        "REFINE model",
        *([f"  baseline:   {recipe.spec.baseline}"] if (recipe := model.recipe) else []),
        f"  items:      {len(columns.items)} ({listing(columns.items, 4)})",
        f"  covariates: {listing(covariates, 6) or 'none'}",
        f"  fitted:     {options_text(model)}",
    ]
    if model.recipe and (accepted := model.recipe.spec.accept):
        lines.append(f"  accepted:   {', '.join(accepted)}")
    lines += [f"\n{line}"] if (line := beside_r(model)) else []
    table = summary_table(diagnostics)
    shown_below = *_ADDED, "carry_forward_correlation"
    table = table[[name for name in table if name.rpartition(": ")[2] not in shown_below]]
    of_totals = [name for name in table if ": " in name]
    of_beta = [name for name in ("prior_share", "split_half", "verdict") if name in table]
    if of_totals:
        headings = {
            total: f"{name} {_HEADINGS[measure]}"
            for total in of_totals
            for name, _, measure in [total.rpartition(": ")]
        }
        lines += ["", _text(table[of_totals].rename(columns=headings).reset_index())]
    lines += ["\nMeans over the items" if of_totals else ""]
    lines += [
        _text(table.drop(columns=of_totals + of_beta).reset_index().rename(columns=_HEADINGS))
    ]
    if (compared := comparison_table(diagnostics)) is not None:
        lines += ["", _text(compared.reset_index()), COMPARISON]
    if diagnostics.has_sites:
        lines += [sites_note(site_table(diagnostics))]
    lines += [f"\nCaution: {text}" for text in cautions(diagnostics)]
    if (came := attendance_table(diagnostics)) is not None:
        lines += [
            f"\n{WHO_CAME} to each visit",
            _text(came.reset_index(names="", allow_duplicates=True)),
        ]
    for title, last in dropout_tables(diagnostics).get(model.visits[-1].label, {}).items():
        if "gap" in last:
            lines += [f"\n{title}", _text(last.drop(columns="gap").reset_index(names=""))]
    if model.events:
        events = model_events(diagnostics).reset_index()
        events = events.filter(
            [
                "visit",
                "event",
                "rate",
                "probability",
                "brier",
                "auc",
                "auc_lower",
                "auc_upper",
                "slope",
            ]
        )
        rules = "; ".join(f"{event.name}: {event}" for event in model.events)
        lines += ["", f"Events ({rules}), held out", _text(events.dropna(axis=1, how="all"))]
    if (effects := leading_effects(diagnostics)) is not None:
        lines += [
            "",
            "Treatment effects, with 95% intervals",
            _text(effects[[*effects.columns[:7], "subjects"]].dropna(axis=1, how="all")),
            effects_note(model),
        ]
    for drivers in driver_findings(diagnostics).values():
        lines += [f"\nDrivers. {drivers.headline}"]
        if len(leading := drivers.strongest[:MOST_DRIVERS]):
            columns_shown = ["standardized", *(["reference"] if leading["reference"].any() else [])]
            lines += [_text(leading[columns_shown].reset_index())]
        lines += [f"Caution: {marked(text)}." for text in drivers.cautions]
    lines += [ASSOCIATIONS] if diagnostics.has_drivers else []
    lines += [f"\n{ROUNDED}"] if diagnostics.is_rounded else []
    if of_beta:
        verdicts = table[of_beta].reset_index().rename(columns=_HEADINGS)
        lines += [
            "\nBeta, the decoder. This says nothing of the forecasts' accuracy.",
            _text(verdicts),
        ]
    explanations = {found.explanation: found.verdict for found in diagnostics.uncertainty or ()}
    lines += [f"\n{verdict}: {marked(text)}" for text, verdict in explanations.items()]
    lines += [DECODER] if explanations else []
    return Message("\n".join(lines))
