"""Plots that return matplotlib axes, and the offline pages that gather them."""

from refine_py.report.evaluation_page import evaluation_report
from refine_py.report.evaluation_plots import plot_evaluation, plot_metric, plot_pareto
from refine_py.report.model_page import model_report
from refine_py.report.model_plots import (
    plot_accuracy,
    plot_beta,
    plot_item_accuracy,
    plot_observed,
)
from refine_py.report.validation_page import validation_report

__all__ = [
    "evaluation_report", "model_report", "plot_accuracy", "plot_beta", "plot_evaluation",
    "plot_item_accuracy", "plot_metric", "plot_observed", "plot_pareto", "validation_report",
]  # fmt: skip
