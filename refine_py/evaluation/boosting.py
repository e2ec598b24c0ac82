"""XGBoost and GPBoost with the paper's settings, a model for each item, and their own TreeSHAP."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from refine_py.base.arrays import Floats
from refine_py.errors import import_extra
from refine_py.evaluation.interface import Draw, Forecast


def xgboost(draw: Draw) -> Iterator[Forecast]:
    xgb = import_extra("xgboost", "compare")
    settings = {"eta": 0.05, "nthread": 1, "seed": draw.seed, "verbosity": 0}
    new = xgb.DMatrix(draw.new, nthread=1)
    for visit in draw.visits:
        features, held = draw.features(visit), draw.validation_rows(visit.rows)
        shap = []
        for answers in visit.values.T:
            booster = xgb.train(
                settings,
                xgb.DMatrix(features[~held], answers[~held], nthread=1),
                num_boost_round=500,
                evals=[(xgb.DMatrix(features[held], answers[held], nthread=1), "validation")],
                early_stopping_rounds=30,
                verbose_eval=False,
            )
            shap.append(booster[: booster.best_iteration + 1].predict(new, pred_contribs=True))
        yield Forecast.from_terms(shap, draw.item_count)


def gpboost(draw: Draw) -> list[Forecast]:
    """One mixed model an item across the visits, with a random intercept for each subject."""
    gpb = import_extra("gpboost", "compare")
    settings = {"objective": "regression_l2", "num_threads": 1, "seed": draw.seed, "verbose": -1}
    shap: dict[tuple[int, str], Floats] = {}
    for item in dict.fromkeys(item for visit in draw.visits for item in visit.items):
        asked = {number: visit for number, visit in enumerate(draw.visits) if item in visit.items}
        features = np.vstack([_at(draw.features(visit), k) for k, visit in asked.items()])
        answers = np.concatenate(
            [visit.values[:, visit.items.index(item)] for visit in asked.values()]
        )
        subjects = np.concatenate([visit.rows for visit in asked.values()])
        held = draw.validation_rows(subjects)
        if np.ptp(answers[~held]) == 0:
            # Its variance estimates need some variation. A constant is all bias.
            constant = np.zeros((len(draw.new), features.shape[1] + 1))
            constant[:, -1] = answers[~held][0]
            shap |= {(number, item): constant for number in asked}
            continue
        training = gpb.Dataset(features[~held], answers[~held])
        booster = gpb.train(
            settings,
            training,
            num_boost_round=2000,
            gp_model=gpb.GPModel(group_data=subjects[~held], num_parallel_threads=1),
            # New subjects have no random effect, so the fixed part alone is validated.
            use_gp_model_for_validation=False,
            valid_sets=[gpb.Dataset(features[held], answers[held], reference=training)],
            early_stopping_rounds=50,
            verbose_eval=False,
        )
        for number in asked:
            shap[number, item] = booster.predict(
                _at(draw.new, number), pred_contrib=True, ignore_gp_model=True, num_threads=1
            )
    return [
        Forecast.from_terms([shap[number, item] for item in visit.items], draw.item_count)
        for number, visit in enumerate(draw.visits)
    ]


def _at(features: Floats, visit_number: int) -> Floats:
    return np.column_stack([features, np.full(len(features), visit_number)])
