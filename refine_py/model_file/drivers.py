"""A visit's drivers as arrays, and back."""

from __future__ import annotations

from numpy.typing import ArrayLike

from refine_py.base.arrays import ArrayReader
from refine_py.core.assessment.drivers import Between, Drivers, pairs
from refine_py.core.fit import Fit, VisitModel
from refine_py.errors import ModelFileError


def stored_drivers(drivers: Drivers, between: Between) -> dict[str, ArrayLike]:
    return {f"drivers/{between}/{name}": it for name, it in vars(drivers).items()}


def restored_drivers(read: ArrayReader, fit: Fit, visit: VisitModel, between: Between) -> Drivers:
    shape, folder = pairs(fit, visit, between)[2].shape, f"drivers/{between}"
    effects, errors, freedom, standardizer = (
        read(f"{folder}/{name}", "f", *shape, finite=False)
        for name in ("effects", "errors", "freedom", "standardizer")
    )
    if (errors <= 0).any():
        raise ModelFileError("a driver's standard error is not above zero")
    supported, subjects = (
        read(f"{folder}/supported", "b", *shape),
        read(f"{folder}/subjects", "i", shape[1]),
    )
    return Drivers(effects, errors, freedom, standardizer, supported, subjects)
