"""A cell as text, and the texts that mean a missing value."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection

import numpy as np
import pandas as pd

from refine_py.base.arrays import NA_INTEGER, Texts
from refine_py.tables.files.sheet import Sheet

# What programs write for a missing value: spreadsheets' errors and R's integer NA among them.
# "None" is absent, since it is an answer to many questions.
MISSING_WORDS = frozenset(
    {"", "na", "n/a", "nan", "null", ".", "<na>", str(NA_INTEGER)}
    | {"#n/a", "#null!", "#ref!", "#value!", "#div/0!", "#name?", "#num!", "#spill!", "#calc!"}
)
# Castor's own word for each reason.
_USER_MISSING = re.compile(r"##user_missing_\d+##")


def cell_text(cell: object) -> str:
    """A cell as the user would type it: 7.0 is 7, and a missing cell is empty."""
    # As rpy2 hands over R's missing text.
    if str(cell) == "NA_character_":
        return ""
    if isinstance(cell, str):
        # NUL pads fields of fixed width, and NumPy's strings would drop it unseen.
        return unicodedata.normalize("NFC", " ".join(cell.replace("\0", " ").split()))
    if cell is None or cell is pd.NA or cell is pd.NaT or cell != cell:
        return ""
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    return str(cell)


def texts(column: pd.Series) -> Texts:
    codes, distinct = pd.factorize(column)
    return np.array([*map(cell_text, distinct), ""], dtype=object)[codes]


def tidy(cell: object) -> str:
    text = cell_text(cell)
    if text.isascii():
        return text.lower()
    # Wide digits are digits, but NFKC would also turn a 2 with footnote 1 into 21.
    if all(unicodedata.category(char) != "No" for char in text):
        text = unicodedata.normalize("NFKC", text)
    return text.casefold().replace("\N{MINUS SIGN}", "-")


def level_key(text: str) -> str:
    """Equal for spellings of one level: `Male`, `male` and `male.`; or `1` and `1.0`."""
    return re.sub(r"^(-?\d+)(\.0+|,00?)$", r"\1", tidy(text)).rstrip(".")


def means_missing(text: str, words: Collection[str] = MISSING_WORDS) -> bool:
    """For a text that is tidy."""
    return text in words or bool(_USER_MISSING.fullmatch(text))


def plain_text(sheet: Sheet, column: str) -> Texts:
    """A column's text, empty where a cell is missing, without the user's missing codes."""
    codes, distinct = pd.factorize(sheet.frame[column])
    found = ("" if means_missing(tidy(text)) else text for text in map(cell_text, distinct))
    return np.array([*found, ""], dtype=object)[codes]
