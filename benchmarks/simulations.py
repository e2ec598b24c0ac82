"""Made-up studies whose truth is known, from which any number of fresh subjects can be drawn."""

import numpy as np
import pandas as pd

import refine_py as rp


def long(*visits, **columns):
    """From one subjects x items array for each visit."""
    frames = (pd.DataFrame(answers).add_prefix("q") for answers in visits)
    return pd.concat(
        [it.assign(id=range(len(it)), visit=k, **columns) for k, it in enumerate(frames)],
        ignore_index=True,
    )


def course(rng, subjects, items=6, visits=2, lasting=0.6):
    """Visits x subjects x items, in standard deviations. `lasting` links a visit to the next."""

    def fresh():
        return 0.6 * rng.normal(size=(subjects, 1)) + 0.8 * rng.normal(size=(subjects, items))

    found = [fresh()]
    while len(found) < visits:
        found.append(lasting * found[-1] + np.sqrt(1 - lasting**2) * fresh())
    return np.array(found)


def ratings(scores):
    return np.round(1.5 + scores).clip(0, 4)


def fit(table, covariates=None, site=None, incomplete=None, accept=None, **options):
    reading = {"covariates": covariates, "site": site, "incomplete": incomplete, "accept": accept}
    study = rp.read_study(table, id="id", visit="visit", items="q*", **reading)
    return rp.refine_fit(study, **{"ntree": 60, "seed": 1, "totals": {"sum": "q*"}} | options)


def on_fresh(model, table, **options):
    """The last visit's scores, by item."""
    found = model.validate(table, resamples=20, **options).table
    return found[found["visit"] == model.visits[-1]].set_index("item")


def clinic_trial(rng, sizes, randomised="clinics", effect=0.0, spread=0.4):
    """Clinics of these sizes differ in their later level. The arm "app" adds `effect`."""
    clinic = np.repeat(range(len(sizes)), sizes)
    before, after = course(rng, len(clinic), items=2)
    treated = (clinic if randomised == "clinics" else np.arange(len(clinic))) % 2
    after += spread * rng.normal(size=(len(sizes), 1))[clinic] + effect * treated[:, None]
    return long(before, after, clinic=clinic, arm=np.where(treated, "app", "usual"))


def sparse_course(rng, subjects, items=10, effects=10, size=0.2, bent=False):
    """The baseline, the later answers, and the effects of one item on another, in SDs.

    If `bent`, each effect levels off, and each item's own course curves.
    """
    before, truth = course(rng, subjects, items, visits=1)[0], np.zeros((items, items))
    others = np.flatnonzero(~np.eye(items, dtype=bool))
    truth.flat[rng.choice(others, effects, replace=False)] = size * rng.choice([-1, 1], effects)
    own = 0.5 * before + 0.2 * (before**2 - 1) * bent
    pushes = np.tanh(before) / 0.63 if bent else before
    noise = 0.8 * course(rng, subjects, items, visits=1)[0]
    return before, own + pushes @ truth + noise, truth


def named_drivers(model):
    """Baseline items x later items, at the first visit and without the diagonal."""
    count = len(model.items)
    found = model.drivers()["supported"].to_numpy()[: count * count].reshape(count, count)
    return found & ~np.eye(count, dtype=bool)


def with_blanks(rng, table, items, share, worst=False):
    """Answers are removed at random; or, if `worst`, four times as often from the worst off."""
    answers = table[items].to_numpy(float)
    scores = np.nan_to_num((answers - np.nanmean(answers, axis=0)) / np.nanstd(answers, axis=0))
    factor = np.linalg.svd(scores, full_matrices=False)[2][0]
    rank = pd.Series(scores @ factor * np.sign(factor.sum())).rank(pct=True).to_numpy()
    chance = share * (0.4 + 1.2 * rank[:, None] if worst else 1)
    return table.assign(**table[items].mask(rng.uniform(size=answers.shape) < chance))


def leaky_trial(rng, subjects, leaving="worst", bent=False, items=6):
    """The table of those who came to each of three later visits, and that of everyone.

    The arm "new" takes 0.5 off each item. About a quarter leave after each follow-up: the `worst`
    off, or else at `random`. If `bent`, the course is far from linear in the baseline.
    """
    answers, treated = course(rng, subjects, items, visits=4, lasting=0.75), np.arange(subjects) % 2
    answers[1:] += bent * (np.abs(answers[0]) - 0.8) - 0.5 * treated[:, None]
    state = answers.mean(axis=2) / 0.7 if leaving == "worst" else rng.normal(size=(4, subjects))
    gone = np.zeros((4, subjects), dtype=bool)
    gone[2:] = np.logical_or.accumulate(state[1:3] + 0.6 * rng.normal(size=(2, subjects)) > 0.4)
    everyone = long(*answers, arm=np.where(treated, "new", "control"))
    return everyone[~gone.ravel()], everyone
