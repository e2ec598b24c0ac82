"""Reading a study."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, Unpack

from refine_py.api.docstrings import with_reading_arguments, with_shared_parameters
from refine_py.errors import collect_notices
from refine_py.tables.arguments import ReadingArguments, Source
from refine_py.tables.describing import describe
from refine_py.tables.layouts.reader import read_records
from refine_py.tables.study import Study, prepare
from refine_py.tables.suspects import warn_of_suspects


@with_shared_parameters
@with_reading_arguments(incomplete="drop")
def read_study(
    data: Source | Sequence[Source] | Mapping[str, Source],
    *,
    missing_covariates: Literal["drop", "keep"] = "drop",
    **reading: Unpack[ReadingArguments],
) -> Study:
    """Read a study from a file or a data frame, ready for `refine_fit`.

    Say where the visits are in one of three ways: `visit` for a long table, with a row for each
    subject and visit; `pattern` or `mapping` for a wide one, with a row for each subject; or a
    table for each visit. Each argument is also a flag of the command line. Names forgive letter
    case and spaces, and several go in a list or in one text with commas.

    Parameters
    ----------
    data : file name, data frame, or a list or dict of them
        A CSV, Excel, Parquet, Feather, SPSS, Stata, SAS or R file, or a pandas, Polars or Arrow
        table. A list has one for each visit, baseline first, and a dict labels them.
    missing_covariates : {"drop", "keep"}, default "drop"
        "keep" leaves subjects who lack a covariate to `refine_fit`'s `na_action`, as R does.

    Returns
    -------
    Study
        Print it to see who was used at each visit, and who was not.

    Examples
    --------
    >>> import refine_py as rp
    >>> table = rp.simulate_study(subjects=100, items=3, visits=2)
    >>> study = rp.read_study(table, id="id", visit="week", items="item*", covariates="age,sex")
    >>> study.baseline, study.visits
    ('0', ['4', '8'])
    """
    asked = describe(reading)
    with collect_notices() as notices:
        study = prepare(read_records(data, asked), asked.incomplete, missing_covariates)
        warn_of_suspects(study.records, study.cohort)
    return replace(study, notices=tuple(notices))
