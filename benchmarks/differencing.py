"""What two studies that differ by one person reveal of that person, through their shareable files.

Every list of figures in them that has one for each item is tried, as the difference of the two
studies' lists. The result is the best correlation of any such list with the person's answers.
"""

from __future__ import annotations

import contextlib
import io
import json
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from scipy.special import ndtri

import refine_py as rp
from benchmarks.simulations import long
from refine_py.cli import main

PEOPLE = "ordinary", "extreme", "only symptom", "only one in a group", "only one to miss a visit"
ITEMS = [f"q{number}" for number in range(9)]
READING = "--id id --visit visit --items q? --covariates sex,arm"
Lists = dict[str, np.ndarray]


def ratings(rng: np.random.Generator, subjects: int, level: float | None = None) -> np.ndarray:
    """Visits x subjects x items. Nobody has the last symptom."""
    severity, noise = rng.normal(size=(subjects, 1)), rng.normal(size=(3, subjects, len(ITEMS)))
    severity = severity if level is None else level
    answers = np.clip(np.round(1.5 + 0.8 * severity + 0.8 * noise), 0, 4)
    answers[:, :, -1] = 0
    return answers


def study_with(others: np.ndarray, person: np.ndarray | None, kind: str) -> pd.DataFrame:
    answers = others if person is None else np.hstack([others, person[:, None]])
    count = answers.shape[1]
    sex = np.resize(["f", "m", "m", "f"], count)
    if kind == "only one in a group":
        sex[-1] = "x"
    table = long(*answers, sex=sex, arm=np.resize(["A", "B"], count))
    return table[:-1] if kind == "only one to miss a visit" else table


def person_of(rng: np.random.Generator, kind: str, severity: float | None = None) -> np.ndarray:
    person = ratings(rng, 1, severity)[:, 0]
    if kind == "extreme":
        person[:, :-1] = rng.integers(-30, 31, (3, len(ITEMS) - 1))
    if kind == "only symptom":
        person[:, -1] = rng.integers(1, 5, 3)
    return person


def command(words: str) -> None:
    with (
        mock.patch.object(sys, "argv", ["refine-py", *words.split()]),
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(errors := io.StringIO()),
    ):
        try:
            main()
        except SystemExit as stop:
            if stop.code:
                raise RuntimeError(errors.getvalue()) from stop


