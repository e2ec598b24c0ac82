"""The forest in plain NumPy: slow, and a readable statement of what the kernels must compute.

It shares no code with them. Every draw is in R's order, so the trees are R's.
"""

import math

import numpy as np

MARGIN = 1e-9  # a variance must exceed this, and a later score must win by more
MODULUS = 2**31 - 1


class Stream:
    """Park and Miller's generator behind a shuffle table."""

    def __init__(self, seed):
        self.state = seed
        self.table = [self.step() for _ in range(40)][8:][::-1]
        self.last = self.table[1]

    def step(self):
        self.state = 16807 * self.state % MODULUS
        return self.state

    def pick(self, among):
        slot = self.last // 2**26
        self.last, self.table[slot] = self.table[slot], self.step()
        uniform = min(np.float32(self.last * (1 / MODULUS)), np.float32(1 - 1.2e-7))
        return math.ceil(float(uniform) * among) - 1

    def take(self, pool):
        """Remove a random element from a list; the last one fills its place."""
        position = self.pick(len(pool))
        taken, pool[position] = pool[position], pool[-1]
        pool.pop()
        return taken

    def takes(self, values, count):
        pool = list(values)
        return [self.take(pool) for _ in range(count)]


def stream_seeds(forest_seed):
    value = forest_seed % 714025
    while True:
        for _ in range(2):
            value = (1366 * value + 150889) % 714025
        while value == 0:
            value = (1366 * value + 150889) % 714025
        yield value


def draw_bag(rows, options, number, stream):
    if options["bootstrap"] == "by.user":
        return np.repeat(np.arange(rows), options["samp"][:, number])
    if options["bootstrap"] == "none":
        return list(range(rows))
    share = 1 if options["samptype"] == "swr" else 0.632
    if "sampsize" in options:
        share = float(f"{options['sampsize'] / rows:.15g}")
    if options["samptype"] == "swr":
        return [stream.pick(rows) for _ in range(round(share * rows))]
    return stream.takes(range(rows), min(round(share * rows), rows))


