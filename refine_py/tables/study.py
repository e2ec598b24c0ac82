"""A study ready to fit: its cohort, its recipe, and an account of who was left out."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, get_args

import numpy as np
import pandas as pd

from refine_py.base.arrays import Bools, Floats, Ints
from refine_py.base.checks import check_choice
from refine_py.base.wording import counted, listing, option
from refine_py.core.cohort import Cohort, Visit
from refine_py.errors import DroppedRowsWarning, Notice, TableWarning, warn
from refine_py.tables.accounting import Account, Ledger, accounting_table, remedies
from refine_py.tables.arguments import Incomplete
from refine_py.tables.baseline import baseline_table
from refine_py.tables.files.dictionaries import codebook_table
from refine_py.tables.imputation import learn_imputer
from refine_py.tables.layouts.records import Records
from refine_py.tables.layouts.rows import is_missing, shown
from refine_py.tables.recipe import Preprocessing, learn_levels, reference_first


@dataclass(frozen=True, eq=False)
class Study:
    """A study from `read_study`: its subjects' answers, and an account of who was left out.

    Pass it wherever data are asked for, or give R its `Y0`, `followups` and `z_idx`. Those keep
    their blanks, as NaN, which R cannot fit; read the study with `incomplete="drop"` for R.

    Attributes
    ----------
    missing_covariates : {"drop", "keep"}
        As given to `read_study`.
    notices : tuple
        The warnings given while reading.
    records, recipe, cohort, subjects, accounts
        Internal: the rows as read, their encoding, the matrices, and the rows of `accounting`.

    Examples
    --------
    >>> import refine_py as rp
    >>> study = rp.read_study(rp.simulate_study(100, 3), id="id", visit="week", items="item*")
    >>> study.Y0.shape, study.y.shape
    ((100, 3), (100, 9))
    """

    records: Records = field(repr=False)
    recipe: Preprocessing = field(repr=False)
    cohort: Cohort = field(repr=False)
    # The record of each row of the cohort's baseline.
    subjects: Ints = field(repr=False)
    accounts: tuple[Account, ...]
    missing_covariates: str
    _left_out: list[tuple[str, str, str]] = field(repr=False)
    notices: tuple[Notice, ...] = field(default=(), repr=False)

    @property
    def ids(self) -> list[Any]:
        """The id of each row of `Y0`. A key of several columns is one text, joined with `/`."""
        return self._index.tolist()

    @property
    def _index(self) -> pd.Index:
        return self.records.own_ids(shown(self.records.keys[self.subjects])).rename("id")

    @property
    def items(self) -> list[str]:
        """The names of the questionnaire's items."""
        return list(self.recipe.spec.items)

    @property
    def baseline(self) -> str:
        """The label of the visit that forecasts start from."""
        return self.recipe.spec.baseline

    @property
    def visits(self) -> list[str]:
        """The follow-up visits, in order."""
        return self.cohort.labels

    @property
    def Y0(self) -> pd.DataFrame:
        """The baseline as numbers: a row for each id, with the items and then the covariates."""
        return pd.DataFrame(self.cohort.baseline, self._index, list(self.cohort.columns.names))

    @property
    def followups(self) -> list[dict[str, Any]]:
        """For each later visit, its answers "Yt" and their rows of `Y0`, "idx0", from 0."""
        return [
            {"Yt": pd.DataFrame(visit.values, columns=list(visit.items)), "idx0": visit.rows.copy()}
            for visit in self.cohort.visits
        ]

    @property
    def z_idx(self) -> list[int]:
        """The columns of `Y0` that are covariates, from 0."""
        return list(self.cohort.columns.z_idx)

    @property
    def y(self) -> pd.DataFrame:
        """The follow-ups as `RefineRegressor` takes them: (visit, item) columns beside `Y0`."""
        blocks = {
            visit.label: pd.DataFrame(visit.values, visit.rows, list(visit.items))
            for visit in self.cohort.visits
        }
        wide = pd.concat(blocks, axis=1, names=["visit", "item"])
        return wide.reindex(range(len(self.subjects))).set_axis(self._index)

    @property
    def accounting(self) -> pd.DataFrame:
        """By visit: the rows used, the rows left out, and the columns to blame."""
        return accounting_table(self.accounts)

    @property
    def left_out(self) -> pd.DataFrame:
        """Each row that was left out, with the reason."""
        table = pd.DataFrame(self._left_out, columns=["id", "visit", "reason"])
        ids, visits = table["id"].tolist(), table["visit"].tolist()
        return table.assign(id=self.records.own_ids(ids), visit=self.records.own_visits(visits))

    @property
    def codebook(self) -> pd.DataFrame:
        """Each column's wording, choices and scale. Edit it, and pass it back as `codebook`."""
        spec = self.recipe.spec
        visits = [self.baseline, *self.visits]
        return codebook_table(spec.codebook.filled(self.cohort), spec, self.recipe.levels, visits)

    def describe(self, by: str | None = None) -> pd.DataFrame:
        """The baseline characteristics of everyone who has a baseline row, used or not.

        Parameters
        ----------
        by : str, optional
            A covariate, an item or the site, such as the arm. Each group gets a column.

        Returns
        -------
        DataFrame
            By (variable, statistic), with the column "(all)". A measure has its `mean`, `sd`,
            `median`, `q1` and `q3`; a covariate with few values has a count of each, such as
            `n: male`; and both have the count of those `missing`.

        Examples
        --------
        >>> import refine_py as rp
        >>> table = rp.simulate_study(subjects=100, items=2)
        >>> study = rp.read_study(table, id="id", visit="week", items="item*", covariates="age,sex")
        >>> list(study.describe(by="sex"))
        ['(all)', 'female', 'male']
        """
        return baseline_table(self.records, self.recipe.spec.codebook, by)

    def __str__(self) -> str:
        size = f"{counted(len(self.subjects), 'subject')}, {counted(len(self.items), 'item')}"
        return f"Study of {size}\n{self.accounting.to_string()}"


