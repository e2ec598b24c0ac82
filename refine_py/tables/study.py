"""A study ready to fit: its cohort, its recipe, and an account of who was left out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from refine_py.base.arrays import Floats, Ints, Table
from refine_py.base.checks import check_choice
from refine_py.base.files import PathLike
from refine_py.base.names import Names, as_names
from refine_py.base.wording import counted, listing, option
from refine_py.core.cohort import Cohort, Visit
from refine_py.errors import DroppedRowsWarning, Notice, collect_notices, warn
from refine_py.tables.accounting import Account, Ledger, accounting_table, remedies
from refine_py.tables.files.sheet import DecimalMark, FileOptions
from refine_py.tables.imputation import learn_imputer
from refine_py.tables.layouts.coding import read_codes
from refine_py.tables.layouts.discovery import read_records
from refine_py.tables.layouts.layout import Records
from refine_py.tables.layouts.request import Request, read_shaping
from refine_py.tables.layouts.rows import is_missing, shown
from refine_py.tables.layouts.wide import read_mapping
from refine_py.tables.layouts.windows import Window
from refine_py.tables.recipe import Recipe, learn_levels
from refine_py.tables.suspects import warn_of_suspects

Incomplete = Literal["drop", "impute", "error"]
Keep = Literal["first", "last"]
INCOMPLETE, KEEP = get_args(Incomplete), get_args(Keep)
# A file's name, or a pandas, Polars or Arrow table.
Source = PathLike | Table
Codes = str | float | Iterable[str | float] | None


@dataclass(frozen=True)
class TableFacts:
    """What a model knows of the table that it was fitted from. For a matrix, nothing."""

    recipe: Recipe | None = None
    accounts: tuple[Account, ...] = ()


@dataclass(frozen=True, eq=False)
class Study:
    """A study from `read_study`: its subjects' answers, and an account of who was left out.

    Pass it wherever data are asked for, or give R its `Y0`, `followups` and `z_idx`.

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
    recipe: Recipe = field(repr=False)
    cohort: Cohort = field(repr=False)
    # The record of each row of the cohort's baseline.
    subjects: Ints = field(repr=False)
    accounts: tuple[Account, ...]
    missing_covariates: str
    _left_out: list[tuple[str, str, str]] = field(repr=False)
    notices: tuple[Notice, ...] = field(default=(), repr=False)

    @property
    def ids(self) -> list[str]:
        """The id of each row of `Y0`. A key of several columns is joined with `/`."""
        return shown(self.records.keys[self.subjects])

    @property
    def items(self) -> list[str]:
        """The names of the questionnaire's items."""
        return list(self.recipe.layout.items)

    @property
    def baseline(self) -> str:
        """The label of the visit that forecasts start from."""
        return self.recipe.layout.baseline

    @property
    def visits(self) -> list[str]:
        """The follow-up visits, in order."""
        return [visit.label for visit in self.cohort.visits]

    @property
    def Y0(self) -> pd.DataFrame:
        """The baseline as numbers: a row for each id, with the items and then the covariates."""
        index = pd.Index(self.ids, name="id")
        return pd.DataFrame(self.cohort.baseline, index, list(self.cohort.columns.names))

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
    data: Source | Sequence[Source] | Mapping[str, Source],
    *,
    id: Names = None,
    visit: str | None = None,
    items: Names = None,
    covariates: Names = None,
    categorical: Names = None,
    covariates_file: Source | None = None,
    baseline: str | float | None = None,
    visits: Names = None,
    pattern: str | None = None,
    mapping: Source | Mapping[str, tuple[str, str]] | None = None,
    missing: Codes = None,
    keep: Keep | None = None,
    incomplete: Incomplete = "drop",
    missing_covariates: Literal["drop", "keep"] = "drop",
    sep: str | None = None,
    decimal: DecimalMark | None = None,
    encoding: str = "utf-8-sig",
    sheet: str | None = None,
    codes: Mapping[str, float] | Source | None = None,
    where: Mapping[str, object] | None = None,
    item_column: str | None = None,
    value_column: str | None = None,
    time: str | None = None,
    windows: Mapping[str, Window] | str | None = None,
) -> Study:
    """Read a study from a file or a data frame, ready for `refine_fit`.

    Say where the visits are in one of three ways: `visit` for a long table, with a row for each
    subject and visit; `pattern` or `mapping` for a wide one, with a row for each subject; or a
    table for each visit. Each argument is also a flag of the command line. Names forgive letter
    case and spaces, and several go in a list or in one text with commas.

    Parameters
    ----------
    data : file name, data frame, or a list or dict of them
        A CSV, Excel, Parquet, Feather, SPSS, Stata, SAS or R file, or a pandas, Polars or Arrow
        table. A list has one for each visit, baseline first, and a dict labels them.
    id : str or list of str
        The column or columns that identify a subject.
    visit : str, optional
        In a long table, the column of visits.
    items : str or list of str
        The questionnaire's items, by name or glob. `!` leaves one out: "cesd*,!cesdTotal".
    covariates : str or list of str, optional
        Baseline columns that inform the forecast, such as "age,sex". Text becomes 0/1 columns.
    categorical : str or list of str, optional
        Covariates whose numbers stand for groups, such as a site.
    covariates_file : file name or data frame, optional
        A second table, with covariates by id.
    baseline : str or number, optional
        The visit to forecast from. By default it is the one called so, or else the first.
    visits : str or list, optional
        The visits to use, in order, baseline first. By default their names give the order.
    pattern : str, optional
        How a wide table's column names are made, such as "{item}_week{visit}".
    mapping : dict, file name or data frame, optional
        For a wide table with irregular names: {column: (item, visit)}, or a table of those three.
    missing : list or str, optional
        Codes that mean a missing answer, such as [777, 999], beside blanks and NA. One written as
        "q*=77" holds for those columns alone.
    keep : {"first", "last"}, optional
        Which row to use where a subject has several at a visit. By default that is an error.
    incomplete : {"drop", "impute", "error"}, default "drop"
        For a row that lacks some items: leave it out, fill them in from the others, or stop.
    missing_covariates : {"drop", "keep"}, default "drop"
        "keep" leaves subjects who lack a covariate to `refine_fit`'s `na_action`, as R does.
    sep : str, optional
        A text file's separator, if it is not a comma, semicolon, tab or bar.
    decimal : {".", ","}, optional
        The decimal mark, where the file leaves it open.
    encoding : str, default "utf-8-sig"
        A text file's encoding, such as "cp1252".
    sheet : str, optional
        The worksheet, or the data frame in an R workspace.
    codes : dict, file name or data frame, optional
        The numbers of answers that come as words, such as {"Not at all": 0, "Several days": 1};
        or a table with the columns answer and code. The model remembers them.
    where : dict, optional
        The rows to use, by their values: {"ANL01FL": "Y", "DTYPE": ""}. "" is a blank, and a list
        allows several values.
    item_column, value_column : str, optional
        For a table with a row for each item, as in CDISC: the columns of the item's code and of
        its answer. `items` then chooses among the codes.
    time : str, optional
        In place of `visit`, a column of days, ages or dates. Dates count in days from each
        subject's first.
    windows : dict, optional
        For `time`, each visit's first time, last time and target: {"week 8": (43, 70, 56)}. None
        leaves an end open. A subject's row that is nearest to the target is used.

    Returns
    -------
    Study
        Print it to see who was used at each visit, and who was not.

    Examples
    --------
    >>> import refine_py as rp
    >>> table = rp.simulate_study(subjects=100, items=3, visits=2)
    >>> study = rp.read_study(table, id="id", visit="week", items="item*", covariates="age,sex")
    >>> study.baseline, study.visits
    ('0', ['4', '8'])
    """
    if keep is not None:
        check_choice(option("keep"), keep, KEEP)
    file = FileOptions(sep, decimal, encoding, sheet)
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
        mapping=None if mapping is None else read_mapping(mapping, file),
        missing=as_names(missing),
        keep=keep,
        file=file,
        codes=read_codes(codes, file),
        shaping=read_shaping(where, item_column, value_column, time, windows),
    )
    with collect_notices() as notices:
        study = prepare(read_records(data, request), incomplete, missing_covariates)
        warn_of_suspects(study.records, study.cohort)
    return replace(study, notices=tuple(notices))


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
    ledger = Ledger(records, incomplete)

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
        warn(
            DroppedRowsWarning,
            f"incomplete rows are left out: {listing(dropped)}. Most often missing: "
            f"{listing((name for name, _ in blamed.most_common()), 3)}"
            + "".join(f". Pass {remedy}" for remedy in remedies(blamed, layout, impute)),
        )
    cohort = Cohort(recipe.columns, recipe.encode(used, impute), tuple(visits))
    accounts = tuple(ledger.accounts)
    return Study(records, recipe, cohort, subjects, accounts, missing_covariates, ledger.left_out)