class Tree:
    """`nodes` lists (column, threshold) in preorder, with a leaf as (-1, its mean)."""

    def __init__(self, X, Y, options, number, sampling, splitting):
        self.X, self.Y, self.options = X, Y, options
        self.sampling, self.splitting = sampling, splitting
        self.incomplete = np.flatnonzero(np.isnan(X).any(axis=0))
        self.bag = np.array(draw_bag(len(X), options, number, sampling))
        # Stand-ins for missing values go here. They only route rows.
        self.routing = X.copy()
        self.nodes, self.fitted = [], np.empty(Y.shape)
        empty = [column for column in self.incomplete if np.isnan(X[self.bag, column]).all()]
        if not empty or len(empty) < len(self.incomplete):
            live = [column for column in range(X.shape[1]) if column not in empty]
            self.grow(self.bag, np.arange(len(X)), live, depth=0)

    def grow(self, bag, everyone, live, depth):
        """`bag` holds the node's draws in order, and `everyone` each row that reaches it."""
        self.draw_stand_ins(bag, everyone)
        split, live = None, list(live)
        if len(bag) >= 2 * self.options["nodesize"] and depth != self.options.get("nodedepth"):
            at_random = self.options.get("splitrule") == "random"
            split = (self.random_split if at_random else self.best_split)(bag, live)
        if split is None:
            self.fitted[everyone] = mean = self.Y[bag].mean(axis=0)
            self.nodes.append((-1, mean))
            return
        self.nodes.append(split)
        goes_left = self.routing[:, split[0]] <= split[1]
        for side in (goes_left, ~goes_left):
            self.grow(bag[side[bag]], everyone[side[everyone]], live, depth + 1)

    def draw_stand_ins(self, bag, everyone):
        for column in self.incomplete:
            values = self.X[:, column]
            donors = values[bag][~np.isnan(values[bag])]
            for row in everyone[np.isnan(values[everyone])] if len(donors) else ():
                self.routing[row, column] = donors[self.sampling.pick(len(donors))]

    def random_split(self, bag, live):
        if not live or (self.Y.shape[1] == 1 and self.Y[bag].var() <= MARGIN):
            return None
        column = self.splitting.take(list(live))
        values = self.X[bag, column]
        cuts = np.unique(values[~np.isnan(values)])[:-1]
        return (column, cuts[self.splitting.pick(len(cuts))]) if len(cuts) else None

    def best_split(self, bag, live):
        """The (column, threshold), or None. Constant columns are removed from `live`."""
        several = self.Y.shape[1] > 1
        targets = list(range(self.Y.shape[1]))
        if self.options.get("ytry", len(targets)) < len(targets):
            targets = self.splitting.takes(targets, self.options["ytry"])
        answers = self.Y[:, targets]
        if not (several and len(self.incomplete)) and not (answers[bag].var(axis=0) > MARGIN).any():
            return None
        best, best_score, pool = None, -np.inf, list(live)
        for _ in range(min(self.options["mtry"], len(pool))):
            column = self.splitting.take(pool)
            rows = bag[~np.isnan(self.X[bag, column])]
            cuts = self.candidates(self.X[rows, column])
            if not cuts:
                live.remove(column)
                continue
            cut, score = best_cut(self.X[rows, column], answers[rows], cuts, several)
            if cut is not None and "split.wt" in self.options:
                score *= self.options["split.wt"][column]
            if score > best_score + MARGIN:
                best, best_score = (column, cut), score
        return best

    def candidates(self, values):
        cuts, nsplit = list(np.unique(values)[:-1]), self.options.get("nsplit", 10)
        return sorted(self.splitting.takes(cuts, nsplit)) if 0 < nsplit < len(cuts) else cuts

    def predict(self, row):
        nodes = iter(self.nodes)
        for column, value in nodes:
            if column == -1:
                return value
            # To go right, pass over the left branch, which ends when its leaves close its splits.
            unfinished = int(row[column] > value)
            while unfinished:
                unfinished += 1 if next(nodes)[0] != -1 else -1
        raise AssertionError("a tree ends in a leaf")


def best_cut(values, answers, cuts, several):
    if several:
        active = answers[:, answers.var(axis=0) > MARGIN]
        answers = (active - active.mean(axis=0)) / active.std(axis=0)
    best, best_score = None, -np.inf
    for cut in cuts if answers.size else ():
        sides = answers[values <= cut], answers[values > cut]
        score = np.mean(sum(side.sum(axis=0) ** 2 / len(side) for side in sides))
        if score > best_score + MARGIN:
            best, best_score = cut, score
    return best, best_score


class PlainForest:
    """`options` has rfsrc's names, and `seed` is the forest's own."""

    def __init__(self, X, Y, options, seed):
        self.used = np.flatnonzero(~np.isnan(X).all(axis=0))
        X = X[:, self.used]
        self.kept = ~np.isnan(X).any(axis=1) | (options["na.action"] == "na.impute")
        seeds = stream_seeds(seed)
        count = options["samp"].shape[1] if options["bootstrap"] == "by.user" else options["ntree"]
        sampling, splitting = ([Stream(next(seeds)) for _ in range(count)] for _ in range(2))
        trees = [
            Tree(X[self.kept], Y[self.kept], options, number, sampling[number], splitting[number])
            for number in range(count)
        ]
        self.trees = [tree for tree in trees if tree.nodes]

    def splits(self):
        """For each tree, the columns and thresholds in preorder: (-1, None) at a leaf."""
        return [
            [(-1, None) if column == -1 else (self.used[column], cut) for column, cut in tree.nodes]
            for tree in self.trees
        ]

    def predict(self, X):
        return np.mean([[tree.predict(row) for row in X[:, self.used]] for tree in self.trees], 0)

    def out_of_bag(self):
        fitted = np.array([tree.fitted for tree in self.trees])
        for values, tree in zip(fitted, self.trees, strict=True):
            values[tree.bag] = np.nan
        return np.ma.masked_invalid(fitted).mean(axis=0).filled(np.nan)
