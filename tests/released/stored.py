"""What users store with a release, and what it answers.

Run once against each release, as `python -m tests.released.stored tests/released/VERSION`. The
files are never regenerated: the tests open them with the current code and ask the same questions.
Two releases call themselves 0.1.0, so from the second on, a folder has the name of its commit.
"""

import json
import sys
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV

import refine_py as rp
from tests.examples import FENCE
from tests.released import clinic, trial

HERE = Path(__file__).parent
STUDY, PATIENTS = HERE / "study.csv", HERE / "patients.csv"
LAYOUT = {"id": "id", "visit": "week", "items": "item*", "covariates": "age,sex"}
PAGES = "readme tutorial input api trust evaluation forecasts sharing migration"
PAGES += " accuracy drivers missing reports"
TOTALS = {"sum": rp.Total("item*", reverse="item02")}
FITS = {
    "forest": {"rf_params": {"nsplit": 3, "sampsize": 40}},
    "linear": {"learner": "linear", "intercept": "restore"},
    "blend": {"learner": "blend", "reconstruction": "pooled"},
    "refit": {"decoder": "refit"},
}
EVALUATIONS = {
    "defaults": {"ntree": 5},
    "options": {
        "ntree": 5, "mtry": 2, "samptype": "swor", "ridge": 1, "pinv_tol": 1e-9, "learner": "blend",
        "reconstruction": "aligned", "nodedepth": 4, "rf_params": {"sampsize": 30, "seed": 7},
    },
    "functions": {"learner": Ridge(alpha=2), "rf_params": {"sampsize": lambda rows: rows / 2}},
}  # fmt: skip


def study():
    return rp.read_study(STUDY, **LAYOUT)


def fit(**options):
    return rp.refine_fit(study(), ntree=3, seed=1, totals=TOTALS, **options)


def matrix_fit():
    data = study()
    return rp.refine_fit(data.Y0.to_numpy(), data.followups, data.z_idx, ntree=3, seed=1)


def evaluate(name, out):
    options = EVALUATIONS[name]
    return rp.evaluate(study(), "refine,ridge", resamples=2, seed=1, n_jobs=1, out=out, **options)


def objects():
    """One of each thing that a user might hand to `joblib.dump`."""
    data, assessed = study(), fit()
    assessed.uncertainty(20, 0.8)
    regressor = rp.RefineRegressor(ntree=3, random_state=1, totals=TOTALS)
    search = GridSearchCV(regressor, {"nodesize": [3]}, scoring=rp.forward_correlation_scorer, cv=2)
    return {
        **{name: fit(**options) for name, options in FITS.items()},
        "external": fit(learner=Ridge()),
        "assessed": assessed,
        "matrix": matrix_fit(),
        "loaded": rp.load_model(HERE / "format-1.refine"),
        "estimator": rp.RefineRegressor(ntree=3, random_state=1).fit(data.Y0, data.y),
        "search": search.fit(data.Y0, data.y),
        "unfitted": rp.RefineRegressor(ntree=3, random_state=rp.RRandom(5)),
        "study": data,
        "bare forest": rp.refine_fit_h_rf(data.Y0, data.Y0.iloc[:, :2], ntree=3, seed=1),
        "linear stage": rp.refine_fit_B(data),
        "split": rp.refine_split_baseline(data.Y0, data.z_idx),
        "uncertainty": assessed.uncertainty()["4"],
        "evaluation": evaluate("defaults", None),
    }


def later_objects():
    """Those of the releases from format 2 on."""
    return objects() | clinic.objects(study(), pd.read_csv(STUDY))


def latest_objects():
    """Those of the releases from format 3 on."""
    found = later_objects()
    found["clinical compact"].assess()
    return found | trial.objects(pd.read_csv(STUDY))


def answers(thing, name=""):
    """Tables that show whether a stored thing is whole."""
    data = study()
    new = data.Y0.head(4)
    table = pd.read_csv(STUDY)
    if clinical := trial.answers(thing, name, table) or clinic.answers(thing, name, table):
        found = clinical
    elif isinstance(thing, rp.RefineModel):
        found = {
            "forecasts": thing.predict(PATIENTS if len(thing.accounting) else new, interval=0.8),
            "coefficients": thing.coefficients(),
            "summary": thing.summary().reset_index(),
            "accounting": thing.accounting.reset_index(),
            "fitted": [[thing.describe_options(), thing.versions["refine-py"], len(thing.notices)]],
        }
    elif isinstance(thing, GridSearchCV):
        found = answers(thing.best_estimator_) | {"score": [thing.score(data.Y0, data.y)]}
    elif isinstance(thing, rp.RefineRegressor):
        fitted = thing if hasattr(thing, "model_") else thing.fit(data.Y0, data.y)
        found = {
            "forecasts": fitted.predict(new),
            "intervals": fitted.predict_interval(new, 0.8),
            "contributions": fitted.contributions(new[:1]),
            "refitted": fitted.fit(data.Y0, data.y).predict(new),
        }
    elif isinstance(thing, rp.Study):
        model = rp.refine_fit(thing, ntree=3, seed=1)
        found = {"forecasts": model.predict(PATIENTS), "left out": thing.left_out}
    elif isinstance(thing, rp.evaluation.Evaluation):
        found = {"scores": thing.overview().drop(columns="seconds")}
    elif hasattr(thing, "oob_prediction"):
        found = {"new": rp.refine_predict_h_rf(thing, new), "oob": thing.oob_prediction[:9]}
    elif hasattr(thing, "verdict"):
        found = {"lower": thing.lower, "verdict": [[thing.verdict, thing.explanation]]}
    else:
        found = {name: np.ravel(value)[:9] for name, value in thing.items()}
    tables = {name: pd.DataFrame(table).rename(columns=str) for name, table in found.items()}
    # Earlier releases gave every id and visit as text, which the changelog has a step for.
    keys = {"id": str, "week": str, "visit": str}
    tables = {
        name: table.astype({k: kind for k, kind in keys.items() if k in table})
        for name, table in tables.items()
    }
    return {
        name: {str(label): column.tolist() for label, column in table.items()}
        for name, table in tables.items()
    }


def record(folder):
    folder.mkdir(exist_ok=True)
    expected = {}
    models = {name: fit(**it) for name, it in FITS.items()}
    models |= clinic.models(study(), pd.read_csv(STUDY)) | trial.models(pd.read_csv(STUDY))
    for name, model in models.items():
        model.save(folder / f"{name}.refine")
    matrix_fit().save(folder / "matrix.refine")
    for path in sorted(folder.glob("*.refine")):
        expected[path.name] = answers(rp.load_model(path), path.name)
    joblib.dump(latest_objects(), folder / "objects.joblib", compress=9)
    for name, thing in joblib.load(folder / "objects.joblib").items():
        expected[name] = answers(thing, name)
    for name in EVALUATIONS:
        evaluate(name, folder / name)
        (folder / name / "progress.jsonl").rename(folder / f"{name}.jsonl")
        for table in (folder / name).iterdir():
            table.unlink()
        (folder / name).rmdir()
    (folder / "refine_py.R").write_bytes(rp.interop.SHIM_PATH.read_bytes())
    (folder / "examples").mkdir()
    for page in [HERE.parents[1] / "README.md", *HERE.parents[1].glob("docs/*.md")]:
        blocks = [it[0] for it in FENCE.finditer(page.read_text()) if it[1] != "text"]
        if page.stem.lower() in PAGES.split():
            (folder / "examples" / page.name.lower()).write_text("\n\n".join(blocks) + "\n")
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in expected.items())
    (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    record(Path(sys.argv[1]))
