"""Subjects in groups, by a column's values."""

from __future__ import annotations

import pandas as pd

from refine_py.base import limits
from refine_py.base.arrays import Bools, Column
from refine_py.tables.files.text import level_key, texts
from refine_py.tables.layouts.visits import natural_order

EVERYONE, BLANK = "(all)", "(blank)"
MOST_GROUPS = 50


def named_groups(values: Column, column: str, most: int | None = MOST_GROUPS) -> dict[str, Bools]:
    """In order, and then those who have no value. No group takes one of our own two names."""
    words = texts(pd.Series(values))
    first = {level_key(word): word for word in pd.unique(words)[::-1]}
    # As for a covariate, spellings count as one group unless nothing else tells the groups apart.
    if len(first.keys() - {""}) > 1:
        words = (
            pd.Series(words)
            .map({word: first[level_key(word)] for word in set(words)})
            .to_numpy(object)
        )
    names = sorted(set(words) - {""})
    limits.check_limit(
        len(names), most or len(names), f"groups of {column!r}", "; put its values in bands"
    )
    found, taken = {}, {EVERYONE, *([BLANK] if "" in words else [])}
    for name in natural_order(names) or names:
        shown = name
        while shown in taken or (shown != name and shown in names):
            shown += " in the data"
        found[shown] = words == name
    return found | ({BLANK: words == ""} if "" in words else {})
