"""Plots that return matplotlib axes, and the offline pages that gather them."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from refine_py.report.calculator_page import calculator
    from refine_py.report.comparison_page import validation_report
    from refine_py.report.evaluation_page import evaluation_report
    from refine_py.report.evaluation_plots import plot_evaluation, plot_metric, plot_pareto
    from refine_py.report.external_page import external_report
    from refine_py.report.model_page import model_report
    from refine_py.report.model_plots import (
        plot_accuracy,
        plot_beta,
        plot_drivers,
        plot_forecast,
        plot_item_accuracy,
        plot_observed,
    )

# Each name is imported on first use, so that a fit's report need not wait for matplotlib.
_HOMES = {
    "evaluation_page": "evaluation_report",
    "evaluation_plots": "plot_evaluation plot_metric plot_pareto",
    "model_page": "model_report",
    "model_plots": "plot_accuracy plot_beta plot_drivers plot_forecast plot_item_accuracy "
    "plot_observed",
    "external_page": "external_report",
    "calculator_page": "calculator",
    "comparison_page": "validation_report",
}

__all__ = [
    "calculator",
    "evaluation_report",
    "external_report",
    "model_report",
    "plot_accuracy",
    "plot_beta",
    "plot_drivers",
    "plot_evaluation",
    "plot_forecast",
    "plot_item_accuracy",
    "plot_metric",
    "plot_observed",
    "plot_pareto",
    "validation_report",
]  # fmt: skip


def _on_first_use(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names.split():
            return getattr(importlib.import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


if not TYPE_CHECKING:
    __getattr__ = _on_first_use


def __dir__() -> list[str]:
    return __all__
