"""Every option of a fit, declared once: its type, default, check and explanation.

The flags, the docstrings and what a model file or a journal records all follow from these fields.
Only the explicit signatures of `refine_fit` and `RefineRegressor` repeat a name. This module needs
no NumPy, so that `--help` can read it.
"""

import dataclasses
import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, get_args, get_origin

from refine_py.base import limits
from refine_py.base.checks import LARGEST_R_INTEGER, as_count, check_choice
from refine_py.base.stored import Sizes, private, shareable
from refine_py.base.wording import by_front, listing, marked, nearest, option
from refine_py.core import option_checks as checks
from refine_py.core import rfsrc
from refine_py.core.learners.registry import LearnerName
from refine_py.core.option_checks import Check, Regressor
from refine_py.errors import InputError, ModelFileError

Bootstrap = Literal["by.root", "none", "by.user"]
SampleType = Literal["swr", "swor"]
NaAction = Literal["na.omit", "na.impute"]
ReconstructionName = Literal["ols", "ridge", "aligned", "pooled"]
Decoder = Literal["inverse", "refit"]
Intercept = Literal["restore", "r"]
DropoutRule = Literal["auto", "adjust", "ignore"]
Engine = Literal["python", "r"]
# An argument of R's function, an entry of its `rf_params`, an argument that R lacks, or a value
# that follows from `rf_params`.
Place = Literal["r", "rf_params", "beyond r", "derived"]
# What R does, where the default is something else.
IN_R: dict[str, Any] = {"intercept": "r", "dropout": "ignore"}


def _declare(default: Any, place: Place, explanation: str, check: Check | None = None) -> Any:
    """An option. Without a `check`, its type is a `Literal` of the choices."""
    return field(default=default, metadata={"declared": (place, explanation, check)})


@dataclass(frozen=True)
class LinearOptions:
    ridge: float = _declare(
        1e-6,
        "r",
        "A small penalty, added only if the follow-up items are collinear. It goes on the "
        "diagonal of their cross-products, so that B can still be solved for.",
        checks.not_negative,
    )
    pinv_tol: float | None = _declare(
        None,
        "r",
        "Singular values of B at or under this are dropped. By default only those that are "
        "rounding error are, when B is inverted to give beta.",
        checks.not_negative,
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
        "How beta is found: by inverting B, as in R, or by a regression. refit regresses the "
        "answers on the learner's output, and is one of the paper's ablations.",
    )
    intercept: Intercept = _declare(
        "restore",
        "beyond r",
        "Whether to restore the constant that R loses where B cannot be fully inverted. With r, "
        "some items' forecasts are then off by that constant. Elsewhere the two choices are equal.",
    )


