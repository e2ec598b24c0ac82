"""How a class declares what a model file keeps of it. The writer and the reader work from this.

A field, or a cached property, is stored if its annotation has a declaration:

    beta: Annotated[Floats, private("baseline_items", "items")]

Its type is an array, a stored class, a list or dict of those, or else a plain value for JSON. The
shape lists an array's axes, after one for each list around it. An axis is a number, a name or a sum
of those. `Model._sizes` has the names; another takes its length where the class first uses it.

A stored class may also have these methods:

    _sizes(sizes)       more names, for its own shapes and those of its parts
    _check(sizes)       refuses content that has the right shapes, but is impossible
    _stored()           the object that is written in its place
    _stored_class(tag)  the class of that object
    _restored(sizes)    on that object, the way back
    _types()            the types in its annotations that its module does not import
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple, get_args, get_origin, get_type_hints

from refine_py.errors import ModelFileError

Sizes = dict[str, Any]


class Storage(NamedTuple):
    is_shareable: bool
    shape: tuple[str | int, ...]
    finite: bool
    # What the names in a stored class's shapes stand for here.
    axes: Mapping[str, str]
    # Gives the part of the value that may be shared, if not all may.
    only: Callable[[Any], Any] | None = None


def private(*shape: str | int, finite: bool = True, **axes: str) -> Storage:
    """Participants' data. A compact model's file goes without it, so it needs a default or None."""
    return Storage(False, shape, finite, axes)


def shareable(
    *shape: str | int, finite: bool = True, only: Callable[[Any], Any] | None = None, **axes: str
) -> Storage:
    """A compact model's file holds it, so in such a model it must obey the disclosure rule."""
    return Storage(True, shape, finite, axes, only)


@functools.cache
def declared(kind: Any) -> dict[str, tuple[Any, Storage]]:
    """By name, each stored field's type and declaration. Empty if the class is not a stored one."""
    hints = get_type_hints(kind, localns=getattr(kind, "_types", dict)(), include_extras=True)
    for name, member in vars(kind).items():
        if isinstance(member, functools.cached_property):
            hints[name] = get_type_hints(member.func, include_extras=True)["return"]
    return {name: get_args(hint) for name, hint in hints.items() if get_origin(hint) is Annotated}


def require(holds: object, fault: str) -> None:
    if not holds:
        raise ModelFileError(fault)
