"""What held-out errors and resamples say of a model."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, get_args

from refine_py.base.checks import check_choice
from refine_py.base.stored import Sizes, declared, private, require, shareable
from refine_py.core.diagnostics.accuracy import Accuracy, EventCheck
from refine_py.core.diagnostics.drivers import Drivers, find_drivers, pairs
from refine_py.core.diagnostics.dropout import Dropout, find_dropout
from refine_py.core.diagnostics.held_out import FOLDS, fold_count, is_out_of_bag
from refine_py.core.diagnostics.scoring import event_checks, score_forecasts
from refine_py.core.diagnostics.shareable import check_tables, without_beta
from refine_py.core.diagnostics.sites import SiteAccuracy, leave_sites_out
from refine_py.core.diagnostics.sources import Between
from refine_py.core.diagnostics.training import TrainingData
from refine_py.core.diagnostics.uncertainty import Uncertainty, assess_coefficients
from refine_py.core.disclosure import Figures
from refine_py.core.forecasting.model import NOT_STORED, Model
from refine_py.core.totals import NAMING_TOTALS
from refine_py.core.treatment import has_room_for_items
from refine_py.errors import InputError


class Diagnostics:
    """Each figure is worked out from the training data when it is first asked for.

    Without those it is the one that was `stored`, or else None. To store another figure, add a
    property like the ones below.
    """

    # What the held-out figures warned of.
    cautions: Annotated[list[str], shareable()]
    # The tables that passed the disclosure gate, by name. A compact model's file has no others.
    tables: Annotated[dict[str, Figures] | None, shareable(only=without_beta)] = None

    def __init__(self, model: Model, training: TrainingData | None = None, **stored: Any) -> None:
        self.model, self.training = model, training
        self.cautions = training.cautions if training else []
        vars(self).update(stored)

    @classmethod
    def of_fit(cls, training: TrainingData) -> Diagnostics:
        return cls(replace(training.model, extras=training), training)

    @cached_property
    def accuracy(self) -> Annotated[list[Accuracy] | None, private("visits")]:
        if self.training is None:
            return None
        sizes = (len(visit.items) for visit in self.model.visits)
        return list(map(score_forecasts, self.training.held_out, sizes))

    @cached_property
    def events(self) -> Annotated[list[dict[str, EventCheck]] | None, private("visits")]:
        """By name, for the events whose item or total is asked at each visit."""
        if self.training is None or not self.model.events:
            return None
        return list(map(event_checks, self.training.held_out))

    @cached_property
    def sites(self) -> Annotated[SiteAccuracy | None, private()]:
        if (training := self.training) is None or training.cohort.sites is None:
            return None
        known = training.distributions, training.forecasts, training.held_out, training.threads
        with training.keeping_cautions():
            return leave_sites_out(training.cohort, training.options, self.model, *known)

    @cached_property
    def item_drivers(
        self,
    ) -> Annotated[list[Drivers] | None, private("visits", targets="items")]:
        return find_drivers(self.training.cohort, self.model, "items") if self.training else None

    @cached_property
    def total_drivers(
        self,
    ) -> Annotated[
        list[Drivers] | None,
        private("visits", targets="totals"),
    ]:
        if self.training is None or not self.model.totals:
            return None
        return find_drivers(self.training.cohort, self.model, "totals")

    @cached_property
    def dropout(self) -> Annotated[list[Dropout | None] | None, shareable("visits")]:
        if self.training is None:
            return None
        seen, as_read = self.training.cohort.attendees, self.training.as_read
        return [
            find_dropout(seen, self.model, *pair)
            for pair in enumerate(map(as_read, self.model.labels))
        ]

    @cached_property
    def absent(self) -> Annotated[dict[str, int] | None, shareable()]:
        """As `Records.absent`."""
        return self.training.records.absent() if self.training and self.training.records else None

    @cached_property
    def folds(self) -> Annotated[int, shareable()]:
        """Where the forecasts are not out of bag. Earlier releases always had ten."""
        return fold_count(self.training.cohort.taught) if self.training else FOLDS

    @cached_property
    def out_of_bag(self) -> Annotated[list[bool] | None, shareable()]:
        """By visit, whether subjects were held out by their trees, and not by folds."""
        if (training := self.training) is None:
            return None
        numbers = range(len(self.model.visits))
        return [is_out_of_bag(training.cohort.taught, training.model, k) for k in numbers]

    @cached_property
    def adjusted_for_items(self) -> Annotated[list[bool] | None, shareable()]:
        """By visit, whether the arms' effects allow for each baseline item, and not only totals."""
        if (training := self.training) is None or self.model.treatment is None:
            return None
        return [has_room_for_items(training.cohort, visit) for visit in training.cohort.visits]

    @cached_property
    def uncertainty(self) -> Annotated[list[Uncertainty] | None, private("visits")]:
        """The latest that was asked for."""
        # A refitted decoder depends on the forest, which the bootstrap does not regrow.
        can_resample = self.training and self.training.options.linear.decoder == "inverse"
        return self.resample() if can_resample else None

    def resample(self, **settings: Any) -> list[Uncertainty]:
        training = self.needed_training("the coefficients' uncertainty")
        cohort = self.model.untreated(training.cohort)
        stages = [visit.needed_coefficients() for visit in self.model.visits]
        self.uncertainty = assess_coefficients(cohort, training.options.linear, stages, **settings)
        return self.uncertainty

    def _sizes(self, sizes: Sizes) -> Sizes:
        return self.model._sizes(sizes)

    def _check(self, sizes: Sizes) -> None:
        check_tables(self.tables or {}, self.model)
        for visit, checks in zip(self.model.visits, self.events or (), strict=False):
            names = [event.name for event, _ in self.model.events_at(visit)]
            require(list(checks) == names, "an event's scores are incomplete")
        for between in get_args(Between):
            for visit, drivers in zip(self.model.visits, self.drivers(between) or (), strict=False):
                shape = pairs(self.model, visit, drivers, between)[2].shape
                require(drivers.effects.shape == shape, "its drivers have the wrong shape")

    def complete(self) -> dict[str, Any]:
        """Work out all that can still be. By name, it is all that is stored."""
        return {name: getattr(self, name) for name in declared(Diagnostics)}

    def needed_training(self, wanted: str) -> TrainingData:
        if self.training is None:
            raise InputError(
                f"{wanted} needs the training data, which a saved, pickled or converted model does "
                "not hold; fit the model again"
            )
        return self.training

    def drivers(self, between: Between) -> list[Drivers] | None:
        return self.total_drivers if between == "totals" else self.item_drivers

    def needed_drivers(self, between: Between) -> list[Drivers]:
        check_choice("between", between, get_args(Between))
        if between == "totals" and not self.model.totals:
            raise InputError(f"the model has no totals; name some with {NAMING_TOTALS}")
        if (found := self.drivers(between)) is None:
            raise InputError(NOT_STORED.format("drivers"))
        return found

    @property
    def is_rounded(self) -> bool:
        """Whether it came from a compact model's file, which holds no exact figure."""
        return bool(self.tables) and self.training is None and self.accuracy is None

    def rounded(self, name: str) -> Figures | None:
        return self.tables.get(name) if self.tables and self.is_rounded else None

    @property
    def has_sites(self) -> bool:
        return bool(self.sites or self.rounded("sites"))

    @property
    def has_drivers(self) -> bool:
        return bool(self.item_drivers or self.rounded("drivers/items"))

    @property
    def site_count(self) -> int:
        if self.training is not None and self.training.cohort.sites is not None:
            return len(set(self.training.cohort.sites))
        if (stored := self.rounded("sites")) is not None:
            return len(stored.labels[0])
        return len(self.sites.names) if self.sites else 0
