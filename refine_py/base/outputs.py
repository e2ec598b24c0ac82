"""Every kind of output, and whether it is shareable or is participants' data.

Nothing is written without one of these. What is shareable has passed the disclosure gate, whose
rule is in `core/disclosure`.
"""

from __future__ import annotations

from enum import Enum

SHAREABLE, PARTICIPANTS_DATA = "shareable", "participants' data"


class Kind(Enum):
    """Each has its name in messages and in the manual, and its class."""

    COMPACT_MODEL = "a compact model", SHAREABLE
    CALCULATOR = "a calculator", SHAREABLE
    MODEL_REPORT = "a fit's report", SHAREABLE
    FIT_TABLE = "a table of a fit's results", SHAREABLE
    VALIDATION_REPORT = "a validation's report", SHAREABLE
    VALIDATION_TABLE = "a table of a validation's results", SHAREABLE
    EVALUATION_REPORT = "an evaluation's report", SHAREABLE
    ANALYSIS = "a saved analysis", SHAREABLE
    RECORD = "a record of a comparison with R", SHAREABLE
    R_FILE = "the R file that stands in for refinepy", SHAREABLE
    R_PACKAGE = "refinepy's source package", SHAREABLE
    SIMULATED_STUDY = "the demo's simulated study", SHAREABLE
    LEDGER = "the list of the files that refine-py wrote", SHAREABLE

    MODEL = "a model", PARTICIPANTS_DATA
    COEFFICIENTS = "a table of exact coefficients", PARTICIPANTS_DATA
    ANALYSIS_WITH_IDS = "a saved analysis that lists ids", PARTICIPANTS_DATA
    HELD_OUT = "a table of held-out forecasts", PARTICIPANTS_DATA
    LEFT_OUT = "a table of the rows left out", PARTICIPANTS_DATA
    FORECASTS = "a table of forecasts", PARTICIPANTS_DATA
    EXPLANATION = "a table of the forecasts' parts", PARTICIPANTS_DATA
    CODEBOOK = "a draft codebook", PARTICIPANTS_DATA
    EVALUATION_TABLE = "a table of an evaluation's results", PARTICIPANTS_DATA
    JOURNAL = "an evaluation's journal", PARTICIPANTS_DATA
    RUN = "what is kept of a script's run", PARTICIPANTS_DATA
    RECORDING = "a recording of R's side", PARTICIPANTS_DATA

    def __init__(self, described: str, sharing: str) -> None:
        self.described, self.sharing = described, sharing

    @property
    def is_shareable(self) -> bool:
        return self.sharing == SHAREABLE

    def may_replace(self, other: Kind) -> bool:
        alike = {Kind.MODEL, Kind.COMPACT_MODEL}, {Kind.ANALYSIS, Kind.ANALYSIS_WITH_IDS}
        return self is other or {self, other} in alike
