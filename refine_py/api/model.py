"""The model as users hold it: R's fields, labelled tables, forecasts from files, and saving."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from refine_py.base.arrays import Floats, Ints
from refine_py.base.checks import check_choice
from refine_py.base.files import PathLike, replacing
from refine_py.base.names import Names, as_names
from refine_py.base.wording import Message, counted, listing, marked, option, quoted
from refine_py.core.assessment.accuracy import MEASURES, Accuracy, defined_mean
from refine_py.core.assessment.uncertainty import (
    DEFAULT_RESAMPLES,
    Uncertainty,
    assess_coefficients,
)
from refine_py.core.fit import Model, VisitModel, predict
from refine_py.core.fitting import measure, training_data
from refine_py.core.learners.others import Learner
from refine_py.core.totals import scores_at, with_totals
from refine_py.errors import InputError
from refine_py.model_file.reading import read_model
from refine_py.model_file.writing import check_savable, write_model
from refine_py.tables.files.sheet import FileOptions
from refine_py.tables.layouts.rows import shown
from refine_py.tables.new_subjects import read_new_subjects, recipe_for
from refine_py.tables.study import INCOMPLETE, accounting_table


class RefineModel(Model):
    """A fitted REFINE model. Each list has an entry for each visit, and indices count from 0."""

    @classmethod
    def _of(cls, model: Model) -> RefineModel:
        return cls(**vars(model))

    @property
    def B_list(self) -> list[Floats]:
        """Follow-up items x baseline items."""
        return [fit.stage.B for fit in self.fits]

    @property
    def a_list(self) -> list[Floats]:
        return [fit.stage.a for fit in self.fits]

    @property
    def beta_list(self) -> list[Floats]:
        """Stabilised baseline items x follow-up items."""
        return [fit.stage.beta for fit in self.fits]

    @property
    def h_models_list(self) -> list[Learner]:
        return [fit.learner for fit in self.fits]

    @property
    def x_idx(self) -> Ints:
        return np.array(self.columns.x_idx, dtype=np.int64)

    @property
    def z_idx(self) -> Ints:
        return np.array(self.columns.z_idx, dtype=np.int64)

    @property
    def p_in(self) -> int:
        return len(self.columns.names)

    @property
    def dX(self) -> int:
        return len(self.columns.items)

    @property
    def visits(self) -> list[str]:
        return [fit.label for fit in self.fits]

    @property
    def items(self) -> list[str]:
        return list(self.columns.items)

    @property
    def accounting(self) -> pd.DataFrame:
        """Who was used at each visit; empty unless the model was fitted from a table."""
        return accounting_table(self.accounts)

    def _outputs(self, fit: VisitModel) -> list[str]:
        return [*fit.items, *(score.name for score in scores_at(self.scores, fit.items))]

    def _accuracies(self) -> list[Accuracy]:
        if self.accuracies is None:
            self.accuracies = measure(self)
        return self.accuracies

    def accuracy(self) -> pd.DataFrame:
        """Held-out correlation and R2 for each visit, item and total, beside carry-forward."""
        tables = {
            fit.label: pd.DataFrame(found.measures.T, self._outputs(fit), list(MEASURES))
            for fit, found in zip(self.fits, self._accuracies(), strict=True)
        }
        return pd.concat(tables, names=["visit", "item"])

    def interval_half_widths(self, level: float) -> list[Floats]:
        """For each visit, how far each item's and total's forecast interval reaches either way."""
        return [found.half_width(level) for found in self._accuracies()]

    def uncertainty(
        self, resamples: int | None = None, level: float | None = None, seed: int | None = None
    ) -> dict[str, Uncertainty]:
        """Each visit's intervals for beta and verdict: 500 resamples, 95% and seed 0 by default.

        The latest result is the one that is shown and saved with the model.
        """
        if self.uncertainties is None or (resamples, level, seed) != (None, None, None):
            cohort, options = training_data(self, "the coefficients' uncertainty")
            self.uncertainties = assess_coefficients(
                cohort,
                options.linear,
                [fit.stage for fit in self.fits],
                DEFAULT_RESAMPLES if resamples is None else resamples,
                0.95 if level is None else level,
                seed or 0,
            )
        return dict(zip(self.visits, self.uncertainties, strict=True))

    def assess(self) -> None:
        """Work out the accuracy and the verdicts now, if the training data are still at hand."""
        if self.training is not None and self.options is not None:
            self._accuracies()
            # A refitted decoder depends on the forest, which the bootstrap does not regrow.
            if self.options.linear.decoder == "inverse":
                self.uncertainty()

    def coefficients(self) -> pd.DataFrame:
        """A row for each entry of beta, with its standardised value and its uncertainty."""
        self.assess()
        tables = []
        for number, fit in enumerate(self.fits):
            stage = fit.stage
            matrices = {"beta": stage.beta, "standardized": stage.beta * stage.standardizer()}
            matrices["B"] = stage.B.T
            found = self.uncertainties[number] if self.uncertainties else None
            for name in ("lower", "upper", "sign_stability", "supported") if found else ():
                matrices[name] = getattr(found, name)
            table = {
                "visit": fit.label,
                "baseline_item": np.repeat(self.items, len(fit.items)),
                "followup_item": np.tile(fit.items, self.dX),
                **{name: matrix.ravel() for name, matrix in matrices.items()},
                **({"verdict": found.verdict} if found else {}),
            }
            tables.append(pd.DataFrame(table))
        return pd.concat(tables, ignore_index=True)

    def summary(self) -> pd.DataFrame:
        """A row for each visit: subjects, mean held-out accuracy, and the verdict on beta."""
        self.assess()
        table = pd.DataFrame(index=pd.Index(self.visits, name="visit"))
        table["subjects"] = [fit.subjects for fit in self.fits]
        for row, name in enumerate(MEASURES if self.accuracies else ()):
            table[name] = [
                defined_mean(found.measures[row, : len(fit.items)])
                for fit, found in zip(self.fits, self._accuracies(), strict=True)
            ]
        if any(fit.stage.prior_share for fit in self.fits):
            table["prior_share"] = [fit.stage.prior_share for fit in self.fits]
        if self.uncertainties:
            table["split_half"] = [found.split_half for found in self.uncertainties]
            table["verdict"] = [found.verdict for found in self.uncertainties]
        return table

    def __repr__(self) -> str:
        size = f"{counted(self.dX, 'item')}, {counted(len(self.z_idx), 'covariate')}"
        return f"<RefineModel: {size}, visits {listing(self.visits)}>"

    def __str__(self) -> str:
        covariates = [self.columns.names[index] for index in self.columns.z_idx]
        lines = [
            "REFINE model",
            f"  items:      {self.dX} ({listing(self.items, 4)})",
            f"  covariates: {listing(covariates, 6) or 'none'}",
            f"  fitted:     {self.describe_options()}",
        ]
        table = self.summary().drop(columns="carry_forward_correlation", errors="ignore")
        table = table.reset_index().rename(columns=_HEADINGS)
        lines += ["", table.to_string(index=False, float_format="{:z.2f}".format, na_rep="-")]
        explanations = {found.verdict: found.explanation for found in self.uncertainties or ()}
        lines += [f"\n{verdict}: {marked(text)}" for verdict, text in explanations.items()]
        return Message("\n".join(lines))

    def describe_options(self) -> str:
        """The learner, the seed, and each choice that departs from R."""
        if self.options is None:
            return "in R, and converted"
        learner, linear = self.options.learner, self.options.linear
        parts = [learner if isinstance(learner, str) else type(learner).__name__]
        if parts[0] in ("forest", "blend"):
            parts.append(counted(self.options.forest.ntree, "tree"))
        for name in ("reconstruction", "decoder", "intercept"):
            if getattr(linear, name) != getattr(type(linear), name):
                parts.append(f"{name} {getattr(linear, name)}")
        return ", ".join([*parts, *([] if self.seed is None else [f"seed {self.seed}"])])

    def stabilize(self, Y0_new: Any, *, n_jobs: int | None = -1) -> list[Floats]:
        """Each visit's stabilised baseline items, h([X0, Z])."""
        return predict(self, self.columns.match(Y0_new, "Y0_new"), n_jobs, decode=False)

    def predict(
        self,
        data: Any,
        *,
        interval: float | None = None,
        id: Names = None,
        visit: str | None = None,
        baseline: object = None,
        covariates_file: Any = None,
        missing: Any = None,
        keep: str | None = None,
        incomplete: str | None = None,
        sep: str | None = None,
        decimal: str | None = None,
        encoding: str = "utf-8-sig",
        sheet: str | None = None,
        n_jobs: int | None = -1,
    ) -> pd.DataFrame:
        """Forecasts for a file or data frame: id, visit, items and totals, visit by visit.

        `interval=0.9` adds `_lower` and `_upper` columns. The other arguments are `read_study`'s,
        and default to what the model was fitted with.
        """
        recipe = self.recipe or recipe_for(self.columns)
        if keep is not None:
            check_choice(option("keep"), keep, ("first", "last"))
        check_choice(
            option("incomplete"), incomplete := incomplete or recipe.incomplete, INCOMPLETE
        )
        widths = None if interval is None else self.interval_half_widths(interval)
        records = read_new_subjects(
            recipe,
            data,
            covariates_file,
            FileOptions(sep, decimal, encoding, sheet),
            positional=None if self.columns.named else self.columns.names,
            id=as_names(id),
            visit=visit,
            baseline=None if baseline is None else str(baseline),
            missing=recipe.layout.missing + as_names(missing),
            keep=keep,
        )
        matrix = recipe.encode(records, impute=incomplete == "impute")
        matrix = matrix[:, np.argsort(self.columns.learner_order)]
        ids = shown(records.keys)
        if incomplete == "error" and np.isnan(matrix).any():
            row, column = np.argwhere(np.isnan(matrix))[0]
            raise InputError(
                f"{self.columns.names[column]!r} is missing for id {ids[row]}; pass "
                f"{option('incomplete', 'drop')} to leave such forecasts blank, or "
                f"{option('incomplete', 'impute')} to fill the items"
            )
        labels = [*(records.layout.id or ["id"]), records.layout.visit or "visit"]
        tables, by_visit = [], self._tables(matrix, widths, n_jobs, ids)
        for label, parts in zip(self.visits, by_visit, strict=True):
            keys = pd.DataFrame(records.keys).assign(visit=label).set_axis(labels, axis=1)
            forecast = parts.pop("forecast")
            bounds = [bound.add_suffix(f"_{name}") for name, bound in parts.items()]
            tables.append(pd.concat([keys, forecast, *bounds], axis=1))
        return pd.concat(tables, ignore_index=True)

    def predict_interval(
        self, Y0_new: Any, level: float = 0.9, *, n_jobs: int | None = -1
    ) -> list[pd.DataFrame]:
        """For each visit, the `forecast`, `lower` and `upper` of each item and total."""
        widths = self.interval_half_widths(level)
        tables = self._tables(self.columns.match(Y0_new, "Y0_new"), widths, n_jobs)
        return [pd.concat(parts, axis=1, names=["value", "item"]) for parts in tables]

    def _tables(
        self,
        baseline: Floats,
        widths: list[Floats] | None,
        n_jobs: int | None,
        ids: list[str] | None = None,
    ) -> Iterator[dict[str, pd.DataFrame]]:
        """For each visit, the items' and totals' `forecast`, and with `widths` its bounds."""
        for number, values in enumerate(predict(self, baseline, n_jobs, ids=ids)):
            fit = self.fits[number]
            scored = with_totals(values, fit.items, self.scores)
            centre = pd.DataFrame(scored, columns=self._outputs(fit))
            parts = {"forecast": centre}
            if widths is not None:
                parts |= {"lower": centre - widths[number], "upper": centre + widths[number]}
            yield parts

    def visit_number(self, visit: object) -> int:
        """A visit's place in the lists, from its label."""
        if str(visit) not in self.visits:
            raise InputError(f"there is no visit {visit!r}; the visits are {quoted(self.visits)}")
        return self.visits.index(str(visit))

    def save(self, path: PathLike) -> None:
        """Write the model file, with its verdicts and intervals. A failure leaves the old file."""
        check_savable(self)
        self.assess()
        with replacing(path) as scratch, scratch.open("wb") as stream:
            write_model(self, stream)


_HEADINGS = {
    "correlation": "held-out r",
    "r2": "held-out R2",
    "carry_forward_r2": "carry-forward R2",
    "prior_share": "prior",
    "split_half": "split-half",
    "verdict": "coefficients",
}


def load_model(path: PathLike) -> RefineModel:
    """Open a model file. Nothing in it is executed, and every size and index is checked."""
    with open(path, "rb") as stream:
        return RefineModel._of(read_model(stream, str(path)))
