"""Every option of a fit, declared once: its type, default, check and explanation.

The flags, the docstrings and what a model file or a journal records all follow from these fields.
Only the explicit signatures of `refine_fit` and `RefineRegressor` repeat a name. This module needs
no NumPy, so that `--help` can read it.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, get_args, get_origin

from refine_py.base import limits
from refine_py.base.checks import LARGEST_R_INTEGER, as_count, as_number, check_choice
from refine_py.base.wording import by_front, nearest, option, quoted
from refine_py.core.learners.registry import LEARNERS, LearnerName
from refine_py.errors import InputError

Bootstrap = Literal["by.root", "none"]
SampleType = Literal["swr", "swor"]
NaAction = Literal["na.omit", "na.impute"]
ReconstructionName = Literal["ols", "ridge", "aligned", "pooled"]
Decoder = Literal["inverse", "refit"]
Intercept = Literal["r", "restore"]
# An argument of R's function, an entry of its `rf_params`, or an argument that R lacks.
Place = Literal["r", "rf_params", "beyond r"]
# Takes a value and the option's name, and returns the value to use.
Check = Callable[[Any, str], Any]


class Regressor(Protocol):
    """A scikit-learn regressor."""

    fit: Callable[..., Any]
    predict: Callable[..., Any]
    get_params: Callable[..., Any]


def _declare(default: Any, place: Place, explanation: str, check: Check | None = None) -> Any:
    """An option. Without a `check`, its type is a `Literal` of the choices."""
    return field(default=default, metadata={"declared": (place, explanation, check)})


def _count(least: int, most: int = LARGEST_R_INTEGER) -> Check:
    return functools.partial(as_count, least=least, most=most)


_not_negative = functools.partial(as_number, least=0)


def _depth(value: Any, name: str) -> int | None:
    depth = as_count(value, name, -LARGEST_R_INTEGER)
    return None if depth < 0 else depth


def _sample_size(value: Any, name: str) -> Any:
    return value if callable(value) else as_count(value, name, 1, limits.TABLE_ROWS)


def _truncated(value: Any, name: str) -> int:
    return int(as_number(value, name, 1))


def _forest_seed(value: Any, name: str) -> int | None:
    size = abs(as_number(value, name))
    return as_count(size, "the size of rf_params' seed", 1) if size >= 1 else None


def _learner(value: Any, name: str) -> Any:
    if isinstance(value, str):
        usable = value in LEARNERS
    else:
        usable = all(hasattr(value, method) for method in Regressor.__annotations__)
    if not usable or isinstance(value, type):
        other = by_front(", or a scikit-learn regressor such as Ridge()", terminal="")
        raise InputError(f"{name} must be one of {quoted(LEARNERS)}{other}, not {value!r}")
    return value


@dataclass(frozen=True)
class LinearOptions:
    ridge: float = _declare(
        1e-6,
        "r",
        "Added only if follow-up items are collinear. It goes on the diagonal of their "
        "cross-products, so that B can still be solved for.",
        _not_negative,
    )
    pinv_tol: float | None = _declare(
        None,
        "r",
        "Singular values of B at or under this are dropped. By default only those that are "
        "rounding error are, when B is inverted to give beta.",
        _not_negative,
    )
    reconstruction: ReconstructionName = _declare(
        "ols",
        "beyond r",
        "How B is estimated; aligned and pooled steady the coefficients. ols is least squares, as "
        "in R. ridge shrinks B toward zero, aligned toward each item recovering itself, and pooled "
        "also toward what the visits share.",
    )
    decoder: Decoder = _declare(
        "inverse",
        "beyond r",
        "How beta is found; refit is the paper's ablation. inverse inverts B, as in R, and refit "
        "regresses the answers on the learner's output.",
    )
    intercept: Intercept = _declare(
        "r",
        "beyond r",
        "restore mends a lost level. Where B cannot be fully inverted, R shifts some items' "
        "forecasts by a constant; elsewhere the two choices are equal.",
    )


@dataclass(frozen=True)
class ForestOptions:
    """Under randomForestSRC's names, and resolved as it resolves them."""

    ntree: int = _declare(1000, "r", "Trees for each visit.", _count(1, limits.TREES))
    nodesize: int = _declare(
        5,
        "r",
        "A node splits if it has twice this many rows. More gives smoother forecasts.",
        _count(1),
    )
    mtry: int | None = _declare(
        None,
        "r",
        "Columns tried at each split. By default, the square root of their number.",
        _count(-LARGEST_R_INTEGER),
    )
    bootstrap: Bootstrap = _declare(
        "by.root",
        "r",
        "Whether trees resample. by.root draws each tree's rows, and none gives it every row.",
    )
    samptype: SampleType = _declare(
        "swr",
        "r",
        "Draw with replacement (swr) or without (swor). Without, a tree has 63.2% of the rows.",
    )
    na_action: NaAction = _declare(
        "na.omit",
        "r",
        "Keep subjects who lack a covariate, and treat them as R does. na.omit uses them for B "
        "but not for the forest, and na.impute for both.",
    )
    nsplit: int = _declare(10, "rf_params", "cuts tried in a column, or 0 for all", _count(0))
    nodedepth: int | None = _declare(None, "rf_params", "the depth at which trees stop", _depth)
    sampsize: int | Callable[[int], float] | None = _declare(
        None, "rf_params", "rows for each tree, or a function of their number", _sample_size
    )
    ytry: int | None = _declare(None, "rf_params", "items scored at each split", _truncated)
    seed: int | None = _declare(None, "rf_params", "one seed for every forest", _forest_seed)

    def draw_seed(self, stream: Any) -> int:
        """The forest's seed. R draws one uniform for it unless rf_params fixes it."""
        return self.seed or round(1 + 999999 * float(stream.runif(1)[0]))

    def columns_to_try(self, offered: int, kept: int) -> int:
        """R's default counts the columns offered, even those dropped for being empty."""
        return min(max(math.isqrt(offered) if self.mtry is None else self.mtry, 1), kept)

    def targets_to_try(self, targets: int) -> int:
        if self.ytry is not None and self.ytry > targets > 1:
            raise InputError(f"ytry is {self.ytry}, but there are only {targets} items")
        return min(self.ytry or targets, targets)

    def bag_size(self, rows: int) -> int:
        if self.bootstrap == "none":
            return rows
        if self.sampsize is None:
            return rows if self.samptype == "swr" else round(0.632 * rows)
        wanted = self.sampsize(rows) if callable(self.sampsize) else self.sampsize
        size = as_count(wanted, "sampsize", 1, limits.TABLE_ROWS)
        return size if self.samptype == "swr" else min(size, rows)


