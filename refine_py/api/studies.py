"""Reading a study."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, Unpack

from refine_py.api.docstrings import with_reading_arguments, with_shared_parameters
from refine_py.errors import InputError
from refine_py.inputs.studies import study_and_suspects
from refine_py.tables.arguments import ReadingArguments, Source
from refine_py.tables.study import Study


@with_shared_parameters
@with_reading_arguments(incomplete="use")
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

    What would probably give a wrong result, such as a code of 999 among the answers, is an error.
    It names each such suspect and its remedy. Pass `accept` for those that you have looked at.

    Parameters
    ----------
    data : file name, data frame, or a list or dict of them
        A CSV, Excel, Parquet, Feather, SPSS, Stata, SAS or R file, or a pandas, Polars or Arrow
        table. A list has one for each visit, baseline first, and a dict labels them.
    missing_covariates : {"drop", "keep"}, default "drop"
        "keep" leaves subjects who lack a covariate to `refine_fit`'s `na_action`, as R does.
        Otherwise `incomplete` decides.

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
    study, suspects = study_and_suspects(data, reading, missing_covariates)
    if suspects:
        raise InputError(suspects)
    return study
