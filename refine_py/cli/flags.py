"""The groups of flags that several commands share."""

import dataclasses
import functools
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from refine_py.base.wording import spell
from refine_py.core.options import DECLARED, declared_in
from refine_py.errors import InputError
from refine_py.tables.arguments import ABOUT, About

# What a first fit needs has no panel of its own, and so is shown first.
FIRST = None
TABLE, FILE, TOTALS, RUN = "More on the table", "The file", "Totals and events", "The run"
R_OPTIONS, BEYOND_R = "R's options", "Beyond R"


def flag(
    panel: str | None, text: str, metavar: str | None = None, default: str | bool = True
) -> Any:
    """`default` is the text that the help gives for it, where the flag itself has none."""
    return typer.Option(help=text, rich_help_panel=panel, metavar=metavar, show_default=default)


Text = str | None
Data = Annotated[
    list[str],
    typer.Argument(
        metavar="DATA...",
        help="A CSV, Excel, Parquet, Feather, SPSS, Stata, SAS or R file; or a file for each "
        "visit, baseline first, each optionally labelled as VISIT=FILE.",
    ),
]
Seed = Annotated[
    int | None,
    flag(RUN, "Fixes the random draws, as R's set.seed does. By default one is drawn and shown."),
]
Jobs = Annotated[
    int,
    typer.Option(
        "--n-jobs",
        "--jobs",
        help="The number of processor cores to use; -1 is all.",
        rich_help_panel=RUN,
    ),
]


def _reading_flag(name: str, about: About) -> tuple[str, Any, None]:
    """Its help is the first sentence of its explanation."""
    text = re.split(r"(?<=\.) (?=[A-Z`\"])", spell(about.text, "terminal"))[0]
    panel = FIRST if name in ("id", "visit", "items", "covariates") else TABLE
    panel = FILE if name in ("sep", "decimal", "encoding", "sheet") else panel
    kind = list[str] | None if name == "where" else Text
    return name, Annotated[kind, flag(panel, text, about.takes)], None


TableFlags: Any = dataclasses.make_dataclass(
    "TableFlags", [_reading_flag(*entry) for entry in ABOUT.items()]
)


_DEFAULTS = {
    "mtry": "the square root of their number",
    "pinv_tol": "the size of rounding error",
    "dropout": "auto, but ignore in evaluate",
}


def _declared_flags(names: list[str], panel: str) -> Any:
    """A flag for each of these options, with its first sentence as its help."""
    flags = []
    for declared in map(DECLARED.__getitem__, names):
        text = declared.explanation.partition(". ")[0].removesuffix(".") + "."
        choices = "|".join(declared.choices) or None
        kind, default = (Text, None) if choices else (declared.kind, declared.default)
        described = _DEFAULTS.get(declared.name, declared.default if choices else True)
        shown = flag(panel, text, choices, described)
        if kind is bool:
            shown = typer.Option(
                f"--{declared.name}/--no-{declared.name}", help=text, rich_help_panel=panel
            )
        flags.append((declared.name, Annotated[kind, shown], default))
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
            help='An event to give the probability of, such as "remission=phq<5" or '
            '"better=phq<=baseline-5". Repeatable.',
            rich_help_panel=TOTALS,
            metavar="NAME=RULE",
        ),
    ] = None
    reverse: Annotated[
        Text, flag(TOTALS, "Items that are scored in reverse in totals.", "NAMES")
    ] = None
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


def _read_config(ctx: typer.Context, path: Path | None) -> Path | None:
    if path is not None:
        from refine_py.cli.analysis import read_analysis

        read_analysis(ctx, path)
    return path


Config = Annotated[
    Path | None,
    typer.Option(
        help="A saved analysis, such as a fit's analysis.toml. Other flags override it.",
        callback=_read_config,
        is_eager=True,
        dir_okay=False,
    ),
]


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of a dataclass parameter as a flag, and pass on the dataclass."""
    parameters = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {
        parameter.name: parameter.annotation
        for parameter in parameters
        if dataclasses.is_dataclass(parameter.annotation)
    }
    signatures = map(inspect.signature, groups.values())
    flat = [parameter for own in signatures for parameter in own.parameters.values()]
    flat += [parameter for parameter in parameters if parameter.name not in groups]

    @functools.wraps(command)
    def run(context: typer.Context, **values: Any) -> None:
        if values.get("config"):
            from refine_py.cli.analysis import settle_analysis

            settle_analysis(context, values)
        for name, group in groups.items():
            values[name] = group(
                **{member.name: values.pop(member.name) for member in dataclasses.fields(group)}
            )
        command(**values)

    flat.append(
        inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context)
    )
    flat = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in flat]
    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run
