"""The paper's evaluation: every method on the same resamples, scored on the subjects left out."""

from refine_py.evaluation.interface import Draw, Forecast, Method
from refine_py.evaluation.results import Evaluation
from refine_py.evaluation.running import evaluate

__all__ = ["Draw", "Evaluation", "Forecast", "Method", "evaluate"]
