"""Who may read a file of participants' data: nobody who may not read all of its sources."""

from __future__ import annotations

import contextlib
import functools
import operator
import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

_OWNER, _GROUP, _OTHERS = 0o600, 0o060, 0o006


@dataclass(frozen=True)
class Access:
    mode: int = _OWNER
    # The group that `mode` speaks of, if it allows a group more than others.
    group: int | None = None

    def __and__(self, other: Access) -> Access:
        mode, groups = self.mode & other.mode, {self.group, other.group} - {None}
        return (
            Access(_for_no_group(mode))
            if len(groups) > 1
            else Access(mode, next(iter(groups), None))
        )

    def restrict(self, path: Path) -> None:
        """Close a file to all who may not read the sources."""
        mode = self.mode
        if self.group is not None and path.stat().st_gid != self.group:
            mode = _for_no_group(mode)
            # Whoever may read the study through its group may read this too, if we can say so.
            with contextlib.suppress(OSError):
                os.chown(path, -1, self.group)
                mode = self.mode
        # Some shared drives have no permissions to set.
        with contextlib.suppress(OSError):
            path.chmod(stat.S_IMODE(path.stat().st_mode) & mode)


OWNER, ANYONE = Access(), Access(0o666)


def _for_no_group(mode: int) -> int:
    """With no more for the group than others have."""
    return mode & (_OWNER | _OTHERS | (mode & _OTHERS) << 3)


def _has_access_list(path: str | os.PathLike[str]) -> bool:
    with contextlib.suppress(OSError, AttributeError):
        return "system.posix_acl_access" in os.listxattr(path)
    return False


def _of_one(source: object) -> Access:
    # With an access control list, the permission bits do not say who may read.
    if (
        not isinstance(source, str | os.PathLike)
        or not os.path.isfile(source)
        or _has_access_list(source)
    ):
        return OWNER
    status = os.stat(source)
    mode = _OWNER | status.st_mode & (_GROUP | _OTHERS)
    # Members of a group that is shut out would count as others in a file of another group.
    mode &= _OWNER | _GROUP | (mode & _GROUP) >> 3
    return Access(mode, None if mode == _for_no_group(mode) else status.st_gid)


def access_of(sources: Iterable[object]) -> Access:
    """From file names. Anything else, such as a data frame, is for its owner alone."""
    return functools.reduce(operator.and_, map(_of_one, sources), ANYONE)
