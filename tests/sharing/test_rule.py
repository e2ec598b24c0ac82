"""The disclosure rule, on values whose answer is known."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from refine_py.core.disclosure import (
    Reason,
    basis_of,
    enough_differ,
    pooled_groups,
    rounded,
    withheld_counts,
)
from refine_py.tables.figures import Draft, for_a_file, for_a_page, passed
from tests.digits import true_to_digits

NORMAL = np.random.default_rng(0).normal(size=100)


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        (NORMAL[:9], Reason.FEW),
        ([*NORMAL[:9], np.nan, np.inf], Reason.FEW),
        (NORMAL[:10], Reason.NONE),
        ([2] * 100, Reason.ALIKE),
        ([2] * 91 + [0, 1, 3] * 3, Reason.ALIKE),
        ([0] * 90 + [1] * 10, Reason.NONE),
        ([*NORMAL, 12], Reason.DOMINATED),
        ([*NORMAL, 9, -9], Reason.DOMINATED),
        ([*NORMAL, 4], Reason.NONE),
    ],
)
def test_what_a_figure_may_rest_on(values, reason):
    assert basis_of(np.array(values, dtype=float)[:, None]).reason[0] == reason


def test_a_subject_with_many_rows_counts_once():
    assert basis_of(NORMAL[:, None], np.arange(100) % 9).reason[0] == Reason.FEW


def test_ordinary_samples_are_seldom_taken_for_dominated():
    for count in (10, 20, 50, 200):
        values = np.random.default_rng(count).normal(size=(count, 2000))
        assert np.mean(basis_of(values).reason > 0) < (0.1 if count == 10 else 0.02)


@pytest.mark.parametrize("count", [12, 40, 150, 1000])
def test_subtracting_two_means_errs_by_more_than_the_spread(count):
    rng = np.random.default_rng(1)
    values = rng.normal(3, 1, (count + 1, 3000)) * (spreads := 10 ** rng.uniform(-2, 2, 3000))
    shown = [
        rounded(it.mean(axis=0), basis_of(it).decimals) * len(it) for it in (values, values[1:])
    ]
    errors = (shown[0] - shown[1] - values[0]) / spreads
    assert errors.std() > 1.5


@given(st.lists(st.integers(1, 30), min_size=1, max_size=6))
def test_pooled_groups_cover_everyone_and_none_is_small(sizes):
    group = np.repeat(range(len(sizes)), sizes)
    pooled = pooled_groups({str(it): group == it for it in range(len(sizes))})
    assert (sum(pooled.values()) == 1).all()
    assert min(it.sum() for it in pooled.values()) >= min(10, len(group))


@given(arrays(int, st.tuples(st.integers(2, 4), st.integers(2, 4)), elements=st.integers(0, 60)))
def test_no_row_or_column_gives_a_withheld_count_by_subtraction(counts):
    hidden = withheld_counts(counts * 1.0) > 0
    assert (counts[~hidden] >= 10).all()
    for line, own in itertools.chain(
        zip(counts, hidden, strict=True), zip(counts.T, hidden.T, strict=True)
    ):
        assert own.all() or not own.any() or (own.sum() > 1 and line[own].sum() >= 10)


@given(st.floats(-1e9, 1e9), st.integers(-6, 6))
def test_a_written_figure_is_true_to_its_digits(value, decimals):
    figures = passed([Draft(pd.DataFrame({"mean": [value]})).show("mean", decimals)])
    assert true_to_digits(for_a_file(figures)["mean"], [value]) == 1
    assert ("≈" in format(for_a_page(figures)["mean"][0], ".9f")) == (decimals < 0)


def test_a_column_that_was_not_thought_of_is_withheld():
    table = pd.DataFrame({"item": ["a"], "known": [1.234], "new": [5.678]})
    row = for_a_file(passed([Draft(table).show("known", 1)])).iloc[0]
    assert row.tolist()[:3] == ["a", "1.2", ""]
    assert row["withheld"].startswith("new: ")


def test_enough_differ_is_the_plain_count():
    rng = np.random.default_rng(0)
    for rows in [*range(30), 900, 900, 900]:
        values = rng.normal(size=(rows, 60))
        # Near the limit, and for a long table also with the odd ones all at its start or its end.
        odd = np.arange(rows)[:, None] < rng.integers(7, 14, 60)
        values = np.where(rng.choice([odd, odd[::-1]]), values, rng.choice([-9, 0, 9], 60))
        values[rng.random(values.shape) < rng.choice([0, 0.2], 60)] = np.nan
        counts = [np.unique(own[~np.isnan(own)], return_counts=True)[1] for own in values.T]
        expected = [own.sum() - own[own > 1].max(initial=0) >= 10 for own in counts]
        assert enough_differ(values).tolist() == expected
        assert [enough_differ(own[:, None])[0] for own in values.T] == expected
