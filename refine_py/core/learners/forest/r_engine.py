"""Having randomForestSRC grow a forest, through the bridge and without the author's code."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

import numpy as np

import r_reference
from refine_py.base.progress import watcher
from refine_py.base.wording import option
from refine_py.core.learners.forest.fitted import Forest
from refine_py.core.learners.forest.from_r import converted_forest, integers
from refine_py.core.learners.forest.out_of_bag import Settled, by_known_leaves
from refine_py.core.learners.forest.training import warn_if_useless, warn_lost_trees
from refine_py.core.learners.task import Task
from refine_py.core.options import OWN_RF_PARAMS, ForestOptions
from refine_py.errors import InputError, MissingExtraError

_GROW = """function(X, Y, options) {
  colnames(X) <- paste0("x", seq_len(ncol(X)))
  colnames(Y) <- targets <- paste0("y", seq_len(ncol(Y)))
  response <- if (ncol(Y) > 1L) sprintf("cbind(%s)", toString(targets)) else targets
  inputs <- list(stats::as.formula(paste(response, "~ .")), data.frame(Y, X), membership = TRUE)
  grown <- do.call(randomForestSRC::rfsrc, c(inputs, options))
  forest <- unclass(grown$forest)[c("nativeArray", "leafCount", "xvar.names", "yvar")]
  forest$nativeArrayTNDS <- grown$forest$nativeArrayTNDS[c("tnREGR", "tnRMBR", "tnRCNT")]
  list(
    forest = forest, draws = c(grown$inbag), leaves = c(grown$membership),
    out_of_bag = if (grown$nimpute > 1) randomForestSRC::get.mv.predicted(grown)
  )
}"""
_VERSIONS = """function() list(
  R = as.character(getRversion()),
  randomForestSRC = as.character(utils::packageVersion("randomForestSRC"))
)"""


@functools.cache
def r_versions() -> dict[str, str]:
    """R's and randomForestSRC's, or an error that says how to get them."""
    try:
        r_reference.session.require_package("randomForestSRC")
        return {name: str(text[0]) for name, text in r_reference.run_r(_VERSIONS).items()}
    except r_reference.BridgeUnavailableError as error:
        raise MissingExtraError(f"{option('engine', 'r')} needs R. {error}") from error


def _arguments(task: Task, options: ForestOptions, seed: int) -> dict[str, Any]:
    rows, columns = int(task.kept.sum()), int(task.usable.sum())
    if (options.for_r or {}).get("forest") is not None:
        raise InputError("rf_params: without a forest there is no model; leave out its entry")
    ours = {name: getattr(options, name.replace(".", "_")) for name in OWN_RF_PARAMS}
    ours |= {
        "seed": -seed,
        "mtry": options.columns_to_try(task.X.shape[1], columns),
        "sampsize": None if options.sampsize is None else options.bag_size(rows),
        "split.wt": options.split_wt and list(options.column_weights(columns)),
        "samp": options.user_bags(rows) if options.bootstrap == "by.user" else None,
    }
    theirs = {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in (options.for_r or {}).items()
    }
    return {name: value for name, value in (ours | theirs).items() if value is not None}


def grow_in_r(task: Task, options: ForestOptions, seed: int, threads: int) -> Forest:
    r_versions()
    arguments = _arguments(task, options, seed)
    try:
        grown = r_reference.run_r(_GROW, task.X[task.kept], task.Y[task.kept], arguments, seed=1)
    except r_reference.RError as error:
        raise InputError(f"{task.where}: randomForestSRC stopped: {error}") from error
    forest, leaf_rows = converted_forest(grown["forest"], task.X.shape[1], task.Y.shape[1])
    leaf_counts = integers(grown["forest"]["leafCount"])
    if not (whole := leaf_counts > 0).all():
        warn_lost_trees(task, whole)
    draws, leaves = (
        integers(grown[name]).reshape(len(whole), -1)[whole] for name in ("draws", "leaves")
    )
    first_leaf = (np.cumsum(leaf_counts) - leaf_counts)[whole, None]
    leaf_of_row = np.argsort(leaf_rows)[first_leaf + leaves - 1] - first_leaf
    watcher().advance(options.ntree)
    warn_if_useless(task, options, forest._packed)
    if grown["out_of_bag"] is None:
        return replace(
            forest, _out_of_bag=by_known_leaves(task, forest._packed, draws, leaf_of_row)
        )
    # After several imputations R reports no one pass's bags, and the imputed values have seen
    # every row's targets. So R's own figures stand, and accuracy is cross-fitted instead.
    out_of_bag = np.full(task.Y.shape, np.nan)
    out_of_bag[task.kept] = grown["out_of_bag"]
    return replace(forest, _out_of_bag=Settled(out_of_bag))
