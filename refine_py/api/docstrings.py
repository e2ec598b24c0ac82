"""The explanations of arguments that several public functions share, written once."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar, get_type_hints

from refine_py.base.wording import option, spell
from refine_py.core.options import DECLARED, declared_in
from refine_py.tables.arguments import ABOUT, ReadingArguments

Documented = TypeVar("Documented", bound=Callable[..., Any])

_RF_PARAMS = "; ".join(
    f"{name.replace('_', '.')} ({DECLARED[name].explanation})" for name in declared_in("rf_params")
)
# What a reading argument takes in Python, by what its flag takes.
_TAKES = {
    "NAMES": "str or list of str",
    "VISIT": "str or number",
    "VISITS": "str or list",
    "FILE": "file name or data frame",
    "CODES": "str, list or dict",
    "CONDITION": "str, list of str or dict",
    "WINDOWS": "dict or str",
}
# Each argument's type and meaning. The options of a fit explain themselves in `core.options`.
SHARED = {
    "Y0": (
        "matrix, data frame or Study",
        "The baseline: a row for each subject, and a column for each item and covariate. A study "
        "from `read_study` brings its own `followups` and `z_idx`.",
    ),
    "followups": (
        "list of dict",
        'For each later visit, {"Yt": answers, "idx0": rows}: the answers given there, and the '
        "row of Y0 that each row of answers belongs to. A dict of these gives the visits labels.",
    ),
    "z_idx": (
        "list of int or str",
        "The columns of Y0 that are covariates, such as age. They inform the forecast, but are "
        "not items of the questionnaire.",
    ),
    "Y0_new": (
        "matrix, data frame, Study or file name",
        "The baselines to forecast from. A matrix has the training columns in order, and a data "
        "frame has them by name; each of their rows gets a row of results. A file, or a table "
        "whose covariates are still text, is read as `RefineModel.predict` reads it, and gives a "
        "row for each subject.",
    ),
    "rf_params": (
        "dict",
        "Further options of randomForestSRC, under its own names. They override the arguments "
        f"above, and add: {_RF_PARAMS}. Those that change no number, such as importance, are "
        f"accepted. Any other, such as case.wt, needs {spell(option('engine', 'r'), 'python')}. "
        "As in R, an entry of None gives way to randomForestSRC's own default.",
    ),
    "seed": (
        "int or RRandom",
        "A number gives what R gives after `set.seed(seed)`. An `RRandom` advances from call to "
        "call as R's stream does. By default a seed is drawn.",
    ),
    "index_base": (
        "{0, 1}",
        "1 takes R's row and column numbers as they are. Results always count from 0.",
    ),
    "n_jobs": ("int", "The number of threads; -1 is all cores. It changes no result."),
    "totals": (
        "dict",
        'Total scores to forecast beside the items, by name, such as {"phq": Total("phq?")}.',
    ),
    "events": (
        "dict",
        'Events whose probability to forecast, by name, such as {"remission": "phq < 5", '
        '"response": "phq <= 50%"}. Each compares an item or a total with a number, or with a '
        "percentage of the patient's own baseline.",
    ),
    "update": (
        "bool",
        "Let each visit's forecast use the answers of the patient's latest earlier visit that has "
        "them all. A visit's own answers, and later ones, are never used for it.",
    ),
}


def with_reading_arguments(**defaults: str) -> Callable[[Documented], Documented]:
    """Show `**reading` as the arguments that it stands for."""
    shown = {"encoding": "utf-8-sig", **defaults}

    def decorate(function: Documented) -> Documented:
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        reading = [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=shown.get(name), annotation=kind
            )
            for name, kind in get_type_hints(ReadingArguments).items()
        ]
        function.__signature__ = signature.replace(parameters=own + reading)  # type: ignore[attr-defined]
        return function

    return decorate


def _entry(parameter: inspect.Parameter) -> str:
    if parameter.name in ABOUT:
        takes, text = ABOUT[parameter.name]
        kind = _TAKES.get(takes, " or ".join(takes.split("|")) if "|" in takes else "str")
        text = spell(text, "python")
    elif parameter.name in SHARED:
        kind, text = SHARED[parameter.name]
    else:
        declared = DECLARED[parameter.name]
        choices = ", ".join(f'"{choice}"' for choice in declared.choices)
        kind = f"{{{choices}}}" if choices else str(parameter.annotation).removesuffix(" | None")
        text = declared.explanation
    if parameter.default is None:
        kind += ", optional"
    elif parameter.default is not parameter.empty:
        kind += f", default {parameter.default!r}"
    return f"{parameter.name} : {kind}\n" + textwrap.indent(textwrap.fill(text, 88), "    ")


def with_shared_parameters(thing: Documented) -> Documented:
    """Complete a docstring's Parameters, in the signature's order, with those that it leaves out.

    A section with no entry of its own holds `...`.
    """
    if thing.__doc__ is None:  # under python -OO
        return thing
    before, heading, rest = inspect.cleandoc(thing.__doc__).partition("Parameters\n----------\n")
    section, gap, after = rest.partition("\n\n")
    own: dict[str, str] = {}
    for line in section.splitlines():
        if not line.startswith(" "):
            name = line.split()[0].lstrip("*")
        own[name] = f"{own[name]}\n{line}" if name in own else line
    signature = inspect.signature(thing).parameters
    parameters = [parameter for name, parameter in signature.items() if name != "self"]
    entries = [own.get(parameter.name) or _entry(parameter) for parameter in parameters]
    thing.__doc__ = before + heading + "\n".join(entries) + gap + after
    return thing
