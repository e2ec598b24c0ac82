"""How large a forest will be, before it is grown."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from refine_py.base.wording import option
from refine_py.core.cohort import Visit
from refine_py.core.learners.forest.packing import NODE_SIZE, index_type
from refine_py.core.learners.registry import WITH_FORESTS
from refine_py.core.options import ForestOptions, Options

SMALLER = f"Lower {option('ntree')}, or raise {option('nodesize')}"


class Size(NamedTuple):
    in_memory: int
    in_file: int


def expected_size(rows: int, options: ForestOptions) -> Size:
    """If the trees split until `nodesize` stops them, as they do on real answers."""
    drawn = rows if options.bootstrap == "by.user" else options.bag_size(rows)
    with_repeats = options.bootstrap == "by.root" and options.samptype == "swr"
    members = rows * (1 - math.exp(-drawn / rows)) if with_repeats else min(rows, drawn)
    depth = 40 if options.nodedepth is None else min(options.nodedepth, 40)
    leaves = min(members, drawn / options.nodesize, 2**depth)
    row_bytes = np.min_scalar_type(rows).itemsize
    index_bytes = np.dtype(index_type(max(2 * rows, drawn))).itemsize
    in_memory = (index_bytes + 1) * members + 2 * index_bytes * NODE_SIZE * leaves
    in_file = (row_bytes + 1) * members + 3 * leaves
    return Size(int(options.ntree * in_memory), int(options.ntree * in_file))


def total_size(visits: Iterable[Visit], options: Options) -> Size:
    rows = [len(visit.rows) for visit in visits if options.learner in WITH_FORESTS]
    sizes = [expected_size(count, options.forest) for count in rows if count]
    return Size(sum(size.in_memory for size in sizes), sum(size.in_file for size in sizes))
