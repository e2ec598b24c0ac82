"""An evaluation's results, and their summary."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import pandas as pd

from refine_py.base.access import OWNER, Access
from refine_py.base.files import Guard, PathLike
from refine_py.base.outputs import Kind
from refine_py.base.wording import Message, counted, marked
from refine_py.core.codebook import Codebook
from refine_py.errors import Notice
from refine_py.evaluation.trial import METRICS, Outcome
from refine_py.tables.files.csv_output import write_csv
from refine_py.tables.participants import Participants

REFERENCE = "refine"
ALL_VISITS = "(all)"
Statistic = Literal[
    "resamples", "mean", "lower", "upper", "difference", "difference_lower", "difference_upper"
]


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The scores from `evaluate`.

    Attributes
    ----------
    results : DataFrame
        A row for each method, resample and visit. `forward` is the correlation of forecasts with
        answers, `backward` how well the answers recover the method's view of the baseline, and
        `cosine` how much each item's forecast rests on that same item. A failure's scores are NaN.
    failures : DataFrame
        Each resample on which a method failed, and why.
    missing : dict
        The built-in methods that could not run, with the reason.
    seed : int
        The number that reproduces the draws.

    Examples
    --------
    >>> import refine_py as rp
    >>> study = rp.read_study(rp.simulate_study(100, 3), id="id", visit="week", items="item*")
    >>> result = rp.evaluate(study, "refine,ridge", resamples=2, ntree=20, seed=1, n_jobs=1)
    >>> list(result.results)[3:]
    ['forward', 'backward', 'cosine', 'r2', 'seconds']
    """

    results: pd.DataFrame
    failures: pd.DataFrame
    missing: dict[str, str]
    seed: int
    _codebook: Codebook = field(default=Codebook(), repr=False)
    _participants: Participants | None = field(default=None, repr=False)
    _notices: tuple[Notice, ...] = field(default=(), repr=False)
    _options: str = field(default="", repr=False)
    _access: Access = field(default=OWNER, repr=False)
    # By visit, why its scores may not be shared.
    _withheld: dict[str, str] | None = field(default=None, repr=False)

    @property
    def withheld(self) -> dict[str, str]:
        """The visits that the page and the plots leave out, each with the reason."""
        return dict(self._withheld or {})

    @property
    def shareable(self) -> Evaluation:
        """Without those visits, and without the failures' own words, which may quote the data."""
        results = self.results[~self.results["visit"].isin(self.withheld)]
        if results.empty:
            results = self.results.assign(**dict.fromkeys(self._metrics, math.nan))
        return replace(self, results=results, failures=self.failures.assign(error=""))

    @property
    def participants(self) -> Participants | None:
        """Whom the methods were tried on, if that was stored with the result."""
        return self._participants

    @property
    def warnings(self) -> tuple[Notice, ...]:
        """Those that were given, each with its `category` and `message`."""
        return self._notices

    @property
    def options(self) -> str:
        """REFINE's options, as far as they are not R's defaults."""
        return self._options

    @property
    def wording(self) -> Codebook:
        """Its `title(column)` and `visit(label)` give the wording."""
        return self._codebook

    @property
    def _metrics(self) -> list[str]:
        return [*METRICS, *(name for name in self.results if name.endswith(": r2"))]

    @property
    def methods(self) -> list[str]:
        """The methods that ran, in order."""
        return list(self.results["method"].unique())

    @property
    def visits(self) -> list[str]:
        """The labels of the visits that were scored."""
        return list(self.results["visit"].unique())

    def summary(self) -> pd.DataFrame:
        """Each score's mean, and its paired difference from REFINE.

        Returns
        -------
        DataFrame
            A row for each method, visit and metric. Intervals hold the middle 95% of the resamples.
            The visit "(all)" is the mean over visits, and the sum for seconds.

        Examples
        --------
        >>> import refine_py as rp
        >>> study = rp.read_study(rp.simulate_study(100, 3), id="id", visit="week", items="item*")
        >>> result = rp.evaluate(study, "refine,ridge", resamples=2, ntree=20, seed=1, n_jobs=1)
        >>> list(result.summary())[:5]
        ['method', 'visit', 'metric', 'resamples', 'mean']
        """
        by_trial = self.results.groupby(["method", "resample"], sort=False)
        overall = (
            by_trial[self._metrics].mean().assign(seconds=by_trial["seconds"].sum(min_count=1))
        )
        rows = pd.concat([self.results, overall.reset_index().assign(visit=ALL_VISITS)])
        values = rows.melt(["method", "resample", "visit"], self._metrics, "metric")
        keys = ["resample", "visit", "metric"]
        reference = values[values["method"] == REFERENCE].set_index(keys)["value"]
        values["difference"] = (
            values["value"] - values.join(reference.rename("own"), on=keys)["own"]
        )
        groups = values.groupby(["method", "visit", "metric"], sort=False)
        columns = {"resamples": groups["value"].count()}
        for source, names in (
            ("value", ("mean", "lower", "upper")),
            ("difference", ("difference", "difference_lower", "difference_upper")),
        ):
            statistics = (
                groups[source].mean(),
                groups[source].quantile(0.025),
                groups[source].quantile(0.975),
            )
            columns |= dict(zip(names, statistics, strict=True))
        return pd.DataFrame(columns).reset_index()

    def overview(self, column: Statistic = "mean") -> pd.DataFrame:
        """One statistic of `summary`, over all visits.

        Parameters
        ----------
        column : str, default "mean"
            Or "lower", "upper", "difference", "difference_lower", "difference_upper", "resamples".

        Returns
        -------
        DataFrame
            A row for each method, and a column for each metric.

        Examples
        --------
        >>> import refine_py as rp
        >>> study = rp.read_study(rp.simulate_study(100, 3), id="id", visit="week", items="item*")
        >>> result = rp.evaluate(study, "refine,ridge", resamples=2, ntree=20, seed=1, n_jobs=1)
        >>> float(result.overview("difference").loc["refine", "r2"])
        0.0
        """
        summary = self.summary()
        overall = summary[summary["visit"] == ALL_VISITS]
        table = overall.pivot(index="method", columns="metric", values=column)
        return table.loc[self.methods, self._metrics].rename_axis(columns=None)

    def failure_counts(self) -> pd.Series:
        """How often each method failed.

        Returns
        -------
        Series
            The number of resamples, by method.

        Examples
        --------
        >>> import refine_py as rp
        >>> study = rp.read_study(rp.simulate_study(100, 3), id="id", visit="week", items="item*")
        >>> result = rp.evaluate(study, "refine,ridge", resamples=2, ntree=20, seed=1, n_jobs=1)
        >>> result.failure_counts().tolist()
        [0, 0]
        """
        return self.failures["method"].value_counts().reindex(self.methods, fill_value=0)

    def write(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write results.csv, summary.csv and failures.csv. They are exact, so participants' data.

        Parameters
        ----------
        folder : str or Path
            Where to put them. It is made if need be.
        overwrite : bool, default False
            Replace files of these names even if refine-py did not write them, or they were changed.

        Examples
        --------
        >>> import refine_py as rp
        >>> study = rp.read_study(rp.simulate_study(100, 3), id="id", visit="week", items="item*")
        >>> result = rp.evaluate(study, "refine,ridge", resamples=2, ntree=20, seed=1, n_jobs=1)
        >>> result.write("scores")
        """
        outputs = table_outputs(Path(folder))
        with Guard(overwrite, access=self._access).replacing_all(outputs) as scratches:
            for table, path in zip(self._tables(), outputs, strict=True):
                write_csv(table, scratches[path])

    def _tables(self) -> list[pd.DataFrame]:
        return [self.results, self.summary(), self.failures]

    def __str__(self) -> str:
        table = self.overview().assign(failed=self.failure_counts())
        resamples = counted(self.results["resample"].nunique(), "resample")
        lines = [f"Means over {resamples} and all visits (seed {self.seed})"]
        lines.append(table.to_string(float_format="{:.3f}".format, na_rep="-"))
        firsts = self.failures.drop_duplicates("method")
        lines += [
            f"{row.method} failed, first with {marked(row.error)}" for row in firsts.itertuples()
        ]
        lines += [f"Not run: {name}: {reason}" for name, reason in self.missing.items()]
        return Message("\n".join(lines))


def table_outputs(folder: Path) -> dict[Path, Kind]:
    return {
        folder / f"{name}.csv": Kind.EVALUATION_TABLE for name in ("results", "summary", "failures")
    }


def collect(
    outcomes: Iterable[Outcome],
    methods: Sequence[str],
    visits: Sequence[str],
    missing: dict[str, str],
    seed: int,
    totals: Sequence[str] = (),
) -> Evaluation:
    """Outcomes in a fixed order, whichever finished first."""
    distinct = {(methods.index(outcome.method), outcome.resample): outcome for outcome in outcomes}
    ordered = [distinct[key] for key in sorted(distinct)]
    metrics = [*METRICS, *(f"{name}: r2" for name in totals)]
    blank = [[math.nan] * len(metrics)] * len(visits)
    rows = [
        (outcome.method, outcome.resample, visit, *scores)
        for outcome in ordered
        for visit, scores in zip(visits, outcome.scores or blank, strict=True)
    ]
    failed = (outcome for outcome in ordered if outcome.error is not None)
    failures = [(outcome.method, outcome.resample, outcome.error) for outcome in failed]
    return Evaluation(
        pd.DataFrame(rows, columns=["method", "resample", "visit", *metrics]),
        # As objects, the errors keep each front's words.
        pd.DataFrame(failures, columns=["method", "resample", "error"], dtype=object).astype(
            {"resample": int, "method": str}
        ),
        missing,
        seed,
    )
