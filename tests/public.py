"""Everything public, and running the examples in its docstrings."""

import doctest
import inspect
import re
import warnings

from matplotlib import pyplot

import r_reference
import refine_py as rp
from refine_py.api.functions import BaselineSplit, LinearFit
from refine_py.core.diagnostics.uncertainty import Uncertainty
from refine_py.core.learners.forest.fitted import Forest
from refine_py.results.validation import Validation

PACKAGES = rp, rp.evaluation, rp.interop, rp.report, rp.testing, r_reference
RETURNED = BaselineSplit, LinearFit, Uncertainty, Forest, Validation


def _is_ours(thing):
    return getattr(thing, "__module__", "").startswith(("refine_py", "r_reference"))


def _public():
    tops = [getattr(package, name) for package in PACKAGES for name in package.__all__]
    for thing in filter(_is_ours, [*tops, *RETURNED]):
        name = f"{thing.__module__.partition('.')[0]}.{thing.__qualname__}"
        yield name, thing
        for member in dir(thing) if inspect.isclass(thing) else ():
            found = getattr(thing, member, None)
            if not member.startswith("_") and _is_ours(getattr(found, "fget", found)):
                yield f"{name}.{member}", found
    yield from ((f"refine_py.{it}", getattr(rp, it)) for it in rp.__all__ if it.endswith("_scorer"))


PUBLIC = dict(_public())
EXAMPLES = {name: it.__doc__ for name, it in PUBLIC.items() if ">>>" in (it.__doc__ or "")}
NEED_R = [
    name
    for name, text in EXAMPLES.items()
    if re.search(r">>> .*(r_ref|\.compare\(|matches_r)", text)
]


def run_example(name):
    example = doctest.DocTestParser().get_doctest(EXAMPLES[name], {}, name, None, None)
    with warnings.catch_warnings(action="error", category=rp.RefineWarning):
        failed, attempted = doctest.DocTestRunner(verbose=False).run(example)
    pyplot.close("all")
    assert attempted
    assert not failed
