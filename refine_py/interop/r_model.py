"""A model fitted in R, as a model of the port."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from refine_py.api.model import RefineModel
from refine_py.base import limits
from refine_py.base.arrays import Floats, Ints
from refine_py.base.files import PathLike
from refine_py.base.names import Names, as_names
from refine_py.base.wording import counted, marked, option
from refine_py.core.assessment.cache import Assessments
from refine_py.core.cohort import Columns, unnamed_items
from refine_py.core.fit import Fit, VisitModel
from refine_py.core.fitting import current_versions
from refine_py.core.learners.forest.fitted import Forest, checked_forest
from refine_py.core.learners.forest.memory import LEAF
from refine_py.core.linear.stage import LinearStage
from refine_py.errors import InputError, ModelFileError
from refine_py.interop.rds import RValue, plain, read_classed_list
from refine_py.tables.study import TableFacts

# What indexing and reshaping raise when a field is absent or has another form.
MALFORMED = (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError)


def read_r_model(path: PathLike, *, names: Names = None, visits: Names = None) -> RefineModel:
    """Open a model that was fitted in R, without R. The participants' rows are left behind.

    Parameters
    ----------
    path : str or Path
        What `saveRDS(fit, path)` wrote.
    names : str or list of str, optional
        All of Y0's columns, in order, so that tables can be matched by name. R's fit does not name
        its covariates.
    visits : str or list of str, optional
        A label for each later visit; by default 1, 2, 3, ...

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
    file = Path(path)
    if not file.is_file():
        raise InputError(f"there is no file {str(path)!r}")
    try:
        saved = read_classed_list(file)
        if "refine_model" not in plain(saved.attributes["class"]):
            raise ModelFileError("it holds something other than a fit from refine_fit")
        with np.errstate(all="ignore"):
            fit = fit_from_r(plain(saved), _item_names(saved), as_names(names), as_names(visits))
        return RefineModel(fit, TableFacts(), Assessments(None))
    except InputError:
        raise
    except ModelFileError as error:
        raise ModelFileError(f"{file.name} cannot be converted: {marked(error)}") from error
    except MALFORMED as error:
        raise ModelFileError(
            f"{file.name} cannot be converted: it is not a whole fit from refine_fit ({error!r})"
        ) from error


def _item_names(saved: RValue) -> list[Any]:
    """Each visit's (follow-up items, baseline items), where R's matrices had column names."""
    matrices = saved.content[plain(saved.attributes["names"]).index("B_list")].content
    found = [plain(matrix.attributes.get("dimnames")) or [None, None] for matrix in matrices]
    return [list(names.values()) if isinstance(names, dict) else names for names in found]


def _integers(values: Any) -> Ints:
    return np.asarray(values).astype(np.int64).ravel()


def _floats(values: Any, *shape: int) -> Floats:
    array = np.array(values, dtype=np.float64, order="C")
    if array.size != np.prod(shape) or not np.isfinite(array).all():
        raise ModelFileError("its coefficients are not finite, or do not match its items")
    return array.reshape(shape)


def _usable(names: Any, count: int) -> tuple[str, ...] | None:
    distinct = names is not None and len(set(names)) == len(names) == count and all(names)
    return tuple(map(str, names)) if distinct else None


def fit_from_r(
    fit: Mapping[str, Any],
    item_names: Sequence[Any] = (),
    names: Sequence[str] = (),
    labels: Sequence[str] = (),
) -> Fit:
    items, covariates = _integers(fit["x_idx"]) - 1, _integers(fit["z_idx"]) - 1
    width, count = len(items) + len(covariates), len(fit["B_list"])
    if width > limits.TABLE_COLUMNS or count > limits.VISITS:
        raise ModelFileError("it has more columns or visits than a model may")
    columns = Columns(tuple(f"x{k + 1}" for k in range(width)), tuple(covariates.tolist()), False)
    if columns.x_idx != items.tolist() or not len(items) or not count:
        raise ModelFileError("its items and covariates do not make up its columns")
    if names and not _usable(names, width):
        raise InputError(
            f"{option('names')} must give {counted(width, 'distinct name')}, one for each column"
        )
    if labels and not _usable(labels, count):
        raise InputError(f"{option('visits')} must give {counted(count, 'distinct label')}")
    own_names = _usable(item_names[0][1], len(items)) if item_names else None
    if names:
        columns = Columns(tuple(names), columns.z_idx, True)
    elif own_names:
        known = dict(zip(columns.x_idx, own_names, strict=True))
        labelled = tuple(known.get(k, name) for k, name in enumerate(columns.names))
        columns = Columns(labelled, columns.z_idx, named=not len(covariates))

    fits = []
    for number in range(count):
        answers, h_model = (
            np.size(fit["B_list"][number]) // len(items),
            fit["h_models_list"][number],
        )
        stage = LinearStage(
            B=_floats(fit["B_list"][number], answers, len(items)),
            a=_floats(fit["a_list"][number], len(items)),
            beta=_floats(fit["beta_list"][number], len(items), answers),
            level=np.zeros(answers),
        )
        forest = forest_from_r(h_model)
        if (forest.p, forest.dY) != (width, len(items)) or not answers:
            raise ModelFileError("a forest does not match the model's columns")
        unnamed = unnamed_items(columns.items, range(answers))
        asked = (_usable(item_names[number][0], answers) if item_names else None) or unnamed
        subjects = h_model["rf"]["forest"]["n"] if "rf" in h_model else h_model["n"]
        label = labels[number] if labels else str(number + 1)
        fits.append(VisitModel(label, asked, int(_integers(subjects)[0]), stage, forest))
    return Fit(
        columns=columns,
        visits=tuple(fits),
        options=None,
        seed=None,
        versions=current_versions(),
        notices=(),
        scores=(),
        bounds=None,
    )


