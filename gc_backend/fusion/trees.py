"""Arguments and results: tensors and plain values, nested in tuples, lists and dicts."""

import copy
import dataclasses
from collections.abc import Callable, Collection, Hashable
from typing import Any

import numpy as np

from gc_backend.core import describe
from gc_backend.core.arrays import as_numpy, is_array
from gc_backend.fusion.captures import is_library
from gc_backend.runtime import Tensor

_MAX_DEPTH, _MAX_LEAVES = 32, 2**16


def flatten(items: Collection[Any], key: list[object], arrays: list[Any], depth: int = 0) -> None:
    """Append what a trace may depend on to `key`, and the tensors and host arrays to `arrays`."""
    if depth and (depth > _MAX_DEPTH or len(key) + len(items) > _MAX_LEAVES):
        raise ValueError(
            f"fuse: arguments may nest {_MAX_DEPTH} deep and hold {_MAX_LEAVES:,} items, got "
            f"{describe(items)}; pass numbers in bulk as an array"
        )
    for item in items:
        if isinstance(item, Tensor):
            key.append(item.layout)
            arrays.append(item)
        elif isinstance(item, float):  # As text, since 0.0 == -0.0 and NaN != NaN.
            key.append((type(item), item.hex()))
        elif isinstance(item, dict):
            key.append((type(item), *item))
            flatten(item.values(), key, arrays, depth + 1)
        elif isinstance(item, tuple | list):
            key.append((type(item), len(item)))
            flatten(item, key, arrays, depth + 1)
        elif item is None or type(item) in (int, bool, str):
            key.append((type(item), item))
        elif is_array(item):
            array = item if isinstance(item, np.ndarray) else as_numpy(item)
            key.append((np.ndarray, array.shape, array.dtype))
            arrays.append(item)
        elif isinstance(item, np.generic):
            key.append((item.dtype, item.tobytes()))
        elif isinstance(item, slice):
            key.append(slice)
            flatten((item.start, item.stop, item.step), key, arrays, depth + 1)
        else:
            _flatten_object(item, key, depth)


def _flatten_object(item: Any, key: list[object], depth: int) -> None:
    """An object known by its id stays alive in its recording, which watches it."""
    kind, hashable = type(item), isinstance(item, Hashable)
    has_attributes = hasattr(item, "__dict__") or hasattr(item, "__slots__")
    if hashable and (is_library(kind) or not has_attributes):
        key.append((kind, item))
    elif hashable and dataclasses.is_dataclass(kind) and kind.__eq__ is not object.__eq__:
        # By its fields, since its own comparison may leave some out.
        held: list[object] = []
        flatten(
            [getattr(item, each.name) for each in dataclasses.fields(kind)], key, held, depth + 1
        )
        key.append((kind, *map(id, held)))
    elif has_attributes:
        key.append((kind, id(item)))
    else:
        raise TypeError(
            "fuse: an argument must be a tensor, an array, a hashable value, an object with "
            f"attributes, or a tuple, list or dict of those; got {describe(item)}"
        )


def map_leaves(change: Callable[[Any], Any], tree: Any) -> Any:
    """A copy of the containers with each leaf changed, in the order of `flatten`."""
    if isinstance(tree, dict):
        changed = copy.copy(tree)
        changed.update({name: map_leaves(change, item) for name, item in tree.items()})
        return changed
    if isinstance(tree, tuple | list):
        build = getattr(tree, "_make", type(tree))
        return build([map_leaves(change, item) for item in tree])
    return change(tree)
