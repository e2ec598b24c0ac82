"""A model from a file that may be damaged, foreign or from another release."""

from __future__ import annotations

import functools
import tokenize
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import IO, Any

import numpy as np
from pydantic import ValidationError

from refine_py.base.arrays import ArrayReader
from refine_py.base.wording import by_front, marked
from refine_py.core.assessment.accuracy import FURTHER, MEASURES, PERCENTS, Accuracy
from refine_py.core.assessment.cache import Assessments
from refine_py.core.assessment.sites import SITE_SCORES, SiteAccuracy
from refine_py.core.assessment.uncertainty import Uncertainty
from refine_py.core.cohort import Columns
from refine_py.core.events import Event
from refine_py.core.explaining import PATIENTS, Background
from refine_py.core.fit import Fit, VisitModel
from refine_py.core.learners.interface import StoredLearner, restore_learner
from refine_py.core.linear.stage import LinearStage
from refine_py.core.options import Options, fit_options
from refine_py.core.totals import TotalScore, scores_at
from refine_py.core.treatment import Effects, Treatment
from refine_py.errors import InputError, ModelFileError, Notice, with_visits
from refine_py.model_file.archive import Archive, Arrays
from refine_py.model_file.descriptions import restored_description
from refine_py.model_file.drivers import restored_drivers
from refine_py.model_file.missing import restored_blanks, restored_dropout
from refine_py.model_file.outlooks import restored_outlook
from refine_py.model_file.schema import (
    FORMAT,
    KIND,
    Manifest,
    OptionsEntry,
    RecipeEntry,
    Stamp,
    TreatmentEntry,
    VisitEntry,
)
from refine_py.model_file.tables import restored_tables
from refine_py.tables.accounting import Account
from refine_py.tables.description import Description
from refine_py.tables.imputation import Imputer
from refine_py.tables.recipe import Preprocessing
from refine_py.tables.study import TableFacts

CONVERTER = by_front("interop.read_r_model", terminal="`refine-py convert`", r="readRDS")
# All that zipfile and NumPy raise on damaged bytes.
DAMAGE = (
    zipfile.BadZipFile, zlib.error, tokenize.TokenError, ValueError, EOFError, OSError,
    RuntimeError, OverflowError, SyntaxError, TypeError,
)  # fmt: skip


def read_model(stream: IO[bytes], name: str) -> tuple[Fit, TableFacts, Assessments]:
    try:
        archive = Archive(stream)
        text = archive.manifest()
        stamp = Stamp.model_validate_json(text)
        if stamp.kind != KIND or stamp.format < 1:
            raise ModelFileError("it is some other kind of file")
        if stamp.format > FORMAT:
            raise ModelFileError(
                f"it has format {stamp.format}, from a newer release than this one, which reads "
                f"up to format {FORMAT}; upgrade refine-py"
            )
        return assemble(Manifest.model_validate_json(text), archive)
    except ModelFileError as error:
        raise ModelFileError(f"{name} cannot be opened as a model: {marked(error)}") from error
    except ValidationError as error:
        raise ModelFileError(f"{name} is damaged: model.json: {first_fault(error)}") from error
    except DAMAGE as error:
        raise ModelFileError(
            f"{name} is damaged, or is not a refine-py model ({error}). A model saved by R is "
            f"opened with {CONVERTER}"
        ) from error


def first_fault(error: ValidationError) -> str:
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"


