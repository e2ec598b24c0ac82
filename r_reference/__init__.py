"""The bridge to the author's R code: the calls of `refine_py`, answered by R.

It imports nothing from `refine_py`, so it is an independent witness. R starts on first use.
"""

from r_reference.author import diagnose, versions
from r_reference.errors import (
    BridgeError,
    BridgeUnavailableError,
    RError,
    RWarning,
    VersionWarning,
)
from r_reference.functions import RModel, generate_synthetic_data, refine_fit, refine_predict
from r_reference.session import run_r

__all__ = [
    "BridgeError", "BridgeUnavailableError", "RError", "RModel", "RWarning", "VersionWarning",
    "diagnose", "generate_synthetic_data", "refine_fit", "refine_predict", "run_r", "versions",
]  # fmt: skip
