"""Importing this stops at a Numba that the kernels have not been tested with.

They use its private options, which another version could read otherwise, and so grow other trees.
"""

import numba

from refine_py.errors import MissingExtraError

OLDEST, FIRST_UNTESTED = (0, 61), (0, 69)

if numba.config.DISABLE_JIT:
    raise MissingExtraError(
        "NUMBA_DISABLE_JIT is set, but the forest runs only as compiled code. Unset that variable, "
        "or set it to 0, and start again"
    )
if not OLDEST <= tuple(map(int, numba.__version__.split(".")[:2])) < FIRST_UNTESTED:
    _wanted = "numba>={}.{},<{}.{}".format(*OLDEST, *FIRST_UNTESTED)
    raise MissingExtraError(
        f"refine-py has not been tested with Numba {numba.__version__}, and cannot promise R's "
        f'trees with it. Run: python -m pip install "{_wanted}"'
    )
