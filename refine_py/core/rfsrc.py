"""The options of randomForestSRC's `rfsrc` that refine-py does not act on itself, by name."""

from __future__ import annotations

# They add to what R reports, or change how it stores a forest, but move no tree and no draw.
WITHOUT_EFFECT = (
    "importance", "block.size", "perf.type", "save.memory", "do.trace", "membership", "statistics",
    "proximity", "distance", "forest.wt", "var.used", "split.depth", "case.depth",
    "terminal.qualts", "ntime", "cause", "use.uno",
)  # fmt: skip
WITHOUT_EFFECT_AT = {"forest": True, "nimpute": 1}
# Only randomForestSRC can follow these. Tied weights, say, are drawn in the order of its own sort.
LEFT_TO_R = (
    "case.wt", "xvar.wt", "yvar.wt", "nimpute", "forest", "sigma", "terminal.quants",
    "presort.xvar", "quantile.regr", "prob", "prob.epsilon", "vtry", "holdout.array",
    "holdout.specs", "empirical.risk", "insitu.ensemble", "data.pass", "jitt",
)  # fmt: skip
OWN_SPLIT_RULES = (None, "mv", "mse", "random")
# What holds once `rf_params` sets an entry to NULL, where that is not REFINE's default.
WHEN_REMOVED: dict[str, dict[str, object]] = {
    "ntree": {"ntree": 500},
    "samptype": {"samptype": "swor"},
    "mtry": {"third_of_columns": True},
}

# The author's Python file passes `rf_params` to scikit-learn's forest. Our names for those:
FROM_SCIKIT_LEARN = {
    "n_estimators": "ntree",
    "min_samples_leaf": "nodesize (a node of twice that size splits, but a leaf may be smaller)",
    "min_samples_split": "nodesize (half of it)",
    "max_features": "mtry (a number of columns)",
    "random_state": "seed",
    "n_jobs": "n_jobs (an argument of its own)",
    "max_depth": "nodedepth (in rf_params)",
    "max_samples": "sampsize (in rf_params, a number of rows)",
    "criterion": "splitrule (in rf_params; squared error is the default)",
    "oob_score": "the forest's oob_prediction (always there)",
}
