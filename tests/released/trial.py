"""What format 3 added to the things that users store: blanks, sites, drivers and recalibration."""

import pandas as pd

import refine_py as rp

READING = {"id": "id", "visit": "week", "items": "item*", "covariates": "age,sex"}
CLINICAL = {"totals": {"sum": "item*"}, "events": {"calm": "sum < 4"}}
DESIGNS = {
    "plain": ({}, {}),
    "blanks": ({"incomplete": "use"}, {"dropout": "adjust"}),
    "arms and sites": ({"site": "site"}, {"treatment": "sex"}),
    "all": ({"incomplete": "use", "site": "site"}, {"treatment": "sex", "interaction": True}),
}


def with_sites_and_blanks(table, blanks):
    table = table.assign(site=table["id"].str[-2:].astype(int) % 3)
    gaps = {f"item0{k}": table[f"item0{k}"].mask(table.index % 11 == k) for k in (1, 2)}
    return table.assign(**gaps) if blanks else table


def fit(table, design, learner):
    reading, options = DESIGNS[design]
    study = rp.read_study(
        with_sites_and_blanks(table, "incomplete" in reading), **READING | reading
    )
    return rp.refine_fit(study, ntree=3, seed=1, learner=learner, **CLINICAL, **options)


def models(table):
    found = {
        f"trial, {design}, {learner}": fit(table, design, learner)
        for design in DESIGNS
        for learner in ("forest", "compact")
    }
    for learner in ("forest", "compact"):
        adapted = found[f"trial, plain, {learner}"].recalibrate(table.assign(item03=3))
        found[f"trial, recalibrated, {learner}"] = adapted
    return found


def objects(table):
    """Models that were pickled after their summary was shown, and others that were not."""
    found = models(table)
    for model in found.values():
        model.assess()
    for design in ("plain", "all"):
        found[f"trial, {design}, forest, unassessed"] = fit(table, design, "forest")
        found[f"trial, {design}, compact, unassessed"] = fit(table, design, "compact")
    return found


def answers(model, name, table):
    """None for a thing that is not from this module."""
    if not name.startswith("trial, "):
        return None
    patients = with_sites_and_blanks(table, blanks=True)
    patients = patients[patients["id"].isin(table["id"][:3])]
    found = {
        "forecasts": model.predict(patients, interval=0.8, update=True),
        "explanation": model.explain(patients).reset_index(),
        "coefficients": model.coefficients()[::4],
        "fitted": pd.DataFrame([[model.describe_options(), len(model.notices)]]),
    }
    if name.endswith("compact, unassessed"):
        # It holds no diagnostics, and the release would have rounded them.
        return found
    described = model.describe()
    tables = {"accuracy": model.accuracy(), "events": model.event_accuracy()}
    tables |= {"drivers": model.drivers()[::3], "effects": described.effects}
    tables |= {"sites": described.site_accuracy, "equation": described.equation}
    tables |= described.dropout.get("8", {})
    return found | {part: it[:40].reset_index() for part, it in tables.items() if it is not None}
