"""The page of a comparison with R."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from refine_py.report.rendering import render

# The JSON has every row. A page of thousands would help nobody.
MOST_ROWS = 200


def validation_report(record: Mapping[str, Any]) -> str:
    """Make the page of a comparison with R, for a validation file.

    Parameters
    ----------
    record : dict
        A `Comparison`'s `record`, or the JSON that `refine-py compare` or `verify` wrote.

    Returns
    -------
    str
        HTML that needs no network and no other file.

    Examples
    --------
    >>> import refine_py as rp
    >>> data = rp.generate_synthetic_data(100, 3, 1, 2, seed=1)
    >>> result = rp.interop.compare(**data, ntree=20, seed=1)
    >>> "Python and R agree" in rp.report.validation_report(result.record)
    True
    """
    rows = sorted(record["differences"], key=lambda row: row["agrees"])
    return render("comparison.html", record=record, rows=rows[:MOST_ROWS], command=None)