@dataclass(frozen=True)
class ForestOptions:
    """Under randomForestSRC's names, and resolved as it resolves them."""

    ntree: int = _declare(
        1000, "r", "The number of trees for each visit.", checks.count(1, limits.TREES)
    )
    nodesize: int = _declare(
        5,
        "r",
        "A node splits if it has twice this many rows. More gives smoother forecasts.",
        checks.count(1),
    )
    mtry: int | None = _declare(
        None,
        "r",
        "How many columns are tried at each split. By default, the square root of their number.",
        checks.count(-LARGEST_R_INTEGER),
    )
    bootstrap: Bootstrap = _declare(
        "by.root",
        "r",
        "Whether each tree gets a bootstrap sample. by.root draws each tree's rows, none gives it "
        "every row, and by.user takes them from samp in rf_params.",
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
    nsplit: int = _declare(10, "rf_params", "cuts tried in a column, or 0 for all", checks.count(0))
    nodedepth: int | None = _declare(
        None, "rf_params", "the depth at which trees stop", checks.depth
    )
    sampsize: float | Callable[[int], float] | None = _declare(
        None, "rf_params", "rows for each tree, or a function of their number", checks.sample_size
    )
    ytry: int | None = _declare(None, "rf_params", "items scored at each split", checks.truncated)
    seed: int | None = _declare(None, "rf_params", "one seed for every forest", checks.forest_seed)
    splitrule: str | None = _declare(None, "rf_params", '"random" cuts at random', checks.text)
    split_wt: tuple[float, ...] | None = _declare(
        None, "rf_params", "a weight on each column's splits", checks.weights
    )
    samp: Any = _declare(None, "rf_params", "how often each tree draws each row", checks.bags)
    engine: Engine = _declare(
        "python",
        "beyond r",
        "r has randomForestSRC grow the trees, with any of its options. That needs R, but not the "
        "author's code, and the model then saves and predicts without R.",
    )
    third_of_columns: bool = _declare(False, "derived", "rfsrc's own mtry", checks.as_given)
    for_r: dict[str, Any] | None = _declare(
        None, "derived", "what only rfsrc knows", checks.as_given
    )

    def left_to_r(self, targets: int | None = None) -> list[str]:
        """The options that only randomForestSRC can follow, for so many targets if known."""
        names = list(self.for_r or ())
        if "yvar.wt" in names and (self.ytry is None or targets is None or self.ytry >= targets):
            # These weights only steer the draw of `ytry` targets.
            names.remove("yvar.wt")
        if self.splitrule not in rfsrc.OWN_SPLIT_RULES:
            names.append(f"splitrule {self.splitrule!r}")
        return names

    def check_engine(self, targets: int | None = None) -> None:
        if targets and self.splitrule == ("mv" if targets == 1 else "mse"):
            raise InputError('splitrule is "mse" for one item and "mv" for several; leave it out')
        if self.engine == "python" and (names := self.left_to_r(targets)):
            remedy = by_front(
                f"pass {option('engine', 'r')}",
                r="install that package, and use library(refinepy),",
            )
            raise InputError(
                f"rf_params: only randomForestSRC grows trees with {listing(names)}; {remedy} to "
                "have it grow them"
            )

    def draw_seed(self, stream: Any) -> int:
        """The forest's seed. R draws one uniform for it unless rf_params fixes it."""
        return self.seed or round(1 + 999999 * float(stream.runif(1)[0]))

    def columns_to_try(self, offered: int, kept: int) -> int:
        """R's default counts the columns offered, even those dropped for being empty."""
        default = math.ceil(kept / 3) if self.third_of_columns else math.isqrt(offered)
        return min(max(default if self.mtry is None else self.mtry, 1), kept)

    def targets_to_try(self, targets: int) -> int:
        if self.ytry is not None and self.ytry > targets > 1:
            raise InputError(f"ytry is {self.ytry}, but there are only {targets} items")
        return min(self.ytry or targets, targets)

    def bag_size(self, rows: int) -> int:
        if self.bootstrap == "none":
            return rows
        if self.bootstrap == "by.user":
            return int(self.user_bags(rows)[:, 0].sum())
        if self.sampsize is None:
            return rows if self.samptype == "swr" else round(0.632 * rows)
        if callable(self.sampsize):
            wanted = self.sampsize(rows)
        else:
            # R keeps a number as a share of the rows, written with 15 digits.
            wanted = rows * float(f"{self.sampsize / rows:.15g}")
        size = as_count(wanted, "sampsize", 1, limits.TABLE_ROWS)
        return size if self.samptype == "swr" else min(size, rows)

    def user_bags(self, rows: int) -> Any:
        if (given := 0 if self.samp is None else len(self.samp)) != rows:
            raise InputError(
                f"{option('bootstrap', 'by.user')} needs samp in rf_params, with a column for each "
                f"tree and a row for each of the forest's {rows} rows (those with a missing "
                f"covariate are out under na.omit); it has {given}"
            )
        return self.samp

    def column_weights(self, columns: int) -> tuple[float, ...]:
        if self.split_wt is not None and len(self.split_wt) != columns:
            raise InputError(
                f"split.wt needs a weight for each of the {columns} columns that are not empty, "
                f"items first and then covariates; it has {len(self.split_wt)}"
            )
        return self.split_wt or (1.0,) * columns


@dataclass(frozen=True)
class Options:
    linear: LinearOptions = field(default_factory=LinearOptions)
    forest: ForestOptions = field(default_factory=ForestOptions)
    learner: LearnerName | Regressor = _declare(
        "forest",
        "beyond r",
        "The method that learns from the baseline; blend often forecasts best. forest is R's, "
        "linear is least squares, and blend mixes the forest with a ridge regression. "
        "compact is a small formula that imitates the blend, and holds nobody's answers. "
        "Any scikit-learn regressor works too, but cannot be saved in a model file.",
        checks.learner,
    )
    treatment: str | None = _declare(
        None,
        "beyond r",
        "The covariate that holds the treatment arm, whose effect is then not shrunk. It is "
        "estimated by ANCOVA, and is the same for every patient.",
        checks.text,
    )
    interaction: bool = _declare(
        False,
        "beyond r",
        "Let the arm's effect on each item vary with that item's baseline. A treatment often does "
        "more for those who start worse.",
        checks.yes_or_no,
    )
    dropout: DropoutRule = _declare(
        "auto",
        "beyond r",
        "Whether to forecast for all who started (adjust), or for the subjects seen, as R does "
        "(ignore). Adjusting uses the dropouts' earlier answers, and assumes that dropout depends "
        "only on what was seen. auto adjusts a study that has a treatment, or whose dropouts "
        "differ from the others. It never adjusts a fit from R's matrices.",
    )

    def by_name(self) -> dict[str, Any]:
        holders = {type(holder): holder for holder in (self, self.linear, self.forest)}
        return {name: getattr(holders[DECLARED[name].holder], name) for name in DECLARED}

    def recorded(self) -> dict[str, Any]:
        """For JSON. A function is code, and an array may describe participants: both are None."""

        def plain(value: Any) -> Any:
            if isinstance(value, Mapping):
                return {name: plain(entry) for name, entry in value.items()}
            return value if isinstance(value, int | float | str) else None

        weights = self.forest.split_wt
        return plain(self.by_name()) | {"split_wt": weights and list(weights)}

    def departures(self) -> dict[str, Any]:
        """The options that are not at their defaults."""
        return {
            name: value
            for name, value in self.by_name().items()
            if not DECLARED[name].is_default(value)
        }

    def _stored(self) -> "StoredOptions":
        recorded = self.recorded()
        departures = {
            name: recorded[name] for name in self.departures() if recorded[name] is not None
        }
        # Their defaults are not R's, and so may change again.
        departures |= {name: recorded[name] for name in IN_R}
        return StoredOptions(departures, None if isinstance(self.learner, str) else self.learner)

    @staticmethod
    def _stored_class(tag: object) -> type:
        return StoredOptions


@dataclass(frozen=True)
class StoredOptions:
    """Only the departures, so that a new option does not change the file's format."""

    departures: Annotated[dict[str, Any], shareable()]
    # The user's own, which only a pickle can hold.
    learner: Annotated[object | None, private()]

    def _restored(self, sizes: Sizes) -> Options:
        own = {} if self.learner is None else {"learner": self.learner}
        try:
            return fit_options(self.departures | own)
        except InputError as error:
            raise ModelFileError(
                f"its options are damaged, or need a newer release of refine-py: {marked(error)}"
            ) from error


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
        literals = [
            kind for kind in (self.kind, *get_args(self.kind)) if get_origin(kind) is Literal
        ]
        return get_args(literals[0]) if literals else ()

    def is_default(self, value: object) -> bool:
        return value is None if self.default is None else value == self.default

    def checked(self, value: Any) -> Any:
        name = self.name.replace("_", ".") if self.place == "rf_params" else option(self.name)
        if self.check is not None:
            return self.check(value, name)
        check_choice(name, value, self.choices)
        return value


DECLARED = {
    own.name: Declaration(holder, own.name, own.type, own.default, *own.metadata["declared"])
    for holder in (ForestOptions, Options, LinearOptions)
    for own in dataclasses.fields(holder)
    if own.metadata
}


def declared_in(*places: Place) -> list[str]:
    return [name for name, declaration in DECLARED.items() if declaration.place in places]


ARGUMENTS = [*declared_in("r"), "rf_params", *declared_in("beyond r")]
# Under R's names. Python may write their dots as underscores.
OWN_RF_PARAMS = [
    name.replace("_", ".")
    for name in declared_in("r", "rf_params")
    if DECLARED[name].holder is ForestOptions
]
RF_PARAMS = [*OWN_RF_PARAMS, *rfsrc.WITHOUT_EFFECT, *rfsrc.LEFT_TO_R]


def options_among(arguments: Mapping[str, Any]) -> Options:
    """The options among a function's `locals()`, checked."""
    return fit_options({name: arguments[name] for name in ARGUMENTS if name in arguments})


def fit_options(given: Mapping[str, Any], other_arguments: Iterable[str] = ()) -> Options:
    """Checked options. `rf_params` overrides the others, and None stands for the default.

    A mistyped name may also have meant one of the caller's `other_arguments`.
    """
    _refuse_scikit_learns_names(given)
    named = dict(given)
    named |= _forest_entries(named.pop("rf_params", None))
    values: dict[type, dict[str, Any]] = {Options: {}, LinearOptions: {}, ForestOptions: {}}
    for name, value in named.items():
        if name not in DECLARED:
            guess = nearest(name, dict.fromkeys([*ARGUMENTS, *other_arguments]))
            raise InputError(
                f"there is no option {name!r}{guess} The options are {', '.join(ARGUMENTS)}"
            )
        if value is not None:
            values[DECLARED[name].holder][name] = DECLARED[name].checked(value)
    forest = ForestOptions(**values[ForestOptions])
    if forest.bootstrap == "by.user" and forest.samp is not None:
        forest = dataclasses.replace(forest, ntree=forest.samp.shape[1])
    forest.check_engine()
    if values[Options].get("interaction") and "treatment" not in values[Options]:
        raise InputError(f"{option('interaction')} needs {option('treatment', ...)}")
    return Options(LinearOptions(**values[LinearOptions]), forest, **values[Options])


def _refuse_scikit_learns_names(given: Iterable[str]) -> None:
    theirs = rfsrc.FROM_SCIKIT_LEARN
    if advice := [f"for {name!r} use {theirs[name]}" for name in given if name in theirs]:
        raise InputError(f"the forest is R's, not scikit-learn's: {'; '.join(advice)}")


def _forest_entries(rf_params: Any) -> dict[str, Any]:
    """What `rf_params` sets, under our names."""
    if not isinstance(rf_params, Mapping | None):
        raise InputError(f'rf_params must be a mapping, such as {{"nsplit": 0}}, not {rf_params!r}')
    _refuse_scikit_learns_names(rf_params or ())
    entries: dict[str, Any] = {}
    for given, value in (rf_params or {}).items():
        name = str(given).replace("_", ".")
        if name not in RF_PARAMS:
            raise InputError(
                f"rf_params: randomForestSRC has no option {given!r}{nearest(name, RF_PARAMS)}"
            )
        without_effect = (
            isinstance(value, numbers.Real) and rfsrc.WITHOUT_EFFECT_AT.get(name) == value
        )
        if name in OWN_RF_PARAMS:
            entries[name.replace(".", "_")] = value
            entries |= rfsrc.WHEN_REMOVED.get(name, {}) if value is None else {}
        elif name in rfsrc.LEFT_TO_R and value is not None and not without_effect:
            entries.setdefault("for_r", {})[name] = value
    return entries