def _filled(answers: Floats, impute: bool) -> Floats:
    learnable = impute and len(answers) and not np.isnan(answers).all(axis=0).any()
    return learn_imputer(answers).fill(answers) if learnable else answers


def _gaps(answers: Floats, incomplete: str) -> Bools:
    """The blanks that cost a row its place."""
    blank = np.isnan(answers)
    return blank & blank.all(axis=1, keepdims=True) if incomplete == "use" else blank


def _factors(recipe: Preprocessing, baseline: Floats) -> tuple[tuple[int, ...], ...]:
    """The columns of each text covariate, and each covariate that has just two numbers."""
    found = []
    for name, columns in recipe.covariate_columns.items():
        values = baseline[:, columns]
        if columns and (name in recipe.levels or len(np.unique(values[~np.isnan(values)])) == 2):
            found.append(columns)
    return tuple(found)


def prepare(
    records: Records, incomplete: str, missing_covariates: str, draw: Ints | None = None
) -> Study:
    """Learn the recipe and build the cohort, from all subjects or from a `draw` with repeats."""
    check_choice(option("incomplete"), incomplete, get_args(Incomplete))
    check_choice("missing_covariates", missing_covariates, ("drop", "keep"))
    spec, impute = records.spec, incomplete == "impute"
    copies = np.bincount(
        np.arange(len(records.keys)) if draw is None else draw, minlength=len(records.keys)
    )
    drawn = np.flatnonzero(copies)
    ledger = Ledger(records, incomplete)

    answers = records.answers[drawn]
    needed = spec.covariates if missing_covariates == "drop" and incomplete != "use" else ()
    gaps = np.column_stack(
        [
            _gaps(_filled(answers, impute), incomplete),
            *(is_missing(records.covariates[n][drawn]) for n in needed),
        ]
    )
    everyone = Visit(spec.baseline, (*spec.items, *needed), drawn, answers)
    had_gaps = np.isnan(answers).any(axis=1)
    for values in records.covariates.values() if incomplete == "use" else ():
        had_gaps |= is_missing(values[drawn])
    subjects = drawn[ledger.admit(everyone, gaps, had_gaps, np.ones(len(drawn), dtype=bool))]
    covariates = {name: values[subjects] for name, values in records.covariates.items()}
    levels = {
        n: reference_first(learn_levels(n, values), spec.codebook[n])
        for n, values in covariates.items()
        if values.dtype == object
    }
    recipe = Preprocessing(spec, levels, learn_imputer(answers), incomplete)
    used = replace(records, answers=records.answers[subjects], covariates=covariates)

    row_of = np.full(len(copies), -1)
    row_of[subjects] = np.arange(len(subjects))
    visits = []
    for recorded in records.visits:
        visit = recorded.subset(copies[recorded.rows] > 0)
        values = _filled(visit.values, impute)
        had_gaps = np.isnan(visit.values).any(axis=1)
        admitted = ledger.admit(visit, _gaps(values, incomplete), had_gaps, row_of[visit.rows] >= 0)
        chosen = np.repeat(np.flatnonzero(admitted), copies[visit.rows[admitted]])
        imputed = np.isnan(visit.values[chosen]) if impute else None
        rows = row_of[visit.rows[chosen]]
        unused = row_of[visit.rows[~admitted]]
        used_part = Visit(visit.label, visit.items, rows, values[chosen], imputed)
        visits.append(replace(used_part, unused=tuple(unused[unused >= 0].tolist())))

    if dropped := [
        f"{account.incomplete} at visit {account.visit}"
        for account in ledger.accounts
        if account.incomplete
    ]:
        blamed = sum((Counter(account.blamed) for account in ledger.accounts), Counter[str]())
        warn(
            DroppedRowsWarning,
            f"incomplete rows are left out: {listing(dropped)}.{ledger.share_lost()} "
            "Most often missing: "
            f"{listing((name for name, _ in blamed.most_common()), 3)}"
            + "".join(
                f". Pass {remedy}"
                for remedy in remedies(blamed, spec, ledger.fillable, ledger.lost > 0)
            ),
        )
    baseline, sites = recipe.encode(used, impute), records.sites
    imputed = (
        np.pad(np.isnan(used.answers), ((0, 0), (0, baseline.shape[1] - len(spec.items))))
        if impute
        else None
    )
    sites = None if sites is None else sites[subjects]
    if sites is not None and len(set(sites)) < 2:
        warn(
            TableWarning,
            f"{spec.site!r} is the same for every subject, so no site is left out",
            shareable=True,
        )
        sites = None
    cohort = Cohort(
        recipe.columns,
        baseline,
        tuple(visits),
        records.keys[subjects],
        sites,
        imputed,
        recipe.terms,
        uses_blanks=incomplete == "use",
        keeps_covariates=missing_covariates == "keep",
        factors=() if "rare-levels" in spec.accept else _factors(recipe, baseline),
    )
    accounts = tuple(ledger.accounts)
    return Study(records, recipe, cohort, subjects, accounts, missing_covariates, ledger.left_out)
