import pytest

import r_reference
from parity_tests.live.verifying import verify  # noqa: F401


@pytest.fixture(scope="session", autouse=True)
def _r_is_there():
    """Without R these tests fail; they never skip."""
    assert r_reference.run_r('function() requireNamespace("randomForestSRC")')[0]