@dataclass(frozen=True)
class Options:
    linear: LinearOptions = field(default_factory=LinearOptions)
    forest: ForestOptions = field(default_factory=ForestOptions)
    learner: LearnerName | Regressor = _declare(
        "forest",
        "beyond r",
        "What predicts the stabilised items; blend often forecasts best. forest is R's, linear is "
        "least squares, and blend mixes the forest with a ridge regression. Any scikit-learn "
        "regressor works too, but cannot be saved in a model file.",
        _learner,
    )

    def by_name(self) -> dict[str, Any]:
        holders = {type(it): it for it in (self, self.linear, self.forest)}
        return {name: getattr(holders[it.holder], name) for name, it in DECLARED.items()}

    def departures(self) -> dict[str, Any]:
        """The options that are not at their defaults, which are R's and never change."""
        return {name: it for name, it in self.by_name().items() if it != DECLARED[name].default}


@dataclass(frozen=True)
class Declaration:
    holder: type
    name: str
    kind: Any
    default: Any
    place: Place
    explanation: str
    check: Check | None

    @property
    def choices(self) -> tuple[str, ...]:
        literals = [it for it in (self.kind, *get_args(self.kind)) if get_origin(it) is Literal]
        return get_args(literals[0]) if literals else ()

    def checked(self, value: Any) -> Any:
        name = self.name if self.place == "rf_params" else option(self.name)
        if self.check is not None:
            return self.check(value, name)
        check_choice(name, value, self.choices)
        return value


DECLARED = {
    it.name: Declaration(holder, it.name, it.type, it.default, *it.metadata["declared"])
    for holder in (ForestOptions, Options, LinearOptions)
    for it in dataclasses.fields(holder)
    if it.metadata
}


def declared_in(*places: Place) -> list[str]:
    return [name for name, it in DECLARED.items() if it.place in places]


ARGUMENTS = [*declared_in("r"), "rf_params", *declared_in("beyond r")]


def options_among(arguments: Mapping[str, Any]) -> Options:
    """The options among a function's `locals()`, checked."""
    return fit_options({name: arguments[name] for name in ARGUMENTS if name in arguments})


def fit_options(given: Mapping[str, Any], other_arguments: Iterable[str] = ()) -> Options:
    """Checked options. `rf_params` overrides the others, and None stands for the default.

    A mistyped name may also have meant one of the caller's `other_arguments`.
    """
    named = dict(given)
    named |= _forest_entries(named.pop("rf_params", None))
    values: dict[type, dict[str, Any]] = {Options: {}, LinearOptions: {}, ForestOptions: {}}
    for name, value in named.items():
        if name not in DECLARED:
            guess = nearest(name, dict.fromkeys([*ARGUMENTS, *DECLARED, *other_arguments]))
            raise InputError(
                f"there is no option {name!r}{guess} The options are {', '.join(ARGUMENTS)}"
            )
        if value is not None:
            values[DECLARED[name].holder][name] = DECLARED[name].checked(value)
    linear, forest = LinearOptions(**values[LinearOptions]), ForestOptions(**values[ForestOptions])
    return Options(linear, forest, **values[Options])


def _forest_entries(rf_params: Any) -> dict[str, Any]:
    if not isinstance(rf_params, Mapping | None):
        raise InputError(f'rf_params must be a mapping, such as {{"nsplit": 0}}, not {rf_params!r}')
    entries = {str(name).replace(".", "_"): value for name, value in (rf_params or {}).items()}
    supported = [name for name, it in DECLARED.items() if it.holder is ForestOptions]
    if unknown := [name for name in entries if name not in supported]:
        raise InputError(
            f"rf_params: {quoted(unknown)} is not supported. Supported: {', '.join(supported)}. "
            "For any other rfsrc option, use the bridge to R: r_reference.refine_fit"
        )
    return entries
