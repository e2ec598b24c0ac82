import os

import pytest
from distributed import Client, LocalCluster

import refine_py as rp
from refine_py.evaluation import dispatch
from refine_py.evaluation.own_methods import ridge_regression
from tests.messages import says
from tests.studies import read


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_same_results(table, tmp_path):
    study, marker = read(table), tmp_path / "lost"

    def loses_a_worker_once(draw):
        try:
            marker.touch(exist_ok=False)
        except FileExistsError:
            return ridge_regression(draw)
        os._exit(1)

    def results(**where):
        methods = ["refine", loses_a_worker_once]
        evaluation = rp.evaluate(study, methods, resamples=6, seed=1, ntree=20, **where)
        assert evaluation.failures.empty
        return evaluation.results.drop(columns="seconds")

    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        remote = results(scheduler=cluster.scheduler_address)
    assert marker.exists()
    assert remote.equals(results(n_jobs=1))


def test_a_malformed_address_is_a_clear_error(table):
    with pytest.raises(rp.InputError, match="no Dask scheduler"):
        rp.evaluate(read(table), "ridge", scheduler="nonsense://127.0.0.1:1")


@pytest.mark.slow
def test_a_cluster_that_cannot_do_the_work_is_named_at_once(table, monkeypatch):
    monkeypatch.setattr(dispatch, "WORKER_SECONDS", 0.2)
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=0, **local) as cluster, Client(cluster) as client:

        def refused(*terms):
            with pytest.raises(rp.InputError, match=says(*terms)):
                rp.evaluate(read(table), "ridge", resamples=1, scheduler=cluster.scheduler_address)

        refused("no workers", "dask worker")
        cluster.scale(1)
        client.wait_for_workers(1)
        client.run(exec, "import sys; sys.modules['refine_py'] = None")
        refused("not installed", "the worker")
