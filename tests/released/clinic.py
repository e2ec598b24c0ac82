"""What format 2 added to the things that users store, and what each of those answers."""

import numpy as np
import pandas as pd

import refine_py as rp

WORDS = {"Never": 0, "Rarely": 1, "Often": 2, "Always": 3}
LEARNERS = "forest", "linear", "blend", "compact"


def clinical():
    """Made on demand, since the first release imports this file too, and has no mean."""
    totals = {"sum": rp.Total("item*", reverse="item02"), "mean": rp.Total("item*", mean=True)}
    events = {"halved": "sum <= 50%", "calm": "item01 < 1"}
    return {"totals": totals, "events": events, "treatment": "sex"}


def layouts(table):
    """The study in each layout that a model has to remember, with the arguments that read it."""
    items = list(table.filter(like="item"))
    wide = table.pivot(index=["id", "age", "sex"], columns="week")
    wide.columns = [f"{item}_w{week}" for item, week in wide.columns]
    words = {item: table[item].map(dict(map(reversed, WORDS.items()))) for item in items}
    gaps = table.assign(item01=table["item01"].mask(np.arange(len(table)) % 9 == 0, 99))
    tall = table.melt(["id", "week", "age", "sex"], var_name="code", value_name="answer")
    long = {"visit": "week", "items": "item*"}
    found = {
        "wide": (wide.reset_index(), {"pattern": "{item}_w{visit}"}),
        "by item": (tall, long | {"item_column": "code", "value_column": "answer"}),
        "filtered": (table.assign(site="north"), long | {"where": {"site": "north"}}),
        "windows": (
            table.assign(week=table["week"] * 7 + 1),
            {"time": "week", "items": "item*", "windows": "start=..1@1,4=2..40@29,8=41..70@57"},
        ),
        "words": (table.assign(**words), long | {"codes": WORDS}),
        "imputed": (gaps, long | {"missing": "item*=99", "incomplete": "impute"}),
    }
    shared = {"id": "id", "covariates": "age,sex"}
    return {name: (data, shared | reading) for name, (data, reading) in found.items()}


def models(study, table):
    found = {
        f"clinical {learner}": rp.refine_fit(study, ntree=3, seed=1, learner=learner, **clinical())
        for learner in LEARNERS
    }
    for name, (data, reading) in layouts(table).items():
        found[name] = rp.refine_fit(rp.read_study(data, **reading), ntree=2, seed=1)
    return found


def objects(study, table):
    stream = rp.RRandom(3)
    stream.runif(5)
    fitted = models(study, table)
    studies = {
        f"study, {name}": rp.read_study(data, **reading)
        for name, (data, reading) in layouts(table).items()
    }
    validation = fitted["clinical forest"].validate(table, by="sex", resamples=20)
    return fitted | studies | {"validation": validation, "stream": stream}


def answers(thing, name, table):
    """None for a thing that is not from this module."""
    kind = name.removesuffix(".refine").removeprefix("study, ")
    if isinstance(thing, rp.RRandom):
        return {"draws": thing.runif(3)}
    if kind == "validation":
        return {"scores": thing.table[::7]}
    if kind.startswith("clinical"):
        patients = table[table["id"].isin(table["id"][:2])]
        return {
            "forecasts": thing.predict(patients, interval=0.8, update=True, arm="*"),
            "effects": thing.treatment_effects(),
            "events": thing.event_accuracy().reset_index(),
            "accuracy": thing.accuracy().reset_index(),
            "coefficients": thing.coefficients()[::4],
            "fitted": pd.DataFrame([[thing.describe_options(), len(thing.notices)]]),
        }
    if kind not in (known := layouts(table)):
        return None
    model = rp.refine_fit(thing, ntree=2, seed=1) if isinstance(thing, rp.Study) else thing
    return {
        "forecasts": model.predict(known[kind][0], update=True)[::9],
        "accounting": model.accounting.reset_index(),
    }
