"""What a verification is asked to do."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Request:
    # None if R's side is replayed.
    script: Path | None
    arguments: Sequence[str]
    out: Path
    twice: bool = False
    against: Path | None = None
    ignore: Sequence[str] = ()
    record: Path | None = None
    replay: Path | None = None

    @property
    def scripts(self) -> list[Path]:
        return list(filter(None, [self.script, self.against]))
