"""The built-in methods by name, and which of them can run here."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from refine_py.api.functions import load_kernels
from refine_py.base.checks import check_choice
from refine_py.base.names import as_names
from refine_py.core.options import Options
from refine_py.errors import InputError, MissingExtraError, import_extra
from refine_py.evaluation import boosting, network, own_methods
from refine_py.evaluation.interface import Draw, Forecast, Method
from refine_py.interop.mgcv import additive_terms, require_mgcv


@dataclass(frozen=True)
class Entry:
    method: Method
    # Loads what the method needs, outside its timing, or raises MissingExtraError.
    prepare: Callable[[], object] = lambda: None


def mgcv(draw: Draw) -> Iterator[Forecast]:
    for visit in draw.visits:
        terms = additive_terms(
            draw.features(visit), visit.values, draw.new, len(np.unique(visit.rows))
        )
        yield Forecast.from_terms(terms, draw.item_count)


def _built_in(options: Options) -> dict[str, Entry]:
    def refine(variant: Options) -> Entry:
        return Entry(functools.partial(own_methods.refine, options=variant), load_kernels)

    def extra(method: Method, module: str) -> Entry:
        return Entry(method, functools.partial(import_extra, module, "compare"))

    return {
        "refine": refine(options),
        "refine-refit": refine(replace(options, linear=replace(options.linear, decoder="refit"))),
        "refine-linear": refine(replace(options, learner="linear")),
        "refine-blend": refine(replace(options, learner="blend")),
        "ridge": Entry(own_methods.ridge_regression),
        "carry-forward": Entry(own_methods.carry_forward),
        "xgboost": extra(boosting.xgboost, "xgboost"),
        "gpboost": extra(boosting.gpboost, "gpboost"),
        "mgcv": Entry(mgcv, require_mgcv),
        "aicnn": extra(network.aicnn, "autograd"),
    }


def choose_methods(
    wanted: str | Sequence[str | Method] | Mapping[str, str | Method] | None, options: Options
) -> tuple[dict[str, Entry], dict[str, str]]:
    """The methods to run; and, if none were named, why each of the others cannot."""
    built_in = _built_in(options)
    if wanted is None:
        missing = {}
        for name, entry in built_in.items():
            try:
                entry.prepare()
            except MissingExtraError as error:
                missing[name] = str(error)
        return {name: method for name, method in built_in.items() if name not in missing}, missing
    if isinstance(wanted, Mapping):
        pairs = list(wanted.items())
    else:
        listed = as_names(wanted) if isinstance(wanted, str) else wanted
        pairs = [
            (own if isinstance(own, str) else getattr(own, "__name__", type(own).__name__), own)
            for own in listed
        ]
    chosen = {}
    for name, method in pairs:
        if not callable(method):
            check_choice("a method", method, built_in)
        chosen[name] = Entry(method) if callable(method) else built_in[method]
        chosen[name].prepare()
    if not chosen or len(chosen) < len(pairs):
        raise InputError("name at least one method, and none twice")
    return chosen, {}
