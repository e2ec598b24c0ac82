import pytest

from tests.public import NEED_R, run_example


@pytest.mark.parametrize("name", NEED_R)
def test_an_example_that_needs_r_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_example(name)
