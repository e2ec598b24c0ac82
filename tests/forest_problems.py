"""Generated problems for one forest."""

import numpy as np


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
        # Some columns keep so few values that whole samples have no donor.
        shares = [0.1, 0.4, 0.95, 1.0] if options["na.action"] == "na.impute" else [0.1, 1.0]
        for column in rng.choice(np.arange(1, columns), min(columns - 1, 2), replace=False):
            X[rng.random(rows) < rng.choice(shares), column] = np.nan
    usable = ~np.isnan(X).all(axis=0)
    kept = rows if options["na.action"] == "na.impute" else (~np.isnan(X[:, usable])).all(1).sum()
    options |= rarer_options(rng, int(kept), int(usable.sum()))
    return X, Y, options, new


def rarer_options(rng, rows, columns):
    """For a forest with so many rows and columns, once the empty and incomplete ones are out."""
    options = {}
    if rng.random() < 0.2:
        options["sampsize"] = int(rng.integers(3, rows + 9)) + 0.5
    if rng.random() < 0.15:
        options["splitrule"] = "random"
    if rng.random() < 0.2:
        options["split.wt"] = rng.choice([0, 0.3, 1, 1, 2, 50], columns).tolist()
    if rng.random() < 0.15:
        size, trees = rng.integers(3, 2 * rows + 4), rng.integers(1, 6)
        counts = rng.multinomial(size, np.full(rows, 1 / rows), trees).T
        options |= {"bootstrap": "by.user", "samp": counts}
    if rng.random() < 0.2:
        quiet = {"importance": "permute", "save.memory": True, "perf.type": "none", "nimpute": 1}
        options |= {name: value for name, value in quiet.items() if rng.random() < 0.5}
    return options


KERNEL_SIZES = [
    (64, 12, 4, 10),
    (65, 16, 5, 32),
    (400, 17, 9, 33),
    (400, 20, 8, 15),
    (400, 21, 3, 16),
    (400, 36, 12, 0),
    (400, 57, 2, 200),
    (9000, 2, 3, 10),
]


def sized_problem(rows, targets, mtry, nsplit, missing):
    """A problem at the sizes where the kernels change their method."""
    rng = np.random.default_rng(rows + targets)
    X = rng.normal(size=(rows, 12))
    Y = np.tanh(X @ rng.normal(size=(12, targets))) + rng.normal(size=(rows, targets))
    for column, levels in enumerate([2, 4, 11, 12, 16, 17, 64, 65]):
        X[:, column] = X[:, column].argsort().argsort() * levels // rows
    Y[X[:, 0] == 0, -1] = 0
    new = X[:40].copy()
    X[::5, [1, 9]] = np.nan if missing else X[::5, [1, 9]]
    options = {"ntree": 3, "nodesize": 2, "mtry": mtry, "nsplit": nsplit, "na.action": "na.impute"}
    options |= {"bootstrap": "none" if rows < 100 else "by.root", "samptype": "swr"}
    return X, Y, options, new
