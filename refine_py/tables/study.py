"""A study ready to fit: its cohort, its recipe, and an account of who was left out."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from refine_py.base.arrays import Bools, Floats, Ints
from refine_py.base.checks import check_choice
from refine_py.base.names import Names, as_names
from refine_py.base.wording import counted, listing, option
from refine_py.core.cohort import Cohort, Visit
from refine_py.errors import DroppedRowsWarning, InputError, Notice, collect_notices, warn
from refine_py.tables.files.sheet import FileOptions
from refine_py.tables.imputation import learn_imputer
from refine_py.tables.layouts.records import Records, Request, read_records
from refine_py.tables.layouts.rows import is_missing, shown
from refine_py.tables.recipe import Recipe, learn_levels

INCOMPLETE = ("drop", "impute", "error")


@dataclass(frozen=True)
class Account:
    """One visit's rows: those used, and why the others were not. It holds no ids."""

    visit: str
    rows: int
    used: int
    imputed: int
    incomplete: int
    no_baseline: int
    # How many incomplete rows lack each column.
    blamed: dict[str, int]


def accounting_table(accounts: tuple[Account, ...]) -> pd.DataFrame:
    table = pd.DataFrame(accounts, columns=list(Account.__annotations__)).set_index("visit")
    table["blamed"] = [
        listing((f"{name} ({count})" for name, count in account.blamed.items()), 5)
        for account in accounts
    ]
    return table


@dataclass(frozen=True, eq=False)
class Study:
    """A validated study. Pass it to `refine_fit`, or give R its `Y0`, `followups` and `z_idx`."""

    records: Records = field(repr=False)
    recipe: Recipe = field(repr=False)
    cohort: Cohort = field(repr=False)
    # The record of each row of the cohort's baseline.
    subjects: Ints = field(repr=False)
    accounts: tuple[Account, ...]
    missing_covariates: str
    _left_out: list[tuple[str, str, str]] = field(repr=False)
    # The warnings given while reading.
    notices: tuple[Notice, ...] = field(default=(), repr=False)

    @property
    def ids(self) -> list[str]:
        """The id of each row of `Y0`. A key of several columns is joined with `/`."""
        return shown(self.records.keys[self.subjects])

    @property
    def items(self) -> list[str]:
        return list(self.recipe.layout.items)

    @property
    def baseline(self) -> str:
        return self.recipe.layout.baseline

    @property
    def visits(self) -> list[str]:
        """The follow-up visits, in order."""
        return [visit.label for visit in self.cohort.visits]

    @property
    def Y0(self) -> pd.DataFrame:
        index = pd.Index(self.ids, name="id")
        return pd.DataFrame(self.cohort.baseline, index, list(self.cohort.columns.names))

    @property
    def followups(self) -> list[dict[str, Any]]:
        return [
            {"Yt": pd.DataFrame(visit.values, columns=list(visit.items)), "idx0": visit.rows.copy()}
            for visit in self.cohort.visits
        ]

    @property
    def z_idx(self) -> list[int]:
        return list(self.cohort.columns.z_idx)

    @property
    def y(self) -> pd.DataFrame:
        """The follow-ups as `RefineRegressor` takes them: (visit, item) columns beside `Y0`."""
        blocks = {
            visit.label: pd.DataFrame(visit.values, visit.rows, list(visit.items))
            for visit in self.cohort.visits
        }
        wide = pd.concat(blocks, axis=1, names=["visit", "item"])
        return wide.reindex(range(len(self.subjects))).set_axis(self.Y0.index)

    @property
    def accounting(self) -> pd.DataFrame:
        """By visit: the rows used, the rows left out, and the columns to blame."""
        return accounting_table(self.accounts)

    @property
    def left_out(self) -> pd.DataFrame:
        """Each row that was left out, with the reason."""
        return pd.DataFrame(self._left_out, columns=["id", "visit", "reason"])

    def __str__(self) -> str:
        size = f"{counted(len(self.subjects), 'subject')}, {counted(len(self.items), 'item')}"
        return f"Study of {size}\n{self.accounting.to_string()}"


def read_study(
    data: Any,
    *,
    id: Names = None,
    visit: str | None = None,
    items: Names = None,
    covariates: Names = None,
    categorical: Names = None,
    covariates_file: Any = None,
    baseline: object = None,
    visits: Names = None,
    pattern: str | None = None,
    mapping: Any = None,
    missing: Any = None,
    keep: str | None = None,
    incomplete: str = "drop",
    missing_covariates: str = "drop",
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
    sheet: str | None = None,
) -> Study:
    """Read a study from a file or data frame, or from a list or `{visit: table}` of them.

    A long table needs `visit`, a wide one `pattern` or `mapping`. Each argument has the meaning of
    the command line's flag of the same name, given in docs/input.md.
    """
    if keep is not None:
        check_choice(option("keep"), keep, ("first", "last"))
    request = Request(
        id=as_names(id),
        visit=visit,
        items=as_names(items),
        covariates=as_names(covariates),
        categorical=as_names(categorical),
        covariates_file=covariates_file,
        baseline=None if baseline is None else str(baseline),
        visits=as_names(visits),
        pattern=pattern,
        mapping=mapping,
        missing=as_names(missing),
        keep=keep,
        file=FileOptions(sep, decimal, encoding, sheet),
    )
    with collect_notices() as notices:
        study = prepare(read_records(data, request), incomplete, missing_covariates)
    return replace(study, notices=tuple(notices))


