"""A model as its file holds it."""

from __future__ import annotations

import io
from typing import IO

from refine_py.api.sharing import shared_tables
from refine_py.base.outputs import Kind
from refine_py.core.assessment.cache import Assessments
from refine_py.core.fit import Fit
from refine_py.model_file.writing import write_model
from refine_py.tables.study import TableFacts


def kind_of_model(fit: Fit) -> Kind:
    return Kind.COMPACT_MODEL if fit.is_shareable else Kind.MODEL


def write_assessed(
    fit: Fit, table: TableFacts, assessed: Assessments, stream: IO[bytes], whole: bool = False
) -> None:
    """With all that needs the training data, which the file will not have."""
    assessed.complete(fit)
    if assessed.training is not None:
        shared_tables(fit, assessed)
    write_model(fit, table, assessed, stream, whole)


def model_bytes(fit: Fit, table: TableFacts, assessed: Assessments, whole: bool = False) -> bytes:
    write_assessed(fit, table, assessed, content := io.BytesIO(), whole)
    return content.getvalue()
