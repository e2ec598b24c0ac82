"""Working beside R: opening its fitted models, and comparing with it on the same data."""

from refine_py.interop.comparison import Comparison, compare
from refine_py.interop.r_model import read_r_model
from refine_py.interop.reticulate import SHIM_PATH

__all__ = ["SHIM_PATH", "Comparison", "compare", "read_r_model"]
