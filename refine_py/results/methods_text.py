"""A paper's methods paragraph, from the options that were really used."""

from __future__ import annotations

import numpy as np
import pandas as pd

from refine_py.base.wording import counted, listing
from refine_py.core.diagnostics.diagnostics import Diagnostics
from refine_py.core.disclosure import LEAST
from refine_py.core.forecasting.model import Model
from refine_py.core.levels import LEAST_IN_LEVEL
from refine_py.core.options import Options
from refine_py.core.privacy import without_ids
from refine_py.core.totals import TotalScore, totals_at
from refine_py.tables.conditions import described
from refine_py.tables.layouts.filtering import EXCLUDED
from refine_py.tables.layouts.rows import REPEATED
from refine_py.tables.layouts.visits import visit_key
from refine_py.tables.participants import IN_TRAINING, LEFT_OUT, NEVER_BACK, ROWS, USED

REFERENCES = {
    "(Strobl, 2026)": "Strobl EV (2026). Global interpretability via automated preprocessing: a "
    "framework inspired by psychiatric questionnaires. arXiv:2602.23459.",
    "(Breiman, 2001)": "Breiman L (2001). Random forests. Machine Learning 45:5-32.",
    "(Dempster et al., 1977)": "Dempster AP, Laird NM, Rubin DB (1977). Maximum likelihood from "
    "incomplete data via the EM algorithm. Journal of the Royal Statistical Society B 39:1-38.",
    "(Little and Rubin, 2019)": "Little RJA, Rubin DB (2019). Statistical Analysis with Missing "
    "Data, 3rd edition. Wiley.",
    "(Bell and McCaffrey, 2002)": "Bell RM, McCaffrey DF (2002). Bias reduction in standard errors "
    "for linear regression with multi-stage samples. Survey Methodology 28:169-181.",
    "(Benjamini and Hochberg, 1995)": "Benjamini Y, Hochberg Y (1995). Controlling the false "
    "discovery rate. Journal of the Royal Statistical Society B 57:289-300.",
}
_BLANKS = {
    "drop": "Forms with a missing item were left out.",
    "error": "No form had a missing item.",
    "impute": "On forms that lacked one item, or up to a quarter of them, those were imputed by "
    "regression on the other items; forms that lacked more were left out.",
    "use": "Everyone with a baseline answer was included. For fitting, missing values took their "
    "expected values under a multivariate normal model (Dempster et al., 1977), and only real "
    "answers were scored.",
}
_WHY = {
    EXCLUDED: "were excluded by the filter",
    "incomplete": "were left out for blanks",
    IN_TRAINING: "were left out because the model had learned from them",
}
_RECONSTRUCTIONS = {
    "ols": "least squares",
    "ridge": "ridge regression",
    "aligned": "ridge regression toward each item recovering itself",
    "pooled": "ridge regression toward a pattern that the visits share",
}


def _learner(options: Options) -> str:
    own = options.forest
    departures = options.departures()
    extra = [
        f"{name} {departure if isinstance(departure, str | int | float) else 'as given'}"
        for name, departure in departures.items()
        if name in vars(own) and name not in ("ntree", "nodesize")
    ]
    settings = ", ".join([counted(own.ntree, "tree"), f"node size {own.nodesize}", *extra])
    forest = f"a multivariate random forest (Breiman, 2001) with {settings}"
    blend = f"a weighted mean of ridge regression and {forest}"
    if not isinstance(options.learner, str):
        return f"scikit-learn's interface to {type(options.learner).__name__}"
    compact = f"a piecewise-linear formula that was fitted to imitate {blend}"
    known = {"forest": forest, "blend": blend, "compact": compact, "linear": "least squares"}
    return known.get(options.learner, f"the learner {options.learner}")


def _total(score: TotalScore, title: str) -> str:
    kind = "sum" if abs(next(iter(score.weights.values()))) == 1 else "mean"
    flipped = sum(weight < 0 for weight in score.weights.values())
    reverse = f", {flipped} of them reversed" if flipped else ""
    return f"{title} (the {kind} of {counted(len(score.weights), 'item')}{reverse})"


