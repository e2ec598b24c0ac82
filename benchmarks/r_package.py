"""A bootstrap loop in R, under the author's code and under refinepy, with R's start included."""

from __future__ import annotations

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.markdown import print_table
from refine_py.api.functions import load_kernels
from refine_py.interop.comparison import difference
from refine_py.interop.r_package import install_package
from refine_py.interop.r_program import run_program
from refine_py.interop.record import TOLERANCE

LOADING = {
    "original": """library(randomForestSRC)
for (file in Sys.glob(file.path(Sys.getenv("REFINE_R_SOURCE"), "R", "*.R"))) source(file)""",
    "refinepy": "library(refinepy); options(refine_py.n_jobs = 1)",
}
LOOP = """
set.seed(1)
d <- generate_synthetic_data(N = 300, d = 10, q = 2, T = 3)
means <- replicate(as.integer(commandArgs(TRUE)), {
  visits <- lapply(d$followups, function(visit) {
    drawn <- sample(length(visit$idx0), replace = TRUE)
    list(Yt = visit$Yt[drawn, ], idx0 = visit$idx0[drawn])
  })
  sapply(refine_predict(refine_fit(d$Y0, visits, d$z_idx), d$Y0), colMeans)
})
cat(sprintf("%.17g", means))
"""


def r_package(rounds) -> None:
    load_kernels()
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        variables = {"R_LIBS": str(install_package(Path(folder, "library")).library)}
        for replicates in (1, 30):
            times, answers = {side: [] for side in LOADING}, {}
            for side in [*LOADING] * rounds.slow:
                (script := Path(folder, "loop.R")).write_text(LOADING[side] + LOOP)
                start = time.perf_counter()
                done = run_program(
                    "Rscript", script, str(replicates), variables=variables, check=True
                )
                times[side].append(time.perf_counter() - start)
                answers[side] = np.array(done.stdout.split(), dtype=float)
            assert difference(answers["refinepy"], answers["original"]) <= TOLERANCE
            theirs, ours = map(statistics.median, times.values())
            ratio = f"**{theirs / ours:.1f}** ({theirs:.1f} / {ours:.1f} s)"
            rows.append({"Replicates": replicates, "Whole script, original / refinepy": ratio})
    print_table("The R package", rows)