def assemble(manifest: Manifest, archive: Arrays) -> tuple[Fit, TableFacts, Assessments]:
    columns = Columns(manifest.columns, manifest.z_idx, manifest.named)
    if sorted(columns.learner_order) != list(range(len(columns.names))) or not columns.items:
        raise ModelFileError("its covariates are not among its columns")
    scores = tuple(TotalScore(**dict(total)) for total in manifest.totals)
    fits, accuracies, uncertainties = [], [], []
    for number, entry in enumerate(manifest.visits):
        read = functools.partial(_visit_array, archive, number, entry)
        shape = len(columns.items), len(entry.items)
        has = functools.partial(_has_array, archive, number)
        stored = StoredLearner(
            len(columns.names),
            shape[entry.is_protected],
            read("used_columns", "i", None),
            read,
            has,
        )
        learner = restore_learner(entry.learner, stored)
        about = entry.label, entry.items, entry.subjects
        if not entry.is_protected:
            fits.append(VisitModel(*about, _stage(entry, read, *shape), learner))
        elif entry.learner != "compact":
            raise ModelFileError("only a compact model can be shareable")
        else:
            spread = read("direct/spread", "f", shape[1]) if has("direct/spread") else None
            direct = LinearStage.passing(read("direct/level", "f", shape[1]), spread)
            stage = _stage(entry, read, *shape) if has("B") else None
            fits.append(VisitModel(*about, direct, learner, True, stage))
        if manifest.has_accuracy:
            width = len(entry.items) + len(scores_at(scores, entry.items))
            measures = read("measures", "f", len(MEASURES), width, finite=False)
            half_widths = read("half_widths", "f", len(PERCENTS), width, finite=False)
            further = None
            if stored.has("further"):
                further = read("further", "f", len(FURTHER), width + 1, finite=False)
            accuracies.append(Accuracy(measures, half_widths, further))
        if entry.uncertainty is not None:
            uncertainties.append(
                Uncertainty(
                    lower=read("lower", "f", *shape, finite=False),
                    upper=read("upper", "f", *shape, finite=False),
                    sign_stability=read("sign_stability", "f", *shape),
                    supported=read("supported", "b", *shape),
                    **dict(entry.uncertainty),
                )
            )
    if len(uncertainties) not in (0, len(fits)):
        raise ModelFileError("only some of its visits have a verdict")
    bounds = None
    if manifest.recipe is not None or archive.has("bounds"):
        bounds = archive.array("bounds", "f", 2, len(columns.names), finite=False)
    layout, codebook = restored_description(manifest)
    fit = Fit(
        columns=columns,
        visits=tuple(fits),
        options=None if manifest.options is None else _options(manifest.options),
        seed=manifest.seed,
        versions=manifest.versions,
        notices=tuple(Notice(**dict(warning)) for warning in manifest.warnings),
        scores=scores,
        bounds=bounds,
        events=tuple(Event(**dict(event)) for event in manifest.events),
        treatment=None,
        codebook=codebook,
        recalibrations=manifest.recalibrations,
        blanks=None,
    )
    if manifest.format < 3:
        fit = replace(fit, notices=with_visits(fit.notices, [it.label for it in fits]))
    readers = [functools.partial(_visit_array, archive, *it) for it in enumerate(manifest.visits)]
    if manifest.treatment is not None:
        fit = replace(fit, treatment=_treatment(manifest.treatment, archive, readers, fit))
    outlooks = [
        restored_outlook(
            entry.outlook,
            readers[number],
            fit,
            number,
            functools.partial(_has_array, archive, number),
        )
        for number, entry in enumerate(manifest.visits)
        if entry.outlook is not None
    ]
    if len(outlooks) != len(fits) and (outlooks or fit.events):
        raise ModelFileError("a visit lacks its distribution of answers")
    dropouts = [
        restored_dropout(entry, readers[k], fit, _has_array(archive, k, "dropout/counts"))
        for k, entry in enumerate(manifest.visits)
    ]
    table = TableFacts(
        recipe=_recipe(manifest.recipe, layout, archive, columns)
        if manifest.recipe and layout
        else None,
        accounts=tuple(Account(**dict(account)) for account in manifest.accounts),
        source=manifest.source,
        passed_over=manifest.passed_over,
    )
    sites = None if manifest.sites is None else _sites(manifest.sites, readers, fit)
    found = accuracies or None, uncertainties or None, outlooks, dropouts, sites, manifest.cautions
    assessed, visits = Assessments(None, *found), list(zip(readers, fit.visits, strict=True))
    if manifest.has_drivers:
        assessed.item_drivers = [restored_drivers(read, fit, it, "items") for read, it in visits]
    if manifest.has_drivers and scores:
        assessed.total_drivers = [restored_drivers(read, fit, it, "totals") for read, it in visits]
    if manifest.shared is not None:
        assessed.shared = restored_tables(manifest.shared, archive.array, fit)
    if manifest.terms is not None:
        if len(manifest.terms) != len(columns.names):
            raise ModelFileError("its terms do not match its columns")
        rows = archive.array("background", "f", PATIENTS, len(columns.names), finite=False)
        assessed.average_patients = Background(rows, manifest.terms)
    if table.recipe is not None and table.recipe.incomplete == "use":
        fit = replace(fit, blanks=restored_blanks(archive.array, fit))
    elif archive.has("blanks/scale"):
        assessed.spare_blanks = restored_blanks(archive.array, fit)
    return fit, table, assessed


