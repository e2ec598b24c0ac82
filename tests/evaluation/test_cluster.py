import os

import pytest
from distributed import LocalCluster

import refine_py as rp
from refine_py.evaluation.own_methods import ridge_regression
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
