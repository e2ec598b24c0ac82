"""Sizes beyond which input is refused. Each is far above any real questionnaire study."""

from refine_py.errors import InputError

TABLE_BYTES = 1 << 30
TABLE_ROWS = 5_000_000
TABLE_COLUMNS = 50_000
# Of the columns that are used.
TABLE_CELLS = 250_000_000
LINE_CHARACTERS = 1 << 24
ITEMS = 1_000
# Its terms are five times as many, and its cost grows with their cube.
COMPACT_COLUMNS = 200
VISITS = 200
COVARIATE_LEVELS = 100
TREES = 100_000
RESAMPLES = 100_000
MODEL_BYTES = 8 << 30


def check_limit(count: int, limit: int, what: str, hint: str = "") -> None:
    if count > limit:
        raise InputError(f"{what}: {count:,} is beyond the limit of {limit:,}{hint}")
