import pytest

import r_reference
from r_reference import pin


@pytest.fixture(scope="session", autouse=True)
def _the_pinned_code_is_there():
    """Without the author's code these tests fail; they never skip."""
    assert r_reference.versions()["REFINE"] == pin.UPSTREAM_COMMIT[:7]
