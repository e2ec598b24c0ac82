"""The one writer and the one reader: between stored classes and their content.

Content is nested dicts and lists of arrays and plain values, and names no class. Both directions
follow what each class declares, as `base/stored` describes.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Mapping, Sequence
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

import numpy as np

from refine_py.base.arrays import Floats, Integers, Ints
from refine_py.base.stored import Sizes, Storage, declared, private, require
from refine_py.errors import ModelFileError

# The kinds of NumPy type that a file may have for each, and the type that it is then given.
_ARRAYS: dict[Any, tuple[str, type | None]] = {
    Floats: ("f", np.float64),
    Ints: ("i", np.int64),
    Integers: ("iu", None),
}
_BOOLS = "b", np.bool_


def _required(kind: Any) -> Any:
    """The type without its `| None`."""
    if get_origin(kind) in (Union, UnionType):
        kinds = [part for part in get_args(kind) if part is not NoneType]
        return kinds[0] if len(kinds) == 1 else kind
    return kind


def _is_stored_class(kind: Any) -> bool:
    is_ours = isinstance(kind, type) and kind.__module__.startswith("refine_py")
    return is_ours and (hasattr(kind, "_stored_class") or bool(declared(kind)))


def _entry_type(kind: Any) -> Any:
    """That of a list's or a dict's entries, unless they are plain values."""
    if get_origin(kind) not in (list, tuple, dict, Sequence, Mapping):
        return None
    entry = [part for part in get_args(kind) if part is not ...][-1]
    inner = _required(entry)
    return entry if inner in _ARRAYS or _is_stored_class(inner) or _entry_type(inner) else None


@functools.cache
def _adapter(kind: Any, finite: bool) -> Any:
    # A forest has no plain values, so a script in R need not wait for this import.
    from pydantic import ConfigDict, TypeAdapter

    settings = ConfigDict(allow_inf_nan=not finite, extra="forbid", revalidate_instances="always")
    # Within a list, a dataclass takes these settings too.
    return TypeAdapter(list[kind], config=settings | {"ser_json_inf_nan": "constants"})


def written(value: Any, kind: Any, only_shareable: bool = False) -> Any:
    kind = _required(kind)
    if value is None or kind in (Any, object, Integers):
        return value
    if kind in _ARRAYS:
        array = np.asarray(value)
        is_small = kind == Ints and np.abs(array).max(initial=0) < 128
        return array.astype(np.int8 if is_small else _ARRAYS[kind][1], copy=False)
    if entry := _entry_type(kind):
        if isinstance(value, Mapping):
            return {str(key): written(part, entry, only_shareable) for key, part in value.items()}
        return [written(part, entry, only_shareable) for part in value]
    if not _is_stored_class(kind):
        valid = [_plain(value, kind, "a value", is_trusted=True)]
        return _adapter(kind, False).dump_python(valid, mode="json", exclude_defaults=True)[0]
    value = value._stored() if hasattr(value, "_stored") else value
    content = {"tag": value.tag} if hasattr(value, "tag") else {}
    for name, (own_kind, storage) in declared(value.__class__).items():
        part = getattr(value, name) if storage.is_shareable or not only_shareable else None
        if part is not None and only_shareable and storage.only:
            part = storage.only(part)
        # A list that has no entry for any visit is left out too.
        if part is not None and (storage.shape[:1] != ("visits",) or len(part)):
            content[name] = written(part, own_kind, only_shareable)
    return content


def read(
    content: Any, kind: Any, path: str, sizes: Sizes, is_trusted: bool = False, **given: Any
) -> Any:
    """Content that `is_trusted` need not be finite or make sense, so any model can be pickled."""
    value = _built(content, kind, private(), path, is_trusted, given)
    return _checked(value, private(), sizes, path, is_trusted)


def _built(
    content: Any, kind: Any, storage: Storage, path: str, is_trusted: bool, given: Mapping[str, Any]
) -> Any:
    """With every type checked, but no shape yet."""
    if content is None:
        require(_required(kind) != kind, f"it lacks {path}")
        return None
    kind = _required(kind)
    if kind in _ARRAYS or (kind is Any and storage.shape):
        letters, wanted = _ARRAYS.get(kind, _BOOLS)
        is_right = isinstance(content, np.ndarray) and content.dtype.kind in letters
        require(is_right, f"{path} has the wrong shape or type")
        return np.asarray(content) if wanted is None else np.array(content, wanted)
    if kind in (Any, object):
        return content
    if not (entry := _entry_type(kind)) and not _is_stored_class(kind):
        return _plain(content, kind, path, is_trusted)
    container = get_origin(kind) or dict
    is_list = not issubclass(container, Mapping)
    require(isinstance(content, list if is_list else dict), f"{path} has the wrong shape or type")
    if entry:
        parts = {
            key: _built(part, entry, storage, f"{path}/{key}", is_trusted, {})
            for key, part in (enumerate(content) if is_list else content.items())
        }
        if is_list:
            return (tuple if container is tuple else list)(parts.values())
        return {get_args(kind)[0](key): part for key, part in parts.items()}
    kind = kind._stored_class(content.get("tag")) if hasattr(kind, "_stored_class") else kind
    if unknown := content.keys() - {"tag", *declared(kind)}:
        raise ModelFileError(f"{path}/{min(unknown)} is damaged, or needs a newer release")
    parameters, fields = inspect.signature(kind).parameters, dict(given)
    for name, (own_kind, own) in declared(kind).items():
        is_needed = name in parameters and parameters[name].default is inspect.Parameter.empty
        if name in content or is_needed:
            fields[name] = _built(
                content.get(name), own_kind, own, f"{path}/{name}", is_trusted, {}
            )
    return kind(**fields)


def _plain(content: Any, kind: Any, path: str, is_trusted: bool) -> Any:
    from pydantic import ValidationError

    try:
        return _adapter(kind, not is_trusted).validate_python([content])[0]
    except ValidationError as error:
        fault = error.errors()[0]
        place = "/".join([path, *map(str, fault["loc"][1:])])
        cause = "or needs a newer release" if "unexpected" in fault["type"] else f"({fault['msg']})"
        raise ModelFileError(f"{place} is damaged {cause}") from error


def _length(axis: str | int, sizes: Sizes) -> int:
    return sum(int(term) if term.isdigit() else sizes[term] for term in str(axis).split(" + "))


def _fits(axis: str | int, length: int, sizes: Sizes) -> bool:
    if str(axis).isidentifier():
        sizes.setdefault(str(axis), length)
    return _length(axis, sizes) == length


def _checked(value: Any, storage: Storage, sizes: Sizes, path: str, is_trusted: bool) -> Any:
    shape = storage.shape
    if isinstance(value, np.ndarray):
        is_right = value.ndim == len(shape) and all(
            _fits(axis, length, sizes) for axis, length in zip(shape, value.shape, strict=True)
        )
        require(is_right, f"{path} has the wrong shape or type: {value.shape}, {value.dtype}")
        if storage.finite and value.dtype.kind == "f" and not is_trusted:
            require(np.isfinite(value).all(), f"{path} holds values that are not finite")
        return value
    if _is_stored_class(type(value)):
        return _checked_object(value, storage, sizes, path, is_trusted)
    if isinstance(value, dict):
        return {
            key: _checked(part, storage, sizes, f"{path}/{key}", is_trusted)
            for key, part in value.items()
        }
    if not shape or not isinstance(value, list | tuple):
        return value
    require(_fits(shape[0], len(value), sizes), f"{path} has {len(value)} entries")
    each = sizes["each_visit"] if shape[0] == "visits" else [{}] * len(value)
    inner = storage._replace(shape=shape[1:])
    return type(value)(
        _checked(part, inner, sizes | own, f"{path}/{place}", is_trusted)
        for place, (part, own) in enumerate(zip(value, each, strict=True))
    )


def _checked_object(value: Any, storage: Storage, sizes: Sizes, path: str, is_trusted: bool) -> Any:
    sizes = sizes | {name: _length(axis, sizes) for name, axis in storage.axes.items()}
    if hasattr(value, "_sizes"):
        sizes |= value._sizes(sizes)
    for name, (_, own) in declared(value.__class__).items():
        part = getattr(value, name)
        if part is getattr(type(value), name, None):
            # The class's own default.
            continue
        if (found := _checked(part, own, sizes, f"{path}/{name}", is_trusted)) is not part:
            # Nobody else has this object yet, even if its class is frozen.
            vars(value)[name] = found
    if hasattr(value, "_check") and not is_trusted:
        value._check(sizes)
    return value._restored(sizes) if hasattr(value, "_restored") else value
