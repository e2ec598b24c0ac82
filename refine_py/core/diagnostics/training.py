"""The training data of a fresh fit, and what is learned from them when it is first asked for."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from refine_py.base.arrays import Bools, Floats, Ints
from refine_py.base.progress import counting, watched_by
from refine_py.core.codebook import Codebook
from refine_py.core.cohort import Cohort
from refine_py.core.diagnostics.held_out import HeldOut, held_out_forecasts, held_out_results
from refine_py.core.diagnostics.scoring import warn_of_held_out
from refine_py.core.forecasting.background import Background, make_background
from refine_py.core.forecasting.fingerprints import Fingerprints, fingerprints_of
from refine_py.core.forecasting.learning import learn_distributions
from refine_py.core.forecasting.model import Extras, Model
from refine_py.core.forecasting.predictive import PredictiveDistribution
from refine_py.core.forecasting.scales import Scales, visit_scales
from refine_py.core.missing.blanks import Blanks, learn_blanks
from refine_py.errors import collect_notices, silenced

if TYPE_CHECKING:
    from refine_py.tables.layouts.records import Records


class TrainingData(Extras):
    """The subjects' rows. They stay in memory: neither a model's file nor its pickle has them."""

    def __init__(
        self, cohort: Cohort, model: Model, records: Records | None = None, threads: int = 1,
        hashes: Callable[[], Ints] | None = None,
    ) -> None:  # fmt: skip
        assert model.options is not None
        self.cohort, self.model, self.options = cohort, model, model.options
        # The rows as they were read, if there was a table; and the threads for the refits.
        self.records, self.threads = records, threads
        # Gives the subjects' hashes, as they would be if the same data were read for the model.
        self.hashes = hashes
        # What the held-out figures have warned of so far.
        self.cautions: list[str] = []

    def _stored(self) -> Extras:
        return Extras(self.distributions, (), self.background, self.blanks, self.fingerprints)

    @contextlib.contextmanager
    def keeping_cautions(self) -> Iterator[None]:
        with collect_notices() as notices:
            yield
        known = set(self.cautions)
        self.cautions += [notice.message for notice in notices if notice.message not in known]

    @cached_property
    def forecasts(self) -> list[Floats]:
        """Each visit's items, held out."""
        with self.keeping_cautions():
            return held_out_forecasts(self.cohort, self.options, self.model, threads=self.threads)

    @cached_property
    def held_out(self) -> list[HeldOut]:
        visits, found = list(enumerate(zip(self.distributions, self.forecasts, strict=True))), []
        with self.keeping_cautions():
            for number, known in counting("Checking the intervals", visits):
                with watched_by(None):
                    found.append(held_out_results(self.cohort, self.model, number, *known))
            warn_of_held_out(self.cohort, self.model, found)
        return found

    @cached_property
    def _baselines_read(self) -> Floats | None:
        if self.records is None or self.model.recipe is None:
            return None
        with silenced():
            return self.model.recipe.encode(self.records, impute=False)

    def as_read(self, label: str) -> tuple[Floats, Bools] | None:
        """Every baseline of the table, used or not, and who has a form at this visit."""
        if self.records is None or (baseline := self._baselines_read) is None:
            return None
        rows = next(visit.rows for visit in self.records.visits if visit.label == label)
        return baseline, np.isin(np.arange(len(baseline)), rows)

    def with_scales(self, codebook: Codebook) -> Codebook:
        return codebook.filled(self.cohort.taught, self.model.is_compact)

    @cached_property
    def scales(self) -> Sequence[Scales]:
        cohort, model = self.cohort.taught, self.model
        covering = model.codebook.filled(cohort, model.is_compact, covering=True)
        return visit_scales(cohort.visits, covering, model.totals)

    @cached_property
    def distributions(self) -> Sequence[PredictiveDistribution]:  # type: ignore[override]
        return learn_distributions(self.cohort, self.model, self.scales, self.forecasts)

    @cached_property
    def background(self) -> Background | None:  # type: ignore[override]
        return make_background(self.cohort.taught, self.model.treatment, self.model.is_compact)

    @cached_property
    def fingerprints(self) -> Fingerprints | None:  # type: ignore[override]
        return fingerprints_of(self.hashes()) if self.hashes else None

    @cached_property
    def blanks(self) -> Blanks | None:  # type: ignore[override]
        if (model := self.model).blanks is not None:
            return None
        arms = model.treatment.columns if model.treatment else ()
        return learn_blanks(model.untreated(self.cohort), arms, model.is_compact)