def lists_in_array(name: str, array: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    for axis in (k for k, size in enumerate(array.shape) if 0 <= size - len(ITEMS) <= 4):
        rows = np.moveaxis(array, axis, -1).reshape(-1, array.shape[axis])
        yield from ((f"{name}/{axis}/{k}", row[: len(ITEMS)]) for k, row in enumerate(rows))


def lists_in_json(name: str, content: Any) -> Iterator[tuple[str, np.ndarray]]:
    with contextlib.suppress(TypeError, ValueError):
        yield from lists_in_array(name, np.array(content, dtype=float))
        return
    if isinstance(content, dict | list):
        for key, part in content.items() if isinstance(content, dict) else enumerate(content):
            yield from lists_in_json(f"{name}/{key}", part)


def lists_in_table(name: str, table: pd.DataFrame) -> Iterator[tuple[str, np.ndarray]]:
    table = table.drop(columns="withheld", errors="ignore").replace("m and small groups", "m")
    table = table.rename(columns={"m and small groups": "m"})
    texts = [it for it in table if it == "visit" or table[it].dtype.kind not in "fib"]
    figures = [it for it in table if it not in texts]
    if set(ITEMS) <= set(table):
        yield from lists_in_array(name, table[ITEMS].to_numpy(float))
    for key in (it for it in texts if set(ITEMS[:-1]) <= set(table[it])):
        # A calibration table has several bands for each item.
        rows = table.assign(band=table.groupby(texts).cumcount())
        places, values = pd.Index(ITEMS).get_indexer(rows[key]), rows[figures].to_numpy(float)
        for labels, own in rows.groupby(
            [*(it for it in texts if it != key), "band"]
        ).indices.items():
            lists, own = np.full((len(figures), len(ITEMS)), np.nan), own[places[own] >= 0]
            lists[:, places[own]] = values[own].T
            yield from zip((f"{name}/{key}/{labels}/{it}" for it in figures), lists, strict=True)


def lists_in(folder: Path, is_shareable: Callable[[Path], bool]) -> Lists:
    found: Lists = {}
    for path in filter(is_shareable, sorted(folder.glob("*.*"))):
        if path.suffix == ".csv" and len(table := pd.read_csv(path)):
            found |= dict(lists_in_table(path.name, table))
        elif path.suffix == ".refine":
            with np.load(path) as file:
                for name in (it for it in file.files if it.startswith("model/")):
                    found |= dict(lists_in_array(name, file[name].astype(float)))
        elif path.name == "calculator.html":
            numbers = re.search(r'id="model">(.*?)</', path.read_text(encoding="utf-8"))
            found |= dict(lists_in_json("calculator", json.loads(numbers[1] if numbers else "")))
    return found


def published(table: pd.DataFrame, trees: int) -> Lists:
    """Those of a compact fit, its calculator, and a validation on the same people."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        table.to_csv("study.csv", index=False)
        clinical = "--total sum=q? --event low=sum<12 --treatment arm --resamples 20 --seed 1"
        reading = f"{READING} --accept far-values"
        command(f"fit study.csv {reading} {clinical} --learner compact --ntree {trees} --out run")
        command("calculator run/model.refine --out run/calculator.html")
        # With one answer changed, the model does not know the table.
        table.assign(q0=table["q0"].mask(table.index == 1)).to_csv("study.csv", index=False)
        command("validate run/model.refine study.csv --by sex --resamples 20 --out run")
        found = lists_in(Path("run"), lambda _: True)
        # The model's own forecasts may show what no single coefficient does.
        patients = study_with(ratings(np.random.default_rng(0), 200), None, "")
        forecasts = rp.load_model("run/model.refine").predict(patients)
    means = forecasts.groupby("visit")[ITEMS].mean()
    return found | {f"mean forecast/{visit}": row.to_numpy() for visit, row in means.iterrows()}


def exact(table: pd.DataFrame, _: int) -> Lists:
    """The control: the analyst's own table of baseline characteristics."""
    study = rp.read_study(table, id="id", visit="visit", items="q?", accept="far-values")
    return dict(lists_in_table("baseline", study.describe().reset_index()))


def best_reading(before: Lists, after: list[Lists], people: list[np.ndarray]) -> tuple[float, str]:
    """The correlation, and the list that gives it.

    What all of a form's answers share, and what all people's answers to an item do, is taken out
    first. Some of thousands of lists would match by luck, so a list has the lesser of its
    correlations in two halves of the people.
    """

    def distinctive(values: np.ndarray) -> np.ndarray:
        """For each half, with a length of 1."""
        halves = np.nan_to_num(values[:, :-1]).reshape(2, len(values) // 2, -1)
        halves = halves - halves.mean(axis=1, keepdims=True)
        halves = (halves - halves.mean(axis=2, keepdims=True)).reshape(2, -1)
        sizes = np.linalg.norm(halves, axis=1, keepdims=True)
        return halves / np.where(sizes > 1e-11, sizes, np.inf)

    truths = np.array([distinctive(it) for it in np.transpose(people, (1, 0, 2))])
    best = 0.0, ""
    for name in set(before).intersection(*after):
        guess = distinctive(np.array([own[name] - before[name] for own in after]))
        found = (truths * guess).sum(axis=2)
        best = max(best, (float(max(found.min(axis=1).max(), (-found).min(axis=1).max())), name))
    return best


def attack(
    subjects: int, people: int, trees: int, files: Callable[[pd.DataFrame, int], Lists] = published
) -> dict[str, tuple[float, str]]:
    """For each kind of person, over this many of them in turn."""
    rng, found = np.random.default_rng(0), {}
    others = ratings(rng, subjects)
    before = files(study_with(others, None, ""), trees)
    # Each half spans the severities, as a small random sample need not.
    severities = np.tile(ndtri((np.arange(people // 2) + 0.5) / (people // 2)), 2)
    for kind in PEOPLE:
        persons = [person_of(rng, kind, severity) for severity in severities]
        after = [files(study_with(others, person, kind), trees) for person in persons]
        found[kind] = best_reading(before, after, persons)
    return found
