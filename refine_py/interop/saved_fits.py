"""Finding the fits in a file that R saved: alone, in lists, or in a workspace."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from refine_py.api.model import RefineModel
from refine_py.base.access import access_of
from refine_py.base.files import PathLike
from refine_py.base.names import Names, as_names
from refine_py.base.rds import RValue, plain, read_r_file
from refine_py.base.wording import by_front, counted, marked, option, quoted
from refine_py.core.diagnostics.diagnostics import Diagnostics
from refine_py.errors import InputError, ModelFileError
from refine_py.interop.r_model import fit_from_r

# What indexing and reshaping raise when a field is absent or has another form.
MALFORMED = (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError)


def _parts(value: RValue) -> list[tuple[Any, Any]]:
    """A list's entries, each with its name or None."""
    names = plain(value.attributes.get("names"))
    return list(zip(names or [None] * len(value.content), value.content, strict=True))


def _fits_in(value: Any, place: str) -> Iterator[tuple[str, RValue]]:
    """Each fit, under the R expression that reaches it."""
    if not isinstance(value, RValue) or not isinstance(value.content, list):
        return
    if "refine_model" in (plain(value.attributes.get("class")) or ()):
        yield place, value
        return
    parts = _parts(value)
    counts = Counter(name for name, _ in parts)
    for number, (name, entry) in enumerate(parts, 1):
        step = f"${name}" if name and counts[name] == 1 else f"[[{number}]]"
        yield from _fits_in(entry, (place + step).removeprefix("$"))


@contextlib.contextmanager
def _converting(what: str) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except InputError:
        raise
    except ModelFileError as error:
        raise ModelFileError(f"{what} cannot be converted: {marked(error)}") from error
    except MALFORMED as error:
        raise ModelFileError(
            f"{what} cannot be converted: it is not a whole fit from refine_fit ({error!r})"
        ) from error


def _saved_fits(file: Path) -> dict[str, RValue]:
    if not file.is_file():
        raise InputError(f"there is no file {str(file)!r}")
    with _converting(file.name):
        content = read_r_file(file)
        objects = content if isinstance(content, dict) else {"": content}
        fits = dict(found for name, value in objects.items() for found in _fits_in(value, name))
        if not fits:
            raise ModelFileError("it holds something other than a fit from refine_fit")
    return fits


def _converted(file: Path, place: str, saved: RValue, names: Names, visits: Names) -> RefineModel:
    with _converting(f"{place} in {file.name}" if place else file.name):
        dimnames = {
            field: [plain(matrix.attributes.get("dimnames")) for matrix in matrices.content]
            for field, matrices in _parts(saved)
            if field in ("B_list", "beta_list") and matrices is not None
        }
        fit = fit_from_r(plain(saved), dimnames, as_names(names), as_names(visits))
    return RefineModel(Diagnostics(replace(fit, access=access_of([file]))))


def read_r_model(
    path: PathLike, *, names: Names = None, visits: Names = None, fit: str | int | None = None
) -> RefineModel:
    """Open a model that was fitted in R, without R. The participants' rows are left behind.

    Parameters
    ----------
    path : str or Path
        What R's `saveRDS`, `save` or `save.image` wrote. A fit may lie inside lists.
    names : str or list of str, optional
        All of Y0's columns, in order, so that tables can be matched by name. The original's fit
        does not name its covariates.
    visits : str or list of str, optional
        A label for each later visit; by default the names on the fit's lists, or else 1, 2, 3, ...
    fit : str or int, optional
        Which one, if the file holds several: its R expression, such as "folds[[2]]", or its number
        from 1.

    Returns
    -------
    RefineModel
        With R's forecasts, but no accuracy, verdicts or intervals, since those need the data.

    Examples
    --------
    >>> import refine_py as rp
    >>> import r_reference
    >>> data = r_reference.generate_synthetic_data(100, 3, 1, 2, seed=1)
    >>> fit = r_reference.refine_fit(**data, ntree=20, seed=1)
    >>> fit.save_rds("fit.rds")
    >>> rp.interop.read_r_model("fit.rds", visits="week 4,week 8").visits
    ['week 4', 'week 8']
    """
    fits = _saved_fits(Path(path))
    choices = {str(number): place for number, place in enumerate(fits, 1)} | {
        fit: fit for fit in fits
    }
    wanted = "1" if fit is None and len(fits) == 1 else str(fit)
    if wanted not in choices:
        raise InputError(
            f"{Path(path).name} holds {counted(len(fits), 'fit')}: {quoted(fits)}. Choose one by "
            f"that name or by its number, such as {option('fit', 1)}"
            + by_front(", or open them all with read_r_models", terminal="")
        )
    return _converted(Path(path), choices[wanted], fits[choices[wanted]], names, visits)


def read_r_models(
    path: PathLike, *, names: Names = None, visits: Names = None
) -> dict[str, RefineModel]:
    """Open every fit in a file that R saved, such as one for each fold or imputation.

    Parameters
    ----------
    path : str or Path
        What R's `saveRDS`, `save` or `save.image` wrote. A fit may lie inside lists.
    names : str or list of str, optional
        All of Y0's columns, in order, so that tables can be matched by name. The original's fit
        does not name its covariates.
    visits : str or list of str, optional
        A label for each later visit; by default the names on the fit's lists, or else 1, 2, 3, ...

    Returns
    -------
    dict of RefineModel
        In the file's order, by the R expression that reaches each.

    Examples
    --------
    >>> import refine_py as rp
    >>> import r_reference
    >>> data = r_reference.generate_synthetic_data(100, 3, 1, 2, seed=1)
    >>> fit = r_reference.refine_fit(**data, ntree=20, seed=1)
    >>> save = 'function(fit) { folds <- list(fit, fit); save(folds, file = "cv.RData") }'
    >>> r_reference.run_r(save, fit.handle)
    >>> list(rp.interop.read_r_models("cv.RData"))
    ['folds[[1]]', 'folds[[2]]']
    """
    fits = _saved_fits(file := Path(path))
    return {place: _converted(file, place, saved, names, visits) for place, saved in fits.items()}
