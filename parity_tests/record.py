"""Record R's answers on the edge cases: `nox -s record`, with REFINE_R_SOURCE set.

R's warnings are kept as (kind, rank), not as its words.
"""

import gzip
import json
from dataclasses import asdict
from pathlib import Path

import numpy as np

import r_reference
from parity_tests.answers import answer
from parity_tests.cases import Case, edge_cases
from refine_py import RRandom

RECORDINGS = Path(__file__).parent / "recorded" / "answers.json.gz"

STREAM_IN_R = """function() list(
  uniforms = stats::runif(700), normals = stats::rnorm(50), few = sample(200, 5) - 1,
  shuffle = sample(17) - 1, large = sample(70000, 9) - 1, again = sample(6, 20, TRUE) - 1,
  huge = sample(2e7, 4) - 1
)"""


def stream_in_python(seed):
    stream = RRandom(seed)
    return {
        "uniforms": stream.runif(700),
        "normals": stream.rnorm(50),
        "few": stream.sample(200, 5),
        "shuffle": stream.sample(17),
        "large": stream.sample(70000, 9),
        "again": stream.sample(6, 20, replace=True),
        "huge": stream.sample(2 * 10**7, 4),
    }


def sample_run(language):
    """The author's sample run from one seed: generate, fit 1000 trees, predict."""
    stream = RRandom(42)
    data = language.generate_synthetic_data(200, 10, 2, 3, seed=stream)
    model = language.refine_fit(data["Y0"], data["followups"], data["z_idx"], seed=stream)
    predictions = language.refine_predict(model, data["Y0"], seed=stream)
    return {
        "idx0": [visit["idx0"] for visit in data["followups"]],
        "beta": model.beta_list,
        "predictions": [values[::8] for values in predictions],
        "state": stream.state[1:],
    }


def as_json(value):
    if isinstance(value, dict):
        return {name: as_json(entry) for name, entry in value.items()}
    if isinstance(value, np.ndarray):
        return as_json(value.tolist())
    if isinstance(value, list | tuple):
        return [as_json(entry) for entry in value]
    return None if value != value else value


def load_recordings():
    return json.loads(gzip.decompress(RECORDINGS.read_bytes()))


def recorded_case(fields):
    arrays = {name: np.array(fields[name], dtype=float) for name in ("Y0", "new")}
    return Case(**fields | arrays)


def main():
    recordings = {
        "versions": r_reference.versions(),
        "streams": {seed: r_reference.run_r(STREAM_IN_R, seed=seed) for seed in (0, 42, -7)},
        "sample_run": sample_run(r_reference),
        "cases": {
            name: {"input": asdict(case), "answer": answer(r_reference, case)}
            for name, case in edge_cases().items()
        },
    }
    text = json.dumps(as_json(recordings), separators=(",", ":"), allow_nan=False)
    RECORDINGS.write_bytes(gzip.compress(text.encode(), mtime=0))
    print(f"Recorded {len(recordings['cases'])} cases with {recordings['versions']}")


if __name__ == "__main__":
    main()
