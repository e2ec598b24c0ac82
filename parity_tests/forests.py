"""A forest's comparison with randomForestSRC, node for node."""

import warnings

import numpy as np
import pytest

import r_reference
import refine_py

GROW_IN_R = """function(X, Y, options, new) {
  colnames(X) <- colnames(new) <- paste0("x", seq_len(ncol(X)))
  colnames(Y) <- targets <- paste0("y", seq_len(ncol(Y)))
  response <- if (ncol(Y) > 1) sprintf("Multivar(%s)", toString(targets)) else targets
  inputs <- list(stats::as.formula(paste(response, "~ .")), data.frame(Y, X))
  grown <- do.call(randomForestSRC::rfsrc, c(inputs, options))
  predicted <- randomForestSRC::predict.rfsrc(grown, data.frame(new))
  gather <- function(fit, field) {
    if (ncol(Y) == 1) return(cbind(c(fit[[field]])))
    do.call(cbind, lapply(fit$regrOutput, function(target) c(target[[field]])))
  }
  nodes <- grown$forest$nativeArray
  nodes <- nodes[grown$forest$leafCount[nodes$treeID] > 0, ]
  list(
    column = c(0L, match(grown$xvar.names, colnames(X)))[nodes$parmID + 1L] - 1L,
    threshold = nodes$contPT,
    predictions = gather(predicted, "predicted"),
    out_of_bag = if (options$bootstrap != "none") gather(grown, "predicted.oob")
  )
}"""


def forest_difference(X, Y, options, new, seed, engine="python"):
    """Where the port first departs from randomForestSRC, in words; None if it never does."""
    r_stream, stream = refine_py.RRandom(seed), refine_py.RRandom(seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            theirs = r_reference.run_r(GROW_IN_R, X, Y, options, new, seed=r_stream)
        except r_reference.RError:
            # R stops when no tree can be grown.
            with pytest.raises(refine_py.InputError):
                refine_py.refine_fit_h_rf(X, Y, rf_params=options, seed=stream, engine=engine)
            return None
        forest = refine_py.refine_fit_h_rf(X, Y, rf_params=options, seed=stream, engine=engine)
    predictions = refine_py.refine_predict_h_rf(forest, new, seed=stream)
    column, threshold = map(
        np.concatenate, zip(*map(forest.tree, range(forest.ntree)), strict=True)
    )
    ours_nodes = zip(column, np.nan_to_num(threshold), strict=True)
    their_nodes = zip(theirs["column"], np.nan_to_num(theirs["threshold"]), strict=True)
    for node, (ours, expected) in enumerate(zip(ours_nodes, their_nodes, strict=False)):
        if ours != expected:
            return f"node {node} is {ours}, but {expected} in R"
    if len(column) != len(theirs["column"]):
        return "the forests have different numbers of nodes"
    tolerance = {"rtol": 0, "atol": 1e-12 * max(1, np.abs(Y).max()), "equal_nan": True}
    if not np.allclose(predictions, theirs["predictions"], **tolerance):
        return "the predictions differ"
    if theirs["out_of_bag"] is not None:
        kept = ~np.isnan(X[:, forest.used_columns]).any(axis=1) | (
            options["na.action"] != "na.omit"
        )
        if not np.allclose(forest.oob_prediction[kept], theirs["out_of_bag"], **tolerance):
            return "the out-of-bag predictions differ"
    return None if stream.state == r_stream.state else "the random streams end apart"