def flow_sentences(model: Model, flow: pd.DataFrame, is_training: bool = True) -> list[str]:
    """Who was in the data, who was left out at baseline and why, and who was used."""
    counts = {(row.visit, row.step): int(row.count) for row in flow.itertuples()}
    later = {visit_key(label) for label in model.labels}
    first, found = flow["visit"].iloc[0], []
    if visit_key(first) not in later:
        lost = [
            f"{count:,} {_WHY.get(why := step.removeprefix(LEFT_OUT), f'were left out ({why})')}"
            for (visit, step), count in counts.items()
            if visit == first and step.startswith(LEFT_OUT) and not step.endswith(REPEATED)
        ]
        read = counts[first, ROWS] - counts.get((first, LEFT_OUT + REPEATED), 0)
        left = f", of whom {' and '.join(lost)}, leaving {counts[first, USED]:,}"
        found.append(f"The data held {counted(read, 'subject')} at baseline{left if lost else ''}.")
        if is_training and model.recipe and (where := without_ids(model.recipe.spec).where):
            found.append(f"The filter kept the rows where {described(where)}.")
        if never := counts.get((first, NEVER_BACK)):
            found.append(f"Of those who started, {never:,} never came back.")
    sizes = (
        f"{count:,} at {model.codebook.visit_name(visit)}"
        for (visit, step), count in counts.items()
        if step == USED and visit_key(visit) in later
    )
    return [*found, f"Later answers were used from {listing(sizes, 20)}."]


def model_sentences(model: Model) -> list[str]:
    """What was fitted."""
    version = f"refine-py {model.versions['refine-py']}" if "refine-py" in model.versions else "R"
    names = (
        model.recipe.spec.covariates
        if model.recipe
        else [model.columns.names[index] for index in model.columns.z_idx]
    )
    covariates = f" and {listing(map(model.codebook.title, names), 20)}" if names else ""
    visits = listing(map(model.codebook.visit_name, model.labels), 20)
    items = counted(len(model.columns.items), "baseline item")
    found = [
        f"Answers at {visits} were forecast from {items}"
        f"{covariates} with REFINE (Strobl, 2026), fitted in {version if model.options else 'R'}"
        + (f" with seed {model.seed}" if model.seed is not None else "")
        + "."
    ]
    made = ("level",) if model.corrections is None else model.corrections
    if options := model.options:
        is_restored = options.linear.intercept == "restore" and "level" in made
        decoder = "its inverse" if options.linear.decoder == "inverse" else "a further regression"
        found.append(
            "At each visit, the baseline items were reconstructed from that visit's answers by "
            f"{_RECONSTRUCTIONS[options.linear.reconstruction]}; the reconstruction was predicted "
            f"from baseline by {_learner(options)}; and {decoder} turned that into forecasts"
            + (", with the answers' means restored." if is_restored else ".")
        )
    if "rare-levels" in made:
        found.append(
            f"A covariate's level with fewer than {LEAST_IN_LEVEL} subjects at a visit was "
            "pooled with the commonest."
        )
    if model.is_shareable:
        found.append(
            f"To protect participants, a column in which fewer than {LEAST} differed from the "
            "commonest value was taken as constant, outlying values were top-coded, and random "
            "noise was added to the formula's coefficients."
        )
    if totals := [_total(own, model.codebook.title(own.name)) for own in model.totals]:
        found.append(f"Totals were {listing(totals, 20)}.")
    if model.events:
        found.append(
            f"Events were {listing((f'{event.name} ({event})' for event in model.events), 20)}."
        )
    if model.recipe:
        is_whole = not any(account.imputed or account.incomplete for account in model.accounts)
        found.append(_BLANKS["error" if model.accounts and is_whole else model.recipe.incomplete])
        if model.accounts and set(model.accounts[0].blamed) & set(names):
            found.append("Subjects who lacked a covariate were left out.")
    if options and options.dropout == "adjust":
        found.append(
            "Missed visits were filled in by regression on the baseline and earlier visits, "
            "assuming that they were missing at random (Little and Rubin, 2019)."
        )
    elif options:
        found.append("Each visit's model was fitted to the subjects seen at that visit.")
    if model.recalibrations:
        counts = " and then ".join(map(str, model.recalibrations))
        found.append(f"Each item's level was afterwards recalibrated on {counts} patients.")
    return found


