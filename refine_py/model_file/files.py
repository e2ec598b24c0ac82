"""A whole model to and from its content and its file, which may be damaged, foreign or older."""

from __future__ import annotations

import tokenize
import zipfile
import zlib
from typing import IO, Any

from refine_py.base.outputs import Kind
from refine_py.base.wording import by_front, marked, option
from refine_py.core.cohort import Cohort
from refine_py.core.diagnostics.diagnostics import Diagnostics
from refine_py.core.forecasting.model import Model
from refine_py.core.learners.forest.sizes import total_size
from refine_py.core.options import Options
from refine_py.errors import ModelFileError
from refine_py.model_file.archive import Archive, check_model_size, with_arrays, write_archive
from refine_py.model_file.content import read, written
from refine_py.model_file.migrations.files import upgraded, with_notes

KIND, FORMAT = "refine-py model", 4
CONVERTER = by_front("interop.read_r_model", terminal="`refine-py convert`", r="readRDS")
# All that zipfile, json and NumPy raise on damaged bytes.
DAMAGE = (
    zipfile.BadZipFile, zlib.error, tokenize.TokenError, ValueError, EOFError, OSError,
    RuntimeError, OverflowError, SyntaxError, TypeError,
)  # fmt: skip


def kind_of_model(model: Model) -> Kind:
    return Kind.COMPACT_MODEL if model.is_shareable else Kind.MODEL


def check_savable(model: Model) -> None:
    if model.options is not None and not isinstance(model.options.learner, str):
        raise ModelFileError(
            f"a model whose learner is {type(model.options.learner).__name__} cannot be saved, "
            "because the file holds no code. Use a built-in one, such as "
            f"{option('learner', 'blend')}, or keep the model with joblib.dump"
        )


def check_room(cohort: Cohort, options: Options) -> None:
    """Before a fit that is meant for a file."""
    of_trees, items = total_size(cohort.visits, options).in_file, len(cohort.columns.items)
    of_the_rest = sum(200 * items * len(visit.items) for visit in cohort.visits)
    check_model_size(of_trees + of_the_rest, of_trees)


def content_of(diagnostics: Diagnostics, whole: bool = False) -> dict[str, Any]:
    """With `whole`, which is never for a file, a compact model keeps its exact figures."""
    # The cautions are known only once all is worked out.
    diagnostics.complete()
    only_shareable = diagnostics.model.is_shareable and not whole
    return {
        "kind": KIND,
        "format": FORMAT,
        "model": written(diagnostics.model, Model, only_shareable),
        "diagnostics": written(diagnostics, Diagnostics, only_shareable),
    }


def _format(content: Any) -> int:
    number = content.get("format") if isinstance(content, dict) else None
    if not isinstance(number, int) or content.get("kind") != KIND or number < 1:
        raise ModelFileError("it is some other kind of file")
    if number > FORMAT:
        raise ModelFileError(
            f"it has format {number}, from a newer release than this one, which reads up to "
            f"format {FORMAT}; upgrade refine-py"
        )
    return number


def from_content(
    content: dict[str, Any], is_trusted: bool = False, with_trees: bool = True
) -> Diagnostics:
    _format(content)
    model = read(content.get("model"), Model, "model", {"with_trees": with_trees}, is_trusted)
    return read(content.get("diagnostics"), Diagnostics, "diagnostics", {}, is_trusted, model=model)


def write_model(content: dict[str, Any], stream: IO[bytes]) -> None:
    """What is written is first put through the reader's checks, so that it will open again."""
    try:
        # Trees in memory were grown here or checked on their way in, and are slow to unpack.
        from_content(content, with_trees=False)
    except ModelFileError as error:
        raise ModelFileError(
            f"the model is not saved, because the file would not open again: {marked(error)}. If "
            "values are huge or tiny, rescale them; or keep the model with joblib.dump"
        ) from error
    write_archive(stream, content)


def read_model(stream: IO[bytes], name: str) -> Diagnostics:
    try:
        archive = Archive(stream)
        if _format(manifest := archive.manifest()) == FORMAT:
            return from_content(with_arrays(manifest, archive.arrays()))
        content = upgraded(manifest, archive.arrays())
        return with_notes(from_content(content | {"kind": KIND, "format": FORMAT}))
    except ModelFileError as error:
        raise ModelFileError(f"{name} cannot be opened as a model: {marked(error)}") from error
    except DAMAGE as error:
        raise ModelFileError(
            f"{name} is damaged, or is not a refine-py model ({error}). A model saved by R is "
            f"opened with {CONVERTER}"
        ) from error