def forest_from_r(h_model: Mapping[str, Any]) -> Forest:
    """From the R package's forest, or from the plain arrays that our R file keeps in its place."""
    width, targets = int(_integers(h_model["p"])[0]), int(_integers(h_model["dY"])[0])
    if "rf" not in h_model:
        return checked_forest(
            _integers(h_model["split_columns"]),
            np.asarray(h_model["thresholds"], dtype=np.float64).ravel(),
            np.asarray(h_model["leaf_values"], dtype=np.float64).reshape(-1, targets),
            width,
            _integers(h_model["used_columns"]),
        )
    forest = h_model["rf"]["forest"]
    if not isinstance(forest, Mapping) or "nativeArray" not in forest:
        raise ModelFileError("it was fitted with forest=FALSE, so R cannot predict from it either")
    used = np.array(
        [int(name[1:]) - 1 for name in np.atleast_1d(forest["xvar.names"])], dtype=np.int64
    )
    nodes, leaf_counts = forest["nativeArray"], _integers(forest["leafCount"])
    tree, split = _integers(nodes["treeID"]) - 1, _integers(nodes["parmID"])
    if (split < 0).any() or (tree < 0).any():
        raise ModelFileError("a tree's indices are out of range")
    # A tree that could not be grown has one placeholder node and no leaves.
    grown = leaf_counts[tree] > 0
    column = np.concatenate([[LEAF], used])[split[grown]]
    is_leaf = column == LEAF
    first_leaf = np.cumsum(leaf_counts) - leaf_counts
    leaf_rows = (first_leaf[tree] + _integers(nodes["nodeID"]) - 1)[grown][is_leaf]
    if not np.array_equal(np.sort(leaf_rows), np.arange(len(leaf_rows))):
        raise ModelFileError("a tree's leaves are misnumbered")
    stored = forest["nativeArrayTNDS"].get("tnREGR")
    if stored is None:
        values = _leaf_means(forest, leaf_rows, tree[grown][is_leaf], len(leaf_counts))
    else:
        values = np.asarray(stored).reshape(-1, targets)[leaf_rows]
    thresholds = np.asarray(nodes["contPT"], dtype=np.float64).ravel()[grown][~is_leaf]
    return checked_forest(column, thresholds, values, width, used)


def _leaf_means(forest: Mapping[str, Any], leaf_rows: Ints, tree: Ints, trees: int) -> Floats:
    """With save.memory, R keeps only each leaf's bag rows."""
    members = _integers(forest["nativeArrayTNDS"]["tnRMBR"]) - 1
    counts = _integers(forest["nativeArrayTNDS"]["tnRCNT"])[leaf_rows]
    # Every tree has a bag's worth of places, even one that could not be grown.
    members = members.reshape(trees, -1)[np.unique(tree)].ravel()
    if (counts < 1).any() or counts.sum() != len(members) or (members < 0).any():
        raise ModelFileError("a tree's leaves do not match its bag")
    starts, targets = np.cumsum(counts) - counts, forest["yvar"]
    sums = [
        np.add.reduceat(np.asarray(target, dtype=np.float64).ravel()[members], starts)
        for target in (targets.values() if isinstance(targets, Mapping) else [targets])
    ]
    return np.column_stack(sums) / counts[:, None]
