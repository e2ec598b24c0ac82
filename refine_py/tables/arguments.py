"""The arguments that say how to read a table. Signatures, help and flags all follow from these."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Literal, NamedTuple, TypedDict, get_type_hints

from refine_py.base.names import Names, Table
from refine_py.base.wording import by_front, option

Source = str | os.PathLike[str] | Table
Incomplete = Literal["use", "drop", "impute", "error"]
DecimalMark = Literal[".", ",", "both"]
# The first and last time of a window, which None leaves open, and its target.
Window = tuple[float | None, float | None, float]
# Each column's item and visit.
Grid = dict[str, tuple[str, str]]
WINDOWS = by_front('{"week 8": (43, 70, 56)}', terminal='"baseline=..1@1,week 8=43..70@56"')
CODES = by_front('{"Never": 0, "Often": 1}', terminal='"Never=0,Often=1"')
_WHERE = by_front(
    '["age>=18", "site!=3"] or {"ANL01FL": ["Y"], "DTYPE": ""}',
    terminal='ANL01FL=Y, "age>=18", site!=3, or DTYPE= for a blank',
)
# What `accept` takes. The last two stop nothing: a fit corrects them unless they are accepted.
SUSPECTS = {
    "far-values": "values far outside their column's scale count as real",
    "outside-scale": "values outside their declared scale count as real",
    "missing-codes": "codes that seem to mean no answer count as real",
    "filled-rows": "rows that were filled in count as real answers",
    "copies": "subjects who match another in every answer are kept",
    "derived-items": "an item that repeats or sums others is kept",
    "status-items": "a column that is named like a form's status or date counts as an item",
    "shifted-scale": "the scale's ends differ between forms",
    "visit-order": "the visits are taken in the order of their names",
    "column-names": "the columns' names could be split into items and visits in another way",
    "quoted-rows": "lines inside a pair of quotes count as one cell",
    "imputations": "several imputed copies of the study count as real rows",
    "rounded-ids": "ids that single precision has rounded are taken as they stand",
    "visit-codes": "a visit that is numbered like a missing code counts as real",
    "baseline-column": "the first visit is the baseline, though a column seems to hold another",
    "skip-logic": "blanks that follow from another answer count as ordinary blanks",
    "few-subjects": "a visit has no more subjects than items",
    "rare-levels": "a level with under 10 subjects has an effect of its own",
    "small-visits": "a visit is fitted however few subjects it has",
}
CORRECTED = "rare-levels", "small-visits"
_SUSPECT_NAMES = ", ".join(SUSPECTS)


class About(NamedTuple):
    # What the flag takes, and an explanation whose first sentence is the flag's help.
    takes: str
    text: str


class ReadingArguments(TypedDict, total=False):
    # fmt: off
    id: Annotated[Names, About("NAMES", "The column or columns that identify a subject.")]
    visit: Annotated[str | None, About("NAME",
        "The column of visits in a long table. Several, with commas, name the visit together.")]
    items: Annotated[Names, About("NAMES",
        'The questionnaire: names, or a pattern such as "cesd*". "cesd*,!total" leaves one out.')]
    covariates: Annotated[Names, About("NAMES",
        'Baseline columns that inform the forecast, such as "age,sex". Text becomes 0/1 columns.')]
    categorical: Annotated[Names, About("NAMES", "Covariates whose numbers stand for groups.")]
    site: Annotated[str | None, About("NAME",
        "The column of clinics or other sites, to measure accuracy at a new site. It is not a "
        "covariate. The arms' errors are clustered by it, and `validate` scores each site.")]
    covariates_file: Annotated[Source | None, About("FILE",
        "A second table, with covariates by id.")]
    baseline: Annotated[str | float | None, About("VISIT",
        "The visit to forecast from. By default it is the one called so, or else the first.")]
    visits: Annotated[Names, About("VISITS",
        "The visits to use, in order, baseline first. By default their names give the order.")]
    baseline_column: Annotated[str | None, About("NAME",
        'The column that holds the baseline on each row, such as BASE; or a pattern, "{item}_BL".')]
    pattern: Annotated[str | None, About("PATTERN",
        'The column names of a wide table, such as "{item}_week{visit}".')]
    mapping: Annotated[Source | Mapping[str, tuple[str, str]] | None, About("FILE",
        "For a wide table with irregular names: a table of column,item,visit. Or a dict, "
        "{column: (item, visit)}.")]
    missing: Annotated[str | float | Iterable[str | float] | None, About("CODES",
        'Codes that mean missing, such as "777,999", or "q*=77" for some columns alone. They add '
        'to those that a model remembers, which "" clears.')]
    skipped: Annotated[Mapping[str, float] | str | None, About("CODES",
        'What an item counts as where another answer ruled it out, such as "q2=0,q3=0". Which '
        "answer does that is learned from the study, and a model remembers it.")]
    keep: Annotated[Literal["first", "last"] | None, About("first|last",
        "Which row to use where a subject has several at a visit. By default that is an error.")]
    incomplete: Annotated[Incomplete | None, About("use|drop|impute|error",
        "For a row with blanks: use every answer that it has (the default), leave it out, fill in "
        "a few items from the others, or stop.")]
    accept: Annotated[Names, About("NAMES",
        'Problems in the data that you have checked, by the names in their errors, such as '
        f'"copies". A model remembers them. The names are {_SUSPECT_NAMES}.')]
    sep: Annotated[str | None, About("CHARACTER",
        "A text file's separator, if it is not a comma, semicolon, tab or bar.")]
    decimal: Annotated[DecimalMark | None, About(".|,|both",
        'The decimal mark, if the file does not make it clear. With "both", neither mark '
        "separates thousands.")]
    encoding: Annotated[str | None, About("NAME",
        'The encoding of a file that is not UTF-8 and does not name its own, such as "cp1252".')]
    sheet: Annotated[str | None, About("NAME",
        "The worksheet, or the data frame in an R workspace.")]
    codes: Annotated[Mapping[str, float] | Source | None, About("CODES",
        f"The number for each answer in words, as in {CODES}, or a table of answer,code.")]
    codebook: Annotated[Source | None, About("FILE",
        "Each column's wording, choices and scale, in a table or a REDCap data dictionary. The "
        "table is like a study's `codebook`, and needs only `name` and what it corrects.")]
    where: Annotated[Mapping[str, object] | Sequence[str] | None, About("CONDITION",
        f"The rows to use, such as {_WHERE}{by_front('', terminal='; repeatable')}. It replaces "
        "the filter that a model remembers, so that {} gives all rows.")]
    item_column: Annotated[str | None, About("NAME",
        "The column of item codes, if there is a row for each item, as in CDISC. `items` then "
        "chooses among the codes.")]
    value_column: Annotated[str | None, About("NAME",
        "The column of answers, if there is a row for each item.")]
    time: Annotated[str | None, About("NAME",
        f"A column of days, ages, durations or dates, in place of {option('visit')}.")]
    windows: Annotated[Mapping[str, Window] | str | None, About("WINDOWS",
        f"Each visit's first time, last time and target, such as {WINDOWS}. None leaves an end "
        "open. Of a subject's rows with the most answers, the nearest to the target is used.")]
    date_format: Annotated[str | None, About("FORMAT",
        'How dates are written, if not as 2024-12-31, such as "%d/%m/%Y" or "%d%b%Y".')]
    since: Annotated[str | None, About("first|NAME",
        'What the times count from: each subject\'s "first", or a column such as the enrolment '
        "date. Dates need it. Without it, numbers are used as they are.")]
    # fmt: on


ABOUT: dict[str, About] = {
    name: hint.__metadata__[0]
    for name, hint in get_type_hints(ReadingArguments, include_extras=True).items()
}
