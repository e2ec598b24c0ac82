"""Plain runs in the user's folder: what each reads and writes there, and what is kept of that."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from refine_py.base.wording import listing
from refine_py.interop.verifying.findings import Findings
from refine_py.interop.verifying.keeping import is_kept
from refine_py.interop.verifying.provenance import Project
from refine_py.interop.verifying.runs import Run
from refine_py.interop.verifying.snapshots import Snapshot, changes, copy_files, snapshot_of

_READING = "r", "rt", "rb"


@dataclass(frozen=True)
class Done:
    run: Run
    snapshot: Snapshot
    # The files in the folder that it made, wrote or removed.
    changed: list[Path]
    # Those that it left written, outside the folder too, by their ways and with their sizes before.
    written: dict[str, int]
    # Each file that it read, and where its content at that time is.
    read: dict[Path, Path]


@dataclass
class Workplace:
    project: Project
    out: Path
    scratch: Path
    # What is to be kept in `out`.
    staged: Path
    findings: Findings
    # The SHA-256 of the rewrite's side.
    inputs: dict[str, str] = field(default_factory=dict)
    is_copy: bool = False

    def is_left_out(self, path: Path) -> bool:
        return is_kept(path, self.out) or path in (self.scratch, self.staged)

    @contextlib.contextmanager
    def running(
        self, name: str, start: Callable[[Path], Run], to_run_in: bool = False
    ) -> Iterator[Done]:
        """What the run overwrites in the folder is kept."""
        project, folder = self.project, self.project.folder

        with snapshot_of(folder, self.is_left_out, to_run_in) as snapshot:
            before = snapshot.stamps(folder)
            try:
                run = start(self.staged / name)
            finally:
                changed = changes(before, snapshot.stamps(folder))
                lost = snapshot.keep_replaced(changed, self.staged / name / "replaced")
            if not self.is_copy and (
                names := [path.as_posix() for path in lost if "__pycache__" not in path.parts]
            ):
                who = "the Python script" if name == "rewrite" else "the script"
                self.findings.advice.append(
                    f"As in a plain run, {who} replaced or removed {listing(names)}. What was "
                    f"there is kept in {name}/replaced, beside this record."
                )
            own = (path for path in changed if project.is_own(folder / path))
            written, read = {path.as_posix(): before.get(path, (0,))[0] for path in own}, {}
            for entry in project.own_files(run):
                way = project.way_to(entry.path)
                if entry.is_unchanged and way not in written:
                    read[entry.path] = entry.path
                elif entry.mode not in _READING:
                    written.setdefault(way, 0)
                elif (
                    Path(way) in before
                    and entry.changed is not None
                    and (snapshot.copy / way).is_file()
                ):
                    read[entry.path] = snapshot.copy / way
            yield Done(run, snapshot, changed, written, read)

    def keep_files(self, done: Done) -> dict[str, int]:
        """Copy what it wrote, other than what is ignored."""
        kept = {
            k: size for k, size in done.written.items() if not self.findings.is_ignored("files", k)
        }
        copy_files(map(Path, kept), self.project.folder, done.run.kept / "files")
        return kept
