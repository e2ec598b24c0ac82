"""The forest's options under R's names, checked and resolved as R resolves them."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from refine_py.base import limits
from refine_py.base.checks import LARGEST_R_INTEGER, as_count, as_number, check_choice
from refine_py.base.r_random import Stream
from refine_py.base.wording import quoted
from refine_py.errors import InputError

SUPPORTED = (
    "ntree", "nodesize", "mtry", "bootstrap", "samptype", "na.action",
    "nsplit", "nodedepth", "sampsize", "ytry", "seed",
)  # fmt: skip


@dataclass(frozen=True)
class ForestOptions:
    ntree: int = 1000
    nodesize: int = 5
    mtry: int | None = None
    bootstrap: str = "by.root"
    samptype: str = "swr"
    na_action: str = "na.omit"
    nsplit: int = 10
    nodedepth: int | None = None
    sampsize: int | Callable[[int], float] | None = None
    ytry: int | None = None
    seed: int | None = None

    def draw_seed(self, stream: Stream) -> int:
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


def forest_options(rf_params: Mapping[str, Any] | None = None, **named: Any) -> ForestOptions:
    """Merge the named arguments with `rf_params`, which overrides them."""
    if not isinstance(rf_params, Mapping | None):
        raise InputError(f'rf_params must be a mapping, such as {{"nsplit": 0}}, not {rf_params!r}')
    extra = dict(rf_params or {})
    unknown = [name for name in extra if name not in (*SUPPORTED, "na_action")]
    if unknown:
        raise InputError(
            f"rf_params: {quoted(unknown)} is not supported. Supported: {', '.join(SUPPORTED)}. "
            "For any other rfsrc option, use the bridge to R: r_reference.refine_fit"
        )
    merged = named | {name.replace(".", "_"): value for name, value in extra.items()}
    given = {name: value for name, value in merged.items() if value is not None}

    for name, allowed in (
        ("bootstrap", ("by.root", "none")),
        ("samptype", ("swr", "swor")),
        ("na_action", ("na.omit", "na.impute")),
    ):
        if name in given:
            check_choice(name, given[name], allowed)
    if "ytry" in given:
        # R truncates this one, and rounds the rest.
        given["ytry"] = int(as_number(given["ytry"], "ytry", 1))
    if "seed" in given:
        size = abs(as_number(given["seed"], "seed"))
        given["seed"] = as_count(size, "the size of rf_params' seed", 1) if size >= 1 else None
    for name, least, most in (
        ("ntree", 1, limits.TREES),
        ("nodesize", 1, LARGEST_R_INTEGER),
        ("nsplit", 0, LARGEST_R_INTEGER),
        ("mtry", -LARGEST_R_INTEGER, LARGEST_R_INTEGER),
        ("nodedepth", -LARGEST_R_INTEGER, LARGEST_R_INTEGER),
        ("sampsize", 1, limits.TABLE_ROWS),
    ):
        if name in given and not (name == "sampsize" and callable(given[name])):
            given[name] = as_count(given[name], name, least, most)
    if given.get("nodedepth", 0) < 0:
        del given["nodedepth"]
    return ForestOptions(**given)
