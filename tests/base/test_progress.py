"""Long work shows its progress, and stops when it is interrupted."""

import threading

import pytest

import refine_py as rp
from refine_py.base.progress import Watcher, meanwhile, watched_by, watcher
from tests.studies import read


class Tally(Watcher):
    def __init__(self):
        self.tasks = {}

    def begin(self, task, total):
        self.now = self.tasks[task] = [0, total]

    def advance(self, steps):
        self.now[0] += steps


@pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")
def test_each_long_step_counts_up_to_its_total_and_threads_change_nothing():
    study = read(rp.simulate_study(80, 3, 2))
    with watched_by(tally := Tally()):
        model = rp.refine_fit(study, learner="compact", ntree=5, seed=1, n_jobs=2)
        model.assess()
        model.validate(rp.simulate_study(80, 3, 2, seed=1), resamples=20)
    for task in ("Checking the forecasts", "Learning the intervals", "Redrawing the subjects"):
        assert tally.tasks[task][0] == tally.tasks[task][1] > 1
    alone = rp.refine_fit(study, learner="compact", ntree=5, seed=1, n_jobs=1)
    assert alone.held_out().equals(model.held_out())


def test_work_beside_an_interrupted_block_stops_too():
    started = threading.Event()

    def endless():
        started.set()
        while True:
            watcher().advance(1)

    def interrupted():
        with meanwhile(endless):
            started.wait()
            raise KeyboardInterrupt

    before = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert threading.active_count() == before


def test_a_failure_beside_the_block_is_raised():
    with pytest.raises(ZeroDivisionError), meanwhile(lambda: 1 / 0):
        pass