def _sites(names: tuple[str, ...], readers: Sequence[ArrayReader], fit: Fit) -> SiteAccuracy:
    shapes = ((len(names) + 1, len(SITE_SCORES), len(fit.outputs(it)) + 1) for it in fit.visits)
    scores = [
        read("site_scores", "f", *it, finite=False)
        for read, it in zip(readers, shapes, strict=True)
    ]
    if not all(np.isfinite(it[:, SITE_SCORES.index("subjects")]).all() for it in scores):
        raise ModelFileError("a site has no count of subjects")
    return SiteAccuracy(names, scores)


def _treatment(
    entry: TreatmentEntry, archive: Arrays, readers: Sequence[ArrayReader], fit: Fit
) -> Treatment:
    if not set(entry.columns) <= set(fit.columns.z_idx):
        raise ModelFileError("its treatment is not among its covariates")
    arms, effects = len(entry.arms), []
    for number, (visit, read) in enumerate(zip(fit.visits, readers, strict=True)):
        shape, items = (arms, len(fit.outputs(visit))), len(visit.items)
        estimates, errors = (
            read(f"effects/{it}", "f", *shape, finite=False) for it in ("estimates", "errors")
        )
        found = Effects(estimates, errors, read("effects/freedom", "f", arms, finite=False))
        if _has_array(archive, number, "effects/subjects"):
            found = replace(found, subjects=read("effects/subjects", "i", shape[1]))
        if fit.options is not None and fit.options.interaction:
            found = replace(
                found,
                slopes=read("effects/slopes", "f", arms, items, finite=False),
                slope_errors=read("effects/slope_errors", "f", arms, items, finite=False),
                slope_freedom=read("effects/slope_freedom", "f", arms, items, finite=False),
                centres=read("effects/centres", "f", items),
                columns=read("effects/columns", "i", items),
            )
            if not set(np.asarray(found.columns).tolist()) <= set(fit.columns.x_idx):
                raise ModelFileError("an arm's effect varies with a column that is no item")
        effects.append(found)
    codes = archive.array("arm_codes", "f", arms, len(entry.columns))
    return Treatment(entry.name, entry.arms, entry.columns, codes, tuple(effects), entry.clusters)


def _options(entry: OptionsEntry) -> Options:
    values = {**dict(entry.linear), **dict(entry.forest), "learner": entry.learner, **entry.others}
    try:
        return fit_options(values)
    except InputError as error:
        raise ModelFileError(
            f"its options are damaged, or need a newer release of refine-py: {marked(error)}"
        ) from error


def _visit_array(
    archive: Arrays, number: int, entry: VisitEntry, name: str, *form: Any, finite: bool = True
) -> Any:
    if name == "forest_weight" and entry.forest_weight is not None:
        return entry.forest_weight
    return archive.array(f"visits/{number}/{name}", *form, finite=finite)


def _has_array(archive: Arrays, number: int, name: str) -> bool:
    return archive.has(f"visits/{number}/{name}")


def _stage(entry: VisitEntry, read: ArrayReader, baseline: int, followup: int) -> LinearStage:
    shapes: dict[str, tuple[int, ...]] = {
        "B": (followup, baseline),
        "a": (baseline,),
        "beta": (baseline, followup),
        "level": (followup,),
    }
    if entry.has_moments:
        shapes |= dict.fromkeys(("baseline_mean", "baseline_spread"), (baseline,))
        shapes["followup_spread"] = (followup,)
    arrays = {name: read(name, "f", *shape) for name, shape in shapes.items()}
    return LinearStage(prior_share=entry.prior_share, **arrays)


def _recipe(
    entry: RecipeEntry, layout: Description, archive: Arrays, columns: Columns
) -> Preprocessing:
    items = len(layout.items)
    imputer = Imputer(
        mean=archive.array("imputer/mean", "f", items),
        spread=archive.array("imputer/spread", "f", items),
        correlation=archive.array("imputer/correlation", "f", items, items),
        bounds=archive.array("imputer/bounds", "f", 2, items),
    )
    recipe = Preprocessing(layout, entry.levels, imputer, entry.incomplete)
    if recipe.columns != columns or not (imputer.spread > 0).all():
        raise ModelFileError("its table layout does not match its columns")
    return recipe