def _by_visit(model: Model, flags: list[bool] | None, texts: tuple[str, str, str]) -> str:
    """The text for where the flag is set, for where it is not, and for where that is not known."""
    if not flags or all(flags) or not any(flags):
        return texts[2] if not flags else texts[0] if flags[0] else texts[1]
    visits = (
        model.codebook.visit_name(k) for k, own in zip(model.labels, flags, strict=True) if not own
    )
    return f"{texts[0]} (at {listing(visits, 20)}, {texts[1]})"


def _holding_out(diagnostics: Diagnostics) -> str:
    ways = "from the forest's out-of-bag forecasts", f"by {diagnostics.folds}-fold cross-validation"
    return _by_visit(diagnostics.model, diagnostics.out_of_bag, (*ways, " or ".join(ways)))


def _adjusters(diagnostics: Diagnostics) -> str:
    model, title = diagnostics.model, diagnostics.model.codebook.title
    assert model.treatment is not None
    totals = [title(total.name) for total in totals_at(model.totals, model.columns.items)]
    summed = f"the baseline {' and '.join(totals) or 'mean of the standardised items'}"
    texts = "every baseline item", summed, "the baseline items or their totals"
    others = (
        model.columns.names[k] for k in model.columns.z_idx if k not in model.treatment.columns
    )
    # A covariate of groups has a column for each, such as sex=male.
    covariates = model.recipe.spec.covariates if model.recipe else ()
    names = dict.fromkeys(
        next((own for own in covariates if name.startswith(f"{own}=")), name) for name in others
    )
    return listing(
        [_by_visit(model, diagnostics.adjusted_for_items, texts), *map(title, names)], 40
    )


def assessment_sentences(diagnostics: Diagnostics) -> list[str]:
    model = diagnostics.model
    found = []
    if (arms := model.treatment) and model.options:
        errors = "heteroscedasticity-consistent (HC2) standard errors"
        if arms.clusters:
            errors = (
                f"standard errors clustered by {arms.clusters} sites (Bell and McCaffrey, 2002)"
            )
        if model.options.dropout == "adjust":
            errors += ", or jackknife ones at visits that some missed"
        varying = (
            ", and an interaction with each item's baseline" if model.options.interaction else ""
        )
        found.append(
            f"The effects of {model.codebook.title(arms.name)} were estimated by analysis of "
            f"covariance on {_adjusters(diagnostics)}{varying}, with {errors}."
        )
    measured = (np.isfinite(own.calibration).any() for own in diagnostics.accuracy or ())
    if diagnostics.is_rounded or any(measured):
        found.append(
            f"Performance was estimated {_holding_out(diagnostics)}, as R² with its 95% interval, "
            "bias, calibration slope and the "
            "coverage of 90% prediction intervals. It was compared with carrying the baseline "
            "forward, and with a weighted mean of simple linear models and ridge regression, whose "
            "weights were chosen inside each fold."
        )
    if model.distributions:
        wanted = "Prediction intervals" + (" and event probabilities" if model.events else "")
        found.append(f"{wanted} came from an ordinal regression on the held-out forecasts.")
    if diagnostics.has_sites:
        found.append("Performance at a new site was estimated by leaving sites out in turn.")
    if diagnostics.has_drivers:
        adjusted = "dropout" in (model.corrections or ())
        given = ", given the residuals of earlier visits to allow for dropout," if adjusted else ""
        found.append(
            f"Associations of baseline with later answers were estimated by least squares{given} "
            "with robust errors, at a false discovery rate of 5% (Benjamini and Hochberg, 1995)."
        )
    return found


def with_references(sentences: list[str]) -> str:
    text = " ".join(sentences)
    return "\n\n".join(
        [text, *(reference for cited, reference in REFERENCES.items() if cited in text)]
    )
