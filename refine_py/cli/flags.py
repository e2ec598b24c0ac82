"""The groups of flags that several commands share."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from refine_py.core.options import DECLARED, declared_in
from refine_py.errors import InputError

# What a first fit needs has no panel of its own, and so is shown first.
FIRST = None
TABLE, FILE, TOTALS, RUN = "More on the table", "The file", "Totals and events", "The run"
R_OPTIONS, BEYOND_R = "R's options", "Beyond R"


def flag(panel: str | None, text: str, metavar: str | None = None) -> Any:
    return typer.Option(help=text, rich_help_panel=panel, metavar=metavar)


Text = str | None
Data = Annotated[
    list[str],
    typer.Argument(
        metavar="DATA...",
        help="A CSV, Excel, Parquet, Feather, SPSS, Stata, SAS or R file; or a file for each "
        "visit, baseline first, each optionally labelled as VISIT=FILE.",
    ),
]
Seed = Annotated[int | None, flag(RUN, "As R's set.seed. By default one is drawn and shown.")]
Jobs = Annotated[
    int, typer.Option("--n-jobs", "--jobs", help="Cores to use; -1 is all.", rich_help_panel=RUN)
]


@dataclass
class RowFlags:
    """How to find the rows and read their cells, at fit and at predict."""

    id: Annotated[Text, flag(FIRST, "The column or columns that identify a subject.", "NAMES")] = (
        None
    )
    visit: Annotated[Text, flag(FIRST, "The column of visits in a long table.", "NAME")] = None
    baseline: Annotated[Text, flag(TABLE, "The baseline visit, if not the first.", "VISIT")] = None
    covariates_file: Annotated[
        Path | None, flag(TABLE, "A second file, with covariates by id.")
    ] = None
    missing: Annotated[
        Text, flag(TABLE, 'Codes that mean missing: 777,999, or "q*=77".', "CODES")
    ] = None
    keep: Annotated[Text, flag(TABLE, "Which repeated row to keep.", "first|last")] = None
    incomplete: Annotated[
        Text,
        flag(TABLE, "What to do with rows that lack items; drop by default.", "drop|impute|error"),
    ] = None
    sep: Annotated[Text, flag(FILE, "The separator, if not a comma, semicolon, tab or bar.")] = None
    decimal: Annotated[Text, flag(FILE, "The decimal mark, where it is ambiguous.", ".|,")] = None
    encoding: Annotated[Text, flag(FILE, "The text encoding, if not UTF-8, such as cp1252.")] = None
    sheet: Annotated[Text, flag(FILE, "The worksheet, or the data frame in an R workspace.")] = None


@dataclass
class StudyFlags(RowFlags):
    items: Annotated[
        Text, flag(FIRST, 'The questionnaire: names, or a pattern such as "cesd*".', "NAMES")
    ] = None
    covariates: Annotated[Text, flag(FIRST, "Baseline covariates, such as age,sex.", "NAMES")] = (
        None
    )
    categorical: Annotated[Text, flag(TABLE, "Covariates whose numbers are groups.", "NAMES")] = (
        None
    )
    visits: Annotated[
        Text, flag(TABLE, "The visits to use, in order, baseline first.", "VISITS")
    ] = None
    codes: Annotated[
        Text, flag(TABLE, 'Answers in words: "Never=0,Often=1", or a file of answer,code.', "CODES")
    ] = None
    where: Annotated[
        list[str] | None,
        flag(
            TABLE, "Use these rows, such as ANL01FL=Y; DTYPE= is a blank. Repeatable.", "NAME=VALUE"
        ),
    ] = None
    item_column: Annotated[Text, flag(TABLE, "With a row for each item: its code.", "NAME")] = None
    value_column: Annotated[Text, flag(TABLE, "With a row for each item: its answer.", "NAME")] = (
        None
    )
    time: Annotated[Text, flag(TABLE, "Days, ages or dates, in place of --visit.", "NAME")] = None
    windows: Annotated[
        Text, flag(TABLE, 'For --time, such as "baseline=..1@1,week 8=43..70@56".', "WINDOWS")
    ] = None
    pattern: Annotated[
        Text, flag(TABLE, 'The column names of a wide table, such as "{item}_{visit}".')
    ] = None
    mapping: Annotated[
        Path | None, flag(TABLE, "For a wide table: a file of column,item,visit.")
    ] = None


def _declared_flags(names: list[str], panel: str) -> Any:
    """A flag for each of these options, with its first sentence as its help."""
    flags = []
    for declared in map(DECLARED.__getitem__, names):
        text = declared.explanation.partition(". ")[0].removesuffix(".") + "."
        choices = "|".join(declared.choices) or None
        kind, default = (Text, None) if choices else (declared.kind, declared.default)
        flags.append((declared.name, Annotated[kind, flag(panel, text, choices)], default))
    return dataclasses.make_dataclass("DeclaredFlags", flags)


_R_FLAGS = _declared_flags(declared_in("r"), R_OPTIONS)
_FLAGS_BEYOND_R = _declared_flags(declared_in("beyond r"), BEYOND_R)
_ENGINE_FLAG = _declared_flags(["engine"], BEYOND_R)


@dataclass
class RFlags(_R_FLAGS):  # type: ignore[misc, valid-type]
    rf_param: Annotated[
        list[str] | None,
        flag(
            R_OPTIONS,
            "An option of rfsrc, such as nsplit=0, splitrule=random or split.wt=1,1,2. Repeatable.",
            "NAME=VALUE",
        ),
    ] = None

    def options(self) -> dict[str, Any]:
        options = given(self)
        pairs = named(options.pop("rf_param", []), "--rf-param")
        return options | {"rf_params": {name: _r_value(text) for name, text in pairs.items()}}


def _r_value(text: str) -> Any:
    """R's TRUE, FALSE or NULL, a number, numbers with commas between them, or else text."""
    words = {"TRUE": True, "FALSE": False, "NULL": None}
    try:
        numbers = [float(part) for part in text.split(",")]
    except ValueError:
        return words.get(text.strip().upper(), text.strip())
    return numbers if len(numbers) > 1 else numbers[0]


