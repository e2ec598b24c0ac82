"""The package's errors and warnings, and the way that warnings are given and kept."""

from __future__ import annotations

import contextlib
import contextvars
import importlib
import os
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from types import FrameType, ModuleType

from refine_py.base.wording import Message, marked, spell


class _Worded(Exception):
    def __init__(self, *args: object) -> None:
        super().__init__(*(spell(arg, "python") if isinstance(arg, str) else arg for arg in args))
        self._marked = marked(args[0]) if len(args) == 1 else str(self)


class RefineError(_Worded):
    """Base of every error that refine-py raises on purpose. Its text names a cause and a remedy.

    Examples
    --------
    >>> import refine_py as rp
    >>> try:
    ...     rp.read_study("absent.csv", id="id", visit="week", items="item*")
    ... except rp.RefineError as error:
    ...     print(error)
    there is no file 'absent.csv'
    """


class InputError(RefineError, ValueError):
    """The data or an option cannot be used as given."""


class SingularSystemError(InputError):
    """A visit's follow-up items do not determine B."""


class NotEnoughMemoryError(RefineError, MemoryError):
    """The work asked for needs more memory than this machine has."""


class ModelFileError(RefineError, ValueError):
    """A model cannot be saved, or a file is not a model that this release can open."""


class MissingExtraError(RefineError, ImportError):
    """An optional dependency is not installed."""


class RefineWarning(_Worded, UserWarning):
    """Base of every warning that refine-py gives. Filter on it, or on one of its kinds.

    Examples
    --------
    >>> import refine_py as rp
    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=rp.RefineWarning):
    ...     model = rp.refine_fit(**rp.generate_synthetic_data(10, 2, 1, 1), ntree=5)
    >>> model.notices[0].category
    'NoSplitWarning'
    """

    visit: str | None = None


class RankDeficientWarning(RefineWarning):
    """Follow-up items are collinear, so the ridge was added. R gives this warning too."""


class UnstableInverseWarning(RefineWarning):
    """B does not have full rank, so beta is no true inverse. R gives this warning too."""


class LostLevelWarning(RefineWarning):
    """Forecasts of some items are shifted by a constant."""


class NoSplitWarning(RefineWarning):
    """No tree split, so everyone gets the same forecast."""


class RoundingTieWarning(RefineWarning):
    """Values are so large that R breaks ties by rounding error, so its trees may differ."""


class DroppedRowsWarning(RefineWarning):
    """Rows or columns were left out of training."""


class MissingForecastWarning(RefineWarning):
    """Some rows to predict are incomplete, so their forecasts are NaN."""


class OutOfRangeWarning(RefineWarning):
    """Values to predict from were not seen in training."""


class TableWarning(RefineWarning):
    """Part of a table was skipped, or read in a way that should be checked."""


class PrivacyWarning(RefineWarning):
    """A model that is meant to be shared rests on too few people to hide any of them."""


class CautionWarning(RefineWarning):
    """The held-out figures show a fault, or are incomplete. The model's summary says so too."""


class LongRunWarning(RefineWarning):
    """The work that is starting will take minutes, and there is a quicker way."""


class EvaluationWarning(RefineWarning):
    """A method is not installed, or failed on some resamples."""


@dataclass(frozen=True)
class Notice:
    """A warning, as kept with a model."""

    category: str
    message: str
    # The label of the one visit that it is about, if any.
    visit: str | None = None
    # Whether its text is known to quote no cell and no figure of the data.
    shareable: bool = False


_notices: contextvars.ContextVar[list[Notice] | None] = contextvars.ContextVar(
    "notices", default=None
)
_silent = contextvars.ContextVar("silent", default=False)
_visit: contextvars.ContextVar[str | None] = contextvars.ContextVar("visit", default=None)
# In a message, the place of its ids. By default they come last.
WHO = "\0who"


def note(category: str, message: str) -> None:
    """Add to the notices being collected, without a warning. The text quotes no data."""
    if (notices := _notices.get()) is not None and not _silent.get():
        notices.append(Notice(category, Message(message), None, True))


def warn(
    category: type[RefineWarning], message: str, ids: str = "", shareable: bool = False
) -> None:
    """Warn at the caller's own line, and add to the notices being collected.

    `ids` says whom it concerns. It is shown, but kept out of the notice, which may be shared.
    A page withholds most warnings' text unless it is `shareable`: names and counts alone.
    """
    if _silent.get():
        return
    if (notices := _notices.get()) is not None:
        notices.append(
            Notice(category.__name__, Message(message.replace(WHO, "")), _visit.get(), shareable)
        )
    package = os.path.dirname(__file__) + os.sep
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    message = (message if WHO in message else message + WHO).replace(
        WHO, (f" ({ids})" if ids else "")
    )
    warning = category(message)
    warning.visit = _visit.get()
    warnings.warn(warning, stacklevel=level)


@contextlib.contextmanager
def about_visit(label: str) -> Iterator[None]:
    """Mark the warnings that are given meanwhile."""
    token = _visit.set(label)
    try:
        yield
    finally:
        _visit.reset(token)


@contextlib.contextmanager
def collect_notices() -> Iterator[list[Notice]]:
    """Keep this thread's warnings as well as giving them."""
    notices: list[Notice] = []
    token = _notices.set(notices)
    try:
        yield notices
    finally:
        _notices.reset(token)


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Drop this thread's warnings, for refits on resamples that the user never sees."""
    token = _silent.set(True)
    try:
        yield
    finally:
        _silent.reset(token)


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'{module} is not installed; in the refine-py checkout, run: pip install ".[{extra}]"'
        ) from error
