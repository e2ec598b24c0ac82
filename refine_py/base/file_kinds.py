"""Telling what a file holds, so that output replaces only its own kind."""

from __future__ import annotations

import csv
import re
from enum import Enum
from pathlib import Path

_START_BYTES = 1 << 20


class Kind(Enum):
    """Each has its name in a message, and what every release's files of that kind contain."""

    MODEL = "a model", rb"\APK\x03\x04.{26}model\.json"
    R_PACKAGE = "refinepy's source package", rb"\A\x1f\x8b\x08\x08.{6}refinepy\.tar\x00"
    MODEL_REPORT = "a fit's report", rb"\A<!doctype.{,200}<title>REFINE forecast report<"
    EVALUATION_REPORT = "an evaluation's report", rb"\A<!doctype.{,200}<title>REFINE evaluation<"
    VALIDATION_REPORT = "a validation's report", rb"\A<!doctype.{,200}<title>REFINE on another"
    RECORD_PAGE = "a record's page", rb"\A<!doctype.{,200}<title>REFINE validation record<"
    CALCULATOR = "a calculator", rb"\A<!doctype.*Made by refine-py \S+ with the REFINE method"
    RECORD = "a record", rb'\A\{\s*"kind": "refine-py validation record"'
    JOURNAL = "an evaluation's journal", rb'\A\{"format": \d+, "run"'
    DEMO_LIST = "the list of the demo's files", rb'\A\{\s*"written by refine-py demo"'
    STAND_IN = "the R stand-in", rb"\A# Source this file in place of library\(REFINE\)"
    OTHER_PAGE = "a page that refine-py did not make", rb"(?i)\A.{,20}<(!doctype|html)"
    TABLE = "a CSV table", None
    OTHER = "a file of another kind", None

    def __init__(self, described: str, signature: bytes | None) -> None:
        self.described, self.signature = described, signature


def kind_of(path: Path) -> Kind | None:
    """By its content first, since an ending may mislead. None if there is nothing to lose."""
    if not path.is_file() or not path.stat().st_size:
        return None
    with path.open("rb") as file:
        start = file.read(_START_BYTES)
    for kind in Kind:
        if kind.signature and re.match(kind.signature, start, re.DOTALL):
            return kind
    if b"\x00" in start and not start.startswith((b"\xff\xfe", b"\xfe\xff")):
        return Kind.OTHER
    if path.suffix.lower() in (".csv", ".tsv") or _has_columns(start):
        return Kind.TABLE
    return Kind.OTHER


def _has_columns(start: bytes) -> bool:
    """Whether text with another ending is laid out as `write_csv` lays it out."""
    lines = start.decode("latin-1").splitlines()[:20]
    try:
        widths = {len(row) for row in csv.reader(lines)}
    except csv.Error:
        return False
    return len(widths) == 1 and min(widths) > 2
