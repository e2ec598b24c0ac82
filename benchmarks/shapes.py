"""The sizes of the paper's three cohorts, simulated, with age and sex as covariates."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

from refine_py import Study, read_study, simulate_study


@dataclass(frozen=True)
class Shape:
    subjects: int
    items: int
    visits: int
    top_score: int | None

    def complete(self) -> pd.DataFrame:
        """A table in which nobody misses a visit."""
        table = simulate_study(3 * self.subjects, self.items, self.visits, self.top_score)
        rows = table["id"].value_counts(sort=False)
        return table[table["id"].isin(rows.index[rows > self.visits][: self.subjects])]

    def study(self) -> Study:
        table = simulate_study(self.subjects, self.items, self.visits, self.top_score)
        return read_study(table, id="id", visit="week", items="item*", covariates="age,sex")


PAPER = {
    "NAPLS-3": Shape(309, 19, 7, 6),
    "STAR*D": Shape(3697, 16, 5, 3),
    "ABCD": Shape(3114, 11, 3, None),
}
SHAPES = PAPER | {
    "STAR*D x10": Shape(37000, 16, 5, 3),
    "continuous": Shape(3697, 16, 5, None),
    "continuous x10": Shape(37000, 16, 5, None),
}
