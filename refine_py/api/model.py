"""The model as users hold it: R's fields, labelled tables, forecasts from files, and saving."""

from __future__ import annotations

import copy
import io
import os
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, Unpack

import numpy as np
import pandas as pd

from refine_py.api.docstrings import with_reading_arguments, with_shared_parameters
from refine_py.base.access import ANYONE, access_of
from refine_py.base.arrays import Floats, Ints
from refine_py.base.files import Guard, PathLike, resolved
from refine_py.base.ledger import settle
from refine_py.base.names import Names
from refine_py.base.r_random import Seed, draw_as_r_forecasts
from refine_py.base.wording import counted, listing
from refine_py.core.diagnostics.diagnostics import Diagnostics
from refine_py.core.diagnostics.sources import Between
from refine_py.core.diagnostics.uncertainty import Uncertainty
from refine_py.core.forecasting.predicting import predict
from refine_py.core.learners.interface import Learner
from refine_py.errors import (
    CautionWarning,
    InputError,
    ModelFileError,
    Notice,
    collect_notices,
    warn,
)
from refine_py.inputs.patients import Followed, Patients, read_patients
from refine_py.inputs.subjects import Baselines, baselines, recipe_of
from refine_py.model_file.files import (
    check_savable,
    from_content,
    kind_of_model,
    read_model,
    write_model,
)
from refine_py.results.description import ModelDescription
from refine_py.results.driver_tables import driver_cautions, model_drivers
from refine_py.results.equations import equation_table
from refine_py.results.explanations import contribution_table, explanation_table
from refine_py.results.forecasts import (
    forecast_table,
    interval_tables,
    treatment_of,
    under_arms,
    with_own_keys,
)
from refine_py.results.held_out_tables import (
    grouped_table,
    held_out_table,
    model_events,
    output_accuracy,
    site_table,
)
from refine_py.results.recalibrating import adapted_to
from refine_py.results.sharing import gated_content
from refine_py.results.summaries import (
    coefficient_table,
    model_effects,
    options_text,
    summary_table,
    summary_text,
)
from refine_py.results.validating import validate
from refine_py.results.validation import Validation
from refine_py.tables.accounting import accounting_table
from refine_py.tables.arguments import ReadingArguments
from refine_py.tables.files.dictionaries import codebook_table


