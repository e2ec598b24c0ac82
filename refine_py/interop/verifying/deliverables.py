"""The files that a rewrite writes, beside those that the R script wrote."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping
from pathlib import Path, PurePosixPath

from refine_py.base.wording import listing
from refine_py.interop.verifying.file_gaps import file_gaps, is_text
from refine_py.interop.verifying.findings import Findings, Gap, checks_of, if_meant
from refine_py.interop.verifying.snapshots import kept_as
from refine_py.interop.verifying.table_gaps import tables_in

# Two languages never draw one picture alike.
_PICTURES = ".svg", ".eps", ".ps"


def _pairs(theirs: Collection[str], ours: Collection[str]) -> dict[str, str]:
    """By path; or else, where that is unique, by name, and then whatever the format."""
    found: dict[str, str] = {}
    likenesses: list[Callable[[PurePosixPath], object]] = [
        str, lambda path: (path.parent, path.stem), lambda path: path.name, lambda path: path.stem,
    ]  # fmt: skip
    for likeness in likenesses:
        groups: dict[object, tuple[list[str], list[str]]] = {}
        for side, names in enumerate((set(theirs) - set(found), set(ours) - set(found.values()))):
            for name in names:
                groups.setdefault(likeness(PurePosixPath(name)), ([], []))[side].append(name)
        found |= {a[0]: b[0] for a, b in groups.values() if len(a) == len(b) == 1}
    return found


def as_if_alone(theirs: Path, ours: Path, earlier_size: int) -> None:
    """Take R's lines out of our copy of a file that both scripts appended to."""
    first, both = theirs.read_bytes(), ours.read_bytes()
    if not both.startswith(first):
        return
    start, added = first[:earlier_size], both[len(first) :]
    # Only the script that finds no file writes a header.
    if not start and first.count(b"\n") == added.count(b"\n") + 1:
        start = first[: first.index(b"\n") + 1]
    ours.write_bytes(start + added)


def compare_files(
    kept: tuple[Path, Path],
    theirs: Collection[str],
    ours: Collection[str],
    read: Collection[str],
    note: str,
    findings: Findings,
) -> None:
    """The files go by their ways from the folder. `read` are those that the rewrite only read."""

    def comparable(side: int, names: Collection[str]) -> Mapping[str, Path]:
        copies = {name: kept[side] / kept_as(name) for name in names}
        return {name: copy for name, copy in copies.items() if _is_comparable(name, copy)}

    theirs, ours = (
        [name for name in names if not findings.is_ignored("files", name)]
        for names in (theirs, ours)
    )
    first, second = (
        comparable(0, [name for name in theirs if name not in read]),
        comparable(1, ours),
    )
    pairs = _pairs(first, second)
    for name, copy in first.items():
        gaps: list[Gap] | None = [("", "is not written by the Python script", math.inf)]
        what = f"file {name}"
        if partner := pairs.get(name):
            gaps = file_gaps(copy, second[partner])
            what += "" if partner == name else f", as {partner}"
            findings.counts["files compared"] += 1
        gaps = [("", "differs", math.inf)] if gaps is None else gaps
        findings.checks += checks_of(what, gaps, note + if_meant(name))
    for names, why in (
        ([name for name in theirs if name in read], "that R wrote and the rewrite read"),
        (
            [n for n in theirs if n not in first and n not in read],
            "of R's that are neither tables nor text",
        ),
        ([name for name in ours if name not in pairs.values()], "of Python's with no counterpart"),
    ):
        if names:
            findings.not_compared.append(f"files {why} ({listing(names)})")


def _is_comparable(name: str, copy: Path) -> bool:
    """Outside the folder, where others write too, only tables are."""
    is_own_text = not name.startswith("../") and copy.suffix.lower() not in _PICTURES
    return (is_own_text and is_text(copy)) or bool(tables_in(copy))
