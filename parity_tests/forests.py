"""Generated forest problems, and their comparison with randomForestSRC node for node."""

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


def forest_problem(seed):
    """X, Y and rfsrc's options: ties, constants, gaps and every option, in random combination."""
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([12, 30, 80, 200, 500]))
    columns, targets = int(rng.integers(1, 9)), int(rng.choice([1, 1, 2, 3, 4, 5, 9]))
    X = rng.normal(size=(rows, columns))
    Y = np.tanh(X @ rng.normal(size=(columns, targets))) + 0.5 * rng.normal(size=(rows, targets))
    for matrix in (X, Y):
        for column in matrix.T:
            steps = rng.choice([0, 0, 0.4, 1, 3, 10])
            column[:] = np.round(column * steps) if steps else column
    if columns > 2 and rng.random() < 0.3:
        X[:, 1] = rng.choice([X[:, 0], -X[:, 0], np.full(rows, 2.5)])
    # Tiny targets probe the variance floor and the tie margin. A round factor would put some
    # variances exactly on the floor, where R's own rounding decides (docs/parity.md).
    Y *= 10.0 ** rng.choice([0, 0, 0, -3.93, 3 if targets > 1 else 0.5], size=targets)
    new = X[rng.permutation(rows)[:40]] + rng.choice([0, 0.3], size=(min(rows, 40), columns))
    options = {
        "ntree": int(rng.integers(2, 9)),
        "nodesize": int(rng.choice([1, 2, 3, 5, 9])),
        "mtry": int(rng.integers(1, columns + 2)),
        "bootstrap": str(rng.choice(["by.root"] * 4 + ["none"])),
        "samptype": str(rng.choice(["swr", "swor"])),
        "na.action": str(rng.choice(["na.omit", "na.impute"])),
    }
    extras = {
        "nsplit": int(rng.choice([0, 1, 2, 5, 25])),
        "nodedepth": int(rng.integers(0, 6)),
        "sampsize": int(rng.integers(3, 2 * rows)),
        "ytry": int(rng.integers(1, targets + 1)),
        "seed": int(rng.integers(-(2**31) + 1, 2**31)),
    }
    options |= {name: value for name, value in extras.items() if rng.random() < 0.3}
    if columns > 1 and rng.random() < 0.5:
        # Some columns keep so few values that whole bags have no donor.
        shares = [0.1, 0.4, 0.95, 1.0] if options["na.action"] == "na.impute" else [0.1, 1.0]
        for column in rng.choice(np.arange(1, columns), min(columns - 1, 2), replace=False):
            X[rng.random(rows) < rng.choice(shares), column] = np.nan
    return X, Y, options, new


def forest_difference(X, Y, options, new, seed):
    """Where the port first departs from randomForestSRC, in words; None if it never does."""
    r_stream, stream = refine_py.RRandom(seed), refine_py.RRandom(seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            theirs = r_reference.run_r(GROW_IN_R, X, Y, options, new, seed=r_stream)
        except r_reference.RError:
            # R stops when no tree can be grown.
            with pytest.raises(refine_py.InputError):
                refine_py.refine_fit_h_rf(X, Y, rf_params=options, seed=stream)
            return None
        forest = refine_py.refine_fit_h_rf(X, Y, rf_params=options, seed=stream)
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
