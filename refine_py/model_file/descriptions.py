"""A table's description and its codebook, to and from the manifest."""

from __future__ import annotations

import dataclasses
import json
from typing import Any, get_type_hints

from pydantic import ConfigDict, create_model

from refine_py.core.codebook import Codebook, Scale, Variable
from refine_py.errors import ModelFileError
from refine_py.model_file.schema import Manifest
from refine_py.released import upgraded_layout
from refine_py.tables.description import Description

# The codebook and `incomplete` have places of their own, and the others serve one reading.
_ELSEWHERE = ("codebook", "incomplete", "covariates_file", "dictionary", "remembered")
_FIELDS: dict[str, Any] = {
    name: (kind, getattr(Description(), name))
    for name, kind in get_type_hints(Description).items()
    if name not in _ELSEWHERE
}
_Checked = create_model("reading", __config__=ConfigDict(allow_inf_nan=False), **_FIELDS)


def stored_description(layout: Description) -> dict[str, Any]:
    checked = _Checked(**{name: getattr(layout, name) for name in _FIELDS})
    return checked.model_dump(mode="json", exclude_defaults=True)


def restored_description(manifest: Manifest) -> tuple[Description | None, Codebook]:
    variables = {}
    for name, entry in manifest.codebook.items():
        scale = entry.scale and Scale(*entry.scale)
        if scale and (scale.low > scale.high or scale.step < 0):
            raise ModelFileError("a scale runs backwards")
        variables[name] = dataclasses.replace(Variable(**dict(entry)), scale=scale)
    codebook, recipe = Codebook(variables), manifest.recipe
    if recipe is None:
        return None, codebook
    if recipe.layout is not None:
        if len(recipe.layout.wide_columns) not in (0, len(recipe.layout.items)):
            raise ModelFileError("its table layout does not match its columns")
        layout = Description(**upgraded_layout(dict(recipe.layout)))
        return layout, layout.codebook
    if unknown := (recipe.reading or {}).keys() - _FIELDS.keys():
        raise ModelFileError(
            f"its {min(unknown)!r} is damaged, or needs a newer release of refine-py"
        )
    checked = _Checked.model_validate_json(json.dumps(recipe.reading or {}))
    layout = Description(**dict(checked), codebook=codebook)
    if layout.time and not layout.windows:
        raise ModelFileError("its times have no windows")
    return dataclasses.replace(layout, incomplete=recipe.incomplete), codebook
