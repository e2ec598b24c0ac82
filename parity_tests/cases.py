"""Simulated inputs for whole fits: named edge cases, and cases generated from a seed."""

from dataclasses import dataclass, field

import numpy as np

from tests.forest_problems import rarer_options


@dataclass
class Case:
    Y0: np.ndarray
    followups: list
    z_idx: list
    new: np.ndarray
    seed: int
    options: dict = field(default_factory=dict)
    # Where items are collinear, beta is rounding noise in R too, and only predictions compare.
    collinear: bool = False


def simulate(seed, subjects=70, items=4, covariates=2, visits=2, top=None, **options):
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=(subjects, 1)) + rng.normal(size=(subjects, items))
    Z = np.column_stack([rng.integers(18, 80, subjects), rng.integers(0, 2, (subjects, 2))])
    Z = Z[:, :covariates]

    def answer(state):
        noisy = state + 0.6 * rng.normal(size=state.shape)
        return np.clip(np.rint(top * (0.5 + noisy / 5)), 0, top) if top else np.round(noisy + 3, 3)

    Y0 = np.column_stack([answer(latent), Z])
    followups = []
    for visit in range(visits):
        rows = rng.permutation(subjects)[: round(subjects * 0.9 ** (visit + 1))]
        course = 0.8 * latent - 0.5 * np.exp(-(latent[:, :1] ** 2))
        followups.append({"Yt": answer(course)[rows], "idx0": rows})
    new = np.column_stack([answer(latent), Z])[:12]
    z_idx = list(range(items, items + covariates))
    return Case(Y0, followups, z_idx, new, int(rng.integers(2**31)), {"ntree": 6} | options)


def _each_visit(case, change):
    for visit in case.followups:
        visit["Yt"] = change(visit["Yt"])
    return case


def _with_column(matrix, column, values):
    matrix = matrix.copy()
    matrix[:, column] = values
    return matrix


def _missing_covariates(case, *shares):
    rng = np.random.default_rng(case.seed)
    for column, share in zip(case.z_idx, shares, strict=False):
        case.Y0[rng.permutation(len(case.Y0))[: round(share * len(case.Y0))], column] = np.nan
    return case


