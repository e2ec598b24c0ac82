"""Where two written files differ in content: as tables, as JSON, or as text with numbers in it."""

from __future__ import annotations

import contextlib
import filecmp
import itertools
import json
import math
import re
from pathlib import Path

from refine_py.interop.record import TOLERANCE
from refine_py.interop.verifying.findings import Gap
from refine_py.interop.verifying.table_gaps import Translation, table_gaps, tables_in

_NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)")
_PDF_DATES = re.compile(rb"/(Creation|Mod)Date \(.*?\)")


def is_text(path: Path) -> bool:
    with path.open("rb") as file:
        return b"\x00" not in (start := file.read(1 << 16)) and not start.startswith(b"%PDF")


def _lines(path: Path) -> list[str]:
    return path.read_text("utf-8-sig", "surrogateescape").rstrip().splitlines()


def _text_gaps(theirs: list[str], ours: list[str], unit: str) -> list[Gap]:
    """Numbers may differ in their last digits. All else must be equal."""
    worst: Gap = ("", "", 0.0)
    for number, (a, b) in enumerate(itertools.zip_longest(theirs, ours, fillvalue=""), 1):
        if a == b:
            continue
        parts = [_NUMBER.split(text) for text in (a, b)]
        # A shorter number is padded with more spaces.
        words = [[between.split() for between in line[::2]] for line in parts]
        if words[0] != words[1]:
            return [(f"{unit} {number}", "differs", math.inf)]
        for x, y in zip(parts[0][1::2], parts[1][1::2], strict=True):
            # Whole numbers may be ids, in which every digit counts.
            whole = all(number.lstrip("+-").isdigit() for number in (x, y))
            size = math.inf if whole else abs(float(x) - float(y)) / max(1, abs(float(x)))
            # R's cat and print give seven digits.
            is_equal = x == y or (not whole and float(x) == float(f"{float(y):.7g}"))
            if not is_equal and not size <= worst[2]:
                worst = (f"{unit} {number}", "differs", math.inf if math.isnan(size) else size)
        if worst[2] > TOLERANCE:
            break
    return [worst]


def _leaves(node: object, place: str = "") -> list[str]:
    """JSON's values, each after its keys. To R, a list of one value is that value."""
    if isinstance(node, dict):
        return [leaf for key in sorted(node) for leaf in _leaves(node[key], f"{place}{key}: ")]
    if isinstance(node, list):
        places = [place] if len(node) == 1 else [f"{place}{k}: " for k in range(len(node))]
        return [leaf for pair in zip(node, places, strict=True) for leaf in _leaves(*pair)]
    return [f"{place}{node}"]


def file_gaps(theirs: Path, ours: Path, translate: Translation = str) -> list[Gap] | None:
    """None if the bytes differ, and the content cannot be read here."""
    if filecmp.cmp(theirs, ours, shallow=False):
        return []
    first, second = tables_in(theirs), tables_in(ours, translate)
    if first and second:
        if len(first) != len(second):
            return [("", f"holds {len(second)} tables, not {len(first)}", math.inf)]
        partners = map(second.get, first) if first.keys() == second.keys() else second.values()
        return [
            (f"sheet {name!r}, {place}" if len(first) > 1 else place, how, size)
            for (name, table), partner in zip(first.items(), partners, strict=True)
            for place, how, size in table_gaps(table, partner or [])
        ]
    if is_text(theirs) and is_text(ours):
        lines = _lines(theirs), list(map(translate, _lines(ours)))
        if theirs.suffix.lower() == ".json":
            with contextlib.suppress(ValueError):
                values = [_leaves(json.loads("\n".join(own))) for own in lines]
                return _text_gaps(values[0], values[1], "value")
        return _text_gaps(*lines, "line")
    if first or second:
        return [("", f"is {'no' if first else 'a'} table, unlike the original's", math.inf)]
    if theirs.suffix.lower() == ".pdf":
        contents = {_PDF_DATES.sub(b"", path.read_bytes()) for path in (theirs, ours)}
        return [] if len(contents) == 1 else None
    return None
