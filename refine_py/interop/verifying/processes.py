"""Running a script, while looking out for R processes of its own that are not being watched."""

from __future__ import annotations

import contextlib
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

_LOOK_EVERY = 0.03
# Workers end a moment after the script that started them.
WORKERS_END_WITHIN = 10
_SCHEDULERS = "sbatch", "srun", "qsub", "bsub"


@dataclass(frozen=True)
class Ending:
    failed: bool
    # R processes that did not run our start-up file, here or on another machine.
    unwatched: int
    # R processes that were still at work after the script had ended.
    lingering: int


def _runs_r(command: Sequence[str]) -> bool:
    program = Path(command[0]).name.removesuffix(".exe") if command else ""
    if program in ("ssh", "plink", "docker", "podman"):
        return any("Rscript" in part for part in command)
    return program in ("R", "Rterm", *_SCHEDULERS)


class _Family:
    """The script's process and all that it starts, even those that leave their parent."""

    def __init__(self, trace: Path) -> None:
        self.trace, self.known = trace, set(psutil.pids())
        self.members: dict[int, psutil.Process] = {}
        # Each R process, with its command line. A fork has its parent's.
        self.r_processes: dict[int, tuple[str, ...]] = {}

    def look(self) -> None:
        for number in sorted(set(psutil.pids()) - self.known):
            self.known.add(number)
            with contextlib.suppress(psutil.Error):
                process = psutil.Process(number)
                if self._belongs(process):
                    self.members[number] = process
        for number, process in list(self.members.items()):
            try:
                if process.status() == psutil.STATUS_ZOMBIE:
                    raise psutil.NoSuchProcess(number)
                if _runs_r(command := tuple(process.cmdline())):
                    self.r_processes[number] = command
            except psutil.NoSuchProcess:
                del self.members[number]
            except psutil.AccessDenied:
                continue

    def _belongs(self, process: psutil.Process) -> bool:
        if process.ppid() in self.members:
            return True
        return bool(process.environ().get("REFINE_VERIFY_TRACE") == str(self.trace))

    def at_work(self) -> int:
        return len(self.members.keys() & self.r_processes.keys())

    def unwatched(self) -> int:
        found = self.r_processes
        watched = {found[pid] for pid in found if (self.trace / f"process-{pid}").exists()}
        return sum(command not in watched for command in found.values())


def run_watched(
    command: Sequence[str], variables: Mapping[str, str], folder: Path, output: Path, trace: Path
) -> Ending:
    family = _Family(trace)
    with (
        output.open("wb") as printed,
        subprocess.Popen(
            command,
            env=variables,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=printed,
            stderr=printed,
        ) as script,
    ):
        try:
            family.members[script.pid] = psutil.Process(script.pid)
            while script.poll() is None:
                family.look()
                time.sleep(_LOOK_EVERY)
        finally:
            script.terminate()
    deadline = time.monotonic() + WORKERS_END_WITHIN
    family.look()
    while family.at_work() and time.monotonic() < deadline:
        time.sleep(_LOOK_EVERY)
        family.look()
    return Ending(script.returncode != 0, family.unwatched(), family.at_work())