def edge_cases():
    cases = {
        "continuous": simulate(1, ntree=30),
        "rating_scale": simulate(2, subjects=160, items=9, top=3, ntree=12),
        "wide_questionnaire": simulate(3, subjects=110, items=25, top=6, visits=1, ntree=4),
        "no_covariates": simulate(4, covariates=0),
        "one_item": simulate(5, items=1),
        "one_rated_item": simulate(6, items=1, top=4, covariates=0),
        "swor": simulate(7, samptype="swor"),
        "no_bootstrap": simulate(8, bootstrap="none"),
        "nodesize_1": simulate(9, nodesize=1, top=3),
        "fractional_options": simulate(10, nodesize=2.5, mtry=3.5, rf_params={"nsplit": 2.6}),
        "mtry_beyond_columns": simulate(11, mtry=99),
        "mtry_zero": simulate(12, mtry=0),
        "nsplit_unlimited": simulate(13, rf_params={"nsplit": 0}),
        "nodedepth": simulate(14, rf_params={"nodedepth": 2}),
        "nodedepth_zero": simulate(15, rf_params={"nodedepth": 0}),
        "sampsize": simulate(16, rf_params={"sampsize": 150}),
        "sampsize_swor": simulate(17, samptype="swor", rf_params={"sampsize": 500}),
        "ytry": simulate(18, rf_params={"ytry": 2.7}),
        "forest_seed": simulate(19, rf_params={"seed": -77.4}),
        "forest_seed_too_small": simulate(20, rf_params={"seed": 0.4}),
        "rf_params_override": simulate(21, nodesize=9, rf_params={"nodesize": 2, "ntree": 3}),
        "na_omit": _missing_covariates(simulate(22), 0.2, 0.1),
        "na_impute": _missing_covariates(simulate(23, na_action="na.impute"), 0.3, 0.1),
        "na_impute_one_item": _missing_covariates(
            simulate(24, items=1, na_action="na.impute"), 0.3
        ),
        "one_column_without_donors": _missing_covariates(
            simulate(25, na_action="na.impute", ntree=12), 0.97, 0.2
        ),
        "bags_without_donors": _missing_covariates(
            simulate(26, na_action="na.impute", ntree=20), 0.97
        ),
        "empty_covariate": _missing_covariates(simulate(27, items=7), 1.0),
        "pinv_tol_cuts": simulate(28, pinv_tol=0.8),
        "nine_subjects": simulate(29, subjects=10, items=2, visits=1),
        "fewer_followup_items": _each_visit(simulate(30), lambda Yt: Yt[:, :2]),
        "more_followup_items": _each_visit(
            simulate(31), lambda Yt: np.c_[Yt, np.sin(Yt[:, 0] * 9)]
        ),
        "constant_followup_item": _each_visit(simulate(32), lambda Yt: _with_column(Yt, 1, 0.1)),
        "large_ridge": _each_visit(simulate(33, ridge=5), lambda Yt: _with_column(Yt, 0, 3)),
        "total_score": _each_visit(
            simulate(34, top=3), lambda Yt: _with_column(Yt, 3, Yt[:, :3].sum(axis=1))
        ),
        "fewer_subjects_than_items": simulate(35, subjects=13, items=14, visits=1, nodesize=2),
        "mixed_units": _each_visit(simulate(36), lambda Yt: Yt * [1, 300, 0.2, 1]),
        # Full rank to NumPy's rule, and short to R's.
        "nearly_repeated_item": _each_visit(
            simulate(37, ridge=0.01),
            lambda Yt: _with_column(Yt, 3, Yt[:, 2] + 1e-5 * np.cos(np.arange(len(Yt)))),
        ),
    }
    for name in ("total_score", "fewer_subjects_than_items", "nearly_repeated_item"):
        cases[name].collinear = True

    case = cases["covariates_in_the_middle"] = simulate(40)
    case.z_idx = [4, 1, 4]
    case = cases["constant_baseline_item"] = simulate(41)
    case.Y0[:, 2] = 0.7
    case = cases["repeated_subjects"] = simulate(42)
    for visit in case.followups:
        again = np.arange(len(visit["idx0"])) % 40
        visit |= {"Yt": visit["Yt"][again], "idx0": visit["idx0"][again]}
    case = cases["missing_rows_to_predict"] = simulate(43)
    case.new[[0, 5], [1, 5]] = np.nan
    case = cases["unfollowed_subject_is_incomplete"] = simulate(44)
    case.Y0 = np.vstack([case.Y0, np.full(6, np.nan)])
    for name, seed, extra in (
        ("fractional_sampsize", 48, {"sampsize": 30.5}),
        ("random_splits", 49, {"splitrule": "random", "importance": True}),
        ("split_weights", 50, {"split.wt": [1, 0, 2.5, 1, 4, 0.1]}),
        ("removed_entries", 51, {"mtry": None, "samptype": None}),
    ):
        cases[name] = simulate(seed, visits=3, rf_params=extra)
    bags = np.random.default_rng(52).multinomial(50, np.full(63, 1 / 63), 4).T.tolist()
    cases["user_bags"] = simulate(52, visits=1, bootstrap="by.user", rf_params={"samp": bags})
    case = cases["negative_seed"] = simulate(45)
    case.seed = -12345
    for name, seed, items, scale in (("tiny_values", 46, 4, 1e-6), ("small_one_item", 47, 1, 2e-4)):
        case = cases[name] = simulate(seed, items=items, nodesize=2)
        case.Y0, case.new = case.Y0 * scale, case.new * scale
        _each_visit(case, lambda Yt, scale=scale: Yt * scale)
    return cases


def generated_case(seed):
    rng = np.random.default_rng([seed, 1])
    items, covariates = int(rng.choice([1, 2, 3, 5, 8, 13, 22])), int(rng.integers(0, 4))
    subjects = int(rng.integers(4 * items + 30, 4 * items + 300))
    extras = {
        "nsplit": int(rng.choice([0, 1, 4, 30])),
        "nodedepth": int(rng.integers(1, 7)),
        "sampsize": int(rng.integers(20, subjects)),
        "ytry": int(rng.integers(1, items + 1)),
        "seed": int(rng.integers(1, 10**6)),
    }
    case = simulate(
        seed,
        subjects,
        items,
        covariates,
        visits=int(rng.integers(1, 4)),
        top=rng.choice([None, None, 3, 6, 20]),
        ntree=int(rng.integers(3, 25)),
        nodesize=int(rng.choice([1, 3, 5, 5, 10])),
        mtry=rng.choice([None, None, 1, items, 99]),
        bootstrap=str(rng.choice(["by.root"] * 4 + ["none"])),
        samptype=str(rng.choice(["swr", "swor"])),
        na_action=str(rng.choice(["na.omit", "na.impute"])),
        rf_params={name: value for name, value in extras.items() if rng.random() < 0.2},
    )
    if rng.random() < 0.3:
        _missing_covariates(case, *rng.uniform(0, 0.25, 2))
    if rng.random() < 0.2:
        case.new[0, 0] = np.nan
    if items > 2 and rng.random() < 0.1:
        _each_visit(case, lambda Yt: _with_column(Yt, 1, 2))
    rows = case.Y0[case.followups[0]["idx0"]]
    kept = len(rows) if case.options["na_action"] == "na.impute" else (~np.isnan(rows)).all(1).sum()
    case.options["rf_params"] |= rarer_options(rng, int(kept), items + covariates)
    if "samp" in case.options["rf_params"]:
        del case.followups[1:]
    removed = [name for name in ("mtry", "samptype", "nodesize") if rng.random() < 0.05]
    case.options["rf_params"] |= dict.fromkeys(removed)
    return case
