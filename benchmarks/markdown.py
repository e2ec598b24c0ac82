"""Results as tables that can be pasted into the manual."""

from __future__ import annotations

from collections.abc import Mapping, Sequence


def print_table(title: str, rows: Sequence[Mapping[str, object]]) -> None:
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    print(f"\n{title}\n")
    print("\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines), flush=True)