class RefineModel:
    """A fitted REFINE model, from `refine_fit`, `load_model` or `interop.read_r_model`.

    For each later visit it predicts the *stabilised* baseline, which is the part of each baseline
    answer that lasts, and turns that into a forecast with one matrix, beta. `print(model)` shows
    how accurate the forecasts are, and `drivers` and `explain` what they rest on. Each list has an
    entry for each visit, and indices count from 0.

    Parameters
    ----------
    diagnostics
        Internal: the model's figures, which know the model and any training data.

    Examples
    --------
    >>> import refine_py as rp
    >>> table = rp.simulate_study(subjects=100, items=3, visits=2)
    >>> study = rp.read_study(table, id="id", visit="week", items="item*", covariates="age,sex")
    >>> rp.refine_fit(study, ntree=50, seed=1)
    <RefineModel: 3 items, 2 covariates, visits 4, 8>
    """

    def __init__(self, diagnostics: Diagnostics) -> None:
        self._model, self._diagnostics = diagnostics.model, diagnostics

    @property
    def B_list(self) -> list[Floats]:
        """The weights that reconstruct baseline items (columns) from follow-up items (rows)."""
        return [visit.needed_coefficients().B for visit in self._model.visits]

    @property
    def a_list(self) -> list[Floats]:
        """That reconstruction's intercept, for each baseline item."""
        return [visit.needed_coefficients().a for visit in self._model.visits]

    @property
    def beta_list(self) -> list[Floats]:
        """B's inverse, which takes stabilised items (rows) to follow-up items (columns)."""
        return [visit.needed_coefficients().beta for visit in self._model.visits]

    @property
    def h_models_list(self) -> list[Learner]:
        """The forests, or other learners, that predict the stabilised items."""
        return [visit.learner for visit in self._model.visits]

    @property
    def x_idx(self) -> Ints:
        """The baseline's columns that are items."""
        return np.array(self._model.columns.x_idx, dtype=np.int64)

    @property
    def z_idx(self) -> Ints:
        """The baseline's columns that are covariates."""
        return np.array(self._model.columns.z_idx, dtype=np.int64)

    @property
    def p_in(self) -> int:
        """The number of baseline columns."""
        return len(self._model.columns.names)

    @property
    def dX(self) -> int:
        """The number of baseline items."""
        return len(self._model.columns.items)

    @property
    def visits(self) -> list[str]:
        """The labels of the visits that it forecasts."""
        return self._model.labels

    @property
    def items(self) -> list[str]:
        """The names of the baseline items."""
        return list(self._model.columns.items)

    @property
    def seed(self) -> int | None:
        """The number that reproduces the fit, if one does."""
        return self._model.seed

    @property
    def versions(self) -> dict[str, str]:
        """The versions of the software that fitted it."""
        return self._model.versions

    @property
    def notices(self) -> tuple[Notice, ...]:
        """The warnings of reading and fitting, each with its `category`, `message` and `visit`."""
        return self._model.notices

    @property
    def accounting(self) -> pd.DataFrame:
        """Who was used at each visit; empty unless the model was fitted from a table."""
        return accounting_table(self._model.accounts)

    @property
    def codebook(self) -> pd.DataFrame:
        """Each column's wording, choices and scale, as the pages and plots show them."""
        recipe = recipe_of(self._model)
        visits = [recipe.spec.baseline, *self.visits]
        return codebook_table(self._model.scaled_codebook, recipe.spec, recipe.levels, visits)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled_model, (self._content(),)

    def __copy__(self) -> RefineModel:
        return RefineModel(self._diagnostics)

    def __deepcopy__(self, memo: dict[int, Any]) -> RefineModel:
        return RefineModel(copy.deepcopy(self._diagnostics, memo))

    def __repr__(self) -> str:
        size = f"{counted(self.dX, 'item')}, {counted(len(self.z_idx), 'covariate')}"
        return f"<RefineModel: {size}, visits {listing(self.visits)}>"

    def __str__(self) -> str:
        self.assess()
        return summary_text(self._diagnostics)

    @with_shared_parameters
    @with_reading_arguments()
    def predict(
        self,
        data: Followed,
        *,
        interval: float | None = None,
        update: bool = False,
        arm: Names = None,
        bounded: bool = True,
        seed: Seed = None,
        n_jobs: int | None = -1,
        **reading: Unpack[ReadingArguments],
    ) -> pd.DataFrame:
        """Forecast each subject's items and totals at every visit.

        A table is read the way that the training table was. Each of `read_study`'s arguments
        overrides what the model remembers: `where={}` lifts its filter, and `items` or `covariates`
        may list columns of other names, in the model's order.

        Parameters
        ----------
        data : file name, data frame, dict, list of dict, Study or matrix
            Baselines alone, or a table in the training layout. A dict is one patient, by column
            name, with None for a blank. A matrix has the training columns in order, and its
            subjects are numbered from 1.
        interval : float, optional
            Add bounds that hold this share of real answers, from 0.5 to 0.99.
        arm : str or list of str, optional
            Forecast everyone under these treatment arms, whichever is their own; "*" is all of
            them. The table then need not name the arm.
        bounded : bool, default True
            Keep each item's forecast on its scale, and so inside its interval. The totals are those
            of the bounded items. A converted model does not know its scales, and is not bounded.
        seed : RRandom, optional
            No forecast depends on it. It is taken so that the stream advances as it does in R.

        Returns
        -------
        DataFrame
            A row for each visit and subject: the id and the visit, in the types of your table, then
            the items and the totals. With `interval`, each forecast also has a `_lower` and an
            `_upper` column. Each event has its probability, and with `update`, `updated_from` names
            the visit that was used. Where this table or the training one has blanks,
            `missing_answers` counts them. A patient who has a suspect value, or whom the model's
            `where` excludes, has blank rows.

        Examples
        --------
        >>> import refine_py as rp
        >>> table = rp.simulate_study(subjects=100, items=2, visits=2)
        >>> study = rp.read_study(table, id="id", visit="week", items="item*")
        >>> list(rp.refine_fit(study, ntree=50, seed=1).predict(table))
        ['id', 'week', 'item01', 'item02']
        """
        patients = self._patients(data, reading, update, arm)
        table = forecast_table(self._model, patients, interval, update, n_jobs, bounded)
        draw_as_r_forecasts(seed, len(self.visits))
        return with_own_keys(table, self._model, patients)

    @with_shared_parameters
    @with_reading_arguments()
    def validate(
        self,
        data: Followed,
        *,
        by: str | None = None,
        interval: float = 0.9,
        update: bool = False,
        resamples: int = 500,
        seed: int = 0,
        n_jobs: int | None = -1,
        **reading: Unpack[ReadingArguments],
    ) -> Validation:
        """Score the model on another study, without fitting it again.

        A table is read as for `predict`, and its suspects are errors, as in `read_study`. Subjects
        whom the model learned from are left out and counted.

        Parameters
        ----------
        data : file name, data frame or Study
            Baselines and later answers, in the training layout. A dict of `refine_fit`'s "Y0" and
            "followups" serves too.
        by : str, optional
            A column of groups, such as the site. Each is then scored on its own as well.
        interval : float, default 0.9
            The level of the forecast intervals whose coverage is measured.
        resamples : int, default 500
            How often to redraw the subjects, for each score's 95% interval.
        seed : int, default 0
            For those draws.

        Returns
        -------
        Validation
            Print it for the main figures; its `table` has them all.

        Examples
        --------
        >>> import refine_py as rp
        >>> study = rp.read_study(rp.simulate_study(200, 3), id="id", visit="week", items="item*")
        >>> other = rp.simulate_study(100, 3, seed=2)
        >>> found = rp.refine_fit(study, ntree=50).validate(other, by="sex")
        >>> found.table["group"].unique().tolist()
        ['(all)', 'female', 'male']
        """
        by = by or reading.get("site")
        # The model's own cautions are not those of this study.
        _ = self._model.distributions
        with collect_notices() as notices:
            patients = read_patients(data, self._model, reading, later=True, by=by, as_a_study=True)
            found = validate(self._model, patients, by, interval, update, resamples, seed, n_jobs)
        return replace(found, _notices=tuple(notices))

    @with_shared_parameters
    @with_reading_arguments()
    def recalibrate(
        self, data: Followed, *, n_jobs: int | None = -1, **reading: Unpack[ReadingArguments]
    ) -> RefineModel:
        """Adapt the model to a new site, from a few of its patients. No training data are needed.

        Each item's forecasts are shifted, as far as those patients clearly differ from theirs.
        Intervals and probabilities follow. A table is read as for `predict`.

        Parameters
        ----------
        data : file name, data frame or Study
            Baselines and later answers of at least 5 patients, or 10 for a compact model. About 30
            give most of the gain.

        Returns
        -------
        RefineModel
            A new model, whose summary says what was done. It remembers the `where` given here.

        Examples
        --------
        >>> import refine_py as rp
        >>> study = rp.read_study(rp.simulate_study(200, 3), id="id", visit="week", items="item*")
        >>> model = rp.refine_fit(study, ntree=50, seed=1)
        >>> model.recalibrate(rp.simulate_study(30, 3, seed=2)).describe_options()
        'forest, 50 trees, seed 1, recalibrated on 29 patients'
        """
        patients = read_patients(data, self._model, reading, later=True, as_a_study=True)
        return RefineModel(adapted_to(patients, self._diagnostics, reading.get("where"), n_jobs))

    def treatment_effects(self, level: float = 0.95) -> pd.DataFrame:
        """How much each arm differs from the first, after adjusting for the baseline.

        The difference is the arm's doing only if the arms were randomised.

        Parameters
        ----------
        level : float, default 0.95
            The intervals' confidence level.

        Returns
        -------
        DataFrame
            `visit`, `item` (or total), `arm`, `effect`, `lower`, `upper`, and the `reference` arm.
            With `interaction`, the effect is that at the mean baseline, and `interaction` is what
            each point of the item's baseline adds to it. With a `site`, errors are clustered by it.

        Examples
        --------
        >>> import refine_py as rp
        >>> table = rp.simulate_study(subjects=100, items=2, visits=1)
        >>> study = rp.read_study(table, id="id", visit="week", items="item*", covariates="sex")
        >>> rp.refine_fit(study, ntree=50, treatment="sex").treatment_effects()["arm"].tolist()
        ['male', 'male']
        """
        return model_effects(self._diagnostics, treatment_of(self._model), level)

    def event_accuracy(self, by: str | None = None) -> pd.DataFrame:
        """How good the events' probabilities are for subjects who were held out of training.

        Parameters
        ----------
        by : str, optional
            As for `accuracy`.

        Returns
        -------
        DataFrame
            By (visit, event): the observed `rate`, the mean `probability`, the `brier` score (the
            mean squared error; less is better) and the `auc` (0.5 is chance, and 1 is perfect).
            Then the `bias` and `slope`, as in `accuracy`, the `subjects`, and the AUC's 95%
            interval.

        Examples
        --------
        >>> import refine_py as rp
        >>> study = rp.read_study(rp.simulate_study(100, 3), id="id", visit="week", items="item*")
        >>> model = rp.refine_fit(study, ntree=50, events={"calm": "item01 < 1"})
        >>> list(model.event_accuracy().filter(like="auc"))
        ['auc', 'auc_lower', 'auc_upper']
        """
        if by is not None:
            return grouped_table(self._diagnostics, by, of_events=True)
        return model_events(self._diagnostics)

    def drivers(self, between: Between = "items") -> pd.DataFrame:
        """The effect of each baseline item and covariate on each later item, given the others.

        They come from least squares of the real answers on the whole baseline, whatever the
        learner. They are associations over time, not causes.

        Parameters
        ----------
        between : {"items", "totals"}, default "items"
            With "totals", the named totals stand in for the items, which needs far fewer subjects.

        Returns
        -------
        DataFrame
            By (visit, source, target): the `effect` of one unit, and `standardized`, in standard
            deviations; its robust 95% interval, `lower` and `upper`; `p`; and whether it is
            `supported`, at a false discovery rate of 5% over all visits. `detectable` is the
            standardised size that would be found 80% of the time, and `subjects` counts the
            answers behind it. A group's effect is its difference from the group in `reference`. If
            the fit allowed for dropout, the effects are about all who started. An effect that
            the data cannot tell is blank, with a warning.

        Examples
        --------
        >>> import refine_py as rp
        >>> study = rp.read_study(rp.simulate_study(400, 3), id="id", visit="week", items="item*")
        >>> bool(rp.refine_fit(study, ntree=50).drivers().supported["4", "item01", "item01"])
        True
        """
        table = model_drivers(self._diagnostics, between)
        for text in driver_cautions(
            self._diagnostics, table, between, self._diagnostics.is_rounded
        ):
            warn(CautionWarning, text)
        return table.drop(columns="own")

    @with_shared_parameters
    @with_reading_arguments()
    def explain(
        self,
        data: Followed,
        *,
        update: bool = False,
        arm: Names = None,
        bounded: bool = True,
        n_jobs: int | None = -1,
        **reading: Unpack[ReadingArguments],
    ) -> pd.DataFrame:
        """Split each patient's forecast among their own baseline answers and covariates.

        The parts are Shapley values, sampled as by Štrumbelj and Kononenko (2014). They say what
        the model does with each answer, and are the same on every call.

        Parameters
        ----------
        data : file name, data frame, Study or matrix
            As for `predict`.
        arm : str or list of str, optional
            As for `predict`.
        bounded : bool, default True
            As for `predict`.

        Returns
        -------
        DataFrame
            Rows of (subject, term) and columns of (visit, item or total). A subject's rows add up
            to the forecast: "(average)" is that of the study's average patient, and each baseline
            item and covariate adds its part. So do "(blanks)", "(update)" and "(bounds)", where
            they apply.

        Examples
        --------
        >>> import refine_py as rp
        >>> table = rp.simulate_study(subjects=100, items=2)
        >>> study = rp.read_study(table, id="id", visit="week", items="item*", covariates="sex")
        >>> list(rp.refine_fit(study, ntree=50).explain(table).loc["P0001"].index)
        ['(average)', 'item01', 'item02', 'sex']
        """
        patients = self._patients(data, reading, update, arm)
        return explanation_table(self._model, patients, update, n_jobs, bounded)

    @with_shared_parameters
    def contributions(self, data: Baselines, *, n_jobs: int | None = -1) -> pd.DataFrame:
        """Split each forecast into the part that each stabilised item has in it.

        That is how beta decodes it, and not which answers drive it: for those, use `explain`.

        Parameters
        ----------
        data : file name, data frame, Study or matrix
            Baselines, as for `predict`.

        Returns
        -------
        DataFrame
            Rows of (id, term) and columns of (visit, item); a subject's rows sum to the forecast.
            "(average)" is the forecast for the training mean, an item's term is its distance from
            that mean times beta, and "(treatment)" is the effect of the subject's arm.

        Examples
        --------
        >>> import refine_py as rp
        >>> study = rp.read_study(rp.simulate_study(100, 2), id="id", visit="week", items="item*")
        >>> list(rp.refine_fit(study, ntree=50).contributions(study).loc["P0001"].index)
        ['(average)', 'item01', 'item02']
        """
        patients = read_patients(data, self._model, {})
        return contribution_table(self._model, patients.baseline, patients.ids, n_jobs)

    def _patients(
        self, data: Followed, reading: ReadingArguments, update: bool, arm: Names
    ) -> Patients:
        patients = read_patients(data, self._model, reading, later=update, any_arm=arm is not None)
        return patients if arm is None else under_arms(self._model, patients, arm)

    @with_shared_parameters
    def predict_interval(
        self,
        Y0_new: Baselines,
        level: float = 0.9,
        *,
        bounded: bool = True,
        n_jobs: int | None = -1,
    ) -> list[pd.DataFrame]:
        """Forecast with bounds, as a table for each visit.

        Parameters
        ----------
        level : float, default 0.9
            The share of real answers that the bounds should hold, from 0.5 to 0.99.
        bounded : bool, default True
            As for `predict`.

        Returns
        -------
        list of DataFrame
            Columns of (value, item), where the values are `forecast`, `lower` and `upper`.

        Examples
        --------
        >>> import refine_py as rp
        >>> data = rp.generate_synthetic_data(100, 3, 1, 2, seed=1)
        >>> rp.refine_fit(**data, ntree=50).predict_interval(data["Y0"])[0]["upper"].shape
        (100, 3)
        """
        return interval_tables(self._model, baselines(Y0_new, self._model), level, n_jobs, bounded)

    @with_shared_parameters
    def stabilize(self, Y0_new: Baselines, *, n_jobs: int | None = -1) -> list[Floats]:
        """The part of each baseline answer that is expected to last until each visit.

        Parameters
        ----------
        ...

        Returns
        -------
        list of array
            For each visit, subjects x baseline items. The forecast is (this - a) @ beta.

        Examples
        --------
        >>> import refine_py as rp
        >>> data = rp.generate_synthetic_data(100, 3, 1, 2, seed=1)
        >>> rp.refine_fit(**data, ntree=50).stabilize(data["Y0"])[0].shape
        (100, 3)
        """
        return predict(self._model, baselines(Y0_new, self._model), n_jobs, decode=False)

    def summary(self) -> pd.DataFrame:
        """How good the model is at each visit.

        Returns
        -------
        DataFrame
            A row for each visit: its subjects, the means over items of `accuracy`, the
            verdict on beta, each total's R2, the R2s' intervals, a linear regression's R2 and, with
            a `site`, `site_r2` at a new one. A model converted from R has the subjects alone.

        Examples
        --------
        >>> import refine_py as rp
        >>> model = rp.refine_fit(**rp.generate_synthetic_data(100, 3, 1, 2, seed=1), ntree=50)
        >>> model.summary()["subjects"].tolist()
        [80, 60]
        """
        self.assess()
        return summary_table(self._diagnostics)

    def accuracy(self, by: str | None = None) -> pd.DataFrame:
        """How well each item and total is forecast for subjects who were held out of training.

        Parameters
        ----------
        by : str, optional
            A covariate, an item or the site, whose groups are each scored. It needs a fresh fit.

        Returns
        -------
        DataFrame
            By (visit, item), or (group, visit, item): `correlation` and `r2`, and the same for
            carrying the baseline forward. R2 is 1 for a perfect forecast, and 0 for guessing the
            average. `r2_lower` and `r2_upper` are its 95% interval. `regression_r2` is that of a
            linear regression on the same folds, and `difference` is the gain over that, with its
            interval. `bias` is the mean of forecast less answer; `slope`, that of answers on
            forecasts, is 1 at best; and `coverage` is that of the 90% intervals.

        Examples
        --------
        >>> import refine_py as rp
        >>> model = rp.refine_fit(**rp.generate_synthetic_data(100, 3, 1, 2, seed=1), ntree=50)
        >>> list(model.accuracy())[:4]
        ['correlation', 'r2', 'carry_forward_correlation', 'carry_forward_r2']
        """
        if by is not None:
            return grouped_table(self._diagnostics, by, of_events=False)
        return output_accuracy(self._diagnostics)

    def held_out(self) -> pd.DataFrame:
        """Each training subject's forecasts by a model that did not see them, beside their answers.

        These are participants' data. A model file does not hold them, so this needs a fresh fit.

        Returns
        -------
        DataFrame
            By (id, visit, item): the `observed` answer, which is blank if it was imputed; the
            `forecast`; and its 90% interval, `lower` and `upper`. An event has 1 or 0, and its
            probability.

        Examples
        --------
        >>> import refine_py as rp
        >>> study = rp.read_study(rp.simulate_study(100, 3), id="id", visit="week", items="item*")
        >>> list(rp.refine_fit(study, ntree=50).held_out())
        ['observed', 'forecast', 'lower', 'upper']
        """
        return held_out_table(self._diagnostics)

    def site_accuracy(self) -> pd.DataFrame:
        """How well each site is forecast by a model that was fitted without it.

        Name the sites with `read_study`'s `site`. More than ten are left out in ten groups.

        Returns
        -------
        DataFrame
            By (site, visit, item): the `subjects`; `r2` against the site's own average, with its
            interval; `bias`, `slope` and `coverage`, as in `accuracy`; and `carry_forward_r2`. A
            site is `small` with under 20 subjects. A compact model's file lacks those under 10.

        Examples
        --------
        >>> import refine_py as rp
        >>> table = rp.simulate_study(subjects=200, items=2, visits=1)
        >>> study = rp.read_study(table, id="id", visit="week", items="item*", site="sex")
        >>> rp.refine_fit(study, ntree=50, seed=1).site_accuracy().index[0]
        ('female', '4', 'item01')
        """
        return site_table(self._diagnostics)

    def coefficients(self) -> pd.DataFrame:
        """Beta as a long table, with how repeatable each entry is.

        Beta is the method's decoder. For which item predicts which, use `drivers`.

        Returns
        -------
        DataFrame
            A row for each visit, baseline item and follow-up item, with `beta`, its
            `standardized` value and `B`. Where beta's uncertainty is known, also `lower` and
            `upper` at the stated `level`, `sign_stability`, `supported` and the `verdict`.

        Examples
        --------
        >>> import refine_py as rp
        >>> model = rp.refine_fit(**rp.generate_synthetic_data(100, 3, 1, 2, seed=1), ntree=50)
        >>> model.coefficients()["level"].unique().tolist()
        [0.95]
        """
        self.assess()
        return coefficient_table(self._diagnostics)

    def uncertainty(
        self, resamples: int | None = None, level: float | None = None, seed: int | None = None
    ) -> dict[str, Uncertainty]:
        """Intervals for beta, and a verdict on whether it would come out the same again.

        With no argument it gives the latest result, which is the one that is shown and saved.

        Parameters
        ----------
        resamples : int, optional
            How often to redraw the subjects; 500 by default. With 0, the model goes without
            intervals and verdicts, which saves minutes where there are hundreds of items.
        level : float, optional
            The intervals' confidence level; 0.95 by default.
        seed : int, optional
            For the resamples; 0 by default. R's stream is not touched.

        Returns
        -------
        dict of Uncertainty
            By the visit's label.

        Examples
        --------
        >>> import refine_py as rp
        >>> model = rp.refine_fit(**rp.generate_synthetic_data(100, 3, 1, 2, seed=1), ntree=50)
        >>> model.uncertainty(resamples=100, level=0.8)["1"].lower.shape
        (3, 3)
        """
        settings = {"resamples": resamples, "level": level, "seed": seed}
        given = {name: value for name, value in settings.items() if value is not None}
        found = None if given else self._diagnostics.uncertainty
        found = self._diagnostics.resample(**given) if found is None else found
        return dict(zip(self.visits, found, strict=False))

    def assess(self) -> None:
        """Work out the accuracy and the verdicts now, and not when they are first asked for.

        Examples
        --------
        >>> import refine_py as rp
        >>> model = rp.refine_fit(**rp.generate_synthetic_data(100, 3, 1, 2, seed=1), ntree=50)
        >>> model.assess()
        >>> len(model.summary())
        2
        """
        self._diagnostics.complete()

    def describe(self) -> ModelDescription:
        """All that the pages and plots show of the model, with what a paper needs.

        Returns
        -------
        ModelDescription
            Among its parts are the `participants`, the `calibration` and a `methods` paragraph.

        Examples
        --------
        >>> import refine_py as rp
        >>> study = rp.read_study(rp.simulate_study(100, 3), id="id", visit="week", items="item*")
        >>> list(rp.refine_fit(study, ntree=50).describe().participants.flow)
        ['visit', 'step', 'count']
        """
        return ModelDescription(self._diagnostics)

    def equation(self) -> pd.DataFrame:
        """A compact model's whole equation, from which anyone can work out a forecast.

        Work out a visit's formulas in turn. An item's or total's forecast is then the sum of each
        term's value times its coefficient. The last terms keep it on its scale. It is the forecast
        for a baseline with no blanks.

        Returns
        -------
        DataFrame
            By (visit, term, formula), with a column for each item and total. A formula is R code,
            in which `sex=male` in backticks is 1 for that group and otherwise 0.

        Examples
        --------
        >>> import refine_py as rp
        >>> study = rp.read_study(rp.simulate_study(200, 3), id="id", visit="week", items="item*")
        >>> rp.refine_fit(study, learner="compact", ntree=20).equation().index[0]
        ('4', 'constant', '1')
        """
        return equation_table(self._model)

    def describe_options(self) -> str:
        """How the model was fitted, in a few words.

        Returns
        -------
        str
            The learner, each choice that departs from R, and the seed.

        Examples
        --------
        >>> import refine_py as rp
        >>> data = rp.generate_synthetic_data(100, 3, 1, 2, seed=1)
        >>> rp.refine_fit(**data, ntree=50, decoder="refit", seed=7).describe_options()
        'forest, 50 trees, decoder refit, seed 7'
        """
        return options_text(self._model)

    def save(self, path: PathLike | IO[bytes], *, overwrite: bool = False) -> None:
        """Write the model file, with its verdicts and intervals. Every later release opens it.

        Only a compact model is shareable. Any other is participants' data, although it holds no
        ids, and its file is closed to all who may not read the study's own files.

        Parameters
        ----------
        path : str, Path or file object
            The file to write. It replaces only a model file that nobody has changed, and a failure
            leaves what was there before. A file object, such as `io.BytesIO`, gets the same bytes
            and stays open; who may read it is then up to you.
        overwrite : bool, default False
            Replace whatever file is there.

        Examples
        --------
        >>> import refine_py as rp
        >>> model = rp.refine_fit(**rp.generate_synthetic_data(100, 3, 1, 2, seed=1), ntree=50)
        >>> model.save("model.refine")
        """
        check_savable(self._model)
        if not isinstance(path, str | os.PathLike):
            write_model(self._content(), content := io.BytesIO())
            _binary(path, "wb").write(content.getvalue())
            return
        guard = Guard(overwrite, access=self._model.access)
        with guard.replacing(path, kind_of_model(self._model)) as scratch:
            self._write(scratch)

    def _content(self, whole: bool = False) -> dict[str, Any]:
        return gated_content(self._diagnostics, whole)

    def _write(self, path: Path) -> None:
        with path.open("wb") as stream:
            write_model(self._content(), stream)


