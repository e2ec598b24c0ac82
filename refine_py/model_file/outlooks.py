"""A visit's outlook as arrays, and back."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from refine_py.base.arrays import Array, ArrayReader
from refine_py.core.assessment.distribution import CORRECTIONS, Distribution
from refine_py.core.assessment.outlook import EventCheck, Update, VisitDistributions, events_at
from refine_py.core.assessment.scales import Scale
from refine_py.core.assessment.scores import EVENT_SCORES, FURTHER_EVENT_SCORES
from refine_py.core.fit import Fit
from refine_py.errors import ModelFileError
from refine_py.model_file.missing import restored_gaussian, stored_gaussian
from refine_py.model_file.schema import OutlookEntry

_DISTRIBUTION = ("index", "knots", "intercepts", "slopes", "corrections")


def _folder(earlier: int) -> str:
    return "from_baseline" if earlier < 0 else f"from_{earlier}"


def stored_outlook(outlook: VisitDistributions) -> tuple[OutlookEntry, dict[str, Array | None]]:
    distributions = {-1: outlook.from_baseline} | {
        k: it.distribution for k, it in outlook.updates.items()
    }
    arrays = {"scale": np.array(outlook.scale), "slack": outlook.slack}
    arrays |= stored_gaussian(outlook.errors, "errors")
    for earlier, distribution in distributions.items():
        arrays |= {
            f"{_folder(earlier)}/{name}": getattr(distribution, name) for name in _DISTRIBUTION
        }
    arrays |= {f"{_folder(k)}/update": it.slopes for k, it in outlook.updates.items()}
    for place, check in enumerate(outlook.events.values()):
        arrays |= {f"events/{place}/{name}": array for name, array in vars(check).items()}
    return OutlookEntry(subjects={k: it.subjects for k, it in distributions.items()}), arrays


def restored_outlook(
    entry: OutlookEntry, read: ArrayReader, fit: Fit, number: int, has: Callable[[str], bool]
) -> VisitDistributions:
    visit = fit.visits[number]
    outputs = len(fit.outputs(visit))
    if -1 not in entry.subjects or not entry.subjects.keys() <= set(range(-1, number)):
        raise ModelFileError("a visit is updated from one that does not come before it")
    scale = Scale(*read("scale", "f", 3, outputs))
    if (scale.low > scale.high).any() or (scale.step < 0).any():
        raise ModelFileError("a scale runs backwards")

    def distribution(earlier: int) -> Distribution:
        folder = _folder(earlier)
        knots = read(f"{folder}/knots", "f", outputs, None, finite=False)
        lines = [
            read(f"{folder}/{name}", "f", *knots.shape, finite=False) for name in _DISTRIBUTION[2:4]
        ]
        used = ~np.isnan(knots)
        if not used.any(axis=1).all() or not all(
            np.isfinite(it[used]).all() for it in (knots, *lines)
        ):
            raise ModelFileError("a distribution of answers is incomplete")
        index = read(f"{folder}/index", "f", outputs, 3)
        corrections = read(f"{folder}/corrections", "f", outputs, CORRECTIONS)
        return Distribution(index, knots, lines[0], lines[1], corrections, entry.subjects[earlier])

    updates = {
        k: Update(
            read(f"{_folder(k)}/update", "f", len(fit.visits[k].items), len(visit.items)),
            distribution(k),
        )
        for k in entry.subjects
        if k >= 0
    }
    checks = {
        event.name: EventCheck(
            read(f"events/{place}/scores", "f", None, finite=False),
            read(f"events/{place}/calibration", "f", 2, None),
        )
        for place, (event, _) in enumerate(events_at(fit, visit))
        if has(f"events/{place}/scores") or not visit.is_protected
    }
    known = len(EVENT_SCORES), len(EVENT_SCORES + FURTHER_EVENT_SCORES)
    if any(len(it.scores) not in known for it in checks.values()):
        raise ModelFileError("an event's scores are incomplete")
    slack = read("slack", "f", outputs) if has("slack") else None
    errors = restored_gaussian(read, "errors", len(visit.items)) if has("errors/mean") else None
    return VisitDistributions(scale, distribution(-1), updates, checks, slack, errors)
