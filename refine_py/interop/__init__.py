"""Working beside R: opening its fitted models, and comparing with it on the same data."""

from __future__ import annotations

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from refine_py.interop.comparison import Comparison, compare
    from refine_py.interop.saved_fits import read_r_model, read_r_models

# The R file that a script may source in place of library(REFINE).
SHIM_PATH = Path(__file__).with_name("refine.R")

__all__ = ["SHIM_PATH", "Comparison", "compare", "read_r_model", "read_r_models"]


def _on_first_use(name: str) -> Any:
    # Imported on first use, so that an R session starts without pandas.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = "saved_fits" if name.startswith("read_") else "comparison"
    return getattr(importlib.import_module(f"{__name__}.{home}"), name)


if not TYPE_CHECKING:
    __getattr__ = _on_first_use


def __dir__() -> list[str]:
    return __all__