@dataclass
class FitFlags(_FLAGS_BEYOND_R, RFlags):  # type: ignore[misc, valid-type]
    pass


@dataclass
class CompareFlags(_ENGINE_FLAG, RFlags):  # type: ignore[misc, valid-type]
    pass


@dataclass
class TotalFlags:
    total: Annotated[
        list[str] | None,
        flag(TOTALS, 'A total score, such as "cesd=cesd*". Repeatable.', "NAME=ITEMS"),
    ] = None
    mean: Annotated[
        list[str] | None,
        flag(TOTALS, "A total that is the mean of its items. Repeatable.", "NAME=ITEMS"),
    ] = None
    event: Annotated[
        list[str] | None,
        typer.Option(
            "--event",
            "--events",
            help='An event to give the probability of, such as "remission=phq<5". Repeatable.',
            rich_help_panel=TOTALS,
            metavar="NAME=RULE",
        ),
    ] = None
    reverse: Annotated[Text, flag(TOTALS, "Items that count in reverse in totals.", "NAMES")] = None
    scale: Annotated[
        Text, flag(TOTALS, "The ends of the scale, if the data do not reach them.", "LOW,HIGH")
    ] = None


def given(flags: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(flags).items() if value is not None}


def named(entries: list[str], flag_name: str) -> dict[str, str]:
    parts = [entry.partition("=") for entry in entries]
    pairs = {name.strip(): value for name, _, value in parts if name and value}
    if len(pairs) < len(entries):
        raise InputError(
            f"{flag_name} takes NAME=VALUE, with no name twice, not {' '.join(entries)}"
        )
    return pairs


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of a dataclass parameter as a flag, and pass on the dataclass."""
    parameters = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {
        it.name: it.annotation for it in parameters if dataclasses.is_dataclass(it.annotation)
    }
    flat = [it for group in groups.values() for it in inspect.signature(group).parameters.values()]
    flat += [it for it in parameters if it.name not in groups]

    @functools.wraps(command)
    def run(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(
                **{it.name: values.pop(it.name) for it in dataclasses.fields(group)}
            )
        command(**values)

    flat = [it.replace(kind=inspect.Parameter.KEYWORD_ONLY) for it in flat]
    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {it.name: it.annotation for it in flat}
    return run
