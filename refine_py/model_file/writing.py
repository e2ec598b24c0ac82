"""A model as a manifest and arrays."""

from __future__ import annotations

from typing import IO, Any

from numpy.typing import ArrayLike
from pydantic import ValidationError

from refine_py.base.wording import marked, option
from refine_py.core.assessment.cache import Assessments
from refine_py.core.cohort import Cohort
from refine_py.core.fit import Fit
from refine_py.core.learners.forest.sizes import total_size
from refine_py.core.options import Options
from refine_py.errors import ModelFileError
from refine_py.model_file.archive import Unwritten, check_model_size, write_archive
from refine_py.model_file.descriptions import stored_description
from refine_py.model_file.drivers import stored_drivers
from refine_py.model_file.missing import stored_blanks, stored_dropout
from refine_py.model_file.outlooks import stored_outlook
from refine_py.model_file.reading import assemble, first_fault
from refine_py.model_file.schema import (
    FORMAT,
    KIND,
    ForestOptionsEntry,
    LinearOptionsEntry,
    Manifest,
)
from refine_py.model_file.sharing import only_shareable, shareable_parts
from refine_py.model_file.tables import stored_tables
from refine_py.tables.study import TableFacts


def check_savable(fit: Fit) -> None:
    if fit.options is not None and not isinstance(fit.options.learner, str):
        raise ModelFileError(
            f"a model whose learner is {type(fit.options.learner).__name__} cannot be saved, "
            "because the file holds no code. Use a built-in one, such as "
            f"{option('learner', 'blend')}, or keep the model with joblib.dump"
        )


def check_room(cohort: Cohort, options: Options) -> None:
    """Before a fit that is meant for a file."""
    of_trees, items = total_size(cohort.visits, options).in_file, len(cohort.columns.items)
    check_model_size(of_trees + sum(200 * items * len(it.items) for it in cohort.visits), of_trees)


def write_model(
    fit: Fit, table: TableFacts, assessed: Assessments, stream: IO[bytes], whole: bool = False
) -> None:
    """What is written is first put through the reader's checks, so that it will open again.

    With `whole`, which is never for a file, a compact model keeps its exact figures.
    """
    try:
        if fit.is_shareable and not whole:
            manifest, arrays = only_shareable(*_contents(*shareable_parts(fit, table, assessed)))
        else:
            manifest, arrays = _contents(fit, table, assessed)
        assemble(manifest, Unwritten(arrays))
    except (ModelFileError, ValidationError) as error:
        cause = marked(error) if isinstance(error, ModelFileError) else first_fault(error)
        raise ModelFileError(
            f"the model is not saved, because the file would not open again: {cause}. If values "
            "are huge or tiny, rescale them; or keep the model with joblib.dump"
        ) from error
    write_archive(stream, manifest.model_dump_json(indent=1, exclude_defaults=True), arrays)


def _contents(
    fit: Fit, table: TableFacts, assessed: Assessments
) -> tuple[Manifest, dict[str, ArrayLike]]:
    arrays: dict[str, ArrayLike] = {}
    visits = []
    for number, visit in enumerate(fit.visits):
        stage, learner, own = visit.coefficients, visit.learner, dict[str, Any]()
        if stage is not None:
            own |= _fields(stage, "B", "a", "beta", "level")
        if stage is not None and stage.baseline_mean is not None:
            own |= _fields(stage, "baseline_mean", "baseline_spread", "followup_spread")
        if visit.is_protected:
            own |= {"direct/level": visit.stage.level, "direct/spread": visit.stage.followup_spread}
        own |= {"used_columns": learner.used_columns} | learner._arrays()
        if assessed.accuracies:
            own |= _fields(assessed.accuracies[number], "measures", "half_widths", "further")
        if assessed.sites is not None:
            own["site_scores"] = assessed.sites.scores[number]
        if assessed.item_drivers:
            own |= stored_drivers(assessed.item_drivers[number], "items")
        if assessed.total_drivers:
            own |= stored_drivers(assessed.total_drivers[number], "totals")
        uncertainty = assessed.uncertainties[number] if assessed.uncertainties else None
        if uncertainty is not None:
            own |= _fields(uncertainty, "lower", "upper", "sign_stability", "supported")
        outlook, dropout = None, assessed.dropouts[number] if assessed.dropouts else None
        if assessed.outlooks:
            outlook, stored = stored_outlook(assessed.outlooks[number])
            own |= stored
        if dropout is not None:
            own |= stored_dropout(dropout)
        if fit.treatment is not None:
            own |= {f"effects/{k}": it for k, it in vars(fit.treatment.visits[number]).items()}
        visits.append(
            {
                **_fields(visit, "label", "items", "subjects", "is_protected"),
                "learner": learner.tag,
                "forest_weight": own.pop("forest_weight", None),
                "prior_share": stage.prior_share if stage else 0.0,
                "has_moments": stage is not None and stage.baseline_mean is not None,
                "uncertainty": uncertainty,
                "outlook": outlook,
                "enrolled": dropout and dropout.enrolled,
                "last_seen": dropout and dropout.last_seen,
            }
        )
        arrays |= {
            f"visits/{number}/{name}": array for name, array in own.items() if array is not None
        }
    if fit.treatment is not None:
        arrays["arm_codes"] = fit.treatment.codes
    if (background := assessed.average_patients) is not None:
        arrays["background"] = background.rows
    if (blanks := fit.blanks or assessed.spare_blanks) is not None:
        arrays |= stored_blanks(blanks)
    if fit.bounds is not None:
        arrays["bounds"] = fit.bounds
    if table.recipe is not None:
        imputer = _fields(table.recipe.imputer, "mean", "spread", "correlation", "bounds")
        arrays |= {f"imputer/{name}": array for name, array in imputer.items()}
    arrays |= stored_tables(assessed.shared or {})
    manifest = Manifest.model_validate(
        {
            "kind": KIND,
            "format": FORMAT,
            **_fields(fit, "versions", "seed", "events", "treatment", "recalibrations"),
            **_fields(fit.columns, "z_idx", "named"),
            **_fields(table, "accounts", "source", "passed_over"),
            "recipe": table.recipe
            and {
                "reading": stored_description(table.recipe.layout),
                **_fields(table.recipe, "levels", "incomplete"),
            },
            "codebook": assessed.codebook(fit).variables,
            "options": fit.options and _options(fit.options),
            "columns": fit.columns.names,
            "visits": visits,
            "totals": fit.scores,
            "warnings": fit.notices,
            "cautions": assessed.cautions,
            "sites": assessed.sites and assessed.sites.names,
            "has_drivers": bool(assessed.item_drivers),
            "terms": background and background.terms,
            "has_accuracy": bool(assessed.accuracies),
            "shared": assessed.shared,
        }
    )
    return manifest, arrays


def _fields(source: object, *names: str) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names}


def _options(options: Options) -> dict[str, Any]:
    values = options.recorded()
    return {
        "linear": {name: values.pop(name) for name in LinearOptionsEntry.model_fields},
        "forest": {name: values.pop(name) for name in ForestOptionsEntry.model_fields},
        "learner": values.pop("learner"),
        "others": {name: values[name] for name in options.departures() if name in values},
    }
