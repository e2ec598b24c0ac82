"""Whether a shareable table's figures are true to the digits that it shows."""

from decimal import Decimal

import pandas as pd


def read_texts(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def true_to_digits(texts, exact):
    """Fails on one that is not, and returns how many are shown."""
    pairs = [(Decimal(text), value) for text, value in zip(texts, exact, strict=True) if text]
    for shown, value in pairs:
        half = 0.5000001 * 10.0 ** shown.as_tuple().exponent + 1e-15 * abs(value)
        assert abs(float(shown) - value) <= half, (
            shown,
            value,
        )
    return len(pairs)
