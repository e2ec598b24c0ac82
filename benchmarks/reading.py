"""What reading a table costs in time and memory. Each read has a process of its own."""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.contender import peak_megabytes
from benchmarks.markdown import print_table
from refine_py import InputError, read_study, simulate_study

SUBJECTS = 1500
LONG = {"id": "id", "visit": "week", "items": "item*"}


def ratings(prefix: str, count: int, rows: int) -> pd.DataFrame:
    values = np.random.default_rng(count).integers(0, 4, (rows, count), dtype=np.int8)
    return pd.DataFrame(values, columns=[f"{prefix}{number:04}" for number in range(count)])


def long_table(subjects: int, **counts: int) -> pd.DataFrame:
    keys = {"id": np.tile(np.arange(subjects), 3), "week": np.repeat([0, 4, 8], subjects)}
    parts = [ratings(prefix, count, 3 * subjects) for prefix, count in counts.items()]
    return pd.concat([pd.DataFrame(keys), *parts], axis=1)


def wide_table(items: int) -> pd.DataFrame:
    table = long_table(SUBJECTS, item=items).pivot(index="id", columns="week")
    return table.set_axis([f"{item}_w{week}" for item, week in table], axis=1).reset_index()


def measure(path: Path, options: dict[str, Any]) -> dict[str, Any]:
    command = [sys.executable, "-m", "benchmarks.reading", str(path), json.dumps(options)]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def more_columns(folder: Path, rounds: int) -> None:
    cases = {
        "Items, by glob": lambda n: (long_table(SUBJECTS, item=n), LONG),
        "Items, by name": lambda n: (
            long_table(SUBJECTS, item=n),
            LONG | {"items": list(ratings("item", n, 1))},
        ),
        "Covariates": lambda n: (long_table(SUBJECTS, item=5, z=n), LONG | {"covariates": "z*"}),
        "Wide columns": lambda n: (wide_table(n), {"id": "id", "pattern": "{item}_w{visit}"}),
    }
    rows = []
    for name, make in cases.items():
        pair = []
        for count in (100, 1000):
            table, options = make(count)
            table.to_csv(path := folder / f"{count}.csv", index=False)
            pair.append((path, options))
        times = [[measure(*it)["seconds"] for it in pair] for _ in range(rounds)]
        few, many = map(statistics.median, zip(*times, strict=True))
        rows.append({"Of": name, "Time": f"**{many / few:.1f}** ({many:.2f} / {few:.2f} s)"})
    print_table("Reading ten times the columns", rows)


def unused_columns(folder: Path) -> None:
    rows = []
    tables = long_table(10_000, item=10), long_table(10_000, item=10, other=1000)
    for suffix, write in (("csv", pd.DataFrame.to_csv), ("parquet", pd.DataFrame.to_parquet)):
        peaks = []
        for table in tables:
            write(table, path := folder / f"study.{suffix}", index=False)
            peaks.append(measure(path, LONG)["peak"])
        added, size = max(0, peaks[1] - peaks[0]), path.stat().st_size / 2**20
        cost = f"**{added / size:.2f}** ({added:.0f} / {size:.0f} MB)"
        rows.append({"File": suffix, "Memory added / file's size": cost})
    print_table("1,000 unused columns", rows)


def past_a_limit(folder: Path) -> None:
    def lines(header: str, row: str, count: int) -> str:
        return f"{header}\n" + f"{row}\n" * count

    many = ",".join(f"item{number}" for number in range(2000))
    texts = {
        "6 million rows": lines("id,week,item1", "1,0,1", 6_000_000),
        "60,000 columns": lines(",".join(map(str, range(60_000))), "1," * 59_999, 1000),
        "2,000 items": lines(f"id,week,{many}", "1," * 2001 + "1", 50_000),
        "A line of 200 million characters": "id,week,item1\n" + "1," * 100_000_000,
    }
    rows = []
    for name, text in texts.items():
        (path := folder / "large.csv").write_text(text)
        result = measure(path, LONG)
        if not result["error"]:
            raise SystemExit(f"{name}: not refused for its size: {result}")
        cost = {"Seconds": f"{result['seconds']:.1f}", "Peak, MB": f"{result['peak']:.0f}"}
        rows.append({"File": name, **cost})
    print_table("Refusing a file past a limit", rows)


def reading(rounds: Any) -> None:
    with tempfile.TemporaryDirectory() as folder:
        more_columns(Path(folder), rounds.slow)
        unused_columns(Path(folder))
        past_a_limit(Path(folder))


def read_once(path: str, options: str) -> None:
    warnings.simplefilter("ignore")
    read_study(simulate_study(), **LONG)
    start, error = time.perf_counter(), ""
    try:
        read_study(path, **json.loads(options))
    except InputError as refusal:
        error = str(refusal)
    if error and "beyond the limit" not in error:
        raise SystemExit(error)
    seconds = time.perf_counter() - start
    print(json.dumps({"seconds": seconds, "peak": peak_megabytes(), "error": error}))


if __name__ == "__main__":
    read_once(*sys.argv[1:])