def _unpickled_model(content: dict[str, Any]) -> RefineModel:
    return RefineModel(from_content(content, is_trusted=True))


# Pickles name this function at the top of the package, and no class, so that classes may move.
_unpickled_model.__module__ = "refine_py"


def _binary(stream: IO[bytes], mode: str) -> IO[bytes]:
    if isinstance(stream, io.TextIOBase) or not hasattr(
        stream, "read" if mode == "rb" else "write"
    ):
        raise InputError(
            f'path must be a file name, or a file object of bytes, as open(name, "{mode}") and '
            f"io.BytesIO give; not {type(stream).__name__}"
        )
    return stream


def load_model(path: PathLike | IO[bytes]) -> RefineModel:
    """Open a model file. Nothing in it is executed, and every size and index is checked.

    Parameters
    ----------
    path : str, Path or file object
        A file from `RefineModel.save` or `refine-py fit`, of this release or an earlier one. A
        file object is read from where it stands to its end.

    Returns
    -------
    RefineModel
        With the forecasts, intervals and verdicts that it was saved with.

    Examples
    --------
    >>> import refine_py as rp
    >>> rp.refine_fit(**rp.generate_synthetic_data(100, 3, 1, 2), ntree=50).save("model.refine")
    >>> rp.load_model("model.refine")
    <RefineModel: 3 items, 1 covariate, visits 1, 2>
    """
    if isinstance(path, str | os.PathLike):
        settle(resolved(path).parent)
        with open(path, "rb") as stream:
            found, name = read_model(stream, str(path)), Path(path).name
    else:
        if not (content := _binary(path, "rb").read()):
            raise ModelFileError("the file object is empty or at its end; call its seek(0) first")
        found, name = read_model(io.BytesIO(content), "the file object"), ""
    access = ANYONE if found.model.is_shareable else access_of([path])
    found.model = replace(found.model, file=name, access=access)
    return RefineModel(found)