class _Ledger:
    """Decides which rows are complete enough to use, and keeps the account."""

    def __init__(self, records: Records, refuse: bool) -> None:
        self.records, self.refuse = records, refuse
        self.accounts: list[Account] = []
        self.left_out: list[tuple[str, str, str]] = []

    def admit(self, visit: Visit, gaps: Bools, imputed: Bools, has_baseline: Bools) -> Bools:
        """`gaps` marks the cells of `visit.items` that are missing even after imputation."""
        names, ids = np.array(visit.items), self.records.keys[visit.rows]
        incomplete = gaps.any(axis=1) & has_baseline
        blamed = Counter(names[np.nonzero(gaps[incomplete])[1]].tolist()).most_common()
        if blamed and self.refuse:
            lacking = shown(ids[incomplete & gaps[:, visit.items.index(blamed[0][0])]])
            kind = "item" if blamed[0][0] in self.records.layout.items else "covariate"
            raise InputError(
                f"visit {visit.label}: {kind} {blamed[0][0]!r} is missing for "
                f"{counted(len(lacking), 'subject')} (ids {listing(lacking)}); "
                f"pass {option('incomplete', 'drop')} to leave them out of this visit"
            )
        strays = self.records.without_baseline.get(visit.label, [])
        self.left_out += [(key, visit.label, "no baseline row") for key in strays]
        self.left_out += [
            (key, visit.label, "incomplete baseline") for key in shown(ids[~has_baseline])
        ]
        self.left_out += [
            (key, visit.label, f"missing {listing(names[row], len(names))}")
            for key, row in zip(shown(ids[incomplete]), gaps[incomplete], strict=True)
        ]
        used = has_baseline & ~incomplete
        account = Account(
            visit=visit.label,
            rows=len(used) + len(strays),
            used=int(used.sum()),
            imputed=int((used & imputed).sum()),
            incomplete=int(incomplete.sum()),
            no_baseline=int((~has_baseline).sum()) + len(strays),
            blamed=dict(blamed),
        )
        if not account.used:
            raise InputError(
                f"visit {visit.label}: no subject can be used: {account.no_baseline} lack a usable "
                f"baseline, and {account.incomplete} are incomplete "
                f"({listing(account.blamed) or 'no item is to blame'}). Leave the visit out with "
                f"{option('visits', ...)}, leave such columns out, or pass "
                f"{option('incomplete', 'impute')}"
            )
        self.accounts.append(account)
        return used


def _filled(answers: Floats, impute: bool) -> Floats:
    learnable = impute and len(answers) and not np.isnan(answers).all(axis=0).any()
    return learn_imputer(answers).fill(answers) if learnable else answers


def prepare(
    records: Records, incomplete: str, missing_covariates: str, draw: Ints | None = None
) -> Study:
    """Learn the recipe and build the cohort, from all subjects or from a `draw` with repeats."""
    check_choice(option("incomplete"), incomplete, INCOMPLETE)
    check_choice("missing_covariates", missing_covariates, ("drop", "keep"))
    layout, impute = records.layout, incomplete == "impute"
    copies = np.bincount(
        np.arange(len(records.keys)) if draw is None else draw, minlength=len(records.keys)
    )
    drawn = np.flatnonzero(copies)
    ledger = _Ledger(records, refuse=incomplete == "error")

    answers = records.answers[drawn]
    needed = layout.covariates if missing_covariates == "drop" else ()
    gaps = np.column_stack(
        [
            np.isnan(_filled(answers, impute)),
            *(is_missing(records.covariates[n][drawn]) for n in needed),
        ]
    )
    everyone = Visit(layout.baseline, (*layout.items, *needed), drawn, answers)
    had_gaps = np.isnan(answers).any(axis=1)
    subjects = drawn[ledger.admit(everyone, gaps, had_gaps, np.ones(len(drawn), dtype=bool))]
    covariates = {name: values[subjects] for name, values in records.covariates.items()}
    levels = {
        n: learn_levels(n, values) for n, values in covariates.items() if values.dtype == object
    }
    recipe = Recipe(layout, levels, learn_imputer(answers), incomplete)
    used = replace(records, answers=records.answers[subjects], covariates=covariates)

    row_of = np.full(len(copies), -1)
    row_of[subjects] = np.arange(len(subjects))
    visits = []
    for recorded in records.visits:
        visit = recorded.subset(copies[recorded.rows] > 0)
        values = _filled(visit.values, impute)
        had_gaps = np.isnan(visit.values).any(axis=1)
        admitted = ledger.admit(visit, np.isnan(values), had_gaps, row_of[visit.rows] >= 0)
        chosen = np.repeat(np.flatnonzero(admitted), copies[visit.rows[admitted]])
        visits.append(Visit(visit.label, visit.items, row_of[visit.rows[chosen]], values[chosen]))

    if dropped := [
        f"{it.incomplete} at visit {it.visit}" for it in ledger.accounts if it.incomplete
    ]:
        blamed = sum((Counter(account.blamed) for account in ledger.accounts), Counter[str]())
        remedy = f". Pass {option('incomplete', 'impute')} to fill scattered missing items"
        warn(
            DroppedRowsWarning,
            f"incomplete rows are left out: {listing(dropped)}. Most often missing: "
            f"{listing((name for name, _ in blamed.most_common()), 3)}"
            + ("" if impute else remedy),
        )
    cohort = Cohort(recipe.columns, recipe.encode(used, impute), tuple(visits))
    accounts = tuple(ledger.accounts)
    return Study(records, recipe, cohort, subjects, accounts, missing_covariates, ledger.left_out)
